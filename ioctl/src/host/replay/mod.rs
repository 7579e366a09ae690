//! Replays a kernel driver's tape on the raw device, and checks what the GPU writes.
//!
//! A [`Survey`] splits a tape into parts, one for each process that opened a device, because GPU
//! addresses belong to a process. The caller runs [`play`] on each part in a new process. If a
//! result differs it does so again, and [`Report::compare`] tells wrong from unstable.

mod check;
mod pass;
mod plan;
mod report;
mod resident;
mod survey;

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::Duration;

use gputape_tape::{Call, Contents, Ranges, Record, Tape};
use serde::{Deserialize, Serialize};

pub use self::report::{Cause, Difference, Report, Status, Word};
pub use self::resident::Resident;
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

/// Why a replay cannot go on. The engine adds which call it was in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stop {
    /// It cannot be done here: no device, another GPU, an address that cannot be had. Status 2.
    Refused(String),
    /// The device hung, or lost the context. That is a finding, with status 1.
    Failed(String),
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
    report: Report,
}

impl Stage<'_> {
    fn new(tape: &Tape, limit: Duration, keeps: bool) -> Stage<'_> {
        let (scene, ignored, report) = Default::default();
        Stage { scene, tape, contents: tape.contents(), limit, keeps, call: 0, ignored, report }
    }

    /// Leaves part of an object out of the next check: times, or addresses that the kernel patches.
    /// The recorded bytes are put back there afterwards.
    pub fn ignore(&mut self, object: ObjectId, range: Range<u64>) {
        self.ignored.entry(object).or_default().add(range);
    }

    /// Reports a call that ended otherwise than on the tape, which fails the replay.
    pub fn status(&mut self, call: &Call, replayed: i64) {
        let recorded = super::result(call).unwrap_or(0);
        self.report.add_status(Status {
            call: self.call,
            name: call.entry.kind.name.into(),
            recorded,
            replayed,
        });
    }

    /// Refuses, before any work, because this process has something of its own at a needed address.
    pub fn crowded(&mut self, cause: String) -> Stop {
        self.report.was_crowded = true;
        Stop::Refused(cause)
    }

    /// Tells the user something once, however often it is said.
    pub fn remark(&mut self, text: impl Into<String>) {
        self.report.remarks.insert(text.into());
    }
}

/// When a loop waits for the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Each,
    /// After the last submission, and before the CPU overwrites anything.
    Last,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub device: Option<&'a str>,
    pub limit: Duration,
    /// How many runs to make in this process. More than one needs [`Part::can_loop`].
    pub runs: u64,
    pub wait: Wait,
}

/// Hears which call is about to be played: its index, and its kind.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u16);

/// Plays one part of a tape, in a process that has played no other.
pub fn play(
    tape: &Tape,
    backends: &[&dyn Backend],
    survey: &Survey,
    part: &Part,
    options: &Options,
    progress: Progress,
) -> Report {
    let (mut report, kept) = first_run(tape, backends, survey, part, options, progress);
    if let Some((mut player, plan)) = kept {
        report.stop = plan.repeat(&mut *player, options, &mut report, progress).err();
    }
    report
}

/// The same for one run, on a player that the caller has made.
pub fn play_on(
    player: &mut dyn Player,
    tape: &Tape,
    backends: &[&dyn Backend],
    survey: &Survey,
    part: &Part,
    limit: Duration,
    progress: Progress,
) -> Report {
    let mut stage = Stage::new(tape, limit, false);
    stage.report.stop = pass::run(tape, backends, survey, part, player, &mut stage, progress).err();
    stage.report
}

/// A player, and the plan by which it can make more runs.
type Kept = (Box<dyn Player>, plan::Plan);

fn first_run(
    tape: &Tape,
    backends: &[&dyn Backend],
    survey: &Survey,
    part: &Part,
    options: &Options,
    progress: Progress,
) -> (Report, Option<Kept>) {
    let mut stage = Stage::new(tape, options.limit, options.runs > 1);
    let played = backends[part.backend].player(options.device).and_then(|mut player| {
        let played = pass::run(tape, backends, survey, part, &mut *player, &mut stage, progress);
        stage.report.devices.extend(player.device());
        Ok(played?.map(|plan| (player, plan)))
    });
    match played {
        Ok(kept) => (stage.report, kept),
        Err(stop) => (Report { stop: Some(stop), ..stage.report }, None),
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
