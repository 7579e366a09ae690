//! The test programs that are not simply Debian packages.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::cache::{Tool, Tools};
use crate::apt;

const LINTERS: &[&str] = &["deno==2.9.8", "mypy==2.5.0", "numpy==2.4.6", "ruff==0.17.8"];

const PYTHON_PACKAGES: &[&str] = &[
    "mako==1.4.3",
    "maturin==1.17.2",
    "numpy==2.4.6",
    "opencv-python-headless==5.1.0.95",
    "perfetto==0.59.1",
    "playwright==1.66.1",
    "protobuf==7.37.1",
    "pyopencl==2026.1.5",
    "tinygrad==0.14.0",
    "tinymesa==25.2.7.2",
];

/// piglit's OpenCL part: 6 MB of a package that unpacks to 2 GB.
const PIGLIT_PARTS: &[&str] = &[
    "*/piglit/bin/cl-*",
    "*/piglit/lib/libpiglitutil.so*",
    "*/piglit/lib/libpiglitutil_cl.so*",
    "*/piglit/tests/cl/*",
    "*/piglit/generated_tests/cl/*",
];

pub fn python(sh: &Shell, tools: &Tools) -> Result<()> {
    environment(sh, tools, "venv", PYTHON_PACKAGES)
}

/// Returns a Python with only what tinygrad needs on KGSL.
pub fn tinygrad(sh: &Shell) -> Result<PathBuf> {
    let (tools, mut packages) = (Tools::open(sh)?, PYTHON_PACKAGES.to_vec());
    packages.retain(|it| it.starts_with("tiny") || it.starts_with("numpy"));
    if cmd!(sh, "python3 -c 'import ensurepip'").quiet().ignore_stderr().run().is_err() {
        apt::install(sh, "tinygrad", &["python3-venv"])?;
    }
    environment(sh, &tools, "tinygrad", &packages)?;
    Ok(tools.path("tinygrad/bin/python"))
}

pub fn linters(sh: &Shell, tools: &Tools) -> Result<()> {
    environment(sh, tools, "linters", LINTERS)
}

/// Returns the file, which only the benchmark needs.
pub fn resnet_weights(sh: &Shell) -> Result<PathBuf> {
    let (tools, key_file) = (Tools::open(sh)?, "resnet/model.safetensors");
    environment(sh, &tools, "hub", &["huggingface_hub==2.8.0"])?;
    let (client, folder) = (tools.path("hub/bin/hf"), tools.path("resnet"));
    let description = "ResNet-18's weights, from Hugging Face";
    tools.provide(
        sh,
        Tool { name: "resnet", description, paths: &["resnet"], key_file },
        || {
            Ok(cmd!(
                sh,
                "{client} download timm/resnet18.a1_in1k model.safetensors --local-dir {folder}"
            )
            .run()?)
        },
    )?;
    Ok(tools.path(key_file))
}

pub fn environment(sh: &Shell, tools: &Tools, name: &str, packages: &[&str]) -> Result<()> {
    let (description, key_file) =
        (&format!("{} from PyPI", packages.join(" ")), &format!("{name}/bin/python"));
    tools.provide(sh, Tool { name, description, paths: &[name], key_file }, || {
        let (folder, python) = (tools.path(name), tools.path(key_file));
        cmd!(sh, "python3 -m venv {folder}").run()?;
        Ok(cmd!(sh, "{python} -m pip install -q {packages...}").run()?)
    })
}

/// llvm-spirv reads only the bitcode of its own LLVM version. This takes the version that PoCL
/// was built with, whose libraries are installed anyway.
pub fn spirv_compiler(sh: &Shell, tools: &Tools) -> Result<()> {
    let needs =
        cmd!(sh, "apt-cache depends --recurse --important --installed pocl-opencl-icd").read()?;
    let version = needs
        .lines()
        .filter_map(|line| line.strip_prefix("libclang-cpp"))
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next())
        .find(|version| !version.is_empty())
        .context("cannot tell which LLVM version PoCL uses")?;
    let [clang, translator] = ["clang", "llvm-spirv"].map(|name| format!("{name}-{version}"));
    apt::install(sh, "making SPIR-V", &[&clang, &translator])?;
    let tool = Tool {
        name: "spirv",
        description: &format!("links to {clang} and {translator}"),
        paths: &["bin/clang", "bin/llvm-spirv"],
        key_file: "bin/llvm-spirv",
    };
    tools.provide(sh, tool, || {
        sh.create_dir(tools.path("bin"))?;
        symlink(format!("/usr/bin/{clang}"), tools.path("bin/clang"))?;
        symlink(format!("/usr/bin/{translator}"), tools.path("bin/llvm-spirv"))?;
        Ok(())
    })
}

/// Returns piglit's folder. Its programs need its `lib` in `LD_LIBRARY_PATH`.
pub fn piglit(sh: &Shell, tools: &Tools) -> Result<PathBuf> {
    apt::install(sh, "piglit", &["libegl1"])?;
    let tool = Tool {
        name: "piglit",
        description: "the OpenCL part of Debian's piglit",
        paths: &["piglit"],
        key_file: "piglit/bin/cl-program-tester",
    };
    let folder = tools.path("piglit");
    tools.provide(sh, tool, || {
        let scratch = tools.scratch()?;
        let deb = apt::download(sh, "piglit", scratch.path())?;
        sh.create_dir(&folder)?;
        let unpack = r#"dpkg-deb --fsys-tarfile "$0" | tar -x --wildcards "$@""#;
        let flatten = "--transform=s,^.*/piglit/,,";
        let mut command = cmd!(sh, "bash -o pipefail -c {unpack} {deb} {flatten} -C {folder}");
        command = command.args(PIGLIT_PARTS).quiet();
        Ok(command.run()?)
    })?;
    Ok(folder)
}
