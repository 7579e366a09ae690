//! One file for each command. Each has its `Args`, and a `run` that returns the exit status.

pub mod baseline;
pub mod check;
pub mod completions;
pub mod devices;
pub mod diff;
pub mod dump;
pub mod export;
pub mod info;
pub mod library;
pub mod log;
pub mod model;
pub mod pack;
pub mod profile;
pub mod record;
pub mod reduce;
pub mod replay;
pub mod report;
pub mod run;
pub mod show;
pub mod trim;
pub mod window;
pub mod worker;
