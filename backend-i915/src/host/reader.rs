//! What `dump` and `info` see: the GPU's name, and the commands of each submission.

use std::collections::BTreeMap;
use std::rc::Rc;

use gputape_ioctl::host::{Decoded, Object, Reader, Scene};
use gputape_tape::{Call, Contents, Record, Shown};

use super::model::Model;
use super::submission::Submission;
use crate::batch::Walk;
use crate::gpu::Generation;
use crate::uapi::*;

impl Reader for Model {
    fn enter(&mut self, call: &Rc<Call>, _: &Scene, contents: Contents) {
        self.see_entry(call, contents);
    }

    fn exit(&mut self, call: &Rc<Call>, _: &Scene, contents: Contents) {
        self.see_exit(call, contents);
    }

    fn note(&mut self, note: &Record, _: &Scene, _: Contents) {
        self.see_note(note);
    }

    fn disassemble(
        &mut self,
        call: &Call,
        scene: &Scene,
        contents: Contents,
        out: &mut dyn FnMut(Decoded),
    ) {
        use gputape_ioctl::host::Backend;
        if super::I915.submissions(call) == 0 {
            return;
        }
        match Submission::read(call, contents) {
            Ok(submission) => self.batches(&submission, scene, out),
            Err(problem) => out(Decoded {
                name: "batch".into(),
                problem: Some(problem.into()),
                ..Decoded::default()
            }),
        }
    }

    fn device(&self) -> Option<String> {
        self.main_gpu.map(|gpu| gpu.to_string())
    }
}

impl Model {
    fn batches(&self, submission: &Submission, scene: &Scene, out: &mut dyn FnMut(Decoded)) {
        let object = |index: usize| {
            scene.objects.get(&self.object(submission.file, submission.objects[index].handle)?)
        };
        let known = self.gpu(submission.file).and_then(|gpu| gpu.generation());
        let generation = known.unwrap_or(Generation(120));
        let (space, slot) = (Space::new(submission, generation, object), self.slot(submission));
        let is_video = matches!(slot.class, engine_class::VIDEO | engine_class::VIDEO_ENHANCE);

        let (count, width) =
            (submission.objects.len(), slot.width.clamp(1, submission.objects.len()));
        let first = if submission.args.has(exec::BATCH_FIRST) { 0 } else { count - width };
        for index in first..first + width {
            let start = submission.args.batch_start_offset.into();
            let address = plain_address(submission.address(index).wrapping_add(start));
            let is_present = object(index).is_some_and(|object| !object.image.written().is_empty());
            let problem = match known {
                _ if !is_present => Some("its contents were not recorded"),
                Some(Generation(70..=127)) => None,
                _ => Some("this GPU's commands are not known, so they may be misread"),
            };
            let fields = vec![
                ("engine".into(), Shown::symbol(slot.class_name())),
                ("context".into(), Shown::Unsigned(submission.args.context().into())),
                ("handle".into(), Shown::Unsigned(submission.objects[index].handle.into())),
            ];
            out(Decoded {
                depth: 0,
                address,
                name: "batch".into(),
                fields,
                problem: problem.map(Into::into),
            });
            if is_present {
                let walk =
                    Walk { generation, is_video, read: &|address, out| space.read(address, out) };
                walk.run(address, &mut |line| out(Decoded { depth: line.depth + 1, ..line }));
            }
        }
    }
}

/// The memory of a submission as the GPU finds it, which is with its relocations applied.
struct Space<'a> {
    objects: BTreeMap<u64, &'a Object>,
    /// The dwords that the kernel writes, by address.
    patches: BTreeMap<u64, u32>,
}

impl<'a> Space<'a> {
    fn new(
        submission: &Submission,
        generation: Generation,
        object: impl Fn(usize) -> Option<&'a Object>,
    ) -> Self {
        let mut space = Space { objects: BTreeMap::new(), patches: BTreeMap::new() };
        for (index, span) in submission.spans().enumerate() {
            let base = plain_address(submission.address(index));
            space.objects.extend(object(index).map(|object| (base, object)));
            for it in &submission.relocations[span] {
                let target =
                    Some(it.target_handle as usize).filter(|at| *at < submission.objects.len());
                let moved =
                    target.map(|at| submission.address(at)).filter(|at| *at != it.presumed_offset);
                let Some(value) = moved.map(|at| at.wrapping_add_signed(it.delta.into())) else {
                    continue;
                };
                for byte in (0..generation.address_len()).step_by(4) {
                    space.patches.insert(
                        base.wrapping_add(it.offset).wrapping_add(byte),
                        (value >> (8 * byte)) as u32,
                    );
                }
            }
        }
        space
    }

    fn read(&self, address: u64, out: &mut [u8]) -> bool {
        let end = address + out.len() as u64;
        let found = self.objects.range(..=address).next_back();
        let Some((base, object)) = found.filter(|(base, object)| end - **base <= object.size)
        else {
            return false;
        };
        object.image.read(address - base, out);
        for (at, value) in self.patches.range(address..end) {
            if let Some(dword) = out[(at - address) as usize..].first_chunk_mut() {
                *dword = value.to_le_bytes();
            }
        }
        true
    }
}
