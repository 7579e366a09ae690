//! Walks buffers of packets, and keeps the walk finite whatever they hold.

use std::collections::{HashMap, HashSet};

use super::header::{Action, Header};
use super::state::State;
use super::{Generation, Kind, Line, Memory, Registers, hex, names};

const DEEPEST: usize = 16;
/// The most words that one submission may have read for it.
const BUDGET: usize = 1 << 23;
/// The longest payload that is shown beside its opcode.
const SHORT: usize = 8;

/// Decodes the command buffers of one submission.
pub struct Decoder<'a> {
    pub(super) generation: Generation,
    pub(super) registers: &'a Registers,
    pub(super) state: State,
    memory: &'a mut Memory<'a>,
    out: &'a mut dyn FnMut(Line),
    depth: usize,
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
        out: &'a mut dyn FnMut(Line),
    ) -> Self {
        let (state, path, seen) = Default::default();
        Decoder { generation, registers, state, memory, out, depth: 0, path, seen, budget: BUDGET }
    }

    /// Decodes a buffer that was given to the driver.
    pub fn command_buffer(&mut self, address: u64, words: u32) {
        self.detail(format!("command buffer {address:#x}, {words} dwords"));
        self.buffer(Span { address, words });
    }

    /// Shows the state that no draw or launch used.
    pub fn finish(mut self) {
        self.unused_state();
    }

    fn emit(&mut self, kind: Kind, text: String) {
        (self.out)(Line { depth: self.depth, kind, text });
    }

    pub(super) fn detail(&mut self, text: String) {
        self.emit(Kind::Detail, text);
    }

    pub(super) fn problem(&mut self, text: String) {
        self.emit(Kind::Problem, text);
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
        let mut links = Vec::new();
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
            let address = start.wrapping_add(at as u64 * 4);
            match packet_at(at) {
                Ok((action, payload)) => {
                    chained = self.packet(address, action, payload).or(chained);
                    at += 1 + payload.len();
                }
                Err::<_, &str>(why) => {
                    let good = (at + 1..words.len()).find(|&at| packet_at(at).is_ok());
                    let (word, skipped) = (words[at], good.unwrap_or(words.len()) - at);
                    self.problem(format!(
                        "bad packet {word:08x} at {address:#x}: {why}; {skipped} dwords skipped"
                    ));
                    at += skipped;
                }
            }
        }
        chained
    }

    fn packet(&mut self, address: u64, action: Action, payload: &[u32]) -> Option<Span> {
        let kind = Kind::Packet(address);
        match action {
            Action::Filler => self.emit(kind, "filler (type 2)".into()),
            Action::Write { first, repeats } => {
                let text = match payload.first() {
                    Some(&value) => self.assign(first, value),
                    None => self.registers.name(self.generation, first),
                };
                self.emit(kind, format!("write {text}"));
                for (index, &value) in (0..).zip(payload).skip(1) {
                    let text = self.assign(if repeats { first } else { first + index }, value);
                    self.detail(format!("      {text}"));
                }
            }
            Action::Opcode(opcode) => {
                let name = names::find(names::OPCODES, self.generation, opcode);
                self.before(name.unwrap_or_default());
                let mut text = name.map_or_else(|| format!("UNKNOWN_{opcode:02X}"), String::from);
                if !payload.is_empty() {
                    text += &format!("  {}", hex(&payload[..payload.len().min(SHORT)]));
                }
                self.emit(kind, text);
                return self.indented(|decoder| {
                    let name = name.unwrap_or_default();
                    if !name.starts_with("CP_LOAD_STATE") {
                        payload.chunks(SHORT).skip(1).for_each(|row| decoder.detail(hex(row)));
                    }
                    decoder.explain(name, payload)
                });
            }
        }
        None
    }

    pub(super) fn assign(&mut self, offset: u32, value: u32) -> String {
        self.state.write(self.generation, offset, value);
        self.registers.assignment(self.generation, offset, value)
    }
}
