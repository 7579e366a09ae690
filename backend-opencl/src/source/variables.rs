//! Finds out whether a program keeps state of its own between launches.

use alloc::vec::Vec;

use super::token::{Token, tokenize};

/// Whether `source` plainly declares a variable in global memory outside its functions.
pub fn has_global_variables(source: &[u8]) -> bool {
    let lines = source.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let is_code = |line: &&[u8]| !matches!(line, [b'#' | b'*' | b'/', ..] | [.., b'\\']);
    let tokens: Vec<Token> = lines.filter(is_code).flat_map(tokenize).collect();
    let mut depth = 0;
    tokens.split_inclusive(|token| [";", "{", "}"].iter().any(|end| token.is(end))).any(
        |statement| {
            let declaration = statement.split(|token| token.is("=")).next().unwrap_or_default();
            let has = |words: &[&str]| {
                declaration.iter().any(|token| words.iter().any(|word| token.is(word)))
            };
            let is_variable =
                depth == 0 && has(&["global", "__global"]) && !has(&["(", "typedef", "const", "/"]);
            depth += statement
                .last()
                .map_or(0, |last| i32::from(last.is("{")) - i32::from(last.is("}")));
            is_variable
        },
    )
}

#[cfg(test)]
mod tests {
    use super::has_global_variables;

    #[test]
    fn only_variables_outside_functions_count() {
        assert!(has_global_variables(b"global int count = 0;"));
        assert!(has_global_variables(b"void f() {}\n__global float all[2] = {1, 2};"));
        assert!(!has_global_variables(b"kernel void k(global int *a) { global int *b = a; }"));
        assert!(!has_global_variables(
            b"typedef global int *p; struct s { global int *q; };\n// global state;"
        ));
    }
}
