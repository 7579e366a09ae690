//! A program as one text with no comments, for a reducer to work on.

use super::includes::Includes;
use super::kernels::preprocess;
use super::lines::{Cursor, directive};

/// A header is put in no more often than this, which also ends any circle.
const MAX_COPIES: u32 = 4;

/// Each logical line, with every header in place of its `#include`.
pub fn flattened(source: &[u8], includes: &Includes) -> String {
    let mut text = String::new();
    add(source, None, includes, &mut vec![0; includes.files.len()], &mut text);
    text
}

fn add(
    source: &[u8],
    file: Option<usize>,
    includes: &Includes,
    copies: &mut [u32],
    text: &mut String,
) {
    let (mut cursor, mut line) = (Cursor::new(source), Vec::new());
    while let Some(span) = cursor.next_line(source, &mut line) {
        let edge = || includes.edges.iter().find(|it| (it.from, it.line) == (file, span.line));
        match (directive(&line), file) {
            (Some((b"pragma", b"once")), Some(file)) => copies[file] = MAX_COPIES,
            (Some((b"include", _)), _) if edge().is_some() => {
                let header = edge().map_or(0, |it| it.file);
                // The depth is bounded too, since a tape can have thousands of headers.
                if copies.get(header).is_some_and(|&it| it < MAX_COPIES)
                    && copies.iter().sum::<u32>() < 1000
                {
                    copies[header] += 1;
                    add(&includes.files[header].text, Some(header), includes, copies, text);
                }
            }
            _ => text.extend([&*String::from_utf8_lossy(&line), "\n"]),
        }
    }
}

/// The same with no macros or conditions left, and no pragmas but those that enable extensions.
pub fn expanded(source: &[u8], options: &[u8], includes: &Includes, predefined: &[&str]) -> String {
    let mut text = String::new();
    preprocess(source, options, includes, predefined, &mut |token| {
        text.extend([if token.spaced { " " } else { "" }, &*String::from_utf8_lossy(token.text())]);
    });
    let flat = flattened(source, includes);
    let is_needed = |line: &&str| {
        let enables =
            line.starts_with('#') && line.contains("EXTENSION") && line.contains("enable");
        let words = [("fp64", "double"), ("fp16", "half"), ("atomics", "atom"), ("image", "image")];
        enables && words.iter().any(|(name, word)| line.contains(name) && text.contains(word))
    };
    let pragmas = std::collections::BTreeSet::from_iter(flat.lines().filter(is_needed));
    pragmas.into_iter().flat_map(|line| [line, "\n"]).chain([text.as_str()]).collect()
}
