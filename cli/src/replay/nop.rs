//! `replay --nop`: IGT's benchmark of what i915 takes to accept submissions.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Barrier;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use gputape_backend_i915::igt::nop::{Batch, Bench, MAX_SIZE};
use gputape_backend_i915::igt::{self, Trace};
use gputape_tape::text;
use serde_json::{Value, json};

use crate::{FAILED, reading, terminal};

/// How long a wait may take when `--timeout` does not say. Many batches can be queued before it.
const WAIT_LIMIT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[group(id = "benchmark")]
#[command(next_help_heading = "i915's submission benchmark")]
pub struct Args {
    /// Submit batches of no-ops over empty objects, all files at once, and print `FILE: MILLISECONDS`
    #[arg(long = "nop", conflicts_with_all = ["level", "runs", "tolerance"])]
    pub is_wanted: bool,
    /// How long each batch should run [default: 1000]
    #[arg(short = 'd', long = "nop-duration", value_name = "MICROSECONDS", requires = "is_wanted")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    duration: Option<u32>,
    /// Each batch's size, in place of -d; if negative, a batch is only the end command
    #[arg(short = 'n', long = "nop-size", value_name = "BYTES", requires = "is_wanted")]
    #[arg(value_parser = bytes, allow_negative_numbers = true)]
    size: Option<i64>,
    /// How far each batch's size may be from that; if negative, not at all [default: half the size]
    #[arg(short = 'r', long = "nop-jitter", value_name = "BYTES", requires = "is_wanted")]
    #[arg(value_parser = bytes, allow_negative_numbers = true)]
    jitter: Option<i64>,
}

fn bytes(text: &str) -> Result<i64> {
    let number = text.strip_prefix("0x").map_or(text.parse(), |hex| i64::from_str_radix(hex, 16));
    let number = number.ok().filter(|number| *number <= MAX_SIZE as i64);
    number.with_context(|| format!("write a number of bytes, up to {MAX_SIZE}"))
}

impl Args {
    /// As in IGT, a size or a jitter of 0 is the same as none given.
    fn batch(&self, bench: &Bench) -> Result<Batch> {
        let given = |bytes: Option<i64>| bytes.filter(|&it| it != 0).map(|it| it.max(0) as u64);
        let wanted = Duration::from_micros(self.duration.unwrap_or(1000).into());
        let size = given(self.size).map_or_else(|| bench.calibrate(wanted), Ok)?;
        let batch @ Batch { size, jitter } = Batch::new(size, given(self.jitter));
        if size != 0 {
            let time = bench.measure(size)?.as_micros() as u64;
            terminal::remark(format_args!(
                "using a batch of {size} bytes, which runs for about {time} µs, give or take {jitter} bytes ({} µs)",
                time * jitter / size
            ));
        }
        Ok(batch)
    }
}

/// The trace, and whether the file was damaged.
fn read(file: &Path) -> Result<(Trace, bool)> {
    let tape = reading::open(file)?;
    let converted = igt::convert(&tape);
    reading::warn_of_problems(&tape, file);
    let (trace, _) =
        converted.map_err(|why| anyhow!("cannot replay {}: {why}", text::path(file)))?;
    Ok((trace, tape.is_damaged()))
}

pub fn run(
    args: &Args,
    files: &[PathBuf],
    device: Option<&str>,
    timeout: Option<Duration>,
    json: bool,
) -> Result<u8> {
    let open = || Bench::open(device, timeout.unwrap_or(WAIT_LIMIT));
    let traces: Vec<_> = files.iter().map(|file| read(file)).collect();
    if let [Err(error)] = &traces[..] {
        return Err(anyhow!("{error}"));
    }
    let bench = open().map_err(|why| anyhow!("cannot replay: {why}"))?;
    let batch = args.batch(&bench)?;
    let is_damaged = traces.iter().flatten().any(|(_, is_damaged)| *is_damaged);

    // Each file has a thread and a descriptor of its own, and all start together.
    let start = Barrier::new(files.len());
    let time = |file: &PathBuf, trace: Result<(Trace, bool)>| {
        let ready =
            trace.and_then(|(trace, _)| Ok((trace, open()?))).inspect_err(|_| _ = start.wait());
        let (trace, bench) = ready?;
        let (submissions, time) =
            (trace.submissions(), bench.run(trace, batch, || _ = start.wait()));
        let time = time.map_err(|why| anyhow!("cannot replay {}: {why}", text::path(file)))?;
        anyhow::Ok((submissions, time.as_secs_f64() * 1e3))
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let spawn = |(file, trace)| scope.spawn(move || time(file, trace));
        let threads: Vec<_> = files.iter().zip(traces).map(spawn).collect();
        threads.into_iter().flat_map(|thread| thread.join()).collect()
    });

    outcomes
        .iter()
        .filter_map(|it| it.as_ref().err())
        .for_each(|error| terminal::error(&error.to_string()));
    let (mut out, each) = (terminal::stdout(), files.iter().zip(&outcomes));
    if json {
        let files = each.map(|(file, outcome)| match outcome {
            Ok((submissions, ms)) => {
                json!({ "file": file.to_string_lossy(), "submissions": submissions, "ms": ms })
            }
            Err(error) => json!({ "file": file.to_string_lossy(), "error": error.to_string() }),
        });
        let all = json!({
            "devices": [bench.device()], "launches": 0,
            "submissions": outcomes.iter().flatten().map(|(submissions, _)| submissions).sum::<u64>(),
            "checks": { "match": 0, "differ": 0, "unstable": 0 },
            "batch_bytes": batch.size, "jitter_bytes": batch.jitter, "files": files.collect::<Value>(),
        });
        writeln!(out, "{}", text::json(format!("{all:#}")))?;
    } else {
        for (file, outcome) in each {
            let time = outcome.as_ref().map_or("failed".into(), |(_, ms)| format!("{ms:.3}"));
            writeln!(out, "{}: {time}", text::path(file))?;
        }
    }
    out.flush()?;
    Ok(if is_damaged || outcomes.iter().any(Result::is_err) { FAILED } else { 0 })
}
