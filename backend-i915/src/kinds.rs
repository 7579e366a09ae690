//! The kinds of record that are not one known ioctl's. Ids 0x2000 to 0x2fff are this backend's.

use alloc::string::{String, ToString};

use gputape_core::schema::{Field, Format, Kind};
use gputape_ioctl::ioctl_kind;
use gputape_ioctl::kinds::FILE_ID;

use crate::uapi::{Id, LAYOUTS, NAMES};

pub const IDS: core::ops::Range<u16> = 0x2000..0x3000;

/// Any other ioctl of an i915 descriptor, such as those that set a display mode.
pub const OTHER: Kind = ioctl_kind!(0x2200, "DRM_IOCTL", Format::Bytes, [], []);

/// Which GPU a file is of.
pub const DEVICE: Kind =
    Kind::note(0x2201, "i915.device", &[FILE_ID, Field::word("pci_id", Format::Hex)]);

/// A handle now stands for an object that is on the tape already.
pub const ALIAS: Kind = Kind::note(
    0x2202,
    "i915.alias",
    &[FILE_ID, Field::word("handle", Format::Unsigned), Field::word("object", Format::Unsigned)],
);

/// From here on, the file's work can reach the GPU, or use memory, in a way that no ioctl shows.
pub const DIRECT: Kind = Kind::note(0x2203, "i915.direct", &[FILE_ID]);

pub fn schema() -> String {
    let kinds = Id::ALL.iter().map(|id| id.kind()).chain([&OTHER, &DEVICE, &ALIAS, &DIRECT]);
    (kinds.map(ToString::to_string))
        .chain(NAMES.iter().map(ToString::to_string))
        .chain(LAYOUTS.iter().map(ToString::to_string))
        .collect()
}
