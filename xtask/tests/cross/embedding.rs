//! The three example tracers. Each runs on Arm, and its tape is read on x86-64.

use std::fs;

use crate::rig::*;

#[track_caller]
fn contains(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[test]
fn the_rust_tracer_waits_for_room_and_loses_nothing() {
    let rig = Rig::new();
    fs::write(rig.path("long"), vec![b'a'; 512 * 1000]).unwrap();
    rig.command(built(&format!("{GNU}/quick/examples/file_tracer")))
        .args(["io.tape", "long", "absent"])
        .ok();
    let info = rig.info("io.tape");
    assert!(info["calls"] == 1003 && info["complete"] == true, "{info}");
    contains(
        &rig.gputape("dump io.tape").ok().stdout,
        &[r#"file.open(path="absent") = -2"#, "file.read(fd=", "= 512"],
    );
}

#[test]
fn the_c_tracer_waits_or_keeps_the_newest() {
    let rig = Rig::new();
    for (file, output) in
        [("capi/examples/alloc_tracer.c", "tracer"), ("capi/tests/misuse.c", "misuse")]
    {
        let mut compile = rig.compile(file, output);
        compile.args(["-Wextra", "-Wpedantic", "-I"]).arg(source("capi/include"));
        compile.arg(built(&format!("{GNU}/quick/libgputape_c.a"))).ok();
    }
    rig.command("./misuse").ok();
    assert_eq!(rig.sh("./tracer all.tape").ok().stdout, "dropped 0\n");
    assert_eq!(rig.info("all.tape")["calls"], 1000);

    let dropped = rig.sh("./tracer newest.tape flight").ok().stdout;
    let dropped: u64 = dropped.trim().trim_start_matches("dropped ").parse().unwrap();
    assert_eq!(rig.info("newest.tape")["calls"], (2001 - dropped) / 2);
    contains(
        &rig.gputape("info newest.tape").ok().stdout,
        &[&format!("lacks {dropped} of its older records")],
    );
    let dump = rig.gputape("dump newest.tape").ok().stdout;
    contains(&dump, &["heap.alloc(size=1000) = 0x", r#"heap.mark(what="done", level=LOUD)"#]);
}

#[test]
fn a_c_tracer_is_small_and_needs_no_c_library() {
    let rig = Rig::new();
    let mut compile = rig.compile("capi/tests/bare.c", "bare");
    compile.args(["-nostdlib", "-static", "-s", "-I"]).arg(source("capi/include"));
    compile.arg(built(&format!("{GNU}/quick/libgputape_c.a"))).ok();
    let size = fs::metadata(rig.path("bare")).unwrap().len();
    assert!(size < 100_000, "it has {size} bytes");
    rig.sh("./bare >bare.tape").ok();
    contains(
        &rig.gputape("dump bare.tape").ok().stdout,
        &[r#"bare.hello(text="with no C library")"#],
    );
}

#[test]
fn the_firmware_prints_through_defmt_and_leaves_a_tape() {
    let rig = Rig::new();
    let firmware = built("firmware/thumbv7em-none-eabihf/debug/firmware");
    let script = "LD_LIBRARY_PATH=$1/usr/lib/x86_64-linux-gnu:$1/lib/x86_64-linux-gnu $1/usr/bin/qemu-system-arm \
        -M mps2-an386 -nodefaults -display none -semihosting-config enable=on,target=native -kernel $2 >frames && $3 $2 <frames";
    let printed = rig
        .sh(script)
        .args([&on_device("opt"), &firmware, &built("firmware/debug/decode")])
        .ok()
        .stdout;
    contains(
        &printed,
        &[
            "dropped 19",
            "motor.step(speed=-100)",
            "returned (result=300)",
            r#"why=b"too much current""#,
        ],
    );
    contains(
        &rig.gputape("dump firmware.tape").ok().stdout,
        &["motor.step(speed=-100) = 300", "motor.trip"],
    );
    assert!(!rig.command("readelf").arg("-sW").arg(firmware).ok().stdout.contains("__rust_alloc"));
}
