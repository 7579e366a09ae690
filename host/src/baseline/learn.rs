//! Runs a tape many times on a trusted device, and writes it anew with what that showed.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_tape::{Tape, text};

use super::Baseline;
use crate::Level;
use crate::findings::{Findings, Verdict};
use crate::judge::{Doubt, Lesson, MAX_KEPT, Ruling, mark};
use crate::trial::{Checking, Court, Error, Job, Trial};

/// What `learn` found. The new tape has been written only if the verdict is a match.
pub struct Learned {
    pub findings: Findings,
    /// How many results have bytes that are free to vary, and how many of those race.
    pub free: u64,
    pub racing: u64,
    /// How many of them no pass gave just as recorded.
    pub unconfirmed: u64,
}

/// Blocks that wait in a temporary file for the new tape.
struct Spool {
    file: File,
    len: u64,
    blocks: HashMap<Hash, Range<u64>>,
}

impl Spool {
    fn add(&mut self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.blocks.contains_key(&hash) {
            self.file.write_all(bytes)?;
            self.blocks.insert(hash, self.len..self.len + bytes.len() as u64);
            self.len += bytes.len() as u64;
        }
        Ok(hash)
    }

    fn read(&self, at: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (at.end - at.start) as usize];
        self.file.read_exact_at(&mut bytes, at.start).map(|()| bytes)
    }
}

/// Writes the tape to `out` with a new baseline. `spool` is an empty file to work in.
pub fn learn(
    tape: &Rc<Tape>,
    job: &Job,
    court: &mut Court,
    [out, spool]: [File; 2],
) -> Result<Learned, Error> {
    // With only hashes to go by, this device must match them, and a tolerance is for later replays alone.
    let kept = job.with_kept_tolerance(tape).tolerance;
    let has_bytes = tape.facts.keeps_results() || tape.has_baseline() || job.level == Level::Kernel;
    let job = &Job { tolerance: kept.filter(|_| has_bytes), ..job.clone() };
    // The results that an earlier baseline does not list were just as recorded in every pass.
    if let Ok(Some(old)) = Baseline::of(tape) {
        let job = Job { checking: Checking::On, ..job.clone() };
        let hearing = Trial::new(tape, &job, court).hear()?;
        let steady =
            hearing.judge.rulings().filter(|it| !old.results.contains_key(&it.0.subject.key));
        let findings = hearing.findings_of(tape, &job, steady);
        if findings.verdict == Some(Verdict::Differ) {
            return Ok(Learned { findings, free: 0, racing: 0, unconfirmed: 0 });
        }
    }
    let job = Job { checking: Checking::Learn, ..job.clone() };
    let mut spool = Spool { file: spool, len: 0, blocks: HashMap::new() };
    let mut keep = |block: &[u8]| spool.add(block).map(drop);
    let mut hearing = Trial { keep: Some(&mut keep), ..Trial::new(tape, &job, court) }.hear()?;
    hearing.judge.recover(|hash| spool.read(spool.blocks.get(&hash)?).ok());

    // The user's declarations outlive the baseline that they were made with.
    let mut baseline = Baseline::of(tape).ok().flatten().unwrap_or_default();
    baseline.tolerance = kept;
    baseline.results.retain(|_, entry| entry.is_free);
    hearing
        .counts
        .freed
        .iter()
        .for_each(|&key| baseline.results.entry(key).or_default().is_free = true);
    let (mut free, mut racing, mut unconfirmed, mut rulings) = (0, 0, 0, Vec::new());
    for (suspect, ruling) in hearing.judge.rulings() {
        if ruling.differs() || matches!(ruling, Ruling::Doubt(Doubt::Unfinished | Doubt::Type)) {
            rulings.push((suspect, ruling));
            continue;
        }
        let Lesson { allowance, pieces, is_unconfirmed, is_untouched } =
            suspect.learn(hearing.judge.rules()).ok_or(Error::TooManyVary(MAX_KEPT as u64))?;
        let is_dropped = is_untouched && !suspect.subject.is_unseen;
        rulings.push((suspect, if is_dropped { ruling } else { Ruling::Matches }));
        free +=
            u64::from(pieces.iter().any(|piece| piece.marks.iter().any(|&it| it != mark::STEADY)));
        (racing, unconfirmed) =
            (racing + u64::from(allowance.races), unconfirmed + u64::from(is_unconfirmed));
        let entry = baseline.results.entry(suspect.subject.key).or_default();
        entry.allowance = allowance;
        for piece in pieces {
            entry.pieces.insert(piece.offset, [spool.add(&piece.bytes)?, spool.add(&piece.marks)?]);
        }
    }
    let mut findings = hearing.findings_of(tape, &job, rulings.into_iter());
    if let Some(first) =
        findings.unstable.first().filter(|first| first.doubt() == Some(Doubt::Uninitialised))
    {
        findings.reason = Some(format!(
            "this device wrote none of the result of call {}, so it cannot be told from one that drops the stores; if the program does read unwritten memory there, add --free {0}",
            first.call
        ));
    } else if unconfirmed != 0 {
        let results = text::count(unconfirmed, "result");
        findings.remarks.push(format!(
            "no pass gave {results} just as recorded, so the baseline trusts this device there"
        ));
    }
    if findings.verdict == Some(Verdict::Match) {
        let mut places: Vec<_> = spool.blocks.values().collect();
        places.sort_by_key(|at| at.start);
        tape.pack_with_baseline(
            out,
            &baseline.to_bytes(),
            places.into_iter().map(|at| spool.read(at)),
        )?;
    }
    Ok(Learned { findings, free, racing, unconfirmed })
}
