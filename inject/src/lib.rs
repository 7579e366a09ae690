//! The library that gputape loads into a program. It has the only exported symbols.
//!
//! Three ways lead into it, and any one is enough: its [`exports`] hide a linked loader's, its
//! [`dlsym`] covers a library that the program opens, and as a [`layer`] it covers a loader that is
//! linked statically or bound deeply. [`exec`] carries it into child processes.

#![no_std]

extern crate alloc;
#[cfg(not(freestanding))]
extern crate std;

mod dlsym;
mod exec;
mod exports;
#[cfg(freestanding)]
mod freestanding;
mod layer;

use gputape_backend_opencl::capture;

/// Joins the recording before the program can clear its environment or enter a sandbox.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    gputape_runtime::attach(&capture::BACKEND);
    exec::prepare();
}
