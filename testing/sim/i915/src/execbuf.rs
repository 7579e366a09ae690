//! `EXECBUFFER2`: the kernel's checks, placing objects, relocations and fences.

use std::rc::Rc;

use libc::{EINVAL, ENOENT};

use crate::context::{Context, Vm};
use crate::device::File;
use crate::ioctl::Call;
use crate::kernel::settings;
use crate::memory::Object;
use crate::scheduler::{Fence, Job};
use crate::streamer::{ADDRESS_MASK, Binding, Streamer};
use crate::sync::Syncobj;
use crate::uapi::{self, *};
use crate::{Result, require, sys};

const NO_RELOC: u64 = 1 << 11;
const HANDLE_LUT: u64 = 1 << 12;
const FENCE_IN: u64 = 1 << 16;
const FENCE_OUT: u64 = 1 << 17;
const BATCH_FIRST: u64 = 1 << 18;
const FENCE_ARRAY: u64 = 1 << 19;
const FENCE_SUBMIT: u64 = 1 << 20;
const USE_EXTENSIONS: u64 = 1 << 21;
/// Unknown flags, and those for constants and the resource streamer, which are gone.
const ILLEGAL: u64 = !0 << 22 | 3 << 6 | 1 << 15;

const WRITE: u64 = 1 << 2;
const ABOVE_4_GIB: u64 = 1 << 3;
const PINNED: u64 = 1 << 4;
const PAD_TO_SIZE: u64 = 1 << 5;
const ASYNC: u64 = 1 << 6;

/// A syncobj's point that the submission signals.
type Signal = (Rc<Syncobj>, u64);

fn canonical(address: u64) -> u64 {
    ((address << 16) as i64 >> 16) as u64
}

impl Call {
    pub fn execute(&mut self, args: &mut Execbuffer) -> Result {
        let has = |flag| args.flags & flag != 0;
        require(
            args.count != 0 && !has(ILLEGAL) && (args.start | args.len).is_multiple_of(8),
            EINVAL,
        )?;
        require(!(has(FENCE_IN) && has(FENCE_SUBMIT)), EINVAL)?;
        let mut entries: Vec<ExecObject> = sys::get_all(args.objects, args.count.into())?;
        let (mut after, signals) = syncobjs(self.file(), args)?;
        if has(FENCE_IN | FENCE_SUBMIT) {
            after.extend(self.device.fence_of(args.fence_in)?);
        }

        let file = self.file();
        let context = file.contexts.get_mut(args.context)?;
        require(!context.banned, libc::EIO)?;
        let (slot, class) = engine(context, args.flags & 0x3f)?;
        let objects = entries.iter().map(|entry| file.objects.get(entry.handle).cloned());
        let objects = objects.collect::<Result<Vec<_>>>()?;
        check_objects(&entries, &objects)?;
        let batch = if has(BATCH_FIRST) { 0 } else { objects.len() - 1 };
        let (start, len) = (u64::from(args.start), u64::from(args.len));
        let inside = start < objects[batch].size && objects[batch].holds(start, len);
        require(inside && entries[batch].flags & WRITE == 0, EINVAL)?;

        let moved = place(&context.vm, &mut entries, &objects)?;
        if moved || !has(NO_RELOC) {
            relocate(&mut entries, &objects, has(HANDLE_LUT))?;
        }
        for (at, entry) in (args.objects..).step_by(size_of::<ExecObject>()).zip(&entries) {
            // As in the kernel, a list that cannot be written is no error.
            let _ = sys::put(at + std::mem::offset_of!(ExecObject, address) as u64, &entry.address);
        }

        let (number, faults) = (file.submissions, &settings().faults);
        file.submissions += 1;
        (context.used, context.banned) = (true, faults.reset.include(number));
        after.extend(context.last.get(&slot).into_iter().flatten());
        let bindings = entries.iter().zip(&objects).map(|(entry, object)| Binding {
            address: entry.address & ADDRESS_MASK,
            object: object.clone(),
        });
        let first = (entries[batch].address & ADDRESS_MASK) + start;
        let streamer = Streamer::new(bindings.collect(), first, faults.wrong.include(number));

        let fence = vec![self.device.last_job + 1];
        for (entry, object) in entries.iter().zip(&objects) {
            let writes = entry.flags & WRITE != 0;
            if entry.flags & ASYNC == 0 {
                after.extend(if writes { &object.users } else { &object.writers }.borrow().iter());
            }
            for list in [&object.users].into_iter().chain(writes.then_some(&object.writers)) {
                list.borrow_mut().retain(|job| self.device.jobs.contains_key(job));
                list.borrow_mut().extend(&fence);
            }
        }
        self.file().contexts.get_mut(args.context)?.last.insert(slot, fence.clone());
        signals.iter().for_each(|(syncobj, point)| syncobj.set(*point, fence.clone()));
        self.device.enqueue(Job::new(number, class, after, streamer));
        if args.flags & FENCE_OUT != 0 {
            args.fence_out = self.device.sync_file(fence)?;
        }
        Ok(())
    }
}

/// The timeline within the context, and the class of its engine.
fn engine(context: &Context, ring: u64) -> Result<(u64, u16)> {
    let legacy = [Some(0), Some(0), Some(2), Some(1), Some(3)];
    let class = context.engines.as_deref().unwrap_or(&legacy).get(ring as usize);
    let slot = if context.engines.is_some() { ring } else { ring.max(1) };
    Ok((slot, class.copied().flatten().ok_or(EINVAL)?))
}

/// What the fence array or the timeline extension waits for, and what it signals.
fn syncobjs(file: &File, args: &Execbuffer) -> Result<(Fence, Vec<Signal>)> {
    let mut listed: Vec<(Pair, u64)> = Vec::new();
    match args.flags & (FENCE_ARRAY | USE_EXTENSIONS) {
        0 => require(args.fence_count == 0 && args.fences == 0, EINVAL)?,
        FENCE_ARRAY => {
            let fences = sys::get_all(args.fences, args.fence_count.into())?;
            listed.extend(fences.into_iter().map(|fence| (fence, 0)));
        }
        USE_EXTENSIONS if args.fence_count == 0 => {
            for (name, body) in uapi::extensions(args.fences)? {
                require(name == 0, EINVAL)?;
                let TimelineFences { count, fences, points } = sys::get(body)?;
                let points: Vec<u64> = sys::get_all(points, count)?;
                listed.extend(sys::get_all(fences, count)?.into_iter().zip(points));
            }
        }
        _ => return Err(EINVAL),
    }
    let (mut after, mut signals) = (Fence::new(), Vec::new());
    for (Pair { handle, value: flags }, point) in listed {
        require(flags < 3 || flags == 3 && point == 0, EINVAL)?;
        let syncobj = file.syncobjs.get(handle)?;
        if flags & 1 != 0 {
            after.extend(syncobj.fence(point).ok_or(EINVAL)?);
        }
        if flags & 2 != 0 {
            signals.push((syncobj.clone(), point));
        }
    }
    Ok((after, signals))
}

fn check_objects(entries: &[ExecObject], objects: &[Rc<Object>]) -> Result {
    let mut seen = std::collections::BTreeSet::new();
    for (entry, object) in entries.iter().zip(objects) {
        require(seen.insert(Rc::as_ptr(object)) && entry.flags < 1 << 8, EINVAL)?;
        require(entry.alignment == 0 || entry.alignment.is_power_of_two(), EINVAL)?;
        require(entry.flags & PAD_TO_SIZE == 0 || entry.pad_to_size % 4096 == 0, EINVAL)?;
        if entry.flags & PINNED != 0 {
            let exact = entry.address == canonical(entry.address & !4095);
            require(exact && !settings().faults.no_softpin, EINVAL)?;
        }
        if object.device_address().is_none() {
            object.read(object.size - 1, &mut [0])?;
        }
    }
    Ok(())
}

/// Gives each object an address. Returns whether any is not where the program presumed.
fn place(vm: &Vm, entries: &mut [ExecObject], objects: &[Rc<Object>]) -> Result<bool> {
    let mut bound = vm.borrow_mut();
    let (mut moved, mut taken) = (false, std::collections::BTreeSet::new());
    let mut order: Vec<_> = entries.iter_mut().zip(objects).collect();
    order.sort_by_key(|(entry, _)| entry.flags & PINNED == 0);
    for (entry, object) in order {
        let padded = if entry.flags & PAD_TO_SIZE != 0 { entry.pad_to_size } else { 0 };
        let (room, alignment) = (object.size.max(padded), entry.alignment.max(4096));
        let low = if entry.flags & ABOVE_4_GIB == 0 { 1 << 32 } else { u64::MAX };
        let limit = settings().address_space().min(low);
        let fits = |address: u64| {
            address.is_multiple_of(alignment) && address.saturating_add(room) <= limit
        };
        let is_here =
            |(_, known): &(u64, std::rc::Weak<Object>)| known.as_ptr() == &raw const **object;

        let wanted = entry.address & ADDRESS_MASK;
        if bound.get(&wanted).is_some_and(|at| is_here(at) && at.0 >= room) && fits(wanted) {
            taken.insert(wanted);
            continue;
        }
        let before = bound.iter().find(|(_, at)| is_here(at)).map(|(address, _)| *address);
        bound.retain(|_, at| !is_here(at) && at.1.strong_count() != 0);
        let overlapping = |address: u64| {
            let below = bound.range(..address.saturating_add(room)).rev();
            below.take_while(move |(start, (len, _))| *start + len > address).map(|(at, _)| *at)
        };
        let address = if entry.flags & PINNED != 0 {
            require(fits(wanted), EINVAL)?;
            wanted
        } else {
            let lowest = (1 << 20) + settings().faults.shift;
            let gaps = bound.iter().map(|(start, (len, _))| start + len).filter(|at| *at > lowest);
            let gaps = [lowest].into_iter().chain(gaps).map(|at| at.next_multiple_of(alignment));
            let mut places = before.into_iter().chain(gaps);
            places.find(|at| fits(*at) && overlapping(*at).next().is_none()).ok_or(libc::ENOSPC)?
        };
        for evicted in overlapping(address).collect::<Vec<_>>() {
            require(!taken.contains(&evicted), EINVAL)?;
            bound.remove(&evicted);
        }
        bound.insert(address, (room, Rc::downgrade(object)));
        taken.insert(address);
        moved |= address != wanted;
        entry.address = canonical(address);
    }
    Ok(moved)
}

fn relocate(entries: &mut [ExecObject], objects: &[Rc<Object>], by_index: bool) -> Result {
    let width = if settings().generation >= 8 { 8 } else { 4 };
    for (index, object) in objects.iter().enumerate() {
        let ExecObject { relocations: list, relocation_count: count, .. } = entries[index];
        let relocations: Vec<Relocation> = sys::get_all(list, count.into())?;
        for (at, relocation) in (list..).step_by(size_of::<Relocation>()).zip(relocations) {
            let target = match by_index {
                true => entries.get_mut(relocation.target as usize),
                false => entries.iter_mut().find(|entry| entry.handle == relocation.target),
            };
            let (target, domains) = (target.ok_or(ENOENT)?, relocation.read | relocation.write);
            require(relocation.write.count_ones() <= 1 && domains & !0x3e == 0, EINVAL)?;
            if relocation.write != 0 {
                target.flags |= WRITE;
            }
            if relocation.presumed == target.address {
                continue;
            }
            require(relocation.offset % 4 == 0, EINVAL)?;
            let value = canonical(target.address.wrapping_add_signed(relocation.delta.into()));
            object.write(relocation.offset, &value.to_le_bytes()[..width])?;
            let presumed = at + std::mem::offset_of!(Relocation, presumed) as u64;
            let _ = sys::put(presumed, &target.address);
        }
    }
    Ok(())
}
