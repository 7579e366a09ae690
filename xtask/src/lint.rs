//! `cargo xtask test lint`: each language's formatter, linter and type checker.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::setup::Tools;

pub fn run(sh: &Shell, tools: &Tools) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo fmt --manifest-path testing/fuzz/Cargo.toml --check").run()?;
    // Clippy runs no binary, so the build script need not build the library that it carries.
    cmd!(sh, "cargo clippy --workspace --all-targets --test cross --all-features -- -D warnings")
        .env("GPUTAPE_INJECT_LIBRARY", "/dev/null")
        .run()?;
    cmd!(sh, "shellcheck .ci/run .ci/build-std .ci/with-adbd").run()?;
    let ruff = tools.path("linters/bin/ruff");
    cmd!(sh, "{ruff} check --no-cache cli/tests python xtask/programs").run()?;
    let (mypy, cache) = (tools.path("linters/bin/mypy"), tools.path("mypy-cache"));
    cmd!(sh, "{mypy} --strict --cache-dir {cache} python/gputape").run()?;
    lint_page(sh, tools)
}

/// The report's scripts share one scope, so they are checked as one file, as the page has them.
fn lint_page(sh: &Shell, tools: &Tools) -> Result<()> {
    let page = sh.current_dir().join("host/src/report/page");
    let mut script = String::from(
        "// @ts-check\n/// <reference lib=\"dom\" />\n/// <reference path=\"./data.d.ts\" />\n",
    );
    sh.copy_file(page.join("data.d.ts"), tools.path("data.d.ts"))?;
    for file in sh.read_dir(&page)?.iter().filter(|it| it.extension() == Some("js".as_ref())) {
        script += &sh.read_file(file)?;
    }
    let (deno, joined) = (tools.path("linters/bin/deno"), tools.path("page.js"));
    sh.write_file(&joined, script)?;
    for verb in ["lint", "check"] {
        cmd!(sh, "{deno} {verb} --no-config {joined}").env("DENO_NO_UPDATE_CHECK", "1").run()?;
    }
    Ok(())
}
