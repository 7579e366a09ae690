//! Plays a KGSL tape on the raw device.
//!
//! Every request is built anew from what the tape says. No argument of the tape's reaches the
//! driver as it is, because its pointers and ids belong to a process that has gone.

mod calls;
pub mod counters;
mod device;
mod memory;
mod objects;
mod queue;
mod reserve;
mod survey;
mod system;
mod timestamps;
mod work;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::Duration;

use gputape_ioctl::host::replay::{Direction, Player, Stage, Stop};
use gputape_ioctl::host::{Object, is};
use gputape_ioctl::kinds::{CLOSED, FILE, FREED};
use gputape_ioctl::{FileId, ObjectId};
use gputape_tape::{Call, Record};

pub use self::device::Device;
pub(crate) use self::device::pointer;
use self::memory::Memory;
pub(crate) use self::objects::Allocation;
use self::queue::Context;
pub(crate) use self::queue::failed_wait;
use self::survey::Survey;
pub use self::system::System;
use self::work::Made;
use crate::DEVICE;
use crate::model::{Gpu, Place};

#[derive(Default)]
pub struct Replay {
    /// What `--device` says.
    wanted: Option<String>,
    /// The GPU here, once the device has been opened.
    gpu: Option<Gpu>,
    survey: Survey,
    files: HashMap<FileId, Rc<Device>>,
    memory: Memory,
    /// Every context so far, and the index of the one that has each recorded id now.
    contexts: Vec<Context>,
    context_ids: HashMap<Option<u32>, usize>,
    /// Each recorded timeline's id here.
    timelines: HashMap<u32, u32>,
    fences: HashMap<FileId, OwnedFd>,
    /// Submissions by their tickets. Without a loop, each is forgotten when it has finished.
    made: HashMap<u64, Made>,
    running: BTreeSet<u64>,
    /// The context and the timestamp of the latest submission.
    latest: Option<(usize, u32)>,
    /// Set if submissions are to be timed: the times of those that have finished, by their tickets.
    times: Option<HashMap<u64, Range<u64>>>,
    timer: Option<counters::Timer>,
}

impl Replay {
    pub fn new(wanted: Option<&str>) -> Replay {
        Replay { wanted: wanted.map(Into::into), ..Replay::default() }
    }

    /// Any open file serves for what belongs to the process.
    pub fn file(&self, id: FileId) -> Result<Rc<Device>, Stop> {
        let found = self.files.get(&id).or_else(|| self.files.values().next()).cloned();
        found.ok_or_else(|| Stop::Refused("the tape uses a device that it has not opened".into()))
    }

    fn open(&mut self, id: FileId, process: u32, stage: &mut Stage) -> Result<(), Stop> {
        if self.gpu.is_none() {
            self.survey = Survey::of(stage.tape, process);
            if let Some(address) = self.survey.between_pages {
                return Err(Stop::Refused(format!(
                    "it was recorded with smaller pages than this machine's of {} KiB, so no object can be at {address:#x}; replay it on a kernel with the same page size",
                    crate::uapi::page_size() >> 10
                )));
            }
            self.memory.reserve(&self.survey.addresses).map_err(Stop::Crowded)?;
        }
        let (device, gpu) = Device::choose(self.wanted.as_deref())?;
        self.gpu = Some(gpu);
        self.files.insert(id, Rc::new(device));
        Ok(())
    }

    fn place(&mut self, file: FileId, place: &Place, stage: &Stage) -> Result<(), Stop> {
        let device = self.file(file)?;
        self.memory.place(&device, place, stage).or_else(|refusal| {
            // With preemption, a context has a hidden object, which may be in the way. A loop makes
            // such a context again when it needs it.
            let mut spare =
                self.contexts.iter_mut().filter(|it| it.is_spare && !it.is_destroyed).peekable();
            spare.peek().ok_or(refusal)?;
            spare.for_each(Context::destroy);
            self.memory.place(&device, place, stage)
        })
    }

    fn close(&mut self, id: FileId) {
        self.fences.remove(&id);
        let Some(device) = self.files.remove(&id) else { return };
        let own = self.contexts.iter_mut().filter(|context| Rc::ptr_eq(&context.device, &device));
        own.filter(|context| !context.is_destroyed).for_each(Context::destroy);
    }
}

impl Player for Replay {
    fn enter(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop> {
        self.start(call, stage)
    }

    fn exit(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop> {
        self.finish(call, stage)
    }

    fn note(&mut self, note: &Record, stage: &mut Stage) -> Result<(), Stop> {
        let file = FileId(note.word(0));
        if let Some(place) = Place::of(note) {
            self.place(file, &place, stage)?;
        } else if let Some(recorded) = Gpu::of(note) {
            self.gpu.map_or(Ok(()), |here| here.suits(recorded))?;
        } else if is(note, &FREED) {
            match self.running.is_empty() && !(stage.keeps && self.latest.is_some()) {
                true => self.memory.free(ObjectId(note.word(1))),
                false => self.memory.free_later(ObjectId(note.word(1))),
            }
        } else if is(note, &CLOSED) && !stage.keeps {
            self.close(file);
        } else if is(note, &FILE)
            && let Some(file) = stage.scene.file_of(note).filter(|file| file.parent.is_none())
        {
            self.open(file.id, file.process, stage)?;
        }
        Ok(())
    }

    fn memory(&mut self, object: &Object) -> Result<NonNull<[u8]>, Stop> {
        let view = self.memory.get(object)?.view();
        view.map_err(|error| Stop::Refused(format!("cannot map {object}: {error}")))
    }

    fn flush(&mut self, object: &Object, _: Direction) -> Result<(), Stop> {
        let flushed = self.memory.get(object)?.flush();
        flushed
            .map_err(|error| Stop::Refused(format!("cannot flush the cache of {object}: {error}")))
    }

    fn wait(&mut self, call: u64, limit: Duration) -> Result<(), Stop> {
        self.wait_for(call, limit)
    }

    fn again(&mut self, call: u64) -> Result<(), Stop> {
        self.repeat(call)
    }

    fn time_submissions(&mut self) {
        self.times = Some(HashMap::new());
    }

    fn device_time(&mut self, call: u64) -> Option<Range<u64>> {
        self.times.as_mut()?.remove(&call)
    }

    fn device(&self) -> Option<String> {
        self.gpu.map(|gpu| format!("{DEVICE}, {gpu}"))
    }
}
