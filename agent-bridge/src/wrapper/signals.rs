//! Catching signals, and stopping or dying as the command did.

use libc::c_int;
use rustix::process::{Resource, Rlimit, setrlimit};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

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
    signals.extend(
        [libc::SIGPWR]
            .into_iter()
            .chain(libc::SIGRTMIN()..=libc::SIGRTMAX()),
    );
    #[cfg(target_os = "macos")]
    signals.push(libc::SIGINFO);
    signals
}

pub const ENDING: [c_int; 5] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGKILL,
];

/// One for each process. It is readable while a signal waits.
pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

impl Signals {
    /// Catches those that are passed on, and `SIGCHLD`. It unblocks every signal, since only the command may choose
    /// to put one off. It also keeps the terminal from stopping this process: only the command's own stop does that.
    pub fn catch() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        let caught = passed_on().into_iter().chain([libc::SIGCHLD]);
        let delivery = SignalDelivery::with_pipe(reader, writer, WithRawSiginfo, caught)?;
        set(libc::SIGTTIN, libc::SIG_IGN);
        set(libc::SIGTTOU, libc::SIG_IGN);
        Mask::empty().restore();
        Ok(Self(delivery))
    }

    pub fn take(&mut self) -> Vec<c_int> {
        self.0.pending().map(|signal| signal.si_signo).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

/// `action` is `SIG_DFL` or `SIG_IGN`.
pub fn set(signal: c_int, action: libc::sighandler_t) {
    // SAFETY: neither action runs any code.
    unsafe { libc::signal(signal, action) };
}

/// Sends a signal that this process meanwhile treats by `action`.
pub fn send_with_own_action(target: i32, signal: c_int, action: libc::sighandler_t) {
    // SAFETY: the struct is plain data, and goes back as the system filled it in.
    unsafe {
        let mut before: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut before);
        set(signal, action);
        send(target, signal);
        libc::sigaction(signal, &before, std::ptr::null_mut());
    }
}

/// The signals that were blocked before all were.
#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    pub fn block_all() -> Self {
        // SAFETY: both sets are plain data, and are filled in before they are read.
        unsafe {
            let mut all = std::mem::zeroed();
            let mut before = std::mem::zeroed();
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
    send_with_own_action(
        if whole_job {
            0
        } else {
            std::process::id() as i32
        },
        signal,
        libc::SIG_DFL,
    );
}

/// Returns only where a process cannot be killed, as the first in a container, with a shell's code for it.
pub fn die_by(signal: c_int) -> ExitCode {
    // A second core would take the place of the command's.
    _ = setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    );
    set(signal, libc::SIG_DFL);
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(signal) };
    ExitCode::from(128 + signal as u8)
}
