//! Runs a model. In a step, the CPU only copies the inputs, submits, waits and copies the outputs.

use gputape_engine::Stop;
use gputape_engine::model::{self, Argument, Passed};
use gputape_tape::Tape;

use super::link::COMMANDS;
use super::machine::Machine;
use super::network::{Batch, Memory, Network};

pub struct Stepper {
    pub(super) network: Network,
    pub(super) machine: Machine,
    downloaded: Vec<Vec<u8>>,
    /// The batch that runs next.
    next: usize,
}

fn restore(machine: &mut Machine, number: usize, memory: &Memory) {
    memory.first.read(0, &mut machine.bytes(number)[..memory.size as usize]);
}

impl Stepper {
    /// `device` is what `--device` says.
    pub fn load(tape: &Tape, device: Option<&str>) -> Result<Stepper, Stop> {
        let mut stepper = Stepper::new(super::tape::read(tape)?, device)?;
        // Weights need no second copy.
        stepper
            .network
            .memories
            .iter_mut()
            .filter(|it| !it.changes)
            .for_each(|it| it.first = Default::default());
        Ok(stepper)
    }

    pub(super) fn new(network: Network, device: Option<&str>) -> Result<Stepper, Stop> {
        let mut machine = Machine::open(network.gpu, device)?;
        for (number, memory) in network.memories.iter().enumerate() {
            machine.provide(number, memory.size)?;
            restore(&mut machine, number, memory);
        }
        machine.link(&network.links);
        let downloaded =
            network.downloads.iter().map(|region| vec![0; region.len as usize]).collect();
        Ok(Stepper { network, machine, downloaded, next: 0 })
    }

    pub(super) fn run_batch(&mut self, index: usize) -> Result<(), Stop> {
        let Batch { uploads, words, downloads } = self.network.batches[index].clone();
        for (region, bytes) in &self.network.uploads[uploads] {
            self.machine.bytes(region.memory)[region.bytes()].copy_from_slice(bytes);
        }
        self.machine.run(words)?;
        for index in downloads {
            let region = self.network.downloads[index];
            self.downloaded[index]
                .copy_from_slice(&self.machine.bytes(region.memory)[region.bytes()]);
        }
        Ok(())
    }
}

impl model::Stepper for Stepper {
    fn upload(&mut self, upload: usize) -> Option<&mut [u8]> {
        Some(&mut self.network.uploads.get_mut(upload)?.1)
    }

    fn download(&self, download: usize) -> Option<&[u8]> {
        Some(self.downloaded.get(download)?)
    }

    fn pass(&mut self, passed: &Passed) {
        let bytes = &mut self.network.uploads[passed.upload].1;
        let len = bytes.len();
        bytes.copy_from_slice(&self.downloaded[passed.download][passed.offset..][..len]);
    }

    fn argument(&mut self, argument: Argument) -> Option<&mut [u8]> {
        let word = self.network.value(argument)?;
        Some(&mut self.machine.bytes(COMMANDS)[word * 4..][..4])
    }

    fn run(&mut self, until: Option<usize>) -> Result<(), Stop> {
        while let Some(batch) = self.network.batches.get(self.next) {
            if until.is_some_and(|upload| upload < batch.uploads.end) {
                return Ok(());
            }
            self.run_batch(self.next).inspect_err(|_| self.next = 0)?;
            self.next += 1;
        }
        self.next = 0;
        Ok(())
    }

    fn reset(&mut self) -> Result<(), Stop> {
        let changing = self.network.memories.iter().enumerate().filter(|it| it.1.changes);
        changing.for_each(|(number, memory)| restore(&mut self.machine, number, memory));
        self.next = 0;
        Ok(())
    }
}
