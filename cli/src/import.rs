//! Opens a file that is not a plain tape: another tool's trace, or anything gzipped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::fd::FromRawFd;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use gputape_core::chunk::FileHeader;
use gputape_tape::{Builder, Error, Tape, text};

use crate::{backends, terminal};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// How much of a file its format is told by.
const HEAD_LEN: u64 = 4096;

/// A gzipped file may unpack to this many times its size, or to [`LEAST_LIMIT`] if that is more.
/// Deflate itself stops at about 1,030, which only a file of one repeated byte reaches.
const MAX_RATIO: u64 = 1000;
const LEAST_LIMIT: u64 = 1 << 30;

/// Content decides what a file is, never its name. The error follows the file's name.
pub fn open(path: &Path) -> Result<Tape, String> {
    let cause = |error: io::Error| text::cause(&error);
    let file = File::open(path).map_err(cause)?;
    let limit = file.metadata().map_err(cause)?.len().saturating_mul(MAX_RATIO).max(LEAST_LIMIT);
    let mut raw = BufReader::new(file);
    let mut input: Box<dyn Read> = match raw.fill_buf().map_err(cause)?.starts_with(&GZIP_MAGIC) {
        true => Box::new(Bounded { input: MultiGzDecoder::new(raw), left: limit }),
        false => Box::new(raw),
    };
    let mut head = Vec::new();
    if let Err(error) = input.by_ref().take(HEAD_LEN).read_to_end(&mut head)
        && head.is_empty()
    {
        return Err(format!("it is gzipped, and damaged: {}", cause(error)));
    }
    let import = backends::KERNEL.iter().find_map(|backend| backend.recognise(&head));
    let is_tape = head.starts_with(&FileHeader::MAGIC);
    let mut input = BufReader::new(Cursor::new(head).chain(input));
    let no_room = |error| format!("no room to convert it ({}); set TMPDIR", cause(error));
    let mut converted = scratch_file().map_err(no_room)?;
    if is_tape {
        // What comes before the damage is a tape that was cut short, and says so.
        if let Err(error) = io::copy(&mut input, &mut converted) {
            terminal::warn(format_args!(
                "only part of {} could be unpacked: {}",
                text::path(path),
                cause(error)
            ));
        }
    } else {
        let import = import.ok_or_else(|| Error::NotATape.to_string())?;
        let file = converted.try_clone().map_err(no_room)?;
        let builder =
            Builder::new(file, backends::schema().as_bytes(), import.options, import.format, b"");
        let mut builder = builder.map_err(no_room)?;
        (import.convert)(&mut input, &mut builder)?.iter().for_each(terminal::remark);
        builder.finish().map_err(no_room)?;
    }
    Tape::from_file(converted).map_err(|error| error.to_string())
}

/// A file with no name, on a disk if a temporary folder can be written, and else in memory.
pub fn scratch_file() -> io::Result<File> {
    tempfile::tempfile().or_else(|error| file_in_memory().or(Err(error)))
}

pub fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name ends with a zero, and a descriptor that the call returns is ours alone.
    unsafe {
        match libc::syscall(libc::SYS_memfd_create, c"gputape".as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor as i32)),
        }
    }
}

/// Fails once it has given `left` more bytes.
struct Bounded<R> {
    input: R,
    left: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.left = self.left.checked_sub(len as u64).ok_or_else(|| {
            io::Error::other(format!(
                "it unpacks to over {MAX_RATIO} times its size; use gunzip first if that is right"
            ))
        })?;
        Ok(len)
    }
}
