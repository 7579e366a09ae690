//! `cargo xtask bench`: what gputape costs, beside the bare program, the floor and a peer.

mod flight;
mod frames;
mod kernel;
mod measure;
mod models;
mod opencl;
mod programs;
mod table;
mod tapes;

use std::ffi::OsStr;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use self::measure::Rig;
use self::table::Way;
use crate::workspace;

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
    /// Use this Python instead of installing one. It needs OpenCV for the camera pipeline, and tinygrad and
    /// ./python for models.
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Use this model.safetensors of timm's resnet18.a1_in1k instead of downloading it.
    #[arg(long, value_name = "FILE")]
    resnet_weights: Option<PathBuf>,
    /// The size of the long tape, in MB.
    #[arg(long, value_name = "MB", default_value = "1000")]
    long_tape: u64,
    /// How long the flight recorder's long run lasts, in seconds.
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = clap::value_parser!(u64).range(30..))]
    long_flight: u64,
    /// Only workloads whose title contains one of these.
    filter: Vec<String>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let peer = options.peer.as_deref().map(measure::find_peer).transpose()?;
    // Not the temporary folder, which may be in memory: tapes normally go to a disk.
    let folder = workspace::target(sh)?.join("bench");
    let program = crate::programs::build(sh, "bench", &folder)?;
    let device = crate::programs::run_with_a_driver(sh, &program, &["device"])?;
    let gputape = workspace::gputape(sh, options.gputape.as_deref())?;
    let scratch = TempDir::new_in(&folder)?;
    let rig = Rig {
        sh,
        program: &program,
        gputape: &gputape,
        is_gpu: device.starts_with("GPU"),
        peer: peer.as_deref(),
        scratch: scratch.path(),
        runs: options.runs.get(),
        filter: &options.filter,
    };
    table::print_heading(device.trim(), rig.runs);
    opencl::run(&rig)?;
    frames::run(&rig, options.python.as_deref())?;
    kernel::run(&rig)?;
    programs::run(&rig)?;
    models::run(&rig, options.python.as_deref(), options.resnet_weights.as_deref())?;
    models::on_kgsl(&rig, options.resnet_weights.as_deref())?;
    flight::run(&rig, options.long_flight)?;
    tapes::run(&rig, options.long_tape)
}

/// A command of one of the benchmark's C programs, which take the number of operations last.
#[derive(Clone, Copy)]
struct Work<'a> {
    rig: &'a Rig<'a>,
    program: &'a Path,
    arguments: &'a [&'a str],
}

impl<'a> Work<'a> {
    fn with_words<R>(self, operations: u64, work: impl FnOnce(&[&OsStr]) -> R) -> R {
        let (count, arguments) = (operations.to_string(), self.arguments.iter().map(OsStr::new));
        work(
            &[self.program.as_os_str()]
                .into_iter()
                .chain(arguments)
                .chain([count.as_ref()])
                .collect::<Vec<_>>(),
        )
    }

    fn bare(self, name: &'static str, operations: u64) -> Way<'a> {
        let sh = self.rig.sh;
        Way::new(name, operations, move |count| {
            self.with_words(count, |words| self.rig.bare(cmd!(sh, "env {words...}")))
        })
    }

    fn recorded(self, name: &'static str, options: &'a [&str], operations: u64) -> Way<'a> {
        Way::new(name, operations, move |count| {
            self.with_words(count, |words| self.rig.recorded(options, words))
        })
    }

    fn under_peer(self, control: &'a str, operations: u64) -> Option<Way<'a>> {
        let run = move |count| self.with_words(count, |words| self.rig.under_peer(control, words));
        self.rig.peer.map(|_| Way::new("peer", operations, run))
    }
}
