//! Changes to device memory by code that a replay does not have: GL, and native kernels.

use alloc::boxed::Box;
use alloc::vec::Vec;

use gputape_core::record::Data;
use gputape_runtime::{Keep, Source, Thread};
use zerocopy::IntoBytes;

use super::call::Call;
use super::callbacks::Registered;
use super::{keeps_contents, reading, shadow, whole};
use crate::api::Id;
use crate::api::ask::{self, Question, input, output};
use crate::api::geometry::Region;
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::EFFECT;

/// Records what GL has put in the objects that were just acquired.
pub(super) fn after_acquire(call: &Call) {
    let event = call.event().map(|event| event.0);
    for (index, memory) in call.list(2).enumerate() {
        if read_shared(call, index, memory, event.as_slice().as_bytes(), Keep::Bytes).is_none() {
            super::unreplayable(
                call.thread,
                "the contents of a GL object that could not be read when it was acquired",
            );
        }
    }
}

/// Hashes what GL is about to get, which is a result of the program.
pub(super) fn before_give_back(call: &Call) {
    let waits = call.input(4).unwrap_or_default();
    if !keeps_contents() || !ask::words(waits).all(|event| call.is_object(event)) {
        return;
    }
    for (index, memory) in call.list(2).enumerate().filter(|&(_, memory)| call.is_object(memory)) {
        // SAFETY: the handle dispatches to the same driver as the queue.
        let flags = unsafe { Question::new(&call.api, Id::clGetMemObjectInfo, memory) }
            .get::<i64>(CL_MEM_FLAGS);
        if flags.is_some_and(|flags| flags & CL_MEM_READ_ONLY == 0) {
            read_shared(call, index, memory, waits, super::results());
        }
    }
}

/// Reads a whole object on the call's queue, unless that could wait for the program itself.
fn read_shared(call: &Call, index: usize, memory: u64, waits: &[u8], keep: Keep) -> Option<()> {
    if shadow::has_unset_user_events() {
        return None;
    }
    if super::window::is_shut() {
        return Some(());
    }
    // SAFETY: callers have checked the handle, and the driver has accepted the queue and the events.
    let bytes = unsafe { whole::read(&call.api, call.args[0], memory, waits) }?;
    effect(
        call.thread,
        call.ticket,
        index,
        Data::Null,
        call.thread.contents(Source::Steady(&bytes), keep),
    );
    Some(())
}

fn effect(thread: &Thread, ticket: u64, index: usize, before: Data, after: Data) {
    thread.note(EFFECT.id, &[ticket.into(), (index as u64).into(), before.into(), after.into()]);
}

/// A native kernel's arguments behind a header of ours, and where the memory objects are in them.
pub(super) struct NativeArgs {
    _block: Vec<u8>,
    _places: Vec<u64>,
}

/// Keeps the program's arguments as aligned as the driver's copy is.
const NATIVE_HEADER: usize = 128;

struct Native {
    registered: Registered,
    has_args: bool,
    /// The offset of each memory object's pointer in the arguments, and the object's size.
    memories: Vec<(usize, u64)>,
}

/// Makes the driver run [`native`], unless the arguments are such that it will refuse the call.
pub(super) fn wrap_native(call: &mut Call) -> Option<NativeArgs> {
    let [_, function, args, size, count, list, places, ..] = call.args[..] else { return None };
    let consistent = function != 0
        && (args == 0) == (size == 0)
        && (count == 0) == (list == 0)
        && (count == 0) == (places == 0);
    if !consistent || !keeps_contents() {
        return None;
    }
    let memory = |(memory, place): (u64, u64)| {
        let offset = place.checked_sub(args).filter(|offset| offset.saturating_add(8) <= size)?;
        // SAFETY: the handle dispatches to the same driver as the queue.
        let size =
            || unsafe { Question::new(&call.api, Id::clGetMemObjectInfo, memory) }.get(CL_MEM_SIZE);
        Some((offset as usize, if memory == 0 { 0 } else { call.is_object(memory).then(size)?? }))
    };
    let pairs =
        ask::words(call.peek(list, count * 8)?).zip(ask::words(call.peek(places, count * 8)?));
    let memories = pairs.map(memory).collect::<Option<Vec<_>>>()?;
    let mut block = [&[0; NATIVE_HEADER], call.peek(args, size)?].concat();
    let start = output(&mut block[..]);
    let places: Vec<_> =
        memories.iter().map(|memory| start + (NATIVE_HEADER + memory.0) as u64).collect();

    let registered = Registered {
        function: function as usize,
        user_data: 0,
        ticket: call.ticket,
        api: call.api,
    };
    let header = Box::into_raw(Box::new(Native { registered, has_args: args != 0, memories }));
    block[..8].copy_from_slice(&(header as u64).to_le_bytes());
    call.passed[1..4].copy_from_slice(&[
        native as *const () as u64,
        output(&mut block[..]),
        block.len() as u64,
    ]);
    if count != 0 {
        call.passed[6] = input(&places[..]);
    }
    Some(NativeArgs { _block: block, _places: places })
}

/// Runs the program's function, and records its memory before and after.
unsafe extern "C" fn native(block: *mut u8) {
    // SAFETY: this is the driver's copy of the block that `wrap_native` made, and it runs once. The
    // driver has put a pointer to each object's bytes at its offset.
    let (native, args, regions) = unsafe {
        let native = Box::from_raw(block.cast::<*mut Native>().read_unaligned());
        let args = block.add(NATIVE_HEADER);
        let region =
            |&(offset, size)| Region::linear(args.add(offset).cast::<u64>().read_unaligned(), size);
        let regions: Vec<_> = native.memories.iter().map(region).collect();
        (native, args, regions)
    };
    let contents = |region: &Option<Region>| {
        let region = region.as_ref().filter(|region| region.start != 0)?;
        reading::contents(Thread::current()?, region, Keep::Bytes)
    };
    native.registered.run(0, 0, || {
        let before: Vec<_> = regions.iter().map(contents).collect();
        let args = if native.has_args { args } else { core::ptr::null_mut() };
        // SAFETY: the program passed the function for this use.
        unsafe { native.registered.function::<unsafe extern "C" fn(*mut u8)>()(args) };
        for (index, (before, after)) in
            before.into_iter().zip(regions.iter().map(contents)).enumerate()
        {
            if let (Some(thread), Some(before), Some(after)) = (Thread::current(), before, after) {
                effect(thread, native.registered.ticket, index, before, after);
            }
        }
    });
}
