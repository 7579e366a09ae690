//! Finds out whether a program keeps state of its own between launches.

use std::collections::HashSet;

use super::declarations::Splitter;
use super::includes::Includes;
use super::kernels::preprocess;
use super::token::{Kind, Token};

/// What a device that allows such variables defines, and then what most devices do as well.
const PREDEFINED: [&str; 7] = [
    "__opencl_c_program_scope_global_variables",
    "__OPENCL_VERSION__=300",
    "__ENDIAN_LITTLE__",
    "__IMAGE_SUPPORT__",
    "cl_khr_fp64",
    "cl_khr_fp16",
    "cl_khr_int64_base_atomics",
];

/// Whether `source` has a variable that a kernel can change and that outlasts a launch: one outside
/// its functions, or a `static` one inside them.
pub fn has_variables(source: &[u8], options: &[u8], includes: &Includes) -> bool {
    [&PREDEFINED[..1], &PREDEFINED].iter().any(|macros| has_any(source, options, includes, macros))
}

fn has_any(source: &[u8], options: &[u8], includes: &Includes, macros: &[&str]) -> bool {
    let (mut splitter, mut scope) = (Splitter::default(), Scope::default());
    // The start of the statement that is being read, up to any `=`.
    let (mut statement, mut in_value, mut found) = (Vec::new(), false, false);
    preprocess(source, options, includes, macros, &mut |token| {
        if splitter.is_in_body() {
            let ends = [";", "{", "}"].iter().any(|end| token.is(end));
            if ends || token.is("=") {
                found |= has(&statement, &["static"]) && scope.is_variable(&statement);
                statement.clear();
                in_value = !ends;
            } else if !in_value && statement.len() < 256 {
                statement.push(token.clone());
            }
        }
        if let Some(declaration) = splitter.push(token).filter(|found| !found.is_definition) {
            found |= scope.declares_variable(&declaration.tokens);
        }
    });
    found
}

#[derive(Default)]
struct Scope {
    /// The names that typedefs give to types that cannot be written.
    constant_types: HashSet<Vec<u8>>,
}

impl Scope {
    fn declares_variable(&mut self, tokens: &[Token]) -> bool {
        let head = tokens.split(|token| token.is("=")).next().unwrap_or_default();
        if has(head, &["typedef"]) {
            let name = before_bounds(head).last().filter(|_| self.is_constant(head));
            self.constant_types.extend(name.map(|name| name.text().to_vec()));
            return false;
        }
        !has(head, &["extern", "using", "template"]) && self.is_variable(head)
    }

    /// `head` is a declaration without its value.
    fn is_variable(&self, head: &[Token]) -> bool {
        let is_tag =
            |token: &Token| ["struct", "union", "enum", "class"].iter().any(|tag| token.is(tag));
        match before_bounds(head) {
            // A pointer to an array.
            [.., open, star, _, close] if open.is("(") && star.is("*") && close.is(")") => true,
            [.., kind, name] if name.kind == Kind::Name && !is_tag(kind) => !self.is_constant(head),
            _ => false,
        }
    }

    /// What stands before a pointer's `*` says nothing of the pointer itself.
    fn is_constant(&self, head: &[Token]) -> bool {
        let own = before_bounds(head).rsplit(|token| token.is("*")).next().unwrap_or_default();
        has(own, &["const", "constant", "__constant", "constexpr", "sampler_t"])
            || own.iter().any(|token| self.constant_types.contains(token.text()))
    }
}

/// A declaration without the bounds of its array. Those of a function's parameters stay.
fn before_bounds(head: &[Token]) -> &[Token] {
    match head.last() {
        Some(last) if last.is("]") => head.split(|token| token.is("[")).next().unwrap_or(head),
        _ => head,
    }
}

fn has(tokens: &[Token], words: &[&str]) -> bool {
    tokens.iter().any(|token| words.iter().any(|word| token.is(word)))
}
