//! Which model each way of looping over frames gives, or why it gives none.

use std::fs;

use super::ways::{MODEL, Way, assert_right, ports};
use super::{NEW_FRAMES, cut, read, recorded, run};
use crate::harness::{Driver, Fault, Lab, Run, TAPE, assert_contains, line_with, list};

enum Case {
    /// A variant of `frames.c`, its number of inputs, and whether it has state.
    Right(&'static str, usize, bool),
    Refused(&'static str, &'static [&'static str]),
}

impl Case {
    fn check(self) {
        match self {
            Case::Right(variant, inputs, has_state) => {
                let lab = recorded(variant);
                let model = cut(&lab, &["--json"]).run().ok().json();
                let found = (list(&model["inputs"]).len(), !list(&model["state"]).is_empty());
                assert_eq!((found, &model["frames"]), ((inputs, has_state), &6.into()), "{model}");
                assert_right(&lab, NEW_FRAMES, &[Way::Command, Way::Export]);
            }
            Case::Refused(variant, message) => {
                let lab = Lab::with_tape(&format!("frames {variant} 1 6"));
                cut(&lab, &[]).run().refuses(2, message);
                assert!(!lab.path(MODEL).exists());
            }
        }
    }
}

cases! {
    no_state: Case::Right("stateless", 1, false);
    state_in_place: Case::Right("device", 1, true);
    state_in_two_buffers_by_turns: Case::Right("swap", 1, true);
    state_in_three_buffers_by_turns: Case::Right("history", 1, true);
    new_buffers_for_each_frame: Case::Right("fresh", 1, true);
    the_frame_before_as_state: Case::Right("previous", 1, true);
    state_through_the_host: Case::Right("host", 1, true);
    state_that_the_host_computes: Case::Right("computed", 2, false);
    a_result_uploaded_within_the_step: Case::Right("within", 1, true);
    a_scalar_that_changes: Case::Right("scalar", 2, true);
    state_of_which_a_step_writes_one_word: Case::Right("cache", 2, true);
    fills_and_copies: Case::Right("copy", 1, true);
    an_upload_that_never_changes: Case::Right("constant", 1, true);
    maps: Case::Right("maps", 1, true);
    a_map_with_the_frame_before_again: Case::Right("still", 1, true);
    a_map_that_clears_zeros: Case::Right("cleared", 1, false);
    a_map_that_clears_zeros_in_most_frames: Case::Right("cleared-some", 1, false);
    state_through_a_map_that_starts_at_zero: Case::Right("mapped-host", 1, true);
    a_map_of_state_with_one_word_written: Case::Right("mapped-part", 1, true);
    an_upload_that_is_read_back: Case::Right("echo", 1, true);
    state_sent_at_the_end_of_a_frame: Case::Right("late", 1, true);
    host_pointers: Case::Right("host-pointer", 1, true);
    sub_buffers: Case::Right("arena", 1, true);
    the_next_frame_sent_early: Case::Right("ahead", 1, true);
    the_last_result_read_late: Case::Right("behind", 1, true);
    both_of_those: Case::Right("overlap", 1, true);
    warm_up: Case::Right("warm-up", 1, true);
    no_input: Case::Right("no-input", 0, true);
    state_from_two_frames_ago: Case::Refused("delayed", &["call ", "a frame before the last"]);
    an_offset_that_changes: Case::Refused("offset", &["clEnqueueCopyBuffer", "other sizes, offsets"]);
    a_grid_that_changes: Case::Refused("sizes", &["clEnqueueNDRangeKernel", "other sizes"]);
    a_flag_that_may_choose_the_work: Case::Refused("flag", &["clEnqueueReadBuffer", "--independent"]);
    a_copy_in_the_first_frame_and_the_last: Case::Refused("key-frame", &["clEnqueueCopyBuffer", "not part of the step"]);
    a_launch_in_one_frame: Case::Refused("sometimes", &["clEnqueueNDRangeKernel", "not part of the step"]);
    an_upload_in_one_frame: Case::Refused("poked", &["clEnqueueWriteBuffer", "not part of the step"]);
}

#[test]
fn one_odd_frame_does_not_make_a_step_of_several() {
    let lab = Lab::with_tape("frames dropped 1 6");
    cut(&lab, &[]).run().refuses(2, &["not all alike"]);
}

#[test]
fn the_user_names_ports_and_exposes_memory_and_arguments() {
    let lab = recorded("device");
    let wishes = [
        "--input=x=in0:8x8",
        "--input=bias=stir.k",
        "--output=y=out0:int32:2x32",
        "--output=h=buffer#4",
    ];
    let said = cut(&lab, &wishes).run().ok().stdout;
    assert_contains(
        &said,
        &["x  uint32[8, 8]", "bias  uint32[1]", "y  int32[2, 32]", "h  uint32[64]"],
    );
    line_with(&lab.gputape(&["info", MODEL]).run().ok().stdout, &["y  int32[2, 32]"]);
    fs::write(lab.path("bias"), 8u32.to_le_bytes()).unwrap();
    run(&lab, "--input x=in0 --input bias=bias --output y=y --output h=h").ok();
    let [recorded, y, h] = ["out0", "y", "h"].map(|name| {
        Vec::from_iter(read(&lab, name).as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)))
    });
    // `stir` gives 3 h + weights + k, and the program's k is 7.
    assert!(
        y.len() == 64 * NEW_FRAMES
            && y.iter().zip(&recorded).all(|it| *it.0 == it.1.wrapping_add(1))
    );
    let weight = |at: usize| recorded[at].wrapping_sub(h[at].wrapping_mul(3)).wrapping_sub(7);
    assert!((0..h.len()).all(|at| weight(at) == 1000003 + at as u32 % 64 * 7919));
    for (wish, message) in [
        ("--input=x=in1", "the step has in0 (uint32[64])"),
        ("--input=x=in0:8x9", "does not fit the port, which is uint32[64]"),
        ("--output=y=buffer#99", "no frame uses that object"),
        ("--launches=50..60", "it has 12 launches"),
    ] {
        cut(&lab, &[wish]).run().refuses(2, &[message]);
    }
}

#[test]
fn what_the_host_may_have_computed_needs_the_users_word() {
    for (variant, cause) in [
        ("peak", "argument k of call"),
        ("level", "the pattern of call"),
        ("dormant", "state or a constant"),
        ("cleared-seen", "(clEnqueueMapBuffer) sent what"),
    ] {
        let lab = recorded(variant);
        let said = cut(&lab, &[]).run().exits(2).stderr;
        assert_contains(&said, &[cause]);
        let call = said.trim().rsplit_once("--independent ").unwrap().1;
        cut(&lab, &["--independent", call, "--output=y=buffer#3"]).run().ok();
        fs::rename(lab.path("out0"), lab.path("y")).unwrap();
        assert_right(&lab, NEW_FRAMES, &[Way::Command]);
    }
}

#[test]
fn a_guess_about_state_is_told() {
    let lab = recorded("twins");
    let said = cut(&lab, &[]).run().ok().stderr;
    let call = line_with(&said, &["always gave the same bytes"]).rsplit(' ').next().unwrap();
    let said = cut(&lab, &["--independent", call]).run().ok().stderr;
    assert!(!said.contains("always gave"), "{said}");
    let said = cut(&Lab::with_tape("frames first-frame 1 6"), &[]).run().ok().stderr;
    assert_contains(&said, &["(clEnqueueCopyBuffer) gave state its first contents"]);
}

#[test]
fn the_user_chooses_the_step() {
    let lab = recorded("device");
    cut(&lab, &["--launches", "2..4"]).run().ok();
    assert_right(&lab, NEW_FRAMES, &[Way::Command]);
    let once = Lab::with_tape("frames stateless 1 1");
    cut(&once, &[]).run().refuses(2, &["record two or more frames", "--launches"]);
    cut(&once, &["--launches=0..1", "--input=x=1"]).run().refuses(2, &["overwrites that upload"]);
    cut(&once, &["--launches", "0..1", "--input", "in0=buffer#2"]).run().ok();
    assert_eq!(ports(&once, "inputs"), [("in0".into(), 256)]);
    once.program("frames stateless 2 3").run().ok();
    assert_right(&once, 3, &[Way::Command]);
}

#[test]
fn a_model_is_a_tape_and_runs_on_other_drivers() {
    let mut lab = recorded("swap");
    cut(&lab, &[]).run().ok();
    for command in
        ["replay", "profile", "check", "diff --against-build-options=-DUNUSED", "show --launch 1"]
    {
        lab.gputape(&Vec::from_iter(command.split(' '))).arg(MODEL).run().ok();
    }
    lab.record(&[], &lab.gputape(&["run", MODEL, "--input=in0", "--output=got"])).run().ok();
    let functions = &lab.info()["functions"];
    assert!(
        functions["clCreateProgramWithBinary"] == 1
            && functions["clCreateProgramWithSource"].is_null()
    );
    needs!("oclgrind");
    lab.driver = Driver::Oclgrind;
    assert_right(&lab, NEW_FRAMES, &[Way::Command, Way::Export]);
}

#[test]
fn no_model_comes_from_a_device_that_contradicts_the_tape() {
    let lab = recorded("device");
    let mut command = cut(&lab, &[]);
    Fault::SkipLastItem.inject(lab.driver, &mut command);
    assert_contains(&command.run().exits(3).stderr, &["call 26", "cannot make a model"]);
    assert!(!lab.path(MODEL).exists());
    lab.gputape(&["model", TAPE, "-o", TAPE]).run().refuses(2, &["which this command reads"]);
}
