//! `gputape record`: runs a program, and records it.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use gputape_core::builtin;
use gputape_host::filter::Filter;
use gputape_runtime::window::Window;

use crate::output::Template;
use crate::session::Session;
use crate::session::live::Live;

/// Record a program and its child processes into one tape
///
/// The program needs no change. Its standard streams, signals and exit status pass through.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape record -o run.tape -- clblast_test_xaxpy -q
  gputape record --keep-results -- python3 model.py
  mpirun -n 2 gputape record -o rank-%rank%.tape -- ./solver")]
pub struct Args {
    /// The tape to write; %pid%, %host% and %rank% are expanded [default: PROGRAM.tape]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Store no memory contents: a small tape, whose replay checks no results
    #[arg(long, conflicts_with = "keep_results")]
    calls_only: bool,
    /// Store what the program reads back, not only its hash, so that replay can show values
    #[arg(long)]
    keep_results: bool,
    /// Afterwards, replay it here to learn which bytes of its results are free to vary, as `gputape baseline` does
    #[arg(long, conflicts_with = "calls_only")]
    baseline: bool,
    /// Which calls to record [default: opencl for a process that gives OpenCL work, and else kernel]
    #[arg(long, value_enum)]
    level: Option<Level>,
    /// Leave the kernel caches of tinygrad, OpenCV, pyopencl and others on; the tape may then lack sources
    #[arg(long)]
    keep_caches: bool,
    /// Keep only launches, or submissions, A to B-1, and store no memory before A
    #[arg(long, value_name = "A..B", value_parser = window, conflicts_with = "calls_only")]
    launches: Option<Range<u64>>,
    /// The same, from `gputape window open` until `gputape window close`
    #[arg(long, conflicts_with_all = ["calls_only", "launches"])]
    on_request: bool,
    /// Keep only the last SECONDS, and up to as much again, however long the program runs
    ///
    /// Disk and memory stay bounded. `gputape window` saves that stretch while the program runs.
    #[arg(long, value_name = "SECONDS", value_parser = crate::session::flight::seconds, conflicts_with_all = ["calls_only", "launches", "on_request", "track_writes", "device_times", "log"])]
    last: Option<Duration>,
    /// Guard large KGSL and i915 mappings, and read only the parts that the program touches
    ///
    /// A submission then costs far less. But the program gets a SIGSEGV handler, and a system call
    /// such as read() fails on that memory.
    #[arg(long, conflicts_with_all = ["calls_only", "launches", "on_request"])]
    track_writes: bool,
    /// Flush to the disk before each submission, for a hang that takes the machine down
    #[arg(long)]
    sync: bool,
    /// Also note when the device ran each OpenCL command, for `export --to perfetto` and `report`
    #[arg(long)]
    device_times: bool,
    /// Also print each call as it finishes, as `gputape log` does
    #[arg(long)]
    log: bool,
    /// Warn of a call that has run for this long; 0 never does [default: 5000, or 200 with --log]
    #[arg(long, value_name = "MS")]
    wait_ms: Option<u64>,
    /// Say nothing unless something is wrong
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Level {
    /// Only OpenCL calls
    Opencl = builtin::LEVEL_OPENCL as isize,
    /// Only the ioctls and memory of KGSL and i915
    #[value(aliases = ["kgsl", "i915", "ioctl"])]
    Kernel = builtin::LEVEL_KERNEL as isize,
    /// Both, so that each OpenCL call shows the ioctls that it made
    All = builtin::LEVEL_ALL as isize,
}

fn window(text: &str) -> Result<Range<u64>> {
    Some(crate::filter::range(text)?)
        .filter(|range| !range.is_empty())
        .context("it holds no launch: A..B ends before B")
}

pub fn run(args: Args) -> Result<u8> {
    if args.track_writes && args.level == Some(Level::Opencl) {
        bail!("--track-writes is for KGSL and i915 memory, which --level opencl does not record");
    }
    let after_program = || {
        Path::new(Path::new(&args.command[0]).file_name().unwrap_or("run".as_ref()))
            .with_added_extension("tape")
    };
    let flags = [
        (args.calls_only, builtin::CALLS_ONLY),
        (args.keep_results || args.baseline, builtin::KEEP_RESULTS),
        (args.sync, builtin::SYNC),
        (args.device_times, builtin::DEVICE_TIMES),
        (args.track_writes, builtin::TRACK_WRITES),
        (args.keep_caches, builtin::KEEP_CACHES),
        (true, args.level.map_or(0, |level| level as u64)),
    ];
    let wait_ms = args.wait_ms.unwrap_or(if args.log { super::log::WAIT_MS } else { 5000 });
    Session {
        tape: Some(Template::new(args.output.unwrap_or_else(after_program)).per_rank()),
        options: flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(),
        live: args.log.then(|| Live::new(None, Filter::default(), false)).transpose()?,
        patience: (wait_ms != 0).then(|| Duration::from_millis(wait_ms)),
        quiet: args.quiet,
        baseline: args.baseline,
        window: args.launches.or(args.on_request.then_some(Window::NEVER..Window::NEVER)),
        last: args.last,
        command: args.command,
    }
    .run()
}
