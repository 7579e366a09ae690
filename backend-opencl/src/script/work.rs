//! Describes a script as [`Work`], in no terms of OpenCL's.

use std::ops::Range;

use gputape_core::content::Hash;
use gputape_core::schema::Format;
use gputape_engine::work::{self, Floats, Image, Operand, Value, Work};
use gputape_engine::{History, Subject};
use gputape_tape::{Shown, text};

use super::{
    Access, Action, Argument, Kind, Launch, MemoryId, Place, Script, Shape, Step, Use, element_of,
};
use crate::api::ask;
use crate::api::names::{CL_ARGB, CL_BGRA, name_of};
use crate::model::{Code, Element, Recipe};
use crate::source::Parameter;

impl Work for Script {
    fn step_count(&self) -> usize {
        self.steps.len()
    }

    fn step(&self, index: usize) -> work::Step {
        let step = &self.steps[index];
        let alone =
            |memory| vec![Use { memory, argument: None, access: Access::Writes, element: None }];
        let (action, uses) = match &step.action {
            Action::Create { memory, .. } => (work::Action::Create, alone(*memory)),
            Action::Release(memory) => (work::Action::Release, alone(*memory)),
            Action::Write(..) | Action::Patch { .. } | Action::Forward { .. } => {
                (work::Action::Upload, step.uses())
            }
            Action::Read(read) => {
                let (is_seen, is_forwarded) = (!read.silent, read.slot.is_some());
                (work::Action::Read { is_seen, is_forwarded }, step.uses())
            }
            Action::Command(_) => (work::Action::Copy, step.uses()),
            &Action::Launch(Launch { number, kernel, .. }) => {
                (work::Action::Launch { number, kernel }, step.uses())
            }
            Action::Finish => (work::Action::Wait, Vec::new()),
        };
        let operands = uses.iter().map(|used| self.operand(step, used)).collect();
        work::Step { call: step.call, name: step.name, action, operands }
    }

    fn launch_count(&self) -> u64 {
        self.launch_count
    }

    fn launch(&self, index: usize) -> Option<work::Launch> {
        let launch = self.steps[index].launch()?;
        let sides = |sides: [u64; 3]| sides[..launch.dimensions].to_vec();
        let argument = |index: usize| {
            let parameter = self.kernels[launch.kernel].parameters.get(index);
            work::Argument {
                name: parameter.map(|it| it.name.clone()).unwrap_or_default(),
                type_name: parameter.map(|it| it.base_type.clone()).unwrap_or_default(),
                value: self.value(launch, index, parameter),
            }
        };
        Some(work::Launch {
            offset: launch.offset.map(sides),
            global: sides(launch.global),
            local: launch.local.map(sides),
            arguments: (0..launch.arguments.len()).map(argument).collect(),
        })
    }

    fn kernel(&self, kernel: usize) -> work::Kernel {
        let kernel = &self.kernels[kernel];
        let program = &self.programs[kernel.program];
        work::Kernel {
            name: kernel.name.clone(),
            program: program.name.to_string(),
            options: text::escape(options(&program.recipe.original())),
            parameters: kernel.parameters.iter().map(|it| it.name.clone()).collect(),
            order_matters: program.recipe.order_matters(&kernel.name),
            is_disassembled: false,
        }
    }

    fn source(&self, kernel: usize) -> Option<Vec<u8>> {
        source(&self.programs[self.kernels[kernel].program].recipe.original())
    }

    fn object_name(&self, object: usize) -> String {
        self.memories[object].name.to_string()
    }

    fn touched(&self, index: usize) -> Vec<Range<u64>> {
        let place = match &self.steps[index].action {
            Action::Write(place, _)
            | Action::Patch { place, .. }
            | Action::Forward { place, .. } => place,
            Action::Read(read) => &read.place,
            _ => return Vec::new(),
        };
        place.ranges(&self[place.memory])
    }

    /// Only the step itself counts, since two sides have the same inputs.
    fn subject(&self, index: usize, operand: usize) -> Subject {
        let step = &self.steps[index];
        let used = step.uses()[operand];
        let history = match step.launch() {
            Some(launch) => {
                let pads = self.pads(step, &used);
                History {
                    element: self.element(step, &used),
                    padded_from: (pads == Some(true)).then_some(0),
                    maybe_padded_from: (pads == Some(false)).then_some(0),
                    order_matters: self.order_matters(launch),
                    ..History::default()
                }
            }
            None => step.subject.as_ref().map_or_else(History::default, |subject| History {
                unwritten: Vec::new(),
                ..subject.history.clone()
            }),
        };
        Subject { size: self.place_of(step, &used).size(), history, ..Subject::default() }
    }

    fn members(&self, index: usize, operand: usize) -> Option<Floats> {
        let step = &self.steps[index];
        let name = self.parameter(step, step.uses().get(operand)?)?.base_type.strip_suffix('*')?;
        let program = &self.programs[self.kernels[step.launch()?.kernel].program];
        program.recipe.members(Some(name).filter(|it| Element::parse(it).is_none())?)
    }

    fn has_plain_bytes(&self, index: usize, operand: usize) -> bool {
        let step = &self.steps[index];
        self.cast(step, &step.uses()[operand]) == Some(None)
    }

    fn recorded(&self, index: usize) -> Option<Vec<Hash>> {
        let Action::Read(read) = &self.steps[index].action else { return None };
        read.expected.as_ref()?.hashes(self.tape.contents()).ok()
    }

    fn fingerprint(&self, index: usize) -> Option<Vec<u8>> {
        let step = &self.steps[index];
        let hashes = |blob: &super::Blob| blob.hashes(self.tape.contents()).ok();
        let own = match &step.action {
            Action::Write(_, blob) => format!("{:?}", hashes(blob)?),
            Action::Patch { before, after, .. } => {
                format!("{:?}", [hashes(before)?, hashes(after)?])
            }
            Action::Command(command) => {
                let spell = |argument: &Argument| match argument {
                    Argument::Word(number) | Argument::Pointer(_, number) => number.to_string(),
                    Argument::Bytes(bytes) => format!("{bytes:?}"),
                    Argument::Memory(id) => format!("{:?}", self[*id].span),
                    _ => String::new(),
                };
                format!("{} {:?}", step.name, Vec::from_iter(command.operands.iter().map(spell)))
            }
            _ => return None,
        };
        Some(format!("{own} {:?}", self.touched(index)).into())
    }

    fn limits(&self) -> Vec<String> {
        self.limits.iter().map(ToString::to_string).collect()
    }
}

impl Script {
    /// The bytes that stand for one of a step's uses.
    pub(super) fn place_of(&self, step: &Step, used: &Use) -> Place {
        match &step.action {
            Action::Read(read) => read.place,
            _ => Place::whole(used.memory, &self[used.memory]),
        }
    }

    fn parameter(&self, step: &Step, used: &Use) -> Option<&Parameter> {
        self.kernels[step.launch()?.kernel].parameters.get(used.argument?)
    }

    /// The declared type of a use's elements, or for bytes and shorts, the floats that the kernel takes them as.
    fn element(&self, step: &Step, used: &Use) -> Option<Element> {
        element_of(&self[used.memory], self.cast(step, used).flatten().or(used.element))
    }

    /// As [`Recipe::pointer_use`] gives it, for a pointer that may stand for floats.
    fn cast(&self, step: &Step, used: &Use) -> Option<Option<Element>> {
        const LOOSE: [&str; 5] = ["char*", "uchar*", "void*", "short*", "ushort*"];
        let kernel = &self.kernels[step.launch()?.kernel];
        let parameter = self.parameter(step, used).filter(|it| LOOSE.contains(&&*it.base_type))?;
        self.programs[kernel.program].recipe.pointer_use(&kernel.name, &parameter.name)
    }

    /// As [`Recipe::pads`] gives it.
    fn pads(&self, step: &Step, used: &Use) -> Option<bool> {
        let is_buffer = !matches!(self[used.memory].kind, Kind::Image(..));
        let parameter = self.parameter(step, used).filter(|_| is_buffer)?;
        self.programs[self.kernels[step.launch()?.kernel].program].recipe.pads(parameter.pointee())
    }

    fn operand(&self, step: &Step, used: &Use) -> Operand {
        let memory = &self[used.memory];
        let element = self.element(step, used);
        let argument = step.launch().zip(used.argument).map(|(it, index)| &it.arguments[index]);
        let (lanes, image) = match memory.kind {
            Kind::Image(desc, format, pixel) => {
                let colours = match format.order.into() {
                    CL_BGRA => [2, 1, 0],
                    CL_ARGB => [1, 2, 3],
                    _ => [0, 1, 2],
                };
                let lanes = pixel as usize / element.map_or(1, |it| it.size);
                let format =
                    [("cl_channel_order", format.order), ("cl_channel_type", format.data_type)]
                        .map(|(set, value)| name_of(set, value.into()).unwrap_or("?"));
                (lanes, Some(Image { extent: desc.extent(), colours, format }))
            }
            _ => match self.parameter(step, used).and_then(Parameter::pointee) {
                Some((_, 3)) => (4, None),
                pointee => (pointee.map_or(1, |(_, lanes)| lanes), None),
            },
        };
        Operand {
            object: used.memory.0,
            block: memory.root.0,
            span: memory.span.clone(),
            argument: used.argument,
            start: if let Some(Argument::Pointer(_, offset)) = argument { *offset } else { 0 },
            access: used.access,
            element,
            lanes: lanes.max(1),
            is_padded: lanes == 4 && self.pads(step, used) == Some(true),
            image,
        }
    }

    fn value(&self, launch: &Launch, index: usize, parameter: Option<&Parameter>) -> Value {
        Value::Plain(match &launch.arguments[index] {
            Argument::Memory(_) | Argument::Pointer(..) => {
                let operand = launch.uses.iter().position(|used| used.argument == Some(index));
                return operand.map_or(Value::Plain(Shown::Null), Value::Memory);
            }
            Argument::Local(size) => return Value::Local(*size),
            Argument::Null | Argument::Word(_) => Shown::Null,
            Argument::Sampler(sampler) => {
                let sampler = self.samplers[*sampler];
                let name = |set, value| name_of(set, value as i64).unwrap_or("?");
                Shown::symbol(format!(
                    "{} {}{}",
                    name("cl_addressing_mode", sampler.addressing),
                    name("cl_filter_mode", sampler.filter),
                    if sampler.normalized == 0 { "" } else { " normalized" }
                ))
            }
            Argument::Bytes(bytes) => {
                match parameter.and_then(|it| Element::parse(&it.base_type)) {
                    _ if self.has_pointers(launch, bytes) => self.words(launch, bytes),
                    Some((element, lanes)) if bytes.len() >= element.size * lanes => {
                        numbers(element, &bytes[..element.size * lanes])
                    }
                    _ => numbers(Element::WORD, bytes),
                }
            }
        })
    }

    /// The SVM that a word of a launch's argument points into, and the offset.
    fn pointee(&self, launch: &Launch, word: &[u8]) -> Option<(MemoryId, u64)> {
        launch.uses.iter().find_map(|used| {
            let Kind::Svm { address, .. } = self[used.memory].kind else { return None };
            let offset = ask::number(word).checked_sub(address)?;
            (offset <= self[used.memory].size).then_some((used.memory, offset))
        })
    }

    fn has_pointers(&self, launch: &Launch, bytes: &[u8]) -> bool {
        bytes.chunks_exact(8).any(|word| self.pointee(launch, word).is_some())
    }

    /// A struct's words, with each pointer as the name of what it points to.
    fn words(&self, launch: &Launch, bytes: &[u8]) -> Shown {
        let show = |word| match self.pointee(launch, word) {
            Some((id, offset)) => Shown::symbol(format!("{}+{offset}", self[id].name)),
            None => Shown::number(Format::Hex, ask::number(word), 8),
        };
        Shown::List(bytes.chunks(8).map(show).collect())
    }
}

impl Place {
    /// The bytes of its root that it touches. Those of an image over a buffer are not known exactly.
    fn ranges(&self, memory: &super::Memory) -> Vec<Range<u64>> {
        match (self.shape, memory.kind) {
            (Shape::Image { origin, region, pixel }, Kind::Image(desc, ..))
                if memory.parent.is_none() && desc.mip_levels <= 1 =>
            {
                let [width, height, _] = desc.extent();
                let row = |row: u64| {
                    let (y, z) = (origin[1] + row % region[1], origin[2] + row / region[1]);
                    let start = ((z * height + y) * width + origin[0]) * pixel;
                    start..start + region[0] * pixel
                };
                (0..self.rows()).map(row).collect()
            }
            (Shape::Rect { .. }, _) => {
                let pieces = self.region().into_iter().flat_map(|it| it.pieces(0..self.size()));
                pieces.map(|it| memory.span.start + it.start..memory.span.start + it.end).collect()
            }
            _ => vec![self.span(memory).0],
        }
    }
}

/// One number, or a list of several.
fn numbers(element: Element, bytes: &[u8]) -> Shown {
    let mut all: Vec<_> =
        bytes.chunks(element.size).map(|it| element.show(ask::number(it))).collect();
    if all.len() == 1 { all.remove(0) } else { Shown::List(all) }
}

fn options(recipe: &Recipe) -> Vec<u8> {
    match &*recipe.code {
        Code::Linked(parts) if !parts.is_empty() => options(&parts[0].original()),
        _ => ask::trimmed(&recipe.options).trim_ascii().to_vec(),
    }
}

/// A program's text, and after it that of each header.
fn source(recipe: &Recipe) -> Option<Vec<u8>> {
    match &*recipe.code {
        Code::Source(text) => {
            let headers = recipe.includes.files.iter().chain(&recipe.headers).map(|header| {
                let name = header.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                [b"\n// ", name, b"\n", &header.text[..]].concat()
            });
            Some([ask::trimmed(text).to_vec()].into_iter().chain(headers).flatten().collect())
        }
        Code::Linked(parts) => {
            let parts = parts.iter().map(|part| source(&part.original()));
            Some(parts.collect::<Option<Vec<_>>>()?.join(&b'\n'))
        }
        _ => None,
    }
}
