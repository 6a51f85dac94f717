//! `BECKON_HOME/ledger.jsonl`: every spawn with its parent, and how it ended. It only records: nothing
//! waits on it, and a failure to write it stops no run.

use crate::sys::files::decode;
use crate::sys::home::Home;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_tracker::Process;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

pub const FILE: &str = "ledger.jsonl";
const OLDER_FILE: &str = "ledger.1.jsonl";
const VERSION: u32 = 1;
/// Some 20,000 spawns. The file then takes the older one's place.
const MAX_BYTES: u64 = 8 * 1024 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Entry {
    Spawn(Spawn),
    End {
        run: RunId,
        exit: Exit,
    },
    /// A person has seen that it is gone.
    Cleared {
        run: RunId,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    /// Never used twice, as `id` may be.
    pub run: RunId,
    pub id: String,
    /// The id of the run that started it, or whatever `--parent` named.
    pub parent: Option<String>,
    pub name: String,
    pub process: Option<Process>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    ts: String,
    #[serde(flatten)]
    entry: Entry,
}

pub fn record(home: &Home, entry: Entry) -> io::Result<()> {
    let path = home.file(FILE);
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        fs::rename(&path, home.file(OLDER_FILE))?;
    }
    let line = Line {
        version: VERSION,
        ts: crate::sys::runfiles::timestamp(crate::sys::clock::now()),
        entry,
    };
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?
        .write_all(&crate::ipc::encode(&line)?)
}

/// Every entry, oldest first, and a warning for each file that could not be read whole.
pub fn read(home: &Home) -> (Vec<Entry>, Vec<String>) {
    let mut entries = Vec::new();
    let mut warnings = Vec::new();
    for path in [OLDER_FILE, FILE].map(|name| home.file(name)) {
        let bytes = fs::read(&path).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                warnings.push(format!(
                    "cannot read {}: {error}; correct or delete it",
                    path.display()
                ));
            }
            Vec::new()
        });
        let mut broken = None;
        for (index, line) in decode(&bytes).lines().enumerate() {
            match serde_json::from_str::<Line>(line) {
                Ok(line) => entries.push(line.entry),
                Err(_) if line.trim().is_empty() => {}
                Err(_) => {
                    broken.get_or_insert(index + 1);
                }
            }
        }
        let named = |line| {
            format!(
                "{}, line {line}: it is no ledger entry; correct or delete it",
                path.display()
            )
        };
        warnings.extend(broken.map(named));
    }
    (entries, warnings)
}

/// The spawns whose exit nobody saw, but for those since cleared or started again under the same id.
pub fn gone(entries: &[Entry], is_alive: impl Fn(&Spawn) -> bool) -> Vec<&Spawn> {
    let mut latest = HashMap::new();
    let mut seen_out = HashMap::new();
    for entry in entries {
        match entry {
            Entry::Spawn(spawn) => {
                latest.insert(&spawn.id, spawn);
            }
            Entry::End { run, exit } => {
                seen_out.entry(run).or_insert(*exit != Exit::Gone);
            }
            Entry::Cleared { run } => {
                seen_out.insert(run, true);
            }
            Entry::Unknown => {}
        }
    }
    let is_gone = |spawn: &&Spawn| {
        seen_out
            .get(&spawn.run)
            .map_or_else(|| !is_alive(spawn), |seen| !seen)
    };
    let mut gone: Vec<_> = latest.into_values().filter(is_gone).collect();
    gone.sort_by_key(|spawn| &spawn.id);
    gone
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spawn(run: &str, id: &str) -> Entry {
        Entry::Spawn(Spawn {
            run: run.parse().unwrap(),
            id: id.into(),
            parent: None,
            name: id.into(),
            process: None,
        })
    }

    fn end(run: &str, exit: Exit) -> Entry {
        Entry::End {
            run: run.parse().unwrap(),
            exit,
        }
    }

    #[test]
    fn a_spawn_is_gone_until_it_is_cleared_or_started_again() {
        let mut entries = ["failed", "killed", "retried", "living", "lost"]
            .map(|id| spawn(id, id))
            .to_vec();
        entries.extend([
            end("failed", Exit::Code { code: 1 }),
            end("killed", Exit::Gone),
            end("retried", Exit::Gone),
        ]);
        let ids = |entries: &[Entry]| {
            let gone = gone(entries, |spawn| spawn.id != "lost");
            gone.iter()
                .map(|spawn| spawn.id.clone())
                .collect::<Vec<_>>()
        };
        assert_eq!(ids(&entries), ["killed", "lost", "retried"]);
        entries.extend([
            spawn("again", "retried"),
            Entry::Cleared {
                run: "killed".parse().unwrap(),
            },
        ]);
        assert_eq!(ids(&entries), ["lost"]);
    }

    #[test]
    fn a_broken_line_is_named_and_the_rest_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(&folder);
        record(&home, spawn("a", "a")).unwrap();
        OpenOptions::new()
            .append(true)
            .open(home.file(FILE))
            .unwrap()
            .write_all(b"\r\n{\"vers\n")
            .unwrap();
        record(&home, end("a", Exit::Gone)).unwrap();
        let (entries, warnings) = read(&home);
        assert_eq!(entries, [spawn("a", "a"), end("a", Exit::Gone)]);
        assert!(
            warnings[0].contains("ledger.jsonl, line 3: "),
            "{warnings:?}"
        );
    }
}
