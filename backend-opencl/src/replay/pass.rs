//! One run of a tape through a driver.
//!
//! A call is issued at its entry, and whatever it waited for is waited for at its exit. So a thread
//! that was blocked never holds up the call on another thread that would release it.

use std::collections::HashMap;

use std::rc::Rc;

use gputape_engine::Observer;
use gputape_tape::{Contents, MissingContents, Record, Step, Tape};

use super::devices::Target;
use super::issue::Issue;
use super::library::Platform;
use super::pointers::Allocations;
use super::survey::{Part, Survey};
use super::tally::Counts;
use super::transfers::Transfers;
use super::views::View;
use super::waits::Waits;

use super::{Options, Refusal, Replay, lacks, programs};
use crate::api::names::*;
use crate::api::{Class, Id, Op, Role, schema};
use crate::model::{Call, Event, Histories, Model, Object, Twin};

/// Why a call is not issued.
pub(super) enum Stop {
    /// It changes nothing, and its status would say nothing about the driver.
    Pointless,
    /// It needs an object that this replay does not have.
    Orphan,
    /// The device lacks this feature.
    Lacks(String),
    Cannot(String),
    Refused(Refusal),
}

impl From<MissingContents> for Stop {
    fn from(missing: MissingContents) -> Stop {
        Stop::Cannot(missing.to_string())
    }
}

impl Stop {
    pub fn too_large() -> Stop {
        Stop::Cannot("it needs more host memory than this machine gives".into())
    }
}

pub(super) struct Pass<'a> {
    pub tape: &'a Tape,
    pub survey: &'a Survey,
    pub targets: &'a [Target<'a>],
    pub options: &'a Options,
    pub how: &'a gputape_engine::Pass,
    pub observer: &'a mut dyn Observer,
    pub model: Model,
    pub counts: Counts,
    /// Whether this step is replayed for its own sake, and not for a child that inherits from it.
    pub counting: bool,
    pub waits: Waits,
    pub histories: Histories,
    pub allocations: Allocations,
    pub transfers: Transfers,
    pub programs: programs::Programs,
    pub kernels: super::kernels::Kernels,
    pub recordings: super::recordings::Recordings,
    /// By the ticket of the call that made each.
    pub views: HashMap<u64, View>,
}

/// Whether a call that failed on the tape would, by succeeding here, end something that is still in use.
fn could_end_something(call: &Call) -> bool {
    let has_pointer = call.signature.find(Role::Host).is_none_or(|index| call.words[index] != 0);
    match call.signature.op {
        Op::Release => call.object(0).is_some(),
        Op::Unmap => call.object(1).is_some() && has_pointer,
        Op::SvmFree => call.first(Class::Allocation).is_some(),
        _ => false,
    }
}

/// A call, and the device that it goes to.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub call: &'a Rc<Call>,
    pub target: &'a Target<'a>,
    pub target_index: usize,
}

impl Job<'_> {
    pub fn platform(&self) -> &'static Platform {
        self.target.device.platform
    }

    pub fn ticket(&self) -> u64 {
        self.call.raw.ticket()
    }

    pub fn twin(&self, handle: u64) -> Option<Twin> {
        Some(Twin { handle, target: self.target_index })
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        replay: &'a Replay,
        how: &'a gputape_engine::Pass,
        observer: &'a mut dyn Observer,
        counts: Counts,
    ) -> Self {
        let Replay { tape, options, survey, targets } = replay;
        Pass {
            tape,
            survey,
            targets,
            options,
            how,
            observer,
            model: Model::new(&tape.schema),
            counts,
            counting: true,
            waits: Waits::default(),
            histories: Histories::default(),
            allocations: Allocations::default(),
            transfers: Transfers::default(),
            programs: Default::default(),
            kernels: Default::default(),
            recordings: Default::default(),
            views: HashMap::new(),
        }
    }

    pub fn contents(&self) -> Contents<'a> {
        self.tape.contents()
    }

    /// Runs the calls of one [forked child](Survey::forks), or of all the other processes.
    pub fn run(mut self, child: Option<u32>) -> Result<Counts, Refusal> {
        let played = self.play(child);
        self.observer.call(self.model.calls(), "");
        let is_idle = played.is_ok() && self.wait_for_the_rest();
        let counts = std::mem::take(&mut self.counts);
        if is_idle && !self.survey.forks.is_empty() {
            self.release_the_rest();
        } else {
            // The driver may still be using this memory, and the process is about to end.
            std::mem::forget(self);
        }
        played.map(|()| counts)
    }

    fn play(&mut self, child: Option<u32>) -> Result<(), Refusal> {
        for step in self.tape.consistent_timeline() {
            let part = match &step {
                Step::Enter(call) | Step::Exit(call) => {
                    self.survey.part(child, call.origin.process, call.ticket())
                }
                Step::Note(origin, note) => {
                    self.survey.part(child, origin.process, note.stamp.ticket)
                }
                Step::Gap => Part::Counted,
            };
            if part == Part::Skipped {
                self.model.skip(&step);
                continue;
            }
            self.counting = part == Part::Counted;
            match self.model.step(step, self.contents()) {
                Some(Event::Enter(call)) => {
                    self.observer.call(call.index, call.signature.name);
                    self.enter(&call)?;
                    if call.status().is_none_or(|status| status == CL_SUCCESS) {
                        self.histories.see(&call, self.tape.contents(), &|| {
                            self.allocations.escaped().collect()
                        });
                    }
                }
                Some(Event::Exit(call)) => {
                    if let Some(event) = self.waits.at_exit.remove(&call.raw.ticket()) {
                        self.observer.call(call.index, call.signature.name);
                        self.finish_waiting(&call, &event);
                    }
                }
                Some(Event::Callback(callback)) => self.waits.callback(callback.entry.word(0)),
                Some(Event::Described(_, _, object)) if object.class == Class::Kernel => {
                    self.kernel_named(&object)
                }
                Some(Event::Described(_, _, object)) => self.described(&object),
                Some(Event::Note(_, record)) => self.note(&record)?,
                Some(Event::Gap) => {
                    self.counts.stopped_at_gap = true;
                    break;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives a root device and its platform their stand-ins.
    fn described(&mut self, object: &Object) {
        let is_it =
            |target: &Target| (target.process, target.handle) == (object.process, object.handle);
        let Some(target) = self.targets.iter().position(is_it).filter(|_| object.made_by.is_none())
        else {
            return;
        };
        let Target { device, recorded, .. } = &self.targets[target];
        object.twin.set(Some(Twin { handle: device.handle, target }));
        if let Some(platform) =
            self.model.object(object.process, recorded.number(crate::api::info::CL_DEVICE_PLATFORM))
        {
            platform.twin.set(
                Some(Twin { handle: device.platform.handle, target })
                    .filter(|_| platform.class == Class::Platform),
            );
        }
    }

    fn note(&mut self, record: &Record) -> Result<(), Refusal> {
        let (name, ticket) = (record.kind.name, record.word(0));
        let outcome = match name {
            _ if name == schema::RESULT.name => self.result(ticket, record),
            _ if name == schema::SNAPSHOT.name => self.snapshot(ticket, record),
            _ if name == schema::WITHHELD.name => self.withheld(ticket, record),
            _ if name == schema::REFILL.name => self.refill(ticket, record.data(1)),
            _ if name == schema::EFFECT.name => self.effect_seen(ticket, record),
            _ if name == schema::COMPLETE.name => {
                self.waits.complete(ticket);
                Ok(())
            }
            _ => Ok(()),
        };
        outcome.map_err(|missing| Refusal::Cannot {
            call: self.model.calls().saturating_sub(1),
            name,
            cause: missing.to_string(),
        })
    }

    fn enter(&mut self, call: &Rc<Call>) -> Result<(), Refusal> {
        let failed = call.status().is_some_and(|status| status != CL_SUCCESS);
        let context_devices = call
            .created()
            .iter()
            .filter(|object| object.class == Class::Context)
            .flat_map(|context| &context.parents);
        for device in context_devices.clone() {
            self.described(device);
        }
        let twin = call.all_objects().chain(context_devices).find_map(|object| object.twin.get());
        // A call with no live object at all can only fail, and goes to the first device for that.
        let target_index = twin.map_or(0, |twin| twin.target);
        let Some(target) = self.targets.get(target_index) else { return Ok(()) };
        let job = Job { call, target, target_index };
        // Another driver may accept what this one refused, and then change memory. So may the plain
        // buffer that stands for an import.
        let is_alike = || {
            target.same
                && !call.all_objects().any(|it| self.transfers.imported.contains(&it.serial))
        };
        let outcome = if failed && !is_alike() { Err(Stop::Pointless) } else { self.dispatch(job) };
        let (index, name) = (call.index, call.signature.name);
        match outcome {
            Ok(_) if !self.counting => {}
            Ok(status) => return self.compare(job, status),
            Err(Stop::Refused(refusal)) => return Err(refusal),
            Err(_) if failed && self.counting => {
                self.counts.failures_skipped +=
                    u64::from(!matches!(call.signature.op, Op::Query | Op::Poll | Op::Enumerate))
            }
            Err(Stop::Pointless) => {}
            Err(_) if !call.succeeded() || matches!(call.signature.op, Op::Query | Op::Poll) => {}
            Err(Stop::Orphan) => {
                self.counts.tally.launches_left_out += call.launches().len() as u64;
                self.counts.orphans += 1;
                self.counts.first_orphan.get_or_insert((index, name));
            }
            Err(Stop::Lacks(feature)) => {
                return Err(Refusal::Lacks {
                    call: index,
                    name,
                    feature,
                    device: target.device.title(),
                });
            }
            Err(Stop::Cannot(cause)) => return Err(Refusal::Cannot { call: index, name, cause }),
        }
        Ok(())
    }

    /// Issues a call, and returns its status.
    fn dispatch(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let op = call.signature.op;
        // What a call that never returned would have moved or made is not on the tape.
        if call.status().is_none()
            && !matches!(
                op,
                Op::Launch | Op::Command | Op::Commands | Op::Build | Op::SetUserEvent | Op::Plain
            )
        {
            return Err(Stop::Pointless);
        }
        if call.succeeded() {
            lacks::before(job, self.contents())?;
        } else if could_end_something(call) {
            return Err(Stop::Pointless);
        }
        match op {
            _ if call.signature.is_of_recordings() => self.recording(job),
            Op::Aside if call.signature.id == Id::clSetPerfHintQCOM && job.target.same => {
                Ok(self.issue(job).map_err(|_| Stop::Pointless)?.run(job.platform()))
            }
            Op::Enumerate | Op::Lookup | Op::Aside => Err(Stop::Pointless),
            Op::Query => self.query(job),
            Op::Poll => self.poll(job),
            Op::Retain | Op::Release => self.count_reference(job),
            Op::SubDevices => self.sub_devices(job),
            Op::Context => self.context(job),
            Op::Queue => self.queue(job),
            Op::Memory => self.memory(job),
            Op::Import => self.import(job),
            Op::Acquire | Op::GiveBack | Op::Native => self.foreign_command(job),
            Op::Program => self.program(job),
            Op::Build => self.build(job),
            Op::Kernel => self.kernel(job),
            Op::SetArg | Op::SetArgPointer | Op::ExecInfo => self.set_argument(job),
            Op::UserEvent | Op::SetUserEvent => self.user_event(job),
            Op::Wait | Op::Finish => self.wait(job),
            Op::Read(_) | Op::Write(_) | Op::SvmCopy => self.transfer(job),
            Op::Map(area) => self.map(job, area),
            Op::Unmap => self.unmap(job),
            Op::SvmAlloc => self.allocate(job),
            Op::SvmFree => self.free(job),
            Op::Launch | Op::Command | Op::Commands => self.command(job),
            Op::Plain | Op::SubBuffer => self.plain(job),
        }
    }

    /// The real call for a job, ready to be adjusted.
    pub fn issue(&self, job: Job) -> Result<Issue, Stop> {
        let recorded = job.call.signature;
        let signature = job
            .platform()
            .equivalent(recorded)
            .ok_or_else(|| Stop::Lacks(lacks::function(recorded)))?;
        let mut issue = Issue::new(
            signature,
            job.call,
            self.contents(),
            self.allocations.of(job.call.process()),
        )?;
        if job.call.succeeded() {
            issue.merge_devices();
        }
        Ok(issue)
    }

    /// Makes the call, and gives the objects that it makes their twins.
    pub fn run_issue(&mut self, job: Job, issue: &mut Issue) -> i64 {
        let status = issue.run(job.platform());
        if status == CL_SUCCESS || job.call.signature.op == Op::Build {
            issue.adopt(job.call, job.target_index);
        }
        status
    }
}
