//! Why a tape, or part of one, cannot be read.

use std::io;

use gputape_core::chunk::FileHeader;

/// Why a file does not open as a tape. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", crate::text::cause(.0))]
    Io(#[from] io::Error),
    #[error("the file is empty, not a tape; make one with `gputape record`")]
    Empty,
    #[error("this is not a tape; make one with `gputape record`")]
    NotATape,
    #[error("this is a pipe or a device, and a tape must be a file; copy it to one first")]
    NotAFile,
    #[error("this is a folder with no recording in it, not a tape")]
    NotARecording,
    #[error("the tape ends inside its header, so it holds no records; copy it again")]
    CutInHeader,
    #[error(
        "the tape has format version {0}, and this gputape reads version {known}; use a newer gputape",
        known = FileHeader::VERSION
    )]
    Version(u32),
}

/// Why the bytes that a record names cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissingContents {
    #[error("the contents were not recorded")]
    NotRecorded,
    #[error("a block of the contents is missing or damaged")]
    Damaged,
    #[error("the contents ({0} bytes) are too large")]
    TooLarge(u64),
}
