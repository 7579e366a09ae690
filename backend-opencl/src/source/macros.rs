//! The table of macros, and the budget for expanding them.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::Cell;

use super::Table;
use super::lines::Cursor;
use super::token::{Kind, Token, tokenize};

/// Tokens that the expansion of one line may handle. This also bounds memory, at 32 bytes a token.
const LINE_FUEL: usize = 2 << 20;
/// The same for a whole program.
const TOTAL_FUEL: usize = 64 << 20;

pub struct Macro {
    /// How many there are, `...` included. `None` for an object-like macro.
    pub parameters: Option<usize>,
    pub variadic: bool,
    pub body: Vec<Token>,
    /// Its expansion is being scanned, so it must not be expanded again.
    pub busy: Cell<bool>,
}

pub struct Macros {
    names: Table,
    definitions: Vec<Option<Rc<Macro>>>,
    line_fuel: usize,
    reserve: usize,
}

impl Macros {
    pub fn new() -> Self {
        Self { names: Table::new(), definitions: Vec::new(), line_fuel: 0, reserve: TOTAL_FUEL }
    }

    pub fn get(&self, name: &[u8]) -> Option<&Rc<Macro>> {
        self.definitions.get(*self.names.get(name)?)?.as_ref()
    }

    /// Takes what follows `#define`.
    pub fn define(&mut self, definition: &[u8]) {
        if let [name, rest @ ..] = &tokenize(definition)[..]
            && let Some(parsed) = parse(rest)
        {
            self.set(name.text(), Some(Rc::new(parsed)));
        }
    }

    /// Takes what follows `-D`: `NAME`, `NAME=BODY` or `NAME(A,B)=BODY`.
    pub fn define_option(&mut self, option: &[u8]) {
        let mut text = option.to_vec();
        match text.iter_mut().find(|byte| **byte == b'=') {
            Some(equals) => *equals = b' ',
            None => text.extend_from_slice(b" 1"),
        }
        let mut line = Vec::new();
        Cursor::new(&text).next_line(&text, &mut line);
        self.define(&line);
    }

    /// Takes what follows `#undef` or `-U`.
    pub fn undefine(&mut self, operand: &[u8]) {
        if let Some(name) = tokenize(operand).first() {
            self.set(name.text(), None);
        }
    }

    fn set(&mut self, name: &[u8], definition: Option<Rc<Macro>>) {
        let index = self.names.get(name);
        if let Some(slot) = index.and_then(|&index| self.definitions.get_mut(index)) {
            *slot = definition;
        } else {
            self.names.insert(name.to_vec(), self.definitions.len());
            self.definitions.push(definition);
        }
    }

    /// Starts a line. One runaway line thus leaves fuel for those after it.
    pub fn refuel(&mut self) {
        let available = self.reserve + self.line_fuel;
        self.line_fuel = available.min(LINE_FUEL);
        self.reserve = available - self.line_fuel;
    }

    /// Pays for handling these tokens, or fails, after which the line expands no further.
    pub fn spend(&mut self, tokens: &[Token]) -> Option<()> {
        let costs = tokens.iter().map(|token| 1 + token.text().len() / 16);
        let left = self.line_fuel.checked_sub(costs.sum());
        self.line_fuel = left.unwrap_or(0);
        left.map(drop)
    }

    pub fn has_fuel(&self) -> bool {
        self.line_fuel > 0
    }
}

/// Parses what follows a macro's name.
fn parse(tokens: &[Token]) -> Option<Macro> {
    let mut names: Vec<&[u8]> = Vec::new();
    let mut variadic = false;
    let mut rest = tokens.iter();
    let has_parameters = tokens.first().is_some_and(|t| t.is("(") && !t.spaced);
    if has_parameters {
        let mut after_name = false;
        loop {
            let token = rest.next()?;
            match token.text() {
                b")" => break,
                b"..." => {
                    variadic = true;
                    if !after_name {
                        names.push(b"__VA_ARGS__");
                    }
                }
                name if token.kind == Kind::Name => names.push(name),
                _ => {}
            }
            after_name = token.kind == Kind::Name;
        }
    }
    if names.len() > usize::from(u8::MAX) + 1 {
        return None;
    }
    let mut body = rest.as_slice().to_vec();
    for token in body.iter_mut().filter(|token| token.kind == Kind::Name) {
        if let Some(index) = names.iter().position(|name| *name == token.text()) {
            token.kind = Kind::Parameter(index as u8);
        }
    }
    Some(Macro {
        parameters: has_parameters.then_some(names.len()),
        variadic,
        body,
        busy: Cell::new(false),
    })
}
