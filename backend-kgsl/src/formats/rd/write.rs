//! Writes a tape's submissions as Mesa's cffdump reads them.

use std::io::{self, Write};

use gputape_tape::Tape;
use zerocopy::IntoBytes;

use super::*;
use crate::formats::{Exported, Moment, export};
use crate::model::{Gpu, Placed};
use crate::pm4::Generation;

/// The driver makes no larger object.
const LARGEST: u64 = u32::MAX as u64;

pub fn write(tape: &Tape, out: &mut impl Write) -> io::Result<Exported> {
    export(tape, |Moment { index, origin, gpu, submission, space, follows_at_once }| {
        if index == 0 {
            identify(out, gpu)?;
        }
        // A reader drops all buffers at the first one after a command buffer, so all are repeated.
        if !follows_at_once {
            let text = format!("gputape/{}: fence={index}\0", origin.pid);
            let text = format!("{text:\0<0$}", text.len().next_multiple_of(4));
            section(out, CMD, text.as_bytes())?;
            space.objects().try_for_each(|found| object(out, found))?;
        }
        submission.buffers().try_for_each(|it| span(out, CMDSTREAM_ADDR, it.gpuaddr, it.dwords()))
    })
}

/// Mesa knows an Adreno 7xx only by its chip id.
fn identify(out: &mut impl Write, gpu: Gpu) -> io::Result<()> {
    let by_chip = gpu.chip_id != 0
        && (gpu.generation() >= Some(Generation::new(7)) || gpu.model() == Some(702));
    section(out, GPU_ID, gpu.model().filter(|_| !by_chip).unwrap_or(0).as_bytes())?;
    match gpu.chip_id {
        0 => Ok(()),
        chip => section(out, CHIP_ID, u64::from(chip).as_bytes()),
    }
}

fn object(out: &mut impl Write, found: Placed) -> io::Result<()> {
    let (address, size, known) = (found.place.address, found.object.size, found.known());
    if known.first() != Some(&(0..size)) {
        span(out, GPUADDR, address, size.min(LARGEST) as u32)?;
    }
    for range in known {
        if range.end > LARGEST {
            return Err(io::Error::other(format!("{} is larger than 4 GiB", found.object)));
        }
        let step = u64::from(TOO_LONG / 2);
        for start in range.clone().step_by(step as usize) {
            let len = step.min(range.end - start);
            span(out, GPUADDR, address.wrapping_add(start), len as u32)?;
            out.write_all([BUFFER_CONTENTS, len as u32].as_bytes())?;
            let mut pieces = found.object.image.pieces(start..start + len);
            pieces.try_for_each(|(_, bytes)| out.write_all(bytes))?;
        }
    }
    Ok(())
}

fn span(out: &mut impl Write, id: u32, address: u64, size: u32) -> io::Result<()> {
    section(out, id, [address as u32, size, (address >> 32) as u32].as_bytes())
}

fn section(out: &mut impl Write, id: u32, payload: &[u8]) -> io::Result<()> {
    out.write_all([id, payload.len() as u32].as_bytes())?;
    out.write_all(payload)
}
