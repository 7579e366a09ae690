//! Memory objects, and the commands that move their bytes.
//!
//! Bytes that pass through here have the program's SVM pointers on the host's side, and this
//! process's on the device's.

use super::Runner;
use crate::api::ask::{self, Api, input, output};
use crate::api::names::*;
use crate::api::schema::ImageDesc;
use crate::api::table::MAX_PARAMS;
use crate::api::{Id, Role};
use crate::script::{ALIGNMENT, Argument, Command, Error, Kind, MemoryId, Place, Shape};

impl Runner {
    pub(super) fn handle(&self, id: MemoryId) -> Result<u64, Error> {
        let lost =
            || Error::Other(format!("the tape uses {} after freeing it", self.script[id].name));
        Some(self.memories[id.0]).filter(|&handle| handle != 0).ok_or_else(lost)
    }

    pub(super) fn create(&mut self, id: MemoryId, blank: bool) -> Result<(), Error> {
        let is_new = self.memories[id.0] == 0;
        if is_new {
            let frame = self.make_frame(id)?;
            let (memory, mut host) = (&self.script[id], 0);
            if let Some(misalignment) = memory.misalignment.filter(|_| frame.is_none()) {
                let bytes = self
                    .lent
                    .entry(id)
                    .insert_entry(filled_with(memory.size.saturating_add(ALIGNMENT), 0)?)
                    .into_mut();
                host = output(&mut bytes[..]);
                host += misalignment.wrapping_sub(host) % ALIGNMENT;
            }
            self.memories[id.0] = self.allocate(id, host)?;
        }
        if let Kind::Svm { address, .. } = self.script[id].kind {
            self.space.add(address, self.memories[id.0], self.script[id].size, id.0 as u64, false);
        }
        if is_new && blank && !self.leaves_fresh { self.clear(id) } else { Ok(()) }
    }

    /// `host` is 0, or memory of the object's size that stays until it is released.
    fn allocate(&self, id: MemoryId, host: u64) -> Result<u64, Error> {
        let (memory, context) = (&self.script[id], self.context);
        let (flags, size) =
            ((memory.flags | if host == 0 { 0 } else { CL_MEM_USE_HOST_PTR }) as u64, memory.size);
        // A sub-buffer cannot have another, so all that lies in a frame is made from that.
        let parent = match (self.frames.get(&memory.root), memory.parent) {
            (Some(&frame), _) => Some((
                self.script[memory.root].kind,
                frame,
                self.guard_size(memory.root) + memory.span.start,
            )),
            (None, Some((parent, offset))) => {
                Some((self.script[parent].kind, self.handle(parent)?, offset))
            }
            (None, None) => None,
        };
        // SAFETY: the context and the parent are live, and a child lies within its parent.
        unsafe {
            match (memory.kind, parent) {
                (Kind::Svm { .. }, Some((_, frame, offset))) => Ok(frame + offset),
                (Kind::Svm { alignment, .. }, None) => self.allocate_svm(size, alignment),
                (Kind::Buffer, None) => {
                    self.make(Id::clCreateBuffer, &[context, flags, size, host])
                }
                (Kind::Buffer, Some((Kind::Svm { .. }, address, offset))) => self.make(
                    Id::clCreateBuffer,
                    &[context, flags | CL_MEM_USE_HOST_PTR as u64, size, address + offset],
                ),
                (Kind::Buffer, Some((_, parent, offset))) => self.make(
                    Id::clCreateSubBuffer,
                    &[parent, flags, CL_BUFFER_CREATE_TYPE_REGION as u64, input(&[offset, size])],
                ),
                (Kind::Image(..), Some((Kind::Svm { .. }, ..))) => Err(Error::Other(format!(
                    "{} is an image over SVM, which only a plain `gputape replay` can make",
                    memory.name
                ))),
                (Kind::Image(desc, format, pixel), parent) => {
                    let desc = ImageDesc { parent: parent.map_or(0, |parent| parent.1), ..desc };
                    let image = self.make(
                        Id::clCreateImage,
                        &[context, flags, input(&format), input(&desc), 0],
                    )?;
                    // Every transfer's size rests on this.
                    match ask::image_kind(self.platform, image).map(|kind| kind.element_size) {
                        Some(size) if size == pixel => Ok(image),
                        _ => Err(Error::Other(format!(
                            "the pixels of {} have another size here than on the tape",
                            memory.name
                        ))),
                    }
                }
            }
        }
    }

    pub(super) fn allocate_svm(&self, size: u64, alignment: u64) -> Result<u64, Error> {
        let args = [self.context, CL_MEM_READ_WRITE as u64, size, alignment];
        // SAFETY: the context is live.
        let address = unsafe { self.platform.call(Id::clSVMAlloc, &args) };
        address.filter(|&address| address != 0).ok_or_else(|| self.lacks(Id::clSVMAlloc))
    }

    /// Makes an object hold what new memory does.
    pub fn clear(&mut self, id: MemoryId) -> Result<(), Error> {
        let (memory, handle, pattern) = (&self.script[id], self.handle(id)?, [self.fill; 16]);
        let (size, width) = (memory.size, 1 << memory.size.trailing_zeros().min(4));
        // SAFETY: the range is the object's, and the pattern is copied by the call.
        let filled = unsafe {
            match memory.kind {
                Kind::Buffer => self
                    .call(
                        Id::clEnqueueFillBuffer,
                        &[self.queue, handle, input(&pattern), width, 0, size],
                    )
                    .is_ok(),
                Kind::Svm { .. } => self
                    .call(
                        Id::clEnqueueSVMMemFill,
                        &[self.queue, handle, input(&pattern), width, size],
                    )
                    .is_ok(),
                Kind::Image(..) => false,
            }
        };
        if filled {
            Ok(())
        } else {
            self.write(Place::whole(id, memory), filled_with(size, self.fill)?)
        }
    }

    pub(super) fn release(&mut self, id: MemoryId) -> Result<(), Error> {
        let (kind, handle) = (self.script[id].kind, self.memories[id.0]);
        if let Kind::Svm { address, .. } = kind {
            self.space.remove(address);
        }
        if self.resident || handle == 0 {
            return Ok(());
        }
        self.memories[id.0] = 0;
        // SAFETY: it is our own reference, and no command uses an allocation once the queue is empty.
        unsafe {
            match kind {
                Kind::Svm { .. } => {
                    self.finish()?;
                    let start = self.frames.remove(&id).unwrap_or(handle);
                    self.platform.call(Id::clSVMFree, &[self.context, start]);
                }
                _ if self.lent.contains_key(&id) => {
                    self.finish()?;
                    self.call(Id::clReleaseMemObject, &[handle])?;
                    self.lent.remove(&id);
                }
                _ => self.call(Id::clReleaseMemObject, &[handle])?,
            }
        }
        self.release_frame(id);
        Ok(())
    }

    /// Releases every memory object and resets program-scope variables, so that the script can start afresh.
    pub fn release_all(&mut self) -> Result<(), Error> {
        self.reset_variables()?;
        for kernel in &mut self.kernels {
            kernel.arguments = None;
        }
        (0..self.memories.len()).rev().try_for_each(|index| self.release(MemoryId(index)))
    }

    /// Returns once the bytes are there.
    pub fn read(&self, place: Place) -> Result<Vec<u8>, Error> {
        let mut bytes = filled_with(place.size(), 0)?;
        // SAFETY: it blocks, and the bytes have the place's size.
        unsafe { self.transfer(place, output(&mut bytes[..]), Way::Read, true, None) }?;
        self.to_recorded(place, &mut bytes);
        Ok(bytes)
    }

    pub fn write(&self, place: Place, bytes: Vec<u8>) -> Result<(), Error> {
        self.write_with_event(place, bytes, None)
    }

    pub fn write_with_event(
        &self,
        place: Place,
        mut bytes: Vec<u8>,
        event: Option<&mut u64>,
    ) -> Result<(), Error> {
        if bytes.len() as u64 != place.size() {
            return Err(gputape_tape::MissingContents::Damaged.into());
        }
        self.to_real(place, &mut bytes);
        // SAFETY: as in `read`.
        unsafe { self.transfer(place, input(&bytes[..]), Way::Write, true, event) }
    }

    pub fn to_real(&self, place: Place, bytes: &mut [u8]) {
        self.space.pointers().to_real(bytes, offset(place));
    }

    pub fn to_recorded(&self, place: Place, bytes: &mut [u8]) {
        self.space.pointers().to_recorded(bytes, offset(place));
    }

    /// Moves a place's packed bytes as they are. `event` gets the command's event.
    ///
    /// # Safety
    /// There are that many bytes at `address` until the command is complete.
    pub unsafe fn transfer(
        &self,
        place: Place,
        address: u64,
        way: Way,
        blocking: bool,
        event: Option<&mut u64>,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            self.transfer_with(self.handle(place.memory)?, place, address, way, blocking, event)
        }
    }

    /// # Safety
    /// As for [`Runner::transfer`], and the place lies within `handle`, which is live.
    pub(super) unsafe fn transfer_with(
        &self,
        handle: u64,
        place: Place,
        address: u64,
        way: Way,
        blocking: bool,
        event: Option<&mut u64>,
    ) -> Result<(), Error> {
        let (queue, blocking, event) = (self.queue, blocking.into(), event.map_or(0, output));
        let either = |read, write| if way == Way::Read { read } else { write };
        // SAFETY: the caller's promise, and lowering has checked that the place is within its object.
        unsafe {
            match (place.shape, self.script[place.memory].kind) {
                _ if place.size() == 0 => Ok(()),
                (Shape::Linear { offset, size }, Kind::Svm { .. }) => {
                    let [to, from] = if way == Way::Read {
                        [address, handle + offset]
                    } else {
                        [handle + offset, address]
                    };
                    self.call(
                        Id::clEnqueueSVMMemcpy,
                        &[queue, blocking, to, from, size, 0, 0, event],
                    )
                }
                (Shape::Linear { offset, size }, _) => self.call(
                    either(Id::clEnqueueReadBuffer, Id::clEnqueueWriteBuffer),
                    &[queue, handle, blocking, offset, size, address, 0, 0, event],
                ),
                (Shape::Rect { origin, region, pitches: [row, slice] }, _) => self.call(
                    either(Id::clEnqueueReadBufferRect, Id::clEnqueueWriteBufferRect),
                    &[
                        queue,
                        handle,
                        blocking,
                        input(&origin),
                        input(&[0u64; 3]),
                        input(&region),
                        row,
                        slice,
                        0,
                        0,
                        address,
                        0,
                        0,
                        event,
                    ],
                ),
                (Shape::Image { origin, region, .. }, _) => self.call(
                    either(Id::clEnqueueReadImage, Id::clEnqueueWriteImage),
                    &[
                        queue,
                        handle,
                        blocking,
                        input(&origin),
                        input(&region),
                        0,
                        0,
                        address,
                        0,
                        0,
                        event,
                    ],
                ),
            }
        }
    }

    /// Queues a copy or a fill. `event` gets its event.
    pub fn command(&self, command: &Command, event: Option<&mut u64>) -> Result<(), Error> {
        let guarded = (!self.frames.is_empty()).then(|| self.in_frames(command));
        let (command, frames) = guarded.as_ref().map_or((command, &[][..]), |it| (&it.0, &it.1));
        let (signature, mut args, mut pattern) =
            (command.id.signature(), [0; MAX_PARAMS], [0u64; 16]);
        let mut triples = [[0u64; 3]; 3];
        let mut spare = triples.iter_mut();
        for (index, operand) in command.operands.iter().enumerate() {
            args[index + 1] = match (operand, signature.params[index + 1].role) {
                (Argument::Word(word), _) => *word,
                (Argument::Memory(id), _) => self.handle(*id)?,
                (Argument::Pointer(id, offset), _) => self.handle(*id)? + offset,
                // A driver reads these as aligned numbers.
                (Argument::Bytes(bytes), role) => {
                    let room = if role == Role::Triple {
                        spare.next().map_or(&mut [][..], |triple| triple)
                    } else {
                        &mut pattern
                    };
                    let aligned = &mut zerocopy::IntoBytes::as_mut_bytes(room)[..bytes.len()];
                    aligned.copy_from_slice(bytes);
                    if matches!(role, Role::Bytes(_)) {
                        self.space.pointers().to_real(aligned, 0);
                    }
                    input(aligned)
                }
                _ => 0,
            };
        }
        frames.iter().for_each(|&(index, frame)| args[index + 1] = frame);
        (args[0], args[signature.params.len() - 1]) = (self.queue, event.map_or(0, output));
        // SAFETY: the objects are live, and lowering has checked each array's length and each SVM range.
        unsafe { self.call(command.id, &args) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Read,
    Write,
}

fn offset(place: Place) -> u64 {
    if let Shape::Linear { offset, .. } = place.shape { offset } else { 0 }
}

pub fn filled_with(size: u64, byte: u8) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(size as usize)
        .map_err(|_| gputape_tape::MissingContents::TooLarge(size))?;
    bytes.resize(size as usize, byte);
    Ok(bytes)
}
