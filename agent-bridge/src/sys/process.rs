//! Other processes, as the operating system shows them.

#[cfg_attr(target_os = "macos", path = "process/macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "process/linux.rs")]
mod system;

#[cfg(any(target_os = "macos", test))]
mod procargs;

use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_tracker::Process;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

pub use system::{
    bytes_written, children, command_line, cpu_time, cwd, may_be_reading_keys, namespace,
    output_size, own, terminal,
};

/// Deeper than any real chain of shells and wrappers.
const MAX_ANCESTORS: usize = 64;
/// How often to look where the system cannot announce an exit.
const EXIT_POLL: Duration = Duration::from_secs(1);

struct Stat {
    parent: u32,
    start: u64,
    zombie: bool,
    stopped: bool,
}

/// The variables that a process was started with. They hold secrets, so they are only ever looked up.
#[derive(Clone)]
pub struct Environment(Vec<String>);

impl Environment {
    pub fn of(pid: u32) -> Self {
        Self(system::environment(pid))
    }

    /// It is so for a moment in a process that is starting another program, or exiting.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let value = self
            .0
            .iter()
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))?;
        (!value.is_empty()).then(|| value.to_owned())
    }
}

/// What the system says of a process.
#[allow(clippy::wrong_self_convention, reason = "a process is two numbers")]
pub trait ProcessExt: Sized {
    /// The process that has this id now, unless it has exited.
    fn find(pid: u32) -> Option<Self>;
    /// Without its start time where the system hides that, as in a sandbox with no `/proc`.
    fn current() -> Self;
    /// One that cannot be seen is not known to have ended.
    fn is_alive(self) -> bool;
    /// By the wall clock.
    fn started_at(self) -> Option<Millis>;
    fn is_stopped(self) -> bool;
    fn parent(self) -> Option<Self>;
    /// Nearest first.
    fn ancestors(self) -> impl Iterator<Item = Self>;
    /// Waits for its end, and gives how it ended where the system tells one who is not its parent.
    fn exited(self) -> impl Future<Output = Option<Exit>> + Send;
}

impl ProcessExt for Process {
    fn find(pid: u32) -> Option<Self> {
        system::stat(pid)
            .filter(|stat| !stat.zombie)
            .map(|stat| Self {
                pid,
                start: stat.start,
            })
    }

    fn current() -> Self {
        let pid = std::process::id();
        Self::find(pid).unwrap_or(Self { pid, start: 0 })
    }

    fn is_alive(self) -> bool {
        self.is_out_of_sight() || Self::find(self.pid) == Some(self)
    }

    fn started_at(self) -> Option<Millis> {
        system::wall_time(self.start)
    }

    fn is_stopped(self) -> bool {
        system::stat(self.pid).is_some_and(|stat| stat.stopped && stat.start == self.start)
    }

    fn parent(self) -> Option<Self> {
        Self::find(system::stat(self.pid)?.parent)
    }

    fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |process| process.parent()).take(MAX_ANCESTORS)
    }

    async fn exited(self) -> Option<Exit> {
        let status = system::exit_notice(self).await;
        while self.is_alive() {
            tokio::time::sleep(EXIT_POLL).await;
        }
        let status = ExitStatus::from_raw(status?);
        match status.signal() {
            Some(signal) => Some(Exit::Signal { signal }),
            None => Some(Exit::Code {
                code: status.code()?,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    #[tokio::test]
    async fn a_process_is_gone_once_killed_even_before_it_is_reaped() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = Process::find(child.id()).unwrap();
        assert_eq!(process.parent(), Process::find(std::process::id()));
        assert!(children(std::process::id()).contains(&process.pid));
        assert!(
            !Process {
                start: process.start + 1,
                ..process
            }
            .is_alive()
        );

        child.kill().unwrap();
        process.exited().await;
        assert!(!process.is_alive());
        child.wait().unwrap();
    }

    #[tokio::test]
    async fn the_exit_code_of_a_watched_process_is_read_without_reaping_it() {
        let mut child = Command::new("sh")
            .args(["-c", "read line; exit 7"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let process = Process::find(child.id()).unwrap();
        assert!(cpu_time(process.pid).is_some());

        let (exit, ()) = tokio::join!(biased; process.exited(), async { drop(child.stdin.take()) });
        assert_eq!(exit, Some(Exit::Code { code: 7 }));
        child.wait().unwrap();
    }
}
