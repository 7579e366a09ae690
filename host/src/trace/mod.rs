//! A tape in time: what each queue's device did, on the host's clock. Perfetto and the report draw it.

pub mod perfetto;
mod protobuf;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gputape_backend_opencl::api::Class;
use gputape_backend_opencl::api::schema::TIMES;
use gputape_tape::{Call, Origin, Tape};

use crate::{Event, Note, Progress};

/// How many of a queue's first commands decide where its clock starts.
const FIRST_COMMANDS: usize = 64;

pub struct Queue {
    pub name: String,
    pub origin: Origin,
    /// In the order of their starts.
    pub commands: Vec<Command>,
}

pub struct Command {
    /// The index of the call that queued it, and when that ran.
    pub call: u64,
    pub enqueued: Range<u64>,
    /// A launch has its kernel's name.
    pub name: Rc<str>,
    /// When it ran, in nanoseconds from the start of the recording.
    pub span: Range<u64>,
    /// Commands in one lane do not overlap.
    pub lane: usize,
    /// When it was queued, by the device's clock.
    queued: u64,
}

/// When a call started, and when it ended if it did.
pub fn times(tape: &Tape, call: &Call) -> (u64, Option<u64>) {
    let start = tape.facts.nanoseconds(call.entry.stamp.time);
    (start, call.exit().map(|exit| tape.facts.nanoseconds(exit.stamp.time).max(start)))
}

/// The queues that have device times.
pub fn queues(tape: &Tape, progress: Progress) -> Vec<Queue> {
    if tape.facts.options & gputape_core::builtin::DEVICE_TIMES == 0 {
        return Vec::new();
    }
    let (mut queues, mut indices, mut waiting) = (Vec::new(), HashMap::new(), HashMap::new());
    for event in crate::walk(tape).reporting(progress) {
        match &event {
            Event::Enter(crate::Call { opencl: Some(call), .. })
                if call.signature.name.starts_with("clEnqueue") =>
            {
                if let Some(queue) = call.first(Class::Queue) {
                    let index = *indices.entry(queue.serial).or_insert_with(|| {
                        let (name, origin) = (queue.name.to_string(), call.raw.origin);
                        queues.push(Queue { name, origin, commands: Vec::new() });
                        queues.len() - 1
                    });
                    let kernel = call.launch.as_ref().map(|launch| launch.kernel.clone());
                    let name =
                        kernel.unwrap_or_else(|| call.signature.name["clEnqueue".len()..].into());
                    let (start, end) = times(tape, &call.raw);
                    let enqueued = start..end.unwrap_or(start);
                    let command = Command {
                        call: call.index,
                        enqueued,
                        name,
                        span: 0..0,
                        lane: 0,
                        queued: 0,
                    };
                    waiting.insert(call.raw.ticket(), (index, command));
                }
            }
            Event::Note(Note { record: note, .. }) if note.kind.name == TIMES.name => {
                let [ticket, queued, start, end] = [0, 1, 2, 3].map(|field| note.word(field));
                // A driver with no timer answers with zeros, or with the same small numbers.
                if let Some((index, command)) =
                    waiting.remove(&ticket).filter(|_| start <= end && end > 3)
                {
                    let queued = if queued == 0 { start } else { queued.min(start) };
                    queues[index].commands.push(Command { span: start..end, queued, ..command });
                }
            }
            _ => {}
        }
    }
    queues.retain(|queue| !queue.commands.is_empty());
    queues.iter_mut().for_each(|queue| place(&mut queue.commands));
    queues
}

/// Moves device times to the host's clock. A driver stamps a command as queued during the call that
/// queues it, which bounds the clocks' difference. That changes only where a bound forces it to.
fn place(commands: &mut [Command]) {
    commands.sort_by_key(|command| command.call);
    let bounds = |it: &Command| {
        [it.enqueued.start, it.enqueued.end].map(|host| i128::from(host) - i128::from(it.queued))
    };
    let mut offset =
        commands.iter().take(FIRST_COMMANDS).map(|it| bounds(it)[0]).max().unwrap_or(0);
    for command in commands.iter_mut() {
        let [least, most] = bounds(command);
        offset = offset.clamp(least, most);
        let moved = |time: u64| (i128::from(time) + offset).clamp(0, i64::MAX.into()) as u64;
        command.span = moved(command.span.start)..moved(command.span.end);
    }
    commands.sort_by_key(|command| command.span.start);
    let mut ends = Vec::new();
    for command in commands {
        command.lane = ends.iter().position(|&end| end <= command.span.start).unwrap_or(ends.len());
        ends.resize(ends.len().max(command.lane + 1), 0);
        ends[command.lane] = command.span.end;
    }
}
