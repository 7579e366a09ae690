//! Runs a tape's OpenCL work in its plain form: for a loop, for new inputs, or with an edited kernel.

use std::rc::Rc;

use anyhow::Result;
use gputape_backend_opencl::replay::Refusal;
use gputape_backend_opencl::script::runner::{Runner, Setup};
use gputape_backend_opencl::script::{self, Script, lower, play};
use gputape_tape::{Tape, text};

use super::supervisor::{self, Reporter};
use super::verdict::{DIFFERS, Spread, warm};
use super::{Request, Verdict, opencl};
use crate::ports::Ports;
use crate::terminal;

pub fn run(tape: &Rc<Tape>, request: &Request) -> Result<Verdict> {
    let pid = std::process::id();
    let work = |reporter: &mut Reporter| {
        play(tape, request, pid, reporter).unwrap_or_else(|cause| Verdict::refused(tape, cause))
    };
    let verdict = match supervisor::run(request, &tape.schema, work)? {
        Ok(verdict) => verdict,
        Err(stopped) => return Ok(Verdict::stopped(&stopped, request.paint)),
    };
    if verdict.status != DIFFERS || !request.edits.is_empty() {
        return Ok(verdict);
    }
    // Only a replay of the program's own calls looks from a second process, and so has the last word.
    let mut faithful = opencl::run(tape, request)?;
    if faithful.status != 0 || faithful.json["checks"]["unstable"] == 0 {
        return Ok(verdict);
    }
    if let Some(times) = verdict.text.lines().next().filter(|_| request.runs.is_some()) {
        faithful.text = format!("{times}\n{}", faithful.text);
        for key in ["runs", "run_time"] {
            faithful.json[key] = verdict.json[key].clone();
        }
    }
    Ok(faithful)
}

/// Opens the device for a script, and says which it is.
pub fn open(script: Script, request: &Request, profiling: bool) -> Result<Runner, script::Error> {
    let runner = Runner::new(
        script.into(),
        Setup { device: request.device, scratch: request.scratch, profiling },
    )?;
    terminal::remark(format_args!(
        "replaying on device {}, {}",
        runner.device.index,
        runner.device.title()
    ));
    Ok(runner)
}

fn play(
    tape: &Rc<Tape>,
    request: &Request,
    pid: u32,
    reporter: &mut Reporter,
) -> Result<Verdict, String> {
    if request.tolerance.is_some() && !tape.facts.keeps_results() {
        return Err(Refusal::NoResultsKept.to_string());
    }
    let mut script = lower::lower(tape).map_err(|error| error.to_string())?;
    let original = (!request.edits.is_empty()).then(|| Rc::new(script.clone()));
    script.edit(request.edits).map_err(|error| error.to_string())?;
    let ports = Ports::of_script(&script);
    let inputs = request.read_inputs(&ports)?;
    let files = request.output_files(&ports, pid)?;
    let outputs: Vec<_> = request.outputs.iter().map(|output| output.index).collect();
    let options = play::Options {
        runs: request.runs.unwrap_or(1),
        tolerance: request.tolerance,
        inputs: &inputs,
        outputs: &outputs,
        original,
    };
    let played = open(script, request, false).and_then(|runner| {
        let script = runner.script.clone();
        play::play(runner, &options, &mut reporter.follow(&script))
    });
    let played = played.map_err(|error| error.to_string())?;
    files.iter().zip(&played.outputs).try_for_each(|(file, bytes)| file.write(bytes))?;

    let mut verdict = opencl::conclude(tape, &played.report, request.paint);
    if let Some(spread) = request.runs.and(Spread::of(warm(&played.times).iter().copied())) {
        (verdict.json["runs"], verdict.json["run_time"]) = (options.runs.into(), spread.to_json());
        verdict.text =
            format!("{}: {spread} per run\n{}", text::count(options.runs, "run"), verdict.text);
    }
    Ok(verdict)
}
