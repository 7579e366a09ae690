//! The timeline's rows. Each holds slices that do not overlap, as columns of numbers.

use std::collections::HashMap;

use gputape_tape::{Line, Origin};
use serde::Serialize;

use super::Table;
use crate::paint::Paint;
use crate::trace::{Queue, times};
use crate::{Event, Walk, lines};

/// Past this much text, a call that has not failed has only its name.
const MAX_TEXT: usize = 16 << 20;

#[derive(Default, Serialize)]
pub struct Timeline {
    rows: Vec<Row>,
    /// Each slice's name, its line in `dump`, and whether it failed.
    labels: Table<(String, String, bool)>,
    #[serde(skip)]
    indices: HashMap<(Origin, usize), usize>,
    #[serde(skip)]
    text_len: usize,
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
}

impl Row {
    /// A note has no call, and counts as -1.
    fn push(&mut self, (start, end): (u64, Option<u64>), call: Option<u64>, label: usize) {
        let now = (start as i64, call.map_or(-1, |call| call as i64));
        self.start.push(now.0.wrapping_sub(self.last.0));
        self.call.push(now.1 - self.last.1);
        self.length.push(end.map_or(-1, |end| (end - start) as i64));
        self.label.push(label);
        self.last = now;
    }
}

impl Timeline {
    pub fn see(&mut self, walk: &Walk, event: &Event) {
        let tape = walk.tape;
        let (origin, depth, span, call, label) = match event {
            Event::Enter(call) => {
                let label = self.label(&walk.names().finished(call), true);
                (call.raw.origin, call.raw.depth, times(tape, &call.raw), Some(call.index), label)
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
        self.rows[index].push(span, call, label);
    }

    fn label(&mut self, line: &Line, is_call: bool) -> usize {
        let text = match is_call {
            _ if self.text_len > MAX_TEXT && !line.failed => String::new(),
            true => lines::finished(line, Paint::NONE).to_string(),
            false => lines::call(line, Paint::NONE).to_string(),
        };
        let (len, known) = (text.len(), self.labels.items.len());
        let index = self.labels.index((line.name.into(), text, line.failed));
        self.text_len += if index == known { len } else { 0 };
        index
    }

    pub fn add(&mut self, queues: &[Queue]) {
        self.rows.sort_by_key(|row| row.order);
        let mut device = Vec::new();
        for queue in queues {
            let first = device.len();
            for command in &queue.commands {
                let row = || Row { name: queue.name.clone(), is_device: true, ..Row::default() };
                device.resize_with(device.len().max(first + command.lane + 1), row);
                let label = self.labels.index((command.name.to_string(), String::new(), false));
                device[first + command.lane].push(
                    (command.span.start, Some(command.span.end)),
                    Some(command.call),
                    label,
                );
            }
        }
        self.rows.splice(..0, device);
    }
}
