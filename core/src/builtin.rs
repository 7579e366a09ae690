//! The kinds of record that mean the same on every tape. A reader knows them without a schema.
//!
//! ```
//! # use gputape_core::record::{Phase, Records, Stamp, Words};
//! # let mut memory = [0u64; 64];
//! # let (mut producer, mut consumer) = gputape_core::ring::split(&mut memory).unwrap();
//! // Process 1 of the recording has pid 700, and its thread 701 writes this lane.
//! let thread = gputape_core::builtin::THREAD.id;
//! producer.push(thread, Phase::Note, Stamp::default(), &Words([1, 700, 701])).unwrap();
//! ```

use crate::schema::{Field, Format, Kind};

/// The id of the filler at the end of a ring. It has no stamp and no fields.
pub const PADDING: u16 = 0;

const fn number(name: &'static str) -> Field<'static> {
    Field::word(name, Format::Unsigned)
}

/// A block of [contents](crate::content) on its way through a lane. It has no place in the order.
pub const BLOCK: Kind = Kind::note(1, "block", &[Field::bytes("hash"), Field::bytes("bytes")]);

/// Says which thread wrote the records that follow it in a lane. `process` is unique in the
/// recording, which `pid` is not.
pub const THREAD: Kind =
    Kind::note(2, "thread", &[number("process"), number("pid"), number("tid")]);

/// Describes the lane's process. `forked_from` is the process whose objects it inherited, or 0.
/// `forked_at` is the next ticket at that moment. Each word of `command` ends with a zero byte.
pub const PROCESS: Kind =
    Kind::note(3, "process", &[number("forked_from"), Field::text("command"), number("forked_at")]);

/// Ties the ticks in its stamp to a monotonic clock. Two of these give the tick rate.
/// If the last one on a tape has a ticket, every lane is whole below that ticket.
pub const CLOCK: Kind = Kind::note(4, "clock", &[number("nanoseconds")]);

/// Describes the recording. `options` holds [`CALLS_ONLY`] and the other option bits. `parts`
/// names the folder beside the tape that holds the rest of it until it is finished.
pub const RECORDING: Kind = Kind::note(
    5,
    "recording",
    &[
        number("unix_time"),
        Field::word("options", Format::Hex),
        Field::text("recorder"),
        Field::text("command"),
        Field::text("parts"),
    ],
);

/// How the recorded command ended: with `code`, or by `signal` if that is not 0.
pub const ENDED: Kind = Kind::note(6, "ended", &[number("code"), number("signal")]);

/// Recording stopped early because of `errno`. Records from its ticket on may be missing.
pub const CUT: Kind = Kind::note(7, "cut", &[number("errno")]);

/// The thread waited this long for room in its lane.
pub const STALL: Kind = Kind::note(8, "stall", &[number("nanoseconds")]);

/// Names something that the program could do without its being recorded.
pub const UNRECORDED: Kind = Kind::note(9, "unrecorded", &[Field::text("what")]);

/// Names something that was recorded, and that no replay can reproduce.
pub const UNREPLAYABLE: Kind = Kind::note(10, "unreplayable", &[Field::text("what")]);

/// Every kind above.
pub const KINDS: &[Kind] =
    &[BLOCK, THREAD, PROCESS, CLOCK, RECORDING, ENDED, CUT, STALL, UNRECORDED, UNREPLAYABLE];

/// An option of a [`RECORDING`]: no memory contents were stored.
pub const CALLS_ONLY: u64 = 1;
/// An option of a [`RECORDING`]: what the program read back was stored, and not only hashed.
pub const KEEP_RESULTS: u64 = 2;
/// An option of a [`RECORDING`]: records were flushed to the disk before each submission.
pub const SYNC: u64 = 4;
/// An option of a [`RECORDING`]: each command's device times were noted.
pub const DEVICE_TIMES: u64 = 8;
/// An option of a [`RECORDING`]: of large GPU objects, only what the program touched was stored.
pub const TRACK_WRITES: u64 = 16;
/// An option of a [`RECORDING`]: OpenCL calls were asked for. With neither this nor [`LEVEL_KERNEL`],
/// a process's ioctls were recorded until it gave OpenCL a command.
pub const LEVEL_OPENCL: u64 = 32;
/// An option of a [`RECORDING`]: a kernel driver's ioctls were asked for.
pub const LEVEL_KERNEL: u64 = 64;
/// Both levels.
pub const LEVEL_ALL: u64 = LEVEL_OPENCL | LEVEL_KERNEL;
/// An option of a [`RECORDING`]: the program's kernel caches were left on.
pub const KEEP_CACHES: u64 = 128;
