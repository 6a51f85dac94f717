//! A request, whole: nothing that an answer is bound to is left out.

use super::{Rows, Tone};
use anyhow::{Context, Result};
use beckon_protocol::request::{Ask, Input, Question, Request};
use similar::TextDiff;
use std::time::Duration;

/// Past this, a change is shown as fewer and larger pieces.
const DIFF_WITHIN: Duration = Duration::from_millis(200);

pub fn ask_of(text: &str) -> Result<Ask> {
    serde_json::from_str(text).context(
        "this request is of a kind that this terminal does not know; upgrade agent-bridge here",
    )
}

/// `ask` is the request's own text, or the revealed one.
pub fn request(request: &Request, ask: &str) -> Rows {
    let mut rows = Rows::default();
    if let Some(subagent) = &request.subagent {
        rows.say(Tone::Faint, &format!("Asked by the subagent {subagent}"));
    }
    match ask_of(ask) {
        Ok(ask) => add_ask(&mut rows, &ask),
        Err(error) => rows.say(Tone::Warning, &error.to_string()),
    }
    if let Some(why) = &request.terminal_only {
        rows.say(Tone::Warning, why);
    } else if request.masked && ask == request.ask {
        rows.say(
            Tone::Warning,
            "A secret in this is masked. Reveal it before you consent.",
        );
    }
    rows
}

fn add_ask(rows: &mut Rows, ask: &Ask) {
    match ask {
        Ask::Permission {
            tool,
            input,
            extra,
            rules,
        } => {
            add_input(rows, tool, input);
            add_extra(rows, extra.as_deref());
            for (rule, number) in rules.iter().zip(1..) {
                rows.say(
                    Tone::Faint,
                    &format!("Rule {number}: {} ({})", rule.text, rule.saved_in),
                );
            }
        }
        Ask::Questions { questions, diff } => {
            if let Some(diff) = diff {
                rows.say(Tone::Heading, "A change");
                rows.patch(diff);
            }
            for question in questions {
                rows.gap();
                add_question(rows, question);
            }
        }
        Ask::Plan {
            markdown,
            extra,
            modes,
        } => {
            rows.say(Tone::Heading, "Approve a plan");
            rows.quote(Tone::Plain, markdown);
            add_extra(rows, extra.as_deref());
            for mode in modes {
                rows.say(Tone::Faint, &format!("Mode {}: {}", mode.id, mode.label));
            }
        }
        Ask::Notice { text } => {
            rows.say(Tone::Heading, "Needs a look");
            rows.prose(Tone::Plain, text);
        }
    }
}

fn add_input(rows: &mut Rows, tool: &str, input: &Input) {
    let mut wants = |what: &str| rows.say(Tone::Heading, &format!("{what} ({tool})"));
    match input {
        Input::Command {
            command,
            description,
        } => {
            wants("Run a command");
            rows.quote(Tone::Plain, command);
            if let Some(description) = description {
                rows.say(Tone::Faint, &format!("The agent says: {description}"));
            }
        }
        Input::Edit { path, edits } => {
            wants("Edit a file");
            rows.quote(Tone::Heading, path);
            for edit in edits {
                rows.say(
                    Tone::Faint,
                    if edit.all {
                        "Every occurrence is replaced:"
                    } else {
                        "One place is changed:"
                    },
                );
                add_change(rows, &edit.old, &edit.new);
            }
        }
        Input::Write {
            path,
            content,
            overwrites,
        } => {
            wants(if overwrites.is_some() {
                "Overwrite a file"
            } else {
                "Write a file"
            });
            rows.quote(Tone::Heading, path);
            let before = overwrites.as_ref().and_then(|file| file.text.as_deref());
            add_change(rows, before.unwrap_or_default(), content);
            if let Some(file) = overwrites.as_ref().filter(|file| file.text.is_none()) {
                rows.say(
                    Tone::Warning,
                    &format!(
                        "All {} bytes of the file that is there are removed, and are not shown.",
                        file.bytes
                    ),
                );
            }
            if content.is_empty() {
                rows.say(Tone::Faint, "The file will be empty.");
            }
        }
        Input::Patch { patch } => {
            wants("Apply a patch");
            rows.patch(patch);
        }
        Input::Url { url } => {
            wants("Fetch a page");
            rows.quote(Tone::Plain, url);
            // A user name or a look-alike letter can make an address read as another site's.
            if let Some(site) = url::Url::parse(url)
                .ok()
                .as_ref()
                .and_then(|url| url.host_str())
            {
                rows.say(Tone::Faint, &format!("The site is {site}"));
            }
        }
        Input::Arguments { json } => {
            wants("Use a tool");
            rows.quote(Tone::Plain, json);
        }
    }
}

fn add_change(rows: &mut Rows, before: &str, after: &str) {
    for change in TextDiff::configure()
        .timeout(DIFF_WITHIN)
        .diff_lines(before, after)
        .iter_all_changes()
    {
        rows.patch(&format!("{}{}", change.tag(), change.value()));
    }
    if !before.is_empty() && !after.is_empty() && before.ends_with('\n') != after.ends_with('\n') {
        let what = if after.ends_with('\n') {
            "added"
        } else {
            "removed"
        };
        rows.say(
            Tone::Faint,
            &format!("The line break at the end is {what}."),
        );
    }
}

fn add_extra(rows: &mut Rows, extra: Option<&str>) {
    if let Some(extra) = extra {
        rows.say(Tone::Warning, "It also has:");
        rows.quote(Tone::Plain, extra);
    }
}

fn add_question(rows: &mut Rows, question: &Question) {
    let header = question.header.as_deref().unwrap_or("A question");
    rows.say(
        Tone::Heading,
        &format!(
            "{header}{}",
            if question.multiple {
                " (choose any)"
            } else {
                ""
            }
        ),
    );
    rows.prose(Tone::Plain, &question.text);
    for (option, number) in question.options.iter().zip(1..) {
        rows.say(Tone::Plain, &format!("  {number}. {}", option.label));
        if let Some(description) = &option.description {
            rows.prose(Tone::Faint, description);
        }
    }
}
