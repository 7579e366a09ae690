//! Which Adreno a tape or a device has.

use std::fmt;

use gputape_ioctl::host::is;
use gputape_tape::Record;

use crate::kinds;
use crate::pm4::Generation;

/// Either number is 0 if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gpu {
    /// Core, major, minor and patch, one byte each from the top.
    pub chip_id: u32,
    /// Such as 630.
    pub gpu_id: u32,
}

/// From the Adreno 740 on, a chip id is a code and holds no model number.
const CODED: u32 = 0x1000_0000;

impl Gpu {
    /// Reads a [`kinds::GPU`] note.
    pub fn of(note: &Record) -> Option<Gpu> {
        is(note, &kinds::GPU)
            .then(|| Gpu { chip_id: note.word(1) as u32, gpu_id: note.word(2) as u32 })
    }

    pub fn is_known(self) -> bool {
        self != Gpu::default()
    }

    pub fn model(self) -> Option<u32> {
        let [_, minor, major, core] = self.chip_id.to_le_bytes().map(u32::from);
        match self.chip_id {
            0 | CODED.. => Some(self.gpu_id).filter(|&id| id != 0),
            _ if minor > 9 && self.gpu_id != 0 => Some(self.gpu_id),
            _ => Some(core * 100 + major * 10 + minor),
        }
    }

    pub fn generation(self) -> Option<Generation> {
        let number = if self.chip_id != 0 { self.chip_id >> 24 } else { self.gpu_id / 100 };
        self.is_known().then(|| Generation::new(number))
    }

    /// Whether commands made for one suit the other. The patch level does not count.
    pub fn is_like(self, other: Gpu) -> bool {
        match (self.chip_id, other.chip_id) {
            (0, _) | (_, 0) => self.model() == other.model(),
            (ours, theirs) => ours >> 8 == theirs >> 8,
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Adreno")?;
        if let Some(model) = self.model() {
            write!(f, " {model}")?;
        }
        match self.chip_id {
            0 => Ok(()),
            chip => write!(f, " (chip {chip:#010x})"),
        }
    }
}
