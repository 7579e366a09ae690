//! A result: bytes that the program got from the device, and what the tape knows about them.

use std::borrow::Cow;
use std::ops::Range;

use gputape_core::content::Hash;
use gputape_tape::MissingContents;
use serde::{Deserialize, Serialize};

use crate::Element;

/// Names a result alike in every pass and every engine. A baseline stores these.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Key {
    /// The ticket of the note that gives the result.
    pub ticket: u64,
    /// Tells the results of one note apart.
    pub part: u64,
}

/// What a result is, apart from its bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subject {
    pub key: Key,
    /// The index and the name of the call that gave it.
    pub call: u64,
    pub name: Cow<'static, str>,
    pub object: Option<String>,
    pub size: u64,
    /// For a kernel driver's result, the submission that finished last before it.
    pub submission: Option<u64>,
    /// The program may never have looked at it, so it counts only if it is sure to be wrong.
    pub is_unseen: bool,
    /// The program could write it at the same time as the device, so a word that this device left
    /// alone may be the program's.
    pub is_contested: bool,
    pub history: History,
}

/// What the commands before a result could have done to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// What last could have written it, and as which type.
    pub writer: Option<Writer>,
    pub element: Option<Element>,
    pub retyped: Retyped,
    /// If it holds vectors of three, whose fourth lane is padding: how many bytes of its first vector
    /// lie before its start.
    pub padded_from: Option<u64>,
    /// The same, if every fourth element may be padding and may be data.
    pub maybe_padded_from: Option<u64>,
    /// The parts that nothing could have written.
    pub unwritten: Vec<Range<u64>>,
    /// Atomics or unordered queues lie upstream, so a correct driver has a choice of results.
    pub order_matters: bool,
    /// It may be computed from memory that the program and the device could write at once.
    pub follows_contest: bool,
}

/// Whether some of a result may be of another type than its last writer's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Retyped {
    #[default]
    No,
    /// It had another type before a launch that was large enough to write all of it.
    Overwritten,
    /// It had another type before a launch that was smaller.
    Partly,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Writer {
    pub call: u64,
    pub name: Cow<'static, str>,
    /// The kernel, and the number of its launch. A copy passes on those of its source.
    pub kernel: Option<(std::rc::Rc<str>, u64)>,
}

/// Up to 64 KiB of a result. Every pass cuts a result at the same offsets.
pub struct Piece<'a> {
    pub offset: u64,
    pub recorded: Recorded,
    pub replayed: Cow<'a, [u8]>,
}

pub enum Recorded {
    /// The tape may have a block of this name too.
    Hash(Hash),
    Bytes(Vec<u8>),
}

pub type Pieces<'a, 'b> = &'a mut dyn Iterator<Item = Result<Piece<'b>, MissingContents>>;
