//! Mesa's Vulkan driver for Adreno. Debian builds it without KGSL, so it is built from Debian's source.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::cache::{Tool, Tools};
use super::{intel, programs};
use crate::apt;

const BUILD_PACKAGES: &str = "bison flex g++ glslang-tools libdrm-dev ninja-build pkg-config python3-venv xz-utils zlib1g-dev";
const LIBRARY: &str = "src/freedreno/vulkan/libvulkan_freedreno.so";
/// All but Turnip on KGSL is turned off.
const CHOSEN: &str = "buildtype=plain b_ndebug=true vulkan-drivers=freedreno freedreno-kmds=kgsl gallium-drivers= \
    platforms= opengl=false c_args=-w cpp_args=-w";
const DISABLED: &str = "egl expat gbm gles1 gles2 glx llvm shader-cache xmlconfig zstd";

pub fn build(sh: &Shell, tools: &Tools) -> Result<()> {
    apt::install(sh, "building Turnip", &Vec::from_iter(BUILD_PACKAGES.split(' ')))?;
    programs::environment(sh, tools, "meson", &["mako", "meson", "packaging", "pyyaml"])?;
    let tool = Tool {
        name: "turnip",
        description: "Turnip for KGSL, built from Debian's source of Mesa",
        paths: &["turnip"],
        key_file: "turnip/icd.json",
    };
    tools.provide(sh, tool, || {
        let scratch = tools.scratch()?;
        let archive = apt::download_source(sh, "mesa", intel::BACKPORTS, scratch.path())?;
        let _in_source = sh.push_dir(sh.create_dir(scratch.path().join("mesa"))?);
        cmd!(sh, "tar --strip-components=1 -xf {archive}").run()?;
        let path = format!("{}:{}", tools.path("meson/bin").display(), sh.var("PATH")?);
        let _path = sh.push_env("PATH", path);
        cmd!(sh, "meson setup build --wrap-mode=nodownload")
            .args(CHOSEN.split(' ').map(|setting| format!("-D{setting}")))
            .args(DISABLED.split(' ').map(|part| format!("-D{part}=disabled")))
            .run()?;
        cmd!(sh, "ninja -C build {LIBRARY}").run()?;
        sh.copy_file(format!("build/{LIBRARY}"), sh.create_dir(tools.path("turnip"))?)?;
        let driver = serde_json::json!({ "library_path": "./libvulkan_freedreno.so", "api_version": "1.3.0" });
        let manifest = serde_json::json!({ "file_format_version": "1.0.0", "ICD": driver });
        Ok(sh.write_file(tools.path("turnip/icd.json"), manifest.to_string())?)
    })
}
