//! Walks a batch as the command streamer would, for generations 7 to 12.

mod commands;
mod fields;

use std::collections::HashSet;

use gputape_ioctl::host::Decoded;
use gputape_tape::Shown;
use zerocopy::IntoBytes;

use crate::gpu::Generation;
use crate::uapi::plain_address;

/// `MI_BATCH_BUFFER_END`.
pub const END: u32 = 0x0500_0000;
const START: u16 = 0x1880;
const SECOND_LEVEL: u32 = 1 << 22;
const PREDICATED: u32 = 1 << 15;

/// The hardware has three levels at most.
const MAX_DEPTH: usize = 3;
/// A walk ends after this many dwords, however its batches call each other.
const MAX_DWORDS: usize = 16 << 20;

/// Fills a buffer from a GPU address, and says whether there is memory there.
pub type Read<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

pub struct Walk<'a> {
    pub generation: Generation,
    pub is_video: bool,
    pub read: Read<'a>,
}

impl Walk<'_> {
    pub fn run(&self, start: u64, out: &mut dyn FnMut(Decoded)) {
        self.level(start, 0, &mut { MAX_DWORDS }, out);
    }

    /// Returns whether it came to the batch's end.
    fn level(
        &self,
        start: u64,
        depth: usize,
        budget: &mut usize,
        out: &mut dyn FnMut(Decoded),
    ) -> bool {
        let mut address = plain_address(start);
        let (mut dwords, mut jumps) = (Vec::new(), HashSet::new());
        loop {
            let mut line = Decoded { depth, address, ..Decoded::default() };
            let fetched = self.fetch(&mut line, &mut dwords, budget);
            let header = dwords.first().copied().unwrap_or(0);
            let target = fields::address(&dwords, 1, self.generation);
            let target = target.filter(|_| commands::opcode(header) == START);
            let is_call = self.generation.0 >= 75 && header & SECOND_LEVEL != 0;
            // Whether a predicated jump is taken is not known, so the walk goes on after it.
            let is_jump = !is_call && header & PREDICATED == 0;
            let problem = match target {
                _ if fetched.is_err() => fetched.err(),
                Some(_) if is_jump && !jumps.insert(address) => Some("the batch loops from here"),
                Some(_) if is_call && depth + 1 == MAX_DEPTH => {
                    Some("batches are nested too deeply")
                }
                _ => None,
            };
            line.problem = problem.map(Into::into).or(line.problem);
            out(line);
            if problem.is_some() || commands::opcode(header) == commands::opcode(END) {
                return problem.is_none();
            }
            address = plain_address(address + 4 * dwords.len() as u64);
            match target {
                Some(target) if is_jump => address = target,
                Some(target)
                    if is_call && !self.level(target, depth + 1, budget, out) && *budget == 0 =>
                {
                    return false;
                }
                _ => {}
            }
        }
    }

    /// Reads and names the command at the line's address.
    fn fetch(
        &self,
        line: &mut Decoded,
        dwords: &mut Vec<u32>,
        budget: &mut usize,
    ) -> Result<(), &'static str> {
        let mut header = 0u32;
        line.name = "?".into();
        dwords.clear();
        if !(self.read)(line.address, header.as_mut_bytes()) {
            return Err("no object of the submission is at this address");
        }
        let name = commands::name(header, self.generation, self.is_video);
        match name {
            Some(name) => line.name = name.into(),
            None => {
                line.fields.push(("header".into(), Shown::symbol(format!("{header:#010x}"))));
                line.problem = Some("an unknown command".into());
            }
        }
        let length = commands::length(header, self.is_video).ok_or("this is no command")?;
        *budget = budget.saturating_sub(length);
        if *budget == 0 {
            return Err("the batch is too long to show more of");
        }
        dwords.resize(length, header);
        if length > 1 && !(self.read)(line.address, dwords.as_mut_bytes()) {
            return Err("the command runs past the end of its object");
        }
        let fields = fields::of(name.unwrap_or_default(), dwords, self.generation);
        line.fields.extend(fields.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of a batch at address 0.
    fn lines(generation: u8, memory: &[u32]) -> Vec<String> {
        let read = |address: u64, out: &mut [u8]| {
            let found =
                memory.as_bytes().get(address as usize..).and_then(|it| it.get(..out.len()));
            found.map(|found| out.copy_from_slice(found)).is_some()
        };
        let mut lines = Vec::new();
        let walk = Walk { generation: Generation(generation), is_video: false, read: &read };
        walk.run(0, &mut |Decoded { depth, address, name, fields, problem }| {
            let problem = problem.map_or(String::new(), |problem| format!(" {problem}"));
            lines.push(format!("{depth} {address} {name} {}{problem}", Shown::Struct(fields)));
        });
        lines
    }

    #[test]
    fn an_address_is_as_wide_as_the_generation_has_it() {
        let store = [0x1000_0002, 0x10, 0x20, 7, END];
        assert_eq!(lines(75, &store)[0], "0 0 MI_STORE_DATA_IMM {address=0x20, data=[0x7]}");
        assert_eq!(
            lines(90, &store)[0],
            "0 0 MI_STORE_DATA_IMM {address=0x2000000010, data=[0x7]}"
        );
    }

    #[test]
    fn a_compute_walker_shows_its_grid() {
        let mut walker = [0; 40];
        (walker[0], walker[4], walker[6], walker[39]) = (0x7208_0025, 1 << 30, 1 << 10 | 15, END);
        walker[7..10].copy_from_slice(&[4, 5, 6]);
        let line = &lines(125, &walker)[0];
        let expected = "COMPUTE_WALKER {groups=[4, 5, 6], first_group=[0, 0, 0], local_size=[16, 2, 1], simd=SIMD16";
        assert!(line.contains(expected), "{line}");
    }

    #[test]
    fn a_bad_batch_ends_with_its_cause() {
        for (memory, cause) in [
            (&[0, 0x1880_0101, 0, 0][..], "loops"),
            (&[0x18c0_0101, 0, 0, END], "nested too deeply"),
            (&[0x1880_0101, 0x1000, 0], "no object"),
            (&[0x7a00_0004, 0], "past the end"),
            (&[0xffff_ffff], "no command"),
            (&[0x79ff_0000, 0, END], "unknown command"),
        ] {
            let lines = lines(90, memory);
            assert!(lines.len() < 10 && lines.iter().any(|line| line.contains(cause)), "{lines:?}");
        }
    }
}
