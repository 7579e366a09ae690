//! Compares only what two programs read back, with each going on from its own results.
//!
//! The search launch by launch cannot see small errors that add up. It also takes for results what two versions
//! keep in between, which need not be alike once kernels have been fused, split or made to work in place.

use super::What;
use crate::diff::meeting::Meeting;
use crate::diff::search::Search;
use crate::diff::sides::{Party, REFERENCE, Sides};
use crate::diff::{Finding, Kind, Report};
use crate::trial::{Court, Error};

/// Mends the report of that search. `has_borrowed` says that the second tape went on from the first one's values.
pub fn settle(
    parties: &[Party; 2],
    mut reads: Vec<Meeting>,
    has_borrowed: bool,
    court: &mut Court,
    report: &mut Report,
) -> Result<(), Error> {
    let is_in_between =
        |it: &Finding| matches!(it.kind, Kind::Differs(_)) && it.place.arg.is_some();
    let is_rearranged = report.changes.iter().flatten().any(|change| match change.kind {
        What::Added | What::Removed | What::GlobalSize | What::LocalSize => true,
        _ => change.is_of_sharing,
    });
    let may_be_excused = is_rearranged && report.findings.first().is_some_and(is_in_between);
    // Where a race has been excused, all that follows from it would differ.
    let is_steady = report.races.is_empty() && report.unstable.is_empty();
    let may_have_grown = has_borrowed && is_steady && report.findings.is_empty();
    if reads.is_empty() || !may_be_excused && !may_have_grown {
        return Ok(());
    }
    let (mut sides, mut ends) = (Sides::new(parties.clone(), court)?, Report::default());
    sides.is_quiet = true;
    let mut search = Search::new(&mut sides, &mut ends);
    (search.free, search.keeps_own) = (parties[REFERENCE].plan.job.free.clone(), true);
    reads.iter_mut().for_each(|read| read.is_accounted = false);
    search.run(reads.into_iter(), |_, _, _| {})?;
    if may_be_excused {
        if !(ends.findings.is_empty() && ends.unstable.is_empty() && ends.races.is_empty()) {
            return Ok(());
        }
        report.remarks.push(format!(
            "the versions arrange their work otherwise from {} on, so only what they read back was compared",
            report.findings[0].place
        ));
        (report.findings, report.kernels, report.differing) = Default::default();
        report.launches = parties[REFERENCE].work.launch_count();
    } else if !ends.findings.is_empty() {
        let remark =
            "no launch is far off on the same inputs, but the errors add up; --errors shows where";
        report.remarks.push(remark.into());
    }
    for finding in [ends.findings, ends.unstable, ends.rounding].into_iter().flatten() {
        report.add(vec![finding], false);
    }
    Ok(())
}
