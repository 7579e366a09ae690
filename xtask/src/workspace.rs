//! Where the project's files are, and building `gputape`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

/// The folder of the workspace's `Cargo.toml`.
pub fn root() -> PathBuf {
    // `cargo run` sets the variable, which stays right when a built checkout is moved.
    let package = std::env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    package.parent().map_or(package.clone(), Path::to_owned)
}

/// Cargo's build folder, wherever the user has put it.
pub fn target(sh: &Shell) -> Result<PathBuf> {
    // The benchmark can be copied to a machine that has a GPU and no Rust.
    let Ok(metadata) = cmd!(sh, "cargo metadata --no-deps --format-version 1").read() else {
        return Ok(root().join("target"));
    };
    let metadata: Value = serde_json::from_str(&metadata)?;
    let folder = metadata["target_directory"].as_str();
    Ok(folder.context("cargo names no target folder")?.into())
}

/// The binary that the user named, or else a fresh release build, which has the C library in `deps` beside it.
pub fn gputape(sh: &Shell, named: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = named {
        ensure!(path.is_file(), "there is no file {}", path.display());
        return Ok(std::path::absolute(path)?);
    }
    cmd!(sh, "cargo build --release --package gputape --package gputape-model-c").run()?;
    Ok(target(sh)?.join("release/gputape"))
}

/// A path as short as it can be for commands that run in the workspace's folder.
pub fn relative(path: &Path) -> PathBuf {
    path.strip_prefix(root()).unwrap_or(path).to_owned()
}
