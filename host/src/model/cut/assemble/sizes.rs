//! Gives the step's transfers the sizes that the user has given to their ports.

use gputape_engine::model::{Part, Port, Slot};

use super::Assembly;
use crate::model::cut::error::{Cause, Refusal};
use crate::model::cut::named::Side;
use crate::model::cut::spool::varies;

impl Assembly<'_, '_> {
    /// The ports have their names. The proof will show whether the step can do with a smaller one.
    pub(super) fn resize(&mut self) -> Result<(), Refusal> {
        let (mut uploads, mut downloads) = (Vec::new(), Vec::new());
        for part in &mut self.plan.step {
            match part {
                Part::Upload(upload) => uploads.push(upload),
                Part::Download(_, size) => downloads.push(size),
                Part::Work(..) => {}
            }
        }
        let refuse = |side: Side, port: &Port, problem: &str| -> Cause {
            let wishes = if side == Side::Input { &self.named.inputs } else { &self.named.outputs };
            let wish = wishes.iter().find(|it| it.0.name == port.name);
            side.refuse(wish.expect("only a wish changes a port's size").0, problem)
        };
        for (draft, port) in self.inputs.iter().zip(&self.manifest.inputs) {
            let Slot::Upload(index) = port.slot else { continue };
            let rest = port.bytes..draft.about.size;
            let rests = draft.frames.iter().map(|it| it.part(&(rest.start.min(it.len)..it.len)));
            if !rest.is_empty() && varies(self.spool.file, rests)? {
                let problem = "the recorded frames differ past that size";
                return Err(refuse(Side::Input, port, problem).into());
            }
            uploads[index].range.end = uploads[index].range.start + port.bytes;
        }
        for (draft, port) in self.outputs.iter().zip(&self.manifest.outputs) {
            let Slot::Download(index) = port.slot else { continue };
            let mut passed = self.manifest.passed.iter().filter(|it| it.download == index);
            let needed = |upload: usize| uploads[upload].range.end - uploads[upload].range.start;
            if port.bytes < draft.about.size
                && passed.any(|it| it.offset as u64 + needed(it.upload) > port.bytes)
            {
                let problem = "the program uploads more of that result again";
                return Err(refuse(Side::Output, port, problem).into());
            }
            *downloads[index] = port.bytes;
        }
        Ok(())
    }
}
