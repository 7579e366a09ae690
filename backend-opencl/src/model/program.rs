//! Programs, and how each was built.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_engine::work::Floats;
use gputape_tape::Contents;

use super::{Call, Model};
use crate::api::ask::words;
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::{Class, Id, Role};
use crate::source::{self, File, Includes};

pub struct Program {
    pub recipe: RefCell<Rc<Recipe>>,
    /// The headers of its next build.
    pub staged: RefCell<Includes>,
}

/// Everything needed to build a program again.
#[derive(Clone)]
pub struct Recipe {
    pub code: Rc<Code>,
    pub options: Vec<u8>,
    pub includes: Includes,
    /// The named headers of a `clCompileProgram`, and whether that is how it was built.
    pub headers: Vec<File>,
    pub compiled_only: bool,
    pub constants: Vec<(u64, Vec<u8>)>,
    /// The index of the call that built it.
    pub built_by: u64,
    depth: usize,
    kernels: OnceCell<Rc<[source::Kernel]>>,
    order_matters: OnceCell<source::OrderMatters>,
    has_variables: OnceCell<bool>,
    triples: OnceCell<Triples>,
    casts: OnceCell<Vec<source::Cast>>,
    members: OnceCell<HashMap<String, Floats>>,
}

/// Two are equal if they build the same program.
impl PartialEq for Recipe {
    fn eq(&self, other: &Recipe) -> bool {
        let options =
            |recipe: &Recipe| crate::api::ask::trimmed(&recipe.options).trim_ascii().to_vec();
        self.code == other.code
            && options(self) == options(other)
            && (&self.includes, &self.headers) == (&other.includes, &other.headers)
            && self.constants == other.constants
    }
}

#[derive(PartialEq)]
pub enum Code {
    Source(Vec<u8>),
    /// One for each device, and how they were built if the tape saw that.
    Binaries(Vec<Vec<u8>>, Option<Rc<Recipe>>),
    Il(Vec<u8>),
    BuiltIn(Vec<u8>),
    Linked(Vec<Rc<Recipe>>),
}

/// What a source does with vectors of three: names their types, or stores them with no padding.
#[derive(Clone, Copy, Default)]
struct Triples {
    are_named: bool,
    are_packed: bool,
}

/// Recipes that refer to each other further than this are not followed.
const MAX_DEPTH: usize = 8;

/// What the source of nearly every device sees defined.
const PREDEFINED: [&str; 5] = [
    "__OPENCL_VERSION__=120",
    "__OPENCL_C_VERSION__=120",
    "__IMAGE_SUPPORT__=1",
    "__ENDIAN_LITTLE__=1",
    "cl_khr_fp64=1",
];

impl Recipe {
    fn new(code: Code) -> Recipe {
        let depth = match &code {
            Code::Binaries(_, Some(origin)) => origin.depth + 1,
            Code::Linked(parts) => parts.iter().map(|part| part.depth + 1).max().unwrap_or(0),
            _ => 0,
        };
        Recipe {
            code: code.into(),
            options: Vec::new(),
            includes: Includes::default(),
            headers: Vec::new(),
            compiled_only: false,
            constants: Vec::new(),
            built_by: 0,
            depth,
            kernels: OnceCell::new(),
            order_matters: OnceCell::new(),
            has_variables: OnceCell::new(),
            triples: OnceCell::new(),
            casts: OnceCell::new(),
            members: OnceCell::new(),
        }
    }

    pub fn of_source(source: &[u8]) -> Recipe {
        Recipe::new(Code::Source(source.into()))
    }

    /// How its binaries were built, if it has those and the tape saw that, and else itself.
    pub fn original(self: &Rc<Recipe>) -> Rc<Recipe> {
        match &*self.code {
            Code::Binaries(_, Some(origin)) => origin.original(),
            _ => self.clone(),
        }
    }

    /// The same options, after `more`, with another source.
    pub fn with_source(&self, source: &[u8], more: &[u8]) -> Recipe {
        let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
        let options = match &*self.code {
            Code::Linked(parts) => parts.first().map_or(&[][..], |part| &part.options),
            _ => &self.options,
        };
        Recipe {
            options: [more, options].concat(),
            built_by: self.built_by,
            ..Recipe::new(Code::Source(source.into()))
        }
    }

    /// The same with more options, or after a leading `=`, with those alone. A binary takes none.
    pub fn with_options(&self, more: &[u8]) -> Option<Rc<Recipe>> {
        let mut recipe = self.clone();
        // Options can define macros.
        (recipe.order_matters, recipe.has_variables, recipe.casts, recipe.members) =
            Default::default();
        match (&*self.code, more.strip_prefix(b"=")) {
            (Code::Binaries(..) | Code::BuiltIn(_), _) => return None,
            (Code::Linked(parts), _) => {
                recipe.code = Code::Linked(
                    parts
                        .iter()
                        .map(|part| part.original().with_options(more))
                        .collect::<Option<_>>()?,
                )
                .into();
            }
            (_, Some(only)) => recipe.options = only.into(),
            (_, None) => {
                recipe.options = [crate::api::ask::trimmed(&self.options), b" ", more].concat()
            }
        }
        Some(recipe.into())
    }

    /// Whether its source is sure never to store through a parameter of this name.
    pub fn only_loads(&self, name: &str) -> bool {
        match &*self.code {
            Code::Source(text) => {
                !self.options.windows(2).any(|pair| pair == b"-D") && source::only_loads(text, name)
            }
            Code::Binaries(_, Some(origin)) => origin.only_loads(name),
            _ => false,
        }
    }

    /// All its code as one text, if it has a source. With `expands`, that is after the preprocessor.
    pub fn flattened(&self, expands: bool) -> Option<String> {
        match &*self.code {
            Code::Source(text) if expands => {
                Some(source::expanded(text, &self.options, &self.includes, &PREDEFINED))
            }
            Code::Source(text) => Some(source::flattened(text, &self.includes)),
            Code::Linked(parts) => {
                parts.iter().map(|it| Some(it.original().flattened(expands)? + "\n")).collect()
            }
            _ => None,
        }
    }

    /// The type of float to which a kernel casts one of its pointers, if it has one.
    pub fn cast(&self, kernel: &str, parameter: &str) -> Option<super::Element> {
        self.pointer_use(kernel, parameter).flatten()
    }

    /// The same, or `Some(None)` if the kernel only indexes the pointer.
    pub fn pointer_use(&self, kernel: &str, parameter: &str) -> Option<Option<super::Element>> {
        match &*self.code {
            Code::Source(text) => {
                let find = || source::casts(text, &self.options, &self.includes, &PREDEFINED);
                let mut casts = self.casts.get_or_init(find).iter();
                casts.find(|it| it.0 == kernel && it.1 == parameter).map(|it| it.2)
            }
            Code::Binaries(_, Some(origin)) => origin.pointer_use(kernel, parameter),
            _ => None,
        }
    }

    /// The floats of a struct, such as `struct body`, if it has some.
    pub fn members(&self, name: &str) -> Option<Floats> {
        match &*self.code {
            Code::Source(text) => {
                let find = || source::members(text, &self.options, &self.includes, &PREDEFINED);
                self.members.get_or_init(find).get(name).copied()
            }
            Code::Binaries(_, Some(origin)) => origin.members(name),
            Code::Linked(parts) => parts.iter().find_map(|part| part.members(name)),
            _ => None,
        }
    }

    fn triples(&self) -> Triples {
        *self.triples.get_or_init(|| match &*self.code {
            Code::Source(text) => {
                let texts =
                    || self.headers.iter().map(|header| &header.text[..]).chain([&text[..]]);
                let has =
                    |word: &[u8]| texts().any(|it| it.windows(word.len()).any(|it| it == word));
                Triples { are_named: has(b"float3") || has(b"int3"), are_packed: has(b"vstore3") }
            }
            Code::Binaries(_, Some(origin)) => origin.triples(),
            Code::Linked(parts) => Triples {
                are_named: parts.iter().any(|part| part.triples().are_named),
                are_packed: parts.iter().any(|part| part.triples().are_packed),
            },
            _ => Triples::default(),
        })
    }

    /// Whether the fourth lanes behind a parameter are sure to be padding, if they may be. `pointee` is
    /// `None` for a struct, whose members are not known.
    pub fn pads(&self, pointee: Option<(super::Element, usize)>) -> Option<bool> {
        match pointee {
            Some((_, lanes)) => (lanes == 3).then(|| !self.triples().are_packed),
            None => self.triples().are_named.then_some(false),
        }
    }

    /// Whether its source has program-scope variables. A driver can know of more:
    /// see [`Runner::has_variables`](crate::script::runner::Runner::has_variables).
    pub fn has_variables(&self) -> bool {
        *self.has_variables.get_or_init(|| match &*self.code {
            Code::Source(text) => source::has_variables(text, &self.options, &self.includes),
            Code::Binaries(_, Some(origin)) => origin.has_variables(),
            Code::Linked(parts) => parts.iter().any(|part| part.has_variables()),
            _ => false,
        })
    }

    /// Whether this kernel can reach an atomic whose outcome depends on the order of work-items.
    pub fn order_matters(&self, kernel: &str) -> bool {
        let find = || {
            let mut atomics = source::Atomics::default();
            self.add_atomics(&mut atomics, &mut HashSet::new());
            atomics.finish()
        };
        self.order_matters.get_or_init(find).to(kernel)
    }

    fn add_atomics(&self, atomics: &mut source::Atomics, seen: &mut HashSet<*const Recipe>) {
        match &*self.code {
            _ if !seen.insert(self) => {}
            Code::Source(text) => atomics.add_source(text, &self.options, &self.includes),
            Code::Binaries(_, Some(origin)) => origin.add_atomics(atomics, seen),
            Code::Binaries(binaries, None) => {
                binaries.iter().for_each(|one| atomics.add_binary(one))
            }
            Code::Il(il) => atomics.add_binary(il),
            Code::Linked(parts) => parts.iter().for_each(|part| part.add_atomics(atomics, seen)),
            Code::BuiltIn(_) => {}
        }
    }

    /// The numbers in its text, each with whether it is in the options. `None` if it has no source.
    pub fn numbers(&self) -> Option<Vec<(f64, bool)>> {
        match &*self.code {
            Code::Source(text) => {
                let texts = self.headers.iter().map(|header| &header.text).chain([text]);
                let written = texts.flat_map(|text| source::numbers(text)).map(|it| (it, false));
                let defined = source::numbers_in_options(&self.options).into_iter();
                Some(written.chain(defined.map(|it| (it, true))).collect())
            }
            Code::BuiltIn(_) => Some(Vec::new()),
            _ => None,
        }
    }

    /// The kernels that its source declares.
    pub fn kernels(&self) -> &Rc<[source::Kernel]> {
        self.kernels.get_or_init(|| match &*self.code {
            Code::Source(text) => {
                source::kernels(text, &self.options, &self.includes, &PREDEFINED).into()
            }
            Code::Binaries(_, Some(origin)) => origin.kernels().clone(),
            Code::Linked(parts) => {
                parts.iter().flat_map(|part| part.kernels().iter().cloned()).take(1 << 16).collect()
            }
            _ => Rc::new([]),
        })
    }
}

/// Cuts bytes that were stored end to end at the given lengths.
pub fn split<'a>(mut joined: &'a [u8], lengths: &[u8]) -> Vec<&'a [u8]> {
    words(lengths).map_while(|len| joined.split_off(..usize::try_from(len).ok()?)).collect()
}

pub(super) fn new(model: &Model, call: &Call, contents: Contents) -> Program {
    let bytes = |name| call.bytes(name, contents).into_owned();
    let mut recipe = Recipe::new(match call.signature.id {
        Id::clCreateProgramWithSource => Code::Source(bytes("strings")),
        Id::clCreateProgramWithBuiltInKernels => Code::BuiltIn(bytes("kernel_names")),
        Id::clCreateProgramWithBinary => {
            let binaries: Vec<_> = split(&bytes("binaries"), &bytes("lengths"))
                .into_iter()
                .map(<[u8]>::to_vec)
                .collect();
            let origin = binaries.iter().find_map(|binary| model.built.get(&Hash::of(binary)));
            Code::Binaries(binaries, origin.filter(|origin| origin.depth < MAX_DEPTH).cloned())
        }
        Id::clLinkProgram => {
            let parts = call
                .all_objects()
                .filter_map(|object| object.program())
                .map(|part| part.recipe.borrow().clone());
            Code::Linked(parts.filter(|part| part.depth < MAX_DEPTH).collect())
        }
        _ => Code::Il(bytes("il")),
    });
    (recipe.options, recipe.built_by) = (bytes("options"), call.index);
    Program { recipe: Rc::new(recipe).into(), staged: Default::default() }
}

impl Call {
    /// The recipe that this build or compile gives its program. Ask before its exit.
    pub fn recipe(&self, contents: Contents) -> Option<Recipe> {
        let program = self.object(0)?.program()?;
        let names = self.bytes("header_include_names", contents);
        let programs =
            self.signature.index("input_headers").into_iter().flat_map(|index| self.objects(index));
        let header = |(object, name): (&Rc<super::Object>, &[u8])| match &*object
            .program()?
            .recipe
            .borrow()
            .code
        {
            Code::Source(text) => Some(File { path: name.into(), text: text.clone() }),
            _ => None,
        };
        let before = program.recipe.borrow();
        Some(Recipe {
            code: before.code.clone(),
            options: self.bytes("options", contents).into_owned(),
            includes: program.staged.borrow().clone(),
            headers: programs.zip(gputape_tape::text::words(&names)).filter_map(header).collect(),
            compiled_only: self.signature.id == Id::clCompileProgram,
            constants: before.constants.clone(),
            built_by: self.index,
            depth: before.depth,
            kernels: OnceCell::new(),
            order_matters: OnceCell::new(),
            has_variables: OnceCell::new(),
            triples: OnceCell::new(),
            casts: OnceCell::new(),
            members: OnceCell::new(),
        })
    }

    /// Whether a build got as far as the compiler.
    pub fn reached_compiler(&self) -> bool {
        use crate::api::names::*;
        matches!(
            self.status(),
            None | Some(
                CL_SUCCESS
                    | CL_BUILD_PROGRAM_FAILURE
                    | CL_COMPILE_PROGRAM_FAILURE
                    | CL_LINK_PROGRAM_FAILURE
            )
        )
    }

    /// The program that it has made from binaries, if the tape does not have their source.
    pub fn only_binary(&self) -> Option<super::Name> {
        let made = self.created().first()?;
        matches!(*made.program()?.recipe.borrow().code, Code::Binaries(_, None))
            .then_some(made.name)
    }

    /// The binaries that a query gave the program.
    pub fn binaries(&self, contents: Contents) -> Vec<Vec<u8>> {
        if self.signature.id != Id::clGetProgramInfo
            || self.with_role(Role::Info) != u64::from(CL_PROGRAM_BINARIES)
        {
            return Vec::new();
        }
        let (joined, details) = (self.answer(contents).unwrap_or_default(), self.details(contents));
        split(&joined, details.get(CL_PROGRAM_BINARY_SIZES).unwrap_or_default())
            .into_iter()
            .map(<[u8]>::to_vec)
            .collect()
    }
}

pub(super) fn built(call: &Call, contents: Contents) {
    if let (Some(recipe), Some(program)) =
        (call.recipe(contents), call.object(0).and_then(|object| object.program()))
    {
        program.staged.take();
        if call.reached_compiler() {
            program.recipe.replace(Rc::new(recipe));
        }
    }
}

/// Takes in a specialisation constant, or binaries that the program may load again.
pub(super) fn learn(model: &mut Model, call: &Call, contents: Contents) {
    let Some(program) = call.first(Class::Program).and_then(|object| object.program()) else {
        return;
    };
    if call.signature.id == Id::clSetProgramSpecializationConstant {
        let constant = (call.named("spec_id"), call.bytes("spec_value", contents).into_owned());
        Rc::make_mut(&mut program.recipe.borrow_mut()).constants.push(constant);
    }
    let recipe = program.recipe.borrow();
    let origin = match &*recipe.code {
        Code::Binaries(_, origin) => origin.as_ref(),
        _ => Some(&*recipe),
    };
    for binary in call.binaries(contents).iter().filter(|binary| !binary.is_empty()) {
        model.built.extend(origin.map(|origin| (Hash::of(binary), origin.clone())));
    }
}
