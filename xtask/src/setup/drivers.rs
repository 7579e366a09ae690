//! The OpenCL drivers. Each gets a folder under `icd/`; only Debian's PoCL is registered system-wide.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::cache::{Tool, Tools};
use crate::apt;

const POCL_7: [&str; 2] = ["pocl-cpu=7.1", "pocl-core=7.1"];

/// Debian's PoCL (3.1 in Debian 12). Returns the folder for `OCL_ICD_VENDORS`.
pub fn system_pocl(sh: &Shell, tools: &Tools) -> Result<PathBuf> {
    apt::install(sh, "an OpenCL driver", &["pocl-opencl-icd"])?;
    let library = sh.read_file(apt::installed_file(sh, "pocl-opencl-icd", ".icd")?)?;
    let tool = Tool {
        name: "pocl-3",
        description: &format!("an .icd file for Debian's PoCL, {}", library.trim()),
        paths: &["icd/pocl-3"],
        key_file: "icd/pocl-3/pocl-3.icd",
    };
    tools.provide(sh, tool, || register(sh, tools, "pocl-3", Path::new(library.trim())))?;
    Ok(tools.path("icd/pocl-3"))
}

/// The drivers that tapes are carried to, but for those that `GPUTAPE_SKIP` lists.
pub fn others(sh: &Shell, tools: &Tools) -> Result<()> {
    type Install = fn(&Shell, &Tools) -> Result<()>;
    let all: [(_, Install); 3] = [("oclgrind", oclgrind), ("rusticl", rusticl), ("pocl-7", pocl_7)];
    let skipped = sh.var("GPUTAPE_SKIP").unwrap_or_default();
    for (name, install) in all {
        if !skipped.split([',', ' ']).any(|item| item == name) {
            install(sh, tools).with_context(|| {
                format!("{name} is missing (GPUTAPE_SKIP={name} leaves out its tests)")
            })?;
        }
    }
    Ok(())
}

fn oclgrind(sh: &Shell, tools: &Tools) -> Result<()> {
    let library = apt::installed_file(sh, "oclgrind", "/liboclgrind-rt-icd.so")?;
    let tool = Tool {
        name: "oclgrind",
        description: &format!("an .icd file for {}", library.display()),
        paths: &["icd/oclgrind"],
        key_file: "icd/oclgrind/oclgrind.icd",
    };
    tools.provide(sh, tool, || register(sh, tools, "oclgrind", &library))
}

/// Installing Mesa's package would add two platforms to every OpenCL program on the machine.
fn rusticl(sh: &Shell, tools: &Tools) -> Result<()> {
    let tool = Tool {
        name: "rusticl",
        description: "rusticl, unpacked from Debian's mesa-opencl-icd",
        paths: &["icd/rusticl", "rusticl"],
        key_file: "icd/rusticl/rusticl.icd",
    };
    let folder = tools.path("rusticl");
    let deb = folder.join("package.deb");
    tools.provide(sh, tool, || {
        let scratch = tools.scratch()?;
        sh.create_dir(&folder)?;
        std::fs::rename(apt::download(sh, "mesa-opencl-icd", scratch.path())?, &deb)?;
        cmd!(sh, "dpkg-deb --extract {deb} {folder}").quiet().run()?;
        let found = cmd!(sh, "find {folder} -name libRusticlOpenCL.so.1").read()?;
        let library = found.lines().next();
        let library = library.context("this release's mesa-opencl-icd has no rusticl")?;
        register(sh, tools, "rusticl", Path::new(library))
    })?;
    // Outside `provide`, as the folder may be a cache restored on a machine without them.
    apt::install_dependencies(sh, &deb)
}

fn pocl_7(sh: &Shell, tools: &Tools) -> Result<()> {
    let tool = Tool {
        name: "pocl-7",
        description: &format!("{} from conda-forge", POCL_7.join(" ")),
        paths: &["icd/pocl-7", "pocl-7"],
        key_file: "icd/pocl-7/pocl-7.icd",
    };
    tools.provide(sh, tool, || {
        let prefix = tools.path("pocl-7");
        let channel = ["--override-channels", "-c", "conda-forge"];
        cmd!(sh, "micromamba create -qy -p {prefix} {channel...} {POCL_7...}").run()?;
        let library = sh.read_file(prefix.join("etc/OpenCL/vendors/pocl.icd"))?;
        register(sh, tools, "pocl-7", Path::new(library.trim()))
    })
}

fn register(sh: &Shell, tools: &Tools, name: &str, library: &Path) -> Result<()> {
    let file = tools.path(&format!("icd/{name}/{name}.icd"));
    Ok(sh.write_file(file, format!("{}\n", library.display()))?)
}
