//! `gputape pack`: makes one finished file of a recording.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gputape_tape::text;

use crate::output::{Destination, Template, cannot_write, is_same_file, is_tape};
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
    let name = Template::new(&args.output).expand(std::process::id());
    if crate::session::flight::is_in(&args.file) {
        crate::output::protect(&args.file);
        return crate::session::flight::deliver(&args.file, &Destination::new(name)?, false)
            .map(|()| 0);
    }
    let tape = reading::open(&args.file)?;
    anyhow::ensure!(!tape.starts_late(), "only the calls of this window can be read");
    // A tape loses nothing by being packed in place, unless it is damaged.
    let is_in_place = is_tape(&args.file) && is_same_file(name.metadata(), args.file.metadata());
    let out = if is_in_place { Destination::in_place(name) } else { Destination::new(name) }?;
    if let Some(packed) = crate::session::pack_window(&args.file, &out) {
        return packed.map(|()| 0);
    }
    let size = out.replace(|file| match tape.pack(file)? {
        _ if is_in_place && tape.is_damaged() => Err(io::Error::other(
            "it is the damaged tape that this command reads; name another file",
        )),
        size => Ok(size),
    });
    let size = size.with_context(|| cannot_write(&out.name))?;
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!("wrote {} ({})", text::path(&out.name), text::size(size)));
    Ok(0)
}
