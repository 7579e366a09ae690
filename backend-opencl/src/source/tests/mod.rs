extern crate std;

mod expansion;
mod hostile;
mod includes;
mod kernels;
#[cfg(feature = "host")]
mod state;

use alloc::vec::Vec;

use super::{Includes, find_includes};

/// Finds includes among files given as (path, text).
fn find(source: &str, options: &str, disk: &[(&str, &str)]) -> Includes {
    let mut read = |path: &[u8]| -> Option<Vec<u8>> {
        let path = super::path::without_detours(path);
        let (_, text) = disk.iter().find(|(name, _)| name.as_bytes() == path)?;
        Some(text.as_bytes().to_vec())
    };
    find_includes(source.as_bytes(), options.as_bytes(), &[], &mut read)
}
