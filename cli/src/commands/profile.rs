//! `gputape profile`: measures each launch.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use gputape_host::judge::Tolerance;
use gputape_profile::{Options, Profile, Profiler, Value};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::output::{Template, fill_folder};
use crate::profile::{Summary, list, table};
use crate::replay;
use crate::{reading, terminal};
use gputape_host::Level;

/// Measure each launch: its device time, and counters in as many passes as they need
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape profile run.tape
  gputape profile run.tape --list
  gputape profile run.tape --device oclgrind --counters instructions,global_load_bytes
  gputape profile run.tape --kernel 'Xgemm*' --repeat 5 --csv

The results are judged as by `replay`, and the exit status is the same. A tape with no result gives 0.")]
pub struct Args {
    /// A tape, a recording that was cut short, or a freedreno .rd file
    file: PathBuf,
    /// Counters and metrics to measure for each launch
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    counters: Vec<String>,
    /// Show each counter with its unit, or why it is unavailable here
    #[arg(long, conflicts_with = "csv")]
    list: bool,
    /// Print one JSON object
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print a row for each launch
    #[arg(long)]
    csv: bool,
    /// An index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Which calls to replay [default: opencl, if the tape has any OpenCL commands]
    #[arg(long)]
    level: Option<Level>,
    /// Measure only kernels with this name, in which * and ? are wildcards; or kernel#N,
    /// program#N or program#N:NAME
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    kernel: Vec<String>,
    /// Measure only launches, or submissions, A to B-1
    #[arg(long, value_name = "A..B", value_parser = crate::filter::range)]
    launches: Option<Range<u64>>,
    /// Run each pass N times, and give the median and the spread
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// A TOML file of derived metrics
    #[arg(long, value_name = "FILE")]
    metrics: Vec<PathBuf>,
    /// A parameter of a thread trace, such as simd_mask=0x3
    #[arg(long, value_name = "NAME=N", value_parser = parameter, value_delimiter = ',')]
    trace_param: Vec<(String, u32)>,
    /// The folder that gets a thread trace's blobs
    #[arg(long, value_name = "DIR", default_value = "traces")]
    trace_dir: PathBuf,
    /// Accept floats within these bounds, as for `replay`
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Only measure: judge no result
    #[arg(long, conflicts_with = "tolerance")]
    no_check: bool,
    /// Give up, with status 1, on a call that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = crate::replay::seconds)]
    timeout: Option<Duration>,
    /// Internal: runs one pass in this process, for rocprofv3 to watch
    #[arg(long, hide = true)]
    watched_pass: Option<PathBuf>,
    #[command(flatten)]
    edits: replay::edits::Args,
}

fn parameter(text: &str) -> Result<(String, u32), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=N, such as simd_mask=0x3")?;
    let number = value.strip_prefix("0x").map_or(value.parse(), |hex| u32::from_str_radix(hex, 16));
    Ok((name.into(), number.map_err(|_| format!("`{value}` is not a number of 32 bits"))?))
}

pub fn run(args: Args) -> Result<u8> {
    args.metrics.iter().for_each(crate::output::protect);
    args.edits.protect_sources();
    reading::with(&args.file, |tape| profile(&args, tape))
}

fn profile(args: &Args, tape: Rc<Tape>) -> Result<u8> {
    if let Some(out) = &args.watched_pass {
        return Ok(gputape_profile::watched_pass(&tape, &args.options(), out).map(|()| 0)?);
    }
    let scratch = replay::scratch()?;
    let status = args.measure(&tape, scratch.path());
    console::interruption()
        .map_or(status, Ok)
        .with_context(|| format!("cannot profile {}", text::path(&args.file)))
}

impl Args {
    fn options(&self) -> Options {
        let mut options = Options::default();
        (options.device, options.kernels) = (self.device.clone(), self.kernel.clone());
        (options.ioctls, options.repeats) = (self.level == Some(Level::Kernel), self.repeat.into());
        (options.metric_files, options.trace_parameters) =
            (self.metrics.clone(), self.trace_param.clone());
        options.edits = self.edits.to_edits();
        (options.check, options.tolerance) = (!self.no_check, self.tolerance);
        options.step_limit = self.timeout;
        options.launches = self.launches.clone().unwrap_or(options.launches);
        options.timeout = self.timeout.unwrap_or(options.timeout);
        options.gputape = std::env::current_exe().unwrap_or(options.gputape);
        options
    }

    /// Prints the figures, and returns the exit status.
    fn measure(&self, tape: &Rc<Tape>, scratch: &Path) -> Result<u8> {
        let mut names: Vec<_> =
            self.counters.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).collect();
        let has_counters = !names.is_empty();
        if !has_counters {
            names.push("device_time");
        }
        let mut options = self.options();
        options.scratch = Some(scratch.into());
        let profiler = Profiler::of_tape(tape, &self.file, &names, options)?;
        if self.list {
            let list = if self.json { list::json(&profiler) } else { list::text(&profiler) };
            return terminal::report(list.trim_end()).map(|()| 0);
        }
        let passes = text::count(profiler.passes() as u64, "pass");
        terminal::remark(format_args!("profiling on {}, in {passes}", profiler.device()));
        let (profile, findings) =
            profiler.run_in(&mut Console::new(tape, "profiling").court(), |_, _| ())?;
        findings.remarks.iter().for_each(terminal::warn);
        if let Some(profile) = &profile {
            terminal::report(self.figures(tape, profile, has_counters)?.trim_end())?;
        } else if self.json {
            replay::print_json(&findings)?;
        }
        if findings.is_unchecked {
            terminal::remark("the tape has no result, so nothing was checked");
        } else if findings.status() != 0 {
            terminal::to_stderr(replay::text::findings(
                &findings,
                false,
                terminal::Paint::stderr(),
            ));
        }
        Ok(findings.status())
    }

    fn figures(&self, tape: &Tape, profile: &Profile, has_counters: bool) -> Result<String> {
        if profile.launches.is_empty() {
            terminal::remark(
                "no launch was measured: the tape has none, or the filters match none",
            );
        }
        if let Some(call) = profile.inconsistent.first() {
            terminal::warn(format_args!(
                "the passes did not compute the same results, first at call {call}, so their counters may be of different work"
            ));
        }
        let folder = Template::new(&self.trace_dir).expand(std::process::id());
        write_traces(profile, &folder).context("cannot keep the traces")?;
        let summary = Summary::of(tape, profile)?;
        Ok(match () {
            _ if self.json => text::json(summary.to_json(&folder).to_string()),
            _ if self.csv => table::csv(profile)?,
            _ if has_counters => table::launches(profile),
            _ => table::summary(&summary),
        })
    }
}

fn write_traces(profile: &Profile, folder: &Path) -> Result<()> {
    let mut files = Vec::new();
    for launch in &profile.launches {
        for reading in &launch.readings {
            let Value::Trace(blobs) = &reading.value else { continue };
            let name =
                |instance| crate::profile::trace_file(launch.launch, &reading.name, instance);
            files.extend(blobs.iter().map(|(instance, bytes)| (name(*instance), bytes)));
        }
    }
    if !files.is_empty() {
        fill_folder(folder, |new| {
            Ok(files.iter().try_for_each(|(name, bytes)| std::fs::write(new.join(name), bytes))?)
        })?;
        terminal::remark(format_args!(
            "wrote {} to {}",
            text::count(files.len() as u64, "trace"),
            text::path(folder)
        ));
    }
    Ok(())
}
