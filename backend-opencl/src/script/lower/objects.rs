//! Contexts, samplers, memory objects and SVM allocations.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use gputape_tape::{Contents, MissingContents};

use super::Lowering;
use super::views::{View, ViewKind};
use crate::api::ask::words;
use crate::api::geometry::{Arguments, Region};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::ImageDesc;
use crate::api::{Class, Id, Role, vendors};
use crate::model::{Call, Object};
use crate::script::{ALIGNMENT, Action, Blob, Error, Kind, Memory, MemoryId, Place, Sampler};

/// Objects are named by their serials here.
#[derive(Default)]
pub(super) struct Objects {
    /// The root device of the first context.
    pub device: Option<Rc<Object>>,
    memories: HashMap<u64, MemoryId>,
    /// The other way round, by [`MemoryId`].
    pub serials: Vec<u64>,
    pub samplers: HashMap<u64, usize>,
    /// The allocations that are alive, by process and address.
    pub allocations: BTreeMap<(u32, u64), MemoryId>,
    /// Those whose address the program has put in memory, where a kernel could find it.
    pub escaped: BTreeSet<MemoryId>,
}

impl Lowering<'_> {
    pub(super) fn context(&mut self, call: &Call) {
        let devices = call.created().iter().flat_map(|context| &context.parents);
        let root = |device: &Rc<Object>| {
            std::iter::successors(Some(device.clone()), |device| device.parents.first().cloned())
                .last()
        };
        self.objects.device = self.objects.device.take().or(devices.filter_map(root).next());
        let properties = Vec::from_iter(words(&call.bytes("properties", self.contents)));
        let hints = properties.as_chunks().0.iter().filter(|[key, _]| vendors::is_hint(*key));
        self.script.hints.extend(hints.map(|&[key, value]| (key, value)));
    }

    pub(super) fn sampler(&mut self, call: &Call) {
        let listed: Vec<_> = words(&call.bytes("sampler_properties", self.contents)).collect();
        let value = |name, key: u32, default: i64| match call.signature.index(name) {
            Some(index) => call.words[index],
            None => listed
                .as_chunks()
                .0
                .iter()
                .find(|[given, _]| *given == u64::from(key))
                .map_or(default as u64, |pair| pair[1]),
        };
        let sampler = Sampler {
            normalized: value("normalized_coords", CL_SAMPLER_NORMALIZED_COORDS, 1),
            addressing: value("addressing_mode", CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP),
            filter: value("filter_mode", CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST),
        };
        let samplers = &mut self.script.samplers;
        let index = samplers.iter().position(|known| *known == sampler).unwrap_or_else(|| {
            samplers.push(sampler);
            samplers.len() - 1
        });
        self.objects.samplers.extend(call.created().iter().map(|made| (made.serial, index)));
    }

    /// The script's name for an object that a call of `process` uses.
    pub(super) fn memory(&self, object: &Object, process: u32) -> Result<MemoryId, Error> {
        match self.objects.memories.get(&object.serial) {
            Some(_) if object.process != process => {
                Err(self.not_plain("uses memory that its process inherited through a fork"))
            }
            Some(&id) => Ok(id),
            None => Err(self.not_plain("uses a pipe")),
        }
    }

    /// Fails for a place that a damaged tape puts outside its object.
    pub(super) fn checked(&self, place: Place) -> Result<Place, Error> {
        if place.size() > Contents::LIMIT {
            Err(MissingContents::TooLarge(place.size()).into())
        } else if place.fits(&self.script[place.memory]) {
            Ok(place)
        } else {
            Err(MissingContents::Damaged.into())
        }
    }

    pub(super) fn create(&mut self, call: &Call) -> Result<(), Error> {
        let Some((object, recorded)) =
            call.created().first().and_then(|made| Some((made, made.memory()?)))
        else {
            return Ok(());
        };
        if recorded.addresses.is_some() {
            return Err(self
                .not_plain("makes a buffer with a device address (cl_ext_buffer_device_address)"));
        }
        let id = MemoryId(self.script.memories.len());
        let parent = recorded
            .within
            .as_ref()
            .map(|(parent, offset)| Ok::<_, Error>((self.memory(parent, call.process())?, *offset)))
            .transpose()?;
        let (kind, size) = match recorded.image {
            _ if object.class == Class::Allocation => (
                Kind::Svm { address: object.handle, alignment: call.named("alignment") },
                recorded.size,
            ),
            None => (Kind::Buffer, recorded.size),
            Some((mut desc, format)) => {
                if parent.is_none() {
                    desc = ImageDesc { row_pitch: 0, slice_pitch: 0, ..desc };
                    // A GL texture buffer's own buffer is not an OpenCL object.
                    if i64::from(desc.image_type) == CL_MEM_OBJECT_IMAGE1D_BUFFER {
                        desc.image_type = CL_MEM_OBJECT_IMAGE1D as u32;
                    }
                }
                let pixel = Some(call.details(self.contents).number(CL_IMAGE_ELEMENT_SIZE))
                    .filter(|&size| size != 0);
                let pixel = pixel.unwrap_or(format.element_size());
                (
                    Kind::Image(ImageDesc { parent: 0, ..desc }, format, pixel),
                    desc.extent().into_iter().fold(pixel, u64::saturating_mul),
                )
            }
        };
        if size > Contents::LIMIT {
            return Err(MissingContents::TooLarge(size).into());
        }
        let (root, span) = match parent.map(|(parent, offset)| (&self.script[parent], offset)) {
            None => (id, 0..size),
            Some((parent, _)) if recorded.image.is_some() => (parent.root, parent.span.clone()),
            Some((parent, offset)) if offset.saturating_add(size) <= parent.size => {
                (parent.root, parent.span.start + offset..parent.span.start + offset + size)
            }
            Some(_) => return Err(MissingContents::Damaged.into()),
        };
        let inherited =
            parent.map_or(0, |(parent, _)| self.script[parent].flags & CL_MEM_READ_ONLY);
        let flags =
            recorded.flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY) | inherited;
        let is_lent = recorded.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM)
            == CL_MEM_USE_HOST_PTR
            && parent.is_none()
            && recorded.image.is_none();
        let misalignment =
            Some(call.with_role(Role::Host) % ALIGNMENT).filter(|&offset| offset != 0 && is_lent);
        let (name, made_by) = (object.name, call.index);
        let memory = Memory { name, made_by, size, flags, kind, misalignment, parent, root, span };
        let place = Place::whole(id, &memory);
        self.script.memories.push(memory);
        self.objects.serials.push(object.serial);
        self.objects.memories.insert(object.serial, id);

        let view = |kind, start| View::new(call, kind, object, place, Region::linear(start, size));
        if object.class == Class::Allocation {
            self.objects.allocations.insert((call.process(), object.handle), id);
            self.emit(self.step(Action::Create { memory: id, blank: true }));
            let atomics =
                call.signature.id == Id::clSVMAlloc && recorded.flags & CL_MEM_SVM_ATOMICS != 0;
            // Only fine-grained memory has snapshots.
            self.views
                .insert(call.raw.ticket(), view(ViewKind::FineGrained { atomics }, object.handle));
        } else if let Some(bytes) = Blob::of(call.contents()).filter(|_| parent.is_none()) {
            if bytes.size() != place.size() {
                return Err(MissingContents::Damaged.into());
            }
            if recorded.flags & CL_MEM_USE_HOST_PTR != 0 {
                let mut view = view(ViewKind::HostPointer, call.with_role(Role::Host));
                view.settle(bytes.clone());
                self.views.insert(call.raw.ticket(), view);
            }
            // A flight recorder keeps only a digest of what an object from before its window began with.
            if self.is_recording(call.process()) && (bytes.has_bytes() || bytes.is_omitted()) {
                let write = self.write(call.process(), place, bytes)?;
                self.emit(write);
            }
        }
        Ok(())
    }

    /// A step that writes `bytes`. It notes the allocations that they point into.
    pub(super) fn write(
        &mut self,
        process: u32,
        place: Place,
        bytes: Blob,
    ) -> Result<crate::script::Step, Error> {
        if bytes.size() != place.size() {
            return Err(MissingContents::Damaged.into());
        }
        self.find_escapes(process, &bytes)?;
        Ok(self.step(Action::Write(place, bytes)))
    }

    pub(super) fn find_escapes(&mut self, process: u32, bytes: &Blob) -> Result<(), Error> {
        if self.objects.allocations.len() > self.objects.escaped.len() && bytes.has_bytes() {
            let found: Vec<_> = self.pointed_to(process, &bytes.read(self.contents)?).collect();
            self.objects.escaped.extend(found);
        }
        Ok(())
    }

    /// The allocations that the aligned words of `bytes` point into.
    pub(super) fn pointed_to(&self, process: u32, bytes: &[u8]) -> impl Iterator<Item = MemoryId> {
        let lowest = self
            .objects
            .allocations
            .range((process, 0)..)
            .next()
            .map_or(u64::MAX, |(key, _)| key.1);
        words(bytes).filter(move |&word| word >= lowest).filter_map(move |word| {
            let (&(_, start), &id) =
                self.objects.allocations.range((process, 0)..=(process, word)).next_back()?;
            (word - start <= self.script[id].size).then_some(id)
        })
    }

    pub(super) fn free(&mut self, call: &Call) {
        for object in call.freed() {
            let Some(id) = self.objects.allocations.remove(&(object.process, object.handle)) else {
                continue;
            };
            self.objects.escaped.remove(&id);
            self.views.retain(|_, view| view.serial != object.serial);
            // A held command may still need it, and so may a buffer that was made over it.
            let has_buffer =
                || self.script.memories[id.0 + 1..].iter().any(|memory| memory.root == id);
            if self.order.is_idle() && !has_buffer() {
                self.emit(self.step(Action::Release(id)));
            }
        }
    }

    pub(super) fn release(&mut self, call: &Call) {
        let Some(object) = call.counted().filter(|object| object.references.get() == 1) else {
            return;
        };
        match object.class {
            Class::Kernel => self.kernels.forget(object),
            Class::CommandBuffer => drop(self.buffers.remove(&object.serial)),
            _ => {}
        }
    }
}
