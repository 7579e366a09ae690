//! Runs a plan on new inputs, and follows its results through the CPU.
//!
//! What the CPU wrote after a submission may have been computed from that submission's results. A
//! copy of a result gets the new bytes. Other data is in doubt, and the run stops there. A driver
//! writes commands anew for each submission, so those are in doubt only if they hold a changed result.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use gputape_tape::Ranges;

use super::{Direction, Piece, Plan, Player, Stop, bytes};
use crate::ObjectId;
use crate::kinds::READ_ONLY;

/// A copy is looked for in the results of so many submissions before it.
const LOOK_BACK: usize = 16;
/// Fewer equal bytes than this can be chance, unless they are all of a result.
const LEAST_COPY: usize = 16;
/// A copy shows only where it changed memory, so it is taken to go on through zeros for this far.
const MARGIN: u64 = 256;

/// A write of the CPU's that may have been computed from a result which new inputs have changed.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the program may have computed what it wrote to {object} before call {call} ({name}) from the result of an earlier submission, which has now changed; if it did not, say so with --independent {call}"
)]
pub struct Doubt {
    object: String,
    call: u64,
    name: &'static str,
}

/// Bytes of a result that the CPU passed on to a later submission.
struct Link {
    /// The indices of the two submissions.
    from: usize,
    to: usize,
    source: ObjectId,
    range: Range<u64>,
    target: ObjectId,
    /// Where a copy goes. A word in commands may be there by chance, so it has no such place.
    offset: Option<u64>,
    /// What the source held when it was recorded, and the part of that which was surely copied.
    recorded: Vec<u8>,
    sure: Range<usize>,
    now: Vec<u8>,
}

#[derive(Default)]
pub struct Feedback {
    /// In the order of `to`.
    links: Vec<Link>,
    /// For each submission: the links that start there, the objects in which the CPU first wrote data
    /// that is no copy, and whether the user has said that it rests on no result.
    sent: Vec<Vec<usize>>,
    data: Vec<Vec<ObjectId>>,
    is_trusted: Vec<bool>,
    /// The submission at which the last run stopped, and the object in doubt.
    stopped: Option<(usize, ObjectId)>,
}

impl Feedback {
    pub fn of(plan: &Plan) -> Feedback {
        let count = plan.steps.len();
        let mut feedback = Feedback {
            sent: vec![Vec::new(); count],
            is_trusted: vec![false; count],
            ..Feedback::default()
        };
        // The words that are never checked, such as times, and where each word of a result last was.
        let (mut unchecked, mut words) = (HashMap::<_, Ranges>::new(), HashMap::new());
        let is_commands = plan.command_objects();
        let wanted = plan
            .steps
            .iter()
            .flat_map(|step| &step.inputs)
            .filter(|it| is_commands.contains(&it.object));
        let wanted: HashSet<_> = wanted.flat_map(|piece| piece.bytes.as_chunks::<4>().0).collect();
        for (to, step) in plan.steps.iter().enumerate() {
            let mut data = Vec::new();
            for pieces in step.inputs.chunk_by(|one, next| one.object == next.object) {
                let target = pieces[0].object;
                let is_unchecked = |piece: &Piece| {
                    unchecked.get(&target).is_some_and(|it| it.gaps(piece.range()).is_empty())
                };
                if is_commands.contains(&target) {
                    for word in pieces.iter().flat_map(|piece| piece.bytes.as_chunks::<4>().0) {
                        let Some(&(from, source, at)) = words.get(word) else { continue };
                        let (range, recorded, now) = (at..at + 4, word.to_vec(), word.to_vec());
                        feedback.links.push(Link {
                            from,
                            to,
                            source,
                            range,
                            target,
                            offset: None,
                            recorded,
                            sure: 0..4,
                            now,
                        });
                    }
                } else if let Some(link) = plan.find_copy(to, pieces) {
                    feedback.links.push(link);
                } else if !pieces.iter().all(is_unchecked) {
                    data.push(target);
                }
            }
            feedback.data.push(data);
            step.repairs
                .iter()
                .for_each(|it| unchecked.entry(it.object).or_default().add(it.range()));
            for piece in &step.results {
                let all = (piece.offset..).step_by(4).zip(piece.bytes.as_chunks::<4>().0);
                let telling = all.filter(|(at, word)| {
                    wanted.contains(word)
                        && u32::from_le_bytes(**word) > 1
                        && !unchecked
                            .get(&piece.object)
                            .is_some_and(|it| it.overlaps(&(*at..at + 4)))
                });
                words.extend(telling.map(|(at, word)| (word, (to, piece.object, at))));
            }
        }
        for (index, link) in feedback.links.iter().enumerate() {
            feedback.sent[link.from].push(index);
        }
        feedback
    }

    /// Takes what the CPU wrote before the submissions of these calls as recorded, but for copies.
    pub fn trust(&mut self, plan: &Plan, calls: &Range<u64>) {
        let steps = plan.steps.iter().zip(&mut self.is_trusted);
        steps.for_each(|(step, is_trusted)| *is_trusted |= calls.contains(&step.place.call));
    }

    /// Why the last run did not give all that the tape writes to an object, or with none, to any.
    pub fn doubt(&self, plan: &Plan, output: Option<ObjectId>) -> Option<Doubt> {
        let (index, object) = self.stopped?;
        let mut left_out = plan.steps[index..].iter().flat_map(|step| {
            let pieces = step.inputs.iter().chain(&step.results).chain(&step.repairs);
            pieces.map(|piece| piece.object)
        });
        let (object, place) = (plan.known.get(&object)?.0.to_string(), &plan.steps[index].place);
        let doubt = Doubt { object, call: place.call, name: place.name };
        output.is_none_or(|output| left_out.any(|it| it == output)).then_some(doubt)
    }

    /// Makes one run in which some objects start with other bytes, and checks nothing.
    pub fn run<'a>(
        &mut self,
        plan: &Plan,
        player: &mut dyn Player,
        limit: Duration,
        inputs: impl Iterator<Item = (ObjectId, &'a [u8])> + Clone,
    ) -> Result<(), Stop> {
        plan.restore(player)?;
        self.stopped = None;
        let (mut has_new_input, mut has_changed, mut next_link) = (false, false, 0);
        for (index, step) in plan.steps.iter().enumerate() {
            let known = |id| plan.known.get(&id).filter(|known| known.1 == index);
            let is_given =
                |object| known(object).is_some() && inputs.clone().any(|it| it.0 == object);
            let count = self.links[next_link..].iter().take_while(|link| link.to == index).count();
            let links = &self.links[next_link..next_link + count];
            next_link += count;
            let unsure = links.iter().filter(|link| link.is_unsure()).map(|link| link.target);
            let mut doubted =
                self.data[index].iter().copied().chain(unsure).filter(|&it| !is_given(it));
            if let Some(object) = doubted.next().filter(|_| has_changed && !self.is_trusted[index])
            {
                self.stopped = Some((index, object));
                return Ok(());
            }
            plan.upload(player, &step.inputs)?;
            for link in links.iter().filter(|_| has_changed) {
                if let Some(((object, _), offset)) = plan.known.get(&link.target).zip(link.offset) {
                    let copied = &link.now[link.sure.clone()];
                    bytes(player, object)?[offset as usize..][..copied.len()]
                        .copy_from_slice(copied);
                    player.flush(object, Direction::ToGpu)?;
                }
            }
            for (id, new) in inputs.clone() {
                let Some((object, _)) = known(id) else { continue };
                bytes(player, object)?[..new.len()].copy_from_slice(new);
                player.flush(object, Direction::ToGpu)?;
                has_new_input = true;
            }
            player
                .again(step.ticket)
                .and_then(|()| player.wait(step.ticket, limit))
                .map_err(|stop| step.explain(stop, 1))?;
            // A tape has only the words that changed, so any of the others may be a result too.
            has_changed |= has_new_input;
            for &link in &self.sent[index] {
                let Link { source, range, now, .. } = &mut self.links[link];
                let Some((object, _)) = plan.known.get(source) else { continue };
                player.flush(object, Direction::FromGpu)?;
                now.copy_from_slice(
                    &bytes(player, object)?[range.start as usize..range.end as usize],
                );
            }
        }
        Ok(())
    }
}

impl Link {
    /// Whether a result has changed where the CPU may or may not have copied it.
    fn is_unsure(&self) -> bool {
        let differs = |part: Range<usize>| self.now[part.clone()] != self.recorded[part];
        match self.offset {
            None => differs(self.sure.clone()),
            Some(_) => differs(0..self.sure.start) || differs(self.sure.end..self.now.len()),
        }
    }
}

impl Plan {
    /// The command buffers, and the state that a driver writes for every submission.
    fn command_objects(&self) -> HashSet<ObjectId> {
        let mut writes = HashMap::<_, HashSet<_>>::new();
        for (index, step) in self.steps.iter().enumerate() {
            step.inputs
                .iter()
                .for_each(|piece| _ = writes.entry(piece.object).or_default().insert(index));
        }
        let state = writes.into_iter().filter(|(id, steps)| {
            let is_early = |(object, first): &(super::Object, usize)| {
                object.flags & READ_ONLY != 0 && *first == 0
            };
            steps.len() + 1 == self.steps.len() && self.known.get(id).is_some_and(is_early)
        });
        state.map(|(id, _)| id).chain(self.commands.iter().copied()).collect()
    }

    /// The one result of which all that the CPU wrote in an object before submission `to` is a copy.
    fn find_copy(&self, to: usize, written: &[Piece]) -> Option<Link> {
        let longest = written.iter().max_by_key(|piece| piece.bytes.len())?;
        let head = &longest.bytes[..longest.bytes.len().min(64)];
        let total = |pieces: &[Piece]| pieces.iter().map(|piece| piece.bytes.len()).sum::<usize>();
        let (start, end) = (written[0].offset, written.last()?.range().end);
        let mut found = None;
        for from in to.saturating_sub(LOOK_BACK)..to {
            let step = &self.steps[from];
            for results in step.results.chunk_by(|one, next| one.object == next.object) {
                let source = results[0].object;
                let Some(((_, image), (object, _))) =
                    step.subjects.get(&source).zip(self.known.get(&source))
                else {
                    continue;
                };
                let is_telling = total(written) >= LEAST_COPY || total(written) == total(results);
                let places = results.iter().filter(|_| is_telling).flat_map(|piece| {
                    let windows = (piece.offset..).zip(piece.bytes.windows(head.len())).step_by(4);
                    windows.filter(|(_, window)| *window == head).map(|(at, _)| at)
                });
                for (tried, at) in places.enumerate() {
                    let first = at.checked_sub(longest.offset.checked_sub(start)?);
                    let Some(sure) = first
                        .map(|first| first..first + (end - start))
                        .filter(|it| it.end <= object.size)
                    else {
                        continue;
                    };
                    let range =
                        sure.start.saturating_sub(MARGIN)..object.size.min(sure.end + MARGIN);
                    let mut recorded = vec![0; (range.end - range.start) as usize];
                    image.read(range.start, &mut recorded);
                    let (before, rest) = recorded.split_at((sure.start - range.start) as usize);
                    let (copied, after) = rest.split_at((end - start) as usize);
                    let is_copy = written.iter().all(|piece| {
                        let part = piece
                            .offset
                            .checked_sub(start)
                            .and_then(|it| copied.get(it as usize..));
                        part.is_some_and(|part| part.starts_with(&piece.bytes))
                    });
                    if tried >= LOOK_BACK || is_copy && found.is_some() {
                        return None;
                    } else if is_copy {
                        let zeros_before =
                            before.iter().rev().take_while(|&&byte| byte == 0).count() / 4 * 4;
                        let zeros_after =
                            after.iter().take_while(|&&byte| byte == 0).count() / 4 * 4;
                        let recorded = recorded[before.len() - zeros_before..]
                            [..zeros_before + copied.len() + zeros_after]
                            .to_vec();
                        found = Some(Link {
                            from,
                            to,
                            source,
                            range: sure.start - zeros_before as u64..sure.end + zeros_after as u64,
                            target: longest.object,
                            offset: Some(start),
                            now: recorded.clone(),
                            sure: zeros_before..zeros_before + copied.len(),
                            recorded,
                        });
                    }
                }
            }
        }
        found
    }
}
