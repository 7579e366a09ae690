//! The type of a memory object's elements.

use gputape_core::schema::Format;

use super::{Kind, Memory};

use crate::api::names::*;
use crate::model::Element;

/// The type of an object's elements, given the type that a kernel has for them.
pub fn element_of(memory: &Memory, declared: Option<Element>) -> Option<Element> {
    let Kind::Image(_, format, _) = memory.kind else { return declared };
    let (format, size) = match format.data_type.into() {
        CL_FLOAT => (Format::Float, 4),
        CL_HALF_FLOAT => (Format::Float, 2),
        CL_SIGNED_INT32 => (Format::Signed, 4),
        CL_UNSIGNED_INT32 => (Format::Unsigned, 4),
        CL_SIGNED_INT16 | CL_SNORM_INT16 => (Format::Signed, 2),
        CL_UNSIGNED_INT16 | CL_UNORM_INT16 => (Format::Unsigned, 2),
        CL_SIGNED_INT8 | CL_SNORM_INT8 => (Format::Signed, 1),
        _ => (Format::Unsigned, 1),
    };
    Some(Element { format, size })
}
