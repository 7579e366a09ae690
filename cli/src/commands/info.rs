use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use gputape_backend_opencl::api::info::{
    CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION, CL_PLATFORM_NAME,
};
use gputape_backend_opencl::model::Event;
use gputape_backend_opencl::script::lower;
use gputape_backend_opencl::summary::{Device, Leak, Summary};
use gputape_core::builtin;
use gputape_tape::{Ending, Limit, Line, Origin, Tape, text};
use serde_json::{Value, json};

use crate::backends::{KernelSummary, Readers};
use crate::lines::{self, AnyCall};
use crate::ports::Ports;
use crate::reading;
use crate::terminal::{self, BAD, BOLD, GOOD, Paint, Progress, WARNING};

/// A section of the text shows no more rows than this. JSON has them all.
const MAX_ROWS: usize = 20;

/// Finding a tape's inputs and outputs takes memory for each launch, and a model's tape is short.
const MAX_CALLS_FOR_PORTS: u64 = 1_000_000;

/// Summarise a tape: processes, devices, kernels, memory, errors, leaks and unfinished calls
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape info run.tape
  gputape info run.tape --json | jq .launches")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    /// Print one JSON object, which also has the answer to every query
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Process {
    pid: u32,
    command: Vec<u8>,
    calls: u64,
    threads: BTreeSet<u32>,
}

#[derive(Default)]
struct Info {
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
    unfinished: Vec<(u64, Origin, Line)>,
    leaks: Vec<Leak>,
    ports: Ports,
}

pub fn run(args: Args) -> Result<u8> {
    let tape = Rc::new(reading::open(&args.file)?);
    let info = Info::gather(&tape, args.json)?;
    let mut out = terminal::stdout();
    let written = if args.json {
        writeln!(out, "{}", text::json(format!("{:#}", info.to_json(&tape))))
    } else {
        info.write_text(&mut out, &tape, &args.file)
    };
    written.and_then(|()| out.flush()).context("cannot write the summary")?;
    Ok(0)
}

/// What `--json` prints, less the queries.
pub fn summary(tape: &Rc<Tape>) -> Result<Value> {
    Ok(Info::gather(tape, false)?.to_json(tape))
}

impl Info {
    fn gather(tape: &Rc<Tape>, with_queries: bool) -> Result<Info> {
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
            let call = AnyCall::of(&event);
            info.unfinished.extend(call.map(|call| {
                (call.index, call.raw.origin, call.waiting(&model, &tape.schema, tape.contents()))
            }));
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
                (process.pid, process.calls) = (raw.origin.pid, process.calls + 1);
                process.threads.insert(raw.origin.tid);
                let (start, end) =
                    (raw.entry.stamp.time, raw.exit().unwrap_or(&raw.entry).stamp.time);
                self.span = Some(
                    self.span
                        .map_or((start, end), |(first, last)| (first.min(start), last.max(end))),
                );
            }
            (Event::Note(origin, note), _) if note.kind.id == builtin::PROCESS.id => {
                let process = self.processes.entry(origin.process).or_default();
                (process.pid, process.command) = (
                    origin.pid,
                    tape.contents().list(note.data(1)).unwrap_or_default().into_owned(),
                );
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

    fn to_json(&self, tape: &Tape) -> Value {
        let (facts, opencl) = (&tape.facts, &self.opencl);
        let words = |command| text::words(command).map(String::from_utf8_lossy).collect::<Vec<_>>();
        let device = |device: &&Device| {
            let text = |param| {
                device
                    .object
                    .answers()
                    .map(|answers| String::from_utf8_lossy(answers.text(param)).into_owned())
            };
            let properties: Value = device
                .properties
                .iter()
                .map(|(name, value)| (name.clone(), value.to_json()))
                .collect();
            json!({
                "object": device.object.name.to_string(), "name": text(CL_DEVICE_NAME), "platform": text(CL_PLATFORM_NAME),
                "version": text(CL_DEVICE_VERSION), "driver": text(CL_DRIVER_VERSION), "used": device.used, "properties": properties,
            })
        };
        let query = |query: &gputape_backend_opencl::summary::Query| {
            json!({
                "call": query.call, "function": query.function, "object": query.about.first().map(|first| first.1.to_json()),
                "args": lines::args_json(&query.about), "param": query.param.to_json(), "value": query.value.to_json(),
            })
        };
        let unfinished = |(index, origin, line): &(u64, Origin, Line)| {
            let kernels: Vec<_> = line.kernels.iter().map(|name| &**name).collect();
            json!({ "call": index, "name": line.name, "pid": origin.pid, "tid": origin.tid, "args": lines::args_json(&line.args), "kernels": kernels })
        };
        let memory = &opencl.memory;
        json!({
            "calls": self.calls,
            "launches": opencl.launches,
            "submissions": self.kernel.submissions,
            "complete": self.is_complete(),
            "problems": self.problems,
            "unreplayable": list(&self.limits, |limit| limit.to_string().into()),
            "unfinished": list(&self.unfinished, unfinished),
            "command": words(&facts.command),
            "exit_code": if let Some(Ending::Exited(code)) = facts.ending { Some(code) } else { None },
            "signal": if let Some(Ending::Killed(signal)) = facts.ending { Some(signal) } else { None },
            "recorder": String::from_utf8_lossy(&facts.recorder),
            "options": options(tape),
            "unix_time": facts.unix_time,
            "duration_ns": self.duration_ns(tape),
            "stalled_ns": self.stalled_ns,
            "bytes": tape.size(),
            "processes": list(self.processes.values(), |process| {
                json!({ "pid": process.pid, "command": words(&process.command), "calls": process.calls, "threads": process.threads })
            }),
            "devices": list(&self.devices(), device),
            "kernels": list(&opencl.kernels, |(name, launches)| json!({ "name": **name, "launches": launches })),
            "memory": {
                "objects": memory.objects, "allocated_bytes": memory.allocated, "peak_bytes": memory.peak,
                "uploaded_bytes": memory.uploaded, "read_back_bytes": memory.read_back, "results": memory.results,
            },
            "kernel_devices": list(&self.kernel.devices, |(driver, name)| json!({ "driver": driver, "name": name })),
            "gpu_memory": {
                "objects": self.kernel.objects, "allocated_bytes": self.kernel.allocated, "peak_bytes": self.kernel.peak,
                "input_bytes": self.kernel.inputs, "result_bytes": self.kernel.results,
            },
            "inputs": list(self.ports.inputs.iter().enumerate(), |(index, port)| port.to_json(index)),
            "outputs": list(self.ports.outputs.iter().enumerate(), |(index, port)| port.to_json(index)),
            "functions": self.functions,
            "errors": list(&opencl.errors, |((name, status), (count, call))| json!({ "name": name, "status": status, "count": count, "call": call })),
            "failed_builds": list(&opencl.failed_builds, |(call, log)| json!({ "call": call, "log": String::from_utf8_lossy(log) })),
            "leaks": list(&self.leaks, |leak| json!({ "object": leak.object.to_json(), "references": leak.references, "call": leak.call })),
            "queries": list(opencl.queries.iter().flatten(), query),
        })
    }

    fn write_text(&self, out: &mut impl Write, tape: &Tape, path: &Path) -> io::Result<()> {
        let (facts, opencl, paint) = (&tape.facts, &self.opencl, Paint::stdout());
        let state = if self.is_complete() {
            paint.with(GOOD, "complete")
        } else {
            paint.with(BAD, "incomplete")
        };
        let work = lines::work(self.calls, opencl.launches, self.kernel.submissions);
        let seconds = self.duration_ns(tape) as f64 / 1e9;
        writeln!(
            out,
            "{}: {work} in {seconds:.3} s; {}, {state}",
            paint.with(BOLD, text::path(path)),
            text::size(tape.size())
        )?;
        if !facts.command.is_empty() {
            let ending = facts.ending.map_or(String::new(), |ending| format!(", which {ending}"));
            let options: String = options(tape).iter().map(|option| format!(" {option}")).collect();
            writeln!(
                out,
                "Recorded by {}{options} from {}{ending}",
                text::escape(&facts.recorder),
                text::command(&facts.command)
            )?;
        }
        if tape.recovered() {
            writeln!(
                out,
                "Part of it is still in the recording's folder; `gputape pack` makes one file of it."
            )?;
        }
        if self.stalled_ns != 0 {
            writeln!(
                out,
                "The program waited {:.3} s in all for its records to be written.",
                self.stalled_ns as f64 / 1e9
            )?;
        }
        let mut section = |style, title: &str, rows: Vec<String>| {
            if rows.is_empty() {
                return Ok(());
            }
            writeln!(out, "\n{}", paint.with(style, title))?;
            let more = rows
                .len()
                .checked_sub(MAX_ROWS + 1)
                .map(|more| format!("... and {} more (see --json)", more + 1));
            rows.into_iter().take(MAX_ROWS).chain(more).try_for_each(|row| writeln!(out, "  {row}"))
        };
        section(
            BAD,
            "Missing, or not replayable",
            self.problems.iter().cloned().chain(self.limits.iter().map(Limit::to_string)).collect(),
        )?;
        let unfinished = |(index, origin, line): &(u64, Origin, Line)| {
            format!("call {index}, thread {}: {}", origin.tid, lines::unfinished(line, paint))
        };
        section(BAD, "Unfinished calls", self.unfinished.iter().map(unfinished).collect())?;
        let process = |process: &Process| {
            let (calls, threads) = (
                text::count(process.calls, "call"),
                text::count(process.threads.len() as u64, "thread"),
            );
            format!("{}: {} ({calls} on {threads})", process.pid, text::command(&process.command))
        };
        section(BOLD, "Processes", self.processes.values().map(process).collect())?;
        let device = |device: &&Device| {
            format!(
                "{}: {}{}",
                device.object.name,
                title(device),
                if device.used { "" } else { ", not used" }
            )
        };
        let raw = self.kernel.devices.iter().map(|(driver, name)| format!("{driver}: {name}"));
        section(BOLD, "Devices", self.devices().iter().map(device).chain(raw).collect())?;
        let mut kernels: Vec<_> = opencl.kernels.iter().collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.1));
        section(
            BOLD,
            "Kernels, by launches",
            kernels.iter().map(|(name, launches)| format!("{launches:>8}  {name}")).collect(),
        )?;
        let memory = &opencl.memory;
        let [allocated, peak, uploaded, read_back] =
            [memory.allocated, memory.peak, memory.uploaded, memory.read_back].map(text::size);
        let rows = vec![
            format!(
                "{} of {allocated} in all, and at most {peak} at once",
                text::count(memory.objects, "object")
            ),
            format!(
                "{uploaded} uploaded; {read_back} read back in {}",
                text::count(memory.results, "result")
            ),
        ];
        section(BOLD, "Memory", if memory.objects == 0 { Vec::new() } else { rows })?;
        section(BOLD, "GPU memory", self.kernel.memory_rows())?;
        for (title, ports, verb) in
            [("Inputs", &self.ports.inputs, "for"), ("Outputs", &self.ports.outputs, "from")]
        {
            section(
                BOLD,
                title,
                ports.iter().enumerate().map(|(index, port)| port.to_text(index, verb)).collect(),
            )?;
        }
        let errors = opencl.errors.iter().map(|((name, status), (count, call))| {
            format!("{count:>8}  {name} = {status}, first at call {call}")
        });
        section(WARNING, "Errors", errors.collect())?;
        section(
            WARNING,
            "Failed builds",
            opencl
                .failed_builds
                .iter()
                .map(|(call, log)| format!("call {call}{}", lines::build_log(log)))
                .collect(),
        )?;
        let leak = |leak: &Leak| {
            format!(
                "{} from call {}, with {}",
                leak.object,
                leak.call,
                text::count(leak.references.into(), "reference")
            )
        };
        section(WARNING, "Never released", self.leaks.iter().map(leak).collect())
    }
}

fn list<T>(items: impl IntoIterator<Item = T>, item: impl Fn(T) -> Value) -> Value {
    items.into_iter().map(item).collect()
}

fn title(device: &Device) -> String {
    device.object.answers().map_or(String::new(), gputape_backend_opencl::replay::title)
}

fn options(tape: &Tape) -> Vec<&'static str> {
    let all = [
        (builtin::CALLS_ONLY, "--calls-only"),
        (builtin::KEEP_RESULTS, "--keep-results"),
        (builtin::TRACK_WRITES, "--track-writes"),
        (builtin::SYNC, "--sync"),
        (builtin::DEVICE_TIMES, "--device-times"),
    ];
    all.into_iter()
        .filter(|option| tape.facts.options & option.0 != 0)
        .map(|option| option.1)
        .collect()
}
