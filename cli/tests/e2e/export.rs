//! `export --to sources`.

use crate::harness::{Case, Driver, Lab, Run, TAPE, assert_contains};
use std::fs;
use std::path::{Path, PathBuf};

/// Exports, and returns the programs' folders in order.
#[track_caller]
fn export(lab: &Lab) -> Vec<PathBuf> {
    lab.gputape(&["export", TAPE, "--to", "sources", "-o", "out"]).run().ok();
    let mut folders: Vec<_> =
        fs::read_dir(lab.path("out")).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    for folder in &folders {
        assert!(
            folder.file_name().unwrap().to_str().unwrap().starts_with("program-"),
            "{folders:?}"
        );
    }
    folders
}

#[track_caller]
fn text(path: PathBuf) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[track_caller]
fn header(program: &Path, name: &str) -> String {
    let headers = files_under(&program.join("include"));
    let found = headers.iter().find(|path| path.ends_with(name));
    text(found.unwrap_or_else(|| panic!("no {name} among {headers:?}")).clone())
}

#[test]
fn source_is_exact_and_joined_from_its_pieces() {
    let lab = Lab::with_tape("launch_shapes");
    let source = text(export(&lab)[0].join("source.cl"));
    assert!(
        source.starts_with("#ifndef FAULT\n") && source.ends_with("FAULT : 0;\n}\n"),
        "{source}"
    );
}

#[test]
fn each_program_has_its_options_and_the_headers_that_it_saw() {
    let Some(lab) = Case::new("includes rewritten", 2).record() else { return };
    let programs = export(&lab);
    assert_eq!(programs.len(), 2);
    for (program, extra) in programs.iter().zip([100, 200]) {
        assert_contains(
            &text(program.join("source.cl")),
            &["#include \"factor.h\"", "kernel void scaled"],
        );
        assert_eq!(text(program.join("options.txt")).trim_end(), "-I headers");
        assert_contains(&header(program, "factor.h"), &["#define FACTOR 3"]);
        assert_eq!(header(program, "nested/sibling.h"), format!("#define EXTRA {extra}\n"));
    }
}

#[test]
fn embedded_headers_are_written() {
    let lab = Lab::with_tape("compile_link direct");
    let is_unit = |program: &&PathBuf| {
        fs::read_to_string(program.join("source.cl"))
            .is_ok_and(|source| source.contains("kernel void linked"))
    };
    let programs = export(&lab);
    let unit = programs.iter().find(is_unit).unwrap();
    assert_contains(&header(unit, "scale.h"), &["#define FACTOR 3"]);
    assert_contains(&text(unit.join("options.txt")), &["-DUNUSED=1"]);
}

#[test]
fn header_outside_its_folder_stays_inside_the_export() {
    let Some(lab) = Case::new("includes parent", 1).record() else { return };
    let programs = export(&lab);
    assert_contains(&header(&programs[0], "factor.h"), &["#define FACTOR 3"]);
    let strays: Vec<_> = files_under(&lab.path(""))
        .into_iter()
        .filter(|path| !path.starts_with(&programs[0]) && !path.ends_with(TAPE))
        .collect();
    assert!(strays.is_empty(), "{strays:?}");
}

#[test]
fn binary_is_written_as_the_program_gave_it() {
    let lab = Lab::new();
    lab.program("binary save").run().ok();
    lab.record(&[], &lab.program("binary load")).run().ok();
    let binary = fs::read(export(&lab)[0].join("binary-0.bin")).unwrap();
    assert!(binary == fs::read(lab.path("kernels.bin")).unwrap());
}

#[test]
fn il_is_written() {
    let Some(lab) = Case::new("il core", 1).on(Driver::Pocl7).record() else { return };
    let module = fs::read(export(&lab)[0].join("il.spv")).unwrap();
    // From the magic number to OpFunctionEnd.
    assert!(module.starts_with(&[3, 2, 0x23, 7]) && module.ends_with(&[56, 0, 1, 0]));
}

#[test]
fn file_in_the_way_is_left_as_it_was() {
    let lab = Lab::with_tape("simple");
    fs::write(lab.path("taken"), "precious").unwrap();
    lab.gputape(&["export", TAPE, "--to", "sources", "-o", "taken"]).run().refuses(2, &["taken"]);
    assert_eq!(text(lab.path("taken")), "precious");
}

#[test]
fn second_export_leaves_other_files_alone() {
    let lab = Lab::with_tape("simple");
    let program = &export(&lab)[0];
    for name in ["notes.txt", "source.cl"] {
        fs::write(program.join(name), "mine").unwrap();
    }
    export(&lab);
    assert_eq!(text(program.join("notes.txt")), "mine");
    assert_contains(&text(program.join("source.cl")), &["advance"]);
    assert_eq!(text(program.join("source.cl.edited")), "mine");
}
