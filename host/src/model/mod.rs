//! Models: one step of a recording, as a tape with named ports and state. See docs/runtime.md.
//!
//! [`cut`] makes one and [`Runtime`] runs one. Neither knows a driver: [`backend`] picks the code that does.

mod apart;
mod backend;
pub mod c;
pub mod cut;
pub mod files;
mod manifest;
mod port;
mod runtime;

pub use gputape_engine::model::{Manifest, Port};

pub use self::manifest::{BadManifest, is_name, manifest_of, to_json};
pub use self::port::{Count, Misfit, Sequence, describe, header};
pub use self::runtime::{Error, Runtime, find, manifest};
