//! Shows results to the observer.

use gputape_core::content::BLOCK_LEN;
use gputape_core::record::Data;
use gputape_engine::{Key, Piece, Recorded, Subject};
use gputape_tape::MissingContents;

use super::host::Window;
use super::pass::Pass;

impl Pass<'_> {
    /// Shows what `window` holds, beside the contents in the note with this ticket.
    pub fn check(
        &mut self,
        ticket: u64,
        window: &Window,
        recorded: Data,
        (subject, process): (Subject, u32),
    ) -> Result<(), MissingContents> {
        if recorded.len() != window.region().size() {
            return Err(MissingContents::Damaged);
        } else if !self.counting {
            return Ok(());
        }
        let (contents, pointers) = (self.contents(), self.allocations.of(process));
        let piece = |index| {
            let recorded = match recorded {
                Data::Inline(_) => Recorded::Bytes(contents.block(recorded, index)?),
                _ => Recorded::Hash(contents.leaf(recorded, index)?.0),
            };
            Ok(Piece {
                offset: index * BLOCK_LEN as u64,
                recorded,
                replayed: window.read(index, pointers).into(),
            })
        };
        let subject = Subject { key: Key { ticket, part: 0 }, size: recorded.len(), ..subject };
        self.observer.result(&subject, &mut (0..window.blocks()).map(piece))
    }
}
