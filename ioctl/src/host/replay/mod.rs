//! Replays a kernel driver's tape on the raw device, and shows an observer what the GPU writes.
//!
//! A [`Survey`] splits a tape into parts, one for each process that opened a device, because GPU
//! addresses belong to a process. The caller runs each part in a new process.

mod check;
mod pass;
mod plan;

mod resident;
mod survey;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::Duration;

pub use gputape_engine::Stop;
use gputape_engine::{Devices, Engine, Observer, Pass, Status, Tally};
use gputape_tape::{Call, Contents, Ranges, Record, Tape};
use serde::{Deserialize, Serialize};

pub use self::resident::{PortError, Resident};
pub use self::survey::{Part, Survey};
use super::{Backend, Object, Scene};
use crate::ObjectId;

/// What a backend does in a replay. It sees its own records, and the shared ones about its files.
///
/// The engine uploads and checks memory, and waits at each [`DONE`](crate::kinds::DONE) note. So
/// when a submission is entered, its inputs are in place and earlier ones have usually finished.
pub trait Player {
    /// A call starts. Its exit is known already, unless it never returned.
    fn enter(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop>;
    fn exit(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop>;
    /// The scene has already taken the note in. A device is opened at its `FILE` note.
    fn note(&mut self, note: &Record, stage: &mut Stage) -> Result<(), Stop>;
    /// The CPU's view of all of an object, which stays valid until the player is next called.
    fn memory(&mut self, object: &Object) -> Result<NonNull<[u8]>, Stop>;
    /// Cleans or invalidates the CPU's cache of an object: after writes, and before reads.
    fn flush(&mut self, object: &Object, direction: Direction) -> Result<(), Stop>;
    /// Waits for the submission with this ticket. One that it never made counts as finished.
    fn wait(&mut self, call: u64, limit: Duration) -> Result<(), Stop>;
    /// Makes that submission once more, allocating nothing. Only with [`Stage::keeps`].
    fn again(&mut self, call: u64) -> Result<(), Stop>;
    /// The device that it has opened, such as `/dev/kgsl-3d0, Adreno 630`.
    fn device(&self) -> Option<String>;
    /// Asks it to get each submission's time from the device, if that has a way.
    fn time_submissions(&mut self) {}
    /// When a submission that has been waited for ran, in the device's nanoseconds. It is given once.
    fn device_time(&mut self, _call: u64) -> Option<Range<u64>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToGpu,
    FromGpu,
}

/// What a [`Player`] can see and say.
pub struct Stage<'a> {
    pub scene: Scene,
    /// For a player that must look ahead.
    pub tape: &'a Tape,
    pub contents: Contents<'a>,
    /// The longest that any wait may take.
    pub limit: Duration,
    /// Set for a loop. The player must then free, unmap, destroy and close nothing, and must
    /// remember each submission for [`Player::again`].
    pub keeps: bool,
    /// The index of the call that is being played.
    call: u64,
    ignored: HashMap<ObjectId, Ranges>,
    commands: HashSet<ObjectId>,
    tally: Tally,
}

impl Stage<'_> {
    fn new(tape: &Tape, limit: Duration, keeps: bool) -> Stage<'_> {
        let (scene, ignored, commands, tally) = Default::default();
        Stage {
            scene,
            tape,
            contents: tape.contents(),
            limit,
            keeps,
            call: 0,
            ignored,
            commands,
            tally,
        }
    }

    /// Leaves part of an object out of the next check: times, or addresses that the kernel patches.
    /// The recorded bytes are put back there afterwards.
    pub fn ignore(&mut self, object: ObjectId, range: Range<u64>) {
        self.ignored.entry(object).or_default().add(range);
    }

    /// Notes that an object holds a submission's commands.
    pub fn has_commands(&mut self, object: ObjectId) {
        self.commands.extend(self.keeps.then_some(object));
    }

    /// Reports a call that ended otherwise than on the tape, which fails the replay.
    pub fn status(&mut self, call: &Call, replayed: i64) {
        let recorded = super::result(call).unwrap_or(0);
        let name = |result: i64| {
            let named = crate::kinds::ERRNO.values.iter().find(|(value, _)| *value == result);
            named.map_or(result.to_string(), |(_, name)| name.to_string())
        };
        let (recorded, replayed) = (name(recorded), name(replayed));
        let name = call.entry.kind.name.into();
        self.tally.add_status(Status {
            call: self.call,
            name,
            recorded,
            replayed,
            ..Status::default()
        });
    }

    /// Tells the user something once, however often it is said.
    pub fn remark(&mut self, text: impl Into<String>) {
        self.tally.remarks.insert(text.into());
    }
}

/// When a loop waits for the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    #[default]
    Each,
    /// After the last submission, and before the CPU writes what the GPU may still use.
    Last,
}

pub struct Options {
    pub device: Option<String>,
    /// The longest that any wait may take.
    pub limit: Duration,
    pub wait: Wait,
}

/// The engine for ioctls.
pub struct Replay {
    tape: Rc<Tape>,
    backends: &'static [&'static dyn Backend],
    survey: Survey,
    options: Options,
}

impl Replay {
    pub fn open(
        tape: Rc<Tape>,
        backends: &'static [&'static dyn Backend],
        options: Options,
    ) -> Result<Replay, Stop> {
        let survey = Survey::of(&tape, backends);
        if survey.parts.is_empty() {
            return Err(Stop::Refused("the tape has no calls to a KGSL or i915 device; those beneath OpenCL need `gputape record --level all`".into()));
        } else if survey.has_left {
            return Err(Stop::Refused(
                "its ioctls end where the program turned to OpenCL; record it with --level all"
                    .into(),
            ));
        } else if !tape.facts.has_contents() && survey.submissions() != 0 {
            return Err(Stop::Refused("it has no memory contents, so its command buffers are missing; record without --calls-only, or for i915 use --nop".into()));
        }
        Ok(Replay { tape, backends, survey, options })
    }

    pub fn parts(&self) -> &[Part] {
        &self.survey.parts
    }

    pub fn player(&self, part: usize) -> Result<Box<dyn Player>, Stop> {
        self.backends[self.survey.parts[part].backend].player(self.options.device.as_deref())
    }

    /// Makes one run of a part, on a player that the caller has made.
    pub fn run_on(
        &self,
        part: usize,
        player: &mut dyn Player,
        observer: &mut dyn Observer,
    ) -> Tally {
        self.first_run(part, player, false, observer).0
    }

    /// With `keeps`, it also gives the plan by which the player can make more runs.
    fn first_run(
        &self,
        part: usize,
        player: &mut dyn Player,
        keeps: bool,
        observer: &mut dyn Observer,
    ) -> (Tally, Option<plan::Plan>) {
        let mut stage = Stage::new(&self.tape, self.options.limit, keeps);
        let played =
            pass::run(self.backends, &self.survey.parts[part], player, &mut stage, observer);
        stage.tally.devices.extend(player.device());
        stage.tally.limits = self.survey.limits.iter().map(ToString::to_string).collect();
        let plan = played.map_err(|stop| stage.tally.stop = Some(stop)).ok().flatten();
        (stage.tally, plan)
    }
}

impl Engine for Replay {
    fn devices(&self) -> Devices {
        Devices { are_recorded: true, parts: self.survey.parts.len(), ..Devices::default() }
    }

    fn run(&mut self, pass: &Pass, observer: &mut dyn Observer) -> Result<Tally, Stop> {
        let (mut player, keeps) =
            (self.player(pass.part)?, pass.runs > 1 && self.survey.parts[pass.part].can_loop);
        let (mut tally, plan) = self.first_run(pass.part, &mut *player, keeps, observer);
        if let Some(plan) = plan {
            tally.stop =
                plan.repeat(&mut *player, pass.runs, &self.options, &mut tally, observer).err();
        }
        match tally.stop.take_if(|stop| !matches!(stop, Stop::Failed(_))) {
            Some(refusal) => Err(refusal),
            None => Ok(tally),
        }
    }
}

/// The CPU's view of an object.
fn bytes<'a>(player: &'a mut dyn Player, object: &Object) -> Result<&'a mut [u8], Stop> {
    // SAFETY: the view is valid until the player is next called, which the borrow rules out.
    let all = unsafe { player.memory(object)?.as_mut() };
    let len = all.len();
    all.get_mut(..object.size as usize).ok_or_else(|| {
        Stop::Refused(format!(
            "{object} has {} bytes on the tape, and only {len} here",
            object.size
        ))
    })
}
