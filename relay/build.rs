//! Lists the built web app's files, so that `app.rs` can embed them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=web");
    let mut files = Vec::new();
    if Path::new("web").is_dir() {
        list(Path::new("web"), &mut files)?;
    }
    files.sort();
    let row = |path: &PathBuf| {
        let path = path.to_string_lossy().replace('\\', "/");
        let name = &path["web/".len()..];
        format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),\n")
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("web.rs"), format!("&[{}]", files.iter().map(row).collect::<String>()))
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { list(&path, files)? } else { files.push(path) }
    }
    Ok(())
}
