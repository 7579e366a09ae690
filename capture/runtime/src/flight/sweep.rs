//! Takes out of the folder what has left the window.
//!
//! An old reel may have blocks that later records name, such as a model's weights. It stays if it is
//! mostly those. Otherwise they are carried over to a new reel first, so a crash loses none.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use gputape_core::content::{self, Hash};
use zerocopy::{FromZeros, IntoBytes};

use super::reels::{self, Block, GONE, HOLD, Head, Name, REEL, Reels, Span};
use crate::clock;
use crate::shared::{self, Control, Folder, LaneFile};
use crate::sys::{self, Errno, File};

/// Blocks are carried over this many bytes at a time.
const CARRIED_LEN: usize = 1 << 20;

/// Stands for the size of a reel that is not taken out.
const STAYS: u64 = u64::MAX;

/// The top byte of a field whose leaves are stored too.
const STORED: u64 = 2;

/// A block in one of a process's reels.
struct Found {
    block: Block,
    reel: usize,
    /// Where its span's bytes start.
    span: u64,
    /// 1 if it is needed, and 2 if all that it lists has been marked as well.
    mark: u8,
}

/// The oldest copy of each block, in a table with open addressing.
struct Index<'a> {
    folder: &'a Folder,
    names: &'a [Name],
    found: Vec<Found>,
    /// 1 more than an index into `found`.
    slots: Vec<u32>,
    open: Option<(usize, File)>,
}

impl Index<'_> {
    #[inline(never)]
    fn slot(&self, hash: Hash) -> usize {
        let mut slot = hash.0[0] as usize;
        loop {
            slot &= self.slots.len() - 1;
            match self.slots[slot].checked_sub(1) {
                Some(index) if self.found[index as usize].block.hash != hash => slot += 1,
                _ => return slot,
            }
        }
    }

    fn read(&mut self, index: usize, out: &mut [u8]) -> Result<(), Errno> {
        let Found { block, reel, span, .. } = self.found[index];
        let file = match self.open.take().filter(|open| open.0 == reel) {
            Some((_, file)) => file,
            None => self.names[reel].open(self.folder, libc::O_RDONLY)?,
        };
        self.open.insert((reel, file)).1.read_at(out, span + u64::from(block.offset))
    }

    fn mark(&mut self, len: u64, hash: Hash, has_leaves: bool) -> Result<(), Errno> {
        let (part, mark) = (content::part_len(len), 1 + u8::from(has_leaves));
        let Some(index) = (self.slots[self.slot(hash)] as usize).checked_sub(1) else {
            return Ok(());
        };
        let found = &mut self.found[index];
        let Some(part) = part else {
            found.mark = found.mark.max(has_leaves.into());
            return Ok(());
        };
        let count = len.div_ceil(part) as usize;
        if found.mark == 2 || count * 16 != found.block.len as usize {
            return Ok(());
        }
        found.mark = mark;
        if !has_leaves && content::part_len(part).is_none() {
            return Ok(());
        }
        let mut list = alloc::vec![Hash::default(); count];
        self.read(index, list.as_mut_bytes())?;
        let parts = (0..len).step_by(part as usize).zip(list);
        parts
            .into_iter()
            .try_for_each(|(start, hash)| self.mark(part.min(len - start), hash, has_leaves))
    }
}

/// Keeps readers and other sweeps out, until it is dropped.
pub struct Hold(File);

impl Hold {
    /// `None` while someone is reading the folder or sweeping it.
    #[inline(never)]
    pub fn take(folder: &Folder) -> Result<Option<Hold>, Errno> {
        let file = folder.open(HOLD, libc::O_RDWR | libc::O_CREAT)?;
        // Where the file system has no locks, a reader takes its chance.
        Ok((file.try_lock(libc::LOCK_EX) != Err(Errno(libc::EWOULDBLOCK))).then(|| Hold(file)))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A child that was forked meanwhile has the descriptor too.
        let _ = self.0.try_lock(libc::LOCK_UN);
    }
}

impl Reels {
    /// The processes that have made an edge since their last sweep, each with its floor.
    pub fn floors(&self) -> Vec<[u64; 2]> {
        self.shelves.iter().filter_map(|shelf| Some([shelf.process, shelf.floor?])).collect()
    }

    /// Sweeps the processes in `floors`, all of whose lanes have been drained since that was asked for,
    /// and lets go of those that ended long ago. Nothing happens while the folder is being read.
    pub fn tidy(
        &mut self,
        folder: &Folder,
        control: &Control,
        floors: &[[u64; 2]],
    ) -> Result<(), Errno> {
        Hold::take(folder)?.map_or(Ok(()), |_hold| self.tidy_held(folder, control, floors))
    }

    pub(super) fn tidy_held(
        &mut self,
        folder: &Folder,
        control: &Control,
        floors: &[[u64; 2]],
    ) -> Result<(), Errno> {
        if !floors.is_empty() {
            self.gone = reels::list(folder, GONE)?;
            self.remove_gone(folder, usize::MAX);
        }
        // A process has its lanes before its reels, and keeps them for as long as it lives.
        let (names, mut living) = (reels::list(folder, REEL)?, Vec::new());
        for Name(lane, _) in reels::list(folder, shared::LANE)? {
            let file =
                folder.open(&shared::lane_name(lane as u32, shared::LANE), libc::O_RDONLY)?;
            living.push(LaneFile::map(&file, false)?.born().load(Relaxed));
        }
        let (flight, now) = (&control.flight, clock::nanoseconds());
        let launched = flight.launched.load(Relaxed);
        for names in names.chunk_by(|one, other| one.0 == other.0) {
            let Name(born, ended) = names[names.len() - 1];
            let expires = ended.saturating_add(flight.stretch());
            // While nothing is launched, those stay that may have led up to that.
            if expires < now && (expires < launched || launched < born) && !living.contains(&born) {
                names.iter().for_each(|name| name.remove(folder, REEL));
            } else if let Some(&[_, floor]) = floors.iter().find(|floor| floor[0] == born) {
                self.sweep(folder, control, names, floor)?;
                self.shelf(born).floor.take_if(|latest| *latest == floor);
            }
        }
        Ok(())
    }

    fn sweep(
        &mut self,
        folder: &Folder,
        control: &Control,
        names: &[Name],
        floor: u64,
    ) -> Result<(), Errno> {
        self.shelf(names[0].0).filling = None;
        let (mut found, mut roots) = (Vec::new(), Vec::new());
        let mut sizes = alloc::vec![0; names.len()];
        for (reel, name) in names.iter().enumerate() {
            let (file, mut offset, mut is_old) = (name.open(folder, libc::O_RDONLY)?, 0, true);
            while let Some(span) = Span::at(&file, offset) {
                found.extend(span.blocks().map(|block| Found {
                    block,
                    reel,
                    span: span.offset,
                    mark: 0,
                }));
                if span.head.until >= floor {
                    roots.extend_from_slice(span.roots());
                    is_old = false;
                }
                offset = span.end();
            }
            sizes[reel] = if is_old { offset } else { STAYS };
        }
        let slots = alloc::vec![0; (2 * found.len() + 1).next_power_of_two()];
        let mut index = Index { folder, names, found, slots, open: None };
        for at in (0..index.found.len()).rev() {
            let slot = index.slot(index.found[at].block.hash);
            index.slots[slot] = at as u32 + 1;
        }
        for [word, low, high] in roots {
            index.mark(word << 8 >> 8, Hash([low, high]), word >> 56 == STORED)?;
        }

        self.carry_over(&mut index, control, &mut sizes)?;
        for (name, _) in names.iter().zip(sizes).filter(|it| it.1 != STAYS) {
            sys::rename(&name.path(folder, REEL), &name.path(folder, GONE))?;
            self.gone.push(*name);
        }
        Ok(())
    }

    /// Copies the needed blocks out of each old reel, or else marks it in `sizes` as one that stays.
    fn carry_over(
        &mut self,
        index: &mut Index,
        control: &Control,
        sizes: &mut [u64],
    ) -> Result<(), Errno> {
        let (folder, process) = (index.folder, index.names[0].0);
        let mut needed = alloc::vec![0u64; sizes.len()];
        for found in index.found.iter().filter(|found| found.mark != 0) {
            needed[found.reel] += u64::from(found.block.len);
        }
        let (mut blocks, mut bytes) = (Vec::new(), Vec::new());
        for at in 0..index.found.len() {
            let Found { block, reel, mark, .. } = index.found[at];
            // Short reels are joined, or a long run would leave one behind at each edge.
            if needed[reel] >= (sizes[reel] / 4 * 3).max(CARRIED_LEN as u64) {
                sizes[reel] = STAYS;
            }
            if mark != 0 && sizes[reel] != STAYS {
                let offset = bytes.len();
                blocks.push(Block { offset: offset as u32, ..block });
                bytes.resize(offset + block.len as usize, 0);
                index.read(at, &mut bytes[offset..])?;
            }
            if bytes.len() >= CARRIED_LEN || at + 1 == index.found.len() && !blocks.is_empty() {
                self.append(folder, control, process, Head::new_zeroed(), &blocks, &[], &bytes)?;
                blocks.clear();
                bytes.clear();
            }
        }
        self.shelf(process).filling = None;
        Ok(())
    }
}
