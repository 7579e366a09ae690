//! Writes a tape in other tools' formats. The caller provides the file or the empty folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::num::NonZeroU64;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use gputape_backend_i915::igt;
use gputape_backend_kgsl::formats;
use gputape_tape::{MissingContents, Tape, text};

use crate::report::{self, Measured};
use crate::{Progress, trace};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", text::cause(.0))]
    Io(io::Error),
    #[error(transparent)]
    Contents(#[from] MissingContents),
    #[error(transparent)]
    Igt(#[from] igt::ConvertError),
    #[error(transparent)]
    Profile(#[from] report::Error),
}

/// Not `#[from]`, which would make a chain of causes give the message twice.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io(error)
    }
}

pub struct Exported {
    /// What was written, such as `3 programs`.
    pub what: String,
    /// What the export lacks.
    pub remarks: Vec<String>,
}

type Result<T = Exported> = std::result::Result<T, Error>;

fn buffered<R>(file: File, write: impl FnOnce(&mut BufWriter<File>) -> Result<R>) -> Result<R> {
    let mut out = BufWriter::with_capacity(1 << 20, file);
    let written = write(&mut out)?;
    out.flush()?;
    Ok(written)
}

/// A timeline of calls, device times and the counters of a profile.
pub fn perfetto(tape: &Tape, profile: Option<&Measured>, file: File, progress: Progress) -> Result {
    let (calls, commands) =
        buffered(file, |out| trace::perfetto::write(tape, profile, out, progress))?;
    let calls = text::count(calls, "call");
    let what = match commands {
        0 => format!("{calls}, with no device times (see `record --device-times`),"),
        _ => format!("{calls} and {}", text::count(commands, "device command")),
    };
    Ok(Exported { what, remarks: Vec::new() })
}

/// Each OpenCL program's source, headers, options and binaries.
pub fn sources(tape: &Tape, folder: &Path) -> Result {
    let programs = gputape_backend_opencl::export::sources(tape, |path, bytes| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, bytes).map_err(Error::Io)
    })?;
    Ok(Exported { what: text::count(programs as u64, "program"), remarks: Vec::new() })
}

/// i915 submissions as a trace for IGT's `gem_exec_trace`.
pub fn igt(tape: &Tape, file: File) -> Result {
    let (trace, lost) = igt::convert(tape)?;
    buffered(file, |out| Ok(trace.write(out)?))?;
    let mut remarks = Vec::new();
    if !lost.is_empty() {
        remarks.push(format!("an IGT trace cannot hold {}", lost.join("; ")));
    }
    if trace.is_empty() {
        remarks.push("the trace has no records, which IGT's replayer takes for a failure".into());
    }
    Ok(Exported { what: text::count(trace.submissions(), "submission"), remarks })
}

/// KGSL submissions as a freedreno `.rd` file.
pub fn rd(tape: &Tape, file: File, is_gzipped: bool) -> Result {
    let written = buffered(file, |out| {
        if !is_gzipped {
            return Ok(formats::rd::write(tape, out)?);
        }
        let mut packer = GzEncoder::new(out, Compression::fast());
        let written = formats::rd::write(tape, &mut packer)?;
        packer.finish()?;
        Ok(written)
    });
    written.map(Exported::from)
}

/// A file for each KGSL submission, as openpilot's thneed dumps them.
pub fn thneed(tape: &Tape, per_run: Option<NonZeroU64>, folder: &Path) -> Result {
    let create = |name: &str| File::create(folder.join(name)).map(BufWriter::new);
    Ok(formats::thneed::write(tape, per_run, create)?.into())
}

impl From<formats::Exported> for Exported {
    fn from(formats::Exported { submissions, buffers, missing }: formats::Exported) -> Exported {
        let buffers = text::count(buffers, "command buffer");
        let lack = format!("the contents of {missing} of the {buffers} are missing");
        Exported {
            what: format!("{} with {buffers}", text::count(submissions, "submission")),
            remarks: Vec::from_iter((missing != 0).then_some(lack)),
        }
    }
}
