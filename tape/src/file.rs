//! Finds the chunks of one file: by its index, or by scanning when it has none.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use gputape_core::chunk::{ChunkHeader, ChunkKind};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::codec;

pub const HEADER_LEN: usize = size_of::<ChunkHeader>();

/// A file with a longer index than this is scanned instead, which takes no memory.
pub const MAX_INDEX_LEN: usize = 48 << 20;

/// Where a chunk is. An index chunk is an array of these.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    pub offset: u64,
    pub header: ChunkHeader,
}

impl Entry {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.header.total_len() as u64)
    }

    /// The payload, or `None` if it is damaged.
    pub fn read(&self, source: &Source) -> Option<Vec<u8>> {
        codec::decompress(&self.header, self.stored(source)?)
    }

    /// The same, still compressed.
    pub fn stored(&self, source: &Source) -> Option<Vec<u8>> {
        let mut stored = vec![0; self.header.stored_len()];
        source.read_at(&mut stored, self.offset + HEADER_LEN as u64).ok()?;
        self.header.matches(&stored).then_some(stored)
    }
}

/// Bytes that hold chunks.
#[derive(Clone)]
pub enum Source {
    File(Rc<File>),
    /// Opened for each read, because a recording can have more lanes than a process has descriptors.
    Path(Rc<std::path::Path>),
    Memory(Rc<[u8]>),
}

impl Source {
    pub fn len(&self) -> io::Result<u64> {
        match self {
            Source::File(file) => Ok(file.metadata()?.len()),
            Source::Path(path) => Ok(path.metadata()?.len()),
            Source::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Source::File(file) => file.read_exact_at(out, offset),
            Source::Path(path) => File::open(path)?.read_exact_at(out, offset),
            Source::Memory(bytes) => {
                let found = bytes.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
                out.copy_from_slice(found.ok_or(io::ErrorKind::UnexpectedEof)?);
                Ok(())
            }
        }
    }

    pub fn entry_at(&self, offset: u64) -> Option<Entry> {
        let mut bytes = [0; HEADER_LEN];
        self.read_at(&mut bytes, offset).ok()?;
        Some(Entry { offset, header: ChunkHeader::parse(&bytes)? })
    }
}

/// What there is to say of a file besides its chunks.
#[derive(Default)]
pub struct Listing {
    /// Stretches that are not chunks. A chunk that the file's end cuts short is not among them.
    pub damaged: Vec<std::ops::Range<u64>>,
    /// Whether the last chunk is an end marker.
    pub ended: bool,
}

/// Gives `found` the chunks from `start` on, in order.
pub fn list(source: &Source, start: u64, found: &mut dyn FnMut(Entry)) -> io::Result<Listing> {
    let len = source.len()?;
    let Some(index) = read_index(source, start, len) else {
        return scan(source, start, len, found);
    };
    entries(&index).flatten().for_each(found);
    Ok(Listing { damaged: Vec::new(), ended: true })
}

fn entries(index: &[u8]) -> impl Iterator<Item = Option<Entry>> {
    index.chunks(size_of::<Entry>()).map(|entry| Entry::read_from_bytes(entry).ok())
}

fn read_index(source: &Source, start: u64, len: u64) -> Option<Vec<u8>> {
    let end = source.entry_at(len.checked_sub(HEADER_LEN as u64)?)?;
    let index = source.entry_at(end.header.key[0])?;
    let kinds = (end.header.kind, index.header.kind);
    let is_small = index.header.raw_len as usize <= MAX_INDEX_LEN;
    if kinds != (ChunkKind::END, ChunkKind::INDEX) || index.end() != end.offset || !is_small {
        return None;
    }
    let bytes = index.read(source)?;
    // The entries must tile the file, which also bounds every length in them.
    let tiled = entries(&bytes).try_fold(start, |at, entry| {
        let is_valid = |entry: &Entry| ChunkHeader::parse(entry.header.as_bytes()).is_some();
        entry.filter(|entry| entry.offset == at && is_valid(entry)).map(|entry| entry.end())
    });
    (tiled == Some(index.offset)).then_some(bytes)
}

fn scan(
    source: &Source,
    mut at: u64,
    len: u64,
    found: &mut dyn FnMut(Entry),
) -> io::Result<Listing> {
    let mut listing = Listing::default();
    while at + HEADER_LEN as u64 <= len {
        match source.entry_at(at) {
            Some(entry) if entry.end() > len => break,
            Some(entry) => {
                listing.ended = entry.header.kind == ChunkKind::END;
                found(entry);
                at = entry.end();
            }
            None => {
                let next = find_header(source, at + 1, len)?;
                listing.damaged.push(at..next);
                at = next;
            }
        }
    }
    Ok(listing)
}

/// The offset of the next valid header, or the file's length. Lost bytes may have broken alignment.
fn find_header(source: &Source, mut at: u64, len: u64) -> io::Result<u64> {
    const WINDOW: usize = 64 << 10;
    let mut window = vec![0; WINDOW];
    while at + HEADER_LEN as u64 <= len {
        let window = &mut window[..(len - at).min(WINDOW as u64) as usize];
        source.read_at(window, at)?;
        let is_header = |bytes: &[u8]| ChunkHeader::parse(bytes).is_some();
        if let Some(found) = window.windows(HEADER_LEN).position(is_header) {
            return Ok(at + found as u64);
        }
        at += (window.len() - HEADER_LEN + 1) as u64;
    }
    Ok(len)
}
