//! Looks inside a run: any launch's arguments, before and after it.
//!
//! The rest of this module is what `check`, `diff` and the report share with that: a [`Session`] with a
//! worker that steps through a tape, and the arrays that it gives.

mod array;
mod choice;
mod picture;
mod place;
mod session;
mod shape;
pub(crate) mod side;
mod summary;
mod view;

use std::collections::BTreeMap;
use std::rc::Rc;

use gputape_engine::work::{Launch, Step, Value};
use gputape_engine::{Resources, Setting, Work};
use gputape_ioctl::host::recorded::Recorded;
use gputape_tape::Tape;

pub use self::array::{Array, BadType, Type};
pub use self::choice::Error;
pub use self::picture::Picture;
pub use self::place::Place;
pub(crate) use self::session::{Mishap, Session};
pub use self::shape::{BadShape, Shape, spell};
pub use self::side::When;
use self::side::{Answer, Question};
pub use self::summary::Summary;
pub use self::view::{ArgumentView, LaunchView, State};
use crate::trial::service::Request;
use crate::trial::{self, Court, Job, Start, script_for};
use crate::{BACKENDS, Level};

/// Stands for the device of a kernel driver's tape, whose values are read and not computed again.
pub(crate) const RECORDED_GPU: &str = "the recorded GPU";

/// A tape's work as a job runs it. It needs no device.
pub fn work_of(tape: &Rc<Tape>, job: &Job) -> Result<Rc<dyn Work>, trial::Error> {
    match job.level {
        _ if !tape.facts.has_contents() => Err(trial::Error::CallsOnly),
        Level::Opencl => Ok(Rc::new(script_for(tape, job)?)),
        Level::Kernel => match Recorded::of(tape, BACKENDS) {
            Ok(work) => Ok(Rc::new(work)),
            Err(stop) => Err(trial::Error::Refused(stop.to_string())),
        },
    }
}

/// One of a tape's launches.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Listed {
    #[serde(rename = "launch")]
    pub number: u64,
    pub call: u64,
    pub kernel: Rc<str>,
}

/// Gives the launches of one tape. It runs the tape only as far as it must, and only when it is asked for
/// memory. Going back to an earlier launch starts the run again.
pub struct Inspector {
    tape: Rc<Tape>,
    job: Job,
    work: Rc<dyn Work>,
    /// The step of each launch that ran.
    steps: BTreeMap<u64, usize>,
    visit: Option<Visit>,
}

/// A worker, and the launch at which it stands.
struct Visit {
    session: Session,
    step: usize,
    resources: Resources,
    has_run: bool,
}

impl Inspector {
    /// Of the job, only the file, the scratch folder, the level, the device, the edits and the timeout count.
    pub fn new(tape: Rc<Tape>, job: Job) -> Result<Inspector, Error> {
        let job = Job { form: trial::Form::Script, ..job };
        let work = work_of(&tape, &job)?;
        let steps = work.steps().filter_map(|(at, step)| Some((step.launch()?.0, at))).collect();
        Ok(Inspector { tape, job, work, steps, visit: None })
    }

    pub fn work(&self) -> &dyn Work {
        &*self.work
    }

    /// Those that ran, by number.
    pub fn launches(&self) -> Vec<Listed> {
        let mut names = BTreeMap::new();
        let listed = self.steps.values().filter_map(|&index| {
            let step = self.work.step(index);
            let (number, kernel) = step.launch()?;
            let name = names.entry(kernel).or_insert_with(|| self.work.kernel(kernel).name);
            Some(Listed { number, call: step.call, kernel: name.clone() })
        });
        listed.collect()
    }

    /// A launch's sizes and arguments. It runs nothing.
    pub fn launch(&self, number: u64) -> Result<Launch, Error> {
        self.find(number).map(|(_, _, launch)| launch)
    }

    /// The code of a launch's program, safe to print, if the tape has it.
    pub fn source(&self, number: u64) -> Result<Option<String>, Error> {
        let kernel = self.find(number)?.1.launch().map(|(_, kernel)| kernel);
        Ok(kernel.and_then(|kernel| self.work.source(kernel)).map(|it| printable(&it)))
    }

    /// The index of the argument that a user means by an index or a name.
    pub fn argument(&self, number: u64, given: &str) -> Result<usize, Error> {
        choice::argument(number, &self.launch(number)?, given)
    }

    /// What a memory argument held before or after a launch, with the shape of its image or of the grid.
    pub fn array(
        &mut self,
        number: u64,
        argument: usize,
        when: When,
        court: &mut Court,
    ) -> Result<Array, Error> {
        let (index, step, launch) = self.find(number)?;
        let operand = choice::memory(number, &launch, argument)?;
        let (visit, has_to_run) = (self.visit(index, court)?, when != When::Before);
        let question = match when {
            When::Before if !visit.has_run => Question::Fetch(operand, When::After),
            _ => Question::Fetch(operand, when),
        };
        if has_to_run && !std::mem::replace(&mut visit.has_run, true) {
            self.ask(Question::Run, court)?;
        }
        let bytes = self.ask(question, court)?.bytes;
        let mut own = step.operands[operand].clone();
        // A struct of nothing but floats is shown as a vector.
        let members = self.work.members(index, operand);
        if let Some(floats) = members.filter(|it| it.mask.count_ones() == it.period) {
            (own.element, own.lanes) = (Some(floats.element), floats.period as usize);
        }
        Ok(Array::of(bytes, &own, &launch))
    }

    /// The device, once something has run on it.
    pub fn device(&self) -> Option<String> {
        self.visit.as_ref().map(|visit| visit.session.devices.titles.concat())
    }

    fn find(&self, number: u64) -> Result<(usize, Step, Launch), Error> {
        let missing = || choice::no_launch(number, self.work.launch_count());
        let &index = self.steps.get(&number).ok_or_else(missing)?;
        Ok((index, self.work.step(index), self.work.launch(index).ok_or_else(missing)?))
    }

    /// Brings a worker to just before a step, unless it is there or just after it.
    fn visit(&mut self, step: usize, court: &mut Court) -> Result<&mut Visit, Error> {
        self.visit.take_if(|visit| visit.step > step);
        if self.visit.as_ref().is_none_or(|visit| visit.step != step) {
            if self.visit.is_none() {
                let mut session = Session::open(&self.tape, &self.job, court, Start::Fresh)?;
                session.send(&Request::Lockstep(Setting::default()));
                self.visit =
                    Some(Visit { session, step, resources: Resources::default(), has_run: false });
            }
            let resources = self.ask(Question::Reach(step), court)?.resources;
            self.visit =
                self.visit.take().map(|visit| Visit { step, resources, has_run: false, ..visit });
        }
        Ok(self.visit.as_mut().expect("it has just been made"))
    }

    fn ask(&mut self, question: Question, court: &mut Court) -> Result<Answer, Error> {
        let mut visit = self.visit.take().expect("a visit comes before any question");
        let answer = visit.session.ask(question, court.audience);
        let answer = answer.map_err(|mishap| Error::of(mishap, visit.session.position()))?;
        self.visit = Some(visit);
        Ok(answer)
    }
}

/// Source text with its lines and tabs, and with every other control character escaped.
pub(crate) fn printable(source: &[u8]) -> String {
    let line = |line: &[u8]| {
        let parts = line.trim_ascii_end().split(|&byte| byte == b'\t');
        Vec::from_iter(parts.map(gputape_tape::text::escape)).join("\t")
    };
    Vec::from_iter(source.split(|&byte| byte == b'\n').map(line)).join("\n")
}

/// The index of each memory argument, with that of its operand.
pub(crate) fn memory_arguments(launch: &Launch) -> impl Iterator<Item = (usize, usize)> + '_ {
    launch.arguments.iter().enumerate().filter_map(|(index, argument)| match argument.value {
        Value::Memory(operand) => Some((index, operand)),
        _ => None,
    })
}
