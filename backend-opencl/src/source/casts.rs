//! What lies behind parameters that are declared as bytes, as OpenCV's are.

use std::collections::{HashMap, HashSet};

use gputape_core::schema::Format;
use gputape_engine::Element;

use super::includes::Includes;
use super::kernels::preprocess;
use super::token::{Kind, Token};
use super::types::text_of;

/// A function, one of its pointers, and the one type of float to which it casts that, or `None` if it never
/// casts it.
pub type Cast = (String, String, Option<Element>);

/// Each pointer that its function casts to one type of float, to no other type but bytes, and never indexes,
/// and each that it only indexes.
pub fn casts(source: &[u8], options: &[u8], includes: &Includes, predefined: &[&str]) -> Vec<Cast> {
    let (mut all, mut item, mut depth) = (Vec::new(), Vec::new(), 0usize);
    preprocess(source, options, includes, predefined, &mut |token| {
        depth = (depth + usize::from(token.is("{"))).saturating_sub(usize::from(token.is("}")));
        let is_last = depth == 0 && (token.is("}") || token.is(";"));
        item.push(token);
        if is_last {
            all.extend(in_function(&std::mem::take(&mut item)).into_iter().flatten());
        }
    });
    all
}

fn in_function(tokens: &[Token]) -> Option<Vec<Cast>> {
    let body = tokens.iter().position(|it| it.is("{"))?;
    let function = tokens[..body].windows(3).find(|it| it[0].is("void") && it[2].is("("))?;
    let (mut aliases, mut found) = (HashMap::<&[u8], &[u8]>::new(), HashMap::new());
    let mut indexed = HashSet::new();
    for at in (body..tokens.len()).filter(|&at| tokens[at].kind == Kind::Name) {
        let name = aliases.get(tokens[at].text()).copied().unwrap_or(tokens[at].text());
        let is_skipped =
            |it: &&Token| it.is("(") || it.is("&") || it.is("const") || it.is("restrict");
        let before =
            Vec::from_iter(tokens[..at].iter().rev().take(12).filter(|it| !is_skipped(it)));
        let is_indexed = tokens.get(at + 1).is_some_and(|it| it.is("[")) && !tokens[at - 1].is("&");
        let element = match before[..] {
            [close, star, to, ..] if close.is(")") && star.is("*") => {
                Element::parse(&text_of(to)).map(|it| it.0)
            }
            _ if is_indexed => {
                indexed.insert(name);
                continue;
            }
            [equals, alias, star, ..] if equals.is("=") && star.is("*") => {
                aliases.insert(alias.text(), name);
                continue;
            }
            _ => continue,
        };
        if element.is_none_or(|it| it.size > 1) {
            let known = found.entry(name).or_insert(element);
            *known = known.filter(|it| Some(*it) == element);
        }
    }
    let cast = |name: &Token| {
        let element = match (found.get(name.text()), indexed.contains(name.text())) {
            (Some(&Some(element)), false) if element.format == Format::Float => Some(element),
            (None, true) => None,
            _ => return None,
        };
        Some((text_of(&function[1]), text_of(name), element))
    };
    Some(tokens[..body].iter().filter_map(cast).collect())
}

#[test]
fn only_a_pointer_with_one_float_type_has_a_cast() {
    let source =
        "kernel void k(global uchar *a, global uchar *b, global uchar *c, global uchar *d, global uchar *e) {
        e[0] = 1;
        global uchar *row = b + 8; *(global T4 *)(a + 4) = *(const global half *)row;
        c[0] = *(global float *)c; *(global int *)d = *(global float *)&d[4]; }";
    let mut found = casts(source.as_bytes(), b"-D T4=float4", &Includes::default(), &[]);
    found.sort_by_key(|it| it.1.clone());
    let expected = [("a", Some(Element::float(4))), ("b", Some(Element::float(2))), ("e", None)];
    assert_eq!(found, expected.map(|(name, element)| ("k".into(), name.into(), element)));
}
