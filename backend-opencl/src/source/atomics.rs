//! Finds the kernels whose results can depend on the order in which work-items run atomics.
//!
//! It builds a graph of which function or macro names which, and walks back from the atomics. The
//! text is read as it is written, with every branch of every `#if`, because the device's own macros
//! are not known. Where it cannot tell which function an atomic is in, it counts for every kernel.

use std::collections::{HashMap, HashSet};

use super::includes::Includes;
use super::kernels::preprocess;
use super::lines::{Cursor, directive};
use super::options;
use super::token::{Kind, Token, tokenize};

/// A function or a macro, and whether its caller uses its value.
type Node = (Vec<u8>, bool);

/// The owner of text that is in no function that we can name. No identifier is spelt like these.
const ANYWHERE: &[u8] = b"(anywhere)";
const ASSEMBLY: &[u8] = b"(assembly)";

/// Expanded text of more tokens than this is not held in memory.
const MAX_TOKENS: usize = 4 << 20;

/// The atomics of one program, which may be linked from several parts.
#[derive(Clone, Default)]
pub struct Atomics {
    /// For each name that is mentioned, those that mention it.
    callers: HashMap<Node, HashSet<Node>>,
    functions: HashSet<Vec<u8>>,
    macros: HashSet<Vec<u8>>,
    /// The braces do not pair up, so nobody knows where functions end.
    is_tangled: bool,
    /// A part with no source has atomics.
    is_opaque: bool,
}

/// Which kernels of a program have atomics whose order matters.
#[derive(Clone, Default)]
pub struct OrderMatters {
    kernels: HashMap<Vec<u8>, bool>,
    otherwise: bool,
}

impl OrderMatters {
    pub fn to(&self, kernel: &str) -> bool {
        self.kernels.get(kernel.as_bytes()).copied().unwrap_or(self.otherwise)
    }
}

impl Atomics {
    pub fn add_source(&mut self, source: &[u8], options: &[u8], includes: &Includes) {
        let texts = || includes.files.iter().map(|file| &file.text[..]).chain([source]);
        options::definitions(options).iter().for_each(|line| self.define(&tokenize(line)));
        let code: Vec<_> = texts().map(|text| self.directives(text)).collect();
        code.iter().for_each(|tokens| self.outline(tokens));
        // Names that `##` pastes together show only in the expanded text.
        if texts().chain([options]).any(|text| has(text, b"##")) {
            let mut tokens = Vec::new();
            preprocess(source, options, includes, &[], &mut |token| {
                if tokens.len() < MAX_TOKENS {
                    tokens.push(token);
                }
            });
            self.outline(&tokens);
        }
    }

    /// Takes in SPIR-V, or a driver's binary.
    pub fn add_binary(&mut self, bytes: &[u8]) {
        let signs: [&[u8]; 5] = [b"atomic", b"atom_", b"atom.", b"\tred.", b" red."];
        self.is_opaque |=
            spir_v(bytes).unwrap_or_else(|| signs.iter().any(|sign| has(bytes, sign)));
    }

    pub fn finish(self) -> OrderMatters {
        let mentions = |name: &str| self.callers.contains_key(&(name.into(), true));
        let has_floats = ["atomic_float", "atomic_double", "atomic_half"].into_iter().any(mentions);
        let is_atomic = |(name, is_used): &&Node| order_matters(name, *is_used, has_floats);
        let mut pending: Vec<_> = self.callers.keys().filter(is_atomic).collect();
        let mut reached: HashSet<_> = pending.iter().copied().collect();
        while let Some(node) = pending.pop() {
            let callers = self.callers.get(node).into_iter().flatten();
            pending.extend(callers.filter(|&caller| reached.insert(caller)));
        }
        let reaches = |name: &[u8]| reached.contains(&(name.to_vec(), false));
        let otherwise =
            self.is_opaque || reaches(ANYWHERE) || self.functions.iter().any(|name| reaches(name));
        let is_known = !(self.is_opaque || self.is_tangled || reaches(ANYWHERE));
        let known = self.functions.iter().filter(|_| is_known);
        OrderMatters {
            kernels: known.map(|name| (name.clone(), reaches(name))).collect(),
            otherwise,
        }
    }

    /// Takes in a text's macros, and returns the rest of it. Each branch of an `#if` starts with as
    /// many braces open as the first did.
    fn directives(&mut self, text: &[u8]) -> Vec<Token> {
        let (mut cursor, mut line, mut tokens) = (Cursor::new(text), Vec::new(), Vec::new());
        let (mut depth, mut branches, closer) = (0i64, Vec::new(), tokenize(b"}"));
        while cursor.next_line(text, &mut line).is_some() {
            match directive(&line) {
                Some((b"define", operand)) => self.define(&tokenize(operand)),
                Some((b"if" | b"ifdef" | b"ifndef", _)) => branches.push(depth),
                Some((b"else" | b"elif" | b"elifdef" | b"elifndef", _)) => {
                    let start = branches.last().copied().unwrap_or(depth);
                    // Closing a function here would cut it off from the rest of its body.
                    self.is_tangled |= depth < start || (start == 0 && depth > 0);
                    (start..depth).for_each(|_| tokens.extend_from_slice(&closer));
                    depth = depth.min(start);
                }
                Some((b"endif", _)) => drop(branches.pop()),
                Some(_) => {}
                None => {
                    let more = tokenize(&line);
                    depth += more.iter().map(|token| nesting(token, "{", "}")).sum::<i64>();
                    tokens.extend(more);
                }
            }
        }
        tokens
    }

    /// Takes what follows `#define`.
    fn define(&mut self, tokens: &[Token]) {
        let [name, rest @ ..] = tokens else { return };
        let mut body = match rest.first() {
            Some(open) if open.is("(") && !open.spaced => {
                rest.splitn(2, |token| token.is(")")).nth(1).unwrap_or_default()
            }
            _ => rest,
        };
        if partners(body).first().is_some_and(|&close| close > 0 && close + 1 == body.len()) {
            body = &body[1..body.len() - 1];
        }
        self.macros.insert(name.text().into());
        self.mentions(name.text(), body);
    }

    /// Cuts a text into functions and what lies between them.
    fn outline(&mut self, tokens: &[Token]) {
        let (mut start, mut body, mut depth) = (0, 0, 0);
        for (at, token) in tokens.iter().enumerate() {
            if depth == 0 {
                body = at;
            }
            depth += nesting(token, "{", "}");
            if depth <= 0 && (token.is(";") || token.is("}")) || at + 1 == tokens.len() {
                self.is_tangled |= depth != 0;
                self.declaration(&tokens[start..body], &tokens[body..=at]);
                (start, depth) = (at + 1, 0);
            }
        }
    }

    fn declaration(&mut self, head: &[Token], body: &[Token]) {
        let (partners, mut names, mut at) = (partners(head), Vec::new(), 0);
        while let Some(token) = head.get(at) {
            let is_call = head.get(at + 1).is_some_and(|next| next.is("("));
            let end = if is_call { partners[at + 1].max(at + 1) } else { at };
            if self.macros.contains(token.text()) {
                // It may define whole functions.
                self.mentions(ANYWHERE, &head[at..=end]);
                names.extend(is_call.then_some(ANYWHERE));
            } else if is_call && !token.text().starts_with(b"__attribute") {
                names.push(if token.kind == Kind::Name { token.text() } else { ANYWHERE });
            }
            at = end + 1;
        }
        let name = names.pop().filter(|_| body.len() > 1).unwrap_or(ANYWHERE);
        self.mentions(name, body);
        if name != ANYWHERE {
            self.functions.insert(name.into());
            // The branches of an `#if` can give one body several heads.
            for other in names.into_iter().filter(|&other| other != ANYWHERE) {
                self.link(name, true, other);
            }
        }
    }

    /// Notes all that the body of a function or of a macro names.
    fn mentions(&mut self, owner: &[u8], body: &[Token]) {
        let partners = partners(body);
        let is = |at: usize, texts: &[&str]| {
            body.get(at).is_some_and(|token| texts.iter().any(|text| token.is(text)))
        };
        let (mut in_choice, mut linked) = (false, HashSet::new());
        for (at, token) in body.iter().enumerate() {
            in_choice = token.is("?") || in_choice && !token.is(";");
            if token.kind == Kind::Literal && has_atomic_instruction(token.text()) {
                self.link(ASSEMBLY, true, owner);
            }
            if token.kind != Kind::Name {
                continue;
            }
            let after = 1 + if is(at + 1, &["("]) { partners[at + 1] } else { at };
            let before = at.wrapping_sub(1);
            let starts_statement = at == 0
                || is(before, &[";", "{", "}", "else", "do"])
                || is(before, &[":"]) && !in_choice
                || is(before, &[")"])
                    && (is(partners[before].wrapping_sub(1), &["if", "for", "while"])
                        || partners[before] + 2 == before && is(before - 1, &["void"]));
            // The last statement in `({ })` is its value.
            let ends_statement =
                is(after, &[";"]) && !(is(after + 1, &["}"]) && is(after + 2, &[")"]));
            let is_result = starts_statement && after == body.len()
                || is(before, &["return"]) && ends_statement;
            let is_used = !(starts_statement && ends_statement);
            if is_result && owner != ANYWHERE {
                self.edge((token.text(), false), (owner, false));
                self.edge((token.text(), true), (owner, true));
            } else if linked.insert((token.text(), is_used)) {
                self.link(token.text(), is_used, owner);
            }
        }
    }

    /// Notes that `owner` mentions `name`, whether or not its own value is used.
    fn link(&mut self, name: &[u8], is_used: bool, owner: &[u8]) {
        self.edge((name, is_used), (owner, false));
        self.edge((name, is_used), (owner, true));
    }

    fn edge(&mut self, to: (&[u8], bool), from: (&[u8], bool)) {
        self.callers.entry((to.0.into(), to.1)).or_default().insert((from.0.into(), from.1));
    }
}

/// Whether this is a built-in whose outcome can depend on the order of work-items.
fn order_matters(name: &[u8], is_used: bool, has_floats: bool) -> bool {
    let name = str::from_utf8(name).unwrap_or_default();
    let Some(operation) = name.strip_prefix("atomic_").or(name.strip_prefix("atom_")) else {
        let builtins = ["__sync_", "__atomic_", "__c11_atomic_", "__opencl_atomic_", "__nvvm_atom"];
        return name.as_bytes() == ASSEMBLY
            || builtins.iter().any(|prefix| name.starts_with(prefix))
            || name.starts_with("__builtin_") && name.contains("atomic");
    };
    match operation.trim_end_matches("_explicit") {
        "fetch_add" | "fetch_sub" => is_used || has_floats,
        "add" | "sub" | "inc" | "dec" | "min" | "max" | "and" | "or" | "xor" | "fetch_min"
        | "fetch_max" | "fetch_and" | "fetch_or" | "fetch_xor" => is_used,
        "xchg"
        | "cmpxchg"
        | "exchange"
        | "compare_exchange_strong"
        | "compare_exchange_weak"
        | "load"
        | "store"
        | "flag_test_and_set"
        | "flag_clear" => true,
        // The rest of the name is pasted on.
        "" | "fetch_" => true,
        _ => false,
    }
}

/// Whether a string has one of NVIDIA's or AMD's atomic instructions.
fn has_atomic_instruction(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).replace("\\n", " ").replace("\\t", " ");
    let mut words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '.' || c == '_'));
    words.any(|word| {
        let rest = word.strip_prefix("atom.").or(word.strip_prefix("red."));
        rest.is_some_and(|rest| rest.starts_with(char::is_alphabetic)) || word.contains("_atomic_")
    })
}

/// Whether a SPIR-V module has an atomic whose order matters, or `None` if this is not one.
fn spir_v(bytes: &[u8]) -> Option<bool> {
    let decode = match bytes.first_chunk()? {
        [3, 2, 0x23, 7] => u32::from_le_bytes,
        [7, 0x23, 2, 3] => u32::from_be_bytes,
        _ => return None,
    };
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| decode(*word)).collect();
    let (mut rest, mut results) = (words.get(5..)?, HashSet::<u32>::new());
    while let Some(first) = rest.first() {
        let operands = &rest.split_off(..(*first as usize >> 16).max(1))?[1..];
        // A literal that happens to equal a result's number counts as a use of it too.
        if operands.iter().any(|operand| results.contains(operand)) {
            return Some(true);
        }
        match first & 0xffff {
            // OpAtomicIIncrement to OpAtomicXor.
            232..=242 => results.extend(operands.get(1)),
            // Loads, stores, exchanges, flags, and the minimum, maximum and sum of floats.
            227..=231 | 318 | 319 | 5614 | 5615 | 6035 => return Some(true),
            _ => {}
        }
    }
    Some(false)
}

/// For each parenthesis, where the other of its pair is. Any other token is its own partner.
fn partners(tokens: &[Token]) -> Vec<usize> {
    let (mut partners, mut open): (Vec<_>, _) = ((0..tokens.len()).collect(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        if token.is("(") {
            open.push(at);
        } else if token.is(")") {
            partners.swap(at, open.pop().unwrap_or(at));
        }
    }
    partners
}

fn nesting(token: &Token, open: &str, close: &str) -> i64 {
    i64::from(token.is(open)) - i64::from(token.is(close))
}

fn has(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}
