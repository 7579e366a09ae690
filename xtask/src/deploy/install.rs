//! Which build suits a device, and putting it there.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::adb::Adb;
use super::{FOLDER, files};
use crate::dist::{self, Target};

pub struct Device {
    machine: String,
    /// Android's API level, or 0.
    pub api: u32,
    linkers: Vec<String>,
}

const BIONIC: &str = "/system/bin/linker64";
const BIONIC_32: &str = "/system/bin/linker";
const GLIBC: &str = "/lib/ld-linux-aarch64.so.1";

impl Device {
    pub fn probe(adb: &Adb) -> Result<Device> {
        let script = format!(
            "uname -m; echo $(getprop ro.build.version.sdk 2>/dev/null); ls {BIONIC} {BIONIC_32} {GLIBC} 2>/dev/null; true"
        );
        Ok(Device::parse(&adb.shell(&script)?))
    }

    fn parse(answer: &str) -> Device {
        let mut lines = answer.lines().map(|line| line.trim().to_owned());
        let machine = lines.next().unwrap_or_default();
        let api = lines.next().and_then(|line| line.parse().ok()).unwrap_or(0);
        Device { machine, api, linkers: lines.collect() }
    }

    fn has(&self, linker: &str) -> bool {
        self.linkers.iter().any(|found| found == linker)
    }

    pub fn is_android(&self) -> bool {
        self.has(BIONIC) || self.has(BIONIC_32)
    }

    pub fn target(&self) -> Result<Target> {
        Ok(match (&self.machine[..], self.is_android()) {
            ("aarch64", true) if !self.has(BIONIC) => {
                bail!("the device runs a 32-bit Android, and gputape is only for 64-bit systems")
            }
            ("aarch64", true) if (1..dist::ANDROID_API).contains(&self.api) => {
                bail!(
                    "the device has API level {}, and gputape needs Android 8 (level {})",
                    self.api,
                    dist::ANDROID_API
                )
            }
            ("aarch64", true) => Target::Android,
            ("aarch64", false) if self.has(GLIBC) => Target::Gnu,
            ("aarch64", false) => Target::Static,
            (machine, false) if machine == ARCH => Target::Host,
            (machine, _) => bail!(
                "no build suits this device, whose processor is {machine:?}; gputape is for aarch64 devices"
            ),
        })
    }
}

pub fn install(adb: &Adb, target: Target, folder: &Path, more: &[PathBuf]) -> Result<()> {
    let triple = target.triple();
    let own: Vec<_> = target.files().iter().map(|name| folder.join(name)).collect();
    ensure!(
        own.iter().all(|file| file.is_file()),
        "{triple} is not built. Run:\n  cargo xtask dist {triple}"
    );
    let pushed = files::update(adb, &[&own, more].concat())?;
    let version = adb.shell(&format!("{FOLDER}/{} --version", dist::BINARY)).with_context(|| {
        format!("the build for {triple} does not run on {}; `--target static` needs the least of a device", adb.serial())
    })?;
    let news = if pushed.is_empty() {
        "nothing changed".into()
    } else {
        format!("pushed {}", pushed.join(", "))
    };
    eprintln!("{} for {triple} runs in {FOLDER} on {}: {news}", version.trim(), adb.serial());
    Ok(())
}

#[test]
fn each_device_gets_the_build_that_suits_it() {
    let target = |answer: &str| Device::parse(answer).target().ok();
    assert_eq!(
        target("aarch64\n34\n/system/bin/linker\n/system/bin/linker64\n"),
        Some(Target::Android)
    );
    assert_eq!(target("aarch64\n\n/lib/ld-linux-aarch64.so.1\n"), Some(Target::Gnu));
    assert_eq!(target("aarch64\n\n"), Some(Target::Static));
    for unfit in [
        "aarch64\n25\n/system/bin/linker64",
        "aarch64\n30\n/system/bin/linker",
        "armv7l\n\n",
        "x86_64\n34\n/system/bin/linker64",
    ] {
        assert_eq!(target(unfit), None);
    }
}
