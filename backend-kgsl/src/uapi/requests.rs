//! The driver's ioctls.

use gputape_ioctl::Request;

use super::layout::{Abi, Shape, Struct};
use super::structs::*;

/// The byte that all of the driver's requests share.
pub const FAMILY: u8 = 0x09;
const IN: u32 = Request::IN;
const BOTH: u32 = Request::IN | Request::OUT;

impl Ioctl {
    /// The driver goes by the number alone, whatever size and direction the caller gives.
    pub fn numbered(number: u8) -> Option<Ioctl> {
        Ioctl::ALL.iter().copied().find(|&ioctl| ioctl as u8 == number)
    }
}

/// `NAME = number, direction argument, 64-bit request, 32-bit request`. The requests are the
/// header's, and are asserted.
macro_rules! ioctls {
    ($($name:ident = $number:literal, $direction:ident $argument:ident,
        $wide:literal, $narrow:literal;)*) => {
        #[allow(non_camel_case_types, reason = "these are the header's names")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Ioctl {
            $($name = $number),*
        }

        impl Ioctl {
            pub const ALL: &[Ioctl] = &[$(Ioctl::$name),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Ioctl::$name => concat!("IOCTL_KGSL_", stringify!($name))),*
                }
            }

            pub const fn request(self) -> Request {
                Request(match self { $(Ioctl::$name => $wide),* })
            }

            pub const fn shape(self) -> Shape {
                match self {
                    $(Ioctl::$name => $argument::SHAPE),*
                }
            }

            const fn request_in(self, abi: Abi) -> Request {
                let direction = match self {
                    $(Ioctl::$name => $direction),*
                };
                Request::new(direction, FAMILY, self as u8, self.shape().size(abi))
            }
        }

        $(const _: () = assert!(Ioctl::$name.request_in(Abi::Bits64).0 == $wide);)*
        $(const _: () = assert!(Ioctl::$name.request_in(Abi::Bits32).0 == $narrow);)*
    };
}

ioctls! {
    DEVICE_GETPROPERTY = 0x02, BOTH GetProperty, 0xc018_0902, 0xc00c_0902;
    DEVICE_WAITTIMESTAMP_CTXTID = 0x07, IN WaitTimestamp, 0x400c_0907, 0x400c_0907;
    DRAWCTXT_CREATE = 0x13, BOTH CreateContext, 0xc008_0913, 0xc008_0913;
    DRAWCTXT_DESTROY = 0x14, IN DestroyContext, 0x4004_0914, 0x4004_0914;
    MAP_USER_MEM = 0x15, BOTH MapUserMemory, 0xc030_0915, 0xc01c_0915;
    CMDSTREAM_READTIMESTAMP_CTXTID = 0x16, BOTH ReadTimestamp, 0xc00c_0916, 0xc00c_0916;
    SHAREDMEM_FREE = 0x21, IN FreeByAddress, 0x4008_0921, 0x4004_0921;
    SETPROPERTY = 0x32, IN GetProperty, 0x4018_0932, 0x400c_0932;
    TIMESTAMP_EVENT = 0x33, BOTH TimestampEvent, 0xc020_0933, 0xc014_0933;
    GPUMEM_ALLOC_ID = 0x34, BOTH AllocateId, 0xc030_0934, 0xc01c_0934;
    GPUMEM_FREE_ID = 0x35, BOTH FreeId, 0xc008_0935, 0xc008_0935;
    GPUMEM_GET_INFO = 0x36, BOTH MemoryInfo, 0xc048_0936, 0xc028_0936;
    GPUMEM_SYNC_CACHE = 0x37, IN SyncCache, 0x4020_0937, 0x4014_0937;
    PERFCOUNTER_GET = 0x38, BOTH CounterGet, 0xc014_0938, 0xc014_0938;
    PERFCOUNTER_PUT = 0x39, IN CounterPut, 0x4010_0939, 0x4010_0939;
    PERFCOUNTER_QUERY = 0x3a, BOTH CounterQuery, 0xc020_093a, 0xc018_093a;
    PERFCOUNTER_READ = 0x3b, BOTH CounterRead, 0xc018_093b, 0xc010_093b;
    GPUMEM_SYNC_CACHE_BULK = 0x3c, BOTH SyncCacheBulk, 0xc018_093c, 0xc014_093c;
    SUBMIT_COMMANDS = 0x3d, BOTH SubmitCommands, 0xc038_093d, 0xc02c_093d;
    GPUOBJ_ALLOC = 0x45, BOTH ObjectAllocate, 0xc030_0945, 0xc030_0945;
    GPUOBJ_FREE = 0x46, IN ObjectFree, 0x4020_0946, 0x4020_0946;
    GPUOBJ_INFO = 0x47, BOTH ObjectInfo, 0xc030_0947, 0xc030_0947;
    GPUOBJ_IMPORT = 0x48, BOTH ObjectImport, 0xc020_0948, 0xc020_0948;
    GPUOBJ_SYNC = 0x49, IN ObjectSync, 0x4010_0949, 0x4010_0949;
    GPU_COMMAND = 0x4a, BOTH GpuCommand, 0xc040_094a, 0xc040_094a;
    GPUOBJ_SET_INFO = 0x4c, IN ObjectSetInfo, 0x4020_094c, 0x4020_094c;
    GPUMEM_BIND_RANGES = 0x56, BOTH BindRanges, 0xc020_0956, 0xc020_0956;
    GPU_AUX_COMMAND = 0x57, BOTH AuxCommand, 0xc030_0957, 0xc030_0957;
    TIMELINE_CREATE = 0x58, BOTH TimelineCreate, 0xc010_0958, 0xc010_0958;
    TIMELINE_WAIT = 0x59, IN TimelineWait, 0x4028_0959, 0x4028_0959;
    TIMELINE_QUERY = 0x5a, BOTH TimelineValue, 0xc010_095a, 0xc010_095a;
    TIMELINE_SIGNAL = 0x5b, IN TimelineList, 0x4010_095b, 0x4010_095b;
    TIMELINE_FENCE_GET = 0x5c, BOTH TimelineFence, 0xc010_095c, 0xc010_095c;
    TIMELINE_DESTROY = 0x5d, IN TimelineDestroy, 0x4004_095d, 0x4004_095d;
}
