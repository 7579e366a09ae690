//! Reads the registers in one of Mesa's XML files.

use std::collections::HashMap;
use std::path::Path;

use roxmltree::{Document, Node};

use super::Generation;
use super::registers::Register;

/// A packet can name no register beyond this.
const OFFSETS: u32 = 1 << 19;
const DEEPEST: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", gputape_tape::text::cause(.0))]
    Io(#[from] std::io::Error),
    #[error("{}", gputape_tape::text::escape(.0.to_string()))]
    Xml(#[from] roxmltree::Error),
    #[error("it describes more registers than a GPU can have")]
    TooManyRegisters,
}

struct Reader<'a> {
    generation: Generation,
    bitsets: HashMap<&'a str, Node<'a, 'a>>,
    registers: HashMap<u32, Register>,
    /// Arrays within arrays multiply.
    steps_left: u32,
}

pub fn read(path: &Path, generation: Generation) -> Result<HashMap<u32, Register>, Error> {
    let text = std::fs::read_to_string(path)?;
    let document = Document::parse(&text)?;
    let tagged = |tag| document.descendants().filter(move |node| node.has_tag_name(tag));
    let bitsets = tagged("bitset").filter_map(|set| Some((set.attribute("name")?, set))).collect();
    let mut reader = Reader { generation, bitsets, registers: HashMap::new(), steps_left: OFFSETS };
    let own = format!("A{}XX", generation.0.min(6));
    for domain in tagged("domain") {
        if domain.attribute("name").is_some_and(|name| name == own || name == "AXXX") {
            reader.group(domain, 0, "", 0);
        }
    }
    match reader.steps_left {
        0 => Err(Error::TooManyRegisters),
        _ => Ok(reader.registers),
    }
}

fn number(node: Node<'_, '_>, name: &str) -> Option<u32> {
    let text = node.attribute(name)?.trim();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Names reach a terminal, so they keep only what an identifier can hold.
fn name(node: Node<'_, '_>) -> String {
    let letters = node.attribute("name").unwrap_or_default().chars();
    letters.filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(80).collect()
}

impl Reader<'_> {
    /// `variants` lists generations and ranges of them: `A6XX`, `A4XX-A5XX`, `A7XX-`.
    fn applies(&self, node: Node<'_, '_>) -> bool {
        let parse = |text: &str| text.strip_prefix('A')?.strip_suffix("XX")?.parse::<u8>().ok();
        let covers = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            (parse(first).unwrap_or(0)..=parse(last).unwrap_or(u8::MAX))
                .contains(&self.generation.0)
        };
        node.attribute("variants").is_none_or(|list| list.split_whitespace().any(covers))
    }

    fn group(&mut self, parent: Node<'_, '_>, base: u32, prefix: &str, depth: usize) {
        for node in parent.children().filter(Node::is_element) {
            let tag = node.tag_name().name();
            if depth == DEEPEST || !self.applies(node) {
                continue;
            }
            let first = base.saturating_add(number(node, "offset").unwrap_or(0));
            let stride = number(node, "stride").unwrap_or(if tag == "reg64" { 2 } else { 1 });
            let length = number(node, "length");
            for index in 0..length.unwrap_or(1) {
                let Some(steps_left) = self.steps_left.checked_sub(1) else { return };
                self.steps_left = steps_left;
                let offset = first.saturating_add(index.saturating_mul(stride));
                let index = length.map(|_| format!("[{index}]")).unwrap_or_default();
                let name = format!("{prefix}{}{index}", name(node));
                match tag {
                    "reg32" => self.add(offset, name, self.fields(node)),
                    "reg64" => {
                        self.add(offset.saturating_add(1), format!("{name}_HI"), Vec::new());
                        self.add(offset, name, Vec::new());
                    }
                    "array" => {
                        self.group(node, offset, &format!("{name}."), depth + 1);
                        self.add(offset, name, Vec::new());
                    }
                    "stripe" => self.group(node, offset, prefix, depth + 1),
                    _ => {}
                }
            }
        }
    }

    fn add(&mut self, offset: u32, name: String, fields: Vec<(String, u32, u32)>) {
        self.registers.entry(offset).or_insert(Register { name, fields });
    }

    fn fields(&self, register: Node<'_, '_>) -> Vec<(String, u32, u32)> {
        let bitset = register.attribute("type").and_then(|name| self.bitsets.get(name));
        let nodes = register.children().chain(bitset.into_iter().flat_map(Node::children));
        let field = |node| {
            let bit = |end| number(node, end).or_else(|| number(node, "pos"));
            let (low, high) = (bit("low")?, bit("high")?);
            (low <= high && high < 32 && self.applies(node)).then(|| (name(node), low, high))
        };
        nodes.filter(|node| node.has_tag_name("bitfield")).filter_map(field).take(32).collect()
    }
}
