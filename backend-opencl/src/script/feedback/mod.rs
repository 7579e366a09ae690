//! Follows results through the host, so that a run on new inputs never gives a recorded answer.
//!
//! A tape has what the program gave the device, but not how it computed that. Once a result has
//! changed, whatever the program gives later is one of three things:
//!
//! - a copy of a result ([`copies`]), which gets that result's new bytes;
//! - something that it had shown before it read that result ([`values`]), which stays;
//! - in [`Doubt`]. Work that rests on it is not run, and its results are withheld.

mod copies;
mod values;

use std::collections::HashMap;
use std::ops::Range;

use self::copies::Piece;
pub(super) use self::values::covers_target;
use super::runner::Staged;
use super::{Access, Action, Error, MemoryId, Script, Step};

/// Something that the program may have computed from a result that has changed.
#[derive(Clone, Copy)]
pub struct Doubt {
    /// The step that has it, and the step that read the result.
    step: usize,
    what: What,
    result: usize,
    /// It is new data, or a number that the result holds, and not merely a number that is new.
    is_likely: bool,
}

/// The doubt that a message should name: the first that is likely, or else the first.
fn gravest(doubts: impl IntoIterator<Item = Option<Doubt>>) -> Option<Doubt> {
    doubts.into_iter().flatten().min_by_key(|doubt| (!doubt.is_likely, doubt.step))
}

#[derive(Clone, Copy)]
enum What {
    Bytes,
    Argument(usize),
    Size,
    Allocation(MemoryId),
    Program,
    /// Whether to go round a loop again.
    Repeats,
}

/// What one step takes from the host.
#[derive(Default)]
struct Needs {
    /// The first step by which the program had shown all of it, and the part that it showed last.
    shown: Option<(usize, What)>,
    /// Earlier reads that hold one of its numbers.
    echoes: Vec<(usize, What)>,
    /// The parts of an upload that are copies of results.
    pieces: Vec<Piece>,
    /// For a read that may decide whether a loop goes on, the steps of one round.
    round: Range<usize>,
}

/// Bytes of a root that a step reaches. A program's variables count as one more root.
struct Reach {
    root: usize,
    span: Range<u64>,
    writes: bool,
    /// It writes all of those bytes, whatever they held.
    replaces: bool,
}

pub struct Feedback {
    needs: Vec<Needs>,
    reaches: Vec<Vec<Reach>>,
    /// What each read gives on the recorded inputs, if work follows it.
    usual: Vec<Option<Vec<u8>>>,
    /// The step that fills the slot that each [`Action::Forward`] empties.
    senders: Vec<Option<usize>>,
    /// The rest is about the current run.
    first_changed: Option<usize>,
    changed: Vec<bool>,
    by_step: Vec<Option<Doubt>>,
    by_root: Vec<Option<(Range<u64>, Doubt)>>,
}

/// The number of steps whose results the program could have used for later work.
pub fn horizon(script: &Script) -> usize {
    let read =
        |step: &Step| if let Action::Read(read) = &step.action { Some(read.place) } else { None };
    let last_before = |earlier: &dyn Fn(&Step) -> bool, later: &dyn Fn(&Step) -> bool| {
        let end = script.steps.iter().rposition(later).unwrap_or(0);
        script.steps[..end].iter().rposition(earlier).map_or(0, |last| last + 1)
    };
    let is_work = |step: &Step| read(step).is_none() && !step.uses().is_empty();
    // A count can also say how much of another result to read.
    let is_count = |step: &Step| read(step).is_some_and(|it| it.size() <= values::FEW_BYTES as u64);
    let is_part = |step: &Step| read(step).is_some_and(|it| it.size() != script[it.memory].size);
    // The last flag of a loop decides that no more work follows.
    let last_flag =
        alike_reads(script).iter().filter_map(|reads| reads.last()).max().map(|it| it + 1);
    last_before(&|step| read(step).is_some(), &is_work)
        .max(last_before(&is_count, &is_part))
        .max(last_flag.unwrap_or(0))
}

/// Each series of reads of one size that follow different launches of one kernel.
fn alike_reads(script: &Script) -> Vec<Vec<usize>> {
    let (mut series, mut launch) = (HashMap::<_, Vec<(usize, usize)>>::new(), None);
    for (at, step) in script.steps.iter().enumerate() {
        match (&step.action, launch) {
            (Action::Launch(it), _) => launch = Some((it.kernel, at)),
            (Action::Read(read), Some((kernel, launched))) => {
                let reads = series.entry((kernel, read.place.size())).or_default();
                reads.extend(
                    reads.last().is_none_or(|it| it.1 != launched).then_some((at, launched)),
                );
            }
            _ => {}
        }
    }
    let series = series.into_values().filter(|reads| reads.len() > 1);
    series.map(|reads| reads.into_iter().map(|read| read.0).collect()).collect()
}

impl Feedback {
    /// `usual` has the bytes of each read of a run on the recorded inputs. `has_variables` is by program.
    pub fn new(
        script: &Script,
        usual: Vec<Option<Vec<u8>>>,
        has_variables: &[bool],
    ) -> Result<Feedback, Error> {
        let count = script.steps.len();
        let mut needs = values::needs(script, &usual);
        copies::find(script, &usual, &mut needs)?;
        // A series of results that ends at its first that is all zeros is a loop that ran until then.
        let is_zero = |at: &usize| usual[*at].iter().flatten().all(|&byte| byte == 0);
        for reads in alike_reads(script) {
            if reads.iter().position(is_zero) == Some(reads.len() - 1) {
                reads.windows(2).for_each(|pair| needs[pair[1]].round = pair[0]..pair[1]);
            }
        }
        let mut slots = HashMap::new();
        let sender = |(index, step): (usize, &Step)| match &step.action {
            Action::Read(read) => read.slot.and_then(|slot| slots.insert(slot, index).and(None)),
            Action::Forward { slot, .. } => slots.get(slot).copied(),
            _ => None,
        };
        Ok(Feedback {
            needs,
            reaches: script.steps.iter().map(|step| reaches(script, step, has_variables)).collect(),
            usual,
            senders: script.steps.iter().enumerate().map(sender).collect(),
            first_changed: None,
            changed: vec![false; count],
            by_step: vec![None; count],
            by_root: vec![None; script.memories.len() + script.programs.len()],
        })
    }

    /// Takes a step to be as recorded, but for what it copies from one result.
    pub fn trust(&mut self, index: usize) {
        let mut pieces = std::mem::take(&mut self.needs[index].pieces);
        // Bytes that the program had sent before any result held them are its own, as the zeros that clear a
        // counter are.
        for Piece { sources, .. } in &mut pieces {
            sources.sort_by_key(|source| self.usual[source.0].is_some());
            sources.truncate(1);
        }
        self.needs[index] = Needs { pieces, ..Needs::default() };
    }

    /// Notes that the user gives an upload's bytes.
    pub fn replace(&mut self, index: usize) {
        self.needs[index] = Needs::default();
    }

    pub fn start_run(&mut self) {
        self.first_changed = None;
        self.changed.fill(false);
        self.by_step.fill(None);
        self.by_root.fill(None);
    }

    /// Whether the bytes of this read are needed before the next step.
    pub fn watches(&self, index: usize) -> bool {
        self.usual[index].is_some()
    }

    pub fn is_copy(&self, index: usize) -> bool {
        !self.needs[index].pieces.is_empty()
    }

    /// Puts the new bytes of the results that an upload copies into its own.
    pub fn pass_on(&self, index: usize, staged: &mut [Staged]) {
        let (earlier, rest) = staged.split_at_mut(index);
        for piece in &self.needs[index].pieces {
            rest[0].bytes[piece.range.clone()].copy_from_slice(piece.bytes(0, earlier));
        }
    }

    /// Notes that a step is about to run. Returns whether it rests on nothing that is in doubt.
    pub fn admit(&mut self, index: usize, staged: &[Staged]) -> bool {
        let inherited = self.reaches[index].iter().filter(|it| !it.replaces).map(|reach| {
            let (span, doubt) = self.by_root[reach.root].as_ref()?;
            (span.start < reach.span.end && reach.span.start < span.end).then_some(*doubt)
        });
        let sent = self.senders[index].and_then(|read| self.by_step[read]);
        let doubt = gravest(inherited.chain([sent, self.own_doubt(index, staged)]));
        self.by_step[index] = doubt;
        self.mark(index, doubt);
        doubt.is_none()
    }

    fn own_doubt(&self, step: usize, staged: &[Staged]) -> Option<Doubt> {
        let (first, needs) = (self.first_changed?, &self.needs[step]);
        let doubt = |result, what| Doubt { step, what, result, is_likely: true };
        let copied = needs.pieces.iter().find_map(|piece| {
            let steps = || piece.sources.iter().map(|source| source.0);
            let changed = steps().find(|&source| self.changed[source])?;
            // Of several that were equal when it was recorded, nobody knows which was copied.
            let agree = (1..piece.sources.len())
                .all(|it| piece.bytes(it, staged) == piece.bytes(0, staged));
            let inherited = steps().find_map(|source| self.by_step[source]);
            inherited.or((!agree).then(|| doubt(changed, What::Bytes)))
        });
        let echo = needs.echoes.iter().find(|echo| self.changed[echo.0]);
        let new = needs.shown.filter(|shown| shown.0 > first);
        copied.or(echo.map(|&(read, what)| doubt(read, what))).or(new.map(|(_, what)| Doubt {
            is_likely: matches!(what, What::Bytes),
            ..doubt(first, what)
        }))
    }

    /// Records whether what a step writes is in doubt.
    fn mark(&mut self, index: usize, doubt: Option<Doubt>) {
        for Reach { root, span, replaces, .. } in self.reaches[index].iter().filter(|it| it.writes)
        {
            self.by_root[*root] = match (self.by_root[*root].take(), doubt) {
                (Some((old, first)), Some(_)) => {
                    let both = old.start.min(span.start)..old.end.max(span.end);
                    gravest([Some(first), doubt]).map(|doubt| (both, doubt))
                }
                (None, Some(doubt)) => Some((span.clone(), doubt)),
                (old, None) => old.filter(|(old, _)| {
                    !(*replaces && span.start <= old.start && old.end <= span.end)
                }),
            };
        }
    }

    /// Takes in what a step has left in its bytes.
    pub fn see(&mut self, index: usize, bytes: &[u8]) {
        let Some(usual) = &self.usual[index] else { return };
        if self.by_step[index].is_some() || usual != bytes {
            self.changed[index] = true;
            self.first_changed.get_or_insert(index);
            let doubt = Doubt { step: index, what: What::Repeats, result: index, is_likely: true };
            self.needs[index].round.clone().for_each(|step| self.mark(step, Some(doubt)));
        }
    }

    /// Why the last run left this step out, if it did.
    pub fn doubt(&self, index: usize) -> Option<Doubt> {
        self.by_step[index]
    }
}

impl Doubt {
    /// `input` gives the number of the input that a step is.
    pub fn explain(self, script: &Script, input: impl Fn(usize) -> Option<usize>) -> Error {
        let (step, result) = (&script.steps[self.step], &script.steps[self.result]);
        let kernel = step.launch().map(|launch| &script.kernels[launch.kernel]);
        let what = match (self.what, kernel) {
            (What::Argument(index), Some(kernel)) => match kernel.parameters.get(index) {
                Some(it) => format!("argument {index} ({}) of kernel {}", it.name, kernel.name),
                None => format!("argument {index} of kernel {}", kernel.name),
            },
            (What::Program, Some(kernel)) => {
                format!("the source or options of {}", script.programs[kernel.program].name)
            }
            (What::Size, Some(kernel)) => format!("the launch size of kernel {}", kernel.name),
            (What::Size, None) => "the size or offset".into(),
            (What::Allocation(memory), _) => format!("the size of {}", script[memory].name),
            (What::Repeats, _) => "the number of rounds of the loop".into(),
            _ => "the bytes written".into(),
        };
        let input = input(self.step).filter(|_| matches!(self.what, What::Bytes));
        Error::RestsOnHost { what, call: step.call, name: step.name, result: result.call, input }
    }
}

fn reaches(script: &Script, step: &Step, has_variables: &[bool]) -> Vec<Reach> {
    let (place, replaces) = match &step.action {
        Action::Write(place, _) | Action::Forward { place, .. } => (Some(place), true),
        Action::Patch { place, .. } => (Some(place), false),
        Action::Read(read) => (Some(&read.place), false),
        Action::Command(command) => (None, covers_target(script, command)),
        _ => (None, false),
    };
    let memories = step.uses().into_iter().map(|used| {
        let memory = &script[used.memory];
        let (span, is_dense) = place.map_or((memory.span.clone(), true), |it| it.span(memory));
        let writes = used.access == Access::Writes;
        Reach { root: memory.root.0, span, writes, replaces: replaces && writes && is_dense }
    });
    let program = step.launch().map(|launch| script.kernels[launch.kernel].program);
    let variables = program.filter(|&program| has_variables[program]).map(|program| Reach {
        root: script.memories.len() + program,
        span: 0..1,
        writes: true,
        replaces: false,
    });
    memories.chain(variables).collect()
}
