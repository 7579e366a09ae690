//! Compiles the C in `tests/programs`, each output once in a run.

use super::{Run, settings};
use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

/// A program that links the loader if it calls it.
pub fn program(name: &str) -> PathBuf {
    custom(name, name, &["-lOpenCL"])
}

pub fn layer(name: &str) -> PathBuf {
    library(&format!("layer-{name}.so"), &format!("layers/{name}"), &[])
}

pub fn library(output: &str, source: &str, flags: &[&str]) -> PathBuf {
    custom(output, source, &[&["-shared", "-fPIC"], flags].concat())
}

/// `output` must name one choice of source and flags. Earlier outputs can be linked with `-l`.
pub fn custom(output: &str, source: &str, flags: &[&str]) -> PathBuf {
    once(output, |path| {
        let from_environment = |name| env::var(name).unwrap_or_default();
        let folder = path.parent().unwrap().display().to_string();
        Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()))
            .args(["-std=gnu11", "-Wall", "-Werror", "-g", "-pthread"])
            .args(from_environment("CFLAGS").split_whitespace())
            .arg(settings::programs().join(format!("{source}.c")))
            .arg("-o")
            .arg(path)
            .args(from_environment("LDFLAGS").split_whitespace())
            .args(["-L", &folder, &format!("-Wl,-rpath,{folder}"), "-Wl,--as-needed"])
            .args(flags)
            .arg("-ldl")
            .run()
            .ok();
    })
}

pub fn system_loader() -> PathBuf {
    Command::new(program("loader_path")).run().ok().stdout.into()
}

/// A copy of the loader under another name and SONAME, as Python wheels bundle it.
pub fn renamed_loader() -> PathBuf {
    once("libBundle.so.1", |path| {
        let (old, new) = (b"libOpenCL.so.1\0", b"libBundle.so.1\0");
        let mut bytes = fs::read(system_loader()).unwrap();
        let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
        bytes[at..at + new.len()].copy_from_slice(new);
        fs::write(path, bytes).unwrap();
    })
}

/// A folder for `LD_LIBRARY_PATH` in which `libOpenCL.so.1` is `faulty_loader.c`.
pub fn faulty_loader() -> PathBuf {
    over_loader("faulty", "faulty_loader")
}

/// The same for `phone_driver.c`, which also has Android's name for it.
pub fn phone_driver() -> PathBuf {
    once("phone-driver/libOpenCL.so", |path| symlink("libOpenCL.so.1", path).unwrap());
    over_loader("phone-driver", "phone_driver")
}

fn over_loader(folder: &str, source: &str) -> PathBuf {
    // The real loader's SONAME is this one's file name, so the link is made against a stub
    // with another, whose place a symbolic link to the real loader takes at run time.
    let stub =
        library("libstub.so", "next_library", &["-DLINK=0", "-Wl,-soname,libreal-loader.so"]);
    let flags = ["-Wl,--no-as-needed", stub.to_str().unwrap()];
    let loader = library(&format!("{folder}/libOpenCL.so.1"), source, &flags);
    once(&format!("{folder}/libreal-loader.so"), |path| symlink(system_loader(), path).unwrap());
    loader.parent().unwrap().into()
}

/// Makes a file under a passing name and renames it, so that two runs can share the folder.
fn once(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    static MADE: Mutex<BTreeMap<String, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let path = settings::shared_folder("built").join(name);
    let made = MADE.lock().unwrap().entry(name.into()).or_default().clone();
    made.get_or_init(|| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let fresh = path.with_added_extension(process::id().to_string());
        let _ = fs::remove_file(&fresh);
        make(&fresh);
        fs::rename(&fresh, &path).unwrap();
    });
    path
}
