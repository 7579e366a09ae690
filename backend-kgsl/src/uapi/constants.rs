//! The driver's flags and enums.

use gputape_core::schema::Names;

/// A module of constants, which a schema calls `kgsl_` and the module's name.
macro_rules! sets {
    ($($module:ident: $type:ty { $($name:ident = $value:expr),* $(,)? })*) => {
        $(pub mod $module {
            $(pub const $name: $type = $value;)*
        })*

        pub const NAMES: &[Names] = &[$(Names {
            name: concat!("kgsl_", stringify!($module)),
            values: &[$(($module::$name as i64, stringify!($name))),*],
        }),*];
    };
}

sets! {
    memory_flags: u64 {
        SECURE = 1 << 3, GPUREADONLY = 1 << 24, GPUWRITEONLY = 1 << 25, USE_CPU_MAP = 1 << 28,
        IOCOHERENT = 1 << 31, FORCE_32BIT = 1 << 32, GUARD_PAGE = 1 << 33, VBO = 1 << 34,
    }
    context_flags: u32 {
        SAVE_GMEM = 0x1, NO_GMEM_ALLOC = 0x2, PREAMBLE = 0x10, PER_CONTEXT_TS = 0x40,
        USER_GENERATED_TS = 0x80, NO_FAULT_TOLERANCE = 0x200, PWR_CONSTRAINT = 0x800,
        SECURE = 0x2_0000,
    }
    submit_flags: u64 {
        MEMLIST = 0x1, MARKER = 0x2, SUBMIT_IB_LIST = 0x4, CTX_SWITCH = 0x8, PROFILING = 0x10,
        PROFILING_KTIME = 0x20, END_OF_FRAME = 0x100, SYNC = 0x400, PWR_CONSTRAINT = 0x800,
    }
    list_flags: u32 {
        IB = 0x1, CTXTSWITCH_PREAMBLE = 0x2, IB_PREAMBLE = 0x4, MEMOBJ = 0x8, PROFILE = 0x10,
    }
    ibdesc_ctrl: u32 { MEMLIST = 0x1, PROFILING_BUFFER = 0x2 }
    aux_flags: u64 { BIND = 0x1, TIMELINE = 0x2, SYNC = 0x400 }
    aux_type: u32 { BIND = 1, TIMELINE = 2 }
    bind_op: u32 { BIND = 1, UNBIND = 2 }
    bind_flags: u32 { ASYNC = 0x1, FENCE_OUT = 0x2 }
    cache_op: u32 { CLEAN = 0x1, INVALIDATE = 0x2, RANGE = 1 << 31 }
    timestamp_type: u32 { CONSUMED = 1, RETIRED = 2, QUEUED = 3 }
    import_type: u32 { ADDR = 2, DMABUF = 3 }
    // MEMORY is gputape's own: see `Wait`.
    sync_type: u32 { TIMESTAMP = 0, FENCE = 1, TIMELINE = 2, MEMORY = 0x100 }
    free_flags: u64 { ON_EVENT = 0x1 }
    event_type: u32 { TIMESTAMP = 1, FENCE = 2 }
    timeline_wait: u32 { ALL = 1, ANY = 2 }
    property: u32 {
        DEVICE_INFO = 0x01, DEVICE_SHADOW = 0x02, MMU_ENABLE = 0x06, INTERRUPT_WAITS = 0x07,
        VERSION = 0x08, GPU_RESET_STAT = 0x09, PWRCTRL = 0x0e, PWR_CONSTRAINT = 0x12,
        UCHE_GMEM_VADDR = 0x13, SP_GENERIC_MEM = 0x14, UCODE_VERSION = 0x15, GPMU_VERSION = 0x16,
        HIGHEST_BANK_BIT = 0x17, DEVICE_BITNESS = 0x18, DEVICE_QDSS_STM = 0x19,
        MIN_ACCESS_LENGTH = 0x1a, UBWC_MODE = 0x1b, DEVICE_QTIMER = 0x20, L3_PWR_CONSTRAINT = 0x22,
        SECURE_BUFFER_ALIGNMENT = 0x23, SECURE_CTXT_SUPPORT = 0x24, SPEED_BIN = 0x25,
        GAMING_BIN = 0x26, QUERY_CAPABILITIES = 0x27, CONTEXT_PROPERTY = 0x28, GPU_MODEL = 0x29,
        VK_DEVICE_ID = 0x2a,
    }
}

/// Where the memory flags say what an object was imported from. It is 0 for the driver's own.
pub const IMPORTED_MASK: u64 = 0xe0;
