//! The driver's interface, as `include/uapi/linux/msm_kgsl.h` gives it.

mod constants;
mod layout;
mod requests;
mod structs;

pub use constants::*;
pub use layout::{Abi, LONGEST, Shape, Struct};
pub use requests::{Ioctl, Request};
pub use structs::*;

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn a_32_bit_struct_widens_and_narrows() {
        let narrow = [7u32, 0x10, 0xb000_0000, 2, 0xc000_0000, 1, 99, 0, 0, 0, 0];
        let wide = SubmitCommands::SHAPE.convert(narrow.as_bytes(), Abi::Bits32, Abi::Bits64);
        let command = SubmitCommands::from_prefix(&wide);
        assert_eq!((command.cmdlist, command.numcmds), (0xb000_0000, 2));
        assert_eq!((command.synclist, command.numsyncs, command.timestamp), (0xc000_0000, 1, 99));
        let back = SubmitCommands::SHAPE.convert(&wide, Abi::Bits64, Abi::Bits32);
        assert_eq!(&back[..44], narrow.as_bytes());
    }

    #[test]
    fn a_request_is_known_by_its_number_alone() {
        assert_eq!(Request(0xc040_094a).ioctl(), Some(Ioctl::GPU_COMMAND));
        assert_eq!(Request(0x4080_094a).ioctl(), Some(Ioctl::GPU_COMMAND));
        assert_eq!(Request(0xc040_644a).ioctl(), None);
    }
}
