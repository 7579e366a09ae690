//! The blitter's fills and copies. Every surface is taken to be linear, and every raster operation
//! to be a plain copy.

use crate::streamer::{Command, Space};

const COLOR: u32 = 0x50;
const SOURCE_COPY: u32 = 0x53;
const FAST_COPY: u32 = 0x42;

pub fn perform(space: &Space, command: &Command) {
    let (opcode, control) = (command.at(0) >> 22 & 0x7f, command.at(1));
    let pixel: u64 = match opcode {
        COLOR | SOURCE_COPY => [1, 2, 2, 4][control as usize >> 24 & 3],
        FAST_COPY => [1, 2, 2, 4, 8, 16, 1, 1][control as usize >> 24 & 7],
        _ => return,
    };
    let point = |index| (u64::from(command.at(index) & 0xffff), u64::from(command.at(index) >> 16));
    let ((left, top), (right, bottom)) = (point(2), point(3));
    let (target, rest) = command.address(4);
    let row_at = |base: u64, pitch: u32, x: u64, y: u64| {
        base.wrapping_add_signed(i64::from(pitch as i16) * y as i64).wrapping_add(x * pixel)
    };
    let mut row = vec![0; (right.saturating_sub(left) * pixel) as usize];
    for y in top..bottom {
        if opcode == COLOR {
            let color = command.at(rest).to_le_bytes();
            row.chunks_mut(pixel as usize).for_each(|to| to.copy_from_slice(&color[..to.len()]));
        } else {
            let (x, first) = point(rest);
            let source = command.address(rest + 2).0;
            space.read(row_at(source, command.at(rest + 1), x, first + y - top), &mut row);
        }
        space.write(row_at(target, control, left, y), &row);
    }
}
