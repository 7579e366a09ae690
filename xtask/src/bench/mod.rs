//! `cargo xtask bench`: what recording costs, beside the bare program and a peer.

mod measure;
mod table;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use xshell::Shell;

use crate::{programs, workspace};
use measure::{Rig, Way};
use table::Series;

#[derive(clap::Args)]
pub struct Options {
    /// Also measure Intel's OpenCL Intercept Layer, installed in this folder.
    #[arg(long, value_name = "DIR")]
    peer: Option<PathBuf>,
    /// How often to measure everything.
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZero<usize>,
    /// Use this binary instead of building one.
    #[arg(long, value_name = "PATH")]
    gputape: Option<PathBuf>,
    /// Only workloads whose title contains this.
    filter: Option<String>,
}

struct Workload {
    title: &'static str,
    /// Its name in `programs/bench.c`.
    mode: &'static str,
    /// Operations in one run. For calls, enough to fill a lane many times over.
    operations: u64,
    /// The same for the peer, which writes a line of text for each call. Its call log stores no
    /// memory contents, so it is no match for the uploads.
    peer_operations: Option<u64>,
}

const WORKLOADS: &[Workload] = &[
    Workload {
        title: "clSetKernelArg, one thread",
        mode: "set-arg",
        operations: 5_000_000,
        peer_operations: Some(1_000_000),
    },
    Workload {
        title: "clSetKernelArg, two threads",
        mode: "set-arg-threads",
        operations: 5_000_000,
        peer_operations: Some(1_000_000),
    },
    Workload {
        title: "empty launch and clFinish",
        mode: "launch",
        operations: 20_000,
        peer_operations: Some(20_000),
    },
    Workload {
        title: "64 MiB upload, one word changed",
        mode: "upload-word",
        operations: 20,
        peer_operations: None,
    },
    Workload {
        title: "64 MiB upload, all new",
        mode: "upload-new",
        operations: 10,
        peer_operations: None,
    },
];

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let filter = options.filter.as_deref().unwrap_or_default();
    let workloads: Vec<_> = WORKLOADS.iter().filter(|it| it.title.contains(filter)).collect();
    ensure!(!workloads.is_empty(), "no workload has {filter:?} in its title");
    let peer = options.peer.as_deref().map(measure::find_peer).transpose()?;

    // Not the temporary folder, which may be in memory: tapes normally go to a disk.
    let folder = workspace::target(sh)?.join("bench");
    let program = programs::build(sh, "bench", &folder)?;
    let device = programs::run_with_a_driver(sh, &program, &["device"])?;
    let gputape = workspace::gputape(sh, options.gputape.as_deref())?;
    let scratch = TempDir::new_in(&folder)?;
    let rig = Rig { sh, program: &program, gputape: &gputape, scratch: scratch.path() };

    table::print_heading(device.trim(), options.runs.get());
    for workload in workloads {
        let mut ways = vec![(Way::Bare, workload.operations), (Way::Gputape, workload.operations)];
        ways.extend(peer.as_deref().map(Way::Peer).zip(workload.peer_operations));
        let series = compare(&rig, workload.mode, &ways, options.runs.get())?;
        table::print(workload.title, &series);
    }
    Ok(())
}

/// The ways take turns, so that a change in the machine's load falls on all of them.
fn compare(rig: &Rig, mode: &str, ways: &[(Way, u64)], runs: usize) -> Result<Vec<Series>> {
    // Fills the driver's kernel cache.
    rig.measure(Way::Bare, mode, 0)?;
    let mut all = Vec::new();
    for &(way, operations) in ways {
        all.push(Series { name: way.name(), operations, idle: Vec::new(), busy: Vec::new() });
    }
    for _ in 0..runs {
        for (series, &(way, operations)) in all.iter_mut().zip(ways) {
            series.idle.push(rig.measure(way, mode, 0)?);
            series.busy.push(rig.measure(way, mode, operations)?);
        }
    }
    Ok(all)
}
