//! The terminal that the command is given (the inner one), kept in step with the real one (the outer).
//!
//! Until the command changes its terminal's modes, the outer one is left as it is: it echoes, edits lines
//! and sends signals, and a line is taken from it only once the command could be waiting for one. So what
//! is typed ahead for the shell stays there. After that, the outer one is raw and every key is passed on.

mod typing;

use super::mirror::Mirror;
use super::seen::Seen;
use super::signals;
use super::streams::{self, is_readable};
use crate::sys::log::OrLog;
use crate::sys::process;
use rustix::event::{PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::getpgrp;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios,
};
use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Nothing announces a change of modes or of the foreground, so they are looked at this often.
const LOOK_EVERY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
/// A command that only glances at its input is never seen waiting, and gets a line after this long.
const HOLD_LINE: Duration = Duration::from_secs(10);
/// Past this many processes it is quicker to suppose that one waits for a key.
const MAX_PROCESSES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The command's input, output and controlling terminal.
    Whole,
    /// Only its output: it reads the real terminal itself.
    Screen,
    /// Only its output, and stdin is no terminal, so a pager will read its keys from here.
    ScreenAndKeys,
}

pub struct Console {
    pub role: Role,
    outer: OwnedFd,
    master: Arc<OwnedFd>,
    slave: OwnedFd,
    /// The modes that both had at the start.
    original: Termios,
    seen: Seen,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The outer terminal's own modes, while it has others.
    saved: Option<Termios>,
    /// The command has changed its modes at some time.
    wants_keys: bool,
    /// The outer terminal is not the wrapper's to use: the command is stopped, or one of the two is gone.
    released: bool,
    /// Keys for which the inner terminal has had no room yet.
    unsent: Vec<u8>,
    /// What the inner terminal will echo, though the outer one already has.
    echo: Vec<u8>,
    line_since: Option<Instant>,
    /// Present where the wrapper may type.
    mirror: Option<Mirror>,
    /// A person's keys are left in the outer terminal until then, while the wrapper types.
    held_until: Option<Instant>,
}

/// What the wrapper should wake for.
#[derive(Default)]
pub struct Interest<'a> {
    pub device: Option<(BorrowedFd<'a>, PollFlags)>,
    pub look_again: Option<Timespec>,
}

impl Console {
    pub fn open(outer: BorrowedFd, role: Role, seen: Seen) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let original = termios::tcgetattr(outer)?;
        termios::tcsetattr(&slave, OptionalActions::Now, &original)?;
        let outer = reopen(outer, flags).or_else(|_| outer.try_clone_to_owned())?;
        // A job that starts in the background must be stopped when it reads, which only the real one does.
        let role = if role == Role::Whole && !is_foreground(&outer) {
            Role::Screen
        } else {
            role
        };
        let console = Self {
            role,
            outer,
            master: Arc::new(master),
            slave,
            original,
            seen,
            state: Mutex::default(),
        };
        console.resize();
        Ok(console)
    }

    pub fn master(&self) -> Arc<OwnedFd> {
        self.master.clone()
    }

    pub fn slave(&self) -> BorrowedFd<'_> {
        self.slave.as_fd()
    }

    /// Gives whether the command is told of it by that.
    pub fn resize(&self) -> bool {
        if let Ok(size) = termios::tcgetwinsize(&self.outer) {
            self.state()
                .mirror_with(|mirror| mirror.resize(size.ws_row, size.ws_col));
            termios::tcsetwinsize(&self.master, size).or_log("resize the command's terminal");
        }
        self.role == Role::Whole
    }

    /// Gives the outer terminal its modes back, and whether it had others.
    pub fn release(&self) -> bool {
        let mut state = self.state();
        state.released = true;
        state
            .saved
            .take()
            .map(|saved| termios::tcsetattr(&self.outer, OptionalActions::Now, &saved))
            .is_some()
    }

    pub fn resume(&self) {
        let mut state = self.state();
        state.released = false;
        self.follow_modes(&mut state);
        drop(state);
        self.resize();
    }

    /// From here on the inner terminal reads as closed once the command's children have closed it. Read it
    /// empty first: on macOS a terminal's last close waits for its reader, and then drops what is unread.
    pub fn command_ended(&self) {
        streams::let_go(self.slave.as_raw_fd());
    }

    /// Passes output on, changed so that it reaches the screen as if it had gone there directly.
    pub fn show<T>(&self, bytes: &[u8], write: impl FnOnce(&[u8]) -> T) -> T {
        let mut state = self.state();
        state.mirror_with(|mirror| mirror.output(bytes));
        // Before a password's prompt is shown, the echo must be off.
        let inner = self.follow_modes(&mut state);
        let mut bytes = Cow::Borrowed(bytes);
        let newlines = OutputModes::OPOST | OutputModes::ONLCR;
        let is_raw = state.saved.is_some() && self.role != Role::Screen;
        if !is_raw && inner.is_some_and(|inner| inner.output_modes.contains(newlines)) {
            bytes = without_returns(&bytes).into();
        }
        if !state.echo.is_empty() {
            bytes = without_echo(&bytes, &mut state.echo).into();
        }
        drop(state);
        write(&bytes)
    }

    pub fn interest(&self, keeper: u32) -> Interest<'_> {
        let mut state = self.state();
        self.follow_modes(&mut state);
        let is_settled = state.released
            || state.saved.is_some() && self.role == Role::Whole && !state.holds_keys();
        let device = match state.unsent.is_empty() {
            true => self
                .takes_keys(&mut state, keeper)
                .then(|| (self.outer.as_fd(), PollFlags::IN)),
            false => Some((self.master.as_fd(), PollFlags::OUT)),
        };
        Interest {
            device,
            look_again: (!is_settled).then_some(LOOK_EVERY),
        }
    }

    pub fn pass_keys(&self, keeper: u32, command: Option<u32>) {
        let mut state = self.state();
        let Some(inner) = self.follow_modes(&mut state) else {
            return state.unsent.clear();
        };
        if state.unsent.is_empty()
            && self.takes_keys(&mut state, keeper)
            && is_readable(&self.outer)
        {
            let mut keys = [0; 4096];
            match rustix::io::read(&self.outer, &mut keys) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(len) if termios::isatty(&self.outer) => {
                    self.take(&mut state, &keys[..len], &inner, command)
                }
                _ => state.released = true,
            }
        }
        match rustix::io::write(&self.master, &state.unsent) {
            Ok(len) => {
                state.unsent.drain(..len);
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => state.unsent.clear(),
        }
    }

    fn take(&self, state: &mut State, keys: &[u8], inner: &Termios, command: Option<u32>) {
        self.seen.lock().key_pressed = true;
        state.mirror_with(|mirror| mirror.input(keys));
        state.line_since = None;
        state.unsent.extend_from_slice(keys);
        if state.saved.is_none() && inner.local_modes.contains(LocalModes::ICANON) {
            if inner.local_modes.contains(LocalModes::ECHO) {
                state.echo.extend_from_slice(keys);
            }
            // Only Ctrl-D ends a line without a newline.
            if keys.last() != Some(&b'\n') {
                state
                    .unsent
                    .push(inner.special_codes[SpecialCodeIndex::VEOF]);
            }
        }
        // A script around the wrapper is interrupted with its command. The keeper is kept out of it.
        let in_front = termios::tcgetpgrp(&self.master)
            .ok()
            .map(|group| group.as_raw_nonzero().get() as u32);
        if self.role == Role::Whole
            && inner.local_modes.contains(LocalModes::ISIG)
            && in_front == command
        {
            for (key, signal) in [
                (SpecialCodeIndex::VINTR, libc::SIGINT),
                (SpecialCodeIndex::VQUIT, libc::SIGQUIT),
            ] {
                if state.saved.is_some() && keys == [inner.special_codes[key]] {
                    signals::send_with_own_action(0, signal, libc::SIG_IGN);
                }
            }
        }
    }

    fn takes_keys(&self, state: &mut State, keeper: u32) -> bool {
        if state.released
            || state.holds_keys()
            || self.role == Role::Screen
            || !is_foreground(&self.outer)
        {
            return false;
        }
        if state.saved.is_some() || self.role != Role::Whole {
            return state.saved.is_some();
        }
        if !is_readable(&self.outer) {
            state.line_since = None;
            return true;
        }
        let is_overdue = state.line_since.get_or_insert_with(Instant::now).elapsed() > HOLD_LINE;
        is_overdue || !is_readable(&self.slave) && may_be_waiting(keeper)
    }

    /// Gives the inner terminal's modes.
    fn follow_modes(&self, state: &mut State) -> Option<Termios> {
        let inner = termios::tcgetattr(&self.master).ok()?;
        // A shell inside would take the outer terminal's signals for its own, so `Whole` never goes back.
        state.wants_keys = chosen_modes(&inner) != chosen_modes(&self.original)
            || state.wants_keys && self.role == Role::Whole;
        if state.released
            || state.wants_keys == state.saved.is_some()
            || !is_foreground(&self.outer)
        {
            return Some(inner);
        }
        let wanted = state.saved.take().or_else(|| {
            let mut wanted = state
                .saved
                .insert(termios::tcgetattr(&self.outer).ok()?)
                .clone();
            match self.role {
                Role::Screen => wanted = inner.clone(),
                Role::Whole | Role::ScreenAndKeys => wanted.make_raw(),
            }
            if self.role == Role::ScreenAndKeys {
                wanted.local_modes |= inner.local_modes & LocalModes::ISIG;
            }
            Some(wanted)
        });
        _ = termios::tcsetattr(&self.outer, OptionalActions::Now, &wanted?);
        Some(inner)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A terminal that does not control this process has no background.
fn is_foreground(terminal: &OwnedFd) -> bool {
    termios::tcgetpgrp(terminal).map_or(true, |group| group == getpgrp())
}

/// The device itself, opened afresh: making the shell's own description non-blocking would break the shell.
fn reopen(terminal: BorrowedFd, flags: OFlags) -> io::Result<OwnedFd> {
    let name = PathBuf::from(OsString::from_vec(
        termios::ttyname(terminal, Vec::new())?.into_bytes(),
    ));
    // macOS cannot poll that alias.
    let is_alias = cfg!(target_os = "macos") && name == Path::new("/dev/tty");
    let device = is_alias
        .then(|| process::terminal(std::process::id()))
        .flatten()
        .unwrap_or(name);
    Ok(rustix::fs::open(
        device,
        flags | OFlags::NONBLOCK,
        Mode::empty(),
    )?)
}

/// Leaves out the two flags that macOS sets and clears by itself.
fn chosen_modes(of: &Termios) -> (InputModes, OutputModes, LocalModes) {
    (
        of.input_modes,
        of.output_modes,
        of.local_modes - (LocalModes::PENDIN | LocalModes::FLUSHO),
    )
}

/// False only where everything that `parent` started is seen to be doing something other than wait for a key.
fn may_be_waiting(parent: u32) -> bool {
    let mut pending = process::children(parent);
    for _ in 0..MAX_PROCESSES {
        let Some(pid) = pending.pop() else {
            return false;
        };
        if process::may_be_reading_keys(pid) {
            return true;
        }
        pending.extend(process::children(pid));
    }
    true
}

/// Takes out the return that the inner terminal put before each newline, since the outer adds its own.
fn without_returns(bytes: &[u8]) -> Vec<u8> {
    let is_added = |index: usize| bytes[index] == b'\r' && bytes.get(index + 1) == Some(&b'\n');
    (0..bytes.len())
        .filter(|&index| !is_added(index))
        .map(|index| bytes[index])
        .collect()
}

/// An echo comes in one piece, or at the start of each of several. One that does not come is given up.
fn without_echo(bytes: &[u8], echo: &mut Vec<u8>) -> Vec<u8> {
    if echo.starts_with(bytes) {
        echo.drain(..bytes.len());
        return Vec::new();
    }
    let echo = std::mem::take(echo);
    let at = bytes.windows(echo.len()).position(|window| window == echo);
    at.map_or_else(
        || bytes.to_vec(),
        |at| [&bytes[..at], &bytes[at + echo.len()..]].concat(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_that_the_kernel_keeps_is_no_change_of_modes() {
        let terminal = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        let original = termios::tcgetattr(terminal).unwrap();
        for (flag, is_change) in [
            (LocalModes::PENDIN, false),
            (LocalModes::FLUSHO, false),
            (LocalModes::ECHO, true),
        ] {
            let mut changed = original.clone();
            changed.local_modes.toggle(flag);
            assert_eq!(
                chosen_modes(&changed) != chosen_modes(&original),
                is_change,
                "{flag:?}"
            );
        }
    }

    #[test]
    fn only_the_returns_that_the_inner_terminal_added_are_taken_out() {
        assert_eq!(without_returns(b"a\r\nown\r\r\n50%\r"), b"a\nown\r\n50%\r");
    }

    #[test]
    fn a_line_is_echoed_once_and_the_commands_copy_of_it_stays() {
        let mut echo = b"yes\n".to_vec();
        assert_eq!(without_echo(b"ye", &mut echo), b"");
        assert_eq!(without_echo(b"s\nyes\n", &mut echo), b"yes\n");
        assert!(echo.is_empty());
    }
}
