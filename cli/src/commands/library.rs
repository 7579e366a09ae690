//! `gputape library`: writes out the injected library.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::injected::Libc;
use crate::output::{Destination, cannot_write, protect_as};

/// Write out the injected library, to record a program that gputape cannot start
///
/// Preload the library and set GPUTAPE_DIR to a new folder. The program then records itself into
/// that folder, which every command reads as a tape. Variables such as GPUTAPE_LEVEL=all and
/// GPUTAPE_CALLS_ONLY=1 stand for the options of `gputape record`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape library -o libgputape.so
  LD_PRELOAD=$PWD/libgputape.so GPUTAPE_DIR=recording ./program
  gputape info recording")]
pub struct Args {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The C library of the program; only the static build carries both [default: this system's]
    #[arg(long, value_enum)]
    libc: Option<Libc>,
}

pub fn run(args: Args) -> Result<u8> {
    let libc = args.libc.unwrap_or_else(Libc::of_system);
    let library = libc.library().with_context(|| libc.lacking())?;
    protect_as(std::env::current_exe().and_then(std::fs::metadata), "gputape itself".into());
    let out = Destination::sparing_tapes(args.output)?;
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    out.replace(|mut file| file.write_all(library).and_then(|()| file.set_permissions(readable)))
        .with_context(|| cannot_write(&out.name))?;
    Ok(0)
}
