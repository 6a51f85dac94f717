//! A run's conversation and changes.

use super::{Rows, Tone};
use beckon_protocol::reading::{ChangedFile, FileChange, Hunk, Passage, Said, Withheld};
use std::collections::{HashMap, HashSet};

pub fn conversation(passages: &[Passage]) -> Rows {
    let mut rows = Rows::default();
    let mut failures = HashSet::new();
    let mut subagents = HashMap::new();
    for passage in passages {
        match &passage.said {
            Said::Result { call, failed: true } => _ = failures.insert(call),
            Said::Subagent { call, subagent } => _ = subagents.insert(call, subagent),
            _ => {}
        }
    }
    for passage in passages {
        match &passage.said {
            Said::Prompt { text } | Said::Reply { text } => {
                rows.gap();
                rows.say(
                    Tone::Heading,
                    if matches!(passage.said, Said::Prompt { .. }) {
                        "User"
                    } else {
                        "Agent"
                    },
                );
                rows.prose(Tone::Plain, text);
            }
            Said::Note { text } => rows.prose(Tone::Warning, text),
            Said::Call { call, tool, detail } => {
                let mut line = format!("→ {tool} {}", detail.as_deref().unwrap_or_default());
                if let Some(subagent) = subagents.get(call) {
                    line += &format!(" (subagent {subagent})");
                }
                if failures.contains(call) {
                    line += " (failed)";
                }
                rows.say(Tone::Faint, &line);
            }
            Said::Result { .. } | Said::Subagent { .. } | Said::Tokens { .. } => {}
        }
    }
    rows
}

/// A line for each file.
pub fn changes(file: &ChangedFile) -> String {
    let what = match (file.change, &file.moved_from) {
        (_, Some(from)) => format!("moved from {from}"),
        (FileChange::Added, _) => "new".to_owned(),
        (FileChange::Modified, _) => "changed".to_owned(),
        (FileChange::Deleted, _) => "deleted".to_owned(),
    };
    let size = match file.withheld {
        None => &format!("+{} -{}", file.added, file.removed),
        Some(Withheld::Secret) => "secret, not shown",
        Some(Withheld::Binary) => "binary, not shown",
        Some(Withheld::Large) => "too large to show",
        Some(Withheld::Link) => "no plain file, not shown",
        Some(Withheld::Unknown) => "cannot be shown",
    };
    format!("{} ({what}; {size})", file.path)
}

/// The lines that begin a file's diff, as git writes them. No mode is known, so a file's is the usual one.
pub fn diff_heading(file: &ChangedFile, has_hunks: bool) -> Vec<String> {
    let (before, after) = (file.moved_from.as_ref().unwrap_or(&file.path), &file.path);
    let mut lines = vec![format!("diff --git a/{before} b/{after}")];
    let mut sides = [format!("--- a/{before}"), format!("+++ b/{after}")];
    match file.change {
        _ if file.moved_from.is_some() => lines.extend([
            format!("rename from {before}"),
            format!("rename to {after}"),
        ]),
        FileChange::Added => {
            lines.push("new file mode 100644".to_owned());
            sides[0] = "--- /dev/null".to_owned();
        }
        FileChange::Deleted => {
            lines.push("deleted file mode 100644".to_owned());
            sides[1] = "+++ /dev/null".to_owned();
        }
        FileChange::Modified if !has_hunks => {
            return vec![format!(
                "# {after} (only its mode, its line ends or a secret has changed)"
            )];
        }
        FileChange::Modified => {}
    }
    if has_hunks {
        lines.extend(sides);
    }
    lines
}

pub fn diff_lines(hunks: &[Hunk]) -> Vec<String> {
    let mut lines = Vec::new();
    for hunk in hunks {
        let range = |first: u32, absent: char| match hunk
            .lines
            .iter()
            .filter(|line| !line.starts_with(absent))
            .count()
        {
            0 => format!("{},0", first.saturating_sub(1)),
            count => format!("{first},{count}"),
        };
        lines.push(format!(
            "@@ -{} +{} @@",
            range(hunk.old_line, '+'),
            range(hunk.new_line, '-')
        ));
        for (line, index) in hunk.lines.iter().zip(0..) {
            lines.push(line.clone());
            if hunk.unended.contains(&index) {
                lines.push("\\ No newline at end of file".to_owned());
            }
        }
    }
    lines
}
