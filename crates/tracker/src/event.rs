//! What adapters, the wrapper and the daemon's probes tell the tracker. Text here is as the agent gave
//! it: the tracker redacts. These types cross the daemon's socket, so they only ever gain parts.

mod form;
mod steering;

pub use form::Form;
pub use steering::{
    Carrier, FROM_THE_USER, Keystroke, Prompt, STOPPED, STOPPED_CALL, Steer, Stopping, as_typed,
    from_the_user,
};

use crate::{Lineage, Process};
use beckon_protocol::Millis;
use beckon_protocol::card::{Exit, Job, Launch, PieceKind};
use beckon_protocol::ids::{Nonce, RequestId};
use beckon_protocol::request::{ANSWERABLE_FOR, Ask, Ignored, MAX_ASK_BYTES};
use beckon_redact::redact;
use beckon_redact::text;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub origin: Origin,
    /// When it happened, which orders reports that overtook each other.
    pub at: Millis,
    /// The name that a person gave to the run.
    pub title: Option<String>,
    pub mode: Option<String>,
    pub subagent: Option<Subagent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    pub events: Vec<Event>,
}

/// Which run a report is about, and where more can be learnt of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The adapter's name.
    pub agent: String,
    /// The same in every report of one run, and in no other's.
    pub key: String,
    /// The run is done when this process is.
    pub process: Option<Process>,
    pub cwd: PathBuf,
    pub transcript: Option<PathBuf>,
    /// The agent's id for the conversation, by which it can be resumed.
    pub session: Option<String>,
    /// Where the agent says what its terminal is doing.
    pub status_file: Option<PathBuf>,
    /// It has no terminal dialogs, and exits when its turn ends.
    pub headless: bool,
    /// Nobody is watching it, so trouble pages.
    pub unsupervised: bool,
    /// Its process holds other runs too, and outlives this one.
    pub shared: bool,
    /// The folder in which the agent logs each call that it makes to a tool's server.
    pub call_logs: Option<PathBuf>,
    /// Where an attendant can reach the agent.
    pub api: Option<PathBuf>,
    /// A listener beside it gives it messages as the user's own turns.
    pub takes_turns: bool,
    /// The sender is no agent: it joins the run that it was started in, and is a run only where there is none.
    pub guest: Option<Guest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    /// The `FLEET_RUN_ID` that it inherited.
    pub inside: Option<String>,
    /// It is a run of its own wherever it was started.
    #[serde(default)]
    pub stands_apart: bool,
}

/// What `agent-bridge run` knows of its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wrapped {
    /// The given id, else a random one. Either is safe as a folder's name.
    pub id: String,
    /// A person gave the id.
    pub named: bool,
    /// As given with `--parent`. It need not be a run's id.
    pub parent: Option<String>,
    /// The `FLEET_RUN_ID` that the wrapper inherited.
    pub inside: Option<String>,
    /// As the wrapper read it, since it may have exited before the daemon could.
    #[serde(default)]
    pub lineage: Lineage,
    pub command: Vec<String>,
    pub worker: bool,
    /// Its stdin is a terminal, so someone could type to it.
    #[serde(default)]
    pub on_terminal: bool,
    /// Files whose growth is progress.
    pub progress: Vec<PathBuf>,
    /// The watchdog's tick, where it was set.
    pub tick: Option<Millis>,
    /// The wrapper's `FLEET_PAGE_URL`.
    pub page_url: Option<String>,
    pub cwd: PathBuf,
    pub started: Millis,
    /// The wrapper, with which the run ends.
    pub process: Process,
    /// The command, once it has started.
    pub child: Option<Process>,
    /// It is a worker, or its host is one that nobody watches.
    #[serde(default)]
    pub unsupervised: bool,
    /// Where its run files are.
    #[serde(default)]
    pub folder: Option<PathBuf>,
    /// The agent that its command is, where the wrapper can type at that agent's prompt.
    #[serde(default)]
    pub types_for: Option<String>,
    /// That agent reports once it has started, with no prompt.
    #[serde(default)]
    pub reports_at_start: bool,
    /// Present where a device started it.
    #[serde(default)]
    pub launch: Option<Launch>,
}

impl Wrapped {
    /// Of the wrapper's own reports. The agent's name is the program's.
    pub fn origin(&self) -> Origin {
        let program = self
            .command
            .first()
            .and_then(|program| program.rsplit('/').next());
        // It is shown unredacted, so it must be no more than a name.
        let is_name = |name: &&str| {
            name.len() <= 32
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_.+".contains(c))
        };
        Origin {
            agent: program.filter(is_name).unwrap_or("command").to_owned(),
            key: crate::process_key(self.process),
            process: Some(self.process),
            cwd: self.cwd.clone(),
            unsupervised: self.worker || self.unsupervised,
            ..Origin::default()
        }
    }
}

/// How a wrapped command's output looks now. While it is moving, there is no text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    pub motion: Motion,
    /// It has just rung the bell, or sent a notification with this text.
    pub call: Option<String>,
    /// The last few hundred bytes since a key was pressed, without escapes.
    pub recent: String,
    /// The last lines, without escapes.
    pub tail: String,
    /// The whole screen, where the command paints it by position. The last lines are then only the cells that changed.
    #[serde(default)]
    pub painted: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    #[default]
    Moving,
    /// No progress for a moment, though it may be redrawing.
    Still,
    /// Nothing at all for a few seconds.
    Quiet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub id: String,
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A conversation began, or took the place of the one in this terminal.
    Started,
    /// In place of `Started`: the conversation that had this transcript goes on in the sender's process.
    Moved {
        from: PathBuf,
    },
    /// A turn began. The text is absent where no person typed it.
    Prompted {
        text: Option<String>,
    },
    Compacting {
        ongoing: bool,
    },
    ToolStarted(Call),
    ToolEnded {
        call: Call,
        failed: bool,
    },
    /// The call with this id waits for up to this long, by its own word. With zero, its wait is over.
    Sleeps {
        call: String,
        length: Millis,
    },
    Asked(Asked),
    /// The agent says that some dialog is showing, in a turn or after it. That is news only if no request is open.
    Waiting {
        text: String,
    },
    /// The agent calls for attention in a way that is not known. It holds until the run next works or ends a turn.
    Notice {
        text: String,
    },
    /// The request with this call id is over. `allowed` is what the agent did, where it says.
    Resolved {
        call: String,
        allowed: Option<bool>,
    },
    /// `background` is everything still running, where the agent says.
    TurnEnded {
        message: Option<String>,
        background: Option<Vec<Task>>,
    },
    /// An error ended the turn, and the run will not go on by itself.
    TurnFailed {
        text: String,
    },
    /// A usage limit, a spent quota or a long wait to retry holds the run, until it next works or ends a turn.
    /// `text` says until when. Where the turn has not ended, the agent goes on by itself at that time.
    Limited {
        text: String,
        until: Option<Millis>,
        turn_ended: bool,
    },
    /// The dialog that `Waiting` told of has closed.
    NoLongerWaiting,
    /// Something other than a person ended the turn. That is a failure, unless a device had it ended.
    Halted {
        text: String,
    },
    /// A hook of the user's has refused the prompt, which halts its turn.
    PromptRefused {
        text: String,
    },
    /// A person ended the turn.
    Interrupted,
    TaskStarted(Task),
    /// A sign that a piece of background work is running.
    TaskAlive {
        id: String,
    },
    TaskEnded {
        id: String,
        evidence: String,
    },
    /// What the agent's status file says, as of the report's time.
    Terminal {
        status: Status,
    },
    /// The agent says that it is about to exit.
    Closing,
    Exited {
        exit: Exit,
    },
    /// Something for the timeline, such as a guard's refusal.
    Noted {
        text: String,
    },
    /// A program's note to a person, which pages as its run ends.
    Told {
        text: String,
    },
    /// Passed as read-only, for the audit record.
    AutoApproved(Asked),
    /// A wrapper's first word on each connection.
    Wrapped(Box<Wrapped>),
    /// The running total of a wrapped command's output, without what only redraws.
    Output {
        bytes: u64,
    },
    Screen(Sight),
    /// The last lines of a wrapped command's output, without escapes.
    Tail {
        text: String,
    },
    /// The agent's API has taken a device's message, or has refused it.
    MessageTaken {
        id: Nonce,
        is_taken: bool,
    },
    #[serde(other)]
    Unknown,
}

impl Event {
    /// For the log, which must have none of an event's text.
    pub fn evidence(&self) -> &'static str {
        match self {
            Self::Started | Self::Moved { .. } | Self::Wrapped(_) => "its start",
            Self::Prompted { .. } => "a prompt",
            Self::Compacting { .. } => "compacting",
            Self::ToolStarted(_) | Self::AutoApproved(_) | Self::Sleeps { .. } => "a tool's start",
            Self::ToolEnded { .. } => "a tool's end",
            Self::Asked(_) => "a request",
            Self::Waiting { .. } | Self::Notice { .. } => "its notification",
            Self::Resolved { .. } | Self::NoLongerWaiting => "a dialog's end",
            Self::TurnEnded { .. } => "the turn's end",
            Self::TurnFailed { .. } => "an error",
            Self::Limited { .. } => "a limit",
            Self::Halted { .. } | Self::PromptRefused { .. } | Self::Interrupted => "an interrupt",
            Self::TaskStarted(_) | Self::TaskAlive { .. } | Self::TaskEnded { .. } => {
                "its background work"
            }
            Self::Terminal { .. } => "its status file",
            Self::Closing | Self::Exited { .. } => "its exit",
            Self::Output { .. } | Self::Screen(_) | Self::Tail { .. } => "its output",
            Self::MessageTaken { .. } => "a device's message",
            Self::Noted { .. } | Self::Told { .. } | Self::Unknown => "a report",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// The agent's id for it, where the event has one.
    pub id: Option<String>,
    pub tool: String,
    /// A hash of the tool and its input, which pairs events that have no id.
    pub fingerprint: u64,
    /// Its command or path.
    pub detail: Option<String>,
    /// The tool's own time limit.
    pub timeout: Option<Millis>,
    /// That limit starts again whenever its command writes something.
    pub timeout_restarts: bool,
}

impl Call {
    /// Such as `Bash: cargo test`. The detail is redacted by itself, since it no longer parses behind the tool's name.
    pub fn title(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {}", self.tool, redact(text::head(detail))),
            None => self.tool.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub id: RequestId,
    pub call: Call,
    pub ask: Ask,
    pub dialog: Dialog,
    /// How long the reporter waits for a device's answer; zero if it cannot carry one.
    pub wait: Millis,
    /// What the answers to its questions must satisfy.
    #[serde(default)]
    pub form: Option<Form>,
    /// The parts of a denial that would not reach the agent.
    #[serde(default)]
    pub ignores: Vec<Ignored>,
    /// The file that the agent reads its plan from once that is approved. A person can edit it meanwhile.
    #[serde(default)]
    pub plan_file: Option<PathBuf>,
    /// From a reporter that must be able to rebuild the exact text that a device answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub salt: Option<Nonce>,
}

impl Asked {
    pub fn new(id: RequestId, call: Call, ask: Ask, dialog: Dialog) -> Self {
        let wait = if matches!(ask, Ask::Notice { .. }) {
            0
        } else {
            ANSWERABLE_FOR
        };
        let asked = Self {
            id,
            call,
            ask,
            dialog,
            wait,
            form: None,
            ignores: Vec::new(),
            plan_file: None,
            salt: None,
        };
        if asked.text().len() > MAX_ASK_BYTES {
            asked.too_large()
        } else {
            asked
        }
    }

    pub fn ignoring(self, ignores: &[Ignored]) -> Self {
        Self {
            ignores: ignores.to_vec(),
            ..self
        }
    }

    /// An MCP server's form as questions, or as a notice where its schema cannot be read.
    pub fn form(
        id: RequestId,
        call: Call,
        message: &str,
        schema: &serde_json::Value,
        dialog: Dialog,
    ) -> Self {
        let form = Form::read(schema);
        let ask = match &form {
            Some(form) => Ask::questions(form.questions(message)),
            None => Ask::Notice {
                text: message.to_owned(),
            },
        };
        Self {
            form,
            ..Self::new(id, call, ask, dialog)
        }
    }

    /// The JSON text that a device is shown.
    pub fn text(&self) -> String {
        serde_json::to_string(&self.ask).expect("an ask has only string keys")
    }

    /// Nothing may be approved unseen, so what cannot be shown whole is left to the terminal.
    pub fn too_large(self) -> Self {
        let tool = &self.call.tool;
        let limit = MAX_ASK_BYTES / 1024;
        let text = format!(
            "{tool} needs an answer, but its input is too large to show (the limit is {limit} KB)."
        );
        Self {
            ask: Ask::Notice { text },
            wait: 0,
            form: None,
            plan_file: None,
            ..self
        }
    }
}

/// What the agent's own terminal shows while the reporter waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialog {
    /// Its dialog: either side can answer.
    Shown,
    /// Nothing, until the reporter stops waiting.
    Hidden,
    /// There is no dialog: the request ends with the wait.
    Absent,
}

/// A piece of background work, as the agent describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub kind: PieceKind,
    pub description: Option<String>,
    /// Its output or its own transcript, which grows while it runs.
    pub file: Option<PathBuf>,
    /// The agent stops it after this long.
    pub timeout: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A dialog is showing.
    Waiting,
    /// A dialog is showing, which may be only a menu that the person opened.
    Dialog,
    Busy,
    Idle,
}
