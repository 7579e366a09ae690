//! The kernels that a source declares, for when the driver gives no argument info.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::declarations::{Declaration, Splitter};
use super::expand::expand_text;
use super::includes::Includes;
use super::preprocessor::{Goal, Headers, Preprocessor, Request};
use super::token::{Kind, Token};
use super::types::{Space, Type, Typedefs, decay, declarator, text_of};
use super::{Table, options};

/// Roughly the bytes that all typedefs and kernels may take; macros can make millions of them.
const MEMORY_BUDGET: usize = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameter {
    /// Empty if only a prototype without names was seen.
    pub name: String,
    /// As `clGetKernelArgInfo` spells it: no qualifiers, `uint` for `unsigned int`, `float*`.
    /// Typedef names are kept, except those of pointers. A pipe has the name of its element.
    pub type_name: String,
    /// The same with typedefs resolved: `float2`, `float*`, `image2d_t`, `pipe`, `struct foo`.
    /// A struct, union or enum with no tag takes the name of its typedef as one.
    pub base_type: String,
    /// Where a pointer points. Images and pipes are global; other values are private.
    pub space: Space,
    /// A pointer to `const` or `__constant`, or an image or pipe that is not marked as writable.
    pub read_only: bool,
}

/// The kernels that `source` declares, in order.
///
/// Headers are found through `includes.edges`. `predefined` are the device's macros, each as it
/// would follow `-D`: `cl_khr_fp64`, `__OPENCL_VERSION__=120`.
pub fn kernels(
    source: &[u8],
    options: &[u8],
    includes: &Includes,
    predefined: &[&str],
) -> Vec<Kernel> {
    let mut splitter = Splitter::default();
    let mut scope = Scope::default();
    preprocess(source, options, includes, predefined, &mut |token| {
        if let Some(declaration) = splitter.push(token) {
            scope.declare(&declaration);
        }
    });
    scope.kernels
}

/// Hands `emit` the tokens that the compiler would see.
pub(super) fn preprocess(
    source: &[u8],
    options: &[u8],
    includes: &Includes,
    predefined: &[&str],
    emit: &mut dyn FnMut(Token),
) {
    let (mut macros, _) = options::parse(options, predefined);
    let edges = includes.edges.iter();
    let mut headers = Recorded {
        includes,
        edges: edges.map(|edge| ((edge.from, edge.line), edge.file)).collect(),
    };
    let mut preprocessor = Preprocessor::new(source, &mut headers, Goal::Text);
    expand_text(&mut macros, &mut |macros| preprocessor.next_line(macros), emit);
}

struct Recorded<'a> {
    includes: &'a Includes,
    edges: BTreeMap<(Option<usize>, u32), usize>,
}

impl Headers for Recorded<'_> {
    fn find(&mut self, request: &Request) -> Option<usize> {
        let file = *self.edges.get(&(request.from, request.line))?;
        (file < self.includes.files.len()).then_some(file)
    }

    fn text(&self, file: usize) -> &[u8] {
        self.includes.files.get(file).map_or(&[], |file| &file.text)
    }
}

#[derive(Default)]
struct Scope {
    typedefs: Typedefs,
    kernels: Vec<Kernel>,
    kernel_names: Table,
    spent: usize,
}

impl Scope {
    fn declare(&mut self, declaration: &Declaration) -> Option<()> {
        if self.spent >= MEMORY_BUDGET {
            None
        } else if declaration.tokens.iter().any(|token| token.is("typedef")) {
            self.typedef(declaration)
        } else {
            self.function(declaration)
        }
    }

    fn typedef(&mut self, declaration: &Declaration) -> Option<()> {
        let mut tokens = &declaration.tokens[..];
        let mut common = self.typedefs.specifiers(&mut tokens);
        if let Some(width) = &declaration.vector_width {
            common.base.push_str(&text_of(width));
        }
        for tokens in split_at_commas(tokens) {
            let mut meaning = common.clone();
            let name = declarator(tokens, &mut meaning);
            self.spend(&name, &meaning)?;
            self.typedefs.add(name, meaning);
        }
        Some(())
    }

    fn function(&mut self, declaration: &Declaration) -> Option<()> {
        let tokens = &declaration.tokens[..];
        // The name may stand in parentheses, so the parameters are the last group, not the first.
        let (head, list) = split_last_group(tokens)?;
        let name = head.iter().rfind(|token| !token.is(")"))?;
        let is_marked = |token: &Token| token.is("kernel") || token.is("__kernel");
        let known = self.kernel_names.get(name.text()).copied();
        // A definition completes its prototype, and need not repeat `kernel`.
        let wanted = match known {
            Some(_) => declaration.is_definition,
            None => head.iter().any(is_marked),
        };
        if !wanted || name.kind != Kind::Name {
            return None;
        }

        let mut kernel = Kernel { name: text_of(name), parameters: Vec::new() };
        self.spend(&kernel.name, &Type::default())?;
        for mut tokens in split_at_commas(list) {
            let mut written = self.typedefs.specifiers(&mut tokens);
            let name = declarator(tokens, &mut written);
            self.spend(&name, &written)?;
            if written.base != "void" {
                kernel.parameters.push(parameter(name, written));
            }
        }
        match known {
            Some(index) => *self.kernels.get_mut(index)? = kernel,
            None => {
                let index = self.kernels.len();
                self.kernel_names.insert(name.text().to_vec(), index);
                self.kernels.push(kernel);
            }
        }
        Some(())
    }

    fn spend(&mut self, name: &str, kept: &Type) -> Option<()> {
        let size = size_of::<Type>() + name.len() + kept.name.len() + kept.base.len();
        self.spent = self.spent.saturating_add(size);
        (self.spent < MEMORY_BUDGET).then_some(())
    }
}

fn parameter(name: String, mut written: Type) -> Parameter {
    decay(&mut written);
    let is_image = matches!(
        written.base.as_bytes(),
        [b'i', b'm', b'a', b'g', b'e', b'1'..=b'3', b'd', .., b'_', b't']
    );
    let (space, read_only) = match written.pointee {
        _ if is_image || written.is_pipe => (Space::Global, !written.writable),
        Some(to) => (to.space, to.constant || to.space == Space::Constant),
        None => (Space::Private, false),
    };
    Parameter {
        name,
        type_name: written.name,
        base_type: if written.is_pipe { "pipe".into() } else { written.base },
        space,
        read_only,
    }
}

/// For `head ( inside )`, both parts.
fn split_last_group(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    let (_, before) = tokens.split_last().filter(|(last, _)| last.is(")"))?;
    let mut nesting = 1;
    let open = before.iter().rposition(|token| {
        nesting += i32::from(token.is(")")) - i32::from(token.is("("));
        nesting == 0
    })?;
    Some((before.get(..open)?, before.get(open + 1..)?))
}

/// The parts between commas that are not in parentheses or brackets.
fn split_at_commas(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut nesting = 0;
    let parts = tokens.split(move |token| {
        match token.text() {
            b"(" | b"[" => nesting += 1,
            b")" | b"]" => nesting -= 1,
            _ => {}
        }
        nesting == 0 && token.is(",")
    });
    parts.filter(|part| !part.is_empty())
}
