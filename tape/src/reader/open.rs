//! Opens a tape: finds its chunks, and those that an unfinished recording left in its folder.

use std::cell::RefCell;
use std::collections::BTreeMap;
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

use super::{Place, Tape};
use crate::blocks::{BlockIndex, Location};
use crate::facts::unrecorded_fact;
use crate::file::{self, Source};
use crate::tally::positions;
use crate::writer::as_block;
use crate::{Error, Facts, Schema, recover, text};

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
        let tape = Tape::load(source, header, folder)?;
        // Where a recorder cannot link its tape to the final name, it puts a copy of the start there.
        let len = |file: &Path| file.metadata().map_or(0, |found| found.len());
        let is_longer = |folder: &PathBuf| len(&folder.join(shared::TAPE)) > len(path);
        let is_unfinished = !is_folder && (tape.recovered || tape.flight.is_some());
        match folder(&tape).filter(|folder| is_unfinished && is_longer(folder)) {
            Some(folder) => Tape::open(&folder),
            None => Ok(tape),
        }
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
            remarks: Vec::new(),
            flight: None,
            recording: header.recording,
            sources: Vec::new(),
            heading: Vec::new(),
            lanes: BTreeMap::new(),
            blocks: BlockIndex::default(),
            launches: Default::default(),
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

    fn recover(&mut self, folder: Option<&Path>) -> io::Result<()> {
        let control = folder.and_then(|folder| recover::control(folder, self.recording));
        if let Some((folder, control)) = folder.zip(control).filter(|it| it.1.flight.is_on()) {
            self.add_missed(&control.missed.list())?;
            return self.add_flight(folder, &control);
        }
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
        self.add_missed(&leftovers.missed)?;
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

    /// Takes in what the recording's processes knew to be lacking.
    fn add_missed(&mut self, missed: &[Vec<u8>]) -> io::Result<()> {
        let facts: Vec<u8> =
            missed.iter().flat_map(|what| unrecorded_fact(&text::escape(what))).collect();
        if !facts.is_empty() {
            let (mut chunk, known) = (Vec::new(), self.heading.len());
            let header = gputape_core::chunk::ChunkHeader::new(ChunkKind::FACTS);
            gputape_core::chunk::write(header, &facts, &mut |bytes| {
                io::Write::write_all(&mut chunk, bytes)
            })?;
            self.add(Source::Memory(chunk.into()), 0)?;
            self.learn_facts(known);
        }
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
    pub(super) fn add(&mut self, source: Source, start: u64) -> io::Result<bool> {
        let index = self.sources.len();
        self.sources.push(source.clone());
        let listing = file::list(&source, start, &mut |entry| {
            let (place, header) = (Place { source: index, entry }, entry.header);
            match header.kind {
                ChunkKind::SCHEMA
                | ChunkKind::FACTS
                | ChunkKind::LAUNCHES
                | ChunkKind::BASELINE => self.heading.push(place),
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
