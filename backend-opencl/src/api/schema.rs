//! The records of this backend: one kind for each function, and the notes between them.

// The injected library carries the text ready made.
#![cfg_attr(freestanding, allow(dead_code, unused_imports))]

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use gputape_core::schema::{Field, Format, Kind, Layout, Names};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Class, Id, Returns, Role, Signature, TABLE, info, names};

const FIRST_CALL: u16 = 0x200;

/// The id of a function's records.
#[inline]
pub const fn kind(id: Id) -> u16 {
    FIRST_CALL + id as u16
}

/// A call, by the ticket of its entry.
const CALL: Field = Field::word("call", Format::Unsigned);
const PROGRAM: Field = Field::word("program", Format::Handle(Class::Program.name()));
const CONTENTS: Field = Field::bytes("contents");

const fn address(name: &'static str) -> Field<'static> {
    Field::word(name, Format::Hex)
}

/// The program's callback, which `call` registered, is running.
pub const CALLBACK: Kind = Kind::call(
    0x100,
    "opencl.callback",
    &[CALL, address("object"), Field::word("status", Format::Signed)],
    &[],
);

/// What the driver says about a platform, device or kernel, as [answers](super::ask::Answers).
pub const DESCRIPTION: Kind = Kind::note(
    0x101,
    "opencl.description",
    &[Field::text("class"), address("object"), Field::bytes("answers")],
);

/// A file that the next build of `program` may include.
pub const HEADER: Kind =
    Kind::note(0x102, "opencl.header", &[PROGRAM, Field::text("path"), Field::text("text")]);

/// Follows the headers. For each `#include`: the header that it is in (from 1, or 0 for the
/// program's source), its line, and the header that it names (from 0).
pub const INCLUDES: Kind =
    Kind::note(0x103, "opencl.includes", &[PROGRAM, Field::array("edges", 4, Format::Unsigned)]);

/// A read or a map is complete, and this is what the program got. Null means that it got nothing
/// that can be checked.
pub const RESULT: Kind = Kind::note(0x104, "opencl.result", &[CALL, CONTENTS]);

/// The transfer `call` shares the program's memory with `read`: an unfinished read, or a call that
/// made a [`SNAPSHOT`]'s memory. Each has a range of addresses.
pub const DEPENDS: Kind = Kind::note(
    0x105,
    "opencl.depends",
    &[
        CALL,
        address("start"),
        address("end"),
        Field::word("read", Format::Unsigned),
        address("read_start"),
        address("read_end"),
    ],
);

/// The program changed the source of an upload that was still waiting for a user event.
pub const REFILL: Kind = Kind::note(0x106, "opencl.refill", &[CALL, CONTENTS]);

/// Memory that both the program and the device can reach, which `call` created or mapped.
pub const SNAPSHOT: Kind = Kind::note(
    0x107,
    "opencl.snapshot",
    &[CALL, Field::word("writer", Format::Enum("opencl.writer")), CONTENTS],
);

/// Who made the changes that a [`SNAPSHOT`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Host,
    /// Commands that reach the memory were unfinished.
    Either,
    Device,
    /// The driver, by bringing the program's copy up to date. It is no new result.
    Driver,
}

impl Writer {
    pub const ALL: [Writer; 4] = [Writer::Host, Writer::Either, Writer::Device, Writer::Driver];
}

/// Memory object `index` of a call, before and after something outside OpenCL changed it: a native
/// kernel, or GL before an acquire. For a release to GL, `after` is what GL got.
pub const EFFECT: Kind = Kind::note(
    0x108,
    "opencl.effect",
    &[CALL, Field::word("index", Format::Unsigned), Field::bytes("before"), Field::bytes("after")],
);

/// A command that reaches memory with a [`SNAPSHOT`] is complete.
pub const COMPLETE: Kind = Kind::note(0x109, "opencl.complete", &[CALL]);

/// The window of a `record --launches` opens or closes in this process. Outside it, no memory is stored.
pub const WINDOW: Kind = Kind::note(0x10a, "opencl.window", &[Field::word("open", Format::Bool)]);

/// All that a memory object or an SVM allocation holds as that window opens, or else as it closes.
pub const STATE: Kind = Kind::note(
    0x10b,
    "opencl.state",
    &[address("object"), Field::word("opens", Format::Bool), CONTENTS],
);

/// When the command of `call` was queued, started and ended, in nanoseconds of the device's clock.
pub const TIMES: Kind = Kind::note(
    0x10c,
    "opencl.times",
    &[
        CALL,
        Field::word("queued", Format::Unsigned),
        Field::word("start", Format::Unsigned),
        Field::word("end", Format::Unsigned),
    ],
);

/// Comes before a [`SNAPSHOT`] of the map that `call` made, if the tape does not have all that was there.
/// The program changed the words in which the snapshot differs from `before`. `words` has a byte for each 16
/// bytes, with a bit for each word that it left alone, and that is zero in both.
pub const WITHHELD: Kind =
    Kind::note(0x118, "opencl.withheld", &[CALL, Field::bytes("before"), Field::bytes("words")]);

/// The ranges of bytes that the `words` of a [`WITHHELD`] name.
#[cfg(feature = "host")]
pub fn withheld_ranges(words: &[u8]) -> gputape_tape::Ranges {
    let mut runs: Vec<core::ops::Range<u64>> = Vec::new();
    for (grain, bits) in (0..).step_by(16).zip(words).filter(|it| *it.1 != 0) {
        for start in (0..4).filter(|word| bits >> word & 1 != 0).map(|word| grain + 4 * word) {
            match runs.last_mut() {
                Some(run) if run.end == start => run.end += 4,
                _ => runs.push(start..start + 4),
            }
        }
    }
    runs.into_iter().collect()
}

pub const NOTES: [Kind; 14] = [
    CALLBACK,
    COMPLETE,
    DESCRIPTION,
    HEADER,
    INCLUDES,
    RESULT,
    DEPENDS,
    REFILL,
    SNAPSHOT,
    EFFECT,
    WINDOW,
    STATE,
    TIMES,
    WITHHELD,
];

pub const IMAGE_FORMAT: &str = "cl_image_format";
pub const IMAGE_DESC: &str = "cl_image_desc";
pub const BUFFER_REGION: &str = "cl_buffer_region";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ImageFormat {
    pub order: u32,
    pub data_type: u32,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ImageDesc {
    pub image_type: u32,
    pub padding: u32,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub array_size: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
    pub mip_levels: u32,
    pub samples: u32,
    pub parent: u64,
}

const fn size(name: &'static str) -> Field<'static> {
    Field::array(name, 8, Format::Unsigned)
}

const LAYOUTS: [Layout; 3] = [
    Layout {
        name: IMAGE_FORMAT,
        members: &[
            (0, Field::array("image_channel_order", 4, Format::Enum("cl_channel_order"))),
            (4, Field::array("image_channel_data_type", 4, Format::Enum("cl_channel_type"))),
        ],
    },
    Layout {
        name: IMAGE_DESC,
        members: &[
            (0, Field::array("image_type", 4, Format::Enum("cl_mem_object_type"))),
            (8, size("image_width")),
            (16, size("image_height")),
            (24, size("image_depth")),
            (32, size("image_array_size")),
            (40, size("image_row_pitch")),
            (48, size("image_slice_pitch")),
            (56, Field::array("num_mip_levels", 4, Format::Unsigned)),
            (60, Field::array("num_samples", 4, Format::Unsigned)),
            (64, Field::array("mem_object", 8, Format::Handle(Class::Mem.name()))),
        ],
    },
    Layout { name: BUFFER_REGION, members: &[(0, size("origin")), (8, size("size"))] },
];

pub const ERROR: Format = Format::Enum("cl_error");
pub const INFO: Format = Format::Enum("cl_info");

/// The fields of a function's entry: one for each parameter.
#[cfg(not(freestanding))]
pub fn entry_fields(signature: &Signature) -> impl Iterator<Item = Field<'static>> {
    signature.params.iter().map(|param| {
        let word = |format| Field::word(param.name, format);
        let array = |size, format| Field::array(param.name, size, format);
        match param.role {
            Role::U32 | Role::U64 | Role::Size => word(Format::Unsigned),
            Role::I32 => word(Format::Signed),
            Role::Bool | Role::Blocking => word(Format::Bool),
            Role::Enum(set) => word(Format::Enum(set)),
            Role::Flags(set) => word(Format::Flags(set)),
            Role::Info => word(INFO),
            Role::Object(class) => word(Format::Handle(class.name())),
            Role::Target => word(Format::Handle(Class::Mem.name())),
            Role::Svm | Role::SvmTarget => word(Format::Handle(Class::Allocation.name())),
            Role::Objects(class, _) => array(8, Format::Handle(class.name())),
            Role::Waits => array(8, Format::Handle(Class::Event.name())),
            Role::SvmList(_) => array(8, Format::Handle(Class::Allocation.name())),
            Role::Sizes(_) | Role::Triple => array(8, Format::Unsigned),
            Role::SyncPoints(_) => array(4, Format::Unsigned),
            Role::Properties | Role::Partition => array(8, Format::Hex),
            Role::Struct(name, size) => array(size.into(), Format::Struct(name)),
            Role::Strings(..) if param.name == "binaries" => Field::bytes(param.name),
            Role::Text | Role::Strings(..) => Field::text(param.name),
            Role::Bytes(_) | Role::Blob(_) | Role::FillColor | Role::Updates(..) => {
                Field::bytes(param.name)
            }
            _ => word(Format::Hex),
        }
    })
}

/// The fields of a function's exit: its result, its outputs, then its [extras](super::Op::extras).
#[cfg(not(freestanding))]
pub fn exit_fields(signature: &Signature) -> impl Iterator<Item = Field<'static>> {
    let result = match signature.returns {
        Returns::Status => ERROR,
        Returns::New(class) => Format::Handle(class.name()),
        Returns::Address | Returns::Nothing => Format::Hex,
    };
    let outputs = signature.params.iter().filter(|param| param.role.is_output()).map(|param| {
        match param.role {
            Role::Errcode => Field::word(param.name, ERROR),
            Role::NewEvent => Field::word(param.name, Format::Handle(Class::Event.name())),
            Role::Answer(_) => Field::bytes(param.name),
            Role::OutObjects(class, _) => Field::array(param.name, 8, Format::Handle(class.name())),
            Role::OutFormats(_) => Field::array(param.name, 8, Format::Struct(IMAGE_FORMAT)),
            Role::OutStatuses(_) => Field::array(param.name, 4, ERROR),
            Role::OutSizes(_) => size(param.name),
            _ => Field::word(param.name, Format::Unsigned),
        }
    });
    let extras = signature.op.extras().iter().map(|name| Field::bytes(name));
    [Field::word("result", result)].into_iter().chain(outputs).chain(extras)
}

/// The whole schema, as text.
#[cfg(not(freestanding))]
pub fn text() -> String {
    let mut text = String::new();
    let mut add = |item: &dyn core::fmt::Display| text.push_str(&item.to_string());
    for signature in &TABLE {
        let (entry, exit): (Vec<_>, Vec<_>) =
            (entry_fields(signature).collect(), exit_fields(signature).collect());
        add(&Kind::call(kind(signature.id), signature.name, &entry, &exit));
    }
    NOTES.iter().for_each(|note| add(note));
    LAYOUTS.iter().for_each(|layout| add(layout));
    names::SETS.iter().for_each(|set| add(set));
    let infos: Vec<_> =
        info::ALL.iter().map(|&(value, name, _)| (i64::from(value), name)).collect();
    add(&Names { name: "cl_info", values: &infos });
    add(&Names {
        name: "opencl.writer",
        values: &[(0, "host"), (1, "either"), (2, "device"), (3, "driver")],
    });
    text
}
