//! Atomics whose order matters, and variables that outlast a launch.

use super::find;
use crate::source::{Atomics, has_variables};

const HEADER: (&str, &str) = ("h.h", "#define SWAP(p) atomic_xchg(p, 1)\n#define STATE int n;");

fn matters(source: &str, options: &str) -> bool {
    let mut atomics = Atomics::default();
    atomics.add_source(source.as_bytes(), options.as_bytes(), &find(source, options, &[HEADER]));
    atomics.finish().to("k")
}

/// A kernel `k` with this body, after `before` and beside a kernel whose order does matter.
fn kernel(before: &str, body: &str) -> String {
    let other = "kernel void other(global int *p) { p[atomic_inc(p)] = 1; }";
    format!("{before}\n{other}\nkernel void k(global int *p) {{\n{body}\n}}")
}

#[test]
fn atomics_that_commute_do_not_count() {
    let cases = [
        ("", "atomic_inc(p); atom_add(p + (1), f(2));"),
        ("", "if (p[1]) atomic_max(p, 1); else (void)atomic_fetch_or_explicit(p, 1, x);"),
        ("", "switch (*p) { case 1: atomic_dec(p); }"),
        ("", "/* x = atomic_inc(p); */ // atomic_xchg(p, 1);\nprintf(\"red.\\n\");"),
        ("#define COUNT(p) (atomic_inc(p))\n#define ADD atomic_add", "COUNT(p); ADD(p, 2);"),
        ("int count(global int *p) { return atomic_inc(p); }", "count(p);"),
        ("int unused(global int *p);\nint unused(global int *p) { return atomic_inc(p); }", ""),
        ("#include \"h.h\"", "int atomic_total = 0;"),
        ("", "#if A\nif (a) {\n#else\nif (b) {\n#endif\natomic_inc(p); }"),
    ];
    for (before, body) in cases {
        assert!(!matters(&kernel(before, body), ""), "{before} {body}");
    }
}

#[test]
fn other_atomics_count_wherever_the_kernel_reaches_them() {
    let cases = [
        ("", "p[atomic_inc(p)] = 1;"),
        ("", "atomic_xchg(p, 1);"),
        ("", "x = c ? 0 : atomic_inc(p);"),
        ("", "x = (int)atomic_inc(p);"),
        ("", "x = ({ atomic_inc(p); });"),
        ("", "atomic_fetch_add((global atomic_float *)p, 1.5f);"),
        ("", "__sync_fetch_and_add(p, 1);"),
        ("", "asm volatile(\"{\\n\\tred.global.add.f32 [%0], %1;}\" :: \"l\"(p));"),
        ("", "#ifdef __NV\natom_cmpxchg(p, 0, 1);\n#endif"),
        ("", "#if 0\n}\n#endif\natomic_xchg(p, 1);"),
        ("#define COUNT(p) atomic_inc(p)", "x = COUNT(p);"),
        ("int a(int *p) { return atomic_inc(p); }\nvoid b(int *p) { p[a(p)] = 0; }", "b(p);"),
        ("#include \"h.h\"", "SWAP(p);"),
        ("#define CAT(a, b) a##b\nvoid f_int(int *p) { atomic_xchg(p, 1); }", "CAT(f_, int)(p);"),
        ("#define MAKE(name) void name(int *p) { atomic_xchg(p, 1); }\nMAKE(f)", "f(p);"),
        ("#define NAME f\nvoid NAME(int *p) { atomic_xchg(p, 1); }", "f(p);"),
    ];
    for (before, body) in cases {
        assert!(matters(&kernel(before, body), ""), "{before} {body}");
    }
    assert!(matters(&kernel("", "OP(p, 1);"), "-D OP=atomic_xchg"));
    assert!(matters("kernel void NAME(global int *p) { atomic_xchg(p, 1); }", "-DNAME=k"));
    assert!(!matters("kernel void NAME(global int *p) { atomic_add(p, 1); }", "-DNAME=k"));
}

#[test]
fn a_binary_is_searched_for_signs() {
    let matters = |bytes: &[u8]| {
        let mut atomics = Atomics::default();
        atomics.add_binary(bytes);
        atomics.finish().to("k")
    };
    let module = |code: &[u32]| -> Vec<u8> {
        [0x0723_0203, 0, 0, 0, 0].iter().chain(code).flat_map(|word| word.to_le_bytes()).collect()
    };
    let (increment, store) = ([6 << 16 | 232, 1, 90, 2, 3, 4], [3 << 16 | 62, 2, 90]);
    assert!(!matters(&module(&increment)));
    assert!(matters(&module(&[&increment[..], &store].concat())));
    assert!(matters(&module(&[7 << 16 | 229, 1, 90, 2, 3, 4, 5])));
    assert!(matters(b"\0_Z14_cl_atomic_incPU8CLglobalVi") && !matters(b"\0_Z3sinf"));
}

#[test]
fn variables_are_found_in_any_spelling() {
    let has = |source: &str| has_variables(source.as_bytes(), b"", &find(source, "", &[HEADER]));
    let variables = [
        "global int count = 0;",
        "int n;",
        "#ifdef cl_khr_fp64\nglobal int n;\n#endif",
        "void f() {}\n__global float all[2 * 2] = {1, 2};",
        "static struct { int a; } s;",
        "struct s one;",
        "constant int *cursor = 0;",
        "global int (*rows)[4];",
        "atomic_int n __attribute__((aligned(8))) = ATOMIC_VAR_INIT(0);",
        "void f() { if (1) { static global int n; } }",
        "#include \"h.h\"\nSTATE",
    ];
    variables.into_iter().for_each(|source| assert!(has(source), "{source}"));
    let others = [
        "kernel void k(global int *a) { global int *b = a; }",
        "typedef global int *p; struct s { global int *q; }; struct t; enum e { A };\n// int n;",
        "constant int t[2 * 2] = {1, 2}; const sampler_t s = 0; global const float pi = 3;",
        "typedef constant int fixed; fixed n = 1; constant char *constant name = \"a\";",
        "static inline int f(int a[2]); void g() { static constant int t[] = {1}; };",
        "#if 0\n}\n#endif\nkernel void k(global float *a) { global float *p = a; }",
    ];
    others.into_iter().for_each(|source| assert!(!has(source), "{source}"));
}
