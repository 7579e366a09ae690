//! `gputape pack`: makes one finished file of a recording.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gputape_tape::text;

use crate::output::{Destination, Template, cannot_write};
use crate::{reading, terminal};

/// Make one file of a recording that is still a folder
///
/// Every command reads such a recording as it is. Pack it to move it, or to make it smaller.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape pack run.tape -o whole.tape     after the recorder was killed
  gputape pack recording/ -o app.tape     after recording with no recorder")]
pub struct Args {
    /// A tape, or the folder of a recording that was cut short
    file: PathBuf,
    /// The tape to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<u8> {
    let tape = reading::open(&args.file)?;
    let out = Destination::new(Template::new(&args.output).expand(std::process::id()))?;
    let size = out.replace(|file| tape.pack(file)).with_context(|| cannot_write(&out.name))?;
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!("wrote {} ({})", text::path(&out.name), text::size(size)));
    Ok(0)
}
