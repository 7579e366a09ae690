//! Writes a tape anew, as one finished file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;

use gputape_core::chunk::ChunkKind;
use gputape_core::content::Hash;
use gputape_runtime::shared;

use super::Tape;
use crate::facts::unrecorded_fact;
use crate::{Blocks, Weight, Writer};

impl Tape {
    /// Writes all that is intact as one finished tape, which names what is not. Returns its size.
    pub fn pack(&self, file: File) -> io::Result<u64> {
        self.write(file, self.baseline().as_deref(), std::iter::empty())
    }

    /// The same with a new baseline, and the blocks that it names.
    pub fn pack_with_baseline(
        &self,
        file: File,
        baseline: &[u8],
        blocks: impl Iterator<Item = io::Result<Vec<u8>>>,
    ) -> io::Result<u64> {
        self.write(file, Some(baseline), blocks)
    }

    fn write(
        &self,
        file: File,
        baseline: Option<&[u8]>,
        more: impl Iterator<Item = io::Result<Vec<u8>>>,
    ) -> io::Result<u64> {
        let mut writer = Writer::create(file, self.recording)?;
        for place in
            self.heading.iter().filter(|place| place.entry.header.kind != ChunkKind::BASELINE)
        {
            if let Some(payload) = self.read(place) {
                writer.add(place.entry.header.kind, &payload);
            }
        }
        let horizon = |ticket| {
            self.facts.clock.map(|[_, last]| shared::horizon_fact(last, ticket)).unwrap_or_default()
        };
        // Lanes are written one after another, so a part of this file is whole only until a second starts.
        let starts = self.lanes.values().skip(1).filter_map(|spans| spans.first());
        if let Some(second) = starts.map(|place| place.entry.header.ticket).min() {
            writer.add(ChunkKind::FACTS, &horizon(second.max(1)));
        }
        for hash in self.blocks.hashes().collect::<BTreeSet<_>>() {
            if let Some(block) = self.block(hash) {
                writer.add_block(hash, 0, &block);
            }
            writer.flush()?;
        }
        for block in more {
            let block = block?;
            writer.add_block(Hash::of(&block), 0, &block);
            writer.flush()?;
        }
        baseline.into_iter().for_each(|baseline| writer.add(ChunkKind::BASELINE, baseline));
        for place in self.lanes.values().flatten() {
            let header = place.entry.header;
            let Some(span) = self.read(place) else { continue };
            if header.kind == ChunkKind::RECORDS {
                let stored = place.entry.stored(&self.sources[place.source]);
                writer.chunk(header, &stored.ok_or(io::ErrorKind::InvalidData)?);
            } else {
                let mut done = 0;
                let at = |done| (header.key[0] as u32).wrapping_add(done as u32);
                while let Some(len) =
                    writer.span(header.lane, at(done), &span[done..], |_, _| Weight::Lasting)
                {
                    done += len;
                }
            }
            writer.flush()?;
        }
        let mut facts = horizon(self.facts.horizon.unwrap_or(0));
        if let Some(cut) = self.facts.cut {
            facts.extend(cut.to_fact());
        }
        for problem in self.problems.borrow().iter() {
            facts.extend(unrecorded_fact(&format!("some records: when it was packed, {problem}")));
        }
        writer.add(ChunkKind::FACTS, &facts);
        writer.finish()
    }
}
