//! The floor for any hook: a Rust program that does nothing, linked as Cargo does by default.

fn main() {}
