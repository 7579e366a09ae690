//! What the fuzz targets share. The checks are those of the seeded tests in `cli/tests/parsers`.

#[path = "../../../cli/tests/parsers/checks.rs"]
pub mod checks;
#[path = "../../../cli/tests/parsers/mutate.rs"]
pub mod mutate;

use std::ffi::OsString;

/// Runs a command in this process.
pub fn run(line: &[OsString]) -> u8 {
    gputape_cli::run(&[&["gputape".into()], line].concat())
}
