//! Keeps some of a tape's submissions, with the memory that they had. It needs no device.
//!
//! The calls that made objects and contexts before them stay, those of objects that are gone too,
//! because the addresses that a driver picks depend on them.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;

use gputape_core::builtin;
use gputape_core::record::Data;
use gputape_tape::{Builder, MissingContents, Origin, Record, Step, Tape, text};

use super::{Backend, Scene, is, memory, owner, submissions, words};
use crate::{By, ObjectId, kinds};

/// A snapshot is stored in pieces of no more than this.
const PIECE_LEN: u64 = 16 << 20;

/// What the names of calls that leave nothing behind have in them. None is kept from before the start.
const PASSING: [&str; 9] = [
    "WAIT",
    "READTIMESTAMP",
    "_SYNC_CACHE",
    "GPUOBJ_SYNC",
    "_BUSY",
    "SET_DOMAIN",
    "PREAD",
    "PWRITE",
    "THROTTLE",
];

pub struct Trimmed {
    pub submissions: u64,
    pub size: u64,
    /// The objects that earlier submissions could have written where the program could not see it.
    unseen: Vec<String>,
}

impl Trimmed {
    /// What the user should know that the new tape lacks.
    pub fn remark(&self) -> Option<String> {
        let (first, objects) =
            (self.unseen.first()?, text::count(self.unseen.len() as u64, "object"));
        Some(format!(
            "the program did not have {objects} mapped, such as {first}, so what earlier submissions wrote there is missing"
        ))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("with --track-writes, a tape lacks what earlier submissions left; record without it")]
    TracksWrites,
    #[error("it has {}, counted from 0, so that range holds none", text::count(*total, "submission"))]
    OutOfRange { total: u64 },
    #[error("cannot write the tape: {}", text::cause(.0))]
    Write(std::io::Error),
    #[error(transparent)]
    Contents(#[from] gputape_tape::MissingContents),
}

/// The objects that the chosen submissions can reach, or `None` for all. Also counts all submissions.
fn needed(
    tape: &Tape,
    backends: &[&dyn Backend],
    chosen: &Range<u64>,
) -> (Option<HashSet<ObjectId>>, u64) {
    let (mut needed, mut count, mut is_known) = (Some(HashSet::new()), 0, false);
    for step in tape.consistent_timeline() {
        match step {
            Step::Enter(call) => count += submissions(backends, &call),
            Step::Note(_, note)
                if count > chosen.start && count <= chosen.end && is(&note, &kinds::SCANNED) =>
            {
                needed = needed.filter(|_| note.data(1) != Data::Null);
                if let Some(needed) = &mut needed {
                    needed.extend(words(&note, 1, tape.contents()).into_iter().map(ObjectId));
                }
                is_known = true;
            }
            _ => {}
        }
    }
    (needed.filter(|_| is_known), count)
}

/// Writes the `chosen` submissions to `file` as a tape, without any OpenCL calls.
pub fn trim(
    tape: &Tape,
    backends: &[&dyn Backend],
    chosen: Range<u64>,
    file: File,
) -> Result<Trimmed, Error> {
    if tape.facts.options & gputape_core::builtin::TRACK_WRITES != 0 {
        return Err(Error::TracksWrites);
    }
    let (needed, total) = needed(tape, backends, &chosen);
    if chosen.start >= total || chosen.is_empty() {
        return Err(Error::OutOfRange { total });
    }
    let maker = concat!("gputape ", env!("CARGO_PKG_VERSION"), ", trimmed");
    let builder =
        Builder::new(file, &tape.schema_text(), tape.facts.options, maker, &tape.facts.command)
            .map_err(Error::Write)?;
    let mut trim = Trim { tape, builder, scene: Scene::default(), unseen: Vec::new() };
    let (mut count, mut kept, mut open) = (0, 0, HashSet::new());
    let mut is_past = false;
    for step in tape.consistent_timeline() {
        let copied = match step {
            Step::Enter(call) if !is_past => {
                let (backend, kind) = (owner(backends, &call), call.entry.kind);
                let made = backend.map_or(0, |backend| backend.submissions(&call));
                is_past = made != 0 && count >= chosen.end;
                count += made;
                let is_early = count <= chosen.start;
                let is_passing = made != 0
                    || PASSING.iter().any(|part| kind.name.contains(part))
                    || super::result(&call).is_none_or(|result| result < 0);
                if is_past
                    || backend.is_none() && !kinds::is_shared(kind.id)
                    || is_early && is_passing
                {
                    continue;
                }
                let snapshot = (made != 0 && kept == 0).then(|| {
                    trim.snapshot(
                        call.origin,
                        &call.entry,
                        needed.as_ref(),
                        count > made || tape.starts_late(),
                    )
                });
                kept += made;
                open.insert(call.ticket());
                snapshot.unwrap_or(Ok(())).and_then(|()| trim.copy(call.origin, &call.entry))
            }
            Step::Exit(call) if open.remove(&call.ticket()) => {
                call.exit().map_or(Ok(()), |exit| trim.copy(call.origin, exit))
            }
            Step::Note(origin, note) if !is_past => {
                let is_work = memory(&note).is_some()
                    || [kinds::SUBMITTED, kinds::DONE, kinds::SCANNED]
                        .iter()
                        .any(|kind| is(&note, kind));
                let id = note.kind.id;
                let is_ours = kinds::is_shared(id)
                    || backends.iter().any(|backend| backend.owns(id))
                    || id <= builtin::UNREPLAYABLE.id && id != builtin::STALL.id;
                let seen =
                    if kept == 0 { trim.scene.see(origin, &note, tape.contents()) } else { Ok(()) };
                seen.and_then(|()| {
                    if is_ours && (kept != 0 || !is_work) {
                        trim.copy(origin, &note)
                    } else {
                        Ok(())
                    }
                })
            }
            Step::Gap => break,
            _ if is_past && open.is_empty() => break,
            _ => Ok(()),
        };
        copied?;
    }
    if tape.flight.is_some() {
        trim.builder.end_as(tape);
    }
    Ok(Trimmed {
        submissions: kept,
        size: trim.builder.finish().map_err(Error::Write)?,
        unseen: trim.unseen,
    })
}

struct Trim<'a> {
    tape: &'a Tape,
    builder: Builder,
    scene: Scene,
    unseen: Vec<String>,
}

impl Trim<'_> {
    /// Ids are tickets, so each record keeps its own.
    fn stand_at(&mut self, origin: Origin, record: &Record) {
        let builder = &mut self.builder;
        (builder.origin, builder.ticket, builder.time) =
            (origin, record.stamp.ticket, self.tape.facts.nanoseconds(record.stamp.time));
    }

    fn copy(&mut self, origin: Origin, record: &Record) -> Result<(), MissingContents> {
        self.stand_at(origin, record);
        self.builder.copy(record, self.tape.contents()).map(drop)
    }

    /// Stores the objects as inputs, just before `entry`.
    fn snapshot(
        &mut self,
        origin: Origin,
        entry: &Record,
        needed: Option<&HashSet<ObjectId>>,
        follows_work: bool,
    ) -> Result<(), MissingContents> {
        for object in std::mem::take(&mut self.scene.objects)
            .values()
            .filter(|object| needed.is_none_or(|needed| needed.contains(&object.id)))
        {
            let is_hidden = object.flags & kinds::READ_ONLY == 0
                && !object.watched.gaps(0..object.size).is_empty();
            if is_hidden && follows_work {
                self.unseen.push(object.to_string());
            }
            for range in object.image.written().iter() {
                for start in (range.start..range.end.min(object.size)).step_by(PIECE_LEN as usize) {
                    let mut bytes =
                        vec![0; (range.end.min(object.size) - start).min(PIECE_LEN) as usize];
                    object.image.read(start, &mut bytes);
                    self.stand_at(origin, entry);
                    let data = self.builder.store(&bytes);
                    self.builder.note(
                        kinds::MEMORY.id,
                        &[
                            object.file.0.into(),
                            object.id.0.into(),
                            start.into(),
                            (By::Cpu as u64).into(),
                            data.into(),
                        ],
                    );
                }
            }
        }
        Ok(())
    }
}
