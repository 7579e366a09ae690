//! The entry points of an OpenCL loader layer (`cl_loader_layers`).

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_backend_opencl::api::names::{CL_INVALID_VALUE, CL_SUCCESS};
use gputape_backend_opencl::capture::route;
use gputape_runtime::linker;

const CL_LAYER_API_VERSION: u32 = 0x4240;
const CL_LAYER_NAME: u32 = 0x4241;

/// Whether a loader has asked for our version, as each does just before it starts a layer. If not, the
/// caller is another layer: many call one of their two entry points from the other, and ours hide those.
static IS_NEXT: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    param: u32,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> i32 {
    let answer: &[u8] = match param {
        CL_LAYER_API_VERSION => {
            IS_NEXT.store(true, Relaxed);
            &100u32.to_le_bytes()
        }
        CL_LAYER_NAME => b"gputape\0",
        _ => return CL_INVALID_VALUE as i32,
    };
    if !value.is_null() {
        if room < answer.len() {
            return CL_INVALID_VALUE as i32;
        }
        // SAFETY: the loader says that there is room.
        unsafe { value.copy_from_nonoverlapping(answer.as_ptr(), answer.len()) };
    }
    if let Some(size) = size {
        *size = answer.len();
    }
    CL_SUCCESS as i32
}

type Dispatch = *const usize;
type Init =
    unsafe extern "C" fn(u32, Dispatch, Option<&mut u32>, Option<&mut Dispatch>, *const u64) -> i32;

/// Not exported, because a call to an exported name could reach another layer's function.
unsafe fn init(
    name: &str,
    count: u32,
    target: Dispatch,
    count_out: Option<&mut u32>,
    out: Option<&mut Dispatch>,
    properties: *const u64,
) -> i32 {
    if !IS_NEXT.swap(false, Relaxed)
        && let Some(theirs) = of_newest_layer(name)
    {
        // SAFETY: both functions can be called with these arguments, which the caller gave.
        return unsafe {
            core::mem::transmute::<usize, Init>(theirs)(count, target, count_out, out, properties)
        };
    }
    let (false, Some(count_out), Some(out)) = (target.is_null(), count_out, out) else {
        return CL_INVALID_VALUE as i32;
    };
    crate::attach();
    // SAFETY: the loader's table has that many entries.
    let dispatch = route::layer(unsafe { core::slice::from_raw_parts(target, count as usize) });
    (*count_out, *out) =
        dispatch.map_or((count, target), |ours| (ours.len() as u32, ours.as_ptr().cast()));
    CL_SUCCESS as i32
}

/// A function of the layer that the loader has just opened.
fn of_newest_layer(name: &str) -> Option<usize> {
    // SAFETY: the handle is that of a loaded library.
    let find = |handle| unsafe { linker::find(handle, name) };
    linker::loaded().iter().rev().find_map(|library| library.with(find))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    target: Dispatch,
    count_out: Option<&mut u32>,
    out: Option<&mut Dispatch>,
) -> i32 {
    // SAFETY: these are the loader's arguments.
    unsafe { init("clInitLayer", count, target, count_out, out, core::ptr::null()) }
}

/// The optional `clDeinitLayer` is left out: every record is in a file from the moment that it is written.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    target: Dispatch,
    count_out: Option<&mut u32>,
    out: Option<&mut Dispatch>,
    properties: *const u64,
) -> i32 {
    // SAFETY: these are the loader's arguments.
    unsafe { init("clInitLayerWithProperties", count, target, count_out, out, properties) }
}
