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
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// The folder to write; files that the export has too are replaced, and all others are left alone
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
    let new = draft.path();
    let programs = export::sources(&tape, |path, bytes| {
        let path = new.join(path);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, bytes))
            .map_err(anyhow::Error::from)
    })
    .with_context(failed)?;
    move_in(new, &out).with_context(failed)?;
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!(
        "wrote {} to {}",
        text::count(programs as u64, "program"),
        text::path(&out)
    ));
    Ok(0)
}

/// Moves each entry of `new` into `out`, merging folders. A link in the way is replaced, not followed.
fn move_in(new: &Path, out: &Path) -> std::io::Result<()> {
    fs::create_dir_all(out)?;
    for entry in fs::read_dir(new)? {
        let entry = entry?;
        let (from, to) = (entry.path(), out.join(entry.file_name()));
        let is_folder = entry.file_type()?.is_dir();
        match to.symlink_metadata() {
            Ok(found) if is_folder && found.is_dir() => {
                move_in(&from, &to)?;
                continue;
            }
            Ok(_) if is_folder => fs::remove_file(&to)?,
            _ => {}
        }
        fs::set_permissions(
            &from,
            fs::Permissions::from_mode(if is_folder { 0o700 } else { 0o600 }),
        )?;
        fs::rename(from, to)?;
    }
    Ok(())
}
