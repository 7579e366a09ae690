use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let schema = [
        gputape_backend_opencl::api::schema::text(),
        gputape_ioctl::kinds::schema(),
        gputape_backend_kgsl::kinds::schema(),
        gputape_backend_i915::kinds::schema(),
    ];
    let packed = lz4_flex::block::compress_prepend_size(schema.concat().as_bytes());
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("schema.lz4"), packed).expect("OUT_DIR can be written");
    println!("cargo::rerun-if-changed=build.rs");

    // Thunks, callbacks and thread destructors point into the library for the life of the process.
    println!("cargo::rustc-link-arg=-znodelete");
    // A symbol that is missing must stop the build, and not the recorded program.
    println!("cargo::rustc-link-arg=-zdefs");
    // As an agent it is opened, not preloaded, and its exports must still come first for an app's libraries.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "android") {
        println!("cargo::rustc-link-arg=-zglobal");
    }
}
