//! Joins the passes' values per launch, derives metrics, and sums repeats up.

use std::collections::{BTreeSet, HashMap};

use gputape_host::findings::Findings;

use crate::metrics::Expression;
use crate::pass::Pass;
use crate::{Counter, Dispatch, Profile, Reading, Value};

/// `repeats` holds all the passes of each repeat, and is not empty.
pub fn join(
    device: &str,
    wanted: &[(Counter, Expression)],
    repeats: &[Vec<Pass>],
    findings: &Findings,
) -> Profile {
    let first = &repeats[0][0];
    let by_launch = repeats.iter().map(|passes| {
        let mut found = HashMap::<u64, Vec<&Dispatch>>::new();
        let all = passes.iter().flat_map(|pass| &pass.dispatches);
        all.for_each(|dispatch| found.entry(dispatch.launch).or_default().push(dispatch));
        found
    });
    let by_launch: Vec<_> = by_launch.collect();
    let joined = |dispatch: &Dispatch| {
        let runs = || by_launch.iter().filter_map(|repeat| repeat.get(&dispatch.launch));
        let reading = |(counter, expression): &(Counter, Expression)| {
            let evaluate = |passes: &Vec<&Dispatch>| match &counter.unavailable {
                Some(reason) => Value::Unavailable(reason.clone()),
                None => expression.evaluate(&|name| passes.iter().find_map(|it| it.value(name))),
            };
            summed_up(&counter.name, runs().map(evaluate).collect())
        };
        Dispatch {
            readings: wanted.iter().map(reading).collect(),
            time: summed_up(
                &dispatch.time.name,
                runs().map(|it| it[0].time.value.clone()).collect(),
            ),
            kernel: dispatch.kernel.clone(),
            ..*dispatch
        }
    };
    let mut launches: Vec<_> = first.dispatches.iter().map(joined).collect();
    launches.sort_by_key(|dispatch| dispatch.launch);
    let others = repeats.iter().flatten().skip(1);
    let inconsistent: BTreeSet<_> = others
        .flat_map(|pass| pass.digests.symmetric_difference(&first.digests))
        .map(|it| it.0)
        .collect();
    Profile {
        device: device.into(),
        passes: repeats[0].len(),
        repeats: repeats.len(),
        counters: wanted.iter().map(|(counter, _)| counter.clone()).collect(),
        launches,
        transfers: first.transfers.clone(),
        busy: first.busy.clone(),
        results: first.results,
        inconsistent: inconsistent.into_iter().collect(),
        unlike_tape: first.unlike_tape,
        verdict: findings.verdict.map(|verdict| format!("{verdict:?}").to_lowercase()),
        reason: findings.reason.clone(),
    }
}

/// The median and the spread. If any repeat has no number, its reason or its trace stands for all.
fn summed_up(name: &str, mut values: Vec<Value>) -> Reading {
    if let Some(other) = values.iter().position(|value| value.number().is_none()) {
        return Reading::new(name, values.swap_remove(other));
    }
    let mut numbers: Vec<_> = values.iter().filter_map(Value::number).collect();
    numbers.sort_by(f64::total_cmp);
    let last = numbers.len() - 1;
    let spread = (last != 0).then(|| [numbers[0], numbers[last]]);
    Reading { spread, ..Reading::new(name, Value::Number(numbers[last / 2])) }
}
