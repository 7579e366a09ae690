//! What a worker does for a trial or for one side of a `diff`.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use gputape_backend_opencl::replay as opencl;
use gputape_backend_opencl::script::play::Player;
use gputape_backend_opencl::script::runner::{Runner, Setup};
use gputape_backend_opencl::script::trim::{Trimmed, trim};
use gputape_backend_opencl::script::{self, Script, Stepping, lower};
use gputape_engine::{Devices, Engine, Observer, Pass, Setting, Stepper, Stop, Tally};
use gputape_ioctl::host::recorded::{self, Recorded};
use gputape_ioctl::host::replay as ioctl;
use gputape_tape::Tape;
use serde::{Deserialize, Serialize};

use super::checker::{Brief, Checker, Counts, Evidence};
use super::{Form, Job};
use crate::check::probe::{self, Probe};
use crate::inspect::side::{Answer, Question, Side};
use crate::reduce::serve::{Attempt, attempt};
use crate::worker::Channel;
use crate::{BACKENDS, Level};

/// Unless the user says, how long to wait for a kernel driver, or for a launch that the program did not see end.
pub(super) const WAIT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Always the first.
    Open(Box<Job>),
    /// One of these three is the second.
    Pass(Pass, Brief),
    Lockstep(Setting),
    Check(probe::Orders),
    /// Any number of these follow the last two.
    Step(Question),
    Probe(probe::Question),
    /// Or else there are only these.
    Attempt(Box<Attempt>),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// With all that the driver says of a script's device.
    Opened(Devices, Vec<u8>),
    /// Any number of these come before a pass is done.
    Evidence(Evidence),
    Done(Box<Done>),
    Step(Answer),
    Probe(probe::Answer),
    Attempt(script::variant::Outputs),
    Stopped(Stop),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    pub tally: Tally,
    pub counts: Counts,
    pub trimmed: Option<Trimmed>,
    /// What reading the tape has shown to be wrong with it.
    pub problems: Vec<String>,
    pub is_damaged: bool,
}

enum Opened {
    Calls(opencl::Replay),
    Script(Box<Player>, Vec<u8>),
    Ioctls(ioctl::Replay),
}

impl Opened {
    fn stepper(&mut self, tape: &Rc<Tape>, setting: Setting) -> Result<Box<dyn Stepper>, Stop> {
        match self {
            Opened::Script(player, _) => {
                Ok(Box::new(Stepping::new(player.take_runner(), setting)?))
            }
            Opened::Ioctls(_) => Ok(Box::new(recorded::Stepper::new(
                Recorded::of(tape, BACKENDS)?.into(),
                tape.clone(),
            ))),
            Opened::Calls(_) => Err(refused("only a script can be stepped through")),
        }
    }
}

fn refused(cause: impl ToString) -> Stop {
    Stop::Refused(cause.to_string())
}

/// A tape as a job runs it in script form.
pub fn script_for(tape: &Rc<Tape>, job: &Job) -> Result<Script, script::Error> {
    let mut script =
        if job.inputs.is_empty() { lower::lower(tape) } else { lower::for_new_inputs(tape) }?;
    if job.form == Form::FromSource {
        script.prefer_source();
    }
    script.edit(&job.edits).map(|()| script)
}

/// Serves one job. A forked worker has its `tape` open already.
pub fn serve(tape: Option<Rc<Tape>>, mut channel: Channel) {
    let Some(Request::Open(job)) = channel.receive() else { return };
    let tape =
        tape.map_or_else(|| crate::open(job.file.as_ref()).map(Rc::new).map_err(refused), Ok);
    if let Err(stop) = tape.and_then(|tape| serve_job(&tape, &job, &mut channel)) {
        channel.send(&Reply::Stopped(stop));
    }
}

fn serve_job(tape: &Rc<Tape>, job: &Job, channel: &mut Channel) -> Result<(), Stop> {
    let explain =
        |stop: Stop| stop.reworded(|cause| [vec![cause], tape.problems()].concat().join("; "));
    // The driver may still be running a launch that never ends, so nothing of it is ever dropped.
    let opened = Box::leak(open(tape, job).map_err(explain)?.into());
    channel.send(&match opened {
        Opened::Calls(replay) => Reply::Opened(replay.devices(), Vec::new()),
        Opened::Script(player, answers) => Reply::Opened(player.devices(), answers.clone()),
        Opened::Ioctls(replay) => Reply::Opened(replay.devices(), Vec::new()),
    });
    match (channel.receive(), opened) {
        (Some(Request::Pass(pass, brief)), opened) => {
            let (mut beacon, is_first) = (channel.beacon, brief.is_first);
            let report = &mut |evidence| channel.send(&Reply::Evidence(evidence));
            let mut checker =
                Checker::new(tape, job, brief, &mut beacon, report).map_err(|_| {
                    explain(refused(
                        "its baseline is damaged; learn it again with `gputape baseline`",
                    ))
                })?;
            let (tally, trimmed) =
                run(opened, job, &pass, is_first, &mut checker).map_err(explain)?;
            let (counts, problems, is_damaged) =
                (checker.counts, tape.problems(), tape.is_damaged());
            channel
                .send(&Reply::Done(Done { tally, counts, trimmed, problems, is_damaged }.into()));
        }
        (Some(Request::Lockstep(setting)), opened) => {
            let side = Box::leak(Side::new(opened.stepper(tape, setting)?, channel.beacon).into());
            while let Some(Request::Step(question)) = channel.receive() {
                channel.send(&side.answer(question).map_or_else(Reply::Stopped, Reply::Step));
            }
        }
        (Some(Request::Check(orders)), opened) => {
            let stepper = opened.stepper(tape, orders.setting())?;
            let probe = Box::leak(Probe::new(stepper, orders, channel.beacon)?.into());
            while let Some(Request::Probe(question)) = channel.receive() {
                channel.send(&probe.answer(question).map_or_else(Reply::Stopped, Reply::Probe));
            }
        }
        (mut request @ Some(Request::Attempt(_)), Opened::Script(player, _)) => {
            let (runner, base) = (player.take_runner(), lower::lower(tape).map_err(refused)?);
            while let Some(Request::Attempt(next)) = request {
                let outputs = attempt(&runner, &base, &job.edits, &next);
                channel.send(&outputs.map_or_else(Reply::Stopped, Reply::Attempt));
                request = channel.receive();
            }
        }
        _ => {}
    }
    Ok(())
}

fn open(tape: &Rc<Tape>, job: &Job) -> Result<Opened, Stop> {
    let (device, limit) = (job.device.clone(), job.timeout.unwrap_or(WAIT_LIMIT));
    if tape.starts_late() {
        return Err(Stop::Refused("only the calls of this window can be read".into()));
    }
    Ok(match job.level {
        Level::Kernel => Opened::Ioctls(ioctl::Replay::open(
            tape.clone(),
            BACKENDS,
            ioctl::Options { device, limit, wait: job.wait },
        )?),
        Level::Opencl if job.form_used() == Form::Calls => {
            let options = opencl::Options { device, scratch: job.scratch.clone().into(), limit };
            Opened::Calls(opencl::Replay::open(tape.clone(), options)?)
        }
        Level::Opencl => {
            let setup = Setup {
                device: device.as_deref(),
                scratch: Path::new(&job.scratch),
                profiling: false,
            };
            let runner = script_for(tape, job)
                .and_then(|script| Runner::new(script.into(), setup))
                .map_err(refused)?;
            let (answers, mut player) = (runner.device.answers.0.clone(), Player::new(runner));
            (player.inputs, player.outputs) = (job.inputs.clone(), job.outputs.clone());
            player.independent = job.independent.clone();
            player.are_calls_recorded &= job.edits.is_empty();
            player.len = job.trim.as_ref().map_or(player.len, |cut| cut.len);
            Opened::Script(player.into(), answers)
        }
    })
}

fn run(
    opened: &mut Opened,
    job: &Job,
    pass: &Pass,
    is_first: bool,
    observer: &mut dyn Observer,
) -> Result<(Tally, Option<Trimmed>), Stop> {
    let tally = match (opened, job.trim.as_ref().filter(|_| is_first)) {
        (Opened::Script(player, _), Some(cut)) => {
            let out = File::options()
                .read(true)
                .write(true)
                .truncate(true)
                .open(&cut.out)
                .map_err(refused)?;
            let (tally, trimmed) = trim(player, &cut.kept, out, pass, observer).map_err(refused)?;
            return Ok((tally, Some(trimmed)));
        }
        (Opened::Ioctls(replay), _) if job.has_ports() && is_first => {
            let mut resident = ioctl::Resident::load(replay, observer)?;
            job.independent.iter().for_each(|calls| resident.assume_independent(calls.clone()));
            resident.run_all(pass.runs, &job.inputs, &job.outputs)?
        }
        (Opened::Ioctls(replay), _) => replay.run(pass, observer)?,
        (Opened::Script(player, _), None) => player.run(pass, observer)?,
        (Opened::Calls(replay), _) => replay.run(pass, observer)?,
    };
    Ok((tally, None))
}
