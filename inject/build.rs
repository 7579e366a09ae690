fn main() {
    // Thunks, callbacks and thread destructors point into the library for the life of the process.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-check-cfg=cfg(freestanding)");
}
