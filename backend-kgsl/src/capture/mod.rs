//! Records KGSL's ioctls, with what their pointers lead to.

mod lasting;
mod objects;
mod pointees;
mod polls;
mod work;

use gputape_core::record::{Data, Value};
use gputape_core::schema::Kind;
use gputape_ioctl::capture::{Device, Driver, File, Ioctl as Call, Turn, files, flight};
use gputape_runtime::Thread;
use gputape_runtime::sys::Errno;
use zerocopy::IntoBytes;

use self::pointees::List;
use crate::uapi::{self, *};
use crate::{DEVICE, NAME, kinds};

pub static DRIVER: Driver = Driver {
    name: NAME,
    family: uapi::FAMILY,
    path: DEVICE,
    owns_path: true,
    claims: |_, device| identify(device).is_some(),
    opened,
    ioctl,
    mapped: objects::mapped,
    closed: objects::closed,
    wait: work::wait,
};

/// RINGBUFFER_ISSUEIBCMDS, the two FREEMEMONTIMESTAMP, SHAREDMEM_FROM_PMEM and _FROM_VMALLOC, GPUMEM_ALLOC,
/// the six sparse calls, and RECURRING_COMMAND.
const NOT_FOLLOWED: [u8; 13] =
    [0x10, 0x12, 0x17, 0x20, 0x23, 0x2f, 0x50, 0x51, 0x52, 0x53, 0x54, 0x55, 0x5f];

/// The most bytes of a property that are kept.
const LONGEST_PROPERTY: u64 = 1 << 16;
/// The driver keeps no more of an object's label.
const LONGEST_METADATA: u32 = 64;

/// Makes a request of the recorder's own, and returns the answer.
///
/// # Safety
/// `T` is the ioctl's argument, and each pointer in it is good for the driver to follow.
unsafe fn ask<T: Struct>(device: Device, ioctl: Ioctl, mut argument: T) -> Result<T, i32> {
    let mut tries = 0;
    loop {
        // SAFETY: the caller's promise.
        match unsafe { device.ask(ioctl.request(), &mut argument) } {
            // A wait has a deadline of its own to keep.
            Err(Errno(libc::EINTR)) if tries < 8 && ioctl != Ioctl::DEVICE_WAITTIMESTAMP_CTXTID => {
                tries += 1
            }
            result => return result.map(|_| argument).map_err(|errno| errno.0),
        }
    }
}

fn identify(device: Device) -> Option<DeviceInfo> {
    let mut info = DeviceInfo::default();
    let (value, sizebytes) = (info.as_mut_bytes().as_mut_ptr() as u64, size_of_val(&info) as u64);
    let request = GetProperty { r#type: property::DEVICE_INFO, value, sizebytes, _0: 0 };
    // SAFETY: it points to `info`, with its size.
    unsafe { ask(device, Ioctl::DEVICE_GETPROPERTY, request) }.ok().map(|_| info)
}

fn opened(thread: &Thread, file: File, device: Device) {
    let DeviceInfo { chip_id, gpu_id, .. } = identify(device).unwrap_or_default();
    thread.note(kinds::GPU.id, &[file.id.0, chip_id.into(), gpu_id.into()].map(Value::Word));
    flight::keep(thread, [file.id.0, flight::DEVICE, 0, 0]);
    objects::opened(file);
}

fn ioctl(call: &mut Call) {
    let ioctl = Ioctl::numbered(call.request.number());
    if gputape_runtime::flight::is_on() {
        lasting::before(call, ioctl);
    }
    let Some(ioctl) = ioctl else {
        if call.record(&kinds::UNKNOWN).is_ok() && NOT_FOLLOWED.contains(&call.request.number()) {
            let what = "an old or rare KGSL ioctl that submits, allocates or frees";
            gputape_ioctl::capture::unreplayable(call.thread, what);
        }
        return;
    };
    match ioctl {
        Ioctl::GPU_COMMAND | Ioctl::SUBMIT_COMMANDS | Ioctl::GPU_AUX_COMMAND => {
            work::submit(call, ioctl);
        }
        Ioctl::GPUOBJ_ALLOC
        | Ioctl::GPUMEM_ALLOC_ID
        | Ioctl::MAP_USER_MEM
        | Ioctl::GPUOBJ_IMPORT => {
            record(call, ioctl);
            if call.invoke().is_ok() {
                objects::created(call, ioctl);
            }
        }
        Ioctl::GPUOBJ_FREE | Ioctl::GPUMEM_FREE_ID | Ioctl::SHAREDMEM_FREE => {
            Turn::settle(call.thread);
            objects::free(call, ioctl);
        }
        Ioctl::DEVICE_WAITTIMESTAMP_CTXTID
        | Ioctl::CMDSTREAM_READTIMESTAMP_CTXTID
        | Ioctl::TIMELINE_WAIT
        | Ioctl::TIMELINE_SIGNAL
        | Ioctl::TIMELINE_DESTROY => {
            let turn = Turn::wait(call);
            record(call, ioctl);
            turn.end(call, None);
        }
        _ => record(call, ioctl),
    }
}

/// Records any ioctl but a submission.
fn record(call: &mut Call, ioctl: Ioctl) {
    let kind = kinds::of(ioctl);
    let inputs = inputs(call, ioctl);
    call.enter(
        &kind,
        &inputs.each_ref().map(|list| list.value(call))[..kind.entry.len() - kinds::ENTRY],
    );
    let outputs = match call.invoke() {
        Ok(_) => outputs(call, ioctl),
        Err(_) => no_outputs(&kind),
    };
    call.exit(&outputs[..kind.exit.map_or(0, <[_]>::len) - kinds::EXIT]);
    if call.invoke().is_ok() {
        lasting::after(call, ioctl, &inputs[0]);
    }
}

/// What the argument's pointers lead to before the call.
fn inputs(call: &Call, ioctl: Ioctl) -> [List; 2] {
    let label = |address, len: u32| List::bytes(call, address, len.min(LONGEST_METADATA).into());
    let first = match ioctl {
        Ioctl::DEVICE_GETPROPERTY => property(call),
        Ioctl::SETPROPERTY => {
            let (value, kind) = (property(call), call.argument::<GetProperty>().r#type);
            let constrains = matches!(kind, property::PWR_CONSTRAINT | property::L3_PWR_CONSTRAINT);
            let data = value.items::<Constraint>().next().filter(|_| constrains);
            let data = data.map(|to| List::bytes(call, to.data, to.size.min(LONGEST_PROPERTY)));
            return [value, data.unwrap_or_default()];
        }
        Ioctl::GPUOBJ_IMPORT => {
            let import: ObjectImport = call.argument();
            return match import.r#type {
                import_type::ADDR => [List::one::<UserAddress>(call, import.r#priv, 0), List::Null],
                _ => [List::Null, List::one::<Fence>(call, import.r#priv, import.priv_len)],
            };
        }
        Ioctl::PERFCOUNTER_READ => {
            let read: CounterRead = call.argument();
            List::packed::<CounterValue>(call, read.reads, read.count, 0)
        }
        Ioctl::GPUMEM_SYNC_CACHE_BULK => {
            let bulk: SyncCacheBulk = call.argument();
            List::packed::<u32>(call, bulk.id_list, bulk.count, 0)
        }
        Ioctl::GPUOBJ_ALLOC => {
            let object: ObjectAllocate = call.argument();
            label(object.metadata, object.metadata_len)
        }
        Ioctl::GPUOBJ_SET_INFO => {
            let object: ObjectSetInfo = call.argument();
            label(object.metadata, object.metadata_len)
        }
        Ioctl::GPUOBJ_FREE => {
            let (free, mut waits) = (call.argument::<ObjectFree>(), List::Null);
            if free.flags & free_flags::ON_EVENT != 0 {
                let kind = free.r#type.wrapping_sub(event_type::TIMESTAMP);
                waits.add_waits(call, kind, free.r#priv, free.len.into());
            }
            waits
        }
        Ioctl::GPUOBJ_SYNC => {
            let sync: ObjectSync = call.argument();
            List::packed::<SyncObject>(call, sync.objs, sync.count, sync.obj_len)
        }
        Ioctl::GPUMEM_BIND_RANGES => {
            let bind: BindRanges = call.argument();
            let (count, size) = (bind.ranges_nents.into(), bind.ranges_size.into());
            List::spaced::<BindRange>(call, bind.ranges, count, size)
        }
        Ioctl::TIMELINE_WAIT => {
            let TimelineWait { timelines, count, timelines_size, .. } = call.argument();
            List::timelines(call, TimelineList { timelines, count, timelines_size })
        }
        Ioctl::TIMELINE_SIGNAL => List::timelines(call, call.argument()),
        _ => List::Null,
    };
    [first, List::Null]
}

fn property(call: &Call) -> List {
    let property: GetProperty = call.argument();
    List::bytes(call, property.value, property.sizebytes.min(LONGEST_PROPERTY))
}

/// What a call that succeeded has written through them, and the fence that it has made.
fn outputs(call: &Call, ioctl: Ioctl) -> [Value<'static>; 2] {
    let fence = |fd: i32| Value::Word(files::follow(call.thread, call.file, fd).id.0);
    let first = match ioctl {
        Ioctl::DEVICE_GETPROPERTY => {
            let property: GetProperty = call.argument();
            call.data(property.value, property.sizebytes.min(LONGEST_PROPERTY)).into()
        }
        Ioctl::PERFCOUNTER_QUERY => {
            let query: CounterQuery = call.argument();
            call.data(query.countables, u64::from(query.count.min(query.max_counters)) * 4).into()
        }
        Ioctl::PERFCOUNTER_READ => {
            let read: CounterRead = call.argument();
            call.data(read.reads, u64::from(read.count) * size_of::<CounterValue>() as u64).into()
        }
        Ioctl::TIMESTAMP_EVENT => {
            let address = call.argument::<TimestampEvent>().r#priv;
            let made = List::one::<Fence>(call, address, 0).items::<Fence>().next();
            let file = made.filter(|made| made.fd >= 0).map_or(Value::Word(0), |m| fence(m.fd));
            return [file, call.data(address, size_of::<Fence>() as u64).into()];
        }
        Ioctl::TIMELINE_FENCE_GET => fence(call.argument::<TimelineFence>().handle),
        Ioctl::GPUMEM_BIND_RANGES => {
            let (bind, both) =
                (call.argument::<BindRanges>(), bind_flags::ASYNC | bind_flags::FENCE_OUT);
            let has_fence = bind.flags & both == both && bind.ranges_nents != 0;
            if has_fence { fence(bind.fence_id) } else { Value::Word(0) }
        }
        _ => Value::Word(0),
    };
    [first, Value::Word(0)]
}

/// Zero or null, as each field of the exit needs.
fn no_outputs(kind: &Kind) -> [Value<'static>; 2] {
    core::array::from_fn(|index| {
        let field = kind.exit.and_then(|exit| exit.get(kinds::EXIT + index));
        field.and_then(|field| field.element).map_or(Value::Word(0), |_| Data::Null.into())
    })
}
