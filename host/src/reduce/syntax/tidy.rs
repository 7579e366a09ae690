//! Takes out what has no effect, with no test of its own: unused definitions and variables, and empty statements.

use std::collections::{HashMap, HashSet};

use super::{
    Cut, Form, Node, Token, apply, declarators, function, ids, outermost, parse, without_parts,
    words,
};

/// Dead code can be what makes a compiler go wrong, and a macro can hide a use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tidiness {
    None,
    Definitions,
    All,
}

/// `roots` has the kernel's name, and the build options, which may name more.
pub fn tidy(mut tokens: Vec<Token>, tidiness: Tidiness, roots: &str) -> Vec<Token> {
    loop {
        let nodes = parse(&tokens);
        let mut cuts =
            if tidiness == Tidiness::None { Vec::new() } else { unused(&tokens, &nodes, roots) };
        if cuts.is_empty() && tidiness == Tidiness::All {
            cuts = Locals::of(&tokens, &nodes, roots).cuts(&nodes);
        }
        if cuts.is_empty() {
            return tokens;
        }
        tokens = apply(&tokens, &cuts);
    }
}

/// What a definition outside any function names. It is empty if that cannot be told.
fn defined<'a>(tokens: &'a [Token], node: &Node) -> Vec<&'a str> {
    let (first, own) = (&tokens[node.span.start], &tokens[node.span.clone()]);
    let is_declared = |at: &usize| {
        *at > node.span.start
            && tokens[*at].is_name()
            && !tokens[*at].text.starts_with("__attribute")
            && tokens
                .get(at + 1)
                .is_some_and(|it| it.is_any(&["=", "[", ";", ",", "(", "{", "__attribute__"]))
            && !tokens[*at].is_any(&["struct", "union"])
    };
    match node.form {
        Form::Directive if matches!(first.directive(), Some("define" | "undef")) => {
            words(&first.text).skip(1).take(1).collect()
        }
        Form::Headed => function(tokens, node)
            .filter(|it| it.0 > node.span.start)
            .map(|it| &*tokens[it.0].text)
            .into_iter()
            .collect(),
        _ if own.iter().any(|it| it.is("enum")) => node
            .span
            .clone()
            .filter(|&at| tokens[at].is_name())
            .map(|at| &*tokens[at].text)
            .filter(|it| !["enum", "typedef"].contains(it))
            .collect(),
        Form::Simple
            if own.iter().all(|it| it.directive().is_none())
                && !own.get(1).is_some_and(|it| it.is("(") && !first.is("__attribute__")) =>
        {
            let head = outermost(tokens, node.span.clone()).take_while(|&at| !tokens[at].is("="));
            let later = declarators(tokens, node).into_iter().map(|it| it.name);
            head.filter(is_declared).chain(later).map(|at| &*tokens[at].text).collect()
        }
        _ => Vec::new(),
    }
}

/// The definitions that the kernel cannot reach, and conditions with nothing in them.
fn unused(tokens: &[Token], nodes: &[Node], roots: &str) -> Vec<Cut> {
    let (mut definers, mut due) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        let names = defined(tokens, node);
        due.extend((names.is_empty() && !tokens[node.span.start].is(";")).then_some(index));
        names.into_iter().for_each(|name| definers.entry(name).or_default().push(index));
    }
    due.extend(words(roots).filter_map(|name| definers.remove(name)).flatten());
    let mut is_used = vec![false; nodes.len()];
    while let Some(index) = due.pop() {
        if !std::mem::replace(&mut is_used[index], true) {
            let names = tokens[nodes[index].span.clone()].iter().flat_map(|it| words(&it.text));
            due.extend(names.filter_map(|name| definers.remove(name)).flatten());
        }
    }
    let dead = nodes
        .iter()
        .zip(is_used)
        .filter(|(_, is_used)| !is_used)
        .map(|(node, _)| node.span.clone());
    let empty =
        (1..tokens.len()).filter(|&at| tokens[at].directive() == Some("endif")).filter_map(|at| {
            match tokens[at - 1].directive()? {
                name if name.starts_with("if") => Some(at - 1..at + 1),
                name => name.starts_with("el").then_some(at - 1..at),
            }
        });
    dead.chain(empty).map(|span| (ids(tokens, span), None)).collect()
}

struct Locals<'a> {
    tokens: &'a [Token],
    /// Where each name stands, and the names in macros, which may stand anywhere.
    places: HashMap<&'a str, Vec<usize>>,
    in_macros: HashSet<&'a str>,
    /// The program's own functions, and whether each is empty.
    functions: HashMap<&'a str, bool>,
}

impl<'a> Locals<'a> {
    fn of(tokens: &'a [Token], nodes: &[Node], roots: &'a str) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, token) in tokens.iter().enumerate().filter(|(_, it)| it.is_name()) {
            places.entry(&*token.text).or_default().push(at);
        }
        let macros =
            tokens.iter().filter(|it| it.directive().is_some()).flat_map(|it| words(&it.text));
        let own = |node: &Node| {
            Some((&*tokens[function(tokens, node)?.0].text, node.children[0].children.is_empty()))
        };
        Locals {
            tokens,
            places,
            in_macros: macros.chain(words(roots)).collect(),
            functions: nodes.iter().filter_map(own).collect(),
        }
    }

    fn has_effect(&self, span: std::ops::Range<usize>) -> bool {
        self.tokens[span].iter().any(|it| {
            it.is_any(&["++", "--", "=", "+=", "-="])
                || it.text.starts_with("atom")
                || self.functions.contains_key(&*it.text)
        })
    }

    fn is_empty(&self, node: &Node) -> bool {
        let first = &self.tokens[node.span.start];
        match node.form {
            Form::Simple => first.is(";") || self.functions.get(&*first.text) == Some(&true),
            Form::Block | Form::Control => node.children.iter().all(|child| self.is_empty(child)),
            _ => false,
        }
    }

    fn cuts(&self, nodes: &[Node]) -> Vec<Cut> {
        let (tokens, mut cuts) = (self.tokens, Vec::new());
        let cut = |span| (ids(tokens, span), None);
        for (block, _) in nodes.iter().flat_map(Node::all).filter(|it| it.0.form == Form::Block) {
            for node in &block.children {
                let next = tokens
                    .get(node.span.end)
                    .filter(|it| it.is_any(&["for", "while", "do"]) || it.directive().is_some());
                let is_plain = |it: &Node| declarators(tokens, it).is_empty();
                if self.is_empty(node)
                    || tokens[node.span.start].text.contains("pragma unroll") && next.is_none()
                {
                    cuts.push(cut(node.span.clone()));
                } else if node.form == Form::Block
                    && (block.children.len() == 1 || node.children.iter().all(is_plain))
                {
                    cuts.extend([node.span.start, node.span.end - 1].map(|at| cut(at..at + 1)));
                } else if let [first, other] = &node.children[..]
                    && node.form == Form::Control
                    && self.is_empty(other)
                {
                    cuts.push(cut(first.span.end..other.span.end));
                } else {
                    self.cut_unread(block, node, &mut cuts);
                }
            }
        }
        cuts
    }

    /// Takes out the variables of a declaration that nothing reads, with the statements that set them.
    fn cut_unread(&self, block: &Node, node: &Node, cuts: &mut Vec<Cut>) {
        let (tokens, all) = (self.tokens, declarators(self.tokens, node));
        let mut is_unread = Vec::new();
        for it in &all {
            let places = &self.places[&*tokens[it.name].text];
            let later = places[places.partition_point(|&at| at < it.span.end)..]
                .iter()
                .take_while(|&&at| at < block.span.end);
            let store = |&at: &usize| {
                let starts = tokens[at - 1].is_any(&[";", "{", "}"]) && tokens[at + 1].is("=");
                let end = outermost(tokens, at..block.span.end)
                    .filter(|_| starts)
                    .find(|&end| tokens[end].is(";"))?;
                (!self.has_effect(at + 2..end)).then(|| (ids(tokens, at..end + 1), None))
            };
            let is_pure = !self.in_macros.contains(&*tokens[it.name].text)
                && !it.value.clone().is_some_and(|value| self.has_effect(value));
            let stores = later.map(store).collect::<Option<Vec<_>>>().filter(|_| is_pure);
            is_unread.push(stores.is_some());
            cuts.extend(stores.into_iter().flatten());
        }
        if !is_unread.contains(&false) {
            return cuts.extend(all.first().map(|_| (ids(tokens, node.span.clone()), None)));
        }
        // The type stays.
        let start =
            (all[0].span.start..all[0].name).find(|&at| tokens[at].is("*")).unwrap_or(all[0].name);
        let parts = Vec::from_iter(all.iter().map(|it| it.span.start.max(start)..it.span.end));
        cuts.extend(without_parts(tokens, &parts, |index| is_unread[index]));
    }
}
