//! Runs a script's steps on a real device, one at a time.

mod guards;
mod halved;
mod kernels;
mod memory;
mod pinned;
mod questions;
mod staggered;
mod step;
mod thinned;
mod twisted;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use gputape_engine::Twist;

pub use self::memory::{Way, filled_with};
pub use self::pinned::HostMemory;
pub use self::step::Staged;
use super::{Argument, Error, Kind, MemoryId, Script};
use crate::api::Id;
use crate::api::ask::{Api, input, output};
use crate::api::names::*;
use crate::replay::{Device, Machine, Made, Platform, Space};

/// How to set a runner up.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    /// An index into [`Machine::devices`], or part of a name.
    pub device: Option<&'a str>,
    /// A folder for the headers that builds include.
    pub scratch: &'a Path,
    /// Whether its queue gives device times.
    pub profiling: bool,
}

pub struct Runner {
    pub script: Rc<Script>,
    pub device: &'static Device,
    /// What new memory holds.
    pub fill: u8,
    /// Whether new memory is not filled at all.
    pub leaves_fresh: bool,
    /// What the [guard zones](guards) of new buffers hold, if they are to have any.
    pub guard: Option<u8>,
    /// Makes launches use a [twisted] variant of their program, where they can.
    pub twist: Option<Twist>,
    /// Whether objects stay when the script releases them, so that another run makes none.
    pub resident: bool,
    platform: &'static Platform,
    context: u64,
    queue: u64,
    scratch: PathBuf,
    /// The handle or the address of each memory object, or 0.
    memories: Vec<u64>,
    /// The same for what lies around each guarded object.
    frames: HashMap<MemoryId, u64>,
    /// Whether each object is an image, or has one over its bytes.
    has_image: Vec<bool>,
    /// The script's programs, and then all of them with each twist. So it is with `kernels`.
    programs: Vec<Option<Built>>,
    /// Whether each of the script's programs can be twisted, once that is known.
    can_twist: HashMap<(usize, Twist), bool>,
    /// The program that finds a buffer's address.
    locator: Option<Made>,
    /// A program with program-scope variables whose kernels have run since it was built.
    changed_variables: Option<usize>,
    kernels: Vec<Kernel>,
    samplers: Vec<u64>,
    /// The host memory under each buffer that has a misalignment.
    lent: HashMap<MemoryId, Vec<u8>>,
    pinned: Vec<pinned::Pinned>,
    space: Space,
    slots: HashMap<usize, Vec<u8>>,
}

struct Built {
    made: Made,
    has_variables: bool,
}

#[derive(Clone, Default)]
struct Kernel {
    /// 0 until it has been made.
    handle: u64,
    /// The arguments that it has now.
    arguments: Option<Rc<[Argument]>>,
}

/// The devices of this machine, which stay loaded for the rest of the process.
fn machine() -> Result<&'static Machine, Error> {
    static MACHINE: Mutex<Option<&Machine>> = Mutex::new(None);
    let mut machine = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
    match *machine {
        Some(opened) => Ok(opened),
        None => Ok(machine.insert(Box::leak(Box::new(Machine::open()?)))),
    }
}

impl Runner {
    pub fn new(script: Rc<Script>, setup: Setup) -> Result<Runner, Error> {
        let device = machine()?.pick(&script.device, setup.device)?;
        let mut has_image = vec![false; script.memories.len()];
        for image in script.memories.iter().filter(|it| matches!(it.kind, Kind::Image(..))) {
            has_image[image.root.0] = true;
        }
        let mut runner = Runner {
            device,
            fill: 0,
            leaves_fresh: false,
            guard: None,
            twist: None,
            resident: false,
            platform: device.platform,
            context: 0,
            queue: 0,
            scratch: setup.scratch.into(),
            memories: vec![0; script.memories.len()],
            frames: HashMap::new(),
            has_image,
            programs: (0..(1 + Twist::COUNT) * script.programs.len()).map(|_| None).collect(),
            can_twist: HashMap::new(),
            locator: None,
            changed_variables: None,
            kernels: vec![Kernel::default(); (1 + Twist::COUNT) * script.kernels.len()],
            samplers: vec![0; script.samplers.len()],
            lent: HashMap::new(),
            pinned: Vec::new(),
            space: Space::default(),
            slots: HashMap::new(),
            script,
        };
        let properties = if setup.profiling { CL_QUEUE_PROFILING_ENABLE as u64 } else { 0 };
        let hints = runner.script.hints.iter().filter(|(key, _)| device.takes_hint(**key));
        let hints = Vec::from_iter(hints.flat_map(|(key, value)| [*key, *value]).chain([0]));
        let hints = if hints.len() == 1 { 0 } else { input(&hints[..]) };
        // SAFETY: the device is live, and so is the context once it is made.
        unsafe {
            runner.context =
                runner.make(Id::clCreateContext, &[hints, 1, input(&device.handle), 0, 0])?;
            runner.queue = runner
                .make(Id::clCreateCommandQueue, &[runner.context, device.handle, properties])?;
        }
        Ok(runner)
    }

    /// A runner of another script on the same device.
    pub fn beside(&self, script: Rc<Script>) -> Result<Runner, Error> {
        let device = self.device.index.to_string();
        Runner::new(
            script,
            Setup { device: Some(&device), scratch: &self.scratch, profiling: false },
        )
    }

    /// The driver's functions, its context and its queue, for what a profiler asks besides.
    pub fn raw(&self) -> (&'static Platform, u64, u64) {
        (self.platform, self.context, self.queue)
    }

    fn lacks(&self, id: Id) -> Error {
        Error::Other(format!(
            "the tape needs {}, which {} lacks; choose another with --device",
            id.signature().name,
            self.device.title()
        ))
    }

    /// # Safety
    /// The arguments are valid for the function.
    unsafe fn call(&self, id: Id, args: &[u64]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        match unsafe { self.platform.call(id, args) }.ok_or_else(|| self.lacks(id))? as i64 {
            CL_SUCCESS => Ok(()),
            status => {
                Err(Error::Status { what: id.signature().name.into(), status, log: Vec::new() })
            }
        }
    }

    /// Calls a function whose last parameter, which `args` leaves out, is `errcode_ret`.
    ///
    /// # Safety
    /// The arguments are valid for the function.
    unsafe fn make(&self, id: Id, args: &[u64]) -> Result<u64, Error> {
        let mut status = CL_OUT_OF_RESOURCES as i32;
        // SAFETY: the caller's promise.
        match unsafe { self.platform.call(id, &[args, &[output(&mut status)]].concat()) } {
            None => Err(self.lacks(id)),
            Some(0) => Err(Error::Status {
                what: id.signature().name.into(),
                status: status.into(),
                log: Vec::new(),
            }),
            Some(made) => Ok(made),
        }
    }

    pub fn flush(&self) -> Result<(), Error> {
        // SAFETY: the queue is live.
        unsafe { self.call(Id::clFlush, &[self.queue]) }
    }

    pub fn finish(&self) -> Result<(), Error> {
        // SAFETY: the queue is live.
        unsafe { self.call(Id::clFinish, &[self.queue]) }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if self.queue != 0 {
            (self.resident, self.changed_variables) = (false, None);
            let _ = self.finish().and_then(|()| self.release_all());
            self.unpin_all();
        }
        self.programs.clear();
        self.locator = None;
        let kernels = self.kernels.iter().map(|kernel| (Id::clReleaseKernel, kernel.handle));
        let samplers = self.samplers.iter().map(|&sampler| (Id::clReleaseSampler, sampler));
        let all = kernels
            .chain(samplers)
            .chain([(Id::clReleaseCommandQueue, self.queue), (Id::clReleaseContext, self.context)]);
        for (id, handle) in all.filter(|(_, handle)| *handle != 0) {
            // SAFETY: each is our own reference.
            unsafe { self.platform.call(id, &[handle]) };
        }
    }
}
