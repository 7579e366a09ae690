//! Prints a call with what the model knows: objects by name, and values by their types.

use gputape_core::record::{Data, Value};
use gputape_core::schema::Format;
use gputape_tape::{Contents, Line, Schema, Shown, Viewer, text};

use super::{Argument, Call, Change, Element, Model, Object, Update, answer};
use crate::api::geometry::Arguments;
use crate::api::info::CL_PROGRAM_BUILD_LOG;
use crate::api::schema::{ERROR, IMAGE_FORMAT};
use crate::api::{Class, Op, Returns, Role, ask};
use crate::source::Parameter;

impl Model {
    /// Runs `work` with a viewer that names the objects of a process, as `call` saw them.
    pub fn view<R>(
        &self,
        schema: &Schema,
        contents: Contents,
        process: u32,
        call: Option<&Call>,
        work: impl FnOnce(&Viewer) -> R,
    ) -> R {
        let objects = |class: &str, word: u64| {
            let named = call.and_then(|call| call.find(word)).cloned();
            if class != Class::Allocation.name() {
                let released = || self.slot(process, word).map(|slot| slot.name);
                return named
                    .map(|object| object.name)
                    .or_else(released)
                    .map(|name| name.to_string());
            }
            let allocation = named.or_else(|| self.allocation(process, word))?;
            Some(pointer(&allocation, word.wrapping_sub(allocation.handle)))
        };
        work(&Viewer { schema, contents, objects: &objects })
    }

    /// A call as a line. Without `finished`, it has only the arguments that went in.
    pub fn line(&self, schema: &Schema, contents: Contents, call: &Call, finished: bool) -> Line {
        self.view(schema, contents, call.process(), Some(call), |viewer| {
            let mut line = Line { name: call.signature.name, ..Line::default() };
            for (index, (field, value)) in
                call.raw.entry.values().enumerate().take(call.signature.params.len())
            {
                let shown = self
                    .input(viewer, call, index, value)
                    .unwrap_or_else(|| viewer.field(field, value));
                line.args.push((field.name, shown));
            }
            let own = call
                .first(Class::Kernel)
                .or(call.created().first())
                .and_then(|object| object.kernel());
            line.kernels = own.map_or_else(|| call.launches(), |kernel| vec![kernel.name()]);
            if finished {
                add_exit(viewer, call, &mut line);
            }
            line
        })
    }

    /// An input that the schema alone would show less well.
    fn input(&self, viewer: &Viewer, call: &Call, index: usize, value: Value) -> Option<Shown> {
        let bytes = || {
            if let Value::Data(data @ (Data::Inline(_) | Data::Stored(..))) = value {
                viewer.contents.list(data).ok()
            } else {
                None
            }
        };
        let param = &call.signature.params[index];
        match param.role {
            Role::Object(Class::Kernel) => {
                let object = call.object(index)?;
                Some(Shown::symbol(object.name.to_string()).noted(&*object.kernel()?.name()))
            }
            Role::Updates(..) => self.updates(viewer, call, index),
            Role::Properties => Some(answer::properties(viewer, &bytes()?)),
            Role::Partition => Some(viewer.data(
                Format::Enum("cl_device_partition_property"),
                8,
                Data::Inline(&bytes()?),
            )),
            Role::Strings(_, None) => Some(Shown::List(
                text::words(&bytes()?).map(|name| Shown::Text(name.into())).collect(),
            )),
            _ if param.name == "arg_value" => {
                let value =
                    argument(viewer, call.parameter(), call.argument(self, viewer.contents)?);
                let name = |name: &String| Shown::symbol(name.clone());
                let about = call.parameter().map(|parameter| {
                    [
                        ("name".into(), name(&parameter.name)),
                        ("type".into(), name(&parameter.type_name)),
                    ]
                });
                Some(Shown::Struct(
                    about.into_iter().flatten().chain([("value".into(), value)]).collect(),
                ))
            }
            Role::Bytes(_) if call.signature.op == Op::ExecInfo => {
                Some(answer::decode(viewer, call.with_role(Role::Info), &bytes()?))
            }
            _ => None,
        }
    }

    /// The updates in one array of a `clEnqueueRecordingQCOM`.
    fn updates(&self, viewer: &Viewer, call: &Call, index: usize) -> Option<Shown> {
        let number = |number: u64| viewer.word(Format::Unsigned, number, 8);
        let sizes = |sizes: [u64; 3]| Shown::List(sizes.map(number).into());
        let (mut shown, launches) = (Vec::new(), call.deferred());
        for Update { parameter, place, change } in call.updates(self, viewer.contents).ok()? {
            let (name, value) = match change {
                _ if parameter != index => continue,
                Change::Argument(index, _, value) => {
                    let kernel = launches[place].first(Class::Kernel)?.kernel()?;
                    let known = kernel.parameters().get(index as usize);
                    let name = known.map_or(format!("argument {index}"), |it| it.name.clone());
                    (name, argument(viewer, known, value))
                }
                Change::Offset(offset) => ("offset".into(), sizes(offset)),
                Change::Global(size) | Change::Local(Some(size)) => ("size".into(), sizes(size)),
                Change::Local(None) => ("size".into(), Shown::Null),
                Change::ExecInfo(name, bytes) => {
                    ("value".into(), answer::decode(viewer, name.into(), &bytes))
                }
            };
            shown.push(Shown::Struct(vec![
                ("launch".into(), number(place as u64)),
                (name.into(), value),
            ]));
        }
        Some(Shown::List(shown))
    }
}

fn pointer(allocation: &Object, offset: u64) -> String {
    if offset == 0 { allocation.name.to_string() } else { format!("{}+{offset}", allocation.name) }
}

/// An object's name, with its size or shape if it is memory.
pub(crate) fn described(viewer: &Viewer, object: &Object) -> Shown {
    let name = Shown::symbol(object.name.to_string());
    match object.memory().map(|memory| (memory.image, memory.size)) {
        Some((Some((image, format)), _)) => {
            let extent = image.extent();
            let used = extent.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1);
            let sides: Vec<_> = extent[..used].iter().map(u64::to_string).collect();
            let member = |set, value: u32| viewer.word(Format::Enum(set), value.into(), 4);
            name.noted(format!(
                "{} {} {}",
                sides.join("x"),
                member("cl_channel_order", format.order),
                member("cl_channel_type", format.data_type)
            ))
        }
        Some((None, size)) => name.noted(text::count(size, "byte")),
        None => name,
    }
}

fn argument(viewer: &Viewer, parameter: Option<&Parameter>, argument: Argument) -> Shown {
    match argument {
        Argument::Null => Shown::Null,
        Argument::Local(size) => Shown::symbol(format!("<{size} bytes of local memory>")),
        Argument::Object(object) => described(viewer, &object),
        Argument::Either(object) => {
            described(viewer, &object).noted("or a number equal to its handle")
        }
        Argument::Dangling(word) => viewer.word(Format::Handle(Class::Mem.name()), word, 8),
        Argument::Svm(allocation, offset) => Shown::symbol(pointer(&allocation, offset)),
        Argument::Value(bytes) => {
            match parameter.and_then(|parameter| Element::parse(&parameter.base_type)) {
                Some((element, 1)) if bytes.len() == element.size => {
                    viewer.value(element.format, &bytes)
                }
                Some((element, count @ 2..=16)) if bytes.len() >= element.size * count => viewer
                    .data(
                        element.format,
                        element.size,
                        Data::Inline(&bytes[..element.size * count]),
                    ),
                None if parameter.is_none() && matches!(bytes.len(), 1 | 2 | 4 | 8) => {
                    Shown::symbol(format!("{:#x}", ask::number(&bytes)))
                }
                _ => viewer.value(Format::Bytes, &bytes),
            }
        }
    }
}

fn add_exit(viewer: &Viewer, call: &Call, line: &mut Line) {
    let (Some(exit), Some(status)) = (call.raw.exit(), call.status()) else { return };
    // A new object may have the handle of one that has been released, even by this call.
    let objects = |class: &str, word: u64| {
        let new = call.created().iter().find(|object| object.handle == word);
        new.map(|object| object.name.to_string()).or_else(|| (viewer.objects)(class, word))
    };
    let viewer = &Viewer { objects: &objects, ..*viewer };
    let mut values = exit.values();
    let result = values.next().map_or(Shown::Null, |(field, value)| viewer.field(field, value));
    (line.status, line.failed) = (Some(status), status != 0);
    line.result = Some(match call.signature.returns {
        Returns::Nothing => Shown::symbol("void"),
        Returns::Status => result,
        _ if status == 0 || call.signature.find(Role::Errcode).is_none() => result,
        _ => Shown::symbol(result.to_string())
            .noted(viewer.word(ERROR, status as u64, 8).to_string()),
    });
    let outputs =
        call.signature.params.iter().enumerate().filter(|(_, param)| param.role.is_output());
    for ((index, param), (field, value)) in outputs.zip(values) {
        let written = value != Value::Data(Data::Null)
            && (status == 0 || param.role == Role::Errcode || field.element.is_some());
        let Some(arg) = line.args.get_mut(index).filter(|_| {
            written && (call.words[index] != 0 || param.role == Role::Errcode && status != 0)
        }) else {
            continue;
        };
        arg.1 = match (param.role, call.answer(viewer.contents)) {
            (Role::Answer(_), Some(bytes)) => {
                answer::decode(viewer, call.with_role(Role::Info), &bytes)
            }
            (Role::OutFormats(_), _) => {
                viewer.data(Format::Struct(IMAGE_FORMAT), 8, call.output_data(index))
            }
            _ => viewer.field(field, value),
        };
    }
    if call.signature.op == Op::Build {
        let details = call.details(viewer.contents);
        let mut logs: Vec<_> = details
            .iter()
            .filter(|answer| answer.0 == CL_PROGRAM_BUILD_LOG)
            .map(|answer| ask::trimmed(answer.1))
            .collect();
        logs.dedup();
        line.log = logs.join(&b'\n');
    }
}
