//! `cargo xtask cross`: builds every target, and tests what can run under QEMU and through adb.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::dist::{self, Target};
use crate::test::Part;
use crate::{setup, workspace};

const FIRMWARE: &str = "thumbv7em-none-eabihf";

#[derive(clap::Args, Default)]
pub struct Options {
    /// Also run the Android build on this runtime: a copy of a device's /system, with bin/linker64 and lib64
    #[arg(long, value_name = "DIR")]
    android_system: Option<PathBuf>,
    /// Arguments for the tests in xtask/tests/cross. With any, the core's tests are left out.
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// Gets Rust's standard library for each target: from rustup, but from its source on CI's machines,
/// where rustup can fetch nothing.
fn standard_libraries(sh: &Shell) -> Result<()> {
    let is_missing = |triple: &String| {
        let folder = cmd!(sh, "rustc --print target-libdir --target {triple}").read();
        !folder.is_ok_and(|folder| Path::new(&folder).is_dir())
    };
    let triples = Target::CROSS.map(Target::triple).into_iter().chain([FIRMWARE.into()]);
    let missing = &triples.filter(is_missing).collect::<Vec<_>>();
    if missing.is_empty() {
        return Ok(());
    }
    let in_ci = sh.var("CI").is_ok_and(|value| value == "true");
    let installer = if in_ci { cmd!(sh, ".ci/build-std") } else { cmd!(sh, "rustup target add") };
    Ok(installer.args(missing).run()?)
}

/// `host` is the host's binary, if that is already built.
pub fn run(sh: &Shell, options: &Options, host: Option<&Path>) -> Result<()> {
    let Options { android_system, arguments } = options;
    let android_system = android_system.as_deref().map(checked_runtime).transpose()?;
    ensure!(cfg!(target_arch = "x86_64"), "the cross tests need an x86-64 machine");
    let tools = setup::for_parts(sh, &[Part::Cross])?.path("emulators");
    standard_libraries(sh)?;
    let built = workspace::target(sh)?;
    // This builds in a folder of its own, so it fills the gaps in the other builds.
    std::thread::scope(|scope| {
        let beside = scope.spawn(|| firmware(&built));
        dist::package(sh, &Target::ALL, true, host)?;
        beside.join().expect("it does not panic")
    })?;

    let for_gnu = |cargo| dist::linking_for(sh, Target::Gnu, cargo);
    for_gnu(
        cmd!(sh, "cargo build --locked --profile quick -p gputape-c -p gputape-sim-kgsl").quiet(),
    )?
    .run()?;
    cmd!(sh, "cargo build --locked --profile quick -p gputape-c --target {FIRMWARE}").run()?;
    for_gnu(cmd!(sh, "cargo test --locked --profile quick -p gputape-core").quiet())?
        .args((!arguments.is_empty()).then_some("--no-run"))
        // Loom models the memory itself, so QEMU would add nothing to its tests but minutes.
        .args(["--", "--skip", "every_interleaving", "--skip", "without_release"])
        .env("PROPTEST_CASES", "32")
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER",
            "qemu-aarch64-static -L /usr/aarch64-linux-gnu",
        )
        .run()?;

    if android_system.is_some() {
        let cargo = cmd!(sh, "cargo build --locked --profile quick -p gputape-sim-kgsl").quiet();
        dist::linking_for(sh, Target::Android, cargo)?.run()?;
    }

    let test = ["cargo", "test", "--locked", "-p", "xtask", "--test", "cross"];
    cmd!(sh, "env {test...} --no-run").run()?;
    // They share one device.
    cmd!(sh, ".ci/with-adbd {tools} {test...} --offline -- --test-threads=1 {arguments...}")
        .env("GPUTAPE_TEST_BUILT", &built)
        .envs(android_system.iter().map(|folder| ("GPUTAPE_TEST_ANDROID", folder)))
        .run()?;
    if android_system.is_none() {
        eprintln!(
            "SKIPPED: the Android build did not run, because no --android-system names a runtime"
        );
    }
    Ok(())
}

fn checked_runtime(folder: &Path) -> Result<PathBuf> {
    for file in ["bin/linker64", "lib64/libc.so", "lib64/libm.so", "lib64/libdl.so"] {
        ensure!(
            folder.join(file).is_file(),
            "{} has no {file}; docs/testing.md says where to get an Android runtime",
            folder.display()
        );
    }
    Ok(folder.canonicalize()?)
}

fn firmware(built: &Path) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(workspace::root().join("examples/firmware"));
    sh.set_var("CARGO_TARGET_DIR", built.join("firmware"));
    cmd!(sh, "cargo fmt -p decode -p gputape-firmware-example --check").run()?;
    // Linting as it builds saves checking every dependency again.
    sh.set_var("RUSTC_WORKSPACE_WRAPPER", "clippy-driver");
    sh.set_var("CLIPPY_ARGS", "-Dwarnings");
    cmd!(sh, "cargo build --quiet --locked --target {FIRMWARE}").run()?;
    cmd!(sh, "cargo build --quiet --locked -p decode").run()?;
    Ok(())
}
