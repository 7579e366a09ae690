//! The structs of `msm_kgsl.h`.

use gputape_core::schema::Format::{Enum, Flags, Hex, Signed, Unsigned};
use gputape_core::schema::{Field, Layout};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::layout::{Abi, Shape, Struct, narrow, structs, unraw, wide};

structs! {
    GetProperty kgsl_device_getproperty (24, 12) {
        r#type: u32 = Enum("kgsl_property"), _0: Gap, value: Long = Hex, sizebytes: Long = Unsigned,
    }
    WaitTimestamp kgsl_device_waittimestamp_ctxtid (12, 12) {
        context_id: u32 = Unsigned, timestamp: u32 = Unsigned, timeout: u32 = Unsigned,
    }
    CreateContext kgsl_drawctxt_create (8, 8) {
        flags: u32 = Flags("kgsl_context_flags"), drawctxt_id: u32 = Unsigned,
    }
    DestroyContext kgsl_drawctxt_destroy (4, 4) {
        drawctxt_id: u32 = Unsigned,
    }
    MapUserMemory kgsl_map_user_mem (48, 28) {
        fd: i32 = Signed, _0: Gap, gpuaddr: Long = Hex, len: Long = Unsigned,
        offset: Long = Unsigned, hostptr: Long = Hex, memtype: u32 = Enum("kgsl_import_type"),
        flags: u32 = Flags("kgsl_memory_flags"),
    }
    ReadTimestamp kgsl_cmdstream_readtimestamp_ctxtid (12, 12) {
        context_id: u32 = Unsigned, r#type: u32 = Enum("kgsl_timestamp_type"),
        timestamp: u32 = Unsigned,
    }
    FreeByAddress kgsl_sharedmem_free (8, 4) {
        gpuaddr: Long = Hex,
    }
    TimestampEvent kgsl_timestamp_event (32, 20) {
        r#type: i32 = Signed, timestamp: u32 = Unsigned, context_id: u32 = Unsigned, _0: Gap,
        r#priv: Long = Hex, len: Long = Unsigned,
    }
    AllocateId kgsl_gpumem_alloc_id (48, 28) {
        id: u32 = Unsigned, flags: u32 = Flags("kgsl_memory_flags"), size: Long = Unsigned,
        mmapsize: Long = Unsigned, gpuaddr: Long = Hex, _0: Long, _1: Long,
    }
    FreeId kgsl_gpumem_free_id (8, 8) {
        id: u32 = Unsigned, _0: u32,
    }
    MemoryInfo kgsl_gpumem_get_info (72, 40) {
        gpuaddr: Long = Hex, id: u32 = Unsigned, flags: u32 = Flags("kgsl_memory_flags"),
        size: Long = Unsigned, mmapsize: Long = Unsigned, useraddr: Long = Hex, _0: Long, _1: Long,
        _2: Long, _3: Long,
    }
    SyncCache kgsl_gpumem_sync_cache (32, 20) {
        gpuaddr: Long = Hex, id: u32 = Unsigned, op: u32 = Flags("kgsl_cache_op"),
        offset: Long = Unsigned, length: Long = Unsigned,
    }
    CounterGet kgsl_perfcounter_get (20, 20) {
        groupid: u32 = Unsigned, countable: u32 = Unsigned, offset: u32 = Hex, offset_hi: u32 = Hex,
        _0: u32,
    }
    CounterPut kgsl_perfcounter_put (16, 16) {
        groupid: u32 = Unsigned, countable: u32 = Unsigned, _0: u32, _1: u32,
    }
    CounterQuery kgsl_perfcounter_query (32, 24) {
        groupid: u32 = Unsigned, _0: Gap, countables: Long = Hex, count: u32 = Unsigned,
        max_counters: u32 = Unsigned, _1: u32, _2: u32,
    }
    CounterRead kgsl_perfcounter_read (24, 16) {
        reads: Long = Hex, count: u32 = Unsigned, _0: u32, _1: u32, _2: Gap,
    }
    SyncCacheBulk kgsl_gpumem_sync_cache_bulk (24, 20) {
        id_list: Long = Hex, count: u32 = Unsigned, op: u32 = Flags("kgsl_cache_op"), _0: u32,
        _1: u32,
    }
    SubmitCommands kgsl_submit_commands (56, 44) {
        context_id: u32 = Unsigned, flags: u32 = Flags("kgsl_submit_flags"), cmdlist: Long = Hex,
        numcmds: u32 = Unsigned, _0: Gap, synclist: Long = Hex, numsyncs: u32 = Unsigned,
        timestamp: u32 = Unsigned, _1: u32, _2: u32, _3: u32, _4: u32,
    }
    ObjectAllocate kgsl_gpuobj_alloc (48, 48) {
        size: u64 = Unsigned, flags: u64 = Flags("kgsl_memory_flags"), va_len: u64 = Unsigned,
        mmapsize: u64 = Unsigned, id: u32 = Unsigned, metadata_len: u32 = Unsigned,
        metadata: u64 = Hex,
    }
    ObjectFree kgsl_gpuobj_free (32, 32) {
        flags: u64 = Hex, r#priv: u64 = Hex, id: u32 = Unsigned, r#type: u32 = Unsigned,
        len: u32 = Unsigned, _0: u32,
    }
    ObjectInfo kgsl_gpuobj_info (48, 48) {
        gpuaddr: u64 = Hex, flags: u64 = Flags("kgsl_memory_flags"), size: u64 = Unsigned,
        va_len: u64 = Unsigned, va_addr: u64 = Hex, id: u32 = Unsigned, _0: u32,
    }
    ObjectImport kgsl_gpuobj_import (32, 32) {
        r#priv: u64 = Hex, priv_len: u64 = Unsigned, flags: u64 = Flags("kgsl_memory_flags"),
        r#type: u32 = Enum("kgsl_import_type"), id: u32 = Unsigned,
    }
    ObjectSync kgsl_gpuobj_sync (16, 16) {
        objs: u64 = Hex, obj_len: u32 = Unsigned, count: u32 = Unsigned,
    }
    GpuCommand kgsl_gpu_command (64, 64) {
        flags: u64 = Flags("kgsl_submit_flags"), cmdlist: u64 = Hex, cmdsize: u32 = Unsigned,
        numcmds: u32 = Unsigned, objlist: u64 = Hex, objsize: u32 = Unsigned,
        numobjs: u32 = Unsigned, synclist: u64 = Hex, syncsize: u32 = Unsigned,
        numsyncs: u32 = Unsigned, context_id: u32 = Unsigned, timestamp: u32 = Unsigned,
    }
    ObjectSetInfo kgsl_gpuobj_set_info (32, 32) {
        flags: u64 = Hex, metadata: u64 = Hex, id: u32 = Unsigned, metadata_len: u32 = Unsigned,
        r#type: u32 = Unsigned, _0: u32,
    }
    BindRanges kgsl_gpumem_bind_ranges (32, 32) {
        ranges: u64 = Hex, ranges_nents: u32 = Unsigned, ranges_size: u32 = Unsigned,
        id: u32 = Unsigned, flags: u32 = Hex, fence_id: i32 = Signed, _0: u32,
    }
    AuxCommand kgsl_gpu_aux_command (48, 48) {
        flags: u64 = Flags("kgsl_aux_flags"), cmdlist: u64 = Hex, cmdsize: u32 = Unsigned,
        numcmds: u32 = Unsigned, synclist: u64 = Hex, syncsize: u32 = Unsigned,
        numsyncs: u32 = Unsigned, context_id: u32 = Unsigned, timestamp: u32 = Unsigned,
    }
    TimelineCreate kgsl_timeline_create (16, 16) {
        seqno: u64 = Unsigned, id: u32 = Unsigned, _0: u32,
    }
    TimelineWait kgsl_timeline_wait (40, 40) {
        tv_sec: i64 = Signed, tv_nsec: i64 = Signed, timelines: u64 = Hex, count: u32 = Unsigned,
        timelines_size: u32 = Unsigned, flags: u32 = Unsigned, _0: u32,
    }
    TimelineValue kgsl_timeline_val (16, 16) {
        seqno: u64 = Unsigned, timeline: u32 = Unsigned, _0: u32,
    }
    TimelineList kgsl_timeline_signal (16, 16) {
        timelines: u64 = Hex, count: u32 = Unsigned, timelines_size: u32 = Unsigned,
    }
    TimelineFence kgsl_timeline_fence_get (16, 16) {
        seqno: u64 = Unsigned, timeline: u32 = Unsigned, handle: i32 = Signed,
    }
    TimelineDestroy kgsl_timeline_destroy (4, 4) {
        id: u32 = Unsigned,
    }
    CommandObject kgsl_command_object (32, 32) {
        offset: u64 = Unsigned, gpuaddr: u64 = Hex, size: u64 = Unsigned,
        flags: u32 = Flags("kgsl_list_flags"), id: u32 = Unsigned,
    }
    SyncPoint kgsl_command_syncpoint (24, 24) {
        r#priv: u64 = Hex, size: u64 = Unsigned, r#type: u32 = Enum("kgsl_sync_type"), _0: u32,
    }
    IbDescriptor kgsl_ibdesc (32, 16) {
        gpuaddr: Long = Hex, _0: Long, sizedwords: Long = Unsigned, ctrl: u32 = Hex, _1: Gap,
    }
    OldSyncPoint kgsl_cmd_syncpoint (24, 12) {
        r#type: u32 = Enum("kgsl_sync_type"), _0: Gap, r#priv: Long = Hex, size: Long = Unsigned,
    }
    Timestamp kgsl_cmd_syncpoint_timestamp (8, 8) {
        context_id: u32 = Unsigned, timestamp: u32 = Unsigned,
    }
    Fence kgsl_cmd_syncpoint_fence (4, 4) {
        fd: i32 = Signed,
    }
    UserAddress kgsl_gpuobj_import_useraddr (8, 8) {
        virtaddr: u64 = Hex,
    }
    SyncObject kgsl_gpuobj_sync_obj (24, 24) {
        offset: u64 = Unsigned, length: u64 = Unsigned, id: u32 = Unsigned,
        op: u32 = Flags("kgsl_cache_op"),
    }
    ProfilingBuffer kgsl_cmdbatch_profiling_buffer (40, 40) {
        wall_clock_s: u64 = Unsigned, wall_clock_ns: u64 = Unsigned,
        gpu_ticks_queued: u64 = Unsigned, gpu_ticks_submitted: u64 = Unsigned,
        gpu_ticks_retired: u64 = Unsigned,
    }
    CounterValue kgsl_perfcounter_read_group (16, 16) {
        groupid: u32 = Unsigned, countable: u32 = Unsigned, value: u64 = Unsigned,
    }
    BindRange kgsl_gpumem_bind_range (32, 32) {
        child_offset: u64 = Unsigned, target_offset: u64 = Unsigned, length: u64 = Unsigned,
        child_id: u32 = Unsigned, op: u32 = Unsigned,
    }
    AuxGeneric kgsl_gpu_aux_command_generic (24, 24) {
        r#priv: u64 = Hex, size: u64 = Unsigned, r#type: u32 = Unsigned, _0: u32,
    }
    AuxBind kgsl_gpu_aux_command_bind (32, 32) {
        rangeslist: u64 = Hex, numranges: u64 = Unsigned, rangesize: u64 = Unsigned,
        target: u32 = Unsigned, _0: u32,
    }
    DeviceInfo kgsl_devinfo (40, 24) {
        device_id: u32 = Unsigned, chip_id: u32 = Hex, mmu_enabled: u32 = Unsigned, _0: Gap,
        gmem_gpubaseaddr: Long = Hex, gpu_id: u32 = Unsigned, _1: Gap,
        gmem_sizebytes: Long = Unsigned,
    }
    Shadow kgsl_shadowprop (24, 12) {
        gpuaddr: Long = Hex, size: Long = Unsigned, flags: u32 = Hex, _0: Gap,
    }
    Version kgsl_version (16, 16) {
        drv_major: u32 = Unsigned, drv_minor: u32 = Unsigned, dev_major: u32 = Unsigned,
        dev_minor: u32 = Unsigned,
    }
    Constraint kgsl_device_constraint (24, 16) {
        r#type: u32 = Unsigned, context_id: u32 = Unsigned, data: Long = Hex, size: Long = Unsigned,
    }
    // gputape's own: one thing that a call waits for. `id` is a context, a descriptor or a timeline,
    // and `value` a timestamp, the fence's file (0 if it is not the driver's) or a sequence number.
    // For MEMORY, the commands poll the GPU address `value`, and storing `id` there ends that.
    Wait kgsl_wait (16, 16) {
        r#type: u32 = Enum("kgsl_sync_type"), id: u32 = Unsigned, value: u64 = Unsigned,
    }
}
