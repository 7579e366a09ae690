//! The device's log: what it was given at each submission. A faithful replay writes the same one.

use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io::Write as _;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::memory::Memory;
use crate::submit::Buffer;

const PROFILE_LEN: u64 = 40;
const STEP: usize = 1 << 18;

/// Adds a line for each command buffer, with its words, and a line with a digest of all memory.
pub fn append(path: &Path, memory: &Memory, buffers: &[Buffer]) {
    let mut text = String::new();
    for buffer in buffers {
        let mut bytes = vec![0; buffer.len as usize];
        let _ = memory.read(buffer.address, &mut bytes);
        let _ = write!(text, "ib {:#x}", buffer.address);
        for &word in bytes.as_chunks().0 {
            let _ = write!(text, " {:08x}", u32::from_le_bytes(word));
        }
        text.push('\n');
    }
    let _ = writeln!(text, "memory {:016x}", digest(memory));
    let file = OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        eprintln!("simulated KGSL: cannot write {}: {error}", path.display());
    }
}

/// Covers the address and bytes of every object, but not the times in profiling buffers.
fn digest(memory: &Memory) -> u64 {
    let mut sum = 0u64;
    let mut room = vec![0; STEP];
    for (_, object) in memory.live() {
        let end = object.address + object.size;
        for start in (object.address..end).step_by(STEP) {
            let bytes = &mut room[..STEP.min((end - start) as usize)];
            if memory.read(start, bytes).is_err() {
                bytes.fill(0);
            }
            for &profile in &memory.profiled {
                let within = |at: u64| at.saturating_sub(start).min(bytes.len() as u64) as usize;
                let times = within(profile)..within(profile + PROFILE_LEN);
                bytes[times].fill(0);
            }
            sum = sum.wrapping_add(xxh3_64_with_seed(bytes, start));
        }
    }
    sum
}
