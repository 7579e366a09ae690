//! Makes text from a program or a tape safe to show.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// One line in which nothing can act on a terminal.
pub fn escape(bytes: impl AsRef<[u8]>) -> String {
    let mut out = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            let _ = match c {
                '\n' => out.write_str("\\n"),
                '\t' => out.write_str("\\t"),
                '\r' => out.write_str("\\r"),
                c if c.is_ascii_control() => write!(out, "\\x{:02x}", c as u32),
                c if is_invisible(c) => write!(out, "\\u{{{:x}}}", c as u32),
                c => out.write_char(c),
            };
        }
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    out
}

/// Serialized JSON, with escapes for the characters that JSON allows and a terminal acts on.
pub fn json(serialized: String) -> String {
    let is_unsafe = |c: char| c >= '\x7f' && is_invisible(c);
    if !serialized.contains(is_unsafe) {
        return serialized;
    }
    let show = |c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    serialized.chars().map(show).collect()
}

/// Controls, line separators, and the marks that turn the direction of text.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The first `limit` bytes in double quotes, then `...` if there are more.
pub fn quote(bytes: &[u8], limit: usize) -> String {
    let mut end = bytes.len().min(limit);
    while end > 0 && end + 3 > limit && bytes.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
        end -= 1;
    }
    let mut marked = Vec::with_capacity(end);
    for &byte in &bytes[..end] {
        if matches!(byte, b'"' | b'\\') {
            marked.push(b'\\');
        }
        marked.push(byte);
    }
    format!("\"{}\"{}", escape(marked), if end < bytes.len() { "..." } else { "" })
}

pub fn path(path: &Path) -> String {
    escape(path.as_os_str().as_bytes())
}

/// What the system said, without the error's number.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

/// The words of a command line in which each ends with a zero byte.
pub fn words(command: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = command.split_inclusive(|&byte| byte == 0);
    words.map(|word| word.strip_suffix(b"\0").unwrap_or(word))
}

/// Such a command line on one line, with quotes where a word needs them.
pub fn command(command: &[u8]) -> String {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-=:,+%@".contains(byte);
    let show = |word: &[u8]| {
        if !word.is_empty() && word.iter().all(plain) { escape(word) } else { quote(word, 200) }
    };
    words(command).map(show).collect::<Vec<_>>().join(" ")
}

/// `1 call`, `2 calls`, `3 launches`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = match noun {
        _ if number == 1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// A time in nanoseconds, with three or four digits.
pub fn duration(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let Some((unit, name)) = units.into_iter().find(|(unit, _)| nanoseconds as f64 >= *unit) else {
        return format!("{nanoseconds} ns");
    };
    let value = nanoseconds as f64 / unit;
    format!("{value:.*} {name}", if value < 10.0 { 2 } else { 1 })
}

/// A size in binary units.
pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_reaches_the_terminal() {
        assert_eq!(escape(b"a\x1b[2J\n\xff\xc2\x9b\xc3\xa9"), "a\\x1b[2J\\n\\xff\\u{9b}é");
    }

    #[test]
    fn json_has_no_raw_controls() {
        assert_eq!(json("[\n\"\u{9b}é\x7f\"]".into()), "[\n\"\\u009bé\\u007f\"]");
    }

    #[test]
    fn a_quote_is_cut_between_characters() {
        assert_eq!(quote("a\"é".as_bytes(), 3), r#""a\""..."#);
        assert_eq!(quote(b"\\", 3), r#""\\""#);
    }
}
