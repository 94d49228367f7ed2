// SPDX-License-Identifier: MIT OR Apache-2.0

//! Packs the agent's relocations, which in their plain form take a twenty-fifth of it on x86-64.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The static arm64 agent has a fixed address, and so none to pack.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
