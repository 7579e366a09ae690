//! Which records a reader may pass over and still give every object its name.

use gputape_core::record::{Phase, Record};
use gputape_tape::{Contents, Tally, Weight};

use super::{Call, Model};
use crate::api::schema::{self, COMPLETE, DEPENDS, REFILL, RESULT, SNAPSHOT, TIMES, WITHHELD};
use crate::api::{Class, Id, Op, Returns, Role, Signature, TABLE, ask};

/// Weighs a record that this version has written, unless it is another backend's.
#[inline]
pub fn weigh(record: &Record) -> Option<Weight> {
    let Some(signature) =
        TABLE.get(usize::from(record.kind.wrapping_sub(schema::kind(TABLE[0].id))))
    else {
        let is_note = [RESULT, DEPENDS, REFILL, SNAPSHOT, COMPLETE, TIMES, WITHHELD]
            .iter()
            .any(|note| note.id == record.kind);
        return is_note.then_some(Weight::Passing);
    };
    Some(match signature.op {
        Op::SetArg | Op::SetArgPointer | Op::ExecInfo | Op::Wait | Op::Finish | Op::Poll => {
            Weight::Passing
        }
        Op::Retain | Op::Release if signature.params[0].role == Role::Object(Class::Event) => {
            Weight::Passing
        }
        Op::Read(_) | Op::Write(_) | Op::Map(_) | Op::Unmap | Op::SvmCopy => {
            command(signature, record)
        }
        // How many launches `Op::Commands` makes depends on its command buffer, so it must be read.
        Op::Command | Op::Launch if !signature.is_deferred() => command(signature, record),
        _ if signature.id == Id::clFlush => Weight::Passing,
        _ => Weight::Lasting,
    })
}

/// Events and launches are counted at entries, so a command that fails must be read.
fn command(signature: &Signature, record: &Record) -> Weight {
    let words = record.payload.as_chunks::<8>().0;
    let is_set = |word: Option<&[u8; 8]>| word.is_some_and(|word| *word != [0; 8]);
    if record.phase == Phase::Exit {
        let succeeded = is_set(words.first()) == (signature.returns == Returns::Address);
        return if succeeded { Weight::Passing } else { Weight::Lasting };
    }
    // Only words follow the event among the parameters.
    let from_end = signature.params.iter().rev().position(|param| param.role == Role::NewEvent);
    Weight::Command {
        makes_event: is_set(from_end.and_then(|from_end| words.iter().nth_back(from_end))),
        is_launch: signature.op == Op::Launch,
    }
}

impl Model {
    /// Counts calls that were passed over. Any handle of an event may have been used again in them.
    pub fn pass_over(&mut self, tally: Tally) {
        self.calls += tally.calls;
        self.launches += tally.launches;
        let events = self.ids.entry(Class::Event.name()).or_default();
        *events += tally.events;
        self.doubtful_events = *events;
    }

    /// Whether each event that a call names was made after the last calls that were passed over.
    pub fn knows_events(&self, call: &Call, contents: Contents) -> bool {
        let knows = |handle| {
            let name = self.slot(call.process(), handle).map(|slot| slot.name);
            name.is_some_and(|name| {
                name.label == Class::Event.name() && name.id > self.doubtful_events
            })
        };
        call.signature.params.iter().enumerate().all(|(index, param)| match param.role {
            role if role.class() != Some(Class::Event) => true,
            Role::Object(_) => knows(call.words[index]),
            _ => ask::words(&contents.list(call.data(index)).unwrap_or_default()).all(knows),
        })
    }
}
