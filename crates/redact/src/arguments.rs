//! A command that is given as a list of arguments, where a space or a `|` inside one ends nothing.

use super::{Span, into_text, mask, secrets};

/// Stands in for whatever a shell would read as syntax. No rule gives it a meaning.
const FILLER: u8 = b'+';

/// The arguments, redacted and then joined by spaces.
pub fn command_line(arguments: &[String]) -> String {
    redact_arguments(arguments).join(" ")
}

/// The rules read two things: each argument as a text of its own, and the whole command with each argument made one
/// plain word of the same length, since a flag and its secret are separate arguments.
pub fn redact_arguments(arguments: &[String]) -> Vec<String> {
    let mut line = Vec::new();
    for argument in arguments {
        line.extend(argument.bytes().map(plain));
        line.push(b' ');
    }
    let mut in_line = secrets(&line);
    in_line.sort_unstable_by_key(|span| span.start);
    let mut in_line = in_line.into_iter().peekable();

    let mut redacted = Vec::new();
    let mut start = 0;
    let mut is_script = false;
    for argument in arguments {
        let text = argument.as_bytes();
        let mut spans = secrets(text);
        while let Some(span) = in_line.next_if(|span| span.start < start + text.len()) {
            let own =
                span.start.saturating_sub(start)..span.end.saturating_sub(start).min(text.len());
            spans.extend(widened(text, own).filter(|_| !is_script));
        }
        redacted.push(into_text(mask(text, spans)));
        start += text.len() + 1;
        is_script = matches!(argument.as_str(), "-c" | "-lc" | "-ec" | "-xc" | "-ic")
            && has_shell(arguments);
    }
    redacted
}

fn has_shell(arguments: &[String]) -> bool {
    arguments
        .iter()
        .take(MAX_WRAPPER_WORDS)
        .any(|argument| argument.ends_with("sh"))
}

/// How far into a command its shell is looked for, past `sudo`, `env` and their like.
const MAX_WRAPPER_WORDS: usize = 32;

fn plain(byte: u8) -> u8 {
    if byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_=:/@.,%".contains(&byte) {
        byte
    } else {
        FILLER
    }
}

/// A secret that is an argument's value runs to the argument's end. One that starts after a space is part of a
/// sentence or a script, which was read with its own syntax.
fn widened(argument: &[u8], span: Span) -> Option<Span> {
    let lead = &argument[..span.start];
    let follows_label = lead.ends_with(b":") && argument[span.start..].starts_with(b" ");
    if span.is_empty()
        || follows_label
        || lead
            .iter()
            .any(|byte| byte.is_ascii_whitespace() || b"?{\"".contains(byte))
    {
        return None;
    }
    let is_value = lead
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(byte));
    Some(span.start..if is_value { argument.len() } else { span.end })
}
