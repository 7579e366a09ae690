//! Turns a plan into a model's tape.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::rc::Rc;

use gputape_engine::model::{Part, Plan, Upload};
use zerocopy::IntoBytes;

use super::Frames;
use crate::api::Id;
use crate::model::Name;
use crate::script::runner::Runner;
use crate::script::tape::TapeWriter;
use crate::script::{
    Action, Argument, Blob, Command, Error, Kind, Memory, MemoryId, Place, Read, Script, Step,
};

impl Frames {
    /// It runs the model once, so that the tape has results to check and the device's binaries.
    pub(super) fn write_model(&mut self, mut plan: Plan, file: File) -> Result<(), Error> {
        let manifest = std::mem::take(&mut plan.manifest);
        let script = Rc::new(self.model_script(plan));
        let mut runner = self.runner.beside(script.clone())?;
        let results = (0..script.steps.len()).map(|index| runner.step(index));
        let results = results.collect::<Result<Vec<_>, _>>()?;
        runner.finish()?;
        let binaries = binaries(&mut runner)?;
        let mut writer =
            TapeWriter::model(file, &script, &runner.device.answers, &manifest, binaries)?;
        for (step, result) in script.steps.iter().zip(results) {
            match (&step.action, result) {
                (Action::Read(read), Some(bytes)) => writer
                    .add(&Action::Read(Read { expected: Some(Blob::Own(bytes.into())), ..*read })),
                (action, _) => writer.add(action),
            }?;
        }
        writer.finish().map(drop)
    }

    fn model_script(&self, plan: Plan) -> Script {
        let mut script = self.script.with_steps(Vec::new());
        // No memory of the program's lies under them any more.
        script.memories.iter_mut().for_each(|memory| memory.misalignment = None);
        let write = |place: Place, mut bytes: Vec<u8>| {
            bytes.resize(place.size() as usize, 0);
            Action::Write(place, Blob::Own(bytes.into()))
        };
        let upload =
            |Upload { site, range, bytes }| write(self.place(site).parts(range)[0].0, bytes);
        let part = |part| match part {
            Part::Upload(it) => upload(it),
            Part::Download(site, _) => {
                let place = self.place(site);
                Action::Read(Read { place, expected: None, slot: None, silent: false })
            }
            Part::Work(op, values) => {
                with_values(&self.script.steps[self.sources[op].steps.start].action, values)
            }
        };
        let contents =
            plan.contents.into_iter().map(|(id, bytes)| write(self.whole(MemoryId(id)), bytes));
        let actions = contents
            .chain(plan.once.into_iter().map(upload))
            .chain(plan.step.into_iter().map(part))
            .chain(moves(&mut script, &plan.moves));
        let step = |action| Step { call: 0, name: "the model's", action, subject: None };
        let steps = actions.map(step).collect();
        script.with_steps(steps)
    }
}

/// The binary of each program that a runner has launched, if the driver gives one.
fn binaries(runner: &mut Runner) -> Result<BTreeMap<usize, Vec<u8>>, Error> {
    let (script, mut binaries) = (runner.script.clone(), BTreeMap::new());
    for program in
        BTreeSet::from_iter(script.launches().map(|it| script.kernels[it.kernel].program))
    {
        if runner.has_variables(program)? {
            return Err(Error::ModelVariables(script.programs[program].name));
        }
        binaries.extend(runner.binary(program)?.map(|binary| (program, binary)));
    }
    Ok(binaries)
}

fn with_values(action: &Action, values: Vec<Rc<[u8]>>) -> Action {
    let (mut action, mut values) = (action.clone(), values.into_iter());
    if let Action::Launch(launch) = &mut action {
        let argument = |argument: &Argument| match argument {
            Argument::Bytes(own) => Argument::Bytes(values.next().unwrap_or(own.clone())),
            other => other.clone(),
        };
        launch.arguments = launch.arguments.iter().map(argument).collect();
    }
    action
}

/// Copies that act as if all at once. A source that is also a target is first put aside in a new object.
fn moves(script: &mut Script, moves: &[(usize, usize)]) -> Vec<Action> {
    let (mut aside, mut copies) = (Vec::new(), Vec::new());
    for &(from, to) in moves {
        let mut source = MemoryId(from);
        if moves.iter().any(|other| other.1 == from) {
            source = add_spare(script, source);
            aside.push(copy(script, MemoryId(from), source));
        }
        copies.push(copy(script, source, MemoryId(to)));
    }
    aside.into_iter().chain(copies).collect()
}

fn add_spare(script: &mut Script, like: MemoryId) -> MemoryId {
    let id = MemoryId(script.memories.len());
    let last = script.memories.iter().map(|memory| memory.name.id).max().unwrap_or(0);
    let name = Name { id: last + 1, ..script[like].name };
    let mut spare = Memory { name, root: id, ..script[like].clone() };
    if let Kind::Svm { address, .. } = &mut spare.kind {
        // It is above any address that a program can have had.
        *address = 0x0300_0000_0000_0000 + ((id.0 as u64) << 40);
    }
    script.memories.push(spare);
    id
}

fn copy(script: &Script, from: MemoryId, to: MemoryId) -> Action {
    use Argument::{Memory, Pointer, Word};
    let size = Word(script[from].size.min(script[to].size));
    let triple = |triple: [u64; 3]| Argument::Bytes(triple.as_bytes().into());
    let (id, operands) = match script[to].kind {
        Kind::Buffer => {
            (Id::clEnqueueCopyBuffer, vec![Memory(from), Memory(to), Word(0), Word(0), size])
        }
        Kind::Image(desc, ..) => (
            Id::clEnqueueCopyImage,
            vec![Memory(from), Memory(to), triple([0; 3]), triple([0; 3]), triple(desc.extent())],
        ),
        Kind::Svm { .. } => {
            (Id::clEnqueueSVMMemcpy, vec![Word(0), Pointer(to, 0), Pointer(from, 0), size])
        }
    };
    Action::Command(Command { id, operands })
}
