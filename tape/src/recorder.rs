//! The recorder's side of a live recording: drains the lanes into the tape.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use gputape_core::builtin;
use gputape_core::chunk::{ChunkHeader, ChunkKind};
use gputape_core::record::{self, Data, Phase, Records, Values};
use gputape_core::ring::{Consumer, Memory};
use gputape_runtime::flight::Reels;
use gputape_runtime::shared::{self, Control, ControlFile, Folder, Heading, LaneFile};
use gputape_runtime::sys::{self, Errno};

use crate::facts::unrecorded_fact;
use crate::recover::{lanes_in, os_error};
use crate::tally::positions;
use crate::{Contents, Cut, Ending, Limit, Merge, Record, Schema, Step, Weight, Writer};

/// A lane with less than this waits for the next full drain, so that chunks compress well.
const WORTH_DRAINING: usize = 128 << 10;

/// A tape that fills the disk is cut at its oldest missing record, and a quiet lane may hold an old one.
/// So all lanes are drained each time that the tape has grown by a sixteenth, within these bounds.
const GROWTH_BETWEEN_FULL_DRAINS: [u64; 2] = [16 << 10, 4 << 20];

/// With more than this waiting in a lane, its thread may soon have to wait for us.
const BACKLOG: usize = 1 << 20;

/// How often a flight recording is rid of processes that have ended, as a part of its stretch.
const TIDIES_IN_A_STRETCH: u64 = 4;

/// A call that has started and not ended.
#[derive(Clone, Copy, Debug)]
pub struct OpenCall {
    pub kind: u16,
    pub ticket: u64,
    /// When the recorder first saw it.
    pub seen: Instant,
}

struct Lane {
    ring: Consumer<Memory<'static>>,
    file: LaneFile,
    open: Vec<OpenCall>,
}

impl Lane {
    /// The ticket of the first record that waits.
    fn first_waiting(&self) -> Option<u64> {
        Records::new(self.ring.read()).flatten().next().map(|record| record.stamp.ticket)
    }

    /// The owner's pid and the kind of each open call.
    fn unfinished(&self) -> impl Iterator<Item = (u32, u16)> {
        self.open.iter().map(|call| (self.file.owner().load(Relaxed), call.kind))
    }
}

pub struct Recorder {
    path: PathBuf,
    folder: Folder,
    control: ControlFile,
    /// Tells programs that someone is draining their lanes, until this process dies.
    _lock: sys::File,
    writer: Writer,
    /// Where a flight recording's lanes go, and when its folder was last tidied. The tape has only facts.
    reels: Reels,
    tidied: Instant,
    lanes: BTreeMap<u32, Lane>,
    lanes_seen: u32,
    /// How many lanes have been mapped, including those that have ended since.
    lanes_found: u32,
    /// What [`Lane::unfinished`] gave for the lanes that have ended.
    abandoned: BTreeSet<(u32, u16)>,
    /// Whether records have been written since the tape last got a horizon.
    unmarked: bool,
    doorbell: u32,
    /// The tape's length after every lane was last drained.
    whole_at: u64,
    /// The drained records in order, if someone watches them.
    watched: Option<(Merge, Schema)>,
    /// The [`Record::order`] below which every record has been drained: twice a ticket, plus one.
    horizon: u64,
    /// Set once the tape can take no more.
    full: Option<Cut>,
    /// How many calls have been drained, by the id of their kind.
    pub entries: Vec<u64>,
    pub limits: BTreeSet<Limit>,
    pub weigh: fn(&record::Record) -> Weight,
}

impl Recorder {
    /// Starts a recording in an empty folder, given by its absolute path.
    pub fn start(path: &Path, heading: &Heading) -> io::Result<Recorder> {
        let folder = Folder::new(path.as_os_str().as_bytes());
        let control = folder.start(heading).map_err(os_error)?;
        control.recorder.store(std::process::id(), Relaxed);
        let lock = folder.open(shared::CONTROL, libc::O_RDWR).map_err(os_error)?;
        // Where the file system has no locks, programs go by the pid alone.
        let _ = lock.try_lock(libc::LOCK_EX);
        let tape = OpenOptions::new().read(true).write(true).open(path.join(shared::TAPE))?;
        Ok(Recorder {
            path: path.into(),
            folder,
            control,
            _lock: lock,
            writer: Writer::resume(tape)?,
            reels: Reels::new(),
            tidied: Instant::now(),
            lanes: BTreeMap::new(),
            lanes_seen: 0,
            lanes_found: 0,
            abandoned: BTreeSet::new(),
            unmarked: false,
            doorbell: 0,
            whole_at: 0,
            watched: None,
            horizon: 0,
            full: None,
            entries: vec![0; 1 << 16],
            limits: BTreeSet::new(),
            weigh: |_| Weight::Lasting,
        })
    }

    /// Makes [`Recorder::step`] give what is drained. Without `keep`, it is not also stored.
    pub fn watch(&mut self, schema: &str, keep: bool) {
        self.watched = Some((Merge::default(), Schema::parse(schema.as_bytes())));
        self.writer.blocks_only = !keep;
        self.control.log_only.store((!keep).into(), Relaxed);
    }

    /// The tape, which stays readable if its folder is removed.
    pub fn file(&self) -> Rc<File> {
        self.writer.file.clone()
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    pub fn contents(&self) -> Contents<'_> {
        Contents(&self.writer)
    }

    /// Sleeps until a lane wants draining or a signal arrives, or for `timeout`, under a second.
    pub fn wait(&self, timeout: Duration) {
        sys::wait(&self.control.doorbell, self.doorbell, timeout.subsec_nanos());
    }

    /// Drains the lanes that have much waiting, or with `all`, every lane.
    pub fn drain(&mut self, all: bool) {
        self.doorbell = self.control.doorbell.load(Acquire);
        // Whatever led to a ticket below this one is in a lane by now, so it is drained below.
        let ticket = self.control.ticket.load(Acquire);
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        // A sweep must see every record of the stretch that it keeps.
        let floors = self.reels.floors();
        let all = all || !floors.is_empty();
        if let Err(error) = self.drain_up_to(ticket, all).and_then(|()| self.tidy(&floors)) {
            self.give_up(&error);
        }
        if all {
            self.horizon = 2 * ticket + 1;
        }
    }

    fn tidy(&mut self, floors: &[[u64; 2]]) -> io::Result<()> {
        let period = Duration::from_nanos(self.control.flight.stretch() / TIDIES_IN_A_STRETCH);
        if !self.control.flight.is_on()
            || self.full.is_some()
            || floors.is_empty() && self.tidied.elapsed() < period
        {
            return Ok(());
        }
        self.tidied = Instant::now();
        self.reels.tidy(&self.folder, &self.control, floors).map_err(os_error)
    }

    /// Lanes are drained unevenly, so with several, the tape is told how far all of them are whole.
    fn drain_up_to(&mut self, ticket: u64, all: bool) -> io::Result<()> {
        let was_single = self.lanes_found < 2;
        self.find_lanes()?;
        let is_single = self.lanes_found < 2;
        if was_single && !is_single {
            let others =
                self.lanes.values().skip((self.lanes.len() == self.lanes_found as usize).into());
            self.mark(others.filter_map(Lane::first_waiting).fold(ticket, u64::min))?;
        }
        self.drain_lanes(all)?;
        if all && !is_single && std::mem::take(&mut self.unmarked) {
            self.mark(ticket)?;
        }
        Ok(())
    }

    fn mark(&mut self, ticket: u64) -> io::Result<()> {
        if self.writer.blocks_only || self.full.is_some() || self.control.flight.is_on() {
            return Ok(());
        }
        let fact = shared::horizon_fact(self.control.clock().pair(), ticket.max(1));
        self.writer.add(ChunkKind::FACTS, &fact);
        self.writer.flush()
    }

    fn find_lanes(&mut self) -> io::Result<()> {
        let ready = self.control.lanes_ready.load(Acquire);
        if std::mem::replace(&mut self.lanes_seen, ready) == ready {
            return Ok(());
        }
        let numbers = match lanes_in(&self.path, shared::LANE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            numbers => numbers?,
        };
        for number in numbers {
            if let std::collections::btree_map::Entry::Vacant(slot) = self.lanes.entry(number) {
                let file = self.folder.open(&shared::lane_name(number, shared::LANE), libc::O_RDWR);
                let file = file.and_then(|file| LaneFile::map(&file, true)).map_err(os_error)?;
                #[allow(unsafe_code)]
                // SAFETY: owners do not drain while we hold the lock, and the lane keeps its file.
                let ring = unsafe { Consumer::new(file.ring()) };
                slot.insert(Lane { ring, file, open: Vec::new() });
                self.lanes_found += 1;
            }
        }
        if self.lanes_found < ready {
            // A lane was removed before we saw it, and may have started at any time since the last drain.
            self.control.cut(Errno(libc::ENOENT), self.horizon / 2);
        }
        Ok(())
    }

    fn drain_lanes(&mut self, all: bool) -> io::Result<()> {
        let sync = self.control.options.load(Relaxed) & builtin::SYNC != 0;
        let seen = Instant::now();
        let [least, most] = GROWTH_BETWEEN_FULL_DRAINS;
        let growth = (self.whole_at / 16).clamp(least, most);
        let mut lanes = Vec::from_iter(self.lanes.iter_mut().filter(|_| self.full.is_none()));
        lanes.sort_by_cached_key(|(_, lane)| lane.ring.waiting());
        // What is about to be written counts, as it may be what fills the disk.
        let coming = lanes.last().map_or(0, |(_, lane)| lane.ring.waiting() as u64);
        let is_busy = coming >= WORTH_DRAINING as u64;
        let all = all || is_busy && self.writer.len() + coming / 16 >= self.whole_at + growth;
        for (&number, lane) in lanes {
            // Only what waits now, so that one busy thread cannot starve the others.
            let waiting = lane.ring.waiting();
            let mut left = if all || waiting >= WORTH_DRAINING { waiting } else { 0 };
            while left != 0 {
                self.writer.is_behind = lane.ring.waiting() > BACKLOG;
                let mut watched = Vec::new();
                let mut see = |record: &record::Record, bytes: &[u8]| {
                    // A reader could not tell how deep it was after passing over nested calls.
                    let is_nested = lane.open.len() > usize::from(record.phase != Phase::Entry);
                    match record.phase {
                        Phase::Entry => {
                            self.entries[usize::from(record.kind)] += 1;
                            lane.open.push(OpenCall {
                                kind: record.kind,
                                ticket: record.stamp.ticket,
                                seen,
                            });
                        }
                        Phase::Exit => drop(lane.open.pop()),
                        Phase::Note if record.kind == builtin::THREAD.id => lane.open.clear(),
                        Phase::Note => self.limits.extend(as_limit(record)),
                    }
                    if self.watched.is_some() {
                        watched.extend_from_slice(bytes);
                    }
                    if is_nested { Weight::Lasting } else { (self.weigh)(record) }
                };
                let (position, span) = (lane.ring.position(), lane.ring.read());
                let len = if self.control.flight.is_on() {
                    let reel = self.reels.write(
                        &self.folder,
                        &self.control,
                        (number, &lane.file),
                        position,
                        span,
                    );
                    reel.map_err(os_error)?;
                    let records = Records::new(span).flatten();
                    records.for_each(|record| _ = see(&record, &[]));
                    Some(span.len())
                } else {
                    self.writer.repeats = self.watched.is_none().then(Vec::new);
                    self.writer.span(number, position, span, see)
                };
                for (kind, count) in self.writer.repeats.take().into_iter().flatten() {
                    self.entries[usize::from(kind)] += count;
                }
                // Only a program that wrote over its own lane gets here with no length.
                let len = len.ok_or(io::Error::from_raw_os_error(libc::EBADMSG))?;
                self.writer.flush()?;
                if sync {
                    self.writer.sync()?;
                }
                lane.ring.release(len);
                self.unmarked = true;
                left = left.saturating_sub(len);
                if let Some((merge, schema)) = &mut self.watched {
                    let mut records = Vec::new();
                    let _ = Record::split(watched, schema, &mut records);
                    merge.feed(number, records);
                }
            }
        }
        if all {
            self.whole_at = self.writer.len();
        }
        Ok(())
    }

    /// Cuts the tape before the earliest record that is not on it, and lets the program run on.
    fn give_up(&mut self, error: &io::Error) {
        // A span of padding alone hides the records behind it, which came after the last full drain.
        let earliest = self.lanes.values().filter(|lane| lane.ring.waiting() != 0);
        let earliest = earliest.map(|lane| lane.first_waiting().unwrap_or(self.horizon / 2)).min();
        let errno = Errno(error.raw_os_error().unwrap_or(libc::EIO));
        let ticket = earliest.unwrap_or(self.horizon / 2);
        self.control.cut(errno, ticket);
        self.full = self.full.or(Some(Cut { errno: errno.0, ticket }));
    }

    /// The next step of a watched recording whose place in the order is certain.
    pub fn step(&mut self) -> Option<Step> {
        self.watched.as_mut()?.0.step(None, self.horizon)
    }

    /// Every open call, as of the last drain.
    pub fn open_calls(&self) -> impl Iterator<Item = OpenCall> + '_ {
        self.lanes
            .values()
            .filter(|_| self.control.is_recording())
            .flat_map(|lane| lane.open.iter().copied())
    }

    /// After [`Recorder::stop`], the kinds of the calls of one process that never returned.
    pub fn unfinished(&self, pid: u32) -> BTreeSet<u16> {
        let all =
            self.abandoned.iter().copied().chain(self.lanes.values().flat_map(Lane::unfinished));
        all.filter(|&(owner, _)| owner == pid).map(|(_, kind)| kind).collect()
    }

    /// Removes the drained lanes of processes that have ended, and returns the pids of the others.
    pub fn sweep(&mut self) -> BTreeSet<u32> {
        let mut alive = BTreeSet::new();
        self.lanes.retain(|&number, lane| {
            let name = shared::lane_name(number, shared::LANE);
            let pid = lane.file.owner().load(Relaxed);
            let locked = self.folder.is_locked(&name);
            let running = sys::is_running(pid);
            if locked.unwrap_or(running) {
                alive.insert(pid);
                return true;
            }
            if lane.ring.waiting() != 0 {
                return true;
            }
            // After an exec the process lives on, and its calls will never return.
            self.abandoned.extend(lane.unfinished());
            lane.open.clear();
            if !running && self.control.flight.is_on() {
                self.reels.end(&self.folder, &self.control, lane.file.born().load(Relaxed));
            }
            if !running {
                sys::remove(&self.folder.path(&name));
            }
            running
        });
        self.reels.remove_gone(&self.folder, 2);
        alive
    }

    /// Adds a fact for what the recorder knows that it misses.
    pub fn unrecorded(&mut self, what: &str) {
        self.writer.add(ChunkKind::FACTS, &unrecorded_fact(what));
        self.limits.insert(Limit::Unrecorded(what.into()));
    }

    /// Stops the recording and drains what is left.
    pub fn stop(&mut self) {
        // A lane that turns out to be lost can cut only a recording that is still going on.
        self.drain(false);
        self.control.finish();
        self.lanes_seen = self.control.lanes_ready.load(Acquire).wrapping_sub(1);
        self.drain(true);
        self.horizon = u64::MAX;
    }

    /// Ends the tape after [`Recorder::stop`]. Returns its size, and its cut if it has one.
    pub fn finish(mut self, ending: Option<Ending>) -> io::Result<(u64, Option<Cut>)> {
        // On a full disk, the lanes' room is what lets the tape say so.
        for number in std::mem::take(&mut self.lanes).into_keys() {
            sys::remove(&self.folder.path(&shared::lane_name(number, shared::LANE)));
        }
        let cut = self.control.cut_at().map(|(errno, ticket)| Cut { errno: errno.0, ticket });
        let mut cut = cut.or(self.full);
        loop {
            let mut facts = shared::clock_fact(self.control.clock());
            if let Some(ending) = ending {
                facts.extend(ending.to_fact());
            }
            if let Some(cut) = cut {
                facts.extend(cut.to_fact());
            }
            self.writer.add(ChunkKind::FACTS, &facts);
            if self.control.flight.is_on() {
                // The tape must stay unfinished, so that it leads to the reels.
                self.reels.remove_gone(&self.folder, usize::MAX);
                return self.writer.flush().map(|()| (self.writer.len(), cut));
            }
            let error = match self.writer.finish() {
                Ok(size) => return Ok((size, cut)),
                Err(error) => error,
            };
            // No room for the end: give up the last records for it.
            let errno = error.raw_os_error().unwrap_or(libc::EIO);
            let mut dropped = std::iter::from_fn(|| self.writer.drop_last());
            let is_padding = |header: &ChunkHeader| header.ticket == 0 && positions(header)[0] != 0;
            let last =
                dropped.find(|header| header.kind != ChunkKind::FACTS && !is_padding(header));
            let Some(ticket) = last.map(|header| header.ticket) else { return Err(error) };
            cut = Some(Cut { errno, ticket: cut.map_or(ticket, |cut| cut.ticket.min(ticket)) });
        }
    }
}

fn as_limit(note: &record::Record) -> Option<Limit> {
    let Ok(Data::Inline(what)) = Values::new(note.payload).data() else { return None };
    Limit::from_note(note.kind, what)
}
