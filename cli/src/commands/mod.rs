//! One file for each command. Each has its `Args`, and a `run` that returns the exit status.

pub mod baseline;
pub mod completions;
pub mod devices;
pub mod diff;
pub mod dump;
pub mod export;
pub mod info;
pub mod library;
pub mod log;
pub mod pack;
pub mod profile;
pub mod record;
pub mod replay;
pub mod report;
pub mod trim;
pub mod window;
