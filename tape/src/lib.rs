//! Writes, reads and recovers tapes, knowing no driver. Internal: it may change at any time.
//!
//! [`Recorder`] drains a live recording through a [`Writer`]. [`Tape`] opens a finished or
//! unfinished one, and its [`Timeline`] merges the lanes into [`Step`]s.

#![deny(unsafe_code)]

mod blocks;
mod builder;
mod codec;
mod contents;
pub mod deltas;
mod error;
mod facts;
mod file;
mod ranges;
mod reader;
mod record;
mod recorder;
mod recover;
mod schema;
mod show;
mod tally;
pub mod text;
mod timeline;
mod writer;

pub use builder::Builder;
pub use codec::{compress, decompress};
pub use contents::{Blocks, Contents};
pub use error::{Error, MissingContents};
pub use facts::{Cut, Ending, Facts, Limit};
pub use ranges::Ranges;
pub use reader::{Flight, Tape};
pub use record::Record;
pub use recorder::{OpenCall, Recorder};
pub use schema::{Kind, Schema};
pub use show::{Line, Shown, Viewer};
pub use tally::{Tally, Weight};
pub use timeline::{Call, Merge, Origin, Step, Timeline};
pub use writer::Writer;
