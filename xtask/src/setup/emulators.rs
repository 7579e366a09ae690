//! adbd, sshd and QEMU's Arm boards. Installed, the first two would start as services,
//! and the last could replace the machine's other QEMU packages.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::cache::{Tool, Tools};
use crate::apt;

pub fn unpack(sh: &Shell, tools: &Tools) -> Result<()> {
    let tool = Tool {
        name: "emulators",
        description: "adbd, sshd and qemu-system-arm, unpacked from Debian",
        paths: &["emulators"],
        key_file: "emulators/usr/lib/android-sdk/platform-tools/adbd",
    };
    let root = tools.path("emulators");
    tools.provide(sh, tool, || {
        let (packages, scratch) = (["adbd", "openssh-server", "qemu-system-arm"], tools.scratch()?);
        sh.create_dir(&root)?;
        for deb in
            apt::download_with_dependencies(sh, &packages, super::intel::BACKPORTS, scratch.path())?
        {
            cmd!(sh, "dpkg-deb --extract {deb} {root}").quiet().run()?;
        }
        Ok(())
    })
}
