//! Runs a model's step again and again. It allocates nothing, and sets no argument that stays the same.

use std::collections::HashSet;
use std::rc::Rc;

use gputape_engine::Stop;
use gputape_engine::model::{self, Passed};

use super::nap::Nap;
use crate::api::info::CL_PLATFORM_NAME;
use crate::script::runner::{HostMemory, Runner, Setup, Way};
use crate::script::{Access, Action, Argument, Error, MemoryId, Place, Script, Step};

pub struct Stepper {
    runner: Runner,
    script: Rc<Script>,
    tasks: Vec<Task>,
    /// The first of them that the present step has not run.
    next: usize,
    uploads: Vec<HostMemory>,
    downloads: Vec<HostMemory>,
    /// For each launch, the arguments that are inputs, by their indices.
    arguments: Vec<Vec<(usize, Vec<u8>)>>,
    /// The steps that give its first contents to the memory that a step may change.
    restoring: Vec<usize>,
    /// Before the wait at a step's end, if the driver spins while it waits.
    nap: Option<Nap>,
}

/// A step of the script, with its number among those of its kind.
#[derive(Clone, Copy)]
struct Task {
    index: usize,
    number: usize,
}

/// The steps of a model's script that load it, those that a reset repeats, and those of each frame.
/// `setup` is as in its manifest.
pub fn split(script: &Script, setup: usize) -> Result<[Vec<usize>; 3], Error> {
    let (mut loading, mut each, mut uploads) = (Vec::new(), Vec::new(), 0);
    for (index, step) in script.steps.iter().enumerate() {
        match step.action {
            Action::Create { .. } => loading.push(index),
            Action::Write(..) if uploads < setup => {
                loading.push(index);
                uploads += 1;
            }
            Action::Release(_) | Action::Finish => {}
            Action::Patch { .. } | Action::Forward { .. } => {
                let what = "passes bytes through the host";
                return Err(Error::NotPlain { call: step.call, name: step.name, what });
            }
            _ => each.push(index),
        }
    }
    let uses = each.iter().flat_map(|&index| script.steps[index].uses());
    let changing: HashSet<MemoryId> =
        uses.filter(|it| it.access != Access::Reads).map(|it| script[it.memory].root).collect();
    let is_restoring = |&index: &usize| match script.steps[index].action {
        Action::Create { memory, blank: true } | Action::Write(Place { memory, .. }, _) => {
            changing.contains(&script[memory].root)
        }
        _ => false,
    };
    let restoring = loading.iter().copied().filter(is_restoring).collect();
    Ok([loading, restoring, each])
}

/// A kernel object keeps its arguments, so then none is set twice.
pub fn give_each_launch_a_kernel(script: &mut Script) {
    for Step { action, .. } in &mut script.steps {
        if let Action::Launch(launch) = action {
            script.kernels.push(script.kernels[launch.kernel].clone());
            launch.kernel = script.kernels.len() - 1;
        }
    }
}

impl Stepper {
    /// Builds a model's kernels, and puts its weights on a device.
    pub fn new(mut script: Script, setup: usize, device: Setup) -> Result<Stepper, Error> {
        let [loading, restoring, each] = split(&script, setup)?;
        give_each_launch_a_kernel(&mut script);
        let script = Rc::new(script);
        let mut runner = Runner::new(script.clone(), device)?;
        runner.build_all()?;
        loading.into_iter().try_for_each(|index| runner.step(index).map(drop))?;
        let (mut uploads, mut downloads, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        let mut tasks = Vec::new();
        for index in each {
            let count = match &script.steps[index].action {
                Action::Write(place, _) => {
                    let mut bytes = runner.stage(index)?.bytes;
                    runner.to_real(*place, &mut bytes);
                    // SAFETY: they go with the runner.
                    uploads.push(unsafe { runner.host_memory(bytes) });
                    uploads.len()
                }
                Action::Read(_) => {
                    let room = runner.stage(index)?.bytes;
                    // SAFETY: as above.
                    downloads.push(unsafe { runner.host_memory(room) });
                    downloads.len()
                }
                Action::Launch(_) => {
                    arguments.push(Vec::new());
                    arguments.len()
                }
                _ => 1,
            };
            tasks.push(Task { index, number: count - 1 });
        }
        let nap =
            runner.device.answers.text(CL_PLATFORM_NAME).starts_with(b"NVIDIA").then(Nap::default);
        Ok(Stepper {
            runner,
            script,
            tasks,
            next: 0,
            uploads,
            downloads,
            arguments,
            restoring,
            nap,
        })
    }

    /// # Safety
    /// Nothing touches the bytes of the uploads and the downloads until the runner has finished.
    unsafe fn enqueue(&mut self, Task { index, number }: Task) -> Result<(), Error> {
        let runner = &mut self.runner;
        let (place, host, way) = match &self.script.steps[index].action {
            Action::Write(place, _) => (*place, &mut self.uploads[number], Way::Write),
            Action::Read(read) => (read.place, &mut self.downloads[number], Way::Read),
            Action::Launch(launch) => {
                return runner.launch_with(launch, &self.arguments[number], None);
            }
            Action::Command(command) => return runner.command(command, None),
            _ => return Ok(()),
        };
        // SAFETY: the bytes were staged for this place, and the caller leaves them alone.
        unsafe { runner.transfer(place, host.as_mut_ptr() as u64, way, false, None) }
    }
}

impl model::Stepper for Stepper {
    fn upload(&mut self, upload: usize) -> Option<&mut [u8]> {
        Some(self.uploads.get_mut(upload)?)
    }

    fn download(&self, download: usize) -> Option<&[u8]> {
        Some(self.downloads.get(download)?)
    }

    fn pass(&mut self, passed: &Passed) {
        let (from, to) = (&self.downloads[passed.download], &mut *self.uploads[passed.upload]);
        to.copy_from_slice(&from[passed.offset..][..to.len()]);
    }

    fn argument(
        &mut self,
        model::Argument { launch, index }: model::Argument,
    ) -> Option<&mut [u8]> {
        let given = self.arguments.get_mut(launch)?;
        if given.iter().all(|given| given.0 != index) {
            let argument = self.script.launches().nth(launch)?.arguments.get(index)?;
            let Argument::Bytes(recorded) = argument else { return None };
            given.push((index, recorded.to_vec()));
        }
        Some(&mut given.iter_mut().find(|given| given.0 == index)?.1)
    }

    fn run(&mut self, until: Option<usize>) -> Result<(), Stop> {
        let mut outcome = Ok(());
        while let Some(&task) = self.tasks.get(self.next).filter(|_| outcome.is_ok()) {
            let is_upload = matches!(self.script.steps[task.index].action, Action::Write(..));
            if is_upload && until == Some(task.number) {
                break;
            }
            // SAFETY: it finishes below, whatever happens.
            outcome =
                unsafe { self.enqueue(task) }.map_err(|it| self.runner.explain(task.index, it));
            self.next += 1;
        }
        let finished = match self.nap.as_mut().filter(|_| until.is_none()) {
            Some(nap) => {
                let flushed = if nap.is_due() { self.runner.flush() } else { Ok(()) };
                flushed.and(nap.then(|| self.runner.finish()))
            }
            None => self.runner.finish(),
        };
        let outcome = outcome.and(finished);
        if until.is_none() || outcome.is_err() {
            self.next = 0;
        }
        Ok(outcome?)
    }

    fn reset(&mut self) -> Result<(), Stop> {
        for &index in &self.restoring {
            match self.script.steps[index].action {
                Action::Create { memory, .. } => self.runner.clear(memory),
                _ => self.runner.step(index).map(drop),
            }?;
        }
        Ok(self.runner.finish()?)
    }
}
