//! Chooses the calls that `dump` and `log` print.

use std::ops::Range;

use gputape_backend_opencl::api::Class;
pub use gputape_backend_opencl::script::KernelChoice;
use gputape_tape::{Line, Origin, Record};
use wildmatch::WildMatch;

use crate::{Call, Names};

/// A call must pass each test, and passes a list if it is empty or any item in it matches.
#[derive(Default)]
pub struct Filter {
    pub names: Vec<WildMatch>,
    pub kernels: Vec<KernelChoice>,
    pub threads: Vec<u32>,
    pub calls: Option<Range<u64>>,
    pub errors_only: bool,
}

impl Filter {
    /// A call's finished line, if it is admitted. A call that has not returned has not failed.
    pub fn call(&self, call: &Call, names: Names) -> Option<Line> {
        // Making the line is the slow part.
        let is_worth_it = self.admits(call.index, call.raw.origin, &call.raw.entry)
            && !(self.errors_only && call.opencl_status() == Some(0))
            && (self.kernels.is_empty() || self.is_about_a_chosen_kernel(call));
        is_worth_it.then(|| names.finished(call)).filter(|line| line.failed || !self.errors_only)
    }

    /// The same for a note or a callback that comes before the call `next`.
    pub fn record(&self, next: u64, origin: Origin, record: &Record, names: Names) -> Option<Line> {
        let is_admitted =
            self.kernels.is_empty() && !self.errors_only && self.admits(next, origin, record);
        is_admitted.then(|| names.record(origin, record))
    }

    /// Whether it admits nothing from this call on.
    pub fn is_past(&self, index: u64) -> bool {
        self.calls.as_ref().is_some_and(|calls| index >= calls.end)
    }

    fn admits(&self, index: u64, origin: Origin, record: &Record) -> bool {
        self.calls.as_ref().is_none_or(|calls| calls.contains(&index))
            && (self.threads.is_empty() || self.threads.contains(&origin.tid))
            && (self.names.is_empty()
                || self.names.iter().any(|glob| glob.matches(record.kind.name)))
    }

    fn is_about_a_chosen_kernel(&self, call: &Call) -> bool {
        let Some(call) = &call.opencl else { return false };
        call.all_objects().chain(call.created()).chain(&call.launched()).any(|object| {
            let Some(name) = object.kernel().map(|kernel| kernel.name()) else { return false };
            let program = object.owner(Class::Program).map(|program| program.name.id);
            self.kernels.iter().any(|it| it.matches(program, &name, |id| id == object.name.id))
        })
    }
}
