//! OpenCode's database as a conversation. A record is the messages of one millisecond, which is its position.

use crate::agents::Surroundings;
use crate::agents::conversation::{
    Content, Entry, MAX_RECORD_BYTES, Record, Transcript, field, total,
};
use anyhow::{Context, ensure};
use beckon_protocol::ids::SubagentId;
use beckon_tracker::event::Origin;
use rusqlite::{Connection, OpenFlags, params};
use serde_json::Value;
use std::path::{Path, PathBuf};

struct Session {
    path: PathBuf,
    database: Connection,
    id: String,
}

pub fn database(around: &Surroundings) -> Option<PathBuf> {
    let name = (around.variable)("OPENCODE_DB").unwrap_or_else(|| "opencode.db".to_owned());
    Some(
        around
            .folder("XDG_DATA_HOME", ".local/share")?
            .join("opencode")
            .join(name),
    )
}

pub fn open(origin: &Origin, subagent: Option<&SubagentId>) -> anyhow::Result<Box<dyn Transcript>> {
    let (path, own) = origin
        .transcript
        .clone()
        .zip(origin.session.clone())
        .context("it has no database")?;
    let database = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .context("cannot open OpenCode's database")?;
    let id = subagent.map_or_else(|| own.clone(), SubagentId::to_string);
    let above = "WITH RECURSIVE above (id) AS (VALUES (?1) UNION SELECT parent_id FROM session JOIN above USING (id)) \
        SELECT EXISTS (SELECT 1 FROM above WHERE id = ?2)";
    let is_its: bool = database.query_row(above, [&id, &own], |row| row.get(0))?;
    ensure!(is_its, "it has no such subagent");
    Ok(Box::new(Session { path, database, id }))
}

impl Session {
    fn record(&self, select_time: &str, position: u64) -> anyhow::Result<Option<Record>> {
        let position = i64::try_from(position).unwrap_or(i64::MAX);
        let mut select_time = self.database.prepare_cached(select_time)?;
        let Some(time) = select_time.query_row(params![self.id, position], |row| {
            row.get::<_, Option<i64>>(0)
        })?
        else {
            return Ok(None);
        };
        let mut select = self.database.prepare_cached(
            "SELECT message.id, message.data, part.data FROM message \
             LEFT JOIN part ON part.message_id = message.id AND length(part.data) < ?3 \
             WHERE message.session_id = ?1 AND message.time_created = ?2 ORDER BY message.id, part.id",
        )?;
        let mut rows = select.query(params![self.id, time, MAX_RECORD_BYTES as i64])?;
        let mut entries = Vec::new();
        let mut endings = Vec::new();
        let mut bytes = 0;
        let mut current = (String::new(), Value::Null);
        while let Some(row) = rows.next()? {
            let id: String = row.get(0)?;
            if id != current.0 {
                let message = serde_json::from_str(&row.get::<_, String>(1)?).unwrap_or_default();
                endings.extend(ending(&id, &message));
                current = (id, message);
            }
            let part = row.get::<_, Option<String>>(2)?.unwrap_or_default();
            bytes += part.len() as u64;
            entries.extend(of_part(
                &serde_json::from_str(&part).unwrap_or_default(),
                &current.1,
            ));
        }
        entries.append(&mut endings);
        let time = time.unsigned_abs();
        Ok(Some(Record {
            position: time,
            end: time + 1,
            bytes,
            content: Content {
                at: Some(time),
                key: None,
                entries,
            },
        }))
    }
}

impl Transcript for Session {
    fn file(&self) -> &Path {
        &self.path
    }

    fn before(&mut self, position: Option<u64>) -> anyhow::Result<Option<Record>> {
        let select =
            "SELECT max(time_created) FROM message WHERE session_id = ?1 AND time_created < ?2";
        self.record(select, position.unwrap_or(u64::MAX))
    }

    fn from(&mut self, position: u64) -> anyhow::Result<Option<Record>> {
        let select =
            "SELECT min(time_created) FROM message WHERE session_id = ?1 AND time_created >= ?2";
        self.record(select, position)
    }
}

/// What a message says beside its parts.
fn ending(id: &str, message: &Value) -> Vec<Entry> {
    let tokens = &message["tokens"];
    let mut entries = vec![Entry::Tokens {
        request: id.to_owned(),
        input: total(tokens, &["input"])
            .saturating_add(total(&tokens["cache"], &["read", "write"])),
        output: total(tokens, &["output", "reasoning"]),
    }];
    match message["error"]["name"].as_str() {
        Some("MessageAbortedError") => entries.push(Entry::Note("Interrupted.".into())),
        Some(_) => entries.push(Entry::Note(field(&message["error"]["data"], "message"))),
        None => {}
    }
    entries
}

fn of_part(part: &Value, message: &Value) -> Vec<Entry> {
    match part["type"].as_str() {
        Some("text") if part["synthetic"] == true => Vec::new(),
        Some("text") if message["role"] == "user" => vec![Entry::Prompt(field(part, "text"))],
        Some("text") => vec![Entry::Reply(field(part, "text"))],
        Some("compaction") => vec![Entry::Note("The conversation was compacted.".into())],
        Some("tool") => of_call(part),
        _ => Vec::new(),
    }
}

fn of_call(part: &Value) -> Vec<Entry> {
    let state = &part["state"];
    let call = field(part, "callID");
    let mut entries = vec![Entry::Call {
        id: call.clone(),
        tool: field(part, "tool"),
        input: state["input"].clone(),
    }];
    if let Ok(id) = field(&state["metadata"], "sessionId").parse() {
        entries.push(Entry::Subagent {
            call: call.clone(),
            id,
        });
    }
    let has_code = state["metadata"]["exit"]
        .as_i64()
        .is_some_and(|code| code != 0);
    match state["status"].as_str() {
        Some("completed") => entries.push(Entry::Result {
            call,
            text: field(state, "output"),
            failed: has_code,
        }),
        Some("error") => entries.push(Entry::Result {
            call,
            text: field(state, "error"),
            failed: true,
        }),
        _ => {}
    }
    entries
}
