//! The kernel's constants. Each set is a module, and is on the tape for printing.

use gputape_core::schema::Names;

/// A constant's C name is its set's prefix and then its own.
macro_rules! sets {
    ($($module:ident: $type:ty = $set:literal, $prefix:literal { $($name:ident = $value:expr),* $(,)? })*) => {
        $(pub mod $module {
            $(pub const $name: $type = $value;)*
        })*

        pub const NAMES: &[Names] = &[$(Names {
            name: $set,
            values: &[$(($module::$name as i64, concat!($prefix, stringify!($name)))),*],
        }),*];
    };
}

sets! {
    cap: u64 = "drm.cap", "DRM_CAP_" {
        DUMB_BUFFER = 1, PRIME = 5, TIMESTAMP_MONOTONIC = 6, ADDFB2_MODIFIERS = 0x10, SYNCOBJ = 0x13,
        SYNCOBJ_TIMELINE = 0x14,
    }
    wait: u32 = "drm.wait", "DRM_SYNCOBJ_WAIT_FLAGS_" { WAIT_ALL = 1, WAIT_FOR_SUBMIT = 2, WAIT_AVAILABLE = 4 }
    param: i32 = "i915.param", "I915_PARAM_" {
        CHIPSET_ID = 4, HAS_GEM = 5, NUM_FENCES_AVAIL = 6, HAS_EXECBUF2 = 9, HAS_BSD = 10, HAS_BLT = 11,
        HAS_RELAXED_FENCING = 12, HAS_RELAXED_DELTA = 15, HAS_GEN7_SOL_RESET = 16, HAS_LLC = 17,
        HAS_ALIASING_PPGTT = 18, HAS_WAIT_TIMEOUT = 19, HAS_SEMAPHORES = 20, HAS_VEBOX = 22,
        HAS_EXEC_NO_RELOC = 25, HAS_EXEC_HANDLE_LUT = 26, HAS_WT = 27, CMD_PARSER_VERSION = 28,
        MMAP_VERSION = 30, HAS_BSD2 = 31, REVISION = 32, SUBSLICE_TOTAL = 33, EU_TOTAL = 34,
        HAS_GPU_RESET = 35, HAS_EXEC_SOFTPIN = 37, HAS_POOLED_EU = 38, MIN_EU_IN_POOL = 39,
        MMAP_GTT_VERSION = 40, HAS_SCHEDULER = 41, HUC_STATUS = 42, HAS_EXEC_ASYNC = 43,
        HAS_EXEC_FENCE = 44, HAS_EXEC_CAPTURE = 45, SLICE_MASK = 46, SUBSLICE_MASK = 47,
        HAS_EXEC_BATCH_FIRST = 48, HAS_EXEC_FENCE_ARRAY = 49, HAS_CONTEXT_ISOLATION = 50,
        CS_TIMESTAMP_FREQUENCY = 51, MMAP_GTT_COHERENT = 52, HAS_EXEC_SUBMIT_FENCE = 53,
        PERF_REVISION = 54, HAS_EXEC_TIMELINE_FENCES = 55, HAS_USERPTR_PROBE = 56,
    }
    query: u64 = "i915.query", "DRM_I915_QUERY_" {
        TOPOLOGY_INFO = 1, ENGINE_INFO = 2, PERF_CONFIG = 3, MEMORY_REGIONS = 4, HWCONFIG_BLOB = 5,
        GEOMETRY_SUBSLICES = 6,
    }
    create_ext: u32 = "i915.create_ext", "I915_GEM_CREATE_EXT_" { MEMORY_REGIONS = 0, PROTECTED_CONTENT = 1 }
    userptr: u32 = "i915.userptr", "I915_USERPTR_" { READ_ONLY = 1 }
    mmap: u64 = "i915.mmap", "I915_MMAP_OFFSET_" { GTT = 0, WC = 1, WB = 2, UC = 3, FIXED = 4 }
    domain: u32 = "i915.domain", "I915_GEM_DOMAIN_" {
        CPU = 1, RENDER = 2, SAMPLER = 4, COMMAND = 8, INSTRUCTION = 0x10, VERTEX = 0x20, GTT = 0x40, WC = 0x80,
    }
    tiling: u32 = "i915.tiling", "I915_TILING_" { NONE = 0, X = 1, Y = 2 }
    caching: u32 = "i915.caching", "I915_CACHING_" { NONE = 0, CACHED = 1, DISPLAY = 2 }
    madv: u32 = "i915.madv", "I915_MADV_" { WILLNEED = 0, DONTNEED = 1 }
    context: u32 = "i915.context", "I915_CONTEXT_CREATE_FLAGS_" { USE_EXTENSIONS = 1, SINGLE_TIMELINE = 2 }
    context_param: u64 = "i915.context_param", "I915_CONTEXT_PARAM_" {
        BAN_PERIOD = 1, NO_ZEROMAP = 2, GTT_SIZE = 3, NO_ERROR_CAPTURE = 4, BANNABLE = 5, PRIORITY = 6,
        SSEU = 7, RECOVERABLE = 8, VM = 9, ENGINES = 0xa, PERSISTENCE = 0xb, RINGSIZE = 0xc,
        PROTECTED_CONTENT = 0xd,
    }
    engine_class: u16 = "i915.engine_class", "I915_ENGINE_CLASS_" {
        RENDER = 0, COPY = 1, VIDEO = 2, VIDEO_ENHANCE = 3, COMPUTE = 4,
    }
    engines_ext: u32 = "i915.engines_ext", "I915_CONTEXT_ENGINES_EXT_" {
        LOAD_BALANCE = 0, BOND = 1, PARALLEL_SUBMIT = 2,
    }
    ring: u64 = "i915.ring", "I915_EXEC_" {
        RENDER = 1, BSD = 2, BLT = 3, VEBOX = 4, RING_MASK = 0x3f, BSD_MASK = 3 << 13,
    }
    exec: u64 = "i915.exec", "I915_EXEC_" {
        GEN7_SOL_RESET = 1 << 8, SECURE = 1 << 9, IS_PINNED = 1 << 10, NO_RELOC = 1 << 11,
        HANDLE_LUT = 1 << 12, FENCE_IN = 1 << 16, FENCE_OUT = 1 << 17, BATCH_FIRST = 1 << 18,
        FENCE_ARRAY = 1 << 19, FENCE_SUBMIT = 1 << 20, USE_EXTENSIONS = 1 << 21,
    }
    object: u64 = "i915.object", "EXEC_OBJECT_" {
        NEEDS_FENCE = 1, NEEDS_GTT = 2, WRITE = 4, SUPPORTS_48B_ADDRESS = 8, PINNED = 0x10,
        PAD_TO_SIZE = 0x20, ASYNC = 0x40, CAPTURE = 0x80,
    }
    fence: u32 = "i915.fence", "I915_EXEC_FENCE_" { WAIT = 1, SIGNAL = 2 }
}
