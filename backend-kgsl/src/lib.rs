//! Qualcomm's KGSL kernel driver. Internal: it may change at any time.
//!
//! gputape finds this driver's device, and does not record its ioctls. A program that reaches an
//! Adreno through OpenCL is recorded at that level.

#![cfg_attr(not(feature = "host"), no_std)]

#[cfg(feature = "host")]
pub mod gpu;
#[cfg(feature = "host")]
pub mod pm4;
pub mod uapi;

/// The only device that the driver makes.
pub const DEVICE: &str = "/dev/kgsl-3d0";

/// The driver's devices on this machine.
#[cfg(feature = "host")]
pub fn devices() -> Vec<std::path::PathBuf> {
    Some(std::path::PathBuf::from(DEVICE)).into_iter().filter(|device| device.exists()).collect()
}
