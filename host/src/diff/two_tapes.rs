//! What a search also asks when its sides are two tapes.

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_engine::work::Access;

use super::Kind;
use super::meeting::Meeting;
use super::search::are_unlike;
use super::sides::{AGAINST, BOTH, Mishap, REFERENCE, Sides};
use crate::inspect::side::{Answer, Question};
use crate::inspect::{Place, When};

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
                let first = self.fetch(AGAINST, operand[AGAINST], When::After)?;
                let tried = self.ask(AGAINST, Question::Try(operand[AGAINST], ours.clone()))?;
                let again = self.fetch(AGAINST, operand[AGAINST], When::Again)?;
                let is_left_alone = |at: usize| first[at] == theirs[at] && again[at] == ours[at];
                let mut others = tried.hashes.iter().zip(&outputs[AGAINST].hashes).enumerate();
                matters = (0..first.len()).any(|at| first[at] != again[at] && !is_left_alone(at))
                    || others.any(|(at, (now, then))| at != operand[AGAINST] && now != then);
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

    /// Whether a read that both sides have just made is of two sizes, or was recorded with two values though
    /// it has one here. Returns the finding, and the side that it is about.
    pub fn hold_to_recordings(
        &mut self,
        meeting: &Meeting,
        outputs: &[Answer; 2],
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
        Ok(odd.map(|side| {
            let reason = format!(
                "both tapes give the same here, but the {} one's program got something else when it was recorded: its driver differs, or it races",
                ["first", "second"][side]
            );
            (Kind::Unlike { reason }, side)
        }))
    }
}
