//! Walks buffers of packets, and keeps the walk finite whatever they hold.

use std::collections::{HashMap, HashSet};

use gputape_ioctl::host::Decoded;
use gputape_tape::Shown;

use super::header::{Action, Header};
use super::state::State;
use super::{Generation, Memory, Registers, hex, names};

const DEEPEST: usize = 16;
/// The most words that one submission may have read for it.
const BUDGET: usize = 1 << 23;
/// The longest payload that is shown beside its opcode.
const SHORT: usize = 8;

pub(super) type Fields = Vec<(std::borrow::Cow<'static, str>, Shown)>;

/// Decodes the command buffers of one submission.
pub struct Decoder<'a> {
    pub(super) generation: Generation,
    pub(super) registers: &'a Registers,
    pub(super) state: State,
    memory: &'a mut Memory<'a>,
    out: &'a mut dyn FnMut(Decoded),
    depth: usize,
    /// That of the packet that is being decoded.
    address: u64,
    /// The buffers that lead to the current packet, and the links of their chains so far.
    path: HashSet<u64>,
    /// The render passes in which each buffer has been decoded.
    seen: HashMap<Span, u32>,
    budget: usize,
}

/// A run of words in GPU memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub address: u64,
    pub words: u32,
}

impl<'a> Decoder<'a> {
    pub fn new(
        generation: Generation,
        registers: &'a Registers,
        memory: &'a mut Memory<'a>,
        out: &'a mut dyn FnMut(Decoded),
    ) -> Self {
        let (state, depth, address, path, seen) = Default::default();
        Decoder {
            generation,
            registers,
            state,
            memory,
            out,
            depth,
            address,
            path,
            seen,
            budget: BUDGET,
        }
    }

    /// Decodes a buffer that was given to the driver.
    pub fn command_buffer(&mut self, address: u64, words: u32) {
        self.address = address;
        self.emit("command buffer", vec![("dwords".into(), Shown::Unsigned(words.into()))], None);
        self.indented(|decoder| decoder.buffer(Span { address, words }));
    }

    /// Shows the state that no draw or launch used.
    pub fn finish(mut self) {
        self.indented(Self::unused_state);
    }

    fn emit(&mut self, name: impl Into<String>, fields: Fields, problem: Option<String>) {
        let (depth, address, name) = (self.depth, self.address, name.into());
        (self.out)(Decoded { depth, address, name, fields, problem });
    }

    /// Says more about the packet above.
    pub(super) fn detail(&mut self, text: String) {
        self.emit(text, Vec::new(), None);
    }

    pub(super) fn problem(&mut self, text: String) {
        self.emit("", Vec::new(), Some(text));
    }

    pub(super) fn indented<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub(super) fn is_spent(&self) -> bool {
        self.budget == 0
    }

    /// Reads as much of a span as there is, and marks the rest as missing.
    pub(super) fn read(&mut self, span: Span) -> Vec<u32> {
        let Span { address, words } = span;
        if self.is_spent() {
            return Vec::new();
        }
        let wanted = self.budget.min(words as usize);
        let bytes = (self.memory)(address, wanted * 4);
        let found: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        self.budget = self.budget.saturating_sub(found.len().max(16));
        if self.is_spent() {
            self.problem(format!("too long: nothing is followed after {BUDGET} dwords"));
        } else if found.is_empty() && words != 0 {
            self.problem(format!("missing buffer: no contents at {address:#x}"));
        } else if found.len() < wanted {
            let found = found.len();
            self.problem(format!("missing buffer: only {found} of {words} dwords at {address:#x}"));
        }
        found
    }

    /// Follows a call. A tiled frame calls the same buffers for each tile, so a buffer is decoded
    /// once for each kind of pass, unless it launches something.
    pub(super) fn call(&mut self, span: Span) {
        let (passes, launches) = (self.state.passes(), self.state.launches);
        if self.seen.get(&span).is_some_and(|seen| seen & passes == passes) {
            return self.detail("as decoded above".into());
        }
        self.buffer(span);
        if self.state.launches == launches {
            *self.seen.entry(span).or_default() |= passes;
        }
    }

    pub(super) fn buffer(&mut self, first: Span) {
        if self.depth > 2 * DEEPEST {
            return self.problem("too deep: buffers are nested past any GPU's limit".into());
        }
        let (caller, mut links) = (self.address, Vec::new());
        let mut next = Some(first);
        while let Some(span) = next.take().filter(|span| span.words != 0) {
            if !self.path.insert(span.address) {
                self.problem(format!("loop: {:#x} leads back to itself", span.address));
                break;
            }
            links.push(span.address);
            let words = self.read(span);
            next = self.packets(span.address, &words);
        }
        self.address = caller;
        for address in links {
            self.path.remove(&address);
        }
    }

    /// Returns the buffer that this one chains to.
    fn packets(&mut self, start: u64, words: &[u32]) -> Option<Span> {
        let generation = self.generation;
        let packet_at = |at: usize| {
            let header = Header::parse(words[at], generation)?;
            let payload = words.get(at + 1..at + 1 + header.count);
            Ok((header.action, payload.ok_or("truncated by the end of its buffer")?))
        };
        let (mut at, mut chained) = (0, None);
        while at < words.len() {
            self.address = start.wrapping_add(at as u64 * 4);
            match packet_at(at) {
                Ok((action, payload)) => {
                    chained = self.packet(action, payload).or(chained);
                    at += 1 + payload.len();
                }
                Err::<_, &str>(why) => {
                    let good = (at + 1..words.len()).find(|&at| packet_at(at).is_ok());
                    let (word, skipped) = (words[at], good.unwrap_or(words.len()) - at);
                    self.problem(format!("bad packet {word:08x}: {why}; {skipped} dwords skipped"));
                    at += skipped;
                }
            }
        }
        chained
    }

    fn packet(&mut self, action: Action, payload: &[u32]) -> Option<Span> {
        match action {
            Action::Filler => self.emit("filler (type 2)", Vec::new(), None),
            Action::Write { .. } if payload.is_empty() => self.emit("write", Vec::new(), None),
            Action::Write { first, repeats } => {
                for (index, &value) in (0..).zip(payload) {
                    let name = if index == 0 { "write" } else { "  and" };
                    self.assign(name, if repeats { first } else { first + index }, value);
                }
            }
            Action::Opcode(opcode) => return self.opcode(opcode, payload),
        }
        None
    }

    fn opcode(&mut self, opcode: u32, payload: &[u32]) -> Option<Span> {
        let name = names::find(names::OPCODES, self.generation, opcode);
        let name = name.map_or_else(|| format!("UNKNOWN_{opcode:02X}"), String::from);
        self.before(&name);
        let mut rows = payload.chunks(SHORT).map(hex);
        let mut fields = vec![
            ("opcode".into(), Shown::symbol(format!("{opcode:#04x}"))),
            ("dwords".into(), Shown::Unsigned(payload.len() as u64 + 1)),
        ];
        fields.extend(rows.next().map(|row| ("payload".into(), Shown::symbol(row))));
        self.emit(&name, fields, None);
        self.indented(|decoder| {
            // A state load shows its own words.
            if !name.starts_with("CP_LOAD_STATE") {
                rows.for_each(|row| decoder.detail(row));
            }
            decoder.explain(&name, payload)
        })
    }

    pub(super) fn assign(&mut self, name: &str, offset: u32, value: u32) {
        self.state.write(self.generation, offset, value);
        self.emit(name, self.registers.assignment(self.generation, offset, value), None);
    }
}
