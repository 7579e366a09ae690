//! A folder that stands in for `/dev/dri` and for the device's part of `/sys`.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::kernel::settings;
use crate::sys;

const SLOT: &str = "0000:00:02.0";
const NODES: [(&str, u32); 2] = [("card0", 0), ("renderD128", 128)];

const REDIRECTED: [&str; 7] = [
    "/dev/dri",
    "/sys/bus/pci/devices/0000:00:02.0",
    "/sys/class/drm",
    "/sys/dev/char/226:",
    "/sys/devices/pci0000:00/0000:00:02.0",
    "/sys/kernel/debug",
    "/sys/module/i915",
];

/// The minor number of the device node at this path.
pub fn minor(path: &CStr) -> Option<u32> {
    match path.to_bytes().strip_prefix(b"/dev/dri/")? {
        b"card0" | b"by-path/pci-0000:00:02.0-card" => Some(0),
        b"renderD128" | b"by-path/pci-0000:00:02.0-render" => Some(128),
        _ => None,
    }
}

/// Where the path leads instead, if it is one of the device's.
pub fn redirect(path: &CStr) -> Option<CString> {
    REDIRECTED.iter().find(|prefix| path.to_bytes().starts_with(prefix.as_bytes()))?;
    // SAFETY: `geteuid` cannot fail.
    let (user, device) = (unsafe { libc::geteuid() }, settings());
    let name = format!("gputape-sim-{}-{:04x}-{user}", device.driver, device.pci_id);
    let root = std::env::temp_dir().join(name);
    if !root.exists() {
        // It is made aside, so that a process which runs at the same time finds all of it or none.
        let draft = PathBuf::from(format!("{}.{}.{}", root.display(), sys::pid(), sys::now()));
        if let Err(error) = build(&draft) {
            eprintln!("sim-i915: cannot write {}: {error}", draft.display());
        } else if fs::rename(&draft, &root).is_err() {
            let _ = fs::remove_dir_all(&draft);
        }
    }
    CString::new([&root.into_os_string().into_vec(), path.to_bytes()].concat()).ok()
}

fn build(root: &Path) -> io::Result<()> {
    let place = |path: &str| {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(root)).map(|()| path)
    };
    let file = |path: &str, text: &str| fs::write(place(path)?, format!("{text}\n"));
    let link = |path: &str, target: &str| symlink(target, place(path)?);
    let (id, driver) = (settings().pci_id, &settings().driver);
    let device = format!("devices/pci0000:00/{SLOT}");

    for (name, minor) in NODES {
        let (node, kind) =
            (format!("{device}/drm/{name}"), if minor == 0 { "card" } else { "render" });
        file(&format!("dev/dri/{name}"), "")?;
        link(&format!("dev/dri/by-path/pci-{SLOT}-{kind}"), &format!("../{name}"))?;
        link(&format!("sys/dev/char/226:{minor}"), &format!("../../{node}"))?;
        link(&format!("sys/class/drm/{name}"), &format!("../../{node}"))?;
        link(&format!("sys/{node}/device"), &format!("../../../{SLOT}"))?;
        file(&format!("sys/{node}/dev"), &format!("226:{minor}"))?;
        let event = format!("MAJOR=226\nMINOR={minor}\nDEVNAME=dri/{name}");
        file(&format!("sys/{node}/uevent"), &event)?;
    }
    for (name, text) in [
        ("uevent", &*format!("DRIVER={driver}\nPCI_ID=8086:{id:04X}\nPCI_SLOT_NAME={SLOT}")),
        ("vendor", "0x8086"),
        ("device", &format!("{id:#06x}")),
        ("revision", "0x06"),
        ("subsystem_vendor", "0x8086"),
        ("subsystem_device", "0x0000"),
        ("drm/card0/gt_min_freq_mhz", "350"),
        ("drm/card0/gt_max_freq_mhz", "1150"),
    ] {
        file(&format!("sys/{device}/{name}"), text)?;
    }
    link(&format!("sys/{device}/subsystem"), "../../../bus/pci")?;
    link(&format!("sys/{device}/driver"), &format!("../../../bus/pci/drivers/{driver}"))?;
    link(&format!("sys/bus/pci/devices/{SLOT}"), &format!("../../../{device}"))?;
    file("sys/module/i915/initstate", "live")?;
    file("sys/kernel/debug/dri/0/name", &format!("{driver} dev={SLOT}"))?;
    file("sys/kernel/debug/dri/0/i915_gem_drop_caches", "")
}
