//! Notes what a pass computes, on its way to the judge, so that passes can be compared.

use std::cell::Cell;

use gputape_core::content::Hash;
use gputape_engine::{Observer, Piece, Pieces, Recorded, Subject};
use gputape_tape::MissingContents;

use super::Pass;

pub struct Tap<'a> {
    pub inner: &'a mut dyn Observer,
    /// The index of the call that is being played.
    pub call: &'a Cell<u64>,
    pub seen: Pass,
}

impl Observer for Tap<'_> {
    fn call(&mut self, index: u64, name: &'static str) {
        self.call.set(index);
        self.inner.call(index, name);
    }

    fn launch(&mut self, number: u64, kernel: &str) {
        self.inner.launch(number, kernel);
    }

    fn result(&mut self, subject: &Subject, pieces: Pieces) -> Result<(), MissingContents> {
        let mut is_unlike = false;
        let mut pieces = pieces.inspect(|piece| {
            let Ok(Piece { recorded, replayed, .. }) = piece else { return };
            let hash = Hash::of(replayed);
            let is_recorded = match recorded {
                Recorded::Hash(recorded) => *recorded == hash,
                Recorded::Bytes(bytes) => bytes[..] == replayed[..],
            };
            is_unlike |= !is_recorded;
            self.seen.digests.extend((!is_recorded).then_some((subject.call, hash.0)));
        });
        self.inner.result(subject, &mut pieces)?;
        pieces.try_for_each(|piece| piece.map(drop))?;
        self.seen.results += u64::from(!subject.is_unseen);
        self.seen.unlike_tape += u64::from(is_unlike && !subject.is_unseen);
        Ok(())
    }
}
