//! A script's steps as the ops that a model is cut from.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use gputape_engine::model::{Access, Kind, Op, Operand};
use zerocopy::IntoBytes;

use crate::model::{Code, Recipe};
use crate::script::feedback::covers_target;
use crate::script::{self, Action, Argument, Blob, MemoryId, Place, Read, Script, Shape, Step};

/// The steps that an op stands for.
#[derive(Clone)]
pub(super) struct Source {
    pub steps: Range<usize>,
    /// What a transfer moves.
    pub place: Option<Place>,
    /// Its first step, or if it has none, that of the same upload in another frame.
    pub like: usize,
}

pub(super) fn ops(script: &Script) -> (Vec<Op>, Vec<Source>) {
    let (kernels, mut all, mut end) = (kernel_families(script), Vec::new(), 0);
    let echoes = echoes(script);
    // One call can become several writes, as when only some blocks of shared memory have changed.
    // What is written through a map of such memory is written again in the name of the call that made it.
    let is_one_upload = |one: &Step, next: &Step| {
        let [first, second] = [one, next].map(|step| written(step).map(|place| place.memory));
        first == second
            && first.is_some_and(|it| [one.call, script[it].made_by].contains(&next.call))
    };
    for steps in script.steps.chunk_by(is_one_upload) {
        let step = &steps[0];
        let rewritten =
            script.rewrites.get(&step.call).filter(|_| steps.len() == 1).map(|it| it.place);
        end += steps.len();
        let (kind, family, place) = match &step.action {
            // The replay has shown that the device made these changes, to memory that the program can see.
            Action::Patch { place, contested: true, .. } => match is_read(script, end, place) {
                true => continue,
                false => (Kind::Download, hash("download"), Some(*place)),
            },
            Action::Patch { before, after, .. }
                if steps.len() == 1 && before == after && rewritten.is_none() =>
            {
                continue;
            }
            Action::Write(first, _)
            | Action::Patch { place: first, .. }
            | Action::Forward { place: first, .. } => {
                let place = rewritten.unwrap_or_else(|| uploaded(script, steps, *first));
                let is_linear = matches!(place.shape, Shape::Linear { .. });
                (Kind::Upload { is_linear }, hash("upload"), Some(place))
            }
            Action::Read(read) if !read.silent && !echoes.contains(&(end - 1)) => {
                (Kind::Download, hash("download"), Some(read.place))
            }
            Action::Launch(launch) => (Kind::Launch(launch.number), kernels[launch.kernel], None),
            Action::Command(command) => (Kind::Other, hash(command.id as usize), None),
            _ => continue,
        };
        let values = step.launch().into_iter().flat_map(|launch| launch.arguments.iter());
        let values = values.filter_map(|argument| match argument {
            Argument::Bytes(bytes) => Some(bytes.clone()),
            _ => None,
        });
        let op = Op {
            call: step.call,
            name: step.name,
            kind,
            family,
            form: hash((family, form(script, step, place))),
            operands: operands(script, step, place),
            values: values.collect(),
        };
        let start = end - steps.len();
        all.push((op, Source { steps: start..end, place, like: start }));
    }
    super::still::fill_in(script, &all).into_iter().unzip()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn written(step: &Step) -> Option<Place> {
    match step.action {
        Action::Write(place, _)
        | Action::Patch { place, contested: false, .. }
        | Action::Forward { place, .. } => Some(place),
        _ => None,
    }
}

/// The reads that only give the program back a constant that it wrote, again and again. OpenCV makes them of
/// its small matrices.
fn echoes(script: &Script) -> HashSet<usize> {
    let (mut written, mut by_bytes) = (HashMap::new(), HashMap::<_, Vec<usize>>::new());
    let (root, contents) = (|memory: MemoryId| script[memory].root, script.tape.contents());
    for (index, step) in script.steps.iter().enumerate() {
        match &step.action {
            Action::Write(place, bytes) => _ = written.insert(root(place.memory), (place, bytes)),
            Action::Read(Read { place, expected, .. }) => {
                let is_alike =
                    |it: &Blob, hashes: &[_]| it.hashes(contents).is_ok_and(|it| it == hashes);
                if let Some(&(sent, bytes)) = written.get(&root(place.memory))
                    && sent == place
                    && let Ok(hashes) = bytes.hashes(contents)
                    && expected.iter().all(|it| it.is_same_as(bytes) || is_alike(it, &hashes))
                {
                    by_bytes.entry(hashes).or_default().push(index);
                }
            }
            _ => {
                let changed =
                    step.uses().into_iter().filter(|it| it.access == script::Access::Writes);
                changed.for_each(|used| _ = written.remove(&root(used.memory)));
            }
        }
    }
    by_bytes.into_values().filter(|reads| reads.len() > 1).flatten().collect()
}

/// Whether the program read some of a place's object after the launch before a step, and before the next.
fn is_read(script: &Script, step: usize, place: &Place) -> bool {
    let ((before, after), is_transfer) =
        (script.steps.split_at(step), |it: &&Step| it.launch().is_none());
    let mut around =
        before.iter().rev().take_while(is_transfer).chain(after.iter().take_while(is_transfer));
    around.any(|it| matches!(&it.action, Action::Read(read) if !read.silent && read.place.memory == place.memory))
}

/// The one place that the writes of an upload lie in.
fn uploaded(script: &Script, steps: &[Step], first: Place) -> Place {
    let memory = &script[first.memory];
    let is_shared_memory = steps[0].call == memory.made_by;
    let are_within = steps[1..].iter().all(|step| matches!(step.action, Action::Forward { .. }));
    if are_within && !is_shared_memory { first } else { Place::whole(first.memory, memory) }
}

/// For each kernel, a number that it shares with those that were built from the same text in the same way.
fn kernel_families(script: &Script) -> Vec<u64> {
    let mut firsts = HashMap::<u64, Vec<(usize, std::rc::Rc<Recipe>)>>::new();
    let first_alike = |(index, program): (usize, &script::Program)| {
        let recipe = program.recipe.original();
        let text = if let Code::Source(text) = &*recipe.code { hash(text) } else { 0 };
        let alike = firsts.entry(text).or_default();
        let first = alike.iter().find(|first| first.1 == recipe).map(|first| first.0);
        alike.extend(first.is_none().then_some((index, recipe)));
        first.unwrap_or(index)
    };
    let programs: Vec<_> = script.programs.iter().enumerate().map(first_alike).collect();
    script.kernels.iter().map(|kernel| hash((programs[kernel.program], &kernel.name))).collect()
}

/// Leaves out a buffer's size, because an allocator may hand out any that is large enough.
fn object_form(script: &Script, id: MemoryId) -> u64 {
    let memory = &script[id];
    let image = match &memory.kind {
        script::Kind::Image(desc, format, _) => Some((desc.as_bytes(), format.as_bytes())),
        _ => None,
    };
    let is_svm = matches!(script[memory.root].kind, script::Kind::Svm { .. });
    hash((image, is_svm, memory.span.start, memory.parent.map(|_| memory.size)))
}

fn form(script: &Script, step: &Step, place: Option<Place>) -> u64 {
    let argument = |argument: &Argument| match argument {
        Argument::Bytes(bytes) if step.launch().is_some() => hash((0, bytes.len())),
        Argument::Bytes(bytes) => hash((1, bytes)),
        Argument::Word(word) | Argument::Local(word) => hash((2, word)),
        Argument::Null => 0,
        Argument::Memory(id) => object_form(script, *id),
        Argument::Pointer(_, offset) => hash((3, offset)),
        Argument::Sampler(sampler) => hash((4, sampler)),
    };
    match (&step.action, place) {
        (Action::Launch(it), _) => {
            let arguments = Vec::from_iter(it.arguments.iter().map(argument));
            hash((arguments, it.uses.len(), it.dimensions, it.offset, it.global, it.local))
        }
        (Action::Command(it), _) => hash(Vec::from_iter(it.operands.iter().map(argument))),
        (_, place) => hash(place.map(|it| (it.shape, object_form(script, it.memory)))),
    }
}

fn operands(script: &Script, step: &Step, place: Option<Place>) -> Vec<Operand> {
    let operand = |used: script::Use| {
        let memory = &script[used.memory];
        let all = 0..script[memory.root].size;
        let is_all = match (&step.action, place) {
            (Action::Command(command), _) => memory.span == all && covers_target(script, command),
            (_, place) => place.is_some_and(|place| place.span(memory) == (all, true)),
        };
        let access = match used.access {
            _ if matches!(step.action, Action::Patch { contested: true, .. }) => Access::Reads,
            script::Access::Writes if is_all => Access::Replaces,
            script::Access::Writes => Access::MayWrite,
            _ => Access::Reads,
        };
        Operand { memory: memory.root.0, access }
    };
    step.uses().into_iter().map(operand).collect()
}
