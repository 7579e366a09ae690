//! Where things are, and the variables that say otherwise.
//!
//! | variable | holds |
//! |---|---|
//! | `GPUTAPE_TEST_BINARY` | the `gputape` to test |
//! | `GPUTAPE_TEST_PROGRAMS` | a copy of `cli/tests/programs` |
//! | `GPUTAPE_TEST_TMP` | a scratch folder |
//! | `GPUTAPE_TEST_TOOLS` | what `cargo xtask test` installs |
//! | `GPUTAPE_TEST_ICD` | a folder of `.icd` files: a driver to use in place of PoCL 3.1 |
//! | `GPUTAPE_TEST_KEEP` | a folder that gets a copy of each case's tape |
//! | `GPUTAPE_TEST_THOROUGH` | anything, to take every [turn](has_turn) |
//! | `GPUTAPE_SKIP` | what this machine lacks: `pocl-7`, `oclgrind`, `rusticl`, `layers` |
//! | `CC`, `CFLAGS`, `LDFLAGS` | how to compile the programs |

use std::path::{Path, PathBuf};
use std::{env, fs, path, thread};

fn path_from(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(path::absolute(value).unwrap())
}

pub fn gputape() -> PathBuf {
    path_from("GPUTAPE_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_gputape").into())
}

pub fn programs() -> PathBuf {
    path_from("GPUTAPE_TEST_PROGRAMS")
        .unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs"))
}

/// A folder that all tests share and that outlives them.
pub fn shared_folder(name: &str) -> PathBuf {
    let root = path_from("GPUTAPE_TEST_TMP").unwrap_or_else(|| env!("CARGO_TARGET_TMPDIR").into());
    let folder = root.join("e2e").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn tool(name: &str) -> PathBuf {
    let tools = path_from("GPUTAPE_TEST_TOOLS").unwrap_or_else(|| {
        Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/test-tools")
    });
    let path = tools.join(name);
    assert!(path.exists(), "{} is missing: run `cargo xtask test`", path.display());
    path
}

/// A program from the system's packages.
pub fn installed(name: &str) -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is missing: run `cargo xtask test`"))
}

pub fn other_driver() -> Option<PathBuf> {
    path_from("GPUTAPE_TEST_ICD")
}

pub fn keep_folder() -> Option<PathBuf> {
    path_from("GPUTAPE_TEST_KEEP")
}

/// Shares costly checks that every case of a table repeats among those cases: it is true for one in `of`
/// values of `check`, and the test's name says for which.
pub fn has_turn(check: usize, of: usize) -> bool {
    let start: usize = test_name().bytes().map(usize::from).sum();
    env::var_os("GPUTAPE_TEST_THOROUGH").is_some() || (start + check).is_multiple_of(of)
}

pub fn test_name() -> String {
    thread::current().name().unwrap_or("test").replace("::", "-")
}
