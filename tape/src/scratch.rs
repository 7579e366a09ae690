//! Folders for working files, on a machine where the usual ones may be missing or read-only.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary folder, for its owner alone. If none can be made, what needs one says so when it tries
/// to write there.
#[derive(Default)]
pub struct Scratch(Option<TempDir>);

impl Scratch {
    /// Tries `preferred` before the usual [`folders`].
    pub fn new(preferred: Option<&Path>) -> Scratch {
        let mut builder = tempfile::Builder::new();
        builder.prefix("gputape-").permissions(PermissionsExt::from_mode(0o700));
        let mut parents = Vec::from_iter(preferred.map(Path::to_owned));
        parents.extend(folders().into_iter().chain([".".into()]));
        // Headers go here, and drivers disagree on how a folder is quoted in build options.
        parents.sort_by_key(|parent| {
            parent.to_str().is_none_or(|name| {
                name.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c))
            })
        });
        Scratch(parents.iter().find_map(|parent| builder.tempdir_in(parent).ok()))
    }

    pub fn path(&self) -> &Path {
        self.0.as_ref().map_or("/dev/null/set-TMPDIR".as_ref(), TempDir::path)
    }
}

/// Every folder worth trying, best first. Each path is absolute.
pub fn folders() -> Vec<PathBuf> {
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
