//! What a tape adds up to, for `gputape info` and the head of the HTML report.

mod drivers;
mod glance;
mod json;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use gputape_backend_opencl::model::Name;
use gputape_backend_opencl::script::{Script, lower};
use gputape_backend_opencl::summary::Summary;
pub use gputape_backend_opencl::summary::{Device, Leak};
use gputape_core::builtin;
use gputape_tape::{Limit, Line, Origin, Tape};

use self::drivers::Drivers;
pub use self::glance::{Reached, only_binaries, reached};
use crate::ports::Ports;
use crate::readers::Readers;
use crate::{Call, Event, Note, Progress, Walk};

/// A script takes memory for each call. It is only wanted for a model's tape, which is short.
const MAX_CALLS_FOR_SCRIPT: u64 = 1_000_000;

/// What the events so far add up to, at each level.
pub(crate) struct Totals {
    pub opencl: Summary,
    pub drivers: Drivers,
    readers: Readers,
}

impl Totals {
    pub(crate) fn new(opencl: Summary) -> Totals {
        Totals { opencl, drivers: Drivers::default(), readers: Readers::without_contents() }
    }

    pub(crate) fn see(&mut self, walk: &Walk, event: &Event) {
        let (tape, model) = (walk.tape, &walk.decoder.model);
        match event {
            Event::Exit(Call { opencl: Some(call), .. }) => self.opencl.exit(tape, model, call),
            Event::Note(note) => self.opencl.note(tape, model, &note.record, note.about.as_ref()),
            _ => {}
        }
        self.readers.see(event, tape.contents());
        self.drivers.see(tape, &self.readers.scene, event);
    }
}

#[derive(Default)]
pub struct Info {
    pub opencl: Summary,
    pub drivers: Drivers,
    pub calls: u64,
    functions: BTreeMap<&'static str, u64>,
    pub processes: BTreeMap<u32, Process>,
    /// The times of the first and last records, in ticks.
    span: Option<(u64, u64)>,
    pub stalled_ns: u64,
    pub limits: BTreeSet<Limit>,
    pub problems: Vec<String>,
    pub unfinished: Vec<Unfinished>,
    pub leaks: Vec<Leak>,
}

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    pub command: Vec<u8>,
    pub calls: u64,
    pub threads: BTreeSet<u32>,
}

/// A call that never returned.
pub struct Unfinished {
    pub index: u64,
    pub origin: Origin,
    pub line: Line,
}

impl Info {
    /// Reads all of a tape. `with_queries` also keeps the answer to every query.
    pub fn gather(tape: &Tape, with_queries: bool, progress: Progress) -> Info {
        let (mut info, mut walk) = (Info::default(), crate::walk(tape).reporting(progress));
        let mut totals =
            Totals::new(if with_queries { Summary::with_queries() } else { Summary::default() });
        while let Some(event) = walk.next() {
            totals.see(&walk, &event);
            info.see(tape, &event);
        }
        for call in walk.decoder.open_calls() {
            let line = walk.names().waiting(&call);
            info.unfinished.push(Unfinished { index: call.index, origin: call.raw.origin, line });
        }
        (info.opencl, info.drivers) = (totals.opencl, totals.drivers);
        info.drivers.devices = totals.readers.devices();
        info.opencl.errors.append(&mut info.drivers.errors);
        info.leaks = Summary::leaks(tape, &walk.decoder.model);
        info.limits.extend(tape.facts.limits.iter().cloned());
        tape.check_blocks();
        info.problems = tape.problems();
        info
    }

    pub fn ports(&self, tape: &Rc<Tape>) -> Ports {
        match self.opencl.launches {
            0 => Ports::of_objects(&self.drivers.ports),
            _ => self.script(tape).map(|script| Ports::of_script(&script)).unwrap_or_default(),
        }
    }

    /// The tape's OpenCL work as a script, which shows its inputs and outputs, if that can be had.
    pub(crate) fn script(&self, tape: &Rc<Tape>) -> Option<Script> {
        let is_worth_it = self.opencl.launches != 0
            && self.calls <= MAX_CALLS_FOR_SCRIPT
            && tape.facts.has_contents();
        is_worth_it.then(|| lower::lower(tape).ok()).flatten()
    }

    fn see(&mut self, tape: &Tape, event: &Event) {
        match event {
            Event::Enter(Call { raw, .. }) => {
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
            Event::Note(Note { origin, record: note, .. })
                if note.kind.id == builtin::PROCESS.id =>
            {
                let process = self.processes.entry(origin.process).or_default();
                process.pid = origin.pid;
                process.command =
                    tape.contents().list(note.data(1)).unwrap_or_default().into_owned();
            }
            Event::Note(Note { record: note, .. }) if note.kind.id == builtin::STALL.id => {
                self.stalled_ns = self.stalled_ns.saturating_add(note.word(0))
            }
            Event::Note(Note { record: note, .. }) => self.limits.extend(tape.limit(note)),
            _ => {}
        }
    }

    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
            && !self.limits.iter().any(|limit| matches!(limit, Limit::Unrecorded(_)))
    }

    pub fn duration_ns(&self, tape: &Tape) -> u64 {
        self.span.map_or(0, |(first, last)| {
            tape.facts.nanoseconds(last).saturating_sub(tape.facts.nanoseconds(first))
        })
    }

    /// Each process meets the same devices anew, and they are listed once.
    pub fn devices(&self) -> Vec<&Device> {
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

pub fn title(device: &Device) -> String {
    device.object.answers().map_or(String::new(), gputape_backend_opencl::replay::title)
}

/// What it costs that the tape has these programs only as binaries, if there are any.
pub fn without_source(tape: &Tape, programs: &[Name]) -> Option<String> {
    const SHOWN: usize = 3;
    let mut names = Vec::from_iter(programs.iter().take(SHOWN).map(Name::to_string)).join(", ");
    if programs.len() > SHOWN {
        names += &format!(" and {} more", programs.len() - SHOWN);
    }
    let remedy = match tape.facts.options & builtin::KEEP_CACHES {
        0 => "if the program has a kernel cache, empty it or turn it off, and record again",
        _ => "record without --keep-caches",
    };
    (!programs.is_empty()).then(|| {
        format!(
            "the tape has only a binary, and no source, of {names}: that runs only on the recorded driver, so `diff` \
             cannot try another driver or other build options, `report` shows no source, and arguments have \
             names and types only if the driver gave them; {remedy}"
        )
    })
}

/// The flags of `gputape record` that the tape was made with.
pub fn options(tape: &Tape) -> Vec<&'static str> {
    let all = [
        (builtin::CALLS_ONLY, "--calls-only"),
        (builtin::KEEP_RESULTS, "--keep-results"),
        (builtin::TRACK_WRITES, "--track-writes"),
        (builtin::SYNC, "--sync"),
        (builtin::DEVICE_TIMES, "--device-times"),
        (builtin::KEEP_CACHES, "--keep-caches"),
    ];
    let level = match tape.facts.options & builtin::LEVEL_ALL {
        builtin::LEVEL_OPENCL => Some("--level=opencl"),
        builtin::LEVEL_KERNEL => Some("--level=kernel"),
        builtin::LEVEL_ALL => Some("--level=all"),
        _ => None,
    };
    let given = all.into_iter().filter(|(bit, _)| tape.facts.options & bit != 0);
    given.map(|(_, flag)| flag).chain(level).collect()
}
