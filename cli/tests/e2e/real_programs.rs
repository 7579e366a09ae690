//! Programs that nobody here wrote print the same results when recorded, and replay.

use crate::harness::{Lab, Outcome, Run, TAPE, assert_contains, number, settings};
use crate::model::ways::{MODEL, Way, assert_right, ports};
use std::fs;
use std::process::Command;
use std::time::Duration;

/// For a program whose kernels take PoCL far longer to optimise than to run.
fn unoptimised() -> Lab {
    let mut lab = Lab::new();
    lab.set("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable");
    lab
}

fn installed(lab: &Lab, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = lab.command(settings::installed(words.next().unwrap()));
    command.args(words);
    command
}

/// Runs a script with caches of its own.
fn python(lab: &Lab, script: &str) -> Command {
    let mut command = lab.command(settings::tool("venv/bin/python"));
    command.arg("-B").arg(settings::programs().join("python").join(script));
    command.env("XDG_CACHE_HOME", lab.path("cache"));
    command
}

/// For a program that also prints timings: the lines with `marker` are the results.
#[track_caller]
fn record_with_same_lines(lab: &Lab, program: &mut Command, marker: &str) {
    let results = |run: Outcome| -> Vec<_> {
        run.stdout.lines().filter(|line| line.contains(marker)).map(String::from).collect()
    };
    let bare = results(program.run().ok());
    assert!(!bare.is_empty(), "the program did not print {marker:?}");
    assert_eq!(results(lab.record(&[], program).run().ok()), bare);
}

#[track_caller]
fn assert_replays_whole(lab: &Lab, launches: u64) {
    lab.keep_tape();
    lab.assert_complete(launches);
    lab.assert_replays(launches);
    lab.assert_trims(launches);
    lab.assert_exports(None);
}

/// For a program that reads nothing back.
#[track_caller]
fn assert_replays_unchecked(lab: &Lab, launches: u64) {
    lab.keep_tape();
    lab.assert_complete(launches);
    let report = lab.replay(&["--json"]).run().exits(3).json();
    assert_eq!(report["launches"], launches, "{report}");
    assert_contains(report["reason"].as_str().unwrap(), &["nothing was checked"]);
}

/// For a program whose launches depend on its version.
#[track_caller]
fn assert_replays_at_least(lab: &Lab, least: u64) {
    let launches = lab.calls(&["--name", "clEnqueueNDRangeKernel"]).len() as u64;
    assert!(launches >= least, "only {launches} launches");
    assert_replays_whole(lab, launches);
}

fn count(lab: &Lab, function: &str) -> usize {
    lab.calls(&["--name", function]).len()
}

#[test]
fn clinfo() {
    let mut lab = Lab::new();
    // Otherwise PoCL's memory size follows what is free at the moment.
    lab.set("POCL_MEMORY_LIMIT", "1");
    record_with_same_lines(&lab, &mut installed(&lab, "clinfo"), "");
    assert!(number(&lab.info()["calls"]) > 100);
    assert_replays_unchecked(&lab, 0);
}

#[test]
fn clpeak() {
    let lab = unoptimised();
    record_with_same_lines(&lab, &mut installed(&lab, "clpeak --kernel-latency"), "Device:");
    assert_replays_unchecked(&lab, 20_002);
    lab.assert_trims(20_002);
    lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().ok();
    assert!(lab.path("c/launches-40.c").exists(), "a long tape is split");
}

#[test]
fn clblast() {
    let lab = unoptimised();
    record_with_same_lines(&lab, &mut installed(&lab, "clblast_test_xaxpy -q"), "test(s)");
    assert_replays_whole(&lab, 144);
}

#[test]
fn clfft() {
    let lab = Lab::new();
    record_with_same_lines(&lab, &mut installed(&lab, "clFFT-client -c -x 1024 -p 1"), "PASS");
    assert_replays_whole(&lab, 1);
}

#[test]
fn ffmpeg() {
    let lab = Lab::new();
    let line = "ffmpeg -init_hw_device opencl=o:0.0 -filter_hw_device o -f lavfi -i testsrc=s=320x240:d=0.2
                -vf format=yuv420p,hwupload,unsharp_opencl,hwdownload,format=yuv420p -f md5 -";
    assert_contains(&lab.record_faithfully(&mut installed(&lab, line)).stdout, &["MD5="]);
    assert_replays_whole(&lab, 15);
}

#[test]
fn pyopencl() {
    let lab = Lab::new();
    lab.record_faithfully(&mut python(&lab, "with_pyopencl.py"));
    assert_replays_at_least(&lab, 3);
}

#[test]
fn tinygrad() {
    let lab = Lab::new();
    lab.record_faithfully(python(&lab, "with_tinygrad.py").env("DEV", "CL"));
    assert!(count(&lab, "clCreateProgramWithBinary") > 0);
    assert_replays_at_least(&lab, 2);
}

#[test]
fn opencv_with_a_cold_cache_and_a_warm_one() {
    let lab = Lab::new();
    let mut program = python(&lab, "with_opencv.py");
    program.env("OPENCV_OPENCL_DEVICE", ":CPU:");
    let bare = program.env("OPENCV_OPENCL_CACHE_DIR", lab.path("bare-cache")).run().ok();
    program.env("OPENCV_OPENCL_CACHE_DIR", lab.path("cache"));
    for loader in ["clCreateProgramWithSource", "clCreateProgramWithBinary"] {
        assert_eq!(lab.record(&["--keep-caches"], &program).run().ok().stdout, bare.stdout);
        assert!(count(&lab, loader) >= 2, "OpenCV did not use {loader}");
        assert_replays_at_least(&lab, 2);
    }
}

/// It is not run bare as well: the password is known.
#[test]
fn hashcat() {
    let lab = unoptimised();
    let hash = "900150983cd24fb0d6963f7d28e17f72";
    let mut program = installed(&lab, "hashcat -m0 -a3 -D1 -O --force --potfile-disable");
    program.args([hash, "?l?l?l"]).env("HOME", lab.path("")).env("XDG_DATA_HOME", lab.path("data"));
    program.env("XDG_CACHE_HOME", lab.path("cache"));
    let long = Duration::from_secs(900);
    let recorded = lab.record(&[], &program).start().allowing(long).finish().ok();
    assert_contains(&recorded.stdout, &[&format!("{hash}:abc")]);
    // It times its kernels to choose their sizes, so the count varies with the machine's load.
    let launches = count(&lab, "clEnqueueNDRangeKernel") as u64;
    assert!(launches >= 10, "only {launches} launches");
    lab.keep_tape();
    lab.assert_complete(launches);
    let report = lab.replay(&["--json"]).start().allowing(long).finish().ok().json();
    assert_eq!(report["launches"], launches, "{report}");
    assert!(number(&report["checks"]["match"]) > 0, "{report}");
}

/// A model of one of `networks.py` gives that program's own results on other frames, whichever way it is run.
#[track_caller]
fn assert_models(network: &str, output: &str) {
    let lab = Lab::new();
    let program = |arguments: &str| {
        let mut command = python(&lab, "networks.py");
        command.arg(network).args(arguments.split(' '));
        command.env("DEV", "CL").env("OPENCV_OPENCL_DEVICE", ":CPU:");
        command
    };
    lab.record(&[], &program("1 4 old.npz")).run().ok();
    program("2 6 new.npz").run().ok();
    assert_contains(&lab.gputape(&["model", TAPE, "-o", MODEL]).run().ok().stdout, &[output]);
    let unpack =
        "import numpy\nfor name, array in numpy.load('new.npz').items(): array.tofile(name)";
    lab.command(settings::tool("venv/bin/python")).args(["-c", unpack]).run().ok();
    assert_eq!(ports(&lab, "inputs").len(), 1);
    assert_right(&lab, 6, &Way::ALL);
}

#[test]
fn a_model_of_a_recurrent_cell_under_tinygrads_jit() {
    assert_models("cell-jit", "out0  float32[8]");
}

#[test]
fn a_model_of_a_recurrent_cell_whose_state_passes_through_numpy() {
    assert_models("cell-host", "out0  float32[8]");
}

#[test]
#[ignore = "it takes minutes, and needs the weights that RESNET_WEIGHTS names"]
fn models_of_larger_programs() {
    for network in ["cell", "cell-host-jit"] {
        assert_models(network, "out0  float32[8]");
    }
    assert_models("gru-jit", "out0  float32[16]");
    assert_models("camera", "out0  float32[19200]");
    for network in ["resnet", "resnet-jit"] {
        assert_models(network, "out0  float32[1000]");
    }
}

#[test]
fn a_model_of_an_ffmpeg_filter() {
    let (lab, mut dice) = (Lab::new(), fastrand::Rng::with_seed(1));
    let planes = [64 * 48, 32 * 24, 32 * 24];
    let mut ffmpeg = installed(
        &lab,
        "ffmpeg -y -init_hw_device opencl=o:0.0 -filter_hw_device o -f rawvideo -pix_fmt yuv420p -s 64x48 -i in
         -vf hwupload,unsharp_opencl,hwdownload,format=yuv420p -f rawvideo out",
    );
    let mut shoot = |frames: usize| {
        let noise = (0..frames * planes.iter().sum::<usize>()).map(|_| dice.u8(..));
        fs::write(lab.path("in"), Vec::from_iter(noise)).unwrap();
    };
    shoot(4);
    lab.record(&[], &ffmpeg).run().ok();
    shoot(6);
    ffmpeg.run().ok();
    assert_contains(
        &lab.gputape(&["model", TAPE, "-o", MODEL]).run().ok().stdout,
        &["out2  uint8[24, 32]"],
    );
    for (side, plane) in ["in", "out"].into_iter().flat_map(|side| (0..3).map(move |it| (side, it)))
    {
        let (video, start) = (fs::read(lab.path(side)).unwrap(), planes[..plane].iter().sum());
        let frames = video.chunks(planes.iter().sum()).flat_map(|it| &it[start..][..planes[plane]]);
        fs::write(lab.path(format!("{side}{plane}")), Vec::from_iter(frames.copied())).unwrap();
    }
    assert_right(&lab, 6, &Way::ALL);
}
