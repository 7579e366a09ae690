//! Just enough of OpenCL C to cut it: tokens, and the statements that they make, in any layout.
//!
//! Any text will do. Where it is misread, the edits that follow fail to compile, and are dropped.

mod print;
#[cfg(test)]
mod tests;
mod tidy;
mod tree;

use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

pub use self::print::print;
pub use self::tidy::{Tidiness, tidy};
pub use self::tree::{Form, Node, declarators, function, parse};

const OPERATORS: [&str; 22] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

/// A whole directive is one token.
#[derive(Clone)]
pub struct Token {
    /// It rises through the text, and stays when others are cut, so that an edit outlives other edits.
    pub id: u32,
    pub text: Rc<str>,
    pub is_spaced: bool,
}

/// Some tokens by their ids, and what is to stand in their place.
pub type Cut = (RangeInclusive<u32>, Option<&'static str>);

fn is_word(it: char) -> bool {
    it.is_alphanumeric() || it == '_' || it == '$'
}

/// The names and numbers in some text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| !is_word(it)).filter(|it| !it.is_empty())
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.contains(&&*self.text)
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(|it: char| is_word(it) && !it.is_ascii_digit())
    }

    pub fn is_number(&self) -> bool {
        self.text.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit())
    }

    /// The word after its `#`.
    pub fn directive(&self) -> Option<&str> {
        self.text.strip_prefix('#').map(|rest| words(rest).next().unwrap_or_default())
    }

    pub fn is_condition(&self) -> bool {
        self.directive()
            .is_some_and(|it| ["if", "el", "endif"].iter().any(|start| it.starts_with(start)))
    }
}

/// The text has no comments and no spliced lines.
pub fn tokenize(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    for line in text.lines().map(str::trim) {
        let (mut rest, mut is_spaced) = (line, true);
        while !rest.is_empty() {
            let (text, after) =
                rest.split_at(if line.starts_with('#') { rest.len() } else { measure(rest) });
            tokens.push(Token { id: tokens.len() as u32, text: text.into(), is_spaced });
            (rest, is_spaced) = (after.trim_start(), after.starts_with(char::is_whitespace));
        }
    }
    tokens
}

/// The length of the first token.
fn measure(text: &str) -> usize {
    let first = text.chars().next().unwrap_or(' ');
    let is_number = text.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit());
    let (mut last, mut is_escaped, mut rest) = (first, false, text.char_indices().skip(1));
    let end = if first == '"' || first == '\'' {
        let closes = |(_, it): &(usize, char)| {
            let was_escaped = is_escaped;
            is_escaped = *it == '\\' && !was_escaped;
            *it == first && !was_escaped
        };
        rest.find(closes).map(|(at, _)| at + 1)
    } else if is_word(first) || is_number {
        let ends = |&(_, it): &(usize, char)| {
            let is_sign = "+-".contains(it) && "eEpP".contains(std::mem::replace(&mut last, it));
            last = it;
            !(is_word(it) || is_number && (it == '.' || is_sign))
        };
        rest.find(ends).map(|(at, _)| at)
    } else {
        Some(
            OPERATORS
                .iter()
                .find(|it| text.starts_with(**it))
                .map_or(first.len_utf8(), |it| it.len()),
        )
    };
    end.unwrap_or(text.len())
}

/// The ids of some tokens, of which there is at least one.
pub fn ids(tokens: &[Token], span: Range<usize>) -> RangeInclusive<u32> {
    tokens[span.start].id..=tokens[span.end - 1].id
}

pub fn apply(tokens: &[Token], cuts: &[Cut]) -> Vec<Token> {
    let mut kept = Vec::from_iter(tokens.iter().cloned().map(Some));
    for (ids, text) in cuts {
        let start = tokens.partition_point(|it| it.id < *ids.start());
        let end = tokens.partition_point(|it| it.id <= *ids.end());
        if start < end {
            kept[start..end].fill(None);
            kept[start] = text.map(|text| Token { text: text.into(), ..tokens[start].clone() });
            // What follows takes the place of what has gone.
            if let Some(Some(next)) = kept.get_mut(end).filter(|_| text.is_none()) {
                next.is_spaced = tokens[start].is_spaced && !next.is_any(&[")", "]", ";", ","])
                    || next.is_spaced && start > 0 && !tokens[start - 1].is_any(&["(", "["]);
            }
        }
    }
    kept.into_iter().flatten().collect()
}

/// The index after the token at `at`, or if that opens a bracket, after its partner.
pub fn after(tokens: &[Token], at: usize) -> usize {
    let mut depth = 0;
    let len = tokens[at..].iter().position(|token| {
        depth +=
            i32::from(token.is_any(&["(", "[", "{"])) - i32::from(token.is_any(&[")", "]", "}"]));
        depth <= 0
    });
    len.map_or(tokens.len(), |len| at + len + 1)
}

/// The tokens of a span that are in no brackets. An opening bracket stands for all up to its partner.
pub fn outermost(tokens: &[Token], span: Range<usize>) -> impl Iterator<Item = usize> + '_ {
    let within = move |at: usize| Some(at).filter(|&at| at < span.end);
    std::iter::successors(within(span.start), move |&at| within(after(tokens, at)))
}

/// The parts of a span between its outermost commas.
pub fn split(tokens: &[Token], span: Range<usize>) -> Vec<Range<usize>> {
    let commas = outermost(tokens, span.clone()).filter(|&at| tokens[at].is(","));
    let mut start = span.start;
    let parts = commas.chain([span.end]).map(|end| std::mem::replace(&mut start, end + 1)..end);
    parts.filter(|part| !part.is_empty()).collect()
}

/// What is inside the bracket that opens at `at`.
pub fn inside(tokens: &[Token], at: usize) -> Range<usize> {
    at + 1..(after(tokens, at) - 1).max(at + 1)
}

/// The cuts that take the chosen parts out of a list, each with one comma.
pub fn without_parts(
    tokens: &[Token],
    parts: &[Range<usize>],
    is_chosen: impl Fn(usize) -> bool,
) -> Vec<Cut> {
    let first_kept = (0..parts.len()).find(|&index| !is_chosen(index)).unwrap_or(parts.len());
    let cut = |(index, part): (usize, &Range<usize>)| match parts.get(index + 1) {
        _ if index > first_kept => (ids(tokens, part.start - 1..part.end), None),
        next => (ids(tokens, part.start..next.map_or(part.end, |it| it.start)), None),
    };
    parts.iter().enumerate().filter(|(index, _)| is_chosen(*index)).map(cut).collect()
}
