//! Reads all of a memory object, on the recorder's own account.

use alloc::vec::Vec;

use crate::api::Id;
use crate::api::ask::{self, Api, Question, input, output};
use crate::api::info::*;
use crate::api::names::CL_SUCCESS;

pub(super) fn zeros(size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).ok()?;
    bytes.resize(size as usize, 0);
    Some(bytes)
}

/// An object's packed bytes, once the events in `waits` are complete.
///
/// # Safety
/// The queue, the object and the events are live.
pub(super) unsafe fn read(api: &dyn Api, queue: u64, memory: u64, waits: &[u8]) -> Option<Vec<u8>> {
    // SAFETY: the caller's promise. The bytes have room for the whole object, and each read blocks.
    unsafe {
        let description = ask::describe_memory(api, memory);
        let (image, origin) = (description.image(), [0u64; 3]);
        let size = match image {
            Some(image) => image.region(0, description.number(CL_IMAGE_ELEMENT_SIZE))?.size(),
            None => description.number(CL_MEM_SIZE),
        };
        let mut bytes = zeros(size)?;
        let (to, count, waits) = (
            output(&mut bytes[..]),
            waits.len() as u64 / 8,
            if waits.is_empty() { 0 } else { input(waits) },
        );
        let extent = image.map(|image| image.extent());
        let read = |buffer| {
            api.status(Id::clEnqueueReadBuffer, &[queue, buffer, 1, 0, size, to, count, waits, 0])
                == CL_SUCCESS
        };
        let is_read = match &extent {
            Some(extent) => {
                api.status(
                    Id::clEnqueueReadImage,
                    &[queue, memory, 1, input(&origin), input(extent), 0, 0, to, count, waits, 0],
                ) == CL_SUCCESS
            }
            None => read(memory),
        };
        if is_read {
            return Some(bytes);
        }
        // The host may have no access to it, and the device always has.
        let context = Question::new(api, Id::clGetMemObjectInfo, memory).get(CL_MEM_CONTEXT)?;
        let spare =
            api.call(Id::clCreateBuffer, &[context, 0, size]).filter(|&spare| spare != 0)?;
        let copied = match &extent {
            Some(extent) => api.status(
                Id::clEnqueueCopyImageToBuffer,
                &[queue, memory, spare, input(&origin), input(extent), 0, count, waits, 0],
            ),
            None => api.status(
                Id::clEnqueueCopyBuffer,
                &[queue, memory, spare, 0, 0, size, count, waits, 0],
            ),
        };
        let is_read =
            copied == CL_SUCCESS && api.status(Id::clFinish, &[queue]) == CL_SUCCESS && read(spare);
        api.call(Id::clReleaseMemObject, &[spare]);
        is_read.then_some(bytes)
    }
}
