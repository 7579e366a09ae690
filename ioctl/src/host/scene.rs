//! Which files and objects exist at each step of a tape, and what the objects hold.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::LazyLock;

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::record::Data;
use gputape_tape::{Contents, MissingContents, Origin, Ranges, Record};

use super::{Image, is};
use crate::{By, FileId, ObjectId, kinds};

/// Longer contents are written only if this machine would give the memory for them.
const CHECKED_LEN: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct File {
    pub id: FileId,
    /// For a fence or a dma-buf, the device's file.
    pub parent: Option<FileId>,
    pub driver: String,
    pub path: Vec<u8>,
    /// The process that opened the device.
    pub process: u32,
}

#[derive(Clone)]
pub struct Object {
    pub id: ObjectId,
    /// Counted from 1 over the whole tape.
    pub number: u64,
    pub file: FileId,
    /// The driver's name for it when it was recorded.
    pub handle: u64,
    pub size: u64,
    pub flags: u64,
    pub image: Image,
    /// The parts whose changes the recording sees at this step.
    pub watched: Ranges,
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "object#{} (handle {})", self.number, self.handle)
    }
}

#[derive(Default)]
pub struct Scene {
    /// Every file so far, closed or not.
    pub files: HashMap<FileId, File>,
    /// The objects that have not been freed.
    pub objects: BTreeMap<ObjectId, Object>,
    by_handle: HashMap<(FileId, u64), ObjectId>,
    /// How many objects there have been.
    pub created: u64,
}

impl Scene {
    /// The object that has this handle now.
    pub fn object(&self, file: FileId, handle: u64) -> Option<&Object> {
        self.objects.get(self.by_handle.get(&(file, handle))?)
    }

    /// The file that a record is about.
    pub fn file_of(&self, record: &Record) -> Option<&File> {
        let id = if is(record, &kinds::FILE) { record.stamp.ticket } else { record.word(0) };
        self.files.get(&FileId(id)).filter(|_| !is(record, &kinds::OPEN))
    }

    /// Takes in any note, contents included.
    pub fn see(
        &mut self,
        origin: Origin,
        note: &Record,
        contents: Contents,
    ) -> Result<(), MissingContents> {
        self.follow(origin, note, contents);
        self.write(note, contents, |_, _, _| ())
    }

    /// Takes in any note, and leaves the images empty.
    pub fn follow(&mut self, origin: Origin, note: &Record, contents: Contents) {
        let (file, ticket) = (FileId(note.word(0)), note.stamp.ticket);
        if is(note, &kinds::FILE) {
            let text =
                |index| contents.head(note.data(index), 4096).unwrap_or_default().into_owned();
            let parent = self.files.get(&file);
            let file = File {
                id: FileId(ticket),
                parent: parent.map(|parent| parent.id),
                driver: gputape_tape::text::escape(text(2)),
                path: text(3),
                process: parent.map_or(origin.process, |parent| parent.process),
            };
            self.files.insert(file.id, file);
        } else if is(note, &kinds::OBJECT) {
            self.created += 1;
            let (id, [handle, size, flags]) =
                (ObjectId(ticket), [1, 2, 3].map(|index| note.word(index)));
            let (image, watched) = Default::default();
            self.objects.insert(
                id,
                Object { id, number: self.created, file, handle, size, flags, image, watched },
            );
            self.by_handle.insert((file, handle), id);
        } else if is(note, &kinds::FREED) {
            let Some(object) = self.objects.remove(&ObjectId(note.word(1))) else { return };
            if self.by_handle.get(&(object.file, object.handle)) == Some(&object.id) {
                self.by_handle.remove(&(object.file, object.handle));
            }
        } else if is(note, &kinds::WATCHED) {
            let Some(object) = self.objects.get_mut(&ObjectId(note.word(1))) else { return };
            let ends = words(note, 2, contents);
            object.watched = ends
                .as_chunks()
                .0
                .iter()
                .map(|&[start, end]| start..end.min(object.size))
                .collect();
        }
    }

    /// Applies a [`kinds::MEMORY`] note, and passes over any other. `changed` is as in [`Image::write`].
    pub fn write(
        &mut self,
        note: &Record,
        contents: Contents,
        mut changed: impl FnMut(u64, &[u8], &[u8]),
    ) -> Result<(), MissingContents> {
        let Some(object) = memory(note).and_then(|(id, _)| self.objects.get_mut(&id)) else {
            return Ok(());
        };
        let (offset, data) = (note.word(2), note.data(4));
        if offset.checked_add(data.len()).is_none_or(|end| end > object.size) {
            return Err(MissingContents::Damaged);
        }
        // A few blocks can claim more memory than there is, and zeros take none.
        static ZEROS: LazyLock<Hash> = LazyLock::new(|| Hash::of(&vec![0; BLOCK_LEN]));
        if data.len() > CHECKED_LEN {
            let mut needed = 0;
            contents.leaves(data, &mut |_, hash| {
                needed += if hash == *ZEROS { 0 } else { BLOCK_LEN };
                Ok(())
            })?;
            let mut room = Vec::<u8>::new();
            room.try_reserve_exact(needed).map_err(|_| MissingContents::TooLarge(data.len()))?;
            std::hint::black_box(room);
        }
        contents.leaves(data, &mut |index, hash| {
            let start = offset + index * BLOCK_LEN as u64;
            let is_zeros = matches!(data, Data::Stored(..)) && hash == *ZEROS;
            if !is_zeros || !object.image.is_blank(start..start.saturating_add(BLOCK_LEN as u64)) {
                object.image.write(start, &contents.block(data, index)?, &mut changed);
            }
            Ok(())
        })
    }
}

/// The object and the writer of a [`kinds::MEMORY`] note.
pub fn memory(note: &Record) -> Option<(ObjectId, By)> {
    is(note, &kinds::MEMORY).then(|| {
        let by = [By::Cpu, By::Gpu].into_iter().find(|&by| by as u64 == note.word(3));
        (ObjectId(note.word(1)), by.unwrap_or(By::Either))
    })
}

/// The 64-bit words in one of a record's fields.
pub fn words(record: &Record, index: usize, contents: Contents) -> Vec<u64> {
    let bytes = contents.list(record.data(index)).unwrap_or_default();
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
}
