//! Which tests piglit has.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Runs the kernel tests, and is no test by itself.
const TESTER: &str = "cl-program-tester";

/// Besides the programs, `--quick` takes these: one or two for each kind of argument and build.
const QUICK_KERNELS: &[&str] = &[
    "tests/cl/program/build/fail/invalid-version-declaration.cl",
    "tests/cl/program/build/macro-definitions-with-values.cl",
    "tests/cl/program/execute/attributes.cl",
    "tests/cl/program/execute/builtin/atomic/atomic_add-global-return.cl",
    "tests/cl/program/execute/builtin/atomic/atomic_xchg-local.cl",
    "tests/cl/program/execute/constant-load.cl",
    "tests/cl/program/execute/get-global-id.cl",
    "tests/cl/program/execute/global-offset.cl",
    "tests/cl/program/execute/image-attributes.cl",
    "tests/cl/program/execute/image-read-2d.cl",
    "tests/cl/program/execute/image-write-2d.cl",
    "tests/cl/program/execute/kernel_exec.cl",
    "tests/cl/program/execute/local-memory.cl",
    "tests/cl/program/execute/sampler.cl",
    "tests/cl/program/execute/scalar-load-ulong.program_test",
    "tests/cl/program/execute/vector-load-int4.cl",
];

pub struct Test {
    /// A program's name, or a kernel test's path inside piglit.
    pub name: String,
    pub command: Vec<PathBuf>,
}

pub fn all(piglit: &Path, generated: bool) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    for program in files_under(&piglit.join("bin"))? {
        let name = program.file_name().unwrap_or_default().display().to_string();
        if name != TESTER {
            let command = vec![program];
            tests.push(Test { name, command });
        }
    }

    let mut kernels = files_under(&piglit.join("tests"))?;
    if generated {
        kernels.extend(files_under(&piglit.join("generated_tests"))?);
    }
    for file in kernels {
        if file.extension().is_some_and(|it| it == "cl" || it == "program_test") {
            tests.push(Test {
                name: file.strip_prefix(piglit)?.display().to_string(),
                command: vec![piglit.join("bin").join(TESTER), file],
            });
        }
    }
    Ok(tests)
}

pub fn quick(mut tests: Vec<Test>) -> Result<Vec<Test>> {
    for name in QUICK_KERNELS {
        let exists = tests.iter().any(|test| test.name == *name);
        ensure!(exists, "this piglit has no test {name}");
    }
    tests.retain(|test| test.name.starts_with("cl-") || QUICK_KERNELS.contains(&&*test.name));
    Ok(tests)
}

/// In a fixed order.
fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let entries = folder.read_dir();
    for entry in entries.with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_under(&path)?);
        } else {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
