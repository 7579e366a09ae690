//! A step of each side that are to give the same, and the part of an operand in which they must.

use gputape_engine::Work;
use gputape_engine::work::Step;

/// Each pair has the reference's index, and the other side's.
pub struct Meeting {
    pub steps: [usize; 2],
    /// The reference's.
    pub step: Step,
    pub operands: Vec<[usize; 2]>,
    /// Whether two tapes do the same in this step, on one device, and whether they have in all that it rests on.
    pub is_alike: bool,
    pub is_same: bool,
    /// Whether it is a read in which two tapes can differ only by what their hosts uploaded.
    pub is_accounted: bool,
}

impl Meeting {
    /// Those of a tape with itself.
    pub fn all_of(work: &dyn Work) -> impl Iterator<Item = Meeting> {
        work.steps().filter(|(_, step)| step.is_compared()).map(|(index, step)| Meeting {
            steps: [index; 2],
            operands: (0..step.operands.len()).map(|operand| [operand; 2]).collect(),
            step,
            is_alike: false,
            is_same: false,
            is_accounted: false,
        })
    }
}

/// Two tapes may give a launch objects of unlike sizes, or with unlike leftovers from other work. So only
/// their common length is compared, without the elements that the launch left alone on both sides.
pub struct Overlap {
    /// All that the other side holds after the step.
    own: Vec<u8>,
    /// The same of the reference, as far as both go.
    expected: Vec<u8>,
    /// For each element, whether it is left out. It is empty if none is.
    is_left_alone: Vec<bool>,
    size: usize,
    is_all_of_reference: bool,
}

impl Overlap {
    /// `before` is needed only if the sides had different bytes then. `size` is that of an element.
    pub fn new(after: [Vec<u8>; 2], before: Option<[Vec<u8>; 2]>, size: usize) -> Overlap {
        let is_left_alone = before.map_or(Vec::new(), |before| {
            let kept = |side: usize| {
                before[side]
                    .chunks(size)
                    .zip(after[side].chunks(size))
                    .map(|(then, now)| then == now)
            };
            kept(0).zip(kept(1)).map(|(one, other)| one && other).collect()
        });
        let [mut expected, own] = after;
        let is_all_of_reference = expected.len() <= own.len() && !is_left_alone.contains(&true);
        expected.truncate(own.len());
        Overlap { own, expected, is_left_alone, size, is_all_of_reference }
    }

    pub fn is_all_of_reference(&self) -> bool {
        self.is_all_of_reference
    }

    /// How many bytes it has before the elements at its end that were left alone.
    pub fn changed_len(&self) -> u64 {
        let left_alone = self.is_left_alone.iter().rev().take_while(|&&it| it).count();
        self.expected.len().saturating_sub(left_alone * self.size) as u64
    }

    /// What the two sides got, as it is compared.
    pub fn first_runs(&self) -> [Vec<u8>; 2] {
        [self.expected.clone(), self.narrow(self.own.clone())]
    }

    /// Any run's bytes, as they are compared.
    pub fn narrow(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.truncate(self.expected.len());
        self.copy_left_alone(&self.expected, &mut bytes);
        bytes
    }

    /// The other way round, for the other side to go on from.
    pub fn widen(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.extend_from_slice(&self.own[bytes.len()..]);
        self.copy_left_alone(&self.own, &mut bytes);
        bytes
    }

    fn copy_left_alone(&self, from: &[u8], to: &mut [u8]) {
        let elements =
            from.chunks(self.size).zip(to.chunks_mut(self.size)).zip(&self.is_left_alone);
        for ((from, to), _) in elements.filter(|(_, is_left_alone)| **is_left_alone) {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
        }
    }
}
