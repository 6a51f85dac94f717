//! A page of a conversation, and one call's input and result.

use super::secrets::{mask_call, mask_matches, names_a_secret_file, patch_in};
use crate::agents::conversation::{Content, Entry, Transcript};
use crate::agents::{self, patched_files};
use anyhow::{Context, bail};
use beckon_protocol::ids::{Digest, SubagentId};
use beckon_protocol::reading::{Passage, Reading, Said};
use beckon_redact::{redact, text, without_escapes};
use beckon_tracker::event::Origin;
use serde_json::Value;
use std::path::Path;

/// A page ends once it has this many passages to read, or this much text, or has cost this much reading.
const PAGE_PASSAGES: usize = 30;
const PAGE_TEXT_BYTES: usize = 48 * 1024;
const PAGE_READ_BYTES: u64 = 2 * 1024 * 1024;
/// Of one record, the rest is left out. No model makes so many calls at once.
const MAX_ENTRIES: usize = 300;
/// Of a longer text, the start and the end are shown.
const MAX_TEXT_CHARS: usize = 30_000;
const MAX_LINE_CHARS: usize = 160;
const MAX_NOTE_CHARS: usize = 400;
/// How far after a call its result is looked for.
const RESULT_WITHIN_BYTES: u64 = 16 * 1024 * 1024;

/// The fields that say what a call is about, the most telling first.
const SUBJECTS: &str = "command cmd file_path filePath notebook_path path url pattern query description dir_path task_name message prompt";
const NAMES_A_SECRET: &str = "Not shown, since this call names a secret file.";

fn open(origin: &Origin, subagent: Option<&SubagentId>) -> anyhow::Result<Box<dyn Transcript>> {
    let agent = agents::find(&origin.agent).context("its agent is not known")?;
    (agent.conversation)(origin, subagent)
}

pub fn page(
    origin: &Origin,
    subagent: Option<&SubagentId>,
    before: Option<u64>,
    known: Option<&Digest>,
) -> anyhow::Result<Reading> {
    let source =
        Digest::of(format!("{:?}", (&origin.transcript, &origin.session, subagent)).as_bytes());
    // An agent writes its transcript only once it has been prompted.
    if subagent.is_none()
        && origin
            .transcript
            .as_ref()
            .is_some_and(|file| !file.exists())
    {
        return Ok(Reading::Conversation {
            stamp: source.clone(),
            source,
            passages: Vec::new(),
            from: 0,
            to: 0,
            has_older: false,
        });
    }
    let mut transcript = open(origin, subagent)?;
    let stamp = stamp_of(transcript.file(), &source);
    if known == Some(&stamp) {
        return Ok(Reading::Unchanged);
    }
    let mut passages: Vec<Passage> = Vec::new();
    let mut span: Option<(u64, u64)> = None;
    let mut read = 0;
    let mut written = 0;
    let has_older = loop {
        let Some(record) = transcript.before(span.map(|(from, _)| from).or(before))? else {
            break false;
        };
        let own = passages_of(record.content, record.position);
        let is_full = passages
            .iter()
            .filter(|passage| is_to_read(passage))
            .count()
            >= PAGE_PASSAGES
            || written >= PAGE_TEXT_BYTES;
        if is_full && !own.is_empty() || read >= PAGE_READ_BYTES {
            break true;
        }
        span = Some((record.position, span.map_or(record.end, |(_, to)| to)));
        read += record.bytes;
        written += serde_json::to_string(&own)?.len();
        passages.splice(..0, own);
    };
    let (from, to) = span.unwrap_or_default();
    Ok(Reading::Conversation {
        source,
        stamp,
        passages,
        from,
        to,
        has_older,
    })
}

pub fn call(
    origin: &Origin,
    subagent: Option<&SubagentId>,
    position: u64,
    wanted: &str,
) -> anyhow::Result<Reading> {
    let mut transcript = open(origin, subagent)?;
    let mut input = None;
    let mut result = None;
    let mut next = position;
    let mut read = 0;
    while result.is_none()
        && read < RESULT_WITHIN_BYTES
        && let Some(record) = transcript.from(next)?
    {
        for entry in record.content.entries {
            match entry {
                Entry::Call {
                    id,
                    tool,
                    input: given,
                } if call_name(&id) == wanted => input = Some((tool, given)),
                Entry::Result { call, text, .. } if call_name(&call) == wanted => {
                    result = Some(text)
                }
                _ => {}
            }
        }
        if input.is_none() {
            break;
        }
        next = record.end;
        read += record.bytes;
    }
    let Some((tool, mut input)) = input else {
        bail!("that call is no longer in its transcript");
    };
    Ok(if names_a_secret_file(&input) {
        Reading::Call {
            input: detail(&input).unwrap_or_default(),
            result: result.map(|_| NAMES_A_SECRET.to_owned()),
        }
    } else {
        mask_call(&tool, &mut input, &mut result);
        Reading::Call {
            input: fitted(&spelled_out(&input)),
            result: result.map(|text| fitted(&mask_matches(&without_escapes(&text)))),
        }
    })
}

/// It changes whenever the transcript does. A database first writes to a log beside it.
fn stamp_of(file: &Path, source: &Digest) -> Digest {
    let mut log = file.as_os_str().to_owned();
    log.push("-wal");
    let stamps = [file, Path::new(&log)].map(|file| {
        file.metadata()
            .ok()
            .map(|file| (file.len(), file.modified().ok()))
    });
    Digest::of(format!("{source}{stamps:?}").as_bytes())
}

fn is_to_read(passage: &Passage) -> bool {
    !matches!(
        passage.said,
        Said::Result { .. } | Said::Tokens { .. } | Said::Subagent { .. }
    )
}

/// An agent's id for a call may be of any length.
fn call_name(id: &str) -> String {
    format!("{:.12}", Digest::of(id.as_bytes()).as_str())
}

fn passages_of(content: Content, position: u64) -> Vec<Passage> {
    let mut passages = Vec::new();
    let key = content.key.as_deref().map(call_name);
    for (index, entry) in content.entries.into_iter().take(MAX_ENTRIES).enumerate() {
        let mut id = None;
        let (part, said) = match entry {
            Entry::Prompt(text) | Entry::Reply(text) | Entry::Note(text)
                if text.trim().is_empty() =>
            {
                continue;
            }
            Entry::Tokens {
                input: 0,
                output: 0,
                ..
            } => continue,
            Entry::Prompt(text) => (
                String::new(),
                Said::Prompt {
                    text: fitted(&text),
                },
            ),
            Entry::Reply(text) => (
                String::new(),
                Said::Reply {
                    text: fitted(&text),
                },
            ),
            Entry::Note(text) => (
                String::new(),
                Said::Note {
                    text: text::line(&text, MAX_NOTE_CHARS),
                },
            ),
            Entry::Call { id, tool, input } => {
                let call = call_name(&id);
                let tool = text::line(&tool, MAX_LINE_CHARS);
                (
                    format!("call {call}"),
                    Said::Call {
                        call,
                        tool,
                        detail: detail(&input),
                    },
                )
            }
            Entry::Result { call, failed, .. } => {
                let call = call_name(&call);
                (format!("result {call}"), Said::Result { call, failed })
            }
            Entry::Subagent { call, id } => (
                format!("subagent {id}"),
                Said::Subagent {
                    call: call_name(&call),
                    subagent: id,
                },
            ),
            Entry::Tokens {
                request,
                input,
                output,
            } => {
                id = Some(format!("tokens {}", call_name(&request)));
                (String::new(), Said::Tokens { input, output })
            }
        };
        let id = id.unwrap_or_else(|| match &key {
            Some(key) => format!("{key} {part}"),
            None if part.is_empty() => format!("{position} {index}"),
            None => format!("{position} {part}"),
        });
        passages.push(Passage {
            id,
            position,
            at: content.at,
            said,
        });
    }
    passages
}

/// It is redacted whole before it is cut, so that no secret is cut into something unrecognisable.
fn fitted(text: &str) -> String {
    let text = redact(text);
    let text = text.trim_end();
    let count = text.chars().count();
    if count <= MAX_TEXT_CHARS {
        return text.to_owned();
    }
    let start: String = text.chars().take(MAX_TEXT_CHARS / 2).collect();
    let end: String = text.chars().skip(count - MAX_TEXT_CHARS / 2).collect();
    format!(
        "{start}\n\n[{} characters are left out here]\n\n{end}",
        count - MAX_TEXT_CHARS
    )
}

fn detail(input: &Value) -> Option<String> {
    let patched = patch_in(input).map(|patch| patched_files(patch).next().unwrap_or(patch));
    let mut fields = SUBJECTS.split(' ');
    let detail = patched.or_else(|| fields.find_map(|name| input[name].as_str()))?;
    Some(text::line(detail, MAX_LINE_CHARS))
}

/// Each field on lines of its own, with its text as it is, which reads and redacts better than JSON.
fn spelled_out(input: &Value) -> String {
    let spell = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| format!("{value:#}"), str::to_owned)
    };
    let Some(fields) = input.as_object() else {
        return spell(input);
    };
    let mut lines = Vec::new();
    for (name, value) in fields {
        let value = spell(value);
        lines.push(match name.as_str() {
            "command" | "cmd" => value,
            _ if value.contains('\n') => format!("{name}:\n{value}"),
            _ => format!("{name}: {value}"),
        });
    }
    lines.join("\n")
}
