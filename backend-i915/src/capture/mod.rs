//! Records i915's ioctls from inside the program.
//!
//! The recorder reads each object through a linear mapping of its own, made when the object is first
//! submitted. So it does not matter how the program writes: by `PWRITE`, through a mapping of any
//! kind, through a dma-buf, or from another process.

mod chains;
mod direct;
mod lasting;
mod mappings;
mod objects;
mod submit;

use core::ffi::c_int;

use gputape_core::record::{Data, Value};
use gputape_ioctl::Request;
use gputape_ioctl::capture::{self, Device, Driver, File, Ioctl, Turn, files, flight};
use gputape_runtime::sys::Errno;
use gputape_runtime::{Thread, level};

use self::chains::{array, gather};
use crate::driver::{self, Ask};
use crate::kinds;
use crate::uapi::*;

pub static DRIVER: Driver = Driver {
    name: crate::NAME,
    family: FAMILY,
    path: "/dev/dri/",
    owns_path: false,
    claims,
    opened,
    ioctl,
    mapped: mappings::at_offset,
    closed: objects::closed,
    wait: submit::wait,
};

impl Ask for Device {
    fn fd(&self) -> c_int {
        self.fd
    }

    unsafe fn ask_once<T>(&self, request: Request, argument: &mut T) -> Result<(), Errno> {
        // SAFETY: the caller's promise.
        unsafe { Device::ask(*self, request, argument) }.map(drop)
    }
}

fn claims(_: &Thread, device: Device) -> bool {
    let name = device.driver();
    if name == Some(*b"xe\0\0\0\0\0\0") {
        level::lacks_ioctls("the ioctls of Intel's xe driver, which is not covered: only i915 is");
    }
    name == Some(driver::NAME)
}

fn opened(thread: &Thread, file: File, device: Device) {
    let pci_id = device.param(param::CHIPSET_ID).unwrap_or(0) as u64;
    thread.note(kinds::DEVICE.id, &[file.id.0.into(), pci_id.into()]);
    flight::keep(thread, [file.id.0, flight::DEVICE, 0, 0]);
    objects::opened(file);
    direct::opened(thread, file, pci_id);
}

fn ioctl(call: &mut Ioctl) {
    let id = Id::of(call.request);
    if gputape_runtime::flight::is_on() && !id.is_some_and(Id::is_submission) {
        lasting::before(call, id);
    }
    match id {
        None => {
            if call.record(&kinds::OTHER).is_ok() {
                direct::after(call.thread, call.file, call.request);
            }
        }
        Some(id) if id.is_submission() => submit::record(call, id),
        Some(
            id @ (Id::I915_GEM_WAIT
            | Id::I915_GEM_BUSY
            | Id::I915_GEM_SET_DOMAIN
            | Id::I915_GEM_PREAD
            | Id::I915_GEM_PWRITE
            | Id::SYNCOBJ_WAIT
            | Id::SYNCOBJ_TIMELINE_WAIT
            | Id::SYNCOBJ_QUERY),
        ) => {
            let turn = Turn::wait(call);
            record(call, id);
            turn.end(call, None);
        }
        Some(id) => record(call, id),
    }
}

fn record(call: &mut Ioctl, id: Id) {
    mappings::before(call, id);
    enter(call, id);
    let succeeded = call.invoke().is_ok();
    let answer = if succeeded { answer(call, id) } else { None };
    call.exit(answer.as_slice());
    if !succeeded {
        return;
    }
    lasting::after(call, id);
    objects::after(call, id);
    mappings::after(call, id);
}

fn enter(call: &mut Ioctl, id: Id) {
    let kind = id.kind();
    let syncobjs = |call: &Ioctl, handles, points, count: u32| -> [Value; 2] {
        [
            array::<u32>(call, handles, count.into()).into(),
            array::<u64>(call, points, count.into()).into(),
        ]
    };
    match id {
        Id::GEM_CLOSE | Id::MODE_DESTROY_DUMB => {
            Turn::settle(call.thread);
            objects::close(call, call.argument::<Close>().handle);
            call.enter(kind, &[])
        }
        Id::I915_GEM_CREATE_EXT => {
            let regions = gather(call, chains::regions(call, call.argument()).into_iter());
            call.enter(kind, &[regions.into()])
        }
        Id::I915_GEM_CONTEXT_CREATE_EXT => {
            let params = chains::params(call, call.argument());
            let values =
                gather(call, params.iter().flat_map(|(_, param)| chains::value(call, param)));
            let params = gather(call, params.iter().map(|(piece, _)| *piece));
            call.enter(kind, &[params.into(), values.into()])
        }
        Id::I915_GEM_CONTEXT_SETPARAM => {
            let values = gather(call, chains::value(call, &call.argument()).into_iter());
            call.enter(kind, &[values.into()])
        }
        Id::SYNCOBJ_FD_TO_HANDLE => {
            let file = followed(call, call.argument::<SyncobjHandle>().fd);
            call.enter(kind, &[file.into()])
        }
        Id::SYNCOBJ_WAIT => {
            let SyncobjWait { handles, count_handles, .. } = call.argument();
            call.enter(kind, &syncobjs(call, handles, 0, count_handles)[..1])
        }
        Id::SYNCOBJ_RESET | Id::SYNCOBJ_SIGNAL => {
            let SyncobjArray { handles, count_handles, .. } = call.argument();
            call.enter(kind, &syncobjs(call, handles, 0, count_handles)[..1])
        }
        Id::SYNCOBJ_TIMELINE_WAIT => {
            let TimelineWait { handles, points, count_handles, .. } = call.argument();
            call.enter(kind, &syncobjs(call, handles, points, count_handles))
        }
        Id::SYNCOBJ_TIMELINE_SIGNAL => {
            let TimelineArray { handles, points, count_handles, .. } = call.argument();
            call.enter(kind, &syncobjs(call, handles, points, count_handles))
        }
        Id::SYNCOBJ_QUERY => {
            let TimelineArray { handles, count_handles, .. } = call.argument();
            call.enter(kind, &syncobjs(call, handles, 0, count_handles)[..1])
        }
        _ => call.enter(kind, &[]),
    };
}

/// What a call that has succeeded gave back outside its argument.
fn answer(call: &Ioctl, id: Id) -> Option<Value<'static>> {
    Some(match id {
        Id::VERSION => {
            // The length is now the name's, which may be more than the program had room for.
            let Version { name, name_len, .. } = call.argument();
            let name = call.peek(name, name_len).filter(|name| *name == crate::NAME.as_bytes());
            name.map_or(Data::Null, Data::Inline).into()
        }
        Id::I915_GETPARAM => array::<i32>(call, call.argument::<GetParam>().value, 1).into(),
        Id::I915_QUERY => {
            let Query { items_ptr, num_items, .. } = call.argument();
            array::<QueryItem>(call, items_ptr, num_items.into()).into()
        }
        Id::SYNCOBJ_QUERY => {
            let TimelineArray { points, count_handles, .. } = call.argument();
            array::<u64>(call, points, count_handles.into()).into()
        }
        Id::SYNCOBJ_HANDLE_TO_FD => follow(call, call.argument::<SyncobjHandle>().fd).into(),
        _ => return None,
    })
}

/// Follows a new fence, and returns its file. That takes a system call, so `--calls-only` goes by
/// the descriptor's number instead.
fn follow(call: &Ioctl, fd: c_int) -> u64 {
    if capture::keeps_contents() { files::follow(call.thread, call.file, fd).id.0 } else { 0 }
}

fn followed(call: &Ioctl, fd: c_int) -> u64 {
    files::confirm(call.thread, fd).map_or(0, |file| file.id.0)
}
