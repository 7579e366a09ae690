//! What the commands do on a kernel driver's tape.

pub mod trim;
