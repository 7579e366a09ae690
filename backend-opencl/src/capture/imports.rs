//! Memory objects that a vendor's extension makes from memory which the program already has.

use gputape_runtime::sys::Mapping;
use zerocopy::FromBytes;

use super::call::Call;
use crate::api::Id;
use crate::api::ask::{Answers, Question};
use crate::api::geometry::Region;
use crate::api::info::CL_MEM_SIZE;
use crate::api::vendors::ArmImport;

/// Where the memory can be read, and our own mapping of it if it needs one.
pub(super) type Found = (Region, Option<Mapping>);

/// What `host_ptr` points to under `CL_MEM_EXT_HOST_PTR_QCOM`, for ION and dma-buf alike.
#[derive(FromBytes)]
#[repr(C)]
struct QualcommImport {
    allocation_type: u32,
    _cache_policy: u32,
    descriptor: i32,
    _padding: u32,
    host_pointer: u64,
}

const CL_MEM_ION_HOST_PTR_QCOM: u32 = 0x40A8;
const CL_MEM_DMABUF_HOST_PTR_QCOM: u32 = 0x411D;

pub(super) fn qualcomm(call: &Call, pointer: u64, region: Region) -> Option<Found> {
    let import = call.peek(pointer, size_of::<QualcommImport>() as u64)?;
    let import = QualcommImport::read_from_bytes(import).ok()?;
    match (import.allocation_type, import.host_pointer) {
        (CL_MEM_ION_HOST_PTR_QCOM | CL_MEM_DMABUF_HOST_PTR_QCOM, 0) => {
            mapped(import.descriptor, region)
        }
        (CL_MEM_ION_HOST_PTR_QCOM | CL_MEM_DMABUF_HOST_PTR_QCOM, start) => {
            Some((region.at(start), None))
        }
        _ => None,
    }
}

/// For `clImportMemoryARM`. It notes the size, which a program may leave to the driver.
pub(super) fn arm(call: &mut Call) -> Option<Found> {
    let [_, _, _, memory, size, _] = call.args[..] else { return None };
    // SAFETY: the object has just been made.
    let question = unsafe { Question::new(&call.api, Id::clGetMemObjectInfo, call.result) };
    let size = if size == u64::MAX { question.get(CL_MEM_SIZE)? } else { size };
    let mut details = Answers::default();
    details.push(CL_MEM_SIZE, &size.to_le_bytes());
    call.details = details.0;
    let region = Region::linear(0, size)?;
    match ArmImport::of(call.list(2)) {
        ArmImport::Host => Some((region.at(memory), None)),
        ArmImport::DmaBuf => mapped(i32::read_from_bytes(call.peek(memory, 4)?).ok()?, region),
        ArmImport::Other => None,
    }
}

fn mapped(descriptor: i32, region: Region) -> Option<Found> {
    let mapping = Mapping::read_only(descriptor, region.span().end as usize).ok()?;
    Some((region.at(mapping.start().as_ptr() as u64), Some(mapping)))
}
