//! What could have written each part of each memory object, and how far that can be relied on.
//!
//! Both forms of replay keep one, so that they tell the judge the same about a result.

use std::collections::HashMap;
use std::ops::Range;

use gputape_core::record::Data;
use gputape_core::schema::Format;
use gputape_engine::{History, Key, Retyped, Subject, Writer};
use gputape_tape::{Contents, Ranges};

use super::hazards::Hazards;
use super::{Call, Element, Launch, Object, Use};
use crate::api::ask::words;
use crate::api::geometry::{Arguments, overlap};
use crate::api::names::{CL_FLOAT, CL_HALF_FLOAT, CL_MAP_READ};
use crate::api::{Area, Class, Op, Role};

/// Beyond this many writes to one object, the oldest are merged.
const MAX_WRITES: usize = 64;

/// Bytes of the object that owns them.
#[derive(Clone, Debug)]
pub struct Span {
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

/// What some bytes were last given.
#[derive(Clone, Default)]
struct Value {
    /// `None` if the program supplied them.
    by: Option<Writer>,
    element: Option<Element>,
    retyped: Retyped,
    /// If they are vectors of three, an offset in their root at which one starts.
    padded_at: Option<u64>,
    /// Whether their fourth lanes may hold data all the same.
    may_be_packed: bool,
    order_matters: bool,
    follows_contest: bool,
}

struct Write {
    bytes: Range<u64>,
    value: Value,
}

/// Objects are named by the serial of the one that owns their bytes.
#[derive(Default)]
pub struct Histories {
    writes: HashMap<u64, Vec<Write>>,
    /// The last kernel to have each object as a `const` argument, which it could cast away.
    doubtful: HashMap<u64, Option<Writer>>,
    /// Every byte that anything could have written. Unlike `writes`, it is never merged.
    touched: HashMap<u64, Ranges>,
    /// With these, a command can run after others that were queued later.
    has_user_events: bool,
    hazards: Hazards,
}

impl Value {
    fn is_kernels(&self) -> bool {
        self.by.as_ref().is_some_and(|by| by.kernel.is_some())
    }

    fn taint_with(&mut self, other: &Value) {
        self.order_matters |= other.order_matters;
        self.follows_contest |= other.follows_contest;
    }
}

/// The memory that a transfer, a copy, a fill or a map reads, or else that it writes.
fn operand(call: &Call, writes: bool) -> Option<(Span, bool)> {
    let roles = match writes {
        true => [Role::Target, Role::SvmTarget],
        false => [Role::Object(Class::Mem), Role::Svm],
    };
    Span::of_argument(
        call,
        call.signature.params.iter().position(|param| roles.contains(&param.role))?,
    )
}

/// All the memory that a command reaches, and whether it writes each.
fn reached(command: &Call) -> Vec<(Span, bool)> {
    let Some(launch) = &command.launch else {
        let span = |writes| Some((operand(command, writes)?.0, writes));
        return [false, true]
            .into_iter()
            .filter(|_| command.signature.op != Op::Unmap)
            .filter_map(span)
            .collect();
    };
    launch.uses.iter().map(|used| (Span::of(&used.object, None), used.writes)).collect()
}

impl Histories {
    fn add(&mut self, span: Span, replaces: bool, value: Value) {
        self.touch(&span);
        let writes = self.writes.entry(span.root).or_default();
        let is_covered = |write: &Write| {
            span.bytes.start <= write.bytes.start && write.bytes.end <= span.bytes.end
        };
        // A write that may touch only part of its span hides an earlier one only if it is the better suspect.
        let is_kernels = value.is_kernels();
        writes.retain(|write| {
            !(is_covered(write) && (replaces || is_kernels || write.value.by.is_none()))
        });
        if writes.len() == MAX_WRITES {
            let oldest = writes.remove(0);
            let next = &mut writes[0];
            next.bytes =
                next.bytes.start.min(oldest.bytes.start)..next.bytes.end.max(oldest.bytes.end);
            next.value.taint_with(&oldest.value);
            next.value.by = next.value.by.take().or(oldest.value.by);
        }

        writes.push(Write { bytes: span.bytes, value });
    }

    fn touch(&mut self, span: &Span) {
        self.touched.entry(span.root).or_default().add(span.bytes.clone());
    }

    /// The program has written some of these bytes, or with `all`, every one.
    pub fn host(&mut self, span: Span, all: bool) {
        self.add(span, all, Value::default());
    }

    /// The program may have written these bytes while the device did.
    pub fn contest(&mut self, span: &Span) {
        let writes = self.writes.get_mut(&span.root).into_iter().flatten();
        for write in writes.filter(|write| overlap(&write.bytes, &span.bytes)) {
            write.value.follows_contest = true;
        }
    }

    /// Takes in any call that has not failed. `escaped` has the serials of the allocations whose
    /// addresses are in memory, where a kernel can follow them.
    pub fn see(&mut self, call: &Call, contents: Contents, escaped: &dyn Fn() -> Vec<u64>) {
        let (op, deferred) = (call.signature.op, call.deferred());
        if matches!(op, Op::SetArg | Op::Query) || call.signature.is_deferred() {
            return;
        }
        let commands = || std::iter::once(call).chain(deferred.iter().map(|call| &**call));
        self.hazards.see(call, contents, || commands().flat_map(reached).collect());
        self.has_user_events |= op == Op::UserEvent;
        let is_filled = match op {
            Op::Memory => {
                call.with_role(Role::Host) != 0
                    || call.contents() != Data::Null
                    || call
                        .signature
                        .index("properties")
                        .is_some_and(|at| !call.data(at).is_empty())
            }
            _ => matches!(op, Op::Import | Op::SvmAlloc),
        };
        let foreign = call.all_objects().filter(|_| matches!(op, Op::Acquire | Op::Native));
        for object in call.created().iter().filter(|_| is_filled).chain(foreign) {
            self.touch(&Span::of(object, None));
        }
        if let Some((span, _)) = operand(call, false)
            .filter(|_| matches!(op, Op::Map(_)) && call.map_flags() != CL_MAP_READ)
        {
            self.touch(&span);
        }
        if !call.signature.name.starts_with("clEnqueue") {
            return;
        }
        let mut number = call.first_launch;
        for command in commands() {
            let by = |kernel| Writer { call: call.index, name: call.signature.name.into(), kernel };
            if let Some(launch) = &command.launch {
                let items = || {
                    words(&command.bytes("global_work_size", contents)).fold(1, u64::saturating_mul)
                };
                self.launch(launch, by(Some((launch.kernel.clone(), number))), escaped(), &items);
                number += 1;
                continue;
            }
            let Some((span, all)) = operand(command, true) else { continue };
            match (command.signature.op, operand(command, false)) {
                (Op::Write(area), _) => self.host(span, all && area != Area::Rect),
                (Op::SvmCopy, None) => self.host(span, true),
                (_, source) => {
                    let mut value =
                        source.as_ref().map(|(source, _)| self.value(source)).unwrap_or_default();
                    let from = source.map_or(0, |(source, _)| source.bytes.start);
                    value.padded_at = value
                        .padded_at
                        .map(|at| at.wrapping_sub(from).wrapping_add(span.bytes.start));
                    value.by = Some(by(value.by.and_then(|origin| origin.kernel)));
                    self.add(span, all, value);
                }
            }
        }
    }

    fn launch(&mut self, launch: &Launch, by: Writer, escaped: Vec<u64>, items: &dyn Fn() -> u64) {
        let order_matters =
            launch.recipe.as_ref().is_some_and(|recipe| recipe.order_matters(&launch.kernel));
        let mut value = Value { by: Some(by), order_matters, ..Value::default() };
        let escaped: Vec<_> =
            escaped.into_iter().map(|root| Span { root, bytes: 0..u64::MAX }).collect();
        let spans: Vec<_> = launch.uses.iter().map(|used| Span::of(&used.object, None)).collect();
        for write in spans.iter().chain(&escaped).flat_map(|span| self.overlapping(span)) {
            value.taint_with(&write.value);
        }
        for span in escaped.into_iter().filter(|span| spans.iter().all(|own| own.root != span.root))
        {
            self.add(span, false, value.clone());
        }
        for (Use { object, writes, pointee, read_only, .. }, span) in launch.uses.iter().zip(spans)
        {
            if !writes {
                self.touch(&span);
                self.doubtful.extend((!read_only).then(|| (span.root, value.by.clone())));
                continue;
            }
            let element = pointee.map(|(element, _)| element);
            let is_whole = || {
                pointee.is_some_and(|(element, lanes)| {
                    items().saturating_mul((element.size * lanes) as u64)
                        >= span.bytes.end - span.bytes.start
                })
            };
            let retyped = match self.retyped(&span, element) {
                Retyped::Partly if is_whole() => Retyped::Overwritten,
                retyped => retyped,
            };
            let is_image = object.memory().is_some_and(|memory| memory.image.is_some());
            let pads = match &launch.recipe {
                _ if is_image => None,
                Some(recipe) => recipe.pads(*pointee),
                None => pointee.and_then(|(_, lanes)| (lanes == 3).then_some(true)),
            };
            // A kernel that takes a parameter which is not `const` may only read it.
            let earlier =
                || self.overlapping(&span).map(|it| &it.value).filter(|it| it.is_kernels());
            let (padded_at, may_be_packed) = match pads {
                Some(is_sure) => {
                    let had_data = earlier().any(|it| it.padded_at.is_none() || it.may_be_packed);
                    (Some(span.bytes.start), !is_sure || had_data)
                }
                None if is_whole() => (None, false),
                None => (earlier().find_map(|it| it.padded_at), true),
            };
            self.add(
                span,
                false,
                Value { element, retyped, padded_at, may_be_packed, ..value.clone() },
            );
        }
    }

    /// Whether kernels have written any of `span` as another type than `element`.
    fn retyped(&self, span: &Span, element: Option<Element>) -> Retyped {
        let by_kernels = self.overlapping(span).filter(|write| write.value.is_kernels());
        let each =
            by_kernels.map(
                |Write { value, .. }| {
                    if value.element == element { value.retyped } else { Retyped::Partly }
                },
            );
        each.max().unwrap_or_default()
    }

    fn overlapping<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = &'a Write> {
        self.writes
            .get(&span.root)
            .into_iter()
            .flatten()
            .rev()
            .filter(|write| overlap(&write.bytes, &span.bytes))
    }

    /// What the last kernel to reach any of it gave it, or failing that the last other command.
    fn value(&self, span: &Span) -> Value {
        let kernels = self.overlapping(span).find(|write| write.value.is_kernels());
        let Some(last) =
            kernels.or_else(|| self.overlapping(span).find(|write| write.value.by.is_some()))
        else {
            return Value {
                by: self.doubtful.get(&span.root).cloned().flatten(),
                ..Value::default()
            };
        };
        let mut value =
            Value { retyped: self.retyped(span, last.value.element), ..last.value.clone() };
        let is_all = last.bytes.start <= span.bytes.start && span.bytes.end <= last.bytes.end;
        value.padded_at = value.padded_at.filter(|_| is_all);
        self.overlapping(span).for_each(|write| value.taint_with(&write.value));
        value
    }

    /// What has happened so far to a span of `object`. `is_exact` says that the result is just those bytes.
    pub fn of(&self, object: &Object, span: &Span, is_exact: bool) -> History {
        let Value {
            by,
            mut element,
            mut retyped,
            mut padded_at,
            may_be_packed,
            order_matters,
            follows_contest,
        } = self.value(span);
        let image = object.memory().and_then(|memory| memory.image);
        if let Some((_, format)) = image {
            (retyped, padded_at) = (Retyped::No, None);
            element = Some(match format.data_type.into() {
                CL_FLOAT => Element::float(4),
                CL_HALF_FLOAT => Element::float(2),
                _ => Element { format: Format::Unsigned, size: 1 },
            });
        }
        let start = span.bytes.start;
        let gaps = match self.touched.get(&span.root) {
            _ if self.has_user_events => Vec::new(),
            Some(touched) => touched.gaps(span.bytes.clone()),
            None => vec![span.bytes.clone()],
        };
        let unwritten = match &gaps[..] {
            [all] if *all == span.bytes => vec![0..u64::MAX; 1],
            _ if is_exact && image.is_none() => {
                gaps.iter().map(|gap| gap.start - start..gap.end - start).collect()
            }
            _ => Vec::new(),
        };
        let vector = 4 * element.unwrap_or(Element::WORD).size as u64;
        let padded_from = padded_at.map(|at| start.wrapping_sub(at) % vector);
        let order_matters = order_matters || self.hazards.found;
        History {
            writer: by,
            element,
            retyped,
            padded_from: padded_from.filter(|_| !may_be_packed),
            maybe_padded_from: padded_from.filter(|_| may_be_packed),
            unwritten,
            order_matters,
            follows_contest,
        }
    }

    /// The result that a read or a map gives through parameter `index`, as things stand. Its key and its
    /// size come with the note that gives its bytes.
    pub fn subject(&self, call: &Call, index: usize) -> Subject {
        let found = call.object(index).zip(Span::of_argument(call, index));
        let history = found.map(|(object, (span, is_exact))| self.of(object, &span, is_exact));
        Subject {
            history: history.unwrap_or_default(),
            ..call.subject(call.object(index).map(|it| &**it))
        }
    }

    pub fn by_device(&self, span: &Span) -> bool {
        self.overlapping(span).any(|write| write.value.by.is_some())
    }

    pub fn by_doubtful(&self, span: &Span) -> bool {
        self.doubtful.contains_key(&span.root)
    }

    /// The parts that a command may have written.
    pub fn computed(&self, span: &Span) -> Vec<Range<u64>> {
        self.overlapping(span)
            .filter(|write| write.value.by.is_some())
            .map(|write| write.bytes.clone())
            .collect()
    }

    pub fn by_anyone(&self, span: &Span) -> bool {
        self.overlapping(span).next().is_some()
    }

    pub fn forget(&mut self, root: u64) {
        self.writes.remove(&root);
        self.doubtful.remove(&root);
        self.touched.remove(&root);
        self.hazards.forget(root);
    }
}

impl Call {
    /// A result that this call gives of `object`, with no history.
    pub fn subject(&self, object: Option<&Object>) -> Subject {
        let (call, name, key) = (self.index, self.signature.name.into(), Key::default());
        Subject {
            key,
            call,
            name,
            object: object.map(|object| object.name.to_string()),
            ..Subject::default()
        }
    }
}
