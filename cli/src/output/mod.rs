//! Output files: their names, and replacing one only with another that is whole.

mod exported;
mod folder;
mod inputs;
pub mod litter;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gputape_core::chunk::FileHeader;
use gputape_host::ScratchError;
use gputape_tape::text;
use rustix::fs::{Access, OFlags};

pub use self::folder::{draft_folder, fill_folder, try_folder};
pub use self::inputs::{forget_inputs, protect, protect_as, refuse_input};
use crate::session::signals;
use crate::terminal;

/// Where MPI launchers and job schedulers put a process's rank and the number of ranks.
const RANKS: [[&str; 2]; 5] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["PMIX_RANK", "PMIX_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// An output's name, in which `%pid%`, `%host%` and `%rank%` stand for their values.
#[derive(Clone)]
pub struct Template(Vec<u8>);

impl Template {
    pub fn new(name: impl AsRef<OsStr>) -> Template {
        Template(name.as_ref().as_bytes().into())
    }

    pub fn has(&self, field: &str) -> bool {
        self.0.windows(field.len()).any(|window| window == field.as_bytes())
    }

    /// Keeps the ranks of one job from writing over each other's output.
    pub fn per_rank(self) -> Template {
        let path = Path::new(OsStr::from_bytes(&self.0));
        if rank().1 < 2 || self.has("%rank%") || self.has("%pid%") || is_stream(path) {
            return self;
        }
        let mut extension = OsString::from("%rank%");
        extension.extend(path.extension().into_iter().flat_map(|own| [OsStr::new("."), own]));
        Template::new(path.with_extension(extension))
    }

    pub fn expand(&self, pid: u32) -> PathBuf {
        let fields =
            [("%pid%", pid.to_string()), ("%host%", host()), ("%rank%", rank().0.to_string())];
        let (mut name, mut rest) = (Vec::new(), &self.0[..]);
        while let Some((&first, others)) = rest.split_first() {
            let field = fields
                .iter()
                .find_map(|(field, value)| Some((value, rest.strip_prefix(field.as_bytes())?)));
            match field {
                Some((value, _)) => name.extend(value.bytes()),
                None => name.push(first),
            }
            rest = field.map_or(others, |field| field.1);
        }
        OsString::from_vec(name).into()
    }
}

fn rank() -> (u32, u32) {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    RANKS
        .iter()
        .find_map(|[rank, size]| Some((number(rank)?, number(size).unwrap_or(1))))
        .unwrap_or((0, 1))
}

fn host() -> String {
    let safe = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"-.".contains(&byte) { byte as char } else { '_' }
    };
    rustix::system::uname().nodename().to_bytes().iter().map(safe).collect()
}

/// Whether it is a pipe, a device or a descriptor of ours, which is written to and never replaced.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
        || standard_stream(path).is_some()
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc/self/fd")
}

pub fn is_same_file(one: io::Result<fs::Metadata>, other: io::Result<fs::Metadata>) -> bool {
    matches!((one, other), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

/// Our standard error or output, if that is the file at `path`.
pub fn standard_stream(path: &Path) -> Option<File> {
    [io::stderr().as_fd(), io::stdout().as_fd()]
        .into_iter()
        .filter_map(|stream| stream.try_clone_to_owned().ok().map(File::from))
        .find(|stream| is_same_file(stream.metadata(), fs::metadata(path)))
}

pub fn is_pipe(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo())
}

/// Opens a pipe or a device. A signal ends the wait for a reader, and after it, the process.
fn open_stream(path: &Path) -> io::Result<File> {
    if let Some(own) = standard_stream(path) {
        signals::release();
        return Ok(own);
    }
    let mut naps = 0u64;
    let stream = loop {
        match OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK).open(path) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_pipe(path) => {}
            opened => break opened?,
        }
        naps += 1;
        if naps >= 100 && signals::received() {
            return Err(io::Error::other("nothing reads the pipe"));
        } else if naps == 100 {
            terminal::remark(format_args!("waiting for a reader of {}", text::path(path)));
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    rustix::fs::fcntl_setfl(&stream, OFlags::APPEND)?;
    signals::release();
    Ok(stream)
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", text::path(path))
}

/// Refuses a link, a pipe or a folder that another user has left in a folder that anyone can write,
/// and a path that leads through such a link.
pub fn refuse_planted(path: &Path) -> io::Result<()> {
    /// More links than the kernel follows in one path.
    const MAX_LINKS: usize = 64;
    let (mut ways, mut links) = (vec![(std::path::absolute(path)?, true)], 0);
    while let Some((way, is_whole)) = ways.pop() {
        for (depth, part) in way.components().collect::<PathBuf>().ancestors().enumerate() {
            let (Ok(entry), Some(parent)) = (part.symlink_metadata(), part.parent()) else {
                continue;
            };
            let (folder, is_last) = (fs::metadata(parent)?, is_whole && depth == 0);
            let trusted = [0, folder.uid(), rustix::process::geteuid().as_raw()];
            let is_planted = folder.mode() & 0o002 != 0 && !trusted.contains(&entry.uid());
            if is_planted && (is_last || entry.is_symlink()) {
                let name =
                    if links == 0 && is_last { "that name".into() } else { text::path(part) };
                return Err(io::Error::other(format!(
                    "another user has put {name} in a shared folder"
                )));
            }
            if entry.is_symlink() && links < MAX_LINKS {
                links += 1;
                ways.push((parent.join(part.read_link()?), is_last));
            }
        }
    }
    Ok(())
}

fn writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, Access::WRITE_OK)?)
}

/// Whether it is a tape itself, and not a folder, an archive or another tool's trace.
pub fn is_tape(path: &Path) -> bool {
    let mut magic = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == FileHeader::MAGIC
}

/// The first path that is free, of those that `name` makes of "", "-2", "-3" and so on.
pub fn unused_name(name: impl Fn(&str) -> PathBuf) -> PathBuf {
    let numbered = (2..).map(|number: u64| name(&format!("-{number}")));
    let mut all = [name("")].into_iter().chain(numbered);
    all.find(|path| path.symlink_metadata().is_err()).expect("the numbers never end")
}

/// The error of `tempfile` names a path that the user never chose.
pub fn without_path(error: io::Error) -> io::Error {
    gputape_host::ScratchError::new("".as_ref(), error).cause
}

/// A place that a file can be put.
pub struct Destination {
    /// As the user named it.
    pub name: PathBuf,
    /// The file that is replaced, with links followed. `None` for a pipe or a device.
    pub file: Option<PathBuf>,
}

impl Destination {
    /// Checks all that can be checked without changing anything.
    pub fn new(name: PathBuf) -> Result<Destination> {
        refuse_input(&name).with_context(|| cannot_write(&name))?;
        Destination::in_place(name)
    }

    /// The same for a command whose job may be to replace its input.
    pub fn in_place(name: PathBuf) -> Result<Destination> {
        let file = Self::resolve(&name).with_context(|| cannot_write(&name))?;
        Ok(Destination { name, file })
    }

    /// The same for a file of another kind, which a slip of the hand must not put in a tape's place.
    pub fn sparing_tapes(name: PathBuf) -> Result<Destination> {
        let destination = Destination::new(name)?;
        if destination.file.as_deref().is_some_and(is_tape) {
            bail!(
                "{}: it is a tape; name another file, or remove it first",
                cannot_write(&destination.name)
            );
        }
        Ok(destination)
    }

    fn resolve(name: &Path) -> io::Result<Option<PathBuf>> {
        refuse_planted(name)?;
        let file = match fs::metadata(name) {
            _ if name.as_os_str().as_bytes().ends_with(b"/") => {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            Ok(found) if found.is_dir() => return Err(io::Error::from_raw_os_error(libc::EISDIR)),
            Ok(_) if is_stream(name) => return writable(name).map(|()| None),
            Ok(_) => writable(name).and_then(|()| name.canonicalize())?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => std::path::absolute(name)?,
            Err(error) => return Err(error),
        };
        writable(file.parent().unwrap_or(&file))?;
        Ok(Some(file))
    }

    /// Where its unfinished form goes, from which it can be renamed.
    pub fn folder(&self) -> PathBuf {
        self.file.as_deref().and_then(Path::parent).map_or_else(std::env::temp_dir, Path::to_owned)
    }

    /// Puts a finished file in its place.
    pub fn accept(&self, finished: &Path) -> io::Result<()> {
        let copy = |to: &mut File| io::copy(&mut File::open(finished)?, to).map(drop);
        match &self.file {
            None => copy(&mut open_stream(&self.name)?),
            Some(file) => match fs::rename(finished, file) {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                    self.replace(|mut draft| copy(&mut draft))
                }
                renamed => renamed,
            },
        }
    }

    /// The same for an export, which replaces only what an earlier one wrote.
    pub fn accept_export(&self, finished: &Path) -> io::Result<()> {
        let Some(file) = &self.file else { return self.accept(finished) };
        exported::put(finished, file, exported::Stamps::default().judge(finished, file)?)
    }

    /// A new file, for its owner alone, that [`Destination::accept`] can put in its place.
    pub fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let make = || tempfile::Builder::new().prefix(".gputape-").tempfile_in(self.folder());
        litter::removed_if_interrupted(make).map_err(|error| match self.file {
            Some(_) => without_path(error),
            None => io::Error::other(ScratchError::new(&self.folder(), error)),
        })
    }

    /// Lets `write` fill a new file, for its owner alone, and then puts that in its place.
    pub fn replace<R>(&self, write: impl FnOnce(File) -> io::Result<R>) -> io::Result<R> {
        let draft = self.draft()?;
        let result = write(draft.as_file().try_clone()?)?;
        self.accept(draft.path())?;
        Ok(result)
    }
}
