//! `cargo xtask test`: everything that CI checks.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::setup::{self, Tools};
use crate::{cross, piglit, workspace};

#[derive(clap::Args)]
pub struct Options {
    /// Arguments for `cargo test`. With any, the lints, piglit and the cross tests are left out.
    #[arg(last = true)]
    cargo_test_arguments: Vec<OsString>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let arguments = &options.cargo_test_arguments;
    // Set-up mostly waits for downloads, so the tests are built meanwhile.
    let mut build =
        Command::from(cmd!(sh, "cargo test --quiet --workspace --release --no-run")).spawn()?;
    let prepared = setup::everything(sh).and_then(|tools| match arguments.is_empty() {
        true => cross::set_up(sh).and_then(|_| lint(sh, &tools)),
        false => Ok(()),
    });
    let built = build.wait()?;
    prepared?;
    ensure!(built.success(), "the tests do not build");
    // The tests drive the binary that users get.
    cmd!(sh, "cargo test --workspace --release --no-fail-fast {arguments...}").run()?;
    if arguments.is_empty() {
        // `cargo build` would compile it again, for the sake of its dependencies' features.
        let gputape = workspace::target(sh)?.join("release/gputape");
        piglit::run(sh, &piglit::Options::quick(&gputape))?;
        cross::run(sh, &cross::Options::default(), Some(&gputape))?;
    }
    if let Ok(skipped) = sh.var("GPUTAPE_SKIP")
        && !skipped.is_empty()
    {
        eprintln!("SKIPPED the tests that need: {skipped}");
    }
    Ok(())
}

fn lint(sh: &Shell, tools: &Tools) -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        let probe = cmd!(sh, "cargo {subcommand} --version").ignore_stderr();
        if probe.read().is_err() {
            let added = cmd!(sh, "rustup component add {component}").run();
            added.with_context(|| format!("the lints need Rust's {component}"))?;
        }
    }
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo fmt --manifest-path testing/fuzz/Cargo.toml --check").run()?;
    // Clippy runs no binary, so the build script need not build the library that it carries.
    cmd!(sh, "cargo clippy --workspace --all-targets --test cross --all-features -- -D warnings")
        .env("GPUTAPE_INJECT_LIBRARY", "/dev/null")
        .run()?;
    cmd!(sh, "shellcheck .ci/run .ci/build-std .ci/with-adbd").run()?;
    let ruff = tools.path("venv/bin/ruff");
    cmd!(sh, "{ruff} check --no-cache cli/tests").run()?;
    lint_page(sh, tools)
}

/// The report's scripts share one scope, so they are checked as one file, as the page has them.
fn lint_page(sh: &Shell, tools: &Tools) -> Result<()> {
    let page = sh.current_dir().join("cli/src/report/page");
    let mut script = String::from(
        "// @ts-check\n/// <reference lib=\"dom\" />\n/// <reference path=\"./data.d.ts\" />\n",
    );
    sh.copy_file(page.join("data.d.ts"), tools.path("data.d.ts"))?;
    for file in sh.read_dir(&page)?.iter().filter(|it| it.extension() == Some("js".as_ref())) {
        script += &sh.read_file(file)?;
    }
    let (deno, joined) = (tools.path("venv/bin/deno"), tools.path("page.js"));
    sh.write_file(&joined, script)?;
    for verb in ["lint", "check"] {
        cmd!(sh, "{deno} {verb} --no-config {joined}").env("DENO_NO_UPDATE_CHECK", "1").run()?;
    }
    Ok(())
}
