//! The drivers, and how to make one go wrong.

use super::{compile, settings};
use std::env;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    /// PoCL 3.1, unless `GPUTAPE_TEST_ICD` names another.
    Default,
    Pocl7,
    Oclgrind,
    Rusticl,
}

impl Driver {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "pocl-3",
            Self::Pocl7 => "pocl-7",
            Self::Oclgrind => "oclgrind",
            Self::Rusticl => "rusticl",
        }
    }

    /// Whether this is a driver of the user's choice, which may lack any optional feature.
    pub fn is_unknown(self) -> bool {
        self == Self::Default && settings::other_driver().is_some()
    }

    pub fn icd_folder(self) -> PathBuf {
        let chosen = settings::other_driver().filter(|_| self == Self::Default);
        chosen.unwrap_or_else(|| settings::tool(&format!("icd/{}", self.name())))
    }

    pub fn select(self, command: &mut Command) {
        // CUDA's loader takes the value as a prefix, hence the slash.
        command.env("OCL_ICD_VENDORS", self.icd_folder().join(""));
        command.env("POCL_CACHE_DIR", settings::shared_folder("pocl-cache"));
        if self == Self::Rusticl {
            command.env("LP_CL", "1").env("RUSTICL_ENABLE", "llvmpipe");
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Kernels are built with `-DFAULT=1`.
    Define,
    /// Each launch leaves out its last work-item: for kernels that have no source.
    SkipLastItem,
    /// `clFlush` fails.
    Status,
}

impl Fault {
    pub fn inject(self, driver: Driver, command: &mut Command) {
        let is_pocl = matches!(driver, Driver::Default | Driver::Pocl7) && !driver.is_unknown();
        let name = match self {
            Self::Define if is_pocl => {
                command.env("POCL_EXTRA_BUILD_FLAGS", "-DFAULT=1");
                return;
            }
            Self::Define => "define",
            Self::SkipLastItem => "skip",
            Self::Status => "status",
        };
        let mut folders = vec![compile::faulty_loader()];
        folders.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        command.env("TEST_FAULT", name).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
    }
}
