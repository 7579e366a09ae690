//! Declares a kernel struct once, for its Rust type, its place in a schema and its asserted sizes.

use gputape_core::schema::Layout;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A struct of the driver's, in its 64-bit layout.
pub trait Struct: FromBytes + IntoBytes + Immutable + Copy + Default {
    const SHAPE: Shape;
}

/// The word size of a program.
#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    Bits32,
    Bits64,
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

        const _: () = assert!(size_of::<$name>() == $wide);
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
