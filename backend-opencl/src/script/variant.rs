//! A script of one launch with a smaller source, grid or data, as a reducer tries them.

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::runner::Runner;
use super::{Access, Action, Blob, Error, Kind, Launch, Place, Script, Step, Use};
use crate::api::ask::trimmed;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct Variant {
    /// `None` leaves the program and its options as they are.
    pub source: Option<String>,
    pub options: String,
    /// Each has one number for each dimension.
    pub offset: Vec<u64>,
    pub global: Vec<u64>,
    pub local: Option<Vec<u64>>,
    /// The arguments that the kernel still takes.
    pub arguments: Vec<usize>,
    /// One for each upload.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct Input {
    pub len: u64,
    /// Whether it is all of a buffer that shares its bytes with nothing, and so can be shorter.
    pub can_shrink: bool,
    pub zeroed: Vec<Range<u64>>,
}

/// What a variant left in each of its launch's uses that it can write.
pub type Outputs = Vec<Option<Vec<u8>>>;

impl Script {
    fn uploads(&self) -> impl Iterator<Item = (&Step, Place, &Blob)> {
        self.steps.iter().take_while(|step| step.launch().is_none()).filter_map(|step| match &step
            .action
        {
            Action::Write(place, blob) => Some((step, *place, blob)),
            _ => None,
        })
    }

    /// Its first launch as it is, and the texts that may stand for its program, from the plainest on.
    pub fn variant(&self) -> Option<(Variant, Vec<String>)> {
        let launch = self.launches().next()?;
        let recipe = self.programs[self.kernels[launch.kernel].program].recipe.original();
        let sides = |sides: [u64; 3]| sides[..launch.dimensions].to_vec();
        let input = |(_, place, _): (_, Place, _)| {
            let memory = &self[place.memory];
            let is_alone = self.memories.iter().filter(|it| it.root == memory.root).count() == 1;
            let is_whole =
                matches!(memory.kind, Kind::Buffer) && place == Place::whole(place.memory, memory);
            Input { len: place.size(), can_shrink: is_alone && is_whole, zeroed: Vec::new() }
        };
        let variant = Variant {
            source: None,
            options: String::from_utf8_lossy(trimmed(&recipe.with_source(b"", b"").options))
                .trim()
                .into(),
            offset: sides(launch.offset.unwrap_or_default()),
            global: sides(launch.global),
            local: launch.local.map(sides),
            arguments: (0..launch.arguments.len()).collect(),
            inputs: self.uploads().map(input).collect(),
        };
        Some((variant, [true, false].into_iter().filter_map(|it| recipe.flattened(it)).collect()))
    }

    /// Has the variant's uploads and its launch, and no other step.
    pub fn with_variant(&self, variant: &Variant) -> Result<Script, Error> {
        let none = || Error::Other("it has no launch".into());
        let (step, old) =
            self.steps.iter().find_map(|it| Some((it, it.launch()?))).ok_or_else(none)?;
        let mut script = self.with_steps(Vec::new());
        let kernel = &mut script.kernels[old.kernel];
        kernel.parameters =
            variant.arguments.iter().filter_map(|&it| kernel.parameters.get(it).cloned()).collect();
        if let Some(source) = &variant.source {
            let program = &mut script.programs[kernel.program];
            let mut recipe = program.recipe.with_source(source.as_bytes(), b"");
            recipe.options = variant.options.clone().into();
            program.recipe = Rc::new(recipe);
        }
        let sides =
            |sides: &Vec<u64>| std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(0));
        let launch = Launch {
            arguments: variant.arguments.iter().map(|&it| old.arguments[it].clone()).collect(),
            uses: old.uses.iter().filter_map(|used| variant.keeps(used)).collect(),
            offset: Some(sides(&variant.offset)).filter(|it| *it != [0; 3]),
            global: sides(&variant.global),
            local: variant.local.as_ref().map(sides),
            ..*old
        };
        let mut steps = Vec::new();
        for ((step, mut place, blob), input) in self.uploads().zip(&variant.inputs) {
            if launch.uses.iter().any(|used| self[used.memory].root == self[place.memory].root) {
                let mut bytes = blob.part(0..input.len).read(self.tape.contents())?;
                for range in input.zeroed.iter().filter(|it| it.start < input.len) {
                    bytes[range.start as usize..range.end.min(input.len) as usize].fill(0);
                }
                if input.can_shrink {
                    let memory = &mut script.memories[place.memory.0];
                    (memory.size, memory.span) = (input.len, 0..input.len);
                    place = Place::linear(place.memory, 0..input.len);
                }
                steps.push(Step {
                    action: Action::Write(place, Blob::Own(bytes.into())),
                    ..step.clone()
                });
            }
        }
        steps.push(Step { action: Action::Launch(launch), ..step.clone() });
        Ok(script.with_steps(steps))
    }
}

impl Variant {
    /// One of the first launch's uses as it is in this variant.
    pub fn keeps(&self, used: &Use) -> Option<Use> {
        let Some(old) = used.argument else { return Some(*used) };
        Some(Use { argument: Some(self.arguments.iter().position(|&it| it == old)?), ..*used })
    }
}

impl Runner {
    /// Runs a script of one launch, and gives what that left in each of its uses. It fails if the launch
    /// has written to a guard zone.
    pub fn run_variant(&mut self) -> Result<Outputs, Error> {
        let script = self.script.clone();
        let end =
            script.steps.iter().position(|step| step.launch().is_some()).map_or(0, |it| it + 1);
        (0..end).try_for_each(|index| self.step(index).map(drop))?;
        let output = |used: &Use| {
            let (root, guard) =
                (script[used.memory].root, self.guard_size(script[used.memory].root));
            for start in [0, guard + script[root].size].into_iter().filter(|_| guard != 0) {
                if self
                    .read_block(root, start..start + guard)?
                    .iter()
                    .any(|it| Some(*it) != self.guard)
                {
                    return Err(Error::Other("it writes outside a buffer".into()));
                }
            }
            let place = Place::whole(used.memory, &script[used.memory]);
            (used.access != Access::Reads).then(|| self.read(place)).transpose()
        };
        self.finish()?;
        script.launches().take(1).flat_map(|launch| launch.uses.iter()).map(output).collect()
    }
}
