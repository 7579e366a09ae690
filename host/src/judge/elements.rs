//! Follows each wrong element of a piece through the passes, and says how it behaves.

use std::ops::Range;

use gputape_engine::Conditions;

use super::Ruler;
use super::ruler::Likeness;

/// What a piece held in one pass.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub conditions: Conditions,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It is wrong in the same way in every pass.
    Steady,
    /// It is wrong only in bytes that still hold what fresh memory was filled with.
    Unwritten,
    /// It is computed from what fresh memory held.
    FollowsFill,

    Varies,
    /// It is within the tolerance, if it is a float.
    IfFloat,
}

/// An element that is wrong in at least one pass.
pub struct Wrong {
    pub at: Range<usize>,
    pub behaviour: Behaviour,
    /// The index of the first sample in which it is wrong.
    pub sample: usize,
    /// A bit for each of its bytes that no pass wrote.
    pub unwritten: u8,
}

/// `pairs_words` says that a word may be the top half of a 64-bit time, which moves when its lower half does.
pub fn wrong_elements<'a>(
    ruler: &'a Ruler,
    expected: &'a [u8],
    marks: &'a [u8],
    samples: &'a [Sample<'a>],
    pairs_words: bool,
) -> impl Iterator<Item = Wrong> + 'a {
    let fills = || samples.iter().filter_map(|sample| sample.conditions.fill);
    let has_two_fills = fills().any(|fill| Some(fill) != fills().next());
    let mut values = Vec::with_capacity(samples.len());
    ruler.elements(expected.len()).filter_map(move |at| {
        let (right, marks) = (&expected[at.clone()], marks.get(at.clone()).unwrap_or_default());
        let likeness = |bytes: &[u8]| ruler.compare(right, marks, bytes);
        let sample =
            samples.iter().position(|it| likeness(&it.bytes[at.clone()]) > Likeness::Tolerated)?;

        // Padding shares its element with bytes that are written, so it is set aside first.
        let holds_fill = |byte: usize| {
            samples.iter().all(|it| it.conditions.fill.is_none_or(|fill| it.bytes[byte] == fill))
        };
        let unwritten = at
            .clone()
            .rev()
            .fold(0, |bits, byte| bits << 1 | u8::from(has_two_fills && holds_fill(byte)));
        values.clear();
        values.extend(samples.iter().map(|sample| {
            let mut value = [0; 8];
            for (index, byte) in at.clone().enumerate() {
                value[index] =
                    if unwritten >> index & 1 == 1 { expected[byte] } else { sample.bytes[byte] };
            }
            (sample.conditions, value)
        }));
        let mut behaviour = behaviour(ruler, right, likeness, &values);

        let lower = at.start.saturating_sub(4)..at.start;
        let lower_moves =
            || samples.iter().any(|it| it.bytes[lower.clone()] != samples[0].bytes[lower.clone()]);
        if behaviour == Behaviour::Steady && pairs_words && at.start % 8 == 4 && lower_moves() {
            behaviour = Behaviour::Varies;
        }
        Some(Wrong { at, behaviour, sample, unwritten })
    })
}

fn behaviour(
    ruler: &Ruler,
    right: &[u8],
    likeness: impl Fn(&[u8]) -> Likeness,
    values: &[(Conditions, [u8; 8])],
) -> Behaviour {
    let all = || values.iter().map(|(conditions, value)| (conditions, &value[..right.len()]));
    match all().map(|(_, value)| likeness(value)).max() {
        Some(Likeness::Wrong) => {}
        Some(Likeness::IfFloat) => return Behaviour::IfFloat,
        _ => return Behaviour::Unwritten,
    }
    let (is_wrong, first) =
        (|value| likeness(value) == Likeness::Wrong, &values[0].1[..right.len()]);
    if all().all(|(_, value)| is_wrong(value) && ruler.is_steady(right, first, value)) {
        return Behaviour::Steady;
    }
    // Passes with the same fill must agree, and some must have shown that for a wrong value.
    let mut is_repeated = false;
    for (index, (one, value)) in all().enumerate().filter(|(_, (it, _))| it.fill.is_some()) {
        match all().take(index).find(|(other, _)| one.fill == other.fill) {
            Some((_, earlier)) if earlier != value => return Behaviour::Varies,
            earlier => is_repeated |= earlier.is_some() && is_wrong(value),
        }
    }
    // A driver that is sometimes wrong gives one wrong value, where two fills give two.
    let filled =
        || all().filter(|(it, value)| it.fill.is_some() && is_wrong(value)).map(|(_, value)| value);
    if is_repeated && filled().any(|value| Some(value) != filled().next()) {
        Behaviour::FollowsFill
    } else {
        Behaviour::Varies
    }
}
