//! The injected library, which the binary carries and puts where a program can load it.

use std::ffi::CString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use gputape_core::content::Hash;
use gputape_tape::text;

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgputape.so"));

/// What the file name of every version of the library starts with.
pub const PREFIX: &str = "libgputape-";

/// The path of a copy that only this user can change. It stays, for children that start later.
pub fn extract() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let places = [
        Some(std::env::temp_dir()),
        variable("XDG_RUNTIME_DIR"),
        cache,
        Some("/tmp".into()),
        Some("/var/tmp".into()),
        Some("/dev/shm".into()),
    ];
    let mut failures = Vec::new();
    for place in places.into_iter().flatten().filter(|place| place.is_absolute()) {
        match extract_in(&place) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {}", text::path(&place), text::cause(&error))),
        }
    }
    bail!(
        "cannot put the injected library where a program can load it ({}); set TMPDIR to a folder that allows it",
        failures.join("; ")
    )
}

fn extract_in(place: &Path) -> io::Result<PathBuf> {
    if place.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot name a path with a space, colon or $ in it",
        ));
    }
    if is_noexec(place)? {
        return Err(io::Error::other("it is mounted noexec"));
    }
    // SAFETY: no arguments.
    let user = unsafe { libc::geteuid() };
    let folder = place.join(format!("gputape-{user}"));
    let made = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder).or_else(|error| made.and(Err(error)))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!(
            "gputape-{user} in it is not this user's own folder"
        )));
    }
    let path = folder.join(format!("{PREFIX}{:016x}.so", Hash::of(BYTES).0[0]));
    if !fs::read(&path).is_ok_and(|bytes| bytes == BYTES) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(BYTES)?;
        draft.persist(&path)?;
    }
    // The dynamic linker complains in a child that has changed its user and cannot read the library.
    for (path, mode) in [(&folder, 0o755), (&path, 0o644)] {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode));
    }
    Ok(path)
}

fn is_noexec(place: &Path) -> io::Result<bool> {
    let path = CString::new(place.as_os_str().as_bytes())?;
    // SAFETY: all zeros is a valid `statvfs`, and the call writes only to that.
    unsafe {
        let mut mount = std::mem::zeroed::<libc::statvfs>();
        if libc::statvfs(path.as_ptr(), &mut mount) == 0 {
            Ok(mount.f_flag & libc::ST_NOEXEC != 0)
        } else {
            Err(io::Error::last_os_error())
        }
    }
}
