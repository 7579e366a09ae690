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

    /// All of the bytes. Null has none.
    pub fn read<'d>(&self, data: Data<'d>) -> Result<Cow<'d, [u8]>> {
        if data.len() > Self::READ_LIMIT && matches!(data, Data::Stored(..)) {
            return Err(MissingContents::TooLarge(data.len()));
        }
        self.head(data, Self::READ_LIMIT as usize)
    }

    /// Up to `limit` bytes from the start.
    pub fn head<'d>(&self, data: Data<'d>, limit: usize) -> Result<Cow<'d, [u8]>> {
        match data {
            Data::Null => Ok(Cow::Borrowed(&[])),
            Data::Inline(bytes) => Ok(Cow::Borrowed(&bytes[..bytes.len().min(limit)])),
            Data::Stored(..) => {
                let mut bytes = Vec::new();
                while (bytes.len() as u64) < data.len().min(limit as u64) {
                    let block = self.block(data, (bytes.len() / BLOCK_LEN) as u64)?;
                    bytes
                        .try_reserve(block.len())
                        .map_err(|_| MissingContents::TooLarge(data.len()))?;
                    bytes.extend_from_slice(&block);
                }
                bytes.truncate(limit);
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

    /// The hash and length of that block, which a digest has too.
    pub fn leaf(&self, data: Data, index: u64) -> Result<(Hash, usize)> {
        let (Data::Stored(mut len, mut hash) | Data::Digest(mut len, mut hash)) = data else {
            return self.block(data, index).map(|block| (Hash::of(&block), block.len()));
        };
        let mut offset = index.saturating_mul(BLOCK_LEN as u64);
        if offset >= len {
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
