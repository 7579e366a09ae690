//! Writes a tape as Perfetto's track events. The field numbers are those of `perfetto_trace.proto`.

use std::collections::HashMap;
use std::io::{self, Write};

use gputape_core::builtin;
use gputape_tape::{Call, Line, Origin, Shown, Tape, text};

use super::protobuf::Message;
use super::{Queue, times};
use crate::export::Error;
use crate::info::Totals;
use crate::report::{Measured, Unmet};
use crate::{Event, Note, Progress};

const TRACE_PACKET: u64 = 1;

mod packet {
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE: u64 = 10;
    pub const TRACK_EVENT: u64 = 11;
    pub const TRACK_DESCRIPTOR: u64 = 60;
}

mod track {
    pub const UUID: u64 = 1;
    pub const NAME: u64 = 2;
    pub const PROCESS: u64 = 3;
    pub const THREAD: u64 = 4;
    pub const PARENT: u64 = 5;
    pub const COUNTER: u64 = 8;
    /// Within a process or a thread.
    pub const PID: u64 = 1;
    pub const TID: u64 = 2;
    pub const PROCESS_NAME: u64 = 6;
}

mod event {
    pub const ANNOTATIONS: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const TRACK: u64 = 11;
    pub const NAME: u64 = 23;
    pub const VALUE: u64 = 44;
    pub const FLOW: u64 = 47;
    pub const FLOW_END: u64 = 48;
    /// Its types.
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

mod annotation {
    pub const UNSIGNED: u64 = 3;
    pub const SIGNED: u64 = 4;
    pub const TEXT: u64 = 6;
    pub const NAME: u64 = 10;
}

#[derive(PartialEq, Eq, Hash)]
enum Track {
    /// By pid, because Perfetto takes a process that has called `exec` for the same one.
    Process(u32),
    Thread(u32, u32),
    /// A lane of a queue, or a counter.
    Named(String),
}

struct Writer<'a> {
    tape: &'a Tape,
    out: &'a mut dyn Write,
    tracks: HashMap<Track, u64>,
    /// The latest value of each counter.
    values: HashMap<u64, f64>,
}

/// Returns how many calls and device commands it wrote.
pub fn write(
    tape: &Tape,
    measured: Option<&Measured>,
    out: &mut dyn Write,
    progress: Progress,
) -> Result<(u64, u64), Error> {
    let mut writer = Writer { tape, out, tracks: HashMap::new(), values: HashMap::new() };
    // An arrow starts only at a call whose command has times, which the tape gives later.
    let queues = super::queues(tape, progress);
    let commands = queues.iter().flat_map(|queue| &queue.commands);
    let starts: HashMap<_, _> = commands.map(|it| (it.call, it.span.start)).collect();
    let (mut unmet, mut so_far) = (Unmet::of(measured), Totals::new(Default::default()));
    let (mut calls, mut now, mut walk) = (0, 0, crate::walk(tape).reporting(progress));
    while let Some(event) = walk.next() {
        so_far.see(&walk, &event);
        match &event {
            Event::Enter(call) => {
                (calls, now) = (calls + 1, times(tape, &call.raw).0);
                writer.begin(
                    call,
                    &walk.names().finished(call),
                    starts.contains_key(&call.index),
                )?;
                for (name, value) in unmet.meet(call).into_iter().flat_map(|it| &it.counters) {
                    let time = starts.get(&call.index).copied().unwrap_or(now);
                    value.as_f64().map(|value| writer.count(name, time, value)).transpose()?;
                }
            }
            Event::Exit(call) => writer.end(&call.raw)?,
            Event::Callback(call) => {
                let track = writer.thread(call.origin)?;
                let begin = Message::default().bytes(event::NAME, "callback");
                writer.event(track, times(tape, call).0, event::BEGIN, begin)?;
                writer.end(call)?;
            }
            Event::Note(Note { origin, record, .. }) if record.kind.id == builtin::PROCESS.id => {
                let command = tape.contents().list(record.data(1)).unwrap_or_default();
                writer.process(origin.pid, Some(&text::command(&command)))?;
            }
            Event::Note(note) if note.is_from_another_tracer() => {
                let line = walk.names().record(note.origin, &note.record);
                let track = writer.thread(note.origin)?;
                let time = tape.facts.nanoseconds(note.record.stamp.time);
                writer.event(track, time, event::INSTANT, described(&line))?;
            }
            _ => {}
        }
        let Totals { opencl, drivers, .. } = &so_far;
        let totals = [
            ("bytes uploaded", opencl.memory.uploaded),
            ("bytes read back", opencl.memory.read_back),
            ("bytes allocated", opencl.memory.allocated),
            ("launches", opencl.launches),
            ("GPU bytes allocated", drivers.allocated),
            ("submissions", drivers.submissions),
        ];
        let mut totals = totals.into_iter().filter(|total| total.1 != 0);
        totals.try_for_each(|(name, total)| writer.count(name, now, total as f64))?;
    }
    unmet.refuse_the_rest()?;
    queues.iter().try_for_each(|queue| writer.queue(queue))?;
    Ok((calls, starts.len() as u64))
}

fn annotated(event: Message, name: &str, value: &Shown) -> Message {
    let named = Message::default().bytes(annotation::NAME, name);
    event.nested(
        event::ANNOTATIONS,
        match value {
            Shown::Unsigned(value) => named.number(annotation::UNSIGNED, *value),
            Shown::Signed(value) => named.number(annotation::SIGNED, *value as u64),
            other => named.bytes(annotation::TEXT, other.to_string()),
        },
    )
}

fn described(line: &Line) -> Message {
    let fields = line.args.iter().map(|(name, value)| (*name, value));
    let fields = fields.chain(line.result.iter().map(|result| ("result", result)));
    let named = Message::default().bytes(event::NAME, line.name);
    fields.fold(named, |event, (name, value)| annotated(event, name, value))
}

impl Writer<'_> {
    fn packet(&mut self, packet: Message) -> io::Result<()> {
        self.out.write_all(
            &Message::default().nested(TRACE_PACKET, packet.number(packet::SEQUENCE, 1)).0,
        )
    }

    fn event(&mut self, track: u64, time: u64, kind: u64, event: Message) -> io::Result<()> {
        let event = event.number(event::TYPE, kind).number(event::TRACK, track);
        self.packet(
            Message::default().number(packet::TIMESTAMP, time).nested(packet::TRACK_EVENT, event),
        )
    }

    /// A track is described when it is first used.
    fn track(&mut self, key: Track, describe: impl FnOnce(Message) -> Message) -> io::Result<u64> {
        let new = self.tracks.len() as u64 + 1;
        let uuid = *self.tracks.entry(key).or_insert(new);
        if uuid == new {
            let descriptor = describe(Message::default().number(track::UUID, uuid));
            self.packet(Message::default().nested(packet::TRACK_DESCRIPTOR, descriptor))?;
        }
        Ok(uuid)
    }

    /// To Perfetto, 0 is the idle task, so an embedder's tape with no ids gets the highest.
    fn id(id: u32) -> u64 {
        if (1..=i32::MAX as u32).contains(&id) { id.into() } else { i32::MAX as u64 }
    }

    fn process(&mut self, pid: u32, name: Option<&str>) -> io::Result<u64> {
        let process = Message::default().number(track::PID, Self::id(pid));
        let process = process.bytes(track::PROCESS_NAME, name.unwrap_or("process"));
        self.track(Track::Process(pid), |track| track.nested(track::PROCESS, process))
    }

    fn thread(&mut self, Origin { pid, tid, .. }: Origin) -> io::Result<u64> {
        self.track(Track::Thread(pid, tid), |track| {
            let thread = Message::default()
                .number(track::PID, Self::id(pid))
                .number(track::TID, Self::id(tid));
            track.nested(track::THREAD, thread)
        })
    }

    fn count(&mut self, name: &str, time: u64, value: f64) -> io::Result<()> {
        let describe = |track: Message| track.bytes(track::NAME, name).bytes(track::COUNTER, []);
        let track = self.track(Track::Named(name.into()), describe)?;
        if self.values.insert(track, value) == Some(value) {
            return Ok(());
        }
        self.event(
            track,
            time,
            event::COUNTER,
            Message::default().fixed(event::VALUE, value.to_bits()),
        )
    }

    fn begin(&mut self, call: &crate::Call, line: &Line, has_arrow: bool) -> io::Result<()> {
        let mut begin = annotated(described(line), "call", &Shown::Unsigned(call.index));
        if !call.launches.is_empty() {
            begin = annotated(begin, "launch", &Shown::Unsigned(call.launches.start));
        }
        if has_arrow {
            begin = begin.fixed(event::FLOW, call.index + 1);
        }
        let track = self.thread(call.raw.origin)?;
        self.event(track, times(self.tape, &call.raw).0, event::BEGIN, begin)
    }

    /// A call that never returned stays open, which Perfetto shows.
    fn end(&mut self, call: &Call) -> io::Result<()> {
        let (track, end) = (self.thread(call.origin)?, times(self.tape, call).1);
        end.map_or(Ok(()), |end| self.event(track, end, event::END, Message::default()))
    }

    fn queue(&mut self, queue: &Queue) -> io::Result<()> {
        let (process, mut changes) = (self.process(queue.origin.pid, None)?, Vec::new());
        for command in &queue.commands {
            let describe = |track: Message| {
                track.number(track::PARENT, process).bytes(track::NAME, &queue.name)
            };
            let track =
                self.track(Track::Named(format!("{} {}", queue.name, command.lane)), describe)?;
            let begin = Message::default()
                .bytes(event::NAME, &*command.name)
                .fixed(event::FLOW_END, command.call + 1);
            let begin = annotated(begin, "call", &Shown::Unsigned(command.call));
            self.event(track, command.span.start, event::BEGIN, begin)?;
            self.event(track, command.span.end, event::END, Message::default())?;
            changes.extend([(command.enqueued.start, 1), (command.span.end, -1)]);
        }
        changes.sort_by_key(|&(time, change)| (time, -change));
        let (name, mut depth) = (format!("commands in {}", queue.name), 0);
        changes.into_iter().try_for_each(|(time, change)| {
            depth += change;
            self.count(&name, time, depth.into())
        })
    }
}
