//! A tape in plain form: one device, one in-order queue, and every handle resolved.
//!
//! [`lower`] finds one order in which the commands could have run, and turns maps, host pointers and
//! fine-grained SVM into reads and writes. What is left has no events and no threads, so it can be
//! cut anywhere, stepped, looped and printed. `trim`, `diff`, `profile`, `replay --loop` and the C
//! export all work on it. A plain `replay` does not: it makes the calls that the program made.

mod blob;
pub mod c;
mod choice;
mod element;

mod edit;
mod feedback;
pub mod lower;
pub mod model;
mod place;
pub mod play;
pub mod ports;
pub mod runner;
mod stepping;
pub mod tape;
pub mod trim;
pub mod variant;
mod vendor;
mod work;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Index, Range};
use std::rc::Rc;

use gputape_engine::Subject;
pub use gputape_engine::work::Access;
use gputape_tape::{Limit, Tape};

pub use self::blob::Blob;
pub use self::choice::KernelChoice;
pub use self::edit::{Edits, LocalSize};
pub use self::element::element_of;
pub use self::place::{Place, Shape};
pub use self::stepping::Stepping;
use crate::api::ask::Answers;
use crate::api::schema::{ImageDesc, ImageFormat};
use crate::api::{Id, Role};
use crate::model::{Element, Name, Recipe};
use crate::source::Parameter;

/// What the largest OpenCL type needs.
pub const ALIGNMENT: u64 = 128;

#[derive(Clone)]
pub struct Script {
    /// Where its [`Blob`]s are.
    pub tape: Rc<Tape>,
    /// The recorded device. Of several, it is the first that had a context.
    pub device: Answers,
    /// The program's [hints](crate::api::vendors::is_hint), as a context's properties.
    pub hints: BTreeMap<u64, u64>,
    pub memories: Vec<Memory>,
    pub programs: Vec<Program>,
    pub kernels: Vec<Kernel>,
    pub samplers: Vec<Sampler>,
    pub steps: Vec<Step>,
    /// By the call of each map. Only a script [for new inputs](lower::for_new_inputs) has any.
    pub rewrites: HashMap<u64, Rewrite>,
    /// How many launches the tape has. One that never ran has a number, and no step.
    pub launch_count: u64,
    pub limits: BTreeSet<Limit>,
    /// The recorded command line.
    pub command: Vec<u8>,
}

/// A map that is an upload, even if it changed nothing.
#[derive(Clone, Copy)]
pub struct Rewrite {
    /// The part of it that the program writes.
    pub place: Place,
    /// The plain form has no step for it, so it has no number among the inputs.
    pub is_added: bool,
}

/// An index into [`Script::memories`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct MemoryId(pub usize);

impl Index<MemoryId> for Script {
    type Output = Memory;

    fn index(&self, id: MemoryId) -> &Memory {
        &self.memories[id.0]
    }
}

#[derive(Clone)]
pub struct Memory {
    pub name: Name,
    /// The index of the call that made it.
    pub made_by: u64,
    /// In bytes. An image's are packed.
    pub size: u64,
    /// Those of its `cl_mem_flags` that say what kernels may do.
    pub flags: i64,
    pub kind: Kind,
    /// For a buffer over memory of the program's that a driver would not have chosen, how far that is
    /// from a multiple of [`ALIGNMENT`]. A kernel or a driver can behave otherwise on it.
    pub misalignment: Option<u64>,
    /// The object whose bytes it shares, and its offset in that.
    pub parent: Option<(MemoryId, u64)>,
    /// The object that owns its bytes, and which of those they are.
    pub root: MemoryId,
    pub span: Range<u64>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Buffer,
    /// With the size of a pixel.
    Image(ImageDesc, ImageFormat, u64),
    /// SVM or USM, with the program's address for it.
    Svm {
        address: u64,
        alignment: u64,
    },
}

#[derive(Clone)]
pub struct Program {
    pub name: Name,
    pub recipe: Rc<Recipe>,
}

#[derive(Clone)]
pub struct Kernel {
    /// An index into [`Script::programs`].
    pub program: usize,
    pub name: Rc<str>,
    /// The N of each `kernel#N` that it stands for.
    pub objects: BTreeSet<u64>,
    /// For each value that was launched with, by its argument's index, the first call that set it.
    pub first_set: HashMap<(usize, Rc<[u8]>), u64>,
    /// Empty if neither the driver nor the source gave them.
    pub parameters: Rc<[Parameter]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sampler {
    pub normalized: u64,
    pub addressing: u64,
    pub filter: u64,
}

#[derive(Clone)]
pub struct Step {
    /// The index and the name of the call that it stands for.
    pub call: u64,
    pub name: &'static str,
    pub action: Action,
    /// What the judge is told of a read that has a result, or of a contested patch.
    pub subject: Option<Rc<Subject>>,
}

#[derive(Clone)]
pub enum Action {
    /// With `blank`, the next step does not fill it.
    Create {
        memory: MemoryId,
        blank: bool,
    },
    Release(MemoryId),
    Write(Place, Blob),
    /// Writes the words that differ between two snapshots. If it is `contested`, the device may have
    /// made some of those changes, so it writes only the words that are still as `before` has them.
    Patch {
        place: Place,
        before: Blob,
        after: Blob,
        contested: bool,
    },
    Read(Read),
    /// Writes bytes that a read has left in a slot, from `offset` on. `last` frees the slot.
    Forward {
        slot: usize,
        offset: u64,
        place: Place,
        last: bool,
    },
    Command(Command),
    Launch(Launch),
    /// The program waited for the device here.
    Finish,
}

#[derive(Clone)]
pub struct Read {
    pub place: Place,
    pub expected: Option<Blob>,
    /// Where to keep the bytes for a [`Action::Forward`].
    pub slot: Option<usize>,
    /// Whether the program may never have looked at it.
    pub silent: bool,
}

/// A copy or a fill.
#[derive(Clone)]
pub struct Command {
    pub id: Id,
    /// One for each parameter between the queue and the wait list.
    pub operands: Vec<Argument>,
}

impl Command {
    /// The bytes that it repeats, if it is a fill.
    pub fn pattern(&self) -> Option<Rc<[u8]>> {
        self.id.signature().params[1..].iter().zip(&self.operands).find_map(|it| match it {
            (param, Argument::Bytes(bytes)) if param.role != Role::Triple => Some(bytes.clone()),
            _ => None,
        })
    }
}

#[derive(Clone)]
pub struct Launch {
    /// Counted from 0 in the order of the tape, which a user event can make another than the script's.
    pub number: u64,
    /// An index into [`Script::kernels`].
    pub kernel: usize,
    /// Launches with the same arguments share them.
    pub arguments: Rc<[Argument]>,
    pub uses: Rc<[Use]>,
    pub dimensions: usize,
    pub offset: Option<[u64; 3]>,
    pub global: [u64; 3],
    pub local: Option<[u64; 3]>,
}

#[derive(Clone, PartialEq)]
pub enum Argument {
    /// A number that is passed as it is. Only a [`Command`] has these.
    Word(u64),
    /// Any SVM pointers among them are the program's.
    Bytes(Rc<[u8]>),
    Local(u64),
    Null,
    Memory(MemoryId),
    /// A pointer into SVM.
    Pointer(MemoryId, u64),
    /// An index into [`Script::samplers`].
    Sampler(usize),
}

/// Memory that a step can reach.
#[derive(Clone, Copy, PartialEq)]
pub struct Use {
    pub memory: MemoryId,
    /// The kernel's argument. Memory that it can reach only by following a pointer has none.
    pub argument: Option<usize>,
    pub access: Access,
    pub element: Option<Element>,
}

impl Step {
    pub fn launch(&self) -> Option<&Launch> {
        if let Action::Launch(launch) = &self.action { Some(launch) } else { None }
    }

    /// Everything that it reads or writes.
    pub fn uses(&self) -> Vec<Use> {
        let using = |memory, access| Use { memory, argument: None, access, element: None };
        match &self.action {
            Action::Create { .. } | Action::Release(_) | Action::Finish => Vec::new(),
            Action::Write(place, _)
            | Action::Patch { place, .. }
            | Action::Forward { place, .. } => {
                vec![using(place.memory, Access::Writes)]
            }
            Action::Read(read) => vec![using(read.place.memory, Access::Reads)],
            Action::Launch(launch) => launch.uses.to_vec(),
            Action::Command(Command { id, operands }) => {
                let roles = id.signature().params[1..].iter().map(|param| param.role);
                let used = roles.zip(operands).filter_map(|(role, operand)| {
                    let (Argument::Memory(memory) | Argument::Pointer(memory, _)) = operand else {
                        return None;
                    };
                    let is_target = matches!(role, Role::Target | Role::SvmTarget);
                    Some(using(*memory, if is_target { Access::Writes } else { Access::Reads }))
                });
                used.collect()
            }
        }
    }
}

impl Script {
    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.steps.iter().filter_map(Step::launch)
    }

    /// Whether a launch's results can depend on the order in which its work-items run.
    pub fn order_matters(&self, launch: &Launch) -> bool {
        let kernel = &self.kernels[launch.kernel];
        self.programs[kernel.program].recipe.order_matters(&kernel.name)
    }

    /// An object, and then those whose bytes it shares.
    pub fn lineage(&self, id: MemoryId) -> impl Iterator<Item = MemoryId> + '_ {
        std::iter::successors(Some(id), |&id| Some(self[id].parent?.0))
    }

    /// The same objects with other steps, which have no [`Action::Create`] or [`Action::Release`] yet.
    pub fn with_steps(&self, steps: Vec<Step>) -> Script {
        let Script { tape, device, memories, programs, kernels, samplers, limits, .. } = self;
        let mut script = Script {
            tape: tape.clone(),
            device: device.clone(),
            hints: self.hints.clone(),
            memories: memories.clone(),
            programs: programs.clone(),
            kernels: kernels.clone(),
            samplers: samplers.clone(),
            steps: Vec::new(),
            rewrites: self.rewrites.clone(),
            launch_count: self.launch_count,
            limits: limits.clone(),
            command: self.command.clone(),
        };
        // Any bytes may point into any allocation, so those come first.
        let svm: BTreeSet<_> =
            steps.iter().flat_map(Step::uses).map(|used| script[used.memory].root).collect();
        let svm = svm.into_iter().filter(|&id| matches!(script[id].kind, Kind::Svm { .. }));
        let created = svm.map(|memory| Step {
            call: 0,
            name: "clSVMAlloc",
            subject: None,
            action: Action::Create { memory, blank: true },
        });
        script.steps = lower::with_lifetimes(&script, created.chain(steps).collect());
        script
    }
}

/// Why a tape has no plain form, or why a script cannot run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] crate::replay::Refusal),
    #[error("call {call} ({name}) {what}, which only a plain `gputape replay` can repeat")]
    NotPlain { call: u64, name: &'static str, what: &'static str },
    #[error(transparent)]
    Missing(#[from] gputape_tape::MissingContents),
    /// The driver refused something that had worked when it was recorded.
    #[error("{what} failed with {}{}", status_name(*.status), log_lines(.log))]
    Status { what: String, status: i64, log: Vec<u8> },
    #[error("the tape launches no kernel named \"{asked}\"; it has {known}")]
    NoSuchKernel { asked: String, known: String },
    #[error("\"{asked}\" names different kernels; write which to change: {choices}")]
    AmbiguousKernel { asked: String, choices: String },
    #[error(
        "{0} has program-scope variables, which this device cannot reset for a second run; run it once, or choose another with --device"
    )]
    CannotReset(Name),
    #[error("there is no {kind} {index}: the tape has {count}")]
    NoSuchPort { kind: &'static str, index: usize, count: usize },
    #[error("input {index} takes {size} bytes, not {given}")]
    InputSize { index: usize, size: u64, given: usize },
    /// `result` is the call that read a result which new inputs have changed.
    #[error(
        "the program may have computed {what} at call {call} ({name}) from the result of call {result}, which has now changed; {}if it did not, say so with --independent {call}",
        .input.map_or(String::new(), |input| format!("give those bytes too, as input {input}, or "))
    )]
    RestsOnHost { what: String, call: u64, name: &'static str, result: u64, input: Option<usize> },
    #[error("output {index} cannot be computed: {cause}")]
    Withheld { index: usize, cause: Box<Error> },
    #[error(
        "{program} has program-scope variables, which launch {launch} may change, and no tape can store them; keep all of that program's launches from its first on"
    )]
    Variables { program: Name, launch: u64 },
    #[error("{0} has program-scope variables, and a model can neither store nor reset those")]
    ModelVariables(Name),
    #[error("{0}")]
    Other(String),
}

pub fn status_name(status: i64) -> String {
    crate::api::names::name_of("cl_error", status).map_or(status.to_string(), String::from)
}

fn log_lines(log: &[u8]) -> String {
    let lines = log.trim_ascii().split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    lines
        .map(|line| format!("\n    | {}", gputape_tape::text::escape(line.trim_ascii_end())))
        .collect()
}
