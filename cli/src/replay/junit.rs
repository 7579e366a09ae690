//! The replays of several tapes as a JUnit report, for a driver's CI.

use std::time::Duration;

use gputape_host::findings::{FAILED, Findings};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::terminal::Paint;

pub struct Case {
    pub name: String,
    pub time: Duration,
    /// Or why the tape could not be replayed.
    pub outcome: Result<Findings, String>,
}

impl Case {
    pub fn status(&self) -> u8 {
        self.outcome.as_ref().map_or(FAILED, Findings::status)
    }
}

/// A tape that differs or is inconclusive is a failure, and one that could not be replayed is an error.
pub fn report(cases: &[Case]) -> Report {
    let test = |case: &Case| {
        let said = case
            .outcome
            .as_ref()
            .map_or_else(String::clone, |it| super::text::findings(it, false, Paint::NONE));
        // XML cannot hold these two either.
        let said = said.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        let reason = case.outcome.as_ref().ok().and_then(|findings| findings.reason.as_ref());
        let mut status = match case.status() {
            0 => TestCaseStatus::success(),
            FAILED => TestCaseStatus::non_success(NonSuccessKind::Error),
            _ => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        let first = if reason.is_some() { said.lines().last() } else { said.lines().next() };
        status.set_message(first.unwrap_or_default()).set_description(&said);
        let mut test =
            TestCase::new(case.name.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"), status);
        test.set_classname("gputape").set_time(case.time);
        if case.status() == 0 {
            test.set_system_out(said);
        }
        if let Some(findings) = case.outcome.as_ref().ok().filter(|it| !it.remarks.is_empty()) {
            test.set_system_err(findings.remarks.join("\n"));
        }
        test
    };
    let (mut report, mut suite) = (Report::new("gputape replay"), TestSuite::new("gputape replay"));
    let time = cases.iter().map(|case| case.time).sum();
    suite.add_test_cases(cases.iter().map(test)).set_time(time);
    report.add_test_suite(suite).set_time(time);
    report
}
