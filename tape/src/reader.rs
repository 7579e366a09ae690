//! Opens a tape, finished or not, and keeps track of what in it is damaged.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gputape_core::chunk::{ChunkKind, FileHeader};
use gputape_core::content::Hash;
use gputape_core::record::Records;
use gputape_runtime::shared;
use zerocopy::FromBytes;

use crate::blocks::{BlockIndex, Location};
use crate::contents::{Blocks, Contents};
use crate::facts::unrecorded_fact;
use crate::file::{self, Entry, Source};
use crate::tally::positions;
use crate::writer::as_block;
use crate::{Error, Facts, Limit, Record, Schema, Timeline, Weight, Writer, recover};

/// Enough for the way from the root to a leaf, in two trees.
const LISTS_KEPT: usize = 8;

/// A chunk in one of a tape's sources.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    source: usize,
    pub entry: Entry,
}

pub struct Tape {
    pub schema: Schema,
    pub facts: Facts,
    recording: u64,
    sources: Vec<Source>,
    /// The chunks of schemas and facts.
    heading: Vec<Place>,
    pub(crate) lanes: BTreeMap<u32, Vec<Place>>,
    blocks: BlockIndex,
    /// The last blocks read that may list hashes, which the next read is likely to need again.
    last_lists: RefCell<Vec<(Hash, Vec<u8>)>>,
    problems: RefCell<BTreeSet<String>>,
    damaged: Cell<bool>,
    recovered: bool,
}

impl Tape {
    /// Opens a tape, or the folder of a recording that no recorder finished.
    pub fn open(path: &Path) -> Result<Tape, Error> {
        let is_folder = path.is_dir();
        let (source, header) = match is_folder {
            true if !path.join(shared::TAPE).exists() => return Err(Error::NotARecording),
            true => open_file(&path.join(shared::TAPE))?,
            false => open_file(path)?,
        };
        let folder = |tape: &Tape| match is_folder {
            true => Some(path.into()),
            false => recover::folder_beside(path, &tape.facts.parts),
        };
        Tape::load(source, header, folder)
    }

    /// Opens a tape that has no name, such as one that a [`Builder`](crate::Builder) has just made.
    pub fn from_file(file: File) -> Result<Tape, Error> {
        let (source, header) = read_header(file)?;
        Tape::load(source, header, |_| None)
    }

    /// `folder` finds the rest of a tape that has no end.
    fn load(
        source: Source,
        header: FileHeader,
        folder: impl Fn(&Tape) -> Option<PathBuf>,
    ) -> Result<Tape, Error> {
        let mut tape = Tape {
            schema: Schema::default(),
            facts: Facts::default(),
            recording: header.recording,
            sources: Vec::new(),
            heading: Vec::new(),
            lanes: BTreeMap::new(),
            blocks: BlockIndex::default(),
            last_lists: RefCell::default(),
            problems: RefCell::default(),
            damaged: false.into(),
            recovered: false,
        };
        let ended = tape.add(source, size_of::<FileHeader>() as u64)?;
        tape.schema = Schema::parse(&tape.schema_text());
        tape.learn_facts(0);
        if !ended {
            tape.recover(folder(&tape).as_deref())?;
        }
        tape.blocks.sort();
        Ok(tape)
    }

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

    fn recover(&mut self, folder: Option<&Path>) -> io::Result<()> {
        let leftovers =
            folder.map(|folder| recover::leftovers(folder, self.recording)).transpose()?;
        let Some(leftovers) = leftovers.flatten() else {
            self.report("the tape has no end: it was cut short, or copied without the folder of its unfinished parts".into());
            return Ok(());
        };
        let known = self.heading.len();
        for source in leftovers.sources {
            self.add(source, 0)?;
        }
        self.learn_facts(known);
        for lane in leftovers.short_lanes {
            self.report_damage(format!("the file of lane {lane} is cut short"));
        }
        if let Some(cut) = leftovers.cut {
            self.facts.cut_at(cut);
        }
        if leftovers.live {
            self.report("the recording is still going on".into());
            self.drop_overtaken();
        } else {
            self.facts.horizon = None;
        }
        self.recovered = true;
        Ok(())
    }

    /// A ring that was drained while we read does not follow on from what we saw of its lane.
    fn drop_overtaken(&mut self) {
        for spans in self.lanes.values_mut() {
            let mut position = 0;
            let overtaken = spans.iter().position(|place| {
                let [start, end] = positions(&place.entry.header);
                std::mem::replace(&mut position, end) != start && place.source != 0
            });
            spans.truncate(overtaken.unwrap_or(spans.len()));
        }
    }

    /// Takes in the chunks of one source, and says whether it ends with an end marker.
    fn add(&mut self, source: Source, start: u64) -> io::Result<bool> {
        let index = self.sources.len();
        self.sources.push(source.clone());
        let listing = file::list(&source, start, &mut |entry| {
            let (place, header) = (Place { source: index, entry }, entry.header);
            match header.kind {
                ChunkKind::SCHEMA | ChunkKind::FACTS => self.heading.push(place),
                ChunkKind::BLOCK if index == 0 => {
                    self.blocks.add(Hash(header.key), Location::Chunk(entry.offset))
                }
                ChunkKind::RECORDS => self.add_span(place),
                ChunkKind::LANE => {
                    self.add_span(place);
                    self.find_blocks(place);
                }
                _ => {}
            }
        })?;
        for Range { start, end } in listing.damaged {
            self.report_damage(format!("bytes {start} to {end} are damaged"));
        }
        Ok(listing.ended)
    }

    /// Whoever drains a ring may die after writing a span and before releasing it. The next source
    /// then starts at the same position, and has all of that span and more.
    fn add_span(&mut self, mut place: Place) {
        let spans = self.lanes.entry(place.entry.header.lane).or_default();
        // A span of padding alone has no ticket of its own.
        let ticket = &mut place.entry.header.ticket;
        *ticket = spans.last().map_or(0, |last| last.entry.header.ticket).max(*ticket);
        let start = |place: &Place| positions(&place.entry.header)[0];
        if spans
            .last()
            .is_some_and(|last| last.source != place.source && start(last) == start(&place))
        {
            spans.pop();
        }
        spans.push(place);
    }

    fn find_blocks(&mut self, place: Place) {
        let Some(span) = self.read(&place) else { return };
        for (hash, block) in Records::new(&span).flatten().filter_map(|record| as_block(&record)) {
            let within = file::HEADER_LEN + block.as_ptr().addr() - span.as_ptr().addr();
            let start = place.entry.offset + within as u64;
            self.blocks
                .add(hash, Location::Within(place.source, start..start + block.len() as u64));
        }
    }

    fn learn_facts(&mut self, from: usize) {
        let mut records = Vec::new();
        for place in
            self.heading[from..].iter().filter(|place| place.entry.header.kind == ChunkKind::FACTS)
        {
            self.records(place, &mut records);
            records.drain(..).for_each(|record| self.facts.learn(&record));
        }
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

    /// The same, less what a reader of call number `call` and later ones does not need, if there is any
    /// such. That reader must count what [`Timeline::passed_over`] gives.
    pub fn timeline_for(&self, call: u64) -> Option<Timeline<'_>> {
        Timeline::new(self, None).hurrying_to(call)
    }

    /// Every call and note, as far as no lane lacks a record that another's may depend on. That is all of it,
    /// unless the tape has several lanes, and was truncated or is still being written.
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
            &self.contents().head(note.data(0), 4096).unwrap_or_default(),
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

    /// Writes all that is intact as one finished tape, which names what is not. Returns its size.
    pub fn pack(&self, file: File) -> io::Result<u64> {
        let mut writer = Writer::create(file, self.recording)?;
        for place in &self.heading {
            writer.add(place.entry.header.kind, &self.read(place).unwrap_or_default());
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

impl Blocks for Tape {
    fn block(&self, hash: Hash) -> Option<Vec<u8>> {
        let mut lists = self.last_lists.borrow_mut();
        if let Some(at) = lists.iter().position(|list| list.0 == hash) {
            lists[..=at].rotate_right(1);
            return Some(lists[0].1.clone());
        }
        let block = match self.blocks.find(hash)? {
            Location::Chunk(offset) => self.block_at(offset)?,
            // The whole chunk was checked when the block was found in it.
            Location::Within(source, bytes) => {
                let mut block = vec![0; (bytes.end - bytes.start) as usize];
                self.sources[source].read_at(&mut block, bytes.start).ok()?;
                block
            }
        };
        if block.len() <= gputape_core::content::FANOUT * size_of::<Hash>() {
            lists.truncate(LISTS_KEPT - 1);
            lists.insert(0, (hash, block.clone()));
        }
        Some(block)
    }
}

fn open_file(path: &Path) -> Result<(Source, FileHeader), Error> {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    read_header(OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?)
}

fn read_header(mut file: File) -> Result<(Source, FileHeader), Error> {
    if !file.metadata()?.is_file() {
        return Err(Error::NotAFile);
    }
    let mut start = Vec::new();
    file.rewind()?;
    (&file).take(size_of::<FileHeader>() as u64).read_to_end(&mut start)?;
    match FileHeader::read_from_bytes(&start) {
        _ if start.is_empty() => Err(Error::Empty),
        _ if !start.starts_with(&FileHeader::MAGIC) => Err(Error::NotATape),
        Err(_) => Err(Error::CutInHeader),
        Ok(header) if header.version != FileHeader::VERSION => Err(Error::Version(header.version)),
        Ok(header) => Ok((Source::File(Rc::new(file)), header)),
    }
}
