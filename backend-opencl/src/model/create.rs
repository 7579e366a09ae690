//! Makes the model's objects for the handles that a call returns.

use std::rc::Rc;

use gputape_tape::Contents;
use zerocopy::FromBytes;

use super::{Call, Detail, Kernel, Memory, Model, Name, Object, program};
use crate::api::ask::words;
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::schema::ImageFormat;
use crate::api::{Class, Id, Op, Returns, Role};

/// No program nests objects this deeply, and dropping a longer chain could overflow the stack.
const MAX_NESTING: usize = 64;

impl Model {
    /// Runs as soon as the call's exit is known, so that on a tape ids follow the order of entries.
    pub(super) fn create(&mut self, call: &Rc<Call>, contents: Contents) {
        if call.raw.exit().is_none() || call.created.get().is_some() {
            return;
        }
        let mut handles = Vec::new();
        // A link that fails may still return a program, which holds the log.
        if let Returns::New(class) = call.signature.returns {
            handles.push((class, call.result()));
        }
        for (index, param) in call.signature.params.iter().enumerate().filter(|_| call.succeeded())
        {
            match param.role {
                Role::NewEvent => handles.push((Class::Event, call.output_word(index))),
                Role::OutObjects(class, _) => {
                    let listed = contents.list(call.output_data(index)).unwrap_or_default();
                    handles.extend(words(&listed).map(|handle| (class, handle)));
                }
                _ => {}
            }
        }
        let mut created = Vec::new();
        for (class, handle) in handles.into_iter().filter(|handle| handle.1 != 0) {
            if call.signature.op == Op::Enumerate {
                self.intern(call.process(), class, handle);
                continue;
            }
            let detail = self.detail(call, class, contents);
            let mut object = self.new_object(call.process(), class, handle, detail);
            (object.made_by, object.parents) =
                (Some(call.index), self.parents(call, class, contents));
            created.push(Rc::new(object));
        }
        let _ = call.created.set(created);
        if call.succeeded() {
            self.launches += call.launches().len() as u64;
            if let (true, Some(Detail::CommandBuffer(calls))) =
                (call.signature.is_deferred(), call.object(0).map(|buffer| &buffer.detail))
            {
                calls.borrow_mut().push(Rc::new(call.without_buffer()));
            }
        }
    }

    pub(super) fn new_object(
        &mut self,
        process: u32,
        class: Class,
        handle: u64,
        detail: Detail,
    ) -> Object {
        let label = match &detail {
            Detail::Memory(memory) if memory.image.is_some() => "image",
            Detail::Memory(_) if class == Class::Mem => "buffer",
            _ if class == Class::Mem => "pipe",
            _ => class.name(),
        };
        let id = self.ids.entry(label).or_default();
        *id += 1;
        self.serial += 1;
        Object {
            class,
            name: Name { label, id: *id },
            serial: self.serial,
            process,
            handle,
            made_by: None,
            references: 1.into(),
            parents: Vec::new(),
            detail,
            twin: None.into(),
        }
    }

    fn parents(&mut self, call: &Call, class: Class, contents: Contents) -> Vec<Rc<Object>> {
        let owners: &[Class] = match class {
            Class::Context => {
                let details = call.details(contents);
                // A context made from a type may be the first that the program sees of its devices.
                let handles = words(details.get(CL_CONTEXT_DEVICES).unwrap_or_default());
                let devices =
                    handles.filter_map(|handle| self.intern(call.process(), Class::Device, handle));
                return devices.filter(|device| device.class == Class::Device).collect();
            }
            Class::Kernel if call.signature.id == Id::clCloneKernel => {
                return call
                    .object(0)
                    .and_then(|original| original.owner(Class::Program))
                    .into_iter()
                    .cloned()
                    .collect();
            }
            Class::Device => &[Class::Device],
            Class::Kernel => &[Class::Program],
            Class::Queue => &[Class::Context, Class::Device],
            Class::Mem => &[Class::Context, Class::Mem],
            _ => &[Class::Context, Class::Queue],
        };
        let parents = owners.iter().filter_map(|&owner| call.first(owner));
        parents.filter(|parent| is_shallow(parent)).cloned().collect()
    }

    fn detail(&self, call: &Call, class: Class, contents: Contents) -> Detail {
        match class {
            Class::Platform | Class::Device => Detail::Described(Default::default()),
            Class::Queue => Detail::Queue(super::queue::Queue::new(call, contents)),
            Class::Mem if call.signature.id == Id::clCreatePipe => Detail::None,
            Class::Mem | Class::Allocation => Detail::Memory(memory(call, contents)),
            Class::Program => Detail::Program(program::new(self, call, contents)),
            Class::Kernel => Detail::Kernel(Kernel::new(call, contents)),
            Class::Event => call.command.clone().map_or(Detail::None, Detail::Event),
            Class::CommandBuffer => Detail::CommandBuffer(Default::default()),
            Class::Context | Class::Sampler => Detail::None,
        }
    }
}

fn is_shallow(object: &Rc<Object>) -> bool {
    std::iter::successors(Some(object), |object| object.parents.last()).nth(MAX_NESTING).is_none()
}

fn memory(call: &Call, contents: Contents) -> Memory {
    let details = call.details(contents);
    let mut memory =
        Memory { size: call.named("size"), flags: call.named("flags") as i64, ..Memory::default() };
    let mut offset = 0;
    match call.signature.op {
        Op::Import => {
            let format = details
                .get(CL_IMAGE_FORMAT)
                .and_then(|format| ImageFormat::read_from_bytes(format).ok());
            (memory.size, memory.image) =
                (details.number(CL_MEM_SIZE), details.image().zip(format));
        }
        Op::SubBuffer => {
            [offset, memory.size] = call.read_named("buffer_create_info").unwrap_or_default()
        }
        _ => memory.image = call.image_desc().zip(call.read_named("image_format")),
    }
    if let Some((image, format)) = memory.image {
        memory.size = image.extent().into_iter().fold(format.element_size(), u64::saturating_mul);
    }
    let properties = call
        .signature
        .find(Role::Properties)
        .and_then(|index| contents.list(call.data(index)).ok());
    let properties = Vec::from_iter(words(&properties.unwrap_or_default()));
    let is_wanted = |&[key, value]: &[u64; 2]| {
        key == u64::from(CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT) && value != 0
    };
    memory.addresses = properties
        .as_chunks()
        .0
        .iter()
        .any(is_wanted)
        .then(|| words(details.get(CL_MEM_DEVICE_ADDRESS_EXT).unwrap_or_default()).collect());
    let in_svm = call
        .first(Class::Allocation)
        .filter(|_| memory.flags & crate::api::names::CL_MEM_USE_HOST_PTR != 0);
    memory.within = match in_svm {
        Some(allocation) => {
            Some((allocation.clone(), call.with_role(Role::Host) - allocation.handle))
        }
        None => call
            .first(Class::Mem)
            .filter(|parent| is_shallow(parent))
            .map(|parent| (parent.clone(), offset)),
    };
    memory
}
