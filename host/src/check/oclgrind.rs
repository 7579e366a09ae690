//! Reads Oclgrind's reports from what it prints.

use std::ffi::OsString;

use gputape_engine::work::Step;
use gputape_tape::text;

use super::finding::{Fault, Kind, Line};

/// What turns all its checks on. Other drivers ignore these.
const SETTINGS: [(&str, &str); 3] = [
    ("OCLGRIND_DATA_RACES", "1"),
    ("OCLGRIND_UNINITIALIZED", "1"),
    ("OCLGRIND_MAX_ERRORS", "1000000"),
];

/// An address has the number of its buffer above this many bits.
const OFFSET_BITS: u32 = 48;

/// Those of its settings that the user has not made.
pub fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    let unset = SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    unset.map(|(name, value)| (name.into(), value.into()))
}

pub struct Complaint {
    pub title: String,
    lines: Vec<Line>,
    count: u64,
    /// Whether it names a kernel, as no compiler's warning does.
    is_real: bool,
}

/// The reports of one step. Those with the same words and lines count as one.
#[derive(Default)]
pub struct Complaints {
    found: Vec<Complaint>,
    open: Option<Complaint>,
    /// Whether it has stopped reporting.
    pub is_cut: bool,
}

impl Complaints {
    /// Takes in a line of standard error.
    pub fn see(&mut self, line: &[u8]) {
        let words = text::escape(
            line.trim_ascii()
                .iter()
                .map(|&it| if it == b'\t' { b' ' } else { it })
                .collect::<Vec<_>>(),
        );
        self.is_cut |= words.contains("suppressing further errors");
        if line.first().is_some_and(|it| !it.is_ascii_whitespace()) {
            let is_fatal = |it: &&mut Complaint| {
                it.title.starts_with("OCLGRIND FATAL") && it.title.ends_with(')')
            };
            match self.open.as_mut().filter(is_fatal) {
                Some(fatal) => fatal.title = format!("it cannot run this: {words}"),
                None => {
                    self.close();
                    let is_real = words.starts_with("OCLGRIND FATAL");
                    self.open =
                        Some(Complaint { title: words, lines: Vec::new(), count: 1, is_real });
                }
            }
        } else if let Some(open) = &mut self.open {
            let place = words.strip_prefix("At line ").and_then(|rest| {
                let (number, file) = (rest.split(' ').next()?, rest.split_once(" of ")?.1);
                Some((number.parse().ok()?, file.trim_end_matches(':').rsplit('/').next()?.into()))
            });
            open.is_real |= words.starts_with("Kernel:");
            match (place, open.lines.last_mut()) {
                (Some((line, file)), _) => {
                    open.lines.push(Line { file, line, text: String::new() })
                }
                (None, Some(last)) if last.text.is_empty() => last.text = words,
                _ => {}
            }
        }
    }

    fn close(&mut self) {
        let Some(new) = self.open.take().filter(|it| it.is_real) else { return };
        let is_like = |old: &&mut Complaint| old.lines == new.lines && old.gist() == new.gist();
        match self.found.iter_mut().find(is_like) {
            Some(old) => old.count += 1,
            None => self.found.push(new),
        }
    }

    pub fn take(&mut self) -> Vec<Complaint> {
        self.close();
        std::mem::take(&mut self.found)
    }
}

impl Complaint {
    /// Its title with no address or index.
    fn gist(&self) -> String {
        let words = self.title.split(" 0x").next().unwrap_or_default();
        words.replace(|it: char| it.is_ascii_digit(), "")
            + &self.address().map_or(0, |it| it >> OFFSET_BITS).to_string()
    }

    fn address(&self) -> Option<u64> {
        let (_, hex) = self.title.split_once("global memory address 0x")?;
        u64::from_str_radix(hex.split(|it: char| !it.is_ascii_hexdigit()).next()?, 16).ok()
    }

    pub fn kind(&self) -> Kind {
        match self.title.to_lowercase() {
            title if title.starts_with("it cannot run") => Kind::Failure,
            title if title.contains("data race") => Kind::Race,
            title if title.contains("uninitiali") => Kind::Uninitialised,
            title if title.contains("-only buffer") => Kind::Undefined,
            title
                if ["invalid read", "invalid write", "index ("]
                    .iter()
                    .any(|it| title.starts_with(it)) =>
            {
                Kind::Overflow
            }
            _ => Kind::Undefined,
        }
    }

    /// `addresses` has that of each operand's block.
    pub fn into_fault(self, index: usize, step: &Step, addresses: &[Option<u64>]) -> Fault {
        let places =
            step.operands.iter().zip(addresses).enumerate().filter_map(|(at, (operand, base))| {
                let offset =
                    self.address()?.wrapping_sub((*base)? + operand.span.start + operand.start)
                        as i64;
                let is_inside =
                    (0..(operand.span.end - operand.span.start) as i64).contains(&offset);
                let element = offset.div_euclid(operand.element.map_or(1, |it| it.size as i64));
                (offset.unsigned_abs() < 1 << (OFFSET_BITS - 1)).then_some((
                    !is_inside,
                    std::cmp::Reverse(operand.access),
                    at,
                    element,
                ))
            });
        let (operand, element) = places.min().map_or((usize::MAX, None), |it| (it.2, Some(it.3)));
        let reason = format!("Oclgrind reports: {}", self.title);
        let fault = Fault::new(self.kind(), (index, operand), reason);
        Fault { element, count: self.count, lines: self.lines, ..fault }
    }
}
