//! `gputape window`: opens or closes a running recording's window.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gputape_runtime::shared::{self, ControlFile, Folder};
use gputape_tape::text;

use crate::terminal;

/// Open or close the window of a recording that is running
///
/// It takes effect at the program's next launch, or submission. A recording has one window.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape record --on-request -o run.tape -- ./server &
  gputape window open run.tape; sleep 1; gputape window close run.tape")]
pub struct Args {
    action: Action,
    /// The tape that `gputape record --on-request` or `--launches` is writing
    file: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    Open,
    Close,
}

pub fn run(args: Args) -> Result<u8> {
    let name = text::path(&args.file);
    let folders = gputape_host::unfinished_recordings(&args.file)
        .into_iter()
        .map(|path| Folder::new(path.as_os_str().as_bytes()));
    let running = folders
        .filter(|folder| folder.is_locked(shared::CONTROL) == Ok(true))
        .find_map(|folder| ControlFile::open(&folder, true).ok());
    let control = running.with_context(|| {
        format!("nothing is recording to {name}; start `gputape record --on-request` first")
    })?;
    let window = &control.window;
    match args.action {
        _ if !window.is_set() => bail!(
            "the recording to {name} has no window, and keeps everything; start it with --on-request"
        ),
        Action::Open => {
            let next = window
                .open_now()
                .context("the window has been opened already, and a recording has only one")?;
            terminal::remark(format_args!("the window opens at launch {next}"));
        }
        Action::Close => {
            let next =
                window.close_now().context("the window is not open, or has no launch in it yet")?;
            terminal::remark(format_args!("the window closes before launch {next}"));
        }
    }
    Ok(0)
}
