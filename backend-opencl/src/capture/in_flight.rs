//! The commands whose completion matters, kept so that no call has to look at them all.

use alloc::sync::Arc;
use alloc::vec::Vec;

use gputape_runtime::map::Map;

use super::pending::Pending;
use crate::api::geometry::Region;

/// A command's queue if that runs commands in order, or else 0, and its ticket.
pub(super) type Place = (u64, u64);

pub(super) struct InFlight {
    pub commands: Map<Place, Arc<Pending>>,
    /// The reads that no later read covers, by the power of two that their span fits in, their start
    /// and their ticket.
    reads: Map<(u32, u64, u64), Arc<Pending>>,
}

fn key(command: &Pending) -> Option<(u32, u64, u64)> {
    let span = command.read?.span();
    Some((u64::BITS - (span.end - span.start).leading_zeros(), span.start, command.ticket))
}

impl InFlight {
    pub const EMPTY: InFlight = InFlight { commands: Map::new(), reads: Map::new() };

    pub fn add(&mut self, command: Arc<Pending>) {
        self.reads.extend(key(&command).map(|key| (key, command.clone())));
        self.commands.insert(command.place(), command);
    }

    pub fn remove(&mut self, command: &Pending) -> Option<Arc<Pending>> {
        self.forget_read(command);
        self.commands.remove(&command.place())
    }

    /// A later read stands for this one from here on.
    pub fn forget_read(&mut self, command: &Pending) {
        key(command).and_then(|key| self.reads.remove(&key));
    }

    /// The first command at `place` or after it.
    pub fn from(&self, place: Place) -> Option<Arc<Pending>> {
        self.commands.range(place..).next().map(|(_, command)| command.clone())
    }

    pub fn get(&self, ticket: u64) -> Option<Arc<Pending>> {
        let mut queue = 0;
        loop {
            queue = self.from((queue, 0))?.place().0;
            if let Some(command) = self.commands.get(&(queue, ticket)) {
                return Some(command.clone());
            }
            queue += 1;
        }
    }

    pub fn is_waiting(&self, ticket: u64) -> bool {
        self.get(ticket).is_some_and(|command| command.is_waiting())
    }

    /// The unfinished reads into any part of `region`, oldest first.
    pub fn reads_into(&self, region: &Region) -> Vec<Arc<Pending>> {
        let (span, mut found, mut least) = (region.span(), Map::new(), 0);
        while let Some((&(power, ..), _)) = self.reads.range((least, 0, 0)..).next() {
            let near = (power, span.start.saturating_sub(1 << power), 0)..(power, span.end, 0);
            for (_, command) in self.reads.range(near) {
                if command.is_waiting() && command.read.is_some_and(|read| read.overlaps(region)) {
                    found.insert((0, command.ticket), command.clone());
                }
            }
            least = power + 1;
        }
        found.values().cloned().collect()
    }
}
