//! Link options that shorten the start of a hook, which runs on every tool call, and keep the daemon light.
//! They are here, and not in a Cargo configuration, so that `cargo install` gets them too.
//! docs/performance.md has the reasons.

use std::env::var;
use std::path::Path;
use std::process::Command;

/// The functions that a hook runs, then those of the daemon and of `run`. `scripts/order-code` writes it.
const ORDER: &str = include_str!("code-order.txt");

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
    // The kernel maps code 64 KB at a time, so what runs together is put together.
    if let Some(script) = order_script() {
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
}

fn ask_linker(question: &str) -> Option<String> {
    let linker = var("RUSTC_LINKER").unwrap_or_else(|_| "cc".to_owned());
    let output = Command::new(linker).arg(question).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

fn static_unwinder() -> Option<String> {
    ask_linker("-print-file-name=libgcc_eh.a").filter(|path| Path::new(path).is_absolute() && !path.contains(','))
}

/// A name that no longer matches does no harm. Only GNU ld and LLD read such a script, so a build that
/// may have chosen another linker goes without.
fn order_script() -> Option<String> {
    let chooses_linker = var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    let is_usual = |version: String| version.starts_with("GNU ld") || version.contains("LLD");
    if var("PROFILE").ok()? != "release" || chooses_linker || !is_usual(ask_linker("-Wl,--version")?) {
        return None;
    }
    let names = ORDER.lines().filter(|line| !line.starts_with('#'));
    let sections: String = names.map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n")).collect();
    let path = format!("{}/order.ld", var("OUT_DIR").ok()?);
    std::fs::write(&path, format!("SECTIONS {{ .text.ordered : {{\n{sections}}} }} INSERT BEFORE .text;\n")).ok()?;
    Some(path)
}
