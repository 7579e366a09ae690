//! Makes an optimised build of the library freestanding.
//!
//! That needs panics that abort, and link-time optimisation, which cargo sets only for a whole build. So
//! this script builds the crate once more with the profile `embedded`, and the outer build wraps that.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Set for the inner build.
const IS_INNER: &str = "GPUTAPE_C_IS_INNER";

fn main() {
    let variable = |name| env::var(name).expect("cargo sets it");
    println!("cargo::rustc-check-cfg=cfg(wrapper)");
    println!("cargo::rerun-if-env-changed={IS_INNER}");
    let is_bare_metal = variable("CARGO_CFG_TARGET_OS") == "none";
    if env::var_os(IS_INNER).is_some() || is_bare_metal || variable("PROFILE") != "release" {
        return;
    }
    for source in ["src", "../core", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--quiet", "--locked", "--package", "gputape-c", "--profile", "embedded"])
        .args(["--target", &target, "--target-dir"])
        .arg(out.join("inner"))
        .env(IS_INNER, "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the freestanding library did not build");
    println!(
        "cargo::rustc-link-search={}",
        out.join("inner").join(target).join("embedded").display()
    );
    println!("cargo::rustc-link-lib=static=gputape_c");
    println!("cargo::rustc-cfg=wrapper");
}
