//! The calls that make, write and read memory.

use gputape_core::record::{Data, Phase, Value};
use zerocopy::IntoBytes;

use super::TapeWriter;
use crate::api::Id;
use crate::api::names::*;
use crate::api::schema::{self, ImageDesc, Writer};
use crate::script::{Blob, Error, Kind, MemoryId, Place, Read, Shape};

#[derive(Clone, Copy)]
enum Verb {
    Read,
    Write,
    Map,
}

impl TapeWriter<'_> {
    pub(super) fn memory(&mut self, id: MemoryId) -> Result<u64, Error> {
        if let Some(&handle) = self.memories.get(&id) {
            return Ok(handle);
        }
        let memory = &self.script[id];
        let parent = memory
            .parent
            .map(|(parent, offset)| {
                Ok::<_, Error>((self.script[parent].kind, self.memory(parent)?, offset))
            })
            .transpose()?;
        let (flags, size) = (
            |more: i64| ("flags", ((memory.flags | more) as u64).into()),
            ("size", memory.size.into()),
        );
        let handle = match (memory.kind, parent) {
            (Kind::Svm { address, alignment }, _) => {
                let arguments = [
                    ("flags", (CL_MEM_READ_WRITE as u64).into()),
                    size,
                    ("alignment", alignment.into()),
                ];
                self.call_with(Id::clSVMAlloc, &arguments, address, &[]).map(|_| address)
            }
            (Kind::Buffer, None) if memory.misalignment.is_some() => {
                let misalignment = memory.misalignment.unwrap_or(0);
                let (host, handle) =
                    (self.host_memory(memory.size + misalignment) + misalignment, self.handle());
                let arguments = [flags(CL_MEM_USE_HOST_PTR), size, ("host_ptr", host.into())];
                self.call_with(
                    Id::clCreateBuffer,
                    &arguments,
                    handle,
                    &[("contents", Data::Omitted(memory.size).into())],
                )
                .map(|_| handle)
            }
            (Kind::Buffer, None) => self.make(Id::clCreateBuffer, &[flags(0), size]),
            (Kind::Buffer, Some((Kind::Svm { .. }, address, offset))) => self.make(
                Id::clCreateBuffer,
                &[flags(CL_MEM_USE_HOST_PTR), size, ("host_ptr", (address + offset).into())],
            ),
            (Kind::Buffer, Some((_, parent, offset))) => {
                let (kind, region) = (
                    ("buffer_create_type", (CL_BUFFER_CREATE_TYPE_REGION as u64).into()),
                    [offset, memory.size],
                );
                self.make(
                    Id::clCreateSubBuffer,
                    &[
                        ("buffer", parent.into()),
                        flags(0),
                        kind,
                        ("buffer_create_info", region.as_bytes().into()),
                    ],
                )
            }
            (Kind::Image(desc, format, _), parent) => {
                let desc = ImageDesc { parent: parent.map_or(0, |parent| parent.1), ..desc };
                self.make(
                    Id::clCreateImage,
                    &[
                        flags(0),
                        ("image_format", format.as_bytes().into()),
                        ("image_desc", desc.as_bytes().into()),
                    ],
                )
            }
        }?;
        self.memories.insert(id, handle);
        Ok(handle)
    }

    pub(super) fn release_memory(&mut self, id: MemoryId) -> Result<(), Error> {
        match (self.memories.remove(&id), self.script[id].kind) {
            (None, _) => Ok(()),
            (Some(address), Kind::Svm { .. }) => {
                self.call(Id::clFinish, &[])?;
                self.call(Id::clSVMFree, &[("svm_pointer", address.into())]).map(drop)
            }
            (Some(handle), _) => self.release(Id::clReleaseMemObject, handle),
        }
    }

    /// An address for `size` bytes of the program's.
    fn host_memory(&mut self, size: u64) -> u64 {
        let start = self.host;
        self.host += size.next_multiple_of(4096);
        start
    }

    /// Adds a blocking transfer between a place and packed bytes at `host`. Returns its ticket.
    fn transfer(
        &mut self,
        verb: Verb,
        place: Place,
        host: u64,
        contents: Value,
    ) -> Result<u64, Error> {
        let handle = self.memory(place.memory)?;
        let mut arguments: Vec<(&str, Value)> =
            ["blocking_read", "blocking_write", "blocking_copy", "blocking_map"]
                .map(|name| (name, 1.into()))
                .into();
        let access = ((CL_MAP_READ | CL_MAP_WRITE) as u64).into();
        arguments.extend([
            ("buffer", handle.into()),
            ("image", handle.into()),
            ("ptr", host.into()),
            ("map_flags", access),
            ("flags", access),
        ]);
        let (mut outputs, mut result) =
            (vec![("contents", contents)], if matches!(verb, Verb::Map) { host } else { 0 });
        let ids = match (&place.shape, self.script[place.memory].kind) {
            (&Shape::Linear { offset, size }, Kind::Svm { .. }) => {
                let [to, from] = if matches!(verb, Verb::Read) {
                    [host, handle + offset]
                } else {
                    [handle + offset, host]
                };
                arguments.extend([
                    ("dst_ptr", to.into()),
                    ("src_ptr", from.into()),
                    ("svm_ptr", to.into()),
                    ("size", size.into()),
                ]);
                result = 0;
                [Id::clEnqueueSVMMemcpy, Id::clEnqueueSVMMemcpy, Id::clEnqueueSVMMap]
            }
            (&Shape::Linear { offset, size }, _) => {
                arguments.extend([("offset", offset.into()), ("size", size.into())]);
                [Id::clEnqueueReadBuffer, Id::clEnqueueWriteBuffer, Id::clEnqueueMapBuffer]
            }
            (Shape::Rect { origin, region, pitches: [row, slice] }, _) => {
                arguments.extend([
                    ("buffer_origin", origin.as_bytes().into()),
                    ("host_origin", [0; 24][..].into()),
                    ("region", region.as_bytes().into()),
                ]);
                arguments.extend([
                    ("buffer_row_pitch", (*row).into()),
                    ("buffer_slice_pitch", (*slice).into()),
                ]);
                // No map has this shape.
                [Id::clEnqueueReadBufferRect, Id::clEnqueueWriteBufferRect, Id::clEnqueueMapBuffer]
            }
            (Shape::Image { origin, region, pixel }, _) => {
                arguments.extend([
                    ("origin", origin.as_bytes().into()),
                    ("region", region.as_bytes().into()),
                ]);
                if matches!(verb, Verb::Map) {
                    // These two point to where the driver puts the pitches.
                    arguments.extend([
                        ("image_row_pitch", self.host.into()),
                        ("image_slice_pitch", (self.host + 8).into()),
                    ]);
                    outputs.push(("image_row_pitch", (region[0] * pixel).into()));
                }
                [Id::clEnqueueReadImage, Id::clEnqueueWriteImage, Id::clEnqueueMapImage]
            }
        };
        self.call_with(ids[verb as usize], &arguments, result, &outputs)
    }

    pub(super) fn write(&mut self, place: Place, bytes: &Blob) -> Result<(), Error> {
        let (contents, host) = (self.contents(bytes)?, self.host_memory(place.size()));
        self.transfer(Verb::Write, place, host, contents).map(drop)
    }

    pub(super) fn read(&mut self, read: &Read) -> Result<(), Error> {
        let host = self.host_memory(read.place.size());
        let ticket = self.transfer(Verb::Read, read.place, host, Data::Null.into())?;
        self.slots.extend(read.slot.map(|slot| (slot, (ticket, host..host + read.place.size()))));
        if let Some(expected) = &read.expected {
            let contents = self.contents(expected)?;
            self.record(schema::RESULT.id, Phase::Note, &[ticket.into(), contents])?;
        }
        Ok(())
    }

    pub(super) fn forward(&mut self, slot: usize, offset: u64, place: Place) -> Result<(), Error> {
        let Some((read, filled)) = self.slots.get(&slot).cloned() else { return Ok(()) };
        let (start, size) = (filled.start + offset, place.size());
        let ticket = self.transfer(Verb::Write, place, start, Data::Omitted(size).into())?;
        self.builder.note(
            schema::DEPENDS.id,
            &[ticket, start, start + size, read, filled.start, filled.end].map(Value::Word),
        );
        Ok(())
    }

    /// A map, in which the program changes some words.
    pub(super) fn patch(
        &mut self,
        place: Place,
        snapshots: [&Blob; 2],
        contested: bool,
    ) -> Result<(), Error> {
        let (host, handle) = (self.host_memory(place.size()), self.memory(place.memory)?);
        let ticket = self.transfer(Verb::Map, place, host, Data::Null.into())?;
        for (writer, bytes) in
            [Writer::Driver, if contested { Writer::Either } else { Writer::Host }]
                .into_iter()
                .zip(snapshots)
        {
            let contents = self.contents(bytes)?;
            self.record(
                schema::SNAPSHOT.id,
                Phase::Note,
                &[ticket.into(), (writer as u64).into(), contents],
            )?;
        }
        match (place.shape, self.script[place.memory].kind) {
            (Shape::Linear { offset, .. }, Kind::Svm { .. }) => {
                self.call(Id::clEnqueueSVMUnmap, &[("svm_ptr", (handle + offset).into())])
            }
            _ => self.call(
                Id::clEnqueueUnmapMemObject,
                &[("memobj", handle.into()), ("mapped_ptr", host.into())],
            ),
        }
        .map(drop)
    }
}
