//! Compares two tapes, as of two versions of a program.

mod align;
mod changes;
mod ends;
mod items;
mod reads;
mod times;

use std::collections::BTreeSet;
use std::rc::Rc;

use gputape_engine::Work;
use gputape_engine::work::Value;
use gputape_tape::{Tape, text};

use self::align::{Alignment, align};
pub use self::changes::{Change, What};
use self::changes::{Changes, paired_arguments};
use self::items::Item;
pub use self::times::Time;
use super::meeting::Meeting;
use super::search::Search;
use super::sides::{BOTH, Party, Sides};
use super::{Finding, Kind, Options, Report, growth};
use crate::inspect::{Place, work_of};
use crate::judge::Doubt;
use crate::trial::{Court, Error, Form, Job, lost_records};

/// How many of a tape's kernels a message names.
const MAX_NAMED: usize = 8;

/// The first tape is the reference. Each plan's job names its own.
pub fn diff_tapes(
    tapes: [&Rc<Tape>; 2],
    options: Options,
    court: &mut Court,
) -> Result<Report, Error> {
    let Options { mut plans, is_exhaustive, wants_errors, .. } = options;
    plans.iter_mut().for_each(|plan| {
        plan.job = Job { form: Form::FromSource, ..plan.job.with_kept_tolerance(tapes[0]) }
    });
    let files = plans.each_ref().map(|plan| text::path(plan.job.file.as_ref()));
    if plans[0].job.level != plans[1].job.level {
        let at = usize::from(plans[0].job.level == crate::Level::Kernel);
        return Err(Error::Refused(format!(
            "{} has OpenCL launches and {} a kernel driver's submissions; give two tapes of one kind",
            files[at],
            files[1 - at]
        )));
    }
    let [one, other] = BOTH.map(|side| {
        let work = work_of(tapes[side], &plans[side].job);
        let work = work.map_err(|error| Error::Refused(format!("in {}, {error}", files[side])))?;
        Ok::<_, Error>(Party { tape: tapes[side].clone(), work, plan: plans[side].clone() })
    });
    let parties = [one?, other?];
    let works = parties.each_ref().map(|party| party.work.clone());
    let works = works.each_ref().map(|work| &**work);
    crate::check::refuse_unknown(works[0], &plans[0].job.free)?;
    let items = works.map(items::of);
    let alignment = align([&items[0], &items[1]]);
    let steps = |pair: &[usize; 2]| BOTH.map(|side| items[side][pair[side]].step);
    let [ours, theirs] = BOTH.map(|side| {
        let launches = items[side].iter().filter(|it| works[side].step(it.step).launch().is_some());
        BTreeSet::from_iter(launches.flat_map(|it| [it.keys[1], it.keys[2]]))
    });
    if ours.is_disjoint(&theirs) && works.iter().any(|work| work.launch_count() != 0) {
        let [one, other] =
            BOTH.map(|side| format!("{} launches {}", files[side], kernels(works[side])));
        return Err(Error::Refused(format!("they have no launch in common: {one}, and {other}")));
    }

    let mut report = Report { is_exhaustive, ..Report::default() };
    report.changes = Some(list_changes(works, &items, &alignment));
    let mut sides = Sides::new(parties, court)?;
    let titles = BOTH.map(|side| sides.parties[side].plan.describe(&sides.devices[side], true));
    [report.reference, report.against] =
        BOTH.map(|side| format!("{} on {}", files[side], titles[side]));
    let paired = alignment.pairs.iter().map(|pair| meeting(works, steps(pair)));
    let accounted = reads::accounted(works, &Vec::from_iter(paired));
    let meetings = || {
        alignment.pairs.iter().map(|pair| {
            let [one, other] = BOTH.map(|side| &items[side][pair[side]]);
            let is_alike = one.own == other.own && titles[0] == titles[1];
            let (is_same, is_accounted) =
                (is_alike && one.lineage == other.lineage, accounted.contains(&one.step));
            Meeting { is_alike, is_same, is_accounted, ..meeting(works, steps(pair)) }
        })
    };
    let mut search = Search::new(&mut sides, &mut report);
    search.free = plans[0].job.free.clone();
    search.run(meetings(), |_, _, _| {})?;
    let (has_borrowed, padded) = (search.has_borrowed, search.padded_reads);
    let mut parties = sides.parties;
    let is_read = |it: &Meeting| it.step.launch().is_none() && !padded.contains(&it.steps[0]);
    let reads = Vec::from_iter(meetings().filter(is_read));
    ends::settle(&parties, reads, has_borrowed, court, &mut report)?;
    for finding in unmet_results(works, &items, &alignment) {
        if is_exhaustive || report.findings.is_empty() {
            report.add(vec![finding], false);
        }
    }
    if wants_errors {
        report.errors =
            Some(growth::measure(parties.clone(), meetings(), court, &mut report.remarks)?);
    }
    let is_stopped = |it: &Finding| matches!(it.kind, Kind::Crash { .. } | Kind::Hang { .. });
    report.times = Some(match report.findings.iter().any(is_stopped) {
        true => Vec::new(),
        false => times::measure(&mut parties, court)?,
    });
    for side in BOTH {
        let problems =
            tapes[side].problems().into_iter().map(|it| format!("it is incomplete: {it}"));
        report.remarks.extend(
            problems.chain(works[side].limits()).map(|it| format!("{}: {it}", files[side])),
        );
    }
    let lost = tapes.iter().find_map(|tape| lost_records(tape, &tape.problems()));
    let lost = lost.or_else(|| works.iter().find_map(|work| work.doubt()));
    report.conclude(&plans[0].job.file_word(), lost, tapes.iter().any(|tape| tape.is_damaged()));
    Ok(report)
}

fn kernels(work: &dyn Work) -> String {
    let kernels = BTreeSet::from_iter(work.steps().filter_map(|(_, step)| Some(step.launch()?.1)));
    let names = BTreeSet::from_iter(kernels.into_iter().map(|kernel| work.kernel(kernel).name));
    let named = Vec::from_iter(names.iter().take(MAX_NAMED).cloned()).join(", ");
    match names.len() {
        0 => "nothing".into(),
        1..=MAX_NAMED => named,
        count => format!("{named} and {} more", count - MAX_NAMED),
    }
}

fn list_changes(
    works: [&dyn Work; 2],
    items: &[Vec<Item>; 2],
    alignment: &Alignment,
) -> Vec<Change> {
    let mut changes = Changes::new(works);
    let mut alone = alignment.alone.each_ref().map(|all| all.iter().peekable());
    for pair in alignment.pairs.iter().map(Some).chain([None]) {
        for side in BOTH {
            while let Some(&index) =
                alone[side].next_if(|&&it| pair.is_none_or(|pair| it < pair[side]))
            {
                changes.alone(side, items[side][index].step);
            }
        }
        let changed = pair.filter(|it| items[0][it[0]].lineage != items[1][it[1]].lineage);
        changed.inspect(|pair| changes.pair(BOTH.map(|side| items[side][pair[side]].step)));
    }
    changes.list
}

fn meeting(works: [&dyn Work; 2], steps: [usize; 2]) -> Meeting {
    let [step, other] = BOTH.map(|side| works[side].step(steps[side]));
    let operands = match BOTH.map(|side| works[side].launch(steps[side])) {
        [Some(first), Some(second)] => {
            let operand =
                |at: Option<usize>, side: usize| match [&first, &second][side].arguments[at?].value
                {
                    Value::Memory(operand) => Some(operand),
                    _ => None,
                };
            let named = paired_arguments([&first, &second]).into_iter();
            let named = named.filter_map(|at| Some([operand(at[0], 0)?, operand(at[1], 1)?]));
            // What a kernel reaches only through pointers is in the order of its allocation.
            let [ours, theirs] = [&step, &other]
                .map(|it| (0..it.operands.len()).filter(|&at| it.operands[at].argument.is_none()));
            named.chain(ours.zip(theirs).map(<[_; 2]>::from)).collect()
        }
        _ => vec![[0, 0]],
    };
    Meeting { steps, step, operands, is_alike: false, is_same: false, is_accounted: false }
}

/// The results that stepping cannot compare: those of one tape alone, and those that come in another order.
fn unmet_results(
    works: [&dyn Work; 2],
    items: &[Vec<Item>; 2],
    alignment: &Alignment,
) -> Vec<Finding> {
    let place = |side: usize, index: usize| {
        let step = items[side][index].step;
        works[side].step(step).launch().is_none().then(|| Place::of(works[side], step, Some(0)))
    };
    let mut findings = Vec::new();
    for side in BOTH {
        let reason = format!("only the {} tape has this result", ["first", "second"][side]);
        let places = alignment.alone[side].iter().filter_map(|&index| place(side, index));
        // Launches are counted in the first tape.
        let renumber = |it: Place| if side == 0 { it } else { Place { launch: None, ..it } };
        findings.extend(places.map(|it| {
            Finding::new(renumber(it), Kind::Unlike { reason: reason.clone() }, Some(side))
        }));
    }
    let recorded =
        |side: usize, pair: &[usize; 2]| works[side].recorded(items[side][pair[side]].step);
    let doubtful = alignment.moved.iter().filter(|pair| recorded(0, pair) != recorded(1, pair));
    findings.extend(
        doubtful.filter_map(|pair| {
            Some(Finding::new(place(0, pair[0])?, Kind::doubt(Doubt::Race), None))
        }),
    );
    findings
}
