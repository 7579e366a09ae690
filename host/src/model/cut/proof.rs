//! Runs a new model on the recorded frames, as a user will run it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use gputape_core::schema::Format;
use gputape_engine::Observer;
use gputape_engine::model::Port;
use serde::{Deserialize, Serialize};

use super::error::{Call, Cause, Refusal};
use super::spool::Saved;
use crate::judge::Tolerance;
use crate::model::{self, Runtime};
use crate::trial::Job;

/// After all the frames and a reset, this many run again.
const FRAMES_AFTER_RESET: usize = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Samples {
    pub frames: Vec<Sample>,
    /// The frames before which the program went back to its first state.
    pub resets: BTreeSet<usize>,
    /// A call whose memory may hold what a frame before the last one wrote, and that object.
    pub delayed: Option<(Call, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sample {
    /// One for each of the model's ports. A frame may not have read an output.
    pub inputs: Vec<Saved>,
    pub outputs: Vec<Option<(Saved, Call)>>,
    /// A call in or just before the frame that writes, and is no part of the step.
    pub suspect: Option<Call>,
    /// As in a [`Refusal`].
    pub warm_up: Option<usize>,
}

impl From<model::Error> for Refusal {
    fn from(error: model::Error) -> Refusal {
        Cause::Stopped(format!("the model does not run: {error}")).into()
    }
}

impl Samples {
    pub fn prove(
        &self,
        model: &Path,
        spool: &File,
        job: &Job,
        observer: &mut dyn Observer,
    ) -> Result<(), Refusal> {
        let mut runtime = Runtime::load(model, job.device.as_deref())?;
        let frames = self.frames.iter().enumerate();
        for (turn, (frame, sample)) in
            frames.clone().chain(frames.take(FRAMES_AFTER_RESET)).enumerate()
        {
            if turn == self.frames.len() || self.resets.contains(&frame) {
                runtime.reset()?;
            }
            for (index, saved) in sample.inputs.iter().enumerate() {
                // An allocator may have given this frame a larger or a smaller object.
                let (bytes, input) = (saved.read(spool)?, runtime.input(index)?);
                input.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
            }
            let call = sample.outputs.iter().flatten().next().map_or(0, |it| it.1.index());
            observer.call(call, "the model's step");
            runtime.step()?;
            for (index, port) in runtime.manifest().outputs.iter().enumerate() {
                let Some((recorded, call)) = &sample.outputs[index] else { continue };
                if !agree(&recorded.read(spool)?, runtime.output(index)?, port, job.tolerance) {
                    let (output, call) = (port.name.clone(), call.clone());
                    let suspect =
                        self.frames[..=frame].iter().rev().find_map(|it| it.suspect.clone());
                    let cause =
                        match self.delayed.clone().filter(|_| frame != 0 && suspect.is_none()) {
                            Some((call, object)) => Cause::Delayed(call, object),
                            None => Cause::Unproven { frame, output, call, suspect },
                        };
                    return Err(Refusal { cause, warm_up: sample.warm_up });
                }
            }
        }
        Ok(())
    }
}

fn agree(recorded: &[u8], given: &[u8], port: &Port, tolerance: Option<Tolerance>) -> bool {
    let len = recorded.len().min(given.len());
    let float = port.element.filter(|it| it.format == Format::Float);
    recorded[..len] == given[..len]
        || tolerance.zip(float).is_some_and(|(tolerance, float)| {
            let mut pairs = recorded.chunks(float.size).zip(given.chunks(float.size));
            pairs.all(|(recorded, given)| tolerance.accepts(recorded, given))
        })
}
