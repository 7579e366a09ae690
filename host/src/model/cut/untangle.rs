//! Puts the transfers of frames that overlap back with their own work.
//!
//! A program may send the next frame before it launches this one, or read the last result after it has. A model
//! of that loop as it stands would give each answer a frame late.

use std::collections::HashMap;
use std::fs::File;

use gputape_engine::Stop;
use gputape_engine::model::{Access, Details, Op, Part, Plan, Recording, Upload};

use super::step::{is_download, is_upload};

/// A recording whose ops are numbered in another order. They must still be run in the recorded one.
pub struct Reordered {
    pub recording: Box<dyn Recording>,
    /// The recording's own index of each op.
    pub order: Vec<usize>,
}

/// The order in which each upload comes just before the next op that has its memory, and each download just
/// after the last that may have written it. No op then gets other bytes.
pub fn order(ops: &[Op]) -> Vec<usize> {
    // The op beside which each one stands, and on which side.
    let mut keys = Vec::from_iter((0..ops.len()).map(|index| (index, 0)));
    let (mut writers, mut users) = (HashMap::new(), HashMap::new());
    for (index, op) in ops.iter().enumerate() {
        if is_download(op) {
            keys[index] =
                writers.get(&op.operands[0].memory).map_or(keys[index], |&writer| (writer, 1));
        }
        // A download of what was uploaded stays where it is.
        for operand in op.operands.iter().filter(|it| it.access != Access::Reads) {
            match is_upload(op) {
                true => writers.remove(&operand.memory),
                false => writers.insert(operand.memory, index),
            };
        }
    }
    for (index, op) in ops.iter().enumerate().rev() {
        if is_upload(op) {
            keys[index] = users.get(&op.operands[0].memory).map_or(keys[index], |&user| (user, -1));
        }
        users.extend(op.operands.iter().map(|it| (it.memory, keys[index].0)));
    }
    let mut order = Vec::from_iter(0..ops.len());
    order.sort_by_key(|&index| keys[index]);
    order
}

impl Recording for Reordered {
    fn details(&self, op: usize) -> Details {
        self.recording.details(self.order[op])
    }

    fn reach(&mut self, op: usize) -> Result<(), Stop> {
        self.recording.reach(self.order[op])
    }

    fn run(&mut self) -> Result<Vec<u8>, Stop> {
        self.recording.run()
    }

    fn read_operand(&mut self, operand: usize) -> Result<Vec<u8>, Stop> {
        self.recording.read_operand(operand)
    }

    fn read(&mut self, memory: usize) -> Result<Vec<u8>, Stop> {
        self.recording.read(memory)
    }

    fn write(&mut self, memory: usize, bytes: Vec<u8>) -> Result<(), Stop> {
        self.recording.write(memory, bytes)
    }

    fn save(&mut self, mut plan: Plan, file: File) -> Result<(), Stop> {
        let in_step = plan.step.iter_mut().map(|part| match part {
            Part::Upload(Upload { site, .. }) | Part::Download(site, _) => &mut site.op,
            Part::Work(op, _) => op,
        });
        let once = plan.once.iter_mut().map(|upload| &mut upload.site.op);
        in_step.chain(once).for_each(|op| *op = self.order[*op]);
        self.recording.save(plan, file)
    }
}
