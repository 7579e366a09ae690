//! However a program reaches OpenCL, each call is recorded once and nothing else changes.

use crate::harness::{Fault, Lab, Run, TAPE, assert_contains, compile, settings, texts};
use std::path::{Path, PathBuf};
use std::process::Command;

const TWELVE_CALLS: [&str; 12] = [
    "clGetPlatformIDs",
    "clGetDeviceIDs",
    "clCreateContext",
    "clCreateCommandQueue",
    "clCreateProgramWithSource",
    "clBuildProgram",
    "clCreateKernel",
    "clCreateBuffer",
    "clSetKernelArg",
    "clSetKernelArg",
    "clEnqueueNDRangeKernel",
    "clEnqueueReadBuffer",
];

#[track_caller]
fn assert_recorded_once(lab: &Lab, rounds: usize) {
    assert_eq!(texts(&lab.calls(&[]), "name"), TWELVE_CALLS.repeat(rounds));
    lab.assert_complete(rounds as u64);
    lab.assert_replays(rounds as u64);
    lab.assert_notices(Fault::Define, rounds as u64);
}

#[track_caller]
fn check(executable: &Path, arguments: &[&str]) {
    let lab = Lab::new();
    lab.record_faithfully(lab.command(executable).args(arguments));
    assert_recorded_once(&lab, if arguments.contains(&"twice") { 2 } else { 1 });
}

#[track_caller]
fn check_dlopen(how: &str, library: impl AsRef<Path>) {
    check(&compile::program("ways_in"), &[how, library.as_ref().to_str().unwrap()]);
}

#[track_caller]
fn check_plugin(how: &str, plugin: &Path) {
    check(&compile::program("plugin_host"), &[how, plugin.to_str().unwrap()]);
}

fn linked_program() -> PathBuf {
    compile::custom("ways_in-linked", "ways_in", &["-DLINKED", "-lOpenCL"])
}

fn plugin() -> PathBuf {
    compile::library("plugin.so", "ways_in", &["-DLINKED", "-lOpenCL"])
}

fn plugin_with_own_loader() -> PathBuf {
    let loader = compile::renamed_loader();
    compile::library("plugin-bundled.so", "ways_in", &["-DLINKED", loader.to_str().unwrap()])
}

#[test]
fn linked() {
    check(&linked_program(), &[]);
}

#[test]
fn dlopen_by_name() {
    check_dlopen("plain", "libOpenCL.so.1");
}

#[test]
fn dlopen_by_development_name() {
    check_dlopen("plain", "libOpenCL.so");
}

#[test]
fn dlopen_by_absolute_path() {
    check_dlopen("plain", compile::system_loader());
}

#[test]
fn dlopen_with_deepbind() {
    check_dlopen("deepbind", compile::system_loader());
}

#[test]
fn dlopen_globally_then_default_lookup() {
    check_dlopen("global", "libOpenCL.so.1");
}

#[test]
fn dlclose_and_open_again() {
    check_dlopen("twice", "libOpenCL.so.1");
}

#[test]
fn dlopen_of_a_renamed_loader() {
    check_dlopen("plain", compile::renamed_loader());
}

#[test]
fn plugin_that_links_the_loader() {
    check_plugin("plain", &plugin());
}

#[test]
fn plugin_that_links_a_renamed_loader() {
    check_plugin("plain", &plugin_with_own_loader());
}

/// Neither a preload nor `dlsym` comes between such a plug-in and its loader.
#[test]
fn plugin_opened_with_deepbind() {
    needs!("layers");
    check_plugin("deepbind", &plugin());
}

#[test]
fn plugin_opened_with_deepbind_in_a_child_that_lost_our_layer() {
    needs!("layers");
    let lab = Lab::new();
    let mut program = lab.command("env");
    program.args(["-u", "OPENCL_LAYERS"]).arg(compile::program("plugin_host"));
    lab.record_faithfully(program.arg("deepbind").arg(plugin()));
    assert_recorded_once(&lab, 1);
}

#[test]
fn users_layer_is_kept_and_applies_to_replay() {
    needs!("layers");
    let sightings = |text: &str| text.matches("the layer saw a launch").count();
    let mut lab = Lab::new();
    lab.set("OPENCL_LAYERS", compile::layer("announce"));
    let recorded = lab.record_faithfully(&mut lab.command(linked_program()));
    assert_eq!(sightings(&recorded.stderr), 1, "{recorded}");
    assert_eq!(sightings(&lab.replay(&[]).run().ok().stderr), 1);
    assert_recorded_once(&lab, 1);
}

#[test]
fn users_preload_is_kept() {
    let lab = Lab::new();
    let mut program = lab.command(linked_program());
    program.env("LD_PRELOAD", compile::library("preload.so", "preload", &[]));
    let recorded = lab.record_faithfully(&mut program);
    assert_contains(&recorded.stdout, &["the preloaded library saw a launch"]);
    assert_recorded_once(&lab, 1);
}

#[test]
fn rtld_next_still_starts_at_the_caller() {
    compile::library("libfirst.so", "next_library", &["-DLINK=1", "-Wl,-soname,libfirst.so"]);
    compile::library("libsecond.so", "next_library", &["-DLINK=2", "-Wl,-soname,libsecond.so"]);
    let flags = ["-Wl,--no-as-needed", "-lfirst", "-lsecond", "-lOpenCL"];
    let lab = Lab::new();
    let mut program = lab.command(compile::custom("next_user", "next_user", &flags));
    assert_contains(&lab.record_faithfully(&mut program).stdout, &["chain: 21\n"]);
    lab.assert_complete(1);
}

#[test]
fn program_without_opencl_does_not_seem_to_have_it() {
    let lab = Lab::new();
    let recorded = lab.record_faithfully(&mut lab.program("no_opencl"));
    assert_eq!(recorded.stdout, "no OpenCL here\n");
}

#[test]
fn dynamic_linker_has_nothing_to_say() {
    let lab = Lab::new();
    let recorded = lab.record_faithfully(&mut lab.command(linked_program()));
    for complaint in ["no version information", "ld.so", "LD_PRELOAD"] {
        assert!(!recorded.stderr.contains(complaint), "{recorded}");
    }
}

#[test]
fn oclgrinds_launcher_works_inside_and_outside_of_gputape() {
    needs!("oclgrind");
    let (lab, launcher) = (Lab::new(), settings::installed("oclgrind"));
    let around = |inner: &Command| {
        let mut outer = lab.command(&launcher);
        outer.arg(inner.get_program()).args(inner.get_args());
        outer
    };
    let program = lab.command(linked_program());
    for mut record in [lab.record(&[], &around(&program)), around(&lab.record(&[], &program))] {
        let _ = std::fs::remove_file(lab.path(TAPE));
        record.run().ok();
        assert_eq!(texts(&lab.calls(&[]), "name"), TWELVE_CALLS);
        assert_eq!(lab.info()["devices"][0]["platform"], "Oclgrind");
    }
    let report = around(&lab.replay(&["--json"])).run().ok().json();
    assert_contains(&report["devices"].to_string(), &["Oclgrind"]);
}
