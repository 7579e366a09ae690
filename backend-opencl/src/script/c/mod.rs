//! Writes a script as a C99 program.
//!
//! Nothing from the tape reaches the code but through [`text`], or names a file.

mod data;
pub mod model;
mod programs;
mod results;
mod steps;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::Path;
use std::{fs, io};

use gputape_tape::{Tape, Viewer};

use self::data::Data;
pub use self::results::{Allowance, Reference};
use super::{Action, Argument, Error, Kind, Script, Step};
use crate::api::ask::Answers;
use crate::api::info::*;
use crate::api::schema::INFO;
use crate::model::decode_answer;

/// A file has the functions of no more launches than this, so that each compiles quickly.
const LAUNCHES_IN_A_FILE: usize = 500;

macro_rules! support {
    ($($name:literal),*) => { [$((concat!("support/", $name), include_str!(concat!("support/", $name)))),*] };
}

const SUPPORT: [(&str, &str); 10] = support!(
    "support.h",
    "main.c",
    "programs.c",
    "launches.c",
    "memory.c",
    "hash.c",
    "judge.h",
    "ruler.c",
    "checks.c",
    "judge.c"
);

struct Export<'a> {
    script: &'a Script,
    reference: &'a dyn Reference,
    folder: &'a Path,
    data: Data,
    /// The C name of each kernel that is launched.
    kernels: BTreeMap<usize, String>,
    /// The arguments that each kernel has at this point of a run.
    arguments: BTreeMap<usize, std::rc::Rc<[Argument]>>,
    /// The type and the name of each variable.
    variables: BTreeSet<(&'static str, String)>,
    needs_svm: bool,
    needs_il: bool,
}

fn cannot_write(error: io::Error) -> Error {
    Error::Other(format!("cannot write the C program: {}", gputape_tape::text::cause(&error)))
}

/// Fills an empty folder. `device` is the one that gave the results.
pub fn export(
    script: &Script,
    device: &Answers,
    reference: &dyn Reference,
    folder: &Path,
) -> Result<(), Error> {
    let mut export = Export::new(script, reference, folder)?;
    let setup = export.setup()?;

    let first =
        script.steps.iter().position(|step| step.launch().is_some()).unwrap_or(script.steps.len());
    let reset = export.body(&script.steps[..first])?;
    let frames = frames(&script.steps[first..]);
    let (mut parts, mut sources) = (String::new(), String::from("setup.c"));
    for (index, frames) in frames.chunks(LAUNCHES_IN_A_FILE).enumerate() {
        export.launches(index, frames)?;
        let _ = writeln!(parts, "    run_part_{index}();");
        let _ = write!(sources, " launches-{index}.c");
    }

    let facts = facts(script, device, reference);
    let declare = |prefix| {
        export
            .variables
            .iter()
            .map(|(kind, name)| format!("{prefix}{kind}{name};\n"))
            .collect::<String>()
    };
    let main = format!(
        "/* Builds the programs, and fills memory as it was before the first launch. */\n#include \"objects.h\"\n\n\
         const struct tape tape = {{\n{facts}}};\n\n{}\n\
         void setup(void) {{\n{setup}}}\n\nvoid reset(void) {{\n{reset}}}\n\nvoid run(void) {{\n{parts}}}\n",
        declare("")
    );
    let parts: String = (0..frames.len().div_ceil(LAUNCHES_IN_A_FILE))
        .map(|index| format!("void run_part_{index}(void);\n"))
        .collect();
    let objects = format!(
        "/* The objects of the tape, named as `gputape dump` names them. */\n#include \"support/support.h\"\n\n#include <stdlib.h>\n\n{}\n{parts}",
        declare("extern ")
    );
    let needs = format!(
        "/* What this tape needs beyond OpenCL 1.2. */\n#define NEEDS_SVM {}\n#define NEEDS_IL {}\n",
        u8::from(export.needs_svm),
        u8::from(export.needs_il)
    );
    let makefile = include_str!("support/Makefile").replace("@GENERATED@", &sources);
    let device = gputape_tape::text::json(format!("{:#}\n", device_json(&script.tape, device)));
    let generated = [
        ("setup.c", &*main),
        ("objects.h", &objects),
        ("needs.h", &needs),
        ("Makefile", &makefile),
        ("device.json", &device),
    ];
    generated
        .into_iter()
        .chain(SUPPORT)
        .try_for_each(|(name, text)| export.write(name, text.as_bytes()))?;
    export.data.finish().map_err(cannot_write)
}

/// The members of `struct tape`.
fn facts(script: &Script, device: &Answers, reference: &dyn Reference) -> String {
    let names = [CL_DEVICE_NAME, CL_PLATFORM_NAME, CL_DRIVER_VERSION, CL_PLATFORM_VERSION];
    let names = names.map(|param| text::string(device.text(param))).join(",\n        ");
    let mut programs =
        script.launches().map(|it| &script.programs[script.kernels[it.kernel].program]);
    let with_variables = programs.find(|program| program.recipe.has_variables());
    let text = |it: Option<String>| it.map_or("NULL".into(), |it| text::string(it.as_bytes()));
    let (facts, has_baseline) = (&script.tape.facts, script.tape.has_baseline());
    let members = [
        ("device", format!("{{{names}}}")),
        ("device_type", text::unsigned(device.number(CL_DEVICE_TYPE))),
        ("seconds", format!("{:.3}", facts.duration() as f64 / 1e9)),
        ("has_baseline", u8::from(has_baseline).to_string()),
        ("has_result_bytes", u8::from(has_baseline || facts.keeps_results()).to_string()),
        ("tolerance", text(reference.tolerance())),
        ("lost", text(reference.lost())),
        ("program_with_variables", text(with_variables.map(|program| program.name.to_string()))),
    ];
    members.iter().map(|(name, value)| format!("    .{name} = {value},\n")).collect()
}

/// The steps around each launch: what fills its memory, then it, then the reads and releases after it.
fn frames(mut steps: &[Step]) -> Vec<&[Step]> {
    let mut frames = Vec::new();
    while let Some(launch) = steps.iter().position(|step| step.launch().is_some()) {
        let rest = &steps[launch + 1..];
        let is_after = |step: &&Step| {
            matches!(step.action, Action::Read(_) | Action::Finish | Action::Release(_))
        };
        let after = if rest.iter().any(|step| step.launch().is_some()) {
            rest.iter().take_while(is_after).count()
        } else {
            rest.len()
        };
        frames.extend(steps.split_off(..launch + 1 + after));
    }
    frames
}

impl<'a> Export<'a> {
    fn new(
        script: &'a Script,
        reference: &'a dyn Reference,
        folder: &'a Path,
    ) -> Result<Self, Error> {
        let data = Data::create(&folder.join("data.bin")).map_err(cannot_write)?;
        let needs_svm = script.steps.iter().any(|step| matches!(step.action, Action::Create { memory, .. } if matches!(script[memory].kind, Kind::Svm { .. })));
        let (kernels, arguments, variables) = Default::default();
        Ok(Export {
            script,
            reference,
            folder,
            data,
            kernels,
            arguments,
            variables,
            needs_svm,
            needs_il: false,
        })
    }

    fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<(), Error> {
        let path = self.folder.join(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, bytes))
            .map_err(cannot_write)
    }

    fn launches(&mut self, index: usize, frames: &[&[Step]]) -> Result<(), Error> {
        let (mut code, mut calls) = (
            String::from("/* One function for each launch. */\n#include \"objects.h\"\n"),
            String::new(),
        );
        for frame in frames {
            let Some((step, launch)) = frame.iter().find_map(|step| Some((step, step.launch()?)))
            else {
                continue;
            };
            let (kernel, body) =
                (text::comment(&self.script.kernels[launch.kernel].name), self.body(frame)?);
            // A launch that never returned has the number of the next.
            let name = format!("launch_{}", launch.number)
                + if calls.contains(&format!("_{}()", launch.number)) { "_again" } else { "" };
            let _ = write!(
                code,
                "\n/* {kernel}, call {} */\nstatic void {name}(void) {{\n{body}}}\n",
                step.call
            );
            let _ = writeln!(calls, "    {name}();");
        }
        let _ = write!(code, "\nvoid run_part_{index}(void) {{\n{calls}}}\n");
        self.write(format!("launches-{index}.c"), code.as_bytes())
    }
}

/// Every answer that the driver gave about a device, by the query's name.
fn device_json(tape: &Tape, device: &Answers) -> serde_json::Value {
    let viewer = Viewer::plain(&tape.schema, tape.contents());
    let property = |(param, answer): (u32, &[u8])| {
        (
            viewer.word(INFO, param.into(), 4).to_string(),
            decode_answer(&viewer, param.into(), answer).to_json(),
        )
    };
    device.iter().map(property).collect()
}
