//! Runs a lab's model in each of the ways that a user has.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, iter};

use crate::harness::{Lab, Run, compile, list, number, settings, texts};

pub const MODEL: &str = "net.model";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Command,
    /// The example of the C library.
    Library,
    Python,
    Export,
}

impl Way {
    pub const ALL: [Way; 4] = [Way::Command, Way::Library, Way::Python, Way::Export];
}

/// The name of each of the model's inputs or outputs, and its size.
pub fn ports(lab: &Lab, key: &str) -> Vec<(String, usize)> {
    let info = lab.info_of(MODEL);
    let sizes = list(&info[key]).iter().map(|port| number(&port["bytes"]) as usize);
    iter::zip(texts(list(&info[key]), "name"), sizes)
        .map(|(name, size)| (name.into(), size))
        .collect()
}

/// For each input, the lab has a file of that name with raw frames. Each output must be as in the file of its
/// name, if there is one.
#[track_caller]
pub fn assert_right(lab: &Lab, frames: usize, ways: &[Way]) {
    let [inputs, outputs] = ["inputs", "outputs"].map(|key| ports(lab, key));
    let given = Vec::from_iter(inputs.iter().map(|(name, _)| fs::read(lab.path(name)).unwrap()));
    let frame = |at: usize| {
        iter::zip(&given, &inputs).flat_map(move |(all, port)| &all[at * port.1..][..port.1])
    };
    let stream = Vec::from_iter((0..frames).flat_map(frame).copied());
    fs::write(lab.path("frames"), if inputs.is_empty() { vec![0; frames] } else { stream })
        .unwrap();
    for &way in ways {
        let got = match way {
            Way::Command => through_files(lab, frames, &inputs, &outputs),
            _ => through_pipes(lab, way, &outputs),
        };
        let known = iter::zip(&outputs, got).filter(|(port, _)| lab.path(&port.0).exists());
        let is_right =
            Vec::from_iter(known.map(|(port, got)| got == fs::read(lab.path(&port.0)).unwrap()));
        assert!(!is_right.is_empty() && !is_right.contains(&false), "{way:?}: {is_right:?}");
    }
}

fn through_files(
    lab: &Lab,
    frames: usize,
    inputs: &[(String, usize)],
    outputs: &[(String, usize)],
) -> Vec<Vec<u8>> {
    let mut run = lab.gputape(&["run", MODEL, "--frames", &frames.to_string()]);
    run.args(inputs.iter().map(|(name, _)| format!("--input={name}={name}")));
    run.args(outputs.iter().map(|(name, _)| format!("--output={name}=got-{name}"))).run().ok();
    outputs.iter().map(|(name, _)| fs::read(lab.path(format!("got-{name}"))).unwrap()).collect()
}

fn through_pipes(lab: &Lab, way: Way, outputs: &[(String, usize)]) -> Vec<Vec<u8>> {
    let mut command = lab.command("sh");
    command.args(["-c", "exec \"$@\" < frames", "sh"]);
    match way {
        Way::Library => command.arg(with_library("../../../run/c/examples/run_frames")).arg(MODEL),
        Way::Python => with_package(command.arg(settings::tool("venv/bin/python")))
            .arg(settings::programs().join("python/run_frames.py"))
            .arg(MODEL),
        _ => command.arg(exported(lab)),
    };
    command.start_with(Some(File::create(lab.path("results")).unwrap().into())).finish().ok();
    let (results, mut got) =
        (fs::read(lab.path("results")).unwrap(), vec![Vec::new(); outputs.len()]);
    for mut result in results.chunks(outputs.iter().map(|port| port.1).sum()) {
        iter::zip(&mut got, outputs)
            .for_each(|(got, port)| got.extend(result.split_off(..port.1).unwrap()));
    }
    got
}

/// Exports the model, and builds its example with every warning an error.
pub fn exported(lab: &Lab) -> PathBuf {
    lab.gputape(&["export", MODEL, "--to", "c", "-o", "exported"]).run().ok();
    let flags = "CFLAGS=-Wall -Wextra -Wpedantic -Werror ".to_owned()
        + &env::var("CFLAGS").unwrap_or_default();
    lab.command("make").args(["-C", "exported", &flags]).run().ok();
    lab.path("exported/run")
}

/// A C program that has the library, which cargo builds beside the tests.
pub fn with_library(source: &str) -> PathBuf {
    let include = settings::programs().join("../../../run/c/include");
    let folder = env::current_exe().unwrap().with_file_name("").display().to_string();
    let flags = [
        "-I",
        include.to_str().unwrap(),
        "-L",
        &folder,
        &format!("-Wl,-rpath,{folder}"),
        "-lgputape_model",
    ];
    compile::custom(source.rsplit('/').next().unwrap(), source, &flags)
}

/// Gives a Python the package, which pip builds from the checkout and installs outside it.
pub fn with_package(python: &mut Command) -> &mut Command {
    static INSTALLED: OnceLock<PathBuf> = OnceLock::new();
    let folder = INSTALLED.get_or_init(|| {
        let (folder, tools) =
            (settings::shared_folder("site-packages"), settings::tool("venv/bin"));
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let path = env::var_os("PATH").unwrap();
        let mut pip = Command::new(tools.join("python"));
        pip.args([
            "-m",
            "pip",
            "install",
            "--no-build-isolation",
            "--no-deps",
            "--no-index",
            "--upgrade",
            "--target",
        ])
        .arg(&folder)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("python"))
        .env(
            "MATURIN_PEP517_ARGS",
            format!("--locked --features like-the-tests --profile {profile}"),
        )
        .env("PATH", env::join_paths(iter::once(tools).chain(env::split_paths(&path))).unwrap());
        pip.start().allowing(std::time::Duration::from_secs(900)).finish().ok();
        folder
    });
    python.env("PYTHONPATH", folder).env("PYTHONDONTWRITEBYTECODE", "1")
}
