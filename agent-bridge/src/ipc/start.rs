//! Starting the daemon on demand.

use super::Client;
use crate::home::Home;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// A daemon listens within milliseconds; this is for a machine that is swapping.
const START_LIMIT: Timespec = Timespec { tv_sec: 4, tv_nsec: 0 };
/// Where the system cannot close every inherited descriptor at once, so many are closed one by one.
const USUAL_DESCRIPTORS: libc::c_int = 1024;
/// The daemon outlives whoever started it, so it must hold none of that one's secrets or identity.
const NOT_INHERITED: [&str; 9] = [
    "BECKON_JOIN",
    "BECKON_RECOVERY_KEY",
    "FLEET_",
    "CLAUDE",
    "ANTHROPIC_",
    "CODEX_",
    "OPENAI_",
    "OPENCODE",
    "GEMINI_",
];

/// Callers take turns, so of twenty at once one starts the daemon and the others find it.
pub(super) fn start(home: &Home) -> io::Result<Client> {
    home.create()?;
    let turn = File::create(home.file("start.lock"))?;
    turn.lock()?;
    if let Ok(client) = Client::connect(home) {
        return Ok(client);
    }
    let mut command = Command::new(own_program()?);
    command.arg("daemon").current_dir("/").env("BECKON_HOME", home.path());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(home.file("daemon.log"))?);
    let own = |name: &std::ffi::OsString| NOT_INHERITED.iter().any(|start| name.to_string_lossy().starts_with(start));
    std::env::vars_os().map(|(name, _)| name).filter(own).for_each(|name| _ = command.env_remove(name));
    // Unless the daemon has yet to join with it.
    if let Some(link) = crate::fleet::unused_link(home) {
        command.env("BECKON_JOIN", link);
    }
    // The daemon has another working folder.
    for name in crate::net::CA_VARIABLES {
        command.envs(std::env::var_os(name).and_then(|path| std::path::absolute(path).ok()).map(|path| (name, path)));
    }
    // SAFETY: `detach` makes only system calls that are safe between fork and exec.
    let mut child = unsafe { command.pre_exec(detach) }.spawn()?;
    child.wait()?;
    // The daemon prints a line once it listens, and the pipe closes if it fails.
    if let Some(output) = &child.stdout {
        _ = poll(&mut [PollFd::new(output, PollFlags::IN)], Some(&START_LIMIT));
    }
    Client::connect(home).map_err(|error| {
        io::Error::new(error.kind(), format!("the daemon did not start; see {}", home.file("daemon.log").display()))
    })
}

/// A wrapper, `ask` or `watch` can outlive an upgrade. Linux then marks its path, where the new binary now is.
fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map_or_else(|| path.clone(), |place| OsStr::from_bytes(place).into()))
}

/// Leaves the caller's session and process tree, which an agent kills whole, and its open files.
pub fn detach() -> io::Result<()> {
    // SAFETY: all of these are async-signal-safe, and touch no memory of this process.
    unsafe {
        libc::setsid();
        #[cfg(target_os = "linux")]
        let has_marked_all = libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) == 0;
        #[cfg(not(target_os = "linux"))]
        let has_marked_all = false;
        if !has_marked_all {
            (3..USUAL_DESCRIPTORS).for_each(|descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC));
        }
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        }
    }
}
