//! The dumps of openpilot's thneed: a file for each submission, named `run_N_M`.

use std::io::{self, Write};

use gputape_tape::Tape;

use super::{Exported, Moment, export};

/// No entry of a list is written beyond this length.
const LONGEST: u64 = 1 << 30;

/// `create` opens the file with a name. A tape does not say where a model's run ends, so all
/// submissions are of run 0 unless `per_run` says how many a run has.
pub fn write<W: Write>(
    tape: &Tape,
    per_run: Option<std::num::NonZeroU64>,
    mut create: impl FnMut(&str) -> io::Result<W>,
) -> io::Result<Exported> {
    export(tape, |Moment { index, submission, space, .. }| {
        let (run, within) = per_run.map_or((0, index), |count| (index / count, index % count));
        let mut file = create(&format!("run_{run}_{within}"))?;
        for entry in submission.commands.iter().chain(&submission.objects) {
            let by_id = || {
                let found =
                    space.objects().find(|found| found.object.handle == u64::from(entry.id));
                found.map_or(0, |found| found.place.address.wrapping_add(entry.offset))
            };
            let address = if entry.gpuaddr == 0 { by_id() } else { entry.gpuaddr };
            let bytes = space.read(address, entry.size.min(LONGEST) as usize);
            file.write_all(&(bytes.len() as u64).to_le_bytes())?;
            file.write_all(&bytes)?;
        }
        file.flush()
    })
}
