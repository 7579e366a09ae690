//! What memory objects held at the edges of a window.

use gputape_tape::Record;

use super::Lowering;
use crate::model::Model;
use crate::script::{Action, Blob, Error, Place, Read};

impl Lowering<'_> {
    /// An object's contents are an input where the window opens, and a result at any later edge.
    pub(super) fn state(
        &mut self,
        process: u32,
        note: &Record,
        model: &Model,
    ) -> Result<(), Error> {
        let (opens, flight) = (note.word(1) != 0, self.script.tape.flight.as_ref());
        let is_first = flight.is_none_or(|flight| {
            flight.first_edges.get(&process).is_some_and(|edge| edge.contains(&note.stamp.ticket))
        });
        let object =
            model.object(process, note.word(0)).or_else(|| model.allocation(process, note.word(0)));
        let Some((object, bytes)) =
            object.zip(Blob::of(note.data(2))).filter(|_| is_first || !opens)
        else {
            return Ok(());
        };
        let id = self.memory(&object, process)?;
        let (place, memory) = (Place::whole(id, &self.script[id]), &self.script[id]);
        // The program did not ask for this result, so leftovers in fresh memory must cast no doubt on it.
        let is_defined = flight.is_none()
            || self
                .uploaded
                .get(&memory.root)
                .is_some_and(|all| all.gaps(memory.span.clone()).is_empty());
        // An edge of a flight recording reads a sub-buffer only once its parent has been released.
        let owner = if flight.is_some() { memory.root } else { id };
        if opens {
            let write = self.write(process, place, bytes)?;
            self.emit(write);
        } else if is_defined && self.computed.contains_key(&owner) && bytes.size() == place.size() {
            let read = Read { place, expected: Some(bytes), slot: None, silent: false };
            self.emit(self.step(Action::Read(read)));
        }
        Ok(())
    }
}
