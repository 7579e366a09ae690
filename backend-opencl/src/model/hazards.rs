//! Finds out whether two commands that reach the same memory were free to run in either order.
//!
//! Commands are sorted into *chains*, in which each follows the one before. A *clock* counts how many
//! commands of each chain are known to be over.

use std::collections::HashMap;
use std::ops::Range;

use gputape_tape::Contents;

use super::{Call, Span};
use crate::api::geometry::{Arguments, overlap};
use crate::api::names::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
use crate::api::{Class, Op, Role};

/// With more commands than this free to run at once, some two are taken to clash.
const MAX_CHAINS: usize = 256;

type Clock = Vec<u64>;

#[derive(Default)]
pub(super) struct Hazards {
    /// Whether any two commands have clashed.
    pub found: bool,
    /// Nothing is followed until there is a second queue, or one that runs out of order.
    is_on: bool,
    has_queue: bool,
    /// The length of each chain.
    chains: Clock,
    /// What the program has waited for.
    host: Clock,
    /// By serial: what a queue's next command follows, all that is in a queue, and an event's command.
    next: HashMap<u64, Clock>,
    queued: HashMap<u64, Clock>,
    events: HashMap<u64, Clock>,
    /// By the serial of the object that owns the bytes.
    accesses: HashMap<u64, Vec<Access>>,
}

/// The reads, or the writes, of one chain.
struct Access {
    chain: usize,
    writes: bool,
    last: u64,
    bytes: Range<u64>,
}

fn join(into: &mut Clock, other: Option<&Clock>) {
    let other = other.map_or(&[][..], Vec::as_slice);
    into.resize(into.len().max(other.len()), 0);
    into.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl Hazards {
    /// Takes in a call. `reached` gives the memory that it uses, and whether it writes each.
    pub fn see(
        &mut self,
        call: &Call,
        contents: Contents,
        reached: impl FnOnce() -> Vec<(Span, bool)>,
    ) {
        let is_unordered =
            |properties: i64| properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
        for queue in call.created().iter().filter(|made| made.class == Class::Queue) {
            self.is_on |= std::mem::replace(&mut self.has_queue, true)
                || is_unordered(queue.queue_properties());
        }
        if !self.is_on || self.found {
            return;
        }
        let (name, op) = (call.signature.name, call.signature.op);
        let events = || call.all_objects().filter(|object| object.class == Class::Event);
        let queue = call
            .first(Class::Queue)
            .or_else(|| call.first(Class::CommandBuffer)?.owner(Class::Queue));
        if op == Op::Wait || op == Op::Poll && call.saw_completion(contents) {
            events().for_each(|event| join(&mut self.host, self.events.get(&event.serial)));
        } else if let Some(gone) =
            call.counted().filter(|it| op == Op::Release && it.references.get() == 1)
        {
            self.events.remove(&gone.serial);
        } else if let Some(queue) = queue.filter(|_| op == Op::Finish) {
            join(&mut self.host, self.queued.get(&queue.serial));
        } else if let Some(queue) = queue.filter(|_| name.starts_with("clEnqueue")) {
            let is_barrier = name.contains("Barrier") || name.contains("WaitForEvents");
            let follows_all = (is_barrier || name.contains("Marker")) && events().next().is_none();
            let mut clock = self.host.clone();
            join(
                &mut clock,
                if follows_all { &self.queued } else { &self.next }.get(&queue.serial),
            );
            events().for_each(|event| join(&mut clock, self.events.get(&event.serial)));
            self.add(&mut clock, reached());
            if is_barrier || !is_unordered(queue.queue_properties()) {
                self.next.insert(queue.serial, clock.clone());
            }
            join(self.queued.entry(queue.serial).or_default(), Some(&clock));
            if call.with_role(Role::Blocking) != 0 {
                join(&mut self.host, Some(&clock));
            }
            self.events.extend(call.created().iter().map(|event| (event.serial, clock.clone())));
        }
    }

    /// Puts a command at the end of a chain that it follows, or else starts one.
    fn add(&mut self, clock: &mut Clock, reached: Vec<(Span, bool)>) {
        clock.resize(self.chains.len(), 0);
        let chain =
            clock.iter().zip(&self.chains).position(|(seen, len)| seen == len).unwrap_or_else(
                || {
                    self.chains.push(0);
                    clock.push(0);
                    clock.len() - 1
                },
            );
        self.found |= chain == MAX_CHAINS;
        self.chains[chain] += 1;
        clock[chain] += 1;
        for (Span { root, mut bytes }, writes) in reached {
            let accesses = self.accesses.entry(root).or_default();
            accesses.retain(|access| {
                let is_over = self.host.get(access.chain).is_some_and(|&seen| seen >= access.last);
                let is_unordered = clock[access.chain] < access.last;
                self.found |=
                    is_unordered && (writes || access.writes) && overlap(&access.bytes, &bytes);
                !is_over
            });
            if let Some(own) =
                accesses.iter().position(|it| (it.chain, it.writes) == (chain, writes))
            {
                let earlier = accesses.swap_remove(own).bytes;
                bytes = bytes.start.min(earlier.start)..bytes.end.max(earlier.end);
            }
            accesses.push(Access { chain, writes, last: clock[chain], bytes });
        }
    }

    pub fn forget(&mut self, root: u64) {
        self.accesses.remove(&root);
    }
}
