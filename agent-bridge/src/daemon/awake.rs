//! Keeping a Mac awake while a request waits on a device: asleep, it could take no answer.

use std::path::PathBuf;
use std::process::Stdio;
use tokio::process::{Child, Command};

pub struct Awake {
    /// Absent on other systems, and once it has failed to start.
    caffeinate: Option<PathBuf>,
    holder: Option<Child>,
}

impl Awake {
    pub fn new() -> Self {
        Self {
            caffeinate: cfg!(target_os = "macos").then(|| "/usr/bin/caffeinate".into()),
            holder: None,
        }
    }

    pub fn set(&mut self, is_wanted: bool) {
        if !is_wanted {
            self.holder = None;
            return;
        }
        let Some(program) = self.caffeinate.as_ref().filter(|_| self.holder.is_none()) else {
            return;
        };
        let mut command = Command::new(program);
        // With `-w` it ends with the daemon, even one that is killed.
        command.args(["-i", "-w", &std::process::id().to_string()]);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .kill_on_drop(true);
        match command.spawn() {
            Ok(holder) => self.holder = Some(holder),
            Err(error) => {
                tracing::warn!(
                    "cannot keep this Mac awake with {}: {error}",
                    program.display()
                );
                self.caffeinate = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::process::{self, ProcessExt};
    use beckon_tracker::Process;

    #[tokio::test]
    async fn one_caffeinate_runs_for_as_long_as_it_is_wanted() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("caffeinate");
        // Another process writes it: a file that this one has had open for writing may be too busy to run.
        let write = "printf '#!/bin/sh\\nkill -STOP $$\\n' >\"$0\"; chmod +x \"$0\"";
        Command::new("sh")
            .args(["-c", write])
            .arg(&program)
            .status()
            .await
            .unwrap();
        let mut awake = Awake {
            caffeinate: Some(program),
            holder: None,
        };
        let running =
            |awake: &Awake| Process::find(awake.holder.as_ref().unwrap().id().unwrap()).unwrap();

        awake.set(true);
        let holder = running(&awake);
        awake.set(true);
        assert_eq!(running(&awake), holder);
        while !holder.is_stopped() {
            tokio::task::yield_now().await;
        }
        assert_eq!(
            process::command_line(holder.pid)[2..],
            ["-i", "-w", &std::process::id().to_string()]
        );

        awake.set(false);
        holder.exited().await;
    }
}
