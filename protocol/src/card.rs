//! What devices read about a run: its stored [`Card`] and its [`Live`] part. Every text in them is
//! redacted by the host, and is still an agent's text: show it, never interpret it.

use crate::Millis;
use crate::ids::Nonce;
use crate::request::{Request, Settled};
use crate::signed::purposes;
use serde::{Deserialize, Serialize};

/// A card lists this many pieces; the count covers the rest.
pub const MAX_PIECES_SHOWN: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Card {
    /// The name that it was given, else its first prompt or its command. May be empty.
    pub name: String,
    /// For people, such as `Claude Code`.
    pub agent: String,
    /// Worktrees of one repository share it.
    pub project: String,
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
    /// The start of what the agent said as its last turn ended.
    pub last_message: Option<String>,
    /// The last few, oldest first.
    pub timeline: Vec<Moment>,
    /// Binds the next order to this run.
    pub nonce: Nonce,
    /// The host has turned steering on, and this run can take a message.
    pub steerable: bool,
    /// The host has turned steering on, and this run has a turn or a command to stop. Absent, go by `steerable`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub stoppable: Option<bool>,
    /// The last message or stop from a device.
    pub steered: Option<Steered>,
    /// What is on at the host for this run, that a device may turn off.
    pub switches: Vec<Switch>,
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
    /// The nonce that the order spent.
    pub nonce: Nonce,
    /// A stop, rather than a message.
    pub stop: bool,
    /// When the agent took it. Null while it waits for the agent's next hook.
    pub delivered: Option<Millis>,
    /// Why it will never be delivered, in a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub dropped: Option<String>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Tick {
    pub at: Millis,
    pub bytes: u64,
    pub delta: u64,
}

purposes!(Card => "card", Live => "live");
