//! The timeline's rows. Each holds slices that do not overlap, as columns of numbers.

use std::collections::HashMap;
use std::ops::Range;

use gputape_tape::{Line, Origin};
use serde::Serialize;

use super::Table;
use crate::paint::Paint;
use crate::trace::{Queue, times};
use crate::{Call, Event, Walk, lines};

/// Past this much text, a call that has not failed has only its name. A tape with more calls than fit gets
/// less, as its page is large already.
const MAX_TEXT: usize = 6 << 20;
const MAX_TEXT_IF_CROWDED: usize = 512 << 10;
/// With more calls or commands than this, neighbours share a slice. One that is long, or fails, keeps its own.
const MAX_SLICES: u64 = 100_000;
const SHARED_SLICES: u64 = 30_000;
const LONG_SLICES: u64 = 10_000;
const MAX_FAILURES: u64 = 2000;
/// The label of a shared slice.
const SHARED: usize = 0;

#[derive(Default, Serialize)]
pub struct Timeline {
    rows: Vec<Row>,
    /// Each slice's name, its line in `dump`, and whether it failed.
    labels: Table<(String, String, bool)>,
    #[serde(skip)]
    indices: HashMap<(Origin, usize), usize>,
    #[serde(skip)]
    text_left: usize,
    /// How many calls may share a slice, and how long a call is that has its own.
    #[serde(skip)]
    crowd: u64,
    #[serde(skip)]
    long: u64,
    /// How many calls have failed.
    #[serde(skip)]
    failures: u64,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    is_device: bool,
    /// Sorts the rows.
    order: (u32, u32, usize),
    /// These two hold each item's difference from the one before.
    start: Vec<i64>,
    call: Vec<i64>,
    /// -1 if it never returned.
    length: Vec<i64>,
    label: Vec<usize>,
    #[serde(skip)]
    last: (i64, i64),
    /// How many more calls the last slice can take.
    #[serde(skip)]
    room: u64,
}

/// How many of these may share a slice.
fn crowd(count: u64) -> u64 {
    if count > MAX_SLICES { count.div_ceil(SHARED_SLICES) } else { 1 }
}

impl Row {
    /// A note has no call, and counts as -1.
    fn push(&mut self, (start, end): (u64, Option<u64>), call: Option<u64>, label: usize) {
        let now = (start as i64, call.map_or(-1, |call| call as i64));
        self.start.push(now.0.wrapping_sub(self.last.0));
        self.call.push(now.1 - self.last.1);
        self.length.push(end.map_or(-1, |end| (end - start) as i64));
        self.label.push(label);
        (self.last, self.room) = (now, 0);
    }

    /// Adds a call to a slice of up to `crowd` of them, which has no gap that is `long`.
    fn share(&mut self, (start, end): (u64, u64), call: u64, label: usize, crowd: u64, long: u64) {
        let first = self.last.0 as u64;
        match self
            .length
            .last_mut()
            .filter(|length| self.room != 0 && start.saturating_sub(first + **length as u64) < long)
        {
            Some(length) => {
                (*length, self.room) = (end.saturating_sub(first) as i64, self.room - 1)
            }
            None => {
                self.push((start, Some(end)), Some(call), label);
                self.room = crowd - 1;
            }
        }
    }
}

impl Timeline {
    /// For a tape with so many calls, which last this many nanoseconds.
    pub fn new(calls: u64, duration: u64) -> Timeline {
        let (crowd, long) = (crowd(calls), (duration / LONG_SLICES).max(1));
        let text_left = if crowd > 1 { MAX_TEXT_IF_CROWDED } else { MAX_TEXT };
        let mut timeline = Timeline { crowd, long, text_left, ..Timeline::default() };
        timeline.labels.index(("several".into(), String::new(), false));
        timeline
    }

    fn shares(&mut self, call: &Call, (start, end): (u64, Option<u64>), walk: &Walk) -> bool {
        let has_failed = || match &call.opencl {
            Some(call) => !call.succeeded(),
            None => walk.names().finished(call).failed,
        };
        if self.crowd == 1 || end.is_none_or(|end| end - start >= self.long) {
            return false;
        }
        let has_failed = has_failed();
        self.failures += u64::from(has_failed);
        !has_failed || self.failures > MAX_FAILURES
    }

    pub fn see(&mut self, walk: &Walk, event: &Event) {
        let tape = walk.tape;
        let (origin, depth, span, call, label) = match event {
            Event::Enter(call) => {
                let span = times(tape, &call.raw);
                let label = match self.shares(call, span, walk) {
                    true => SHARED,
                    false => self.label(&walk.names().finished(call), true),
                };
                (call.raw.origin, call.raw.depth, span, Some(call.index), label)
            }
            Event::Callback(call) => {
                let label = self.labels.index(("callback".into(), String::new(), false));
                (call.origin, call.depth, times(tape, call), None, label)
            }
            Event::Note(note) if note.is_from_another_tracer() => {
                let line = walk.names().record(note.origin, &note.record);
                let time = tape.facts.nanoseconds(note.record.stamp.time);
                (note.origin, usize::MAX, (time, Some(time)), None, self.label(&line, false))
            }
            _ => return,
        };
        let index = *self.indices.entry((origin, depth)).or_insert_with(|| {
            let name = match depth {
                0 => format!("thread {}", origin.tid),
                usize::MAX => format!("notes of {}", origin.tid),
                _ => format!("within {}", origin.tid),
            };
            self.rows.push(Row {
                name,
                order: (origin.process, origin.tid, depth.min(1000)),
                ..Row::default()
            });
            self.rows.len() - 1
        });
        match (label, span.1.zip(call)) {
            (SHARED, Some((end, call))) => {
                self.rows[index].share((span.0, end), call, label, self.crowd, self.long)
            }
            _ => self.rows[index].push(span, call, label),
        }
    }

    fn label(&mut self, line: &Line, is_call: bool) -> usize {
        let text = match is_call {
            _ if self.text_left == 0 && !line.failed => String::new(),
            true => lines::finished(line, Paint::NONE).to_string(),
            false => lines::call(line, Paint::NONE).to_string(),
        };
        let (len, known) = (text.len(), self.labels.items.len());
        let index = self.labels.index((line.name.into(), text, line.failed));
        self.text_left = self.text_left.saturating_sub(if index == known { len } else { 0 });
        index
    }

    pub fn add(&mut self, queues: &[Queue]) {
        self.rows.sort_by_key(|row| row.order);
        let mut device = Vec::<Row>::new();
        let crowd = crowd(queues.iter().map(|queue| queue.commands.len() as u64).sum());
        for queue in queues {
            let first = device.len();
            for command in &queue.commands {
                let row = || Row { name: queue.name.clone(), is_device: true, ..Row::default() };
                device.resize_with(device.len().max(first + command.lane + 1), row);
                let (row, Range { start, end }) =
                    (&mut device[first + command.lane], command.span.clone());
                if crowd > 1 && end - start < self.long {
                    row.share((start, end), command.call, SHARED, crowd, self.long);
                } else {
                    let label = self.labels.index((command.name.to_string(), String::new(), false));
                    row.push((start, Some(end)), Some(command.call), label);
                }
            }
        }
        self.rows.splice(..0, device);
    }
}
