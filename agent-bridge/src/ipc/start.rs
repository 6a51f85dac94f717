//! Starting the daemon on demand.

use super::{Client, DAEMON_LOCK, is_readable, keep_own_variables, socket_path};
use crate::sys::home::Home;
use crate::sys::log;
use crate::sys::log::OrLog;
use crate::sys::runfiles::Stamp;
use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// A daemon listens within milliseconds. This is for a machine that is swapping, for a daemon that is still
/// stopping, and for one that has yet to notice that its socket was deleted.
pub(super) const START_LIMIT: Duration = Duration::from_secs(4);
/// A socket that refuses is a dying daemon's, which lets go of its lock within this, or another machine's.
const DEATH_LIMIT: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(5);
/// A daemon can be killed as it starts. One that fails twice will go on failing.
const MAX_STARTS: usize = 2;
/// Where the system cannot close every inherited descriptor at once, so many are closed one by one.
const USUAL_DESCRIPTORS: libc::c_int = 1024;

/// Callers take turns, so of twenty at once one starts the daemon and the others find it.
pub(super) fn start(home: &Home) -> io::Result<Client> {
    home.create()?;
    let deadline = Instant::now() + START_LIMIT;
    let failed = || {
        io::Error::other(format!(
            "the daemon did not start; see {}",
            home.file(log::FILE).display()
        ))
    };
    let turn = File::create(home.file("start.lock"))?;
    loop {
        match turn.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Err(failed()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
        }
        if let Ok(client) = Client::connect(home) {
            return Ok(client);
        }
    }
    for _ in 0..MAX_STARTS {
        if let Some(client) = find(home, deadline)? {
            return Ok(client);
        }
        if Instant::now() < deadline {
            spawn(home, deadline)?;
        }
    }
    find(home, deadline)?.ok_or_else(failed)
}

pub(super) fn find(home: &Home, deadline: Instant) -> io::Result<Option<Client>> {
    let has_socket = socket_path(home).is_ok_and(|path| path.exists());
    let deadline = if has_socket {
        Instant::now() + DEATH_LIMIT
    } else {
        deadline
    };
    loop {
        if let Ok(client) = Client::connect(home) {
            return Ok(Some(client));
        }
        let lock = File::open(home.file(DAEMON_LOCK));
        if !lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))) {
            return Ok(None);
        }
        if Instant::now() >= deadline {
            let fix = "if another machine or sandbox shares that folder, give each a BECKON_HOME of its own";
            let folder = home.path().display();
            return Err(io::Error::other(format!(
                "a daemon holds {folder} and cannot be reached from here; {fix}"
            )));
        }
        std::thread::sleep(POLL);
    }
}

/// Returns once the new daemon listens, or has failed.
fn spawn(home: &Home, deadline: Instant) -> io::Result<()> {
    let mut command = Command::new(
        &program()
            .ok_or_else(|| io::Error::other("cannot find this program's file"))?
            .path,
    );
    command.arg("daemon").current_dir("/");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log::open(home)?);
    keep_own_variables(&mut command, home);
    // SAFETY: `detach` makes only system calls that are safe between fork and exec.
    let mut child = unsafe { command.pre_exec(detach) }.spawn()?;
    // Where this process ignores `SIGCHLD`, the wait ends in an error.
    child.wait().or_log("wait for the daemon");
    // The daemon prints a line once it listens, and the pipe closes if it fails.
    if let Some(output) = &child.stdout {
        is_readable(output, deadline.saturating_duration_since(Instant::now()));
    }
    Ok(())
}

/// Where this program was installed, and which file was there, when first asked.
struct Program {
    path: PathBuf,
    stamp: Option<Stamp>,
}

fn program() -> Option<&'static Program> {
    static PROGRAM: OnceLock<Option<Program>> = OnceLock::new();
    let find = || {
        let path = std::env::current_exe().ok()?;
        // Linux marks the path of a program that has been replaced.
        Some(
            match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
                Some(place) => Program {
                    path: OsStr::from_bytes(place).into(),
                    stamp: None,
                },
                None => Program {
                    stamp: path.metadata().ok().map(Stamp::from),
                    path,
                },
            },
        )
    };
    PROGRAM.get_or_init(find).as_ref()
}

/// For a process that can outlive an upgrade, which may move its file aside and put the new one in its place.
pub fn remember_program() {
    program();
}

pub fn program_path() -> Option<&'static std::path::Path> {
    Some(&program()?.path)
}

/// False once another program has been installed in this one's place.
pub fn is_program_current() -> bool {
    program().is_none_or(|program| program.stamp == program.path.metadata().ok().map(Stamp::from))
}

/// Leaves the caller's session and process tree, which an agent kills whole, its open files and its signal settings.
pub fn detach() -> io::Result<()> {
    // SAFETY: all of these are async-signal-safe, and touch no memory of this process but the set.
    unsafe {
        libc::setsid();
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // Under the caller's `ulimit -f`, a write then fails as on a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        #[cfg(target_os = "linux")]
        let has_marked_all = libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        ) == 0;
        #[cfg(not(target_os = "linux"))]
        let has_marked_all = false;
        if !has_marked_all {
            for descriptor in 3..USUAL_DESCRIPTORS {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        }
    }
}
