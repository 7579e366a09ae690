//! Paths as bytes.

use alloc::vec::Vec;

/// `name` inside `folder`, without empty and `.` parts. An empty folder is the working directory.
pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let folder = if name.starts_with(b"/") { b"/" } else { folder };
    let mut path = root(folder);
    for part in parts(folder).chain(parts(name)) {
        push(&mut path, part);
    }
    path
}

/// The path with each `x/..` removed. Where `x` is a symbolic link, that is another file.
pub fn without_detours(path: &[u8]) -> Vec<u8> {
    let mut short = root(path);
    let root_length = short.len();
    for part in parts(path) {
        let (parent, last) = split(&short);
        if part == b".." && !matches!(last, b"" | b"..") {
            short.truncate(parent.len().saturating_sub(1).max(root_length));
        } else {
            push(&mut short, part);
        }
    }
    short
}

/// The folder, with its final slash, and the file's name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let slash = path.iter().rposition(|&byte| byte == b'/');
    path.split_at(slash.map_or(0, |index| index + 1))
}

fn root(path: &[u8]) -> Vec<u8> {
    path.get(..1).filter(|first| *first == b"/").unwrap_or_default().to_vec()
}

fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let all = path.split(|&byte| byte == b'/');
    all.filter(|part| !matches!(*part, b"" | b"."))
}

fn push(path: &mut Vec<u8>, part: &[u8]) {
    if path.last().is_some_and(|&last| last != b'/') {
        path.push(b'/');
    }
    path.extend_from_slice(part);
}
