//! Decides from all that was seen what is a weight, what is state and what is a port.

mod doubts;
mod places;
mod sizes;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use gputape_engine::model::{About, Access, Manifest, Op, Plan, Recording, Site, State};

use super::error::{Call, Cause, Refusal};
use super::flow::{Carried, Origin};
use super::frames::Frames;
use super::named::{Named, Side, Target};
use super::ports::{self, Draft};
use super::proof::{Sample, Samples};
use super::spool::{Saved, Spool, varies};
use super::watch::Seen;

pub struct Evidence<'a> {
    pub frames: &'a Frames<'a>,
    pub carried: &'a [Carried],
    pub named: &'a Named<'a>,
    pub seen: &'a Seen,
    /// Calls from whose results, the user says, the program computed nothing.
    pub independent: &'a [Range<u64>],
}

pub struct Model {
    pub plan: Plan,
    pub samples: Samples,
    pub remarks: Vec<String>,
}

struct Assembly<'a, 'b> {
    frames: &'a Frames<'a>,
    named: &'a Named<'a>,
    seen: &'a Seen,
    independent: &'a [Range<u64>],
    recording: &'a dyn Recording,
    spool: &'a mut Spool<'b>,
    plan: Plan,
    manifest: Manifest,
    inputs: Vec<Draft<Saved>>,
    outputs: Vec<Draft<Option<(Saved, Call)>>>,
    /// The operands that become inputs because the program had prepared one for each frame.
    prepared: Vec<Site>,
    /// Whether uploads that never change are inputs all the same.
    takes_all: bool,
    /// How many uploads and launches the step has so far, and the number of each place's download.
    uploads: usize,
    launches: usize,
    downloads: HashMap<usize, usize>,
    resets: BTreeSet<usize>,
    delayed: Option<(Call, String)>,
    /// The uploads that were the same in every frame, each with its place.
    constants: Vec<(usize, Saved)>,
    remarks: Vec<String>,
}

impl Evidence<'_> {
    pub fn assemble(&self, recording: &dyn Recording, spool: &mut Spool) -> Result<Model, Refusal> {
        let mut assembly = self.attempt(recording, spool, false)?;
        if assembly.inputs.is_empty() && !assembly.constants.is_empty() {
            if let (1, count @ 2..) = (self.frames.all.len(), assembly.constants.len()) {
                return Err(Cause::NoInput(count).into());
            }
            assembly = self.attempt(recording, spool, true)?;
            assembly
                .remarks
                .push("no upload changed from frame to frame, so each is an input".into());
        }
        assembly.check_waits()?;
        assembly.check_returns()?;
        assembly.finish()
    }

    fn attempt<'a, 'b>(
        &'a self,
        recording: &'a dyn Recording,
        spool: &'a mut Spool<'b>,
        takes_all: bool,
    ) -> Result<Assembly<'a, 'b>, Refusal> {
        let Evidence { frames, named, seen, independent, .. } = *self;
        let (plan, manifest, inputs, outputs, prepared, downloads, resets, constants, remarks) =
            Default::default();
        let mut assembly = Assembly {
            frames,
            named,
            seen,
            independent,
            recording,
            spool,
            plan,
            manifest,
            inputs,
            outputs,
            prepared,
            takes_all,
            uploads: 0,
            launches: 0,
            downloads,
            resets,
            delayed: None,
            constants,
            remarks,
        };
        assembly.memory(self.carried)?;
        (0..frames.step.len()).try_for_each(|place| assembly.place(place))?;
        Ok(assembly)
    }
}

impl Assembly<'_, '_> {
    /// The step's own op for a place.
    fn own(&self, Site { op, operand }: Site) -> Site {
        Site { op: self.frames.step.start + op, operand }
    }

    fn about(&self, site: Site) -> About {
        self.recording.details(self.own(site).op).operands.swap_remove(site.operand)
    }

    /// Where the first frame that has a place had one of its operands or values.
    fn origin(&self, target: Target) -> String {
        let site = match target {
            Target::Transfer(op) => Site { op, operand: 0 },
            Target::Operand(site) | Target::Value(site) => site,
        };
        let index = self.frames.all.iter().find_map(|frame| frame[site.op]).unwrap_or(0);
        let (details, op) = (self.recording.details(index), &self.frames.ops[index]);
        let all =
            if matches!(target, Target::Value(_)) { &details.values } else { &details.operands };
        let About { object, parameter, .. } = &all[site.operand];
        let argument =
            details.kernel.as_ref().zip(parameter.as_ref()).map(|(kernel, (index, name))| {
                format!(
                    "{kernel}.{}",
                    if name.is_empty() { index.to_string() } else { name.clone() }
                )
            });
        let names = Vec::from_iter(object.iter().chain(&argument).map(String::as_str)).join(", ");
        format!("{names} at call {}", op.call)
    }

    /// Stores the weights and the first state, and sees to it that state reaches the next step.
    fn memory(&mut self, carried: &[Carried]) -> Result<(), Refusal> {
        for (it, start) in carried.iter().zip(&self.seen.starts) {
            let (matters, bytes) = (!start.is_overwritten, start.first.len() as u64);
            let object = || self.about(it.site).object.unwrap_or_default();
            let access = self.frames.template()[it.site.op].operands[it.site.operand].access;
            let is_state = matters
                && (start.has_changed
                    || access == Access::Updates
                    || self.frames.all.len() == 1 && it.is_read && it.is_written);
            match it.origin {
                Origin::Prepared
                    if matters
                        && varies(self.spool.file, self.seen.before[&it.site].iter().copied())? =>
                {
                    self.prepared.push(it.site);
                    continue;
                }
                Origin::Unknown if it.is_read && start.has_changed => {
                    let op = &self.frames.template()[it.site.op];
                    return Err(Cause::Delayed(op.into(), object()).into());
                }
                // If it does matter, the proof will show that.
                Origin::Unknown if is_state && start.unlike.is_empty() => {
                    self.delayed = Some(((&self.frames.template()[it.site.op]).into(), object()));
                }
                _ if matters && let Some(&(frame, op)) = start.unlike.last() => {
                    let cause = Cause::Interrupted((&self.frames.ops[op]).into(), object());
                    return Err(Refusal { cause, warm_up: self.frames.warm_up_for(frame) });
                }
                // The probe saw one frame's data, so memory that the program filled is moved whatever it showed.
                Origin::Moved(from) if is_state || it.is_filled => {
                    self.plan.moves.push((from, it.memory))
                }
                _ => {}
            }
            if is_state {
                self.remark_on_start(it.site, &start.first);
                self.resets.extend(it.interruptions.iter().map(|it| it.0));
                self.manifest
                    .state
                    .push(State { bytes, origin: self.origin(Target::Operand(it.site)) });
            } else if matters && it.is_filled {
                self.manifest.weight_bytes += bytes;
            }
            self.plan.contents.extend(it.is_filled.then(|| (it.memory, start.first.clone())));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Model, Refusal> {
        let manifest = &mut self.manifest;
        for passed in &mut manifest.passed {
            passed.download = self.downloads[&passed.download];
            self.outputs[passed.download].is_minor = true;
        }
        manifest.inputs = ports::name(&mut self.inputs, &self.named.inputs, Side::Input)?;
        manifest.outputs = ports::name(&mut self.outputs, &self.named.outputs, Side::Output)?;
        self.resize()?;
        let manifest = &mut self.manifest;
        manifest.setup = self.plan.contents.len() + self.plan.once.len();
        manifest.frames = self.frames.all.len();
        self.plan.manifest = serde_json::to_string(manifest).expect("it has only plain values");
        self.remark();
        let frames = self.frames;
        let writes = |op: &&Op| op.operands.iter().any(|it| it.access != Access::Reads);
        let sample = |frame: usize| Sample {
            inputs: self.inputs.iter().map(|it| it.frames[frame]).collect(),
            outputs: self.outputs.iter().map(|it| it.frames[frame].clone()).collect(),
            suspect: frames
                .extras(frame)
                .map(|op| &frames.ops[op])
                .find(|op| frame != 0 && writes(op))
                .map(Call::from),
            warm_up: frames.warm_up_for(frame),
        };
        let samples = Samples {
            frames: (0..frames.all.len()).map(sample).collect(),
            resets: self.resets,
            delayed: self.delayed,
        };
        Ok(Model { plan: self.plan, samples, remarks: self.remarks })
    }
}
