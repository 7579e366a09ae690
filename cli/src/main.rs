//! The `gputape` binary. The command itself is in the library.

#![forbid(unsafe_code)]

use std::process::ExitCode;

use gputape_cli::memory::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    ExitCode::from(gputape_cli::run(&std::env::args_os().collect::<Vec<_>>()))
}
