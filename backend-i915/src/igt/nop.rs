//! Times a trace's submissions over empty objects, with a batch of no-ops in place of each real one.
//! What is left is the kernel's own cost.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_runtime::sys::Errno;
use gputape_tape::text;

use super::trace::{Step, Submit, Trace};
use crate::batch;
use crate::driver::Ask;
use crate::replay::buffer::{Buffer, Origin};
use crate::replay::contexts::Context;
use crate::replay::job;
use crate::replay::node::{self, Node, cause};
use crate::uapi::*;

const PAGE: u64 = 4096;
/// A batch starts at a multiple of this.
const START_ALIGNMENT: u64 = 64;
pub const MAX_SIZE: u64 = 1 << 30;

/// The batch that every submission runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Batch {
    /// Its usual size in bytes. With 0, it is only the end command.
    pub size: u64,
    /// How much shorter or longer it can be.
    pub jitter: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make the batch: {}", cause(*.0))]
    Batch(Errno),
    #[error("cannot run a batch of {} bytes: {}", .0, cause(*.1))]
    Measure(u64, Errno),
    #[error("{what} failed on {device}: {}", cause(*errno))]
    Step { what: String, device: String, errno: Errno },
}

/// One open file of a device.
pub struct Bench {
    node: Rc<Node>,
    /// The longest that any wait may take.
    limit: Duration,
}

impl Batch {
    /// Both are rounded up to pages. The jitter is half the size, unless it is given.
    pub fn new(size: u64, jitter: Option<u64>) -> Batch {
        let round = |bytes: u64| bytes.min(MAX_SIZE).next_multiple_of(PAGE);
        Batch { size: round(size), jitter: jitter.map_or(round(size) / 2, round).min(round(size)) }
    }
}

impl Bench {
    /// `device` is what `--device` says.
    pub fn open(device: Option<&str>, limit: Duration) -> Result<Bench, node::NoDevice> {
        Ok(Bench { node: node::choose(device, None)?.into(), limit })
    }

    pub fn device(&self) -> String {
        self.node.to_string()
    }

    /// An object of no-ops, which are zeros, whose last dword ends the batch.
    fn no_ops(&self, len: u64) -> Result<Buffer, Errno> {
        let buffer = Buffer::new(&self.node, len.max(PAGE).next_multiple_of(PAGE), Origin::Plain)?;
        // SAFETY: the view is of all the buffer, and nothing else uses it.
        let memory = unsafe { buffer.memory()?.as_mut() };
        memory[len as usize - 4..][..4].copy_from_slice(&batch::END.to_le_bytes());
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Ok(buffer)
    }

    fn execute(
        &self,
        args: Execbuffer,
        objects: &mut [ExecObject],
        relocations: &mut [Relocation],
    ) -> Result<(), Errno> {
        let args = Execbuffer { flags: args.flags & !FENCE_FLAGS, cliprects_ptr: 0, ..args };
        // SAFETY: it names no fences.
        unsafe { job::execute(&self.node, Id::I915_GEM_EXECBUFFER2, args, objects, relocations) }
            .map(drop)
    }

    fn wait(&self, buffer: &Buffer) -> Result<(), Errno> {
        self.node.wait(buffer.handle, self.limit.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// How long a batch of this size runs.
    pub fn measure(&self, size: u64) -> Result<Duration, Error> {
        const RUNS: u32 = 9;
        let measured = self.no_ops(size).and_then(|batch| {
            let objects = &mut [ExecObject { handle: batch.handle, ..Default::default() }];
            let mut time = |runs| {
                let start = Instant::now();
                (0..runs)
                    .try_for_each(|_| self.execute(Execbuffer::default(), objects, &mut []))?;
                self.wait(&batch).map(|()| start.elapsed() / runs)
            };
            time(1).and_then(|_| time(RUNS))
        });
        measured.map_err(|errno| Error::Measure(size, errno))
    }

    /// The size of a batch that runs for about this long, as near as a few tries get.
    pub fn calibrate(&self, wanted: Duration) -> Result<u64, Error> {
        let mut size = 256 << 10;
        let mut time = self.measure(size)?;
        for _ in 0..8 {
            let factor = (wanted.as_secs_f64() / time.as_secs_f64().max(1e-9)).min(16.0);
            let next = Batch::new((size as f64 * factor) as u64, None).size.max(PAGE);
            if next == size || (0.95..1.05).contains(&factor) {
                break;
            }
            let next_time = self.measure(next)?;
            // On a device that does not run batches, no size would be enough.
            if next >= 8 * size && next_time < time * 3 / 2 {
                break;
            }
            (size, time) = (next, next_time);
        }
        Ok(size)
    }

    /// Makes room for the batch, and lets the kernel place what this device cannot softpin.
    fn prepare(&self, steps: &mut [Step]) {
        let space = self.node.address_space(0).unwrap_or(u64::MAX);
        for step in steps {
            let Step::Submit(Submit { objects, .. }) = step else { continue };
            objects.reserve_exact(1);
            for it in objects.iter_mut().filter(|it| it.is_pinned()) {
                if !self.node.can_pin.get() || plain_address(it.offset) >= space {
                    (it.flags, it.offset) = (it.flags & !object::PINNED, 0);
                }
            }
        }
    }

    /// Runs a trace from [`convert`](super::convert). `ready` is called just before the clock starts.
    /// As in IGT, the time ends with the trace's last call, whether the GPU has finished or not.
    pub fn run(&self, trace: Trace, batch: Batch, ready: impl FnOnce()) -> Result<Duration, Error> {
        let no_ops = self.no_ops(if batch.size == 0 { 4 } else { batch.size + batch.jitter });
        ready();
        let no_ops = no_ops.map_err(Error::Batch)?;
        let mut run = Run {
            bench: self,
            no_ops,
            batch,
            random: 1,
            objects: HashMap::new(),
            contexts: HashMap::new(),
        };
        let (mut steps, mut submissions) = (trace.steps, 0);
        self.prepare(&mut steps);
        let start = Instant::now();
        for step in &mut steps {
            run.step(step).map_err(|errno| {
                let what = match step {
                    Step::AddObject(_, size) => {
                        format!("creating an object of {}", text::size(*size))
                    }
                    Step::Submit(_) => format!("submission {submissions}"),
                    Step::Wait(_) => "a wait".into(),
                    _ => "creating a context".into(),
                };
                Error::Step { what, device: self.device(), errno }
            })?;
            submissions += u64::from(matches!(step, Step::Submit(_)));
        }
        let time = start.elapsed();
        // So that what runs next finds the GPU idle. A queue that outlasts the limit is no failure.
        let _ = self.wait(&run.no_ops);
        Ok(time)
    }
}

struct Run<'a> {
    bench: &'a Bench,
    no_ops: Buffer,
    batch: Batch,
    random: u64,
    objects: HashMap<u32, Buffer>,
    contexts: HashMap<u32, Context>,
}

impl Run<'_> {
    fn step(&mut self, step: &mut Step) -> Result<(), Errno> {
        let node = &self.bench.node;
        match step {
            Step::AddObject(handle, size) => {
                drop(self.objects.insert(*handle, Buffer::new(node, *size, Origin::Plain)?))
            }
            Step::DeleteObject(handle) => drop(self.objects.remove(handle)),
            Step::AddContext(id) => drop(self.contexts.insert(*id, Context::new(node)?)),
            Step::DeleteContext(id) => drop(self.contexts.remove(id)),
            Step::Wait(handle) => {
                self.objects.get(handle).map_or(Ok(()), |it| self.bench.wait(it))?
            }
            Step::Submit(submit) => self.submit(submit)?,
        }
        Ok(())
    }

    fn submit(
        &mut self,
        Submit { flags, context, objects, relocations }: &mut Submit,
    ) -> Result<(), Errno> {
        let here = |handle: &mut u32| *handle = self.objects.get(handle).map_or(0, |it| it.handle);
        objects.iter_mut().for_each(|object| here(&mut object.handle));
        if *flags & exec::HANDLE_LUT == 0 {
            relocations.iter_mut().for_each(|relocation| here(&mut relocation.target_handle));
        }
        // The trace has no `BATCH_FIRST`, so the last object is the one that runs.
        objects.push(ExecObject { handle: self.no_ops.handle, ..Default::default() });
        // Every run draws the same starts, so that runs can be compared.
        self.random = self.random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        let start = ((self.random >> 32) * 2 * self.batch.jitter) >> 32;
        let args = Execbuffer {
            flags: *flags,
            rsvd1: self.contexts.get(context).map_or(0, |it| it.id.into()),
            batch_start_offset: (start - start % START_ALIGNMENT) as u32,
            ..Default::default()
        };
        self.bench.execute(args, objects, relocations)
    }
}
