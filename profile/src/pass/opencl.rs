//! A pass over OpenCL work in its plain form. Every command gets an event, for its device time.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use gputape_backend_opencl::api::Id;
use gputape_backend_opencl::api::ask::{self, Api, Question, input};
use gputape_backend_opencl::api::info::{CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};

use gputape_backend_opencl::script::play::{self, Player};
use gputape_backend_opencl::script::runner::{Runner, Setup};
use gputape_backend_opencl::script::{
    Action, Argument, Command, Error, KernelChoice, Kind, Launch, Script, Step,
};
use gputape_engine::{Conditions, Observer, Stop, Tally};

use super::{Job, Pass, nanoseconds};
use crate::sources::{DEVICE_TIME, Samplers, Target, WALL_TIME, WORK_ITEMS};
use crate::{Dispatch, Options, Reading, Transfer, Value};

/// No more events than this are held.
const MAX_EVENTS: usize = 4096;

const NO_TIMES: &str = "the driver gave no times for it";

pub fn with_runner<R>(
    script: &Rc<Script>,
    options: &Options,
    work: impl FnOnce(Runner) -> Result<R, Stop>,
) -> Result<R, Stop> {
    let scratch = script.has_headers().then(|| options.new_scratch()).transpose();
    let scratch = scratch.map_err(|error| Stop::Refused(error.to_string()))?;
    let scratch = scratch.as_ref().map_or("".as_ref(), |folder| folder.path());
    let setup = Setup { device: options.device.as_deref(), scratch, profiling: true };
    work(Runner::new(script.clone(), setup).map_err(|error| Stop::Refused(error.to_string()))?)
}

/// The number of each launch that the options choose, and what tells its kernel from the others.
pub fn chosen(script: &Script, options: &Options) -> HashMap<u64, String> {
    let choice = |text: &String| text.parse().unwrap_or(KernelChoice::Named(text.clone()));
    let choices: Vec<_> = options.kernels.iter().map(choice).collect();
    let kernels = script.kernels_chosen(&choices).unwrap_or_default();
    let launches = script.launches().filter(|launch| kernels.contains(&launch.kernel));
    let launches = launches.filter(|launch| options.launches.contains(&launch.number));
    let labels = script.kernel_labels();
    launches.map(|launch| (launch.number, labels[launch.kernel].clone())).collect()
}

pub fn run(
    script: &Rc<Script>,
    job: &Job,
    conditions: Conditions,
    observer: &mut dyn Observer,
) -> Result<(Tally, Pass), Stop> {
    // Some sources must be in place before the driver starts.
    let mut samplers = Samplers::new(job);
    with_runner(script, job.options, |runner| {
        let mut player = Player::new(runner);
        player.are_calls_recorded &= job.options.edits.is_empty();
        let started =
            player.start(&gputape_engine::Pass { conditions, ..Default::default() }, observer);
        let outcome = started.and_then(|mut runner| {
            samplers.attach(&Target::OpenCl(&runner));
            let (chosen, (pass, events)) = (chosen(script, job.options), Default::default());
            let mut run = Run { runner: &mut runner, job, samplers, chosen, pass, events };
            for index in 0..script.steps.len() {
                run.step(script, index, observer)?;
                run.collect(MAX_EVENTS);
            }
            run.runner.finish()?;
            run.collect(0);
            Ok((play::tally(run.runner, script.steps.len(), 1), run.pass))
        });
        outcome.map_err(|error| player.stop(error))
    })
}

/// What an event's time is for.
enum Timed {
    /// An index into [`Pass::dispatches`].
    Dispatch(usize),
    Transfer(&'static str, u64),
    Other,
}

impl Timed {
    fn of(script: &Script, step: &Step) -> Timed {
        match &step.action {
            Action::Command(command) => {
                let kind = if step.name.contains("Fill") { "fill" } else { "copy" };
                Timed::Transfer(kind, size_of_command(script, command))
            }
            Action::Write(place, _) | Action::Patch { place, .. } => {
                Timed::Transfer("write", place.size())
            }
            // The others are not the program's own.
            Action::Read(read) if read.slot.is_none() && !read.silent => {
                Timed::Transfer("read", read.place.size())
            }
            _ => Timed::Other,
        }
    }
}

struct Run<'a> {
    runner: &'a mut Runner,
    job: &'a Job<'a>,
    samplers: Samplers,

    /// The numbers of the launches to measure.
    chosen: HashMap<u64, String>,
    pass: Pass,
    /// Each with its call, oldest first.
    events: VecDeque<(u64, u64, Timed)>,
}

impl Run<'_> {
    fn step(
        &mut self,
        script: &Script,
        index: usize,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        play::announce(script, index, observer);
        play::show_contest(self.runner, index, observer)?;
        let (step, mut event) = (&script.steps[index], 0);
        let chosen = step.launch().filter(|it| self.chosen.contains_key(&it.number));
        let (timed, read) = match chosen {
            Some(launch) => (self.measure(index, launch, step.call, &mut event)?, None),
            None => {
                (Timed::of(script, step), self.runner.step_with_event(index, Some(&mut event))?)
            }
        };
        self.events.extend((event != 0).then_some((event, step.call, timed)));
        Ok(read.map_or(Ok(()), |bytes| play::show(script, index, &bytes, observer))?)
    }

    fn measure(
        &mut self,
        index: usize,
        launch: &Launch,
        call: u64,
        event: &mut u64,
    ) -> Result<Timed, Error> {
        let mut readings = Vec::new();
        if self.samplers.is_empty() && !self.job.counters.iter().any(|it| it.name == WALL_TIME) {
            self.runner.step_with_event(index, Some(event))?;
        } else {
            // Counters see all that the device does, so the launch runs alone.
            self.runner.prepare(launch).map_err(|error| self.runner.explain(index, error))?;
            self.runner.finish()?;
            self.samplers.begin();
            let start = Instant::now();
            self.runner.step_with_event(index, Some(event))?;
            self.runner.finish()?;
            let wall = start.elapsed().as_nanos() as u64;
            readings = self.samplers.end();
            readings.push(nanoseconds(WALL_TIME, Ok(wall)));
        }
        let items = launch.global.iter().take(launch.dimensions).map(|&size| size as f64).product();
        readings.push(Reading::new(WORK_ITEMS, Value::Number(items)));
        let (launch, kernel, time) = (
            launch.number,
            self.runner.script.kernels[launch.kernel].name.to_string(),
            nanoseconds(DEVICE_TIME, Err(NO_TIMES)),
        );
        self.pass.dispatches.push(Dispatch { launch, call, kernel, readings, time });
        Ok(Timed::Dispatch(self.pass.dispatches.len() - 1))
    }

    /// Takes the times of the oldest events, until only `keep` are left.
    fn collect(&mut self, keep: usize) {
        let platform = self.runner.raw().0;
        for (event, call, timed) in self.events.drain(..self.events.len().saturating_sub(keep)) {
            // SAFETY: the event is ours, and is not used after its release.
            let [start, end] = unsafe {
                platform.call(Id::clWaitForEvents, &[1, input(&event)]);
                let question = Question::new(platform, Id::clGetEventProfilingInfo, event);
                let times = [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]
                    .map(|it| question.get::<u64>(it));
                platform.call(Id::clReleaseEvent, &[event]);
                times
            };
            // A driver with no timer answers with zeros, or with the same small number.
            let span = start.zip(end).filter(|&(start, end)| start <= end && end > 3);
            self.pass.busy.extend(span.map(|(start, end)| (call, start..end)));
            match (timed, span.map(|(start, end)| end - start)) {
                (Timed::Dispatch(index), time) => {
                    let dispatch = &mut self.pass.dispatches[index];
                    dispatch.time = nanoseconds(DEVICE_TIME, time.ok_or(NO_TIMES));
                    dispatch.readings.push(dispatch.time.clone());
                }
                (Timed::Transfer(kind, bytes), Some(nanoseconds)) => self
                    .pass
                    .transfers
                    .push(Transfer { call, kind: kind.into(), bytes, nanoseconds }),
                _ => {}
            }
        }
    }
}

/// The bytes that a copy or a fill writes.
fn size_of_command(script: &Script, command: &Command) -> u64 {
    let (mut count, mut pixel) = (0, 1);
    for (param, operand) in command.id.signature().params[1..].iter().zip(&command.operands) {
        match (param.name, operand) {
            ("size" | "cb", Argument::Word(size)) => count = *size,
            ("region", Argument::Bytes(region)) => {
                count = ask::words(region).fold(1, u64::saturating_mul)
            }
            (_, Argument::Memory(id)) => {
                if let Kind::Image(_, _, size) = script[*id].kind {
                    pixel = size;
                }
            }
            _ => {}
        }
    }
    count.saturating_mul(pixel)
}
