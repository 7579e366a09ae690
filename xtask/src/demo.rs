//! `cargo xtask demo`: records a small program, shows the tape, and replays it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{programs, workspace};

pub fn run(sh: &Shell) -> Result<()> {
    let folder = workspace::relative(&workspace::target(sh)?).join("demo");
    let program = programs::build(sh, "saxpy", &folder)?;
    programs::run_with_a_driver(sh, &program, &[])?;
    let gputape = workspace::relative(&workspace::gputape(sh, None)?);
    let tape = folder.join("saxpy.tape");

    for step in [
        cmd!(sh, "{gputape} record -o {tape} -- {program}"),
        cmd!(sh, "{gputape} info {tape}"),
        cmd!(sh, "{gputape} dump {tape}"),
        cmd!(sh, "{gputape} replay {tape}"),
    ] {
        eprintln!();
        step.run()?;
    }
    eprintln!("\nNow try your own: {} record -o run.tape -- PROGRAM ARGS...", gputape.display());
    Ok(())
}
