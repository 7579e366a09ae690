//! What a tape adds up to, for `gputape info` and the head of the HTML report.

mod json;
mod sections;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;
use gputape_backend_opencl::model::Event;
use gputape_backend_opencl::script::lower;
use gputape_backend_opencl::summary::{Device, Leak, Summary};
use gputape_core::builtin;
use gputape_tape::{Limit, Line, Origin, Tape};

use crate::backends::{KernelSummary, Readers};
use crate::lines::AnyCall;
use crate::ports::Ports;
use crate::reading;
use crate::terminal::Progress;

/// Finding a tape's inputs and outputs takes memory for each launch, and a model's tape is short.
const MAX_CALLS_FOR_PORTS: u64 = 1_000_000;

#[derive(Default)]
pub struct Info {
    opencl: Summary,
    kernel: KernelSummary,
    calls: u64,
    functions: BTreeMap<&'static str, u64>,
    processes: BTreeMap<u32, Process>,
    /// The times of the first and last records, in ticks.
    span: Option<(u64, u64)>,
    stalled_ns: u64,
    limits: BTreeSet<Limit>,
    problems: Vec<String>,
    unfinished: Vec<Unfinished>,
    leaks: Vec<Leak>,
    ports: Ports,
}

#[derive(Default)]
struct Process {
    pid: u32,
    command: Vec<u8>,
    calls: u64,
    threads: BTreeSet<u32>,
}

/// A call that never returned.
struct Unfinished {
    index: u64,
    origin: Origin,
    line: Line,
}

impl Info {
    /// Reads all of a tape. `with_queries` also keeps the answer to every query.
    pub fn gather(tape: &Rc<Tape>, with_queries: bool) -> Result<Info> {
        let mut info = Info {
            opencl: if with_queries { Summary::with_queries() } else { Summary::default() },
            ..Info::default()
        };
        let mut readers = Readers::new(None, false)?;
        let model = reading::walk(tape, Some(Progress::new("reading")), |model, event| {
            info.opencl.see(tape, model, &event);
            readers.see(&event, tape.contents());
            info.kernel.see(tape, &readers.scene, &event);
            info.see(tape, &event);
            Ok(true)
        })?;
        for event in model.open_calls() {
            let Some(call) = AnyCall::of(&event) else { continue };
            let line = call.waiting(&model, &tape.schema, tape.contents());
            info.unfinished.push(Unfinished { index: call.index, origin: call.raw.origin, line });
        }
        info.kernel.devices = readers.devices();
        info.opencl.errors.append(&mut info.kernel.errors);
        info.ports = match info.opencl.launches {
            0 => Ports::of_objects(&info.kernel.ports),
            _ if info.calls > MAX_CALLS_FOR_PORTS || !tape.facts.has_contents() => Ports::default(),
            _ => lower::lower(tape).map(|script| Ports::of_script(&script)).unwrap_or_default(),
        };
        info.leaks = Summary::leaks(tape, &model);
        info.limits.extend(tape.facts.limits.iter().cloned());
        tape.check_blocks();
        info.problems = tape.problems();
        Ok(info)
    }

    fn see(&mut self, tape: &Tape, event: &Event) {
        match (event, AnyCall::of(event)) {
            (Event::Enter(_) | Event::OtherEnter(..), Some(AnyCall { raw, .. })) => {
                self.calls += 1;
                *self.functions.entry(raw.entry.kind.name).or_default() += 1;
                let process = self.processes.entry(raw.origin.process).or_default();
                process.pid = raw.origin.pid;
                process.calls += 1;
                process.threads.insert(raw.origin.tid);
                let start = raw.entry.stamp.time;
                let end = raw.exit().unwrap_or(&raw.entry).stamp.time;
                let (first, last) = self.span.unwrap_or((start, end));
                self.span = Some((first.min(start), last.max(end)));
            }
            (Event::Note(origin, note), _) if note.kind.id == builtin::PROCESS.id => {
                let process = self.processes.entry(origin.process).or_default();
                process.pid = origin.pid;
                process.command =
                    tape.contents().list(note.data(1)).unwrap_or_default().into_owned();
            }
            (Event::Note(_, note), _) if note.kind.id == builtin::STALL.id => {
                self.stalled_ns = self.stalled_ns.saturating_add(note.word(0))
            }
            (Event::Note(_, note), _) => self.limits.extend(tape.limit(note)),
            _ => {}
        }
    }

    fn is_complete(&self) -> bool {
        self.problems.is_empty()
            && !self.limits.iter().any(|limit| matches!(limit, Limit::Unrecorded(_)))
    }

    fn duration_ns(&self, tape: &Tape) -> u64 {
        self.span.map_or(0, |(first, last)| {
            tape.facts.nanoseconds(last).saturating_sub(tape.facts.nanoseconds(first))
        })
    }

    /// Each process meets the same devices anew, and they are listed once.
    fn devices(&self) -> Vec<&Device> {
        let mut devices: Vec<_> = self.opencl.devices.iter().collect();
        devices.sort_by_key(|device| !device.used);
        let mut first_seen_in = BTreeMap::new();
        devices.retain(|device| {
            *first_seen_in.entry(title(device)).or_insert(device.object.process)
                == device.object.process
        });
        devices
    }
}

fn title(device: &Device) -> String {
    device.object.answers().map_or(String::new(), gputape_backend_opencl::replay::title)
}

/// The flags of `gputape record` that the tape was made with.
fn options(tape: &Tape) -> Vec<&'static str> {
    let all = [
        (builtin::CALLS_ONLY, "--calls-only"),
        (builtin::KEEP_RESULTS, "--keep-results"),
        (builtin::TRACK_WRITES, "--track-writes"),
        (builtin::SYNC, "--sync"),
        (builtin::DEVICE_TIMES, "--device-times"),
    ];
    all.into_iter().filter(|(bit, _)| tape.facts.options & bit != 0).map(|(_, flag)| flag).collect()
}
