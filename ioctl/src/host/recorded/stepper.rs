//! Steps through a tape by showing the memory that it recorded. Nothing is computed.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gputape_engine::{Observer, Resources, Stop, Work};
use gputape_tape::Tape;

use super::Recorded;
use crate::host::{Image, Scene};

pub struct Stepper {
    work: Rc<Recorded>,
    tape: Rc<Tape>,
    /// The objects as the first `seen` notes leave them.
    scene: Scene,
    seen: usize,
    /// The same as the steps have left them, by block. The notes around a step can have the program's next writes.
    blocks: HashMap<usize, Image>,
}

impl Stepper {
    pub fn new(work: Rc<Recorded>, tape: Rc<Tape>) -> Stepper {
        Stepper { work, tape, scene: Scene::default(), seen: 0, blocks: HashMap::new() }
    }
}

impl gputape_engine::Stepper for Stepper {
    fn work(&self) -> Rc<dyn Work> {
        self.work.clone()
    }

    fn prepare(&mut self, _: usize, _: &mut dyn Observer) -> Result<Resources, Stop> {
        // A step cannot be tried on other memory.
        Ok(Resources { has_variables: true, ..Resources::default() })
    }

    fn start(
        &mut self,
        index: usize,
        observer: &mut dyn Observer,
    ) -> Result<Option<Vec<u8>>, Stop> {
        let work = self.work.clone();
        let (step, until) = &work.steps[index];
        observer.call(step.call, step.name);
        for (origin, note) in work.notes.get(self.seen..*until).unwrap_or_default() {
            let seen = self.scene.see(*origin, note, self.tape.contents());
            seen.map_err(|missing| {
                Stop::Refused(format!("it lacks what an object held: {missing}"))
            })?;
        }
        self.seen = self.seen.max(*until);
        let is_new = step.action == gputape_engine::work::Action::Create;
        for operand in step.operands.iter().filter(|it| it.may_be_written() && !is_new) {
            let object = self.scene.objects.get(&work.objects[operand.block].id);
            self.blocks.extend(object.map(|object| (operand.block, object.image.clone())));
        }
        work.is_read(index).then(|| self.read(index, 0)).transpose()
    }

    fn finish(&mut self) -> Result<Option<u64>, Stop> {
        Ok(None)
    }

    fn read(&mut self, step: usize, operand: usize) -> Result<Vec<u8>, Stop> {
        let operand = self.work.steps[step].0.operands[operand].clone();
        self.read_block(operand.block, operand.span)
    }

    fn write(&mut self, step: usize, operand: usize, bytes: Vec<u8>) -> Result<(), Stop> {
        let operand = self.work.steps[step].0.operands[operand].clone();
        self.write_block(operand.block, operand.span.start, &bytes)
    }

    fn read_block(&mut self, block: usize, range: Range<u64>) -> Result<Vec<u8>, Stop> {
        let (mut bytes, len) = (Vec::new(), (range.end - range.start) as usize);
        let name = &self.work.objects[block].name;
        bytes
            .try_reserve_exact(len)
            .map_err(|_| Stop::Refused(format!("{name} is too large for this machine")))?;
        bytes.resize(len, 0);
        self.blocks.entry(block).or_default().read(range.start, &mut bytes);
        for time in &self.work.objects[block].times {
            let within = |at: u64| (at.clamp(range.start, range.end) - range.start) as usize;
            bytes[within(time.start)..within(time.end)].fill(0);
        }
        Ok(bytes)
    }

    fn write_block(&mut self, block: usize, offset: u64, bytes: &[u8]) -> Result<(), Stop> {
        self.blocks.entry(block).or_default().write(offset, bytes, |_, _, _| ());
        Ok(())
    }
}
