//! Plays a snapshot of a view: writes what the program changed, and checks what the device did.

use std::time::Duration;

use gputape_core::content::BLOCK_LEN;
use gputape_core::record::Data;
use gputape_engine::{Key, Piece, Recorded, Subject};
use gputape_tape::{MissingContents, Record};

use super::{Kind, View};
use crate::api::Id;
use crate::api::ask::{Api, input, output};
use crate::api::names::*;
use crate::api::schema::Writer;
use crate::replay::event::Event;
use crate::replay::host::runs;
use crate::replay::library::Platform;
use crate::replay::pass::Pass;
use crate::replay::survey::blocks;

/// How long to let a kernel finish with a view. One that uses SVM atomics may be waiting for the very
/// write that we are about to make.
const PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE_WITH_ATOMICS: Duration = Duration::from_secs(1);

impl Pass<'_> {
    pub fn snapshot(&mut self, ticket: u64, note: &Record) -> Result<(), MissingContents> {
        let writer =
            Writer::ALL.get(note.word(1) as usize).copied().ok_or(MissingContents::Damaged)?;
        let recorded = blocks(note.data(2));
        self.with_view(ticket, |pass, view| {
            if let Kind::Map { event, .. } = &mut view.kind
                && let Some(event) = event.take()
            {
                event.wait();
            }
            let is_fine_grained = matches!(view.kind, Kind::FineGrained { .. });
            let atomics = matches!(view.kind, Kind::FineGrained { atomics: true });
            let ran = writer == Writer::Device
                || writer == Writer::Either
                    && pass.waits.catch_up(if atomics { PATIENCE_WITH_ATOMICS } else { PATIENCE });
            let mapped = pass.map_for_access(view);
            // Another thread may have written while this one waited.
            let contested = writer == Writer::Either || writer == Writer::Device && is_fine_grained;
            let may_be_devices =
                contested && ran && pass.counting && pass.histories.by_device(&view.span);
            if contested || writer == Writer::Host {
                let mut supplied =
                    pass.apply(view, recorded, contested)?.into_iter().map(Ok).peekable();
                if may_be_devices && supplied.peek().is_some() {
                    let key = Key { ticket: note.stamp.ticket, part: 1 };
                    let subject = Subject {
                        key,
                        size: recorded.len(),
                        is_contested: true,
                        is_unseen: false,
                        ..pass.subject_now(view)
                    };
                    pass.observer.result(&subject, &mut supplied)?;
                    pass.histories.contest(&view.span);
                }
            }
            let outcome = match writer {
                // Our copy may be stale if it could not be mapped, and the recorded one if it did not change.
                Writer::Device
                    if mapped.is_none() && !view.same && matches!(view.kind, Kind::HostPointer) =>
                {
                    Ok(())
                }
                Writer::Device if view.same || recorded != view.settled || is_fine_grained => {
                    let mut subject = pass.subject_now(view);
                    // Where the program asks for its results by a call, those are what count.
                    let asks = view
                        .object
                        .upgrade()
                        .and_then(|object| object.made_by)
                        .is_some_and(|call| pass.survey.read_back.contains(&call));
                    subject.is_unseen = recorded == view.settled || asks;
                    pass.check(note.stamp.ticket, &view.window, recorded, (subject, view.process))
                }
                _ => Ok(()),
            };
            view.base = recorded;
            if writer != Writer::Either {
                pass.settle_view(ticket, view);
            }
            // In a tape of the plain form, the kernels have run before such a map. What they left alone
            // is what is still as the recording had it before them.
            if let (Writer::Driver, Kind::Map { .. }, Some(untouched)) =
                (writer, &view.kind, &mut view.untouched)
            {
                for (index, block) in (0..).zip(untouched) {
                    match pass.contents().block(recorded, index) {
                        Ok(before) if before.len() == block.len() => *block = before,
                        _ => {}
                    }
                }
            }
            drop(mapped);
            outcome
        })
    }

    /// Writes the words that the program changed. In a `contested` snapshot, those are the changed
    /// words that this device has left alone. Returns each block that has any, as recorded, and
    /// with those words as the device left them.
    fn apply(
        &mut self,
        view: &mut View,
        recorded: Data,
        contested: bool,
    ) -> Result<Vec<Piece<'static>>, MissingContents> {
        let (contents, pointers) = (self.contents(), self.allocations.of(view.process));
        if recorded.len() != view.window.region().size() {
            return Err(MissingContents::Damaged);
        }
        if !matches!(view.base, Data::Stored(len, _) if len == recorded.len()) {
            return view.window.fill(contents, recorded, pointers).map(|()| Vec::new());
        }
        let mut supplied = Vec::new();
        for index in 0..view.window.blocks() {
            if contents.leaf(view.base, index)? == contents.leaf(recorded, index)? {
                continue;
            }
            let (before, after) =
                (contents.block(view.base, index)?, contents.block(recorded, index)?);
            let ours = view.window.read(index, pointers);
            let untouched = view
                .untouched
                .as_mut()
                .filter(|_| contested)
                .map(|blocks| &mut blocks[index as usize]);
            let mut real = after.clone();
            pointers.to_real(&mut real, view.window.region().start);
            // A pointer is written whole, though only its low half may have changed.
            let pair = |word: &std::ops::Range<usize>| {
                word.start & !7..after.len().min((word.start & !7) + 8)
            };
            let changed = runs(after.len(), |word| {
                let word = if real[pair(&word)] == after[pair(&word)] { word } else { pair(&word) };
                let left_alone = untouched.as_ref().is_none_or(|untouched| {
                    untouched[word.clone()] == ours[word.clone()]
                        && ours[word.clone()] != after[word.clone()]
                });
                before[word.clone()] != after[word] && left_alone
            });
            if let Some(untouched) = untouched {
                for run in &changed {
                    untouched[run.clone()].copy_from_slice(&after[run.clone()]);
                }
            }
            if contested && !changed.is_empty() {
                let mut replayed = after.clone();
                changed
                    .iter()
                    .for_each(|run| replayed[run.clone()].copy_from_slice(&ours[run.clone()]));
                let (offset, recorded) = (index * BLOCK_LEN as u64, Recorded::Bytes(after));
                supplied.push(Piece { offset, recorded, replayed: replayed.into() });
            }
            for run in changed {
                view.window.write(index * BLOCK_LEN as u64 + run.start as u64, &real[run]);
            }
        }
        Ok(supplied)
    }

    /// Another device may keep its own copy of a host pointer's memory, which only a map brings back.
    fn map_for_access(&mut self, view: &View) -> Option<OwnMap> {
        let object = view
            .object
            .upgrade()
            .filter(|_| !view.same && matches!(view.kind, Kind::HostPointer))?;
        if self.views.values().any(|other| {
            other.span.root == view.span.root && matches!(other.kind, Kind::Map { .. })
        }) {
            return None;
        }
        let (platform, queue) = self.waits.private_queue(self.targets, &object)?;
        let (memory, handle) = (object.memory()?, object.twin.get()?.handle);
        let flags = (CL_MAP_READ | CL_MAP_WRITE) as u64;
        let mut pitches = [0u64; 2];
        // SAFETY: the object is live, the map covers exactly all of it, and it blocks.
        let pointer = unsafe {
            match memory.image {
                None => platform
                    .call(Id::clEnqueueMapBuffer, &[queue, handle, 1, flags, 0, memory.size]),
                Some((image, _)) => platform.call(
                    Id::clEnqueueMapImage,
                    &[
                        queue,
                        handle,
                        1,
                        flags,
                        input(&[0u64; 3]),
                        input(&image.extent()),
                        output(&mut pitches[0]),
                        output(&mut pitches[1]),
                    ],
                ),
            }
        };
        pointer
            .filter(|&pointer| pointer != 0)
            .map(|pointer| OwnMap { platform, args: [queue, handle, pointer, 0, 0] })
    }
}

/// A map of our own, which ends when this is dropped.
struct OwnMap {
    platform: &'static Platform,
    args: [u64; 5],
}

impl Drop for OwnMap {
    fn drop(&mut self) {
        // SAFETY: these are the queue, object and pointer of an open map.
        let unmapped =
            unsafe { Event::enqueue(self.platform, Id::clEnqueueUnmapMemObject, &self.args) };
        if let Ok(unmapped) = unmapped {
            unmapped.wait();
        }
    }
}
