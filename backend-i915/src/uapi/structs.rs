//! The kernel's structs. Members have their C names, and padding is spelled out with a `_` in front.

#![expect(non_snake_case, reason = "the kernel has members named DR1 and DR4")]

use gputape_core::schema::{Field, Format, Layout};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A struct that has a C name and a layout for the tape's schema.
pub trait Struct: FromBytes + IntoBytes + Immutable + Copy + Default {
    const NAME: &'static str;
    const FORMAT: Format<'static> = Format::Struct(Self::NAME);
}

/// A member with a format after `as` is printed. One without is a pointer or is reserved.
macro_rules! structs {
    ($($name:ident = $c:ident { $($member:ident: $type:ty $(as $format:ident $(($of:literal))?)?),* $(,)? })*) => {
        $(
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
            #[repr(C)]
            pub struct $name { $(pub $member: $type),* }

            impl Struct for $name {
                const NAME: &'static str = stringify!($c);
            }
        )*

        pub const LAYOUTS: &[Layout] = &[$(Layout {
            name: stringify!($c),
            members: &[$($((
                core::mem::offset_of!($name, $member) as u32,
                Field::array(stringify!($member), size_of::<$type>() as u32, Format::$format$(($of))?),
            ),)?)*],
        }),*];

        /// Each struct's C name and size, and the name, offset and size of every member.
        pub const SHAPES: &[(&str, usize, &[(&str, usize, usize)])] = &[$((
            stringify!($c),
            size_of::<$name>(),
            &[$((stringify!($member), core::mem::offset_of!($name, $member), size_of::<$type>())),*],
        )),*];
    };
}

structs! {
    Version = drm_version {
        version_major: i32 as Signed, version_minor: i32 as Signed, version_patchlevel: i32,
        _pad: u32, name_len: u64, name: u64, date_len: u64, date: u64, desc_len: u64, desc: u64,
    }
    GetCap = drm_get_cap { capability: u64 as Enum("drm.cap"), value: u64 as Unsigned }
    Close = drm_gem_close { handle: u32 as Unsigned, pad: u32 }
    Flink = drm_gem_flink { handle: u32 as Unsigned, name: u32 as Unsigned }
    Open = drm_gem_open { name: u32 as Unsigned, handle: u32 as Unsigned, size: u64 as Unsigned }
    Prime = drm_prime_handle { handle: u32 as Unsigned, flags: u32 as Unsigned, fd: i32 as Signed }
    Framebuffer = drm_mode_fb_cmd {
        fb_id: u32 as Unsigned, width: u32 as Unsigned, height: u32 as Unsigned,
        pitch: u32 as Unsigned, bpp: u32 as Unsigned, depth: u32 as Unsigned, handle: u32 as Unsigned,
    }
    CreateDumb = drm_mode_create_dumb {
        height: u32 as Unsigned, width: u32 as Unsigned, bpp: u32 as Unsigned, flags: u32,
        handle: u32 as Unsigned, pitch: u32 as Unsigned, size: u64 as Unsigned,
    }
    DestroyDumb = drm_mode_destroy_dumb { handle: u32 as Unsigned }

    SyncobjCreate = drm_syncobj_create { handle: u32 as Unsigned, flags: u32 as Unsigned }
    SyncobjDestroy = drm_syncobj_destroy { handle: u32 as Unsigned, pad: u32 }
    SyncobjHandle = drm_syncobj_handle {
        handle: u32 as Unsigned, flags: u32 as Unsigned, fd: i32 as Signed, pad: u32,
    }
    SyncobjWait = drm_syncobj_wait {
        handles: u64, timeout_nsec: i64 as Signed, count_handles: u32,
        flags: u32 as Flags("drm.wait"), first_signaled: u32 as Unsigned, pad: u32,
    }
    TimelineWait = drm_syncobj_timeline_wait {
        handles: u64, points: u64, timeout_nsec: i64 as Signed, count_handles: u32,
        flags: u32 as Flags("drm.wait"), first_signaled: u32 as Unsigned, pad: u32,
    }
    SyncobjArray = drm_syncobj_array { handles: u64, count_handles: u32 as Unsigned, pad: u32 }
    TimelineArray = drm_syncobj_timeline_array {
        handles: u64, points: u64, count_handles: u32 as Unsigned, flags: u32 as Unsigned,
    }
    SyncobjTransfer = drm_syncobj_transfer {
        src_handle: u32 as Unsigned, dst_handle: u32 as Unsigned, src_point: u64 as Unsigned,
        dst_point: u64 as Unsigned, flags: u32 as Flags("drm.wait"), pad: u32,
    }

    Extension = i915_user_extension { next_extension: u64, name: u32, flags: u32, rsvd: [u32; 4] }
    GetParam = drm_i915_getparam { param: i32 as Enum("i915.param"), _pad: u32, value: u64 }
    Query = drm_i915_query { num_items: u32 as Unsigned, flags: u32, items_ptr: u64 }
    QueryItem = drm_i915_query_item {
        query_id: u64 as Enum("i915.query"), length: i32 as Signed, flags: u32, data_ptr: u64,
    }
    Aperture = drm_i915_gem_get_aperture {
        aper_size: u64 as Unsigned, aper_available_size: u64 as Unsigned,
    }
    RegRead = drm_i915_reg_read { offset: u64 as Hex, val: u64 as Unsigned }

    Create = drm_i915_gem_create { size: u64 as Unsigned, handle: u32 as Unsigned, pad: u32 }
    CreateExt = drm_i915_gem_create_ext {
        size: u64 as Unsigned, handle: u32 as Unsigned, flags: u32 as Unsigned, extensions: u64,
    }
    MemoryRegions = drm_i915_gem_create_ext_memory_regions {
        base: Extension, pad: u32, num_regions: u32, regions: u64,
    }
    Region = drm_i915_gem_memory_class_instance {
        memory_class: u16 as Unsigned, memory_instance: u16 as Unsigned,
    }
    Userptr = drm_i915_gem_userptr {
        user_ptr: u64 as Hex, user_size: u64 as Unsigned, flags: u32 as Unsigned, handle: u32 as Unsigned,
    }
    Transfer = drm_i915_gem_pwrite {
        handle: u32 as Unsigned, pad: u32, offset: u64 as Unsigned, size: u64 as Unsigned, data_ptr: u64,
    }
    Mmap = drm_i915_gem_mmap {
        handle: u32 as Unsigned, pad: u32, offset: u64 as Unsigned, size: u64 as Unsigned,
        addr_ptr: u64 as Hex, flags: u64 as Unsigned,
    }
    MmapGtt = drm_i915_gem_mmap_gtt { handle: u32 as Unsigned, pad: u32, offset: u64 as Unsigned }
    MmapOffset = drm_i915_gem_mmap_offset {
        handle: u32 as Unsigned, pad: u32, offset: u64 as Unsigned, flags: u64 as Enum("i915.mmap"),
        extensions: u64,
    }
    SetDomain = drm_i915_gem_set_domain {
        handle: u32 as Unsigned, read_domains: u32 as Flags("i915.domain"),
        write_domain: u32 as Flags("i915.domain"),
    }
    SwFinish = drm_i915_gem_sw_finish { handle: u32 as Unsigned }
    SetTiling = drm_i915_gem_set_tiling {
        handle: u32 as Unsigned, tiling_mode: u32 as Enum("i915.tiling"), stride: u32 as Unsigned,
        swizzle_mode: u32 as Unsigned,
    }
    GetTiling = drm_i915_gem_get_tiling {
        handle: u32 as Unsigned, tiling_mode: u32 as Enum("i915.tiling"),
        swizzle_mode: u32 as Unsigned, phys_swizzle_mode: u32,
    }
    Caching = drm_i915_gem_caching { handle: u32 as Unsigned, caching: u32 as Enum("i915.caching") }
    Madvise = drm_i915_gem_madvise {
        handle: u32 as Unsigned, madv: u32 as Enum("i915.madv"), retained: u32 as Bool,
    }
    Busy = drm_i915_gem_busy { handle: u32 as Unsigned, busy: u32 as Unsigned }
    Wait = drm_i915_gem_wait { bo_handle: u32 as Unsigned, flags: u32, timeout_ns: i64 as Signed }

    ContextCreate = drm_i915_gem_context_create { ctx_id: u32 as Unsigned, pad: u32 }
    ContextCreateExt = drm_i915_gem_context_create_ext {
        ctx_id: u32 as Unsigned, flags: u32 as Flags("i915.context"), extensions: u64,
    }
    ContextDestroy = drm_i915_gem_context_destroy { ctx_id: u32 as Unsigned, pad: u32 }
    ContextParam = drm_i915_gem_context_param {
        ctx_id: u32 as Unsigned, size: u32 as Unsigned, param: u64 as Enum("i915.context_param"),
        value: u64 as Signed,
    }
    SetParam = drm_i915_gem_context_create_ext_setparam { base: Extension, param: ContextParam }
    VmControl = drm_i915_gem_vm_control { extensions: u64, flags: u32, vm_id: u32 as Unsigned }
    ResetStats = drm_i915_reset_stats {
        ctx_id: u32 as Unsigned, flags: u32, reset_count: u32 as Unsigned,
        batch_active: u32 as Unsigned, batch_pending: u32 as Unsigned, pad: u32,
    }
    Engine = i915_engine_class_instance { engine_class: u16, engine_instance: u16 }
    LoadBalance = i915_context_engines_load_balance {
        base: Extension, engine_index: u16, num_siblings: u16, flags: u32, mbz64: u64,
    }
    Bond = i915_context_engines_bond {
        base: Extension, master: Engine, virtual_index: u16, num_bonds: u16, flags: u64, mbz64: [u64; 4],
    }
    Parallel = i915_context_engines_parallel_submit {
        base: Extension, engine_index: u16, width: u16, num_siblings: u16, mbz16: u16, flags: u64,
        mbz64: [u64; 3],
    }

    Execbuffer = drm_i915_gem_execbuffer2 {
        buffers_ptr: u64, buffer_count: u32 as Unsigned, batch_start_offset: u32 as Unsigned,
        batch_len: u32 as Unsigned, DR1: u32, DR4: u32, num_cliprects: u32, cliprects_ptr: u64,
        flags: u64 as Flags("i915.exec"), rsvd1: u64 as Unsigned, rsvd2: u64 as Hex,
    }
    ExecObject = drm_i915_gem_exec_object2 {
        handle: u32 as Unsigned, relocation_count: u32, relocs_ptr: u64, alignment: u64,
        offset: u64 as Hex, flags: u64 as Flags("i915.object"), rsvd1: u64, rsvd2: u64,
    }
    Relocation = drm_i915_gem_relocation_entry {
        target_handle: u32 as Unsigned, delta: i32 as Signed, offset: u64 as Unsigned,
        presumed_offset: u64 as Hex, read_domains: u32, write_domain: u32,
    }
    ExecFence = drm_i915_gem_exec_fence { handle: u32 as Unsigned, flags: u32 as Flags("i915.fence") }
    TimelineFences = drm_i915_gem_execbuffer_ext_timeline_fences {
        base: Extension, fence_count: u64, handles_ptr: u64, values_ptr: u64,
    }
}
