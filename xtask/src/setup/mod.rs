//! `cargo xtask setup`: gets what the tests need.
//!
//! Debian packages are installed. Everything else is unpacked into one folder, `$GPUTAPE_TEST_TOOLS`
//! or `target/test-tools`, whose layout the tests rely on:
//!
//! | path | holds |
//! |---|---|
//! | `venv/bin/python` | pyopencl, tinygrad with tinymesa, OpenCV and ruff |
//! | `icd/{pocl-3,pocl-7,oclgrind,rusticl}/` | one driver each, for `OCL_ICD_VENDORS` |
//! | `bin/clang`, `bin/llvm-spirv` | a matching pair, for making SPIR-V |
//! | `piglit/` | piglit's OpenCL part |
//! | `intel/` | iris, crocus, ANV, NEO and IGT, with the variables that select them in `env` |
//! | `emulators/` | adbd and qemu-system-arm, for `cargo xtask cross` |

mod cache;
mod drivers;
mod emulators;
mod intel;
mod programs;

use anyhow::{Result, ensure};
use xshell::Shell;

pub use cache::Tools;
pub use drivers::system_pocl;
pub use emulators::unpack as emulators;
pub use intel::drivers as intel;
pub use programs::piglit;

use crate::apt;

const PACKAGES: &[&str] = &[
    "chromium",
    "clblast-tests",
    "clfft-client",
    "clinfo",
    "clpeak",
    "ffmpeg",
    "gcc",
    "make",
    "hashcat",
    "libc6-dev",
    "libdrm-dev",
    "ocl-icd-opencl-dev",
    "oclgrind",
    "opencl-headers",
    "openmpi-bin",
    "pocl-opencl-icd",
    "python3-venv",
    "shellcheck",
];

/// Gets every tool, and tells the commands that `sh` runs where they are and which are missing.
pub fn everything(sh: &Shell) -> Result<Tools> {
    apt::install(sh, "the tests", PACKAGES)?;
    let tools = Tools::open(sh)?;
    programs::python(sh, &tools)?;
    drivers::system_pocl(sh, &tools)?;
    drivers::oclgrind(sh, &tools)?;
    drivers::rusticl(sh, &tools)?;
    programs::spirv_compiler(sh, &tools)?;
    programs::piglit(sh, &tools)?;
    intel(sh, &tools)?;
    if let Err(error) = drivers::pocl_7(sh, &tools) {
        let in_ci = sh.var("CI").is_ok_and(|value| value == "true");
        ensure!(!in_ci, "CI needs PoCL 7.1 from conda-forge: {error:#}");
        eprintln!("SKIPPING the PoCL 7.1 tests, as conda-forge did not supply it: {error:#}");
        let skipped = match sh.var("GPUTAPE_SKIP") {
            Ok(others) if !others.is_empty() => others + ",pocl-7",
            _ => "pocl-7".to_owned(),
        };
        sh.set_var("GPUTAPE_SKIP", skipped);
    }
    sh.set_var("GPUTAPE_TEST_TOOLS", tools.root());
    eprintln!("The test tools are in {}", tools.root().display());
    Ok(tools)
}
