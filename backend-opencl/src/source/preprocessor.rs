//! Directives: walks a source and its headers, and yields the lines of text that are in force.

use alloc::vec::Vec;

use super::condition::is_true;
use super::expand::expand_operand;
use super::lines::{Cursor, directive};
use super::macros::Macros;
use super::token::{Token, spell, tokenize};

/// Clang's limit.
const MAX_INCLUDE_DEPTH: usize = 200;
/// Bytes of headers that may be read a second time or more. After that, each is read only once.
const REREAD_BUDGET: usize = 32 << 20;
/// What opening a header counts for in that budget, as loops are made of tiny files.
const OPENING_COST: usize = 256;

/// An `#include` directive.
pub struct Request<'a> {
    pub from: Option<usize>,
    pub line: u32,
    /// With macros expanded, and with its quotes or angle brackets.
    pub operand: &'a [u8],
    /// It is in force, as far as the known macros tell.
    pub active: bool,
}

/// Where headers come from. Files are numbered densely from 0.
pub trait Headers {
    fn find(&mut self, request: &Request) -> Option<usize>;
    fn text(&self, file: usize) -> &[u8];
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// The text that the compiler would see.
    Text,
    /// No text, but every header that the compiler might open, whatever its own macros are.
    Headers,
}

pub struct Preprocessor<'a> {
    source: &'a [u8],
    headers: &'a mut dyn Headers,
    goal: Goal,
    /// The files being read, innermost last.
    open: Vec<OpenFile>,
    history: Vec<History>,
    reread_budget: usize,
    line: Vec<u8>,
}

struct OpenFile {
    file: Option<usize>,
    cursor: Cursor,
    /// False for a header that is only searched for further headers.
    active: bool,
    /// The open `#if` groups.
    branches: Vec<Branch>,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    NoneTakenYet,
    Skipped,
}

#[derive(Clone, Copy, PartialEq)]
enum History {
    Unread,
    Read,
    /// It said `#pragma once`.
    Closed,
}

impl OpenFile {
    fn new(file: Option<usize>, text: &[u8], active: bool) -> Self {
        Self { file, cursor: Cursor::new(text), active, branches: Vec::new() }
    }

    fn is_active(&self) -> bool {
        self.active && matches!(self.branches.last(), None | Some(Branch::Taken))
    }

    /// Follows the directive if it is one of the `#if` family.
    fn branch(&mut self, macros: &mut Macros, name: &[u8], operand: &[u8]) {
        let mut choose = |test: &[u8]| {
            let holds = match test {
                b"if" => is_true(macros, operand),
                _ => {
                    let defined = |name: &Token| macros.get(name.text()).is_some();
                    tokenize(operand).first().is_some_and(defined) == (test == b"ifdef")
                }
            };
            if holds { Branch::Taken } else { Branch::NoneTakenYet }
        };
        match name {
            b"if" | b"ifdef" | b"ifndef" if self.is_active() => self.branches.push(choose(name)),
            b"if" | b"ifdef" | b"ifndef" => self.branches.push(Branch::Skipped),
            b"else" | b"elif" | b"elifdef" | b"elifndef" => match self.branches.last_mut() {
                Some(branch @ Branch::NoneTakenYet) if name == b"else" => *branch = Branch::Taken,
                Some(branch @ Branch::NoneTakenYet) => {
                    *branch = choose(name.strip_prefix(b"el").unwrap_or(name));
                }
                Some(branch) => *branch = Branch::Skipped,
                None => {}
            },
            b"endif" => drop(self.branches.pop()),
            _ => {}
        }
    }
}

impl<'a> Preprocessor<'a> {
    pub fn new(source: &'a [u8], headers: &'a mut dyn Headers, goal: Goal) -> Self {
        Self {
            source,
            headers,
            goal,
            open: alloc::vec![OpenFile::new(None, source, true)],
            history: Vec::new(),
            reread_budget: REREAD_BUDGET,
            line: Vec::new(),
        }
    }

    /// Runs directives up to the next line of text, whose macros are left for the caller to expand.
    /// With [`Goal::Headers`], that is to the end.
    pub fn next_line(&mut self, macros: &mut Macros) -> Option<Vec<Token>> {
        loop {
            let top = self.open.last_mut()?;
            let text = top.file.map_or(self.source, |file| self.headers.text(file));
            let Some(span) = top.cursor.next_line(text, &mut self.line) else {
                self.open.pop();
                continue;
            };
            let (from, active) = (top.file, top.is_active());
            match directive(&self.line) {
                None if active && self.goal == Goal::Text => {
                    macros.refuel();
                    return Some(tokenize(&self.line));
                }
                None => {}
                Some((b"define", operand)) if active => macros.define(operand),
                Some((b"undef", operand)) if active => macros.undefine(operand),
                Some((b"pragma", b"once")) if active => {
                    if let Some(history) = from.and_then(|file| self.history.get_mut(file)) {
                        *history = History::Closed;
                    }
                }
                Some((b"include", operand)) if active || self.goal == Goal::Headers => {
                    let operand = match operand {
                        [b'"' | b'<', ..] => operand.to_vec(),
                        _ => spell(&expand_operand(macros, operand)),
                    };
                    self.include(&Request { from, line: span.line, operand: &operand, active });
                }
                Some((name, operand)) => top.branch(macros, name, operand),
            }
        }
    }

    fn include(&mut self, request: &Request) -> Option<()> {
        let file = self.headers.find(request)?;
        if self.history.len() <= file {
            self.history.resize(file + 1, History::Unread);
        }
        let text = self.headers.text(file);
        let history = self.history.get_mut(file)?;
        match history {
            History::Unread => *history = History::Read,
            History::Read if request.active && self.open.len() < MAX_INCLUDE_DEPTH => {
                let cost = text.len().saturating_add(OPENING_COST);
                self.reread_budget = self.reread_budget.checked_sub(cost)?;
            }
            History::Read | History::Closed => return None,
        }
        let opened = OpenFile::new(Some(file), text, request.active);
        self.open.push(opened);
        Some(())
    }
}
