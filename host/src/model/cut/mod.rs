//! Cuts a model out of a recording of several frames, and writes it only if it is right.
//!
//! | module | its question |
//! |---|---|
//! | [`repeats`], [`step`] | Which ops are the step? |
//! | [`frames`] | Where else did the program make that step? |
//! | [`untangle`] | If those frames overlap, which transfers are whose? |
//! | [`flow`] | Where did the memory that a step starts with come from? |
//! | [`wish`], [`named`] | Which ports has the user named? |
//! | [`watch`] | What did each frame send, get and start with? It runs the recording |
//! | [`passed`] | Which uploads are earlier results? |
//! | [`assemble`], [`ports`] | So what are the weights, the state and the ports? |
//! | [`proof`] | Does the model give the recorded results? |

mod assemble;
mod error;
mod flow;
mod frames;
mod named;
mod passed;
mod ports;
mod proof;
mod repeats;
mod spool;
mod step;
mod untangle;
mod watch;
mod wish;

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use gputape_engine::Observer;
use gputape_engine::model::{Kind, Op, Recording};
use gputape_tape::Tape;
use serde::{Deserialize, Serialize};

pub use self::error::{Error, Refusal};
use self::frames::Frames;
use self::proof::Samples;
use self::spool::Spool;
use self::untangle::Reordered;
pub use self::wish::{BadWish, Wish};
use super::{apart, backend};
use crate::findings::{Findings, Verdict};
use crate::trial::{self, Court, Form, Job, Quiet};
use crate::worker::Beacon;

/// What the user has said of the model.
#[derive(Default)]
pub struct Wishes {
    /// The launches of one step.
    pub launches: Option<Range<u64>>,
    pub inputs: Vec<Wish>,
    pub outputs: Vec<Wish>,
}

pub enum Outcome {
    Written(Summary),
    /// The device contradicts the recording, or may, so nothing can be learnt on it.
    Rejected(Box<Findings>),
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The launches of the first recorded step.
    pub launches: Range<u64>,
    /// What the user should know that the model leaves out or takes for granted.
    pub remarks: Vec<String>,
}

/// Writes a model to the file at `out`.
pub fn cut(
    tape: &Rc<Tape>,
    job: &Job,
    court: &mut Court,
    wishes: &Wishes,
    out: &Path,
) -> Result<Outcome, Error> {
    if !tape.facts.has_contents() {
        return Err(trial::Error::CallsOnly.into());
    }
    let findings = trial::replay(tape, &Job { form: Form::Script, ..job.clone() }, court)?;
    if findings.verdict != Some(Verdict::Match) && !findings.is_unchecked {
        return Ok(Outcome::Rejected(findings.into()));
    }
    let attempt = |warm_up| {
        let spool = &tempfile::tempfile_in(&job.scratch).map_err(trial::Error::from)?;
        let cutter = Cutter { tape, job, wishes, warm_up, out };
        // The replay has shown what the driver and the kernels print.
        let quiet = &mut Quiet(court.audience);
        let (summary, samples) =
            apart::run(quiet, job.timeout, |beacon| cutter.write(spool, beacon))??;
        let proof = |beacon: &mut Beacon| samples.prove(out, spool, job, beacon);
        apart::run(quiet, job.timeout, proof)??;
        Ok(Outcome::Written(summary))
    };
    match attempt(0) {
        Err(Error::Refused(Refusal { warm_up: Some(frames), cause })) => {
            let mut outcome = attempt(frames)?;
            if let Outcome::Written(summary) = &mut outcome {
                summary
                    .remarks
                    .insert(0, format!("earlier frames are taken for warm-up, since {cause}"));
            }
            Ok(outcome)
        }
        outcome => outcome,
    }
}

struct Cutter<'a> {
    tape: &'a Rc<Tape>,
    job: &'a Job,
    wishes: &'a Wishes,
    /// How many frames to leave out at the start.
    warm_up: usize,
    out: &'a Path,
}

impl Cutter<'_> {
    /// The ops, untangled if their frames overlap, and the recording's own index of each.
    fn in_order_of_frames(&self, ops: Vec<Op>) -> (Vec<Op>, Vec<usize>) {
        let survey = |ops: &[Op]| {
            let frames = Frames::find(ops, self.wishes.launches.clone(), 0).ok()?;
            Some((frames.overlap(), frames.all.len()))
        };
        let as_recorded = survey(&ops);
        if as_recorded.is_none_or(|(overlap, _)| overlap) {
            let order = untangle::order(&ops);
            let untangled = Vec::from_iter(order.iter().map(|&index| ops[index].clone()));
            let is_better = match (as_recorded, survey(&untangled)) {
                // A frame that ends by sending state for the next one does not overlap it.
                (Some((_, frames)), Some((_, untangled_frames))) => untangled_frames >= frames,
                (one, other) => one.or(other).is_some(),
            };
            if is_better {
                return (untangled, order);
            }
        }
        let order = Vec::from_iter(0..ops.len());
        (ops, order)
    }

    /// Writes a model that is not yet proved, and puts what will prove it in `spool`.
    fn write(
        &self,
        spool: &File,
        observer: &mut dyn Observer,
    ) -> Result<(Summary, Samples), Refusal> {
        let Cutter { tape, job, wishes, .. } = *self;
        let (recording, ops) = backend::recording(tape, job)?;
        let (ops, order) = self.in_order_of_frames(ops);
        let mut recording = Reordered { recording, order };
        let frames = Frames::find(&ops, wishes.launches.clone(), self.warm_up)?;
        let mut carried = flow::carried(&frames);
        let named = named::Named::of(wishes, &frames, &mut carried, &recording)?;
        let mut spool = Spool::new(spool);
        let seen = watch::watch(&frames, &carried, &named, &mut recording, &mut spool, observer)?;
        let evidence = assemble::Evidence {
            frames: &frames,
            carried: &carried,
            named: &named,
            seen: &seen,
            independent: &job.independent,
        };
        let model = evidence.assemble(&recording, &mut spool)?;
        let file = File::options().read(true).write(true).truncate(true).open(self.out)?;
        observer.call(ops[frames.step.start].call, "clBuildProgram");
        recording.save(model.plan, file)?;
        let mut numbers = frames.ops_of(0).filter_map(|op| match op.kind {
            Kind::Launch(number) => Some(number),
            _ => None,
        });
        let first = numbers.next().unwrap_or(0);
        let launches = first..numbers.last().unwrap_or(first) + 1;
        Ok((Summary { launches, remarks: model.remarks }, model.samples))
    }
}
