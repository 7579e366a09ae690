//! Arithmetic over counters: `+ - * /`, brackets, numbers, `min` and `max`.

use crate::Value;

/// Deeper nesting than this is refused, so that no file can exhaust the stack.
const MAX_TOKENS: usize = 500;

#[derive(Clone, Debug)]
pub enum Expression {
    Number(f64),
    /// With its offset in the text.
    Name(String, usize),
    /// `<` stands for `min`, and `>` for `max`.
    Binary(char, Box<[Expression; 2]>),
}

/// An offset in the text, and what is wrong there.
pub type Mistake = (usize, String);

impl Expression {
    pub fn parse(text: &str) -> Result<Expression, Mistake> {
        let mut parser = Parser { text, rest: text, operands: 0 };
        let expression = parser.level(0)?;
        match parser.rest.trim_start() {
            "" => Ok(expression),
            _ => Err(parser.expected("an operator")),
        }
    }

    pub fn names(&self) -> Vec<(&str, usize)> {
        match self {
            Expression::Number(_) => Vec::new(),
            Expression::Name(name, at) => vec![(name, *at)],
            Expression::Binary(_, sides) => sides.iter().flat_map(Expression::names).collect(),
        }
    }

    pub fn evaluate<'a>(&self, counter: &dyn Fn(&str) -> Option<&'a Value>) -> Value {
        let (operator, sides) = match self {
            Expression::Number(number) => return Value::Number(*number),
            Expression::Name(name, _) => {
                let missing = || Value::Unavailable(format!("no pass gave {name}"));
                return counter(name).cloned().unwrap_or_else(missing);
            }
            Expression::Binary(operator, sides) => (operator, sides),
        };
        let (left, right) = match sides.each_ref().map(|side| side.evaluate(counter)) {
            [Value::Number(left), Value::Number(right)] => (left, right),
            [missing @ Value::Unavailable(_), _] | [_, missing @ Value::Unavailable(_)] => {
                return missing;
            }
            _ => return Value::Unavailable("a trace is not a number".into()),
        };
        let number = match operator {
            '+' => left + right,
            '-' => left - right,
            '*' => left * right,
            '/' if right == 0.0 => return Value::Unavailable("it divides by zero".into()),
            '/' => left / right,
            '<' => left.min(right),
            _ => left.max(right),
        };
        if number.is_finite() {
            Value::Number(number)
        } else {
            Value::Unavailable("it overflows".into())
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    operands: usize,
}

impl Parser<'_> {
    fn offset(&self) -> usize {
        self.text.len() - self.rest.trim_start().len()
    }

    fn expected(&self, what: &str) -> Mistake {
        let found = self.rest.trim_start().chars().next();
        let found = found.map_or("the end".into(), |c| format!("`{}`", c.escape_debug()));
        (self.offset(), format!("expected {what}, and found {found}"))
    }

    fn take(&mut self, among: &str) -> Option<char> {
        let next = self.rest.trim_start().chars().next().filter(|&c| among.contains(c))?;
        self.rest = &self.rest.trim_start()[1..];
        Some(next)
    }

    fn require(&mut self, mark: &str) -> Result<char, Mistake> {
        self.take(mark).ok_or_else(|| self.expected(&format!("`{mark}`")))
    }

    fn level(&mut self, level: usize) -> Result<Expression, Mistake> {
        let Some(operators) = ["+-", "*/"].get(level) else { return self.operand() };
        let mut left = self.level(level + 1)?;
        while let Some(operator) = self.take(operators) {
            left = Expression::Binary(operator, Box::new([left, self.level(level + 1)?]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, Mistake> {
        self.operands += 1;
        if self.operands > MAX_TOKENS {
            return Err((self.offset(), "the expression is too long".into()));
        }
        match self.take("-(") {
            Some('-') => {
                return Ok(Expression::Binary(
                    '-',
                    Box::new([Expression::Number(0.0), self.operand()?]),
                ));
            }
            Some(_) => return self.level(0).and_then(|inner| self.require(")").and(Ok(inner))),
            None => {}
        }
        let (at, rest) = (self.offset(), self.rest.trim_start());
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let ends = |&(index, c): &(usize, char)| {
            let is_sign = is_number && "+-".contains(c) && rest[..index].ends_with(['e', 'E']);
            !(c.is_ascii_alphanumeric() || "_.".contains(c) || is_sign)
        };
        let (word, rest) =
            rest.split_at(rest.char_indices().find(ends).map_or(rest.len(), |it| it.0));
        if word.is_empty() {
            return Err(self.expected("a counter, a number or `(`"));
        }
        self.rest = rest;
        if is_number {
            let number = word.replace('_', "").parse().ok().filter(|it: &f64| it.is_finite());
            return number.map(Expression::Number).ok_or((at, format!("`{word}` is not a number")));
        }
        let operator = match (word, self.take("(")) {
            (_, None) => return Ok(Expression::Name(word.into(), at)),
            ("min", _) => '<',
            ("max", _) => '>',
            _ => return Err((at, format!("`{word}` is no function; there are `min` and `max`"))),
        };
        let (left, _, right, _) =
            (self.level(0)?, self.require(",")?, self.level(0)?, self.require(")")?);
        Ok(Expression::Binary(operator, Box::new([left, right])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic() {
        let six = Value::Number(6.0);
        let value = |text| Expression::parse(text).unwrap().evaluate(&|_| Some(&six)).number();
        assert_eq!(value("10 - a.b - 2 * -(1 + 5e-1)"), Some(7.0));
        assert_eq!(value("max(x, 1_000) / min(x, 4)"), Some(250.0));
        assert_eq!(value("1 / (x - 6)"), None);
    }

    #[test]
    fn mistakes_have_offsets() {
        for (text, offset) in
            [("a + ", 4), ("(a", 2), ("a b", 2), ("2 * f(a)", 4), ("1x", 0), ("é", 0)]
        {
            assert_eq!(Expression::parse(text).unwrap_err().0, offset, "{text}");
        }
        // A debug build needs the stack of a main thread, which is larger than a test's.
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        let parsed = thread.spawn(|| Expression::parse(&"(".repeat(100_000)).is_err());
        assert!(parsed.unwrap().join().unwrap());
    }
}
