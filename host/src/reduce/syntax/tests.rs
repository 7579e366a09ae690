use super::*;

fn tidied(text: &str) -> String {
    print(&tidy(tokenize(text), Tidiness::All, "k"))
}

#[test]
fn any_layout_gives_a_statement_a_line() {
    let text =
        "kernel void k(global int*y){if(*y>-1e-3f)y[0]+=- -1;else{do y[1]++;while(y[1]<'}');}}";
    let lines = [
        "kernel void k(global int*y) {",
        "    if(*y> -1e-3f) y[0]+= - -1;",
        "    else {",
        "        do y[1]++;",
        "        while(y[1]<'}');",
        "    }",
        "}\n",
    ];
    assert_eq!(tidied(text), lines.join("\n"));
}

#[test]
fn what_has_no_effect_goes() {
    let text = "#define A 1\n#define B 2\ntypedef struct { int a; } S; constant int table[2] = {1, 2};
        void idle(int a) {} int f(int a) { return table[a]; }
        kernel void k(global int *y) { int a = 1, *b, c = A; b = y; idle(a); for (;;) { ; } { *y = c; } }";
    assert_eq!(
        tidied(text),
        "#define A 1\nkernel void k(global int *y) {\n    int c = A;\n    *y = c;\n}\n"
    );
}

#[test]
fn any_tokens_are_laid_out_whole() {
    let parts = [
        "{",
        "}",
        "(",
        ")",
        ";",
        "if",
        "else",
        "do",
        "for",
        "k",
        "int",
        "=",
        ",",
        "\n#if\n",
        "\n#endif\n",
        "\"",
        ":",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text =
            Vec::from_iter((0..random.usize(..24)).map(|_| parts[random.usize(..parts.len())]))
                .join(" ");
        let squeezed = |text: &str| text.replace([' ', '\n'], "");
        assert_eq!(squeezed(&print(&tokenize(&text))), squeezed(&text));
        assert!(squeezed(&tidied(&text)).len() <= squeezed(&text).len());
        for (_, pass) in crate::reduce::edits::PASSES {
            pass(&tokenize(&text), "k")
                .iter()
                .for_each(|(_, cuts)| drop(apply(&tokenize(&text), cuts)));
        }
    }
}
