//! The number that names an ioctl.

/// An ioctl's request. The kernel reads only these 32 bits of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub u32);

impl Request {
    /// The argument goes to the kernel.
    pub const IN: u32 = 1;
    /// The argument comes back from it.
    pub const OUT: u32 = 2;

    pub const fn new(direction: u32, family: u8, number: u8, size: usize) -> Request {
        Request((direction << 30) | ((size as u32) << 16) | ((family as u32) << 8) | number as u32)
    }

    /// The byte that all of one driver's requests share.
    pub const fn family(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub const fn number(self) -> u8 {
        self.0 as u8
    }

    /// The size of the argument, in bytes.
    pub const fn size(self) -> usize {
        (self.0 >> 16) as usize & 0x3fff
    }

    pub const fn returns_argument(self) -> bool {
        (self.0 >> 30) & Self::OUT != 0
    }
}
