//! Finds a submission's compute launches, and the memory that each can touch. It knows Adreno 6xx and 7xx.

mod footprint;
mod gather;
mod uses;
mod walk;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gputape_engine::Element;
use gputape_ioctl::ObjectId;

pub use self::uses::Uses;

/// What a submission's commands do.
#[derive(Default)]
pub struct Commands {
    pub launches: Vec<Launch>,
    /// What the command processor itself writes, such as signals and times.
    pub stores: Vec<(ObjectId, Range<u64>)>,
    /// Those of them that are times or counters.
    pub times: Vec<(ObjectId, Range<u64>)>,
    /// Why they may touch other memory than those name, if they may.
    pub obstacle: Option<String>,
}

/// One launch, with a copy of all that it needs but its buffers, so that it can be put anywhere.
#[derive(Clone, Default)]
pub struct Launch {
    pub groups: [u32; 3],
    pub local: [u32; 3],
    pub code: Rc<[u8]>,
    pub buffers: Vec<Buffer>,
    /// The packets since the launch before, less those that wait or signal. Then what they point to:
    /// code, constants and descriptors.
    pub parts: Vec<Rc<[u32]>>,
    pub links: Vec<Link>,
    /// The constants that the shader reads, and that are no addresses.
    pub values: Vec<Spot>,
    /// Why it cannot be moved to other addresses, if it cannot.
    pub tie: Option<&'static str>,
}

/// A word in one of a launch's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub part: usize,
    pub word: usize,
}

/// Two words that hold an address, in their low 49 bits.
#[derive(Clone, Copy)]
pub struct Link {
    pub at: Spot,
    pub to: Target,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Part(usize),
    Buffer(usize),
    /// Where an event stores its value, which nothing waits for.
    Event,
    /// The private memory of its work items, of this many bytes.
    Stack(u64),
}

/// Memory that a shader is given.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub object: ObjectId,
    pub start: u64,
    pub is_read: bool,
    pub is_written: bool,
    /// The bytes in each value that the shader moves.
    pub unit: u64,
    /// Known only for floats.
    pub element: Option<Element>,
    pub image: Option<Image>,
}

/// Its pixels have four elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
}

/// Reads submissions. It remembers each shader, as most come again and again.
#[derive(Default)]
pub struct Finder {
    shaders: HashMap<Rc<[u8]>, Rc<Uses>>,
}
