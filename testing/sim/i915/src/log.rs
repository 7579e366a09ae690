//! The device log: one line of JSON for each submission, with what the GPU finds as it starts.
//!
//! It holds no handle and no time, so a recording and its replay give equal lines.

use std::fmt::Write;

use xxhash_rust::xxh3::Xxh3;

use crate::kernel::settings;
use crate::scheduler::Job;
use crate::streamer::{Binding, Command};
use crate::sys;

/// A batch that loops is logged up to this many commands.
const MAX_COMMANDS: usize = 1 << 18;

pub fn write(job: &Job) {
    let Some(path) = &settings().log else { return };
    let (space, mut cursor) = (&job.streamer.space, job.streamer.cursor.clone());
    let (start, mut batch, mut command) = (cursor.next, String::new(), Command::default());
    for _ in 0..MAX_COMMANDS {
        command.0.clear();
        let goes_on = cursor.fetch(space, &mut command);
        command.0.iter().for_each(|dword| write!(batch, "{dword:08x} ").unwrap());
        if !goes_on {
            break;
        }
    }
    let objects: Vec<_> = space.bindings.iter().map(describe).collect();
    let line = format!(
        r#"{{"engine":{},"start":"{start:#x}","batch":"{}","objects":[{}]}}"#,
        job.engine_class,
        batch.trim_end(),
        objects.join(",")
    );
    if let Err(errno) = sys::append(path, (line + "\n").as_bytes()) {
        eprintln!("sim-i915: cannot write {path:?}: {}", std::io::Error::from_raw_os_error(errno));
    }
}

fn describe(Binding { address, object }: &Binding) -> String {
    let (mut digest, mut piece) = (Xxh3::new(), vec![0; 1 << 16]);
    for offset in (0..object.size).step_by(piece.len()) {
        let piece = &mut piece[..(object.size - offset).min(1 << 16) as usize];
        if object.read(offset, piece).is_ok() {
            digest.update(piece);
        }
    }
    let (size, digest) = (object.size, digest.digest());
    format!(r#"{{"address":"{address:#x}","size":{size},"digest":"{digest:016x}"}}"#)
}
