//! Writes a model as C that needs nothing of ours.
//!
//! A backend writes its data, and the body of `model.c`. That defines all that `model.h` declares but
//! `model_step`, in whose place it has a static `step` that takes an array of inputs and one of outputs.

use std::path::Path;
use std::rc::Rc;
use std::{fs, io};

use gputape_core::schema::Format;
use gputape_engine::{Element, Stop};
use gputape_tape::{Tape, text};

use super::{Manifest, Port, backend, describe, header};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Backend(#[from] Stop),
    #[error("{}", text::cause(.0))]
    Io(io::Error),
}

/// A port as a parameter of `model_step`.
struct Parameter<'a> {
    port: &'a Port,
    is_input: bool,
    /// It starts with `in` or `out`, so it is no keyword and no macro.
    name: String,
}

impl Parameter<'_> {
    fn declared(&self) -> String {
        let constant = if self.is_input { "const " } else { "" };
        format!("{constant}{} *{}", c_type(header(self.port).element), self.name)
    }
}

/// A half travels as its bits.
fn c_type(element: Element) -> String {
    match (element.format, element.size) {
        (Format::Float, 4 | 8) => element.name().into(),
        (Format::Signed, size) => format!("int{}_t", 8 * size),
        (_, size) => format!("uint{}_t", 8 * size),
    }
}

fn parameters<'a>(ports: &'a [Port], prefix: &'static str) -> impl Iterator<Item = Parameter<'a>> {
    ports.iter().map(move |port| {
        let is_numbered =
            port.name.strip_prefix(prefix).is_some_and(|it| it.parse::<u32>().is_ok());
        let name = if is_numbered { port.name.clone() } else { format!("{prefix}_{}", port.name) };
        Parameter { port, is_input: prefix == "in", name }
    })
}

/// Fills an empty folder.
pub fn export(tape: &Rc<Tape>, manifest: &Manifest, folder: &Path) -> Result<(), Error> {
    let body = backend::c_body(tape, manifest, folder)?;
    let all = parameters(&manifest.inputs, "in").chain(parameters(&manifest.outputs, "out"));
    let all = Vec::from_iter(all);
    let each = |text: &dyn Fn(&Parameter) -> String| String::from_iter(all.iter().map(text));
    let those = |are_inputs, text: &dyn Fn(&Parameter) -> String| {
        each(&|it| if it.is_input == are_inputs { text(it) } else { String::new() })
    };
    let step =
        format!("int model_step(struct model *m{})", each(&|it| format!(", {}", it.declared())));
    let counts = each(&|Parameter { port, name, .. }| {
        format!("#define MODEL_COUNT_{name} {} /* {} */\n", header(port).count(), describe(port))
    });
    let [inputs, outputs] = [true, false].map(|side| those(side, &|it| format!("{}, ", it.name)));
    let code = format!(
        "{}\n{step} {{\n    return step(m, (const void *[]){{{inputs}NULL}}, (void *[]){{{outputs}NULL}});\n}}\n",
        body.code
    );
    let arrays = each(&|Parameter { port, name, .. }| {
        format!("static {} {name}[MODEL_COUNT_{name}];\n", c_type(header(port).element))
    });
    let [reads, writes] = [true, false]
        .map(|side| those(side, &|Parameter { name, .. }| format!("{{{name}, sizeof {name}}}, ")));
    let main = include_str!("main.c")
        .replace("/*@ARRAYS@*/\n", &arrays)
        .replace("/*@INPUTS@*/", &reads)
        .replace("/*@OUTPUTS@*/", &writes)
        .replace("/*@ARGUMENTS@*/", &each(&|it| format!(", {}", it.name)));
    let header = include_str!("model.h").replace("@COUNTS@\n", &counts).replace("@STEP@", &step);
    let makefile = include_str!("Makefile").replace("@LIBRARIES@", body.libraries);
    let files = [("model.h", header), ("model.c", code), ("main.c", main), ("Makefile", makefile)];
    files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)).map_err(Error::Io)
}
