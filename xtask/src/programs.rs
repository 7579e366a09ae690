//! Building the C programs in `xtask/programs`, and getting the OpenCL that they need.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::apt;

/// `NO_DEVICE` in `programs/common.h`.
const NO_DEVICE: i32 = 3;

/// Compiles `name`.c into `folder`. Installs OpenCL's headers and loader if that takes them.
pub fn build(sh: &Shell, name: &str, folder: &Path) -> Result<PathBuf> {
    let packages = ["gcc", "libc6-dev", "ocl-icd-opencl-dev", "opencl-headers"];
    let arguments = ["-Wextra", &format!("xtask/programs/{name}.c"), "-lOpenCL"];
    compile(sh, &arguments, folder.join(name), "building an OpenCL program", &packages)
}

/// Installs `packages` if it does not build without them.
pub fn compile(
    sh: &Shell,
    arguments: &[&str],
    program: PathBuf,
    purpose: &str,
    packages: &[&str],
) -> Result<PathBuf> {
    program.parent().map(|folder| sh.create_dir(folder)).transpose()?;
    let compiler = sh.var("CC").unwrap_or_else(|_| "cc".to_owned());
    let compiler = &compiler.split_whitespace().collect::<Vec<_>>();
    let compile = || cmd!(sh, "env {compiler...} -O2 -Wall -pthread -o {program} {arguments...}");
    if compile().quiet().ignore_stderr().run().is_err() {
        apt::install(sh, purpose, packages)?;
        compile().run()?;
    }
    Ok(program)
}

/// Runs one of these programs, and installs PoCL if it finds no device. Returns what it printed.
pub fn run_with_a_driver(sh: &Shell, program: &Path, arguments: &[&str]) -> Result<String> {
    let attempt = || cmd!(sh, "{program} {arguments...}").quiet().ignore_status().output();
    let mut output = attempt()?;
    if output.status.code() == Some(NO_DEVICE) {
        apt::install(sh, "an OpenCL driver that runs on the CPU", &["pocl-opencl-icd"])?;
        output = attempt()?;
    }
    ensure!(
        output.status.success(),
        "{} fails even without gputape ({}): {}",
        program.display(),
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
