//! All that a job's passes have shown, and the findings that follow.

use gputape_backend_opencl::script::trim::Trimmed;
use gputape_engine::{Devices, MAX_LISTED, Tally};
use gputape_ioctl::host::replay::Wait;
use gputape_tape::{Limit, Tape};

use super::oclgrind::Reports;
use super::service::Done;
use super::{Checking, Counts, Job};
use crate::Level;
use crate::findings::{Checks, Finding, Findings, Spread, Stopped, Verdict, warm};
use crate::judge::{Doubt, Judge, Ruling, Suspect};

pub struct Hearing {
    pub devices: Devices,
    pub judge: Judge,
    /// These are of the first pass.
    pub tally: Tally,
    pub counts: Counts,
    pub stopped: Option<Stopped>,
    pub reports: Reports,
    pub trimmed: Option<Trimmed>,
    /// Why a later pass did not finish.
    pub(super) unfinished: Option<String>,
    /// What the workers found wrong with the tape.
    problems: Vec<String>,
    is_damaged: bool,
}

impl Hearing {
    pub fn new(judge: Judge) -> Hearing {
        let (devices, tally, counts, stopped, reports, trimmed, unfinished, problems, is_damaged) =
            Default::default();
        Hearing {
            devices,
            judge,
            tally,
            counts,
            stopped,
            reports,
            trimmed,
            unfinished,
            problems,
            is_damaged,
        }
    }

    /// Takes in a part of the first pass.
    pub(super) fn add(&mut self, Done { tally, counts, trimmed, problems, is_damaged }: Done) {
        self.tally.add_part(tally);
        self.counts.add(counts);
        (self.trimmed, self.problems) = (trimmed, problems);
        self.is_damaged |= is_damaged;
    }

    pub fn findings(&self, tape: &Tape, job: &Job) -> Findings {
        self.findings_of(tape, job, self.judge.rulings())
    }

    pub(crate) fn findings_of<'a>(
        &self,
        tape: &Tape,
        job: &Job,
        rulings: impl Iterator<Item = (&'a Suspect, Ruling)>,
    ) -> Findings {
        let (mut findings, is_checked) = (self.work(job), job.is_checked());
        let mut checks = Checks { matched: self.counts.matched, ..Checks::default() };
        for (suspect, ruling) in rulings {
            let (count, list) = match ruling {
                Ruling::Matches | Ruling::Doubt(_) if suspect.subject.is_unseen => continue,
                Ruling::Matches => (&mut checks.matched, None),
                Ruling::Doubt(_) => (&mut checks.unstable, Some(&mut findings.unstable)),
                _ => (&mut checks.differ, Some(&mut findings.differences)),
            };
            *count += suspect.times.max(u64::from(list.is_some()));
            if let Some(list) = list.filter(|list| list.len() < MAX_LISTED) {
                list.push(Finding::of_result(suspect, ruling));
            }
        }
        if job.checking != Checking::Off {
            findings.statuses_differ = self.tally.statuses_differ;
            findings.differences.extend(self.tally.statuses.iter().map(Finding::of_status));
            findings.differences.sort_by_key(|finding| finding.call);
            findings.invalid_accesses = self.reports.found.clone();
        }
        findings.checks =
            Some(checks).filter(|_| self.stopped.as_ref().is_none_or(|it| it.position.is_none()));

        let mut problems = tape.problems();
        problems.extend(self.problems.iter().filter(|it| !tape.problems().contains(it)).cloned());
        findings.remarks =
            problems.iter().map(|problem| format!("the tape is incomplete: {problem}")).collect();
        findings.remarks.extend(
            self.tally.limits.iter().chain(&self.tally.remarks).chain(&self.unfinished).cloned(),
        );
        if !job.inputs.is_empty() && job.level == Level::Opencl {
            findings.remarks.push("with new inputs, no result is checked against the tape".into());
        }
        findings.is_failed =
            self.is_damaged || tape.is_damaged() || self.tally.launches_left_out != 0;
        let is_wrong = !findings.differences.is_empty()
            || !findings.invalid_accesses.is_empty()
            || self.stopped.is_some();
        if is_wrong {
            findings.verdict = Some(Verdict::Differ);
        } else if is_checked && !findings.is_failed {
            findings.reason =
                self.doubt(tape, job, &findings).or_else(|| lost_records(tape, &problems));
            findings.is_unchecked = findings.reason.is_none() && checks.matched == 0;
            if findings.is_unchecked {
                findings.reason = Some(nothing_checked(tape, job));
            }
            findings.verdict = Some(if findings.reason.is_some() {
                Verdict::Inconclusive
            } else {
                Verdict::Match
            });
        }
        findings
    }

    /// What ran, and how long it took.
    fn work(&self, job: &Job) -> Findings {
        let Tally { devices, calls, launches, submissions, limits, runs, times, outputs, .. } =
            &self.tally;
        let is_timed = job.runs.is_some() || job.level == Level::Kernel;
        let submission = |index| {
            Spread::of(warm(times).iter().filter_map(|times: &Vec<u64>| times.get(index).copied()))
        };
        let reached =
            self.stopped.as_ref().and_then(|it| Some(it.position.as_ref()?.launch.as_ref()?.0));
        Findings {
            devices: devices.clone(),
            calls: *calls,
            launches: reached.unwrap_or(*launches),
            submissions: *submissions,
            within_tolerance: self.counts.tolerated,
            unreplayable: limits.iter().cloned().collect(),
            passes: self.judge.passes(),
            runs: is_timed.then_some(runs.len() as u64),
            run_time: Spread::of(warm(runs).iter().copied()).filter(|_| is_timed),
            submission_times: (job.level == Level::Kernel)
                .then(|| (0..).map_while(submission).collect()),
            waits_for_each: job.wait == Wait::Each,
            stopped: self.stopped.clone(),
            outputs: outputs.clone(),
            ..Findings::default()
        }
    }

    /// Which result is in doubt, why, and which command settles it.
    fn doubt(&self, tape: &Tape, job: &Job, findings: &Findings) -> Option<String> {
        let file = job.file_word();
        let Some(first) = findings.unstable.first() else {
            let why = self.unfinished.as_ref().filter(|_| job.checking == Checking::Learn)?;
            return Some(format!(
                "{why}, so the program may rely on what fresh memory holds; replay it with no baseline"
            ));
        };
        let (doubt, call) = (first.doubt()?, first.call);
        let remedy = match doubt {
            Doubt::Type => {
                "if it is all floats, add type=half, float or double to --tolerance".into()
            }
            Doubt::Unfinished => {
                format!("`gputape diff {file} --against DEVICE` compares it with another device")
            }
            _ if tape.has_baseline() => {
                format!("if any such result is right, run `gputape baseline {file} --free {call}`")
            }
            _ => format!(
                "to settle it, run `gputape baseline {file}` on a device that you trust, and then try again"
            ),
        };
        Some(format!("{}: {}; {remedy}", first.place(), doubt.explanation()))
    }
}

/// Says so if the tape ends before the program did. A packed tape remembers that as a limit.
pub(crate) fn lost_records(tape: &Tape, problems: &[String]) -> Option<String> {
    let packed = tape.facts.limits.iter().find_map(|limit| match limit {
        Limit::Unrecorded(what) => what.strip_prefix("some records: "),
        Limit::Unreplayable(_) => None,
    });
    let problem = problems.first().map(String::as_str).or(packed)?;
    Some(format!(
        "the tape is not whole, so the rest of the program's results were not checked: {problem}; make a whole one with `gputape record`"
    ))
}

fn nothing_checked(tape: &Tape, job: &Job) -> String {
    let why = match tape.facts.has_contents() {
        false => {
            "it was recorded with --calls-only, so kernels ran on zeros; record it again without that"
        }
        true => "the tape has no result that the program read back",
    };
    format!(
        "nothing was checked: {why}; `gputape replay {} --no-check` only runs it",
        job.file_word()
    )
}
