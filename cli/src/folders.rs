//! Folders for working files, on a machine where the usual ones may be missing or read-only.

use std::env;
use std::path::PathBuf;

/// Every folder worth trying, best first. Each path is absolute.
pub fn temporary() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own = [Some(env::temp_dir()), variable("XDG_RUNTIME_DIR"), cache];
    let usual = ["/tmp", "/var/tmp", "/dev/shm", "/data/local/tmp"].map(PathBuf::from);
    let mut folders = Vec::new();
    for folder in own.into_iter().flatten().chain(usual) {
        if folder.is_absolute() && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}
