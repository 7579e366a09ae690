//! A C struct copied in from the program, with its members found by offset.

use crate::sys::{Program, Result, require};

/// No struct of the driver's is longer.
const LONGEST: usize = 128;

#[derive(Clone)]
pub struct Argument([u8; LONGEST]);

impl Argument {
    pub fn zeroed() -> Self {
        Argument([0; LONGEST])
    }

    /// Copies `len` bytes, and takes the rest as zeros.
    pub fn read(program: &Program, address: u64, len: u64) -> Result<Self> {
        let mut argument = Argument::zeroed();
        program.read(address, &mut argument.0[..LONGEST.min(len as usize)])?;
        Ok(argument)
    }

    /// Copies `count` structs that lie `step` bytes apart.
    pub fn list(program: &Program, at: u64, count: u32, len: u64, step: u64) -> Result<Vec<Self>> {
        require(count == 0 || (at != 0 && len != 0), libc::EINVAL)?;
        let read = |index: u32| Self::read(program, at.wrapping_add(u64::from(index) * step), len);
        (0..count).map(read).collect()
    }

    pub fn bytes(&self, len: usize) -> &[u8] {
        &self.0[..len.min(LONGEST)]
    }

    pub fn u32(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }

    pub fn u64(&self, offset: usize) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }

    pub fn set_u32(&mut self, offset: usize, value: u32) {
        self.0[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn set_u64(&mut self, offset: usize, value: u64) {
        self.0[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
    }
}
