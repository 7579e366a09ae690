//! The arguments of the ioctls.

use zerocopy::{FromBytes, Immutable, IntoBytes};

macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

structs! {
    Text { len: u64, address: u64 }
    Version { numbers: [u32; 4], texts: [Text; 3] }
    Capability { name: u64, value: u64 }
    Param { name: u32, pad: u32, value: u64 }
    List { count: u32, flags: u32, items: u64 }
    QueryItem { id: u64, len: i32, flags: u32, data: u64 }
    Extension { next: u64, name: u32, zeros: [u32; 5] }
    Pair { handle: u32, value: u32 }
    Flink { name: u32, handle: u32, size: u64 }
    Prime { handle: u32, flags: u32, fd: i32 }
    Framebuffer { id: u32, shape: [u32; 5], handle: u32 }
    Create { size: u64, handle: u32, flags: u32, extensions: u64 }
    Userptr { address: u64, size: u64, flags: u32, handle: u32 }
    Transfer { handle: u32, pad: u32, offset: u64, size: u64, data: u64 }
    MapOffset { handle: u32, pad: u32, offset: u64, kind: u64, extensions: u64 }
    Domain { handle: u32, read: u32, write: u32 }
    Tiling { handle: u32, mode: u32, stride: u32, swizzle: u32 }
    Advice { handle: u32, advice: u32, retained: u32 }
    Wait { handle: u32, flags: u32, timeout: i64 }
    ContextCreate { id: u32, flags: u32, extensions: u64 }
    ContextParam { id: u32, size: u32, name: u64, value: u64 }
    VmControl { extensions: u64, flags: u32, id: u32 }
    ResetStats { id: u32, flags: u32, resets: u32, active: u32, pending: u32 }
    Execbuffer {
        objects: u64, count: u32, start: u32, len: u32, legacy: [u32; 2], fence_count: u32,
        fences: u64, flags: u64, context: u32, pad: u32, fence_in: i32, fence_out: i32
    }
    ExecObject {
        handle: u32, relocation_count: u32, relocations: u64, alignment: u64, address: u64,
        flags: u64, pad_to_size: u64, reserved: u64
    }
    Relocation { target: u32, delta: i32, offset: u64, presumed: u64, read: u32, write: u32 }
    TimelineFences { count: u64, fences: u64, points: u64 }
    SyncWait { handles: u64, deadline: i64, count: u32, flags: u32, first: u32, pad: u32 }
    TimelineWait { handles: u64, points: u64, deadline: i64, count: u32, flags: u32, first: u32, pad: u32 }
    SyncArray { handles: u64, count: u32, pad: u32 }
    TimelineArray { handles: u64, points: u64, count: u32, flags: u32 }
    SyncTransfer { from: u32, to: u32, from_point: u64, to_point: u64 }
    SyncMerge { name: [u8; 32], other: i32, merged: i32 }
    SyncInfo { name: [u8; 32], status: i32, flags: u32, count: u32 }
}

/// The name and the body's address of each extension in a chain.
pub fn extensions(mut address: u64) -> crate::Result<Vec<(u32, u64)>> {
    let mut found = Vec::new();
    while address != 0 {
        crate::require(found.len() < 512, libc::E2BIG)?;
        let extension: Extension = crate::sys::get(address)?;
        crate::require(extension.zeros == [0; 5], libc::EINVAL)?;
        found.push((extension.name, address + size_of::<Extension>() as u64));
        address = extension.next;
    }
    Ok(found)
}
