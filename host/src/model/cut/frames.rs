//! Finds each frame in which the program made the step.
//!
//! A frame may have other ops among the step's, as when the first one loads weights as it needs them. It may
//! also lack the step's downloads, as warm-up often does.

use std::collections::HashSet;
use std::ops::Range;

use gputape_engine::model::{Access, Op, Operand, Site};

use super::error::{Cause, Refusal};
use super::step::{self, is_download, is_launch, is_upload};

pub struct Frames<'a> {
    pub ops: &'a [Op],
    /// The ops that the model repeats. A *place* is an index into these.
    pub step: Range<usize>,
    /// For each frame, the op at each place.
    pub all: Vec<Vec<Option<usize>>>,
    /// How many frames at the start may be warm-up, if they do not fit the others.
    doubtful: usize,
    /// For a transfer's place, the work that has its memory next, or for a download, had it last.
    anchors: Vec<Option<Site>>,
}

impl<'a> Frames<'a> {
    /// `launches` are those of one step, if the user has chosen. The first `warm_up` frames are left out.
    pub fn find(
        ops: &'a [Op],
        launches: Option<Range<u64>>,
        warm_up: usize,
    ) -> Result<Self, Refusal> {
        let (step, chosen) = match launches {
            Some(launches) => {
                step::around(ops, launches).map(|(step, first)| (step, Some(first)))?
            }
            None => (step::find(ops)?, None),
        };
        let mut frames = Frames::of(ops, step);
        if let Some(turned) = chosen.map_or_else(|| frames.turned(), |_| None) {
            frames = turned;
        }
        frames.all.drain(..warm_up.min(frames.all.len() - 1));
        let has_wait =
            frames.template().windows(2).any(|it| is_download(&it[0]) && !is_download(&it[1]));
        frames.doubtful = match chosen {
            _ if warm_up != 0 => 0,
            Some(first) => frames.all.iter().filter(|frame| end(frame) <= first).count(),
            // After a wait for a result, the program may have chosen to do otherwise.
            None => usize::from(frames.all.len() > 2 && !has_wait),
        };
        frames.refuse_irregular(chosen.is_none()).map(|()| frames)
    }

    fn of(ops: &'a [Op], step: Range<usize>) -> Self {
        let anchors = anchors(&ops[step.clone()]);
        let mut frames = Frames { ops, step, all: Vec::new(), doubtful: 0, anchors };
        frames.gather();
        frames
    }

    /// If the step ends with uploads that each frame could start with, the frames that do. Otherwise every
    /// answer would come a frame late.
    fn turned(&self) -> Option<Self> {
        let Range { start, end } = self.step;
        let count = self.template().iter().rev().take_while(|op| is_upload(op)).count();
        let earlier = start.checked_sub(count).filter(|_| count != 0)?;
        let mut pairs = self.ops[earlier..start].iter().zip(&self.ops[end - count..]);
        let turned = pairs
            .all(|(one, other)| one.form == other.form)
            .then(|| Frames::of(self.ops, earlier..end - count));
        turned.filter(|turned| turned.all.len() >= self.all.len())
    }

    pub fn template(&self) -> &'a [Op] {
        &self.ops[self.step.clone()]
    }

    pub fn ops_of(&self, frame: usize) -> impl Iterator<Item = &'a Op> {
        self.all[frame].iter().flatten().map(|&op| &self.ops[op])
    }

    /// The op that a frame has at a place which is not a download's.
    pub fn op(&self, frame: usize, place: usize) -> usize {
        self.all[frame][place].expect("a frame can lack only downloads")
    }

    /// The ops that are no part of any frame, from the end of the one before this to the end of this.
    pub fn extras(&self, frame: usize) -> impl Iterator<Item = usize> {
        let own = &self.all[frame];
        let start = frame.checked_sub(1).map_or(start(own), |before| end(&self.all[before]));
        let own_ops: HashSet<_> = own.iter().flatten().copied().collect();
        (start..end(own)).filter(move |op| !own_ops.contains(op))
    }

    /// The ops before the first frame, and those after the last.
    pub fn outside(&self) -> [&'a [Op]; 2] {
        [&self.ops[..start(&self.all[0])], &self.ops[end(&self.all[self.all.len() - 1])..]]
    }

    /// Whether the step sends what only a later one uses, or reads what only an earlier one wrote.
    pub fn overlap(&self) -> bool {
        let (step, later) = (self.template(), &self.ops[self.step.end..]);
        let has = |op: &Op, memory| op.operands.iter().any(|it| it.memory == memory);
        let is_astray = |place: usize| match step[place].operands.first() {
            Some(sent) if is_upload(&step[place]) => {
                let next = later.iter().find(|op| has(op, sent.memory));
                !step[place + 1..].iter().any(|op| has(op, sent.memory))
                    && next.is_some_and(|op| !is_upload(op))
            }
            // A loop may really start by looking at its state, and then the first frame does too.
            _ => {
                is_download(&step[place])
                    && self.anchors[place].is_none()
                    && self.all[0][place].is_none()
            }
        };
        (0..step.len()).any(is_astray)
    }

    /// How many frames to leave out as warm-up for a fault in this one, or just before it.
    pub fn warm_up_for(&self, frame: usize) -> Option<usize> {
        Some(self.doubtful).filter(|&doubtful| doubtful != 0 && frame <= doubtful)
    }

    fn gather(&mut self) {
        let mut all = vec![Vec::from_iter(self.step.clone().map(Some))];
        while let Some(earlier) = self.bind(0..start(&all[all.len() - 1])) {
            all.push(earlier);
        }
        all.reverse();
        loop {
            let from = end(&all[all.len() - 1]);
            let mut needed = self.template().iter().filter(|op| !is_download(op));
            let to = needed.try_fold(from, |at, op| {
                Some(at + self.ops[at..].iter().position(|it| it.form == op.form)? + 1)
            });
            let Some(later) = to.and_then(|to| self.bind(from..to)) else { break };
            all.push(later);
        }
        for index in 0..all.len() {
            let limit = all.get(index + 1).map_or(self.ops.len(), |next| start(next));
            let floor = index.checked_sub(1).map_or(0, |before| end(&all[before]));
            self.bind_downloads(&mut all[index], floor..limit);
        }
        self.all = all;
    }

    /// Whether an op can stand at a place of a frame whose work has been found.
    fn fits(&self, frame: &[Option<usize>], place: usize, op: usize) -> bool {
        let anchor = |site: Site| Some((frame[site.op]?, site.operand));
        self.ops[op].form == self.template()[place].form
            && self.anchors[place].and_then(anchor).is_none_or(|(work, operand)| {
                let memory = self.ops[work].operands[operand].memory;
                let replaces = |it: &Operand| it.memory == memory && it.access == Access::Replaces;
                // An upload from the set-up may have been filled over before the work could read it.
                let mut between = (op..work).map(|at| &self.ops[at]).filter(|it| !is_upload(it));
                self.ops[op].operands[0].memory == memory
                    && !between.any(|it| it.operands.iter().any(replaces))
            })
    }

    /// The last frame within some ops, without its downloads.
    fn bind(&self, mut within: Range<usize>) -> Option<Vec<Option<usize>>> {
        let mut frame = vec![None; self.step.len()];
        for place in (0..frame.len()).rev().filter(|&at| !is_download(&self.template()[at])) {
            frame[place] = Some(within.rfind(|&op| self.fits(&frame, place, op))?);
        }
        Some(frame)
    }

    fn bind_downloads(&self, frame: &mut [Option<usize>], mut within: Range<usize>) {
        for place in 0..frame.len() {
            if frame[place].is_none() {
                let limit = frame[place..].iter().flatten().next().map_or(within.end, |&next| next);
                frame[place] = (within.start..limit).find(|&op| self.fits(frame, place, op));
            }
            within.start = frame[place].map_or(within.start, |op| op + 1);
        }
    }

    /// Refuses a recording in which some frames launched the step's kernels more often, or otherwise.
    fn refuse_irregular(&self, looks_at_end: bool) -> Result<(), Refusal> {
        let launches = || self.template().iter().filter(|op| is_launch(op));
        let kernels: HashSet<_> = launches().map(|op| op.family).collect();
        let is_ours = |op: &&Op| kernels.contains(&op.family);
        for frame in (1..self.all.len()).rev() {
            if let Some(op) = self.extras(frame).map(|op| &self.ops[op]).find(is_ours) {
                let cause = Cause::Irregular(op.into());
                return Err(Refusal { cause, warm_up: self.warm_up_for(frame) });
            }
        }
        // The program may have been stopped in the middle of a frame.
        let (late, mut expected) = (self.outside()[1], launches());
        let mut is_expected = |op: &Op| expected.next().is_some_and(|it| it.form == op.form);
        match late.iter().filter(is_ours).find(|op| looks_at_end && !is_expected(op)) {
            Some(op) => Err(Cause::Irregular(op.into()).into()),
            None => Ok(()),
        }
    }
}

fn start(frame: &[Option<usize>]) -> usize {
    frame.iter().flatten().next().map_or(0, |&first| first)
}

fn end(frame: &[Option<usize>]) -> usize {
    frame.iter().flatten().next_back().map_or(0, |&last| last + 1)
}

fn anchors(step: &[Op]) -> Vec<Option<Site>> {
    let anchor = |(place, op): (usize, &Op)| {
        let site = |other: usize| {
            let has_it = |it: &Operand| it.memory == op.operands[0].memory;
            let is_work = !is_upload(&step[other]) && !is_download(&step[other]);
            let operand = step[other].operands.iter().position(has_it).filter(|_| is_work)?;
            Some(Site { op: other, operand })
        };
        match op {
            _ if is_upload(op) => (place + 1..step.len()).find_map(site),
            _ if is_download(op) => (0..place).rev().find_map(site),
            _ => None,
        }
    };
    step.iter().enumerate().map(anchor).collect()
}
