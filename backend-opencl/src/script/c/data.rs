//! The file of bytes beside a C program. Equal bytes are in it once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use gputape_core::content::Hash;

pub(super) struct Data {
    file: BufWriter<File>,
    len: u64,
    offsets: HashMap<Hash, u64>,
}

impl Data {
    pub fn create(path: &Path) -> io::Result<Data> {
        Ok(Data { file: BufWriter::new(File::create(path)?), len: 0, offsets: HashMap::new() })
    }

    /// Returns their offset.
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let offset = *self.offsets.entry(Hash::of(bytes)).or_insert(self.len);
        if offset == self.len {
            self.file.write_all(bytes)?;
            self.len += bytes.len() as u64;
        }
        Ok(offset)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
    }
}
