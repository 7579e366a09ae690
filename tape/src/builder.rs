//! Makes a tape from something other than a running program: another format, or another tape.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;

use gputape_core::builtin;
use gputape_core::chunk::ChunkKind;
use gputape_core::content::{self, BLOCK_LEN, Hash};
use gputape_core::record::{self, Data, Phase, Stamp, Value};
use gputape_runtime::shared;

use crate::{Contents, MissingContents, Origin, Record, Writer};

/// Contents up to this size stay in their record.
const INLINE_LEN: usize = 256;

/// Records are written out once this many bytes of them are waiting.
const BATCH_LEN: usize = 1 << 20;

struct Lane {
    number: u32,
    position: u32,
    records: Vec<u8>,
}

/// Takes records in order. The first failure to write is kept for [`Builder::finish`].
pub struct Builder {
    /// The thread that makes the next record.
    pub origin: Origin,
    /// The next record's time, in nanoseconds.
    pub time: u64,
    /// The ticket that the next entry or note takes. It may be raised, and never lowered.
    pub ticket: u64,
    writer: Writer,
    lanes: BTreeMap<(u32, u32), Lane>,
    /// The trees that have been copied, as the arguments of `copy_tree`. One may recur any number of times.
    copied: HashSet<(u64, Hash, bool)>,
    waiting: usize,
    error: Option<io::Error>,
}

impl Builder {
    /// Starts a tape in an empty file that is open for reading and writing. `options` and `command`
    /// are as in [`builtin::RECORDING`]. `maker` says where the tape came from.
    pub fn new(
        file: File,
        schema: &[u8],
        options: u64,
        maker: &str,
        command: &[u8],
    ) -> io::Result<Builder> {
        let mut writer = Writer::create(file, 0)?;
        let values =
            [0.into(), options.into(), maker.as_bytes().into(), command.into(), b""[..].into()];
        writer
            .add(ChunkKind::FACTS, &shared::fact(builtin::RECORDING.id, Stamp::default(), &values));
        writer.add(ChunkKind::SCHEMA, schema);
        let origin = Origin { process: 1, pid: 0, tid: 0 };
        Ok(Builder {
            origin,
            time: 0,
            ticket: 1,
            writer,
            lanes: BTreeMap::new(),
            copied: HashSet::new(),
            waiting: 0,
            error: None,
        })
    }

    /// Returns the call's ticket.
    pub fn entry(&mut self, kind: u16, values: &[Value]) -> u64 {
        self.write(kind, Phase::Entry, values)
    }

    pub fn exit(&mut self, kind: u16, values: &[Value]) {
        self.write(kind, Phase::Exit, values);
    }

    /// Returns the note's ticket.
    pub fn note(&mut self, kind: u16, values: &[Value]) -> u64 {
        self.write(kind, Phase::Note, values)
    }

    /// Adds a record of another tape with the same schema, and the blocks that it names.
    pub fn copy(&mut self, record: &Record, from: Contents) -> Result<u64, MissingContents> {
        let values: Vec<_> = record.values().map(|(_, value)| value).collect();
        self.write_from(record.kind.id, record.phase, &values, from)
    }

    /// Adds a record whose values may name blocks of another tape, and those blocks.
    pub fn write_from(
        &mut self,
        kind: u16,
        phase: Phase,
        values: &[Value],
        from: Contents,
    ) -> Result<u64, MissingContents> {
        for value in values {
            match *value {
                Value::Data(Data::Stored(len, hash)) => self.copy_tree(len, hash, true, from)?,
                Value::Data(Data::Digest(len, hash)) => self.copy_tree(len, hash, false, from)?,
                _ => {}
            }
        }
        Ok(self.write(kind, phase, values))
    }

    fn copy_tree(
        &mut self,
        len: u64,
        hash: Hash,
        leaves: bool,
        from: Contents,
    ) -> Result<(), MissingContents> {
        let part = content::part_len(len);
        if len > Contents::LIMIT {
            return Err(MissingContents::TooLarge(len));
        } else if part.is_none() && (!leaves || self.writer.has_block(hash))
            || self.copied.contains(&(len, hash, leaves))
        {
            return Ok(());
        }
        // A list that the other tape lacks was stored here, with all that it lists.
        let Some(block) = from.0.block(hash) else {
            return self.writer.has_block(hash).then_some(()).ok_or(MissingContents::Damaged);
        };
        self.add_block(hash, &block);
        let Some(part) = part else { return Ok(()) };
        let hashes = block.as_chunks::<16>().0.iter().map(|bytes| zerocopy::transmute!(*bytes));
        (0..len).step_by(part as usize).zip(hashes).try_for_each(|(start, hash)| {
            self.copy_tree(part.min(len - start), hash, leaves, from)
        })?;
        self.copied.insert((len, hash, leaves));
        Ok(())
    }

    /// The value for a field that holds `bytes`.
    pub fn store<'a>(&mut self, bytes: &'a [u8]) -> Data<'a> {
        if bytes.len() <= INLINE_LEN {
            return Data::Inline(bytes);
        }
        self.store_blocks(bytes)
    }

    /// The same, as blocks however few the bytes are.
    pub fn store_blocks(&mut self, bytes: &[u8]) -> Data<'static> {
        let len = bytes.len() as u64;
        Data::Stored(len, content::build(len, &mut Tree { builder: self, bytes }))
    }

    fn add_block(&mut self, hash: Hash, block: &[u8]) {
        self.writer.add_block(hash, self.ticket, block);
        self.grow(block.len().min(BLOCK_LEN));
    }

    fn write(&mut self, kind: u16, phase: Phase, values: &[Value]) -> u64 {
        let (Origin { process, pid, tid }, stamp) =
            (self.origin, Stamp { ticket: self.ticket, time: self.time });
        let number = self.lanes.len() as u32 + 1;
        let lane = self.lanes.entry((process, tid)).or_insert_with(|| {
            let values = [process, pid, tid].map(|word| u64::from(word).into());
            Lane { number, position: 0, records: shared::fact(builtin::THREAD.id, stamp, &values) }
        });
        let (start, len) = (lane.records.len(), record::encoded_len(values));
        lane.records.resize(start + len, 0);
        record::encode(&mut lane.records[start..], kind, phase, stamp, values);
        self.ticket = self.ticket.saturating_add((phase != Phase::Exit).into());
        self.grow(len);
        stamp.ticket
    }

    fn grow(&mut self, len: usize) {
        self.waiting += len;
        if self.waiting >= BATCH_LEN {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.waiting = 0;
        for lane in self.lanes.values_mut() {
            let records = std::mem::take(&mut lane.records);
            let mut done = 0;
            while let Some(len) =
                self.writer.span(lane.number, lane.position, &records[done..], |_, _| {
                    crate::Weight::Lasting
                })
            {
                (done, lane.position) = (done + len, lane.position.wrapping_add(len as u32));
            }
        }
        self.error = self.error.take().or(self.writer.flush().err());
    }

    /// Says that the work on the tape ran to its end, as a program that exits with 0 does.
    pub fn ended_well(&mut self) {
        self.writer.add(
            ChunkKind::FACTS,
            &shared::fact(builtin::ENDED.id, Stamp::default(), &[0.into(), 0.into()]),
        );
    }

    /// Says that it ended as another tape did, and lacks what that lacks.
    pub fn end_as(&mut self, tape: &crate::Tape) {
        let lacks = tape.problems().into_iter().map(|problem| format!("some records: {problem}"));
        let mut facts: Vec<_> =
            lacks.flat_map(|what| crate::facts::unrecorded_fact(&what)).collect();
        facts.extend(tape.facts.ending.map(crate::Ending::to_fact).unwrap_or_default());
        self.writer.add(ChunkKind::FACTS, &facts);
    }

    /// Ends the tape, and returns its size.
    pub fn finish(mut self) -> io::Result<u64> {
        self.flush();
        self.error.map_or_else(|| self.writer.finish(), Err)
    }
}

struct Tree<'a> {
    builder: &'a mut Builder,
    bytes: &'a [u8],
}

impl content::Builder for Tree<'_> {
    fn leaf(&mut self, offset: u64, len: usize) -> Hash {
        let block = &self.bytes[offset as usize..][..len];
        let hash = Hash::of(block);
        self.builder.add_block(hash, block);
        hash
    }

    fn list(&mut self, hash: Hash, block: &[u8]) {
        self.builder.add_block(hash, block);
    }
}
