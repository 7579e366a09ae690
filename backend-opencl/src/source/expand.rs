//! Macro expansion.
//!
//! An expansion is pushed back in front of the input and scanned again, so a chain of macros needs
//! no recursion. Only arguments, which are expanded on their own first, recurse.

use alloc::rc::Rc;
use alloc::vec::Vec;
use alloc::{slice, vec};

use super::macros::{Macro, Macros};
use super::token::{Kind, Token, spell, tokenize};

/// How deep macro calls may nest inside each other's arguments.
const MAX_DEPTH: u32 = 32;

/// Supplies the next line of text, running any directives before it.
pub type Lines<'a> = dyn FnMut(&mut Macros) -> Option<Vec<Token>> + 'a;

/// Expands all that `lines` supplies, and hands it to `emit` token by token.
pub fn expand_text(macros: &mut Macros, lines: &mut Lines, emit: &mut dyn FnMut(Token)) {
    Expander::new(macros, lines, 0).run(emit);
}

/// Expands the operand of a directive.
pub fn expand_operand(macros: &mut Macros, operand: &[u8]) -> Vec<Token> {
    macros.refuel();
    expand_list(macros, tokenize(operand), 0)
}

fn expand_list(macros: &mut Macros, tokens: Vec<Token>, depth: u32) -> Vec<Token> {
    let mut tokens = Some(tokens);
    let mut expanded = Vec::new();
    Expander::new(macros, &mut |_| tokens.take(), depth).run(&mut |token| expanded.push(token));
    expanded
}

enum Pending {
    Token(Token),
    /// The end of this macro's expansion.
    End(Rc<Macro>),
}

struct Expander<'a, 'b> {
    macros: &'a mut Macros,
    lines: &'a mut Lines<'b>,
    /// The input still to scan, last first.
    pending: Vec<Pending>,
    depth: u32,
}

impl<'a, 'b> Expander<'a, 'b> {
    fn new(macros: &'a mut Macros, lines: &'a mut Lines<'b>, depth: u32) -> Self {
        let pending = Vec::new();
        Self { macros, lines, pending, depth }
    }

    fn run(&mut self, emit: &mut dyn FnMut(Token)) {
        let mut after_defined = false;
        // What stands in a macro's place takes over its spacing, which `#` would show.
        let mut inherited_space = None;
        while let Some((mut token, definition)) = self.next() {
            match inherited_space.take() {
                Some((spaced, true)) => token.spaced |= spaced,
                Some((spaced, false)) => token.spaced = spaced,
                None => {}
            }
            token.frozen |= after_defined && token.kind == Kind::Name;
            after_defined = token.is("defined") || (after_defined && token.is("("));
            match definition {
                Some(definition) if !token.frozen && self.is_called(&definition) => {
                    let expansion = self.call(&definition).unwrap_or_default();
                    inherited_space = Some((token.spaced, expansion.is_empty()));
                    definition.busy.set(true);
                    self.pending.push(Pending::End(definition));
                    self.push_back(expansion);
                }
                _ => emit(token),
            }
        }
    }

    /// The next token, with the macro that it names.
    fn next(&mut self) -> Option<(Token, Option<Rc<Macro>>)> {
        loop {
            match self.pending.pop() {
                Some(Pending::Token(mut token)) => {
                    if token.kind != Kind::Name {
                        return Some((token, None));
                    }
                    let definition = self.macros.get(token.text()).cloned();
                    token.frozen |= definition.as_ref().is_some_and(|found| found.busy.get());
                    return Some((token, definition));
                }
                Some(Pending::End(definition)) => definition.busy.set(false),
                None => {
                    let line = (self.lines)(self.macros)?;
                    self.push_back(line);
                }
            }
        }
    }

    fn push_back(&mut self, tokens: Vec<Token>) {
        let reversed = tokens.into_iter().rev();
        self.pending.extend(reversed.map(Pending::Token));
    }

    /// Whether to expand the macro whose name was just read. If so, its `(` has been read too.
    fn is_called(&mut self, definition: &Macro) -> bool {
        if !self.macros.has_fuel() || self.depth > MAX_DEPTH {
            return false;
        }
        if definition.parameters.is_none() {
            return true;
        }
        match self.next() {
            Some((token, _)) if token.is("(") => return true,
            Some((token, _)) => self.pending.push(Pending::Token(token)),
            None => {}
        }
        false
    }

    fn call(&mut self, definition: &Macro) -> Option<Vec<Token>> {
        let arguments = match definition.parameters {
            Some(count) => self.arguments(count)?,
            None => Vec::new(),
        };
        self.substitute(definition, &arguments)
    }

    /// Reads up to the closing `)`. The last of `count` arguments takes all that is left.
    fn arguments(&mut self, count: usize) -> Option<Vec<Vec<Token>>> {
        let mut arguments = Vec::new();
        let mut current = Vec::new();
        let mut nesting = 0usize;
        loop {
            let (token, _) = self.next()?;
            match token.text() {
                b")" if nesting == 0 => break,
                b"," if nesting == 0 && arguments.len() + 1 < count => {
                    arguments.push(core::mem::take(&mut current));
                    continue;
                }
                b"(" => nesting += 1,
                b")" => nesting -= 1,
                _ => {}
            }
            current.push(token);
        }
        arguments.push(current);
        Some(arguments)
    }

    /// The macro's body with its arguments in place, and `#` and `##` applied.
    fn substitute(&mut self, definition: &Macro, arguments: &[Vec<Token>]) -> Option<Vec<Token>> {
        self.macros.spend(&definition.body)?;
        let argument_of = |token: &Token| match token.kind {
            Kind::Parameter(index) => Some(usize::from(index)),
            _ => None,
        };
        let raw = |index: usize| arguments.get(index).map_or(&[][..], Vec::as_slice);
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let mut out: Vec<Token> = Vec::with_capacity(definition.body.len());
        let mut pasting = false;
        // Whether the left side of a `##` would be an empty argument.
        let mut left_is_empty = true;
        let mut body = definition.body.iter().peekable();
        while let Some(token) = body.next() {
            if token.is("##") {
                pasting = true;
                continue;
            }
            let next_argument = body.peek().and_then(|next| argument_of(next));
            let string;
            let piece: &[Token] = match (argument_of(token), next_argument) {
                (None, Some(index)) if token.is("#") => {
                    body.next();
                    self.macros.spend(raw(index))?;
                    string = stringify(raw(index));
                    &string
                }
                (None, _) => slice::from_ref(token),
                (Some(index), _) if pasting || body.peek().is_some_and(|next| next.is("##")) => {
                    raw(index)
                }
                (Some(index), _) => match expanded.get_mut(index) {
                    Some(Some(tokens)) => tokens,
                    Some(slot) => {
                        self.macros.spend(raw(index))?;
                        let tokens = raw(index).to_vec();
                        slot.insert(expand_list(self.macros, tokens, self.depth + 1))
                    }
                    None => &[],
                },
            };
            if argument_of(token).is_some() {
                self.macros.spend(piece)?;
            }

            let is_variadic = definition.variadic
                && argument_of(token).map(|index| index + 1) == definition.parameters;
            let joins = pasting && !left_is_empty;
            let start = out.len();
            match (out.last(), piece) {
                // `, ## __VA_ARGS__` pastes nothing, and drops the comma when nothing follows it.
                (Some(left), _) if joins && is_variadic && left.is(",") => {
                    out.truncate(start - usize::from(piece.is_empty()));
                    out.extend_from_slice(piece);
                }
                (Some(left), [right, rest @ ..]) if joins => {
                    self.macros.spend(slice::from_ref(left))?;
                    let pasted = paste(left, right);
                    out.pop();
                    out.extend_from_slice(&pasted);
                    out.extend_from_slice(rest);
                }
                _ => {
                    out.extend_from_slice(piece);
                    if let Some(first) = out.get_mut(start) {
                        first.spaced = token.spaced;
                    }
                }
            }
            left_is_empty = piece.is_empty() && !joins;
            pasting = false;
        }
        Some(out)
    }
}

fn stringify(tokens: &[Token]) -> Vec<Token> {
    let mut text = vec![b'"'];
    let mut in_literal = false;
    let mut escaped = false;
    for byte in spell(tokens) {
        if byte == b'"' || (byte == b'\\' && in_literal) {
            text.push(b'\\');
        }
        text.push(byte);
        in_literal ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
    text.push(b'"');
    tokenize(&text)
}

fn paste(left: &Token, right: &Token) -> Vec<Token> {
    let mut text = left.text().to_vec();
    text.extend_from_slice(right.text());
    let mut tokens = tokenize(&text);
    if let Some(first) = tokens.first_mut() {
        first.spaced = left.spaced;
    }
    tokens
}
