//! What a device may ask a host about a run's work, and what the host replies. A reply is redacted, sealed to that
//! device alone, and stored by nobody. A query never holds a path: only what an earlier reply or a card gave.

use crate::Millis;
use crate::ids::{Digest, Nonce, RequestId, SubagentId};
use crate::signed::purposes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Query {
    /// The page that ends at `before`, or the last. While `known` is still its stamp, the reply is `unchanged`.
    Conversation {
        subagent: Option<SubagentId>,
        before: Option<u64>,
        known: Option<Digest>,
    },
    /// The input and the result of the call that an entry at this position told of.
    Call {
        subagent: Option<SubagentId>,
        position: u64,
        call: String,
    },
    /// What the run has changed since it began, or what an open request would commit or push.
    Changes { request: Option<RequestId> },
    /// One file from that list.
    Diff {
        request: Option<RequestId>,
        file: Digest,
    },
    /// The end of what a wrapped command wrote, or a piece of background work.
    Output { piece: Option<String> },
}

/// It travels as JSON in a verdict's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reading {
    Conversation {
        /// Tells one transcript from another, as after `/clear`.
        source: Digest,
        stamp: Digest,
        /// Oldest first.
        passages: Vec<Passage>,
        /// The positions that the page covers, the second one excluded.
        from: u64,
        to: u64,
        has_older: bool,
    },
    Unchanged,
    /// `result` is null until the call has ended.
    Call {
        input: String,
        result: Option<String>,
    },
    Changes {
        files: Vec<ChangedFile>,
        /// How many more files there are than are listed.
        unlisted: u32,
        /// Newest first, each as its short id and its subject.
        commits: Vec<String>,
        /// What a person must know to read the list rightly.
        caveat: Option<String>,
    },
    Diff {
        hunks: Vec<Hunk>,
        /// The file has CRLF line ends, shown as LF, or bytes that are not UTF-8.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        #[cfg_attr(test, ts(as = "Option<bool>", optional))]
        is_recoded: bool,
    },
    Output {
        text: String,
    },
    /// `nonce` binds the next start.
    Launchers {
        nonce: Nonce,
        launchers: Vec<Launcher>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Passage {
    /// A later passage with the same id takes this one's place.
    pub id: String,
    pub position: u64,
    pub at: Option<Millis>,
    pub said: Said,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Said {
    Prompt {
        text: String,
    },
    /// Markdown.
    Reply {
        text: String,
    },
    /// From the agent's program, such as an error or an interrupt.
    Note {
        text: String,
    },
    Call {
        call: String,
        tool: String,
        detail: Option<String>,
    },
    /// The call has ended.
    Result {
        call: String,
        failed: bool,
    },
    /// The call has started this subagent.
    Subagent {
        call: String,
        subagent: SubagentId,
    },
    /// Of one request to the model. `input` includes what was cached.
    Tokens {
        input: u64,
        output: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct ChangedFile {
    pub id: Digest,
    pub path: String,
    pub moved_from: Option<String>,
    pub change: FileChange,
    pub added: u32,
    pub removed: u32,
    /// Why it has no diff.
    pub withheld: Option<Withheld>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    Secret,
    Binary,
    Large,
    /// A symbolic link, a submodule, or anything else that is no plain file.
    Link,
    /// Nothing has kept what it held before, or it cannot be read now.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Hunk {
    /// The numbers of its first line before and after, from 1.
    pub old_line: u32,
    pub new_line: u32,
    /// Each starts with `+`, `-` or a space.
    pub lines: Vec<String>,
    /// The indexes of those that end their file with no line break.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<u32>>", optional))]
    pub unended: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Launcher {
    pub name: String,
    /// For people, such as `Claude Code`.
    pub agent: String,
    pub folder: String,
    /// Its folder is in a git repository, so a run can have a worktree of its own.
    pub has_git: bool,
}

/// A failed command's last lines. Its card carries them, wrapped for each device that may read them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct LastLines {
    pub text: String,
}

purposes!(LastLines => "last-lines");
