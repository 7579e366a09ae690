//! A tape's work as a list of steps, described with no device and in no backend's terms.

use std::ops::Range;
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_core::schema::Format;
use gputape_tape::Shown;

use crate::{Element, Subject};

/// What `show`, `check` and `diff` know of a tape. A [`Stepper`](crate::Stepper) runs it.
pub trait Work {
    fn step_count(&self) -> usize;

    fn step(&self, index: usize) -> Step;

    /// How many launches the tape has. One that never ran has a number, and no step.
    fn launch_count(&self) -> u64;

    /// The sizes and the arguments of a step, if it is a launch.
    fn launch(&self, index: usize) -> Option<Launch>;

    fn kernel(&self, kernel: usize) -> Kernel;

    /// The code of a kernel's program. It is `None` if the tape has only a binary that cannot be read.
    fn source(&self, kernel: usize) -> Option<Vec<u8>>;

    /// Such as `buffer#3`.
    fn object_name(&self, object: usize) -> String;

    /// The bytes of its block that an upload or a read touches.
    fn touched(&self, index: usize) -> Vec<Range<u64>>;

    /// What the judge is told of one of a step's operands.
    fn subject(&self, index: usize, operand: usize) -> Subject;

    /// The floats among the members of an operand of structs, where those are known.
    fn members(&self, _index: usize, _operand: usize) -> Option<Floats> {
        None
    }

    /// Whether a kernel is known to take an operand's bytes as numbers, and casts them to nothing else.
    fn has_plain_bytes(&self, _index: usize, _operand: usize) -> bool {
        false
    }

    /// The hash of each piece that the program got from a read, if the tape has that.
    fn recorded(&self, index: usize) -> Option<Vec<Hash>>;

    /// Stands for what an upload or a copy does. Two with the same do the same to their operands.
    /// It is `None` if that is not known.
    fn fingerprint(&self, _index: usize) -> Option<Vec<u8>> {
        None
    }

    /// What the tape lacks, or says cannot be replayed.
    fn limits(&self) -> Vec<String>;

    /// Why some launch's results cannot be had, if they cannot.
    fn doubt(&self) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub struct Step {
    /// The index and the name of the call that it stands for.
    pub call: u64,
    pub name: &'static str,
    pub action: Action,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// These two have the object as their operand.
    Create,
    Release,
    Upload,
    /// A copy or a fill on the device.
    Copy,
    Launch {
        number: u64,
        kernel: usize,
    },
    Read {
        /// Whether the program is sure to have asked for it, and did not only share the memory.
        is_seen: bool,
        /// Whether a later upload needs its bytes.
        is_forwarded: bool,
    },
    Wait,
}

/// Memory that a step can reach.
#[derive(Clone, Debug)]
pub struct Operand {
    pub object: usize,
    /// The object that owns its bytes, and which of those they are.
    pub block: usize,
    pub span: Range<u64>,
    /// The kernel's argument, and how far into the object that points.
    pub argument: Option<usize>,
    pub start: u64,
    pub access: Access,
    pub element: Option<Element>,
    /// How many elements make a vector or a pixel. A vector of three has room for four.
    pub lanes: usize,
    /// Whether every fourth element is padding.
    pub is_padded: bool,
    pub image: Option<Image>,
}

/// Floats of one type, in a pattern that repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Floats {
    pub element: Element,
    /// The pattern has room for so many, and a bit for each place that has one.
    pub period: u32,
    pub mask: u128,
}

impl Floats {
    /// Those of an array of numbers. With `is_padded`, every fourth place is empty.
    pub fn of(element: Element, is_padded: bool) -> Option<Floats> {
        let (period, mask) = if is_padded { (4, 0b111) } else { (1, 1) };
        (element.format == Format::Float).then_some(Floats { element, period, mask })
    }

    pub fn has(&self, place: usize) -> bool {
        self.mask >> (place % self.period as usize) & 1 != 0
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Image {
    /// Its width, height and depth.
    pub extent: [u64; 3],
    /// The lanes that hold red, green and blue, if it has as many.
    pub colours: [usize; 3],
    /// The names of its channels' order and type, if it has any.
    pub format: [&'static str; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The kernel's text rules out a write, or it is a read-only image.
    Reads,
    /// The parameter is `const` or the buffer is read-only, which most drivers let a kernel ignore.
    Doubtful,
    Writes,
}

#[derive(Clone, Debug)]
pub struct Launch {
    /// Each has one number for each dimension.
    pub offset: Option<Vec<u64>>,
    pub global: Vec<u64>,
    pub local: Option<Vec<u64>>,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub struct Argument {
    /// Both are empty if they are not known.
    pub name: String,
    pub type_name: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// An index into [`Step::operands`].
    Memory(usize),
    /// Local memory of this size.
    Local(u64),
    Plain(Shown),
}

/// All its text is safe to print.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: Rc<str>,
    /// Such as `program#2`.
    pub program: String,
    pub options: String,
    /// The name of each parameter, where that is known.
    pub parameters: Vec<String>,
    /// Whether its results can depend on the order of its atomics.
    pub order_matters: bool,
    /// Whether its [source](Work::source) is a disassembly, which `show` gives without being asked.
    pub is_disassembled: bool,
}

impl Step {
    /// The number of a launch, and its kernel.
    pub fn launch(&self) -> Option<(u64, usize)> {
        match self.action {
            Action::Launch { number, kernel } => Some((number, kernel)),
            _ => None,
        }
    }

    /// Launches, copies and fills are, and so is all that the program read back.
    pub fn is_compared(&self) -> bool {
        matches!(
            self.action,
            Action::Launch { .. } | Action::Copy | Action::Read { is_seen: true, .. }
        )
    }
}

impl Operand {
    pub fn may_be_written(&self) -> bool {
        self.access != Access::Reads
    }

    pub fn overlaps(&self, other: &Operand) -> bool {
        self.block == other.block
            && self.span.start < other.span.end
            && other.span.start < self.span.end
    }
}

impl dyn Work + '_ {
    /// Every step, with its index.
    pub fn steps(&self) -> impl Iterator<Item = (usize, Step)> {
        (0..self.step_count()).map(|index| (index, self.step(index)))
    }
}
