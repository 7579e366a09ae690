//! Reads a tape, finished or not, and keeps track of what in it is damaged.

mod flight;
mod open;
mod pack;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use gputape_core::chunk::{ChunkHeader, ChunkKind};
use gputape_core::content::Hash;

pub use self::flight::Flight;
use crate::blocks::{BlockIndex, Location};
use crate::contents::{Blocks, Contents};
use crate::file::{self, Entry, Source};
use crate::tally::span_name;
use crate::{Facts, Limit, Record, Schema, Timeline};

/// Enough for the way from the root to a leaf, in two trees.
const LISTS_KEPT: usize = 8;

/// No more than this is read of a note that states a limit.
const MAX_LIMIT_LEN: usize = 4096;

/// A chunk in one of a tape's sources.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    source: usize,
    pub entry: Entry,
}

/// An open tape. Chunks are read and checked only when they are needed.
pub struct Tape {
    pub schema: Schema,
    pub facts: Facts,
    /// What the user should know of how it was opened, such as what a conversion left out.
    pub remarks: Vec<String>,
    /// Set if it is the folder of a `record --last`.
    pub flight: Option<Flight>,
    recording: u64,
    /// The first is the tape's own file. Any others are what a recording left in its folder.
    sources: Vec<Source>,
    /// The chunks of schemas, facts, counts of launches and the baseline.
    heading: Vec<Place>,
    pub(crate) lanes: BTreeMap<u32, Vec<Place>>,
    blocks: BlockIndex,
    /// How many launches each span has, read when it is first needed.
    launches: OnceCell<Option<HashMap<[u64; 2], u32>>>,
    /// The last blocks read that may list hashes, which the next read is likely to need again.
    last_lists: RefCell<Vec<(Hash, Vec<u8>)>>,
    problems: RefCell<BTreeSet<String>>,
    damaged: Cell<bool>,
    recovered: bool,
}

impl Tape {
    /// The schema as it was written.
    pub fn schema_text(&self) -> Vec<u8> {
        let schemas =
            self.heading.iter().filter(|place| place.entry.header.kind == ChunkKind::SCHEMA);
        let mut text = Vec::new();
        for piece in schemas.filter_map(|place| self.read(place)) {
            if text.len() + piece.len() > Schema::MAX_LEN {
                self.report_damage(format!("its schema is over {} MiB", Schema::MAX_LEN >> 20));
                break;
            }
            text.extend(piece);
        }
        text
    }

    pub fn has_baseline(&self) -> bool {
        self.heading.iter().any(|place| place.entry.header.kind == ChunkKind::BASELINE)
    }

    /// The payload of its baseline, unless it has none or that is damaged.
    pub fn baseline(&self) -> Option<Vec<u8>> {
        self.read(self.heading.iter().find(|place| place.entry.header.kind == ChunkKind::BASELINE)?)
    }

    fn read(&self, place: &Place) -> Option<Vec<u8>> {
        let payload = place.entry.read(&self.sources[place.source]);
        if payload.is_none() {
            self.report_damaged(place);
        }
        payload
    }

    /// Adds a chunk's records to `out`, and says whether it was intact.
    pub(crate) fn records(&self, place: &Place, out: &mut impl Extend<Record>) -> bool {
        let split =
            |bytes| Record::split(bytes, &self.schema, out).map_err(|_| self.report_damaged(place));
        self.read(place).map(split) == Some(Ok(()))
    }

    fn report_damaged(&self, Place { entry, .. }: &Place) {
        self.report_damage(format!("bytes {} to {} are damaged", entry.offset, entry.end()));
    }

    pub(crate) fn report_damage(&self, problem: String) {
        self.damaged.set(true);
        self.report(problem);
    }

    fn report(&self, problem: String) {
        self.problems.borrow_mut().insert(problem);
    }

    /// Every call and note, in order.
    pub fn timeline(&self) -> Timeline<'_> {
        Timeline::new(self, None)
    }

    /// A timeline that skips the chunks before call number `call` which later calls do not depend on, or
    /// `None` if it could skip none. Its reader must add [`Timeline::passed_over`] to its counts.
    pub fn timeline_for(&self, call: u64) -> Option<Timeline<'_>> {
        Timeline::new(self, None).skipping_to(call)
    }

    /// Whether [`Timeline::passed_over`] counts launches. Only a recorder that finishes a tape writes
    /// their counts, and the first release wrote none.
    pub fn counts_launches(&self) -> bool {
        self.launch_counts().is_some()
    }

    pub(crate) fn launches_in(&self, span: &ChunkHeader) -> u64 {
        self.launch_counts()
            .and_then(|all| all.get(&span_name(span)))
            .map_or(0, |&count| count.into())
    }

    fn launch_counts(&self) -> Option<&HashMap<[u64; 2], u32>> {
        let read = || {
            let is_counts = |place: &&Place| place.entry.header.kind == ChunkKind::LAUNCHES;
            let bytes = self.read(self.heading.iter().find(is_counts)?)?;
            let rows = bytes.as_chunks::<24>().0.iter().map(|&row| zerocopy::transmute!(row));
            Some(
                rows.map(|[ticket, place, count]: [u64; 3]| ([ticket, place], count as u32))
                    .collect(),
            )
        };
        self.launches.get_or_init(read).as_ref()
    }

    /// Every call and note up to the point where one thread's records end early, since other threads'
    /// later ones may depend on those. Only a truncated or unfinished tape has such a point.
    pub fn consistent_timeline(&self) -> Timeline<'_> {
        Timeline::new(self, self.facts.horizon)
    }

    pub fn contents(&self) -> Contents<'_> {
        Contents(self)
    }

    /// Reads every block, so that [`Tape::problems`] names those that are damaged.
    pub fn check_blocks(&self) {
        self.blocks.offsets().into_iter().for_each(|offset| drop(self.block_at(offset)));
    }

    fn block_at(&self, offset: u64) -> Option<Vec<u8>> {
        let Some(entry) = self.sources[0].entry_at(offset) else {
            let end = offset + file::HEADER_LEN as u64;
            self.report_damage(format!("bytes {offset} to {end} are damaged"));
            return None;
        };
        self.read(&Place { source: 0, entry })
    }

    /// Why the tape lacks records, as far as it has been read.
    pub fn problems(&self) -> Vec<String> {
        let cut = self.facts.cut.map(|cut| cut.to_string());
        cut.into_iter().chain(self.problems.borrow().iter().cloned()).collect()
    }

    /// Whether any of what has been read so far was corrupt, as opposed to missing at the end.
    pub fn is_damaged(&self) -> bool {
        self.damaged.get()
    }

    /// The limit that a note states, if it states one.
    pub fn limit(&self, note: &Record) -> Option<Limit> {
        Limit::from_note(note.kind.id, &[])?;
        Limit::from_note(
            note.kind.id,
            &self.contents().head(note.data(0), MAX_LIMIT_LEN).unwrap_or_default(),
        )
    }

    /// Whether part of it came from the folder of a recording that no recorder finished.
    pub fn recovered(&self) -> bool {
        self.recovered
    }

    /// The size of all its files.
    pub fn size(&self) -> u64 {
        self.sources.iter().filter_map(|source| source.len().ok()).sum()
    }
}

impl Blocks for Tape {
    fn block(&self, hash: Hash) -> Option<Vec<u8>> {
        let mut lists = self.last_lists.borrow_mut();
        if let Some(at) = lists.iter().position(|list| list.0 == hash) {
            lists[..=at].rotate_right(1);
            return Some(lists[0].1.clone());
        }
        let block = match self.blocks.find(hash)? {
            Location::Chunk(offset) => self.block_at(offset)?,
            // The whole chunk was checked when the block was found in it. A reel has no checksums.
            Location::Within(source, bytes) => {
                let mut block = vec![0; (bytes.end - bytes.start) as usize];
                self.sources[source].read_at(&mut block, bytes.start).ok()?;
                Some(block).filter(|block| self.flight.is_none() || Hash::of(block) == hash)?
            }
        };
        if block.len() <= gputape_core::content::FANOUT * size_of::<Hash>() {
            lists.truncate(LISTS_KEPT - 1);
            lists.insert(0, (hash, block.clone()));
        }
        Some(block)
    }
}
