//! A pass over a kernel driver's submissions. A [`Watcher`] stands between the replay and the player.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_backend_kgsl::{DEVICE, Kgsl};

use gputape_engine::{Observer, Tally};
use gputape_host::BACKENDS;
use gputape_ioctl::host::replay::{self, Direction, Player, Replay, Stage, Stop, Wait};
use gputape_ioctl::host::{self, Backend, Object};
use gputape_tape::{Call, Record, Step, Tape, text};

use super::{Job, Pass, nanoseconds};
use crate::sources::{DEVICE_TIME, Samplers, Target, WALL_TIME};
use crate::{Dispatch, Options, Value};

const OVERLAPS: &str = "another submission ran at the same time, and the counters see all work";

pub struct Work {
    pub replay: Replay,
    /// The number of each submission, by its ticket.
    numbers: HashMap<u64, u64>,
}

impl Work {
    /// `None` if the tape has no submissions.
    pub fn of(tape: &Rc<Tape>, options: &Options) -> Result<Option<Work>, Stop> {
        let (mut numbers, mut next) = (HashMap::new(), 0);
        for step in tape.consistent_timeline() {
            let Step::Enter(call) = step else { continue };
            let made = host::submissions(BACKENDS, &call);
            if made != 0 {
                numbers.insert(call.ticket(), next);
            }
            next += made;
        }
        if next == 0 {
            return Ok(None);
        }
        let options = replay::Options {
            device: options.device.clone(),
            limit: options.timeout,
            wait: Wait::Each,
        };
        let work = Work { replay: Replay::open(tape.clone(), BACKENDS, options)?, numbers };
        let has_work = work.parts().next().is_some();
        Ok(has_work.then_some(work))
    }

    /// The indices of the parts that have submissions.
    pub fn parts(&self) -> impl Iterator<Item = usize> {
        (0..self.replay.parts().len()).filter(|&part| self.replay.parts()[part].submissions != 0)
    }

    /// Opens the device for its counters, and names it.
    pub fn target(&self, options: &Options) -> Result<(String, Target<'static>), Stop> {
        let is_kgsl = self
            .parts()
            .all(|part| BACKENDS[self.replay.parts()[part].backend].name() == Kgsl.name());
        if !is_kgsl {
            let device = gputape_backend_i915::Observed::open(options.device.as_deref())
                .map_err(|why| Stop::Refused(why.to_string()))?;
            return Ok((device.to_string(), Target::I915(device.into())));
        }
        let opened =
            gputape_backend_kgsl::replay::Device::open().and_then(|it| Ok((it.gpu()?, it)));
        let (gpu, device) = opened.map_err(|error| {
            let cause = text::cause(&error);
            Stop::Refused(format!(
                "cannot open {DEVICE}: {cause}; a KGSL tape needs an Adreno, or a simulator of one"
            ))
        })?;
        Ok((format!("{DEVICE}, {gpu}"), Target::Kgsl(device.into())))
    }

    /// `call` is kept at the index of the call that is being played.
    pub fn run(
        &self,
        part: usize,
        job: &Job,
        call: &Cell<u64>,
        observer: &mut dyn Observer,
    ) -> Result<(Tally, Pass), Stop> {
        let mut player = self.replay.player(part)?;
        player.time_submissions();
        let mut samplers = Samplers::new(job);
        samplers.attach(&self.target(job.options)?.1);
        let (pass, running) = Default::default();
        let mut watcher = Watcher { player, work: self, samplers, call, pass, running };
        Ok((self.replay.run_on(part, &mut watcher, observer), watcher.pass))
    }
}

struct Watcher<'a> {
    player: Box<dyn Player>,
    work: &'a Work,
    samplers: Samplers,
    /// The index of the call that is being played.
    call: &'a Cell<u64>,
    pass: Pass,
    running: HashMap<u64, Running>,
}

struct Running {
    launch: u64,
    call: u64,
    name: &'static str,
    start: Instant,
    is_alone: bool,
}

impl Watcher<'_> {
    fn finished(&mut self, running: Running, span: Option<Range<u64>>) {
        let Running { launch, call, name, start, is_alone } = running;
        let wall = nanoseconds(WALL_TIME, Ok(start.elapsed().as_nanos() as u64));
        let mut readings = self.samplers.end();
        if !is_alone {
            readings.iter_mut().for_each(|it| it.value = Value::Unavailable(OVERLAPS.into()));
        }
        let time = span.as_ref().map(|span| span.end - span.start);
        let device = nanoseconds(DEVICE_TIME, time.ok_or("the driver gave no times for it"));
        let has_timer = self.player.device().is_some_and(|name| name.starts_with(DEVICE));
        let time = if has_timer { device.clone() } else { wall.clone() };
        readings.extend([device, wall]);
        self.pass.busy.extend(span.map(|span| (call, span)));
        self.pass.dispatches.push(Dispatch { launch, call, kernel: name.into(), readings, time });
    }
}

impl Player for Watcher<'_> {
    fn enter(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop> {
        if let Some(&launch) = self.work.numbers.get(&call.ticket()) {
            let (name, is_alone) = (call.entry.kind.name, self.running.is_empty());
            self.running.values_mut().for_each(|other| other.is_alone = false);
            self.samplers.begin();
            let running =
                Running { launch, call: self.call.get(), name, start: Instant::now(), is_alone };
            self.running.insert(call.ticket(), running);
        }
        self.player.enter(call, stage)
    }

    fn wait(&mut self, call: u64, limit: Duration) -> Result<(), Stop> {
        self.player.wait(call, limit)?;
        let span = self.player.device_time(call);
        if let Some(running) = self.running.remove(&call) {
            self.finished(running, span.clone());
        }
        Ok(())
    }

    fn exit(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop> {
        self.player.exit(call, stage)
    }

    fn note(&mut self, note: &Record, stage: &mut Stage) -> Result<(), Stop> {
        self.player.note(note, stage)
    }

    fn memory(&mut self, object: &Object) -> Result<NonNull<[u8]>, Stop> {
        self.player.memory(object)
    }

    fn flush(&mut self, object: &Object, direction: Direction) -> Result<(), Stop> {
        self.player.flush(object, direction)
    }

    fn again(&mut self, call: u64) -> Result<(), Stop> {
        self.player.again(call)
    }

    fn device(&self) -> Option<String> {
        self.player.device()
    }
}
