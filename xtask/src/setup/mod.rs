//! `cargo xtask setup`: gets what the tests need.
//!
//! Debian packages are installed. Everything else is unpacked into one folder, `$GPUTAPE_TEST_TOOLS`
//! or `target/test-tools`, whose layout the tests rely on:
//!
//! | path | holds |
//! |---|---|
//! | `venv/bin/python` | pyopencl, tinygrad with tinymesa, OpenCV, maturin and Playwright |
//! | `linters/bin/` | ruff, mypy and deno |
//! | `icd/{pocl-3,pocl-7,oclgrind,rusticl}/` | one driver each, for `OCL_ICD_VENDORS` |
//! | `bin/clang`, `bin/llvm-spirv` | a matching pair, for making SPIR-V |
//! | `piglit/` | piglit's OpenCL part |
//! | `intel/` | iris, crocus, ANV, NEO and IGT, with the variables that select them in `env` |
//! | `turnip/icd.json` | Turnip for KGSL, only after `setup --turnip` |
//! | `emulators/` | adbd, sshd and qemu-system-arm, for `cargo xtask cross` |

mod cache;
mod drivers;
mod emulators;
mod intel;
mod programs;
mod turnip;

use std::collections::BTreeSet;

use anyhow::Result;
use xshell::Shell;

pub use cache::Tools;
pub use drivers::system_pocl;
pub use intel::drivers as intel;
pub use programs::{piglit, resnet_weights, tinygrad};
pub use turnip::build as turnip;

use crate::apt;
use crate::test::Part;

/// What compiles and runs an OpenCL program.
const OPENCL: &str = "gcc libc6-dev ocl-icd-opencl-dev opencl-headers pocl-opencl-icd";

/// The Debian packages that a part needs.
fn packages(part: Part) -> &'static [&'static str] {
    match part {
        Part::Lint => &["python3-venv shellcheck"],
        Part::Unit => &[OPENCL, "libdrm-dev"],
        Part::E2e => &[
            OPENCL,
            "chromium clfft-client clinfo libdrm-dev make oclgrind openmpi-bin python3-venv",
        ],
        Part::Real => {
            &[OPENCL, "clblast-tests clfft-client clinfo clpeak ffmpeg hashcat make python3-venv"]
        }
        Part::Cross => &[
            OPENCL,
            "adb gcc-aarch64-linux-gnu iproute2 libc6-dev-arm64-cross linux-libc-dev",
            "make opencl-c-headers openssh-client procps qemu-user-static",
        ],
    }
}

/// Gets what the parts need, and tells the commands that `sh` runs where it is.
pub fn for_parts(sh: &Shell, parts: &[Part]) -> Result<Tools> {
    let lines = parts.iter().flat_map(|&part| packages(part));
    let wanted = BTreeSet::from_iter(lines.flat_map(|line| line.split(' ')));
    apt::install(sh, "the tests", &Vec::from_iter(wanted))?;
    let tools = Tools::open(sh)?;
    for part in parts {
        match part {
            Part::Lint => programs::linters(sh, &tools)?,
            Part::Unit => {}
            Part::E2e => {
                programs::python(sh, &tools)?;
                programs::spirv_compiler(sh, &tools)?;
                system_pocl(sh, &tools)?;
                intel(sh, &tools)?;
                drivers::others(sh, &tools)?;
            }
            Part::Real => {
                programs::python(sh, &tools)?;
                system_pocl(sh, &tools)?;
                piglit(sh, &tools)?;
            }
            Part::Cross => emulators::unpack(sh, &tools)?,
        }
    }
    sh.set_var("GPUTAPE_TEST_TOOLS", tools.root());
    Ok(tools)
}
