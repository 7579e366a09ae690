//! The file that gets one output's frames.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use gputape_engine::model::Port;

use crate::model::{Count, Sequence};
use crate::npy::Header;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Raw,
    Npy,
}

pub struct Sink {
    /// The index of its output.
    pub(super) output: usize,
    file: BufWriter<File>,
    /// The room for an array's header, which is written last, when the number of frames is known.
    room: Option<usize>,
}

impl Sink {
    /// `file` is an empty regular file.
    pub fn new(output: usize, port: &Port, format: Format, file: File) -> Sink {
        let longest = Sequence(Count::Sequence(u64::MAX)).header(port);
        let room = (format == Format::Npy).then(|| longest.bytes(0).len());
        Sink { output, file: BufWriter::with_capacity(64 << 10, file), room }
    }

    pub(super) fn start(&mut self) -> io::Result<()> {
        self.file.write_all(&vec![0; self.room.unwrap_or(0)])
    }

    pub(super) fn add(&mut self, frame: &[u8]) -> io::Result<()> {
        self.file.write_all(frame)
    }

    pub(super) fn finish(&mut self, header: &Header) -> io::Result<()> {
        if let Some(room) = self.room {
            self.file.rewind()?;
            self.file.write_all(&header.bytes(room))?;
        }
        self.file.flush()
    }
}
