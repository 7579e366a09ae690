//! Replays a tape's ioctls on the raw device, and words the report.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gputape_backend_opencl::api::schema::CALLBACK;
use gputape_kernel::host::replay::{
    self, Cause, Difference, Options, Part, Report, Resident, Status, Stop, Survey, Wait,
};
use gputape_kernel::{host, kinds};
use gputape_tape::{Tape, text};
use serde_json::{Value, json};

use super::elsewhere::Pass;
use super::supervisor::{self, Stopped};
use super::verdict::{DIFFERS, MAX_SHOWN, Spread, Totals};
use super::{Request, Verdict};
use crate::ports::Ports;
use crate::terminal::{self, BAD, Paint, WARNING};
use crate::{FAILED, backends, lines};

/// How long a wait may take when `--timeout` does not say.
const WAIT_LIMIT: Duration = Duration::from_secs(10);

pub fn run(tape: &Tape, request: &Request) -> Result<Verdict> {
    let survey = survey(tape);
    let refusal = match () {
        _ if survey.parts.is_empty() => "the tape has no calls to a KGSL or i915 device",
        _ if !request.edits.is_empty() => "only the kernels of OpenCL calls can be edited",
        _ if request.tolerance.is_some() => {
            "--tolerance needs the types that only OpenCL calls give"
        }
        _ if !tape.facts.has_contents() && survey.submissions() != 0 => {
            "it has no memory contents, so its command buffers are missing; record without --calls-only, or for i915 use --nop"
        }
        _ => "",
    };
    if !refusal.is_empty() {
        return Ok(Verdict::refused(tape, refusal));
    }
    let mut report = Report::default();
    if request.has_ports() {
        let pid = std::process::id();
        match supervisor::run(request, &tape.schema, |_| with_ports(tape, request, pid))? {
            Ok(Ok(played)) => report = played,
            Ok(Err(cause)) => return Ok(Verdict::refused(tape, cause)),
            Err(stopped) => return Ok(Verdict::stopped(&stopped, request.paint)),
        }
    }
    for part in survey.parts.iter().filter(|_| !request.has_ports()) {
        match (Job { tape, survey: &survey, part, request }).all_runs()? {
            Ok(more) => report.add_part(more),
            Err(stopped) => return Ok(Verdict::stopped(&stopped, request.paint)),
        }
        if let Some(Stop::Refused(cause)) = &report.stop {
            return Ok(Verdict::refused(tape, cause));
        }
    }
    report.devices.iter().for_each(|device| terminal::remark(format_args!("replayed on {device}")));
    let mut remarks = Verdict::remarks_on(tape, &survey.limits);
    remarks.extend(report.remarks.iter().cloned());
    let status = match () {
        _ if report.differs() => DIFFERS,
        _ if tape.is_damaged() => FAILED,
        _ => 0,
    };
    let (text, json) = (to_text(&report, request), to_json(&report, &survey));
    Ok(Verdict { status, text, json, remarks, error: None })
}

fn survey(tape: &Tape) -> Survey {
    Survey::of(tape, backends::KERNEL, |kind| kind.name != CALLBACK.name)
}

pub fn later_pass(tape: &Tape, request: &Request, pass: Pass, asked: &Path) -> Result<u8> {
    let survey = survey(tape);
    let part = survey.parts.get(pass.part).context("the tape has changed")?;
    let played = Job { tape, survey: &survey, part, request }.pass_here(pass.number, pass.runs)?;
    let Ok(report) = played else { return Ok(FAILED) };
    Ok(std::fs::write(asked, serde_json::to_vec(&report)?).map(|()| 0)?)
}

/// Replays the tape as it is, which makes its objects, and then runs it with the user's files.
fn with_ports(tape: &Tape, request: &Request, pid: u32) -> Result<Report, String> {
    let ports = Ports::of_objects(&host::Ports::of(tape));
    let inputs =
        request.inputs.iter().map(|input| input.read(&ports)).collect::<Result<Vec<_>, _>>()?;
    let files = request
        .outputs
        .iter()
        .map(|output| output.destination(&ports, pid))
        .collect::<Result<Vec<_>, _>>()?;
    let stopped = |stop| match stop {
        Stop::Refused(cause) => Err(cause),
        failed => Ok(Report { stop: Some(failed), ..Report::default() }),
    };
    let mut resident = match Resident::load(
        tape,
        backends::KERNEL,
        request.device,
        request.timeout.unwrap_or(WAIT_LIMIT),
    ) {
        Ok(resident) => resident,
        Err(stop) => return stopped(stop),
    };
    inputs.iter().try_for_each(|(index, bytes)| resident.set_input(*index, bytes))?;
    let once = resident.report.submissions;
    for _ in 0..request.runs.unwrap_or(1) {
        let start = Instant::now();
        if let Err(stop) = resident.run() {
            return stopped(stop);
        }
        resident.report.runs.push(start.elapsed().as_nanos() as u64);
        resident.report.submissions += once;
    }
    files
        .iter()
        .zip(request.outputs)
        .try_for_each(|(file, output)| file.write(resident.output(output.0).unwrap_or_default()))?;
    resident
        .report
        .remarks
        .insert("only a first run, on the recorded inputs, is checked against the tape".into());
    Ok(resident.report)
}

/// One part of a tape.
struct Job<'a> {
    tape: &'a Tape,
    survey: &'a Survey,
    part: &'a Part,
    request: &'a Request<'a>,
}

type Played = Result<Report, Stopped>;

impl Job<'_> {
    /// Loops within one process where that can be done, and else gives each run a new one.
    fn all_runs(&self) -> Result<Played> {
        let runs = self.request.runs.unwrap_or(1);
        if runs > 1 && self.part.can_loop {
            match self.checked(runs)? {
                Ok(Report { stop: Some(Stop::Refused(_)), .. }) => {}
                played => return Ok(played),
            }
        }
        let mut report = Report::default();
        for _ in 0..runs {
            match self.checked(1)? {
                Ok(more) => report.add_runs(more),
                stopped => return Ok(stopped),
            }
            if report.stop.is_some() || supervisor::interruption().is_some() {
                break;
            }
        }
        if runs > 1 {
            let why = "each run had a new process and waited after each submission, because the tape reuses addresses or leaves work running";
            report.remarks.insert(why.into());
        }
        Ok(Ok(report))
    }

    /// Plays it, and once more if that could show a difference to be unstable.
    fn checked(&self, runs: u64) -> Result<Played> {
        let mut played = self.pass(1, runs)?;
        if let Some(report) = played.as_mut().ok().filter(|report| report.has_suspects()) {
            self.pass(2, 1)?.iter().for_each(|second| report.compare(second));
        }
        Ok(played)
    }

    fn pass(&self, number: usize, runs: u64) -> Result<Played> {
        let played = self.pass_here(number, runs)?;
        let part = self.survey.parts.iter().position(|part| std::ptr::eq(part, self.part));
        let part = part.filter(|_| played.as_ref().is_ok_and(|report| report.was_crowded));
        Ok(part.and_then(|part| Pass { part, number, runs }.make(self.request)).map_or(played, Ok))
    }

    fn pass_here(&self, number: usize, runs: u64) -> Result<Played> {
        let Request { device, wait, timeout, .. } = *self.request;
        let limit = timeout.unwrap_or(WAIT_LIMIT);
        // The player's own limit comes first, because it can name the submission.
        let request = Request {
            timeout: Some(limit.saturating_mul(2).saturating_add(WAIT_LIMIT)),
            ..*self.request
        };
        supervisor::run(&request, &self.tape.schema, |reporter| {
            reporter.start(number, self.survey.calls);
            let (options, progress) =
                (Options { device, limit, runs, wait }, &mut |call, kind| reporter.at(call, kind));
            replay::play(self.tape, backends::KERNEL, self.survey, self.part, &options, progress)
        })
    }
}

/// The runs that count. The first of several also creates everything, with cold caches.
fn warm<T>(runs: &[T]) -> &[T] {
    &runs[usize::from(runs.len() > 1)..]
}

fn submission_spreads(report: &Report) -> Vec<Spread> {
    let runs = warm(&report.times);
    (0..)
        .map_while(|index| Spread::of(runs.iter().filter_map(|times| times.get(index).copied())))
        .collect()
}

fn result_name(result: i64) -> String {
    let named = kinds::ERRNO.values.iter().find(|(value, _)| *value == result);
    named.map_or(result.to_string(), |(_, name)| name.to_string())
}

fn to_json(report: &Report, survey: &Survey) -> Value {
    let difference = |item: &Difference| {
        let kind = match item.unstable {
            None => "memory",
            Some(Cause::Race) => "race",
            Some(Cause::Shared) => "shared",
        };
        let first = item.words.first();
        json!({
            "call": item.call, "name": item.name, "submission": item.submission, "run": item.run, "object": item.object, "kind": kind,
            "size": item.size, "offset": first.map(|word| word.offset), "recorded": first.map(|word| word.recorded),
            "replayed": first.map(|word| word.replayed), "count": item.count,
        })
    };
    let status = |item: &Status| json!({ "call": item.call, "name": item.name, "kind": "status", "recorded": result_name(item.recorded), "replayed": result_name(item.replayed) });
    let listed = |unstable| {
        report
            .differences
            .iter()
            .filter(move |item| item.unstable.is_some() == unstable)
            .map(difference)
    };
    let mut value = json!({
        "devices": report.devices,
        "calls": report.calls,
        "launches": 0,
        "submissions": report.submissions,
        "checks": { "match": report.matched, "differ": report.differed, "unstable": report.unstable },
        "statuses_differ": report.statuses_differ,
        "differences": listed(false).chain(report.statuses.iter().map(status)).collect::<Value>(),
        "unstable": listed(true).collect::<Value>(),
        "unreplayable": survey.limits.iter().map(ToString::to_string).collect::<Value>(),
        "runs": report.runs.len(),
        "run_time": Spread::of(warm(&report.runs).iter().copied()).map(Spread::to_json),
        "submission_times": submission_spreads(report).into_iter().map(Spread::to_json).collect::<Value>(),
    });
    if let Some(Stop::Failed(reason)) = &report.stop {
        value["stopped"] = json!({ "reason": reason });
    }
    value
}

fn to_text(report: &Report, request: &Request) -> String {
    let paint = request.paint;
    let mut differences: Vec<_> = report.differences.iter().collect();
    differences.sort_by_key(|item| item.unstable.is_some());
    let status = |Status { call, name, recorded, replayed }: &Status| {
        format!(
            "{} call {call}, {name}: recorded {}, replayed {}",
            paint.with(BAD, "DIFFERS"),
            result_name(*recorded),
            result_name(*replayed)
        )
    };
    let all = report
        .statuses
        .iter()
        .map(status)
        .chain(differences.iter().map(|item| describe(item, paint)));
    let mut lines: Vec<_> = all.take(MAX_SHOWN).collect();
    if let Some(more @ 1..) =
        (report.differed + report.unstable + report.statuses_differ).checked_sub(MAX_SHOWN as u64)
    {
        lines.push(format!("... and {more} more (see --json)"));
    }
    if let Some(Stop::Failed(reason)) = &report.stop {
        lines.push(format!("{} {reason}", paint.with(BAD, "STOPPED")));
    }
    if let Some(spread) = request.runs.and(Spread::of(warm(&report.runs).iter().copied())) {
        let spreads =
            if request.wait == Wait::Each { submission_spreads(report) } else { Vec::new() };
        lines.extend(
            spreads
                .iter()
                .enumerate()
                .take(MAX_SHOWN)
                .map(|(index, spread)| format!("submission {index}: {spread}")),
        );
        lines.extend(
            (spreads.len() > MAX_SHOWN)
                .then(|| format!("... and {} more (see --json)", spreads.len() - MAX_SHOWN)),
        );
        let (runs, total) = (report.runs.len() as u64, warm(&report.runs).iter().sum::<u64>());
        let each = total / (warm(&report.runs).len() as u64 * report.submissions / runs).max(1);
        lines.push(format!(
            "{}: {spread} per run; {} per submission",
            text::count(runs, "run"),
            text::duration(each)
        ));
    }
    let totals = Totals {
        work: lines::work(report.calls, 0, report.submissions),
        results: [report.matched, report.differed, report.unstable],
        tolerated: 0,
        statuses: report.statuses_differ,
    };
    lines.push(totals.to_text(paint));
    lines.join("\n")
}

fn describe(item: &Difference, paint: Paint) -> String {
    let Difference { submission, call, name, object, size, .. } = item;
    let run = if item.run == 0 { String::new() } else { format!(" of run {}", item.run) };
    let place = format!("submission {submission}{run} (call {call}, {name}), {object}");
    let values = item.words.first().map_or(String::new(), |word| {
        let count = text::count(item.count, "word");
        format!(
            "at offset {} of {size}, recorded {:#010x}, replayed {:#010x} ({count} in all)",
            word.offset, word.recorded, word.replayed
        )
    });
    let why = match item.unstable {
        None => return format!("{} {place}: {values}", paint.with(BAD, "DIFFERS")),
        Some(Cause::Race) => "it changes from one replay to the next, as a time does",
        Some(Cause::Shared) => {
            "it changed on the tape while the program was running too, so either the program wrote there or this device failed to"
        }
    };
    format!("{} {place}: {values}; {why}", paint.with(WARNING, "unstable"))
}
