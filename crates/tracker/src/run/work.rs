//! Where a run's work can be read, and how it came to be started.

use super::{Run, RunEffect};
use crate::event::Origin;
use beckon_protocol::Millis;
use beckon_protocol::card::{Exit, Launch};
use beckon_protocol::request::{Ask, Outcome};
use beckon_protocol::update::Audit;
use beckon_redact::redact_terminal;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// Enough for an error and its stack, and little enough for a copy to each of many devices.
const MAX_LAST_LINES: usize = 15;
const MAX_LAST_BYTES: usize = 1500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Work {
    /// Where its agent began. Its origin follows the agent from folder to folder.
    folder: Option<PathBuf>,
    /// Of the agent that has left the run, or of the run that this one resumes.
    earlier: Option<Origin>,
    /// The end of a wrapped command's output, redacted.
    #[serde(skip)]
    output: String,
    /// Kept only once it has failed.
    last_lines: Option<String>,
}

impl Work {
    pub fn begin_in(&mut self, folder: &Path) {
        self.folder = Some(folder.to_owned());
    }
}

impl Run {
    pub fn first_folder(&self) -> &Path {
        self.work.folder.as_deref().unwrap_or(&self.origin.cwd)
    }

    pub fn launch(&self) -> Option<&Launch> {
        self.wrapped.as_ref()?.launch.as_ref()
    }

    /// The origin that says where its conversation is.
    pub fn conversation(&self) -> Option<&Origin> {
        let own = Some(&self.origin).filter(|origin| origin.transcript.is_some());
        own.or(self.work.earlier.as_ref())
    }

    pub fn output(&self) -> Option<&str> {
        let current = Some(self.work.output.as_str()).filter(|output| !output.is_empty());
        current.or(self.last_lines())
    }

    pub fn last_lines(&self) -> Option<&str> {
        self.work.last_lines.as_deref()
    }

    pub(super) fn remember_conversation(&mut self) {
        self.work.earlier = self.conversation().cloned();
    }

    pub(crate) fn go_on_from(&mut self, conversation: Option<Origin>, name: &str) {
        self.work.earlier = conversation;
        self.story.go_on_as(name);
    }

    /// A wrapper's last word can trail the news that it has gone.
    pub(super) fn take_output(&mut self, tail: &str) {
        self.work.output = redact_terminal(tail);
    }

    pub(super) fn keep_last_lines(&mut self, exit: Exit) {
        let has_failed = !matches!(exit, Exit::Code { code: 0 } | Exit::Closed);
        let mut lines = Vec::new();
        let mut bytes = 0;
        for line in self.work.output.lines().rev().take(MAX_LAST_LINES) {
            let room = MAX_LAST_BYTES.saturating_sub(bytes);
            if line.len() > room && !lines.is_empty() {
                break;
            }
            bytes += line.len() + 1;
            lines.insert(
                0,
                &line[line.ceil_char_boundary(line.len().saturating_sub(room))..],
            );
        }
        self.work.last_lines = (has_failed && !lines.is_empty()).then(|| lines.join("\n"));
    }

    /// The signed order is left out of the record, which viewers read too: it holds the whole prompt.
    pub(crate) fn record_launch(&mut self, now: Millis) {
        let Some(launch) = self.launch().cloned() else {
            return;
        };
        let verb = if launch.resumes.is_some() {
            "Resume"
        } else {
            "Start"
        };
        let title = format!("{verb} a run with the launcher {}", launch.launcher);
        let ask = Ask::Notice {
            text: title.clone(),
        };
        let audit = Audit {
            site: None,
            name: self.name(),
            project: crate::Project::name_of(&self.origin.cwd),
            title,
            ask: serde_json::to_string(&ask).expect("an ask has only string keys"),
            masked: false,
            since: now,
            outcome: Outcome::Started {
                device: launch.device,
            },
            answer: None,
            sequel: None,
        };
        self.effects
            .push(RunEffect::Record(self.ids.next(), Box::new(audit)));
    }
}
