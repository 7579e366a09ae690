//! Reads which functions a loaded library imports, and points an import somewhere else.
//!
//! That reaches a function which the program links by a name that our exports cannot know.

use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::linker::Library;

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const PT_GNU_RELRO: u32 = 0x6474_e552;

#[repr(C)]
struct Relocation {
    offset: usize,
    _kind: u32,
    symbol: u32,
    _addend: isize,
}

/// `Elf64_Sym`, which the libc crate lacks for Android.
#[repr(C)]
struct Symbol {
    name: u32,
    _kind: u16,
    section: u16,
    _place: [u64; 2],
}

/// The word through which a library calls a function of another.
pub struct Import<'a> {
    pub name: &'a CStr,
    /// Whether only calls go through it, so that the linker may not have filled it yet.
    pub is_lazy: bool,
    slot: &'a AtomicUsize,
    library: &'a Library,
}

impl Library {
    /// # Safety
    /// The library stays loaded for as long as the result is used.
    unsafe fn dynamic(&self) -> impl Iterator<Item = [usize; 2]> {
        // SAFETY: the caller's promise, and the section ends with a zero tag.
        unsafe {
            let header = self.headers().iter().find(|it| it.p_type == libc::PT_DYNAMIC);
            let start = header.map(|it| (self.base + it.p_vaddr as usize) as *const [usize; 2]);
            (0..).map_while(move |index| Some(start?.add(index).read()).filter(|it| it[0] != 0))
        }
    }

    /// The value of an entry of the dynamic section, or 0.
    ///
    /// # Safety
    /// The library stays loaded meanwhile.
    unsafe fn value(&self, tag: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.dynamic() }.find(|entry| entry[0] == tag).map_or(0, |it| it[1])
    }

    /// Glibc adds the base to the entries that are addresses, and bionic does not.
    fn address(&self, value: usize) -> usize {
        value + if value < self.base { self.base } else { 0 }
    }

    /// # Safety
    /// The library stays loaded meanwhile.
    pub(crate) unsafe fn links(&self, is_wanted: fn(&[u8]) -> bool) -> bool {
        // SAFETY: the caller's promise, and the linker has used these names in the same way.
        unsafe {
            let strings = self.address(self.value(DT_STRTAB));
            let text = |offset: usize| CStr::from_ptr((strings + offset) as *const _);
            self.dynamic().any(|it| it[0] == DT_NEEDED && is_wanted(text(it[1]).to_bytes()))
        }
    }

    /// Shows each import. Those in Android's packed form are left out: they are addresses in data, and
    /// never the targets of calls.
    ///
    /// # Safety
    /// The library stays loaded meanwhile.
    pub unsafe fn imports(&self, see: &mut dyn FnMut(Import)) {
        // SAFETY: the caller's promise, and the linker has used these tables in the same way.
        unsafe {
            let address = |tag| self.address(self.value(tag));
            let (strings, symbols) = (address(DT_STRTAB), address(DT_SYMTAB));
            let text = |offset: usize| CStr::from_ptr((strings + offset) as *const _);
            for (table, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
                let start = address(table) as *const Relocation;
                for index in 0..self.value(size) / size_of::<Relocation>() {
                    let Relocation { offset, symbol, .. } = start.add(index).read();
                    let entry = &*(symbols as *const Symbol).add(symbol as usize);
                    if symbol != 0 && entry.section == 0 && offset.is_multiple_of(8) {
                        see(Import {
                            name: text(entry.name as usize),
                            is_lazy: table == DT_JMPREL,
                            slot: AtomicUsize::from_ptr((self.base + offset) as *mut usize),
                            library: self,
                        });
                    }
                }
            }
        }
    }
}

impl Import<'_> {
    pub fn target(&self) -> usize {
        self.slot.load(Relaxed)
    }

    /// Says whether that was allowed.
    ///
    /// # Safety
    /// The function at `address` does all that the imported one does.
    pub unsafe fn redirect(&self, address: usize) -> bool {
        // SAFETY: the page is the library's data, and it ends up at least as open as it was.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = self.slot.as_ptr() as usize & !(size - 1);
            let protect = |access: i32| libc::syscall(libc::SYS_mprotect, page, size, access) == 0;
            let is_sealed = self.library.headers().iter().any(|header| {
                let start = self.library.base + header.p_vaddr as usize;
                header.p_type == PT_GNU_RELRO
                    && (start + 1..=start + header.p_memsz as usize).contains(&(page + size))
            });
            if !protect(libc::PROT_READ | libc::PROT_WRITE) {
                return false;
            }
            self.slot.store(address, Relaxed);
            !is_sealed || protect(libc::PROT_READ)
        }
    }
}
