//! The `gputape` binary as a user sees it, on real drivers.
//!
//! A new capture test is a tiny program in `tests/programs` and one line in a `cases!` list.
//! `harness::settings` lists the variables that carry these tests to another machine or driver.

#[macro_use]
mod harness;

mod c_export;
mod caches;
mod check;
mod children;
mod command_line;
mod corpus;
mod coverage;
mod crashes;
mod cross_driver;
mod diff;
mod differences;
mod dump_info;
mod errors;
mod export;
mod extremes;
mod files;
mod flight;
mod forged;
mod hard_cases;
mod harmless;
mod i915;
mod inputs;
mod interfaces;
mod kernels;
mod kgsl;
mod kills;
mod levels;
mod log;
mod long_tapes;
mod model;
mod no_recorder;
mod numbers;
mod phones;
mod profile;
mod real_programs;
mod record;
mod reduce;
mod released_tapes;
mod runtime;
mod shared_memory;
mod show;
mod subtle_faults;
mod trim;
mod trusted;
mod two_tapes;
mod vendor;
mod verdicts;
mod ways_in;
