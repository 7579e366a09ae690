//! The folder of unpacked tools, and knowing which of them are whole.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xshell::Shell;

use crate::workspace;

/// The folder that holds the test tools.
pub struct Tools {
    root: PathBuf,
}

/// One thing to put there.
pub struct Tool<'a> {
    pub name: &'a str,
    /// What is installed, in words for the user. The tool is made again when they change.
    pub description: &'a str,
    /// The files and folders that belong to it.
    pub paths: &'a [&'a str],
    /// A file without which it is broken, even though it was once whole.
    pub key_file: &'a str,
}

impl Tools {
    pub fn open(sh: &Shell) -> Result<Self> {
        let root = match std::env::var_os("GPUTAPE_TEST_TOOLS") {
            Some(folder) if !folder.is_empty() => std::path::absolute(folder)?,
            _ => workspace::root().join("target/test-tools"),
        };
        sh.create_dir(root.join(".done"))?;
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// A folder for downloads, from which files can be renamed into place.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in(".scratch-", &self.root)?)
    }

    /// Runs `make`, from nothing, unless the tool is already there and whole.
    ///
    /// Python and conda environments hold their own absolute path, so they cannot be made
    /// elsewhere and renamed. Instead a stamp, removed first and written last, marks a tool as whole.
    pub fn provide(&self, sh: &Shell, tool: Tool, make: impl FnOnce() -> Result<()>) -> Result<()> {
        let lock = File::create(self.path(".lock"))?;
        lock.lock().context("cannot lock the folder of test tools")?;

        let stamp = self.path(".done").join(tool.name);
        let wanted = format!("{}\n{}\n", tool.description, self.root.display());
        let stamped = sh.read_file(&stamp).is_ok_and(|found| found == wanted);
        if stamped && self.path(tool.key_file).exists() {
            return Ok(());
        }

        let clear = || {
            let mut paths = tool.paths.iter();
            paths.try_for_each(|path| remove(&self.path(path)))
        };
        eprintln!("Setting up in {}: {}", self.root.display(), tool.description);
        sh.remove_path(&stamp)?;
        clear()?;
        if let Err(error) = make() {
            clear()?;
            return Err(error.context(format!("cannot set up {}", tool.name)));
        }
        Ok(sh.write_file(stamp, wanted)?)
    }
}

/// Unlike `Shell::remove_path`, this also removes a link that leads nowhere.
fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => std::fs::remove_file(path),
        Err(_) => Ok(()),
    }
    .with_context(|| format!("cannot remove {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    fn tool(description: &str) -> Tool<'_> {
        Tool { name: "tool", description, paths: &["tool"], key_file: "tool/file" }
    }

    #[test]
    fn a_tool_is_made_again_unless_it_is_whole_and_current() {
        let sh = Shell::new().unwrap();
        let folder = TempDir::new().unwrap();
        let root = folder.path().to_owned();
        let tools = Tools { root };
        let file = tools.path("tool/file");
        let is_made = |description| {
            let mut made = false;
            let make = || {
                made = true;
                assert!(!file.exists(), "it starts from nothing");
                Ok(sh.write_file(&file, "")?)
            };
            tools.provide(&sh, tool(description), make).unwrap();
            made
        };
        assert!(is_made("version 1"));
        assert!(!is_made("version 1"));
        assert!(is_made("version 2"));
        sh.remove_path(&file).unwrap();
        assert!(is_made("version 2"));

        let interrupted = catch_unwind(AssertUnwindSafe(|| {
            tools.provide(&sh, tool("version 3"), || {
                sh.write_file(&file, "")?;
                panic!("interrupted");
            })
        }));
        assert!(interrupted.is_err() && file.exists());
        assert!(is_made("version 3"));
    }
}
