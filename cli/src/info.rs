//! What `info` prints as text: a few lines on the whole tape, and then a section for each topic.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use gputape_host::info::{Device, Info, Leak, Process, Unfinished, options, title, without_source};
use gputape_host::lines;
use gputape_host::model::{self, Manifest, manifest_of};
use gputape_host::ports::{Port, Ports};
use gputape_tape::{Limit, Tape, text};

use crate::terminal::{BAD, BOLD, GOOD, Paint, WARNING};

/// A section of the text shows no more rows than this. JSON has them all.
const MAX_ROWS: usize = 20;

pub fn write_text(
    info: &Info,
    ports: &Ports,
    out: &mut impl Write,
    tape: &Tape,
    path: &Path,
) -> io::Result<()> {
    let paint = Paint::stdout();
    write_heading(info, out, tape, path, paint)?;
    let manifest = manifest_of(tape).ok().flatten();
    let [inputs, outputs, state] = match &manifest {
        Some(manifest) => model_rows(manifest),
        None => [port_rows(&ports.inputs, "for"), port_rows(&ports.outputs, "from"), Vec::new()],
    };
    let sections = [
        (BAD, "Missing, or not replayable", missing_rows(info)),
        (WARNING, "No source", Vec::from_iter(without_source(tape, &info.opencl.only_binaries))),
        (BAD, "Unfinished calls", unfinished_rows(info, paint)),
        (BOLD, "Processes", info.processes.values().map(process_row).collect()),
        (BOLD, "Devices", device_rows(info)),
        (BOLD, "Kernels, by launches", kernel_rows(info)),
        (BOLD, "Memory", memory_rows(info)),
        (BOLD, "GPU memory", gpu_memory_rows(info)),
        (BOLD, "Inputs", inputs),
        (BOLD, "Outputs", outputs),
        (BOLD, "State and weights", state),
        (WARNING, "Errors", error_rows(info)),
        (WARNING, "Failed builds", failed_build_rows(info)),
        (WARNING, "Never released", info.leaks.iter().map(leak_row).collect()),
    ];
    for (style, title, rows) in sections {
        if rows.is_empty() {
            continue;
        }
        writeln!(out, "\n{}", paint.with(style, title))?;
        for row in rows.iter().take(MAX_ROWS) {
            writeln!(out, "  {row}")?;
        }
        if let Some(more) = lines::more(rows.len() as u64, MAX_ROWS) {
            writeln!(out, "  {more}")?;
        }
    }
    Ok(())
}

fn write_heading(
    info: &Info,
    out: &mut impl Write,
    tape: &Tape,
    path: &Path,
    paint: Paint,
) -> io::Result<()> {
    let facts = &tape.facts;
    let state = if info.is_complete() {
        paint.with(GOOD, "complete")
    } else {
        paint.with(BAD, "incomplete")
    };
    let work = lines::work(info.calls, info.opencl.launches, info.drivers.submissions);
    let seconds = info.duration_ns(tape) as f64 / 1e9;
    let (path, size) = (paint.with(BOLD, text::path(path)), text::size(tape.size()));
    writeln!(out, "{path}: {work} in {seconds:.3} s; {size}, {state}")?;
    if !facts.command.is_empty() {
        let ending = facts.ending.map_or(String::new(), |ending| format!(", which {ending}"));
        let options: String = options(tape).iter().map(|option| format!(" {option}")).collect();
        let (recorder, command) = (text::escape(&facts.recorder), text::command(&facts.command));
        writeln!(out, "Recorded by {recorder}{options} from {command}{ending}")?;
    }
    if tape.recovered() {
        writeln!(
            out,
            "Part of it is still in the recording's folder; `gputape pack` makes one file of it."
        )?;
    }
    if info.stalled_ns != 0 {
        let seconds = info.stalled_ns as f64 / 1e9;
        writeln!(out, "The program waited {seconds:.3} s in all for its records to be written.")?;
    }
    Ok(())
}

fn missing_rows(info: &Info) -> Vec<String> {
    info.problems.iter().cloned().chain(info.limits.iter().map(Limit::to_string)).collect()
}

fn unfinished_rows(info: &Info, paint: Paint) -> Vec<String> {
    let row = |Unfinished { index, origin, line }: &Unfinished| {
        format!("call {index}, thread {}: {}", origin.tid, lines::unfinished(line, paint))
    };
    info.unfinished.iter().map(row).collect()
}

fn device_rows(info: &Info) -> Vec<String> {
    let row = |device: &Device| {
        let unused = if device.used { "" } else { ", not used" };
        format!("{}: {}{unused}", device.object.name, title(device))
    };
    let raw = info.drivers.devices.iter().map(|(driver, name)| format!("{driver}: {name}"));
    info.devices().into_iter().map(row).chain(raw).collect()
}

fn kernel_rows(info: &Info) -> Vec<String> {
    let mut kernels = info.opencl.kernels();
    kernels.sort_by_key(|kernel| Reverse(kernel.launches));
    kernels.iter().map(|kernel| format!("{:>8}  {}", kernel.launches, kernel.label)).collect()
}

fn memory_rows(info: &Info) -> Vec<String> {
    let memory = &info.opencl.memory;
    if memory.objects == 0 {
        return Vec::new();
    }
    let [allocated, peak, uploaded, read_back] =
        [memory.allocated, memory.peak, memory.uploaded, memory.read_back].map(text::size);
    let objects = text::count(memory.objects, "object");
    let results = text::count(memory.results, "result");
    vec![
        format!("{objects} of {allocated} in all, and at most {peak} at once"),
        format!("{uploaded} uploaded; {read_back} read back in {results}"),
    ]
}

fn error_rows(info: &Info) -> Vec<String> {
    let rows = info.opencl.errors.iter().map(|((name, status), (count, call))| {
        format!("{count:>8}  {name} = {status}, first at call {call}")
    });
    rows.collect()
}

fn failed_build_rows(info: &Info) -> Vec<String> {
    let builds = info.opencl.failed_builds.iter();
    builds.map(|(call, log)| format!("call {call}{}", lines::build_log(log))).collect()
}

fn gpu_memory_rows(info: &Info) -> Vec<String> {
    let drivers = &info.drivers;
    let [allocated, peak, inputs, results] =
        [drivers.allocated, drivers.peak, drivers.inputs, drivers.results].map(text::size);
    let objects = text::count(drivers.objects, "object");
    let rows = [
        format!("{objects} of {allocated} in all, and at most {peak} at once"),
        format!("{inputs} of pages written by the CPU, and {results} by the GPU"),
    ];
    rows.into_iter().filter(|_| drivers.objects != 0).collect()
}

fn process_row(process: &Process) -> String {
    let calls = text::count(process.calls, "call");
    let threads = text::count(process.threads.len() as u64, "thread");
    format!("{}: {} ({calls} on {threads})", process.pid, text::command(&process.command))
}

/// A model's ports and state, as `info` has them.
pub fn model_text(manifest: &Manifest) -> String {
    let sections = ["Inputs", "Outputs", "State and weights"].into_iter().zip(model_rows(manifest));
    let section = |(title, rows): (&str, Vec<String>)| {
        format!("{}\n  {}", Paint::stdout().with(BOLD, title), rows.join("\n  "))
    };
    Vec::from_iter(sections.filter(|it| !it.1.is_empty()).map(section)).join("\n")
}

fn model_rows(manifest: &Manifest) -> [Vec<String>; 3] {
    let Manifest { inputs, outputs, state, weight_bytes, .. } = manifest;
    let row = |port: &model::Port| {
        format!("{}  {}, from {}", port.name, model::describe(port), text::escape(&port.origin))
    };
    let state = state
        .iter()
        .map(|it| format!("{} of state, from {}", text::size(it.bytes), text::escape(&it.origin)));
    let weights = format!("{} of weights", text::size(*weight_bytes));
    let [inputs, outputs] = [inputs, outputs].map(|all| all.iter().map(row).collect());
    [inputs, outputs, [weights].into_iter().chain(state).collect()]
}

fn port_rows(ports: &[Port], verb: &str) -> Vec<String> {
    ports.iter().enumerate().map(|(index, port)| port_row(port, index, verb)).collect()
}

/// `verb` joins it to its kernel.
fn port_row(port: &Port, index: usize, verb: &str) -> String {
    let size = match port.element.filter(|element| port.size.is_multiple_of(element.size as u64)) {
        Some(element) => format!("{}[{}]", element.name(), port.size / element.size as u64),
        None => text::count(port.size, "byte"),
    };
    let call = port.call.map_or(String::new(), |call| format!(" at call {call}"));
    let kernel = port.kernel.as_ref().map_or(String::new(), |(kernel, parameter)| match parameter
        .as_str()
    {
        "" => format!(", {verb} {kernel}"),
        _ => format!(", {verb} {kernel} ({parameter})"),
    });
    format!("{index:>4}  {size} in {}{call}{kernel}", port.object)
}

fn leak_row(leak: &Leak) -> String {
    let references = text::count(leak.references.into(), "reference");
    format!("{} from call {}, with {references}", leak.object, leak.call)
}
