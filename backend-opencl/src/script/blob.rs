//! Bytes that a step writes or expects, which mostly stay on the tape until they are needed.

use std::ops::Range;
use std::rc::Rc;

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::record::Data;
use gputape_tape::{Contents, MissingContents};

const BLOCK: u64 = BLOCK_LEN as u64;

#[derive(Clone, PartialEq)]
pub enum Blob {
    /// Part of some contents on the tape. If they were left out on purpose, they are zeros.
    Tape(Data<'static>, Range<u64>),
    Own(Rc<[u8]>),
}

impl Blob {
    /// `None` for a null field, or for one that could not be read.
    pub fn of(data: Data) -> Option<Blob> {
        let whole = |data: Data<'static>| Some(Blob::Tape(data, 0..data.len()));
        match data {
            Data::Inline(bytes) => Some(Blob::Own(bytes.into())),
            Data::Stored(len, hash) => whole(Data::Stored(len, hash)),
            Data::Digest(len, hash) => whole(Data::Digest(len, hash)),
            Data::Omitted(len) => whole(Data::Omitted(len)),
            _ => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Blob::Tape(_, range) => range.end - range.start,
            Blob::Own(bytes) => bytes.len() as u64,
        }
    }

    /// Whether the bytes themselves were recorded.
    pub fn has_bytes(&self) -> bool {
        matches!(self, Blob::Own(_) | Blob::Tape(Data::Stored(..), _))
    }

    /// Whether both are known to be the same bytes, though the tape may have only the hash of one.
    pub fn is_same_as(&self, other: &Blob) -> bool {
        let name = |blob: &Blob| match blob.whole()? {
            Data::Stored(len, hash) | Data::Digest(len, hash) => Some((len, hash)),
            _ => None,
        };
        name(self).is_some() && name(self) == name(other)
    }

    pub fn is_omitted(&self) -> bool {
        matches!(self, Blob::Tape(Data::Omitted(_), _))
    }

    /// `part` is within it.
    pub fn part(&self, part: Range<u64>) -> Blob {
        match self {
            Blob::Tape(data, range) => {
                Blob::Tape(*data, range.start + part.start..range.start + part.end)
            }
            Blob::Own(bytes) => Blob::Own(bytes[part.start as usize..part.end as usize].into()),
        }
    }

    /// The tape's own field for it, if it is all of one.
    pub fn whole(&self) -> Option<Data<'static>> {
        match self {
            Blob::Tape(data, range) if *range == (0..data.len()) => Some(*data),
            _ => None,
        }
    }

    pub fn read(&self, contents: Contents) -> Result<Vec<u8>, MissingContents> {
        let (data, range) = match self {
            Blob::Own(bytes) => return Ok(bytes.to_vec()),
            Blob::Tape(data, range) => (*data, range),
        };
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(self.size() as usize)
            .map_err(|_| MissingContents::TooLarge(self.size()))?;
        if self.is_omitted() {
            bytes.resize(self.size() as usize, 0);
            return Ok(bytes);
        }
        for index in range.start / BLOCK..range.end.div_ceil(BLOCK) {
            let (block, start) = (contents.block(data, index)?, index * BLOCK);
            let wanted =
                range.start.saturating_sub(start) as usize..(range.end - start).min(BLOCK) as usize;
            bytes.extend_from_slice(block.get(wanted).ok_or(MissingContents::Damaged)?);
        }
        Ok(bytes)
    }

    /// The hash of each 64 KiB, which a result has even if its bytes were not kept.
    pub fn hashes(&self, contents: Contents) -> Result<Vec<Hash>, MissingContents> {
        let Some(data) = self.whole() else {
            return Ok(self.read(contents)?.chunks(BLOCK_LEN).map(Hash::of).collect());
        };
        let mut hashes = Vec::new();
        hashes
            .try_reserve_exact(data.len().div_ceil(BLOCK) as usize)
            .map_err(|_| MissingContents::TooLarge(data.len()))?;
        contents.leaves(data, &mut |_, hash| {
            hashes.push(hash);
            Ok(())
        })?;
        Ok(hashes)
    }
}
