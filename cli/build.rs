//! Builds the injected library, which the binary carries inside it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Names a library that is already built, for another C library than the binary's own.
const OVERRIDE: &str = "GPUTAPE_INJECT_LIBRARY";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-env-changed={OVERRIDE}");
    let library = match env::var_os(OVERRIDE) {
        Some(path) => {
            println!("cargo::rerun-if-changed={}", path.display());
            path.into()
        }
        None => build(&out),
    };
    if let Err(error) = fs::copy(&library, out.join("libgputape.so")) {
        panic!("cannot copy {}: {error}", library.display());
    }
}

fn build(out: &Path) -> PathBuf {
    let backends = ["backend-opencl", "backend-kgsl", "backend-i915", "kernel"];
    for source in
        ["inject", "runtime", "core", "Cargo.toml", "Cargo.lock"].into_iter().chain(backends)
    {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let target = env::var("TARGET").expect("cargo sets TARGET");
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
        .args(["--manifest-path", "../Cargo.toml", "--target", &target, "--target-dir"])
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
