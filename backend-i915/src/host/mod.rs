//! Reads a tape's i915 records.

pub mod contexts;
pub mod model;
mod reader;
pub mod submission;

use std::path::PathBuf;

use gputape_ioctl::host::replay::{Player, Stop};
use gputape_ioctl::host::{self, Backend, Import, Reader};
use gputape_tape::{Call, Contents, Record};
use zerocopy::{FromBytes, IntoBytes};

use crate::replay::{self, node};
use crate::uapi::{Id, items};
use crate::{igt, kinds};

pub struct I915;

impl Backend for I915 {
    fn name(&self) -> &'static str {
        crate::NAME
    }

    fn schema(&self) -> String {
        kinds::schema()
    }

    fn owns(&self, kind: u16) -> bool {
        kinds::IDS.contains(&kind)
    }

    fn devices(&self) -> Vec<PathBuf> {
        node::all().0.into_iter().map(|node| node.path).collect()
    }

    fn submissions(&self, call: &Call) -> u64 {
        let is_submission = id(call).is_some_and(Id::is_submission);
        (is_submission && host::result(call).is_none_or(|result| result >= 0)).into()
    }

    fn recognise(&self, head: &[u8]) -> Option<Import> {
        igt::recognise(head)
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<model::Model>::default()
    }

    fn player(&self, device: Option<&str>) -> Result<Box<dyn Player>, Stop> {
        Ok(Box::new(replay::Replay::new(device)))
    }
}

pub fn id(call: &Call) -> Option<Id> {
    Id::of_kind(call.entry.kind.id)
}

/// A call that has taken effect.
#[derive(Clone, Copy)]
pub struct Done<'a> {
    pub id: Id,
    pub file: gputape_ioctl::FileId,
    pub entry: &'a Record,
    pub exit: &'a Record,
    pub contents: Contents<'a>,
}

/// The index of the first of a backend's own fields, in an ioctl's entry and in its exit.
pub const ENTRY_EXTRAS: usize = gputape_ioctl::kinds::ENTRY_ARG + 1;
pub const EXIT_EXTRAS: usize = gputape_ioctl::kinds::EXIT_ARG + 1;

impl<'a> Done<'a> {
    pub fn of(call: &'a Call, contents: Contents<'a>) -> Option<Done<'a>> {
        let exit = call.exit().filter(|_| host::result(call) >= Some(0))?;
        let file = gputape_ioctl::FileId(call.entry.word(0));
        Some(Done { id: id(call)?, file, entry: &call.entry, exit, contents })
    }

    pub fn before<T: FromBytes + IntoBytes>(&self) -> T {
        host::argument(self.entry, self.contents)
    }

    pub fn after<T: FromBytes + IntoBytes>(&self) -> T {
        host::argument(self.exit, self.contents)
    }

    /// The array in one of the entry's own fields, counted from 0.
    pub fn list<T: FromBytes>(&self, extra: usize) -> Vec<T> {
        list(self.entry, ENTRY_EXTRAS + extra, self.contents).unwrap_or_default()
    }
}

/// The array in a field, unless the tape lacks it.
pub fn list<T: FromBytes>(record: &Record, index: usize, contents: Contents) -> Option<Vec<T>> {
    /// Blocks can repeat, so a small tape can claim any length.
    const MAX_LEN: u64 = 256 << 20;
    let data = Some(record.data(index)).filter(|data| data.len() <= MAX_LEN)?;
    Some(items(&contents.read(data).ok()?).collect())
}
