//! A context on the device, and objects wherever the driver puts them.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use gputape_engine::Stop;

use super::link::{COMMANDS, Link};
use crate::DEVICE;
use crate::model::Gpu;
use crate::replay::{Allocation, Device, failed_wait, pointer};
use crate::uapi::*;

/// The driver's own watchdog ends a hang long before this.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Machine {
    device: Rc<Device>,
    context: u32,
    memories: Vec<Option<Allocation>>,
}

fn refused(what: &'static str) -> impl Fn(io::Error) -> Stop {
    move |error| Stop::Refused(format!("cannot {what} on {DEVICE}: {error}"))
}

impl Machine {
    /// `wanted` is what `--device` says.
    pub fn open(recorded: Gpu, wanted: Option<&str>) -> Result<Machine, Stop> {
        let (device, gpu) = Device::choose(wanted)?;
        gpu.suits(recorded)?;
        let flags = context_flags::PREAMBLE
            | context_flags::NO_GMEM_ALLOC
            | context_flags::NO_FAULT_TOLERANCE;
        let made = device.plain(Ioctl::DRAWCTXT_CREATE, CreateContext { flags, drawctxt_id: 0 });
        let context = made.map_err(refused("create a context"))?.drawctxt_id;
        Ok(Machine { device: device.into(), context, memories: Vec::new() })
    }

    /// Sees to it that a memory exists and has at least this size. A new one holds zeros.
    pub fn provide(&mut self, memory: usize, size: u64) -> Result<(), Stop> {
        self.memories.resize_with(self.memories.len().max(memory + 1), || None);
        if self.memories[memory].as_ref().is_none_or(|it| it.size < size) {
            let made = Allocation::anywhere(&self.device, size.next_multiple_of(page_size()));
            let mapped = made.and_then(|mut it| it.view().and(Ok(it)));
            self.memories[memory] = Some(mapped.map_err(refused("allocate memory"))?);
        }
        Ok(())
    }

    pub fn release(&mut self, memory: usize) {
        self.memories.get_mut(memory).map(Option::take);
    }

    /// It is empty unless it has been provided. The CPU does not cache it.
    pub fn bytes(&mut self, memory: usize) -> &mut [u8] {
        let view = self.memories.get_mut(memory).and_then(|it| it.as_mut()?.view().ok());
        // SAFETY: the mapping lives as long as this borrow, and the GPU runs only inside `run`.
        view.map_or(&mut [], |mut view| unsafe { view.as_mut() })
    }

    fn address(&self, memory: usize) -> u64 {
        self.memories[memory].as_ref().map_or(0, |it| it.address)
    }

    pub fn link(&mut self, links: &[Link]) {
        for link in links {
            let address = self.address(link.memory);
            link.apply(self.bytes(COMMANDS), address);
        }
    }

    /// Submits these words of the commands, and waits. It allocates nothing.
    pub fn run(&mut self, words: Range<usize>) -> Result<(), Stop> {
        let (gpuaddr, size) =
            (self.address(COMMANDS) + words.start as u64 * 4, words.len() as u64 * 4);
        let buffer = CommandObject { gpuaddr, size, flags: list_flags::IB, ..Default::default() };
        let request = GpuCommand {
            cmdlist: pointer(&buffer),
            cmdsize: size_of_val(&buffer) as u32,
            numcmds: 1,
            context_id: self.context,
            ..Default::default()
        };
        // SAFETY: it points to one entry.
        let queued = unsafe { self.device.ask(Ioctl::GPU_COMMAND, request) };
        let waited = queued.and_then(|it| self.device.wait(self.context, it.timestamp, PATIENCE));
        waited.map_err(|error| failed_wait(&error, PATIENCE))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = self
            .device
            .plain(Ioctl::DRAWCTXT_DESTROY, DestroyContext { drawctxt_id: self.context });
    }
}
