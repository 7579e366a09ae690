//! Each launch with its arguments and its source, and each submission with its commands.

use std::collections::{BTreeMap, HashMap};

use gputape_backend_opencl::api::geometry::Arguments;
use gputape_backend_opencl::api::{Id, Op};
use gputape_backend_opencl::kernels::{self, Kernels};
use gputape_backend_opencl::model::{self, Code, Recipe};
use gputape_tape::{Shown, text};
use serde::Serialize;

use super::Table;
use crate::inspect::printable;
use crate::paint::Paint;
use crate::readers::Readers;
use crate::trace::Queue;
use crate::{Call, Event, Walk, lines};

/// How many submissions are disassembled, and how many lines of each are kept.
const MAX_DISASSEMBLED: u64 = 500;
const MAX_LINES: usize = 300;
/// Once arguments come to about this many bytes, a launch with new ones is listed without them.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// A name, a type and a value.
type Argument = [String; 3];

#[derive(Default, Serialize)]
pub struct Launches {
    #[serde(serialize_with = "as_columns")]
    list: Vec<Launch>,
    /// Each name with the index of its source.
    names: Table<(String, usize)>,
    /// Each list has indices into `values`. The first stands for arguments that were left out.
    arguments: Table<Option<Vec<usize>>>,
    values: Table<Argument>,
    #[serde(skip)]
    argument_bytes: usize,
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

/// A page can have a million launches, so numbers and calls are given by their differences.
fn as_columns<S: serde::Serializer>(list: &[Launch], serializer: S) -> Result<S::Ok, S::Error> {
    let column = |of: fn(&Launch) -> u64| Vec::from_iter(list.iter().map(of));
    let steps = |of: fn(&Launch) -> u64| {
        let mut last = 0;
        Vec::from_iter(
            list.iter().map(|it| of(it).wrapping_sub(std::mem::replace(&mut last, of(it))) as i64),
        )
    };
    let has_times = list.iter().any(|it| it.time.is_some());
    let times = Vec::from_iter(list.iter().map(|it| it.time).filter(|_| has_times));
    (
        steps(|it| it.number),
        steps(|it| it.call),
        column(|it| it.name as u64),
        column(|it| it.arguments as u64),
        times,
    )
        .serialize(serializer)
}

impl Launches {
    pub fn new() -> Launches {
        let mut launches = Launches::default();
        launches.arguments.index(None);
        launches
    }

    fn list_of(&mut self, arguments: impl Iterator<Item = Argument>) -> usize {
        let has_room = self.argument_bytes < MAX_ARGUMENT_BYTES;
        let index = |argument: Argument| match self.values.indices.get(&argument) {
            Some(&index) => Some(index),
            None => has_room.then(|| {
                self.argument_bytes += argument.iter().map(|it| it.len() + 4).sum::<usize>();
                self.values.index(argument)
            }),
        };
        let list = arguments.map(index).collect::<Option<Vec<_>>>();
        match self.arguments.indices.get(&list) {
            Some(&index) => index,
            None if has_room => {
                self.argument_bytes += 5 * list.iter().flatten().count();
                self.arguments.index(list)
            }
            None => 0,
        }
    }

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
            text += "`gputape dump --disasm` has all its commands.";
        }
        let (source, arguments) =
            (self.sources.index(["Commands".into(), text]), self.list_of([].into_iter()));
        self.list.push(Launch {
            number: call.launches.start,
            call: index,
            name: self.names.index((call.name().into(), source)),
            arguments,
            source,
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
            let set = Vec::from_iter(set.into_iter().flat_map(BTreeMap::values).cloned());
            let arguments = self.list_of(set.into_iter().chain(sizes(walk, call)));
            let kernel = self.kernels.index(&object);
            let source = *self.source_of.entry(kernel).or_insert_with(|| {
                self.sources.index(match kernel.map(|index| &self.kernels.list[index]) {
                    Some(kernels::Identity { program, recipe, .. }) => {
                        let options = text::escape(&recipe.options);
                        [
                            format!("Source of program#{program} {options}"),
                            source(&recipe.original()),
                        ]
                    }
                    None => ["Source".into(), "The tape does not have it.".into()],
                })
            });
            // A kernel of a known program gets its name at the end, when all its namesakes are known.
            let name = match (kernel, object.kernel()) {
                (None, Some(own)) => self.names.index((own.name().to_string(), source)),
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
        for launch in &mut self.list {
            let name = |kernel: usize| self.names.index((labels[kernel].clone(), launch.source));
            launch.name = launch.kernel.map_or(launch.name, name);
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
        Code::Source(source) => printable(source),
        Code::Linked(parts) => {
            parts.iter().map(|part| source(&part.original())).collect::<Vec<_>>().join("\n")
        }
        Code::Binaries(..) => "The tape has this program only as a binary.".into(),
        Code::Il(_) => "The tape has this program only as SPIR-V.".into(),
        Code::BuiltIn(_) => "This kernel is built into the device.".into(),
    }
}
