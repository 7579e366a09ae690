//! Follows the driver's memory objects, and finds their GPU addresses.
//!
//! Objects belong to the process that opened the device, whichever of its files made them.

use alloc::vec::Vec;

use gputape_core::record::Value;
use gputape_ioctl::capture::{Device, File, Guarded, Ioctl as Call, flight, memory, unreplayable};
use gputape_ioctl::kinds::{FOREIGN, READ_ONLY};
use gputape_ioctl::{FileId, ObjectId};
use gputape_runtime::Thread;
use gputape_runtime::sys::Mapping;

use super::pointees::List;
use super::{ask, lasting, record};
use crate::kinds;
use crate::uapi::*;

#[derive(Clone, Copy)]
struct Object {
    /// The pid that opened its file, and the driver's id for it, which may be 0 if none is known.
    key: (i32, u32),
    id: ObjectId,
    file: FileId,
    /// With USE_CPU_MAP, 0 until it is mapped.
    address: u64,
    /// Where the program last had it mapped, or 0.
    cpu: u64,
    size: u64,
    flags: u64,
    made_by: Ioctl,
    /// Whether it is the program's own memory.
    is_lent: bool,
}

struct Table {
    /// Each open file, and the pid that opened it.
    files: Vec<(FileId, i32)>,
    /// In the order of their keys.
    objects: Vec<Object>,
}

static TABLE: Guarded<Table> = Guarded::new(Table { files: Vec::new(), objects: Vec::new() });

impl Table {
    fn owner(&self, file: FileId) -> i32 {
        self.files.iter().find(|(id, _)| *id == file).map_or(0, |(_, pid)| *pid)
    }

    fn by_id(&self, file: FileId, id: u32) -> Option<usize> {
        let key = (self.owner(file), id);
        self.objects.binary_search_by_key(&key, |object| object.key).ok().filter(|_| id != 0)
    }

    fn by_address(&self, file: FileId, address: u64) -> Option<usize> {
        let owner = self.owner(file);
        self.objects.iter().position(|object| {
            let holds = object.address != 0 && address.wrapping_sub(object.address) < object.size;
            holds && object.key.0 == owner
        })
    }
}

fn pid() -> i32 {
    // SAFETY: no arguments.
    unsafe { libc::getpid() }
}

fn select(wanted: impl Fn(&Object) -> bool) -> Vec<Object> {
    TABLE.with(|table| table.objects.iter().copied().filter(wanted).collect())
}

fn note_place(thread: &Thread, object: &Object) {
    let Object { file, id, address, cpu, flags, made_by, .. } = *object;
    let words = [file.0, id.0, address, flags, made_by as u64, cpu];
    thread.note(kinds::PLACED.id, &words.map(Value::Word));
    flight::keep(thread, [id.0, lasting::PLACED, 0, 0]);
}

fn information(device: Device, id: u32) -> Option<ObjectInfo> {
    // SAFETY: it has no pointers.
    unsafe { ask(device, Ioctl::GPUOBJ_INFO, ObjectInfo { id, ..Default::default() }) }.ok()
}

pub fn opened(file: File) {
    let pid = pid();
    TABLE.with(|table| table.files.push((file.id, pid)));
}

/// A process's last file takes its objects with it. A child's copy of that file does not.
pub fn closed(thread: &Thread, file: File) {
    let pid = pid();
    let gone: Vec<_> = TABLE.with(|table| {
        let owner = table.owner(file.id);
        table.files.retain(|(id, _)| *id != file.id);
        let was_last = owner == pid && table.files.iter().all(|(_, other)| *other != pid);
        table.objects.extract_if(.., |object| was_last && object.key.0 == pid).collect()
    });
    gone.iter().for_each(|object| memory::free(thread, object.id));
}

/// Where an imported object's bytes are.
enum Source {
    Driver,
    Address(u64),
    Descriptor(i32),
}

/// Follows the object that a call has just made.
pub fn created(call: &Call, made_by: Ioctl) {
    let (id, address, size, flags, source) = match made_by {
        Ioctl::GPUOBJ_ALLOC => {
            let it: ObjectAllocate = call.argument();
            (it.id, 0, it.size, it.flags, Source::Driver)
        }
        Ioctl::GPUMEM_ALLOC_ID => {
            let it: AllocateId = call.argument();
            (it.id, it.gpuaddr, it.size, it.flags.into(), Source::Driver)
        }
        Ioctl::MAP_USER_MEM => {
            let it: MapUserMemory = call.argument();
            let request = MemoryInfo { gpuaddr: it.gpuaddr, ..Default::default() };
            // SAFETY: it has no pointers.
            let found = unsafe { ask(call.device, Ioctl::GPUMEM_GET_INFO, request) };
            let (id, size) = found.map_or((0, it.len), |found| (found.id, found.size));
            let source = match it.memtype {
                import_type::ADDR => Source::Address(it.hostptr),
                _ => Source::Descriptor(it.fd),
            };
            (id, it.gpuaddr, size, it.flags.into(), source)
        }
        _ => {
            let it: ObjectImport = call.argument();
            let source = match it.r#type {
                import_type::ADDR => {
                    List::one::<u64>(call, it.r#priv, 0).items().next().map(Source::Address)
                }
                _ => List::one::<i32>(call, it.r#priv, 0).items().next().map(Source::Descriptor),
            };
            (it.id, 0, it.priv_len, it.flags, source.unwrap_or(Source::Descriptor(-1)))
        }
    };
    let is_own = matches!(source, Source::Driver);
    let is_placed_later = is_own && flags & memory_flags::USE_CPU_MAP != 0;
    let found = (address == 0 && !is_placed_later).then(|| information(call.device, id)).flatten();
    let (address, size) = found.map_or((address, size), |found| (found.gpuaddr, found.size));
    let (thread, file) = (call.thread, call.file.id);
    let read_only = if flags & memory_flags::GPUREADONLY != 0 { READ_ONLY } else { 0 };
    let traits = read_only | if is_own { 0 } else { FOREIGN };
    let size = size.next_multiple_of(gputape_ioctl::PAGE as u64);
    let object = Object {
        key: (TABLE.with(|table| table.owner(file)), id),
        id: memory::create(thread, file, id.into(), size, traits),
        file,
        address: if is_placed_later { 0 } else { address },
        cpu: if let Source::Address(cpu) = source { cpu } else { 0 },
        size,
        flags,
        made_by,
        is_lent: matches!(source, Source::Address(_)),
    };
    TABLE.with(|table| {
        let index = table.objects.partition_point(|other| other.key < object.key);
        table.objects.insert(index, object);
    });
    if object.address != 0 {
        note_place(thread, &object);
    } else if !is_placed_later {
        unreplayable(thread, "a KGSL object whose GPU address the driver would not tell");
    }
    match source {
        Source::Driver => {}
        Source::Address(cpu) => memory::lent(thread, object.id, cpu),
        Source::Descriptor(fd) => match Mapping::read_only(fd, size as usize) {
            Ok(mapping) => memory::watch(thread, object.id, mapping),
            Err(_) => unreplayable(thread, "the contents of a dma-buf that cannot be mapped"),
        },
    }
}

pub fn free(call: &mut Call, ioctl: Ioctl) {
    let file = call.file.id;
    let (id, address, is_deferred) = match ioctl {
        Ioctl::GPUOBJ_FREE => {
            let it: ObjectFree = call.argument();
            (it.id, 0, it.flags & free_flags::ON_EVENT != 0)
        }
        Ioctl::GPUMEM_FREE_ID => (call.argument::<FreeId>().id, 0, false),
        _ => (0, call.argument::<FreeByAddress>().gpuaddr, false),
    };
    let thread = call.thread;
    let forget = || {
        let object = TABLE.with(|table| {
            let index = table.by_id(file, id).or_else(|| table.by_address(file, address));
            index.map(|index| table.objects.remove(index))
        });
        if let Some(object) = object {
            flight::forget(&[file.0, lasting::BINDING, object.key.1.into()]);
            memory::free(thread, object.id);
        }
    };
    // Another thread can be given the id and the address as soon as the driver has the call. Only
    // a deferred free of an object that exists can fail.
    if !is_deferred {
        forget();
    }
    record(call, ioctl);
    if is_deferred && call.invoke().is_ok() {
        forget();
    }
}

pub fn mapped(thread: &Thread, file: File, offset: u64, cpu: u64) -> Option<(ObjectId, u64)> {
    let (object, is_new) = TABLE.with(|table| {
        let by_id =
            u32::try_from(offset / page_size()).ok().and_then(|id| table.by_id(file.id, id));
        let index = by_id.or_else(|| table.by_address(file.id, offset))?;
        let object = table.objects.get_mut(index)?;
        let is_new = object.address == 0 && object.flags & memory_flags::USE_CPU_MAP != 0;
        object.cpu = cpu;
        if is_new {
            object.address = cpu;
        }
        Some((*object, is_new))
    })?;
    if is_new {
        note_place(thread, &object);
    }
    Some((object.id, 0))
}

/// A program can map with a system call of its own. With USE_CPU_MAP, the driver knows where.
pub fn find_unseen_mappings(call: &Call) {
    let owner = TABLE.with(|table| table.owner(call.file.id));
    let is_waiting =
        |object: &Object| object.address == 0 && object.flags & memory_flags::USE_CPU_MAP != 0;
    for Object { key: (_, id), size, .. } in select(|o| o.key.0 == owner && is_waiting(o)) {
        if let Some(cpu @ 1..) = information(call.device, id).map(|found| found.gpuaddr) {
            let seen = mapped(call.thread, call.file, u64::from(id) * page_size(), cpu);
            memory::mapped(call.thread, call.file.id, cpu, size, seen);
        }
    }
}

/// Whether an object is known at a GPU address.
pub fn exists(file: FileId, address: u64) -> bool {
    TABLE.with(|table| table.by_address(file, address).is_some())
}

/// Where the program has a GPU address mapped, and the word there.
pub fn word_at(file: FileId, address: u64) -> Option<(usize, u32)> {
    TABLE.with(|table| {
        let object = table.objects.get(table.by_address(file, address)?)?;
        let cpu = (object.cpu + (address - object.address)) as usize;
        let is_there =
            object.cpu != 0 && cpu.is_multiple_of(4) && gputape_runtime::is_readable(cpu);
        // SAFETY: it is aligned and readable, and the lock holds up any call that would unmap it.
        is_there.then(|| (cpu, unsafe { (cpu as *const u32).read_volatile() }))
    })
}

/// Lets the CPU see what the GPU wrote. Cleaning as well loses nothing that the program wrote.
pub fn flush_caches(device: Device) {
    let is_exempt = memory_flags::GPUREADONLY | memory_flags::IOCOHERENT;
    for Object { key: (_, id), size, flags, cpu, is_lent, .. } in
        select(|o| o.flags & is_exempt == 0)
    {
        if is_cached(flags) {
            flush(device, id, size);
        } else if is_lent {
            // The CPU caches the program's own memory all the same. The driver flushes it only through
            // an import that says so.
            let (address, r#type) = (UserAddress { virtaddr: cpu }, import_type::ADDR);
            let r#priv = &raw const address as u64;
            let request = ObjectImport { r#priv, priv_len: size, flags: WRITE_BACK, r#type, id: 0 };
            // SAFETY: it points to `address`, whose memory the driver checks.
            let imported = unsafe { ask(device, Ioctl::GPUOBJ_IMPORT, request) };
            if let Ok(ObjectImport { id, .. }) = imported {
                flush(device, id, size);
                // SAFETY: its only pointer is null.
                let _ = unsafe {
                    ask(device, Ioctl::GPUOBJ_FREE, ObjectFree { id, ..Default::default() })
                };
            }
        }
    }
}

fn flush(device: Device, id: u32, length: u64) {
    let entry = SyncObject { offset: 0, length, id, op: cache_op::CLEAN | cache_op::INVALIDATE };
    let request =
        ObjectSync { objs: &raw const entry as u64, obj_len: size_of_val(&entry) as u32, count: 1 };
    // SAFETY: it points to one entry.
    let _ = unsafe { ask(device, Ioctl::GPUOBJ_SYNC, request) };
}
