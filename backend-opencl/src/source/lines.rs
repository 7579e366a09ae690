//! Physical text to logical lines: splices are joined and each comment becomes one space.

use alloc::vec::Vec;

/// A place in a text. It does not borrow the text, so that a list of files can grow meanwhile.
pub struct Cursor {
    offset: usize,
    line: u32,
}

/// Where a logical line's content is, without the blanks and comments around it.
pub struct Span {
    /// The physical line, from 1, of `start`.
    pub line: u32,
    pub start: usize,
    pub end: usize,
}

impl Cursor {
    pub fn new(text: &[u8]) -> Self {
        let byte_order_mark = text.starts_with(b"\xef\xbb\xbf");
        Self { offset: if byte_order_mark { 3 } else { 0 }, line: 1 }
    }

    /// Puts the next logical line that has any content in `out`, with no blank in front.
    pub fn next_line(&mut self, text: &[u8], out: &mut Vec<u8>) -> Option<Span> {
        out.clear();
        let mut span = None;
        // The byte that closes the literal we are in. A literal never outlasts its line.
        let mut closer = None;
        let mut escaped = false;
        while let Some(byte) = self.peek(text) {
            if self.take_newline(text) {
                if span.is_some() {
                    break;
                }
                continue;
            }
            let (line, start) = (self.line, self.offset);
            self.offset += 1;
            if let Some(close) = closer {
                if byte == close && !escaped {
                    closer = None;
                }
                escaped = byte == b'\\' && !escaped;
            } else if is_blank(byte) || (byte == b'/' && self.take_comment(text)) {
                if out.last().is_some_and(|&last| last != b' ') {
                    out.push(b' ');
                }
                continue;
            } else if byte == b'"' || byte == b'\'' {
                closer = Some(byte);
            } else if byte == b'<' && out.len() <= 10 && include_operand(out) == Some(b"") {
                closer = Some(b'>');
            }
            out.push(byte);
            let end = start + 1;
            span.get_or_insert(Span { line, start, end }).end = end;
        }
        span
    }

    /// The next byte, after any splices.
    #[inline]
    fn peek(&mut self, text: &[u8]) -> Option<u8> {
        loop {
            let byte = *text.get(self.offset)?;
            if byte != b'\\' || !self.take_splice(text) {
                return Some(byte);
            }
        }
    }

    /// Compilers allow blanks between the backslash and the newline.
    fn take_splice(&mut self, text: &[u8]) -> bool {
        let backslash = self.offset;
        self.offset += 1;
        while matches!(text.get(self.offset), Some(b' ' | b'\t')) {
            self.offset += 1;
        }
        let spliced = self.take_newline(text);
        if !spliced {
            self.offset = backslash;
        }
        spliced
    }

    #[inline]
    fn take_newline(&mut self, text: &[u8]) -> bool {
        let length = newline_length(text.get(self.offset..).unwrap_or_default());
        if length > 0 {
            self.offset += length;
            self.line = self.line.saturating_add(1);
        }
        length > 0
    }

    /// Called after a `/`.
    fn take_comment(&mut self, text: &[u8]) -> bool {
        match self.peek(text) {
            Some(b'/') => {
                while !matches!(self.peek(text), None | Some(b'\n' | b'\r')) {
                    self.offset += 1;
                }
            }
            Some(b'*') => {
                self.offset += 1;
                let mut after_star = false;
                while let Some(byte) = self.peek(text) {
                    if !self.take_newline(text) {
                        self.offset += 1;
                    }
                    if after_star && byte == b'/' {
                        break;
                    }
                    after_star = byte == b'*';
                }
            }
            _ => return false,
        }
        true
    }
}

/// Splits a logical line that is a directive into its name and the rest.
pub fn directive(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_prefix(b"#")?.trim_ascii_start();
    let length = line.iter().take_while(|&&byte| is_word(byte)).count();
    let (name, rest) = line.split_at_checked(length)?;
    Some((name, rest.trim_ascii()))
}

pub fn include_operand(line: &[u8]) -> Option<&[u8]> {
    directive(line).and_then(|(name, rest)| (name == b"include").then_some(rest))
}

/// The length of the newline at the start of `text`, or 0.
#[inline]
pub fn newline_length(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

/// Whether a byte can be part of a name. All beyond ASCII can, whatever the encoding.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | 0x0b | 0x0c | 0)
}
