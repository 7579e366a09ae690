//! The body of a model's `model.c`. It has the statements of a whole export, over `support/model.h`.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::path::Path;

use gputape_engine::model::{CBody, Manifest, Passed, Slot};

use super::{Export, cannot_write, text};
use crate::api::info::*;
use crate::script::model::{give_each_launch_a_kernel, split};
use crate::script::{Action, Argument, Error, Kind, Place, Script};

const LIBRARIES: &str = "\
# It also needs the OpenCL headers and a loader, which without its development package has only this name.
LIBRARIES ?= $(if $(findstring /,$(shell $(CC) -print-file-name=libOpenCL.so.1)),-l:libOpenCL.so.1,-lOpenCL)";

fn damaged() -> Error {
    Error::Other("its list of inputs and outputs does not fit its step".into())
}

/// Writes a model's data and kernels to a folder.
pub fn export(mut script: Script, manifest: &Manifest, folder: &Path) -> Result<CBody, Error> {
    if script.memories.iter().any(|memory| matches!(memory.kind, Kind::Svm { .. })) {
        let cause = "the model uses shared virtual memory, which only gputape's own libraries run";
        return Err(Error::Other(cause.into()));
    }
    give_each_launch_a_kernel(&mut script);
    let [loading, restoring, each] = split(&script, manifest.setup)?;
    let mut export = Export::new(&script, &(), folder)?;
    let mut code = Code { init: export.setup()?, ..Code::default() };
    for index in loading {
        let fill = match &script.steps[index].action {
            Action::Create { memory, blank } => {
                line(&mut code.init, export.create(*memory));
                let whole = Place::whole(*memory, &script[*memory]);
                blank.then(|| format!("clear({});", export.place(whole)))
            }
            Action::Write(place, bytes) => {
                Some(format!("upload({}, {});", export.place(*place), export.offset(bytes)?))
            }
            _ => None,
        };
        let to =
            if restoring.binary_search(&index).is_ok() { &mut code.reset } else { &mut code.init };
        fill.into_iter().for_each(|fill| line(to, fill));
    }
    code.add_step(&mut export, manifest, &each)?;

    let names = [CL_DEVICE_NAME, CL_PLATFORM_NAME, CL_DRIVER_VERSION];
    let names = names.map(|param| text::string(script.device.text(param))).join(",\n    ");
    let (mut members, mut macros) = (String::new(), String::new());
    for (kind, name) in &export.variables {
        line(&mut members, format!("{kind}{name};"));
        let _ = writeln!(macros, "#define {name} (m->{name})");
    }
    let (Code { init, reset, step }, needs_il) = (code, u8::from(export.needs_il));
    export.write("support.h", include_bytes!("support/model.h"))?;
    export.data.finish().map_err(cannot_write)?;
    let code = format!(
        "/* A recorded model. Its objects are named as `gputape dump` names them. */\n\
         #define NEEDS_IL {needs_il}\n#define RECORDED_DEVICE {{ \\\n    {}}}\n\
         #define OBJECTS \\\n{}\n#include \"support.h\"\n\n{macros}\n\
         static void setup(struct model *m) {{\n{init}}}\n\n\
         static void restore(struct model *m) {{\n{reset}    finish();\n}}\n\n\
         static int step(struct model *m, const void *const *inputs, void *const *outputs) {{\n    \
         (void)inputs;\n{step}    return m->has_failed;\n}}\n",
        names.replace('\n', " \\\n"),
        members.replace('\n', " \\\n"),
    );
    Ok(CBody { code, libraries: LIBRARIES })
}

/// The bodies of three functions.
#[derive(Default)]
struct Code {
    init: String,
    reset: String,
    step: String,
}

fn line(code: &mut String, statement: impl std::fmt::Display) {
    let _ = writeln!(code, "    {statement}");
}

impl Code {
    /// `each` are the steps of every frame.
    fn add_step(
        &mut self,
        export: &mut Export,
        manifest: &Manifest,
        each: &[usize],
    ) -> Result<(), Error> {
        let (script, Manifest { inputs, outputs, passed, .. }) = (export.script, manifest);
        let (mut uploads, mut downloads, mut arguments) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for (index, port) in inputs.iter().enumerate().chain(outputs.iter().enumerate()) {
            let known = (index, port.bytes);
            match &port.slot {
                Slot::Upload(upload) => uploads.extend([(*upload, known)]),
                Slot::Download(download) => downloads.extend([(*download, known)]),
                Slot::Arguments(all) => {
                    arguments.extend(all.iter().map(|it| ((it.launch, it.index), known)))
                }
            }
        }
        // A port is the caller's memory, so its size must be the transfer's.
        let port = |known: Option<&(usize, u64)>, size: u64| match known {
            Some(&(index, bytes)) if bytes == size => Ok(Some(index)),
            Some(_) => Err(damaged()),
            None => Ok(None),
        };
        let copy = |&Passed { download, offset, upload, .. }: &Passed, size: u64| {
            let fits = |it: &&(usize, u64)| (offset as u64).saturating_add(size) <= it.1;
            let (index, _) = downloads.get(&download).filter(fits).ok_or_else(damaged)?;
            Ok::<_, Error>(format!("pass(host_{upload}, outputs[{index}], {offset}, {size});"))
        };
        let ([mut upload, mut download, mut launches], mut at_end) = ([0; 3], String::new());
        for &index in each {
            match &script.steps[index].action {
                Action::Write(place, bytes) => {
                    let source = match port(uploads.get(&upload), place.size())? {
                        Some(index) => format!("inputs[{index}]"),
                        None => {
                            let (host, size) = (format!("host_{upload}"), place.size());
                            line(&mut self.init, format!("{host} = reserve({size});"));
                            line(
                                &mut self.reset,
                                format!("load({host}, {}, {size});", export.offset(bytes)?),
                            );
                            for passed in passed.iter().filter(|it| it.upload == upload) {
                                let to = if passed.is_state { &mut at_end } else { &mut self.step };
                                line(to, copy(passed, size)?);
                            }
                            export.variables.insert(("void *", host.clone()));
                            host
                        }
                    };
                    line(&mut self.step, format!("send({}, {source});", export.place(*place)));
                    upload += 1;
                }
                Action::Read(read) => {
                    let index =
                        port(downloads.get(&download), read.place.size())?.ok_or_else(damaged)?;
                    line(
                        &mut self.step,
                        format!("fetch({}, outputs[{index}]);", export.place(read.place)),
                    );
                    download += 1;
                }
                Action::Launch(launch) => {
                    let (mut lines, kernel) = (Vec::new(), export.kernels[&launch.kernel].clone());
                    export.launch(launch, &mut lines);
                    let enqueue = lines.pop().unwrap_or_default();
                    lines.into_iter().for_each(|set| line(&mut self.init, set));
                    for (index, argument) in launch.arguments.iter().enumerate() {
                        let Argument::Bytes(bytes) = argument else { continue };
                        let size = bytes.len() as u64;
                        if let Some(input) = port(arguments.get(&(launches, index)), size)? {
                            let set = format!(
                                "clSetKernelArg({kernel}, {index}, {size}, inputs[{input}])"
                            );
                            line(&mut self.step, format!("CHECK({set});"));
                        }
                    }
                    line(&mut self.step, enqueue);
                    launches += 1;
                }
                Action::Command(command) => line(&mut self.step, export.command(command)),
                _ => {}
            }
        }
        line(&mut self.step, "finish();");
        self.step += &at_end;
        Ok(())
    }
}
