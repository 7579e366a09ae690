//! The kinds of record that every kernel driver's tape has. Their ids never change.
//!
//! The first field of each kind here and in a backend, but for [`OPEN`] and [`FILE`], is the
//! [`FileId`](crate::FileId) that the record is about. That sends it to the right replay.

use alloc::string::{String, ToString};

use gputape_core::schema::{Field, Format, Kind, Names};

/// A field that is shown in decimal.
pub const fn number(name: &'static str) -> Field<'static> {
    Field::word(name, Format::Unsigned)
}

/// A field that is shown in hexadecimal.
pub const fn hex(name: &'static str) -> Field<'static> {
    Field::word(name, Format::Hex)
}

pub const FILE_ID: Field = number("file");
pub const FD: Field = Field::word("fd", Format::Signed);
pub const REQUEST: Field = hex("request");
/// What the call returned, or its `errno` negated.
pub const RESULT: Field = Field::word("result", Format::Enum("errno"));
const OBJECT_ID: Field = number("object");

/// The index of an ioctl's `arg`, in its entry and in its exit. A backend's own fields follow.
pub const ENTRY_ARG: usize = 3;
pub const EXIT_ARG: usize = 1;

/// Declares an ioctl's kind: its id, its name, the [`Format`] of its argument, and the fields that
/// the backend passes to [`enter`](crate::capture::Ioctl::enter) and to
/// [`exit`](crate::capture::Ioctl::exit).
#[macro_export]
macro_rules! ioctl_kind {
    ($id:expr, $name:expr, $format:expr, [$($entry:expr),* $(,)?], [$($exit:expr),* $(,)?]) => {{
        use ::gputape_core::schema::{Field, Kind};
        use $crate::kinds::{FD, FILE_ID, REQUEST, RESULT};
        const ENTRY: &[Field] = &[FILE_ID, FD, REQUEST, Field::array("arg", 1, $format), $($entry),*];
        const EXIT: &[Field] = &[RESULT, Field::array("arg", 1, $format), $($exit),*];
        if cfg!(freestanding) {
            let entry = const { &$crate::kinds::unnamed::<{ ENTRY.len() }>(ENTRY) };
            Kind::call($id, "", entry, const { &$crate::kinds::unnamed::<{ EXIT.len() }>(EXIT) })
        } else {
            Kind::call($id, $name, ENTRY, EXIT)
        }
    }};
}

/// The injected library needs only to tell words from data, and most ioctls can then share a list.
pub const fn unnamed<const N: usize>(fields: &[Field]) -> [Field<'static>; N] {
    let (mut unnamed, mut index) = ([hex(""); N], 0);
    while index < N {
        if fields[index].element.is_some() {
            unnamed[index] = Field::bytes("");
        }
        index += 1;
    }
    unnamed
}

/// Any of the `open` family, on a device's path. It is written once the call has returned.
pub const OPEN: Kind =
    Kind::call(0x800, "open", &[Field::text("path"), hex("flags")], &[RESULT, FILE_ID]);
pub const CLOSE: Kind = Kind::call(0x801, "close", &[FILE_ID, FD], &[RESULT]);
pub const DUP: Kind = Kind::call(0x802, "dup", &[FILE_ID, FD], &[RESULT]);
pub const DUP2: Kind = Kind::call(0x803, "dup2", &[FILE_ID, FD, number("to")], &[RESULT]);
pub const DUP3: Kind = Kind::call(0x804, "dup3", &[FILE_ID, FD, number("to")], &[RESULT]);
/// Only with `F_DUPFD` or `F_DUPFD_CLOEXEC`.
pub const FCNTL: Kind = Kind::call(0x805, "fcntl", &[FILE_ID, FD, number("lowest")], &[RESULT]);
pub const MMAP: Kind = Kind::call(
    0x806,
    "mmap",
    &[
        FILE_ID,
        FD,
        hex("address"),
        number("length"),
        number("prot"),
        hex("flags"),
        number("offset"),
    ],
    &[RESULT],
);
pub const MUNMAP: Kind =
    Kind::call(0x807, "munmap", &[FILE_ID, hex("address"), number("length")], &[RESULT]);

/// A file that is followed from here on. A fence or a dma-buf has the device's file as `parent`.
pub const FILE: Kind = Kind::note(
    0x810,
    "gpu.file",
    &[number("parent"), FD, Field::text("driver"), Field::text("path")],
);
/// No descriptor of the file is left, in any process.
pub const CLOSED: Kind = Kind::note(0x811, "gpu.closed", &[FILE_ID]);
/// New GPU memory. `handle` is the driver's name for it. `flags` has [`FOREIGN`] and [`READ_ONLY`].
pub const OBJECT: Kind =
    Kind::note(0x812, "gpu.object", &[FILE_ID, number("handle"), number("size"), hex("flags")]);
pub const FREED: Kind = Kind::note(0x813, "gpu.freed", &[FILE_ID, OBJECT_ID]);
/// The parts of an object whose changes are seen from here on: the start and end of each.
pub const WATCHED: Kind = Kind::note(
    0x814,
    "gpu.watched",
    &[FILE_ID, OBJECT_ID, Field::array("ranges", 8, Format::Unsigned)],
);
/// What part of an object holds now. Those of its bytes that changed were written [`By`](crate::By).
pub const MEMORY: Kind = Kind::note(
    0x815,
    "gpu.memory",
    &[
        FILE_ID,
        OBJECT_ID,
        number("offset"),
        Field::word("by", Format::Enum("gpu.by")),
        Field::bytes("data"),
    ],
);
/// The call with this ticket has given the GPU work.
pub const SUBMITTED: Kind = Kind::note(0x816, "gpu.submitted", &[FILE_ID, number("call")]);
/// That work has finished.
pub const DONE: Kind = Kind::note(0x817, "gpu.done", &[FILE_ID, number("call")]);
/// Ends a run of results. The watched parts of `objects`, or of all if it is null, have no others.
pub const SCANNED: Kind =
    Kind::note(0x818, "gpu.scanned", &[FILE_ID, Field::array("objects", 8, Format::Unsigned)]);
/// The process has turned to OpenCL, and the file's later calls are left out.
pub const LEFT: Kind = Kind::note(0x819, "gpu.left", &[FILE_ID]);

/// The object came with contents, as imported memory does. Any other starts as zeros.
pub const FOREIGN: u64 = 1;
/// Neither the GPU nor the kernel writes the object.
pub const READ_ONLY: u64 = 2;

const KINDS: [Kind; 18] = [
    OPEN, CLOSE, DUP, DUP2, DUP3, FCNTL, MMAP, MUNMAP, FILE, CLOSED, OBJECT, FREED, WATCHED,
    MEMORY, SUBMITTED, DONE, SCANNED, LEFT,
];

macro_rules! errnos {
    ($($name:ident)*) => { &[$((-(libc::$name as i64), stringify!($name))),*] };
}

/// The name of each negated `errno` that a GPU driver gives.
pub const ERRNO: Names = Names {
    name: "errno",
    values: errnos!(
        EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF EAGAIN ENOMEM EACCES EFAULT EBUSY
        EEXIST EXDEV ENODEV EINVAL ENFILE EMFILE ENOTTY EFBIG ENOSPC EROFS ERANGE EDEADLK ENOSYS
        ENODATA ETIME EPROTO EOVERFLOW EOPNOTSUPP ETIMEDOUT ECANCELED
    ),
};

const BY: Names = Names { name: "gpu.by", values: &[(0, "cpu"), (1, "gpu"), (2, "either")] };

/// Whether `kind` is one of those above.
pub fn is_shared(kind: u16) -> bool {
    (OPEN.id..=LEFT.id).contains(&kind)
}

pub fn schema() -> String {
    KINDS.iter().map(Kind::to_string).chain([ERRNO, BY].iter().map(Names::to_string)).collect()
}
