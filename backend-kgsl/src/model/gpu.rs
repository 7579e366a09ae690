//! Which Adreno a tape or a device has.

use std::fmt;

use gputape_engine::Stop;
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

/// The models whose chip ids, less the patch level, do not spell their numbers.
const MODELS: [(u32, u32); 7] = [
    (0x07_0020, 702),
    (0x43_030b, 735),
    (0x43_050a, 740),
    (0x43_050b, 740),
    (0x43_0514, 750),
    (0x44_0100, 810),
    (0x44_0500, 830),
];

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
        if let Some((_, model)) = MODELS.iter().find(|(chip, _)| *chip == self.chip_id >> 8) {
            return Some(*model);
        }
        match self.chip_id {
            0 => Some(self.gpu_id).filter(|&id| id != 0),
            CODED.. => None,
            _ if minor > 9 && self.gpu_id != 0 => Some(self.gpu_id),
            _ => Some(core * 100 + major * 10 + minor),
        }
    }

    pub fn generation(self) -> Option<Generation> {
        let number = match self.chip_id >> 24 {
            // This is a 6xx design.
            _ if self.model() == Some(702) => 6,
            0 => self.gpu_id / 100,
            0x43 => 7,
            core => core,
        };
        self.is_known().then(|| Generation::new(number))
    }

    /// Refuses commands that were made for another GPU. The patch level does not count.
    pub fn suits(self, recorded: Gpu) -> Result<(), Stop> {
        let is_like = match (self.chip_id, recorded.chip_id) {
            (0, _) | (_, 0) => self.model() == recorded.model(),
            (ours, theirs) => ours >> 8 == theirs >> 8,
        };
        match is_like || !recorded.is_known() {
            true => Ok(()),
            false => Err(Stop::Refused(format!(
                "it was recorded on an {recorded}, and its commands do not suit this {self}"
            ))),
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
