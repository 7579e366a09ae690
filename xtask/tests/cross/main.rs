//! What `cargo xtask cross` has built, tried as a user would. It runs these inside `.ci/with-adbd`.

mod android;
mod app;
mod deploy;
mod dist;
mod embedding;
mod locked_down;
mod remote;
mod rig;
mod runtime;
