//! The Android build on a real bionic, under QEMU. These need `cargo xtask cross --android-system`.

use std::fs;
use std::os::unix::net::UnixDatagram;

use crate::app::play_android;
use crate::rig::*;
use crate::runtime::{Android, large_pages};

const PRELOAD: &str = "LD_PRELOAD=/data/local/tmp/libgputape.so";

#[track_caller]
fn assert_whole(rig: &Rig, tape: &str, launches: u64) {
    let info = rig.info(tape);
    assert!(info["launches"] == launches && info["complete"] == true, "{info}");
    rig.gputape(&format!("replay {tape}")).ok();
}

#[test]
fn a_program_is_recorded_and_replays_on_both_machines() {
    let Some(Android { rig, .. }) = &Android::new("") else { return };
    let lines = [
        "./client libOpenCL.so",
        "./client libOpenCL.so tagged",
        "./client libSelf.so",
        "./linked",
    ];
    let large = large_pages().map(|pages| (format!("--env {pages}"), "./linked"));
    for (options, line) in lines.map(|line| (String::new(), line)).into_iter().chain(large) {
        rig.deploy(&format!("{options} -- record -o run.tape -- {line}")).ok();
        assert_whole(rig, "run.tape", 2);
        rig.deploy(&format!("{options} -- replay run.tape")).ok();
        fs::remove_file(rig.path("run.tape")).unwrap();
    }
    rig.shell(&format!("{PRELOAD} GPUTAPE_DIR=full ./linked - full")).ok();
}

#[test]
fn an_app_keeps_its_gpu_whichever_way_it_finds_opencl() {
    let Some(Android { rig, .. }) = &Android::new("") else { return };
    for (number, line) in [
        "client sphal:libOpenCL.so",
        "app /data/app/libopens.so libOpenCL.so",
        "app /data/app/libopens.so libSelf.so",
        "app /data/app/liblinks.so",
    ]
    .into_iter()
    .enumerate()
    {
        rig.shell(&format!("{line} && {PRELOAD} GPUTAPE_DIR={number} {line}")).ok();
        assert_whole(rig, on_device(&format!("data/local/tmp/{number}")).to_str().unwrap(), 2);
    }
}

#[test]
fn what_cannot_be_recorded_is_on_the_tape_and_in_logcat() {
    let Some(Android { rig, .. }) = &Android::new("") else { return };
    let logcat = UnixDatagram::bind(on_device("dev/socket/logdw")).unwrap();
    logcat.set_nonblocking(true).unwrap();
    for (line, name) in [
        ("libopens.so libOpenCL.so unknown", "clHalveACME"),
        ("liblinks.so - unknown", "clHalveACME"),
        ("liblinks.so - absent", "clUnloadPlatformCompiler, for which gputape found no real"),
    ] {
        rig.shell(&format!("rm -rf it; {PRELOAD} GPUTAPE_DIR=it app /data/app/{line}")).ok();
        let info = rig.info(on_device("data/local/tmp/it").to_str().unwrap());
        assert!(info["complete"] == false && info.to_string().contains(name), "{info}");
    }
    let next = || {
        let mut message = [0; 4096];
        logcat
            .recv(&mut message)
            .ok()
            .map(|len| String::from_utf8_lossy(&message[..len]).into_owned())
    };
    assert!(
        std::iter::from_fn(next)
            .any(|message| message.contains("gputape: the program gets an error"))
    );
}

/// The app has a second process, which outlives the first.
#[test]
fn a_retail_phones_app_is_recorded_through_the_agent() {
    let Some(Android { rig, .. }) = &Android::new("") else { return };
    play_android(
        r#"setsid bash -c 'exec -a com.example:gpu sh -c "while pidof; do sleep 0.1; done; sleep 0.5; app /data/app/libopens.so libOpenCL.so; true"' &
        app /data/app/liblinks.so"#,
    );
    script(&on_device("system/bin/setprop"), "false");
    fs::write(on_device("data/data/ro.build.version.sdk"), "35").unwrap();
    for options in ["--level opencl --keep-results", "--last 60"] {
        rig.deploy(&format!("--app com.example -o app.tape {options}")).gives(0, "start-up agent");
        assert_whole(rig, "app.tape", 4);
        assert_eq!(on_device("data/data/com.example").read_dir().unwrap().count(), 0);
        fs::remove_file(rig.path("app.tape")).unwrap();
    }

    let left_behind = "cd /data/data/com.example && mkdir -p gputape code_cache/startup_agents &&
        cp /data/local/tmp/libgputape.so code_cache/startup_agents &&
        printf '%s\\000' GPUTAPE_DIR=$PWD/it GPUTAPE_BOOT=earlier >gputape/settings &&
        app /data/app/liblinks.so && test ! -e it";
    rig.shell(left_behind).gives(0, "has restarted");
}

#[test]
fn kgsl_is_recorded_and_replayed_on_the_simulator_with_each_page_size() {
    let Some(Android { rig, .. }) = &Android::new("") else { return };
    let run = |pages: &str, line: &str| rig.shell(&format!("{pages} {SIMULATOR} ./gputape {line}"));
    let large = large_pages();
    for pages in large.into_iter().chain([""]) {
        run(pages, "record -o run.tape -- ./kgsl").ok();
        assert_eq!(run(pages, "replay run.tape --json").ok().json()["submissions"], 12);
    }
    if let Some(pages) = large {
        run(pages, "replay run.tape").gives(2, "smaller pages than this machine's of 16 KiB");
    }

    let file = |end: &str| source(&format!("cli/tests/tapes/format-1-kgsl.{end}"));
    for end in ["model", "in0"] {
        fs::copy(file(end), on_device(&format!("data/local/tmp/{end}"))).unwrap();
    }
    run(large.unwrap_or_default(), "run model --input in0 --output out0").ok();
    assert_eq!(
        fs::read(on_device("data/local/tmp/out0")).unwrap(),
        fs::read(file("out0")).unwrap()
    );
}

#[test]
fn a_library_that_cannot_be_loaded_is_named() {
    let Some(Android { rig, .. }) = &Android::new("") else { return };
    fs::write(on_device("vendor/lib64/libOpenCL.so"), "not a library").unwrap();
    let listed = rig.shell("./gputape devices").ok().stdout;
    assert!(listed.contains("cannot be loaded") && listed.contains("/vendor/lib64"), "{listed}");
    fs::remove_file(on_device("vendor/lib64/libOpenCL.so")).unwrap();
    let listed = rig.shell("./gputape devices").ok().stdout;
    assert!(listed.contains("this phone may have no OpenCL"), "{listed}");
}

#[test]
fn a_phones_wrong_result_is_found_through_adb_and_ssh() {
    for (fault, status) in [("", 0), ("-DFAULT=1", 1)] {
        let Some(Android { rig, .. }) = &Android::new(fault) else { return };
        crate::remote::record(rig);
        let ssh = crate::remote::Sshd::start(rig);
        for machine in ["adb", "ssh:phone"] {
            let mut diff =
                ssh.around(rig.gputape(&format!("diff run.tape --json --against {machine}")));
            let report = diff.gives(status, "").json();
            assert_eq!(report["first"]["launch"].as_u64(), (status == 1).then_some(0), "{report}");
        }
        rig.gputape("replay run.tape --device adb").gives(status, "on adb's device");
    }
}
