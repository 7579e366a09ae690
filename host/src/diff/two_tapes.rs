//! What a search also asks when its sides are two tapes.

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::schema::Format;
use gputape_engine::Element;
use gputape_engine::work::Access;

use super::Kind;
use super::meeting::Meeting;
use super::search::are_unlike;
use super::sides::{AGAINST, BOTH, Mishap, REFERENCE, Sides};
use crate::inspect::side::{Answer, Question};
use crate::inspect::{Place, When};
use crate::judge::POISON;

impl Sides<'_, '_> {
    /// The arguments that had parted before a launch which has just run. Where the launch writes one, what
    /// was there counts only if it changes the results.
    pub fn parted_inputs(
        &mut self,
        meeting: &Meeting,
        [inputs, outputs]: [&[Answer; 2]; 2],
    ) -> Result<Vec<String>, Mishap> {
        let mut names = Vec::new();
        for &operand in meeting.operands.iter().filter(|it| are_unlike(inputs, **it)) {
            let [ours, theirs] = BOTH.map(|side| self.fetch(side, operand[side], When::Before));
            let (mut ours, theirs) = (ours?, theirs?);
            let is_written = meeting.step.operands[operand[REFERENCE]].access == Access::Writes
                && inputs[AGAINST].hashes[operand[AGAINST]]
                    != outputs[AGAINST].hashes[operand[AGAINST]];
            ours.truncate(theirs.len());
            ours.extend_from_slice(&theirs[ours.len()..]);
            let mut matters = ours != theirs;
            if matters && is_written && !self.has_variables {
                matters = self.changes_results(
                    AGAINST,
                    operand[AGAINST],
                    [&theirs, &ours],
                    &outputs[AGAINST],
                )?;
            }
            let place = Place::of(
                &*self.parties[REFERENCE].work,
                meeting.steps[REFERENCE],
                Some(operand[REFERENCE]),
            );
            names.extend(matters.then(|| place.argument()));
        }
        Ok(names)
    }

    /// Whether the launch which has just run gives other results if an operand holds `tried`, and not `held`.
    fn changes_results(
        &mut self,
        side: usize,
        operand: usize,
        [held, tried]: [&[u8]; 2],
        outputs: &Answer,
    ) -> Result<bool, Mishap> {
        let first = self.fetch(side, operand, When::After)?;
        let hashes = self.ask(side, Question::Try(operand, tried.into()))?.hashes;
        let again = self.fetch(side, operand, When::Again)?;
        let is_left_alone = |at: usize| first[at] == held[at] && again[at] == tried[at];
        let mut others = hashes.iter().zip(&outputs.hashes).enumerate();
        Ok((0..first.len()).any(|at| first[at] != again[at] && !is_left_alone(at))
            || others.any(|(at, (now, then))| at != operand && now != then))
    }

    /// An operand of floats that only one tape had left unwritten, and on which the launch's results rest. The
    /// fill of fresh memory is too small a float to show in a sum. Returns the operand, the finding and the side.
    pub fn unwritten_input(
        &mut self,
        meeting: &Meeting,
        [inputs, outputs]: [&[Answer; 2]; 2],
    ) -> Result<Option<(usize, Kind, usize)>, Mishap> {
        for &operand in meeting.operands.iter().filter(|it| are_unlike(inputs, **it)) {
            let element = meeting.step.operands[operand[REFERENCE]].element;
            let Some(Element { size, .. }) = element.filter(|it| it.format == Format::Float) else {
                continue;
            };
            let [ours, theirs] = BOTH.map(|side| self.fetch(side, operand[side], When::Before));
            let (held, fresh) = ([ours?, theirs?], &[POISON[0]; 8][..size]);
            for side in BOTH {
                let mut tried = held[side].clone();
                let pairs = tried.chunks_exact_mut(size).zip(held[1 - side].chunks_exact(size));
                pairs
                    .filter(|(own, other)| *own == fresh && *other != fresh)
                    .for_each(|it| it.0.fill(POISON[1]));
                if tried != held[side]
                    && self.changes_results(
                        side,
                        operand[side],
                        [&held[side], &tried],
                        &outputs[side],
                    )?
                {
                    let reason = format!(
                        "its results rest on what was there before, which in the {} tape nobody has written",
                        ["first", "second"][side]
                    );
                    return Ok(Some((operand[REFERENCE], Kind::Unlike { reason }, side)));
                }
            }
        }
        Ok(None)
    }

    /// Whether a read that both sides have just made is of two sizes, or was recorded with two values though
    /// it has one here. Returns the finding, and the side that it is about. A second tape that `has_borrowed`
    /// the first one's values, as after a rounding error, need not give what it recorded.
    pub fn hold_to_recordings(
        &mut self,
        meeting: &Meeting,
        outputs: &[Answer; 2],
        has_borrowed: bool,
    ) -> Result<Option<(Kind, usize)>, Mishap> {
        let subjects = BOTH.map(|side| self.parties[side].work.subject(meeting.steps[side], 0));
        let [one, other] = subjects.each_ref().map(|it| it.size);
        if one != other {
            let reason = format!("the first tape reads {one} bytes, and the second {other}");
            return Ok(Some((Kind::Unlike { reason }, AGAINST)));
        }
        let [Some(one), Some(other)] =
            BOTH.map(|side| self.parties[side].work.recorded(meeting.steps[side]))
        else {
            return Ok(None);
        };
        if one == other
            || are_unlike(outputs, [0, 0])
            || subjects.iter().any(|it| it.history.order_matters)
        {
            return Ok(None);
        }
        let here =
            Vec::from_iter(self.fetch(REFERENCE, 0, When::After)?.chunks(BLOCK_LEN).map(Hash::of));
        // One that matches neither may only have other padding.
        let odd = [&other, &one].iter().position(|recorded| **recorded == here);
        Ok(odd.filter(|&side| side == REFERENCE || !has_borrowed).map(|side| {
            let reason = format!(
                "both tapes give the same here, but the {} one's program got something else when it was recorded: its driver differs, or it races",
                ["first", "second"][side]
            );
            (Kind::Unlike { reason }, side)
        }))
    }
}
