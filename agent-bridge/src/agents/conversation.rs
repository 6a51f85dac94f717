//! An agent's conversation, as its own files hold it. A transcript is read a record at a time from any position, so
//! its size costs nothing. Nothing here is redacted yet.

mod lines;

pub use lines::Lines;

use beckon_protocol::Millis;
use beckon_protocol::ids::SubagentId;
use beckon_tracker::event::Origin;
use serde_json::Value;
use std::path::Path;

/// A larger record holds an image or a whole file, and is passed over.
pub const MAX_RECORD_BYTES: u64 = 4 * 1024 * 1024;

/// Opens a run's conversation, or that of one of its own subagents.
pub type Open = fn(&Origin, Option<&SubagentId>) -> anyhow::Result<Box<dyn Transcript>>;

pub trait Transcript {
    fn file(&self) -> &Path;
    /// The last record that ends by this position, or the very last.
    fn before(&mut self, position: Option<u64>) -> anyhow::Result<Option<Record>>;
    /// The first record that starts at this position, or after it.
    fn from(&mut self, position: u64) -> anyhow::Result<Option<Record>>;
}

pub struct Record {
    pub position: u64,
    /// Past its last position.
    pub end: u64,
    /// What it cost to read.
    pub bytes: u64,
    pub content: Content,
}

#[derive(Debug, Default, PartialEq)]
pub struct Content {
    pub at: Option<Millis>,
    /// The agent's id for it, if a later record with that id takes its place.
    pub key: Option<String>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, PartialEq)]
pub enum Entry {
    Prompt(String),
    Reply(String),
    Note(String),
    Call {
        id: String,
        tool: String,
        input: Value,
    },
    Result {
        call: String,
        text: String,
        failed: bool,
    },
    Subagent {
        call: String,
        id: SubagentId,
    },
    /// Several records may tell of one `request`.
    Tokens {
        request: String,
        input: u64,
        output: u64,
    },
}

/// The text of a string, or of a list of parts that each have some.
pub fn text_of(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }
    let parts = content.as_array().into_iter().flatten();
    let texts: Vec<_> = parts.filter_map(|part| part["text"].as_str()).collect();
    texts.join("\n\n")
}

/// The sum of those of these fields that are there.
pub fn total(usage: &Value, fields: &[&str]) -> u64 {
    let counts = fields.iter().filter_map(|field| usage[field].as_u64());
    counts.fold(0, u64::saturating_add)
}

/// A field's text, which is empty if there is none.
pub fn field(value: &Value, name: &str) -> String {
    value[name].as_str().unwrap_or_default().to_owned()
}
