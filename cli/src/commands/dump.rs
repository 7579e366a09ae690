//! `gputape dump`: prints a tape, one call a line.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use gputape_backend_opencl::model::Event;
use gputape_core::schema::Kind;
use gputape_ioctl::host::Decoded;
use gputape_tape::{Line, Origin, Record, Shown, Tape, text};
use serde_json::{Value, json};

use crate::backends::Readers;
use crate::filter::Filter;
use crate::lines::{self, AnyCall};
use crate::reading;
use crate::terminal::{self, DIM, Paint, Progress};

/// Print a tape, one call a line
///
/// The columns are the call's number, its start and its duration in seconds, and its thread. A call
/// that was made inside another, such as an ioctl within an OpenCL call, is set in.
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
    filter: Filter,
}

/// Gives the lines of a call's command streams to a printer.
type Disassemble<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Decoded));

/// Where a line stands in the recording.
struct Place<'a> {
    /// `None` for a note.
    index: Option<u64>,
    origin: Origin,
    depth: usize,
    entry: &'a Record,
    exit: Option<&'a Record>,
}

pub fn run(args: Args) -> Result<u8> {
    let tape = reading::open(&args.file)?;
    let mut kernel =
        args.disasm.then(|| Readers::new(args.registers.as_deref(), true)).transpose()?;
    let mut has_streams = false;
    let (mut out, paint, filter) = (terminal::stdout(), Paint::stdout(), &args.filter);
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
    // On a terminal, or in a pager, the lines themselves show the progress.
    let to_file = std::fs::metadata("/proc/self/fd/1").is_ok_and(|out| out.is_file())
        && !io::stdout().is_terminal();
    let mut next_index = 0;
    let timeline = match &filter.range {
        Some(calls) if !args.disasm => reading::way_to(&tape, calls)?,
        _ => tape.timeline(),
    };
    reading::walk_along(
        &tape,
        timeline,
        to_file.then(|| Progress::new("dumping")),
        |model, event| {
            let (schema, contents) = (&tape.schema, tape.contents());
            if let Some(kernel) = &mut kernel {
                kernel.see(&event, contents);
            }
            let note = match &event {
                Event::Enter(_) | Event::OtherEnter(..) => None,
                Event::Note(origin, record) | Event::Described(origin, record, _) => {
                    Some((*origin, record))
                }
                Event::Callback(callback) => Some((callback.origin, &callback.entry)),
                _ => return Ok(true),
            };
            if let Some((origin, record)) = note {
                // Another tracer's notes are what it came to say.
                if (args.notes || record.kind.id >= Kind::FIRST_USER_ID)
                    && filter.admits(next_index, origin, record)
                {
                    let line = model.view(schema, contents, origin.process, None, |viewer| {
                        viewer.line(record, None)
                    });
                    if filter.admits_line(&line) {
                        print(
                            Place { index: None, origin, depth: 0, entry: record, exit: None },
                            &line,
                            &mut |_| (),
                        )?;
                    }
                }
            } else if let Some(call) = AnyCall::of(&event) {
                next_index = call.index + 1;
                if let Some(line) = call.chosen(filter, model, schema, contents) {
                    let raw = call.raw;
                    print(
                        Place {
                            index: Some(call.index),
                            origin: raw.origin,
                            depth: raw.depth,
                            entry: &raw.entry,
                            exit: raw.exit(),
                        },
                        &line,
                        &mut |out| {
                            has_streams |= kernel
                                .as_mut()
                                .is_some_and(|kernel| kernel.disassemble(raw, contents, out));
                        },
                    )?;
                }
            }
            Ok(!filter.is_past(next_index))
        },
    )
    .and_then(|_| Ok(out.flush()?))
    .context("cannot write the dump")?;
    if args.disasm && !has_streams {
        terminal::remark("none of these calls submits a command stream, so --disasm adds nothing");
    }
    reading::warn_of_problems(&tape, &args.file);
    Ok(0)
}

/// When it started and how long it took, in nanoseconds.
fn times(tape: &Tape, place: &Place) -> (u64, Option<u64>) {
    let start = tape.facts.nanoseconds(place.entry.stamp.time);
    (start, place.exit.map(|exit| tape.facts.nanoseconds(exit.stamp.time).saturating_sub(start)))
}

fn write_text(
    out: &mut impl Write,
    tape: &Tape,
    place: &Place,
    line: &Line,
    paint: Paint,
) -> io::Result<()> {
    let (start, duration) = times(tape, place);
    let seconds = |nanoseconds: u64| {
        format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds / 1000 % 1_000_000)
    };
    let index = place.index.map_or("-".into(), |index| index.to_string());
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
        indent = place.depth.min(32)
    )?;
    match place.index {
        Some(_) => writeln!(out, "{}", lines::finished(line, paint)),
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
    let (start, duration) = times(tape, place);
    let mut value = json!({
        "index": place.index,
        "name": line.name,
        "pid": place.origin.pid,
        "tid": place.origin.tid,
        "args": lines::args_json(&line.args),
        "result": line.result.as_ref().map(Shown::to_json),
        "status": line.status,
        "time_ns": start,
        "duration_ns": duration,
        "depth": place.depth,
    });
    if !line.kernels.is_empty() {
        value["kernels"] = line.kernels.iter().map(|name| &**name).collect();
    }
    if !line.log.is_empty() {
        value["build_log"] = String::from_utf8_lossy(&line.log).into();
    }
    value
}
