//! Opens a file that is not a plain tape: another tool's trace, or anything gzipped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use gputape_core::chunk::FileHeader;
use gputape_ioctl::host::FormatError;
use gputape_tape::{Builder, Error, Tape, text};

use crate::{BACKENDS, ScratchError, backends};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// How much of a file its format is told by.
const HEAD_LEN: u64 = 4096;

/// A gzipped file may unpack to this many times its size, or to [`LEAST_LIMIT`] if that is more.
/// Deflate itself stops at about 1,030, which only a file of one repeated byte reaches.
const MAX_RATIO: u64 = 1000;
const LEAST_LIMIT: u64 = 1 << 30;

/// Why a file does not open. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Tape(#[from] Error),
    #[error("it is gzipped, and damaged: {}", text::cause(.0))]
    Gzip(io::Error),
    #[error("{0}")]
    Format(FormatError),
    #[error("it must be converted, and gputape {0}")]
    Scratch(ScratchError),
}

/// Content decides what a file is, never its name.
pub fn open(path: &Path) -> Result<Tape, Cause> {
    let mut input = unpacked(path).map_err(Error::Io)?;
    let mut head = Vec::new();
    if let Err(error) = input.by_ref().take(HEAD_LEN).read_to_end(&mut head)
        && head.is_empty()
    {
        return Err(Cause::Gzip(error));
    }
    let import = match head.starts_with(&FileHeader::MAGIC) {
        true => None,
        false => Some(BACKENDS.iter().find_map(|it| it.recognise(&head)).ok_or(Error::NotATape)?),
    };
    let mut input = BufReader::new(Cursor::new(head).chain(input));
    let no_room = |error| Cause::Scratch(ScratchError::new(&std::env::temp_dir(), error));
    let mut converted = tempfile::tempfile().map_err(no_room)?;
    let remarks = match import {
        None => match io::copy(&mut input, &mut converted) {
            Ok(_) => Vec::new(),
            Err(error) if is_out_of_room(&error) => return Err(no_room(error)),
            // What comes before the damage is a tape that was cut short, and says so.
            Err(error) => {
                vec![format!(
                    "only part of {} could be unpacked: {}",
                    text::path(path),
                    text::cause(&error)
                )]
            }
        },
        Some(import) => {
            let (file, schema) = (converted.try_clone().map_err(no_room)?, backends::schema());
            let builder = Builder::new(file, schema.as_bytes(), import.options, import.format, b"");
            let mut builder = builder.map_err(no_room)?;
            let remarks = (import.convert)(&mut input, &mut builder).map_err(Cause::Format)?;
            builder.finish().map_err(no_room)?;
            remarks
        }
    };
    let mut tape = Tape::from_file(converted)?;
    tape.remarks = remarks;
    Ok(tape)
}

fn is_out_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

/// A file's bytes, with any gzip undone.
fn unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = File::open(path)?;
    let limit = file.metadata()?.len().saturating_mul(MAX_RATIO).max(LEAST_LIMIT);
    let mut raw = BufReader::new(file);
    Ok(match raw.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(Bounded { input: MultiGzDecoder::new(raw), left: limit }),
        false => Box::new(raw),
    })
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
