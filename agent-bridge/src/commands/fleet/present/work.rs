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

/// The lines of a unified diff.
pub fn file_diff(file: &ChangedFile, hunks: &[Hunk]) -> Vec<String> {
    let side = |prefix: &str, path: &str, is_absent: bool| {
        if is_absent {
            "/dev/null".to_owned()
        } else {
            format!("{prefix}/{path}")
        }
    };
    let before = file.moved_from.as_ref().unwrap_or(&file.path);
    let mut lines = vec![
        format!(
            "--- {}",
            side(
                "a",
                before,
                file.change == FileChange::Added && file.moved_from.is_none()
            )
        ),
        format!(
            "+++ {}",
            side("b", &file.path, file.change == FileChange::Deleted)
        ),
    ];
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
        lines.extend(hunk.lines.iter().cloned());
    }
    lines
}
