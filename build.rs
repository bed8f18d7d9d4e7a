//! Compiles the C++ half of the bridge, when CMake asks for it.

fn main() {
    println!("cargo::rerun-if-changed=src/bridge/ffi.rs");
    println!("cargo::rerun-if-changed=src/bridge/types.rs");
    println!("cargo::rerun-if-changed=src/cpp/callbacks.h");
    #[cfg(feature = "bridge")]
    cxx_build::bridges(["src/bridge/types.rs", "src/bridge/ffi.rs"])
        .include("src/cpp")
        .std("c++17")
        .compile("neograph-pg-bridge");
}
