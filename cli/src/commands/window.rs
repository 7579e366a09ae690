//! `gputape window`: saves, opens or closes a running recording's window.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gputape_runtime::shared::{self, ControlFile, Folder};
use gputape_runtime::window::Window;
use gputape_tape::text;

use crate::output::{Destination, Template};
use crate::{session, terminal};

/// Save, open or close the window of a recording that is running
///
/// For `record --last`, it writes the last seconds as a tape, and the recording goes on.
///
/// For `record --on-request`, `open` and `close` take effect at the program's next launch, or
/// submission. Such a recording has one window.
#[derive(clap::Args)]
#[command(
    allow_missing_positional = true,
    after_help = "\
Examples:
  gputape record --last 10 -o run.tape -- ./camera &
  gputape window run.tape -o glitch.tape

  gputape record --on-request -o run.tape -- ./server &
  gputape window open run.tape; sleep 1; gputape window close run.tape"
)]
pub struct Args {
    #[arg(default_value = "save")]
    action: Action,
    /// The tape that `gputape record` is writing, or the folder of a recording with no recorder
    file: PathBuf,
    /// Where to save it [default: FILE, or for a folder FILE.tape]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    Save,
    Open,
    Close,
}

pub fn run(args: Args) -> Result<u8> {
    let name = text::path(&args.file);
    let (path, control) = find(&args.file).with_context(|| {
        format!(
            "nothing is recording to {name}; start `gputape record --last` or `--on-request` first"
        )
    })?;
    match args.action {
        Action::Open if control.flight.is_on() => terminal::remark("its window is always open"),
        _ if control.flight.is_on() => {
            let beside = || {
                if args.file.is_dir() {
                    path.with_added_extension("tape")
                } else {
                    args.file.clone()
                }
            };
            let out = args
                .output
                .map_or_else(beside, |out| Template::new(out).expand(std::process::id()));
            args.file.is_dir().then(|| crate::output::protect(&path));
            session::flight::deliver(&path, &Destination::new(out)?, false)?;
        }
        _ if !control.window.is_set() => bail!(
            "the recording to {name} has no window, and keeps everything; start it with --last or --on-request"
        ),
        _ if args.output.is_some() => bail!("-o is for a recording with --last"),
        action => switch(&control.window, action)?,
    }
    Ok(0)
}

/// The folder of the recording. One whose recorder was killed is taken if no other is going on.
fn find(file: &Path) -> Option<(PathBuf, ControlFile)> {
    let paths = match file.is_dir() {
        true => vec![file.components().collect()],
        false => gputape_host::unfinished_recordings(file),
    };
    let found = paths.into_iter().filter_map(|path| {
        let folder = Folder::new(path.as_os_str().as_bytes());
        let control = ControlFile::open(&folder, true).ok()?;
        let has_recorder = folder.is_locked(shared::CONTROL) == Ok(true);
        let started = path.join(shared::TAPE).metadata().and_then(|it| it.modified()).ok();
        (has_recorder || control.flight.is_on() || file.is_dir()).then_some((
            (has_recorder, started),
            path,
            control,
        ))
    });
    found.max_by_key(|found| found.0).map(|(_, path, control)| (path, control))
}

fn switch(window: &Window, action: Action) -> Result<()> {
    match action {
        Action::Save => bail!("that recording has no --last; say `window open` or `window close`"),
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
    Ok(())
}
