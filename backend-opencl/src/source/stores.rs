//! Which of a kernel's parameters it does not store through, so that a flight recorder need not read
//! that memory again.

use alloc::vec::Vec;

use super::lines::Cursor;
use super::loads::only_loads;
use super::token::{Token, tokenize};

/// Some of a kernel's first 64 parameters.
#[derive(Clone, Copy, Default)]
pub struct Unwritten {
    /// How many parameters the text gives it.
    pub count: usize,
    bits: u64,
}

impl Unwritten {
    pub fn has(self, index: u64) -> bool {
        index < 64 && self.bits >> index & 1 != 0
    }
}

/// The parameters of `kernel` through which the text rules out a store, or that it declares constant and
/// never casts. There are none if the parameters depend on the preprocessor.
pub fn unwritten_parameters(source: &[u8], kernel: &[u8], has_macros: bool) -> Unwritten {
    let (mut cursor, mut line, mut tokens) = (Cursor::new(source), Vec::new(), Vec::new());
    let mut without_comments = Vec::new();
    while cursor.next_line(source, &mut line).is_some() {
        tokens.extend(tokenize(&line));
        line.push(b'\n');
        without_comments.extend_from_slice(&line);
    }
    let mut lists = (1..tokens.len()).filter_map(|at| {
        let is_it = tokens[at - 1].text() == kernel && tokens[at].is("(");
        let list = is_it.then(|| tokens[at + 1..].split(|token| token.is(")")).next())??;
        Some(list)
    });
    let is_odd = |token: &Token| token.is("#") || token.is("(");
    let (Some(list), None) = (lists.next().filter(|list| !list.iter().any(is_odd)), lists.next())
    else {
        return Unwritten::default();
    };
    let is_unwritten = |parameter: &[Token]| {
        let [declaration @ .., name] = parameter else { return false };
        let pointee = declaration.split(|token| token.is("*")).next().unwrap_or_default();
        let is_proved = || {
            core::str::from_utf8(name.text()).is_ok_and(|name| only_loads(&without_comments, name))
        };
        pointee.iter().any(is_constant) && !is_cast(&tokens, name) || !has_macros && is_proved()
    };
    let mut unwritten = Unwritten::default();
    for parameter in list.split(|token| token.is(",")) {
        unwritten.bits |=
            u64::from(unwritten.count < 64 && is_unwritten(parameter)) << (unwritten.count % 64);
        unwritten.count += 1;
    }
    unwritten
}

fn is_constant(token: &Token) -> bool {
    let word = token.text().strip_prefix(b"__").unwrap_or(token.text());
    matches!(word, b"const" | b"constant" | b"read_only")
}

/// Whether any statement casts to a pointer that is not constant, and then names `name`.
fn is_cast(tokens: &[Token], name: &Token) -> bool {
    let (mut is_cast, mut is_const) = (false, false);
    tokens.windows(2).any(|pair| {
        is_const = is_const && !pair[0].is("(") || is_constant(&pair[0]);
        is_cast |= pair[0].is("*") && pair[1].is(")") && !is_const;
        is_cast &= !pair[0].is(";") && !pair[0].is("=");
        is_cast && pair[1].text() == name.text()
    })
}

#[cfg(test)]
mod tests {
    fn unwritten(parameters: &str, body: &str) -> Vec<bool> {
        let source = format!("kernel void k({parameters}) {{\n{body}\n}}");
        let found = super::unwritten_parameters(source.as_bytes(), b"k", false);
        (0..found.count as u64).map(|index| found.has(index)).collect()
    }

    #[test]
    fn constant_and_proved_parameters_are_unwritten() {
        let all = "global const int *a, __constant int *b, global int *c, global int *const d";
        assert_eq!(
            unwritten(all, "int v = c[0]; /* 1 */ d[0] = v + f(a, b);"),
            [true, true, true, false]
        );
        assert_eq!(unwritten("global int *a /* const, */", "a[0] = 1;"), [false]);
        let body = "*(global int4 *)b = *(const global int4 *)a;";
        assert_eq!(unwritten("const global int *a, global int *b", body), [true, false]);
    }

    #[test]
    fn a_cast_or_the_preprocessor_is_a_doubt() {
        assert_eq!(unwritten("const global int *a", "*(global int *)(a + 1) = 1;"), [false]);
        assert_eq!(unwritten("\n#if X\nconst\n#endif\nglobal int *a", "a[0] = 1;"), [false; 0]);
    }
}
