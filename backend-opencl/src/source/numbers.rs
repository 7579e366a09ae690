//! The numbers that are written out in a source.

use super::lines::Cursor;
use super::options;
use super::token::{Kind, tokenize};

/// The value of each number in a text, outside its comments.
pub fn numbers(text: &[u8]) -> Vec<f64> {
    let (mut cursor, mut line, mut numbers) = (Cursor::new(text), Vec::new(), Vec::new());
    while cursor.next_line(text, &mut line).is_some() {
        let tokens = tokenize(&line).into_iter().filter(|token| token.kind == Kind::Number);
        numbers.extend(tokens.map(|token| value(&String::from_utf8_lossy(token.text()))));
    }
    numbers
}

/// The same for the macros that build options define.
pub fn numbers_in_options(options: &[u8]) -> Vec<f64> {
    options::definitions(options).iter().flat_map(|line| numbers(line)).collect()
}

/// One that cannot be read equals no other.
fn value(text: &str) -> f64 {
    let text = text.to_ascii_lowercase();
    let value = match text.trim_end_matches(['u', 'l']).strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|value| value as f64),
        None => text.trim_end_matches(['u', 'l', 'f', 'h']).parse().ok(),
    };
    value.unwrap_or(f64::NAN)
}
