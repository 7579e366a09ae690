//! Puts the Android runtime that the developer supplied on the device, with a driver that computes.

use std::io::{self, Write};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use tempfile::TempDir;

use crate::rig::*;

const PROGRAMS: &str = "xtask/tests/cross/programs/android";

/// Builds a tree to copy over the device's root. With no NDK, it takes glibc's headers and bionic's libraries.
const BUILD: &str = r#"set -e
from=$1 system=$2 project=$3
mkdir -p system/bin system/etc linkerconfig vendor/lib64 data/app data/local/tmp dev/socket
cp -rL "$system/lib64" system && install "$system/bin/linker64" system/bin
for it in system/etc linkerconfig; do cp "$from/ld.config.txt" $it; done
cc() {
  aarch64-linux-gnu-gcc -w -O1 -fPIC -nostdlib -U_FORTIFY_SOURCE -fno-stack-protector -mno-outline-atomics \
    -idirafter /usr/include -Wl,--allow-shlib-undefined,--hash-style=gnu "$from/bionic.c" "$@" \
    system/lib64/libc.so system/lib64/libdl.so -lgcc
}
program() { cc -pie -Wl,--dynamic-linker=/system/bin/linker64 "$project/xtask/android/start.s" -o "$@"; }
library() { cc -shared -Wl,-soname,"${1##*/}" -o "$@"; }
library vendor/lib64/libOpenCL.so "$from/driver.c" -Wl,-Bsymbolic
library vendor/lib64/libSelf.so "$from/driver.c"
library data/app/libopens.so "$from/client.c"
library data/app/liblinks.so "$from/client.c" -DLINKED vendor/lib64/libOpenCL.so -Wl,-znow,-zrelro
program system/bin/app "$from/app.c"
program system/bin/client "$from/client.c"
program data/local/tmp/linked "$from/client.c" -DLINKED vendor/lib64/libOpenCL.so
program data/local/tmp/kgsl "$project/cli/tests/programs/kgsl/like_opencl.c"
cp system/bin/client data/local/tmp
gcc -Wall -Werror "$from/server.c" -o system/bin/opencl-server"#;

static TREE: LazyLock<Option<TempDir>> = LazyLock::new(|| {
    let (system, tree) = (env::var_os("GPUTAPE_TEST_ANDROID")?, TempDir::new().unwrap());
    let mut build = Command::new("sh");
    build.args(["-c", BUILD, "sh"]).arg(source(PROGRAMS)).arg(system).arg(source(""));
    build.current_dir(tree.path()).ok();
    Some(tree)
});

/// What gives a program 16 KiB pages, if the runtime can have them, as those of Android 15 and later can.
pub fn large_pages() -> Option<&'static str> {
    let (libc, note) =
        (fs::read(on_device("system/lib64/libc.so")).unwrap(), b"\x01\0\0\0Android\0");
    let api_level = libc.windows(note.len() + 1).find_map(|it| it.strip_prefix(note)).unwrap()[0];
    if api_level < 35 {
        writeln!(io::stderr(), "SKIPPED: 16 KiB pages, which API level {api_level} lacks").unwrap();
        return None;
    }
    Some("QEMU_PAGESIZE=16384")
}

pub struct Android {
    pub rig: Rig,
    _opencl: Server,
}

impl Android {
    /// `None` if there is no runtime, which `cargo xtask cross` says aloud. `options` are for each
    /// build of a kernel on the device.
    pub fn new(options: &str) -> Option<Android> {
        let (tree, rig) = (TREE.as_ref()?, Rig::new());
        rig.command("cp").arg("-r").arg(tree.path().join(".")).arg(on_device("")).ok();
        let simulator = built(&format!("{ANDROID}/quick/libgputape_sim_kgsl.so"));
        fs::copy(simulator, on_device("data/local/tmp/libgputape_sim_kgsl.so")).unwrap();
        script(&on_device("system/bin/uname"), "echo aarch64");
        let socket = on_device("dev/socket/opencl");
        let mut server = Command::new(on_device("system/bin/opencl-server"));
        server.arg(&socket).env("POCL_EXTRA_BUILD_FLAGS", options);
        let opencl = Server(
            server
                .env("POCL_CACHE_DIR", built("tmp/android-kernels").join(options))
                .spawn()
                .unwrap(),
        );
        eventually(|| socket.exists());
        rig.deploy("").gives(0, ANDROID);
        Some(Android { rig, _opencl: opencl })
    }
}
