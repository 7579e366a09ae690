//! Merges lanes by ticket, and pairs each entry with its exit.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::rc::Rc;

use gputape_core::builtin;
use gputape_core::record::Phase;

use crate::reader::Place;
use crate::{Record, Tape};

/// The thread that made a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Unique in the recording, as a pid is not.
    pub process: u32,
    pub pid: u32,
    pub tid: u32,
}

#[derive(Debug)]
pub struct Call {
    pub origin: Origin,
    /// How many calls were open on the same thread when it started.
    pub depth: usize,
    pub entry: Record,
    /// Whether no other call started or ended during this one.
    pub alone: bool,
    exit: OnceCell<Record>,
}

impl Call {
    /// On a tape this is known from the start, and `None` means that the call never returned.
    /// In a live recording it may be known only at [`Step::Exit`].
    pub fn exit(&self) -> Option<&Record> {
        self.exit.get()
    }

    /// What notes call it by.
    pub fn ticket(&self) -> u64 {
        self.entry.stamp.ticket
    }
}

#[derive(Debug)]
pub enum Step {
    Enter(Rc<Call>),
    Exit(Rc<Call>),
    Note(Origin, Record),
    /// Records are missing here, because the tape is damaged.
    Gap,
}

#[derive(Default)]
struct Lane {
    records: VecDeque<Record>,
    /// Chunks not read yet.
    places: VecDeque<Place>,
    /// Where the next chunk should start in the lane's ring.
    position: u64,
    /// Set when records are missing after those in `records`.
    gap: bool,
    queued: bool,
    origin: Origin,
    open: Vec<Rc<Call>>,
}

impl Lane {
    /// The record `index` places ahead, reading chunks as needed. It does not look past a gap.
    fn peek(&mut self, index: usize, tape: Option<&Tape>) -> Option<&Record> {
        while self.records.len() <= index && !self.gap {
            let (tape, place) = (tape?, *self.places.front()?);
            let (lane, [start, end]) = (place.entry.header.lane, place.entry.header.key);
            if start != self.position {
                tape.report_damage(format!("records of lane {lane} are missing"));
                (self.gap, self.position) = (true, start);
            } else {
                self.places.pop_front();
                (self.gap, self.position) = (!tape.records(&place, &mut self.records), end);
            }
        }
        self.records.get(index)
    }

    /// The exit of the entry that was just taken, and whether no call lies between them.
    fn find_exit(&mut self, tape: Option<&Tape>) -> Option<(Record, bool)> {
        let (mut depth, mut empty) = (0, true);
        for index in 0.. {
            let record = self.peek(index, tape)?;
            match record.phase {
                Phase::Note if record.kind.id == builtin::THREAD.id => break,
                Phase::Note => {}
                Phase::Entry => (depth, empty) = (depth + 1, false),
                Phase::Exit if depth == 0 => return Some((record.clone(), empty)),
                Phase::Exit => depth -= 1,
            }
        }
        None
    }
}

/// Lanes, and the order in which their next records come.
#[derive(Default)]
pub struct Merge {
    lanes: HashMap<u32, Lane>,
    /// No key is later than the record that it stands for.
    next: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Merge {
    /// Adds records that have just been drained from a live lane.
    pub(crate) fn feed(&mut self, number: u32, records: Vec<Record>) {
        let lane = self.lanes.entry(number).or_default();
        if let Some(first) = records.first().filter(|_| !lane.queued) {
            self.next.push(Reverse((first.order(), number)));
            lane.queued = true;
        }
        lane.records.extend(records);
    }

    /// The next step whose order is below `horizon`.
    pub(crate) fn step(&mut self, tape: Option<&Tape>, horizon: u64) -> Option<Step> {
        loop {
            let Reverse((key, number)) = *self.next.peek().filter(|next| next.0.0 < horizon)?;
            self.next.pop();
            let lane = self.lanes.get_mut(&number)?;
            let Some(order) = lane.peek(0, tape).map(Record::order) else {
                if std::mem::take(&mut lane.gap) {
                    lane.open.clear();
                    self.next.push(Reverse((key, number)));
                    return Some(Step::Gap);
                }
                lane.queued = false;
                continue;
            };
            let others = self.next.peek().map_or((u64::MAX, u32::MAX), |next| next.0);
            self.next.push(Reverse((order, number)));
            if (order, number) > others || order >= horizon {
                continue;
            }
            let record = lane.records.pop_front()?;
            match record.phase {
                Phase::Note if record.kind.id == builtin::THREAD.id => {
                    let [process, pid, tid] = [0, 1, 2].map(|index| record.word(index) as u32);
                    lane.origin = Origin { process, pid, tid };
                    lane.open.clear();
                }
                Phase::Note => return Some(Step::Note(lane.origin, record)),
                Phase::Entry => {
                    let found = lane.find_exit(tape).filter(|(exit, _)| exit.order() < horizon);
                    let found = found.filter(|(exit, _)| exit.kind.id == record.kind.id);
                    let call = Rc::new(Call {
                        origin: lane.origin,
                        depth: lane.open.len(),
                        entry: record,
                        alone: found
                            .as_ref()
                            .is_some_and(|(exit, empty)| *empty && exit.order() < others.0),
                        exit: found.map_or_else(OnceCell::new, |(exit, _)| exit.into()),
                    });
                    lane.open.push(call.clone());
                    return Some(Step::Enter(call));
                }
                // With no entry, it ends a call from before a fork or a gap.
                Phase::Exit => {
                    if let Some(call) =
                        lane.open.pop_if(|call| call.entry.kind.id == record.kind.id)
                    {
                        let _ = call.exit.set(record);
                        return Some(Step::Exit(call));
                    }
                }
            }
        }
    }
}

/// The steps of a tape, up to its cut if it has one.
pub struct Timeline<'a> {
    tape: &'a Tape,
    merge: Merge,
    /// The order at which it ends.
    end: u64,
}

impl<'a> Timeline<'a> {
    pub(crate) fn new(tape: &'a Tape, horizon: Option<u64>) -> Self {
        let mut merge = Merge::default();
        for (&number, places) in &tape.lanes {
            // A lane is not read until its turn, so thousands of short ones need little memory.
            let first = places.first().map_or(0, |place| place.entry.header.ticket << 1);
            merge.next.push(Reverse((first, number)));
            merge.lanes.insert(number, Lane { places: places.clone().into(), ..Lane::default() });
        }
        let cut = tape.facts.cut.map_or(u64::MAX, |cut| cut.ticket.saturating_mul(2));
        // An exit that holds the horizon's ticket comes before the entry that does.
        let horizon = horizon.map_or(u64::MAX, |ticket| ticket.saturating_mul(2) | 1);
        Timeline { tape, merge, end: cut.min(horizon) }
    }

    /// How many chunks have been read, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        let left: usize = self.merge.lanes.values().map(|lane| lane.places.len()).sum();
        let total: usize = self.tape.lanes.values().map(Vec::len).sum();
        ((total - left) as u64, total as u64)
    }
}

impl Iterator for Timeline<'_> {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        self.merge.step(Some(self.tape), self.end)
    }
}
