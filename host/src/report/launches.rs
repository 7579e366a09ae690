//! Each launch with its arguments and its source, and each submission with its commands.

use std::collections::{BTreeMap, HashMap};

use gputape_backend_opencl::api::geometry::Arguments;
use gputape_backend_opencl::api::{Id, Op};
use gputape_backend_opencl::kernels::{self, Kernels};
use gputape_backend_opencl::model::{self, Code, Recipe};
use gputape_tape::{Shown, text};
use serde::Serialize;

use super::Table;
use crate::paint::Paint;
use crate::readers::Readers;
use crate::trace::Queue;
use crate::{Call, Event, Walk, lines};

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
    /// The arguments that are set on each kernel object, by its serial.
    #[serde(skip)]
    set: HashMap<u64, BTreeMap<u64, Argument>>,
    #[serde(skip)]
    kernels: Kernels,
    /// The index of each kernel's source.
    #[serde(skip)]
    source_of: HashMap<Option<usize>, usize>,
}

struct Launch {
    number: u64,
    call: u64,
    /// These three are indices into the tables.
    name: usize,
    arguments: usize,
    source: usize,
    /// How long it took on the recorded device.
    time: Option<u64>,
    /// An index into [`Launches::kernels`].
    kernel: Option<usize>,
}

/// As an array, because a page can have a million of them.
impl Serialize for Launch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.number, self.call, self.name, self.arguments, self.source, self.time)
            .serialize(serializer)
    }
}

impl Launches {
    pub fn see(&mut self, walk: &Walk, event: &Event, readers: &mut Readers) {
        match event {
            Event::Enter(call @ Call { opencl: Some(opencl), .. }) => {
                self.set_argument(walk, call, opencl);
                self.launch(walk, call, opencl);
            }
            Event::Enter(call) if call.is_submission() => self.submission(walk, call, readers),
            Event::Exit(Call { opencl: Some(call), .. })
                if call.signature.id == Id::clCloneKernel =>
            {
                let set = call.object(0).and_then(|kernel| self.set.get(&kernel.serial)).cloned();
                self.set.extend(call.created().first().map(|clone| clone.serial).zip(set));
            }
            _ => {}
        }
    }

    fn submission(&mut self, walk: &Walk, call: &Call, readers: &mut Readers) {
        let (mut text, mut count, index) = (String::new(), 0, call.index);
        if call.launches.start < MAX_DISASSEMBLED {
            readers.disassemble(call, walk.tape.contents(), &mut |decoded| {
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
        self.list.push(Launch {
            number: call.launches.start,
            call: index,
            name: self.names.index(call.name().into()),
            arguments: self.arguments.index(Vec::new()),
            source: self.sources.index(["Commands".into(), text]),
            time: None,
            kernel: None,
        });
    }

    fn set_argument(&mut self, walk: &Walk, call: &Call, opencl: &model::Call) {
        let sets =
            matches!(opencl.signature.op, Op::SetArg | Op::SetArgPointer) && opencl.succeeded();
        let Some(kernel) = opencl.object(0).filter(|_| sets) else { return };
        let Some((_, value)) = walk.names().line(call, false).args.pop() else { return };
        let member = |name| {
            let Shown::Struct(members) = &value else { return None };
            members.iter().find(|member| member.0 == name).map(|member| member.1.to_string())
        };
        let index = opencl.named("arg_index");
        let argument = [
            member("name").unwrap_or_else(|| format!("argument {index}")),
            member("type").unwrap_or_default(),
            member("value").unwrap_or_else(|| value.to_string()),
        ];
        self.set.entry(kernel.serial).or_default().insert(index, argument);
    }

    fn launch(&mut self, walk: &Walk, call: &Call, opencl: &model::Call) {
        for (number, object) in call.launches.clone().zip(opencl.launched()) {
            // A command buffer took its arguments when it was recorded, and they may have been set since.
            let set = self.set.get(&object.serial).filter(|_| opencl.launch.is_some());
            let set = set.into_iter().flat_map(BTreeMap::values).cloned();
            let arguments = self.arguments.index(set.chain(sizes(walk, call)).collect());
            let kernel = self.kernels.index(&object);
            let source = *self.source_of.entry(kernel).or_insert_with(|| {
                self.sources.index(match kernel.map(|index| &self.kernels.list[index]) {
                    Some(kernels::Identity { program, recipe, .. }) => {
                        let options = text::escape(&recipe.options);
                        [format!("Source of program#{program} {options}"), source(recipe)]
                    }
                    None => ["Source".into(), "The tape does not have it.".into()],
                })
            });
            // A kernel of a known program gets its name at the end, when all its namesakes are known.
            let name = match (kernel, object.kernel()) {
                (None, Some(own)) => self.names.index(own.name().to_string()),
                _ => 0,
            };
            self.list.push(Launch {
                number,
                call: call.index,
                name,
                arguments,
                source,
                time: None,
                kernel,
            });
        }
    }

    pub fn has_call(&self, call: u64) -> bool {
        self.list.binary_search_by_key(&call, |launch| launch.call).is_ok()
    }

    /// Gives the launches their kernels' names and their device times.
    pub fn finish(&mut self, queues: &[Queue]) {
        let labels = kernels::labels(&self.kernels.list);
        let names = Vec::from_iter(labels.into_iter().map(|label| self.names.index(label)));
        for launch in &mut self.list {
            launch.name = launch.kernel.map_or(launch.name, |kernel| names[kernel]);
        }
        for command in queues.iter().flat_map(|queue| &queue.commands) {
            let at = self.list.partition_point(|launch| launch.call < command.call);
            // A command buffer has one time for all its launches.
            if let [own, rest @ ..] = &mut self.list[at..]
                && own.call == command.call
                && rest.first().is_none_or(|next| next.call != command.call)
            {
                own.time = Some(command.span.end - command.span.start);
            }
        }
    }
}

/// Those of a launch's offset, global size and local size that it has.
fn sizes(walk: &Walk, call: &Call) -> impl Iterator<Item = Argument> {
    let args = walk.names().line(call, false).args.into_iter();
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
