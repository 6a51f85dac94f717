//! What a run waits on, as a person sees it, and the choices that settle it. No agent is named here.

use crate::Millis;
use crate::ids::{Digest, MemberId, RequestId};
use serde::{Deserialize, Serialize};

/// A 5,000-line file fits. A larger input is left to the terminal, since nothing may be cut off.
pub const MAX_ASK_BYTES: usize = 256 * 1024;
/// How long a request can be answered from a device: one day.
pub const ANSWERABLE_FOR: Millis = 24 * 60 * 60 * 1000;
/// Beside a command, these say only how long the agent waits for it.
pub const TIMING_FIELDS: [&str; 2] = ["timeout", "run_in_background"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Request {
    pub id: RequestId,
    pub since: Millis,
    /// One redacted line, such as `Bash: cargo test`. It may be shortened, so it is never what is approved.
    pub title: String,
    /// An [`Ask`] as JSON text. A device displays what it parses from this text and puts the digest of
    /// this same text in its answer.
    pub ask: String,
    /// Redaction changed `ask`, so only a refusal is taken until the exact text is revealed.
    pub masked: bool,
    /// The subagent that asks, if it is not the main agent.
    pub subagent: Option<String>,
    /// The terminal shows no dialog until a device answers or chooses [`Choice::Terminal`].
    pub hides_dialog: bool,
    /// Why no device can answer, in a sentence. The card then has no buttons.
    pub terminal_only: Option<String>,
    /// The parts of a denial that the agent would not act on, and that a card must not offer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<Ignored>>", optional))]
    pub ignores: Vec<Ignored>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Ignored {
    /// Any reason.
    Reason,
    /// "Deny and end the turn".
    EndTurn,
    /// A reason that comes with "Deny and end the turn".
    ReasonAtEndTurn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Ask {
    /// Takes [`Choice::Allow`] or [`Choice::Deny`].
    Permission {
        tool: String,
        input: Input,
        /// Every field of the tool's input that `input` does not show, as indented JSON.
        extra: Option<String>,
        /// The agent's own suggestions.
        rules: Vec<Rule>,
    },
    /// Takes [`Choice::Reply`] or [`Choice::Deny`].
    Questions {
        questions: Vec<Question>,
        /// A unified diff that they are about.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        diff: Option<String>,
    },
    /// Takes [`Choice::Approve`], or [`Choice::Deny`] to send it back with a note.
    Plan {
        markdown: String,
        extra: Option<String>,
        modes: Vec<Mode>,
    },
    /// Takes no answer.
    Notice { text: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Input {
    /// `description` is the model's own claim about the command.
    Command {
        command: String,
        description: Option<String>,
    },
    Edit {
        path: String,
        edits: Vec<Edit>,
    },
    Write {
        path: String,
        content: String,
        /// The file that is there now. Absent for a new file, and from a host that does not look.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        overwrites: Option<Overwritten>,
    },
    /// A patch in the agent's own format.
    Patch {
        patch: String,
    },
    Url {
        url: String,
    },
    /// Any other tool's arguments, as indented JSON.
    Arguments {
        json: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Overwritten {
    pub bytes: u64,
    /// Null where it is too large, is not text, or is a secret file.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Edit {
    pub old: String,
    pub new: String,
    /// Every occurrence, rather than one.
    pub all: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Rule {
    /// The whole rule, such as `Always allow Bash(npm test:*)`.
    pub text: String,
    /// Where it is kept, such as `.claude/settings.local.json` or `this session only`.
    pub saved_in: String,
    /// It changes the permission mode, rather than adding one rule.
    pub changes_mode: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Question {
    pub text: String,
    pub header: Option<String>,
    pub options: Vec<Offer>,
    pub multiple: bool,
    pub free_text: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Offer {
    pub label: String,
    pub description: Option<String>,
}

/// A permission mode to go on in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Mode {
    pub id: String,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Choice {
    /// `rule` is an index into the request's rules.
    Allow { rule: Option<u32> },
    /// The agent reads `reason`, which may be empty.
    Deny { reason: String, end_turn: bool },
    /// For each question in order, the chosen labels or typed text.
    Reply { answers: Vec<Vec<String>> },
    /// `mode` is the id of one of the plan's modes.
    Approve { mode: Option<String> },
    /// "Leave it to the terminal". The request stays open, with no buttons.
    Terminal,
}

impl Choice {
    /// Whether it lets the agent go ahead, and so needs the exact input to have been seen.
    pub fn consents(&self) -> bool {
        !matches!(self, Self::Deny { .. } | Self::Terminal)
    }

    /// Whether it is one of the things that `ask` offers.
    pub fn suits(&self, ask: &Ask) -> bool {
        match (self, ask) {
            (_, Ask::Notice { .. }) => false,
            (Self::Deny { .. } | Self::Terminal, _) => true,
            (Self::Allow { rule }, Ask::Permission { rules, .. }) => {
                rule.is_none_or(|rule| (rule as usize) < rules.len())
            }
            (Self::Approve { mode }, Ask::Plan { modes, .. }) => mode
                .as_ref()
                .is_none_or(|id| modes.iter().any(|mode| mode.id == *id)),
            (Self::Reply { answers }, Ask::Questions { questions, .. }) => {
                answers.len() == questions.len()
                    && questions
                        .iter()
                        .zip(answers)
                        .all(|(q, picked)| q.takes(picked))
            }
            _ => false,
        }
    }
}

impl Ask {
    pub fn questions(questions: Vec<Question>) -> Self {
        Self::Questions {
            questions,
            diff: None,
        }
    }

    /// The command that it asks to run, if its input says nothing else of where, or with what rights.
    pub fn plain_command(&self) -> Option<&str> {
        let Self::Permission {
            input: Input::Command { command, .. },
            extra,
            ..
        } = self
        else {
            return None;
        };
        let fields: serde_json::Map<_, _> =
            serde_json::from_str(extra.as_deref().unwrap_or("{}")).ok()?;
        let is_plain = fields
            .keys()
            .all(|name| TIMING_FIELDS.contains(&name.as_str()));
        is_plain.then_some(command)
    }

    pub fn kind(&self) -> AskKind {
        match self {
            Self::Permission { .. } => AskKind::Permission,
            Self::Questions { .. } => AskKind::Questions,
            Self::Plan { .. } => AskKind::Plan,
            Self::Notice { .. } => AskKind::Notice,
        }
    }
}

impl Question {
    fn takes(&self, picked: &[String]) -> bool {
        let offered = |text: &String| {
            self.free_text || self.options.iter().any(|option| option.label == *text)
        };
        !picked.is_empty() && (self.multiple || picked.len() == 1) && picked.iter().all(offered)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Outcome {
    /// The text in `choice` is redacted.
    Answered { device: MemberId, choice: Choice },
    /// Answered or dismissed at the keyboard. `allowed` is null where nothing showed which.
    Terminal { allowed: Option<bool> },
    /// Answered on the host with no key press seen: by another hook, or by the app that runs the agent.
    Elsewhere { allowed: Option<bool> },
    /// The run ended or went on without an answer.
    Withdrawn,
    /// Passed as read-only, with nobody asked.
    AutoApproved,
    /// Allowed by the standing approval that this device signed.
    Standing { device: MemberId, approval: Digest },
    /// No request: this device started the run.
    Started { device: MemberId },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Settled {
    pub request: RequestId,
    pub title: String,
    pub outcome: Outcome,
    pub at: Millis,
    /// Absent in what release 0.1.0 stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub kind: Option<AskKind>,
    /// Absent while it is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub sequel: Option<Sequel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum AskKind {
    Permission,
    Questions,
    Plan,
    Notice,
}

/// What the agent was seen to do once a request was settled. An [`Outcome`] says only what was answered, and
/// the two differ where the keyboard was a moment earlier than a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Sequel {
    /// It ran the tool, took an answer to its question, or began on its plan.
    pub went_ahead: bool,
    /// After a plan, the permission mode that it really went on in.
    pub mode: Option<String>,
}
