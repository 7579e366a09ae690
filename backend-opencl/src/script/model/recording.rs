//! Runs a recording op by op, and describes each.

use std::collections::HashMap;
use std::fs::File;
use std::rc::Rc;

use gputape_engine::Stop;
use gputape_engine::model::{About, Details, Op, Plan, Recording, Site};

use super::ops::{Source, ops};
use crate::model::Element;
use crate::script::ports::{Port, Ports};
use crate::script::runner::Runner;
use crate::script::{
    Action, Argument, Error, Kind, MemoryId, Place, Read, Script, Shape, Use, element_of,
};

/// A recording of several frames.
pub struct Frames {
    pub(super) runner: Runner,
    pub(super) script: Rc<Script>,
    pub(super) sources: Vec<Source>,
    /// By their steps, the transfers, each with its number in `gputape info` if that lists it.
    ports: HashMap<usize, (Option<usize>, Port)>,
    /// The op that was last reached, and the first step that has not run.
    op: usize,
    next: usize,
}

impl Frames {
    pub fn new(runner: Runner) -> (Frames, Vec<Op>) {
        let script = runner.script.clone();
        let ((ops, sources), Ports { inputs, outputs, unlisted }) =
            (ops(&script), Ports::of(&script));
        let numbered = [inputs, outputs].into_iter().flat_map(|all| all.into_iter().enumerate());
        let listed = numbered.map(|(number, port)| (Some(number), port));
        let all = listed.chain(unlisted.into_iter().map(|port| (None, port)));
        let ports = all.map(|port| (port.1.step, port)).collect();
        (Frames { runner, script, sources, ports, op: 0, next: 0 }, ops)
    }

    /// What a transfer moves, or else all of an operand.
    pub(super) fn place(&self, Site { op, operand }: Site) -> Place {
        self.sources[op].place.unwrap_or_else(|| {
            let memory = self.script.steps[self.sources[op].steps.start].uses()[operand].memory;
            self.whole(memory)
        })
    }

    pub(super) fn whole(&self, memory: MemoryId) -> Place {
        Place::whole(memory, &self.script[memory])
    }

    /// The type as which a kernel uses an argument that is declared with this one.
    fn used_as(
        &self,
        declared: Option<Element>,
        argument: Option<(usize, usize)>,
    ) -> Option<Element> {
        let cast = |(kernel, index): (usize, usize)| {
            let kernel = &self.script.kernels[kernel];
            let recipe = &self.script.programs[kernel.program].recipe;
            recipe.cast(&kernel.name, &kernel.parameters.get(index)?.name)
        };
        argument.filter(|_| declared.is_none_or(|it| it.size == 1)).and_then(cast).or(declared)
    }

    fn about(&self, place: Place, declared: Option<Element>) -> About {
        let memory = &self.script[place.memory];
        let element = element_of(memory, declared);
        let shape = match (place.shape, memory.kind, element) {
            (
                Shape::Image { region: [width, height, depth], pixel, .. },
                Kind::Image(..),
                Some(it),
            ) => {
                let (leading, channels) = ([depth, height], pixel / it.size as u64);
                let sides = leading.into_iter().skip_while(|&side| side == 1).chain([width]);
                Some(sides.chain((channels > 1).then_some(channels)).collect())
            }
            _ => None,
        };
        About {
            object: Some(memory.name.to_string()),
            size: place.size(),
            is_whole: place.size() == self.script[memory.root].size,
            element,
            shape,
            ..About::default()
        }
    }
}

impl Recording for Frames {
    fn details(&self, op: usize) -> Details {
        let Source { steps, place, like } = &self.sources[op];
        if let Some(place) = place {
            let (listed, port) = self.ports.get(like).map(|it| (it.0, &it.1)).unzip();
            let operands =
                vec![self.about(*place, port.and_then(|it| self.used_as(it.element, it.argument)))];
            return Details { listed: listed.flatten(), operands, ..Details::default() };
        }
        let step = &self.script.steps[steps.start];
        let kernel = step.launch().map(|launch| &self.script.kernels[launch.kernel]);
        let declared = |index: usize| kernel.and_then(|kernel| kernel.parameters.get(index));
        let parameter =
            |index| (index, declared(index).map_or(String::new(), |it| it.name.clone()));
        let operand = |used: Use| About {
            parameter: used.argument.map(parameter),
            ..self.about(
                self.whole(used.memory),
                self.used_as(used.element, step.launch().map(|it| it.kernel).zip(used.argument)),
            )
        };
        let value = |(index, argument): (usize, &Argument)| {
            let Argument::Bytes(bytes) = argument else { return None };
            let element = declared(index).and_then(|it| Some(Element::parse(&it.base_type)?.0));
            let (parameter, size) = (Some(parameter(index)), bytes.len() as u64);
            let since = kernel.and_then(|it| it.first_set.get(&(index, bytes.clone())).copied());
            Some(About { parameter, size, element, since, ..About::default() })
        };
        let arguments = step.launch().into_iter().flat_map(|it| it.arguments.iter().enumerate());
        Details {
            kernel: kernel.map(|kernel| kernel.name.to_string()),
            listed: None,
            operands: step.uses().into_iter().map(operand).collect(),
            values: arguments.filter_map(value).collect(),
            pattern: if let Action::Command(it) = &step.action { it.pattern() } else { None },
        }
    }

    fn reach(&mut self, op: usize) -> Result<(), Stop> {
        let start = self.sources[op].steps.start;
        (self.next..start).try_for_each(|index| self.runner.step(index).map(drop))?;
        (self.op, self.next) = (op, start);
        Ok(())
    }

    fn run(&mut self) -> Result<Vec<u8>, Stop> {
        let (Source { steps, place, like }, mut read) = (&self.sources[self.op], None);
        for index in steps.clone() {
            read = self.runner.step(index)?;
        }
        self.next = steps.end;
        Ok(match (&self.script.steps[*like].action, read, place) {
            // These are the bytes that the program got, even if this device rounds otherwise.
            (Action::Read(Read { expected: Some(recorded), .. }), ..) if recorded.has_bytes() => {
                recorded.read(self.script.tape.contents()).map_err(Error::from)?
            }
            (_, Some(read), _) => read,
            (_, _, Some(place)) => self.runner.read(*place)?,
            _ => Vec::new(),
        })
    }

    fn read_operand(&mut self, operand: usize) -> Result<Vec<u8>, Stop> {
        Ok(self.runner.read(self.place(Site { op: self.op, operand }))?)
    }

    fn read(&mut self, memory: usize) -> Result<Vec<u8>, Stop> {
        Ok(self.runner.read(self.whole(MemoryId(memory)))?)
    }

    fn write(&mut self, memory: usize, mut bytes: Vec<u8>) -> Result<(), Stop> {
        let place = self.whole(MemoryId(memory));
        bytes.resize(place.size() as usize, 0);
        Ok(self.runner.write(place, bytes)?)
    }

    fn save(&mut self, plan: Plan, file: File) -> Result<(), Stop> {
        Ok(self.write_model(plan, file)?)
    }
}
