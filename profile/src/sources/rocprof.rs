//! Runs a pass under AMD's `rocprofv3`, and joins its files to the launches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{fs, io};

use gputape_tape::text;

use super::{Source, Target};
use crate::pass::{Job, Pass};
use crate::{Counter, Reading, Value};

pub const SOURCE: Source =
    Source { name: "rocprofv3", has_run_on_hardware: false, list, sampler: None };

const PREFIX: &str = "rocprof.";
const THREAD_TRACE: &str = "rocprof.thread_trace";

/// How many counters of a block one run takes. Any other name may be derived from several, and
/// shares a run with no other such.
const BLOCKS: [(&str, usize); 10] = [
    ("SQ", 8),
    ("TCC", 4),
    ("TCP", 4),
    ("GL2C", 4),
    ("TA", 2),
    ("TD", 2),
    ("SPI", 2),
    ("CPC", 2),
    ("CPF", 2),
    ("GRBM", 2),
];

const TRACE_OPTIONS: [(&str, &str); 4] = [
    ("compute_unit", "--att-target-cu"),
    ("simd_mask", "--att-simd-select"),
    ("shader_engine_mask", "--att-shader-engine-mask"),
    ("buffer_size", "--att-buffer-size"),
];

pub fn owns(counter: &Counter) -> bool {
    counter.source == SOURCE.name
}

fn program() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/opt/rocm/bin".into()]);
    folders.map(|folder| folder.join(SOURCE.name)).find(|program| program.is_file())
}

fn list(target: &Target, wanted: &[String]) -> Vec<Counter> {
    let lack = match target {
        Target::OpenCl(it) if it.device.title().contains("AMD Accelerated") => {
            program().is_none().then_some("rocprofv3 is not on PATH or in /opt/rocm/bin")
        }
        _ => Some("it needs a device of AMD's OpenCL"),
    };
    let mut counters = vec![
        Counter::new("rocprof.<NAME>", "events", "any name from `rocprofv3 --list-avail`"),
        Counter::new(
            THREAD_TRACE,
            "trace",
            "a blob for each shader engine; needs ROCm 7 and its trace decoder",
        ),
    ];
    for name in wanted.iter().filter(|name| *name != THREAD_TRACE) {
        let is_plain =
            |it: &&str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some(own) = name.strip_prefix(PREFIX).filter(is_plain) else { continue };
        let block = BLOCKS.into_iter().find(|block| own.split('_').next() == Some(block.0));
        let (block, registers) = block.unwrap_or((DERIVED, 1));
        counters
            .push(Counter::new(name, "events", own).within(&format!("{PREFIX}{block}"), registers));
    }
    let wants_trace = lack.is_none() && wanted.iter().any(|name| name == THREAD_TRACE);
    let trace_lack = lack.or_else(|| wants_trace.then(lack_for_traces)?);
    let lack = |counter: &Counter| if counter.name == THREAD_TRACE { trace_lack } else { lack };
    counters
        .into_iter()
        .map(|counter| (lack(&counter), counter))
        .map(|(lack, it)| it.unless(lack))
        .collect()
}

/// Why `rocprofv3` cannot trace here. It says so before it runs the program, so any program will do.
fn lack_for_traces() -> Option<&'static str> {
    let (mut command, out) = (Command::new(program()?), gputape_host::scratch().ok()?);
    command.args(["--att", "--output-format", "csv", "-d"]).arg(out.path()).args(["--", "true"]);
    let ran = command.current_dir(out.path()).stdin(Stdio::null()).output().ok()?;
    let said = String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat()).into_owned();
    if ran.status.success() {
        None
    } else if said.contains("trace-decoder") {
        Some(
            "rocprofv3 cannot find its trace decoder: install rocprof-trace-decoder, which ROCm does not include",
        )
    } else {
        (said.contains("unrecognized arguments") || said.contains("ambiguous option"))
            .then_some("this rocprofv3 has no --att, which needs ROCm 7")
    }
}

/// The block of a counter whose name starts with no known block.
pub const DERIVED: &str = "derived";

/// What `rocprofv3` says of each dispatch, by its id: the kernel, and values by our names.
type Seen = BTreeMap<u64, (String, BTreeMap<String, Value>)>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Scratch(#[from] gputape_host::ScratchError),
    #[error("cannot run rocprofv3: {}", text::cause(.0))]
    Start(io::Error),
    /// With the last line that it printed.
    #[error("rocprofv3 failed ({}): {}", .0, text::escape(.1))]
    Failed(ExitStatus, Vec<u8>),
    #[error("cannot read what rocprofv3 wrote: {0}")]
    Unreadable(Box<dyn std::error::Error + Send + Sync>),
}

pub fn run(tape: &Path, job: &Job) -> Result<Pass, Error> {
    let folder = job.options.new_scratch()?;
    let (out, own) = (folder.path().join("out"), folder.path().join("pass"));
    let edits = postcard::to_stdvec(&job.options.edits)
        .map_err(|error| Error::Start(io::Error::other(error)))?;
    fs::write(&own, edits).map_err(Error::Start)?;
    let mut command = Command::new(program().ok_or(Error::Start(io::ErrorKind::NotFound.into()))?);
    if job.counters[0].name == THREAD_TRACE {
        // Without a range, it traces only the first launch of each kernel.
        command.args(["--att", "--kernel-trace", "--kernel-iteration-range", "[1-65535]"]);
        for (name, value) in &job.options.trace_parameters {
            let Some((_, option)) = TRACE_OPTIONS.iter().find(|it| it.0 == name) else { continue };
            command.arg(option).arg(if name == "compute_unit" {
                value.to_string()
            } else {
                format!("{value:#x}")
            });
        }
    } else {
        command.arg("--pmc").args(job.counters.iter().map(|it| &it.name[PREFIX.len()..]));
    }
    command.args(["--output-format", "csv", "-d"]).arg(&out).arg("--");
    command.arg(&job.options.gputape).args(["profile", "--watched-pass"]).arg(&own);
    command.args(job.options.device.iter().map(|device| format!("--device={device}")));
    let ran = command.arg("--").arg(tape).stdin(Stdio::null()).output();
    let ran = ran.map_err(Error::Start)?;
    let pass = fs::read(own).ok().and_then(|bytes| postcard::from_bytes::<Pass>(&bytes).ok());
    let mut pass = pass.filter(|_| ran.status.success()).ok_or_else(|| {
        let said = ran.stderr.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
        Error::Failed(ran.status, said.unwrap_or_default().into())
    })?;
    let mut seen = Seen::new();
    read_folder(&out, &mut seen).map_err(Error::Unreadable)?;

    // The runtime's own copies and fills are kernels too, so launch n of a kernel is matched to its dispatch n.
    let mut by_kernel = BTreeMap::<&str, Vec<_>>::new();
    for (kernel, values) in seen.values() {
        by_kernel.entry(kernel.strip_suffix(".kd").unwrap_or(kernel)).or_default().push(values);
    }
    let mut launched = BTreeMap::<String, usize>::new();
    pass.dispatches.iter().for_each(|it| *launched.entry(it.kernel.clone()).or_default() += 1);
    by_kernel.retain(|kernel, dispatches| launched.get(*kernel) == Some(&dispatches.len()));
    for dispatch in pass.dispatches.iter_mut().rev() {
        let values = by_kernel.get_mut(&*dispatch.kernel).and_then(Vec::pop);
        let why = match values {
            Some(_) => "rocprofv3 gave no value for it",
            None => "rocprofv3 did not list each launch of this kernel",
        };
        for Counter { name, .. } in job.counters {
            let value = values.and_then(|values| values.get(name)).cloned();
            dispatch
                .readings
                .push(Reading::new(name, value.unwrap_or(Value::Unavailable(why.into()))));
        }
    }
    Ok(pass)
}

/// Its versions differ in the folders that they make, and in how their files' names start.
fn read_folder(
    folder: &Path,
    seen: &mut Seen,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let trace = || {
            let (engine, dispatch) =
                name.strip_suffix(".att")?.rsplit_once("shader_engine_")?.1.split_once('_')?;
            Some((engine.parse().ok()?, dispatch.parse().ok()?))
        };
        if path.is_dir() {
            read_folder(&path, seen)?;
        } else if name.ends_with("counter_collection.csv") || name.ends_with("kernel_trace.csv") {
            for row in csv::Reader::from_path(&path)?.deserialize::<BTreeMap<String, String>>() {
                let row = row?;
                let column = |name| row.get(name).ok_or(format!("there is no column {name}"));
                let (kernel, values) = seen.entry(column("Dispatch_Id")?.parse()?).or_default();
                kernel.clone_from(column("Kernel_Name")?);
                let Some(counter) = row.get("Counter_Name") else { continue };
                // A counter with several instances has a row for each.
                let total =
                    values.entry(format!("{PREFIX}{counter}")).or_insert(Value::Number(0.0));
                *total = Value::Number(
                    total.number().unwrap_or(0.0) + column("Counter_Value")?.parse::<f64>()?,
                );
            }
        } else if let Some((engine, dispatch)) = trace() {
            let blobs = seen.entry(dispatch).or_default().1.entry(THREAD_TRACE.into());
            if let Value::Trace(blobs) = blobs.or_insert(Value::Trace(Vec::new())) {
                blobs.push((engine, fs::read(&path)?));
            }
        }
    }
    Ok(())
}
