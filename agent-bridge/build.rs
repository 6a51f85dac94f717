//! Link options that shorten the start of a hook, which runs on every tool call. They are here, and not
//! in a Cargo configuration, so that `cargo install` gets them too. docs/performance.md has the reasons.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    let is_native_glibc = var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu") && var("HOST") == Ok(target));
    if is_static || !is_native_glibc {
        return;
    }
    // At a fixed address, the loader has no table of pointers to copy and patch.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // With the unwinder linked in, the C library is the only one to load.
    if let Some(unwinder) = static_unwinder() {
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,{unwinder},--no-whole-archive");
    }
}

fn static_unwinder() -> Option<String> {
    let linker = var("RUSTC_LINKER").unwrap_or_else(|_| "cc".to_owned());
    let output = Command::new(linker).arg("-print-file-name=libgcc_eh.a").output().ok()?;
    let path = String::from_utf8(output.stdout).ok()?.trim().to_owned();
    (Path::new(&path).is_absolute() && !path.contains(',')).then_some(path)
}
