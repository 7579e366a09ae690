//! Pointing `#include` directives at other files.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::lines::{Cursor, include_operand, newline_length};

/// Replaces each include directive that starts on one of these lines by `#include "name"`.
///
/// Everything else stays, comments after the directive too, and every line keeps its number.
pub fn redirect_includes(text: &[u8], targets: &[(u32, &str)]) -> Vec<u8> {
    let targets: BTreeMap<u32, &str> = targets.iter().copied().collect();
    let mut out = Vec::with_capacity(text.len());
    let mut copied = 0;
    let mut cursor = Cursor::new(text);
    let mut line = Vec::new();
    while let Some(span) = cursor.next_line(text, &mut line) {
        let (Some(name), Some(_)) = (targets.get(&span.line), include_operand(&line)) else {
            continue;
        };
        out.extend_from_slice(&text[copied..span.start]);
        out.extend_from_slice(b"#include ");
        // Each newline inside the old directive becomes a splice.
        let mut old = &text[span.start..span.end];
        while !old.is_empty() {
            let length = newline_length(old);
            if length > 0 {
                out.push(b'\\');
                out.extend_from_slice(&old[..length]);
            }
            old = &old[length.max(1)..];
        }
        out.push(b'"');
        out.extend_from_slice(name.as_bytes());
        out.push(b'"');
        copied = span.end;
    }
    out.extend_from_slice(&text[copied..]);
    out
}
