//! The names of registers.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gputape_tape::Shown;
use gputape_tape::text;

use super::compute_registers::COMPUTE;
use super::walk::Fields;
use super::{Generation, bits, xml};

/// For every generation.
pub struct Registers(HashMap<(u8, u32), Register>);

#[derive(Clone)]
pub(super) struct Register {
    pub name: String,
    /// Each field's name, and its lowest and highest bit.
    pub fields: Vec<(String, u32, u32)>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistersError {
    #[error("cannot read {}: {}", text::path(.0), .1)]
    Unreadable(PathBuf, xml::Error),
    #[error("{} has no a2xx.xml to a6xx.xml: give Mesa's src/freedreno/registers", text::path(.0))]
    NoFiles(PathBuf),
}

impl Default for Registers {
    fn default() -> Self {
        let mut all = HashMap::new();
        for (first, generations, name, words, length) in COMPUTE {
            for at in 0..words * length {
                let index = if *length > 1 { format!("[{}]", at / words) } else { String::new() };
                let half = if at % words == 1 { "_HI" } else { "" };
                let register = Register { name: format!("{name}{index}{half}"), fields: vec![] };
                all.extend(generations.clone().map(|g| ((g, first + at), register.clone())));
            }
        }
        Registers(all)
    }
}

impl Registers {
    /// Adds what Mesa's XML files say, from its `src/freedreno/registers` or the `adreno` in that.
    pub fn from_folder(folder: &Path) -> Result<Self, RegistersError> {
        let mut all = Registers::default();
        let mut found = false;
        for generation in Generation::ALL {
            let common = (!generation.is_wide()).then(|| "adreno_common.xml".to_owned());
            for file in common.into_iter().chain([format!("a{}xx.xml", generation.0.min(6))]) {
                let places = [folder.join(&file), folder.join("adreno").join(&file)];
                let Some(path) = places.into_iter().find(|path| path.exists()) else { continue };
                let registers = xml::read(&path, generation)
                    .map_err(|cause| RegistersError::Unreadable(path, cause))?;
                all.0.extend(registers.into_iter().map(|(at, found)| ((generation.0, at), found)));
                found = true;
            }
        }
        found.then_some(all).ok_or_else(|| RegistersError::NoFiles(folder.into()))
    }

    pub(super) fn name(&self, generation: Generation, offset: u32) -> String {
        match self.0.get(&(generation.0, offset)) {
            Some(register) => format!("{} ({offset:#06x})", register.name),
            None => format!("{offset:#06x}"),
        }
    }

    /// The register, and its value with the fields of it that are not zero.
    pub(super) fn assignment(&self, generation: Generation, offset: u32, value: u32) -> Fields {
        let register = self.0.get(&(generation.0, offset));
        let field = |(name, low, high): &(String, u32, u32)| match bits(value, *low, *high) {
            0 => None,
            _ if low == high => Some(name.clone()),
            field => Some(format!("{name}={field}")),
        };
        let set: Vec<_> =
            register.iter().flat_map(|known| &known.fields).filter_map(field).collect();
        let value = Shown::symbol(format!("{value:#010x}"));
        let name = register.map(|known| ("register".into(), Shown::symbol(known.name.clone())));
        let rest = [
            ("offset".into(), Shown::symbol(format!("{offset:#06x}"))),
            ("value".into(), if set.is_empty() { value } else { value.noted(set.join(" ")) }),
        ];
        name.into_iter().chain(rest).collect()
    }
}
