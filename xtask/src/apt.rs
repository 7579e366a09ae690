//! Debian packages: installing the missing ones, and downloading those that are only unpacked.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Cmd, Shell, cmd};

/// Installs those of `packages` that are missing, and says so.
pub fn install(sh: &Shell, purpose: &str, packages: &[&str]) -> Result<()> {
    require_debian(purpose, packages)?;
    let mut missing = packages.to_vec();
    missing.retain(|package| !is_installed(sh, package));
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt, for {purpose}: {}", missing.join(" "));
    update(sh)?;
    Ok(apt_get(sh, "install")?.args(missing).run()?)
}

/// Installs what a downloaded package depends on, but not the package.
pub fn install_dependencies(sh: &Shell, deb: &Path) -> Result<()> {
    let depends = cmd!(sh, "dpkg-deb --field {deb} Depends").read()?;
    let plan = cmd!(sh, "apt-get satisfy -s --no-install-recommends {depends}").read()?;
    let missing: Vec<&str> =
        plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt: {}", missing.join(" "));
    Ok(apt_get(sh, "satisfy")?.arg(depends).quiet().run()?)
}

/// Downloads a package into an empty folder and returns its file.
pub fn download(sh: &Shell, package: &str, folder: &Path) -> Result<PathBuf> {
    require_debian("the tests", &[package])?;
    let _in_folder = sh.push_dir(folder);
    let attempt = || cmd!(sh, "apt-get download -q {package}").quiet();
    // Only stale package lists call for root here.
    if attempt().ignore_stderr().run().is_err() {
        update(sh)?;
        attempt().run()?;
    }
    sh.read_dir(folder)?.pop().with_context(|| format!("apt-get downloaded no file for {package}"))
}

/// Downloads packages, and what they need that is not installed, into an empty folder.
///
/// On a system of the first release in `newer`, they come from the second. The system's own
/// sources and package lists stay as they are.
pub fn download_with_dependencies(
    sh: &Shell,
    packages: &[&str],
    newer: (&str, &str),
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    require_debian("the tests", packages)?;
    let archives = sh.create_dir(folder.join("archives"))?;
    let mut options = own_lists(sh, folder)?;
    let mirror = mirror_of(sh, newer.0)?;
    if let Some(mirror) = &mirror {
        let list = folder.join("extra.list");
        let own = sh.read_file("/etc/apt/sources.list").unwrap_or_default();
        sh.write_file(&list, format!("deb {mirror} {} main\n{own}", newer.1))?;
        options.push(setting("Dir::Etc::sourcelist", &list));
    }
    let options = &options;
    if let Err(error) = cmd!(sh, "apt-get update -qq {options...}").quiet().run() {
        eprintln!("Going on with the package lists that could be had: {error}");
    }
    cmd!(sh, "apt-get install -qqy --download-only --reinstall --no-install-recommends")
        .args(options)
        .args(mirror.map(|_| format!("--target-release={}", newer.1)))
        .args(packages)
        .quiet()
        .run()?;
    let mut files = sh.read_dir(archives)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "deb"));
    Ok(files)
}

/// Downloads the archive from which Debian builds a package, of the second release in `newer` on a system of the first.
pub fn download_source(
    sh: &Shell,
    package: &str,
    newer: (&str, &str),
    folder: &Path,
) -> Result<PathBuf> {
    let own = cmd!(sh, "sh -c '. /etc/os-release && echo $VERSION_CODENAME'").read()?;
    let mirror = mirror_of(sh, &own)?.with_context(|| format!("apt has no source for {own}"))?;
    let (list, release) = (folder.join("source.list"), if own == newer.0 { newer.1 } else { &own });
    sh.write_file(&list, format!("deb-src {mirror} {release} main\n"))?;
    let mut options = own_lists(sh, folder)?;
    options.extend([setting("Dir::Etc::sourcelist", &list), "-oDir::Etc::sourceparts=-".into()]);
    let options = &options;
    cmd!(sh, "apt-get update -qq {options...}").quiet().run()?;
    let files = cmd!(sh, "apt-get source -qq --print-uris {options...} {package}").read()?;
    let archive =
        files.lines().map(|line| Vec::from_iter(line.split(' '))).find_map(
            |words| match words[..] {
                [address, name, _, hash] if name.ends_with(".orig.tar.xz") => {
                    Some((address.trim_matches('\''), hash))
                }
                _ => None,
            },
        );
    let (address, hash) = archive.with_context(|| format!("apt has no source of {package}"))?;
    let file = folder.join("source.tar.xz");
    cmd!(sh, "/usr/lib/apt/apt-helper download-file {options...} {address} {file} {hash}").run()?;
    Ok(file)
}

fn setting(name: &str, path: &Path) -> String {
    format!("-o{name}={}", path.display())
}

/// Options with which apt keeps its lists and downloads in `folder`.
fn own_lists(sh: &Shell, folder: &Path) -> Result<Vec<String>> {
    Ok(vec![
        setting("Dir::Cache", folder),
        setting("Dir::State::lists", &sh.create_dir(folder.join("lists"))?),
        "-oDebug::NoLocking=true".to_owned(),
        "-oAPT::Sandbox::User=root".to_owned(),
        "-oAcquire::IndexTargets::deb::DEP-11::DefaultEnabled=false".to_owned(),
    ])
}

fn mirror_of(sh: &Shell, release: &str) -> Result<Option<String>> {
    let format = "$(RELEASE) $(REPO_URI)";
    let sources = cmd!(sh, "apt-get indextargets --no-release-info --format {format}").read()?;
    Ok(sources.lines().find_map(|line| Some(line.strip_prefix(release)?.strip_prefix(' ')?.into())))
}

/// The installed file of `package` whose path ends in `suffix`.
pub fn installed_file(sh: &Shell, package: &str, suffix: &str) -> Result<PathBuf> {
    let files = cmd!(sh, "dpkg-query --listfiles {package}").read()?;
    let file = files.lines().find(|file| file.ends_with(suffix));
    Ok(file.with_context(|| format!("the package {package} has no file *{suffix}"))?.into())
}

/// Finds a program on `PATH`.
pub fn which(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

fn require_debian(purpose: &str, packages: &[&str]) -> Result<()> {
    ensure!(
        which("apt-get").is_some() && which("dpkg-query").is_some(),
        "this system has no apt, so nothing was installed. For {purpose}, it needs its \
         counterparts of these Debian packages: {}",
        packages.join(" ")
    );
    Ok(())
}

fn is_installed(sh: &Shell, package: &str) -> bool {
    let format = "${db:Status-Status}\n";
    cmd!(sh, "dpkg-query --show --showformat={format} {package}")
        .ignore_stderr()
        .read()
        .is_ok_and(|states| states.lines().any(|state| state == "installed"))
}

fn update(sh: &Shell) -> Result<()> {
    static DONE: AtomicBool = AtomicBool::new(false);
    // One unreachable source fails the update, while the packages may well come from another.
    if !DONE.swap(true, Ordering::Relaxed)
        && let Err(error) = as_root(sh)?.args(["apt-get", "update", "-q"]).run()
    {
        eprintln!("Going on with the package lists as they are: {error}");
    }
    Ok(())
}

fn apt_get<'a>(sh: &'a Shell, verb: &str) -> Result<Cmd<'a>> {
    Ok(as_root(sh)?.args(["apt-get", verb, "-qy", "--no-install-recommends"]).args([
        "--no-remove",
        "-o",
        "DPkg::Lock::Timeout=600",
    ]))
}

fn as_root(sh: &Shell) -> Result<Cmd<'_>> {
    if cmd!(sh, "id -u").read()? == "0" {
        Ok(cmd!(sh, "env DEBIAN_FRONTEND=noninteractive"))
    } else if which("sudo").is_some() {
        Ok(cmd!(sh, "sudo env DEBIAN_FRONTEND=noninteractive"))
    } else {
        bail!("there is no sudo here: install the packages named above as root, then try again")
    }
}
