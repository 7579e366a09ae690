use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::replay::{
    self, Cause, Difference, Options, Outcome, Report, Tolerance,
};
use gputape_core::builtin;
use gputape_tape::{Tape, text};
use serde_json::{Value, json};

use crate::supervisor::{self, Position};
use crate::terminal::{self, BAD, GOOD, Paint, WARNING};
use crate::{FAILED, lines, reading};

/// The status when something differs.
const DIFFERS: u8 = 1;

/// The text lists no more differences than this.
const MAX_SHOWN: usize = 20;

/// Run a tape again, without the program, and check its results
///
/// Everything that the program read back is compared, and so is each call's status. A result that
/// differs is tried again with fresh memory filled in other ways: one that then changes is reported
/// as unstable, and does not fail the run.
///
/// A replay runs the kernels on the tape, so replay only tapes that you would run as programs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape replay run.tape
  gputape replay run.tape --device nvidia --tolerance rel=1e-5,ulp=4

Exit status: 0 nothing differs, 1 something does or the driver crashed, 2 it could not be replayed.")]
pub struct Args {
    /// A tape, or the folder of a recording that was cut short
    file: PathBuf,
    /// An index from `gputape devices`, or part of a name [default: the most like the recorded one]
    #[arg(short, long, value_name = "D")]
    device: Option<String>,
    /// Accept halves, floats and doubles within any of abs=X, rel=X, ulp=N; needs a --keep-results tape
    ///
    /// A result's type is that of the kernel argument or image that it came from. Add
    /// type=half|float|double to take every other result as that type.
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Give up, with status 1, on a call that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("write a number of seconds".into())
}

pub fn run(args: Args) -> Result<u8> {
    let tape = reading::open(&args.file)?;
    if let Some(file) = std::env::var_os(supervisor::PASS_VARIABLE) {
        return later_pass(&args, &tape, file.as_ref());
    }
    let scratch = tempfile::Builder::new()
        .prefix("gputape-")
        .tempdir()
        .or_else(|_| tempfile::tempdir_in("/dev/shm"));
    let scratch = scratch.context("cannot make a temporary folder; set TMPDIR")?;
    let paint = Paint::stdout();
    let outcome = supervisor::run(args.timeout, scratch.path(), |progress| {
        let options = Options {
            device: args.device.as_deref(),
            tolerance: args.tolerance,
            scratch: scratch.path(),
        };
        let said = match replay::replay(&tape, &options, progress) {
            Ok(report) => conclude(&args, &tape, &report, paint),
            Err(refusal) => {
                json!({ "error": ([refusal.to_string()].into_iter().chain(tape.problems()).collect::<Vec<_>>().join("; ")) })
            }
        };
        said.to_string().into_bytes()
    })?;
    if let Some(signal) = supervisor::interruption() {
        return Ok(128 + signal);
    }
    let said = match outcome {
        supervisor::Outcome::Finished(said) => serde_json::from_slice(&said)?,
        supervisor::Outcome::Crashed(ending, position) => {
            stopped(&args, &format!("the replay {ending}"), &position, paint)
        }
        supervisor::Outcome::TimedOut(position) => {
            stopped(&args, "the replay ran out of time", &position, paint)
        }
    };
    if let Some(error) = said["error"].as_str() {
        bail!("cannot replay {}: {error}", text::path(&args.file));
    }
    said["remarks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .for_each(terminal::warn);
    // A reader that has gone does not change whether the replay differed.
    match writeln!(std::io::stdout(), "{}", said["out"].as_str().unwrap_or_default()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the report")
        }
        _ => Ok(said["status"].as_u64().map_or(FAILED, |status| status as u8)),
    }
}

/// Replaces the request in `file` with its answer.
fn later_pass(args: &Args, tape: &Tape, file: &Path) -> Result<u8> {
    // SAFETY: no memory is passed. This process has no use once the one that asked has gone.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    let (request, scratch) = (std::fs::read(file)?, file.parent().unwrap_or(file));
    let options = Options { device: args.device.as_deref(), tolerance: None, scratch };
    match supervisor::run(args.timeout, scratch, |progress| {
        replay::later_pass(tape, &options, request, progress).unwrap_or_default()
    })? {
        supervisor::Outcome::Finished(answer) => Ok(std::fs::write(file, answer).map(|()| 0)?),
        _ => Ok(FAILED),
    }
}

/// What to print, what to remark and how to exit, which the worker hands to its supervisor.
fn conclude(args: &Args, tape: &Tape, report: &Report, paint: Paint) -> Value {
    let mut remarks: Vec<_> = tape
        .problems()
        .iter()
        .map(|problem| format!("the tape is incomplete: {problem}"))
        .collect();
    remarks.extend(report.limits.iter().map(ToString::to_string));
    remarks.extend(report.remarks.iter().cloned());
    if report
        .differences
        .iter()
        .any(|item| matches!(item.outcome, Outcome::Unstable(Cause::Uninitialised)))
        && tape.facts.options & builtin::KEEP_RESULTS == 0
    {
        remarks.push("an uninitialised byte leaves its whole 64 KiB block unchecked; record with --keep-results to check the rest of it".into());
    }
    if tape.facts.options & builtin::CALLS_ONLY != 0 {
        remarks.push("the tape was recorded with --calls-only, so kernels ran on zeros and no result was checked".into());
    }
    let out = if args.json {
        text::json(format!("{:#}", to_json(report, &remarks)))
    } else {
        to_text(report, paint)
    };
    let status = if report.differs() {
        DIFFERS
    } else if tape.is_damaged() || report.launches_left_out != 0 {
        FAILED
    } else {
        0
    };
    json!({ "out": out, "remarks": remarks, "status": status })
}

fn stopped(args: &Args, what: &str, position: &Position, paint: Paint) -> Value {
    let stopped = json!({ "reason": what, "call": position.call, "name": position.name, "kernel": position.kernel });
    let out = match args.json {
        true => text::json(format!(
            "{:#}",
            json!({ "launches": position.launches, "submissions": 0, "checks": null, "stopped": stopped })
        )),
        false => format!("{} in {position}", paint.with(BAD, what)),
    };
    json!({ "out": out, "status": DIFFERS })
}

fn to_json(report: &Report, remarks: &[String]) -> Value {
    let difference = |difference: &Difference| {
        let kernel = difference.writer.as_ref().and_then(|writer| writer.kernel.as_ref());
        let mut value = json!({
            "call": difference.call,
            "name": difference.name,
            "object": difference.object.map(|name| name.to_string()),
            "kernel": kernel.map(|kernel| &*kernel.0),
            "launch": kernel.map(|kernel| kernel.1),
            "written_by": difference.writer.as_ref().map(|writer| writer.call),
        });
        let details = match &difference.outcome {
            Outcome::Status { recorded, replayed, log } => {
                json!({ "kind": "status", "recorded": recorded.to_json(), "replayed": replayed.to_json(), "build_log": String::from_utf8_lossy(log) })
            }
            Outcome::Unstable(cause) => {
                json!({ "kind": match cause { Cause::Race => "race", Cause::Uninitialised => "uninitialised", Cause::Shared => "shared" } })
            }
            Outcome::Differs(mismatch) => match &mismatch.values {
                None => {
                    json!({ "kind": "memory", "size": mismatch.size, "block": [mismatch.place.start, mismatch.place.end] })
                }
                Some((recorded, replayed, count)) => json!({
                    "kind": "memory", "size": mismatch.size, "offset": mismatch.place.start,
                    "recorded": recorded.to_json(), "replayed": replayed.to_json(), "count": count,
                }),
            },
        };
        details
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, detail)| value[key] = detail.clone());
        value
    };
    let listed = |unstable| {
        report
            .differences
            .iter()
            .filter(|item| matches!(item.outcome, Outcome::Unstable(_)) == unstable)
            .map(difference)
            .collect::<Value>()
    };
    json!({
        "devices": report.devices,
        "calls": report.calls,
        "launches": report.launches,
        "submissions": 0,
        "checks": { "match": report.matched, "differ": report.differed, "unstable": report.unstable },
        "within_tolerance": report.within_tolerance,
        "statuses_differ": report.statuses,
        "differences": listed(false),
        "unstable": listed(true),
        "unreplayable": report.limits.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "remarks": remarks,
    })
}

fn to_text(report: &Report, paint: Paint) -> String {
    let mut out = String::new();
    // What fails the run comes first, so that it is never among those left out.
    let mut differences: Vec<_> = report.differences.iter().collect();
    differences.sort_by_key(|difference| matches!(difference.outcome, Outcome::Unstable(_)));
    for difference in differences.iter().take(MAX_SHOWN) {
        let _ = writeln!(out, "{}", describe(difference, paint));
    }
    if let Some(more @ 1..) =
        (report.differed + report.unstable + report.statuses).checked_sub(MAX_SHOWN as u64)
    {
        let _ = writeln!(out, "... and {more} more (see --json)");
    }
    let shown = |style, count: u64, what: &str| {
        if count == 0 {
            format!("0 {what}")
        } else {
            paint.with(style, format_args!("{count} {what}")).to_string()
        }
    };
    let tolerated = if report.within_tolerance == 0 {
        String::new()
    } else {
        format!(" ({} within the tolerance)", report.within_tolerance)
    };
    let _ = write!(
        out,
        "Replayed {} and {}. Results: {}{tolerated}, {}, {}.",
        text::count(report.calls, "call"),
        text::count(report.launches, "launch"),
        shown(GOOD, report.matched, "matched"),
        shown(BAD, report.differed, "differed"),
        shown(WARNING, report.unstable, "unstable"),
    );
    if report.statuses != 0 {
        let _ = write!(
            out,
            " {}",
            paint.with(
                BAD,
                format_args!("{} had another status.", text::count(report.statuses, "call"))
            )
        );
    }
    out
}

fn describe(difference: &Difference, paint: Paint) -> String {
    let object = difference.object.map_or(String::new(), |object| format!(" of {object}"));
    let call = format!("call {}, {}{object}", difference.call, difference.name);
    let kernel = difference.writer.as_ref().and_then(|writer| writer.kernel.as_ref());
    let writer = match (&difference.writer, kernel) {
        (Some(writer), Some((kernel, launch)))
            if writer.name.contains("Copy") || writer.name.contains("Memcpy") =>
        {
            format!(
                "last written by kernel {kernel} (launch {launch}), through {} (call {})",
                writer.name, writer.call
            )
        }
        (Some(writer), Some((kernel, launch))) => {
            format!("last written by kernel {kernel} (launch {launch}, call {})", writer.call)
        }
        (Some(writer), None) => format!("last written by {} (call {})", writer.name, writer.call),
        (None, _) => "no kernel could have written it".into(),
    };
    match &difference.outcome {
        Outcome::Status { recorded, replayed, log } => {
            let kernel = kernel.map_or(String::new(), |kernel| format!("; kernel {}", kernel.0));
            format!(
                "{} {call}: recorded {recorded}, replayed {replayed}{kernel}{}",
                paint.with(BAD, "DIFFERS"),
                lines::build_log(log)
            )
        }
        Outcome::Unstable(Cause::Race) => format!(
            "{} {call}: it changes from one replay to the next, as in a race; {writer}",
            paint.with(WARNING, "unstable")
        ),
        Outcome::Unstable(Cause::Uninitialised) => format!(
            "{} {call}: it depends on memory that was never initialised; {writer}",
            paint.with(WARNING, "unstable")
        ),
        Outcome::Unstable(Cause::Shared) => format!(
            "{} {call}: part of it changed on the tape while a kernel could write it, and not in the replay, so either the program wrote there or this device failed to; {writer}",
            paint.with(WARNING, "unstable")
        ),
        Outcome::Differs(mismatch) => {
            let place = match &mismatch.values {
                Some((recorded, replayed, count)) => {
                    format!(
                        "at offset {} of {}, recorded {recorded}, replayed {replayed} ({} in all)",
                        mismatch.place.start,
                        mismatch.size,
                        text::count(*count, "value")
                    )
                }
                None => format!(
                    "within bytes {}..{} of {} (record with --keep-results to see values)",
                    mismatch.place.start, mismatch.place.end, mismatch.size
                ),
            };
            format!("{} {call}: {place}; {writer}", paint.with(BAD, "DIFFERS"))
        }
    }
}
