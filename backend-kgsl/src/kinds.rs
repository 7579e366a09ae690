//! The kinds of record on a KGSL tape. Their ids never change, and they only gain fields at the end.

use alloc::string::{String, ToString};

use gputape_core::schema::{Field, Format, Kind};
use gputape_ioctl::ioctl_kind;
use gputape_ioctl::kinds::{ENTRY_ARG, EXIT_ARG, FILE_ID, RESULT, hex, number};

use crate::uapi::{self, Ioctl, Struct};

/// The ids that belong to this backend. An ioctl's is the first plus its number.
pub const IDS: core::ops::Range<u16> = 0x1000..0x2000;

/// The indices of the fields that follow an ioctl's argument, in its entry and in its exit.
pub const ENTRY: usize = ENTRY_ARG + 1;
pub const EXIT: usize = EXIT_ARG + 1;

/// Records that a pointer led to. Each has the driver's own size, whatever the caller declared.
const fn list<T: Struct>(name: &'static str) -> Field<'static> {
    Field::array(name, size_of::<T>() as u32, Format::Struct(T::SHAPE.layout.name))
}

const VALUE: Field = Field::array("value", 4, Format::Hex);
const WAITS: Field = list::<uapi::Wait>("waits");
const RANGES: Field = list::<uapi::BindRange>("ranges");
const TIMELINES: Field = list::<uapi::TimelineValue>("timelines");
const READS: Field = list::<uapi::CounterValue>("reads");
/// The timestamp that the work took, or -1. After EPROTO the argument does not have it.
const QUEUED: Field = Field::word("queued", Format::Signed);
/// The file of the fence that the call made, or 0.
const FENCE: Field = number("fence");

/// Gives each ioctl the fields for what its pointers lead to.
macro_rules! pointees {
    ($($($name:ident)|+ => $entry:tt, $exit:tt;)*) => {
        pub const fn of(ioctl: Ioctl) -> Kind<'static> {
            match ioctl {
                $($(Ioctl::$name => ioctl_kind!(
                    IDS.start + Ioctl::$name as u16,
                    Ioctl::$name.name(),
                    Format::Struct(Ioctl::$name.shape().layout.name),
                    $entry,
                    $exit
                ),)+)*
            }
        }
    };
}

pointees! {
    GPU_COMMAND => [
        WAITS, list::<uapi::SyncPoint>("syncs"),
        list::<uapi::CommandObject>("commands"), list::<uapi::CommandObject>("objects"),
    ], [QUEUED];
    SUBMIT_COMMANDS => [
        WAITS, list::<uapi::OldSyncPoint>("syncs"), list::<uapi::IbDescriptor>("commands"),
    ], [QUEUED];
    GPU_AUX_COMMAND => [
        WAITS, list::<uapi::SyncPoint>("syncs"), list::<uapi::AuxGeneric>("commands"),
        list::<uapi::AuxBind>("bind"), RANGES, TIMELINES,
    ], [QUEUED];
    DEVICE_GETPROPERTY => [VALUE], [VALUE];
    SETPROPERTY => [VALUE, Field::array("data", 4, Format::Unsigned)], [];
    TIMESTAMP_EVENT => [], [FENCE, list::<uapi::Fence>("priv")];
    PERFCOUNTER_QUERY => [], [Field::array("countables", 4, Format::Signed)];
    PERFCOUNTER_READ => [READS], [READS];
    GPUMEM_SYNC_CACHE_BULK => [Field::array("ids", 4, Format::Unsigned)], [];
    GPUOBJ_ALLOC | GPUOBJ_SET_INFO => [Field::text("metadata")], [];
    GPUOBJ_FREE => [WAITS], [];
    GPUOBJ_IMPORT => [list::<uapi::UserAddress>("address"), list::<uapi::Fence>("dmabuf")], [];
    GPUOBJ_SYNC => [list::<uapi::SyncObject>("objects")], [];
    GPUMEM_BIND_RANGES => [RANGES], [FENCE];
    TIMELINE_WAIT | TIMELINE_SIGNAL => [TIMELINES], [];
    TIMELINE_FENCE_GET => [], [FENCE];
    DEVICE_WAITTIMESTAMP_CTXTID | DRAWCTXT_CREATE | DRAWCTXT_DESTROY | MAP_USER_MEM
        | CMDSTREAM_READTIMESTAMP_CTXTID | SHAREDMEM_FREE | GPUMEM_ALLOC_ID | GPUMEM_FREE_ID
        | GPUMEM_GET_INFO | GPUMEM_SYNC_CACHE | PERFCOUNTER_GET | PERFCOUNTER_PUT | GPUOBJ_INFO
        | TIMELINE_CREATE | TIMELINE_QUERY | TIMELINE_DESTROY => [], [];
}

/// Any other request. Its argument is kept as it is, and no pointer in it is followed.
pub const UNKNOWN: Kind = ioctl_kind!(0x1100, "IOCTL_KGSL_UNKNOWN", Format::Bytes, [], []);

/// Which GPU a file is. Either id is 0 if it is not known.
pub const GPU: Kind = Kind::note(0x1200, "kgsl.gpu", &[FILE_ID, hex("chip_id"), number("gpu_id")]);

/// An object has a GPU address. `made_by` is the number of an ioctl, or 0 for an imported file.
/// `cpu` is its CPU address, if it was imported or has USE_CPU_MAP.
pub const PLACED: Kind = Kind::note(
    0x1201,
    "kgsl.placed",
    &[
        FILE_ID,
        number("object"),
        hex("gpuaddr"),
        Field::word("flags", Format::Flags("kgsl_memory_flags")),
        hex("made_by"),
        hex("cpu"),
    ],
);

/// Where a model has its addresses, values and ports. docs/kgsl.md says what the lists hold.
pub const MODEL: Kind = {
    const fn words(name: &'static str) -> Field<'static> {
        Field::array(name, 8, Format::Unsigned)
    }
    const FIELDS: &[Field] = &[
        FILE_ID,
        words("changes"),
        words("links"),
        words("values"),
        words("batches"),
        words("uploads"),
        words("downloads"),
    ];
    Kind::note(0x1202, "kgsl.model", FIELDS)
};

/// A command buffer of an `.rd` file, which has no ioctls.
pub const RD_COMMANDS: Kind = Kind::call(
    0x1300,
    "RD_CMDSTREAM_ADDR",
    &[FILE_ID, hex("gpuaddr"), number("dwords")],
    &[RESULT],
);
/// A section of text in an `.rd` file.
pub const RD_TEXT: Kind =
    Kind::note(0x1301, "rd.text", &[FILE_ID, number("section"), Field::text("text")]);

pub fn schema() -> String {
    let kinds = Ioctl::ALL.iter().map(|&ioctl| of(ioctl));
    let kinds = kinds.chain([UNKNOWN, GPU, PLACED, RD_COMMANDS, RD_TEXT]);
    let layouts = uapi::SHAPES.iter().map(|shape| shape.layout.to_string());
    let names = uapi::NAMES.iter().map(ToString::to_string);
    kinds.map(|kind| kind.to_string()).chain(layouts).chain(names).collect()
}
