//! What this process was started with and has changed since, which the command must get as it was. Rust's runtime
//! ignores `SIGPIPE` and fills closed standard streams before `main`, so these are noted before the runtime starts.

use super::signals;
use libc::c_int;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering};

/// The signals whose action the wrapper changes before it starts the command.
static WAS_IGNORED: [(c_int, AtomicBool); 3] = [
    (libc::SIGPIPE, AtomicBool::new(false)),
    (libc::SIGCHLD, AtomicBool::new(false)),
    (libc::SIGXFSZ, AtomicBool::new(false)),
];
/// Of stdin, stdout and stderr.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static NOTE_AT_START: extern "C" fn() = note;

extern "C" fn note() {
    for (signal, was_ignored) in &WAS_IGNORED {
        // SAFETY: the struct is plain data, which the call only fills in.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        was_ignored.store(action == libc::SIG_IGN, Ordering::Relaxed);
    }
    for (stream, was_closed) in WAS_CLOSED.iter().enumerate() {
        // SAFETY: it only asks, and takes no pointer.
        let flags = unsafe { libc::fcntl(stream as RawFd, libc::F_GETFD) };
        was_closed.store(flags == -1, Ordering::Relaxed);
    }
}

/// Safe between fork and exec.
pub fn restore_signal_actions() {
    for (signal, was_ignored) in &WAS_IGNORED {
        signals::set(
            *signal,
            if was_ignored.load(Ordering::Relaxed) {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            },
        );
    }
}

/// Closes the standard streams from `first` on that were closed at the start. Only for use between fork and exec.
pub fn restore_closed_streams(first: RawFd) {
    for stream in first..WAS_CLOSED.len() as RawFd {
        if WAS_CLOSED[stream as usize].load(Ordering::Relaxed) {
            // SAFETY: nothing in this process uses it again.
            unsafe { libc::close(stream) };
        }
    }
}
