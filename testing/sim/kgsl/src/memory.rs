//! The GPU's address space: which objects there are, and where their bytes live.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libc::{EBUSY, EFAULT, EINVAL, ENOMEM, EPERM, ERANGE};

use crate::cache::{self, Cache, Key, Page};
use crate::settings::Settings;
use crate::sys::{self, File, Map, Program, Result, require};

/// The addresses that the driver picks from. Every other address can be shared with the CPU.
/// The real range is four times as long, and would cover the heap of a process with 39-bit addresses.
pub const PICKED: Range<u64> = 0x40_0000_0000..0x50_0000_0000;
const PICKED_32: Range<u64> = 0x10_0000..0x700_0000;
/// Where a shared object goes if the program does not say.
const SHARED: Range<u64> = 0x10_0000_0000..0x40_0000_0000;

/// The timestamp page's GPU address, which is also its offset in the file.
pub const MEMSTORE: u64 = 0xfc00_0000;
pub const MEMSTORE_LEN: u64 = 0x1_0000;
const FILE_LEN: u64 = 1 << 38;

/// The libc crate lacks it for Android.
const MAP_FIXED_NOREPLACE: i32 = 0x10_0000;

pub const SECURE: u64 = 1 << 3;
pub const GPU_READ_ONLY: u64 = 1 << 24;
pub const USE_CPU_MAP: u64 = 1 << 28;
pub const CACHE_MODE: u64 = 3 << 26;
const IO_COHERENT: u64 = 1 << 31;
const FORCE_32BIT: u64 = 1 << 32;
const GUARD_PAGE: u64 = 1 << 33;
pub const VBO: u64 = 1 << 34;
const KNOWN_FLAGS: u64 = SECURE | 0x7_9fff_ff00;

pub struct Memory {
    pub file: File,
    pub program: Program,
    pub objects: BTreeMap<u32, Object>,
    /// Every profiling buffer so far. A digest leaves out their times.
    pub profiled: Vec<u64>,
    inode: u64,
    first_id: u32,
    base: u64,
    /// `None` if memory is coherent.
    cache: Option<RefCell<Cache>>,
    late_free: Duration,
    /// The addresses of freed objects that the driver has yet to let go of, and when it will.
    held: Vec<(Range<u64>, Instant)>,
}

pub struct Object {
    /// 0 until a shared object is first mapped.
    pub address: u64,
    pub size: u64,
    pub flags: u64,
    pub backing: Backing,
    /// A freed object keeps its id and address while it is mapped.
    pub freed: bool,
}

pub enum Backing {
    Own,
    Program(u64),
    Foreign(Arc<File>),
    /// Later bindings hide earlier ones.
    Virtual(Vec<Binding>),
}

#[derive(Clone)]
pub struct Binding {
    pub target: Range<u64>,
    /// An object and an offset in it. None unbinds.
    pub child: Option<(u32, u64)>,
}

impl Object {
    pub fn footprint(&self) -> u64 {
        self.size + if self.flags & GUARD_PAGE != 0 { sys::page() } else { 0 }
    }

    /// Whether the driver's cache operations do anything for it.
    fn is_write_back(&self) -> bool {
        self.flags & CACHE_MODE == CACHE_MODE && self.flags & IO_COHERENT == 0
    }

    /// The page at an offset, if the CPU caches it. It caches its own memory, whatever the flags say.
    fn cached(&self, id: u32, offset: u64) -> Option<Key> {
        let offset = offset - offset % cache::PAGE as u64;
        match self.backing {
            Backing::Program(address) if self.flags & IO_COHERENT == 0 => {
                Some(Key::Program(address + offset))
            }
            Backing::Own if self.is_write_back() => {
                Some(Key::File(self.offsets(id).start + offset))
            }
            _ => None,
        }
    }

    fn cached_pages(&self, id: u32) -> impl Iterator<Item = Key> {
        (0..self.size).step_by(cache::PAGE).map_while(move |offset| self.cached(id, offset))
    }

    fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.footprint()
    }

    fn offsets(&self, id: u32) -> Range<u64> {
        let start = u64::from(id) * sys::page();
        start..start + self.footprint()
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The lowest start of `len` free units, from `start` up.
fn first_fit(mut taken: Vec<Range<u64>>, start: u64, len: u64, align: u64) -> u64 {
    taken.sort_by_key(|range| range.start);
    taken.iter().fold(start.next_multiple_of(align), |at, range| {
        if overlap(&(at..at + len), range) { range.end.next_multiple_of(align) } else { at }
    })
}

impl Memory {
    pub fn new(settings: &Settings) -> Result<Self> {
        let file = File::in_memory(c"kgsl-3d0", FILE_LEN)?;
        Ok(Memory {
            inode: sys::status(file.0).ok_or(EINVAL)?.st_ino,
            file,
            program: Program::new()?,
            objects: BTreeMap::new(),
            profiled: Vec::new(),
            first_id: settings.first_id,
            base: settings.base,
            cache: settings.has_cache.then(RefCell::default),
            late_free: settings.late_free,
            held: Vec::new(),
        })
    }

    pub fn create(&mut self, size: u64, flags: u64, backing: Backing) -> Result<u32> {
        require(size != 0 && size < 1 << 32, EINVAL)?;
        self.look_at_mappings();
        let page = sys::page();
        let source = match backing {
            Backing::Program(_) => 3 << 5,
            Backing::Foreign(_) => 4 << 5,
            _ => 0,
        };
        let mut flags = flags & KNOWN_FLAGS | source;
        if flags & (SECURE | VBO) != 0 || matches!(backing, Backing::Foreign(_)) {
            flags &= !USE_CPU_MAP;
        }
        let size = size.next_multiple_of(page);
        let mut object = Object { address: 0, size, flags, backing, freed: false };
        let len = object.footprint();
        if flags & USE_CPU_MAP == 0 {
            let wide = self.base..self.base + (PICKED.end - PICKED.start);
            let range = if flags & FORCE_32BIT != 0 { PICKED_32 } else { wide };
            let align = page.max(1 << (flags >> 16 & 0xff).min(21));
            object.address = first_fit(self.taken().collect(), range.start, len, align);
            require(object.address + len <= range.end, ENOMEM)?;
        } else if let Backing::Program(address) = object.backing {
            require(self.can_share(address, len), ENOMEM)?;
            object.address = address;
        }
        let offsets = self.objects.iter().map(|(&id, object)| object.offsets(id));
        let offsets = offsets.chain(std::iter::once(MEMSTORE..MEMSTORE + MEMSTORE_LEN)).collect();
        let offset = first_fit(offsets, u64::from(self.first_id) * page, len, page);
        require(offset + len <= FILE_LEN, ENOMEM)?;
        self.file.clear(offset, len);
        let id = (offset / page) as u32;
        if let Some(cache) = &self.cache {
            let mut cache = cache.borrow_mut();
            for key in object.cached_pages(id) {
                let is_shared =
                    self.live().any(|(id, other)| other.cached_pages(id).any(|it| it == key));
                if !is_shared {
                    cache.insert(key, Page::holding(self.cached_bytes(key)?));
                }
            }
        }
        self.objects.insert(id, object);
        Ok(id)
    }

    fn cached_bytes(&self, key: Key) -> Result<[u8; cache::PAGE]> {
        let mut bytes = [0; cache::PAGE];
        match key {
            Key::Program(address) => self.program.read(address, &mut bytes)?,
            Key::File(offset) => self.file.read(offset, &mut bytes)?,
        }
        Ok(bytes)
    }

    /// A cache operation on the pages that hold some bytes of an object.
    pub fn sync(&self, id: u32, operation: u32, offsets: Range<u64>) -> Result {
        let object = self.get(id)?;
        let Some(cache) = self.cache.as_ref().filter(|_| object.is_write_back()) else {
            return Ok(());
        };
        let start = offsets.start - offsets.start % cache::PAGE as u64;
        for key in (start..offsets.end).step_by(cache::PAGE).filter_map(|at| object.cached(id, at))
        {
            let before = self.cached_bytes(key)?;
            let mut bytes = before;
            cache.borrow_mut().get_mut(&key).ok_or(EFAULT)?.sync(&mut bytes, operation);
            match key {
                _ if bytes == before => {}
                Key::Program(address) => self.program.write(address, &bytes)?,
                Key::File(offset) => self.file.write(offset, &bytes)?,
            }
        }
        Ok(())
    }

    fn taken(&self) -> impl Iterator<Item = Range<u64>> {
        let held = self.held.iter().filter(|(_, until)| Instant::now() < *until);
        let placed = self.objects.values().filter(|object| object.address != 0);
        placed.map(Object::addresses).chain(held.map(|(addresses, _)| addresses.clone()))
    }

    fn can_share(&self, address: u64, len: u64) -> bool {
        let range = address..address.saturating_add(len);
        address != 0
            && !overlap(&range, &PICKED)
            && !self.taken().any(|taken| overlap(&range, &taken))
    }

    pub fn get(&self, id: u32) -> Result<&Object> {
        self.objects.get(&id).filter(|object| !object.freed).ok_or(EINVAL)
    }

    pub fn get_mut(&mut self, id: u32) -> Result<&mut Object> {
        self.objects.get_mut(&id).filter(|object| !object.freed).ok_or(EINVAL)
    }

    pub fn live(&self) -> impl Iterator<Item = (u32, &Object)> {
        let objects = self.objects.iter().map(|(&id, object)| (id, object));
        objects.filter(|(_, object)| !object.freed && object.address != 0)
    }

    pub fn id_at(&self, address: u64) -> Result<u32> {
        let found = self.live().find(|(_, o)| address.wrapping_sub(o.address) < o.size);
        found.map(|(id, _)| id).ok_or(EINVAL)
    }

    pub fn free(&mut self, id: u32) -> Result {
        let addresses = self.get(id)?.addresses();
        let is_child = |binding: &Binding| binding.child.is_some_and(|(child, _)| child == id);
        let binds_it =
            |it: &Object| matches!(&it.backing, Backing::Virtual(all) if all.iter().any(is_child));
        if self.objects.values().any(binds_it)
            || self.profiled.iter().any(|it| addresses.contains(it))
        {
            self.held.retain(|(_, until)| Instant::now() < *until);
            self.held.push((addresses.clone(), Instant::now() + self.late_free));
        }
        self.profiled.retain(|address| !addresses.contains(address));
        self.get_mut(id).map(|object| object.freed = true)
    }

    pub fn free_all(&mut self) {
        self.objects.clear();
        self.profiled.clear();
    }

    /// Catches up with `munmap`, and with any `mmap` that went round this library.
    pub fn look_at_mappings(&mut self) {
        if self.objects.values().all(|object| !object.freed && object.address != 0) {
            return;
        }
        let mappings = sys::mappings_of(self.inode);
        self.objects.retain(|&id, object| {
            let offsets = object.offsets(id);
            let mapping = mappings.iter().find(|mapping| overlap(&mapping.offsets, &offsets));
            if let (0, Some(mapping)) = (object.address, mapping) {
                object.address = mapping.address + offsets.start - mapping.offsets.start;
            }
            !object.freed || mapping.is_some()
        });
    }

    pub fn map(&mut self, mut request: Map) -> Result<u64> {
        let page = sys::page();
        request.len = request.len.checked_next_multiple_of(page).ok_or(ENOMEM)?;
        if request.offset == MEMSTORE {
            require(request.protection & libc::PROT_WRITE == 0, EPERM)?;
            require(request.len == MEMSTORE_LEN, EINVAL)?;
            return request.issue();
        }
        self.look_at_mappings();
        let by_id = u32::try_from(request.offset / page).ok().filter(|&id| self.get(id).is_ok());
        let id = by_id.map_or_else(|| self.id_at(request.offset), Ok)?;
        let object = self.get(id)?;
        require(object.flags & SECURE == 0, EPERM)?;
        require(matches!(object.backing, Backing::Own), EINVAL)?;
        let shared = object.flags & USE_CPU_MAP != 0;
        require(!shared || object.address == 0, EBUSY)?;
        let fits = request.len == object.footprint() || (!shared && request.len == object.size);
        require(fits, ERANGE)?;
        request.offset = object.offsets(id).start;
        if !shared {
            return request.issue();
        }
        let align = page.max(1 << (object.flags >> 16 & 0xff).min(21));
        let wanted = request.address.is_multiple_of(align);
        let wanted = wanted && self.can_share(request.address, request.len);
        let address = if request.flags & (libc::MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
            require(wanted, ENOMEM)?;
            request.issue()?
        } else {
            let hinted = wanted.then(|| request.issue_at(request.address)).flatten();
            hinted.or_else(|| self.map_anywhere(request, align)).ok_or(ENOMEM)?
        };
        self.get_mut(id)?.address = address;
        Ok(address)
    }

    fn map_anywhere(&self, request: Map, align: u64) -> Option<u64> {
        SHARED.step_by(1 << 30).find_map(|start| {
            request.issue_at(first_fit(self.taken().collect(), start, request.len, align))
        })
    }

    /// Reads as the GPU does.
    pub fn read(&self, address: u64, out: &mut [u8]) -> Result {
        self.visit(address, out.len(), false, |place, offset, part| match place {
            Place::File(file) => file.read(offset, &mut out[part]),
            Place::Program => self.program.read(offset, &mut out[part]),
            Place::Cached(cache, key) => {
                let len = part.len();
                out[part].copy_from_slice(&cache.borrow()[&key].memory[offset as usize..][..len]);
                Ok(())
            }
            Place::Nowhere => {
                out[part].fill(0);
                Ok(())
            }
        })
    }

    pub fn is_writable(&self, address: u64) -> bool {
        self.id_at(address)
            .and_then(|id| self.get(id))
            .is_ok_and(|it| it.flags & GPU_READ_ONLY == 0)
    }

    /// Writes as the GPU does.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        self.visit(address, bytes.len(), true, |place, offset, part| match place {
            Place::File(file) => file.write(offset, &bytes[part]),
            Place::Program => self.program.write(offset, &bytes[part]),
            Place::Cached(cache, key) => {
                let mut cache = cache.borrow_mut();
                let page = cache.get_mut(&key).ok_or(EFAULT)?;
                page.memory[offset as usize..][..part.len()].copy_from_slice(&bytes[part]);
                Ok(())
            }
            Place::Nowhere => Ok(()),
        })
    }

    /// Visits each run of bytes that lies in one place, with its offset there.
    fn visit(
        &self,
        address: u64,
        len: usize,
        writing: bool,
        mut each: impl FnMut(Place<'_>, u64, Range<usize>) -> Result,
    ) -> Result {
        let mut done = 0;
        while done < len {
            let address = address.wrapping_add(done as u64);
            let id = self.id_at(address).map_err(|_| EFAULT)?;
            let object = self.get(id)?;
            require(!writing || object.flags & GPU_READ_ONLY == 0, EFAULT)?;
            let (place, offset, room) = self.place(id, address - object.address);
            let end = len.min(done + room as usize);
            each(place, offset, done..end)?;
            done = end;
        }
        Ok(())
    }

    fn place(&self, id: u32, offset: u64) -> (Place<'_>, u64, u64) {
        let in_page = sys::page() - offset % sys::page();
        let Some(object) = self.objects.get(&id).filter(|object| offset < object.size) else {
            return (Place::Nowhere, 0, in_page);
        };
        if let Some((cache, key)) = self.cache.as_ref().zip(object.cached(id, offset)) {
            let within = offset % cache::PAGE as u64;
            return (Place::Cached(cache, key), within, cache::PAGE as u64 - within);
        }
        let room = object.size - offset;
        match &object.backing {
            Backing::Own => (Place::File(&self.file), object.offsets(id).start + offset, room),
            Backing::Program(address) => (Place::Program, address + offset, room),
            Backing::Foreign(file) => (Place::File(file), offset, room),
            Backing::Virtual(bindings) => {
                let binding = bindings.iter().rfind(|binding| binding.target.contains(&offset));
                let child = binding.and_then(|b| Some((b.child?, offset - b.target.start)));
                let real = |id| self.objects.get(&id).is_some_and(|o| o.flags & VBO == 0);
                match child {
                    Some(((id, start), within)) if real(id) => {
                        let (place, offset, _) = self.place(id, start + within);
                        (place, offset, in_page)
                    }
                    _ => (Place::Nowhere, 0, in_page),
                }
            }
        }
    }
}

enum Place<'a> {
    File(&'a File),
    Program,
    /// The memory behind a cached page.
    Cached(&'a RefCell<Cache>, Key),
    /// An unbound page of a virtual object: it reads as zeros.
    Nowhere,
}
