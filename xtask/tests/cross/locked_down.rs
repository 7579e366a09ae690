//! The aarch64 builds under QEMU, where little can be taken for granted.

use std::process::Command;

use crate::rig::*;

fn gputape(rig: &Rig, triple: &str, line: &str) -> Command {
    let mut command = rig.command(built(&format!("dist/{triple}/gputape")));
    command.args(line.split(' '));
    command
}

/// `timeout` is an x86-64 program, so the simulator is named only after it.
fn with_simulator(rig: &Rig, triple: &str, line: &str) -> Command {
    let mut command = rig.sh(&format!("LD_PRELOAD=./libgputape_sim_kgsl.so exec \"$1\" {line}"));
    command.arg(built(&format!("dist/{triple}/gputape")));
    command
}

#[test]
fn both_linux_builds_record_and_replay_with_each_page_size() {
    let rig = Rig::new();
    rig.kgsl_client();
    for (triple, page) in [(STATIC, "16384"), (STATIC, "65536"), (GNU, "4096")] {
        let run = |line| {
            // QEMU 7 refuses system calls on the rest of the loader's last large page. A long value
            // makes the loader allocate elsewhere.
            let filler = "x".repeat(65536);
            with_simulator(&rig, triple, line)
                .env("GLIBC_TUNABLES", filler)
                .env("QEMU_PAGESIZE", page)
                .env("KGSL_SIM", "1")
                .ok()
        };
        run("record -o run.tape -- ./client");
        let report = run("replay run.tape --json").json();
        assert!(
            report["submissions"] == 12 && report["checks"]["match"].as_u64() > Some(0),
            "{report}"
        );
    }
}

#[test]
fn the_static_build_runs_a_kgsl_model_as_tinygrad_did() {
    let rig = Rig::new();
    let file = |end: &str| source(&format!("cli/tests/tapes/format-1-kgsl.{end}"));
    let mut run = gputape(&rig, STATIC, "run --output out0 --input");
    run.args([file("in0"), file("model")]).env("KGSL_SIM", "1").ok();
    assert_eq!(std::fs::read(rig.path("out0")).unwrap(), std::fs::read(file("out0")).unwrap());
}

#[test]
fn the_stand_alone_replayer_is_small_and_gives_tinygrads_answers() {
    let rig = Rig::new();
    let file = |end: &str| source(&format!("cli/tests/tapes/format-1-kgsl.{end}"));
    rig.gputape("export --to c -o net").arg(file("model")).ok();
    rig.sh("make -C net alone CC=aarch64-linux-gnu-gcc").ok();
    assert!(std::fs::metadata(rig.path("net/alone")).unwrap().len() < 50_000);
    rig.compile("cli/tests/programs/kgsl/lodger.c", "lodger").ok();
    let simulator = built(&format!("{GNU}/quick/libgputape_sim_kgsl.so"));
    let script = r#"LD_PRELOAD=$1 ./lodger net/alone < "$2" > out0 && cmp out0 "$3""#;
    rig.sh(script).args([simulator, file("in0"), file("out0")]).ok();
}

#[test]
fn the_static_build_needs_no_home_and_no_folder_that_allows_execution() {
    let rig = Rig::new();
    rig.kgsl_client();
    std::fs::copy(built(&format!("dist/{STATIC}/gputape")), rig.path("gputape")).unwrap();
    for (option, line) in
        [("noexec", "record -o run.tape"), ("ro", "record -o run.tape"), ("ro", "log")]
    {
        // The current folder stays reachable, by relative paths, under the new mounts.
        let script = format!(
            "mount --rbind . /mnt && cd /mnt && for it in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o {option} none $it; done &&
             exec env -i QEMU_LD_PREFIX=$QEMU_LD_PREFIX LD_PRELOAD=./libgputape_sim_kgsl.so ./gputape {line} -- ./client"
        );
        let mut command = rig.command("unshare");
        command.args(["--mount", "sh", "-c", &script]);
        if line == "log" {
            command.gives(125, "cannot make working files in /tmp");
        } else {
            let outcome = command.ok();
            assert_eq!(rig.info("run.tape")["submissions"], 12, "{outcome:?}");
            std::fs::remove_file(rig.path("run.tape")).unwrap();
        }
    }
}

#[test]
fn the_static_build_picks_by_the_program_and_says_what_it_cannot_do() {
    let rig = Rig::new();
    let compile = |output, flags: &[&str]| {
        rig.compile("xtask/tests/cross/programs/linker.c", output).arg("-nostdlib").args(flags).ok()
    };
    compile("static", &["-static"]);
    gputape(&rig, STATIC, "record -- ./static").gives(0, "it is linked statically");
    compile("musl", &["-Wl,--dynamic-linker=/lib/ld-musl-aarch64.so.1"]);
    gputape(&rig, STATIC, "record -- ./musl").gives(125, "linked against musl");

    // This stands in for bionic's loader, and shows which library it was given.
    compile("linker64", &["-shared", "-Wl,-e,_start"]);
    compile("android", &["-Wl,--dynamic-linker=./linker64"]);
    let library = gputape(&rig, STATIC, "record -- ./android").ok().stdout;
    rig.command("cmp").arg(library).arg(built(&format!("dist/{ANDROID}/libgputape.so"))).ok();
    gputape(&rig, GNU, "record -- ./android").gives(125, "the static build");

    let mut replay = gputape(&rig, STATIC, "replay");
    replay.arg(source("cli/tests/tapes/format-1.tape")).gives(2, "use the dynamic build");
}

/// On the device, because the path is absolute.
#[test]
fn a_pixels_library_is_recorded_and_found_for_a_replay() {
    let rig = Rig::new();
    let program = "xtask/tests/cross/programs/pixel.c";
    let headers = ["-idirafter", "/usr/include"];
    std::fs::create_dir_all(on_device("vendor/lib64")).unwrap();
    let library = on_device("vendor/lib64/libOpenCL-pixel.so");
    rig.compile(program, library.to_str().unwrap())
        .args(headers)
        .args(["-DLIBRARY", "-shared", "-fPIC"])
        .ok();
    rig.compile(program, "pixel").args(headers).ok();
    // With an argument it calls the injected library's exports, which must find the vendor's.
    for line in ["./pixel", "./pixel exports"] {
        rig.deploy(&format!("--target static --push pixel -- record -o run.tape -- {line}")).ok();
        let dump = rig.gputape("dump run.tape --json").ok().stdout;
        std::fs::remove_file(rig.path("run.tape")).unwrap();
        let launch =
            dump.lines().find(|line| line.contains("clEnqueueNDRangeKernel")).expect(&dump);
        let launch: serde_json::Value = serde_json::from_str(launch).unwrap();
        assert!(
            launch["args"]["work_dim"] == 2 && launch["result"] == "CL_INVALID_EVENT",
            "{launch}"
        );
    }
    rig.deploy("--target gnu -- devices").ok();
    assert!(on_device("data/local/tmp/enabled").exists());
    std::fs::remove_dir_all(on_device("vendor")).unwrap();
}
