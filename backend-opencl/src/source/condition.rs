//! The value of an `#if` expression.

use super::expand::expand_operand;
use super::macros::Macros;
use super::token::{Kind, Token};

const MAX_DEPTH: u32 = 128;

/// A malformed expression is false.
pub fn is_true(macros: &mut Macros, expression: &[u8]) -> bool {
    let tokens = expand_operand(macros, expression);
    let mut parser = Parser { tokens: &tokens, macros };
    let value = parser.expression(0, 0);
    parser.tokens.is_empty() && value.is_some_and(|value| value.bits != 0)
}

#[derive(Clone, Copy)]
struct Value {
    bits: u64,
    unsigned: bool,
}

impl Value {
    fn signed(bits: impl Into<u64>) -> Self {
        Self { bits: bits.into(), unsigned: false }
    }
}

struct Parser<'a> {
    tokens: &'a [Token],
    macros: &'a Macros,
}

impl<'a> Parser<'a> {
    /// Reads operators that bind at least as tightly as `weakest`; 0 includes `?:`.
    fn expression(&mut self, weakest: u8, depth: u32) -> Option<Value> {
        let mut left = self.operand(depth + 1)?;
        while let Some(strength) = self.tokens.first().and_then(|next| strength(next.text()))
            && strength >= weakest
        {
            let operator = self.next()?;
            left = apply(operator.text(), left, self.expression(strength + 1, depth + 1)?);
        }
        if weakest == 0 && self.take("?").is_some() {
            let yes = self.expression(0, depth + 1)?;
            self.take(":")?;
            let no = self.expression(0, depth + 1)?;
            left = Value {
                bits: if left.bits != 0 { yes.bits } else { no.bits },
                unsigned: yes.unsigned || no.unsigned,
            };
        }
        Some(left)
    }

    fn operand(&mut self, depth: u32) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        let token = self.next()?;
        match token.text() {
            b"(" => {
                let value = self.expression(0, depth + 1)?;
                self.take(")").map(|()| value)
            }
            [operator @ (b'+' | b'-' | b'~' | b'!')] => {
                let Value { bits, unsigned } = self.operand(depth + 1)?;
                let bits = match operator {
                    b'!' => return Some(Value::signed(bits == 0)),
                    b'-' => bits.wrapping_neg(),
                    b'~' => !bits,
                    _ => bits,
                };
                Some(Value { bits, unsigned })
            }
            b"defined" => {
                let parenthesised = self.take("(").is_some();
                let defined = self.macros.get(self.next()?.text()).is_some();
                if parenthesised {
                    self.take(")")?;
                }
                Some(Value::signed(defined))
            }
            name if token.kind == Kind::Name => {
                // A compiler's own test, such as `__has_extension(x)`.
                if self.take("(").is_some() {
                    while !self.next()?.is(")") {}
                }
                Some(Value::signed(name == b"true"))
            }
            [b'\'', inner @ .., b'\''] => character(inner).map(Value::signed),
            text => number(text),
        }
    }

    fn next(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first()
    }

    fn take(&mut self, text: &str) -> Option<()> {
        self.tokens.first().filter(|token| token.is(text))?;
        self.next().map(drop)
    }
}

fn strength(operator: &[u8]) -> Option<u8> {
    Some(match operator {
        b"||" => 1,
        b"&&" => 2,
        b"|" => 3,
        b"^" => 4,
        b"&" => 5,
        b"==" | b"!=" => 6,
        b"<" | b">" | b"<=" | b">=" => 7,
        b"<<" | b">>" => 8,
        b"+" | b"-" => 9,
        b"*" | b"/" | b"%" => 10,
        _ => return None,
    })
}

/// Division by zero gives 0: it is only legal on the side of `&&`, `||` or `?:` that is not used.
fn apply(operator: &[u8], left: Value, right: Value) -> Value {
    let is_shift = matches!(operator, b"<<" | b">>");
    let unsigned = left.unsigned || (right.unsigned && !is_shift);
    let (a, b) = (left.bits, right.bits);
    let (signed_a, signed_b) = (a.cast_signed(), b.cast_signed());
    let order = if unsigned { a.cmp(&b) } else { signed_a.cmp(&signed_b) };
    let bits = match operator {
        b"||" => return Value::signed(a != 0 || b != 0),
        b"&&" => return Value::signed(a != 0 && b != 0),
        b"==" => return Value::signed(order.is_eq()),
        b"!=" => return Value::signed(order.is_ne()),
        b"<" => return Value::signed(order.is_lt()),
        b">" => return Value::signed(order.is_gt()),
        b"<=" => return Value::signed(order.is_le()),
        b">=" => return Value::signed(order.is_ge()),
        b"|" => a | b,
        b"^" => a ^ b,
        b"&" => a & b,
        b"<<" => a << b.min(63),
        b">>" if unsigned => a >> b.min(63),
        b">>" => (signed_a >> b.min(63)).cast_unsigned(),
        b"+" => a.wrapping_add(b),
        b"-" => a.wrapping_sub(b),
        b"*" => a.wrapping_mul(b),
        b"/" if unsigned => a.checked_div(b).unwrap_or(0),
        b"/" => signed_a.checked_div(signed_b).unwrap_or(0).cast_unsigned(),
        _ if unsigned => a.checked_rem(b).unwrap_or(0),
        _ => signed_a.checked_rem(signed_b).unwrap_or(0).cast_unsigned(),
    };
    Value { bits, unsigned }
}

fn number(text: &[u8]) -> Option<Value> {
    let (radix, digits) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let mut bits = 0u64;
    let mut unsigned = false;
    for &byte in digits {
        match byte {
            b'u' | b'U' => unsigned = true,
            b'l' | b'L' => {}
            _ => {
                let digit = char::from(byte).to_digit(radix)?;
                bits = bits.wrapping_mul(radix.into()).wrapping_add(digit.into());
            }
        }
    }
    unsigned |= bits.cast_signed() < 0;
    Some(Value { bits, unsigned })
}

fn character(text: &[u8]) -> Option<u8> {
    match *text {
        [b'\\', b'n'] => Some(b'\n'),
        [b'\\', b'r'] => Some(b'\r'),
        [b'\\', b't'] => Some(b'\t'),
        [b'\\', digit @ b'0'..=b'7'] => Some(digit - b'0'),
        [b'\\', byte] | [byte] => Some(byte),
        _ => None,
    }
}
