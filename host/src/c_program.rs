//! Writes a script as a C program, whose own judge gets all the evidence that ours would have.

use std::ops::Range;
use std::path::Path;

use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::script::c::{self, Allowance, Reference};
use gputape_backend_opencl::script::{Error, Script};
use gputape_engine::Subject;
use gputape_tape::{Blocks, Tape};

use crate::baseline::Baseline;
use crate::judge::excuse;
use crate::trial::lost_records;

/// Fills an empty folder. `device` is the one that gave the results.
pub fn write(script: &Script, device: &Answers, folder: &Path) -> Result<(), Error> {
    let evidence =
        Evidence { tape: &script.tape, baseline: Baseline::of(&script.tape)?.unwrap_or_default() };
    c::export(script, device, &evidence, folder)
}

struct Evidence<'a> {
    tape: &'a Tape,
    baseline: Baseline,
}

impl Reference for Evidence<'_> {
    fn allowance(&self, subject: &Subject) -> Allowance {
        self.baseline.results.get(&subject.key).map_or_else(Allowance::default, |entry| Allowance {
            races: entry.allowance.races,
            is_free: entry.is_free,
            spread: entry.allowance.spread,
            values: entry.allowance.values,
        })
    }

    fn piece(&self, subject: &Subject, piece: Range<u64>) -> (Option<Vec<u8>>, Vec<u8>) {
        let block =
            |hash| self.tape.block(hash).filter(|it| it.len() as u64 == piece.end - piece.start);
        let hashes =
            self.baseline.results.get(&subject.key).and_then(|it| it.pieces.get(&piece.start));
        let (bytes, marks) =
            hashes.and_then(|&[bytes, marks]| block(bytes).zip(block(marks))).unzip();
        let mut marks = marks.unwrap_or_default();
        excuse(&subject.history, piece, &mut marks);
        (bytes, marks)
    }

    fn tolerance(&self) -> Option<String> {
        self.baseline.tolerance.map(|it| it.to_string())
    }

    fn lost(&self) -> Option<String> {
        lost_records(self.tape, &self.tape.problems())
    }
}
