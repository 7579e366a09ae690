//! Plays a tape's i915 calls on a device. The shared engine uploads and checks memory.
//!
//! All of a process's files are played on one. So an object that several files shared has a single
//! handle here, and needs no export or import.

pub mod buffer;
pub mod contexts;
mod fences;
pub mod job;
pub mod node;
pub mod oa;
mod submit;

use std::collections::HashMap;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;

use gputape_ioctl::host::replay::{Direction, Player, Stage, Stop};
use gputape_ioctl::host::{Backend, Object, is};
use gputape_ioctl::{FileId, ObjectId, kinds as shared};
use gputape_runtime::sys::Errno;
use gputape_tape::{Call, Record, text};

use self::buffer::{Buffer, Origin};
use self::contexts::Contexts;
use self::fences::Fences;
use self::node::{Node, cause};
use self::submit::Submitted;
use crate::driver::Ask;
use crate::gpu::Gpu;
use crate::host::model::Model;
use crate::host::{Done, I915};
use crate::kinds;
use crate::uapi::*;

#[derive(Default)]
pub struct Replay {
    choice: Option<String>,
    limit: Duration,
    keeps: bool,
    model: Model,
    /// The device that stands for each recorded GPU.
    nodes: HashMap<Option<Gpu>, Rc<Node>>,
    /// How each object was made whose note is yet to come, by its file and handle.
    origins: HashMap<(FileId, u32), Origin>,
    buffers: HashMap<ObjectId, Rc<Buffer>>,
    contexts: Contexts,
    fences: Fences,
    /// By the ticket of their calls.
    submitted: HashMap<u64, Submitted>,
    /// The last submission that a loop has made to each timeline.
    last_again: HashMap<(u64, u64), u64>,
}

fn refused(what: impl std::fmt::Display) -> impl FnOnce(Errno) -> Stop {
    move |errno| Stop::Refused(format!("this device cannot give {what}: {}", cause(errno)))
}

fn hung(errno: Errno, limit: Duration) -> Stop {
    let limit = text::duration(limit.as_nanos().try_into().unwrap_or(u64::MAX));
    Stop::Failed(match errno.0 {
        libc::ETIME => format!("the GPU has not finished after {limit}"),
        _ => format!("waiting for the GPU failed: {}", cause(errno)),
    })
}

impl Replay {
    pub fn new(choice: Option<&str>) -> Replay {
        Replay { choice: choice.map(Into::into), ..Replay::default() }
    }

    fn node(&mut self, file: FileId) -> Result<Rc<Node>, Stop> {
        let recorded = self.model.gpu(file);
        if let Some(known) = self.nodes.get(&recorded) {
            return Ok(known.clone());
        }
        let node = node::choose(self.choice.as_deref(), recorded)
            .map_err(|why| Stop::Refused(why.to_string()))?;
        Ok(self.nodes.entry(recorded).or_insert(node.into()).clone())
    }

    fn buffer(&self, file: FileId, handle: u32) -> Option<&Rc<Buffer>> {
        self.buffers.get(&self.model.object(file, handle)?)
    }

    /// Plays a call that is about one object. Advice is left out, as it could cost the contents.
    fn on_object(&mut self, call: &Done) -> Result<(), Errno> {
        let limit = self.limit.as_nanos().try_into().unwrap_or(u64::MAX);
        let buffer = || self.buffer(call.file, call.before());
        let waits_for_all = match call.id {
            Id::I915_GEM_USERPTR => {
                let Userptr { handle, user_ptr, .. } = call.after();
                self.origins.insert((call.file, handle), Origin::User(user_ptr));
                return Ok(());
            }
            Id::I915_GEM_CREATE_EXT => {
                let (CreateExt { handle, flags, .. }, regions) = (call.after(), call.list(0));
                let origin = (!regions.is_empty()).then_some(Origin::Regions(flags, regions));
                self.origins.extend(origin.map(|origin| ((call.file, handle), origin)));
                return Ok(());
            }
            Id::I915_GEM_SET_TILING => {
                let Some(buffer) = buffer() else { return Ok(()) };
                let tiling = SetTiling { handle: buffer.handle, ..call.before() };
                return buffer.node.ask(call.id, tiling).map(drop);
            }
            Id::I915_GEM_SET_CACHING => {
                return buffer()
                    .map_or(Ok(()), |it| it.set_caching(call.before::<Caching>().caching));
            }
            Id::I915_GEM_WAIT | Id::I915_GEM_PWRITE => true,
            Id::I915_GEM_BUSY if call.after::<Busy>().busy == 0 => true,
            Id::I915_GEM_SET_DOMAIN => call.before::<SetDomain>().write_domain != 0,
            Id::I915_GEM_PREAD => false,
            _ => return Ok(()),
        };
        let waited = buffer()
            .filter(|it| !self.submitted.is_empty() && (waits_for_all || it.is_being_written()));
        waited.map_or(Ok(()), |it| it.node.wait(it.handle, limit))
    }

    /// Reports a call that failed here, and not in the recording.
    fn conclude(
        &self,
        result: Result<(), Errno>,
        call: &Call,
        stage: &mut Stage,
    ) -> Result<(), Stop> {
        match result {
            Err(errno @ Errno(libc::ETIME)) => return Err(hung(errno, self.limit)),
            Err(errno) => stage.status(call, (-errno.0).into()),
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Player for Replay {
    fn enter(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop> {
        (self.limit, self.keeps) = (stage.limit, stage.keeps);
        self.model.see_entry(call, stage.contents);
        if I915.submissions(call) != 0 {
            return self.submit(call, stage);
        }
        let Some(done) = Done::of(call, stage.contents) else { return Ok(()) };
        let node = self.node(done.file)?;
        self.contexts.enter(&done);
        let result = self.fences.enter(&node, &done);
        self.conclude(result, call, stage)
    }

    fn exit(&mut self, call: &Rc<Call>, stage: &mut Stage) -> Result<(), Stop> {
        self.model.see_exit(call, stage.contents);
        let Some(done) = Done::of(call, stage.contents) else { return Ok(()) };
        let node = self.node(done.file)?;
        if let Err(errno) = self.contexts.exit(&node, &done, stage) {
            self.check_gpu(&node, done.file, stage)?;
            return Err(refused("a context like the recorded one")(errno));
        }
        let result =
            self.fences.exit(&node, &done, stage.limit).and_then(|()| self.on_object(&done));
        self.conclude(result, call, stage)
    }

    fn note(&mut self, note: &Record, stage: &mut Stage) -> Result<(), Stop> {
        self.model.see_note(note);
        let file = FileId(note.word(0));
        if is(note, &kinds::DEVICE) {
            self.node(file)?;
        } else if is(note, &kinds::DIRECT) {
            let why = "the program used VM bind or direct submission, so its ioctls do not show all its work and memory; \
                       replay its OpenCL calls, or for OpenVINO record with NEOReadDebugKeys=1 EnableDirectSubmission=0";
            return Err(Stop::Refused(why.into()));
        } else if is(note, &shared::OBJECT) {
            let Some(object) = stage.scene.objects.get(&ObjectId(note.stamp.ticket)) else {
                return Ok(());
            };
            let origin =
                self.origins.remove(&(file, object.handle as u32)).unwrap_or(Origin::Plain);
            let buffer = Buffer::new(&self.node(file)?, object.size, origin);
            let buffer = buffer
                .map_err(refused(format_args!("{object} its {}", text::size(object.size))))?;
            self.buffers.insert(object.id, buffer.into());
        } else if is(note, &shared::FREED) && !stage.keeps {
            self.buffers.remove(&ObjectId(note.word(1)));
        } else if is(note, &shared::CLOSED) {
            self.contexts.close(file);
            self.fences.close(file);
        }
        Ok(())
    }

    fn memory(&mut self, object: &Object) -> Result<NonNull<[u8]>, Stop> {
        let buffer = self.buffers.get(&object.id).ok_or(Errno(libc::ENOENT));
        buffer
            .and_then(|buffer| buffer.memory())
            .map_err(refused(format_args!("the CPU a view of {object}")))
    }

    /// Every view is coherent, so only the CPU's write-combining buffers need draining.
    fn flush(&mut self, _: &Object, _: Direction) -> Result<(), Stop> {
        fence(Ordering::SeqCst);
        Ok(())
    }

    fn wait(&mut self, call: u64, limit: Duration) -> Result<(), Stop> {
        self.submitted.get(&call).map(|submitted| submitted.wait(limit)).transpose()?;
        if !self.keeps {
            self.submitted.remove(&call);
        }
        Ok(())
    }

    fn again(&mut self, call: u64) -> Result<(), Stop> {
        self.submit_again(call)
    }

    fn device(&self) -> Option<String> {
        let names: std::collections::BTreeSet<_> =
            self.nodes.values().map(ToString::to_string).collect();
        names.into_iter().reduce(|all, name| all + " and " + &name)
    }
}
