//! Finds the loader that one of our exports hides.

use gputape_runtime::linker::{self, find, in_global_scope, library_of, open, pin};
use gputape_runtime::sys::Errno;

use crate::api::vendors;

/// The function that a call to one of our exports would have reached without us.
pub(super) fn hidden_by_export(name: &str) -> Option<usize> {
    let errno = Errno::get();
    let loaded = |name| in_global_scope(name).or_else(|| in_private_scope(name));
    let from_vendor = || loaded("clCreateContext").is_none().then(|| in_vendor_library(name))?;
    let found = loaded(name).or_else(from_vendor).inspect(|&address| pin(address));
    errno.restore();
    found
}

/// A plug-in such as a Python module has its loader in a scope of its own, which RTLD_NEXT skips.
/// So has an Android app, in another linker namespace.
/// This prefers a loader that some library links to one that the program opened by itself.
fn in_private_scope(name: &str) -> Option<usize> {
    let mut opened = None;
    for library in linker::loaded() {
        // SAFETY: the handle is open.
        let both = |handle| unsafe { find(handle, "clCreateContext").and(find(handle, name)) };
        match library.with(both) {
            Some(address) if library_of(address) != Some(&library.path) => return Some(address),
            found => opened = opened.or(found),
        }
    }
    opened
}

/// For a caller that found our export before it opened any OpenCL library.
fn in_vendor_library(name: &str) -> Option<usize> {
    vendors::LIBRARIES.iter().find_map(|path| {
        let handle = open(path)?;
        // SAFETY: the handle is never closed, and it is an OpenCL library's.
        unsafe { vendors::functions(&|name| find(handle, name))(name) }
    })
}
