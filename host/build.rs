//! Names this build by its sources. Two gputapes work together only if they have the same.

use std::fs;
use std::path::Path;

/// The crates whose types pass between a worker and the process that started it.
const CRATES: [&str; 9] = [
    "core",
    "tape",
    "engine",
    "ioctl",
    "backend-opencl",
    "backend-kgsl",
    "backend-i915",
    "host",
    "profile",
];

fn main() {
    let mut sum = 0;
    for name in CRATES {
        let folder = Path::new("..").join(name).join("src");
        println!("cargo::rerun-if-changed={}", folder.display());
        sum ^= checksum(&folder);
    }
    println!("cargo::rustc-env=GPUTAPE_SOURCES={sum:016x}");
}

/// The order of a folder's files does not change it.
fn checksum(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().fold(0, |sum, entry| sum ^ checksum(&entry.path())),
        Err(_) if path.extension().is_none_or(|extension| extension != "rs") => 0,
        Err(_) => xxhash_rust::xxh3::xxh3_64(&fs::read(path).unwrap_or_default()),
    }
}
