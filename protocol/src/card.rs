//! What devices read about a run: its stored [`Card`] and its [`Live`] part. Every text in them is
//! redacted by the host, and is still an agent's text: show it, never interpret it.

use crate::Millis;
use crate::ids::{Digest, MemberId, Nonce, RunId};
use crate::reading::LastLines;
use crate::request::{Request, Settled};
use crate::seal::Wrapped;
use crate::signed::purposes;
use serde::{Deserialize, Serialize};

/// A card lists this many pieces; the count covers the rest.
pub const MAX_PIECES_SHOWN: usize = 8;
/// How the `trouble` of a run starts that has ended with a request unanswered.
pub const UNAPPROVED: &str = "ended without its approval";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Card {
    /// The name that it was given, else its first prompt or its command. May be empty.
    pub name: String,
    /// For people, such as `Claude Code`.
    pub agent: String,
    /// Worktrees of one repository share it.
    pub project: String,
    /// The same for one folder of one repository, in any worktree and on any host. Unrelated ones may share a name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub site: Option<Digest>,
    pub branch: Option<String>,
    pub cwd: String,
    /// The agent's permission mode, in the agent's word.
    pub mode: Option<String>,
    pub started: Millis,
    /// The state was read from the terminal, not reported.
    pub guess: bool,
    /// The evidence for a stall or a loop, such as `alive, 39 bytes, nothing for 6 min`.
    pub trouble: Option<String>,
    pub exit: Option<Exit>,
    /// The open ones, oldest first.
    pub requests: Vec<Request>,
    /// The last few, oldest first.
    pub settled: Vec<Settled>,
    /// The end of what the agent said as its last turn ended, as Markdown.
    pub last_message: Option<String>,
    /// Its last paragraph, as one line of plain text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub last_paragraph: Option<String>,
    /// For a command that has failed: one copy for each owner and approver, and none for a viewer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<Wrapped<LastLines>>>", optional))]
    pub last_lines: Vec<Wrapped<LastLines>>,
    /// The last few, oldest first.
    pub timeline: Vec<Moment>,
    /// Binds the next order to this run.
    pub nonce: Nonce,
    /// The host has turned steering on, and this run can take a message.
    pub steerable: bool,
    /// The host has turned steering on, and this run has a turn or a command to stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub stoppable: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub steering: Option<Steering>,
    /// The last stop from a device.
    pub steered: Option<Steered>,
    /// Present where a device started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub launch: Option<Launch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub job: Option<Job>,
    /// Its host can read its conversation and its changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>", optional))]
    pub has_conversation: bool,
    /// Its host has the end of its output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>", optional))]
    pub has_output: bool,
    /// What is on at the host for this run, that a device may turn off.
    pub switches: Vec<Switch>,
}

/// The CI job that a run is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Job {
    pub repository: Reference,
    pub job: Reference,
    /// Its pull request or merge request.
    pub change: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Reference {
    pub name: String,
    /// The host's word, which may be anything.
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Exit {
    Code {
        code: i32,
    },
    Signal {
        signal: i32,
    },
    /// The agent said that it was closing; only a wrapper sees an exit code.
    Closed,
    /// Nobody saw it exit.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Moment {
    pub at: Millis,
    /// A short phrase, such as `Asked: Bash: cargo test`.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Steered {
    /// False only in what release 0.1.0 stored, where this also told of a message.
    pub stop: bool,
    /// When it took effect. Null while it is on its way.
    pub delivered: Option<Millis>,
}

/// What a device can say to a run, and what became of what it said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Steering {
    /// Why it takes no message, or none as the user's own turn, and the fix.
    pub caveat: Option<String>,
    /// Those on their way, and the last few that are not. Oldest first.
    pub messages: Vec<Message>,
    /// What the oldest one on its way waits for, in a sentence.
    pub waits_for: Option<String>,
    /// An error has ended its turn.
    pub can_retry: bool,
    /// It has ended, and its agent can take its conversation up again.
    pub can_resume: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Message {
    /// The nonce that its order spent.
    pub id: Nonce,
    pub device: MemberId,
    /// Its start.
    pub excerpt: String,
    pub fate: MessageFate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum MessageFate {
    /// It can still be taken back.
    Queued,
    /// The agent has been given it, and has yet to confirm that.
    Sent,
    /// `as_note` is for one that a hook passed on, and that was no turn of the user's.
    Delivered { at: Millis, as_note: bool },
    /// The agent has not confirmed it in time, and may have it all the same.
    Unconfirmed,
    /// `why` is a sentence.
    Dropped { why: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Launch {
    /// The nonce that its order spent.
    pub id: Nonce,
    pub device: MemberId,
    pub launcher: String,
    /// The command that brings its terminal up at the host.
    pub attach: String,
    /// The ended run whose conversation it goes on with.
    pub resumes: Option<RunId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    AutoApprove,
    Jev,
}

/// Held in memory only: on hosts, on the relay and on devices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Live {
    pub tool: Option<Tool>,
    /// All pieces, listed or not.
    pub background_count: u32,
    pub unverified_count: u32,
    pub background: Vec<Piece>,
    pub lately_ended: Vec<Ended>,
    /// The watchdog's last samples, oldest first.
    pub ticks: Vec<Tick>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Tool {
    pub name: String,
    /// Its command or path, shortened.
    pub detail: Option<String>,
    pub since: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), schemars(extend("fallback" = "other")))]
#[serde(rename_all = "snake_case")]
pub enum PieceKind {
    Shell,
    Subagent,
    Monitor,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Piece {
    pub kind: PieceKind,
    /// Null where the agent gave only an id: "details unavailable (count only)".
    pub description: Option<String>,
    pub since: Millis,
    /// Its start was not seen, so its age reads "seen since".
    pub already_running: bool,
    /// No sign of life for 30 minutes.
    pub unverified: bool,
    /// Names it in a query for its output, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub output: Option<String>,
}

/// A piece that lately ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Ended {
    pub kind: PieceKind,
    pub description: Option<String>,
    pub at: Millis,
    /// What showed it, in a phrase.
    pub evidence: String,
    /// Names it in a query for its output, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Tick {
    pub at: Millis,
    pub bytes: u64,
    pub delta: u64,
}

purposes!(Card => "card", Live => "live");
