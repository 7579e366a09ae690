//! Types as a declaration writes them, and typedefs.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::Table;
use super::token::{Kind, Token};

/// An address space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    #[default]
    Private,
    Global,
    Constant,
    Local,
}

#[derive(Clone, Copy, Default)]
pub struct Qualifiers {
    pub space: Space,
    pub constant: bool,
}

#[derive(Clone, Default)]
pub struct Type {
    /// Without qualifiers, as Clang spells it in a kernel's argument info.
    pub name: String,
    /// The same with typedefs resolved.
    pub base: String,
    /// The qualifiers of the value itself.
    own: Qualifiers,
    /// For a pointer, those of what it points to.
    pub pointee: Option<Qualifiers>,
    pub is_pipe: bool,
    /// It was marked `write_only` or `read_write`.
    pub writable: bool,
}

impl Type {
    /// Applies a word if it is a qualifier.
    fn qualify(&mut self, word: &[u8]) -> bool {
        match word.strip_prefix(b"__").unwrap_or(word) {
            b"global" => self.own.space = Space::Global,
            b"constant" => self.own.space = Space::Constant,
            b"local" => self.own.space = Space::Local,
            b"const" | b"const__" => self.own.constant = true,
            b"write_only" | b"read_write" => self.writable = true,
            b"private" | b"read_only" | b"register" | b"typedef" => {}
            b"volatile" | b"volatile__" | b"restrict" | b"restrict__" => {}
            b"generic" if word != b"generic" => {}
            _ => return false,
        }
        true
    }

    fn append(&mut self, suffix: &str) {
        self.name.push_str(suffix);
        self.base.push_str(suffix);
    }

    fn make_pointer(&mut self) {
        self.append("*");
        self.pointee = Some(core::mem::take(&mut self.own));
    }
}

#[derive(Default)]
pub struct Typedefs {
    names: Table,
    types: Vec<Type>,
}

impl Typedefs {
    /// Learns one name of a `typedef`.
    pub fn add(&mut self, name: String, mut meaning: Type) {
        if matches!(meaning.base.as_str(), "struct" | "union" | "enum") {
            meaning.base = format!("{} {name}", meaning.base);
        }
        // Argument info looks through the typedef of a pointer, and keeps any other.
        if meaning.pointee.is_none() {
            meaning.name.clone_from(&name);
        }
        self.names.insert(name.into_bytes(), self.types.len());
        self.types.push(meaning);
    }

    /// Reads the type at the start of a declaration, and leaves its declarators in `tokens`.
    pub fn specifiers(&self, tokens: &mut &[Token]) -> Type {
        let mut marks = Type::default();
        let mut named: Option<Type> = None;
        let mut integer: Option<&str> = None;
        let mut unsigned = false;
        while let [token, rest @ ..] = *tokens
            && token.kind == Kind::Name
        {
            let mut rest = rest;
            let has_type = named.is_some() || integer.is_some();
            match token.text() {
                word if marks.qualify(word) => {}
                b"char" => integer = Some("char"),
                b"short" => integer = Some("short"),
                b"long" => integer = Some("long"),
                b"int" | b"signed" | b"unsigned" => {
                    unsigned |= token.is("unsigned");
                    integer.get_or_insert("int");
                }
                _ if has_type => break,
                // Before OpenCL C 2.0, `pipe` is an ordinary name.
                b"pipe" if !self.names.contains_key(token.text()) => marks.is_pipe = true,
                b"struct" | b"union" | b"enum" => {
                    let mut name = text_of(token);
                    if let Some(tag) = take_if(&mut rest, |next| next.kind == Kind::Name) {
                        name = format!("{name} {}", text_of(tag));
                    }
                    take_if(&mut rest, |next| next.is("{"));
                    named = Some(plain(name));
                }
                word => {
                    let known = self.names.get(word).and_then(|&at| self.types.get(at));
                    named = Some(known.cloned().unwrap_or_else(|| plain(text_of(token))));
                }
            }
            *tokens = rest;
        }

        let sign = if unsigned { "u" } else { "" };
        let integer = || plain(format!("{sign}{}", integer.unwrap_or("int")));
        let mut result = named.unwrap_or_else(integer);
        if marks.own.space != Space::Private {
            result.own.space = marks.own.space;
        }
        result.own.constant |= marks.own.constant;
        result.is_pipe |= marks.is_pipe;
        result.writable |= marks.writable;
        result
    }
}

/// Applies one declarator to a type, and returns the name that it declares.
///
/// An array stays one (`float[4]`), until [`decay`] is applied.
pub fn declarator(mut tokens: &[Token], result: &mut Type) -> String {
    let mut name = String::new();
    // The stars of `(*name)[3]`, which apply after the brackets.
    let mut inner_stars = 0;
    let mut parenthesised = false;
    while let Some(token) = tokens.split_off_first() {
        match token.text() {
            b"(" if name.is_empty() => parenthesised = true,
            b"*" if parenthesised => inner_stars += 1,
            b"*" => result.make_pointer(),
            b"[" => {
                result.append("[");
                while let Some(inside) = tokens.split_off_first().filter(|next| !next.is("]")) {
                    if !Type::default().qualify(inside.text()) && !inside.is("static") {
                        result.append(&text_of(inside));
                    }
                }
                result.append("]");
            }
            _ if token.kind != Kind::Name => {}
            word if parenthesised && Type::default().qualify(word) => {}
            word if result.qualify(word) => {}
            _ if name.is_empty() => name = text_of(token),
            _ => {}
        }
    }
    for _ in 0..inner_stars {
        result.make_pointer();
    }
    name
}

/// Turns an array into a pointer to its first element, as happens to a parameter.
pub fn decay(parameter: &mut Type) {
    if !parameter.base.ends_with(']') {
        return;
    }
    let drop_first_bound = |text: &str| {
        let (element, bounds) = text.split_once('[')?;
        Some(format!("{element}{}", bounds.split_once(']')?.1))
    };
    if let Some(base) = drop_first_bound(&parameter.base) {
        parameter.name = drop_first_bound(&parameter.name).unwrap_or_else(|| base.clone());
        parameter.base = base;
    }
    parameter.make_pointer();
}

pub fn text_of(token: &Token) -> String {
    String::from_utf8_lossy(token.text()).into_owned()
}

fn plain(name: String) -> Type {
    Type { base: name.clone(), name, ..Type::default() }
}

fn take_if<'a>(tokens: &mut &'a [Token], wanted: impl Fn(&Token) -> bool) -> Option<&'a Token> {
    tokens.first().filter(|first| wanted(first))?;
    tokens.split_off_first()
}
