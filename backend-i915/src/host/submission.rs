//! One `EXECBUFFER2` of a tape.

use std::collections::HashMap;
use std::ops::Range;

use gputape_ioctl::FileId;
use gputape_ioctl::host::argument;
use gputape_tape::{Call, Contents};

use super::{ENTRY_EXTRAS, EXIT_EXTRAS, list};
use crate::uapi::*;

pub struct Submission {
    pub file: FileId,
    pub args: Execbuffer,
    pub objects: Vec<ExecObject>,
    /// Those of all objects, in order. Each target is an index in `objects`.
    pub relocations: Vec<Relocation>,
    /// Each syncobj and its point.
    pub fences: Vec<(ExecFence, u64)>,
    /// Where each object was on the GPU, if the kernel chose any of those places.
    pub placed: Option<Vec<u64>>,
}

impl Submission {
    pub fn read(call: &Call, contents: Contents) -> Result<Submission, &'static str> {
        let (entry, args) = (&call.entry, argument::<Execbuffer>(&call.entry, contents));
        let objects: Vec<ExecObject> = list(entry, ENTRY_EXTRAS, contents)
            .filter(|objects| !objects.is_empty())
            .ok_or("the tape lacks its list of objects")?;
        let count: u64 = objects.iter().map(|object| u64::from(object.relocation_count)).sum();
        let mut relocations: Vec<Relocation> = list(entry, ENTRY_EXTRAS + 1, contents)
            .filter(|relocations| relocations.len() as u64 == count)
            .ok_or("the tape lacks its relocations")?;
        let by_handle: HashMap<_, _> = match args.has(exec::HANDLE_LUT) || count == 0 {
            true => HashMap::new(),
            false => {
                objects.iter().zip(0..).map(|(object, index)| (object.handle, index)).collect()
            }
        };
        for Relocation { target_handle, .. } in
            relocations.iter_mut().filter(|_| !by_handle.is_empty())
        {
            *target_handle = by_handle.get(target_handle).copied().unwrap_or(u32::MAX);
        }
        let fences = list(entry, ENTRY_EXTRAS + 2, contents).unwrap_or_default();
        let points = list(entry, ENTRY_EXTRAS + 3, contents).unwrap_or_default();
        let fences =
            fences.into_iter().zip(points.into_iter().chain(std::iter::repeat(0))).collect();
        let placed = call.exit().and_then(|exit| list(exit, EXIT_EXTRAS, contents));
        let placed = placed.filter(|placed| placed.len() == objects.len());
        Ok(Submission { file: FileId(entry.word(0)), args, objects, relocations, fences, placed })
    }

    pub fn batch_index(&self) -> usize {
        self.args.batch_index(self.objects.len())
    }

    /// Where an object was when the batch ran, as far as that is known.
    pub fn address(&self, index: usize) -> u64 {
        self.placed.as_ref().map_or(self.objects[index].offset, |placed| placed[index])
    }

    /// Which of the relocations are each object's.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        spans(&self.objects)
    }

    /// The relocations, with their targets named as the flags ask: by index, or by their handles in `objects`.
    pub fn relocations_for(&self, objects: &[ExecObject]) -> Vec<Relocation> {
        let mut relocations = self.relocations.clone();
        for it in relocations.iter_mut().filter(|_| !self.args.has(exec::HANDLE_LUT)) {
            it.target_handle =
                objects.get(it.target_handle as usize).map_or(0, |target| target.handle);
        }
        relocations
    }
}

pub fn spans(objects: &[ExecObject]) -> impl Iterator<Item = Range<usize>> {
    objects.iter().scan(0, |end, object| {
        let start = std::mem::replace(end, *end + object.relocation_count as usize);
        Some(start..*end)
    })
}
