//! This program as a file: its platform, its hash, and telling the same of another build.

use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::roster::{Build, MAX_BUILD_BYTES};
use ring::digest;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// A build for another platform cannot be asked for its version, so each carries it where it can be found.
const MARK: &str = concat!(
    "\0beckon agent-bridge version ",
    env!("CARGO_PKG_VERSION"),
    "\0"
);
const MAX_VERSION_BYTES: usize = 64;

pub fn platform() -> &'static str {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "Linux-x86_64",
        ("linux", "aarch64") => "Linux-aarch64",
        ("macos", "aarch64") => "Darwin-arm64",
        ("macos", "x86_64") => "Darwin-x86_64",
        _ => "another platform",
    }
}

/// On Linux, the file that runs, even once another has taken its name.
pub fn own_file() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// It holds little of the file at a time, for the daemon's sake.
pub fn own_hash() -> io::Result<String> {
    let mut file = File::open(own_file()?)?;
    let mut context = digest::Context::new(&digest::SHA256);
    let mut buffer = [0; 32 * 1024];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(beckon_protocol::ids::hex(context.finish().as_ref())),
            count => context.update(&buffer[..count]),
        }
    }
}

pub fn read_build(path: &Path) -> Result<(Build, Vec<u8>)> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BUILD_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_BUILD_BYTES,
        "{name} is over {} MiB; publish a release build",
        MAX_BUILD_BYTES >> 20
    );
    let (Some(platform), Some(version)) = (platform_of(&bytes), version_in(&bytes)) else {
        bail!(
            "{name} is not an agent-bridge program for Linux or macOS on x86-64 or ARM; if it is an archive, unpack it first"
        );
    };
    let build = Build {
        platform: platform.to_owned(),
        version: version.to_owned(),
        sha256: Build::hash_of(&bytes),
        bytes: bytes.len() as u64,
    };
    Ok((build, bytes))
}

/// By the magic number and the processor's code in an ELF or Mach-O header.
fn platform_of(program: &[u8]) -> Option<&'static str> {
    match (program.get(..4)?, program.get(4..8)?, program.get(18..20)?) {
        (b"\x7fELF", _, [62, 0]) => Some("Linux-x86_64"),
        (b"\x7fELF", _, [183, 0]) => Some("Linux-aarch64"),
        (b"\xcf\xfa\xed\xfe", [12, 0, 0, 1], _) => Some("Darwin-arm64"),
        (b"\xcf\xfa\xed\xfe", [7, 0, 0, 1], _) => Some("Darwin-x86_64"),
        _ => None,
    }
}

fn version_in(program: &[u8]) -> Option<&str> {
    // The compiler would otherwise keep only the part that is searched for.
    let mark = std::hint::black_box(MARK);
    let words = &mark[..mark.rfind(' ')? + 1];
    let rest = &program[memchr::memmem::find(program, words.as_bytes())? + words.len()..];
    let end = rest
        .iter()
        .take(MAX_VERSION_BYTES)
        .position(|byte| *byte == 0)?;
    std::str::from_utf8(&rest[..end]).ok()
}
