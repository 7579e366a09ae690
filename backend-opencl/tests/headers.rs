//! Holds the function table and the constants against the system's Khronos headers.
//!
//! It writes C in which each of our claims is a compile-time assertion, and compiles that.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Output, Stdio};

use gputape_backend_opencl::api::{Returns, Role, Signature, TABLE, info, names};

const PRELUDE: &str =
    "#define CL_TARGET_OPENCL_VERSION 300\n#include <stddef.h>\n#include <CL/cl_icd.h>\n";

fn cc(flag: &str, source: &str) -> Output {
    let mut command = Command::new("cc");
    command
        .args(["-xc", "-w", flag, "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().expect("a C compiler; run `cargo xtask test`");
    child.stdin.take().unwrap().write_all(format!("{PRELUDE}{source}").as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn assert_compiles(source: &str) {
    let output = cc("-fsyntax-only", source);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

struct Prototype {
    name: String,
    header: String,
    returns: String,
    /// The declaration of each parameter.
    params: Vec<String>,
}

fn prototypes() -> Vec<Prototype> {
    let output = cc("-E", "");
    assert!(output.status.success(), "the OpenCL headers are missing; run `cargo xtask test`");
    let (mut found, mut header, mut statement) = (Vec::new(), String::new(), String::new());
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if line.starts_with('#') {
            header =
                line.split('"').nth(1).unwrap_or(&header).rsplit('/').next().unwrap().to_owned();
            continue;
        }
        statement = format!("{statement} {line}");
        if line.contains(';') {
            found.extend(parse(&std::mem::take(&mut statement), &header));
        }
    }
    found
}

fn parse(statement: &str, header: &str) -> Option<Prototype> {
    let statement = statement.replace("__attribute__((deprecated))", "");
    let (head, rest) = statement.trim().strip_prefix("extern")?.split_once('(')?;
    let (returns, name) = head.trim().rsplit_once([' ', '*'])?;
    let (mut params, mut depth) = (vec![String::new()], 0);
    for c in rest[..rest.rfind(')')?].chars() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        if c == ',' && depth == 0 { params.push(String::new()) } else { params.last_mut()?.push(c) }
    }
    params.retain(|param| param.trim() != "void");
    let returns = format!("{returns}{}", if head.contains('*') { "*" } else { "" });
    name.starts_with("cl").then(|| Prototype {
        name: name.into(),
        header: header.into(),
        returns,
        params,
    })
}

/// The assertions that `signature` fits `prototype`.
fn claims(signature: &Signature, prototype: &Prototype) -> String {
    let name = signature.name;
    let mut out = format!("void check_{name}({}) {{\n", prototype.params.join(","));
    for (param, declared) in signature.params.iter().zip(&prototype.params) {
        let declarator = declared.split(')').next().unwrap().split('[').next().unwrap();
        let own = declarator.trim().rsplit([' ', '*']).next().unwrap();
        let by_value = matches!(
            param.role,
            Role::U32 | Role::I32 | Role::Bool | Role::Blocking | Role::Info | Role::Enum(_)
        );
        let number = by_value || matches!(param.role, Role::U64 | Role::Size | Role::Flags(_));
        let (size, class) = (if by_value { 4 } else { 8 }, if number { 1 } else { 5 });
        writeln!(out, "_Static_assert(sizeof {own} == {size} && __builtin_classify_type({own}) == {class}, \"{name} {own}\");").unwrap();
        let item = match param.role {
            Role::Errcode | Role::OutU32 => Some(4),
            Role::OutU64 | Role::NewEvent | Role::Triple => Some(8),
            Role::Struct(_, size) => Some(size.into()),
            role => role.room().or(role.length(1)).map(|array| array.1),
        };
        if let Some(item) = item.filter(|_| !declared.contains("void")) {
            writeln!(out, "_Static_assert(sizeof *{own} == {item}, \"{name} *{own}\");").unwrap();
        }
        assert!(
            signature.since == 0 || own == param.name,
            "{name}: {own} is {} in the table",
            param.name
        );
    }
    let returns = prototype.returns.trim();
    let fits = match signature.returns {
        Returns::Status => returns == "cl_int",
        Returns::Nothing => returns == "void",
        Returns::New(_) | Returns::Address => !["cl_int", "void"].contains(&returns),
    };
    assert!(fits, "{name} returns {returns}");
    out + "}\n"
}

#[test]
fn every_core_and_sharing_function_is_in_the_table_with_its_signature() {
    let (mut source, mut core) = (String::new(), 0);
    for prototype in prototypes() {
        let mut known =
            TABLE.iter().filter(|signature| signature.name == prototype.name).peekable();
        let is_core = ["cl.h", "cl_gl.h", "cl_egl.h"].contains(&prototype.header.as_str())
            && !prototype.name.ends_with("INTEL");
        assert!(known.peek().is_some() || !is_core, "{} is not in the table", prototype.name);
        core += u32::from(is_core);
        if known.peek().is_some() {
            let fitting = known.find(|signature| signature.params.len() == prototype.params.len());
            source += &claims(
                fitting.unwrap_or_else(|| panic!("{} has another length", prototype.name)),
                &prototype,
            );
        }
    }
    assert!(core > 120, "only {core} functions were found in the headers");
    assert_compiles(&source);
}

#[test]
fn slots_are_those_of_the_dispatch_table() {
    let (mut source, mut slots) = (String::new(), BTreeSet::new());
    for (signature, slot) in TABLE
        .iter()
        .filter(|signature| signature.since <= 30)
        .filter_map(|signature| Some((signature, signature.slot?)))
    {
        assert!(slots.insert(slot));
        writeln!(
            source,
            "_Static_assert(offsetof(cl_icd_dispatch, {0}) == 8 * {slot}, \"{0}\");",
            signature.name
        )
        .unwrap();
    }
    // The others are Direct3D's.
    assert_eq!(slots.len(), 149 - 16);
    assert_compiles(&source);
}

#[test]
fn constants_have_the_values_of_the_headers() {
    let infos = info::ALL.iter().map(|&(value, name, _)| (i64::from(value), name));
    let mut source = String::new();
    for (value, name) in names::SETS.iter().flat_map(|set| set.values).copied().chain(infos) {
        writeln!(source, "#ifdef {name}\n_Static_assert(({name}) == {value}, \"{name}\");\n#endif")
            .unwrap();
    }
    assert_compiles(&source);
    assert!(info::ALL.is_sorted_by(|a, b| a.0 < b.0));
}

#[test]
fn a_false_claim_does_not_compile() {
    assert!(!cc("-fsyntax-only", "_Static_assert(CL_SUCCESS == 1, \"\");").status.success());
}
