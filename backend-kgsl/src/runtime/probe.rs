//! Finds how far an input or an output really reaches.
//!
//! A tape shows only the bytes that changed, and an object has whole pages. So an array that ends in
//! zeros in every recorded frame would get too small a port.

use std::collections::HashSet;

use gputape_core::content::Hash;
use gputape_engine::Stop;

use super::Region;
use super::history::Print;
use super::recording::Frames;
use super::transfers::{Site, Step};

/// As a float or as a half, it is a number near 1.
const ORDINARY: u8 = 0x3f;
/// No one number shows in every result. A maximum needs a large one, a minimum a negative one, and a test
/// for equality may need a zero. The last is a NaN, which gets through a product with zero.
const FILLERS: [u8; 5] = [ORDINARY, 0x7b, 0xfb, 0, 0xff];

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
        let (mut known, rest) =
            (self.transfers.region(&self.history, site).len, self.history.rest(site));
        let buffer = self.history.operand(site).buffer;
        if buffer.is_written {
            let tail = rest.after(known);
            let last = self.try_with(site, &[(tail, ORDINARY)], |frames| {
                frames.bytes(tail).iter().rposition(|&byte| byte != ORDINARY)
            })?;
            return Ok(
                (known + last.map_or(0, |last| last as u64 + 1)).next_multiple_of(buffer.unit)
            );
        }
        let written = self.written_by(site.0);
        // Zeros can hide one another, as in a product or under a mask, so it also tries with none left.
        for setting in [Vec::new(), self.paddings(site.0)] {
            let mut results = |len, filler| {
                let fills = [&setting[..], &[(rest.after(len), filler)]].concat();
                self.try_with(site, &fills, |frames| {
                    Vec::from_iter(written.iter().map(|&it| Hash::of(frames.bytes(it))))
                })
            };
            let right = results(rest.len, 0)?;
            for filler in FILLERS {
                if known >= rest.len || results(known, filler)? == right {
                    continue;
                }
                // The size is the least from which on the bytes do not matter.
                let (mut low, mut high) = (known / buffer.unit, rest.len / buffer.unit);
                while low + 1 < high {
                    let middle = low.midpoint(high);
                    let is_enough = results(middle * buffer.unit, filler)? == right;
                    *if is_enough { &mut high } else { &mut low } = middle;
                }
                known = known.max(high * buffer.unit);
            }
        }
        Ok(known)
    }

    /// Ordinary numbers for the zeros at the end of each of a launch's inputs.
    fn paddings(&mut self, launch: usize) -> Vec<(Region, u8)> {
        let mut fills = Vec::new();
        for site in (0..self.history.launches[launch].operands.len()).map(|it| (launch, it)) {
            let (buffer, rest) = (self.history.operand(site).buffer, self.history.rest(site));
            if !buffer.is_written && self.transfers.sizes.contains_key(&self.history.role(site)) {
                let len = Print::of(self.bytes(rest)).len.next_multiple_of(buffer.unit);
                fills.push((rest.after(len), ORDINARY));
            }
        }
        fills
    }

    fn written_by(&self, launch: usize) -> Vec<Region> {
        let sites =
            (0..self.history.launches[launch].operands.len()).map(|operand| (launch, operand));
        let written = sites.filter(|&site| self.history.operand(site).buffer.is_written);
        written.map(|site| self.history.rest(site)).collect()
    }

    /// Makes a site's launch with a byte all over each of some regions, and then puts all memory back.
    fn try_with<R>(
        &mut self,
        site: Site,
        fills: &[(Region, u8)],
        look: impl FnOnce(&mut Frames) -> R,
    ) -> Result<R, Stop> {
        let regions = self.written_by(site.0).into_iter().chain(fills.iter().map(|it| it.0));
        let before = Vec::from_iter(regions.map(|region| (region, self.bytes(region).to_vec())));
        fills.iter().for_each(|&(region, byte)| self.bytes(region).fill(byte));
        self.launch(site.0)?;
        let seen = look(self);
        before.iter().for_each(|(region, bytes)| self.bytes(*region).copy_from_slice(bytes));
        Ok(seen)
    }
}
