//! Statements and declarations.

use std::ops::Range;

use super::{Token, after, inside, outermost, split};

/// Anything deeper is taken as one statement.
const MAX_DEPTH: usize = 200;

pub struct Node {
    pub form: Form,
    pub span: Range<usize>,
    pub children: Vec<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A statement or a declaration with no statement in it, or a label.
    Simple,
    Directive,
    /// Its children are its statements.
    Block,
    /// An `if`, a loop or a `switch`. Its children are its bodies.
    Control,
    /// A function, or a macro with a block after it. Its child is that block.
    Headed,
}

/// One of the names that a declaration introduces.
pub struct Declarator {
    /// The first has the type too.
    pub span: Range<usize>,
    pub name: usize,
    /// What follows its `=`.
    pub value: Option<Range<usize>>,
}

pub fn parse(tokens: &[Token]) -> Vec<Node> {
    list(tokens, 0, 0)
}

/// The statements from `at` to the end.
fn list(tokens: &[Token], at: usize, depth: usize) -> Vec<Node> {
    let next = |at: usize| (at < tokens.len()).then(|| statement(tokens, at, depth));
    std::iter::successors(next(at), |node| next(node.span.end)).collect()
}

fn statement(tokens: &[Token], start: usize, depth: usize) -> Node {
    let node = |form, end, children| Node { form, span: start..end, children };
    let is_at = |at: usize, text: &str| tokens.get(at).is_some_and(|it| it.is(text));
    let inner = |at: usize| {
        (at < tokens.len() && depth < MAX_DEPTH).then(|| statement(tokens, at, depth + 1))
    };
    let first = &tokens[start];
    if first.directive().is_some() {
        return node(Form::Directive, start + 1, Vec::new());
    } else if first.is("{")
        && depth < MAX_DEPTH
        && after(tokens, start) > start + 1
        && is_at(after(tokens, start) - 1, "}")
    {
        let end = after(tokens, start);
        return node(Form::Block, end, list(&tokens[..end - 1], start + 1, depth + 1));
    } else if first.is_any(&["if", "for", "while", "switch"])
        && is_at(start + 1, "(")
        && let Some(body) = inner(after(tokens, start + 1))
    {
        let other = (first.is("if") && is_at(body.span.end, "else"))
            .then(|| inner(body.span.end + 1))
            .flatten();
        let end = other.as_ref().unwrap_or(&body).span.end;
        return node(Form::Control, end, [body].into_iter().chain(other).collect());
    } else if let Some(body) = first.is("do").then(|| inner(start + 1)).flatten() {
        let end = outermost(tokens, body.span.end..tokens.len()).find(|&at| is_at(at, ";"));
        return node(Form::Control, end.map_or(body.span.end, |at| at + 1), vec![body]);
    }
    let (is_label, mut is_value) = (first.is("case") || is_at(start + 1, ":"), false);
    for at in outermost(tokens, start..tokens.len()) {
        is_value |= tokens[at].is_any(&["=", "return", "typedef"]);
        if is_at(at, ";") || is_label && is_at(at, ":") {
            return node(Form::Simple, at + 1, Vec::new());
        } else if is_at(at, "{")
            && at > start
            && !is_value
            && tokens[start..at]
                .iter()
                .rfind(|it| it.directive().is_none())
                .is_some_and(|it| it.is(")"))
            && let Some(body) = inner(at)
        {
            return node(Form::Headed, body.span.end, vec![body]);
        }
    }
    node(Form::Simple, tokens.len(), Vec::new())
}

impl Node {
    /// It and all within it, outer ones first, each with its depth.
    pub fn all(&self) -> Vec<(&Node, usize)> {
        let (mut all, mut next) = (vec![(self, 0)], 0);
        while let Some(&(node, depth)) = all.get(next) {
            all.extend(node.children.iter().map(|child| (child, depth + 1)));
            next += 1;
        }
        all
    }
}

/// The index of the name of a function's definition, and its parameters.
pub fn function(tokens: &[Token], node: &Node) -> Option<(usize, Vec<Range<usize>>)> {
    let head =
        node.span.start..node.children.first().filter(|_| node.form == Form::Headed)?.span.start;
    let is_list = |&at: &usize| {
        at > head.start
            && tokens[at].is("(")
            && tokens[at - 1].is_name()
            && !tokens[at - 1].text.starts_with("__attribute")
    };
    let open = outermost(tokens, head.clone()).filter(is_list).last()?;
    Some((open - 1, split(tokens, inside(tokens, open))))
}

/// It is empty unless the statement looks like a declaration of variables.
pub fn declarators(tokens: &[Token], node: &Node) -> Vec<Declarator> {
    let own = &tokens[node.span.clone()];
    let is_declaration = node.form == Form::Simple
        && own[0].is_name()
        && !own[0].is_any(&["return", "goto", "else", "case", "typedef"])
        && own[own.len() - 1].is(";")
        && own[1..].iter().find(|it| !it.is("*")).is_some_and(Token::is_name);
    let declarator = |span: Range<usize>| {
        let end = outermost(tokens, span.clone()).find(|&at| tokens[at].is("="));
        let head = Vec::from_iter(outermost(tokens, span.start..end.unwrap_or(span.end)));
        let name = *head
            .iter()
            .rfind(|&&at| tokens[at].is_name() && !tokens[at].text.starts_with("__attribute"))?;
        let value = end.map(|at| at + 1..span.end).filter(|it| !it.is_empty());
        (!tokens[name + 1].is_any(&["(", "{"])).then_some(Declarator { span, name, value })
    };
    let parts =
        if is_declaration { split(tokens, node.span.start..node.span.end - 1) } else { Vec::new() };
    parts.into_iter().map(declarator).collect::<Option<_>>().unwrap_or_default()
}
