//! A network in tinygrad, and its model from the command, from C and from Python.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, cmd};

use super::measure::{Rig, Sample};
use super::table::{MIB, Way, compare, ratio, target};
use crate::dist::MODEL_LIBRARY;
use crate::kgsl::{self, NETWORKS};
use crate::test::Part;
use crate::{programs, setup};

/// `python` has tinygrad and our package, and `weights` are ResNet-18's. Each is installed if it is not given.
pub fn run(rig: &Rig, python: Option<&Path>, weights: Option<&Path>) -> Result<()> {
    let (sh, [gru, resnet]) = (rig.sh, ["model: a GRU", "model: ResNet-18"]);
    if !rig.wants(gru) && !rig.wants(resnet) {
        return Ok(());
    }
    let mut variables = vec![sh.push_env("DEV", "CL")];
    let python = &match python {
        Some(python) => python.to_owned(),
        None => {
            let python = setup::for_parts(sh, &[Part::Real])?.path("venv/bin/python");
            let site = rig.scratch.join("site-packages");
            cmd!(sh, "{python} -m pip install -q --no-deps --target {site} ./python").run()?;
            variables.push(sh.push_env("PYTHONPATH", site));
            python
        }
    };
    if rig.wants(gru) {
        let network = Network::record(rig, python, gru, "gru-jit")?;
        network.first_answer()?;
        network.each_frame(20_000, 1000)?;
        network.long_run()?;
    }
    if rig.wants(resnet) {
        let weights = weights.map_or_else(|| setup::resnet_weights(sh), |it| Ok(it.into()))?;
        let _weights = sh.push_env("RESNET_WEIGHTS", weights);
        let network = Network::record(rig, python, resnet, "resnet-jit")?;
        network.first_answer()?;
        let frames = if rig.is_gpu { 1000 } else { 10 };
        network.each_frame(frames, frames)?;
    }
    Ok(())
}

/// The simulator runs no shaders while it is timed, so the figures are the CPU's share alone.
pub fn on_kgsl(rig: &Rig, weights: Option<&Path>) -> Result<()> {
    let sh = rig.sh;
    for (title, name) in
        [("kgsl model: a GRU", "gru-jit"), ("kgsl model: ResNet-18 at 64x64", "resnet-jit")]
    {
        if !rig.wants(title) {
            continue;
        }
        let mut variables =
            vec![sh.push_env("DEV", kgsl::TINYGRAD_DEVICE), sh.push_env("RESNET_SIDE", "64")];
        if name == "resnet-jit" {
            let weights = weights.map_or_else(|| setup::resnet_weights(sh), |it| Ok(it.into()))?;
            variables.push(sh.push_env("RESNET_WEIGHTS", weights));
        }
        let python = &setup::tinygrad(sh)?;
        variables.extend(kgsl::simulate(sh, "kgsl", &[])?);
        let network = Network::record(rig, python, title, name)?;
        variables.extend([
            sh.push_env("KGSL_SIM_SHADERS", "0"),
            sh.push_env("KGSL_SIM_LATENCY_US", "0"),
        ]);
        let ways = vec![
            Way::new("JIT", 2000, |count| rig.bare(network.tinygrad(count))),
            Way::new("C", 2000, |count| network.in_c(count)),
        ];
        let all = compare(&format!("{title}, each further frame"), rig.runs, ways)?;
        let cpu = |name| all.get(name).map_or(f64::NAN, |sample| sample.cpu_ns);
        target("CPU, with the simulator's, over the JIT's", cpu("C") / cpu("JIT"), 0.1);
        target("allocations after the first frame", network.in_c(100)?.calls as f64, 0.0);
    }
    Ok(())
}

struct Network<'a> {
    rig: &'a Rig<'a>,
    python: &'a Path,
    title: &'a str,
    /// As `networks.py` knows it.
    name: &'a str,
    model: PathBuf,
    /// `bench_model.c` with the library.
    from_c: PathBuf,
}

impl<'a> Network<'a> {
    fn record(rig: &'a Rig, python: &'a Path, title: &'a str, name: &'a str) -> Result<Self> {
        let Rig { sh, gputape, scratch, .. } = *rig;
        let [tape, model, frames] =
            ["tape", "model", "npz"].map(|it| scratch.join(name).with_extension(it));
        rig.bare(cmd!(
            sh,
            "{gputape} record -o {tape} -- {python} {NETWORKS} {name} 1 4 {frames}"
        ))?;
        rig.bare(cmd!(sh, "{gputape} model {tape} -o {model}"))?;
        // It is beside the binary in `dist`, and under that in a build.
        let folders = ["", "deps"].map(|folder| gputape.with_file_name(folder));
        let folder = folders.iter().find(|folder| folder.join(MODEL_LIBRARY).exists());
        let folder =
            folder.with_context(|| format!("no {MODEL_LIBRARY} is beside gputape"))?.display();
        let flags = [
            "-Irun/c/include",
            &format!("-L{folder}"),
            &format!("-Wl,-rpath,{folder}"),
            "-lgputape_model",
        ];
        Ok(Network { rig, python, title, name, model, from_c: build(rig, "from-c", &flags)? })
    }

    fn tinygrad(&self, frames: u64) -> Cmd<'a> {
        let Network { python, name, .. } = *self;
        cmd!(self.rig.sh, "{python} {NETWORKS} {name} 2").arg(frames.to_string())
    }

    fn in_c(&self, frames: u64) -> Result<Sample> {
        let Network { rig, from_c, model, .. } = self;
        rig.bare(cmd!(rig.sh, "{from_c} {model}").arg(frames.to_string()))
    }

    fn in_python(&self, frames: u64) -> Cmd<'a> {
        let Network { rig, python, model, .. } = self;
        cmd!(rig.sh, "{python} xtask/programs/bench_model.py {model}").arg(frames.to_string())
    }

    fn first_answer(&self) -> Result<()> {
        let (Network { rig, model, python, .. }, &Rig { sh, gputape, program, .. }) =
            (self, self.rig);
        let [theirs, ours] = &["theirs.npz", "ours.npz"].map(|name| rig.scratch.join(name));
        let ways = vec![
            Way::new("tinygrad", 1, |_| rig.bare(self.tinygrad(1).arg(theirs))),
            Way::new("run", 1, |_| {
                rig.bare(cmd!(sh, "{gputape} run {model} --input {theirs} --output {ours}"))
            }),
            Way::new("a context", 1, |_| rig.bare(cmd!(sh, "{program} context"))),
        ];
        let all =
            compare(&format!("{}, start-up and the first answer", self.title), rig.runs, ways)?;
        let check = "import numpy, sys; a, b = (numpy.load(it)['out0'].tobytes() for it in sys.argv[1:]); print(a == b)";
        ensure!(
            cmd!(sh, "{python} -c {check} {theirs} {ours}").read()? == "True",
            "the answers differ"
        );
        target("time, over tinygrad's", all.wall("run") / all.wall("tinygrad"), 0.05);
        ratio(
            "the same for a program that only makes a context",
            all.wall("a context") / all.wall("tinygrad"),
        );
        Ok(())
    }

    fn each_frame(&self, frames: u64, jit_frames: u64) -> Result<()> {
        let (Network { rig, model, .. }, &Rig { sh, gputape, .. }) = (self, self.rig);
        let folder = &rig.scratch.join(self.name);
        rig.bare(cmd!(sh, "{gputape} export {model} --to c -o {folder}"))?;
        let [include, code] =
            [format!("-I{}", folder.display()), format!("{}/model.c", folder.display())];
        let calls = &build(rig, "calls", &["-DEXPORTED", &include, &code, "-lOpenCL"])?;
        let ways = vec![
            Way::new("JIT", jit_frames, |count| rig.bare(self.tinygrad(count))),
            Way::new("calls", frames, |count| {
                rig.bare(cmd!(sh, "{calls} {folder}").arg(count.to_string()))
            }),
            Way::new("C", frames, |count| self.in_c(count)),
            Way::new("Python", frames, |count| rig.bare(self.in_python(count))),
        ];
        let all = compare(&format!("{}, each further frame", self.title), rig.runs, ways)?;
        let cpu = |name| all.get(name).map_or(f64::NAN, |sample| sample.cpu_ns);
        match rig.is_gpu {
            true => target("CPU, over the JIT's", cpu("C") / cpu("JIT"), 0.1),
            false => ratio("CPU, with the kernels', over the JIT's", cpu("C") / cpu("JIT")),
        }
        target(
            "time, over that of the OpenCL calls alone",
            all.wall("C") / all.wall("calls"),
            1.03,
        );
        let profile: Value =
            serde_json::from_str(&rig.output(cmd!(sh, "{gputape} profile {model} --json"))?.1)?;
        let launches = profile["launches"].as_array().context("the profile has no launches")?;
        let in_kernels: f64 = launches.iter().filter_map(|launch| launch["time_ns"].as_f64()).sum();
        ratio("µs in its kernels, by the device's clock", in_kernels / 1e3);
        target("allocations after the first frame", self.in_c(jit_frames)?.calls as f64, 0.0);
        // A long frame varies by far more than that.
        if all.wall("C") < 1e6 {
            let added = rig.bare(self.in_python(frames).arg("added"))?;
            target("µs that Python adds", added.wall_ns / 1e3, 10.0);
        }
        Ok(())
    }

    fn long_run(&self) -> Result<()> {
        println!("\n{}, 100,000 frames", self.title);
        let growth = |peak: &dyn Fn(u64) -> Result<Sample>| {
            anyhow::Ok((peak(100_000)?.peak_bytes - peak(1000)?.peak_bytes) / MIB)
        };
        target("MiB more than after 1,000, from C", growth(&|count| self.in_c(count))?, 1.0);
        let in_python = |count| self.rig.bare(self.in_python(count));
        target("the same from Python", growth(&in_python)?, 1.0);
        Ok(())
    }
}

fn build(rig: &Rig, name: &str, flags: &[&str]) -> Result<PathBuf> {
    let arguments = [&["xtask/programs/bench_model.c"], flags].concat();
    programs::compile(rig.sh, &arguments, rig.scratch.join(name), "the benchmark", &["gcc"])
}
