fn main() {
    // Thunks, callbacks and thread destructors point into the library for the life of the process.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    // A symbol that is missing must stop the build, and not the recorded program.
    println!("cargo::rustc-link-arg=-Wl,-z,defs");
    println!("cargo::rustc-check-cfg=cfg(freestanding)");
}
