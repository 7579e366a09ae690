//! Which GPU a PCI id is.

use std::fmt;

/// Ten times the graphics version: 75 is Haswell, and 125 is DG2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(pub u8);

impl Generation {
    /// The bytes that an address takes in a command.
    pub fn address_len(self) -> u64 {
        if self.0 >= 80 { 8 } else { 4 }
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gen {}", f32::from(self.0) / 10.0)
    }
}

/// A GPU, by its PCI id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpu(pub u16);

impl Gpu {
    fn family(self) -> Option<(&'static str, u8)> {
        Some(match self.0 {
            0x0102..=0x0126 => ("Sandy Bridge", 60),
            0x0155 | 0x0157 | 0x0f30..=0x0f33 => ("Bay Trail", 70),
            0x0152..=0x016a => ("Ivy Bridge", 70),
            0x0a84 | 0x1a84 | 0x1a85 | 0x5a84 | 0x5a85 => ("Broxton", 90),
            0x0402..=0x042e | 0x0a02..=0x0a2e | 0x0c02..=0x0c2e | 0x0d02..=0x0d2e => {
                ("Haswell", 75)
            }
            0x1602..=0x163e => ("Broadwell", 80),
            0x22b0..=0x22b3 => ("Cherry View", 80),
            0x1902..=0x193d => ("Skylake", 90),
            0x3184 | 0x3185 => ("Gemini Lake", 90),
            0x5902..=0x593b | 0x87c0 => ("Kaby Lake", 90),
            0x3e90..=0x3ea9 | 0x87ca => ("Coffee Lake", 90),
            0x9b21..=0x9bf6 => ("Comet Lake", 90),
            0x8a50..=0x8a71 => ("Ice Lake", 110),
            0x4500..=0x4571 => ("Elkhart Lake", 110),
            0x4e51..=0x4e71 => ("Jasper Lake", 110),
            0x9a40..=0x9af8 => ("Tiger Lake", 120),
            0x4c80..=0x4c9a => ("Rocket Lake", 120),
            0x4905..=0x4909 => ("DG1", 120),
            0x4626..=0x46d4 => ("Alder Lake", 120),
            0xa720..=0xa7ad => ("Raptor Lake", 120),
            0x5690..=0x56c2 => ("DG2", 125),
            0x7d40..=0x7dd5 | 0xb640 => ("Meteor Lake or Arrow Lake", 127),
            _ => return None,
        })
    }

    pub fn generation(self) -> Option<Generation> {
        self.family().map(|(_, generation)| Generation(generation))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.family() {
            Some((name, generation)) => {
                write!(f, "Intel {name} ({}, PCI id {:#06x})", Generation(generation), self.0)
            }
            None => write!(f, "Intel GPU with PCI id {:#06x}", self.0),
        }
    }
}
