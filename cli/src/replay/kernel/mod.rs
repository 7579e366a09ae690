//! Replays a tape's ioctls on the raw device.

mod wording;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gputape_backend_opencl::api::schema::CALLBACK;
use gputape_ioctl::host;
use gputape_ioctl::host::replay::{self, Options, Part, Report, Resident, Stop, Survey};
use gputape_tape::Tape;

use super::elsewhere::Pass;
use super::supervisor::{self, Stopped};
use super::verdict::DIFFERS;
use super::{Request, Verdict};
use crate::ports::Ports;
use crate::{FAILED, terminal};

/// How long a wait may take when `--timeout` does not say.
const WAIT_LIMIT: Duration = Duration::from_secs(10);

pub fn run(tape: &Tape, request: &Request) -> Result<Verdict> {
    let survey = survey(tape);
    if let Some(refusal) = refusal(tape, &survey, request) {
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
    } else {
        for part in &survey.parts {
            match (Job { tape, survey: &survey, part, request }).all_runs()? {
                Ok(more) => report.add_part(more),
                Err(stopped) => return Ok(Verdict::stopped(&stopped, request.paint)),
            }
            if let Some(Stop::Refused(cause)) = &report.stop {
                return Ok(Verdict::refused(tape, cause));
            }
        }
    }
    for device in &report.devices {
        terminal::remark(format_args!("replayed on {device}"));
    }
    let mut remarks = Verdict::remarks_on(tape, &survey.limits);
    remarks.extend(report.remarks.iter().cloned());
    let status = if report.differs() {
        DIFFERS
    } else if tape.is_damaged() {
        FAILED
    } else {
        0
    };
    let (text, json) = (wording::to_text(&report, request), wording::to_json(&report, &survey));
    Ok(Verdict { status, text, json, remarks, error: None })
}

/// Why the request cannot be met, if that is plain before a device is opened.
fn refusal(tape: &Tape, survey: &Survey, request: &Request) -> Option<&'static str> {
    if survey.parts.is_empty() {
        Some("the tape has no calls to a KGSL or i915 device")
    } else if !request.edits.is_empty() {
        Some("only the kernels of OpenCL calls can be edited")
    } else if request.tolerance.is_some() {
        Some("--tolerance needs the types that only OpenCL calls give")
    } else if !tape.facts.has_contents() && survey.submissions() != 0 {
        Some(
            "it has no memory contents, so its command buffers are missing; record without --calls-only, or for i915 use --nop",
        )
    } else {
        None
    }
}

fn survey(tape: &Tape) -> Survey {
    Survey::of(tape, gputape_host::BACKENDS, |kind| kind.name != CALLBACK.name)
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
    let inputs = request.read_inputs(&ports)?;
    let files = request.output_files(&ports, pid)?;
    let stopped = |stop| match stop {
        Stop::Refused(cause) => Err(cause),
        failed => Ok(Report { stop: Some(failed), ..Report::default() }),
    };
    let mut resident = match Resident::load(
        tape,
        gputape_host::BACKENDS,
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
    files.iter().zip(request.outputs).try_for_each(|(file, output)| {
        file.write(resident.output(output.index).unwrap_or_default())
    })?;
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
        if let Ok(report) = &mut played
            && report.has_suspects()
            && let Ok(second) = self.pass(2, 1)?
        {
            report.compare(&second);
        }
        Ok(played)
    }

    /// Makes a pass, and repeats it in a new process if this one had an address in the way.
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
            replay::play(
                self.tape,
                gputape_host::BACKENDS,
                self.survey,
                self.part,
                &options,
                progress,
            )
        })
    }
}
