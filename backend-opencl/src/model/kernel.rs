//! Kernels: their parameters, the arguments that are set, and what a launch can write.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use gputape_core::record::Data;
use gputape_engine::Element;
use gputape_tape::{Contents, text};

use super::{Call, Model, Object, Recipe};
use crate::api::ask::{self, Answers};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::{Class, Op};
use crate::source::{Parameter, Space};

#[derive(Clone)]
pub struct Kernel {
    name: RefCell<Rc<str>>,
    recipe: Option<Rc<Recipe>>,
    count: Cell<Option<usize>>,
    /// What the recorded driver said, and what that and the source say together.
    from_driver: RefCell<Vec<Parameter>>,
    parameters: OnceCell<Rc<[Parameter]>>,
    /// The memory that each argument names. Keys above any index are for `clSetKernelExecInfo`.
    memory: RefCell<BTreeMap<u64, Vec<Weak<Object>>>>,
}

/// What the bytes of a kernel argument mean.
pub enum Argument {
    Value(Vec<u8>),
    /// Local memory of this size.
    Local(u64),
    Null,
    Object(Rc<Object>),
    /// Equal to this object's handle, where nothing says whether the parameter takes one.
    Either(Rc<Object>),
    /// A handle that names no live object.
    Dangling(u64),
    /// A pointer into this allocation, or into a buffer with a device address, at an offset.
    Svm(Rc<Object>, u64),
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Rc<str>,
    pub uses: Vec<Use>,
    pub recipe: Option<Rc<Recipe>>,
}

/// Memory that a launch has as an argument.
#[derive(Clone)]
pub struct Use {
    /// The argument's index, or for a `clSetKernelExecInfo`, its name in the upper half.
    pub key: u64,
    pub object: Rc<Object>,
    pub writes: bool,
    /// Whether the object itself forbids that, and not only the parameter.
    pub read_only: bool,
    /// As [`Parameter::pointee`] gives it.
    pub pointee: Option<(Element, usize)>,
}

impl Parameter {
    /// The numbers that it points to, and how many of them make a vector.
    pub fn pointee(&self) -> Option<(Element, usize)> {
        Element::parse(self.base_type.strip_suffix('*')?)
    }

    /// Whether its argument is a handle.
    pub fn takes_object(&self) -> bool {
        let base = self.base_type.as_str();
        self.space != Space::Private
            || base.starts_with("image") && base.ends_with("_t")
            || matches!(base, "sampler_t" | "queue_t" | "pipe")
    }

    /// The parameters in a [kernel's description](ask::describe_kernel).
    pub fn described(answers: &Answers) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        for (param, answer) in answers.iter() {
            let (words, number) = (text::escape(ask::trimmed(answer)), ask::number(answer) as i64);
            match (param, parameters.last_mut()) {
                (CL_KERNEL_ARG_NAME, _) => parameters.push(Parameter {
                    name: words,
                    type_name: String::new(),
                    base_type: String::new(),
                    space: Space::Private,
                    read_only: false,
                }),
                (CL_KERNEL_ARG_TYPE_NAME, Some(last)) => {
                    (last.type_name, last.base_type) = (words.clone(), words)
                }
                (CL_KERNEL_ARG_ADDRESS_QUALIFIER, Some(last)) => {
                    last.space = match number {
                        CL_KERNEL_ARG_ADDRESS_GLOBAL => Space::Global,
                        CL_KERNEL_ARG_ADDRESS_CONSTANT => Space::Constant,
                        CL_KERNEL_ARG_ADDRESS_LOCAL => Space::Local,
                        _ => Space::Private,
                    };
                    last.read_only |= last.space == Space::Constant;
                }
                (CL_KERNEL_ARG_ACCESS_QUALIFIER, Some(last)) => {
                    last.read_only |= number == CL_KERNEL_ARG_ACCESS_READ_ONLY
                }
                (CL_KERNEL_ARG_TYPE_QUALIFIER, Some(last)) => {
                    last.read_only |= number & CL_KERNEL_ARG_TYPE_CONST != 0
                }
                _ => {}
            }
        }
        parameters
    }
}

impl Kernel {
    pub(super) fn new(call: &Call, contents: Contents) -> Kernel {
        let original = call.object(0).and_then(|object| object.kernel());
        original.cloned().unwrap_or_else(|| Kernel {
            name: RefCell::new(text::escape(call.bytes("kernel_name", contents)).into()),
            recipe: call
                .object(0)
                .and_then(|object| object.program())
                .map(|program| program.recipe.borrow().clone()),
            count: None.into(),
            from_driver: Default::default(),
            parameters: OnceCell::new(),
            memory: Default::default(),
        })
    }

    pub(super) fn describe(&self, answers: &Answers) {
        if let Some(name) = answers.get(CL_KERNEL_FUNCTION_NAME) {
            self.name.replace(text::escape(ask::trimmed(name)).into());
        }
        self.count.set(answers.get(CL_KERNEL_NUM_ARGS).map(|count| ask::number(count) as usize));
        self.from_driver.replace(Parameter::described(answers));
    }

    /// Safe to print.
    pub fn name(&self) -> Rc<str> {
        self.name.borrow().clone()
    }

    /// From the driver where it gave them, and otherwise from the source. Empty if neither did.
    pub fn parameters(&self) -> &[Parameter] {
        self.parameters.get_or_init(|| {
            let mut known = self.from_driver.take();
            let is_plain = |parameter: &Parameter| {
                Element::parse(parameter.base_type.trim_end_matches('*')).is_some()
                    || parameter.base_type.starts_with("image")
                    || parameter.base_type == "sampler_t"
            };
            if self.count.get() == Some(known.len()) && known.iter().all(is_plain) {
                return known.into();
            }
            // The source was read without the device's macros, so it counts only if it fits.
            let declared = self.recipe.iter().flat_map(|recipe| recipe.kernels().iter());
            let mut declared = declared.filter(|kernel| {
                *kernel.name == *self.name()
                    && self.count.get().is_none_or(|count| count == kernel.parameters.len())
            });
            for (index, parameter) in
                declared.next().iter().flat_map(|kernel| &kernel.parameters).enumerate()
            {
                let base_type = text::escape(&parameter.base_type);
                match known.get_mut(index) {
                    Some(known) if is_plain(known) => {}
                    Some(known) => known.base_type = base_type,
                    None => known.push(Parameter {
                        name: text::escape(&parameter.name),
                        type_name: text::escape(&parameter.type_name),
                        base_type,
                        ..*parameter
                    }),
                }
            }
            known.into()
        })
    }
}

impl Call {
    /// The parameter that a `clSetKernelArg` or one of its kin sets.
    pub fn parameter(&self) -> Option<&Parameter> {
        self.object(0)?.kernel()?.parameters().get(usize::try_from(self.words[1]).ok()?)
    }

    /// What it sets that to, or `None` if the tape lacks the bytes.
    pub fn argument(&self, model: &Model, contents: Contents) -> Option<Argument> {
        let [_, _, size, ..] = self.words;
        if self.signature.op == Op::SetArgPointer {
            return Some(match self.object(2) {
                Some(allocation) => Argument::Svm(allocation.clone(), size - allocation.handle),
                None => model.pointer_argument(self.process(), size),
            });
        }
        let data = Some(self.data(3)).filter(|data| *data != Data::Null);
        let bytes = data.map(|data| contents.list(data)).transpose().ok()?;
        Some(model.argument(self.process(), self.parameter(), size, bytes.as_deref()))
    }
}

impl Model {
    /// What the value of a `clSetKernelArg` means. Null has no bytes.
    pub(super) fn argument(
        &self,
        process: u32,
        parameter: Option<&Parameter>,
        size: u64,
        bytes: Option<&[u8]>,
    ) -> Argument {
        let Some(bytes) = bytes else {
            let is_local = parameter.map_or(size != 8, |parameter| parameter.space == Space::Local);
            return if is_local { Argument::Local(size) } else { Argument::Null };
        };
        let word = ask::number(bytes);
        let object = || {
            self.object(process, word)
                .filter(|object| matches!(object.class, Class::Mem | Class::Sampler | Class::Queue))
        };
        match parameter.map(Parameter::takes_object) {
            _ if bytes.len() != 8 => Argument::Value(bytes.into()),
            Some(true) if word == 0 => Argument::Null,
            Some(true) => object().map_or(Argument::Dangling(word), Argument::Object),
            Some(false) => Argument::Value(bytes.into()),
            None => object().map_or(Argument::Value(bytes.into()), Argument::Either),
        }
    }

    /// The same for an SVM pointer or a device address.
    pub(super) fn pointer_argument(&self, process: u32, address: u64) -> Argument {
        let in_svm = self.allocation(process, address).map(|it| (it.clone(), address - it.handle));
        match in_svm.or_else(|| self.addressed(process, address)) {
            Some((memory, offset)) => Argument::Svm(memory, offset),
            None if address == 0 => Argument::Null,
            None => Argument::Dangling(address),
        }
    }

    /// The objects that an argument names, or holds pointers into.
    pub(super) fn named_by(&self, process: u32, argument: Argument) -> Vec<Rc<Object>> {
        let pointed_to = |word| {
            self.allocation(process, word).or_else(|| Some(self.addressed(process, word)?.0))
        };
        match argument {
            Argument::Object(object) | Argument::Either(object) | Argument::Svm(object, _) => {
                vec![object]
            }
            Argument::Value(bytes) => ask::words(&bytes).filter_map(pointed_to).collect(),
            _ => Vec::new(),
        }
    }
}

pub(super) fn set(model: &Model, call: &Call, contents: Contents) {
    let Some(kernel) = call.object(0).and_then(|object| object.kernel()) else { return };
    let (key, argument) = match call.signature.op {
        Op::ExecInfo => {
            (call.words[1] << 32, Some(Argument::Value(call.bytes("param_value", contents).into())))
        }
        _ => (call.words[1], call.argument(model, contents)),
    };
    let objects = argument.map(|it| model.named_by(call.process(), it)).unwrap_or_default();
    kernel.memory.borrow_mut().insert(key, objects.iter().map(Rc::downgrade).collect());
}

pub(super) fn launch(object: &Object) -> Option<Launch> {
    let kernel = object.kernel()?;
    let mut uses = Vec::new();
    for (&key, objects) in kernel.memory.borrow().iter() {
        uses.extend(objects.iter().filter_map(|object| using(kernel, key, object.upgrade()?)));
    }
    Some(Launch { kernel: kernel.name(), uses, recipe: kernel.recipe.clone() })
}

/// How a kernel uses an object that the argument with this key names, if that is memory.
pub(super) fn using(kernel: &Kernel, key: u64, object: Rc<Object>) -> Option<Use> {
    let parameter = usize::try_from(key).ok().and_then(|index| kernel.parameters().get(index));
    let read_only = object.memory()?.flags & CL_MEM_READ_ONLY != 0;
    let writes = !read_only && parameter.is_none_or(|parameter| !parameter.read_only);
    Some(Use { key, object, writes, read_only, pointee: parameter.and_then(Parameter::pointee) })
}
