//! The ways in which a source can be made smaller.

use std::ops::Range;

use super::syntax::{
    Cut, Form, Node, Token, after, declarators, function, ids, inside, outermost, parse, split,
    without_parts,
};

/// Edits are tried in the order of these. An edit keeps its own while others are made.
pub type Order = [i64; 4];
pub type Edits = Vec<(Order, Vec<Cut>)>;
/// It gets the kernel's name too.
pub type Pass = fn(&[Token], &str) -> Edits;

/// The last needs many tests for little, and so comes after the grid and the data.
pub const PASSES: [(&str, Pass); 9] = [
    ("conditions", conditions),
    ("statements", statements),
    ("branches", branches),
    ("values", values),
    ("parameters", parameters),
    ("declarations", declarations),
    ("tables", tables),
    ("trifles", trifles),
    ("operands", operands),
];

const BINARY: [&str; 18] = [
    "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "&&", "||", "<", ">", "<=", ">=", "==",
    "!=",
];

fn cut(tokens: &[Token], span: Range<usize>) -> Cut {
    (ids(tokens, span), None)
}

/// Later text comes first: a function's callers follow it, and a value's uses.
fn last_first(token: &Token) -> i64 {
    -i64::from(token.id)
}

/// Each node in a function, with the first two numbers of its order.
fn in_functions<'a>(
    tokens: &'a [Token],
    nodes: &'a [Node],
) -> impl Iterator<Item = (&'a Node, [i64; 2])> {
    nodes.iter().filter(|it| it.form == Form::Headed).flat_map(|function| {
        let rank = last_first(&tokens[function.children[0].span.start]);
        function.all().into_iter().map(move |(node, depth)| (node, [rank, depth as i64]))
    })
}

/// Takes out runs of these, from all of them down to each alone.
fn runs(tokens: &[Token], spans: &[Range<usize>], [rank, depth]: [i64; 2]) -> Edits {
    let sizes = std::iter::successors(Some(spans.len().next_power_of_two()), |size| Some(size / 2));
    let mut edits = Edits::new();
    for size in sizes.take_while(|&size| size > 0) {
        // A short run has been tried at a larger size.
        for run in spans.rchunks(size).filter(|run| 2 * run.len() > size) {
            let order = [rank, depth, -(size as i64), last_first(&tokens[run[0].start])];
            edits.push((order, run.iter().map(|span| cut(tokens, span.clone())).collect()));
        }
    }
    edits
}

/// Keeps one branch of an `#if`, or none. Outer ones come first.
fn conditions(tokens: &[Token], _: &str) -> Edits {
    let (mut open, mut edits) = (Vec::<Vec<usize>>::new(), Edits::new());
    for (at, token) in tokens.iter().enumerate().filter(|(_, it)| it.is_condition()) {
        match token.directive() {
            Some(name) if name.starts_with("if") => open.push(vec![at]),
            _ => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
        }
        let Some(marks) = open.pop_if(|_| token.directive() == Some("endif")) else { continue };
        let order = |choice: usize| [tokens[marks[0]].id.into(), choice as i64, 0, 0];
        edits.push((order(0), vec![cut(tokens, marks[0]..at + 1)]));
        for (index, branch) in marks.windows(2).enumerate() {
            edits.push((
                order(index + 1),
                vec![cut(tokens, marks[0]..branch[0] + 1), cut(tokens, branch[1]..at + 1)],
            ));
        }
    }
    edits
}

/// Declarations stay, and go by themselves once nothing uses them.
fn statements(tokens: &[Token], _: &str) -> Edits {
    let nodes = parse(tokens);
    let can_go =
        |it: &&Node| !tokens[it.span.start].is_condition() && declarators(tokens, it).is_empty();
    let blocks = in_functions(tokens, &nodes).filter(|(node, _)| node.form == Form::Block);
    let of_block = |(block, rank): (&Node, _)| {
        runs(
            tokens,
            &Vec::from_iter(block.children.iter().filter(can_go).map(|it| it.span.clone())),
            rank,
        )
    };
    blocks.flat_map(of_block).collect()
}

/// Puts a body in place of its `if`, its loop or its block.
fn branches(tokens: &[Token], _: &str) -> Edits {
    let (nodes, mut edits) = (parse(tokens), Edits::new());
    for (node, [rank, depth]) in in_functions(tokens, &nodes) {
        let Range { start, end } = node.span;
        let mut choices = Vec::new();
        for body in node.children.iter().filter(|_| node.form == Form::Control) {
            let head = start..body.span.start;
            let first = (tokens[start].is("for")).then(|| {
                outermost(tokens, inside(tokens, start + 1)).find(|&at| tokens[at].is(";"))
            });
            choices.push(match first.flatten() {
                Some(semicolon) => vec![start..start + 2, semicolon + 1..head.end],
                None => vec![head, body.span.end..end],
            });
        }
        let inner =
            node.children.iter().filter(|it| node.form == Form::Block && it.form == Form::Block);
        choices.extend(
            inner.map(|it| vec![it.span.start..it.span.start + 1, it.span.end - 1..it.span.end]),
        );
        if let [body, other] = &node.children[..]
            && node.form == Form::Control
        {
            choices.push(Vec::from_iter(Some(body.span.end..other.span.end)));
        }
        for (index, spans) in choices.into_iter().enumerate() {
            let cuts = spans.into_iter().filter(|it| !it.is_empty()).map(|span| cut(tokens, span));
            edits.push(([rank, depth, last_first(&tokens[start]), index as i64], cuts.collect()));
        }
    }
    edits
}

/// What a statement assigns, returns or starts its variables with.
fn assigned(tokens: &[Token], node: &Node) -> Vec<Range<usize>> {
    let (all, end) = (declarators(tokens, node), node.span.end - 1);
    let assigns =
        |at: &usize| tokens[*at].is_any(&["=", "+=", "-=", "*=", "/=", "|=", "^=", "&=", "return"]);
    let own = outermost(tokens, node.span.clone())
        .find(assigns)
        .filter(|_| all.is_empty() && node.form == Form::Simple);
    all.into_iter()
        .filter_map(|it| it.value)
        .chain(own.map(|at| at + 1..end))
        .filter(|it| !it.is_empty())
        .collect()
}

/// Puts a constant in place of a value, so that all that led to it can go.
fn values(tokens: &[Token], _: &str) -> Edits {
    let (nodes, mut edits) = (parse(tokens), Edits::new());
    for (node, [rank, _]) in in_functions(tokens, &nodes) {
        for value in assigned(tokens, node)
            .into_iter()
            .filter(|it| it.len() > 1 || tokens[it.start].is_name())
        {
            for (index, constant) in ["1", "0"].into_iter().enumerate() {
                let order = [rank, last_first(&tokens[value.start]), index as i64, 0];
                edits.push((order, vec![(ids(tokens, value.clone()), Some(constant))]));
            }
        }
    }
    edits
}

/// The cuts that take a function's unused parameters out of it and its calls, and whether each is unused.
pub fn unused_parameters(tokens: &[Token], node: &Node) -> Option<(Vec<Cut>, Vec<bool>)> {
    let (name, parameters) = function(tokens, node)?;
    let is_unused = Vec::from_iter(parameters.iter().map(|span| {
        let names = outermost(tokens, span.clone()).map(|at| &tokens[at]);
        let own = names.filter(|it| it.is_name() && !it.is("__attribute__")).last();
        own.is_some_and(|own| {
            !own.is("void")
                && !tokens[node.children[0].span.clone()].iter().any(|it| it.text == own.text)
        })
    }));
    let calls = (1..tokens.len())
        .filter(|&at| tokens[at].is("(") && tokens[at - 1].text == tokens[name].text);
    let lists =
        calls.map(|at| split(tokens, inside(tokens, at))).filter(|it| it.len() == parameters.len());
    let cuts = Vec::from_iter(
        lists.flat_map(|list| without_parts(tokens, &list, |index| is_unused[index])),
    );
    (!cuts.is_empty()).then_some((cuts, is_unused))
}

pub fn is_named(tokens: &[Token], node: &Node, name: &str) -> bool {
    function(tokens, node).is_some_and(|(at, _)| tokens[at].is(name))
}

fn parameters(tokens: &[Token], kernel: &str) -> Edits {
    let edit = |node: &Node| {
        Some(([tokens[node.span.start].id.into(), 0, 0, 0], unused_parameters(tokens, node)?.0))
    };
    parse(tokens).iter().filter(|it| !is_named(tokens, it, kernel)).filter_map(edit).collect()
}

/// What tidying leaves: definitions that a macro may use, pragmas, and variables whose values have effects.
fn declarations(tokens: &[Token], kernel: &str) -> Edits {
    let nodes = parse(tokens);
    let is_unused =
        |name: usize| tokens.iter().filter(|it| it.text == tokens[name].text).count() == 1;
    let can_go = |it: &&Node| {
        !tokens[it.span.start].is_condition()
            && !is_named(tokens, it, kernel)
            && function(tokens, it).is_none_or(|it| is_unused(it.0))
    };
    let local = in_functions(tokens, &nodes)
        .map(|it| it.0)
        .filter(|it| declarators(tokens, it).iter().any(|it| is_unused(it.name)));
    let spans = Vec::from_iter(nodes.iter().filter(can_go).chain(local).map(|it| it.span.clone()));
    runs(tokens, &spans, [0, 0])
}

/// Drops the end of a list of initial values.
fn tables(tokens: &[Token], _: &str) -> Edits {
    let mut edits = Edits::new();
    for open in (1..tokens.len()).filter(|&at| tokens[at].is("{") && tokens[at - 1].is("=")) {
        let all = inside(tokens, open);
        let parts = split(tokens, all.clone());
        for kept in
            std::iter::successors(Some(1), |it| Some(2 * it)).take_while(|&it| it < parts.len())
        {
            edits.push((
                [tokens[open].id.into(), kept as i64, 0, 0],
                vec![cut(tokens, parts[kept - 1].end..all.end)],
            ));
        }
    }
    edits
}

/// Takes out all of one kind at once: attributes, qualifiers, terms that change nothing, and needless brackets.
fn trifles(tokens: &[Token], _: &str) -> Edits {
    let is = |at: usize, texts: &[&str]| tokens.get(at).is_some_and(|it| it.is_any(texts));
    let ends_term = |at| is(at, &["+", "-", ")", "]", ";", ","]);
    let starts_term = |at: usize| at > 0 && is(at - 1, &["(", "[", "=", ",", "+"]);
    let mut kinds: [Vec<Range<usize>>; 5] = Default::default();
    for at in 0..tokens.len() {
        if is(at, &["__attribute__"]) && is(at + 1, &["("]) {
            kinds[usize::from(!is(at + 3, &["reqd_work_group_size"]))]
                .push(at..after(tokens, at + 1));
        } else if is(at, &["restrict", "__restrict", "__restrict__"]) {
            kinds[1].push(at..at + 1);
        } else if is(at, &["+"]) && is(at + 1, &["0"]) && ends_term(at + 2)
            || is(at, &["*", "/"]) && is(at + 1, &["1"])
        {
            kinds[2].push(at..at + 2);
        } else if starts_term(at)
            && (is(at, &["0"]) && is(at + 1, &["+"]) && !is(at - 1, &["+"])
                || is(at, &["1"]) && is(at + 1, &["*"]))
        {
            kinds[3].push(at..at + 2);
        } else if is(at, &["("]) && at > 0 && after(tokens, at) > at + 2 {
            let end = after(tokens, at);
            let is_whole = is(at - 1, &["(", "[", "=", ",", ";", "{", "}"])
                && is(end, &[")", "]", ";", ",", "="])
                && split(tokens, at + 1..end - 1).len() == 1;
            let is_attribute = at > 1 && is(at - 2, &["__attribute__"]);
            kinds[4].extend(
                [at..at + 1, end - 1..end].into_iter().filter(|_| is_whole && !is_attribute),
            );
        }
    }
    let edit = |(index, spans): (usize, Vec<Range<usize>>)| {
        ([index as i64, 0, 0, 0], spans.into_iter().map(|span| cut(tokens, span)).collect())
    };
    kinds.into_iter().enumerate().filter(|(_, spans)| !spans.is_empty()).map(edit).collect()
}

/// Drops one side of an operator, or puts a call's first argument in its place.
fn operands(tokens: &[Token], _: &str) -> Edits {
    let (nodes, mut edits) = (parse(tokens), Edits::new());
    let mut due = Vec::from_iter(
        in_functions(tokens, &nodes).flat_map(|(node, _)| assigned(tokens, node)).map(|it| (it, 0)),
    );
    while let Some((span, depth)) = due.pop() {
        let outer = Vec::from_iter(outermost(tokens, span.clone()));
        let is_binary = |at: &&usize| {
            let last = &tokens[**at - 1];
            **at > span.start
                && tokens[**at].is_any(&BINARY)
                && (last.is_name() || last.is_number() || last.is_any(&[")", "]"]))
        };
        let mut choices = Vec::new();
        if let Some(&at) = outer
            .iter()
            .filter(is_binary)
            .rfind(|&&at| !tokens[at].is_any(&["*", "/", "%"]))
            .or(outer.iter().rfind(is_binary))
        {
            choices.extend([at..span.end, span.start..at + 1].map(|it| vec![it]));
            due.extend([span.start..at, at + 1..span.end].map(|it| (it, depth + 1)));
        } else {
            for &open in outer.iter().filter(|&&at| tokens[at].is_any(&["(", "["])) {
                let (all, parts) = (inside(tokens, open), split(tokens, inside(tokens, open)));
                let is_call = open > span.start
                    && tokens[open].is("(")
                    && tokens[open - 1].is_name()
                    && !tokens[open - 1].text.starts_with("get_");
                choices.extend(
                    parts
                        .first()
                        .filter(|_| is_call)
                        .map(|first| vec![open - 1..open, first.end..all.end]),
                );
                due.extend(parts.into_iter().map(|it| (it, depth + 1)));
            }
        }
        for (index, spans) in choices.into_iter().enumerate() {
            let cuts = spans.into_iter().filter(|it| !it.is_empty()).map(|span| cut(tokens, span));
            edits.push(([depth, last_first(&tokens[span.start]), index as i64, 0], cuts.collect()));
        }
    }
    edits
}
