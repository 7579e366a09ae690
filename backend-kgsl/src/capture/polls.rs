//! Finds the memory that a submission starts by waiting for.
//!
//! tinygrad queues a graph that begins with CP_WAIT_REG_MEM, and starts it with a store once the
//! ioctl has returned. The recorder must not wait for such work, and a replay must make that store.

use gputape_ioctl::FileId;
use gputape_ioctl::capture::Gate;

use super::objects;
use super::pointees::List;
use crate::opcode::*;
use crate::uapi::{CommandObject, Wait, sync_type};

/// How many packets are looked at.
const FIRST_FEW: usize = 16;

/// Adds a [`Wait`] for each poll that nothing before it in the buffer can satisfy. It stops at the
/// first packet that might write memory which the packet does not name. `gate` becomes the last poll.
pub fn find(
    file: FileId,
    buffer: CommandObject,
    waits: &mut List,
    gate: &mut Option<Gate>,
) -> Option<()> {
    let (mut at, mut stored) = (buffer.gpuaddr, [0; FIRST_FEW]);
    for index in 0..FIRST_FEW {
        let word = |offset: u64| {
            let address = at.checked_add(offset * 4)?;
            (address - buffer.gpuaddr < buffer.size)
                .then(|| Some(objects::word_at(file, address)?.1))?
        };
        let address = || Some(u64::from(word(2)?) | u64::from(word(3)?) << 32);
        let header = word(0).filter(|header| header >> 28 == 7)?;
        match (header >> 16 & 0x7f, header & 0x3fff) {
            (NOP | WAIT_MEM_WRITES | WAIT_FOR_IDLE, _) => {}
            (EVENT_WRITE, 1) if word(1)? == CACHE_INVALIDATE => {}
            (EVENT_WRITE, 4) if word(1)? & 0xff == CACHE_FLUSH_TS => stored[index] = address()?,
            (WAIT_REG_MEM, 6) if word(1)? & 0x38 == 0x10 => {
                let address = address().filter(|address| !stored.contains(address))?;
                let (cpu, now) = objects::word_at(file, address)?;
                if let Some(id) = release(word(1)? & 7, now, word(4)?, word(5)?) {
                    waits.add(Wait { r#type: sync_type::MEMORY, id, value: address });
                    *gate = Some(Gate { address: cpu, closed: now });
                }
            }
            _ => return None,
        }
        at = at.checked_add(u64::from((header & 0x3fff) + 1) * 4)?;
    }
    None
}

/// A value that ends the poll, unless the present one does.
fn release(function: u32, now: u32, reference: u32, mask: u32) -> Option<u32> {
    let ends = |value: u32| {
        let order = (value & mask).cmp(&reference);
        match function {
            1 => order.is_lt(),
            2 => order.is_le(),
            3 => order.is_eq(),
            4 => order.is_ne(),
            5 => order.is_ge(),
            6 => order.is_gt(),
            _ => true,
        }
    };
    let choices = [reference, reference.wrapping_add(1), 0, mask].map(|to| now & !mask | to & mask);
    choices.into_iter().find(|&value| ends(value) && !ends(now))
}
