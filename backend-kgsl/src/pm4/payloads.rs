//! What the payloads of opcodes mean, and where they lead.

use super::walk::{Decoder, Span};
use super::{bits, join, names};

impl Decoder<'_> {
    /// Returns the buffer that the packet chains to.
    pub(super) fn explain(&mut self, name: &str, payload: &[u32]) -> Option<Span> {
        let mut chained = None;
        let understood = match name {
            "CP_INDIRECT_BUFFER" | "CP_INDIRECT_BUFFER_PFD" => {
                self.indirect(payload).map(|span| self.call(span))
            }
            "CP_COND_INDIRECT_BUFFER_PFE" | "CP_COND_INDIRECT_BUFFER_PFD" => {
                let last = payload.len().saturating_sub(2 + usize::from(self.generation.is_wide()));
                self.indirect(&payload[last..]).map(|span| self.call(span))
            }
            "CP_INDIRECT_BUFFER_CHAIN" => self.indirect(payload).map(|span| chained = Some(span)),
            "CP_SET_DRAW_STATE" => self.set_draw_state(payload),
            "CP_EVENT_WRITE" | "CP_EVENT_WRITE7" => self.event(payload),
            "CP_MEM_WRITE" => self.address(payload).map(|(address, data)| {
                self.detail(format!("stores {} dwords at {address:#x}", data.len()));
            }),
            "CP_EXEC_CS" => payload.get(1..4).map(|groups| self.launch(Some(groups))),
            "CP_EXEC_CS_INDIRECT" => {
                payload.get(1..).and_then(|rest| self.address(rest)).map(|(address, _)| {
                    let groups = self.read(Span { address, words: 3 });
                    self.launch(groups.get(..3));
                })
            }
            _ if name.starts_with("CP_LOAD_STATE") => self.load_state(payload),
            _ => {
                self.explain_if_known(name, payload);
                Some(())
            }
        };
        if understood.is_none() {
            self.problem("bad packet: its payload is too short".into());
        }
        chained
    }

    /// Opcodes that have several forms, or whose form is only partly known.
    fn explain_if_known(&mut self, name: &str, payload: &[u32]) {
        match (name, payload) {
            ("CP_RUN_OPENCL", _) => self.launch(None),
            ("CP_SET_MARKER", &[mode, ..]) => self.state.mark(mode),
            ("CP_SET_RENDER_MODE", &[_, _, _, _, _, words, low, high])
            | ("CP_COMPUTE_CHECKPOINT", &[_, _, _, _, _, low, high, words])
            | ("CP_COMPUTE_CHECKPOINT", &[_, _, _, _, words, low, high]) => {
                self.table("preemption buffer", join(low, high), words, 1);
            }
            ("CP_SET_AMBLE", &[low, high, words]) => {
                self.table("preemption buffer", join(low, high), bits(words, 0, 19), 1);
            }
            ("CP_START_BIN", &[count, low, high, words, ..]) => {
                self.table("bin prefix", join(low, high), words, count);
            }
            ("CP_FIXED_STRIDE_DRAW_TABLE", &[low, high, sizes, count, ..]) => {
                self.table("draw", join(low, high), sizes >> 20, count);
            }
            ("CP_CONTEXT_REG_BUNCH", pairs) | ("CP_CONTEXT_REG_BUNCH2", [_, _, pairs @ ..]) => {
                self.writes(pairs.as_chunks().0.iter().map(|&[offset, value]| (offset, value)));
            }
            ("CP_REG_WRITE", &[_, offset, value]) => self.writes([(offset, value)]),
            ("CP_WIDE_REG_WRITE", [first, values @ ..]) => {
                self.writes((first & 0xffff..).zip(values.iter().copied()));
            }
            ("CP_SET_CONSTANT", [target, values @ ..]) => match target >> 16 & 0xf {
                0 => self.constants((target & 0xffff) / 4, values),
                4 => self.writes((0x2000 + (target & 0xffff)..).zip(values.iter().copied())),
                _ => {}
            },
            ("CP_MEMCPY", &[words, from_low, from_high, low, high]) => {
                let (from, to) = (join(from_low, from_high), join(low, high));
                self.detail(format!("copies {words} dwords from {from:#x} to {to:#x}"));
            }
            ("CP_REG_TO_MEM", [source, rest @ ..]) => {
                if let Some((address, _)) = self.address(rest) {
                    let register = self.registers.name(self.generation, bits(*source, 0, 17));
                    self.detail(format!("stores {register} at {address:#x}"));
                }
            }
            ("CP_WAIT_REG_MEM", &[how, low, high, reference, mask, _]) if bits(how, 4, 5) == 1 => {
                let relation = ["any", "<", "<=", "==", "!=", ">=", ">", "?"][how as usize & 7];
                let address = join(low, high);
                self.detail(format!("until [{address:#x}] & {mask:#x} {relation} {reference:#x}"));
            }
            _ => {}
        }
    }

    /// Splits off an address, which is one word or two.
    pub(super) fn address<'w>(&self, words: &'w [u32]) -> Option<(u64, &'w [u32])> {
        match (self.generation.is_wide(), words) {
            (true, [low, high, rest @ ..]) => Some((join(*low, *high), rest)),
            (false, [low, rest @ ..]) => Some((join(*low, 0), rest)),
            _ => None,
        }
    }

    fn indirect(&mut self, payload: &[u32]) -> Option<Span> {
        let (address, rest) = self.address(payload)?;
        let words = bits(*rest.first()?, 0, 19);
        self.detail(format!("indirect buffer {address:#x}, {words} dwords"));
        Some(Span { address, words })
    }

    /// Buffers of equal length that lie one after another.
    fn table(&mut self, what: &str, mut address: u64, words: u32, count: u32) {
        for _ in 0..count.min(1 << 16) {
            if words == 0 || self.is_spent() {
                break;
            }
            self.detail(format!("{what} {address:#x}, {words} dwords"));
            self.buffer(Span { address, words });
            address = address.wrapping_add(u64::from(words) * 4);
        }
    }

    fn writes(&mut self, writes: impl IntoIterator<Item = (u32, u32)>) {
        for (offset, value) in writes {
            self.assign("sets", offset, value);
        }
    }

    fn event(&mut self, payload: &[u32]) -> Option<()> {
        let (event, rest) = payload.split_first()?;
        let name = names::find(names::EVENTS, self.generation, event & 0xff);
        let mut text = name.map_or_else(|| format!("event {}", event & 0xff), String::from);
        if let Some((address, [value, ..])) = self.address(rest) {
            text += &format!(", stores {value:#x} at {address:#x}");
        }
        self.detail(text);
        Some(())
    }
}
