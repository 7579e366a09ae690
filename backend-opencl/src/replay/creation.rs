//! Sub-devices, contexts, queues, samplers and memory objects.

use std::rc::Rc;
use std::sync::Mutex;

use gputape_core::record::Data;
use gputape_tape::Contents;
use zerocopy::IntoBytes;

use super::host::{HostMemory, PAGE, Window};
use super::issue::Issue;
use super::library::Platform;
use super::pass::{Job, Pass, Stop};
use super::recordings;
use super::survey::blocks;
use super::views::{Kind, View};
use crate::api::ask::{Api, Question, input, words};
use crate::api::geometry::{Arguments, Region};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::ImageDesc;
use crate::api::{Class, Id, Role};
use crate::model::{Call, Memory, Object, Span};

const HOST_ACCESS: i64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;

/// The largest pixel of any format.
const MAX_ELEMENT: u64 = 16;

/// The pairs of a call's property list.
fn properties(call: &Call, contents: Contents) -> Vec<[u64; 2]> {
    let bytes = call
        .signature
        .find(Role::Properties)
        .and_then(|index| contents.list(call.data(index)).ok());
    words(&bytes.unwrap_or_default()).collect::<Vec<_>>().as_chunks().0.to_vec()
}

/// Gives `clCreateSampler` the arguments that were in a property list.
pub(super) fn adapt_sampler(job: Job, issue: &mut Issue, contents: Contents) {
    let properties = properties(job.call, contents);
    let defaults = [
        ("normalized_coords", CL_SAMPLER_NORMALIZED_COORDS, 1),
        ("addressing_mode", CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP),
        ("filter_mode", CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST),
    ];
    for (name, key, default) in defaults {
        let given = properties.iter().find(|pair| pair[0] == u64::from(key));
        // SAFETY: these parameters are plain numbers.
        unsafe { issue.set(name, given.map_or(default as u64, |pair| pair[1])) };
    }
}

/// Makes `count` buffers that are never used or released, so that later ones lie at other addresses.
///
/// # Safety
/// The context is live.
pub(crate) unsafe fn shift_objects(platform: &Platform, context: u64, count: u32) {
    // An allocator keeps small and large objects apart.
    for size in (0..count).flat_map(|_| [64, 4 << 10, 3 << 20]) {
        let bytes = vec![0u8; size];
        let args = [context, CL_MEM_COPY_HOST_PTR as u64, size as u64, input(&bytes[..]), 0];
        // SAFETY: the caller's promise, and the call copies the bytes.
        unsafe { platform.call(Id::clCreateBuffer, &args) };
    }
}

impl Pass<'_> {
    /// Where a device cannot be divided as the recorded one was, it stands for each of the parts.
    pub fn sub_devices(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let divisible = job.target.device.answers.number(CL_DEVICE_PARTITION_MAX_SUB_DEVICES) > 1;
        if job.target.same || divisible && call.signature.id == Id::clCreateSubDevices {
            let mut issue = self.issue(job)?;
            let status = self.run_issue(job, &mut issue);
            if job.target.same {
                return Ok(status);
            }
        }
        let whole = call.object(0).and_then(|device| device.twin.get()).ok_or(Stop::Orphan)?;
        for part in call.created().iter().filter(|part| part.twin.get().is_none()) {
            // SAFETY: the device is live. Each part will be released once.
            unsafe { job.platform().call(Id::clRetainDevice, &[whole.handle]) };
            part.twin.set(Some(whole));
        }
        Ok(CL_SUCCESS)
    }

    pub fn context(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let made = call.created().first().filter(|_| call.succeeded());
        // Which devices a type finds depends on the machine.
        if made.is_none() && call.signature.id == Id::clCreateContextFromType {
            return Err(Stop::Pointless);
        }
        let mut issue = Issue::new(
            Id::clCreateContext.signature(),
            call,
            self.contents(),
            self.allocations.of(call.process()),
        )?;
        let mut kept = Vec::new();
        for [key, value] in properties(call, self.contents()) {
            let is_known = self
                .model
                .object(call.process(), value)
                .is_some_and(|object| object.class == Class::Platform);
            match u32::try_from(key) {
                Ok(CL_CONTEXT_PLATFORM) if is_known => kept.push([key, job.platform().handle]),
                _ if job.target.device.takes_hint(key) => kept.push([key, value]),
                // The rest name GL contexts, or callbacks and settings of one vendor's.
                _ if made.is_some() => {}
                _ => return Err(Stop::Pointless),
            }
        }
        let devices = made.map(|context| {
            context
                .parents
                .iter()
                .map(|device| Some(device.twin.get()?.handle))
                .collect::<Option<Vec<_>>>()
        });
        // SAFETY: the platform and the devices are real ones.
        unsafe {
            if issue.get("properties") != 0 {
                issue.set_array("properties", kept.as_bytes());
            }
            if let Some(devices) = devices {
                issue.set_array("devices", devices.ok_or(Stop::Orphan)?.as_bytes());
                issue.merge_devices();
            }
        }
        let status = self.run_issue(job, &mut issue);
        if status == CL_SUCCESS && !std::mem::replace(&mut self.counts.is_shifted, true) {
            // SAFETY: the context has just been made.
            unsafe { shift_objects(job.platform(), issue.result, self.how.conditions.shift) };
        }
        Ok(status)
    }

    pub fn queue(&mut self, job: Job) -> Result<i64, Stop> {
        let mut issue = self.issue(job)?;
        let is_adapted = |queue: &&Rc<Object>| {
            !job.target.same || queue.is_recordable() && !recordings::are_native(job.target)
        };
        if let Some(queue) = job.call.created().first().filter(is_adapted) {
            let mut flags = queue.queue_properties() & !CL_QUEUE_RECORDABLE_QCOM;
            // Running in order is one of the orders allowed, unless a user event holds up the front.
            if job.target.device.answers.number(CL_DEVICE_QUEUE_PROPERTIES) as i64
                & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
                == 0
            {
                if flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 && self.survey.user_events {
                    return Err(Stop::Lacks("out-of-order queues".into()));
                }
                flags &= !CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
            }
            // Priorities and other hints belong to extensions that this driver may not have.
            let mut kept = properties(job.call, self.contents());
            kept.retain(|pair| pair[0] == u64::from(CL_QUEUE_SIZE));
            kept.push([CL_QUEUE_PROPERTIES.into(), flags as u64]);
            // SAFETY: these are plain numbers.
            unsafe {
                match issue.signature.id {
                    Id::clCreateCommandQueue => issue.set("properties", flags as u64),
                    _ => issue.set_array("properties", kept.as_bytes()),
                }
            }
        }
        let status = self.run_issue(job, &mut issue);
        job.call.created().iter().for_each(|queue| self.waits.queue_made(job.platform(), queue));
        Ok(status)
    }

    pub fn memory(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let mut issue = self.issue(job)?;
        let (recorded_flags, pointer) = (call.named("flags") as i64, call.with_role(Role::Host));
        let mut image = call.image_desc();
        if let Some(image) = image.as_mut().filter(|image| image.parent != 0) {
            image.parent = call
                .first(Class::Mem)
                .and_then(|parent| parent.twin.get())
                .ok_or(Stop::Orphan)?
                .handle;
        }
        let mut flags = recorded_flags;
        let is_arms = call.signature.id == Id::clImportMemoryARM;
        let is_import = is_arms || flags & CL_MEM_EXT_HOST_PTR_QCOM != 0;
        let in_svm = call
            .first(Class::Allocation)
            .filter(|_| flags & CL_MEM_USE_HOST_PTR != 0 && !is_import);
        let mut host = None;
        let real_pointer = if let Some(allocation) = in_svm {
            let size = host_region(call, self.contents())
                .map(|region| region.span().end - allocation.handle);
            size.filter(|&size| allocation.memory().is_some_and(|memory| size <= memory.size))
                .ok_or(Stop::Orphan)?;
            self.allocations.of(call.process()).real(pointer).ok_or(Stop::Orphan)?
        } else if is_import && !call.succeeded() {
            return Err(Stop::Pointless);
        } else if pointer != 0 && call.contents() != Data::Unreadable(0) {
            host.insert(self.host_copy(call)?).1.start
        } else {
            flags &= if pointer == 0 { !0 } else { !(CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) };
            0
        };
        flags &= !CL_MEM_EXT_HOST_PTR_QCOM;
        // We may have to map a host pointer where the recorded device needed no map.
        if !job.target.same
            && (flags & CL_MEM_USE_HOST_PTR != 0 || call.first(Class::Mem).is_some())
        {
            flags &= !HOST_ACCESS;
        }
        let mut properties = properties(call, self.contents());
        let is_external = properties.iter().any(|pair| EXTERNAL_MEMORY.contains(&pair[0]));
        properties.retain(|pair| {
            job.target.same && !is_external
                || pair[0] == u64::from(CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT)
        });
        let filler = self.filler(call, image, real_pointer);
        // SAFETY: the parent is a live twin, and the pointer leads to as much memory as the object has.
        unsafe {
            issue.set(
                "flags",
                (flags | if filler.is_some() { CL_MEM_COPY_HOST_PTR } else { 0 }) as u64,
            );
            issue.set("host_ptr", filler.as_ref().map_or(real_pointer, |filler| filler.start));
            if let Some(image) = image {
                issue.set_array("image_desc", image.as_bytes());
            }
            if issue.get("properties") != 0 {
                issue.set_array("properties", properties.as_bytes());
            }
        }
        let status = self.run_issue(job, &mut issue);
        if status != CL_SUCCESS {
            return Ok(status);
        }
        let object = call.created().first();
        object.map_or(Ok(()), |object| self.follow_addresses(job, object, issue.result))?;
        self.transfers
            .imported
            .extend(object.filter(|_| is_import || is_external).map(|object| object.serial));
        let Some((window, memory, recorded)) = host else { return Ok(status) };
        if let Some(object) = object {
            self.histories.host(Span::of(object, None), true);
        }
        if flags & CL_MEM_USE_HOST_PTR != 0 {
            keep_until_destroyed(job, issue.result, memory);
            if let Some(object) = object {
                let mut view = View::new(
                    job,
                    Kind::HostPointer,
                    object,
                    Span::of(object, None),
                    window,
                    recorded,
                );
                // An import needs no map, but a Mali keeps a copy of an ordinary host pointer.
                view.same &= !is_arms;
                view.base = blocks(call.contents());
                self.settle_view(job.ticket(), &mut view);
                self.views.insert(job.ticket(), view);
            }
        }
        Ok(status)
    }

    /// Learns where a new buffer is here, if kernels can reach it by a device address.
    fn follow_addresses(&mut self, job: Job, object: &Object, real: u64) -> Result<(), Stop> {
        // A buffer over SVM has the allocation's addresses.
        let Some(Memory { addresses: Some(recorded), size, within: None, .. }) = object.memory()
        else {
            return Ok(());
        };
        // SAFETY: the buffer has just been made.
        let answer = unsafe { Question::new(job.platform(), Id::clGetMemObjectInfo, real) }
            .bytes(CL_MEM_DEVICE_ADDRESS_EXT);
        let here = Vec::from_iter(words(&answer.unwrap_or_default()));
        let fits = |start: &u64| start.checked_add(*size).is_some();
        let Some(last) = here.last().filter(|_| !recorded.is_empty() && recorded.iter().all(fits))
        else {
            let cause = "the tape or the driver does not give the buffer's address (cl_ext_buffer_device_address)";
            return Err(Stop::Cannot(cause.into()));
        };
        for (&recorded, &real) in recorded.iter().zip(here.iter().chain(std::iter::repeat(last))) {
            self.allocations.space(object.process).add(recorded, real, *size, object.serial, false);
        }
        Ok(())
    }

    /// The program's memory that a new object starts from: a window on ours, ours, and where the program had it.
    fn host_copy(&self, call: &Call) -> Result<(Window, Rc<HostMemory>, Region), Stop> {
        let recorded = host_region(call, self.contents()).ok_or(Stop::Orphan)?;
        // Whatever the tape says a pixel's size is, the driver reads no further than this.
        let widest = call.image_desc().map_or(Some(recorded), |image| {
            ImageDesc { row_pitch: 0, slice_pitch: 0, ..image }.region(0, MAX_ELEMENT)
        });
        let padded = call.image_desc().map_or(0, |image| {
            image.slice_pitch.max(image.row_pitch.saturating_mul(image.height.max(1)))
        });
        let len = widest.and_then(|widest| {
            (recorded.span().end - recorded.start)
                .checked_add(padded)?
                .checked_add(if call.image_desc().is_some() { widest.size() } else { 0 })
        });
        let like = if call.named("flags") as i64 & CL_MEM_EXT_HOST_PTR_QCOM == 0 {
            recorded.start
        } else {
            0
        };
        let memory = Rc::new(
            len.and_then(|len| HostMemory::new(len, like, PAGE)).ok_or_else(Stop::too_large)?,
        );
        let window =
            Window::onto(&memory, recorded.at(memory.start)).ok_or_else(Stop::too_large)?;
        if call.succeeded() {
            window.fill(self.contents(), call.contents(), self.allocations.of(call.process()))?;
        }
        Ok((window, memory, recorded))
    }

    /// In a pass that fills fresh memory, what to fill this object from.
    fn filler(&self, call: &Call, image: Option<ImageDesc>, pointer: u64) -> Option<HostMemory> {
        let fill = self
            .how
            .conditions
            .fill
            .filter(|_| pointer == 0 && call.succeeded() && call.first(Class::Mem).is_none())?;
        let size = match image {
            Some(image) if image.mip_levels > 1 => return None,
            Some(image) => image.region(0, MAX_ELEMENT)?.span().end,
            None => call.named("size"),
        };
        HostMemory::filled(size, fill)
    }
}

fn host_region(call: &Call, contents: Contents) -> Option<Region> {
    let pointer = call.with_role(Role::Host);
    let Some(image) = call.image_desc() else { return Region::linear(pointer, call.named("size")) };
    let format = call.read_named::<crate::api::schema::ImageFormat>("image_format")?;
    let element_size =
        Some(call.details(contents).number(CL_IMAGE_ELEMENT_SIZE)).filter(|&size| size != 0);
    image.region(pointer, element_size.unwrap_or(format.element_size()))
}

/// Host pointers whose objects the driver has destroyed, and which are ready to be dropped.
static DESTROYED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// A driver uses a host pointer until it destroys the object, which may be on any thread.
fn keep_until_destroyed(job: Job, object: u64, memory: Rc<HostMemory>) {
    extern "C" fn destroyed(_: usize, memory: usize) {
        DESTROYED.lock().iter_mut().for_each(|list| list.push(memory));
    }
    for memory in DESTROYED.lock().map(|mut list| std::mem::take(&mut *list)).unwrap_or_default() {
        // SAFETY: each came from `into_raw` below, on this thread, and comes back once.
        drop(unsafe { Rc::from_raw(memory as *const HostMemory) });
    }
    // SAFETY: the object has just been made. If this fails, the memory is never freed.
    unsafe {
        job.platform().call(
            Id::clSetMemObjectDestructorCallback,
            &[object, destroyed as *const () as u64, Rc::into_raw(memory) as u64],
        )
    };
}
