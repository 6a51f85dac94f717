//! Ending a wrapped command from outside. The wrapper often shares its process group with a shell or an agent, so
//! no group is ever signalled: each process is found, and known by its id and its start time.

use super::signals;
use crate::sys::process::ProcessExt;
use crate::sys::process::{self, Environment};
use beckon_tracker::Process;
use beckon_tracker::event::Wrapped;
use libc::c_int;
use rustix::process::Pid;
use std::collections::HashSet;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long the processes have to end after each signal. It is enough to remove a lock or a temporary folder.
const GRACE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// A wrapped command and the processes that it has started.
pub struct Job {
    /// Each comes before its children.
    processes: Vec<Process>,
    command: Process,
    group: Option<Pid>,
    /// The `FLEET_RUN_ID` of its processes, where a wrapper gave them one.
    run_id: Option<String>,
}

impl Job {
    /// Gives `None` where the command has ended, never started, or cannot be seen from here.
    pub fn of(wrapped: &Wrapped) -> Option<Self> {
        let job = Self::of_process(wrapped.child?)?;
        if !job
            .command
            .ancestors()
            .any(|above| above == wrapped.process)
        {
            return None;
        }
        Some(Self {
            run_id: Some(wrapped.id.clone()),
            ..job
        })
    }

    /// For a run with no wrapper. Processes that have lost their parent in it are not found.
    pub fn of_process(command: Process) -> Option<Self> {
        is_there(command).then(|| Self {
            processes: vec![command],
            command,
            group: group_of(command),
            run_id: None,
        })
    }

    /// Interrupts it as Ctrl-C would, then asks what is left to end, and then kills it. Gives whether all is gone.
    pub async fn end(self) -> bool {
        self.end_within(GRACE).await
    }

    async fn end_within(mut self, grace: Duration) -> bool {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
            self.add_orphans();
            self.follow();
            self.send(signal);
            // A suspended process acts on no signal until it goes on.
            self.send(libc::SIGCONT);
            let until = Instant::now() + grace;
            while !self.processes.is_empty() && Instant::now() < until {
                sleep(LOOK_EVERY).await;
                self.follow();
                if self.processes.is_empty() {
                    self.add_orphans();
                }
                // Whatever was started to clean up is left to do so, until the last round.
                if signal == libc::SIGKILL {
                    self.send(signal);
                }
            }
            if self.processes.is_empty() {
                return true;
            }
        }
        tracing::warn!(
            left = self.processes.len(),
            "a stopped command has processes that cannot be ended"
        );
        false
    }

    /// Drops the processes that have ended, and adds those that the others have started.
    fn follow(&mut self) {
        self.processes.retain(|&process| is_there(process));
        let mut known: HashSet<Process> = self.processes.iter().copied().collect();
        let mut next = 0;
        while let Some(&parent) = self.processes.get(next) {
            for child in process::children(parent.pid)
                .into_iter()
                .filter_map(Process::find)
            {
                if child.parent() == Some(parent) && known.insert(child) {
                    self.processes.push(child);
                }
            }
            next += 1;
        }
    }

    /// Adds those whose parent has gone and that Ctrl-C would still reach. The run's id in their environment tells
    /// them from the rest of the group.
    fn add_orphans(&mut self) {
        let (Some(group), Some(run_id)) = (self.group, &self.run_id) else {
            return;
        };
        for process in process::own().into_iter().filter_map(Process::find) {
            let is_in_group = group_of(process) == Some(group);
            let is_younger = (process.start, process.pid) > (self.command.start, self.command.pid);
            if is_in_group
                && is_younger
                && !self.processes.contains(&process)
                && Environment::of(process.pid).get("FLEET_RUN_ID").as_ref() == Some(run_id)
            {
                self.processes.push(process);
            }
        }
    }

    fn send(&self, signal: c_int) {
        for &process in &self.processes {
            if is_there(process) {
                signals::send(process.pid as i32, signal);
                if signal == libc::SIGINT && goes_on_after_interrupt(process) {
                    signals::send(process.pid as i32, libc::SIGTERM);
                }
            }
        }
    }
}

/// These shells take their script's next step if the current one handles SIGINT and exits, as many programs do.
fn goes_on_after_interrupt(process: Process) -> bool {
    let words = process::command_line(process.pid);
    let name = words.first().and_then(|path| path.rsplit('/').next());
    matches!(name, Some("bash" | "zsh" | "ksh" | "sh"))
}

/// Unlike [`Process::is_alive`], this is false for one that is out of sight.
fn is_there(process: Process) -> bool {
    Process::find(process.pid) == Some(process)
}

fn group_of(process: Process) -> Option<Pid> {
    // SAFETY: it takes no pointer.
    let group = unsafe { libc::getpgid(process.pid as i32) };
    Pid::from_raw(group.max(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, Stdio};

    /// Starts a script in this process's own group, and gives the processes whose ids are on its first line.
    fn start(id: &str, script: &str) -> (Child, Wrapped, Vec<Process>) {
        let mut shell = Command::new("env");
        shell
            .args(["--default-signal=INT", "sh", "-c", script])
            .env("FLEET_RUN_ID", id);
        let mut child = shell.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let named = line
            .split_whitespace()
            .map(|pid| Process::find(pid.parse().unwrap()).unwrap())
            .collect();
        let wrapped = serde_json::json!({
            "id": id, "named": true, "command": ["sh"], "worker": false, "progress": [], "cwd": "/", "started": 0,
            "process": Process::current(), "child": Process::find(child.id()),
        });
        (child, serde_json::from_value(wrapped).unwrap(), named)
    }

    #[tokio::test]
    async fn a_command_is_interrupted_even_while_suspended_and_its_neighbour_in_the_group_is_spared()
     {
        // It is no shell any more by the time of its first line.
        let (mut child, wrapped, _) =
            start("polite", "exec perl -le '$| = 1; print q(); sleep 600'");
        let (mut neighbour, _, _) = start("neighbour", "echo; exec sleep 600");
        signals::send(child.id() as i32, libc::SIGSTOP);

        assert!(Job::of(&wrapped).unwrap().end().await);
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
        assert!(Job::of(&wrapped).is_none());
        neighbour.kill().unwrap();
        assert_eq!(neighbour.wait().unwrap().signal(), Some(libc::SIGKILL));
    }

    #[tokio::test]
    async fn what_ignores_the_signals_is_killed_with_its_children_and_its_orphans() {
        let script = "trap '' INT TERM; orphan=$(sleep 600 >/dev/null & echo $!); sleep 600 & echo $orphan $!; wait";
        let (mut child, wrapped, started) = start("stubborn", script);

        let mut job = Job::of(&wrapped).unwrap();
        job.follow();
        assert_eq!(job.processes.len(), 2);
        job.end_within(Duration::from_millis(200)).await;
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        for process in started {
            tokio::time::timeout(Duration::from_secs(45), process.exited())
                .await
                .unwrap();
        }
    }

    #[tokio::test]
    async fn a_script_takes_no_next_step_though_its_current_one_exits_politely() {
        let script =
            r#"exec bash -c 'sh -c "trap exit INT TERM; echo; while :; do sleep 1; done"; exit 0'"#;
        let (mut child, wrapped, _) = start("script", script);

        assert!(Job::of(&wrapped).unwrap().end().await);
        assert_eq!(child.wait().unwrap().code(), None);
    }

    #[test]
    fn a_process_that_has_only_the_commands_id_is_no_job() {
        let (mut child, mut wrapped, _) = start("reused", "echo; exec sleep 600");
        let command = wrapped.child.unwrap();
        for other in [
            Process {
                start: command.start + 1,
                ..command
            },
            command.out_of_sight(),
        ] {
            wrapped.child = Some(other);
            assert!(Job::of(&wrapped).is_none());
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
