//! The files that a flight recording's lanes are drained into.
//!
//! `P.T.reel` has spans of the lanes of the process that was born at `P`, from the time `T` on. Each span
//! is a [`Head`], its [`Block`]s, its [`Root`]s, and then its bytes as they were in the ring. So a
//! sweep learns what is where, and what is needed, without reading any record.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use gputape_core::builtin;
use gputape_core::content::Hash;
use gputape_core::record::{Data, Records, Values};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::EDGE;
use crate::shared::{Control, Folder, LaneFile};
use crate::sys::{Errno, File};

pub const REEL: &str = "reel";
/// A reel that a sweep has taken out of the recording, and that has yet to be removed.
pub(super) const GONE: &str = "gone";
/// A reader holds a shared lock on this file, which keeps sweeps away.
pub const HOLD: &str = "hold";

/// A reel is kept or removed whole, so this is the most that is kept for nothing.
const REEL_LEN: u64 = 16 << 20;

/// No ring is larger.
const MAX_SPAN_LEN: u32 = 1 << 30;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    magic: [u8; 4],
    /// 0 for blocks that a sweep has carried over, which are not wrapped in records.
    pub lane: u32,
    pub pid: u32,
    pub position: u32,
    pub len: u32,
    /// How many of its records are not blocks.
    pub records: u32,
    blocks: u32,
    roots: u32,
    /// No record in it has a later ticket.
    pub until: u64,
}

impl Head {
    const MAGIC: [u8; 4] = *b"SPAN";
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Block {
    pub hash: Hash,
    /// Where it is in its span's bytes.
    pub offset: u32,
    pub len: u32,
}

/// Contents that a record names: the first word of the field, and the hash.
pub type Root = [u64; 3];

/// A span that is whole in its reel.
pub struct Span {
    pub head: Head,
    /// Where in the reel its bytes are.
    pub offset: u64,
    tables: Vec<[u64; 3]>,
}

impl Span {
    pub fn blocks(&self) -> impl Iterator<Item = Block> + '_ {
        self.tables[..self.head.blocks as usize].iter().map(|&row| zerocopy::transmute!(row))
    }

    pub(super) fn roots(&self) -> &[Root] {
        &self.tables[self.head.blocks as usize..]
    }

    /// The span at an offset of a reel. A writer that died leaves a last one that is not whole.
    #[inline(never)]
    pub fn at(reel: &File, offset: u64) -> Option<Span> {
        let mut head = Head::new_zeroed();
        reel.read_at(head.as_mut_bytes(), offset).ok()?;
        let rows = head.blocks as usize + head.roots as usize;
        let tables_at = offset + size_of::<Head>() as u64;
        let offset = tables_at + (rows * size_of::<Root>()) as u64;
        let is_whole = head.magic == Head::MAGIC
            && head.len <= MAX_SPAN_LEN
            && Some(offset + u64::from(head.len)) <= reel.size();
        let mut tables = is_whole.then(|| alloc::vec![[0; 3]; rows])?;
        reel.read_at(tables.as_mut_bytes(), tables_at).ok()?;
        Some(Span { head, offset, tables })
    }

    pub fn end(&self) -> u64 {
        self.offset + u64::from(self.head.len)
    }
}

/// A reel, by its process and its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub u64, pub u64);

impl Name {
    #[inline(never)]
    pub fn file(self, extension: &str) -> String {
        format!("{}.{}.{extension}", self.0, self.1)
    }

    #[inline(never)]
    pub(super) fn open(self, folder: &Folder, flags: libc::c_int) -> Result<File, Errno> {
        folder.open(&self.file(REEL), flags)
    }

    #[inline(never)]
    pub(super) fn path(self, folder: &Folder, extension: &str) -> CString {
        folder.path(&self.file(extension))
    }

    #[inline(never)]
    pub(super) fn remove(self, folder: &Folder, extension: &str) {
        crate::sys::remove(&self.path(folder, extension));
    }
}

/// The numbers in the names of a folder's files of one kind, in order. A lane's second number is 0.
pub fn list(folder: &Folder, extension: &str) -> Result<Vec<Name>, Errno> {
    let mut names = Vec::new();
    folder.open(".", libc::O_RDONLY)?.list(&mut |name| {
        let Some(numbers) = name.strip_suffix(extension.as_bytes()) else { return };
        let mut parts = numbers.split(|&byte| byte == b'.').map(crate::settings::number);
        if let (Some(Some(first)), Some(Some(second))) = (parts.next(), parts.next()) {
            let name = Name(first, second);
            names.insert(names.partition_point(|other| *other < name), name);
        }
    })?;
    Ok(names)
}

/// What a drainer knows of one process's reels.
pub(super) struct Shelf {
    pub process: u64,
    /// The reel that it is filling, and its length. No other drainer ever adds to that.
    pub filling: Option<(u64, u64)>,
    /// The ticket below which the last edge has let records go, until a sweep has seen to that.
    pub floor: Option<u64>,
}

/// Drains lanes into reels.
#[derive(Default)]
pub struct Reels {
    pub(super) shelves: Vec<Shelf>,
    /// Removing a stretch at once would take long, so one goes each time that a new reel comes.
    pub(super) gone: Vec<Name>,
}

impl Reels {
    pub const fn new() -> Reels {
        Reels { shelves: Vec::new(), gone: Vec::new() }
    }

    #[inline(never)]
    pub(super) fn shelf(&mut self, process: u64) -> &mut Shelf {
        let known = self.shelves.iter().position(|shelf| shelf.process == process);
        let index = known.unwrap_or(self.shelves.len());
        self.shelves.extend(known.is_none().then_some(Shelf {
            process,
            filling: None,
            floor: None,
        }));
        &mut self.shelves[index]
    }

    /// Adds what has just been read from a lane's ring, at `position`.
    pub fn write(
        &mut self,
        folder: &Folder,
        control: &Control,
        (lane, file): (u32, &LaneFile),
        position: u32,
        bytes: &[u8],
    ) -> Result<(), Errno> {
        use core::sync::atomic::Ordering::{Relaxed, SeqCst};
        let (pid, process) = (file.owner().load(Relaxed), file.born().load(Relaxed));
        let mut head = Head { lane, pid, position, ..Head::new_zeroed() };
        head.until = control.ticket.load(SeqCst);
        let (mut blocks, mut roots, mut floor) = (Vec::new(), Vec::<Root>::new(), None);
        for record in Records::new(bytes).flatten() {
            if let Some((hash, block)) = as_block(record.kind, record.payload) {
                let offset = (block.as_ptr().addr() - bytes.as_ptr().addr()) as u32;
                blocks.push(Block { hash, offset, len: block.len() as u32 });
                continue;
            }
            head.records += 1;
            let words = record.payload.as_chunks().0;
            let word = |index: usize| u64::from_le_bytes(words[index]);
            if record.kind == EDGE && words.len() > 1 {
                floor = Some(word(1));
            }
            // With no schema, any word that looks like stored or hashed contents is taken for that.
            for index in
                (2..words.len()).filter(|index| word(index - 2) >> 40 & !(1 << 16) == 2 << 16)
            {
                roots.push([word(index - 2), word(index - 1), word(index)]);
            }
        }
        self.append(folder, control, process, head, &blocks, &roots, bytes)?;
        let shelf = self.shelf(process);
        shelf.floor = shelf.floor.max(floor);
        Ok(())
    }

    #[expect(clippy::too_many_arguments, reason = "they are the parts of a span")]
    pub(super) fn append(
        &mut self,
        folder: &Folder,
        control: &Control,
        process: u64,
        mut head: Head,
        blocks: &[Block],
        roots: &[Root],
        bytes: &[u8],
    ) -> Result<(), Errno> {
        (head.magic, head.len) = (Head::MAGIC, bytes.len() as u32);
        (head.blocks, head.roots) = (blocks.len() as u32, roots.len() as u32);
        // After a failure it stays taken, so that nothing follows a span that is not whole.
        let filling = self.shelf(process).filling.take().filter(|reel| reel.1 < REEL_LEN);
        let (time, len) = filling.unwrap_or_else(|| {
            self.remove_gone(folder, 1);
            (control.flight.unique_time(), 0)
        });
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND;
        let reel = Name(process, time).open(folder, flags)?;
        let tables = [head.as_bytes(), blocks.as_bytes(), roots.as_bytes()].concat();
        reel.append(&tables)?;
        reel.append(bytes)?;
        if control.options.load(core::sync::atomic::Ordering::Relaxed) & builtin::SYNC != 0 {
            reel.sync()?;
            folder.open(".", libc::O_RDONLY)?.sync()?;
        }
        self.shelf(process).filling = Some((time, len + (tables.len() + bytes.len()) as u64));
        Ok(())
    }

    /// A process's last lane has been drained for good. The name of its last reel says when.
    pub fn end(&mut self, folder: &Folder, control: &Control, process: u64) {
        self.shelves.retain(|shelf| shelf.process != process);
        let _ =
            Name(process, control.flight.unique_time()).open(folder, libc::O_RDWR | libc::O_CREAT);
    }

    /// Removes up to `count` of the reels that sweeps have taken out.
    pub fn remove_gone(&mut self, folder: &Folder, count: usize) {
        for name in self.gone.drain(self.gone.len().saturating_sub(count)..) {
            name.remove(folder, GONE);
        }
    }
}

/// The hash and the bytes of a record that is a block.
pub fn as_block(kind: u16, payload: &[u8]) -> Option<(Hash, &[u8])> {
    let mut values = (kind == builtin::BLOCK.id).then(|| Values::new(payload))?;
    let (Ok(Data::Inline(hash)), Ok(Data::Inline(bytes))) = (values.data(), values.data()) else {
        return None;
    };
    Some((Hash::read_from_bytes(hash).ok()?, bytes))
}
