//! The error at every launch. Each side goes on from its own results, so that errors grow as they would in
//! the program.

use std::collections::HashMap;

use gputape_core::schema::Format;
use gputape_engine::Element;
use serde::{Deserialize, Serialize};

use super::meeting::Meeting;
use super::search::are_unlike;
use super::sides::{BOTH, Mishap, Party, REFERENCE, Sides, agree};
use crate::inspect::side::Question;
use crate::inspect::{self, Place};
use crate::judge::numbers::value;
use crate::trial::{Court, Error};

/// How far apart the two sides are after a launch, in the argument that it left furthest apart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Drift {
    pub launch: u64,
    pub kernel: String,
    /// Both are `None` if the sides agree.
    pub arg: Option<usize>,
    pub parameter: Option<String>,
    /// How many elements differ, and how many of those are NaN or infinite on either side.
    pub count: u64,
    pub not_finite: u64,
    /// Of the others: the largest difference, and the norm of all differences over the reference's norm.
    pub max_abs: f64,
    pub relative: f64,
}

impl Drift {
    /// Bytes of no type are taken as unsigned numbers.
    fn between(element: Option<Element>, is_padded: bool, [one, other]: &[Vec<u8>; 2]) -> Drift {
        let element = element.unwrap_or(Element { format: Format::Unsigned, size: 1 });
        let (mut drift, mut squares) = (Drift::default(), [0.0; 3]);
        let pairs =
            one.chunks_exact(element.size).zip(other.chunks_exact(element.size)).enumerate();
        for (_, (one, other)) in pairs.filter(|(index, _)| !is_padded || index % 4 != 3) {
            let (x, y) = (value(element, one), value(element, other));
            let differs = one != other && !(x.is_nan() && y.is_nan());
            drift.count += u64::from(differs);
            if x.is_finite() && y.is_finite() {
                drift.max_abs = drift.max_abs.max((x - y).abs()).min(f64::MAX);
                squares.iter_mut().zip([x - y, x, y]).for_each(|(sum, it)| *sum += it * it);
            } else {
                drift.not_finite += u64::from(differs);
            }
        }
        let scale = if squares[1] == 0.0 { squares[2] } else { squares[1] };
        let relative = Some((squares[0] / scale).sqrt()).filter(|it| it.is_finite());
        Drift { relative: relative.unwrap_or(f64::from(drift.max_abs > 0.0)), ..drift }
    }
}

/// The error that each kernel had, by the hashes of all that it left on both sides. A launch that writes the same
/// bytes again, as in a repeated frame, would otherwise seem to have written nothing.
type Seen = HashMap<(Option<usize>, [Vec<[u64; 2]>; 2]), Drift>;

/// It ends early, with a remark, if a side fails.
pub fn measure(
    parties: [Party; 2],
    meetings: impl Iterator<Item = Meeting>,
    court: &mut Court,
    remarks: &mut Vec<String>,
) -> Result<Vec<Drift>, Error> {
    let (mut sides, mut all) = (Sides::new(parties, court)?, Vec::new());
    sides.is_quiet = true;
    let mut seen = Seen::new();
    for meeting in meetings {
        let Some((launch, kernel)) = meeting.step.launch() else { continue };
        let kernel = sides.parties[REFERENCE].work.kernel(kernel).name.to_string();
        match at(&mut sides, &meeting, &mut seen) {
            Ok(drift) => all.push(Drift { launch, kernel, ..drift }),
            Err(Mishap { kind: inspect::Mishap::Fatal(error), .. }) => return Err(error),
            Err(_) => {
                remarks.push(format!(
                    "the errors end before launch {launch}, which a side did not finish"
                ));
                break;
            }
        }
    }
    Ok(all)
}

fn at(sides: &mut Sides, meeting: &Meeting, seen: &mut Seen) -> Result<Drift, Mishap> {
    let inputs = agree(sides.ask_both(|side| Question::Reach(meeting.steps[side])))?;
    let outputs = agree(sides.ask_both(|_| Question::Run))?;
    let key =
        (meeting.step.launch().map(|it| it.1), outputs.each_ref().map(|it| it.hashes.clone()));
    if let Some(drift) = seen.get(&key) {
        return Ok(drift.clone());
    }
    let (work, mut worst) = (sides.parties[REFERENCE].work.clone(), Drift::default());
    for &pair in &meeting.operands {
        let is_touched =
            |&side: &usize| inputs[side].hashes[pair[side]] != outputs[side].hashes[pair[side]];
        if are_unlike(&outputs, pair) && BOTH.iter().any(is_touched) {
            let (step, operand) =
                (meeting.steps[REFERENCE], &meeting.step.operands[pair[REFERENCE]]);
            let overlap = sides.overlap(
                pair,
                are_unlike(&inputs, pair),
                &work.subject(step, pair[REFERENCE]),
            )?;
            let drift = Drift::between(operand.element, operand.is_padded, &overlap.first_runs());
            if (drift.not_finite, drift.relative, drift.count)
                > (worst.not_finite, worst.relative, worst.count)
            {
                let Place { arg, parameter, .. } = Place::of(&*work, step, Some(pair[REFERENCE]));
                worst = Drift { arg, parameter, ..drift };
            }
        }
    }
    seen.extend((worst.count != 0).then(|| (key, worst.clone())));
    Ok(worst)
}
