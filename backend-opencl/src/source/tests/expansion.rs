use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::super::expand::expand_text;
use super::super::options;
use super::super::preprocessor::{Goal, Headers, Preprocessor, Request};
use super::super::types::text_of;

struct NoHeaders;

impl Headers for NoHeaders {
    fn find(&mut self, _: &Request) -> Option<usize> {
        None
    }

    fn text(&self, _: usize) -> &[u8] {
        &[]
    }
}

/// The tokens that the compiler would see, with one space between each two.
fn preprocess(source: &str, options: &str) -> String {
    let (mut macros, _) = options::parse(options.as_bytes(), &[]);
    let mut headers = NoHeaders;
    let mut preprocessor = Preprocessor::new(source.as_bytes(), &mut headers, Goal::Text);
    let mut tokens = Vec::new();
    let mut lines = |macros: &mut _| preprocessor.next_line(macros);
    expand_text(&mut macros, &mut lines, &mut |t| tokens.push(text_of(&t)));
    tokens.join(" ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(preprocess(source, ""), *expected, "in {source:?}");
    }
}

#[test]
fn comments_splices_and_newlines() {
    check(&[
        ("\u{feff}#define A 1\r\nA\r#undef A\rA", "1 A"),
        ("a/* x\n y */b // c \\\n d\ne", "a b e"),
        ("ab\\\ncd ef\\ \t\r\ngh", "abcd efgh"),
        ("/\\\n* x *\\\n/ a /*/ b */", "a"),
        (r#""/*" '"' "\"//" a"#, r#""/*" '"' "\"//" a"#),
        ("#if 0\nit's /*\n#endif\na", "a"),
        ("/* x\n */ # /**/ define A /*\n*/ 1\nA", "1"),
        ("1e+3+1.f a.b", "1e+3 + 1.f a . b"),
    ]);
}

#[test]
fn macros_are_rescanned_but_never_inside_themselves() {
    check(&[
        ("#define A B + A\n#define B A\nA", "A + A"),
        ("#define F(x) x\n#define A F(A) 1\nF(A)", "A 1"),
        ("#define F(x) [x]\nF(F(1)) F + F\n(\n2)", "[ [ 1 ] ] F + [ 2 ]"),
        ("#define F(x) x G\n#define G(x) x F\nF(1)(2)(3)", "1 2 3 G"),
        ("#define F (x)\nF(1)", "( x ) ( 1 )"),
        ("#define F(a,b) b a\nF((1,2),) F(,3)", "( 1 , 2 ) 3"),
        ("#define F(a) a\nF(1\n#ifdef F\n2\n#else\n3\n#endif\n)", "1 2"),
    ]);
}

#[test]
fn stringifying_pasting_and_variadics() {
    let strings = "#define S(x) #x\n#define X(x) S(x)\n#define P /a b\n#define E\n";
    let pastes = "#define C(a,b,c) a##b##c\n#define N 4\n#define x4 y\n";
    check(&[
        (&format!("{strings}S(P) X(P/c.h) X(1 E+2)"), r#""P" "/a b/c.h" "1 +2""#),
        (&format!("{strings}X(1+P) S( \"\\n\"  a )"), r#""1+/a b" "\"\\n\" a""#),
        (&format!("{pastes}C(x,N,) C(x,,4) z C(,,) C(,a,b)"), "xN y z ab"),
        (&format!("{pastes}C(1 a,b c,d 2)"), "1 ab cd 2"),
        ("#define V(a,...) __VA_ARGS__ a\nV(1,2,3) V(4)", "2 , 3 1 4"),
        ("#define V(a,r...) f(a,##r)\nV(1) V(1,2)", "f ( 1 ) f ( 1 , 2 )"),
    ]);
}

#[test]
fn conditions() {
    let holds = |condition: &str| {
        let prelude = "#define A 2\n#define HAS defined(A)\n#define F(x) (x+1)";
        preprocess(&format!("{prelude}\n#if {condition}\nyes\n#endif"), "") == "yes"
    };
    for condition in [
        "1 + 2 * 3 == 7 && 8 - 2 - 1 == 5",
        "defined A && defined(A) && !defined(B) && HAS",
        "F(A) == 3 && unknown == 0 && true",
        "-1 < 0 && -1 > 0u && -8 >> 1 == -4 && -7 / 2 == -3 && -7 % 2 == -1",
        "0x1fUL == 31 && 017 == 15 && 0b11 == 3 && 'a' == 97 && '\\n' == 10",
        "(1 << 4 | 3 & 1 ^ 2) == 19 && ~0 == -1 && 2 >= 2 && 2 <= 2 && 1 != 2",
        "0 ? 0 : 1 ? 1 : 0",
        "1 || 1 / 0",
        "!__has_extension(x)",
        "__OPENCL_VERSION__ >= CL_VERSION_1_1",
    ] {
        assert!(holds(condition), "{condition}");
        assert!(!holds(&format!("!({condition})")), "{condition}");
    }
    for malformed in ["", "1 +", "(1", "1 1", "1.5", "\"a\""] {
        assert!(!holds(malformed), "{malformed}");
    }
    check(&[
        ("#if 0\na\n#elif 1\nb\n#elif 1\nc\n#else\nd\n#endif", "b"),
        ("#if 0\n#if 0\n#else\na\n#endif\n#else\nb\n#endif", "b"),
        ("#ifndef A\na\n#endif\n#ifdef A\nb\n#endif\n#endif\nc", "a c"),
    ]);
}

#[test]
fn options_define_macros() {
    for (options, expected) in [
        ("-DA -D B=2  -DC=", "1 2"),
        ("-DA=1 -DB=2 -UA -U B", "A B C"),
        ("-DA=\"x y\" -D \"B=z w\" -DC='u v'", "x y z w u v"),
        (r#"-DA=\"x\" -DB='c' -DC=a\ b"#, r#""x" 'c' a b"#),
        ("-DF(x,y)=y==x -DA=F(1,2)\n-w\t-DB=3\0-DC", "2 == 1 3 C"),
        ("-cl-std=CL2.0 -DA=__OPENCL_C_VERSION__ -D", "200 B C"),
    ] {
        assert_eq!(preprocess("A B C", options), expected, "with {options}");
    }
}
