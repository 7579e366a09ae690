//! Declares a kernel struct once, for its Rust type, its place in a schema and its 32-bit form.

use gputape_core::schema::Layout;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// No struct of the driver's is longer.
pub const LONGEST: usize = 72;

/// A struct of the driver's, in its 64-bit layout. Tapes hold only that layout.
pub trait Struct: FromBytes + IntoBytes + Immutable + Copy + Default {
    const SHAPE: Shape;

    /// Reads as the driver does: members past the end of `bytes` are zero.
    fn from_prefix(bytes: &[u8]) -> Self {
        let mut value = Self::default();
        value.as_mut_bytes().iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        value
    }
}

/// The word size of a program.
#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    Bits32,
    Bits64,
}

impl Abi {
    pub const NATIVE: Abi = if size_of::<usize>() == 4 { Abi::Bits32 } else { Abi::Bits64 };
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub layout: Layout<'static>,
    /// Each member's size in the 32-bit layout and in the 64-bit one, padding included.
    pub(super) sizes: &'static [[usize; 2]],
}

impl Shape {
    pub const fn size(&self, abi: Abi) -> usize {
        let (mut total, mut index) = (0, 0);
        while index < self.sizes.len() {
            total += self.sizes[index][abi as usize];
            index += 1;
        }
        total
    }

    /// Rewrites a struct in another layout. What `bytes` lacks is zero.
    pub fn convert(&self, bytes: &[u8], from: Abi, to: Abi) -> [u8; LONGEST] {
        let mut out = [0; LONGEST];
        let (mut read, mut written) = (0, 0);
        for sizes in self.sizes {
            let member = bytes.iter().skip(read).take(sizes[from as usize]);
            let room = out.iter_mut().skip(written).take(sizes[to as usize]);
            room.zip(member).for_each(|(to, from)| *to = *from);
            read += sizes[from as usize];
            written += sizes[to as usize];
        }
        out
    }
}

/// The types of members. `Long` is a pointer, `size_t` or `long`, and `Gap` the padding before one.
pub(super) mod wide {
    pub use core::primitive::{i32, i64, u32, u64};
    pub type Long = u64;
    pub type Gap = u32;
}

pub(super) mod narrow {
    pub use core::primitive::{i32, i64, u32, u64};
    pub type Long = u32;
    pub type Gap = ();
}

/// `Name c_name (64-bit size, 32-bit size) { member: type = format, … }`. Padding has no format.
/// The sizes are the header's, and are asserted.
macro_rules! structs {
    ($($name:ident $c_name:ident ($wide:literal, $narrow:literal) {
        $($member:ident: $type:ident $(= $format:expr)?),* $(,)?
    })*) => {$(
        #[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub struct $name {
            $(pub $member: wide::$type),*
        }

        impl Struct for $name {
            const SHAPE: Shape = Shape {
                layout: Layout {
                    name: stringify!($c_name),
                    members: &[$($((
                        core::mem::offset_of!($name, $member) as u32,
                        Field::array(
                            unraw(stringify!($member)),
                            size_of::<wide::$type>() as u32,
                            $format,
                        ),
                    ),)?)*],
                },
                sizes: &[$([size_of::<narrow::$type>(), size_of::<wide::$type>()]),*],
            };
        }

        const _: () = assert!(size_of::<$name>() == $wide && $wide <= LONGEST);
        const _: () = assert!($name::SHAPE.size(Abi::Bits32) == $narrow);
    )*

        pub const SHAPES: &[Shape] = &[$($name::SHAPE),*];
    };
}
pub(super) use structs;

/// `r#type` is `type` in C.
pub(super) const fn unraw(name: &str) -> &str {
    match name.as_bytes() {
        [b'r', b'#', ..] => name.split_at(2).1,
        _ => name,
    }
}
