//! Tells an infinity that a program means to have from one that it runs into.

use gputape_engine::Work;
use gputape_engine::work::Action;

/// A probe has no more memory than this, and is in the first part of so many of a tape's launches.
const MAX_PROBE_SIZE: u64 = 4096;
const PROBE_PARTS: u64 = 20;

const NAMES: [&str; 2] = ["INFINITY", "HUGE_VAL"];

/// Whether a launch only tries the device out at the start of a long run, as OpenMM does with the range of
/// `native_exp`. It is small, and no other launch has its kernel or its memory.
pub fn is_probe(work: &dyn Work, index: usize) -> bool {
    let own = work.step(index);
    let Some((number, kernel)) = own.launch() else { return false };
    let mut others = work.steps().filter(|(at, it)| {
        *at != index && matches!(it.action, Action::Launch { .. } | Action::Copy)
    });
    (number + 1) * PROBE_PARTS <= work.launch_count()
        && own.operands.iter().all(|it| it.span.end - it.span.start <= MAX_PROBE_SIZE)
        && others.all(|(_, step)| {
            let shares =
                step.operands.iter().any(|it| own.operands.iter().any(|own| own.overlaps(it)));
            !shares && step.launch().is_none_or(|it| it.1 != kernel)
        })
}

/// Whether a kernel's program, or its options, have the name of an infinite constant anywhere.
pub fn may_spell(work: &dyn Work, kernel: usize) -> bool {
    let source = work.source(kernel).unwrap_or_default();
    let (source, options) = (String::from_utf8_lossy(&source), work.kernel(kernel).options);
    NAMES.iter().any(|name| source.contains(name) || options.contains(name))
}
