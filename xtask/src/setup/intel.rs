//! Intel's real drivers (iris, crocus, ANV and NEO) and IGT, unpacked for the simulated i915 device.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::cache::{Tool, Tools};
use crate::apt;

const PACKAGES: &[&str] = &[
    "intel-gpu-tools",
    "intel-opencl-icd",
    "libegl-dev",
    "libegl-mesa0",
    "libegl1",
    "libgbm1",
    "libgl1-mesa-dri",
    "libgles-dev",
    "libgles2",
    "libvulkan-dev",
    "libvulkan1",
    "mesa-vulkan-drivers",
];

/// Debian 12's own Mesa is older than the ioctls that today's drivers use.
pub const BACKPORTS: (&str, &str) = ("bookworm", "bookworm-backports");

/// Installing these would replace the machine's Mesa. `intel/env` lists the variables that select them.
pub fn drivers(sh: &Shell, tools: &Tools) -> Result<()> {
    let tool = Tool {
        name: "intel",
        description: &format!("{}, unpacked from Debian", PACKAGES.join(" ")),
        paths: &["intel"],
        key_file: "intel/env",
    };
    tools.provide(sh, tool, || {
        let (root, scratch) = (tools.path("intel"), tools.scratch()?);
        sh.create_dir(&root)?;
        for deb in apt::download_with_dependencies(sh, PACKAGES, BACKPORTS, scratch.path())? {
            cmd!(sh, "dpkg-deb --extract {deb} {root}").quiet().run()?;
        }
        let find = |name: &str| {
            let found = cmd!(sh, "find {root} -name {name}").read()?;
            found.lines().next().map(str::to_owned).with_context(|| format!("there is no {name}"))
        };
        let egl = find("libEGL_mesa.so.0")?;
        let libraries = Path::new(&egl).parent().unwrap_or(&root).display();
        let vendors = root.join("vendors");
        sh.write_file(vendors.join("neo.icd"), find("libigdrcl.so")? + "\n")?;
        let variables = [
            format!("LD_LIBRARY_PATH={libraries}"),
            format!("LIBGL_DRIVERS_PATH={libraries}/dri"),
            format!("GBM_BACKENDS_PATH={libraries}/gbm"),
            format!("__EGL_VENDOR_LIBRARY_FILENAMES={}", find("50_mesa.json")?),
            format!("VK_ICD_FILENAMES={}", find("intel_icd*.json")?),
            format!("OCL_ICD_VENDORS={}", vendors.display()),
            "MESA_SHADER_CACHE_DISABLE=true\n".to_owned(),
        ];
        Ok(sh.write_file(root.join("env"), variables.join("\n"))?)
    })
}
