//! The injected library, which the binary carries and puts where a program can load it.

use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use gputape_core::content::Hash;
use gputape_tape::text;
use rustix::fs::{MemfdFlags, StatVfsMountFlags, memfd_create, statvfs};

/// The C library that a program uses, and that an injected library must be built for.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Libc {
    Glibc,
    /// Android's
    Bionic,
}

static GLIBC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/glibc.so"));
static BIONIC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bionic.so"));

impl Libc {
    /// The one to assume for a program that does not tell.
    pub fn of_system() -> Libc {
        let is_android = !BIONIC.is_empty() && Path::new("/system/bin/linker64").exists();
        if is_android || GLIBC.is_empty() { Libc::Bionic } else { Libc::Glibc }
    }

    /// The static build carries both, and any other build only its own.
    pub fn library(self) -> Option<&'static [u8]> {
        Some(if self == Libc::Glibc { GLIBC } else { BIONIC }).filter(|bytes| !bytes.is_empty())
    }

    pub fn lacking(self) -> String {
        let name = if self == Libc::Glibc { "glibc" } else { "bionic, Android's C library" };
        format!(
            "this gputape carries no library for {name}; the static build from `cargo xtask dist` does"
        )
    }
}

/// What the file name of every version of the library starts with.
pub const PREFIX: &str = "libgputape-";

/// The path of a copy that only this user can change. It stays, for children that start later.
pub fn extract(libc: Libc) -> Result<PathBuf> {
    let bytes = libc.library().with_context(|| libc.lacking())?;
    let mut failures = Vec::new();
    for place in places() {
        match extract_in(&place, bytes) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {}", text::path(&place), text::cause(&error))),
        }
    }
    match keep_in_memory(bytes) {
        Ok(path) => return Ok(path),
        Err(error) => failures.push(format!("in memory: {}", text::cause(&error))),
    }
    bail!(
        "cannot put the injected library where a program can load it ({}); set TMPDIR to a folder that allows it",
        failures.join("; ")
    )
}

/// Every folder worth trying, best first. On a locked-down device most forbid writing or running.
fn places() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own = [Some(env::temp_dir()), variable("XDG_RUNTIME_DIR"), cache];
    let usual = ["/tmp", "/var/tmp", "/dev/shm", "/data/local/tmp"].map(PathBuf::from);
    // Under `run-as`, only the app's folder allows it.
    let last = env::current_dir().ok().filter(|_| Libc::of_system() == Libc::Bionic);
    let mut places = Vec::new();
    for place in own.into_iter().flatten().chain(usual).chain(last) {
        if place.is_absolute() && !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

/// The last resort: a file in memory, which children open through /proc while this process lasts.
fn keep_in_memory(bytes: &[u8]) -> io::Result<PathBuf> {
    let mut file = fs::File::from(memfd_create("gputape", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    let path = Path::new("/proc").join(fs::read_link("/proc/self")?);
    let path = path.join(format!("fd/{}", file.into_raw_fd()));
    // SELinux forbids that on a retail phone, where a preload that cannot be opened stops the program.
    fs::File::open(&path).map(|_| path)
}

fn extract_in(place: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    if place.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot name a path with a space, colon or $ in it",
        ));
    }
    if statvfs(place)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let user = rustix::process::geteuid().as_raw();
    let folder = place.join(format!("gputape-{user}"));
    let made = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder).or_else(|error| made.and(Err(error)))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!(
            "gputape-{user} in it is not this user's own folder"
        )));
    }
    let path = folder.join(format!("{PREFIX}{:016x}.so", Hash::of(bytes).0[0]));
    if !fs::read(&path).is_ok_and(|found| found == bytes) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(bytes)?;
        draft.persist(&path)?;
    }
    // The dynamic linker complains in a child that has changed its user and cannot read the library.
    for (path, mode) in [(&folder, 0o755), (&path, 0o644)] {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode));
    }
    Ok(path)
}
