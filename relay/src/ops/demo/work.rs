//! The made-up conversation and changes of a made-up run.

use crate::to_json;
use beckon_protocol::ids::Digest;
use beckon_protocol::reading::{ChangedFile, FileChange, Hunk, Passage, Query, Reading, Said};

const FILE: &str = "src/cart.ts";
const DIFF: [&str; 5] = [
    " export function total(items: Item[]): number {",
    "-  return items.reduce((sum, item) => sum + item.price, 0);",
    "+  const cents = items.reduce((sum, item) => sum + item.cents, 0);",
    "+  return cents / 100;",
    " }",
];

pub fn opening(prompt: &str) -> Vec<Said> {
    vec![
        Said::Prompt {
            text: prompt.to_owned(),
        },
        Said::Reply {
            text: "I will run the tests first. **This conversation is made up.**".to_owned(),
        },
        Said::Call {
            call: "tests".to_owned(),
            tool: "Bash".to_owned(),
            detail: Some("npm test".to_owned()),
        },
        Said::Result {
            call: "tests".to_owned(),
            failed: false,
        },
        Said::Tokens {
            input: 18_400,
            output: 620,
        },
    ]
}

pub fn read(query: &Query, said: &[Said]) -> Reading {
    match query {
        Query::Conversation { .. } => {
            let passage = |(position, said): (u64, &Said)| Passage {
                id: position.to_string(),
                position,
                at: None,
                said: said.clone(),
            };
            Reading::Conversation {
                source: Digest::of(b"demo"),
                stamp: Digest::of(to_json(&said).as_bytes()),
                passages: (0..).zip(said).map(passage).collect(),
                from: 0,
                to: said.len() as u64,
                has_older: false,
            }
        }
        Query::Call { .. } => Reading::Call {
            input: "npm test".to_owned(),
            result: Some("42 made-up tests passed".to_owned()),
        },
        Query::Changes { .. } => Reading::Changes {
            files: vec![ChangedFile {
                id: Digest::of(FILE.as_bytes()),
                path: FILE.to_owned(),
                moved_from: None,
                change: FileChange::Modified,
                added: 2,
                removed: 1,
                withheld: None,
            }],
            unlisted: 0,
            commits: Vec::new(),
            caveat: Some("This change is made up.".to_owned()),
        },
        Query::Diff { .. } => Reading::Diff {
            is_recoded: false,
            hunks: vec![Hunk {
                unended: Vec::new(),
                old_line: 12,
                new_line: 12,
                lines: DIFF.map(str::to_owned).into(),
            }],
        },
        Query::Output { .. } => Reading::Output {
            text: String::new(),
        },
    }
}
