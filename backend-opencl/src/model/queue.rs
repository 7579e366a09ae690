//! Which kernels may still be running, so that a call that hangs can name them.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use gputape_tape::Contents;

use super::{Call, Detail, Object};
use crate::api::ask::words;
use crate::api::geometry::Arguments;
use crate::api::info::CL_QUEUE_PROPERTIES;
use crate::api::names::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_RECORDABLE_QCOM};
use crate::api::{Class, Op, Role};

/// A command waits for no more queues than this, as far as a message is concerned.
const MAX_UPSTREAM: usize = 16;

pub struct Queue {
    pub properties: i64,
    /// The number of commands so far.
    commands: Cell<u64>,
    /// Each kernel that the program does not know to be complete, with its first and last command.
    unfinished: RefCell<Vec<(Rc<str>, u64, u64)>>,
    /// What its commands have waited for on other queues.
    upstream: RefCell<Vec<Place>>,
}

/// A queue, and the number of a command in it.
#[derive(Clone)]
struct Place(Weak<Object>, u64);

/// A command's own place, then the latest command that it follows on each queue.
#[derive(Clone)]
pub struct Command(Vec<Place>);

fn queue_of(object: &Object) -> Option<&Queue> {
    if let Detail::Queue(queue) = &object.detail { Some(queue) } else { None }
}

impl Queue {
    pub(super) fn new(call: &Call, contents: Contents) -> Queue {
        let list: Vec<_> = words(&call.bytes("properties", contents)).collect();
        let listed =
            list.as_chunks().0.iter().find(|[key, _]| *key == u64::from(CL_QUEUE_PROPERTIES));
        let properties = listed.map_or(call.named("properties"), |[_, value]| *value) as i64;
        Queue {
            properties,
            commands: 0.into(),
            unfinished: Default::default(),
            upstream: Default::default(),
        }
    }
}

impl Object {
    /// A queue's `cl_command_queue_properties`.
    pub fn queue_properties(&self) -> i64 {
        queue_of(self).map_or(0, |queue| queue.properties)
    }

    /// Whether it is a queue whose launches join a recording, and do not run.
    pub fn is_recordable(&self) -> bool {
        self.queue_properties() & CL_QUEUE_RECORDABLE_QCOM != 0
    }
}

fn merge(into: &mut Vec<Place>, places: &[Place]) {
    for place in places {
        let room = into.len() < MAX_UPSTREAM;
        match into.iter_mut().find(|known| known.0.ptr_eq(&place.0)) {
            Some(known) => known.1 = known.1.max(place.1),
            None if room && place.0.strong_count() != 0 => into.push(place.clone()),
            None => {}
        }
    }
}

/// The commands of the events in a call's arguments.
fn events(call: &Call) -> impl Iterator<Item = &Command> {
    call.all_objects().filter_map(|object| {
        if let Detail::Event(command) = &object.detail { Some(command) } else { None }
    })
}

/// Gives a command, or a `clFinish`, its place in its queue.
pub(super) fn enqueue(call: &Call) -> Option<Command> {
    let is_command = call.signature.name.starts_with("clEnqueue") && !call.signature.is_deferred();
    if !is_command && call.signature.op != Op::Finish {
        return None;
    }
    let object = call
        .first(Class::Queue)
        .or_else(|| call.first(Class::CommandBuffer)?.owner(Class::Queue))?;
    let queue = queue_of(object)?;
    let number = queue.commands.get() + 1;
    queue.commands.set(number);
    let upstream = &mut *queue.upstream.borrow_mut();
    events(call).for_each(|event| merge(upstream, &event.0));
    let mut places = vec![Place(Rc::downgrade(object), number)];
    merge(&mut places, upstream);
    Some(Command(places))
}

/// Takes in a call that succeeded: it may add kernels, or show that some are complete.
pub(super) fn finish(call: &Call, contents: Contents) {
    let own = call.command.as_ref();
    if let Some((object, number)) =
        own.and_then(|command| Some((command.0[0].0.upgrade()?, command.0[0].1)))
        && let Some(mut unfinished) = queue_of(&object).map(|queue| queue.unfinished.borrow_mut())
    {
        for name in call.launches() {
            match unfinished.iter_mut().find(|entry| entry.0 == name) {
                Some(entry) => entry.2 = number,
                None => unfinished.push((name, number, number)),
            }
        }
    }
    let complete: Vec<&Command> = match call.signature.op {
        Op::Wait => events(call).collect(),
        Op::Poll if call.saw_completion(contents) => events(call).collect(),
        op => own
            .filter(|_| op == Op::Finish || call.with_role(Role::Blocking) != 0)
            .into_iter()
            .collect(),
    };
    for Place(object, number) in complete.iter().map(|command| &command.0[0]) {
        let Some(object) = object.upgrade() else { continue };
        let in_order = object.queue_properties() & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
            || call.signature.op == Op::Finish;
        let is_done = |&(_, first, last): &(_, u64, u64)| {
            if in_order { last <= *number } else { (first, last) == (*number, *number) }
        };
        if let Some(queue) = queue_of(&object) {
            queue.unfinished.borrow_mut().retain(|entry| !is_done(entry));
        }
    }
}

impl Call {
    /// The kernels that must end before this call can, oldest first.
    pub fn waits_for(&self) -> Vec<Rc<str>> {
        let mut places = Vec::new();
        self.command.iter().chain(events(self)).for_each(|command| merge(&mut places, &command.0));
        let mut names = self.launches();
        for Place(object, number) in places {
            let Some(object) = object.upgrade() else { continue };
            for (name, first, _) in
                queue_of(&object).map(|queue| queue.unfinished.borrow().clone()).unwrap_or_default()
            {
                if first <= number && !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        names
    }
}
