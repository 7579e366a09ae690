//! Keeps the frames' bytes in a file, since a long recording has more than fit in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use gputape_core::content::Hash;
use serde::{Deserialize, Serialize};

pub struct Spool<'a> {
    pub file: &'a File,
    len: u64,
    known: HashMap<Hash, Saved>,
}

/// Some bytes in a spool. Two that [`Spool::save`] gave are equal if their bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Saved {
    offset: u64,
    pub len: u64,
}

impl<'a> Spool<'a> {
    pub fn new(file: &'a File) -> Spool<'a> {
        Spool { file, len: 0, known: HashMap::new() }
    }

    pub fn save(&mut self, bytes: &[u8]) -> io::Result<Saved> {
        let new = Saved { offset: self.len, len: bytes.len() as u64 };
        let saved = *self.known.entry(Hash::of(bytes)).or_insert(new);
        if saved == new {
            self.file.write_all_at(bytes, self.len)?;
            self.len += new.len;
        }
        Ok(saved)
    }
}

impl Saved {
    pub fn read(self, file: &File) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len as usize];
        file.read_exact_at(&mut bytes, self.offset).map(|()| bytes)
    }

    /// `range` is within it.
    pub fn part(self, range: &std::ops::Range<u64>) -> Saved {
        Saved { offset: self.offset + range.start, len: range.end - range.start }
    }
}

/// Whether some frames have other bytes than the first.
pub fn varies(file: &File, mut frames: impl Iterator<Item = Saved>) -> io::Result<bool> {
    let Some(first) = frames.next() else { return Ok(false) };
    let bytes = first.read(file)?;
    for other in frames.filter(|&other| other != first) {
        if other.read(file)? != bytes {
            return Ok(true);
        }
    }
    Ok(false)
}
