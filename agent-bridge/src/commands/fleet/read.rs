//! `fleet log` and `fleet diff`.

use super::Format;
use super::present::{self, spelled};
use crate::device::Device;
use crate::sys::log::warn;
use anyhow::{Result, bail, ensure};
use beckon_protocol::ids::SubagentId;
use beckon_protocol::reading::{Passage, Query, Reading};
use serde_json::json;
use std::collections::HashMap;
use std::io::IsTerminal;

pub const MISFIT: &str = "the host's reply does not fit the query";

#[derive(clap::Args)]
pub struct Log {
    /// A run's id, its first characters, or its name
    run: String,
    /// The whole conversation, not only its last page
    #[arg(long)]
    all: bool,
    /// This subagent's conversation
    #[arg(long, value_name = "ID")]
    subagent: Option<SubagentId>,
    /// The end of the command's output, also where there is a conversation
    #[arg(long, conflicts_with_all = ["all", "subagent"])]
    output: bool,
}

#[derive(clap::Args)]
pub struct Diff {
    /// A run's id, its first characters, or its name
    run: String,
    /// Only these files, as the list names them
    files: Vec<String>,
    /// Only list the files
    #[arg(long)]
    stat: bool,
}

impl Log {
    pub async fn run(self, device: &mut Device, format: Format) -> Result<()> {
        let run = device.view().find_run(&self.run)?;
        let key = run.key.clone();
        if self.output || run.card.has_output && !run.card.has_conversation {
            let Reading::Output { text } = device.read(&key, Query::Output { piece: None }).await?
            else {
                bail!(MISFIT);
            };
            return format.print(
                || json!({ "run": key.run, "output": text }),
                || text.lines().map(spelled).collect::<Vec<_>>().join("\n"),
            );
        }
        let mut pages = Vec::new();
        let mut before = None;
        let has_older = loop {
            let query = Query::Conversation {
                subagent: self.subagent.clone(),
                before,
                known: None,
            };
            let Reading::Conversation {
                passages,
                from,
                has_older,
                ..
            } = device.read(&key, query).await?
            else {
                bail!(MISFIT);
            };
            ensure!(before.is_none_or(|before| from < before), MISFIT);
            pages.push(passages);
            before = Some(from);
            if !has_older || !self.all {
                break has_older;
            }
        };
        let passages = latest_of_each(pages.into_iter().rev().flatten());
        if has_older && format == Format::Text {
            warn("this is the end of the conversation; --all gives the rest");
        }
        format.print(
            || json!({ "run": key.run, "passages": passages, "has_older": has_older }),
            || present::conversation(&passages).to_text(),
        )
    }
}

/// A later passage with the same id takes the earlier one's place.
pub fn latest_of_each(passages: impl IntoIterator<Item = Passage>) -> Vec<Passage> {
    let mut kept: Vec<Passage> = Vec::new();
    let mut places = HashMap::new();
    for passage in passages {
        match *places.entry(passage.id.clone()).or_insert(kept.len()) {
            place if place < kept.len() => kept[place] = passage,
            _ => kept.push(passage),
        }
    }
    kept
}

impl Diff {
    pub async fn run(self, device: &mut Device, format: Format) -> Result<()> {
        let key = device.view().find_run(&self.run)?.key.clone();
        let Reading::Changes {
            mut files,
            unlisted,
            commits,
            caveat,
        } = device.read(&key, Query::Changes { request: None }).await?
        else {
            bail!(MISFIT);
        };
        if let Some(path) = self
            .files
            .iter()
            .find(|path| files.iter().all(|file| file.path != **path))
        {
            bail!("{path} is not among its changes; --stat lists them");
        }
        files.retain(|file| self.files.is_empty() || self.files.contains(&file.path));
        let mut lines = Vec::new();
        let mut objects = Vec::new();
        let mut remarks: Vec<_> = caveat.iter().cloned().collect();
        for file in &files {
            let mut diff = None;
            let mut is_exact = false;
            if self.stat {
                lines.push(present::changes(file));
            } else if file.withheld.is_some() {
                lines.push(format!("# {}", present::changes(file)));
            } else {
                let query = Query::Diff {
                    request: None,
                    file: file.id.clone(),
                };
                let Reading::Diff { hunks, is_recoded } = device.read(&key, query).await? else {
                    bail!(MISFIT);
                };
                let own = [
                    present::diff_heading(file, !hunks.is_empty()),
                    present::diff_lines(&hunks),
                ]
                .concat();
                let is_altered = |line: &String| {
                    line.contains(beckon_redact::MASK)
                        || format == Format::Text && shown(line) != *line
                };
                is_exact = !is_recoded && !own.iter().any(is_altered);
                diff = Some(own.join("\n") + "\n");
                lines.extend(own);
            }
            if !self.stat && !is_exact {
                remarks.push(format!("the diff of {} is withheld, masked or recoded, so it is for reading and not for applying", file.path));
            }
            objects.push(json!({
                "path": file.path, "moved_from": file.moved_from, "change": file.change, "added": file.added,
                "removed": file.removed, "withheld": file.withheld, "diff": diff, "exact": is_exact,
            }));
        }
        if format == Format::Text {
            remarks.extend(
                (unlisted > 0)
                    .then(|| format!("{unlisted} more files have changed, and are not listed")),
            );
            for remark in &remarks {
                warn(remark);
            }
            if lines.is_empty() {
                return Ok(());
            }
        }
        format.print(
            || json!({ "run": key.run, "files": objects, "unlisted": unlisted, "commits": commits, "caveat": caveat }),
            || lines.iter().map(|line| shown(line)).collect::<Vec<_>>().join("\n"),
        )
    }
}

/// A file gets a line as it is, unless it holds a control character, which would reach a terminal by way of `cat`.
fn shown(line: &str) -> String {
    if std::io::stdout().is_terminal() || line.contains(|c: char| c.is_control() && c != '\t') {
        spelled(line)
    } else {
        line.to_owned()
    }
}
