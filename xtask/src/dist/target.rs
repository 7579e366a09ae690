//! The targets, and what compiles and links for each.

use std::env::consts::ARCH;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xshell::{Cmd, Shell, cmd};

use super::{BINARY, BIONIC_LIBRARY, LIBRARY, android};
use crate::apt;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Target {
    /// aarch64-linux-android
    #[value(alias = "aarch64-linux-android")]
    Android,
    /// aarch64-unknown-linux-musl
    #[value(alias = "aarch64-unknown-linux-musl")]
    Static,
    /// aarch64-unknown-linux-gnu
    #[value(alias = "aarch64-unknown-linux-gnu")]
    Gnu,
    /// This machine
    #[value(alias = "x86_64-unknown-linux-gnu")]
    Host,
}

impl Target {
    pub const ALL: [Target; 4] = [Target::Android, Target::Static, Target::Gnu, Target::Host];
    pub const CROSS: [Target; 3] = [Target::Android, Target::Static, Target::Gnu];

    pub fn triple(self) -> String {
        match self {
            Target::Android => "aarch64-linux-android".into(),
            Target::Static => "aarch64-unknown-linux-musl".into(),
            Target::Gnu => "aarch64-unknown-linux-gnu".into(),
            Target::Host => format!("{ARCH}-unknown-linux-gnu"),
        }
    }

    pub fn files(self) -> &'static [&'static str] {
        match self {
            Target::Static => &[BINARY, LIBRARY, BIONIC_LIBRARY],
            _ => &[BINARY, LIBRARY],
        }
    }
}

const GCC: &str = "aarch64-linux-gnu-gcc";

pub struct Toolchain {
    lld: PathBuf,
    android: Option<android::Linker>,
}

impl Toolchain {
    /// Fails with the commands that install whatever `targets` need and this machine lacks.
    pub fn find(sh: &Shell, targets: &[Target]) -> Result<Toolchain> {
        let libraries = |triple: &str| {
            cmd!(sh, "rustc --print target-libdir --target {triple}").read().map(PathBuf::from)
        };
        let mut missing = Vec::new();
        for target in targets {
            if !libraries(&target.triple())?.is_dir() {
                missing.push(target.triple());
            }
        }
        let mut commands = Vec::new();
        if !missing.is_empty() {
            commands.push(format!("rustup target add {}", missing.join(" ")));
        }
        let has_glibc = || {
            let found = cmd!(sh, "{GCC} -print-file-name=libc.so").read();
            found.is_ok_and(|path| path.starts_with('/'))
        };
        if targets.contains(&Target::Gnu) && !has_glibc() {
            commands
                .push("sudo apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross".into());
        }
        ensure!(
            commands.is_empty(),
            "something is not installed. Run:\n  {}",
            commands.join("\n  ")
        );

        let own = PathBuf::from(cmd!(sh, "rustc --print target-libdir").read()?);
        let lld = Some(own.with_file_name("bin").join("rust-lld")).filter(|path| path.is_file());
        let lld = (lld.or_else(|| apt::which("ld.lld")))
            .context("this Rust came without rust-lld. Run:\n  sudo apt-get install lld")?;
        let android = targets.contains(&Target::Android).then(|| android::Linker::find(sh, &lld));
        Ok(Toolchain { android: android.transpose()?, lld })
    }

    /// Makes a cargo command build for `targets`: the injected library, or else programs.
    pub fn configure<'a>(
        &self,
        mut cargo: Cmd<'a>,
        targets: &[Target],
        is_library: bool,
    ) -> Cmd<'a> {
        for &target in targets {
            let (linker, mut flags) = match (target, &self.android) {
                (Target::Android, Some(android)) => android.settings(is_library),
                (Target::Static, _) => (self.lld.clone(), vec!["-Clinker-flavor=ld.lld".into()]),
                // GNU ld would pad the file by up to a 64 KiB page.
                _ if is_library => {
                    let folders = [self.lld.with_file_name("gcc-ld"), self.lld.with_file_name("")];
                    let search = folders.map(|it| format!("-Clink-arg=-B{}", it.display()));
                    (GCC.into(), [&search[..], &["-Clink-arg=-fuse-ld=lld".into()]].concat())
                }
                _ => (GCC.into(), Vec::new()),
            };
            if is_library {
                flags.push("--cfg=freestanding".into());
            }
            let triple = target.triple();
            // A JSON string or list is TOML too.
            let setting = |key, value| format!("--config=target.{triple}.{key}={value}");
            let settings = [setting("linker", json!(linker)), setting("rustflags", json!(flags))];
            cargo = cargo.args(["--target", &triple]).args(settings);
        }
        // Either would replace the flags above.
        cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS")
    }
}
