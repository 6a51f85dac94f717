//! A host with the real daemon, and Claude Code's side of its hooks. A report goes either through a real
//! hook process, or straight to the daemon's socket, made by the same adapter.

use crate::fleet::Fleet;
use crate::relay::Relay;
use crate::server::{self, Server};
use agent_bridge::agents::{Surroundings, claude};
use agent_bridge::ipc::{self, Request, Response};
use agent_bridge::sys::home::Home;
use agent_bridge::sys::process::ProcessExt;
use anyhow::{Context, ensure};
use beckon_protocol::roster::link::Link;
use beckon_tracker::Process;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

pub struct Host {
    pub daemon: Server,
    folder: TempDir,
    /// Stands for the agent.
    process: Process,
}

impl Host {
    pub async fn join(relay: &Relay, fleet: &Fleet) -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        std::fs::create_dir(folder.path().join(".git"))?;
        std::fs::write(folder.path().join(".git/HEAD"), "ref: refs/heads/main\n")?;
        // The daemon that serves is a later one than saw the joining, as on any day but the first.
        let link = Link::Invite(fleet.invite.clone()).to_url(&relay.url());
        let trust = relay
            .address
            .tls
            .iter()
            .map(|_| format!("--ca-file={}", relay.certificate().display()));
        server::output(bridge(folder.path(), &["join", &link])?.args(trust))?;
        server::output(&mut bridge(folder.path(), &["daemon", "stop"])?)?;
        let mut daemon = Server::start(bridge(folder.path(), &["daemon"])?, "Listening").await?;
        // A profiler around it writes its findings only on a clean exit.
        daemon.stop = Signal::TERM;
        let process = Process::find(std::process::id()).context("cannot read /proc")?;
        let host = Self {
            daemon,
            folder,
            process,
        };
        host.flush().await?;
        Ok(host)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The real hook, with this process as its agent.
    pub fn hook(&self) -> anyhow::Result<Command> {
        let mut hook = bridge(self.folder(), &["hook", "claude"])?;
        hook.env("CLAUDE_PID", self.process.pid.to_string())
            .env("CLAUDE_CODE_SESSION_ATTENDED", "1");
        hook.env("CLAUDE_PROJECT_DIR", self.folder());
        Ok(hook)
    }

    /// What Claude Code gives a hook in a session's nth step, which runs a shell command.
    pub fn payload(&self, session: usize, event: &str, step: usize) -> Value {
        let mut payload = json!({
            "session_id": format!("session-{session}"),
            "transcript_path": self.folder().join("transcript.jsonl"),
            "cwd": self.folder(),
            "permission_mode": "default",
            "hook_event_name": event,
        });
        match event {
            "UserPromptSubmit" => {
                payload["prompt"] = format!("Find out why case {step} fails, and fix it").into()
            }
            "Stop" => payload["last_assistant_message"] = format!("Case {step} passes now.").into(),
            _ => {
                let command = format!("cargo test --package shop case_{step} 2>&1 | tail -n 20");
                payload["tool_name"] = "Bash".into();
                payload["tool_input"] =
                    json!({ "command": command, "description": "Run the failing test" });
            }
        }
        if event.ends_with("ToolUse") {
            payload["tool_use_id"] = format!("toolu_{step}").into();
        }
        if event == "PostToolUse" {
            payload["tool_response"] =
                json!({ "stdout": "test case ... ok\n".repeat(20), "stderr": "" });
        }
        payload
    }

    /// Sends what the hook would. Session 0 is this process. The others have none, so that there can be thousands.
    pub async fn report(&self, session: usize, event: &str, step: usize) -> anyhow::Result<Call> {
        let around = Surroundings {
            now: agent_bridge::sys::clock::now(),
            variable: &|name| match name {
                "CLAUDE_CODE_SESSION_ATTENDED" => Some("1".to_owned()),
                "CLAUDE_PID" if session == 0 => Some(self.process.pid.to_string()),
                "HOME" => Some(self.folder().display().to_string()),
                _ => None,
            },
            process: &|pid| pid.map(|_| self.process),
            command_line: &|_| Vec::new(),
            tail: &|_| String::new(),
        };
        let report = (claude::AGENT.read)(&self.payload(session, event, step), &around);
        self.call(&Request::Report(Box::new(
            report.context("the adapter passed over the payload")?,
        )))
        .await
    }

    pub async fn call(&self, request: &Request) -> anyhow::Result<Call> {
        let mut stream =
            UnixStream::connect(ipc::socket_path(&Home::at(self.folder().join("beckon")))?).await?;
        stream.write_all(&ipc::encode(request)?).await?;
        Ok(Call(BufReader::new(stream)))
    }

    /// Returns once the relay has all that was reported so far.
    pub async fn flush(&self) -> anyhow::Result<()> {
        self.call(&Request::Flush).await?.response().await.map(drop)
    }
}

/// A connection to the daemon.
pub struct Call(BufReader<UnixStream>);

impl Call {
    pub async fn response(&mut self) -> anyhow::Result<Response> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        serde_json::from_str(&line).context("the daemon hung up")
    }
}

fn bridge(folder: &Path, arguments: &[&str]) -> anyhow::Result<Command> {
    let mut command = server::command(server::built("agent-bridge")?, folder);
    command
        .args(arguments)
        .env("BECKON_HOME", folder.join("beckon"));
    Ok(command)
}

/// From starting a process to its exit, with a payload waiting on its standard input.
pub fn time_process(command: &mut Command, payload: &Value) -> anyhow::Result<Duration> {
    let (reader, mut writer) = std::io::pipe()?;
    writer.write_all(payload.to_string().as_bytes())?;
    drop(writer);
    command.stdin(reader).stdout(Stdio::null());
    let start = Instant::now();
    let status = command.status()?;
    ensure!(
        status.success(),
        "{} failed",
        command.get_program().display()
    );
    Ok(start.elapsed())
}
