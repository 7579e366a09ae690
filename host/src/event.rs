//! A step of the timeline, whichever backend it comes from.

use std::ops::Range;
use std::rc::Rc;

use gputape_backend_opencl::api::Class;
use gputape_backend_opencl::api::info::{CL_PLATFORM_NAME, CL_PLATFORM_VERSION};
use gputape_backend_opencl::model::{self, Object};
use gputape_core::schema::Kind;
use gputape_tape::{self as tape, Origin, Record, text};

use crate::backends;

pub enum Event {
    /// A call starts. On a tape, its exit is already known.
    Enter(Call),
    Exit(Call),
    /// A callback of the program's starts.
    Callback(Rc<tape::Call>),
    Note(Note),
    /// Records are missing here, because the tape is damaged.
    Gap,
}

/// A call of OpenCL, of a kernel driver, or of another tracer.
pub struct Call {
    /// Its place among all calls, from 0.
    pub index: u64,
    pub raw: Rc<tape::Call>,
    /// The numbers of its launches, or of its submissions. The two count apart, each from 0.
    ///
    /// A call that failed has none, and takes no number. One that was cancelled later keeps its own.
    /// Only the [`Event::Enter`] of a tape has them, because a live call's result is not known yet.
    pub launches: Range<u64>,
    pub(crate) opencl: Option<Rc<model::Call>>,
}

impl Call {
    pub fn name(&self) -> &'static str {
        self.raw.entry.kind.name
    }

    /// Whether it hands work to a kernel driver.
    pub fn is_submission(&self) -> bool {
        self.opencl.is_none() && backends::submissions(&self.raw) != 0
    }

    /// The error code of an OpenCL call that has returned.
    pub fn opencl_status(&self) -> Option<i64> {
        self.opencl.as_ref()?.status()
    }
}

/// A record that stands alone.
pub struct Note {
    pub origin: Origin,
    pub record: Record,
    /// The OpenCL platform, device or kernel that it describes.
    pub(crate) about: Option<Rc<Object>>,
}

impl Note {
    /// Whether a tracer that embeds the core wrote it, and not gputape's recorder.
    pub fn is_from_another_tracer(&self) -> bool {
        self.record.kind.id >= Kind::FIRST_USER_ID
    }

    /// The name and version of the OpenCL platform that it describes, safe to print.
    pub fn platform(&self) -> Option<[String; 2]> {
        let answers = self.about.as_ref().filter(|it| it.class == Class::Platform)?.answers();
        let answer = |param| text::escape(answers.map_or(&[][..], |all| all.text(param)));
        Some([CL_PLATFORM_NAME, CL_PLATFORM_VERSION].map(answer))
    }
}
