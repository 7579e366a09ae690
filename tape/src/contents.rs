//! Gets the bytes that a record's data field names.

use std::borrow::Cow;

use gputape_core::content::{self, BLOCK_LEN, Hash};
use gputape_core::record::Data;
use zerocopy::FromBytes;

use crate::MissingContents;

/// Somewhere that blocks are kept.
pub trait Blocks {
    /// `None` if the block is absent or damaged.
    fn block(&self, hash: Hash) -> Option<Vec<u8>>;
}

/// Reads contents from [`Blocks`].
#[derive(Clone, Copy)]
pub struct Contents<'a>(pub &'a dyn Blocks);

type Result<T> = std::result::Result<T, MissingContents>;

impl Contents<'_> {
    /// The longest source, binary or argument that [`Contents::read`] gives.
    pub const READ_LIMIT: u64 = 1 << 30;

    /// The longest that [`Contents::list`] gives. Capture records no longer array.
    pub const LIST_LIMIT: u64 = 16 << 20;
    /// The longest contents of any kind. A few blocks can claim any length.
    pub const LIMIT: u64 = 1 << 40;

    /// All of the bytes. Null has none.
    pub fn read<'d>(&self, data: Data<'d>) -> Result<Cow<'d, [u8]>> {
        self.all(data, Self::READ_LIMIT)
    }

    /// The same for an array of handles, properties or the like, whose items each cost more.
    pub fn list<'d>(&self, data: Data<'d>) -> Result<Cow<'d, [u8]>> {
        self.all(data, Self::LIST_LIMIT)
    }

    fn all<'d>(&self, data: Data<'d>, limit: u64) -> Result<Cow<'d, [u8]>> {
        match data {
            Data::Stored(len, _) | Data::Digest(len, _) if len > limit => {
                Err(MissingContents::TooLarge(len))
            }
            _ => self.head(data, usize::MAX),
        }
    }

    /// Up to `limit` bytes from the start.
    pub fn head<'d>(&self, data: Data<'d>, limit: usize) -> Result<Cow<'d, [u8]>> {
        match data {
            Data::Null => Ok(Cow::Borrowed(&[])),
            Data::Inline(bytes) => Ok(Cow::Borrowed(&bytes[..bytes.len().min(limit)])),
            Data::Stored(..) => {
                let (mut bytes, len) = (Vec::new(), limit.min(data.len() as usize));
                bytes.try_reserve_exact(len).map_err(|_| MissingContents::TooLarge(data.len()))?;
                while bytes.len() < len {
                    let block = self.block(data, (bytes.len() / BLOCK_LEN) as u64)?;
                    bytes.extend_from_slice(&block[..block.len().min(len - bytes.len())]);
                }
                Ok(bytes.into())
            }
            _ => Err(MissingContents::NotRecorded),
        }
    }

    /// The bytes from `index` × [`BLOCK_LEN`] on, to the end of that block.
    pub fn block(&self, data: Data, index: u64) -> Result<Vec<u8>> {
        match data {
            Data::Inline(bytes) => {
                Ok(bytes.chunks(BLOCK_LEN).nth(index as usize).unwrap_or_default().to_vec())
            }
            Data::Stored(..) => {
                let (hash, len) = self.leaf(data, index)?;
                self.0
                    .block(hash)
                    .filter(|block| block.len() == len)
                    .ok_or(MissingContents::Damaged)
            }
            _ => Err(MissingContents::NotRecorded),
        }
    }

    /// Gives `see` the index and the hash of each block, far more quickly than [`Contents::leaf`] would.
    pub fn leaves(&self, data: Data, see: &mut dyn FnMut(u64, Hash) -> Result<()>) -> Result<()> {
        match data {
            Data::Stored(len, _) | Data::Digest(len, _) if len > Self::LIMIT => {
                Err(MissingContents::TooLarge(len))
            }
            Data::Stored(len @ 1.., hash) | Data::Digest(len @ 1.., hash) => {
                self.walk(0, len, hash, see)
            }
            _ => (0..data.len().div_ceil(BLOCK_LEN as u64))
                .try_for_each(|index| see(index, self.leaf(data, index)?.0)),
        }
    }

    fn walk(
        &self,
        offset: u64,
        len: u64,
        hash: Hash,
        see: &mut dyn FnMut(u64, Hash) -> Result<()>,
    ) -> Result<()> {
        let Some(part) = content::part_len(len) else {
            return see(offset / BLOCK_LEN as u64, hash);
        };
        let list = self.0.block(hash).ok_or(MissingContents::Damaged)?;
        let mut hashes = list.as_chunks::<16>().0.iter();
        (0..len).step_by(part as usize).try_for_each(|start| {
            let hash = zerocopy::transmute!(*hashes.next().ok_or(MissingContents::Damaged)?);
            self.walk(offset + start, part.min(len - start), hash, see)
        })
    }

    /// The hash and length of that block, which a digest has too.
    pub fn leaf(&self, data: Data, index: u64) -> Result<(Hash, usize)> {
        let (Data::Stored(mut len, mut hash) | Data::Digest(mut len, mut hash)) = data else {
            return self.block(data, index).map(|block| (Hash::of(&block), block.len()));
        };
        let mut offset = index.saturating_mul(BLOCK_LEN as u64);
        if len > Self::LIMIT {
            return Err(MissingContents::TooLarge(len));
        } else if offset >= len {
            return Err(MissingContents::Damaged);
        }
        while let Some(part) = content::part_len(len) {
            let list = self.0.block(hash).ok_or(MissingContents::Damaged)?;
            let listed = list.chunks(size_of::<Hash>()).nth((offset / part) as usize);
            hash = listed
                .and_then(|bytes| Hash::read_from_bytes(bytes).ok())
                .ok_or(MissingContents::Damaged)?;
            len = part.min(len - offset / part * part);
            offset %= part;
        }
        Ok((hash, len as usize))
    }
}
