//! Appends chunks to a tape, and ends it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use gputape_core::builtin;
use gputape_core::chunk::{self, ChunkHeader, ChunkKind, Codec, FileHeader};
use gputape_core::content::Hash;
use gputape_core::record::{self, Data, Phase, Record, Records, Values};
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use zerocopy::{FromBytes, IntoBytes};

use crate::contents::Blocks;
use crate::file::{self, Entry, Source};
use crate::tally::span_name;
use crate::{Tally, Weight, codec, deltas};

/// A reader holds one chunk of each lane in memory, so chunks stay about this small.
const RECORDS_LEN: usize = 288 << 10;

/// Blocks are written this many bytes at a time, which lets the kernel use large pages for the file.
const WRITE_LEN: usize = 768 << 10;

/// A tape this long has room reserved in steps of this size. Without that, a file system keeps
/// accounts for each page written, which costs more than the copy.
const RESERVE_LEN: u64 = 8 << 20;

/// How much of a block is tried to see whether the rest is worth compressing.
const SAMPLE_LEN: usize = 2048;

pub struct Writer {
    pub(crate) file: Rc<File>,
    /// The length of the file up to the end of its last whole chunk.
    len: u64,
    /// How far room has been reserved, or asked for.
    reserved: u64,
    entries: Vec<Entry>,
    blocks: HashMap<Hash, Entry>,
    /// The payload of the [`ChunkKind::LAUNCHES`], once there is a span that a reader may pass over.
    launches: Option<Vec<[u64; 3]>>,
    /// Chunks made since the last [`Writer::flush`].
    pending: Vec<u8>,
    scratch: Vec<u8>,
    /// Set while the program is about to wait for us: compress only what compresses quickly.
    pub(crate) is_behind: bool,
    /// Set when records are only watched as they pass, which needs their blocks alone.
    pub(crate) blocks_only: bool,
}

impl Writer {
    /// Starts a tape in an empty file that is open for reading and writing.
    pub fn create(file: File, recording: u64) -> io::Result<Writer> {
        file.write_all_at(FileHeader::new(recording).as_bytes(), 0)?;
        Writer::resume(file)
    }

    /// Continues a tape that has a header and no blocks yet.
    pub(crate) fn resume(file: File) -> io::Result<Writer> {
        let file = Rc::new(file);
        let start = size_of::<FileHeader>() as u64;
        let mut entries = Vec::new();
        file::list(&Source::File(file.clone()), start, &mut |entry| entries.push(entry))?;
        Ok(Writer {
            file,
            len: entries.last().map_or(start, Entry::end),
            reserved: RESERVE_LEN,
            entries,
            blocks: HashMap::new(),
            launches: None,
            pending: Vec::new(),
            scratch: Vec::new(),
            is_behind: false,
            blocks_only: false,
        })
    }

    /// Adds a schema, or encoded facts.
    pub fn add(&mut self, kind: ChunkKind, payload: &[u8]) {
        self.compressed(ChunkHeader::new(kind), Codec::LZ4, payload);
    }

    /// Adds a chunk, uncompressed.
    pub(crate) fn chunk(&mut self, header: ChunkHeader, payload: &[u8]) -> Entry {
        let offset = self.len + self.pending.len() as u64;
        let mut sink = |bytes: &[u8]| {
            self.pending.extend_from_slice(bytes);
            Ok::<(), std::convert::Infallible>(())
        };
        let Ok(header) = chunk::write(header, payload, &mut sink);
        self.entries.push(Entry { offset, header });
        Entry { offset, header }
    }

    /// Adds a chunk, compressed if that makes it shorter.
    pub(crate) fn compressed(
        &mut self,
        mut header: ChunkHeader,
        codec: Codec,
        raw: &[u8],
    ) -> Entry {
        if raw.len() > codec::max_raw_len(header.kind) {
            debug_assert!(codec == Codec::LZ4, "differences are never so long");
            return self.chunk(header, raw);
        }
        let mut scratch = std::mem::take(&mut self.scratch);
        let mut stored = codec::compress(raw, &mut scratch);
        (header.codec, header.raw_len) = (codec, raw.len() as u32);
        if codec == Codec::LZ4 && stored.len() >= raw.len() {
            (header.codec, stored) = (Codec::NONE, raw);
        }
        let entry = self.chunk(header, stored);
        self.scratch = scratch;
        entry
    }

    pub(crate) fn has_block(&self, hash: Hash) -> bool {
        self.blocks.contains_key(&hash)
    }

    /// Adds a block, unless the tape has it.
    pub(crate) fn add_block(&mut self, hash: Hash, ticket: u64, bytes: &[u8]) {
        if self.has_block(hash) {
            return;
        }
        let mut header = ChunkHeader::new(ChunkKind::BLOCK);
        (header.key, header.ticket) = (hash.0, ticket);
        let sample = &bytes[bytes.len().saturating_sub(SAMPLE_LEN) / 2..];
        let sample = &sample[..sample.len().min(SAMPLE_LEN)];
        let eighths = codec::compress(sample, &mut self.scratch).len() * 8 / sample.len().max(1);
        let entry = if eighths < if self.is_behind { 1 } else { 7 } {
            self.compressed(header, Codec::LZ4, bytes)
        } else {
            self.chunk(header, bytes)
        };
        self.blocks.insert(hash, entry);
    }

    /// Adds the blocks and one chunk of records from the start of `span`, which is at `position` in
    /// its lane. `see` gets each record and its bytes, and weighs it. Returns how much of
    /// the span that covered, or `None` if the span starts with something that is not a record.
    pub fn span(
        &mut self,
        lane: u32,
        position: u32,
        span: &[u8],
        mut see: impl FnMut(&Record, &[u8]) -> Weight,
    ) -> Option<usize> {
        let mut records = deltas::Encoder::default();
        let mut walk = Records::new(span);
        let (mut covered, mut tally, mut is_passing) = (0, Tally::default(), true);
        while covered == 0 || (records.len < RECORDS_LEN && self.pending.len() < WRITE_LEN) {
            let Ok(record) = walk.next().transpose() else { break };
            covered = span.len() - walk.rest().len();
            let Some(record) = record else { break };
            let bytes = &span[covered - record::HEADER_LEN - record.payload.len()..covered];
            if let Some((hash, block)) = as_block(&record) {
                self.add_block(hash, record.stamp.ticket, block);
            } else {
                let weight = see(&record, bytes);
                tally.calls += u64::from(record.phase == Phase::Entry);
                if let Weight::Command { makes_event, is_launch } = weight {
                    tally.events += u64::from(makes_event);
                    tally.launches += u64::from(is_launch);
                }
                is_passing &= weight != Weight::Lasting;
                records.push(bytes);
            }
        }
        if covered != 0 && !self.blocks_only {
            // Even with no records in it, the chunk shows that nothing of the lane is missing.
            let mut header = ChunkHeader::for_span(lane, position, &span[..covered]);
            header.kind = ChunkKind::RECORDS;
            tally.mark(&mut header, is_passing);
            if is_passing && tally.calls != 0 {
                let [ticket, place] = span_name(&header);
                let counted = (tally.launches != 0).then_some([ticket, place, tally.launches]);
                self.launches.get_or_insert_default().extend(counted);
            }
            match (records.len, records.finish()) {
                (..=deltas::MAX_LEN, raw) => self.compressed(header, Codec::DELTAS_LZ4, &raw),
                (len, raw) => self.chunk(header, &deltas::decode(&raw, len)?),
            };
        }
        (covered != 0).then_some(covered)
    }

    /// Writes the chunks added since the last flush: all of them, or none.
    pub fn flush(&mut self) -> io::Result<()> {
        self.reserve(self.len + self.pending.len() as u64);
        let written = self.file.write_all_at(&self.pending, self.len);
        match written {
            Ok(()) => self.len += self.pending.len() as u64,
            Err(_) => self.truncate(self.len),
        }
        self.pending.clear();
        written
    }

    /// It leaves the last of a disk's room to the program.
    fn reserve(&mut self, end: u64) {
        if end <= self.reserved {
            return;
        }
        self.reserved = end + RESERVE_LEN;
        let len = self.reserved - self.len;
        let room =
            fstatvfs(&*self.file).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if room > 16 * len {
            let _ = fallocate(&*self.file, FallocateFlags::KEEP_SIZE, self.len, len);
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Gives up the last chunk after the schema to make room, and returns its header.
    pub(crate) fn drop_last(&mut self) -> Option<ChunkHeader> {
        let last = *self.entries.last().filter(|entry| entry.header.kind != ChunkKind::SCHEMA)?;
        self.truncate(last.offset);
        Some(last.header)
    }

    fn truncate(&mut self, len: u64) {
        self.len = len;
        self.entries.retain(|entry| entry.offset < len);
        self.blocks.retain(|_, entry| entry.offset < len);
        // If even this fails, a reader passes over the half-written chunk.
        let _ = self.file.set_len(len);
    }

    /// Flushes, and ends the tape. Returns its size.
    pub fn finish(&mut self) -> io::Result<u64> {
        self.flush()?;
        if let Some(launches) = self.launches.take() {
            self.add(ChunkKind::LAUNCHES, launches.as_bytes());
            // If there is no room for it, a reader counts the launches itself.
            let _ = self.flush();
        }
        let mut end = ChunkHeader::new(ChunkKind::END);
        if self.entries.as_bytes().len() <= file::MAX_INDEX_LEN {
            let index = self.entries.as_bytes().to_vec();
            end.key[0] =
                self.compressed(ChunkHeader::new(ChunkKind::INDEX), Codec::LZ4, &index).offset;
        }
        self.chunk(end, &[]);
        // A reader can do without the index if there is no room for it.
        self.flush().or_else(|_| {
            self.chunk(ChunkHeader::new(ChunkKind::END), &[]);
            self.flush()
        })?;
        // This gives back the room that was reserved.
        self.truncate(self.len);
        Ok(self.len)
    }
}

impl Blocks for Writer {
    fn block(&self, hash: Hash) -> Option<Vec<u8>> {
        self.blocks.get(&hash)?.read(&Source::File(self.file.clone()))
    }
}

/// The hash and bytes of a block that travels in a lane.
pub(crate) fn as_block<'a>(record: &Record<'a>) -> Option<(Hash, &'a [u8])> {
    if record.kind != builtin::BLOCK.id {
        return None;
    }
    let mut values = Values::new(record.payload);
    let (Ok(Data::Inline(hash)), Ok(Data::Inline(bytes))) = (values.data(), values.data()) else {
        return None;
    };
    Some((Hash::read_from_bytes(hash).ok()?, bytes))
}
