//! Where the program's threads spent their time in calls: by function, and for builds, by program.

use std::collections::BTreeMap;

use gputape_backend_opencl::api::Class;
use serde::Serialize;

use crate::trace::times;
use crate::{Event, Walk};

const MAX_BUILDS: usize = 200;
const MAX_KERNELS: usize = 4;

#[derive(Default, Serialize)]
pub struct HostTime {
    functions: BTreeMap<&'static str, Total>,
    /// The slowest.
    builds: Vec<Build>,
}

#[derive(Default, Serialize)]
struct Total {
    calls: u64,
    total_ns: u64,
    longest_ns: u64,
}

#[derive(Serialize)]
struct Build {
    call: u64,
    program: String,
    /// The first few that its source declares.
    kernels: Vec<String>,
    time_ns: u64,
}

impl HostTime {
    /// A call within another is part of that one's time.
    pub fn see(&mut self, walk: &Walk, event: &Event) {
        let Event::Exit(call) = event else { return };
        let ((start, Some(end)), 0) = (times(walk.tape, &call.raw), call.raw.depth) else { return };
        let (name, time_ns) = (call.raw.entry.kind.name, end - start);
        let total = self.functions.entry(name).or_default();
        total.calls += 1;
        total.total_ns = total.total_ns.saturating_add(time_ns);
        total.longest_ns = total.longest_ns.max(time_ns);
        if let ("clBuildProgram" | "clCompileProgram" | "clLinkProgram", Some(opencl)) =
            (name, &call.opencl)
        {
            let program = opencl.created().first().or(opencl.first(Class::Program));
            let at = self.builds.partition_point(|it| it.time_ns >= time_ns);
            let recipe = program
                .filter(|_| at < MAX_BUILDS)
                .and_then(|it| Some(it.program()?.recipe.borrow().clone()));
            let kernels = recipe.iter().flat_map(|it| it.kernels().iter()).take(MAX_KERNELS);
            let kernels = kernels.map(|it| gputape_tape::text::escape(&it.name)).collect();
            let program = program.map_or(String::new(), |it| it.name.to_string());
            self.builds.insert(at, Build { call: call.index, program, kernels, time_ns });
            self.builds.truncate(MAX_BUILDS);
        }
    }
}
