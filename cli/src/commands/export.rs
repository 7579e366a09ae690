use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::export;
use gputape_tape::text;

use crate::output::{Template, cannot_write};
use crate::{reading, terminal};

/// Write a tape in another form
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape export run.tape --to sources -o kernels")]
pub struct Args {
    /// A tape, or the folder of a recording that was cut short
    file: PathBuf,
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// The folder to write; an earlier export in it is replaced, and other files are left alone
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Each OpenCL program's source, headers, options and binaries
    Sources,
}

pub fn run(args: Args) -> Result<u8> {
    let Format::Sources = args.to;
    let tape = reading::open(&args.file)?;
    let out = Template::new(&args.output).expand(std::process::id());
    let failed = || cannot_write(&out);
    if out.exists() && !out.is_dir() {
        bail!("{}: it is not a folder", failed());
    }
    // Everything is written aside first, so that a failure leaves the folder as it was.
    let absolute = std::path::absolute(&out).with_context(failed)?;
    let beside = absolute.ancestors().find(|folder| folder.is_dir()).unwrap_or(&absolute);
    let draft = tempfile::Builder::new()
        .prefix(".gputape-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(beside);
    let draft = draft.map_err(|error| std::io::Error::from(error.kind())).with_context(failed)?;
    let (new, old) = (draft.path().join("new"), draft.path().join("old"));
    fs::create_dir(&new).and_then(|()| fs::create_dir(&old)).with_context(failed)?;
    let programs = export::sources(&tape, |path, bytes| {
        let path = new.join(path);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, bytes))
            .map_err(anyhow::Error::from)
    })
    .with_context(failed)?;
    move_in(&new, &out, &old).with_context(failed)?;
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!(
        "wrote {} to {}",
        text::count(programs as u64, "program"),
        text::path(&out)
    ));
    Ok(0)
}

/// Moves each entry of `new` into `out`, and whatever had its name there into `old`.
fn move_in(new: &Path, out: &Path, old: &Path) -> std::io::Result<()> {
    fs::create_dir_all(out)?;
    for entry in fs::read_dir(new)? {
        let name = entry?.file_name();
        if out.join(&name).symlink_metadata().is_ok() {
            fs::rename(out.join(&name), old.join(&name))?;
        }
        fs::set_permissions(new.join(&name), fs::Permissions::from_mode(0o700))?;
        fs::rename(new.join(&name), out.join(&name))?;
    }
    Ok(())
}
