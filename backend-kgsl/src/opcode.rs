//! The numbers of the opcodes that gputape follows or writes, from Adreno 5xx on.

pub const NOP: u32 = 0x10;
pub const WAIT_MEM_WRITES: u32 = 0x12;
pub const WAIT_FOR_ME: u32 = 0x13;
pub const WAIT_FOR_IDLE: u32 = 0x26;
pub const RUN_OPENCL: u32 = 0x31;
pub const LOAD_STATE6_GEOM: u32 = 0x32;
pub const EXEC_CS: u32 = 0x33;
pub const LOAD_STATE6_FRAG: u32 = 0x34;
pub const LOAD_STATE6: u32 = 0x36;
pub const WAIT_REG_MEM: u32 = 0x3c;
pub const MEM_WRITE: u32 = 0x3d;
pub const REG_TO_MEM: u32 = 0x3e;
pub const INDIRECT_BUFFER: u32 = 0x3f;
pub const SET_DRAW_STATE: u32 = 0x43;
pub const EVENT_WRITE: u32 = 0x46;
pub const SET_MARKER: u32 = 0x65;
pub const MEM_TO_MEM: u32 = 0x73;
pub const MEMCPY: u32 = 0x75;

/// Two of the events of [`EVENT_WRITE`].
pub const CACHE_FLUSH_TS: u32 = 0x04;
pub const CACHE_INVALIDATE: u32 = 0x31;
