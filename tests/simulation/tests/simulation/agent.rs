//! A made-up Claude Code: what it asks, what its hooks report, and what its status file says.

use agent_bridge::agents::{Surroundings, claude};
use beckon_protocol::Millis;
use beckon_protocol::ids::RequestId;
use beckon_tracker::Process;
use beckon_tracker::event::{Event, Report, Status};
use serde_json::json;
use std::collections::BTreeSet;

/// Neighbours are alike, so that only their ids tell them apart. A card masks part of the last.
const COMMANDS: [&str; 4] = [
    "make",
    "make",
    "make test",
    "make TOKEN=correct4horse9battery",
];

pub struct Agent {
    pid: u32,
    asked: usize,
    /// The request whose dialog is showing.
    pub dialog: Option<RequestId>,
    /// Its status file, and when that last changed.
    pub status: (Status, Millis),
    stamps: BTreeSet<Millis>,
}

impl Agent {
    pub fn new(pid: u32, now: Millis) -> Self {
        Self {
            pid,
            asked: 0,
            dialog: None,
            status: (Status::Idle, now),
            stamps: [now].into(),
        }
    }

    /// No stamp is used twice: a file that a jump gave the very same bytes again would not have changed.
    pub fn show(&mut self, status: Status, now: Millis) {
        self.status = (
            status,
            (now..).find(|&stamp| self.stamps.insert(stamp)).unwrap(),
        );
    }

    /// Opens a dialog, unless one is showing or there is nothing left to ask.
    pub fn ask(&mut self, now: Millis) -> Option<(RequestId, &'static str)> {
        let command = COMMANDS.get(self.asked).filter(|_| self.dialog.is_none())?;
        self.asked += 1;
        let id: RequestId = format!("{}-{}", self.pid, self.asked).parse().unwrap();
        self.dialog = Some(id.clone());
        self.show(Status::Waiting, now);
        Some((id, command))
    }

    pub fn hook(&self, event: &str, now: Millis) -> Report {
        let mut payload = json!({"hook_event_name": event, "session_id": format!("session{}", self.pid), "cwd": "/shop"});
        match event {
            "UserPromptSubmit" => payload["prompt"] = "Go".into(),
            "PermissionRequest" => {
                payload["tool_name"] = "Bash".into();
                payload["tool_input"] = json!({"command": COMMANDS[self.asked - 1]});
            }
            _ => {}
        }
        let around = Surroundings {
            now,
            variable: &|name| match name {
                "CLAUDE_PID" => Some(self.pid.to_string()),
                "CLAUDE_CODE_SESSION_ATTENDED" => Some("1".into()),
                _ => None,
            },
            process: &|_| {
                Some(Process {
                    pid: self.pid,
                    start: 1,
                })
            },
            command_line: &|_| vec![],
            tail: &|_| String::new(),
        };
        let mut report = (claude::AGENT.read)(&payload, &around).unwrap();
        for event in &mut report.events {
            if let (Event::Asked(asked), Some(id)) = (event, &self.dialog) {
                asked.id = id.clone();
            }
        }
        report
    }
}
