//! The one place where a step turns into calls to the driver.

use super::{Runner, Way, filled_with};
use crate::api::ask::output;
use crate::script::{Action, Blob, Error, Place};

/// The host's side of a step's transfer.
#[derive(Default)]
pub struct Staged {
    pub bytes: Vec<u8>,
    /// Whether an upload's bytes are here, in place of the tape's.
    is_loaded: bool,
    /// Whether the SVM pointers among them are this process's.
    is_real: bool,
    /// Where the device finds or puts them, if not here.
    pub(super) pinned: Option<super::pinned::Pinned>,
}

impl Staged {
    /// Makes these the bytes that its step uploads.
    pub fn load(&mut self, bytes: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
        self.reload();
    }

    /// The same for bytes that are written in place.
    pub fn reload(&mut self) {
        (self.is_loaded, self.is_real) = (true, false);
    }
}

impl Runner {
    /// Runs step `index`. A read blocks, and returns its bytes.
    pub fn step(&mut self, index: usize) -> Result<Option<Vec<u8>>, Error> {
        self.step_with_event(index, None)
    }

    /// The same, and `event` gets the event of the step's command, if it has one.
    pub fn step_with_event(
        &mut self,
        index: usize,
        event: Option<&mut u64>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let mut staged = self.stage(index)?;
        // SAFETY: it blocks.
        let done = unsafe { self.perform(index, &mut staged, true, event) };
        done.map_err(|error| self.explain(index, error))?;
        Ok(matches!(self.script.steps[index].action, Action::Read(_)).then_some(staged.bytes))
    }

    /// Loads what a step uploads, or makes room for what it reads.
    pub fn stage(&self, index: usize) -> Result<Staged, Error> {
        let (bytes, is_loaded) = match &self.script.steps[index].action {
            Action::Write(_, blob) => {
                (blob.read(self.script.tape.contents()).map_err(Error::from), true)
            }
            Action::Read(read) => (filled_with(read.place.size(), 0), false),
            _ => (Ok(Vec::new()), false),
        };
        let bytes = bytes.map_err(|error| self.explain(index, error))?;
        Ok(Staged { bytes, is_loaded, ..Staged::default() })
    }

    /// Runs a step on what [`Runner::stage`] gave for it, without waiting where it need not.
    ///
    /// # Safety
    /// Nothing touches `staged` until [`Runner::finish`] has returned.
    #[inline]
    pub unsafe fn enqueue(&mut self, index: usize, staged: &mut Staged) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.perform(index, staged, false, None) }.map_err(|it| self.explain(index, it))
    }

    /// # Safety
    /// As for [`Runner::enqueue`], unless it is `blocking`.
    unsafe fn perform(
        &mut self,
        index: usize,
        staged: &mut Staged,
        blocking: bool,
        event: Option<&mut u64>,
    ) -> Result<(), Error> {
        let script = self.script.clone();
        let pinned = staged.pinned.map(|pinned| pinned.address);
        let transfer = |runner: &Runner, place: Place, bytes: &mut [u8], way, blocking, event| {
            if bytes.len() as u64 != place.size() {
                return Err(gputape_tape::MissingContents::Damaged.into());
            }
            // SAFETY: the bytes have the place's size, and the caller keeps them.
            unsafe { runner.transfer(place, pinned.unwrap_or(output(bytes)), way, blocking, event) }
        };
        match &script.steps[index].action {
            Action::Create { memory, blank } => self.create(*memory, *blank),
            Action::Release(memory) => self.release(*memory),
            Action::Patch { place, before, after, contested } if !staged.is_loaded => self
                .write_with_event(
                    *place,
                    self.patched(*place, [before, after], *contested)?,
                    event,
                ),
            Action::Write(place, _) | Action::Patch { place, .. } => {
                if !std::mem::replace(&mut staged.is_real, true) {
                    self.to_real(*place, &mut staged.bytes);
                }
                transfer(self, *place, &mut staged.bytes, Way::Write, blocking, event)
            }
            Action::Read(read) => {
                let blocking = blocking || read.slot.is_some() || !self.space.is_empty();
                transfer(self, read.place, &mut staged.bytes, Way::Read, blocking, event)?;
                if blocking {
                    self.to_recorded(read.place, &mut staged.bytes);
                    self.slots.extend(read.slot.map(|slot| (slot, staged.bytes.clone())));
                }
                Ok(())
            }
            Action::Forward { slot, offset, place, last } => {
                let kept = self.slots.get(slot).and_then(|bytes| bytes.get(*offset as usize..));
                if let Some(bytes) = kept.and_then(|bytes| bytes.get(..place.size() as usize)) {
                    self.write(*place, bytes.to_vec())?;
                }
                if *last {
                    self.slots.remove(slot);
                }
                Ok(())
            }
            Action::Command(command) => self.command(command, event),
            Action::Launch(launch) => self.launch(launch, event),
            Action::Finish => self.finish(),
        }
    }

    /// Adds to an error which step it is about.
    pub fn explain(&self, index: usize, error: Error) -> Error {
        let step = &self.script.steps[index];
        let place = match step.launch() {
            Some(launch) => format!(
                "launch {} of kernel {} (call {})",
                launch.number, self.script.kernels[launch.kernel].name, step.call
            ),
            None => format!("call {} ({})", step.call, step.name),
        };
        match error {
            Error::Status { what, status, log } => {
                Error::Status { what: format!("in {place}, {what}"), status, log }
            }
            Error::Missing(missing) => Error::Other(format!("{place} cannot be run: {missing}")),
            other => other,
        }
    }

    /// What an [`Action::Patch`] writes.
    pub fn patched(
        &self,
        place: Place,
        [before, after]: [&Blob; 2],
        contested: bool,
    ) -> Result<Vec<u8>, Error> {
        let contents = self.script.tape.contents();
        let (mut bytes, before, after) =
            (self.read(place)?, before.read(contents)?, after.read(contents)?);
        for ((ours, before), after) in
            bytes.chunks_mut(4).zip(before.chunks(4)).zip(after.chunks(4))
        {
            if before != after && (!contested || ours == before) {
                ours.copy_from_slice(after);
            }
        }
        Ok(bytes)
    }
}
