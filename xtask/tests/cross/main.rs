//! What `cargo xtask cross` has built, tried as a user would. It runs these inside `.ci/with-adbd`.

mod app;
mod deploy;
mod dist;
mod embedding;
mod locked_down;
mod rig;
