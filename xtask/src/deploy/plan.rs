//! Finds this machine's files in a gputape command, and gives each a place on the device.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::job::Job;

/// The options that name something to write. Only `replay`'s `--output` takes `N=FILE`.
const OUTPUTS: [&str; 3] = ["-o", "--output", "--junit"];
/// Those that take `NAME=FILE` to read.
const BINDINGS: [&str; 2] = ["--input", "--source"];

#[derive(Debug, Default)]
pub struct Plan {
    /// The command, as the device runs it.
    pub words: Vec<OsString>,
    /// Each file to push, and where to.
    pub inputs: Vec<(PathBuf, PathBuf)>,
    /// Each folder that the command writes in, and the folder here that gets its contents. Whole
    /// folders, because a name may have a pattern such as `%pid%`.
    pub outputs: Vec<(String, PathBuf)>,
}

pub fn runs_a_program(command: &[OsString]) -> bool {
    command.first().is_some_and(|verb| verb == "record" || verb == "log")
}

impl Plan {
    pub fn new(command: &[OsString], job: &Job) -> Result<Plan> {
        let Some((verb, rest)) = command.split_first() else { return Ok(Plan::default()) };
        let mut plan = Plan { words: vec![verb.clone()], ..Plan::default() };
        let has_program = runs_a_program(command);
        let dashes = rest.iter().position(|word| word == "--").filter(|_| has_program);
        let wants_help = rest.iter().any(|word| word == "--help" || word == "-h");
        ensure!(
            !has_program || dashes.is_some() || wants_help,
            "put -- before the program: deploy -- {} -- PROGRAM",
            verb.display()
        );
        let (options, program) = rest.split_at(dashes.unwrap_or(rest.len()));

        let mut option = OsString::new();
        for word in options.iter().flat_map(|word| separate(word)) {
            let is_output = OUTPUTS.iter().any(|name| option == *name);
            let is_binding = BINDINGS.iter().any(|name| option == *name)
                || option == "--output" && verb == "replay";
            let equals =
                word.as_bytes().iter().position(|&byte| byte == b'=').filter(|_| is_binding);
            let (before, path) = word.as_bytes().split_at(equals.map_or(0, |at| at + 1));
            let (mut moved, path) =
                (OsStr::from_bytes(before).to_owned(), Path::new(OsStr::from_bytes(path)));
            moved.push(match is_output {
                true if !path.starts_with("/dev") && path != "-" => plan.output(path, job)?,
                // A name that is no file here may be one on the device, or no file at all.
                false
                    if !has_program
                        && (path.is_file() || is_recording(path) || option == "--registers") =>
                {
                    plan.input(path, job)
                }
                _ => path.into(),
            });
            plan.words.push(moved);
            option = word;
        }
        if let Some(name) = program.get(1).filter(|_| verb == "record" && plan.outputs.is_empty()) {
            let name = Path::new(Path::new(name).file_name().unwrap_or("run".as_ref()));
            let path = plan.output(&name.with_added_extension("tape"), job)?;
            plan.words.extend(["-o".into(), path.into()]);
        }
        ensure!(
            verb != "baseline" || plan.inputs.is_empty() || !plan.outputs.is_empty(),
            "give baseline -o OUT, or only the device's copy of the tape would get it"
        );
        plan.words.extend_from_slice(program);
        Ok(plan)
    }

    fn input(&mut self, path: &Path, job: &Job) -> PathBuf {
        let folder = format!("{}/in{}", job.folder, self.inputs.len());
        let there = Path::new(&folder).join(path.file_name().unwrap_or("input".as_ref()));
        self.inputs.push((path.into(), there.clone()));
        there
    }

    fn output(&mut self, path: &Path, job: &Job) -> Result<PathBuf> {
        let name = path
            .file_name()
            .with_context(|| format!("{} is no name for an output", path.display()))?;
        let here = path.parent().filter(|parent| *parent != "").unwrap_or(".".as_ref());
        ensure!(
            here.is_dir(),
            "cannot write {}: this machine has no folder {}",
            path.display(),
            here.display()
        );
        let folder = format!("{}/out{}", job.folder, self.outputs.len());
        let there = Path::new(&folder).join(name);
        self.outputs.push((folder, here.into()));
        Ok(there)
    }
}

fn is_recording(folder: &Path) -> bool {
    folder.join("control").is_file()
}

/// Makes two words of `--output=FILE`, `-oFILE` and `-qoFILE`.
fn separate(word: &OsStr) -> Vec<OsString> {
    let bytes = word.as_bytes();
    let owned = |bytes| OsStr::from_bytes(bytes).to_owned();
    for name in OUTPUTS.iter().chain(&BINDINGS) {
        if let Some([b'=', value @ ..]) = bytes.strip_prefix(name.as_bytes()) {
            return vec![name.into(), owned(value)];
        }
    }
    match bytes {
        [b'-', b'o', value @ ..] if !value.is_empty() => vec!["-o".into(), owned(value)],
        [b'-', b'q', b'o', rest @ ..] => {
            [vec!["-q".into()], separate(OsStr::from_bytes(&[b"-o", rest].concat()))].concat()
        }
        _ => vec![word.into()],
    }
}

#[test]
fn files_of_this_machine_move_and_a_programs_arguments_do_not() {
    let plan = |line: &str| {
        let command = Vec::from_iter(line.split(' ').map(OsString::from));
        Plan::new(&command, &Job { folder: "J".into() }).map(|plan| plan.words.join(" ".as_ref()))
    };
    assert_eq!(
        plan("record -qosrc/a -- p -o Cargo.toml").unwrap(),
        "record -q -o J/out0/a -- p -o Cargo.toml"
    );
    assert_eq!(plan("record -- bin/p").unwrap(), "record -o J/out0/p.tape -- bin/p");
    assert_eq!(
        plan("replay Cargo.toml there.tape --input 0=Cargo.toml --output=1=b --junit c").unwrap(),
        "replay J/in0/Cargo.toml there.tape --input 0=J/in1/Cargo.toml --output 1=J/out0/b --junit J/out1/c"
    );
    assert!(plan("baseline Cargo.toml").is_err() && plan("baseline Cargo.toml -o b").is_ok());
    assert!(plan("record p -o x").is_err() && plan("record -o nowhere/x -- p").is_err());
}
