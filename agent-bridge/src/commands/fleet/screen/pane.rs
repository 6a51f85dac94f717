//! The tmux pane of a run on this machine.

use crate::device::passphrase;
use crate::device::view::RunKey;
use crate::ipc::{Client, Request, Response};
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::process::{Environment, ProcessExt};
use anyhow::{Context, Result, ensure};
use beckon_tracker::Process;
use std::process::{Command, Stdio};

#[derive(Clone)]
pub struct Pane {
    socket: String,
    /// Such as `%3`.
    id: String,
    /// Such as `work:2.0`.
    pub name: String,
}

impl Pane {
    /// It starts no daemon.
    pub fn of(home: &Home, key: &RunKey) -> Option<Self> {
        let Response::Status(status) = Client::connect(home).ok()?.call(&Request::Status).ok()?
        else {
            return None;
        };
        let run = status
            .runs
            .into_iter()
            .find(|run| run.run == key.run && run.card.exit.is_none())?;
        let process = Process::find(run.pid?)?;
        let socket = socket_in(&Environment::of(process.pid).get("TMUX")?)?;
        let format = "#{pane_pid} #{pane_id} #{session_name}:#{window_index}.#{pane_index}";
        let panes = tmux(&socket)
            .args(["list-panes", "-a", "-F", format])
            .stdin(Stdio::null())
            .output()
            .ok()?;
        // A variable can be inherited from a pane that the run is not in, so the pane is found by its process.
        let lineage: Vec<_> = process
            .ancestors()
            .chain([process])
            .map(|one| one.pid.to_string())
            .collect();
        String::from_utf8_lossy(&panes.stdout)
            .lines()
            .find_map(|line| {
                let (pid, rest) = line.split_once(' ')?;
                let (id, name) = rest.split_once(' ')?;
                lineage.iter().any(|own| own == pid).then(|| Self {
                    socket: socket.clone(),
                    id: id.to_owned(),
                    name: name.to_owned(),
                })
            })
    }

    pub fn is_on_own_server(&self) -> bool {
        variable("TMUX").and_then(|own| socket_in(&own)).as_ref() == Some(&self.socket)
    }

    pub fn switch(&self) -> Result<()> {
        let mut command = self.select();
        let output = command
            .args(["switch-client", "-t", &self.id])
            .output()
            .context("cannot run tmux")?;
        ensure!(
            output.status.success(),
            "tmux says: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }

    /// Returns once the person has detached.
    pub fn attach(&self) -> Result<()> {
        let mut command = self.select();
        let status = command
            .args(["attach-session", "-t", &self.id])
            .env_remove("TMUX")
            .status()
            .context("cannot run tmux")?;
        ensure!(status.success(), "tmux cannot attach to {}", self.name);
        Ok(())
    }

    fn select(&self) -> Command {
        let mut command = tmux(&self.socket);
        command.args([
            "select-window",
            "-t",
            &self.id,
            ";",
            "select-pane",
            "-t",
            &self.id,
            ";",
        ]);
        command
    }
}

/// `TMUX` is the socket, the server's process and the session, with commas between them.
fn socket_in(variable: &str) -> Option<String> {
    variable.rsplitn(3, ',').nth(2).map(str::to_owned)
}

fn tmux(socket: &str) -> Command {
    let mut command = Command::new("tmux");
    command.args(["-u", "-S", socket]);
    passphrase::keep_from(&mut command);
    command
}
