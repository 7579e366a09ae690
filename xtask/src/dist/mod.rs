//! `cargo xtask dist`: builds gputape and the injected library for each target, in `target/dist`.

mod android;
mod archive;
mod target;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

pub use self::android::API as ANDROID_API;
pub use self::target::Target;
use self::target::Toolchain;
use crate::workspace;

pub const BINARY: &str = "gputape";
pub const LIBRARY: &str = "libgputape.so";
/// The static build's second library.
pub const BIONIC_LIBRARY: &str = "libgputape-bionic.so";
/// The C library that runs models, which only the static build has as an archive, and its header.
pub const MODEL_LIBRARY: &str = "libgputape_model.so";
const MODEL_ARCHIVE: &str = "libgputape_model.a";
const MODEL_HEADER: &str = "gputape_model.h";

#[derive(clap::Args)]
pub struct Options {
    /// What to build, by these names or by triple [default: all]
    #[arg(value_enum)]
    targets: Vec<Target>,
    /// Do not optimise the aarch64 builds of gputape. The injected library is the same.
    #[arg(long)]
    quick: bool,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let targets = if options.targets.is_empty() { &Target::ALL } else { &options.targets[..] };
    package(sh, targets, options.quick, None)
}

/// Builds the targets, each with its archive.
pub fn package(sh: &Shell, targets: &[Target], quick: bool, host: Option<&Path>) -> Result<()> {
    build(sh, targets, quick, host)?;
    for &target in targets {
        let files = [target.files(), &[model_library(target), MODEL_HEADER]].concat();
        let archive = archive::make(sh, &folder(sh, target)?, &target.triple(), &files, quick)?;
        eprintln!("Wrote {}", workspace::relative(&archive).display());
    }
    Ok(())
}

pub fn folder(sh: &Shell, target: Target) -> Result<PathBuf> {
    Ok(workspace::target(sh)?.join("dist").join(target.triple()))
}

/// Puts each target's [files](Target::files) in its [folder]. `host` is the host's binary, if that is
/// already built.
pub fn build(sh: &Shell, targets: &[Target], quick: bool, host: Option<&Path>) -> Result<()> {
    let among = |one_of: &[Target]| targets.iter().any(|target| one_of.contains(target));
    let wanted = |keep: &dyn Fn(Target) -> bool| {
        Vec::from_iter(Target::CROSS.into_iter().filter(|&it| keep(it)))
    };
    let binaries = wanted(&|target| among(&[target]));
    let libraries = wanted(&|target| target != Target::Static && among(&[target, Target::Static]));
    let toolchain =
        Toolchain::find(sh, &wanted(&|it| binaries.contains(&it) || libraries.contains(&it)))?;

    let built = workspace::target(sh)?;
    let library = |target: Target| built.join(target.triple()).join("inject/libgputape_inject.so");
    let (glibc, bionic) = (library(Target::Gnu), library(Target::Android));
    let profile = if quick { "quick" } else { "dist" };
    if !binaries.is_empty() {
        let inject = cargo(sh, "gputape-inject", "inject");
        toolchain.configure(inject, &libraries, true).run()?;
        // In one command, the two share all that they depend on.
        let cli = cargo(sh, "gputape", profile)
            .args(["--package", "gputape-model-c"])
            .env("GPUTAPE_INJECT_LIBRARY", &glibc)
            .env("GPUTAPE_INJECT_BIONIC", &bionic);
        toolchain.configure(cli, &binaries, false).run()?;
    }
    for target in binaries {
        let binary = built.join(target.triple()).join(profile).join(BINARY);
        let sources = [&binary, if target == Target::Android { &bionic } else { &glibc }, &bionic];
        let folder = folder(sh, target)?;
        for (source, name) in sources.into_iter().zip(target.files()) {
            replace(sh, source, &folder.join(name))?;
        }
        add_model_library(sh, target, &binary)?;
    }
    if among(&[Target::Host]) {
        let (folder, binary) = (folder(sh, Target::Host)?, workspace::gputape(sh, host)?);
        replace(sh, &binary, &folder.join(BINARY))?;
        add_model_library(sh, Target::Host, &binary)?;
        cmd!(sh, "{binary} library -o {folder}/{LIBRARY}").quiet().run()?;
    }
    Ok(())
}

fn model_library(target: Target) -> &'static str {
    if target == Target::Static { MODEL_ARCHIVE } else { MODEL_LIBRARY }
}

/// Cargo has built it with `binary`.
fn add_model_library(sh: &Shell, target: Target, binary: &Path) -> Result<()> {
    let (folder, name) = (folder(sh, target)?, model_library(target));
    replace(sh, &binary.with_file_name("deps").join(name), &folder.join(name))?;
    replace(sh, &Path::new("run/c/include").join(MODEL_HEADER), &folder.join(MODEL_HEADER))
}

/// A cargo command that can link for a target.
pub fn linking_for<'a>(sh: &'a Shell, target: Target, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
    Ok(Toolchain::find(sh, &[target])?.configure(cargo, &[target], false))
}

fn cargo<'a>(sh: &'a Shell, package: &str, profile: &str) -> Cmd<'a> {
    cmd!(sh, "cargo build --locked --package {package} --profile {profile}").quiet()
}

/// By renaming, because the old file may be running.
fn replace(sh: &Shell, from: &Path, to: &Path) -> Result<()> {
    let draft = to.with_added_extension("new");
    sh.create_dir(to.parent().unwrap_or(to))?;
    sh.copy_file(from, &draft)?;
    Ok(std::fs::rename(draft, to)?)
}
