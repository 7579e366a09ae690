//! What the device says about itself.

use libc::{EINVAL, ENODEV};

use crate::argument::Argument;
use crate::device::State;
use crate::memory::{MEMSTORE, MEMSTORE_LEN};
use crate::sys::{Result, require};

const GMEM: u32 = 0x10_0000;

impl State {
    pub fn get_property(&mut self, argument: &Argument) -> Result {
        let (address, len) = (argument.u64(8), argument.u64(16));
        let chip = self.settings.chip_id;
        let [_, minor, major, _] = chip.to_le_bytes().map(u32::from);
        let model = self.settings.generation() * 100 + major * 10 + minor;
        let words = match argument.u32(0) {
            0x01 => vec![1, chip, 1, 0, GMEM, 0, model, 0, GMEM, 0],
            0x02 => vec![MEMSTORE as u32, 0, MEMSTORE_LEN as u32, 0, 0x102, 0],
            0x08 => vec![3, 14, 3, 1],
            0x09 => {
                let context = self.contexts.get(&self.record(address, 4)?.u32(0)).ok_or(EINVAL)?;
                vec![context.banned.into()]
            }
            0x13 => vec![GMEM, 0],
            0x15 => vec![0x207, 0x207],
            0x17 => vec![15],
            0x18 => vec![48],
            0x1a => vec![32],
            0x1b => vec![2],
            0x29 => {
                let name = format!("{:\0<32}", format!("Adreno{model}"));
                require(len == 32, EINVAL)?;
                return self.memory.program.write(address, name.as_bytes());
            }
            _ => return Err(ENODEV),
        };
        let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        require(len == bytes.len() as u64, EINVAL)?;
        self.memory.program.write(address, &bytes)
    }

    pub fn set_property(&mut self, argument: &Argument) -> Result {
        let value = self.record(argument.u64(8), argument.u64(16))?;
        match argument.u32(0) {
            0x0e => require(argument.u64(16) == 4, EINVAL),
            0x12 => {
                require(argument.u64(16) == 24, EINVAL)?;
                require(self.contexts.contains_key(&value.u32(4)), EINVAL)?;
                match value.u32(0) {
                    0 => Ok(()),
                    1 if value.u64(16) == 4 => {
                        require(self.record(value.u64(8), 4)?.u32(0) <= 1, EINVAL)
                    }
                    _ => Err(EINVAL),
                }
            }
            _ => Err(ENODEV),
        }
    }
}
