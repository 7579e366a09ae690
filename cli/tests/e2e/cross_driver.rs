//! A tape made on one driver replays on another, or is refused with the missing feature named.

use crate::harness::Driver::{self, Oclgrind, Pocl7, Rusticl};
use crate::harness::{Case, Fault, Lab, Run, assert_contains, list, number, settings, texts};

/// What any OpenCL 1.2 device can run, and how many launches it makes.
const PORTABLE: [(&str, u64); 7] = [
    ("simple", 1),
    ("maps several", 1),
    ("rectangles padded", 1),
    ("host_pointer without-map", 2),
    ("sub_buffers to-parent", 1),
    ("includes relative", 1),
    ("binary both", 1),
];

/// What a device may lack, and a word that a refusal must then have.
const OPTIONAL: [(&str, u64, &str); 7] = [
    ("transfers modern", 1, "2.0|3.0|image"),
    ("image_types 3d", 1, "image"),
    ("svm interior", 1, "svm"),
    ("svm fine", 2, "svm"),
    ("floats double", 1, "fp64|double"),
    ("queues sub-devices", 4, "sub-device|partition"),
    ("command_buffer", 2, "command_buffer"),
];

fn moved(case: Case, to: Driver) -> Option<Lab> {
    let mut lab = case.record()?;
    lab.driver = to;
    Some(lab)
}

fn check_portable(driver: Driver) {
    needs!(driver.name());
    for (index, (program, launches)) in PORTABLE.into_iter().enumerate() {
        eprintln!("{program} on {driver:?}");
        let Some(lab) = moved(Case::new(program, launches), driver) else { continue };
        lab.assert_replays(launches);
        if settings::has_turn(index, 3) {
            lab.assert_notices(Fault::Define, 1);
        }
    }
}

fn check_optional(driver: Driver) {
    needs!(driver.name());
    for (program, launches, words) in OPTIONAL {
        eprintln!("{program} on {driver:?}");
        let Some(lab) = moved(Case::new(program, launches), driver) else { continue };
        let replayed = lab.replay(&["--json"]).run();
        if replayed.status == 2 && driver != Pocl7 {
            let message = replayed.stderr.to_lowercase();
            assert!(words.split('|').any(|word| message.contains(word)), "{words}\n{replayed}");
        } else {
            let report = replayed.ok().json();
            assert_eq!(report["launches"], launches, "{report}");
            assert!(number(&report["checks"]["match"]) > 0, "{report}");
        }
    }
}

fn check_foreign_binary(driver: Driver) {
    needs!(driver.name());
    let Some(lab) = moved(Case::new("binary load", 1).after("save"), driver) else { return };
    assert_contains(&lab.replay(&[]).run().exits(2).stderr, &["binary"]);
}

macro_rules! on_each_driver {
    ($($module:ident: $driver:expr),*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn portable_tapes_replay() {
                check_portable($driver);
            }

            #[test]
            fn optional_features_replay_or_are_named() {
                check_optional($driver);
            }

            #[test]
            fn binary_without_source_is_refused() {
                check_foreign_binary($driver);
            }
        }
    )*};
}

on_each_driver!(pocl_7: Pocl7, oclgrind: Oclgrind, rusticl: Rusticl);

#[test]
fn newer_drivers_tape_replays_on_the_older() {
    for (program, launches) in [("simple", 1), ("binary both", 1)] {
        let Some(lab) = moved(Case::new(program, launches).on(Pocl7), Driver::Default) else {
            return;
        };
        lab.assert_replays(launches);
    }
}

#[track_caller]
fn assert_refused(case: Case, feature: &str) {
    let Some(lab) = moved(case, Driver::Default) else { return };
    assert_contains(&lab.replay(&[]).run().exits(2).stderr, &[feature]);
}

#[test]
fn missing_device_addresses_are_named() {
    assert_refused(Case::new("device_address table", 2).on(Pocl7), "cl_ext_buffer_device_address");
}

#[test]
fn missing_usm_is_named() {
    assert_refused(Case::new("usm device", 1).on(Pocl7), "cl_intel_unified_shared_memory");
}

#[test]
fn missing_spirv_is_named() {
    assert_refused(Case::new("il core", 1).on(Pocl7), "SPIR-V");
}

#[test]
fn missing_pipes_are_named() {
    assert_refused(Case::new("pipes", 2).recorded_with("pipes"), "pipe");
}

#[test]
fn missing_built_in_kernel_is_named() {
    assert_refused(Case::new("built_in", 1).recorded_with("built_in"), "add_bytes");
}

/// PoCL ends the process in such a call, so it must not be tried.
#[test]
fn missing_image_from_buffer_is_named() {
    let case = Case::new("image_from_buffer 2d", 1).recorded_with("image_from_buffer");
    assert_refused(case, "cl_khr_image2d_from_buffer");
}

#[test]
fn replay_picks_the_device_most_like_the_recorded_one_unless_told() {
    needs!("oclgrind");
    for (recorded_on, other) in [(Driver::Default, Oclgrind), (Oclgrind, Driver::Default)] {
        let name_on = |driver| {
            let lab = Lab::on(driver);
            lab.record(&[], &lab.program("simple")).run().ok();
            (texts(list(&lab.info()["devices"]), "name")[0].to_owned(), lab)
        };
        let ((own_name, mut lab), (other_name, _)) = (name_on(recorded_on), name_on(other));
        lab.offer([recorded_on, other]);
        let said = |options: &[&str]| {
            let replayed = lab.replay(options).run().ok();
            replayed.stdout + &replayed.stderr
        };
        let unasked = said(&[]);
        assert!(unasked.contains(&own_name) && !unasked.contains(&other_name), "{unasked}");
        assert_contains(&said(&["--device", &other_name[1..7].to_uppercase()]), &[&other_name]);
        assert_contains(
            &(said(&["--device", "0"]) + &said(&["--device", "1"])),
            &[&own_name, &other_name],
        );
    }
}
