//! The files in `target/dist`.

use std::fs;

use crate::rig::*;

fn readelf(rig: &Rig, option: &str, triple: &str, file: &str) -> String {
    rig.command("readelf")
        .args(["-W", option])
        .arg(built(&format!("dist/{triple}/{file}")))
        .ok()
        .stdout
}

fn needed(rig: &Rig, triple: &str, file: &str) -> Vec<String> {
    let text = readelf(rig, "-d", triple, file);
    let name =
        |line: &str| Some(line.split_once("Shared library: [")?.1.trim_end_matches(']').into());
    text.lines().filter_map(name).collect()
}

#[track_caller]
fn is_aligned(rig: &Rig, triple: &str, file: &str, page: u64) -> bool {
    let text = readelf(rig, "-l", triple, file);
    let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    let loads = text.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let loads = Vec::from_iter(loads.filter(|words| words.first() == Some(&"LOAD")));
    assert!(!loads.is_empty());
    loads.iter().all(|words| {
        number(words[words.len() - 1]) >= page && number(words[1]) % page == number(words[2]) % page
    })
}

#[test]
fn the_injected_library_is_small_and_needs_only_libc_and_libdl() {
    let rig = Rig::new();
    for triple in [ANDROID, STATIC, GNU, HOST] {
        let size = fs::metadata(built(&format!("dist/{triple}/libgputape.so"))).unwrap().len();
        assert!(size < 640 << 10, "the library for {triple} has {size} bytes");
        let needed = needed(&rig, triple, "libgputape.so");
        assert!(needed.iter().any(|name| name.starts_with("libc.so")));
        assert!(
            needed.iter().all(|name| name.starts_with("libc.so") || name.starts_with("libdl.so")),
            "{needed:?}"
        );
    }
}

#[test]
fn the_android_files_have_bionics_interpreter_alignment_and_names() {
    let rig = Rig::new();
    assert!(readelf(&rig, "-l", ANDROID, "gputape").contains("interpreter: /system/bin/linker64]"));
    assert!(readelf(&rig, "-h", ANDROID, "gputape").contains("DYN"), "Android runs only PIEs");
    let known = fs::read_to_string(source("xtask/android/imports.txt")).unwrap();
    let known = Vec::from_iter(known.split_once("\n[").unwrap().1.split(['[', ']', ' ', '\n']));
    for file in ["gputape", "libgputape.so", "libgputape_model.so"] {
        assert!(is_aligned(&rig, ANDROID, file, 16 << 10));
        assert!(!readelf(&rig, "-l", ANDROID, file).contains(" TLS "), "ELF TLS needs Android 10");
        assert!(!readelf(&rig, "-d", ANDROID, file).contains("TEXTREL"));
        let symbols = readelf(&rig, "--dyn-syms", ANDROID, file);
        let imports = symbols.lines().filter(|line| line.contains(" GLOBAL "));
        let imports = Vec::from_iter(
            imports.filter_map(|line| line.split_once(" UND ")?.1.split('@').next()),
        );
        assert!(imports.contains(&"dlopen"));
        for name in
            imports.into_iter().chain(needed(&rig, ANDROID, file).iter().map(String::as_str))
        {
            assert!(
                known.contains(&name),
                "{file} imports {name}, which is not known to be bionic's"
            );
        }
    }
    let symbols = readelf(&rig, "--dyn-syms", ANDROID, "libgputape.so");
    assert!(symbols.contains("UND __loader_dlsym"));
    for name in [" dlsym", " ioctl", " __open_2", " __openat_2", " clSetKernelArg"] {
        assert!(
            symbols.lines().any(|line| line.ends_with(name) && !line.contains("UND")),
            "{name}"
        );
    }
    assert!(!is_aligned(&rig, HOST, "libgputape.so", 16 << 10), "the check can fail");
}

#[test]
fn the_static_build_has_no_loader_and_carries_both_libraries() {
    let rig = Rig::new();
    assert!(!readelf(&rig, "-l", STATIC, "gputape").contains("INTERP"));
    assert!(needed(&rig, STATIC, "gputape").is_empty());
    for (triple, file) in [(STATIC, "gputape"), (GNU, "gputape"), (GNU, "libgputape.so")] {
        assert!(is_aligned(&rig, triple, file, 64 << 10));
    }
    for (libc, triple) in [("glibc", GNU), ("bionic", ANDROID)] {
        rig.command(built(&format!("dist/{STATIC}/gputape")))
            .args(["library", "-o", "it", "--libc", libc])
            .ok();
        rig.command("cmp").arg("it").arg(built(&format!("dist/{triple}/libgputape.so"))).ok();
    }
}

#[test]
fn each_target_has_the_library_for_models() {
    let rig = Rig::new();
    for triple in [ANDROID, GNU, HOST] {
        let read = |option| readelf(&rig, option, triple, "libgputape_model.so");
        assert!(read("--dyn-syms").contains(" gputape_model_step"));
        assert!(read("-d").contains("soname: [libgputape_model.so]"));
    }
    let archive = built(&format!("dist/{STATIC}/libgputape_model.a"));
    rig.command("grep").args(["-q", "gputape_model_step"]).arg(archive).ok();
    let folder = built(&format!("dist/{GNU}")).display().to_string();
    let flags = [
        &format!("-I{folder}"),
        &format!("-L{folder}"),
        &format!("-Wl,-rpath,{folder}"),
        "-lgputape_model",
    ];
    rig.compile("run/c/examples/run_frames.c", "run_frames").args(flags).ok();
    let mut program = rig.command("qemu-aarch64-static");
    program
        .args(["-L", "/usr/aarch64-linux-gnu", "run_frames"])
        .arg(source("run/tests/advance.tape"));
    program.gives(1, "is a recording, not a model");
}

#[test]
fn each_archive_has_checksums_and_works_where_it_is_unpacked() {
    let rig = Rig::new();
    for triple in [ANDROID, STATIC, GNU, HOST] {
        let name = format!("gputape-{}-{triple}", env!("CARGO_PKG_VERSION"));
        let check = "sha256sum -c SHA256SUMS";
        let script = format!(
            "(cd \"$1\" && {check}) && mkdir -p 'a b' && cd 'a b' && tar xf \"$1\"/{name}.tar.gz && cd {name} && {check}"
        );
        let checked = rig.sh(&script).arg(built(&format!("dist/{triple}"))).ok().stdout;
        assert!(
            checked.contains(".tar.gz: OK") && checked.matches("libgputape.so: OK").count() == 2
        );
        if triple != ANDROID {
            rig.command(rig.path(&format!("a b/{name}/gputape")))
                .args(["record", "-o", "x", "--", "sh", "-c", "exit 3"])
                .gives(3, "");
        }
    }
}

#[test]
fn a_missing_piece_gets_the_command_that_installs_it() {
    let rig = Rig::new();
    script(&rig.path("bin/rustc"), "echo /nowhere");
    let missing = rig
        .xtask("dist static")
        .env("PATH", format!("{}:/bin", rig.path("bin").display()))
        .gives(1, "Run:");
    assert!(missing.stderr.contains(&format!("rustup target add {ANDROID} {STATIC} {GNU}")));
    script(&rig.path("bin/aarch64-linux-gnu-gcc"), "echo libc.so");
    let mut no_gcc = rig.xtask("dist gnu");
    no_gcc
        .env("PATH", format!("{}:/bin", rig.path("bin").display()))
        .gives(1, "apt-get install gcc-aarch64-linux-gnu");
}
