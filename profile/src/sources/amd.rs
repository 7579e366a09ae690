//! The counter and thread-trace calls of AMD's OpenCL runtime, as `cl_profile_amd.h` and
//! `cl_thread_trace_amd.h` have them. No extension string names them.

use std::ffi::CStr;

use gputape_backend_opencl::api::Id;
use gputape_backend_opencl::api::ask::{Api, Question, input, output};
use gputape_backend_opencl::api::info::{CL_EVENT_COMMAND_EXECUTION_STATUS, CL_QUEUE_DEVICE};
use gputape_backend_opencl::replay::Platform;

use super::error::{Result, Unavailable};
use super::{Sampler, Source, Target};
use crate::pass::Job;
use crate::{Counter, Value};

pub const SOURCE: Source =
    Source { name: "amd", has_run_on_hardware: false, list, sampler: Some(start) };

const THREAD_TRACE: &str = "amd.thread_trace";

/// In the order of `ThreadTraceParameter`.
pub const TRACE_PARAMETERS: [&str; 11] = [
    "token_mask",
    "reg_mask",
    "compute_unit",
    "shader_array",
    "simd_mask",
    "vm_id_mask",
    "random_seed",
    "capture_mode",
    "instruction_mask",
    "user_data",
    "is_wrapped",
];

const DEFAULT_BUFFER_SIZE: u32 = 16 << 20;
/// No block has more registers than this.
const MAX_REGISTERS: u64 = 16;

const BLOCK_INDEX: u64 = 3;
const COUNTER_INDEX: u64 = 4;
const EVENT_INDEX: u64 = 5;
const COUNTER_DATA: u64 = 2;
const TRACE_ENGINES: u64 = 0;
const TRACE_SIZES: u64 = 2;
const TRACE_BEGIN: u64 = 0;
const TRACE_END: u64 = 1;

/// The runner's objects, which outlive every call that is made here.
#[derive(Clone, Copy)]
struct Runtime {
    platform: &'static Platform,
    device: u64,
    context: u64,
    queue: u64,
}

fn checked(function: &'static CStr, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Unavailable::Status(function, status)) }
}

impl Runtime {
    fn of(target: &Target) -> Result<Runtime> {
        let Target::OpenCl(runner) = target else { return Err(Unavailable::Needs("AMD's OpenCL")) };
        let (platform, context, queue) = runner.raw();
        // SAFETY: the queue is live.
        let device = unsafe { Question::new(platform, Id::clGetCommandQueueInfo, queue) }
            .get(CL_QUEUE_DEVICE);
        Ok(Runtime {
            platform,
            device: device.ok_or(Unavailable::Needs("a queue that names its device"))?,
            context,
            queue,
        })
    }

    /// # Safety
    /// The arguments are valid for the function.
    unsafe fn call(self, name: &'static CStr, args: &[u64]) -> Result<u64> {
        type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|at| args.get(at).copied().unwrap_or(0));
        let look_up = [self.platform.handle, input(name)];
        // SAFETY: the caller's promise. Each function takes only words, and ignores any beyond its own.
        unsafe {
            match self.platform.call(Id::clGetExtensionFunctionAddressForPlatform, &look_up) {
                Some(address @ 1..) => {
                    Ok(std::mem::transmute::<u64, Function>(address)(a, b, c, d, e, f, g, h))
                }
                _ => Err(Unavailable::NoFunction(name)),
            }
        }
    }

    /// # Safety
    /// As for [`Runtime::call`].
    unsafe fn status(self, name: &'static CStr, args: &[u64]) -> Result<()> {
        // SAFETY: the caller's promise.
        checked(name, unsafe { self.call(name, args) }? as i32)
    }

    /// # Safety
    /// As for [`Runtime::call`], with no `errcode_ret`.
    unsafe fn make(self, name: &'static CStr, args: &[u64]) -> Result<u64> {
        let mut status = 0i32;
        // SAFETY: the caller's promise.
        let made = unsafe { self.call(name, &[args, &[output(&mut status)]].concat()) }?;
        checked(name, status).map(|()| made)
    }

    /// Runs a command to its end. A bad index shows only in the status of its event.
    ///
    /// # Safety
    /// As for [`Runtime::call`], with no queue, wait list or event.
    unsafe fn run(self, name: &'static CStr, args: &[u64]) -> Result<()> {
        let mut event = 0u64;
        // SAFETY: the caller's promise, and the event is ours.
        unsafe {
            self.status(name, &[&[self.queue], args, &[0, 0, output(&mut event)]].concat())?;
            self.platform.call(Id::clWaitForEvents, &[1, input(&event)]);
            let status = Question::new(self.platform, Id::clGetEventInfo, event)
                .get(CL_EVENT_COMMAND_EXECUTION_STATUS);
            self.platform.call(Id::clReleaseEvent, &[event]);
            checked(name, status.unwrap_or(-1))
        }
    }
}

/// Counters that have begun. A counter serves for one dispatch.
struct Begun {
    runtime: Runtime,
    counters: Vec<u64>,
}

impl Begun {
    /// Each has a block, a register and an event.
    fn new(runtime: Runtime, wanted: &[[u64; 3]]) -> Result<Begun> {
        let mut begun = Begun { runtime, counters: Vec::new() };
        // SAFETY: the properties end with a zero, and the list has that many counters.
        unsafe {
            for &[block, register, event] in wanted {
                let properties =
                    [BLOCK_INDEX, block, COUNTER_INDEX, register, EVENT_INDEX, event, 0];
                begun.counters.push(
                    runtime
                        .make(c"clCreatePerfCounterAMD", &[runtime.device, input(&properties)])?,
                );
            }
            runtime.run(
                c"clEnqueueBeginPerfCounterAMD",
                &[begun.counters.len() as u64, input(&begun.counters[..])],
            )?;
        }
        Ok(begun)
    }

    fn end(self) -> Result<Vec<u64>> {
        // SAFETY: the list has that many counters.
        unsafe {
            self.runtime.run(
                c"clEnqueueEndPerfCounterAMD",
                &[self.counters.len() as u64, input(&self.counters[..])],
            )
        }?;
        let read = |&counter: &u64| {
            let mut value = 0u64;
            // SAFETY: the counter is live, and the value has that size.
            unsafe {
                self.runtime.status(
                    c"clGetPerfCounterInfoAMD",
                    &[counter, COUNTER_DATA, 8, output(&mut value)],
                )
            }?;
            Ok(value)
        };
        self.counters.iter().map(read).collect()
    }
}

impl Drop for Begun {
    fn drop(&mut self) {
        for &counter in &self.counters {
            // SAFETY: it is our own reference.
            let _ = unsafe { self.runtime.call(c"clReleasePerfCounterAMD", &[counter]) };
        }
    }
}

/// A thread trace, with a buffer for each shader engine. It lasts as long as the pass's process.
struct Trace {
    runtime: Runtime,
    handle: u64,
    buffers: Vec<u64>,
    size: u32,
}

impl Trace {
    fn new(runtime: Runtime, parameters: &[(String, u32)]) -> Result<Trace> {
        let size = parameters
            .iter()
            .rfind(|it| it.0 == "buffer_size")
            .map_or(DEFAULT_BUFFER_SIZE, |it| it.1);
        let (mut engines, mut buffers) = (0u64, Vec::new());
        // SAFETY: each pointer is to a value or a list of the size that goes with it.
        unsafe {
            let handle = runtime.make(c"clCreateThreadTraceAMD", &[runtime.device])?;
            runtime.status(
                c"clGetThreadTraceInfoAMD",
                &[handle, TRACE_ENGINES, 8, output(&mut engines)],
            )?;
            for (name, value) in parameters {
                let Some(id) = TRACE_PARAMETERS.iter().position(|it| it == name) else { continue };
                runtime
                    .status(c"clSetThreadTraceParamAMD", &[handle, id as u64, (*value).into()])?;
            }
            for _ in 0..engines {
                let made = runtime
                    .platform
                    .call(Id::clCreateBuffer, &[runtime.context, 1, size.into(), 0, 0]);
                buffers.push(made.filter(|&it| it != 0).ok_or(Unavailable::NoTraceBuffer)?);
            }
            runtime.run(
                c"clEnqueueBindThreadTraceBufferAMD",
                &[handle, input(&buffers[..]), engines, size.into()],
            )?;
            Ok(Trace { runtime, handle, buffers, size })
        }
    }

    fn command(&self, command: u64) -> Result<()> {
        // SAFETY: the trace is live.
        unsafe { self.runtime.run(c"clEnqueueThreadTraceCommandAMD", &[self.handle, command]) }
    }

    fn end(&self) -> Result<Value> {
        self.command(TRACE_END)?;
        let (Trace { runtime, handle, .. }, mut sizes) = (self, vec![0u32; self.buffers.len()]);
        let args = [*handle, TRACE_SIZES, 4 * sizes.len() as u64, output(&mut sizes[..])];
        // SAFETY: the list has that size.
        let told = unsafe { runtime.status(c"clGetThreadTraceInfoAMD", &args) };
        if told.is_err() || sizes.iter().all(|&size| size == 0) {
            return Err(Unavailable::NothingTraced);
        }
        let mut blobs = Vec::new();
        for ((engine, &buffer), size) in (0..).zip(&self.buffers).zip(sizes) {
            let mut bytes = vec![0u8; size.min(self.size) as usize];
            let args =
                [runtime.queue, buffer, 1, 0, bytes.len() as u64, output(&mut bytes[..]), 0, 0, 0];
            if size != 0 {
                // SAFETY: it blocks, and the bytes have that size.
                checked(c"clEnqueueReadBuffer", unsafe {
                    runtime.platform.status(Id::clEnqueueReadBuffer, &args)
                } as i32)?;
            }
            blobs.push((engine, bytes));
        }
        Ok(Value::Trace(blobs))
    }
}

/// A block and an event.
fn parse(name: &str) -> Option<(u64, u64)> {
    let (block, event) = name.strip_prefix("amd.")?.split_once('.')?;
    Some((block.parse().ok()?, event.parse().ok()?))
}

fn list(target: &Target, wanted: &[String]) -> Vec<Counter> {
    let runtime = Runtime::of(target);
    // SAFETY: with no object, a release only gives an error.
    let lacks = |name| runtime.clone().and_then(|it| unsafe { it.call(name, &[]) }).err();
    let mut counters = vec![
        Counter::new(
            "amd.<BLOCK>.<EVENT>",
            "events",
            "a counter, by its indices; on ROCr, gfx9 and gfx10 only",
        )
        .unless(lacks(c"clReleasePerfCounterAMD")),
        Counter::new(THREAD_TRACE, "trace", "a blob for each shader engine")
            .unless(lacks(c"clReleaseThreadTraceAMD")),
    ];
    for name in wanted {
        let Some((block, event)) = parse(name) else { continue };
        // No call says how many registers a block has, so more are tried until they are refused.
        let fits = |count: u64| {
            let all: Vec<_> = (0..count).map(|register| [block, register, event]).collect();
            Begun::new(runtime.clone()?, &all)?.end()
        };
        let registers = (1..=MAX_REGISTERS).take_while(|&count| fits(count).is_ok()).count();
        let counter = Counter::new(name, "events", format!("event {event} of block {block}"));
        counters.push(counter.within(&format!("amd.{block}"), registers).unless(fits(1).err()));
    }
    counters
}

#[derive(Default)]
struct Amd {
    /// A block, a register and an event, or `None` for the trace.
    wanted: Vec<Option<[u64; 3]>>,
    parameters: Vec<(String, u32)>,
    runtime: Option<Runtime>,
    trace: Option<Result<Trace>>,
    begun: Option<Begun>,
}

fn start(names: &[&str], job: &Job) -> Result<Box<dyn Sampler>> {
    let mut amd = Amd { parameters: job.options.trace_parameters.clone(), ..Amd::default() };
    for name in names {
        let taken = |block| amd.wanted.iter().flatten().filter(|it| it[0] == block).count() as u64;
        let counter = parse(name).map(|(block, event)| [block, taken(block), event]);
        amd.wanted.push(counter);
    }
    Ok(Box::new(amd))
}

impl Sampler for Amd {
    fn attach(&mut self, target: &Target) -> Result<()> {
        let runtime = *self.runtime.insert(Runtime::of(target)?);
        self.trace = self.wanted.contains(&None).then(|| Trace::new(runtime, &self.parameters));
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        let counters: Vec<_> = self.wanted.iter().flatten().copied().collect();
        let runtime = self.runtime.filter(|_| !counters.is_empty());
        self.begun = runtime.map(|runtime| Begun::new(runtime, &counters)).transpose()?;
        if let Some(Err(why)) = self.trace.iter().flatten().next().map(|it| it.command(TRACE_BEGIN))
        {
            self.trace = Some(Err(why));
        }
        Ok(())
    }

    fn end(&mut self) -> Result<Vec<Value>> {
        let end = |trace: &Result<Trace>| trace.as_ref().map_err(Unavailable::clone)?.end();
        let mut trace =
            self.trace.as_ref().map(|it| end(it).unwrap_or_else(Unavailable::into_value));
        let mut counts = self.begun.take().map_or(Ok(Vec::new()), Begun::end)?.into_iter();
        let value = |wanted: &Option<_>| match wanted {
            Some(_) => counts.next().map(|count| Value::Number(count as f64)),
            None => trace.take(),
        };
        Ok(self.wanted.iter().filter_map(value).collect())
    }
}
