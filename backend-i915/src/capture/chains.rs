//! Reads what an argument points to: arrays, and chains of extensions.

use alloc::vec::Vec;

use gputape_core::record::Data;
use gputape_ioctl::PAGE;
use gputape_ioctl::capture::{self, Ioctl};
use gputape_runtime::{Keep, Source};
use zerocopy::FromBytes;

use crate::uapi::*;

/// An address in the program, and a length.
pub type Piece = (u64, u64);

pub fn piece<T>(address: u64, count: u64) -> Piece {
    (address, count.saturating_mul(size_of::<T>() as u64))
}

/// The bytes of a piece, if they can be read.
pub fn bytes(call: &Ioctl, (address, len): Piece) -> Option<&'static [u8]> {
    // Asked about a page at a time, the runtime remembers which pages are readable.
    const MAX_REMEMBERED: u64 = 64 << 10;
    if len <= PAGE as u64 || len > MAX_REMEMBERED {
        return call.peek(address, len);
    }
    for at in (0..len).step_by(PAGE) {
        call.peek(address.checked_add(at)?, (len - at).min(PAGE as u64))?;
    }
    // SAFETY: all of it is readable, and the program keeps it so during its call.
    Some(unsafe { core::slice::from_raw_parts(address as *const u8, len as usize) })
}

pub fn read<T: FromBytes>(call: &Ioctl, address: u64) -> Option<T> {
    first(bytes(call, piece::<T>(address, 1))?)
}

pub fn array<T>(call: &Ioctl, address: u64, count: u64) -> Data<'static> {
    gather(call, (address != 0).then(|| piece::<T>(address, count)).into_iter())
}

/// The value for a field that holds these pieces, one after another. It allocates nothing.
pub fn gather(call: &Ioctl, pieces: impl Iterator<Item = Piece> + Clone) -> Data<'static> {
    let pieces = pieces.filter(|&(_, len)| len != 0);
    let total = pieces.clone().fold(0, |total: u64, (_, len)| total.saturating_add(len));
    let mut last = &[][..];
    for piece in pieces.clone() {
        let Some(found) = bytes(call, piece) else { return Data::Unreadable(total) };
        last = found;
    }
    if total == 0 {
        return Data::Null;
    } else if total == last.len() as u64 {
        return call.thread.store(last);
    }
    let copy = |mut skip: u64, mut out: &mut [u8]| {
        for (address, len) in pieces.clone() {
            let start = skip.min(len);
            let (part, rest) = out.split_at_mut(out.len().min((len - start) as usize));
            // SAFETY: each piece was found readable, and the program keeps it so during its call.
            unsafe { part.as_mut_ptr().copy_from((address + start) as *const u8, part.len()) };
            (skip, out) = (skip - start, rest);
        }
    };
    call.thread.contents(Source::Copied(total, &copy), Keep::Bytes)
}

/// The name and address of each extension in a chain, up to the first that cannot be read.
pub fn chain(call: &Ioctl, start: u64) -> impl Iterator<Item = (u32, u64)> + Clone {
    let at = |address| Some((address, (address != 0).then(|| read::<Extension>(call, address))??));
    let links = core::iter::successors(at(start), move |(_, link)| at(link.next_extension));
    links.take(MAX_CHAIN).map(|(address, link)| (link.name, address))
}

/// The memory regions that a new object may be placed in.
pub fn regions(call: &Ioctl, create: CreateExt) -> Option<Piece> {
    let (_, address) =
        chain(call, create.extensions).find(|(name, _)| *name == create_ext::MEMORY_REGIONS)?;
    read(call, address).map(|it: MemoryRegions| piece::<Region>(it.regions, it.num_regions.into()))
}

/// Notes an object that the CPU cannot read, because it is encrypted.
pub fn note_protection(call: &Ioctl, create: CreateExt) {
    if chain(call, create.extensions).any(|(name, _)| name == create_ext::PROTECTED_CONTENT) {
        capture::unreplayable(call.thread, "an i915 object with protected content");
    }
}

/// The parameters of a new context, and where each is.
pub fn params(call: &Ioctl, create: ContextCreateExt) -> Vec<(Piece, ContextParam)> {
    let start = if create.flags & context::USE_EXTENSIONS != 0 { create.extensions } else { 0 };
    let bodies = chain(call, start).map(|(_, address)| address + size_of::<Extension>() as u64);
    bodies.map_while(|body| Some((piece::<ContextParam>(body, 1), read(call, body)?))).collect()
}

/// What a context's parameter points to.
pub fn value(call: &Ioctl, param: &ContextParam) -> Vec<Piece> {
    let is_map = param.param == context_param::ENGINES && param.size >= 8;
    let start = is_map.then(|| read(call, param.value)).flatten().unwrap_or(0);
    let extensions = chain(call, start).map_while(|(_, address)| {
        let found = EngineExtension::read(|len| call.peek(address, len as u64))?;
        Some((address, found.len as u64))
    });
    [(param.value, param.size.into())].into_iter().chain(extensions).collect()
}
