//! The library that gputape loads into a program. It has the only exported symbols.
//!
//! Three ways lead into it, and any one is enough: its [`exports`] hide a linked loader's, its
//! [`dlsym`] covers a library that the program opens, and as a [`layer`] it covers a loader that is
//! linked statically or bound deeply. [`system`] has the calls that reach a kernel driver.
//! [`exec`] carries the library into child processes, and [`caches`] makes frameworks build from source.
//! In an Android app it can also start as an `agent`.

#![no_std]

extern crate alloc;
#[cfg(not(freestanding))]
extern crate std;

#[cfg(target_os = "android")]
mod agent;
mod caches;
mod dlsym;
mod exec;
mod exports;
#[cfg(freestanding)]
mod freestanding;
#[cfg(freestanding)]
mod heap;
mod layer;
mod pixel;
mod system;

use alloc::string::String;

use gputape_ioctl::capture::Driver;
use gputape_runtime::Backend;

/// The kernel drivers whose calls are recorded.
const DRIVERS: &[&Driver] =
    &[&gputape_backend_kgsl::capture::DRIVER, &gputape_backend_i915::capture::DRIVER];

/// The text is a small part of the size of the tables and code that make it, so `build.rs` makes it.
fn schema() -> String {
    let packed = include_bytes!(concat!(env!("OUT_DIR"), "/schema.lz4"));
    let text = lz4_flex::block::decompress_size_prepended(packed).unwrap_or_default();
    String::from_utf8(text).unwrap_or_default()
}

fn forked() {
    #[cfg(freestanding)]
    freestanding::HEAP.forked();
    gputape_backend_opencl::capture::forked();
}

/// Another library's constructor can make a call before ours has run, so each way in starts here.
#[inline(always)]
fn attach() {
    static BACKEND: Backend = Backend { schema, forked };
    gputape_runtime::attach(&BACKEND);
}

/// Joins the recording before the program can clear its environment or enter a sandbox.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    system::prepare();
    #[cfg(target_env = "gnu")]
    caches::early::prepare();
    // An agent has no settings yet.
    if !cfg!(target_os = "android") || gputape_runtime::is_asked_for() {
        start();
    }
}

fn start() {
    attach();
    caches::switch_off();
    exec::prepare();
    gputape_backend_opencl::capture::extensions::wrap_linked(true);
}
