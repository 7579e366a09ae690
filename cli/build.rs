//! Builds the injected library, which the binary carries inside it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Names a library that is already built, to carry in place of the one that this script builds.
const OVERRIDE: &str = "GPUTAPE_INJECT_LIBRARY";
/// Names one for bionic. It is the Android build's only library, and the static build's second.
const BIONIC: &str = "GPUTAPE_INJECT_BIONIC";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let own = || named(OVERRIDE).unwrap_or_else(|| build(&out, &target));
    let (glibc, bionic) = if target.ends_with("android") {
        (None, Some(named(BIONIC).unwrap_or_else(own)))
    } else if target.ends_with("musl") {
        let both = (named(OVERRIDE), named(BIONIC));
        assert!(
            both != (None, None),
            "the static build carries other targets' libraries: run `cargo xtask dist`"
        );
        both
    } else {
        (Some(own()), None)
    };
    for (name, library) in [("glibc.so", glibc), ("bionic.so", bionic)] {
        let read = |path: PathBuf| {
            fs::read(&path)
                .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
        };
        fs::write(out.join(name), library.map(read).unwrap_or_default())
            .expect("OUT_DIR can be written");
    }
}

fn named(variable: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={variable}");
    let path = PathBuf::from(env::var_os(variable)?);
    println!("cargo::rerun-if-changed={}", path.display());
    Some(path)
}

fn build(out: &Path, target: &str) -> PathBuf {
    let backends = ["backend-opencl", "backend-kgsl", "backend-i915", "ioctl"];
    for source in ["capture", "core", "Cargo.toml", "Cargo.lock"].into_iter().chain(backends) {
        println!("cargo::rerun-if-changed=../{source}");
    }
    // A folder of its own, because the cargo that runs this script holds the lock on the usual one.
    let folder = out.join("inject");
    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args([
            "build",
            "--quiet",
            "--locked",
            "--package",
            "gputape-inject",
            "--profile",
            "inject",
        ])
        .args(["--manifest-path", "../Cargo.toml", "--target", target, "--target-dir"])
        .arg(&folder)
        // Flags for the binary, such as coverage or a sanitiser, must not reach other people's programs.
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg\x1ffreestanding")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the injected library did not build");
    folder.join(target).join("inject/libgputape_inject.so")
}
