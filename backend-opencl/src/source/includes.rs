//! Finding the headers that a build reads, so that a tape can carry them.

use alloc::vec::Vec;

use super::preprocessor::{Goal, Headers, Preprocessor, Request};
use super::{Table, options, path};

/// Symbolic links can make the number of paths endless.
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 256 << 20;
const PATH_MAX: usize = 4096;
/// Bytes of paths that may be tried, with a fixed cost added for each.
const SEARCH_BUDGET: usize = 64 << 20;

/// A program's headers, and which directive leads to which.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Includes {
    /// One for each path.
    pub files: Vec<File>,
    /// One for each directive whose header was found. A directive whose operand is a macro may
    /// lead to several headers in turn: all are in `files`, and its edge is to the first.
    pub edges: Vec<Include>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct File {
    pub path: Vec<u8>,
    pub text: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Include {
    /// An index into [`Includes::files`], or `None` for the program's own source.
    pub from: Option<usize>,
    /// The physical line, from 1, on which the directive's `#` stands.
    pub line: u32,
    pub file: usize,
}

/// Finds the headers that building `source` with `options` may read.
///
/// `read` gives a file's bytes, and is asked once for each path. A `"name"` is looked for beside
/// the file that includes it (in the working directory for `source`), then in the `-I` folders,
/// then in the working directory; a `<name>` only in the last two. `embedded` are the named headers
/// of `clCompileProgram`, which win over all files.
///
/// The device's macros are unknown, so includes are followed in inactive `#if` regions too, once
/// for each file and defining nothing. A header that is not found is passed over.
pub fn find_includes(
    source: &[u8],
    options: &[u8],
    embedded: &[File],
    read: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>,
) -> Includes {
    if !contains(source, b"include") {
        return Includes::default();
    }
    let (mut macros, folders) = options::parse(options, &[]);
    let mut search = Search {
        read,
        embedded,
        embedded_names: Table::new(),
        folders,
        found: Includes::default(),
        short_paths: Vec::new(),
        paths: Table::new(),
        edges: Table::new(),
        edge_is_active: Vec::new(),
        bytes: 0,
        budget: SEARCH_BUDGET,
    };
    // In reverse, because of two headers with one name the first counts.
    for (index, header) in embedded.iter().enumerate().rev() {
        let name = path::without_detours(&header.path);
        search.embedded_names.insert(name, index);
    }
    Preprocessor::new(source, &mut search, Goal::Headers).next_line(&mut macros);
    search.found
}

/// In `Search::paths`, a path with no file.
const MISSING: usize = usize::MAX;

struct Search<'a> {
    read: &'a mut dyn FnMut(&[u8]) -> Option<Vec<u8>>,
    embedded: &'a [File],
    embedded_names: Table,
    folders: Vec<Vec<u8>>,
    found: Includes,
    /// For each of `found.files`, its path without detours.
    short_paths: Vec<Vec<u8>>,
    /// Each path tried, to its index in `found.files`.
    paths: Table,
    /// Each directive, to its index in `found.edges`.
    edges: Table,
    edge_is_active: Vec<bool>,
    bytes: usize,
    budget: usize,
}

impl Headers for Search<'_> {
    fn find(&mut self, request: &Request) -> Option<usize> {
        let file = self.locate(request)?;
        self.link(request, file);
        Some(file)
    }

    fn text(&self, file: usize) -> &[u8] {
        self.found.files.get(file).map_or(&[], |file| &file.text)
    }
}

impl Search<'_> {
    fn locate(&mut self, request: &Request) -> Option<usize> {
        let (name, quoted) = header_name(request.operand)?;
        let includer = request.from.and_then(|file| self.found.files.get(file));
        let beside = includer.map_or(&[][..], |file| path::split(&file.path).0);
        let mut candidates = Vec::new();
        let folders = self.folders.iter().map(Vec::as_slice);
        for folder in quoted.then_some(beside).into_iter().chain(folders).chain([&[][..]]) {
            self.budget = self.budget.checked_sub(folder.len() + name.len() + 64)?;
            candidates.push(path::join(folder, name));
        }

        for candidate in &candidates {
            let name = path::without_detours(candidate);
            if let Some(&index) = self.embedded_names.get(&name) {
                return match self.paths.get(&name) {
                    Some(&file) => Some(file),
                    None => self.add(name, self.embedded.get(index)?.clone()),
                };
            }
        }
        candidates.into_iter().find_map(|path| self.open(path))
    }

    fn open(&mut self, path: Vec<u8>) -> Option<usize> {
        if let Some(&file) = self.paths.get(&path) {
            return (file != MISSING).then_some(file);
        }
        if self.found.files.len() >= MAX_FILES || self.bytes >= MAX_BYTES || path.len() > PATH_MAX {
            return None;
        }
        let Some(text) = (self.read)(&path) else {
            self.paths.insert(path, MISSING);
            return None;
        };
        self.bytes = self.bytes.saturating_add(text.len());
        let file = File { path, text };
        match self.twin_of(&file) {
            Some(index) => {
                self.paths.insert(file.path, index);
                Some(index)
            }
            None => self.add(file.path.clone(), file),
        }
    }

    /// The same file, already found under another path. Were a `#pragma once` header kept twice, a
    /// replay would include it twice.
    fn twin_of(&self, new: &File) -> Option<usize> {
        let short_path = path::without_detours(&new.path);
        let name = path::split(&new.path).1;
        let once = contains(&new.text, b"pragma once");
        let mut files = self.found.files.iter().zip(&self.short_paths);
        files.position(|(old, old_path)| {
            (*old_path == short_path || (once && path::split(old_path).1 == name))
                && old.text == new.text
        })
    }

    fn add(&mut self, path: Vec<u8>, file: File) -> Option<usize> {
        let index = self.found.files.len();
        self.paths.insert(path, index);
        self.short_paths.push(path::without_detours(&file.path));
        self.found.files.push(file);
        Some(index)
    }

    /// An edge found while active replaces a guess. A directive that leads to several files while
    /// active has an edge to each.
    fn link(&mut self, request: &Request, file: usize) {
        let Request { from, line, .. } = *request;
        let mut key = from.unwrap_or(usize::MAX).to_le_bytes().to_vec();
        key.extend_from_slice(&line.to_le_bytes());
        let Some(&index) = self.edges.get(&key) else {
            self.edges.insert(key, self.found.edges.len());
            self.found.edges.push(Include { from, line, file });
            self.edge_is_active.push(request.active);
            return;
        };
        if let Some(was_active @ false) = self.edge_is_active.get_mut(index)
            && let Some(edge) = self.found.edges.get_mut(index)
            && request.active
        {
            (edge.file, *was_active) = (file, true);
        } else if request.active
            && self.found.edges[index].file != file
            && !self.found.edges[index..].contains(&Include { from, line, file })
        {
            self.found.edges.push(Include { from, line, file });
            self.edge_is_active.push(true);
        }
    }
}

/// The name in an operand, and whether it is the quoted kind.
fn header_name(operand: &[u8]) -> Option<(&[u8], bool)> {
    let (rest, closer) = match operand {
        [b'"', rest @ ..] => (rest, b'"'),
        [b'<', rest @ ..] => (rest, b'>'),
        // Some drivers keep the quotes of `-DHEADER="x.h"`, which splitting the options removed.
        _ => (operand, b'"'),
    };
    let name = rest.split(|&byte| byte == closer).next()?;
    (!name.is_empty() && !name.contains(&0)).then_some((name, closer == b'"'))
}

fn contains(text: &[u8], word: &[u8]) -> bool {
    let mut windows = text.windows(word.len());
    windows.any(|window| window.first() == word.first() && window == word)
}
