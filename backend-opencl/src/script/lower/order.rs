//! Finds an order in which the commands could have run.
//!
//! The order of the tape is one, but for commands that wait for a user event. Those are held back,
//! with whatever follows from them, until the program sets it.

use std::collections::{HashMap, HashSet};

use crate::api::names::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
use crate::api::{Class, Role};
use crate::model::{Call, Object};
use crate::script::Step;

/// An unset user event or a held command, by the index of the call that made it.
type Node = u64;

struct Held {
    node: Node,
    queue: u64,
    is_barrier: bool,
    /// Its wait list, through which a failure spreads, and what its queue puts before it.
    waits: Vec<Node>,
    behind: Vec<Node>,
    steps: Vec<Step>,
}

#[derive(Default)]
pub(super) struct Order {
    held: Vec<Held>,
    unfinished: HashSet<Node>,
    failed: HashSet<Node>,
    /// The last held command of each queue, by the queue's serial.
    tails: HashMap<u64, Node>,
}

impl Order {
    pub fn gate(&mut self, event: &Object) {
        self.unfinished.extend(event.made_by);
    }

    pub fn is_idle(&self) -> bool {
        self.held.is_empty()
    }

    /// Returns the steps if they can run now.
    pub fn enqueue(&mut self, call: &Call, steps: Vec<Step>) -> Vec<Step> {
        if self.unfinished.is_empty() && self.failed.is_empty() {
            return steps;
        }
        let listed =
            call.signature.find(Role::Waits).into_iter().flat_map(|index| call.objects(index));
        let waits: Vec<Node> = listed.filter_map(|event| event.made_by).collect();
        let queue = call.first(Class::Queue);
        let in_order = queue.is_none_or(|queue| {
            queue.queue_properties() & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
        });
        let (queue, name) = (queue.map_or(0, |queue| queue.serial), call.signature.name);
        let is_barrier = name.contains("Barrier") || name.contains("WaitForEvents");
        let follows_all = waits.is_empty() && (is_barrier || name.contains("Marker"));
        let behind = match in_order {
            true => Vec::from_iter(self.tails.get(&queue).copied()),
            false => {
                let earlier = self
                    .held
                    .iter()
                    .filter(|held| held.queue == queue && (follows_all || held.is_barrier));
                earlier.map(|held| held.node).collect()
            }
        };
        let mut held = Held { node: call.index, queue, is_barrier, waits, behind, steps };
        self.finish(&mut held).unwrap_or_else(|| {
            self.unfinished.insert(held.node);
            self.tails.insert(queue, held.node);
            self.held.push(held);
            Vec::new()
        })
    }

    /// A command's steps, unless it must still wait. One whose event failed has none.
    fn finish(&mut self, held: &mut Held) -> Option<Vec<Step>> {
        if held.waits.iter().chain(&held.behind).any(|node| self.unfinished.contains(node)) {
            return None;
        }
        self.unfinished.remove(&held.node);
        if held.waits.iter().any(|node| self.failed.contains(node)) {
            self.failed.insert(held.node);
            held.steps.clear();
        }
        Some(std::mem::take(&mut held.steps))
    }

    /// The program has set a user event. Returns the steps that can run now.
    pub fn open(&mut self, event: &Object, failed: bool) -> Vec<Step> {
        if let Some(node) = event.made_by {
            self.unfinished.remove(&node);
        }
        self.failed.extend(event.made_by.filter(|_| failed));
        let (mut ready, mut all) = (Vec::new(), std::mem::take(&mut self.held));
        all.retain_mut(|held| self.finish(held).map(|steps| ready.extend(steps)).is_none());
        self.held = all;
        ready
    }
}
