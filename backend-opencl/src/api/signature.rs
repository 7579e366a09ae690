//! The vocabulary of the function table.

use super::Id;
use super::updates::Changed;

/// One OpenCL function.
#[derive(Debug)]
pub struct Signature {
    pub id: Id,
    pub name: &'static str,
    /// Its index in `cl_icd_dispatch`.
    pub slot: Option<u8>,
    /// The OpenCL version that added it, as 12 for 1.2, or 0 for an extension.
    pub since: u8,
    /// Whether a loader exports it.
    pub exported: bool,
    pub op: Op,
    pub params: &'static [Param],
    pub returns: Returns,
    /// Calls the function at an address with this signature.
    pub invoke: unsafe fn(usize, &[u64]) -> u64,
}

#[derive(Debug)]
pub struct Param {
    pub name: Label,
    pub role: Role,
}

/// The name of a parameter or a type.
#[cfg(not(freestanding))]
pub type Label = &'static str;

#[cfg(not(freestanding))]
pub const fn label(name: &str) -> &str {
    name
}

/// The injected library only compares names. As text, with their relocations, they would take 55 KiB.
#[cfg(freestanding)]
pub type Label = u32;

#[cfg(freestanding)]
pub const fn label(name: &str) -> Label {
    fingerprint(name)
}

#[cfg(any(freestanding, test))]
#[inline]
pub(super) const fn fingerprint(name: &str) -> u32 {
    let (mut sum, mut rest) = (0u32, name.as_bytes());
    while let [byte, others @ ..] = rest {
        (sum, rest) = (sum.wrapping_mul(31).wrapping_add(*byte as u32), others);
    }
    sum
}

/// The index of another parameter of the same function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arg(pub u8);

/// What a parameter is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    // Passed by value, and recorded as a word.
    U32,
    I32,
    U64,
    Size,
    Bool,
    Blocking,
    Enum(Label),
    Flags(Label),
    /// The name of a query, from [`super::info`].
    Info,
    Object(Class),
    /// A memory object that the command writes.
    Target,
    /// A pointer into shared virtual memory, and one that the command writes through.
    Svm,
    SvmTarget,
    /// A pointer to the program's memory, whose meaning the [`Op`] gives.
    Host,
    /// A pointer that means nothing to OpenCL or to a replay.
    Opaque,
    /// The `user_data` follows it.
    Callback(Callback),

    // Read through, and recorded as data.
    Objects(Class, Arg),
    /// A wait list. Its length precedes it.
    Waits,
    Sizes(Arg),
    /// An origin or a region.
    Triple,
    Bytes(Arg),
    /// As `Bytes`, of any size.
    Blob(Arg),
    Text,
    /// This many strings or binaries, with their lengths if the call has them.
    Strings(Arg, Option<Arg>),
    SvmList(Arg),
    SyncPoints(Arg),
    /// Pairs that end with a zero.
    Properties,
    /// A `cl_device_partition_property` list.
    Partition,
    /// A struct from [`super::schema`], and its size.
    Struct(Label, u8),
    FillColor,
    /// This many [changes](super::updates) to the launches of a recording.
    Updates(Changed, Arg),

    // Written through. The entry has the address, and the exit has the value.
    Errcode,
    NewEvent,
    OutU32,
    OutU64,
    /// Room for this many bytes. The `_size_ret` follows it.
    Answer(Arg),
    /// Room for this many items. The count follows it.
    OutObjects(Class, Arg),
    OutFormats(Arg),
    OutStatuses(Arg),
    OutSizes(Arg),
}

impl Role {
    /// Whether the entry holds what the parameter points to.
    pub const fn is_data(self) -> bool {
        use Role::*;
        matches!(
            self,
            Objects(..)
                | Waits
                | Sizes(_)
                | Triple
                | Bytes(_)
                | Blob(_)
                | Text
                | Strings(..)
                | SvmList(_)
                | SyncPoints(_)
                | Properties
                | Partition
                | Struct(..)
                | FillColor
                | Updates(..)
        )
    }

    pub const fn is_output(self) -> bool {
        matches!(self, Role::Errcode | Role::NewEvent | Role::OutU32 | Role::OutU64)
            || self.room().is_some()
    }

    /// For an output array: the parameter that gives its capacity, and the size of an item.
    pub const fn room(self) -> Option<(Arg, usize)> {
        match self {
            Role::Answer(room) => Some((room, 1)),
            Role::OutStatuses(room) => Some((room, 4)),
            Role::OutObjects(_, room) | Role::OutFormats(room) | Role::OutSizes(room) => {
                Some((room, 8))
            }
            _ => None,
        }
    }

    /// Whether the next parameter gets the number of items that there are.
    pub const fn is_counted(self) -> bool {
        matches!(self, Role::Answer(_) | Role::OutObjects(..) | Role::OutFormats(_))
    }

    /// For an input array at `index` whose length is a parameter: that one, and the size of an item.
    pub const fn length(self, index: usize) -> Option<(Arg, usize)> {
        match self {
            Role::Waits => Some((Arg(index as u8 - 1), 8)),
            Role::Objects(_, count) | Role::Sizes(count) | Role::SvmList(count) => Some((count, 8)),
            Role::SyncPoints(count) => Some((count, 4)),
            Role::Bytes(count) | Role::Blob(count) => Some((count, 1)),
            _ => None,
        }
    }

    /// The class of the object or objects that the caller passes.
    pub const fn class(self) -> Option<Class> {
        match self {
            Role::Object(class) | Role::Objects(class, _) => Some(class),
            Role::Target => Some(Class::Mem),
            Role::Waits => Some(Class::Event),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Platform,
    Device,
    Context,
    Queue,
    Mem,
    Sampler,
    Program,
    Kernel,
    Event,
    /// Or one of Qualcomm's recordings.
    CommandBuffer,
    /// An SVM or USM allocation, whose handle is its address.
    Allocation,
}

impl Class {
    pub const ALL: [Class; 11] = {
        use Class::*;
        [
            Platform,
            Device,
            Context,
            Queue,
            Mem,
            Sampler,
            Program,
            Kernel,
            Event,
            CommandBuffer,
            Allocation,
        ]
    };

    pub const fn name(self) -> &'static str {
        [
            "platform", "device", "context", "queue", "mem", "sampler", "program", "kernel",
            "event", "commands", "svm",
        ][self as usize]
    }
}

/// The shape of a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callback {
    /// A context's error reports, any number of times.
    Errors,
    /// Gets one object, once.
    Object,
    Event,
    SvmFree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Status,
    New(Class),
    Address,
    Nothing,
}

/// How a transfer names its part of the device's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Linear,
    Rect,
    Image,
    Svm,
}

/// What a function does beyond what its roles say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Plain,
    /// Lists platforms or devices.
    Enumerate,
    /// Changes nothing.
    Query,
    /// A query that can tell the program that a command is complete.
    Poll,
    /// Finds an extension function.
    Lookup,
    Retain,
    Release,
    SubDevices,
    Context,
    Queue,
    /// Makes a buffer or an image, perhaps from the program's memory.
    Memory,
    SubBuffer,
    /// Makes a memory object or an event from a GL or EGL one.
    Import,
    /// Takes shared objects from GL or EGL, or gives them back.
    Acquire,
    GiveBack,
    /// Asks about GL, or tunes a driver in a way that cannot change a result.
    Aside,
    /// Makes a program from source, binaries, IL or built-in kernels.
    Program,
    /// Builds, compiles or links.
    Build,
    Kernel,
    SetArg,
    SetArgPointer,
    ExecInfo,
    UserEvent,
    SetUserEvent,
    Wait,
    Finish,
    Read(Area),
    Write(Area),
    Map(Area),
    Unmap,
    /// Any other command on a queue or in a command buffer.
    Command,
    Launch,
    Native,
    /// Runs a command buffer.
    Commands,
    SvmAlloc,
    SvmFree,
    SvmCopy,
}

impl Op {
    /// The data fields that end the exit record.
    pub const fn extras(self) -> &'static [&'static str] {
        match self {
            Op::Memory | Op::Write(_) | Op::SvmCopy => &["contents", "details"],
            Op::Context | Op::Import | Op::Build | Op::Query => &["details"],
            _ => &[],
        }
    }
}

impl Signature {
    #[inline]
    pub fn find(&self, role: Role) -> Option<usize> {
        self.params.iter().position(|param| param.role == role)
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        let name = label(name);
        self.params.iter().position(|param| param.name == name)
    }

    /// Whether it adds a command to a command buffer, to be run later.
    pub fn is_deferred(&self) -> bool {
        self.name.starts_with("clCommand") || self.id == Id::clEnqueueNDRangeKernel_recorded
    }

    /// Its form before version 0.9.5 of `cl_khr_command_buffer`, if that was another.
    pub fn early_form(&self) -> Option<&'static Signature> {
        super::table::named(self.name.as_bytes())
            .nth(1)
            .filter(|_| self.name.starts_with("clCommand"))
    }

    /// Whether it belongs to `cl_qcom_recordable_queues`.
    #[inline]
    pub fn is_of_recordings(&self) -> bool {
        (Id::clNewRecordingQCOM as u8..=Id::clEnqueueNDRangeKernel_recorded as u8)
            .contains(&(self.id as u8))
    }
}

/// A C argument or result as a word. Signed values are sign-extended.
pub trait Word {
    fn from_word(word: u64) -> Self;
    fn into_word(self) -> u64;
}

macro_rules! words {
    ($($type:ty)*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                word as Self
            }

            #[inline(always)]
            fn into_word(self) -> u64 {
                self as u64
            }
        }
    )*};
}

words!(u32 i32 u64 usize);
