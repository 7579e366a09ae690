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
        let archive = archive::make(sh, &folder(sh, target)?, &target.triple(), target.files())?;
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
        let cli = cargo(sh, "gputape", profile)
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
    }
    if among(&[Target::Host]) {
        let (folder, binary) = (folder(sh, Target::Host)?, workspace::gputape(sh, host)?);
        replace(sh, &binary, &folder.join(BINARY))?;
        cmd!(sh, "{binary} library -o {folder}/{LIBRARY}").quiet().run()?;
    }
    Ok(())
}

/// A cargo command that can link for aarch64 with glibc.
pub fn for_gnu<'a>(sh: &'a Shell, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
    Ok(Toolchain::find(sh, &[Target::Gnu])?.configure(cargo, &[Target::Gnu], false))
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
