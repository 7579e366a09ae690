//! Build options, and the macros that every OpenCL compiler defines.

use alloc::vec::Vec;

use super::macros::Macros;

/// The versions are a guess, for when neither the caller nor `-cl-std` gives them.
const STANDARD_MACROS: &[&str] = &[
    "CL_VERSION_1_0=100",
    "CL_VERSION_1_1=110",
    "CL_VERSION_1_2=120",
    "CL_VERSION_2_0=200",
    "CL_VERSION_3_0=300",
    "__OPENCL_VERSION__=120",
    "__OPENCL_C_VERSION__=120",
    "__ENDIAN_LITTLE__",
    "__kernel_exec(size,type)=__kernel",
    "kernel_exec(size,type)=__kernel",
];

/// The macros that a source starts with, and the `-I` folders in order.
pub fn parse(options: &[u8], predefined: &[&str]) -> (Macros, Vec<Vec<u8>>) {
    let mut macros = Macros::new();
    for definition in STANDARD_MACROS.iter().chain(predefined) {
        macros.define_option(definition.as_bytes());
    }
    let mut folders = Vec::new();
    let mut rest = options;
    while let Some(word) = next_word(&mut rest) {
        match &word[..] {
            [b'-', letter @ (b'D' | b'U' | b'I'), attached @ ..] => {
                let value = match attached {
                    [] => next_word(&mut rest).unwrap_or_default(),
                    _ => attached.to_vec(),
                };
                match letter {
                    b'D' => macros.define_option(&value),
                    b'U' => macros.undefine(&value),
                    _ => folders.push(value),
                }
            }
            b"-cl-fast-relaxed-math" => macros.define_option(b"__FAST_RELAXED_MATH__"),
            other => {
                if let Some(&[_, _, major, b'.', minor]) = other.strip_prefix(b"-cl-std=") {
                    let mut definition = b"__OPENCL_C_VERSION__=".to_vec();
                    definition.extend_from_slice(&[major, minor, b'0']);
                    macros.define_option(&definition);
                }
            }
        }
    }
    (macros, folders)
}

/// What each `-D` defines, as it would follow `#define`.
#[cfg(feature = "host")]
pub fn definitions(mut options: &[u8]) -> Vec<Vec<u8>> {
    let mut definitions = Vec::new();
    while let Some(word) = next_word(&mut options) {
        let definition = match word.strip_prefix(b"-D") {
            Some([]) => next_word(&mut options).unwrap_or_default(),
            Some(attached) => attached.to_vec(),
            None => continue,
        };
        definitions
            .push(definition.splitn(2, |&byte| byte == b'=').collect::<Vec<_>>().join(&b' '));
    }
    definitions
}

/// Splits as a shell would, except that a character constant keeps its quotes, and a backslash
/// before an ordinary byte stays.
fn next_word(rest: &mut &[u8]) -> Option<Vec<u8>> {
    *rest = rest.trim_ascii_start();
    let mut word = Vec::new();
    let mut quote = None;
    rest.first().filter(|&&byte| byte != 0)?;
    loop {
        let (kept, taken): (&[u8], usize) = match **rest {
            [] | [0, ..] => break,
            [b'\\', b' ' | b'"' | b'\'' | b'\\', ..] => (rest.get(1..2)?, 2),
            [byte, ..] if quote == Some(byte) => {
                quote = None;
                (&[], 1)
            }
            _ if quote.is_some() => (rest.get(..1)?, 1),
            [byte, ..] if byte.is_ascii_whitespace() => break,
            [b'\'', _, b'\'', ..] if word.last() == Some(&b'=') => (rest.get(..3)?, 3),
            [byte @ (b'"' | b'\''), ..] => {
                quote = Some(byte);
                (&[], 1)
            }
            _ => (rest.get(..1)?, 1),
        };
        word.extend_from_slice(kept);
        *rest = rest.get(taken..)?;
    }
    Some(word)
}
