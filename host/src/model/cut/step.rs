//! Chooses the ops that a model repeats. They are those of a late frame, when the program had settled.

use std::ops::Range;

use gputape_engine::model::{Kind, Op};

use super::error::Cause;
use super::repeats::{Run, runs};

pub fn is_launch(op: &Op) -> bool {
    matches!(op.kind, Kind::Launch(_))
}

pub fn is_upload(op: &Op) -> bool {
    matches!(op.kind, Kind::Upload { .. })
}

pub fn is_download(op: &Op) -> bool {
    op.kind == Kind::Download
}

/// The last period of the run that is most like a loop over frames.
pub fn find(ops: &[Op]) -> Result<Range<usize>, Cause> {
    ops.iter().find(|op| is_launch(op)).ok_or(Cause::NoLaunch)?;
    let (exact, rough) = (best(ops, |op| op.form), best(ops, |op| op.family));
    // The same kernels in the same order, with sizes that change, are frames that no model can stand for.
    if let Some((rank, run)) = rough
        && exact.as_ref().is_none_or(|exact| exact.0.transfers() < rank.transfers())
        && let Some(at) = (run.items.start + run.period..run.items.end)
            .rfind(|&at| ops[at].form != ops[at - run.period].form)
    {
        return Err(Cause::Unlike {
            one: (&ops[at]).into(),
            other: (&ops[at - run.period]).into(),
        });
    }
    // So are those whose kernels are built anew, with a number of that frame in their source.
    if exact.as_ref().is_none_or(|exact| !exact.0.has_download)
        && let Some((rank, Run { items, period })) =
            best(ops, |op| if is_launch(op) { 0 } else { op.family })
        && rank.transfers() == (true, true)
        && let Some(at) =
            (items.start + period..items.end).rfind(|&at| ops[at].family != ops[at - period].family)
    {
        return Err(Cause::OtherKernel {
            one: (&ops[at]).into(),
            other: (&ops[at - period]).into(),
        });
    }
    let (rank, mut run) = exact.ok_or(Cause::NoRepeat)?;
    while may_be_chance(ops, &run)
        && let Some((shorter_rank, shorter)) = best_below(run.period, ops, |op| op.form)
        && shorter_rank.transfers() == rank.transfers()
    {
        run = shorter;
    }
    let Run { items, period } = run;
    // A run can reach part of the way into the set-up, or into a frame that was never finished.
    let starts_with_upload =
        |&end: &usize| is_upload(&ops[end - period]) && !is_upload(&ops[end - 1]);
    let follows_download = |end: &usize| starts_with_upload(end) && is_download(&ops[end - 1]);
    let ends = [items.end, items.end - items.len() % period];
    let end = match items.len() % period {
        0 => None,
        _ => (ends.into_iter().find(starts_with_upload))
            .or_else(|| (items.end + 1 - period..items.end).rfind(follows_download)),
    };
    let end = end.unwrap_or(items.end);
    Ok(end - period..end)
}

/// Whether a run has only two periods, each of several frames. One odd frame among a few makes such a run.
fn may_be_chance(ops: &[Op], run: &Run) -> bool {
    let period = &ops[run.items.start..][..run.period];
    let forms = Vec::from_iter(period.iter().filter(|op| is_launch(op)).map(|op| op.form));
    let repeats = |frames: usize| {
        forms.len().is_multiple_of(frames) && forms.starts_with(&forms[forms.len() / frames..])
    };
    run.items.len() < 3 * run.period
        && (2..=period.iter().filter(|op| is_download(op)).count()).any(repeats)
}

/// Higher for a run that is more like a loop over frames than like the layers or the loading of a network.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    has_download: bool,
    has_upload: bool,
    launches: usize,
    end: usize,
    shortness: std::cmp::Reverse<usize>,
}

impl Rank {
    fn transfers(&self) -> (bool, bool) {
        (self.has_download, self.has_upload)
    }
}

fn best(ops: &[Op], key: impl Fn(&Op) -> u64) -> Option<(Rank, Run)> {
    best_below(usize::MAX, ops, key)
}

fn best_below(period: usize, ops: &[Op], key: impl Fn(&Op) -> u64) -> Option<(Rank, Run)> {
    let counter = |is_it: fn(&Op) -> bool| {
        let mut before = vec![0];
        ops.iter().for_each(|op| before.push(before[before.len() - 1] + usize::from(is_it(op))));
        move |items: &Range<usize>| before[items.end] - before[items.start]
    };
    let [launches, uploads, downloads] = [is_launch, is_upload, is_download].map(counter);
    let ranked = runs(&Vec::from_iter(ops.iter().map(key))).into_iter().map(|run| {
        let rank = Rank {
            has_download: downloads(&run.items) != 0,
            has_upload: uploads(&run.items) != 0,
            launches: launches(&run.items),
            end: run.items.end,
            shortness: std::cmp::Reverse(run.period),
        };
        (rank, run)
    });
    ranked
        .filter(|it| it.0.launches != 0 && it.1.period < period)
        .max_by(|one, other| one.0.cmp(&other.0))
}

/// The step that has the launches which the user chose, and the first of those.
pub fn around(ops: &[Op], chosen: Range<u64>) -> Result<(Range<usize>, usize), Cause> {
    let launches = Vec::from_iter((0..ops.len()).filter(|&at| is_launch(&ops[at])));
    let is_chosen = |&at: &usize| matches!(ops[at].kind, Kind::Launch(it) if chosen.contains(&it));
    let (first, last) = (launches.iter().position(is_chosen), launches.iter().rposition(is_chosen));
    let (first, last) = first.zip(last).ok_or(Cause::NoneChosen(launches.len() as u64))?;
    let own = &launches[first..=last];
    let is_alike =
        |other: &&[usize]| other.iter().zip(own).all(|(&a, &b)| ops[a].form == ops[b].form);
    let latest =
        launches[first..].chunks_exact(own.len()).take_while(is_alike).last().unwrap_or(own);

    let (mut start, mut end) = (latest[0], latest[latest.len() - 1] + 1);
    let tail = ops[end..].iter().take_while(|op| !is_launch(op) && !is_upload(op)).count();
    let ends_it = |op: &Op| ops[end..end + tail].iter().any(|late| late.form == op.form);
    let starts_it = |op: &&Op| is_upload(op) || op.kind == Kind::Other && !ends_it(op);
    start -= ops[..start].iter().rev().take_while(starts_it).count();
    end += tail;
    Ok((start..end, own[0]))
}

#[test]
fn frames_whose_kernel_changes_are_refused_by_its_call() {
    let op = |call: u64| {
        let (kind, form) = match call % 3 {
            0 => (Kind::Upload { is_linear: true }, 100),
            1 => (Kind::Launch(call / 3), call),
            _ => (Kind::Download, 101),
        };
        Op { call, name: "it", kind, family: form, form, operands: Vec::new(), values: Vec::new() }
    };
    let refusal = find(&Vec::from_iter((0..9).map(op))).unwrap_err().to_string();
    assert!(
        refusal.starts_with("call 7 (it) launches another kernel than call 4 (it)"),
        "{refusal}"
    );
}
