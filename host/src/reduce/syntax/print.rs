//! Lays tokens out with one statement on each line.

use std::ops::Range;

use super::{Form, Node, Token, is_word, parse};

const WIDTH: usize = 120;

pub fn print(tokens: &[Token]) -> String {
    let mut printer = Printer { tokens, text: String::new(), line: String::new(), depth: 0 };
    parse(tokens).iter().for_each(|node| printer.node(node));
    printer.text
}

struct Printer<'a> {
    tokens: &'a [Token],
    text: String,
    line: String,
    depth: usize,
}

impl Printer<'_> {
    fn end_line(&mut self) {
        if !self.line.is_empty() {
            self.text.extend([&*std::mem::take(&mut self.line), "\n"]);
        }
    }

    fn words(&mut self, span: Range<usize>) {
        for (at, token) in self.tokens[span].iter().enumerate() {
            let (last, first) =
                (self.line.chars().last(), token.text.chars().next().unwrap_or(' '));
            let is_operator = |it: char| "+-*/&|<>=%^".contains(it);
            let would_join = last.is_some_and(|last| {
                is_word(last) && is_word(first)
                    || is_operator(last) && is_operator(first) && (last, first) != ('*', '*')
            });
            let is_long = self.line.len() + token.text.len() >= WIDTH && last == Some(',');
            if token.directive().is_some() {
                self.end_line();
                self.text.extend([&*token.text, "\n"]);
                continue;
            } else if is_long || last.is_none() {
                self.end_line();
                self.line = "    ".repeat(self.depth + 2 * usize::from(is_long));
            } else if (token.is_spaced || would_join || at == 0) && !token.is(";") {
                self.line.push(' ');
            }
            self.line += &token.text;
        }
    }

    fn node(&mut self, node: &Node) {
        self.inline(node);
        self.end_line();
    }

    /// It goes on from what the line has, and leaves its last line open.
    fn inline(&mut self, Node { form, span, children }: &Node) {
        if *form == Form::Block {
            self.words(span.start..span.start + 1);
            self.depth += 1;
            for child in children {
                self.end_line();
                self.node(child);
            }
            self.depth -= 1;
            return self.words(span.end - 1..span.end);
        }
        let mut next = span.start;
        for child in children {
            self.words(next..child.span.start);
            self.inline(child);
            if child.form != Form::Block {
                self.end_line();
            }
            next = child.span.end;
        }
        self.words(next..span.end);
    }
}
