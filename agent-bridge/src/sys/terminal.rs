//! An agent's terminal, seen from outside: when it last sent input, and getting the attention
//! of whoever sits at it. Nothing is typed into it from here.

use crate::sys::clock;
use crate::sys::log::OrLog;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_redact::text::printable;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;
use rustix::termios::{LocalModes, tcgetattr};
use std::os::fd::OwnedFd;
use std::path::Path;

/// Linux moves a terminal's access time only when it crosses a multiple of this.
const ACCESS_STEP: Millis = 8 * SECOND;

/// Reading a key, or a report of the focus or the mouse, moves the device's access time, and output does not.
pub fn last_input(terminal: &Path) -> Option<Millis> {
    Some(clock::millis(terminal.metadata().ok()?.accessed().ok()?))
}

/// Sets the access time back a step, so that the very next input moves it. Gives whether that input will.
pub fn watch_for_input(terminal: &Path, now: Millis) -> bool {
    let Some(at) = last_input(terminal) else {
        return false;
    };
    if at + ACCESS_STEP <= now {
        return true;
    }
    let last_access = Timespec {
        tv_sec: (now.saturating_sub(ACCESS_STEP) / SECOND) as i64,
        tv_nsec: 0,
    };
    let times = Timestamps {
        last_access,
        last_modification: Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_OMIT,
        },
    };
    rustix::fs::utimensat(CWD, terminal, &times, AtFlags::empty()).is_ok()
}

/// Whether the program at this terminal takes each key as it is pressed, and not whole lines.
pub fn takes_single_keys(terminal: &Path) -> bool {
    let modes = open(terminal).and_then(tcgetattr);
    modes.is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
}

/// Whether a program is inside a read of this terminal. Linux lets one reader in at a time, and turns away a second
/// that will not wait. This one asks for no bytes, and so takes none.
pub fn is_being_read(terminal: &Path) -> bool {
    open(terminal).is_ok_and(|device| rustix::io::read(device, &mut [0; 0]) == Err(Errno::AGAIN))
}

fn open(terminal: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(
        terminal,
        OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

/// The bell, and a desktop notification in both forms that terminals know (OSC 9 and OSC 777).
pub fn notification(text: &str) -> String {
    let text = printable(text).replace(';', ",");
    format!("\x07\x1b]9;Beckon: {text}\x07\x1b]777;notify;Beckon;{text}\x07")
}

/// Prints nothing visible, so an agent's screen stays whole. A terminal that is not reading is skipped.
pub fn notify(terminal: &Path, text: &str) {
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(device) = rustix::fs::open(terminal, flags, Mode::empty()) {
        rustix::io::write(device, notification(text).as_bytes()).or_log("notify a terminal");
    }
}

/// The desktop's own notification, for terminals that show none. The text is an argument, never script.
pub fn notify_desktop(text: &str) {
    let text = printable(text);
    let mut command;
    if cfg!(target_os = "macos") {
        command = tokio::process::Command::new("osascript");
        let script = [
            "on run argv",
            "display notification (item 1 of argv) with title \"Beckon\"",
            "end run",
        ];
        command
            .args(script.iter().flat_map(|line| ["-e", line]))
            .args(["--", &text]);
    } else {
        command = tokio::process::Command::new("notify-send");
        command.args([
            "--",
            "Beckon",
            &text
                .replace('\\', "\\\\")
                .replace('&', "&amp;")
                .replace('<', "&lt;"),
        ]);
    }
    let null = std::process::Stdio::null;
    command
        .stdin(null())
        .stdout(null())
        .stderr(null())
        .spawn()
        .or_log("notify the desktop");
}
