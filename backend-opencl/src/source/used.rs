//! Which of the headers on a tape a build has used.
//!
//! A tape also has those of inactive `#if` regions, for other devices. Nothing tells which macros a
//! compiler defined by itself, so the source is read once for each guess at those that it mentions.

use std::collections::{BTreeMap, BTreeSet};

use super::includes::{Include, Includes};
use super::lines::{Cursor, directive};
use super::options;
use super::preprocessor::{Goal, Headers, Preprocessor, Request};
use super::token::{Kind, tokenize};

/// What a device's compiler is known to define, and what it may. Each is as it would follow `-D`.
#[derive(Default)]
pub struct Compiler {
    pub defines: Vec<String>,
    pub may_define: Vec<String>,
    /// It may also define any name that starts with one of these.
    pub prefixes: Vec<&'static str>,
}

/// More guesses than this are only tried all together.
const MAX_SINGLE_GUESSES: usize = 16;

/// A directive, by its file and its line.
type Place = (Option<usize>, u32);

struct Follower<'a> {
    includes: &'a Includes,
    targets: BTreeMap<Place, Vec<usize>>,
    /// How often each directive has been met in this reading, and those that were in any.
    met: BTreeMap<Place, usize>,
    used: BTreeSet<Place>,
}

impl Headers for Follower<'_> {
    fn find(&mut self, request: &Request) -> Option<usize> {
        let place = (request.from, request.line);
        let (targets, met) = (self.targets.get(&place)?, self.met.entry(place).or_default());
        self.used.insert(place);
        // One whose operand is a macro leads to several headers in turn.
        *met += 1;
        targets.get(*met - 1).or(targets.last()).copied()
    }

    fn text(&self, file: usize) -> &[u8] {
        self.includes.files.get(file).map_or(&[], |file| &file.text)
    }
}

/// The part of `includes` that one of these compilers reads, with one of these sets of options.
pub fn used_includes(
    source: &[u8],
    options: &[Vec<u8>],
    includes: &Includes,
    compilers: &[Compiler],
) -> Includes {
    let mut follower = Follower {
        includes,
        targets: BTreeMap::new(),
        met: BTreeMap::new(),
        used: BTreeSet::new(),
    };
    for edge in &includes.edges {
        follower.targets.entry((edge.from, edge.line)).or_default().push(edge.file);
    }
    let texts = includes.files.iter().map(|file| &file.text[..]).chain([source]);
    let mentioned = texts.flat_map(names_in_directives).collect();
    for compiler in compilers {
        for guess in guesses(compiler, &mentioned) {
            let defined = Vec::from_iter(compiler.defines.iter().chain(&guess).map(String::as_str));
            for options in options {
                follower.met.clear();
                let mut macros = options::parse(options, &defined).0;
                let mut reader = Preprocessor::new(source, &mut follower, Goal::Text);
                while reader.next_line(&mut macros).is_some() {}
            }
        }
    }
    let edges = || includes.edges.iter().filter(|it| follower.used.contains(&(it.from, it.line)));
    let kept = Vec::from_iter(BTreeSet::from_iter(edges().map(|edge| edge.file)));
    let index = |file: usize| kept.partition_point(|&other| other < file);
    Includes {
        files: kept.iter().filter_map(|&file| includes.files.get(file).cloned()).collect(),
        edges: edges()
            .map(|it| Include { from: it.from.map(index), line: it.line, file: index(it.file) })
            .collect(),
    }
}

fn names_in_directives(text: &[u8]) -> BTreeSet<String> {
    let (mut cursor, mut line, mut names) = (Cursor::new(text), Vec::new(), BTreeSet::new());
    while cursor.next_line(text, &mut line).is_some() {
        let tokens = directive(&line).map(|(_, operand)| tokenize(operand)).unwrap_or_default();
        let words = tokens.iter().filter(|token| token.kind == Kind::Name);
        names.extend(words.map(|token| String::from_utf8_lossy(token.text()).into_owned()));
    }
    names
}

/// Sets of definitions: none, all, each alone, and all but each.
fn guesses(compiler: &Compiler, mentioned: &BTreeSet<String>) -> BTreeSet<Vec<String>> {
    let name_of = |definition: &str| definition.split('=').next().unwrap_or_default().to_owned();
    let known: BTreeSet<_> =
        compiler.defines.iter().chain(&compiler.may_define).map(|it| name_of(it)).collect();
    let open = mentioned.iter().filter(|name| {
        !known.contains(*name) && compiler.prefixes.iter().any(|prefix| name.starts_with(prefix))
    });
    let listed = compiler.may_define.iter().filter(|it| mentioned.contains(&name_of(it))).cloned();
    let mut guesses = BTreeSet::from([Vec::new()]);
    // A flag is compared with 1, and a version with some least one.
    for value in [1, 999_999] {
        let define = |name: &String| match name.starts_with("__has_") {
            true => format!("{name}(...)=1"),
            false => format!("{name}={value}"),
        };
        let all: Vec<_> = open.clone().map(define).chain(listed.clone()).collect();
        for one in all.iter().filter(|_| all.len() <= MAX_SINGLE_GUESSES) {
            guesses.insert(vec![one.clone()]);
            guesses.insert(all.iter().filter(|other| *other != one).cloned().collect());
        }
        guesses.insert(all);
    }
    guesses
}
