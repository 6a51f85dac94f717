//! Signals as bytes on a pipe, and stopping or dying as the command did.

use libc::c_int;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::process::ExitCode;
use std::sync::atomic::{AtomicI32, Ordering};

/// What people and programs send to a process on purpose. A container's stop signal may be any of them.
fn passed_on() -> Vec<c_int> {
    let mut signals = vec![
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGABRT,
        libc::SIGTERM,
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGVTALRM,
        libc::SIGPROF,
        libc::SIGXCPU,
        libc::SIGIO,
        libc::SIGURG,
        libc::SIGTSTP,
        libc::SIGWINCH,
    ];
    #[cfg(target_os = "linux")]
    signals.extend([libc::SIGPWR].into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()));
    #[cfg(target_os = "macos")]
    signals.push(libc::SIGINFO);
    signals
}

pub const ENDING: [c_int; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGKILL];

static PIPE: AtomicI32 = AtomicI32::new(-1);

/// One for each process. It is readable while a signal waits.
pub struct Signals(PipeReader);

impl Signals {
    /// Catches those that are passed on, and `SIGCHLD`. It unblocks every signal, since only the command may choose
    /// to put one off. It also keeps the terminal from stopping this process: only the command's own stop does that.
    pub fn catch() -> io::Result<Self> {
        extern "C" fn note(signal: c_int) {
            // SAFETY: `write` is async-signal-safe, and the byte outlives it. It sets `errno` only where
            // thousands of signals lie unread.
            unsafe { libc::write(PIPE.load(Ordering::Relaxed), [signal as u8].as_ptr().cast(), 1) };
        }
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        PIPE.store(writer.into_raw_fd(), Ordering::Relaxed);
        for signal in passed_on().into_iter().chain([libc::SIGCHLD]) {
            set(signal, note as extern "C" fn(c_int) as libc::sighandler_t);
        }
        [libc::SIGTTIN, libc::SIGTTOU].into_iter().for_each(|signal| _ = set(signal, libc::SIG_IGN));
        Mask::empty().restore();
        Ok(Self(reader))
    }

    pub fn take(&self) -> Vec<c_int> {
        let mut bytes = [0; 256];
        let len = (&self.0).read(&mut bytes).unwrap_or(0);
        bytes[..len].iter().map(|&signal| signal.into()).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Gives what the signal did before.
pub fn set(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: every action given is a default, or the handler above.
    unsafe { libc::signal(signal, action) }
}

/// The signals that were blocked before all were.
#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    pub fn block_all() -> Self {
        // SAFETY: both sets are plain data, and are filled in before they are read.
        unsafe {
            let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self(before)
        }
    }

    fn empty() -> Self {
        // SAFETY: the set is plain data, and is filled in before it is read.
        unsafe {
            let mut none = std::mem::zeroed();
            libc::sigemptyset(&mut none);
            Self(none)
        }
    }

    pub fn restore(&self) {
        // SAFETY: the set came from the system.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// A negative `target` is a process group, and 0 is this one's.
pub fn send(target: i32, signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(target, signal) };
}

/// Returns once this process is continued. `whole_job` stops its group too, as the terminal would have.
pub fn stop_by(signal: c_int, whole_job: bool) {
    let before = set(signal, libc::SIG_DFL);
    send(if whole_job { 0 } else { std::process::id() as i32 }, signal);
    set(signal, before);
}

/// Returns only where a process cannot be killed, as the first in a container, with a shell's code for it.
pub fn die_by(signal: c_int) -> ExitCode {
    // A second core would take the place of the command's.
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    set(signal, libc::SIG_DFL);
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal) };
    ExitCode::from(128 + signal as u8)
}
