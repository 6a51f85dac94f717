//! The tmux server that holds the runs which devices start. It is Beckon's own: the user's would inherit the daemon's
//! few variables if the daemon happened to start it.

use super::launchers::Launcher;
use super::ticket::Ticket;
use crate::ipc;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use anyhow::{Context, bail, ensure};
use beckon_redact::text;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

/// Until someone attaches. It shows a dialog whole.
const SIZE: [&str; 4] = ["-x", "120", "-y", "50"];
/// How long the user's shell may take over its start-up files. A device gives up on its order soon after.
const SHELL_STARTS_WITHIN: Duration = Duration::from_secs(15);
const MAX_ERROR_CHARS: usize = 200;
/// The same in every common shell.
const SCRIPT: &str = r#"exec "$BECKON_PROGRAM" launcher exec "$BECKON_SESSION" "$BECKON_FOLDER""#;

pub struct Server {
    home: Home,
    socket: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Server {
    pub fn at(home: &Home) -> anyhow::Result<Self> {
        let socket = ipc::socket_path(home)?.with_extension("tmux");
        Ok(Self {
            home: home.clone(),
            socket,
            variables: BTreeMap::new(),
        })
    }

    /// Finds tmux and the shell as the launcher's author would have.
    pub fn of(home: &Home, launcher: &Launcher) -> anyhow::Result<Self> {
        let mut variables = launcher.variables.clone();
        variables.retain(|name, _| matches!(name.as_str(), "PATH" | "SHELL" | "LANG"));
        Ok(Self {
            variables,
            ..Self::at(home)?
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command
            .arg("-u")
            .arg("-S")
            .arg(&self.socket)
            .envs(&self.variables)
            .env_remove("TMUX");
        command
    }

    pub fn sessions(&self) -> anyhow::Result<Vec<String>> {
        // With no server, it fails and lists none.
        let output = run(self
            .command()
            .args(["list-sessions", "-F", "#{session_name}"]))?;
        Ok(String::from_utf8_lossy(&output.stdout)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// Runs the session's ticket under the user's login shell, which has the variables that their agents need.
    pub fn open(&self, session: &str) -> anyhow::Result<()> {
        let program = ipc::program_path().context("cannot find agent-bridge itself")?;
        let mut command = self.command();
        command
            .args(["new-session", "-d", "-s", session])
            .args(SIZE)
            .arg("env");
        command.arg(format!("BECKON_PROGRAM={}", program.display()));
        command.arg(format!("BECKON_FOLDER={}", self.home.path().display()));
        command.arg(format!("BECKON_SESSION={session}"));
        command.args([
            self.variables
                .get("SHELL")
                .map_or("/bin/sh", String::as_str),
            "-l",
            "-i",
            "-c",
            SCRIPT,
        ]);
        // The user's own settings might keep a session that has ended, or end one that nobody is attached to.
        command.args([
            ";",
            "set",
            "-g",
            "remain-on-exit",
            "off",
            ";",
            "set",
            "-g",
            "destroy-unattached",
            "off",
        ]);
        let output = run(command.current_dir("/").env_remove("BECKON_JOIN"))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "tmux says: {}",
            text::line(&errors, MAX_ERROR_CHARS)
        );
        let began = Instant::now();
        while Ticket::is_waiting(&self.home, session) {
            if began.elapsed() > SHELL_STARTS_WITHIN {
                run(self
                    .command()
                    .args(["kill-session", "-t", &format!("={session}")]))
                .or_log("end a session");
                bail!("the login shell on its host has not got past its start-up files");
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

fn run(command: &mut Command) -> anyhow::Result<Output> {
    command
        .stdin(Stdio::null())
        .output()
        .context("cannot run tmux; install it on the host")
}
