//! Which memory objects may have changed since their contents were last stored.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use gputape_core::content::Hash;
use gputape_core::record::Data;
use gputape_runtime::flight::Exclusive;
use gputape_runtime::map::Map;

use super::ledger::{Object, input};
use crate::api::ask::{Question, words};
use crate::api::geometry::Arguments;
use crate::api::info::CL_KERNEL_FUNCTION_NAME;
use crate::api::names::*;
use crate::api::{Area, Class, Id, Op, Returns, Role};
use crate::capture::call::Call;
use crate::capture::route::Route;
use crate::capture::shadow;
use crate::capture::window::Held;
use crate::source::Unwritten;

/// Most drivers let a kernel store to what it declares constant. An object of up to this size is read
/// again all the same, which costs next to nothing.
const SMALL: u64 = 16 << 10;

/// A longer source is not searched for what its kernels store to.
const LONGEST_TEXT: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Memory {
    pub held: Held,
    /// The object whose bytes it shares, or its own handle.
    pub root: u64,
    /// How many commands may have written those bytes. All that share them share this.
    changes: Arc<AtomicU64>,
    /// What it held after that many.
    stored: Option<(u64, Data<'static>)>,
    is_read_only: bool,
    /// Whether GL has it now.
    is_lent: bool,
}

/// What an edge has to do about an object.
pub(super) enum Plan {
    Nothing,
    Repeat(Data<'static>),
    Read,
}

impl Memory {
    pub fn new(call: &Call, objects: &Map<u64, Object>) -> Option<Memory> {
        let is_svm = call.signature.returns == Returns::New(Class::Allocation);
        (is_svm || matches!(call.signature.op, Op::Memory | Op::SubBuffer | Op::Import))
            .then_some(())?;
        let root = shadow::with(|shadow| shadow.root(call.result));
        let image = call.image_desc();
        let parent = match image {
            Some(image) if image.parent != 0 => image.parent,
            _ if call.signature.op == Op::SubBuffer => call.args[0],
            _ => root,
        };
        let parent = objects
            .get(&parent)
            .filter(|_| parent != call.result)
            .and_then(|it| it.memory.as_ref());
        let has_contents = call.contents != Data::Null;
        let mut held = Held::new(call);
        if call.signature.op != Op::Memory && !is_svm || image.is_some() {
            held.size = parent.map_or(u64::MAX, |parent| parent.held.size);
        }
        held.context = parent.map_or(held.context, |parent| parent.held.context);
        Some(Memory {
            held,
            root,
            changes: parent
                .map_or_else(|| Arc::new(u64::from(has_contents).into()), |it| it.changes.clone()),
            stored: matches!(call.contents, Data::Stored(..)).then_some((1, call.contents)),
            is_read_only: call.named("flags") as i64 & CL_MEM_READ_ONLY != 0
                || parent.is_some_and(|parent| parent.is_read_only),
            is_lent: call.signature.op == Op::Import,
        })
    }

    fn change(&self) {
        self.changes.fetch_add(1, Relaxed);
    }

    pub fn plan(&self, handle: u64, objects: &Map<u64, Object>) -> Plan {
        let root = objects.get(&self.root).and_then(|root| root.memory.as_ref());
        let is_covered = self.root != handle
            && root.is_some_and(|root| Arc::ptr_eq(&root.changes, &self.changes));
        match (self.changes.load(Relaxed), self.stored) {
            _ if is_covered || self.is_lent => Plan::Nothing,
            // Any bytes can hold a pointer to it.
            _ if self.held.is_svm() => Plan::Read,
            (0, _) => Plan::Nothing,
            (changes, Some((then, contents))) if then == changes => Plan::Repeat(contents),
            _ => Plan::Read,
        }
    }

    /// An edge has read it, with no command in flight.
    pub fn remember(&mut self, contents: Data<'static>) {
        self.stored = Some((self.changes.load(Relaxed), contents));
    }
}

/// Counts what a command may write.
pub(super) fn before(call: &Call, objects: &Map<u64, Object>) {
    let find = |handle| objects.get(&handle).and_then(|object| object.memory.as_ref());
    match call.signature.op {
        _ if call.signature.is_deferred() => {}
        Op::Launch => {
            for (word, is_unwritten) in
                objects.get(&call.args[1]).iter().flat_map(|kernel| kernel.arguments())
            {
                let is_safe = |memory: &&Memory| {
                    (is_unwritten || memory.is_read_only) && memory.held.size > SMALL
                };
                find(word).filter(|memory| !is_safe(memory)).inspect(|memory| memory.change());
            }
        }
        Op::Commands | Op::Native | Op::Acquire => {
            objects.values().filter_map(|object| object.memory.as_ref()).for_each(Memory::change)
        }
        Op::Map(Area::Svm) => {}
        Op::Map(_) if call.map_flags() == CL_MAP_READ => {}
        Op::Map(_) | Op::Unmap => _ = find(call.args[1]).map(Memory::change),
        _ => _ = find(call.with_role(Role::Target)).map(Memory::change),
    }
}

/// Takes in a command that has succeeded.
pub(super) fn after(call: &Call, objects: &mut Map<u64, Object>) {
    let mut modify = |handle, change: &dyn Fn(&mut Memory)| {
        objects.get_mut(&handle).and_then(|object| object.memory.as_mut()).map(change);
    };
    match call.signature.op {
        Op::Acquire | Op::GiveBack => words(input(call, 2)).for_each(|handle| {
            modify(handle, &|memory| memory.is_lent = call.signature.op == Op::GiveBack)
        }),
        // Weights that are uploaded once need never be read back. The bytes must be in place already.
        Op::Write(Area::Linear) if !shadow::has_pending() => modify(call.args[1], &|memory| {
            let is_whole = matches!(call.contents, Data::Stored(len, _) if len == memory.held.size);
            if is_whole && memory.changes.load(Relaxed) == 1 {
                memory.stored = Some((1, call.contents));
            }
        }),
        _ => {}
    }
}

/// A program's source, and what is known of its kernels.
pub(super) struct Text {
    source: Vec<u8>,
    has_macros: AtomicBool,
    kernels: Exclusive<Vec<(Hash, Unwritten)>>,
}

/// The source that a call makes a program from.
pub(super) fn source(call: &Call) -> Option<Arc<Text>> {
    let strings =
        (call.signature.id == Id::clCreateProgramWithSource).then(|| call.strings(2))??;
    let source = Some(strings.concat()).filter(|source| source.len() <= LONGEST_TEXT)?;
    Some(Arc::new(Text { source, has_macros: false.into(), kernels: Exclusive::new(Vec::new()) }))
}

impl Text {
    pub fn built(&self, call: &Call) {
        let options = call.signature.index("options").map(|index| input(call, index));
        if options.unwrap_or_default().windows(2).any(|pair| pair == b"-D") {
            self.has_macros.store(true, Relaxed);
            self.kernels.with(Vec::clear);
        }
    }

    /// Which parameters a kernel that has just been made does not store through.
    pub fn unwritten(&self, api: Route, kernel: u64) -> Unwritten {
        // SAFETY: the kernel is live.
        let name = unsafe { Question::new(&api, Id::clGetKernelInfo, kernel) }
            .text(CL_KERNEL_FUNCTION_NAME);
        let name = name.unwrap_or_default();
        let find = |known: &mut Vec<(Hash, Unwritten)>| {
            if let Some((_, unwritten)) = known.iter().find(|known| known.0 == Hash::of(&name)) {
                return *unwritten;
            }
            let unwritten = crate::source::unwritten_parameters(
                &self.source,
                &name,
                self.has_macros.load(Relaxed),
            );
            known.push((Hash::of(&name), unwritten));
            unwritten
        };
        self.kernels.with(find).unwrap_or_default()
    }
}
