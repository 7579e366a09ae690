//! The ioctls, and the kind of record that each one has.

use gputape_core::schema::{Field, Format, Kind};
use gputape_ioctl::{Request, ioctl_kind};

use super::structs::*;

pub const FAMILY: u8 = b'd';

const FIRST_ID: u16 = 0x2000;
/// Added to the id of the later of two ioctls that share a number.
const VARIANT: u16 = 0x100;

const W: u32 = Request::IN;
const R: u32 = Request::OUT;
const RW: u32 = R | W;

const fn list<T: Struct>(name: &'static str) -> Field<'static> {
    Field::array(name, size_of::<T>() as u32, T::FORMAT)
}

const HANDLES: Field = Field::array("handles", 4, Format::Unsigned);
const POINTS: Field = Field::array("points", 8, Format::Unsigned);
/// The file that a descriptor in the argument stands for, or 0 if it is not followed.
const SHARED: Field = Field::word("shared_file", Format::Unsigned);
/// What each context parameter points to, in order. An engine map is followed by its extensions.
const VALUES: Field = Field::bytes("values");

const OBJECTS: Field = list::<ExecObject>("objects");
/// Those of all objects, in order.
const RELOCATIONS: Field = list::<Relocation>("relocations");
/// From the fence array, or else from the timeline extensions, which also give `points`.
const FENCES: Field = list::<ExecFence>("fences");
const IN_FENCE: Field = Field::word("in_fence", Format::Unsigned);
/// Where the kernel put each object. It is null if all were softpinned.
const ADDRESSES: Field = Field::array("addresses", 8, Format::Hex);
const OUT_FENCE: Field = Field::word("out_fence", Format::Unsigned);

/// Each line has a number, a name, a direction, an argument, and the entry's and exit's own fields.
macro_rules! ioctls {
    ($($number:literal $(+ $variant:ident)? $name:ident $direction:ident $type:ident
        $([$($entry:expr),*] [$($exit:expr),*])?;)*) => {
        /// An ioctl, by its C name after `DRM_IOCTL_`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(non_camel_case_types, reason = "these are the kernel's names")]
        pub enum Id { $($name),* }

        impl Id {
            pub const ALL: &[Id] = &[$(Id::$name),*];

            /// The request as this version makes it. A program's may have another size.
            pub const fn request(self) -> Request {
                match self { $(Id::$name => Request::new($direction, FAMILY, $number, size_of::<$type>())),* }
            }

            pub const fn kind(self) -> &'static Kind<'static> {
                match self { $(Id::$name => const { &ioctl_kind!(
                    FIRST_ID + $number $(+ $variant)?,
                    concat!("DRM_IOCTL_", stringify!($name)),
                    $type::FORMAT,
                    [$($($entry),*)?],
                    [$($($exit),*)?]
                ) }),* }
            }

            /// The ioctl whose kind has this id.
            pub fn of_kind(id: u16) -> Option<Id> {
                const BY_ID: [Option<Id>; 2 * VARIANT as usize] = {
                    let mut table = [None; 2 * VARIANT as usize];
                    $(table[($number $(+ $variant)?) as usize] = Some(Id::$name);)*
                    table
                };
                *BY_ID.get(usize::from(id.checked_sub(FIRST_ID)?))?
            }
        }
    };
}

ioctls! {
    0x00 VERSION RW Version [] [Field::text("name")];
    0x09 GEM_CLOSE W Close;
    0x0a GEM_FLINK RW Flink;
    0x0b GEM_OPEN RW Open;
    0x0c GET_CAP RW GetCap;
    0x2d PRIME_HANDLE_TO_FD RW Prime;
    0x2e PRIME_FD_TO_HANDLE RW Prime;
    0x46 I915_GETPARAM RW GetParam [] [Field::array("value", 4, Format::Signed)];
    0x57 I915_GEM_BUSY RW Busy;
    0x5b I915_GEM_CREATE RW Create;
    0x5c I915_GEM_PREAD W Transfer;
    0x5d I915_GEM_PWRITE W Transfer;
    0x5e I915_GEM_MMAP RW Mmap;
    0x5f I915_GEM_SET_DOMAIN W SetDomain;
    0x60 I915_GEM_SW_FINISH W SwFinish;
    0x61 I915_GEM_SET_TILING RW SetTiling;
    0x62 I915_GEM_GET_TILING RW GetTiling;
    0x63 I915_GEM_GET_APERTURE R Aperture;
    0x64 I915_GEM_MMAP_GTT RW MmapGtt;
    0x64 + VARIANT I915_GEM_MMAP_OFFSET RW MmapOffset;
    0x66 I915_GEM_MADVISE RW Madvise;
    0x69 I915_GEM_EXECBUFFER2 W Execbuffer [OBJECTS, RELOCATIONS, FENCES, POINTS, IN_FENCE] [ADDRESSES, OUT_FENCE];
    0x69 + VARIANT I915_GEM_EXECBUFFER2_WR RW Execbuffer [OBJECTS, RELOCATIONS, FENCES, POINTS, IN_FENCE] [ADDRESSES, OUT_FENCE];
    0x6c I915_GEM_WAIT RW Wait;
    0x6d I915_GEM_CONTEXT_CREATE RW ContextCreate;
    0x6d + VARIANT I915_GEM_CONTEXT_CREATE_EXT RW ContextCreateExt [list::<ContextParam>("params"), VALUES] [];
    0x6e I915_GEM_CONTEXT_DESTROY W ContextDestroy;
    0x6f I915_GEM_SET_CACHING W Caching;
    0x70 I915_GEM_GET_CACHING RW Caching;
    0x71 I915_REG_READ RW RegRead;
    0x72 I915_GET_RESET_STATS RW ResetStats;
    0x73 I915_GEM_USERPTR RW Userptr;
    0x74 I915_GEM_CONTEXT_GETPARAM RW ContextParam;
    0x75 I915_GEM_CONTEXT_SETPARAM RW ContextParam [VALUES] [];
    0x79 I915_QUERY RW Query [] [list::<QueryItem>("items")];
    0x7a I915_GEM_VM_CREATE RW VmControl;
    0x7b I915_GEM_VM_DESTROY W VmControl;
    0x7c I915_GEM_CREATE_EXT RW CreateExt [list::<Region>("regions")] [];
    0xad MODE_GETFB RW Framebuffer;
    0xae MODE_ADDFB RW Framebuffer;
    0xb2 MODE_CREATE_DUMB RW CreateDumb;
    0xb4 MODE_DESTROY_DUMB RW DestroyDumb;
    0xbf SYNCOBJ_CREATE RW SyncobjCreate;
    0xc0 SYNCOBJ_DESTROY RW SyncobjDestroy;
    0xc1 SYNCOBJ_HANDLE_TO_FD RW SyncobjHandle [] [SHARED];
    0xc2 SYNCOBJ_FD_TO_HANDLE RW SyncobjHandle [SHARED] [];
    0xc3 SYNCOBJ_WAIT RW SyncobjWait [HANDLES] [];
    0xc4 SYNCOBJ_RESET RW SyncobjArray [HANDLES] [];
    0xc5 SYNCOBJ_SIGNAL RW SyncobjArray [HANDLES] [];
    0xca SYNCOBJ_TIMELINE_WAIT RW TimelineWait [HANDLES, POINTS] [];
    0xcb SYNCOBJ_QUERY RW TimelineArray [HANDLES] [POINTS];
    0xcc SYNCOBJ_TRANSFER RW SyncobjTransfer;
    0xcd SYNCOBJ_TIMELINE_SIGNAL RW TimelineArray [HANDLES, POINTS] [];
}

impl Id {
    /// As in the kernel, the number decides. Size and direction only tell the later variants apart.
    pub fn of(request: Request) -> Option<Id> {
        let first = Id::of_kind(FIRST_ID + u16::from(request.number()))?;
        let is_longer = request.size() > first.request().size();
        Some(match first {
            Id::I915_GEM_MMAP_GTT if is_longer => Id::I915_GEM_MMAP_OFFSET,
            Id::I915_GEM_CONTEXT_CREATE if is_longer => Id::I915_GEM_CONTEXT_CREATE_EXT,
            Id::I915_GEM_EXECBUFFER2 if request.returns_argument() => Id::I915_GEM_EXECBUFFER2_WR,
            _ => first,
        })
    }

    pub fn is_submission(self) -> bool {
        matches!(self, Id::I915_GEM_EXECBUFFER2 | Id::I915_GEM_EXECBUFFER2_WR)
    }
}
