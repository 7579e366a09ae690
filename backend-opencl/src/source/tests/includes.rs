use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::super::{File, Includes, find_includes, redirect_includes};
use super::find;

/// Each edge as `includer:line>header`.
fn edges(includes: &Includes) -> String {
    let name = |file: usize| String::from_utf8_lossy(&includes.files[file].path);
    let edges = includes.edges.iter().map(|edge| {
        let from = edge.from.map(name).unwrap_or_default();
        format!("{from}:{}>{}", edge.line, name(edge.file))
    });
    edges.collect::<Vec<_>>().join(" ")
}

#[test]
fn search_order() {
    let disk = [
        ("a.h", ""),
        ("c.h", ""),
        ("only.h", ""),
        ("my inc/a.h", ""),
        ("my inc/c.h", ""),
        ("/two/sub/b.h", "#include \"c.h\"\n#include <c.h>\n#include \"only.h\""),
        ("/two/sub/c.h", ""),
    ];
    let source = "#include \"a.h\"\n#include <a.h>\n#include <sub//b.h>\n#include \"/two/sub/c.h\"";
    assert_eq!(
        edges(&find(source, "-I \"my inc\" -I/two/", &disk)),
        ":1>a.h :2>my inc/a.h :3>/two/sub/b.h /two/sub/b.h:1>/two/sub/c.h \
         /two/sub/b.h:2>my inc/c.h /two/sub/b.h:3>only.h :4>/two/sub/c.h"
    );
}

#[test]
fn lines_are_physical_and_only_directives_count() {
    let source = "// #include \"a.h\"\r\n/*\n#include \"a.h\"\n*/ #\\\ninclude \"a.h\" // x\n\
                  x \\\n#include \"a.h\"\n#include \"missing.h\"\n#include\"a.h\"";
    assert_eq!(edges(&find(source, "", &[("a.h", "")])), ":4>a.h :9>a.h");
}

#[test]
fn operands_can_be_macros() {
    let disk = [("/k/a.h", "#define NEXT <b.h>"), ("b.h", ""), ("c.h", "")];
    let options = r#"-D DIR=/k -D XS(x)=#x -D S(x)=XS(x) -DKEPT="c.h" -DESCAPED=\"c.h\""#;
    let source = "#include S(DIR/a.h)\n#include NEXT\n#include KEPT\n#include ESCAPED";
    let found = find(source, options, &disk);
    assert_eq!(edges(&found), ":1>/k/a.h :2>b.h :3>c.h :4>c.h");
}

#[test]
fn inactive_regions_are_searched_but_define_nothing() {
    let disk = [
        ("device.h", "#undef H\n#define H \"y.h\"\n#include \"deep.h\""),
        ("deep.h", "#include \"device.h\""),
        ("x.h", ""),
        ("y.h", ""),
    ];
    let source = "#define H \"x.h\"\n#ifdef cl_khr_fp16\n#include \"device.h\"\n#endif\n#include H";
    assert_eq!(
        edges(&find(source, "", &disk)),
        ":3>device.h device.h:3>deep.h deep.h:1>device.h :5>x.h"
    );
}

#[test]
fn an_active_directive_replaces_the_guess_made_while_inactive() {
    let disk = [("pick.h", "#include H"), ("x.h", ""), ("y.h", "")];
    let source = "#if 0\n#include \"pick.h\"\n#endif\n#define H \"y.h\"\n#include \"pick.h\"";
    let found = find(source, "-DH=<x.h>", &disk);
    assert_eq!(edges(&found), ":2>pick.h pick.h:1>y.h :5>pick.h");
}

#[test]
fn one_file_under_several_paths_is_kept_once() {
    let once = "#pragma once\n#include \"../inc/./a.h\"";
    let disk = [("inc/a.h", once), ("/project/inc/a.h", once)];
    let found = find("#include \"inc/a.h\"\n#include <a.h>", "-I/project/inc", &disk);
    assert_eq!(edges(&found), ":1>inc/a.h inc/a.h:2>inc/a.h :2>inc/a.h");
    assert_eq!(found.files.len(), 1);
}

#[test]
fn embedded_headers_win_over_the_disk() {
    let file = |path: &str, text: &str| File { path: path.into(), text: text.into() };
    let embedded = [
        file("./lib/a.h", "#include \"b.h\"\n#include \"disk.h\""),
        file("lib/b.h", "first"),
        file("lib/b.h", "second"),
    ];
    let mut read = |_: &[u8]| Some(b"disk".to_vec());
    let found = find_includes(b"#include <lib/a.h>", b"-I inc", &embedded, &mut read);
    assert_eq!(found.files[..2], embedded[..2]);
    assert_eq!(found.files[2..], [file("lib/disk.h", "disk")]);
}

#[test]
fn each_path_is_read_once() {
    let mut asked = Vec::new();
    let mut read = |path: &[u8]| {
        asked.push(path.to_vec());
        (path == b"inc/a.h").then(Vec::new)
    };
    let source = "#include \"a.h\"\n".repeat(3);
    find_includes(source.as_bytes(), b"-Iinc", &[], &mut read);
    assert_eq!(asked, [&b"a.h"[..], b"inc/a.h"]);
}

#[test]
fn redirecting_keeps_everything_else() {
    let text = b"\xff\n  #include <a> // why\r\n#include \\\r\n F(/*\n*/b)\n#define X\n#include <c>\n#include <d>";
    let targets = [(8, "3.h"), (2, "0.h"), (3, "1.h"), (6, "no"), (99, "no")];
    let expected = b"\xff\n  #include \"0.h\" // why\r\n#include \\\r\n\\\n\"1.h\"\n#define X\n#include <c>\n#include \"3.h\"";
    assert_eq!(redirect_includes(text, &targets), expected);
}
