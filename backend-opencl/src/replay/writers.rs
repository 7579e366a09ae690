//! What last could have written each part of each memory object.

use std::collections::HashMap;
use std::ops::Range;

use super::Writer;
use super::pointers::Allocations;
use crate::api::geometry::{Arguments, overlap};
use crate::api::{Area, Class, Op, Role};
use crate::model::{Call, Element, Object};

/// Beyond this many writes to one object, the oldest are merged.
const MAX_WRITES: usize = 64;

/// Bytes of the object that owns them.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub root: u64,
    pub bytes: Range<u64>,
}

impl Span {
    pub fn of(object: &Object, part: Option<Range<u64>>) -> Span {
        let (root, bytes) = object.span(part);
        Span { root: root.serial, bytes }
    }

    /// The bytes that a call reads or writes through parameter `index`, and whether it is sure to
    /// use them all.
    pub fn of_argument(call: &Call, index: usize) -> Option<(Span, bool)> {
        let object = call.object(index)?;
        let name = call.signature.params[index].name;
        let start = match name {
            _ if object.class == Class::Allocation => call.words[index] - object.handle,
            "src_buffer" => call.named("src_offset"),
            "dst_buffer" => call.named("dst_offset"),
            _ => call.named("offset"),
        };
        let part =
            call.signature.index("size").map(|size| start..start.saturating_add(call.words[size]));
        let image = object.memory().and_then(|memory| memory.image);
        let whole_image =
            image.is_some_and(|(image, _)| call.read_named("region") == Some(image.extent()));
        Some((Span::of(object, part.clone()), part.is_some() || whole_image))
    }
}

#[derive(Clone)]
struct Write {
    bytes: Range<u64>,
    /// `None` if the program supplied the bytes.
    by: Option<Writer>,
    element: Option<Element>,
}

#[derive(Default)]
pub(super) struct Writers {
    writes: HashMap<u64, Vec<Write>>,
    /// The last kernel to have each object as a `const` argument, which it could cast away.
    doubtful: HashMap<u64, Option<Writer>>,
}

impl Writers {
    fn add(&mut self, span: Span, replaces: bool, by: Option<Writer>, element: Option<Element>) {
        let writes = self.writes.entry(span.root).or_default();
        let is_covered = |write: &Write| {
            span.bytes.start <= write.bytes.start && write.bytes.end <= span.bytes.end
        };
        // A write that may touch only part of its span hides an earlier one only if it is the better suspect.
        let is_kernel = by.as_ref().is_some_and(|by| by.kernel.is_some());
        writes
            .retain(|write| !(is_covered(write) && (replaces || is_kernel || write.by.is_none())));
        if writes.len() == MAX_WRITES {
            let oldest = writes.remove(0);
            let next = &mut writes[0];
            next.bytes =
                next.bytes.start.min(oldest.bytes.start)..next.bytes.end.max(oldest.bytes.end);
            next.by = next.by.take().or(oldest.by);
        }
        writes.push(Write { bytes: span.bytes, by, element });
    }

    /// The program has written some of these bytes, or with `all`, every one.
    pub fn host(&mut self, span: Span, all: bool) {
        self.add(span, all, None, None);
    }

    /// Takes in a command that has been queued.
    pub fn command(&mut self, call: &Call, allocations: &Allocations) {
        let deferred = call.deferred();
        let mut launch = call.first_launch;
        for command in std::iter::once(call).chain(deferred.iter().map(|call| &**call)) {
            let by = |kernel| Some(Writer { call: call.index, name: call.signature.name, kernel });
            if let Some(launched) = &command.launch {
                let by = by(Some((launched.kernel.clone(), launch)));
                launch += 1;
                // A kernel can follow a pointer into any allocation whose address is in memory.
                for root in allocations.escaped() {
                    self.add(Span { root, bytes: 0..u64::MAX }, false, by.clone(), None);
                }
                for used in launched.uses.iter().filter(|used| used.writes) {
                    self.add(Span::of(&used.object, None), false, by.clone(), used.element);
                }
                for used in launched.uses.iter().filter(|used| !used.writes && !used.read_only) {
                    self.doubtful.insert(Span::of(&used.object, None).root, by.clone());
                }
                continue;
            }
            let role = |roles: &[Role]| {
                command.signature.params.iter().position(|param| roles.contains(&param.role))
            };
            let Some((span, all)) = role(&[Role::Target, Role::SvmTarget])
                .and_then(|index| Span::of_argument(command, index))
            else {
                continue;
            };
            let source = role(&[Role::Object(Class::Mem), Role::Svm])
                .and_then(|index| Span::of_argument(command, index));
            match (command.signature.op, source) {
                (Op::Write(area), _) => self.host(span, all && area != Area::Rect),
                (Op::SvmCopy, None) => self.host(span, true),
                (_, source) => {
                    let (origin, element) =
                        source.map(|source| self.last(&source.0)).unwrap_or_default();
                    self.add(span, all, by(origin.and_then(|origin| origin.kernel)), element);
                }
            }
        }
    }

    fn overlapping<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = &'a Write> {
        self.writes
            .get(&span.root)
            .into_iter()
            .flatten()
            .rev()
            .filter(|write| overlap(&write.bytes, &span.bytes))
    }

    /// The last kernel that could have written any of it, or failing that the last other command,
    /// and the type that the kernel writes.
    pub fn last(&self, span: &Span) -> (Option<Writer>, Option<Element>) {
        let kernel = self
            .overlapping(span)
            .find(|write| write.by.as_ref().is_some_and(|by| by.kernel.is_some()));
        let last = kernel.or_else(|| self.overlapping(span).find(|write| write.by.is_some()));
        let doubtful = || (self.doubtful.get(&span.root).cloned().flatten(), None);
        last.map_or_else(doubtful, |write| (write.by.clone(), write.element))
    }

    pub fn by_device(&self, span: &Span) -> bool {
        self.overlapping(span).any(|write| write.by.is_some())
    }

    pub fn by_doubtful(&self, span: &Span) -> bool {
        self.doubtful.contains_key(&span.root)
    }

    /// The parts that a command may have written.
    pub fn computed(&self, span: &Span) -> Vec<Range<u64>> {
        self.overlapping(span)
            .filter(|write| write.by.is_some())
            .map(|write| write.bytes.clone())
            .collect()
    }

    pub fn by_anyone(&self, span: &Span) -> bool {
        self.overlapping(span).next().is_some()
    }

    pub fn forget(&mut self, root: u64) {
        self.writes.remove(&root);
        self.doubtful.remove(&root);
    }
}
