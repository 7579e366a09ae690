//! What `info` prints as text: a few lines on the whole tape, and then a section for each topic.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use gputape_backend_opencl::summary::{Device, Leak};
use gputape_tape::{Limit, Tape, text};

use super::{Info, Process, Unfinished, options, title};
use crate::lines;
use crate::ports::Port;
use crate::terminal::{BAD, BOLD, GOOD, Paint, WARNING};

/// A section of the text shows no more rows than this. JSON has them all.
const MAX_ROWS: usize = 20;

impl Info {
    pub fn write_text(&self, out: &mut impl Write, tape: &Tape, path: &Path) -> io::Result<()> {
        let paint = Paint::stdout();
        self.write_heading(out, tape, path, paint)?;
        let sections = [
            (BAD, "Missing, or not replayable", self.missing_rows()),
            (BAD, "Unfinished calls", self.unfinished_rows(paint)),
            (BOLD, "Processes", self.processes.values().map(process_row).collect()),
            (BOLD, "Devices", self.device_rows()),
            (BOLD, "Kernels, by launches", self.kernel_rows()),
            (BOLD, "Memory", self.memory_rows()),
            (BOLD, "GPU memory", self.kernel.memory_rows()),
            (BOLD, "Inputs", port_rows(&self.ports.inputs, "for")),
            (BOLD, "Outputs", port_rows(&self.ports.outputs, "from")),
            (WARNING, "Errors", self.error_rows()),
            (WARNING, "Failed builds", self.failed_build_rows()),
            (WARNING, "Never released", self.leaks.iter().map(leak_row).collect()),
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
        &self,
        out: &mut impl Write,
        tape: &Tape,
        path: &Path,
        paint: Paint,
    ) -> io::Result<()> {
        let facts = &tape.facts;
        let state = if self.is_complete() {
            paint.with(GOOD, "complete")
        } else {
            paint.with(BAD, "incomplete")
        };
        let work = lines::work(self.calls, self.opencl.launches, self.kernel.submissions);
        let seconds = self.duration_ns(tape) as f64 / 1e9;
        let (path, size) = (paint.with(BOLD, text::path(path)), text::size(tape.size()));
        writeln!(out, "{path}: {work} in {seconds:.3} s; {size}, {state}")?;
        if !facts.command.is_empty() {
            let ending = facts.ending.map_or(String::new(), |ending| format!(", which {ending}"));
            let options: String = options(tape).iter().map(|option| format!(" {option}")).collect();
            let (recorder, command) =
                (text::escape(&facts.recorder), text::command(&facts.command));
            writeln!(out, "Recorded by {recorder}{options} from {command}{ending}")?;
        }
        if tape.recovered() {
            writeln!(
                out,
                "Part of it is still in the recording's folder; `gputape pack` makes one file of it."
            )?;
        }
        if self.stalled_ns != 0 {
            let seconds = self.stalled_ns as f64 / 1e9;
            writeln!(
                out,
                "The program waited {seconds:.3} s in all for its records to be written."
            )?;
        }
        Ok(())
    }

    fn missing_rows(&self) -> Vec<String> {
        self.problems.iter().cloned().chain(self.limits.iter().map(Limit::to_string)).collect()
    }

    fn unfinished_rows(&self, paint: Paint) -> Vec<String> {
        let row = |Unfinished { index, origin, line }: &Unfinished| {
            format!("call {index}, thread {}: {}", origin.tid, lines::unfinished(line, paint))
        };
        self.unfinished.iter().map(row).collect()
    }

    fn device_rows(&self) -> Vec<String> {
        let row = |device: &Device| {
            let unused = if device.used { "" } else { ", not used" };
            format!("{}: {}{unused}", device.object.name, title(device))
        };
        let raw = self.kernel.devices.iter().map(|(driver, name)| format!("{driver}: {name}"));
        self.devices().into_iter().map(row).chain(raw).collect()
    }

    fn kernel_rows(&self) -> Vec<String> {
        let mut kernels: Vec<_> = self.opencl.kernels.iter().collect();
        kernels.sort_by_key(|&(_, launches)| Reverse(launches));
        kernels.iter().map(|(name, launches)| format!("{launches:>8}  {name}")).collect()
    }

    fn memory_rows(&self) -> Vec<String> {
        let memory = &self.opencl.memory;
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

    fn error_rows(&self) -> Vec<String> {
        let rows = self.opencl.errors.iter().map(|((name, status), (count, call))| {
            format!("{count:>8}  {name} = {status}, first at call {call}")
        });
        rows.collect()
    }

    fn failed_build_rows(&self) -> Vec<String> {
        let builds = self.opencl.failed_builds.iter();
        builds.map(|(call, log)| format!("call {call}{}", lines::build_log(log))).collect()
    }
}

fn process_row(process: &Process) -> String {
    let calls = text::count(process.calls, "call");
    let threads = text::count(process.threads.len() as u64, "thread");
    format!("{}: {} ({calls} on {threads})", process.pid, text::command(&process.command))
}

fn port_rows(ports: &[Port], verb: &str) -> Vec<String> {
    ports.iter().enumerate().map(|(index, port)| crate::ports::to_text(port, index, verb)).collect()
}

fn leak_row(leak: &Leak) -> String {
    let references = text::count(leak.references.into(), "reference");
    format!("{} from call {}, with {references}", leak.object, leak.call)
}
