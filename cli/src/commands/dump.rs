//! `gputape dump`: prints a tape, one call a line.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use gputape_host::filter::Filter;
use gputape_host::readers::Readers;
use gputape_host::{Call, Event, lines};
use gputape_ioctl::host::Decoded;
use gputape_tape::{Line, Origin, Record, Shown, Tape, text};
use serde_json::{Value, json};

use crate::terminal::{self, DIM, Paint, Progress};
use crate::{filter, reading};

/// Print a tape, one call a line
///
/// The columns are the call's number, its start and its duration in seconds, and its thread. A call
/// that was made inside another, such as an ioctl within an OpenCL call, is set in. A launch or a
/// submission ends with its own number, which other commands know it by.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape dump run.tape
  gputape dump run.tape --kernel 'Xaxpy*' --range 100..200
  gputape dump run.tape --json | jq -r .name")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    /// Decode command streams, if the tape has any
    #[arg(long)]
    disasm: bool,
    /// With --disasm, take more Adreno register names from Mesa's XML files in this folder
    #[arg(long, value_name = "DIR", requires = "disasm")]
    registers: Option<PathBuf>,
    /// Also print the recorder's own notes: results, snapshots, headers, callbacks
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    filter: filter::Args,
}

const CANNOT_WRITE: &str = "cannot write the dump";

/// Gives the lines of a call's command streams to a printer.
type Disassemble<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Decoded));

/// Where a line stands in the recording.
struct Place<'a> {
    /// `None` for a note.
    call: Option<&'a Call>,
    origin: Origin,
    entry: &'a Record,
}

impl Place<'_> {
    fn depth(&self) -> usize {
        self.call.map_or(0, |call| call.raw.depth)
    }

    /// When it started and how long it took, in nanoseconds.
    fn times(&self, tape: &Tape) -> (u64, Option<u64>) {
        let start = tape.facts.nanoseconds(self.entry.stamp.time);
        let exit = self.call.and_then(|call| call.raw.exit());
        (start, exit.map(|exit| tape.facts.nanoseconds(exit.stamp.time).saturating_sub(start)))
    }
}

pub fn run(args: Args) -> Result<u8> {
    let (tape, filter) = (reading::open(&args.file)?, Filter::from(args.filter));
    let mut readers = args.disasm.then(Readers::with_contents);
    if let Some((readers, folder)) = readers.as_mut().zip(args.registers.as_deref()) {
        readers.learn_registers(folder).map_err(anyhow::Error::from_boxed)?;
    }
    let (mut out, paint) = (terminal::stdout(), Paint::stdout());
    let mut print = |place: Place, line: &Line, disassemble: Disassemble| {
        if args.json {
            return write_json(&mut out, to_json(&tape, &place, line), disassemble);
        }
        let mut written = write_text(&mut out, &tape, &place, line, paint);
        disassemble(&mut |decoded| {
            if written.is_ok() {
                written = writeln!(out, "{}", lines::decoded(&decoded, paint));
            }
        });
        written
    };
    let mut walk = match &filter.calls {
        Some(calls) if !args.disasm => gputape_host::walk_to(&tape, calls),
        _ => gputape_host::walk(&tape),
    };
    // On a terminal, or in a pager, the lines themselves show the progress.
    if std::fs::metadata("/proc/self/fd/1").is_ok_and(|out| out.is_file()) {
        walk = walk.reporting(Progress::new("dumping").listener());
    }
    let (mut next_index, mut has_streams) = (0, false);
    while !filter.is_past(next_index)
        && let Some(event) = walk.next()
    {
        readers.iter_mut().for_each(|readers| readers.see(&event, tape.contents()));
        let (call, origin, entry) = match &event {
            Event::Enter(call) => (Some(call), call.raw.origin, &call.raw.entry),
            // Another tracer's notes are what it came to say.
            Event::Note(note) if args.notes || note.is_from_another_tracer() => {
                (None, note.origin, &note.record)
            }
            Event::Callback(callback) if args.notes => (None, callback.origin, &callback.entry),
            _ => continue,
        };
        let line = match call {
            Some(call) => filter.call(call, walk.names()),
            None => filter.record(next_index, origin, entry, walk.names()),
        };
        next_index = call.map_or(next_index, |call| call.index + 1);
        let Some(line) = line else { continue };
        print(Place { call, origin, entry }, &line, &mut |out| {
            if let Some((readers, call)) = readers.as_mut().zip(call) {
                has_streams |= readers.disassemble(call, tape.contents(), out);
            }
        })
        .context(CANNOT_WRITE)?;
    }
    drop(walk);
    out.flush().context(CANNOT_WRITE)?;
    readers.iter().flat_map(|readers| &readers.remarks).for_each(terminal::warn);
    if args.disasm && !has_streams {
        terminal::remark("none of these calls submits a command stream, so --disasm adds nothing");
    }
    reading::warn_of_problems(&tape, &args.file);
    Ok(0)
}

fn write_text(
    out: &mut impl Write,
    tape: &Tape,
    place: &Place,
    line: &Line,
    paint: Paint,
) -> io::Result<()> {
    let (start, duration) = place.times(tape);
    let seconds = |nanoseconds: u64| {
        format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds / 1000 % 1_000_000)
    };
    let index = place.call.map_or("-".into(), |call| call.index.to_string());
    let columns = format_args!(
        "{:>10} {:>9} {:>7}",
        seconds(start),
        duration.map_or("-".into(), seconds),
        place.origin.tid
    );
    write!(
        out,
        "{index:<6} {} {:indent$}",
        paint.with(DIM, columns),
        "",
        indent = place.depth().min(32)
    )?;
    match place.call {
        Some(call) => {
            writeln!(out, "{}{}", lines::finished(line, paint), lines::numbers(call, paint))
        }
        None => writeln!(out, "{}", lines::call(line, paint)),
    }
}

/// A call's object, with a `commands` list that is written as it is decoded.
fn write_json(out: &mut impl Write, call: Value, disassemble: Disassemble) -> io::Result<()> {
    let call = text::json(call.to_string());
    let mut written = out.write_all(&call.as_bytes()[..call.len() - 1]);
    let mut separator = ",\"commands\":[";
    disassemble(&mut |Decoded { depth, address, name, fields, problem }| {
        let fields = Shown::Struct(fields).to_json();
        let command = json!({ "depth": depth, "address": address, "name": name, "fields": fields, "problem": problem });
        if written.is_ok() {
            written = write!(
                out,
                "{}{}",
                std::mem::replace(&mut separator, ","),
                text::json(command.to_string())
            );
        }
    });
    written.and_then(|()| writeln!(out, "{}}}", if separator == "," { "]" } else { "" }))
}

fn to_json(tape: &Tape, place: &Place, line: &Line) -> Value {
    let (start, duration) = place.times(tape);
    let launches = place.call.map_or(0..0, |call| call.launches.clone());
    let mut value = json!({
        "index": place.call.map(|call| call.index),
        "launch": (!launches.is_empty()).then_some(launches.start),
        "name": line.name,
        "pid": place.origin.pid,
        "tid": place.origin.tid,
        "args": lines::args_json(&line.args),
        "result": line.result.as_ref().map(Shown::to_json),
        "status": line.status,
        "time_ns": start,
        "duration_ns": duration,
        "depth": place.depth(),
    });
    if launches.end - launches.start > 1 {
        value["launches"] = launches.collect();
    }
    if !line.kernels.is_empty() {
        value["kernels"] = line.kernels.iter().map(|name| &**name).collect();
    }
    if !line.log.is_empty() {
        value["build_log"] = String::from_utf8_lossy(&line.log).into();
    }
    value
}
