//! Guard zones around buffers, which catch a kernel's writes past either end.
//!
//! A guarded buffer is a sub-buffer in the middle of a larger one, its *frame*.

use std::ops::Range;

use super::{Runner, Way, filled_with};
use crate::api::Id;
use crate::api::ask::{Api, input, number, output};
use crate::api::info::CL_DEVICE_MAX_MEM_ALLOC_SIZE;
use crate::api::names::CL_MEM_READ_WRITE;
use crate::script::{Argument, Command, Error, Kind, MemoryId, Place};

/// A zone is as large as its buffer, within these bounds. Both suit any device's alignment.
const LEAST_GUARD: u64 = 16 << 10;
const MOST_GUARD: u64 = 1 << 20;

impl Runner {
    /// The size of the zone on each side of an object that owns its bytes.
    pub fn guard_size(&self, id: MemoryId) -> u64 {
        let memory = &self.script[id];
        let size = memory.size.min(MOST_GUARD).next_multiple_of(LEAST_GUARD);
        let fits = || {
            memory.size.saturating_add(2 * size)
                <= self.device.answers.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)
        };
        let is_plain = memory.parent.is_none() && !self.has_image[id.0];
        if self.guard.is_some() && is_plain && fits() { size } else { 0 }
    }

    /// Makes an object's frame, if it is to have one. Returns its handle or its address.
    pub(super) fn make_frame(&mut self, id: MemoryId) -> Result<Option<u64>, Error> {
        let (guard, memory) = (self.guard_size(id), &self.script[id]);
        let (Some(pattern), 1..) = (self.guard, guard) else { return Ok(None) };
        let (size, flags) = (memory.size + 2 * guard, CL_MEM_READ_WRITE as u64);
        // SAFETY: the context is live.
        let frame = unsafe {
            match memory.kind {
                Kind::Svm { alignment, .. } => self.allocate_svm(size, alignment),
                _ => self.make(Id::clCreateBuffer, &[self.context, flags, size, 0]),
            }
        }?;
        let (zone, end) = (filled_with(guard, pattern)?, guard + memory.size);
        self.frames.insert(id, frame);
        self.write_block(id, 0, &zone)?;
        self.write_block(id, end, &zone).map(|()| Some(frame))
    }

    /// Some bytes of an object that owns them, counted from the start of its frame.
    pub fn read_block(&self, id: MemoryId, range: Range<u64>) -> Result<Vec<u8>, Error> {
        if let Kind::Image(..) = self.script[id].kind {
            let all = self.read(Place::whole(id, &self.script[id]))?;
            return Ok(all[range.start as usize..range.end as usize].to_vec());
        }
        let mut bytes = filled_with(range.end - range.start, 0)?;
        // SAFETY: the bytes have the range's size.
        unsafe { self.transfer_block(id, range.clone(), output(&mut bytes[..]), Way::Read) }?;
        self.to_recorded(Place::linear(id, range), &mut bytes);
        Ok(bytes)
    }

    pub fn write_block(&self, id: MemoryId, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let (range, mut bytes) = (offset..offset + bytes.len() as u64, bytes.to_vec());
        if let Kind::Image(..) = self.script[id].kind {
            return self.write(Place::whole(id, &self.script[id]), bytes);
        }
        self.to_real(Place::linear(id, range.clone()), &mut bytes);
        // SAFETY: the bytes have the range's size.
        unsafe { self.transfer_block(id, range, input(&bytes[..]), Way::Write) }
    }

    /// # Safety
    /// There are as many bytes at `address` as the range has.
    unsafe fn transfer_block(
        &self,
        id: MemoryId,
        range: Range<u64>,
        address: u64,
        way: Way,
    ) -> Result<(), Error> {
        assert!(range.end <= self.script[id].size + 2 * self.guard_size(id));
        let handle = self.frames.get(&id).map_or_else(|| self.handle(id), |&frame| Ok(frame))?;
        // SAFETY: the caller's promise, the range is within the frame, and the call blocks.
        unsafe { self.transfer_with(handle, Place::linear(id, range), address, way, true, None) }
    }

    /// A copy or a fill with each guarded buffer's offset counted from its frame, and those frames. Some
    /// drivers, such as PoCL 3.1, crash on a sub-buffer in such commands.
    pub(super) fn in_frames(&self, command: &Command) -> (Command, Vec<(usize, u64)>) {
        let (params, mut moved, mut frames) =
            (&command.id.signature().params[1..], command.clone(), Vec::new());
        for (index, operand) in command.operands.iter().enumerate() {
            let Argument::Memory(id) = operand else { continue };
            let (memory, side) = (&self.script[*id], params[index].name.trim_end_matches("buffer"));
            let is_place =
                |name: &str| matches!(name.strip_prefix(side), Some("offset" | "origin"));
            let frame = self
                .frames
                .get(&memory.root)
                .filter(|_| matches!(self.script[memory.root].kind, Kind::Buffer));
            let Some((&frame, at)) = frame.zip(params.iter().position(|it| is_place(it.name)))
            else {
                continue;
            };
            let start = self.guard_size(memory.root) + memory.span.start;
            moved.operands[at] = match &command.operands[at] {
                Argument::Word(offset) => Argument::Word(offset.wrapping_add(start)),
                Argument::Bytes(origin) if origin.len() > 8 => {
                    let x = number(&origin[..8]).wrapping_add(start);
                    Argument::Bytes([&x.to_le_bytes(), &origin[8..]].concat().into())
                }
                _ => continue,
            };
            frames.push((index, frame));
        }
        (moved, frames)
    }

    pub(super) fn release_frame(&mut self, id: MemoryId) {
        if let Some(frame) = self.frames.remove(&id) {
            // SAFETY: it is our own reference.
            unsafe { self.platform.call(Id::clReleaseMemObject, &[frame]) };
        }
    }
}
