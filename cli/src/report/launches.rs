//! Each launch with its arguments and its source, and each submission with its commands.

use std::collections::{BTreeMap, HashMap};

use gputape_backend_opencl::api::geometry::Arguments;
use gputape_backend_opencl::api::{Class, Id, Op};
use gputape_backend_opencl::model::{Call, Code, Event, Model, Recipe};
use gputape_tape::{Shown, Tape, text};
use serde::Serialize;

use super::Table;
use crate::backends::{self, Readers};
use crate::lines;
use crate::terminal::Paint;
use crate::trace::Queue;

/// How many submissions are disassembled, and how many lines of each are kept.
const MAX_DISASSEMBLED: u64 = 500;
const MAX_LINES: usize = 300;

/// A name, a type and a value.
type Argument = [String; 3];

#[derive(Default, Serialize)]
pub struct Launches {
    list: Vec<Launch>,
    names: Table<String>,
    arguments: Table<Vec<Argument>>,
    /// Each with a title.
    sources: Table<[String; 2]>,
    /// The arguments of each kernel object, and the source of each program, by their serials.
    #[serde(skip)]
    set: HashMap<u64, BTreeMap<u64, Argument>>,
    #[serde(skip)]
    programs: HashMap<(u64, usize), usize>,
    #[serde(skip)]
    submissions: u64,
}

/// Its number, its call, indices of its name, arguments and source, and its recorded device time.
#[derive(Serialize)]
struct Launch(u64, u64, usize, usize, usize, Option<u64>);

impl Launches {
    pub fn see(&mut self, tape: &Tape, model: &Model, event: &Event, readers: &mut Readers) {
        match event {
            Event::Enter(call) if call.status().is_none_or(|status| status == 0) => {
                self.call(tape, model, call)
            }
            Event::Exit(call) if call.signature.id == Id::clCloneKernel => {
                let set = call.object(0).and_then(|kernel| self.set.get(&kernel.serial)).cloned();
                self.set.extend(call.created().first().map(|clone| clone.serial).zip(set));
            }
            Event::OtherEnter(index, call) if backends::submissions(call) != 0 => {
                let (mut text, mut count) = (String::new(), 0);
                if self.submissions < MAX_DISASSEMBLED {
                    readers.disassemble(call, tape.contents(), &mut |decoded| {
                        count += 1;
                        if count <= MAX_LINES {
                            text += lines::decoded(&decoded, Paint::NONE).to_string().trim_start();
                            text.push('\n');
                        }
                    });
                }
                if count == 0 || count > MAX_LINES {
                    text += &format!(
                        "`gputape dump --disasm --range {index}..{}` has all its commands.",
                        index + 1
                    );
                }
                let source = self.sources.index(["Commands".into(), text]);
                let (name, arguments) = (
                    self.names.index(call.entry.kind.name.into()),
                    self.arguments.index(Vec::new()),
                );
                self.list.push(Launch(self.submissions, *index, name, arguments, source, None));
                self.submissions += backends::submissions(call);
            }
            _ => {}
        }
    }

    fn call(&mut self, tape: &Tape, model: &Model, call: &Call) {
        if let (Op::SetArg | Op::SetArgPointer, Some(kernel)) = (call.signature.op, call.object(0))
        {
            let line = model.line(&tape.schema, tape.contents(), call, false);
            let Some((_, value)) = line.args.last() else { return };
            let member = |name| {
                let Shown::Struct(members) = value else { return None };
                members.iter().find(|member| member.0 == name).map(|member| member.1.to_string())
            };
            let index = call.named("arg_index");
            let name = member("name").unwrap_or_else(|| format!("argument {index}"));
            let argument = [
                name,
                member("type").unwrap_or_default(),
                member("value").unwrap_or_else(|| value.to_string()),
            ];
            self.set.entry(kernel.serial).or_default().insert(index, argument);
        }
        let deferred = call.deferred();
        let own = (!call.signature.is_deferred()).then_some(call);
        let launching = own.into_iter().chain(deferred.iter().map(|it| &**it));
        let launching =
            launching.filter_map(|it| Some((it.first(Class::Kernel)?, it.launch.as_ref()?)));
        for (number, (kernel, launch)) in (call.first_launch..).zip(launching) {
            // Those in a command buffer were taken when it was recorded, and may have been set since.
            let set = self.set.get(&kernel.serial).filter(|_| deferred.is_empty());
            let set = set.into_iter().flat_map(BTreeMap::values).cloned();
            let arguments = self.arguments.index(set.chain(sizes(tape, model, call)).collect());
            let program = kernel
                .owner(Class::Program)
                .and_then(|it| Some((it, it.program()?.recipe.borrow().original())));
            let source = match program {
                Some((program, recipe)) => {
                    let key = (program.serial, std::rc::Rc::as_ptr(&recipe) as usize);
                    *self.programs.entry(key).or_insert_with(|| {
                        let title =
                            format!("Source of {} {}", program.name, text::escape(&recipe.options));
                        self.sources.index([title, source(&recipe)])
                    })
                }
                None => self.sources.index(["Source".into(), "The tape does not have it.".into()]),
            };
            self.list.push(Launch(
                number,
                call.index,
                self.names.index(launch.kernel.to_string()),
                arguments,
                source,
                None,
            ));
        }
    }

    pub fn has_call(&self, call: u64) -> bool {
        self.list.binary_search_by_key(&call, |launch| launch.1).is_ok()
    }

    pub fn time(&mut self, queues: &[Queue]) {
        for command in queues.iter().flat_map(|queue| &queue.commands) {
            let at = self.list.partition_point(|launch| launch.1 < command.call);
            // A command buffer has one time for all its launches.
            if let [own, rest @ ..] = &mut self.list[at..]
                && own.1 == command.call
                && rest.first().is_none_or(|next| next.1 != command.call)
            {
                own.5 = Some(command.span.end - command.span.start);
            }
        }
    }
}

/// Those of a launch's offset, global size and local size that it has.
fn sizes(tape: &Tape, model: &Model, call: &Call) -> impl Iterator<Item = Argument> {
    let args = model.line(&tape.schema, tape.contents(), call, false).args.into_iter();
    let given = args.filter(|(name, value)| name.contains("_work_") && *value != Shown::Null);
    given.map(|(name, value)| [name.replace("_work_", " "), String::new(), value.to_string()])
}

fn source(recipe: &Recipe) -> String {
    match &*recipe.code {
        Code::Source(source) => {
            let lines = source.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
            let escaped = |line: &[u8]| {
                line.split(|&byte| byte == b'\t').map(text::escape).collect::<Vec<_>>().join("\t")
            };
            lines.map(escaped).collect::<Vec<_>>().join("\n")
        }
        Code::Linked(parts) => {
            parts.iter().map(|part| source(&part.original())).collect::<Vec<_>>().join("\n")
        }
        Code::Binaries(..) => "The tape has this program only as a binary.".into(),
        Code::Il(_) => "The tape has this program only as SPIR-V.".into(),
        Code::BuiltIn(_) => "This kernel is built into the device.".into(),
    }
}
