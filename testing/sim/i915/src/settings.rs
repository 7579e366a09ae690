//! The environment variables that choose the device and its faults.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

pub struct Settings {
    pub pci_id: u16,
    pub generation: u8,
    /// The name that `DRM_IOCTL_VERSION` gives.
    pub driver: String,
    pub log: Option<CString>,
    /// Nanoseconds from a submission to its start.
    pub latency: u64,
    pub faults: Faults,
}

#[derive(Default)]
pub struct Faults {
    pub wrong: Submissions,
    pub hang: Submissions,
    pub reset: Submissions,
    pub eintr: bool,
    pub discard: bool,
    /// Added to the lowest address at which the device places objects.
    pub shift: u64,
    pub no_softpin: bool,
    pub paranoid: bool,
    pub no_mmap_offset: bool,
    /// The kernel is one of Intel's own, which take a VM bind.
    pub vm_bind: bool,
}

/// Which submissions a fault strikes. Each open file counts its own, from 0.
#[derive(Clone, Copy, Default)]
pub enum Submissions {
    #[default]
    None,
    One(u64),
    All,
}

impl Submissions {
    pub fn include(self, number: u64) -> bool {
        matches!(self, Self::All) || matches!(self, Self::One(one) if one == number)
    }
}

impl Settings {
    pub fn from_environment() -> Self {
        Self::parse().unwrap_or_else(|problem| {
            eprintln!("sim-i915: {problem}");
            std::process::exit(2)
        })
    }

    fn parse() -> Result<Self, String> {
        let text = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.into());
        let id = text("SIM_I915_ID", "1912");
        let (pci_id, generation) = match u16::from_str_radix(id.trim_start_matches("0x"), 16) {
            Ok(id @ (0x0166 | 0x0412)) => (id, 7),
            Ok(id @ 0x1616) => (id, 8),
            Ok(id @ (0x1912 | 0x5912)) => (id, 9),
            Ok(id @ 0x8a52) => (id, 11),
            Ok(id @ (0x7d55 | 0x9a49)) => (id, 12),
            _ => return Err("SIM_I915_ID is one of 0166 0412 1616 1912 5912 7d55 8a52 9a49".into()),
        };
        let mut faults = Faults::default();
        for fault in text("SIM_I915_FAULT", "").split(',').filter(|fault| !fault.is_empty()) {
            let unknown = || format!("SIM_I915_FAULT has the unknown fault {fault:?}");
            let (name, number) = match fault.split_once('=') {
                Some((name, number)) => (name, Some(number.parse().map_err(|_| unknown())?)),
                None => (fault, None),
            };
            let which = number.map_or(Submissions::All, Submissions::One);
            match name {
                "wrong" => faults.wrong = which,
                "hang" => faults.hang = which,
                "reset" => faults.reset = which,
                "eintr" => faults.eintr = true,
                "discard" => faults.discard = true,
                "shift" => faults.shift = 64 << 20,
                "paranoid" => faults.paranoid = true,
                "no-softpin" => faults.no_softpin = true,
                "no-mmap-offset" => faults.no_mmap_offset = true,
                "vm-bind" => faults.vm_bind = true,
                _ => return Err(unknown()),
            }
        }
        let latency = text("SIM_I915_LATENCY_US", "200").parse::<u32>();
        Ok(Self {
            pci_id,
            generation,
            driver: text("SIM_I915_DRIVER", "i915"),
            log: std::env::var_os("SIM_I915_LOG").and_then(|log| CString::new(log.into_vec()).ok()),
            latency: u64::from(latency.map_err(|_| "SIM_I915_LATENCY_US is a number")?) * 1000,
            faults,
        })
    }

    /// The size of a GPU address space.
    pub fn address_space(&self) -> u64 {
        if self.generation >= 8 { 1 << 48 } else { 1 << 31 }
    }
}
