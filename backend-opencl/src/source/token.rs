//! A logical line to preprocessing tokens.

use alloc::rc::Rc;
use alloc::vec::Vec;

use super::lines::is_word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Name,
    Number,
    /// A string or a character constant.
    Literal,
    Punctuation,
    /// In a macro's body, the parameter with this index.
    Parameter(u8),
}

#[derive(Clone)]
pub struct Token {
    line: Rc<[u8]>,
    start: u32,
    end: u32,
    pub kind: Kind,
    /// A blank stands before it.
    pub spaced: bool,
    /// It is never expanded: a macro's name met inside that macro, or the operand of `defined`.
    pub frozen: bool,
}

impl Token {
    pub fn text(&self) -> &[u8] {
        let range = self.start as usize..self.end as usize;
        self.line.get(range).unwrap_or_default()
    }

    pub fn is(&self, text: &str) -> bool {
        self.text() == text.as_bytes()
    }
}

pub fn tokenize(line: &[u8]) -> Vec<Token> {
    let shared = Rc::<[u8]>::from(line);
    let mut tokens = Vec::new();
    let mut start = 0;
    let mut spaced = true;
    while let Some(rest @ [first, ..]) = line.get(start..) {
        let (kind, length) = measure(rest);
        let Ok(end) = u32::try_from(start + length) else {
            break;
        };
        if *first != b' ' {
            tokens.push(Token {
                line: shared.clone(),
                start: start as u32,
                end,
                kind,
                spaced,
                frozen: false,
            });
        }
        spaced = *first == b' ';
        start += length;
    }
    tokens
}

/// The tokens as text, with one space wherever there were blanks between them.
pub fn spell(tokens: &[Token]) -> Vec<u8> {
    let mut text = Vec::new();
    for token in tokens {
        if token.spaced && !text.is_empty() {
            text.push(b' ');
        }
        text.extend_from_slice(token.text());
    }
    text
}

/// The kind and length of the token at the start of `text`. The length is at least 1.
fn measure(text: &[u8]) -> (Kind, usize) {
    match *text {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |pair: &&[u8]| match **pair {
                [b'e' | b'E' | b'p' | b'P', b'+' | b'-'] | [_, b'.'] => true,
                [_, byte] => is_word(byte),
                _ => false,
            };
            let more = text.windows(2).take_while(continues).count();
            (Kind::Number, 1 + more)
        }
        [first, ..] if is_word(first) => {
            let length = text.iter().take_while(|&&byte| is_word(byte)).count();
            (Kind::Name, length)
        }
        [quote @ (b'"' | b'\''), ..] => {
            let mut length = 1;
            while let Some(&byte) = text.get(length) {
                length += if byte == b'\\' { 2 } else { 1 };
                if byte == quote {
                    break;
                }
            }
            (Kind::Literal, length.min(text.len()))
        }
        [b'.', b'.', b'.', ..] => (Kind::Punctuation, 3),
        [first @ (b'#' | b'&' | b'|' | b'<' | b'>'), second, ..] if first == second => {
            (Kind::Punctuation, 2)
        }
        [b'=' | b'!' | b'<' | b'>', b'=', ..] => (Kind::Punctuation, 2),
        _ => (Kind::Punctuation, 1),
    }
}
