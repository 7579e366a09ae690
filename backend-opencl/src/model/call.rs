//! An OpenCL call from a tape, with its handles resolved.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use gputape_core::record::{Data, Value};
use gputape_tape::{self as tape, Contents};
use zerocopy::FromBytes;

use super::{Detail, Launch, Model, Object, kernel, queue};
use crate::api::ask::{Answers, words};
use crate::api::geometry::Arguments;
use crate::api::info::CL_MEM_SIZE;
use crate::api::names::*;
use crate::api::table::MAX_PARAMS;
use crate::api::vendors::ArmImport;
use crate::api::{Class, Id, Op, Returns, Role, Signature};

pub struct Call {
    pub raw: Rc<tape::Call>,
    /// Its place among all calls, from 0.
    pub index: u64,
    pub signature: &'static Signature,
    /// The arguments that are words. The others are 0 here.
    pub words: [u64; MAX_PARAMS],
    /// The kernel that it launches, or adds to a command buffer.
    pub launch: Option<Launch>,
    /// The number of launches that succeeded before it.
    pub first_launch: u64,
    /// Its place in its queue.
    pub(super) command: Option<queue::Command>,
    /// Each handle or SVM pointer that names a live object, with the parameter that it is in.
    objects: Vec<(usize, u64, Rc<Object>)>,
    pub(super) created: OnceCell<Vec<Rc<Object>>>,
}

impl Call {
    pub(super) fn resolve(
        model: &mut Model,
        raw: Rc<tape::Call>,
        index: u64,
        signature: &'static Signature,
        contents: Contents,
    ) -> Call {
        let process = raw.origin.process;
        let (mut scalars, mut objects) = ([0; MAX_PARAMS], Vec::new());
        for (at, (param, (_, value))) in signature.params.iter().zip(raw.entry.values()).enumerate()
        {
            let mut add = |word| {
                let object = match param.role {
                    Role::Svm | Role::SvmTarget | Role::SvmList(_) => {
                        model.allocation(process, word)
                    }
                    Role::Host if signature.op == Op::Memory => model.allocation(process, word),
                    role => role.class().and_then(|_| model.object(process, word)),
                };
                objects.extend(object.map(|object| (at, word, object)));
            };
            match value {
                Value::Word(word) => {
                    scalars[at] = word;
                    add(word);
                }
                Value::Data(data)
                    if param.role.class().is_some() || matches!(param.role, Role::SvmList(_)) =>
                {
                    words(&contents.list(data).unwrap_or_default()).for_each(add);
                }
                Value::Data(_) => {}
            }
        }
        let mut call = Call {
            raw,
            index,
            signature,
            words: scalars,
            launch: None,
            first_launch: model.launches,
            command: None,
            objects,
            created: OnceCell::new(),
        };
        if let Some(parent) =
            call.image_desc().and_then(|image| model.object(process, image.parent))
        {
            call.objects.push((signature.index("image_desc").unwrap_or(0), parent.handle, parent));
        }
        if signature.op == Op::Launch {
            call.launch = call.first(Class::Kernel).and_then(|object| kernel::launch(object));
        }
        if signature.id == Id::clImportMemoryARM {
            call.pose_as_buffer(contents);
        }
        call.command = queue::enqueue(&call);
        call
    }

    /// Gives an import of Arm's the flags and the size of the buffer that stands for it.
    fn pose_as_buffer(&mut self, contents: Contents) {
        // As in Qualcomm's imports, the pointer then says nothing about where the memory is.
        let is_indirect =
            ArmImport::of(words(&self.bytes("properties", contents))) != ArmImport::Host;
        self.words[1] =
            (self.memory_flags() | if is_indirect { CL_MEM_EXT_HOST_PTR_QCOM } else { 0 }) as u64;
        if let Some(size) = self.details(contents).get(CL_MEM_SIZE) {
            self.words[4] = crate::api::ask::number(size);
        }
    }

    /// A copy for its command buffer to keep, which must not keep that buffer in turn.
    pub(super) fn without_buffer(&self) -> Call {
        Call {
            raw: self.raw.clone(),
            launch: self.launch.clone(),
            command: None,
            objects: self
                .objects
                .iter()
                .filter(|entry| entry.2.class != Class::CommandBuffer)
                .cloned()
                .collect(),
            created: OnceCell::new(),
            ..*self
        }
    }

    pub fn process(&self) -> u32 {
        self.raw.origin.process
    }

    /// The object that a parameter names.
    pub fn object(&self, index: usize) -> Option<&Rc<Object>> {
        self.objects(index).next()
    }

    /// The live objects that an array names.
    pub fn objects(&self, index: usize) -> impl Iterator<Item = &Rc<Object>> {
        self.objects.iter().filter(move |entry| entry.0 == index).map(|entry| &entry.2)
    }

    pub fn all_objects(&self) -> impl Iterator<Item = &Rc<Object>> {
        self.objects.iter().map(|entry| &entry.2)
    }

    /// The object that a handle or SVM pointer among its arguments named when it started.
    pub fn find(&self, word: u64) -> Option<&Rc<Object>> {
        self.objects.iter().find(|entry| entry.1 == word).map(|entry| &entry.2)
    }

    pub fn first(&self, class: Class) -> Option<&Rc<Object>> {
        self.all_objects().find(|object| object.class == class)
    }

    /// The objects that it made. They are known once its exit is.
    pub fn created(&self) -> &[Rc<Object>] {
        self.created.get().map_or(&[], Vec::as_slice)
    }

    /// The object whose references a retain or release changes. A forked child's copies of its
    /// parent's objects are not followed, and root devices have no count.
    pub fn counted(&self) -> Option<&Rc<Object>> {
        let counts =
            |object: &&Rc<Object>| self.signature.op == Op::Retain || object.references.get() != 0;
        self.object(0)
            .filter(|object| object.process == self.process() && object.made_by.is_some())
            .filter(counts)
    }

    /// The SVM allocations that it frees. With a callback, the program frees them itself.
    pub fn freed(&self) -> impl Iterator<Item = &Rc<Object>> {
        let by_driver = self.named("pfn_free_func") == 0;
        let is_start = move |entry: &&(usize, u64, Rc<Object>)| {
            by_driver && entry.2.class == Class::Allocation && entry.1 == entry.2.handle
        };
        self.objects.iter().filter(is_start).map(|entry| &entry.2)
    }

    /// The commands of the command buffer that it enqueues.
    pub fn deferred(&self) -> Vec<Rc<Call>> {
        match self.first(Class::CommandBuffer).map(|buffer| &buffer.detail) {
            Some(Detail::CommandBuffer(calls)) if self.signature.op == Op::Commands => {
                calls.borrow().clone()
            }
            _ => Vec::new(),
        }
    }

    /// The names of the kernels that it puts on a queue.
    pub fn launches(&self) -> Vec<Rc<str>> {
        let name = |call: &Call| call.launch.as_ref().map(|launch| launch.kernel.clone());
        let own = name(self).filter(|_| !self.signature.is_deferred());
        own.into_iter().chain(self.deferred().iter().filter_map(|call| name(call))).collect()
    }

    /// What an input parameter points to.
    pub fn data(&self, index: usize) -> Data<'_> {
        self.raw.entry.data(index)
    }

    /// Those bytes, or none if there is no such parameter or the tape lacks them.
    pub fn bytes(&self, name: &str, contents: Contents) -> Cow<'_, [u8]> {
        let data = self.signature.index(name).map_or(Data::Null, |index| self.data(index));
        contents.list(data).unwrap_or_default()
    }

    pub fn result(&self) -> u64 {
        self.raw.exit().map_or(0, |exit| exit.word(0))
    }

    /// Its error code, or `None` if it has not returned.
    pub fn status(&self) -> Option<i64> {
        let result = self.raw.exit()?.word(0);
        Some(match (self.signature.returns, self.signature.find(Role::Errcode)) {
            (Returns::Status, _) => result as i64,
            (_, Some(errcode)) => self.output_word(errcode) as i64,
            (Returns::New(_), None) if result == 0 => CL_OUT_OF_RESOURCES,
            _ => CL_SUCCESS,
        })
    }

    pub fn succeeded(&self) -> bool {
        self.status() == Some(CL_SUCCESS)
    }

    /// The exit's field for an output parameter, or for the parameter count, its first extra.
    fn exit_field(&self, index: usize) -> usize {
        1 + self.signature.params[..index].iter().filter(|param| param.role.is_output()).count()
    }

    pub fn output_word(&self, index: usize) -> u64 {
        self.raw.exit().map_or(0, |exit| exit.word(self.exit_field(index)))
    }

    pub fn output_data(&self, index: usize) -> Data<'_> {
        self.raw.exit().map_or(Data::Null, |exit| exit.data(self.exit_field(index)))
    }

    fn extra(&self, name: &str) -> Data<'_> {
        let place = self.signature.op.extras().iter().position(|extra| *extra == name);
        let field = |(exit, place)| {
            tape::Record::data(exit, self.exit_field(self.signature.params.len()) + place)
        };
        self.raw.exit().zip(place).map_or(Data::Null, field)
    }

    /// The program's bytes that it hands to the device.
    pub fn contents(&self) -> Data<'_> {
        self.extra("contents")
    }

    /// What the recorder asked the driver about its result.
    pub fn details(&self, contents: Contents) -> Answers {
        Answers(contents.read(self.extra("details")).unwrap_or_default().into_owned())
    }

    /// The answer that a query got.
    pub fn answer(&self, contents: Contents) -> Option<Cow<'_, [u8]>> {
        let data = self.output_data(
            self.signature
                .index("param_value")
                .filter(|&at| self.signature.params[at].role.is_output())?,
        );
        contents.read(data).ok().filter(|_| data != Data::Null)
    }

    /// Whether it is a poll that told the program that its event's command had ended.
    pub fn saw_completion(&self, contents: Contents) -> bool {
        use crate::api::info::CL_EVENT_COMMAND_EXECUTION_STATUS;
        match self.signature.id {
            Id::clGetEventProfilingInfo => self.succeeded(),
            Id::clGetEventInfo
                if self.with_role(Role::Info) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS) =>
            {
                let status =
                    self.answer(contents).and_then(|answer| i32::read_from_bytes(&answer).ok());
                status.is_some_and(|status| i64::from(status) <= CL_COMPLETE)
            }
            _ => false,
        }
    }
}

impl Arguments for Call {
    fn signature(&self) -> &'static Signature {
        self.signature
    }

    fn word(&self, index: usize) -> u64 {
        self.words[index]
    }

    fn read<T: FromBytes>(&self, index: usize) -> Option<T> {
        if let Data::Inline(bytes) = self.data(index) {
            T::read_from_bytes(bytes).ok()
        } else {
            None
        }
    }
}
