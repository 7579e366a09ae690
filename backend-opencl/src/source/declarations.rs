//! Cuts preprocessed text into top-level declarations, without their bodies and attributes.

use alloc::vec::Vec;

use super::token::{Kind, Token};

/// Longer declarations, and those with longer names, are passed over.
const MAX_TOKENS: usize = 1 << 16;
const MAX_NAME: usize = 4096;

#[derive(Default)]
pub struct Declaration {
    /// The body of a struct or of an initialiser is left as a lone `{`.
    pub tokens: Vec<Token>,
    /// The operand of an `ext_vector_type` attribute.
    pub vector_width: Option<Token>,
    /// A function's body follows.
    pub is_definition: bool,
    oversized: bool,
}

#[derive(Default)]
pub struct Splitter {
    current: Declaration,
    braces: usize,
    /// Inside an attribute: how many parentheses are open.
    attribute: Option<usize>,
    expects_width: bool,
}

impl Splitter {
    #[cfg(feature = "host")]
    pub fn is_in_body(&self) -> bool {
        self.braces > 0
    }

    /// Takes the next token, and returns the declaration that it ends.
    pub fn push(&mut self, token: Token) -> Option<Declaration> {
        if self.braces > 0 {
            match token.text() {
                b"{" => self.braces += 1,
                b"}" => self.braces -= 1,
                _ => {}
            }
            return None;
        }
        if let Some(open) = self.attribute {
            self.skip_attribute(open, token);
            return None;
        }
        match token.text() {
            b"__attribute__" | b"__attribute" | b"_Pragma" | b"__declspec" => {
                self.attribute = Some(0);
            }
            b";" | b"}" => return self.finish(),
            b"{" => return self.open_brace(token),
            _ => self.keep(token),
        }
        None
    }

    fn skip_attribute(&mut self, open: usize, token: Token) {
        let open = match token.text() {
            b"(" => open + 1,
            b")" => open.saturating_sub(1),
            _ => open,
        };
        self.attribute = (open > 0).then_some(open);
        if !token.is("(") {
            let announces = token.is("ext_vector_type") || token.is("__ext_vector_type__");
            let expected = core::mem::replace(&mut self.expects_width, announces);
            if expected && token.kind == Kind::Number {
                self.current.vector_width = Some(token);
            }
        }
    }

    fn open_brace(&mut self, brace: Token) -> Option<Declaration> {
        match &self.current.tokens[..] {
            // C++ for OpenCL: what is inside these counts as top-level.
            [first, ..] if first.is("namespace") => self.current = Declaration::default(),
            [first, language] if first.is("extern") && language.kind == Kind::Literal => {
                self.current = Declaration::default();
            }
            [.., last] if last.is(")") => {
                self.braces = 1;
                self.current.is_definition = true;
                return self.finish();
            }
            _ => {
                self.braces = 1;
                self.keep(brace);
            }
        }
        None
    }

    fn keep(&mut self, token: Token) {
        let current = &mut self.current;
        if current.tokens.len() >= MAX_TOKENS || token.text().len() > MAX_NAME {
            current.oversized = true;
            current.tokens.clear();
        }
        current.tokens.push(token);
    }

    fn finish(&mut self) -> Option<Declaration> {
        Some(core::mem::take(&mut self.current)).filter(|done| !done.oversized)
    }
}
