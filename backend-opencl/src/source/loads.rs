//! Proves of the simplest kernels, such as a compiler writes, that they never store through a pointer.

use alloc::vec::Vec;

use super::token::{Kind, Token, tokenize};

/// Whether `name` stands nowhere in the bodies of `source` but in the values of plain variables, as in
/// `float x = name[i] * 2;`. Any doubt, and any use of the preprocessor or of comments, gives false.
pub fn only_loads(source: &[u8], name: &str) -> bool {
    let mut tokens = Vec::new();
    for line in source.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        let hides =
            line.windows(2).any(|pair| pair == b"//" || pair == b"/*") || line.ends_with(b"\\");
        match line.first() {
            _ if hides => return false,
            Some(b'#') if line.starts_with(b"#pragma") => {}
            Some(b'#') => return false,
            _ => tokens.extend(tokenize(line)),
        }
    }
    let mut depth = 0;
    let mut statements =
        tokens.split_inclusive(|token| token.is(";") || token.is("{") || token.is("}"));
    !name.is_empty()
        && statements.all(|statement| {
            let is_safe =
                depth == 0 || !statement.iter().any(|token| token.is(name)) || is_load(statement);
            depth += statement
                .last()
                .map_or(0, |last| i32::from(last.is("{")) - i32::from(last.is("}")));
            is_safe
        })
}

/// Whether a type is a number too narrow to hold a pointer, or a vector of such.
fn is_narrow(token: &Token) -> bool {
    let scalar = token.text().split(u8::is_ascii_digit).next().unwrap_or_default();
    token.text()[scalar.len()..].iter().all(u8::is_ascii_digit)
        && matches!(
            scalar,
            b"float"
                | b"double"
                | b"half"
                | b"int"
                | b"uint"
                | b"short"
                | b"ushort"
                | b"char"
                | b"uchar"
                | b"bool"
        )
}

fn is_load(statement: &[Token]) -> bool {
    let [kind, variable, equals, value @ .., end] = statement else { return false };
    let mut nesting = 0;
    let is_harmless = |pair: &[Token]| {
        let [token, next] = pair else { return false };
        nesting += i32::from(token.is("(")) - i32::from(token.is(")"));
        let is_call = token.kind == Kind::Name
            && next.is("(")
            && !token.text().starts_with(b"read_image")
            && !token.text().starts_with(b"vload");
        let is_step =
            (token.is("+") || token.is("-")) && next.text() == token.text() && !next.spaced;
        let is_assignment = token.is("=");
        let is_wide = token.kind == Kind::Name
            && (token.text().ends_with(b"long") || token.text().ends_with(b"_t"));
        !(is_call || is_step || is_assignment || is_wide || token.is(",") && nesting == 0)
    };
    is_narrow(kind)
        && variable.kind == Kind::Name
        && equals.is("=")
        && end.is(";")
        && !value.is_empty()
        && statement[3..].windows(2).all(is_harmless)
}

#[cfg(test)]
mod tests {
    use super::only_loads;

    fn kernel(body: &str) -> bool {
        only_loads(
            format!("#pragma x\nkernel void k(global float *a, global float *b) {{\n{body}\n}}")
                .as_bytes(),
            "a",
        )
    }

    #[test]
    fn plain_loads_are_proved() {
        assert!(kernel("float4 v = (i?*((global float4*)((a+i))):(float4)(0,0,0,0)); *b = v.x;"));
        assert!(kernel("for (;;) { float v = a[i] - -1; }"));
    }

    #[test]
    fn anything_that_might_store_is_not() {
        let bodies = [
            "a[0] = 1;",
            "float v = a[0]++;",
            "float v = a[0] += 2;",
            "float v = a[0] <<= 2;",
            "global float *p = a;",
            "float4_ptr p = a;",
            "float v = 1, *p = a;",
            "float v = fract(1, a);",
            "int low = (int)(ulong)a;",
            "#define b a\n*b = 1;",
            "/* } */ *a = 1;",
        ];
        bodies.into_iter().for_each(|body| assert!(!kernel(body), "{body}"));
    }
}
