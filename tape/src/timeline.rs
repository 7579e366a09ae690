//! Merges lanes by ticket, and pairs each entry with its exit.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::rc::Rc;

use gputape_core::builtin;
use gputape_core::record::Phase;

use crate::reader::Place;
use crate::tally::positions;
use crate::{Record, Tally, Tape};

/// A reader that skips to a call still reads this many chunks of each lane before it, to see where
/// the events in use there were made.
const RUN_UP: usize = 4;

/// A call's exit is looked for past this many records, and through calls nested this deeply.
const MAX_AHEAD: usize = 4 << 20;
const MAX_DEPTH: usize = 1024;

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
    number: u32,
    /// The index of its next chunk, and where that should start in the lane's ring.
    next: usize,
    position: u32,
    /// The chunks before this index may be passed over.
    skip_to: usize,
    /// What has been passed over, and the ticket with which the lane goes on.
    passed: Option<(Tally, u64)>,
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
            let tape = tape?;
            let places = &tape.lanes[&self.number];
            let place = places.get(self.next)?;
            let [start, end] = positions(&place.entry.header);
            if start != self.position {
                tape.report_damage(format!("records of lane {} are missing", self.number));
                (self.gap, self.position) = (true, start);
            } else if self.records.len() > MAX_AHEAD {
                let lane = self.number;
                tape.report_damage(format!("a call of lane {lane} spans over {MAX_AHEAD} records"));
                self.gap = true;
            } else if self.passing(places).is_some() {
                self.pass_over(tape, places);
            } else {
                self.next += 1;
                (self.gap, self.position) = (!tape.records(place, &mut self.records), end);
            }
        }
        self.records.get(index)
    }

    /// The next chunk's tally, if it may be passed over. Its last call may end in the chunk after it.
    fn passing(&self, places: &[Place]) -> Option<Tally> {
        let [this, after] =
            places.get(self.next..)?.first_chunk().filter(|_| self.next < self.skip_to)?;
        let (this, after) = (&this.entry.header, &after.entry.header);
        let follows = positions(this)[1] == positions(after)[0];
        Tally::of_passing(after).filter(|_| follows).and(Tally::of_passing(this))
    }

    /// Leaves out a run of chunks, all but the end of a call that started before it.
    fn pass_over(&mut self, tape: &Tape, places: &[Place]) {
        let mut first = Vec::new();
        self.gap = !tape.records(&places[self.next], &mut first);
        self.records.extend(first.into_iter().take_while(|record| record.phase != Phase::Entry));
        let mut sum = self.passed.map_or(Tally::default(), |passed| passed.0);
        while let Some(tally) = self.passing(places) {
            sum += Tally { launches: tape.launches_in(&places[self.next].entry.header), ..tally };
            self.next += 1;
        }
        let header = &places[self.next].entry.header;
        (self.position, self.passed) = (positions(header)[0], Some((sum, header.ticket)));
    }

    /// The exit of the entry that was just taken, and whether no call lies between them.
    fn find_exit(&mut self, tape: Option<&Tape>) -> Option<(Record, bool)> {
        let (mut depth, mut empty) = (0, true);
        for index in 0.. {
            let record = self.peek(index, tape)?;
            match record.phase {
                Phase::Note if record.kind.id == builtin::THREAD.id => break,
                Phase::Note => {}
                Phase::Entry if depth == MAX_DEPTH => break,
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
    passed: Option<Tally>,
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
            if let Some((tally, _)) = lane.passed.take_if(|passed| passed.1 <= record.stamp.ticket)
            {
                *self.passed.get_or_insert_default() += tally;
            }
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
                    // The oldest of too many open calls is taken never to return.
                    lane.open.drain(..lane.open.len().saturating_sub(MAX_DEPTH));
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
            merge.lanes.insert(number, Lane { number, ..Lane::default() });
        }
        let cut = tape.facts.cut.map_or(u64::MAX, |cut| cut.ticket.saturating_mul(2));
        // An exit that holds the horizon's ticket comes before the entry that does.
        let horizon = horizon.map_or(u64::MAX, |ticket| ticket.saturating_mul(2) | 1);
        Timeline { tape, merge, end: cut.min(horizon) }
    }

    /// Lets each lane pass over chunks that lie well before call number `call`, if any can.
    pub(crate) fn skipping_to(mut self, call: u64) -> Option<Self> {
        let headers = self.tape.lanes.values().flatten().map(|place| &place.entry.header);
        let mut spans: Vec<_> =
            headers.map(|header| (header.ticket, Tally::calls_in(header))).collect();
        spans.sort_unstable();
        // Fewer calls than that have a ticket below this one.
        let mut calls = 0;
        let (ticket, _) = *spans
            .iter()
            .find(|(_, count)| {
                calls = count.map_or(u64::MAX, |count| count.saturating_add(calls));
                calls >= call
            })
            .or(spans.last())?;
        let mut can_pass = false;
        for (number, lane) in &mut self.merge.lanes {
            let places = &self.tape.lanes[number];
            let before = places.partition_point(|place| place.entry.header.ticket < ticket);
            lane.skip_to = before.saturating_sub(RUN_UP);
            can_pass |= places[..lane.skip_to]
                .iter()
                .any(|place| Tally::of_passing(&place.entry.header).is_some());
        }
        can_pass.then_some(self)
    }

    /// The calls that were left out before the step that was given last.
    pub fn passed_over(&mut self) -> Option<Tally> {
        self.merge.passed.take()
    }

    /// How many chunks have been read, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        let read: usize = self.merge.lanes.values().map(|lane| lane.next).sum();
        let total: usize = self.tape.lanes.values().map(Vec::len).sum();
        (read as u64, total as u64)
    }
}

impl Iterator for Timeline<'_> {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        self.merge.step(Some(self.tape), self.end)
    }
}
