//! Finds how far an input or an output really reaches.
//!
//! A tape shows only the bytes that changed, and an object has whole pages. So an array that ends in
//! zeros in every recorded frame would get too small a port.

use std::collections::HashSet;

use gputape_core::content::Hash;
use gputape_engine::Stop;

use super::Region;
use super::recording::Frames;
use super::transfers::{Site, Step};

/// As a float or as a half, it is a number near 1.
const STRANGE: u8 = 0x3f;

impl Frames {
    /// Runs the recording until it has met each role that has a size, and then goes back to its start.
    pub(super) fn probe(&mut self) -> Result<(), Stop> {
        let steps = self.transfers.steps.clone();
        let moved = steps.iter().filter_map(|step| match step {
            Step::Upload(site) | Step::Download(site) => Some(*site),
            Step::Launch(_) => None,
        });
        let is_open = |site: &Site| {
            self.history.operand(*site).buffer.image.is_none()
                && self.transfers.sizes.contains_key(&self.history.role(*site))
        };
        let mut roles = HashSet::new();
        let sites = Vec::from_iter(
            moved.filter(is_open).filter(|&site| roles.insert(self.history.role(site))),
        );
        for (index, step) in steps.into_iter().enumerate() {
            let Step::Launch(launch) = step else { continue };
            for &site in sites.iter().filter(|site| site.0 == launch) {
                self.advance(index)?;
                let size = self.reach_of(site)?;
                self.transfers.sizes.insert(self.history.role(site), size);
            }
        }
        self.rewind();
        Ok(())
    }

    fn reach_of(&mut self, site: Site) -> Result<u64, Stop> {
        let (known, rest) =
            (self.transfers.region(&self.history, site).len, self.history.rest(site));
        let buffer = self.history.operand(site).buffer;
        let from = |len: u64| Region { start: rest.start + len, len: rest.len - len, ..rest };
        if buffer.is_written {
            let last = self.try_with(site, from(known), |frames| {
                frames.bytes(from(known)).iter().rposition(|&byte| byte != STRANGE)
            })?;
            return Ok(
                (known + last.map_or(0, |last| last as u64 + 1)).next_multiple_of(buffer.unit)
            );
        }
        let written = self.written_by(site.0);
        let mut results = |len| {
            self.try_with(site, from(len), |frames| {
                Vec::from_iter(written.iter().map(|&it| Hash::of(frames.bytes(it))))
            })
        };
        let right = results(rest.len)?;
        // The size is the least from which on the bytes do not matter.
        let (mut low, mut high) = (known / buffer.unit, rest.len / buffer.unit);
        if results(known)? == right {
            return Ok(known);
        }
        while low + 1 < high {
            let middle = low.midpoint(high);
            *if results(middle * buffer.unit)? == right { &mut high } else { &mut low } = middle;
        }
        Ok(high * buffer.unit)
    }

    fn written_by(&self, launch: usize) -> Vec<Region> {
        let sites =
            (0..self.history.launches[launch].operands.len()).map(|operand| (launch, operand));
        let written = sites.filter(|&site| self.history.operand(site).buffer.is_written);
        written.map(|site| self.history.rest(site)).collect()
    }

    /// Makes a site's launch with strange bytes in a region, and then puts all memory back.
    fn try_with<R>(
        &mut self,
        site: Site,
        strange: Region,
        look: impl FnOnce(&mut Frames) -> R,
    ) -> Result<R, Stop> {
        let regions = self.written_by(site.0).into_iter().chain([strange]);
        let before = Vec::from_iter(regions.map(|region| (region, self.bytes(region).to_vec())));
        self.bytes(strange).fill(STRANGE);
        self.launch(site.0)?;
        let seen = look(self);
        before.iter().for_each(|(region, bytes)| self.bytes(*region).copy_from_slice(bytes));
        Ok(seen)
    }
}
