//! The objects of a replay.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_ioctl::ObjectId;
use gputape_ioctl::host::Object;
use gputape_ioctl::host::replay::{Stage, Stop};
use gputape_tape::Ranges;

use super::device::Device;
use super::objects::Allocation;
use super::reserve::{Reserved, pages};
use super::survey::needed;
use crate::model::Place;
use crate::uapi::{BindRange, CommandObject, ProfilingBuffer, bind_op};

/// How long the driver may hold on to an object that was bound, or that it wrote times to, once it is freed.
const LATE_FREE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Memory {
    objects: HashMap<ObjectId, Allocation>,
    by_address: BTreeMap<u64, ObjectId>,
    /// By the id that the driver gave in the recording.
    by_handle: HashMap<u32, ObjectId>,
    /// Objects that the tape has freed, and that running work or a later run may still use.
    lingering: Vec<ObjectId>,
    reserved: Reserved,
    last_free: Option<Instant>,
}

/// Some bytes of an object.
#[derive(Clone)]
pub struct Spot {
    pub object: ObjectId,
    pub offsets: Range<u64>,
}

impl Memory {
    /// The error names an object whose addresses are not free.
    pub fn reserve(&mut self, addresses: &[(Range<u64>, String)]) -> Result<(), String> {
        let merged: Ranges = addresses.iter().map(|(range, _)| range.clone()).collect();
        let Some(run) = merged.iter().find(|run| !self.reserved.hold(run.clone())) else {
            return Ok(());
        };
        let mut within = addresses.iter().filter(|(range, _)| run.contains(&range.start));
        let taken = within.find(|(range, _)| {
            self.reserved.release(run.clone());
            !self.reserved.hold(range.clone())
        });
        let (address, name) = taken.map_or((run.start, "an object"), |(at, name)| (at.start, name));
        Err(format!("cannot get GPU address {address:#x} for {name}: this process cannot map it"))
    }

    pub fn place(&mut self, device: &Rc<Device>, place: &Place, stage: &Stage) -> Result<(), Stop> {
        let Some(object) = stage.scene.objects.get(&place.object) else { return Ok(()) };
        let (address, range) = (place.address, needed(place, object.size));
        let refuse = |why: &dyn std::fmt::Display| {
            Stop::Refused(format!("cannot get GPU address {address:#x} for {object}: {why}"))
        };
        if address == 0 || range.start != address || self.objects.contains_key(&object.id) {
            return Err(refuse(&"no object can be there"));
        }
        let overlaps = |id: &mut ObjectId| {
            let other = self.objects.get(id).map(|other| pages(other.address, other.size));
            other.is_some_and(|other| other.start < range.end && range.start < other.end)
        };
        let in_the_way: Vec<_> = self.lingering.extract_if(.., overlaps).collect();
        if stage.keeps && !in_the_way.is_empty() {
            return Err(refuse(&"an earlier object had it, and a loop keeps that"));
        }
        in_the_way.into_iter().for_each(|id| self.free(id));
        self.reserved.release(range);
        let mut made = Allocation::at(device, place, object.size);
        if made.is_err() && !stage.keeps {
            // The driver may go on from its highest object, which the program had freed.
            let is_above = |id: &mut ObjectId| {
                self.objects.get(id).is_some_and(|other| other.address > address)
            };
            let above: Vec<_> = self.lingering.extract_if(.., is_above).collect();
            if !above.is_empty() {
                above.into_iter().for_each(|id| self.free(id));
                made = Allocation::at(device, place, object.size);
            }
        }
        while made.is_err() && self.last_free.is_some_and(|when| when.elapsed() < LATE_FREE) {
            std::thread::sleep(LATE_FREE / 200);
            made = Allocation::at(device, place, object.size);
        }
        let made = made.map_err(|error| refuse(&error))?;
        self.objects.insert(object.id, made);
        self.by_address.insert(address, object.id);
        self.by_handle.insert(object.handle as u32, object.id);
        Ok(())
    }

    pub fn free(&mut self, id: ObjectId) {
        let Some(object) = self.objects.remove(&id) else { return };
        self.by_address.remove(&object.address);
        let range = object.is_shared().then(|| pages(object.address, object.size));
        drop(object);
        self.last_free = Some(Instant::now());
        if let Some(range) = range {
            self.reserved.hold(range);
        }
    }

    pub fn free_later(&mut self, id: ObjectId) {
        self.lingering.push(id);
    }

    pub fn free_lingering(&mut self) {
        std::mem::take(&mut self.lingering).into_iter().for_each(|id| self.free(id));
    }

    pub fn get(&mut self, object: &Object) -> Result<&mut Allocation, Stop> {
        let found = self.objects.get_mut(&object.id);
        found.ok_or_else(|| Stop::Refused(format!("the tape gives {object} no GPU address")))
    }

    fn by_handle(&self, handle: u32) -> Option<(ObjectId, &Allocation)> {
        let id = *self.by_handle.get(&handle).filter(|_| handle != 0)?;
        Some((id, self.objects.get(&id)?))
    }

    /// The id here of the object that had this one. 0 names no object.
    pub fn id(&self, handle: u32) -> u32 {
        self.by_handle(handle).map_or(0, |(_, object)| object.id)
    }

    /// The ranges with this replay's ids.
    pub fn bindings(&self, mut ranges: Vec<BindRange>) -> Vec<BindRange> {
        for range in &mut ranges {
            range.child_id = if range.op == bind_op::BIND { self.id(range.child_id) } else { 0 };
        }
        ranges
    }

    /// Where `len` bytes at a GPU address are.
    pub fn spot(&self, address: u64, len: usize) -> Option<Spot> {
        let (start, &object) = self.by_address.range(..=address).next_back()?;
        let (offset, size) = (address - start, self.objects.get(&object)?.size);
        let end = offset.checked_add(len as u64).filter(|&end| end <= size)?;
        Some(Spot { object, offsets: offset..end })
    }

    /// Where the driver will write times for this recorded entry.
    pub fn profile(&self, entry: &CommandObject) -> Option<Spot> {
        let by_id = self.by_handle(entry.id).map(|(_, it)| it.address.wrapping_add(entry.offset));
        self.spot(by_id.unwrap_or(entry.gpuaddr), size_of::<ProfilingBuffer>())
    }

    /// Lets `edit` see and change the bytes of a spot, if they can be mapped.
    pub fn edit<R>(&mut self, spot: &Spot, edit: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        let object = self.objects.get_mut(&spot.object)?;
        let mut view = object.view().ok()?;
        object.flush().ok()?;
        // SAFETY: the mapping is alive, and nothing else refers to it during this call.
        let all = unsafe { view.as_mut() };
        let result = edit(all.get_mut(spot.offsets.start as usize..spot.offsets.end as usize)?);
        object.flush().ok().and(Some(result))
    }
}
