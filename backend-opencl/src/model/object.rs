//! One OpenCL object of a recorded program.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::queue::{Command, Queue};
use super::{Call, Kernel, Program};
use crate::api::Class;
use crate::api::ask::Answers;
use crate::api::schema::{ImageDesc, ImageFormat};

pub struct Object {
    pub class: Class,
    pub name: Name,
    /// Unique among all objects, in order of creation.
    pub serial: u64,
    pub process: u32,
    pub handle: u64,
    /// The index of the call that made it. Platforms and root devices have none.
    pub made_by: Option<u64>,
    /// The program's own references.
    pub references: Cell<u32>,
    /// What a driver keeps alive for it: its context, program, parent or queue.
    pub parents: Vec<Rc<Object>>,
    pub detail: Detail,
    pub twin: Cell<Option<Twin>>,
}

/// What people call an object: `buffer#3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub label: &'static str,
    pub id: u64,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.label, self.id)
    }
}

/// The real object that stands for a recorded one in a replay.
#[derive(Clone, Copy, Debug)]
pub struct Twin {
    pub handle: u64,
    /// Which of the replay's devices it lives on.
    pub target: usize,
}

pub enum Detail {
    None,
    /// A platform or a device.
    Described(OnceCell<Answers>),
    Queue(Queue),
    /// A memory object or an SVM allocation.
    Memory(Memory),
    Program(Program),
    Kernel(Kernel),
    /// The event of a command.
    Event(Command),
    CommandBuffer(RefCell<Vec<Rc<Call>>>),
}

#[derive(Default)]
pub struct Memory {
    pub size: u64,
    pub flags: i64,
    pub image: Option<(ImageDesc, ImageFormat)>,
    /// The object whose bytes it shares, and its offset in that.
    pub within: Option<(Rc<Object>, u64)>,
    /// If it was made with `cl_ext_buffer_device_address`: its address on each device, as far as the tape has them.
    pub addresses: Option<Vec<u64>>,
}

impl Object {
    pub fn answers(&self) -> Option<&Answers> {
        if let Detail::Described(answers) = &self.detail { answers.get() } else { None }
    }

    pub fn memory(&self) -> Option<&Memory> {
        if let Detail::Memory(memory) = &self.detail { Some(memory) } else { None }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Detail::Program(program) = &self.detail { Some(program) } else { None }
    }

    pub fn kernel(&self) -> Option<&Kernel> {
        if let Detail::Kernel(kernel) = &self.detail { Some(kernel) } else { None }
    }

    /// The nearest object of a class among those that it belongs to.
    pub fn owner(&self, class: Class) -> Option<&Rc<Object>> {
        let direct = self.parents.iter().find(|parent| parent.class == class);
        direct.or_else(|| self.parents.first()?.owner(class))
    }

    /// The object that owns its bytes, and which of those `part` of it is. An image has no offsets,
    /// so any part of one is all of it.
    pub fn span(&self, part: Option<Range<u64>>) -> (&Object, Range<u64>) {
        let (mut object, mut part) = (self, part);
        while let Some(memory) = object.memory() {
            let whole = 0..if memory.image.is_some() { u64::MAX } else { memory.size };
            let Range { start, end } = part.filter(|_| memory.image.is_none()).unwrap_or(whole);
            let Some((parent, offset)) = &memory.within else { return (object, start..end) };
            (object, part) = (
                parent,
                (memory.image.is_none())
                    .then(|| offset.saturating_add(start)..offset.saturating_add(end)),
            );
        }
        (object, 0..u64::MAX)
    }
}
