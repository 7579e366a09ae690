//! The names that a kernel can reach, through the functions that it calls and the macros that it uses.

use std::collections::{HashMap, HashSet};

use super::lines::directive;
use super::token::{Kind, Token, tokenize};
use super::types::text_of;

/// The text has one logical line on each line. It errs towards more names.
pub fn names_reached(text: &str, roots: &str) -> HashSet<String> {
    // What each function or macro mentions.
    let (mut mentions, mut item, mut depth) =
        (HashMap::<_, Vec<_>>::new(), Vec::<Token>::new(), 0usize);
    let names = |tokens: &[Token]| {
        Vec::from_iter(tokens.iter().filter(|it| it.kind == Kind::Name).map(text_of))
    };
    for line in text.lines().map(str::as_bytes) {
        if let Some((word, rest)) = directive(line) {
            let all = names(&tokenize(rest));
            if let (b"define", [name, body @ ..]) = (word, &all[..]) {
                mentions.entry(name.clone()).or_default().extend_from_slice(body);
            }
            continue;
        }
        for token in tokenize(line) {
            depth = (depth + usize::from(token.is("{"))).saturating_sub(usize::from(token.is("}")));
            let is_last = depth == 0 && (token.is("}") || token.is(";"));
            item.push(token);
            if is_last {
                let head = item.windows(2).take_while(|it| !it[0].is("{"));
                let is_function = |it: &&[Token]| {
                    it[0].kind == Kind::Name
                        && it[1].is("(")
                        && !it[0].is("__attribute__")
                        && !it[0].is("reqd_work_group_size")
                };
                head.filter(is_function).take(8).for_each(|it| {
                    mentions.entry(text_of(&it[0])).or_default().extend(names(&item))
                });
                item.clear();
            }
        }
    }
    let (mut reached, mut due) = (HashSet::new(), names(&tokenize(roots.as_bytes())));
    while let Some(name) = due.pop() {
        due.extend(mentions.remove(&name).into_iter().flatten());
        reached.insert(name);
    }
    reached
}

#[test]
fn another_kernels_names_are_not_reached() {
    let text = "#define ADD atomic_add\nvoid f() { ADD(); }\nkernel void one() { f(); } kernel void other() { g(); }";
    assert!(names_reached(text, "one").contains("atomic_add"));
    assert!(!names_reached(text, "other").contains("atomic_add"));
}
