//! IGT's traces, its replayer, and `--nop`.

use super::rig::{self, HASWELL, Rig, SKYLAKE};
use crate::harness::{Run, Skip, TAPE, assert_contains, line_with, list, number};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

const BATCH_FIRST: u64 = 1 << 18;
const FENCE_ARRAY: u64 = 1 << 19;

/// A trace that creates object 1, and submits it with object 2 to context 7, which it never creates.
fn incomplete_trace() -> Vec<u8> {
    let (long, word) = (u64::to_le_bytes, u32::to_le_bytes);
    let header = [word(0xdeadbeef), word(1)].concat();
    let create = [&[0][..], &word(1), &long(4096)].concat();
    let submit = [&[4][..], &word(2), &long(BATCH_FIRST | FENCE_ARRAY), &word(7)].concat();
    let first = [&word(1)[..], &word(0), &[0; 40]].concat();
    let second = [&word(2)[..], &word(1), &[0; 40]].concat();
    let relocation = [&word(1)[..], &word(0), &long(20_000), &long(0), &word(2), &word(0)].concat();
    let wait = [&[5][..], &word(2)].concat();
    [header, create, submit, first, second, relocation, wait].concat()
}

fn with_trace(bytes: &[u8]) -> Rig {
    let rig = Rig::new(SKYLAKE);
    fs::write(rig.lab.path(TAPE), bytes).unwrap();
    rig
}

/// Exports the tape, runs that in IGT's replayer, and returns what the export said.
#[track_caller]
fn assert_igt_runs_the_export(rig: &Rig) -> String {
    // As root, IGT changes settings of the kernel. So it runs as nobody, from a folder open to all.
    let folder = tempfile::tempdir().unwrap();
    let [trace, simulator, log] =
        ["trace", "simulator.so", "log"].map(|name| folder.path().join(name));
    let export = ["export", TAPE, "--to", "igt", "-o", trace.to_str().unwrap()];
    let exported = rig.lab.gputape(&export).run().ok();
    fs::copy(rig::simulator(), &simulator).unwrap();
    fs::write(&log, "").unwrap();
    for (path, mode) in
        [(folder.path(), 0o755), (&trace, 0o644), (&simulator, 0o644), (&log, 0o666)]
    {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
    let (root, variables) = rig::intel();
    let (_, libraries) = variables.iter().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap();
    let is_root = trace.metadata().unwrap().uid() == 0;
    let mut replayer = rig.lab.command(if is_root { "setpriv" } else { "env" });
    replayer
        .args(if is_root { &["--reuid=65534", "--regid=65534", "--clear-groups"][..] } else { &[] })
        .args(["usr/libexec/igt-gpu-tools/benchmarks/gem_exec_trace", "-n", "-1"])
        .arg(&trace)
        .env("LD_LIBRARY_PATH", Path::new(libraries).strip_prefix(&root).unwrap())
        .env("LD_PRELOAD", simulator)
        .env("SIM_I915_LOG", &log)
        .env_remove("TMPDIR")
        .current_dir(root);
    let said = replayer.run().ok().stdout;
    assert!(said.trim().rsplit(": ").next().unwrap().parse::<f64>().is_ok(), "{said}");
    let submitted = fs::read_to_string(log).unwrap().matches(r#""batch":"05000000""#).count();
    assert_eq!(rig.lab.info()["submissions"], submitted);
    exported.stderr
}

#[test]
fn igt_runs_an_export_of_iris() {
    needs_simulator!();
    assert_contains(
        &assert_igt_runs_the_export(&Rig::with_tape("gl")),
        &["cannot hold", "contents", "fences"],
    );
}

#[test]
fn igt_runs_an_export_of_relocations_sharing_and_engine_maps() {
    needs_simulator!();
    assert_igt_runs_the_export(&Rig::with_tape(
        "cases relocations contexts fences timelines prime forks",
    ));
}

#[test]
fn what_a_trace_lacks_is_inferred() {
    needs_simulator!();
    let rig = with_trace(&incomplete_trace());
    let info = rig.lab.gputape(&["info", TAPE]).run().ok();
    assert_contains(&info.stderr, &["inferred 1 object and 1 context"]);
    line_with(&info.stdout, &["2 objects of 24.0 KiB"]);
    assert_igt_runs_the_export(&rig);
}

#[test]
fn a_damaged_trace_is_read_up_to_the_damage() {
    let whole = incomplete_trace();
    let mut huge_count = whole.clone();
    huge_count[22..26].fill(0xff);
    let unknown_type = [&whole[..21], &[9]].concat();
    for damaged in [&whole[..23], &whole[..100], &huge_count, &unknown_type] {
        let rig = with_trace(damaged);
        let info = rig.lab.gputape(&["info", TAPE, "--json"]).run().ok().json();
        assert_eq!((&info["complete"], &info["calls"]), (&false.into(), &1.into()), "{info}");
    }
    let dump = |bytes: &[u8]| with_trace(bytes).lab.gputape(&["dump", TAPE]).run();
    dump(&[&whole[..4], &[2, 0, 0, 0]].concat()).refuses(2, &["version 2"]);
    dump(&whole[..6]).refuses(2, &["header"]);
}

#[test]
fn nop_submits_its_own_batch_under_batch_first() {
    needs_simulator!();
    let rig = Rig::with_tape("cases batch_first");
    let said = rig.replay("", &["--nop", "-n", "-1"]).run().ok().stdout;
    assert!(said.strip_prefix("run.tape: ").unwrap().trim().parse::<f64>().is_ok(), "{said}");
    let log = rig.log("replayed");
    assert_eq!(log.iter().map(|line| &line["batch"]).collect::<Vec<_>>(), ["05000000"; 2]);
    assert_eq!(list(&log[0]["objects"]).len(), 3);
}

#[test]
fn nop_runs_on_another_generation() {
    needs_simulator!();
    let rig = Rig::with_tape("gl");
    rig.replay("", &["--nop", "-n", "-1"]).env("SIM_I915_ID", HASWELL).run().ok();
    assert_eq!(rig.log("replayed").len(), rig.log("recorded").len());
}

#[test]
fn nop_takes_a_size_a_jitter_or_a_duration() {
    needs_simulator!();
    let rig = Rig::with_tape("cases large");
    let lengths = |options: &[&str]| {
        rig.replay("", &[&["--nop"], options].concat()).run().ok();
        let log = rig.log("replayed");
        let len = |line: &serde_json::Value| 4 * line["batch"].as_str().unwrap().split(' ').count();
        let all = log[log.len() - 20..].iter().map(len);
        (all.clone().min().unwrap(), all.max().unwrap())
    };
    assert_eq!(lengths(&["-n", "8000", "-r", "-1"]), (8192, 8192));
    let (least, most) = lengths(&["-n", "0x4000", "-r", "4096"]);
    assert!(12288 < least && least < most && most <= 20480, "{least} to {most}");

    let size = |duration| {
        let mut replay = rig.replay("", &["--nop", "--json", "-d", duration]);
        number(&replay.env_remove("SIM_I915_LOG").run().ok().json()["batch_bytes"])
    };
    assert!(size("1") < size("20000"));
}

#[test]
fn nop_runs_files_side_by_side() {
    let rig = Rig::with_tape("cases relocations");
    fs::write(rig.lab.path("trace"), incomplete_trace()).unwrap();
    let said = rig.replay("", &["trace", "missing", "--nop", "-n", "-1"]).run().exits(2).stdout;
    let lines: Vec<_> = said.lines().map(|line| line.split_once(": ").unwrap()).collect();
    let ran: Vec<_> =
        lines.iter().map(|(file, time)| (*file, time.parse::<f64>().is_ok())).collect();
    assert_eq!(ran, [(TAPE, true), ("trace", true), ("missing", false)]);
}

#[test]
fn nop_runs_the_traces_of_igts_own_tracer() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/igt");
    if !folder.is_dir() {
        return Skip::OutsideFiles
            .because("there is no ../shared/data/igt, which is not part of the project");
    }
    for (name, gpu, submissions) in [
        ("crocus-haswell", HASWELL, 12),
        ("iris-skylake", SKYLAKE, 12),
        ("header-only", SKYLAKE, 0),
    ] {
        let rig = Rig::new(gpu);
        fs::copy(folder.join(format!("{name}.trace")), rig.lab.path(TAPE)).unwrap();
        let report = rig.replay("", &["--nop", "-n", "-1", "--json"]).run().ok().json();
        assert_eq!(report["submissions"], submissions);
    }
}
