//! What the device says of itself: one slice of 3 subslices with 8 EUs each, and system memory.

use libc::EINVAL;
use zerocopy::IntoBytes;

use crate::ioctl::Call;
use crate::kernel::settings;
use crate::uapi::*;
use crate::{Result, require, sys};

/// Ticks of the timestamp register in a second.
const TIMESTAMP_RATE: u64 = 12_000_000;

/// Render, copy, video and video enhancement: one engine of each.
pub const ENGINE_CLASSES: u16 = 4;

pub fn timestamp() -> u64 {
    (sys::now() / 1000 * (TIMESTAMP_RATE / 1_000_000)) & ((1 << 36) - 1)
}

impl Call {
    pub fn version(&mut self, args: &mut Version) -> Result {
        args.numbers = [1, 6, 0, 0];
        let answers = [&settings().driver, "20201103", "Intel Graphics"];
        for (text, answer) in args.texts.iter_mut().zip(answers) {
            if text.address != 0 {
                sys::put(text.address, &answer.as_bytes()[..answer.len().min(text.len as usize)])?;
            }
            text.len = answer.len() as u64;
        }
        Ok(())
    }

    pub fn capability(&mut self, args: &mut Capability) -> Result {
        args.value = match args.name {
            0x05 => 3,               // PRIME: import and export
            0x06 | 0x13 | 0x14 => 1, // TIMESTAMP_MONOTONIC, SYNCOBJ, SYNCOBJ_TIMELINE
            ..0x16 => 0,
            _ => return Err(EINVAL),
        };
        Ok(())
    }

    pub fn param(&mut self, args: &mut Param) -> Result {
        let (device, faults) = (settings(), &settings().faults);
        let value: u32 = match args.name {
            4 => device.pci_id.into(),
            6 => 32,                                        // NUM_FENCES_AVAIL
            18 => 1 + u32::from(device.generation >= 8),    // HAS_ALIASING_PPGTT
            28 => 10,                                       // CMD_PARSER_VERSION
            32 => 6,                                        // REVISION
            33 => 3,                                        // SUBSLICE_TOTAL
            34 => 24,                                       // EU_TOTAL
            37 => (!faults.no_softpin).into(),              // HAS_EXEC_SOFTPIN
            40 => 4 - u32::from(faults.no_mmap_offset),     // MMAP_GTT_VERSION
            41 | 47 => 7,                                   // HAS_SCHEDULER, SUBSLICE_MASK
            50 => 0xf,                                      // HAS_CONTEXT_ISOLATION
            51 => TIMESTAMP_RATE as u32,                    // CS_TIMESTAMP_FREQUENCY
            7 | 14 | 20 | 23 | 31 | 36 | 38 | 39 | 42 => 0, // Features that it lacks
            5..=56 => 1,
            _ => return Err(EINVAL),
        };
        sys::put(args.value, &value)
    }

    pub fn query(&mut self, args: &mut List) -> Result {
        require(args.flags == 0, EINVAL)?;
        let mut items: Vec<QueryItem> = sys::get_all(args.items, args.count.into())?;
        for item in &mut items {
            let answered = answer(item.id).and_then(|answer| {
                if item.len != 0 {
                    require(item.len >= answer.len() as i32, EINVAL)?;
                    sys::put(item.data, &answer[..])?;
                }
                Ok(answer.len() as i32)
            });
            item.len = answered.unwrap_or_else(|errno| -errno);
        }
        sys::put(args.items, &items[..])
    }

    pub fn aperture(&mut self, args: &mut [u64; 2]) -> Result {
        *args = [settings().address_space().min(1 << 32); 2];
        Ok(())
    }

    pub fn read_register(&mut self, args: &mut Capability) -> Result {
        args.value = timestamp();
        require(args.name & !1 == 0x2358, EINVAL)
    }
}

fn answer(query: u64) -> Result<Vec<u8>> {
    Ok(match query {
        // TOPOLOGY_INFO
        1 => [[0u16, 1, 3, 8, 1, 1, 2, 1].as_bytes(), &[1, 7, 0xff, 0xff, 0xff]].concat(),
        // ENGINE_INFO
        2 => {
            let engines = (0..ENGINE_CLASSES.into()).flat_map(|class| [class, 0, 0, 0, 0, 0, 0]);
            let words: Vec<u64> = [ENGINE_CLASSES.into(), 0].into_iter().chain(engines).collect();
            words.as_bytes().into()
        }
        // MEMORY_REGIONS
        4 => [1u64, 0, 0, 8 << 30, 8 << 30, 8 << 30, 8 << 30, 0, 0, 0, 0, 0, 0].as_bytes().into(),
        _ => return Err(EINVAL),
    })
}
