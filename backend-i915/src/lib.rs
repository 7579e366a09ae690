//! Intel's i915 kernel driver. Internal: it may change at any time.
//!
//! gputape finds this driver's devices, and does not record its ioctls. A program that reaches an
//! Intel GPU through OpenCL is recorded at that level.

#![cfg_attr(not(feature = "host"), no_std)]

/// The driver's render nodes on this machine.
#[cfg(feature = "host")]
pub fn devices() -> Vec<std::path::PathBuf> {
    let is_ours = |node: &std::fs::DirEntry| {
        let driver = node.path().join("device/driver").read_link();
        node.file_name().as_encoded_bytes().starts_with(b"renderD")
            && driver.is_ok_and(|driver| driver.ends_with("i915"))
    };
    let nodes = std::fs::read_dir("/sys/class/drm").into_iter().flatten().flatten().filter(is_ours);
    let mut devices: Vec<_> =
        nodes.map(|node| std::path::Path::new("/dev/dri").join(node.file_name())).collect();
    devices.sort();
    devices
}
