//! Splits counters into as few passes as their registers allow.

use std::collections::HashMap;

use crate::Counter;
use crate::sources::rocprof;

/// There is always one pass. Those that run under `rocprofv3` come last, and have nothing else.
pub fn split<'a>(counters: impl Iterator<Item = &'a Counter>) -> Vec<Vec<Counter>> {
    let (outside, own): (Vec<_>, Vec<_>) = counters.partition(|it| rocprof::owns(it));
    let (traces, outside): (Vec<_>, Vec<_>) = outside.iter().partition(|it| it.unit == "trace");
    // A derived counter may take registers in any block.
    let is_derived = |it: &&Counter| {
        it.needs.as_ref().is_some_and(|needs| needs.block.ends_with(rocprof::DERIVED))
    };
    let (derived, outside) = outside.into_iter().partition(is_derived);
    let mut passes = [own, outside, derived, traces].map(fill).concat();
    passes.resize(passes.len().max(1), Vec::new());
    passes
}

/// Blocks are independent, so the one that is most oversubscribed decides how many passes there are.
fn fill(counters: Vec<&Counter>) -> Vec<Vec<Counter>> {
    let (mut passes, mut taken) = (Vec::new(), HashMap::<&str, Vec<&str>>::new());
    for counter in counters {
        let pass = counter.needs.as_ref().map_or(0, |register| {
            let settings = taken.entry(&register.block).or_default();
            let known = settings.iter().position(|it| *it == register.setting);
            if known.is_none() {
                settings.push(&*register.setting);
            }
            known.unwrap_or(settings.len() - 1) / register.of.max(1)
        });
        passes.resize(passes.len().max(pass + 1), Vec::new());
        passes[pass].push(counter.clone());
    }
    passes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_fill_side_by_side() {
        let block = |block: &'static str, of, count| {
            (0..count).map(move |n| Counter::new(format!("{block}{n}"), "", "").within(block, of))
        };
        let counters: Vec<_> = block("a", 4, 10).chain(block("b", 2, 3)).collect();
        assert_eq!(split(counters.iter()).iter().map(Vec::len).collect::<Vec<_>>(), [6, 5, 2]);
    }
}
