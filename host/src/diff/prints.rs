//! Compares what a launch printed on the two sides.

use gputape_engine::Work;
use gputape_tape::text;

use super::Kind;
use crate::judge::Doubt;

/// The lines of some output, in no work-item's order.
pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    lines
}

/// What it means that a step printed other lines. `varies` says that they do on the reference too.
pub fn rule(work: &dyn Work, step: usize, printed: &[Vec<u8>; 2], varies: bool) -> Kind {
    let grid = work.launch(step).map(|launch| launch.global).unwrap_or_default();
    let items = grid.into_iter().fold(1, u64::saturating_mul);
    let [one, other] = printed.each_ref().map(|text| lines(text));
    let [one_sorted, other_sorted] = printed.clone().map(|mut bytes| {
        bytes.sort_unstable();
        bytes
    });
    // Work-items print in any order, and a line may be made of several calls.
    let is_reordered = items > 1 && one_sorted == other_sorted && one.len() < items as usize;
    let launch = work.step(step).launch();
    if varies {
        return Kind::doubt(Doubt::Race);
    } else if is_reordered || launch.is_some_and(|(_, kernel)| work.kernel(kernel).order_matters) {
        return Kind::doubt(Doubt::Order);
    }
    let at = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let line = |lines: &[&[u8]]| lines.get(at).map(|line| text::quote(line, 200));
    Kind::Prints { reference: line(&one), against: line(&other) }
}
