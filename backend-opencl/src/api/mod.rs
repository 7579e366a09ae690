//! What gputape knows about OpenCL, shared by capture and replay.
//!
//! [`table`] gives each function's parameters a [`Role`]. Capture, printing and replay are loops
//! over those roles, and only a function whose [`Op`] says so needs more than that.

pub mod ask;
mod calls;
pub mod geometry;
pub mod info;
pub mod names;
pub mod schema;
mod signature;
pub mod table;
pub mod updates;
pub mod vendors;

pub use signature::{
    Area, Arg, Callback, Class, Label, Op, Param, Returns, Role, Signature, Word, label,
};
pub use table::{Id, TABLE};
