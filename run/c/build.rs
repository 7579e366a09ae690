//! Gives the shared library a name of its own. Without one, a program looks for it at the path that it was linked by.

fn main() {
    // For Android with no NDK, the linker is LLD itself and not a compiler.
    let is_bare = std::env::var("RUSTC_LINKER").is_ok_and(|linker| linker.ends_with("lld"));
    let prefix = if is_bare { "" } else { "-Wl," };
    println!("cargo::rustc-cdylib-link-arg={prefix}-soname=libgputape_model.so");
    println!("cargo::rerun-if-changed=build.rs");
}
