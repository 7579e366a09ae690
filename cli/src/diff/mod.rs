//! The two processes of a `diff`, and what it prints.

pub mod report;
mod sides;
pub mod worker;

pub use self::sides::{Plan, Workers};
