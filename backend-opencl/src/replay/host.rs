//! Memory that stands for the program's own.

use std::ops::Range;
use std::rc::Rc;

use gputape_core::content::BLOCK_LEN;
use gputape_core::record::Data;
use gputape_runtime::sys::Mapping;
use gputape_tape::{Contents, MissingContents};

use super::pointers::Pointers;
use crate::api::geometry::Region;

/// Below this, a mapping would cost more than the memory.
const MAPPED_FROM: u64 = 64 << 10;

/// Drivers choose how to copy, or whether to, by a pointer's alignment up to a page.
pub(super) const PAGE: u64 = 4096;

/// Zeroed bytes at a fixed address, which a driver may write while we hold them.
pub(super) struct HostMemory {
    pub start: u64,
    pub len: u64,
    _owner: Owner,
}

enum Owner {
    Heap(#[expect(dead_code, reason = "it is only dropped")] Vec<u8>),
    Mapped(#[expect(dead_code, reason = "it is only dropped")] Mapping),
}

impl HostMemory {
    /// `len` bytes that are aligned as `like` was, up to `alignment`.
    pub fn new(len: u64, like: u64, alignment: u64) -> Option<HostMemory> {
        let padded = usize::try_from(len.checked_add(alignment)?).ok()?;
        let (base, owner) = if len < MAPPED_FROM {
            let mut bytes = vec![0; padded];
            (bytes.as_mut_ptr() as u64, Owner::Heap(bytes))
        } else {
            let mapping = Mapping::anonymous(padded).ok()?;
            (mapping.start().as_ptr() as u64, Owner::Mapped(mapping))
        };
        Some(HostMemory { start: base + like.wrapping_sub(base) % alignment, len, _owner: owner })
    }

    pub fn filled(len: u64, byte: u8) -> Option<HostMemory> {
        let memory = HostMemory::new(len, 0, PAGE)?;
        // SAFETY: the memory is ours, and that long.
        unsafe { (memory.start as *mut u8).write_bytes(byte, len as usize) };
        Some(memory)
    }
}

/// A region that is safe to read and write while this exists.
#[derive(Clone)]
pub(super) struct Window {
    region: Region,
    _memory: Option<Rc<HostMemory>>,
}

impl Window {
    /// `None` if the region is not within the memory.
    pub fn onto(memory: &Rc<HostMemory>, region: Region) -> Option<Window> {
        let inside = memory.start <= region.start && region.span().end <= memory.start + memory.len;
        inside.then(|| Window { region, _memory: Some(memory.clone()) })
    }

    /// # Safety
    /// The driver has mapped or allocated the region, and the window is dropped before that ends.
    pub unsafe fn from_driver(region: Region) -> Window {
        Window { region, _memory: None }
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn blocks(&self) -> u64 {
        self.region.size().div_ceil(BLOCK_LEN as u64)
    }

    /// One block of its packed bytes, with SVM pointers as the program had them.
    pub fn read(&self, index: u64, pointers: Pointers) -> Vec<u8> {
        let offset = index * BLOCK_LEN as u64;
        let mut block =
            vec![0; self.region.size().saturating_sub(offset).min(BLOCK_LEN as u64) as usize];
        // SAFETY: the window's own promise.
        unsafe { self.region.read(offset, &mut block) };
        pointers.to_recorded(&mut block, self.region.start);
        block
    }

    /// Writes packed bytes as they are. Any past its end are dropped.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: the window's own promise.
        unsafe { self.region.write(offset, bytes) };
    }

    /// Fills it from the tape. Contents that were left out on purpose stay zero.
    pub fn fill(
        &self,
        contents: Contents,
        data: Data,
        pointers: Pointers,
    ) -> Result<(), MissingContents> {
        self.fill_around(contents, data, pointers, &self.region, Vec::new())
    }

    /// The same, but leaves alone each byte whose place in `like`, a region of the same size, is in a hole.
    pub fn fill_around(
        &self,
        contents: Contents,
        data: Data,
        pointers: Pointers,
        like: &Region,
        mut holes: Vec<Range<u64>>,
    ) -> Result<(), MissingContents> {
        holes.sort_by_key(|hole| hole.start);
        if matches!(data, Data::Omitted(_)) {
            return Ok(());
        }
        if data.len() != self.region.size() {
            return Err(MissingContents::Damaged);
        }
        let mut holes = &holes[..];
        for index in 0..self.blocks() {
            let mut block = contents.block(data, index)?;
            pointers.to_real(&mut block, self.region.start);
            let (start, mut done) = (index * BLOCK_LEN as u64, 0);
            for piece in like.pieces(start..start + block.len() as u64) {
                let mut at = piece.start;
                holes = &holes[holes.iter().take_while(|hole| hole.end <= at).count()..];
                let end = piece.end..piece.end;
                for hole in holes.iter().take_while(|hole| hole.start < piece.end).chain([&end]) {
                    let run = block.get(
                        (done + at.min(piece.end) - piece.start) as usize
                            ..(done + hole.start.saturating_sub(piece.start)) as usize,
                    );
                    if let Some(run) = run {
                        self.write(start + done + at.min(piece.end) - piece.start, run);
                    }
                    at = at.max(hole.end);
                }
                done += piece.end - piece.start;
            }
        }
        Ok(())
    }
}

/// The runs of 4-byte words below `len` for which `changed` holds.
pub(super) fn runs(len: usize, mut changed: impl FnMut(Range<usize>) -> bool) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for word in (0..len)
        .step_by(4)
        .map(|start| start..len.min(start + 4))
        .filter(|word| changed(word.clone()))
    {
        match runs.last_mut() {
            Some(run) if run.end == word.start => run.end = word.end,
            _ => runs.push(word),
        }
    }
    runs
}
