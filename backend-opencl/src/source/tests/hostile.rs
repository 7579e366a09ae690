//! Input made to crash or stall a preprocessor. What follows it must still be read.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::super::{Include, Includes, find_includes, kernels, redirect_includes};
use super::{find, std};

/// Checks on a small stack that a header and a kernel after `trouble` are found.
fn survives(trouble: String, disk: &'static [(&str, &str)]) {
    let check = move || {
        let source = format!("{trouble}\n;\n#define LAST <last.h>\n#include LAST");
        let disk = [disk, &[("last.h", "kernel void last(int x) {}")]].concat();
        let includes = find(&source, "", &disk);
        let found = kernels(source.as_bytes(), b"", &includes, &[]);
        assert_eq!(found.last().map(|kernel| &*kernel.name), Some("last"));
    };
    // The injected library is always optimised.
    let kib = if cfg!(debug_assertions) { 256 } else { 64 };
    let small_stack = std::thread::Builder::new().stack_size(kib << 10);
    small_stack.spawn(check).unwrap().join().unwrap();
}

#[test]
fn macro_bombs() {
    let doubling: String = (0..60).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    survives(format!("#define M0\n{doubling}#if M60\n#endif\nM60"), &[]);
    for body in ["x x", "C(x,x)", "S(x) S(x)"] {
        let helpers = "#define C(a,b) a##b\n#define S(a) #a";
        let call = format!("{}a{}", "D(".repeat(40), ")".repeat(40));
        survives(format!("{helpers}\n#define D(x) {body}\n#include {call}\n{call}"), &[]);
    }
}

#[test]
fn deep_nesting() {
    let deep = |open: &str, close: &str| open.repeat(10_000) + "1" + &close.repeat(10_000);
    for (open, close) in [("(", ")"), ("-", ""), ("1?1:", ""), ("1||1&&1|(", ")")] {
        survives(format!("#if {}\n#endif", deep(open, close)), &[]);
    }
    survives(format!("#define F(x) x\n{}", deep("F(", ")")), &[]);
    survives(deep("{", "}"), &[]);
    survives(deep("\n#if 1\n", "\n#endif"), &[]);
    let chain: String = (0..10_000).map(|n| format!("#define M{} M{n}\n", n + 1)).collect();
    survives(chain + "M10000", &[]);
}

#[test]
fn include_loops() {
    const LOOP: &str = "#include \"./a.h\"\n#include \"x/../a.h\"";
    survives("#include <a.h>".into(), &[("a.h", LOOP)]);
}

#[test]
fn endless_paths() {
    let text = b"#include \"a/x.h\"\n#include \"b/y.h\"";
    let found = find_includes(text, b"", &[], &mut |_| Some(text.to_vec()));
    assert!((2..=4096).contains(&found.files.len()));
}

#[test]
fn an_edge_to_no_file_is_passed_over() {
    let includes = Includes {
        files: Vec::new(),
        edges: alloc::vec![Include { from: None, line: 1, file: usize::MAX }],
    };
    let source = b"#include <a.h>\nkernel void k() {}";
    assert_eq!(kernels(source, b"", &includes, &[]).len(), 1);
}

#[test]
fn random_text_keeps_its_lines_and_edges_when_redirected() {
    let pieces: Vec<&[u8]> = b"\n#include ~\n#include <a>~\n#define ~\n#if ~\n#else~\n#endif~\n~\r~\\~\
        /*~*/~//~\"~'~<~>~(~)~(~)~[~]~{~}~,~;~#~##~...~*~/~-~?~:~ ~ ~A~B~A(~a~0~9u~\xff~\0~defined ~\
        __VA_ARGS__~kernel void k(~typedef ~struct ~int ~global ~__attribute__~-D~-I~="
        .split(|&byte| byte == b'~')
        .collect();
    let mut state = 1u64;
    let mut text = |length: usize| {
        let mut text = Vec::new();
        for _ in 0..length {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            text.extend_from_slice(pieces[(state >> 33) as usize % pieces.len()]);
        }
        text
    };
    let mut redirected = 0;
    for _ in 0..5_000 {
        let (source, options) = (text(60), text(6));
        let includes = find_includes(&source, &options, &[], &mut |_| Some(Vec::new()));
        kernels(&source, &options, &includes, &[]);

        let targets: Vec<_> = includes.edges.iter().map(|edge| (edge.line, "new")).collect();
        let changed = redirect_includes(&source, &targets);
        let mut only_new = |path: &[u8]| (path == b"new").then(Vec::new);
        let again = find_includes(&changed, &options, &[], &mut only_new);
        let found: Vec<_> = again.edges.iter().map(|edge| (edge.line, "new")).collect();
        assert_eq!(found, targets, "in {}", source.escape_ascii());
        redirected += targets.len();
    }
    assert!(redirected > 1_000);
}
