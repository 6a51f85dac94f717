//! The keeper: a copy of the wrapper that is the command's parent. It does three things that the wrapper
//! cannot. It leads the session of a command that has a terminal of its own, without which Ctrl-Z would
//! do nothing there. It stays awake while the wrapper is stopped. And where all three share a process
//! group, it gets only the signals that were sent to the whole group, which the command has already.

use super::inherited;
use super::signals::{self, Mask, Signals};
use crate::sys::log::complain;
use beckon_protocol::card::Exit;
use libc::c_int;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, WaitOptions, WaitStatus};
use rustix::termios::{tcgetpgrp, tcsetpgrp};
use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

/// The wrapper passes a signal on well within this of the keeper's getting the same one.
const SAME_SIGNAL: Duration = Duration::from_secs(2);
/// How often a stopped wrapper is woken after its command has been. The first try may come too early.
const WAKE_AGAIN: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// The first byte of each message to the wrapper; a number follows. The wrapper sends signals, a byte each.
const STARTED: u8 = 0;
const STOPPED: u8 = 1;
const EXITED: u8 = 2;
const KILLED: u8 = 3;

pub enum News {
    /// The keeper now expects a `SIGCONT`.
    Stopped(c_int),
    Ended(Exit),
}

/// The wrapper's handle on it. It is readable when there is news.
pub struct Keeper {
    socket: UnixStream,
    pub pid: u32,
    /// Absent where the command could not be run.
    pub child: Option<u32>,
}

impl Keeper {
    /// Call it before any thread is started. With a `terminal`, the command runs in a new session on that.
    pub fn start(command: Command, terminal: Option<BorrowedFd>) -> io::Result<(Self, Signals)> {
        let (socket, theirs) = UnixStream::pair()?;
        let wrapper = std::process::id();
        let terminal = terminal.map(|fd| fd.try_clone_to_owned()).transpose()?;
        let mask = Mask::block_all();
        // SAFETY: no other thread is at work, so the copy can go on as this process would.
        let pid = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                drop(socket);
                _ = Watch::keep(command, theirs, terminal, wrapper, mask);
                // SAFETY: it only exits, and leaves the wrapper's buffers and files to the wrapper.
                unsafe { libc::_exit(0) }
            }
            pid => pid as u32,
        };
        drop((command, theirs));
        let signals = Signals::catch()?;
        let mut keeper = Self {
            socket,
            pid,
            child: None,
        };
        keeper.child = keeper
            .read()
            .map(|(_, pid)| pid as u32)
            .filter(|&pid| pid != 0);
        Ok((keeper, signals))
    }

    pub fn signal(&mut self, signal: c_int) {
        _ = self.socket.write_all(&[signal as u8]);
    }

    pub fn news(&mut self) -> News {
        match self.read() {
            Some((STOPPED, signal)) => News::Stopped(signal),
            Some((EXITED, code)) => News::Ended(Exit::Code { code }),
            Some((_, signal)) => News::Ended(Exit::Signal { signal }),
            None => News::Ended(Exit::Signal {
                signal: libc::SIGKILL,
            }),
        }
    }

    fn read(&mut self) -> Option<(u8, i32)> {
        let mut message = [0; 5];
        self.socket.read_exact(&mut message).ok()?;
        let [kind, number @ ..] = message;
        Some((kind, i32::from_ne_bytes(number)))
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        _ = self.socket.shutdown(std::net::Shutdown::Both);
        _ = process::waitpid(Pid::from_raw(self.pid as i32), WaitOptions::empty());
    }
}

/// The keeper's own state.
struct Watch {
    socket: UnixStream,
    terminal: Option<OwnedFd>,
    wrapper: i32,
    child: Pid,
    /// When each signal last reached the keeper itself.
    witnessed: HashMap<c_int, Instant>,
    child_stopped: bool,
    wrapper_stopped: bool,
    ended: Option<WaitStatus>,
}

impl Watch {
    fn keep(
        mut command: Command,
        mut socket: UnixStream,
        terminal: Option<OwnedFd>,
        wrapper: u32,
        mask: Mask,
    ) -> io::Result<()> {
        if let Some(terminal) = &terminal {
            process::setsid()?;
            process::ioctl_tiocsctty(terminal)?;
        }
        // Where it is ignored, the system keeps no exit code.
        signals::set(libc::SIGCHLD, libc::SIG_DFL);
        let child = match spawn(&mut command, terminal.as_ref(), mask) {
            Ok(child) => child,
            Err(error) => {
                let code = cannot_run(&command, &error);
                return tell(&mut socket, STARTED, 0)
                    .and_then(|()| tell(&mut socket, EXITED, code));
            }
        };
        drop(command);
        super::streams::close_all_but(&[
            socket.as_raw_fd(),
            terminal.as_ref().map_or(-1, AsRawFd::as_raw_fd),
        ]);
        #[cfg(target_os = "linux")]
        // SAFETY: the name is a C string. It keeps `pkill agent-bridge` from passing for a signal to the group.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"beckon-keeper".as_ptr())
        };
        let mut signals = Signals::catch()?;
        // These may have come before there was a command to get them.
        signals.take();
        tell(&mut socket, STARTED, child.as_raw_nonzero().get())?;
        let wrapper = wrapper as i32;
        let witnessed = HashMap::new();
        let mut watch = Self {
            socket,
            terminal,
            wrapper,
            child,
            witnessed,
            child_stopped: false,
            wrapper_stopped: false,
            ended: None,
        };
        let outcome = watch.watch(&mut signals);
        if watch.ended.is_none() {
            // The wrapper was killed, by what would have killed the command.
            watch.send(libc::SIGKILL);
        } else if let Some(terminal) = &watch.terminal {
            // The end of a session hangs up on its foreground, where the command may have left children.
            _ = tcsetpgrp(terminal, process::getpgrp());
        }
        outcome
    }

    fn watch(&mut self, signals: &mut Signals) -> io::Result<()> {
        loop {
            self.follow_child()?;
            let wakes = self.wrapper_stopped && !self.child_stopped;
            if wakes {
                signals::send(self.wrapper, libc::SIGCONT);
            } else if let Some(status) = self.ended {
                return match status.terminating_signal() {
                    Some(signal) => tell(&mut self.socket, KILLED, signal),
                    None => tell(&mut self.socket, EXITED, status.exit_status().unwrap_or(1)),
                };
            }
            let mut watched = [
                PollFd::new(&self.socket, PollFlags::IN),
                PollFd::new(signals, PollFlags::IN),
            ];
            _ = poll(&mut watched, wakes.then_some(&WAKE_AGAIN));
            let asked = !watched[0].revents().is_empty();
            self.witnessed.extend(
                signals
                    .take()
                    .into_iter()
                    .map(|signal| (signal, Instant::now())),
            );
            if asked {
                let mut signal = [0];
                self.socket.read_exact(&mut signal)?;
                self.follow_child()?;
                self.pass_on(signal[0].into());
            }
        }
    }

    fn follow_child(&mut self) -> io::Result<()> {
        let changes = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while self.ended.is_none()
            && let Some((_, status)) = process::waitpid(Some(self.child), changes)?
        {
            self.child_stopped = status.stopped();
            self.ended = (status.exited() || status.signaled()).then_some(status);
            if let Some(signal) = status.stopping_signal()
                && !std::mem::replace(&mut self.wrapper_stopped, true)
            {
                tell(&mut self.socket, STOPPED, signal)?;
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, signal: c_int) {
        let witnessed = self
            .witnessed
            .remove(&signal)
            .is_some_and(|at| at.elapsed() < SAME_SIGNAL);
        let has_it = match signal {
            libc::SIGCONT => {
                self.wrapper_stopped = false;
                !self.child_stopped
            }
            // `pkill -f` finds the keeper too, and a second request to end does less harm than none.
            libc::SIGTERM => false,
            // The command heard of the new size before its own terminal had it.
            libc::SIGWINCH => false,
            _ => witnessed && self.terminal.is_none(),
        };
        if !has_it && self.ended.is_none() {
            self.send(signal);
        }
    }

    /// On a terminal of its own the command is a job, which is signalled whole.
    fn send(&self, signal: c_int) {
        let target = match (&self.terminal, signal) {
            (Some(terminal), libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP) => -tcgetpgrp(terminal)
                .unwrap_or(self.child)
                .as_raw_nonzero()
                .get(),
            (
                Some(_),
                libc::SIGHUP | libc::SIGTERM | libc::SIGKILL | libc::SIGCONT | libc::SIGWINCH,
            ) => -self.child.as_raw_nonzero().get(),
            _ => self.child.as_raw_nonzero().get(),
        };
        signals::send(target, signal);
    }
}

fn spawn(command: &mut Command, terminal: Option<&OwnedFd>, mask: Mask) -> io::Result<Pid> {
    let terminal = terminal.map(OwnedFd::try_clone).transpose()?;
    let prepare = move || {
        if let Some(terminal) = &terminal {
            process::setpgid(None, None)?;
            tcsetpgrp(terminal, process::getpid())?;
        }
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
        inherited::restore_signal_actions();
        mask.restore();
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls that are safe between fork and exec.
    let child = match unsafe { command.pre_exec(prepare) }.spawn() {
        // A script with no `#!` line. Other C libraries than musl hand it to the shell by themselves.
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
            let mut shell = in_shell(command);
            // SAFETY: the keeper has no other thread, so its copy may allocate. The streams are in place by then.
            unsafe { command.pre_exec(move || Err(shell.exec())) }.spawn()
        }
        spawned => spawned,
    };
    Ok(Pid::from_child(&child?))
}

fn in_shell(command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", r#"exec "$0" "$@""#])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    let prepare = || {
        inherited::restore_signal_actions();
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls that are safe between fork and exec.
    unsafe { shell.pre_exec(prepare) };
    shell
}

/// Says why, and gives a shell's exit code for it.
fn cannot_run(command: &Command, error: &io::Error) -> i32 {
    let program = command.get_program().to_string_lossy();
    if error.kind() == io::ErrorKind::NotFound {
        complain(&format!(
            "{program}: command not found; check its spelling, and PATH"
        ));
        127
    } else {
        complain(&format!("cannot run {program}: {error}"));
        126
    }
}

fn tell(socket: &mut UnixStream, kind: u8, number: i32) -> io::Result<()> {
    let [a, b, c, d] = number.to_ne_bytes();
    socket.write_all(&[kind, a, b, c, d])
}
