//! Appends chunks to a tape, and ends it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_core::builtin;
use gputape_core::chunk::{self, ChunkHeader, ChunkKind, Codec, FileHeader};
use gputape_core::content::Hash;
use gputape_core::record::{self, Data, Phase, Record, Records, Values};
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::{pwritev, retry_on_intr};
use zerocopy::{FromBytes, IntoBytes};

use crate::contents::Blocks;
use crate::file::{self, Entry, Source};
use crate::tally::span_name;
use crate::{Tally, Weight, codec, deltas};

/// A reader holds one chunk of each lane in memory, so chunks stay about this small.
const RECORDS_LEN: usize = 288 << 10;

/// Blocks are written this many bytes at a time, which lets the kernel use large pages for the file.
const WRITE_LEN: u64 = 768 << 10;

/// A tape this long has room reserved in steps of this size. Without that, a file system keeps
/// accounts for each page written, which costs more than the copy.
const RESERVE_LEN: u64 = 8 << 20;

/// How much of a block is tried to see whether the rest is worth compressing.
const SAMPLE_LEN: usize = 2048;
const HURRIED_SAMPLE_LEN: usize = 512;

/// LZ4 is several times slower than a write. A program that has once come close to waiting for us is
/// likely to send its next frame within this time.
const HURRY: Duration = Duration::from_millis(250);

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
    /// How many bytes of those chunks are not in `pending`, because they go straight from a ring to the file.
    direct: u64,
    /// Why they could not.
    failure: Option<io::Error>,
    scratch: Vec<u8>,
    /// Set while the program is about to wait for us: compress only what compresses quickly.
    pub(crate) is_behind: bool,
    /// If there is this list, [`Writer::span`] does not show each call in a run of short ones that a reader
    /// may pass over. It adds the kind and the number of those that it left out.
    pub(crate) repeats: Option<Vec<(u16, u64)>>,
    /// When `is_behind` was last set.
    behind_at: Option<Instant>,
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
            direct: 0,
            failure: None,
            is_behind: false,
            repeats: None,
            behind_at: None,
            blocks_only: false,
        })
    }

    /// Adds a schema, or encoded facts.
    pub fn add(&mut self, kind: ChunkKind, payload: &[u8]) {
        self.compressed(ChunkHeader::new(kind), Codec::LZ4, payload);
    }

    /// Where the next chunk goes.
    fn end(&self) -> u64 {
        self.len + self.direct + self.pending.len() as u64
    }

    /// Adds a chunk, uncompressed.
    pub(crate) fn chunk(&mut self, header: ChunkHeader, payload: &[u8]) -> Entry {
        let offset = self.end();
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
        if let Some(rest) = self.start_block(hash, ticket, bytes, false) {
            self.pending.extend_from_slice(rest);
        }
    }

    /// The same, but it returns the payload of a chunk that must follow, if that can be written as it is.
    fn start_block<'a>(
        &mut self,
        hash: Hash,
        ticket: u64,
        bytes: &'a [u8],
        is_hurried: bool,
    ) -> Option<&'a [u8]> {
        if self.has_block(hash) {
            return None;
        }
        let header = ChunkHeader::for_block(hash, ticket, bytes);
        let (len, most) = if is_hurried { (HURRIED_SAMPLE_LEN, 1) } else { (SAMPLE_LEN, 7) };
        let sample = &bytes[bytes.len().saturating_sub(len) / 2..][..bytes.len().min(len)];
        let eighths = codec::compress(sample, &mut self.scratch).len() * 8 / sample.len().max(1);
        let (entry, rest) = if eighths < most {
            (self.compressed(header, Codec::LZ4, bytes), None)
        } else if !bytes.len().is_multiple_of(record::ALIGN) {
            (self.chunk(header, bytes), None)
        } else {
            let entry = Entry { offset: self.end(), header };
            self.entries.push(entry);
            self.pending.extend_from_slice(header.as_bytes());
            (entry, Some(bytes))
        };
        self.blocks.insert(hash, entry);
        rest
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
        self.behind_at = self.is_behind.then(Instant::now).or(self.behind_at);
        let is_hurried = self.behind_at.is_some_and(|at| at.elapsed() < HURRY);
        let (start, mut payloads, mut passing_entry) = (self.len + self.direct, Vec::new(), None);
        while covered == 0 || (records.len < RECORDS_LEN && self.end() < start + WRITE_LEN) {
            let Ok(record) = walk.next().transpose() else { break };
            covered = span.len() - walk.rest().len();
            let Some(record) = record else { break };
            let bytes = &span[covered - record::HEADER_LEN - record.payload.len()..covered];
            if let Some((hash, block)) = as_block(&record) {
                if let Some(rest) = self.start_block(hash, record.stamp.ticket, block, is_hurried) {
                    payloads.push((self.pending.len(), rest));
                    self.direct += rest.len() as u64;
                }
            } else {
                let weight = see(&record, bytes);
                tally.calls += u64::from(record.phase == Phase::Entry);
                if let Weight::Command { makes_event, is_launch } = weight {
                    tally.events += u64::from(makes_event);
                    tally.launches += u64::from(is_launch);
                }
                is_passing &= weight != Weight::Lasting;
                records.push(bytes);
                let entry_at = passing_entry.take();
                if record.phase == Phase::Entry && weight == Weight::Passing {
                    passing_entry = Some(covered - bytes.len());
                } else if let (Some(repeats), Some(entry_at)) = (&mut self.repeats, entry_at)
                    && let Ok(pair) = span[entry_at..covered].try_into()
                    && record.phase == Phase::Exit
                {
                    let rest = &span[covered
                        ..span.len().min(covered + RECORDS_LEN.saturating_sub(records.len))];
                    let count = records.push_repeats(pair, rest);
                    repeats.extend((count != 0).then_some((record.kind, count as u64)));
                    tally.calls += count as u64;
                    covered += count * deltas::SHORT_CALL_LEN;
                    walk = Records::new(&span[covered..]);
                }
            }
        }
        if !payloads.is_empty() {
            self.failure = self.write_around(start, &payloads).err().or(self.failure.take());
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

    /// Writes what is pending from `offset` on, with each payload at its place among those bytes.
    fn write_around(&mut self, mut offset: u64, payloads: &[(usize, &[u8])]) -> io::Result<()> {
        self.reserve(self.end());
        self.direct += self.pending.len() as u64;
        let (pending, mut done, mut pieces) = (std::mem::take(&mut self.pending), 0, Vec::new());
        for &(place, payload) in payloads.iter().chain([&(pending.len(), &[][..])]) {
            pieces.extend([&pending[done..place], payload].map(IoSlice::new));
            done = place;
        }
        let mut pieces = &mut pieces[..];
        while !pieces.is_empty() {
            let len = retry_on_intr(|| pwritev(&*self.file, pieces, offset))?;
            IoSlice::advance_slices(&mut pieces, len);
            offset += len as u64;
        }
        Ok(())
    }

    /// Writes the chunks added since the last flush: all of them, or none.
    pub fn flush(&mut self) -> io::Result<()> {
        self.reserve(self.end());
        let written = match self.failure.take() {
            Some(failure) => Err(failure),
            None => self.file.write_all_at(&self.pending, self.len + self.direct),
        };
        match written {
            Ok(()) => self.len = self.end(),
            Err(_) => self.truncate(self.len),
        }
        self.pending.clear();
        self.direct = 0;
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
