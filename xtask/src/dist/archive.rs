//! One target's files as a `.tar.gz`, with checksums inside it and beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::workspace;

const PAPERS: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];

pub fn make(
    sh: &Shell,
    folder: &Path,
    triple: &str,
    files: &[&str],
    quick: bool,
) -> Result<PathBuf> {
    let name = format!("gputape-{}-{triple}", env!("CARGO_PKG_VERSION"));
    let archive = format!("{name}.tar.gz");
    let scratch = TempDir::with_prefix_in(".packing-", folder)?;
    let contents = sh.create_dir(scratch.path().join(&name))?;
    let papers = PAPERS.map(|paper| workspace::root().join(paper));
    for file in files.iter().map(|file| folder.join(file)).chain(papers) {
        sh.copy_file(file, &contents)?;
    }
    let write_sums = |folder: &Path, files: &[&str]| {
        let _in_folder = sh.push_dir(folder);
        sh.write_file("SHA256SUMS", cmd!(sh, "sha256sum {files...}").read()? + "\n")
    };
    write_sums(&contents, &[files, &PAPERS].concat())?;
    let scratch = scratch.path();
    let options = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--force-local"];
    let gzip = if quick { "gzip -1" } else { "gzip" };
    cmd!(sh, "tar -I {gzip} -cf {scratch}/{archive} {options...} -C {scratch} {name}")
        .quiet()
        .run()?;
    std::fs::rename(scratch.join(&archive), folder.join(&archive))?;
    write_sums(folder, &[files, &[&archive]].concat())?;
    Ok(folder.join(archive))
}
