//! Links for Android: with the NDK if there is one, and else against stand-ins for bionic.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace;

/// Android 8, the first whose loader has `__loader_dlsym`.
pub const API: u32 = 26;

const IMPORTS: &str = include_str!("../../android/imports.txt");
const START: &str = include_str!("../../android/start.s");

pub enum Linker {
    /// The NDK's compiler driver.
    Ndk(PathBuf),
    /// LLD, and the folder of stand-ins.
    Bare(PathBuf, PathBuf),
}

impl Linker {
    pub fn find(sh: &Shell, lld: &Path) -> Result<Linker> {
        Ok(
            match ndk(&|name| sh.var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from))?
            {
                Some(clang) => Linker::Ndk(clang),
                None => Linker::Bare(lld.into(), stand_ins(sh, lld)?),
            },
        )
    }

    /// The linker, and flags for rustc.
    pub fn settings(&self, is_library: bool) -> (PathBuf, Vec<String>) {
        let options = ["-zmax-page-size=16384", "-zdefs", "--pack-dyn-relocs=android"];
        match self {
            Linker::Ndk(clang) => {
                (clang.clone(), options.map(|option| format!("-Clink-arg=-Wl,{option}")).into())
            }
            Linker::Bare(lld, folder) => {
                let mut flags = Vec::from(options.map(|option| format!("-Clink-arg={option}")));
                flags.push("-Clinker-flavor=ld.lld".into());
                flags.push(format!("-Clink-arg=-L{}", folder.display()));
                if !is_library {
                    // The unwinder is part of the NDK.
                    flags.push("-Cpanic=abort".into());
                    flags.push("-Clink-arg=--dynamic-linker=/system/bin/linker64".into());
                    flags.push(format!("-Clink-arg={}", folder.join("start.o").display()));
                }
                (lld.clone(), flags)
            }
        }
    }
}

/// The compiler of the NDK that a variable names, or of the newest one in the SDK.
fn ndk(variable: &dyn Fn(&str) -> Option<PathBuf>) -> Result<Option<PathBuf>> {
    let inside =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let clang = |ndk: &Path| {
        inside(ndk.join("toolchains/llvm/prebuilt"))
            .map(|host| host.join(format!("bin/aarch64-linux-android{API}-clang")))
            .find(|path| path.is_file())
    };
    for name in ["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK"] {
        if let Some(ndk) = variable(name) {
            let found = clang(&ndk);
            ensure!(
                found.is_some(),
                "{name} is {}, which holds no NDK; correct it, or unset it to link without one",
                ndk.display()
            );
            return Ok(found);
        }
    }
    let usual = variable("HOME").map(|home| home.join("Android/Sdk"));
    let sdks = [variable("ANDROID_HOME"), variable("ANDROID_SDK_ROOT"), usual];
    let ndks = sdks.into_iter().flatten().flat_map(|sdk| inside(sdk.join("ndk")));
    Ok(ndks
        .filter_map(|ndk| Some((ndk.file_name()?.to_owned(), clang(&ndk)?)))
        .max()
        .map(|it| it.1))
}

/// Each library in `imports.txt`, with the names that it has.
pub fn imports() -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static str>)> {
    let sections = IMPORTS.split("\n[").skip(1).filter_map(|section| section.split_once(']'));
    sections.map(|(library, names)| (library, names.split_whitespace()))
}

/// Makes libraries that have bionic's names and nothing else, and the code that starts a program.
fn stand_ins(sh: &Shell, lld: &Path) -> Result<PathBuf> {
    // The name is among the flags, so cargo links again when the contents change.
    let mut hasher = DefaultHasher::new();
    (IMPORTS, START).hash(&mut hasher);
    let folder = workspace::target(sh)?.join(format!("bionic/{:016x}", hasher.finish()));
    let last = folder.join("libunwind.a");
    if last.exists() {
        return Ok(folder);
    }
    let assemble = |name: &str, text: &str| {
        let object = sh.create_dir(&folder)?.join(name).with_extension("o");
        cmd!(sh, "rustc --target aarch64-linux-android --crate-type lib --emit obj -o {object} -")
            .stdin(format!("#![no_std] core::arch::global_asm!({text:?});"))
            .quiet()
            .run()?;
        anyhow::Ok(object)
    };
    for (library, names) in imports() {
        let mut text = String::new();
        for name in names {
            let kind = if name == "environ" { "object" } else { "function" };
            writeln!(text, ".globl {name}\n.type {name}, %{kind}\n{name}: ret")?;
        }
        let object = assemble(library, &text)?;
        cmd!(sh, "{lld} -flavor gnu -shared -soname {library} {object} -o {folder}/{library}")
            .quiet()
            .run()?;
    }
    assemble("start", START)?;
    sh.write_file(last, "!<arch>\n")?;
    Ok(folder)
}

#[test]
fn the_named_ndk_is_used_or_else_the_newest_in_the_sdk() {
    let (sh, sdk) = (Shell::new().unwrap(), tempfile::tempdir().unwrap());
    let folder = |version: &str| sdk.path().join("ndk").join(version);
    let clang = |version| {
        folder(version)
            .join("toolchains/llvm/prebuilt/linux-x86_64/bin/aarch64-linux-android26-clang")
    };
    let with = |set: &str, value: PathBuf| ndk(&|name| (name == set).then(|| value.clone()));
    assert_eq!(with("ANDROID_HOME", sdk.path().into()).unwrap(), None);
    ["26.1", "27.0"].into_iter().for_each(|version| sh.write_file(clang(version), "").unwrap());
    assert_eq!(with("ANDROID_HOME", sdk.path().into()).unwrap(), Some(clang("27.0")));
    assert_eq!(with("ANDROID_NDK_HOME", folder("26.1")).unwrap(), Some(clang("26.1")));
    assert!(with("ANDROID_NDK_HOME", folder("25.0")).is_err());
}
