//! Records `EXECBUFFER2`. With `--calls-only` it allocates nothing, and makes no system call
//! for lists that are on the stack, in static data or in the `brk` heap.

use alloc::vec::Vec;

use gputape_core::record::{Data, Words};
use gputape_ioctl::capture::payload::{Field, Then};
use gputape_ioctl::capture::{self, Device, Guarded, Ioctl, Scope, Turn, Work};
use gputape_ioctl::{FileId, ObjectId};
use gputape_runtime::sys::Errno;
use gputape_runtime::{Keep, Source};
use zerocopy::FromBytes;

use super::chains::{self, array, gather, piece};
use super::{follow, followed, objects};
use crate::driver::Ask;
use crate::uapi::*;

/// A submission that may be running.
struct Running {
    call: u64,
    /// The batch's comes first.
    handles: Vec<(u32, ObjectId)>,
}

static RUNNING: Guarded<Vec<Running>> = Guarded::new(Vec::new());

pub fn record(call: &mut Ioctl, id: Id) {
    let args: Execbuffer = call.argument();
    let place = piece::<ExecObject>(args.buffers_ptr, args.buffer_count.into());
    let list = chains::bytes(call, place);
    if let Some(list) = list.filter(|list| !capture::keeps_contents() && is_plain(&args, list)) {
        return record_plain(call, id, &args, list);
    }
    let listed = items::<ExecObject>(list.unwrap_or_default());

    let (mut handles, mut reached) = (Vec::new(), Vec::new());
    if capture::keeps_contents() {
        let found = |it: ExecObject| Some((it.handle, objects::submitted(call, it.handle)?));
        handles.extend(listed.clone().filter_map(found));
        if !args.has(exec::BATCH_FIRST) {
            handles.reverse();
        }
        reached.extend(handles.iter().map(|(_, id)| *id));
    }
    let turn = Turn::submit(call, Scope::Objects(&reached));

    let relocations =
        listed.clone().map(|it| piece::<Relocation>(it.relocs_ptr, it.relocation_count.into()));
    let [fences, points] = fences(call, &args);
    let extras = [
        list.map_or(Data::Unreadable(place.1), |list| call.thread.store(list)).into(),
        gather(call, relocations).into(),
        fences.into(),
        points.into(),
        args.in_fence().map_or(0, |fd| followed(call, fd)).into(),
    ];
    let ticket = call.enter(id.kind(), &extras);
    call.thread.sync();
    let succeeded = call.invoke().is_ok();

    let is_placed = succeeded && listed.clone().any(|it| !it.is_pinned());
    let addresses = if is_placed { addresses(call, place) } else { Data::Null };
    let has_fence = succeeded && call.request.returns_argument();
    let out_fence = call.argument::<Execbuffer>().out_fence().filter(|_| has_fence);
    call.exit(&[addresses.into(), out_fence.map_or(0, |fd| follow(call, fd)).into()]);

    if succeeded && !handles.is_empty() {
        RUNNING.with(|running| running.push(Running { call: ticket, handles }));
    }
    turn.end(
        call,
        succeeded.then_some(Work {
            gate: None,
            call: ticket,
            token: [call.file.id.0, 0],
            blocked: super::direct::is_in_use(),
        }),
    );
}

/// Whether it is as today's drivers mostly submit: pinned objects, no relocations, and no fences but syncobjs.
#[inline(always)]
fn is_plain(args: &Execbuffer, list: &[u8]) -> bool {
    let is_placed = |object: &ExecObject| object.is_pinned() && object.relocation_count == 0;
    !args.has(exec::FENCE_IN | exec::FENCE_SUBMIT | exec::FENCE_OUT | exec::USE_EXTENSIONS)
        && <[ExecObject]>::ref_from_bytes(list).is_ok_and(|objects| objects.iter().all(is_placed))
}

/// Writes the records that the general way would, for `--calls-only`.
#[inline(always)]
fn record_plain(call: &mut Ioctl, id: Id, args: &Execbuffer, list: &[u8]) {
    let fences = if args.has(exec::FENCE_ARRAY) { fences(call, args)[0] } else { Data::Null };
    // A null data field is a word of zeros.
    let list = Then(Field(call.thread.store(list)), Words([0]));
    call.enter_with(id.kind(), Then(list, Then(Field(fences), Words([0, 0]))));
    call.thread.sync();
    call.exit_with(Words([0, 0]));
}

/// The syncobjs that it waits for or signals, and their points if they are timelines.
fn fences(call: &Ioctl, args: &Execbuffer) -> [Data<'static>; 2] {
    if args.has(exec::FENCE_ARRAY) {
        return [
            array::<ExecFence>(call, args.cliprects_ptr, args.num_cliprects.into()),
            Data::Null,
        ];
    }
    let start = if args.has(exec::USE_EXTENSIONS) { args.cliprects_ptr } else { 0 };
    let lists =
        chains::chain(call, start).map_while(|(_, at)| chains::read::<TimelineFences>(call, at));
    [
        gather(call, lists.clone().map(|it| piece::<ExecFence>(it.handles_ptr, it.fence_count))),
        gather(call, lists.map(|it| piece::<u64>(it.values_ptr, it.fence_count))),
    ]
}

/// The addresses that the kernel has written back to the list of objects.
fn addresses(call: &Ioctl, place: chains::Piece) -> Data<'static> {
    let Some(list) = chains::bytes(call, place) else { return Data::Null };
    let copy = |start: u64, out: &mut [u8]| {
        let objects = items::<ExecObject>(&list[start as usize / 8 * size_of::<ExecObject>()..]);
        out.as_chunks_mut()
            .0
            .iter_mut()
            .zip(objects)
            .for_each(|(to, it)| *to = it.offset.to_le_bytes());
    };
    let len = list.len() / size_of::<ExecObject>() * 8;
    call.thread.contents(Source::Copied(len as u64, &copy), Keep::Bytes)
}

/// Waits on the batch. If the program has closed that, any other object of the submission will do.
pub fn wait(device: Device, work: &Work, nanoseconds: u64) -> bool {
    let is_open = |(handle, id): &&(u32, ObjectId)| {
        objects::find(FileId(work.token[0]), *handle) == Some(*id)
    };
    let handle = RUNNING.with(|running| {
        Some(running.iter().find(|it| it.call == work.call)?.handles.iter().find(is_open)?.0)
    });
    let is_done =
        handle.is_none_or(|handle| device.wait(handle, nanoseconds) != Err(Errno(libc::ETIME)));
    if is_done {
        RUNNING.with(|running| running.retain(|it| it.call != work.call));
    }
    is_done
}
