//! What a KGSL tape says at each step: which GPU it is, and what lies at each GPU address.

mod gpu;
mod submission;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use gputape_ioctl::host::{self, Object, Scene, is};
use gputape_ioctl::kinds::FREED;
use gputape_ioctl::{FileId, ObjectId};
use gputape_tape::{Call, Contents, Record};
use zerocopy::FromBytes;

pub use self::gpu::Gpu;
pub use self::submission::Submission;
use crate::kinds;
use crate::pm4::Generation;
use crate::uapi::{Ioctl, memory_flags};

/// The ioctl that a call is, if it is a known one.
pub fn ioctl(call: &Call) -> Option<Ioctl> {
    Ioctl::numbered(call.entry.kind.id.checked_sub(kinds::IDS.start)?.try_into().ok()?)
}

/// Whether the call took effect. One that never returned may be the one that hung the machine.
pub fn took_effect(call: &Call) -> bool {
    host::result(call).is_none_or(|result| result >= 0 || result == -i64::from(libc::EPROTO))
}

/// The records in one of the fields that follow an ioctl's argument, in its entry.
pub fn list<T: FromBytes>(call: &Call, index: usize, contents: Contents) -> Vec<T> {
    let bytes = contents.head(call.entry.data(kinds::ENTRY + index), 64 << 20).unwrap_or_default();
    bytes.chunks(size_of::<T>()).filter_map(|record| T::read_from_bytes(record).ok()).collect()
}

/// A [`kinds::PLACED`] note.
#[derive(Clone, Copy)]
pub struct Place {
    pub object: ObjectId,
    pub address: u64,
    pub flags: u64,
    /// `None` in an imported file.
    pub made_by: Option<Ioctl>,
    cpu: u64,
}

impl Place {
    pub fn of(note: &Record) -> Option<Place> {
        is(note, &kinds::PLACED).then(|| Place {
            object: ObjectId(note.word(1)),
            address: note.word(2),
            flags: note.word(3),
            made_by: Ioctl::numbered(note.word(4) as u8),
            cpu: note.word(5),
        })
    }

    /// Whether its GPU address is its CPU address.
    pub fn is_shared(&self) -> bool {
        self.flags & memory_flags::USE_CPU_MAP != 0 || self.cpu == self.address
    }
}

#[derive(Default)]
pub struct Model {
    pub gpu: Gpu,
    /// By process and address.
    places: BTreeMap<(u32, u64), Place>,
    keys: HashMap<ObjectId, (u32, u64)>,
}

impl Model {
    /// `scene` has already taken the note in.
    pub fn see(&mut self, note: &Record, scene: &Scene) {
        if let Some(gpu) = Gpu::of(note) {
            self.gpu = gpu;
        } else if let (Some(place), Some(file)) = (Place::of(note), scene.file_of(note)) {
            self.places.insert((file.process, place.address), place);
            self.keys.insert(place.object, (file.process, place.address));
        } else if is(note, &FREED) {
            let id = ObjectId(note.word(1));
            let key = self.keys.remove(&id);
            let key =
                key.filter(|key| self.places.get(key).is_some_and(|place| place.object == id));
            if let Some(key) = key {
                self.places.remove(&key);
            }
        }
    }

    /// Where a file does not name its GPU, this is a guess from the commands.
    pub fn generation(&self, submission: &Submission, space: Space) -> Generation {
        self.gpu.generation().unwrap_or_else(|| {
            let first = submission.buffers().next().map(|buffer| space.read(buffer.gpuaddr, 4));
            let word = first.and_then(|bytes| bytes.try_into().ok()).map_or(0, u32::from_le_bytes);
            Generation::of_header(word)
        })
    }

    /// The memory that work on a file can reach.
    pub fn space<'a>(&'a self, file: FileId, scene: &'a Scene) -> Space<'a> {
        Space { model: self, scene, process: scene.files.get(&file).map_or(0, |file| file.process) }
    }
}

/// The GPU addresses of one process.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    model: &'a Model,
    scene: &'a Scene,
    process: u32,
}

#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub place: &'a Place,
    pub object: &'a Object,
}

impl Placed<'_> {
    /// The offsets whose contents the tape has. An imported file has only the parts that it lists.
    pub fn known(&self) -> Vec<Range<u64>> {
        let Object { watched, image, size, .. } = self.object;
        match self.place.made_by {
            None => watched.iter().collect(),
            Some(_) if watched.is_empty() && image.written().is_empty() => Vec::new(),
            Some(_) => std::iter::once(0..*size).collect(),
        }
    }
}

impl<'a> Space<'a> {
    fn up_to(self, address: u64) -> impl DoubleEndedIterator<Item = Placed<'a>> {
        let places = self.model.places.range((self.process, 0)..=(self.process, address));
        places.filter_map(move |(_, place)| {
            Some(Placed { place, object: self.scene.objects.get(&place.object)? })
        })
    }

    /// In the order of their addresses.
    pub fn objects(self) -> impl Iterator<Item = Placed<'a>> {
        self.up_to(u64::MAX)
    }

    /// The object at an address, and the offset in it.
    pub fn find(self, address: u64) -> Option<(Placed<'a>, u64)> {
        let found = self.up_to(address).next_back()?;
        Some((found, address - found.place.address)).filter(|(_, at)| *at < found.object.size)
    }

    /// Up to `len` bytes, as far as the tape has them with no gap.
    pub fn read(self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < len {
            let found = address.checked_add(bytes.len() as u64).and_then(|at| self.find(at));
            let Some((found, offset)) = found else { break };
            let Some(known) = found.known().into_iter().find(|range| range.contains(&offset))
            else {
                break;
            };
            let end = known.end.min(offset.saturating_add((len - bytes.len()) as u64));
            found.object.image.pieces(offset..end).for_each(|(_, piece)| bytes.extend(piece));
        }
        bytes
    }
}
