//! Why Gemini CLI has stopped. Its hooks never say, so this reads the notes that it shows its user, which
//! its transcript keeps. A note that a turn ends on needs a person, but for the few named here.

use super::evidence::messages;
use super::report;
use crate::agents::limits::limited;
use crate::agents::{Surroundings, short};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_redact::text;
use beckon_tracker::event::Event;
use serde_json::Value;

/// What `prompt_response` holds where the model said nothing.
const NO_RESPONSE: &str = "[no response text]";
/// How the notes begin that say nothing of why a turn ended.
const ASIDES: [&str; 7] = [
    "Citations:",
    "Context compressed",
    "Conversation context has been cleared",
    "Loop detection has been disabled",
    "Some internal tool attempts failed",
    "Switched to fallback model",
    "This request failed. Press F12",
];
/// How the notes begin that follow a person's own choice to end the turn.
const BY_A_PERSON: [&str; 3] = [
    "Request cancelled.",
    "User cancelled the request.",
    "A potential loop was detected.",
];
const BY_A_HOOK: &str = "Agent execution stopped: ";
/// How the note on a reply that was cut short begins, after its warning sign. It is written before the reply.
const CUT_SHORT: [&str; 2] = ["Response stopped", "Response truncated"];
/// What the model is told at the first sign of a loop. At the second, a dialog opens.
const LOOP_WARNING: &str = "System: Potential loop detected. Details: ";
const LIMIT_WORDS: [&str; 4] = [
    "quota",
    "resource_exhausted",
    "spending cap",
    "exhausted your capacity",
];
const UNNAMED_DIALOG: &str = "Gemini CLI is waiting at a dialog that only its terminal shows, such as for a usage \
    limit or quota, a model that is not available, a sign-in or a potential loop.";

/// How a transcript ends.
struct Ending {
    /// The last message of the user or the model.
    message: Value,
    /// The last note after it that is no aside.
    note: Option<Value>,
}

impl Ending {
    fn of(tail: &str) -> Self {
        let mut note = None;
        for message in messages(tail) {
            if message["type"] == "user" || message["type"] == "gemini" {
                return Self { message, note };
            }
            let is_aside = |text: &str| {
                text.trim().is_empty() || ASIDES.iter().any(|start| text.starts_with(start))
            };
            if note.is_none() && !message["content"].as_str().is_none_or(is_aside) {
                note = Some(message);
            }
        }
        Self {
            message: Value::Null,
            note,
        }
    }
}

/// The dialog about a loop, if the model was warned of one and has had nothing to say since.
fn loop_dialog(tail: &str) -> Option<Event> {
    let has_words = |message: &Value| {
        message["content"]
            .as_str()
            .is_some_and(|text| !text.trim().is_empty())
    };
    let last = messages(tail).find(|message| message["type"] == "user" || has_words(message))?;
    let details = last["content"][0]["text"]
        .as_str()?
        .strip_prefix(LOOP_WARNING)?;
    let details = details.split(". Please take a step back").next()?;
    Some(Event::Waiting {
        text: format!("A potential loop was detected: {}", text::head(details)),
    })
}

/// The event for a note that ends a turn with no hook.
pub fn ended_by(note: &str) -> Option<Event> {
    if note.starts_with(BY_A_HOOK) {
        return Some(Event::Halted {
            text: text::head(note).to_owned(),
        });
    }
    BY_A_PERSON
        .iter()
        .any(|start| note.starts_with(start))
        .then_some(Event::Interrupted)
}

/// `AfterAgent` has come, which it does however the turn went.
pub fn turn_end(payload: &Value, tail: &str, now: Millis) -> Vec<Event> {
    let ending = Ending::of(tail);
    if let Some(note) = ending
        .note
        .as_ref()
        .and_then(|note| short(note, "content"))
        .or_else(|| cut_short(tail))
    {
        return vec![ended_by(&note).unwrap_or_else(|| failure(&note, now))];
    }
    let message =
        crate::agents::ending(payload, "prompt_response").filter(|text| text != NO_RESPONSE);
    let mut events = vec![Event::TurnEnded {
        message,
        background: None,
    }];
    events.extend(loop_dialog(tail));
    events
}

fn cut_short(tail: &str) -> Option<String> {
    let of_last_reply = messages(tail).take_while(|message| message["type"] != "user");
    let notes = of_last_reply
        .filter(|message| message["type"] == "info")
        .filter_map(|note| short(&note, "content"));
    let mut notes = notes.map(|note| {
        note.trim_start_matches(|c: char| !c.is_ascii_alphabetic())
            .to_owned()
    });
    notes.find(|note| CUT_SHORT.iter().any(|start| note.starts_with(start)))
}

/// The terminal has stopped drawing in mid-turn: a dialog is open, or the turn ended with no hook.
pub fn still(tail: &str, now: Millis) -> Event {
    let ending = Ending::of(tail);
    let trouble = ending
        .note
        .as_ref()
        .filter(|note| note["type"] != "info")
        .and_then(|note| short(note, "content"));
    match trouble {
        Some(note) => failure(&note, now),
        None => loop_dialog(tail).unwrap_or_else(|| Event::Waiting {
            text: UNNAMED_DIALOG.to_owned(),
        }),
    }
}

/// With no terminal, an error ends the process before the turn, and is not in the transcript.
pub fn session_end(tail: &str, headless: bool, around: &Surroundings) -> Option<Event> {
    let Ending { message, note } = Ending::of(tail);
    let is_unanswered = message["type"] == "user" || message["toolCalls"].is_array();
    if !is_unanswered || note.is_some() {
        return None;
    }
    let folder = (around.variable)("TMPDIR").unwrap_or_else(|| "/tmp".to_owned());
    match report::error_after(&message, folder.as_ref()) {
        Some(error) => Some(failure(&error, around.now)),
        None => headless.then(|| Event::TurnFailed {
            text: "Gemini CLI exited before the model had finished.".into(),
        }),
    }
}

/// A notification of a kind that is not known.
pub fn notification(payload: &Value) -> Event {
    let said = [
        short(payload, "message"),
        short(&payload["details"], "title"),
        short(&payload["details"], "prompt"),
    ];
    let text = said
        .into_iter()
        .flatten()
        .filter(|text| !text.trim().is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    if text.is_empty() {
        let kind = short(payload, "notification_type").unwrap_or_else(|| "with no words".into());
        return Event::Notice {
            text: format!("Gemini CLI sent a notification: {kind}"),
        };
    }
    Event::Notice { text }
}

fn failure(words: &str, now: Millis) -> Event {
    let lowered = words.to_lowercase();
    if !LIMIT_WORDS.iter().any(|word| lowered.contains(word)) {
        return Event::TurnFailed {
            text: words.to_owned(),
        };
    }
    limited(
        words,
        wait_in(words).map(|wait| now.saturating_add(wait)),
        true,
        now,
    )
}

/// Google's API says "Please retry in 33.5s" or "Your quota will reset after 4h12m3s".
fn wait_in(words: &str) -> Option<Millis> {
    let (_, rest) = ["retry in ", "retry after ", "reset after "]
        .iter()
        .find_map(|lead| words.split_once(lead))?;
    let length = rest
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '.')
        .next()?
        .trim_end_matches('.');
    let seconds = length.parse::<jiff::SignedDuration>().ok()?.as_secs();
    Millis::try_from(seconds).ok()?.checked_mul(SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn transcript(lines: &[(&str, &str)]) -> String {
        let line = |&(kind, text): &(&str, &str)| {
            let content = if kind == "user" {
                json!([{"text": text}])
            } else {
                json!(text)
            };
            format!(
                "{}\n{{\"$set\":{{}}}}\n",
                json!({"type": kind, "content": content})
            )
        };
        lines.iter().map(line).collect()
    }

    fn ends(lines: &[(&str, &str)]) -> Vec<Event> {
        turn_end(&json!({"prompt_response": "Done."}), &transcript(lines), 0)
    }

    fn failed(text: &str) -> Event {
        Event::TurnFailed { text: text.into() }
    }

    #[test]
    fn a_turn_that_ends_on_a_note_never_seen_before_has_failed() {
        let lines = [
            ("user", "Go"),
            ("info", "The moon is full."),
            ("info", "This request failed. Press F12 for more"),
        ];
        assert_eq!(ends(&lines), [failed("The moon is full.")]);
    }

    #[test]
    fn asides_and_notes_from_before_the_reply_are_no_failure() {
        let lines = [
            ("info", "⚠️  Response truncated due to token limits."),
            ("user", "Go on"),
            ("error", "An MCP server has gone"),
            ("gemini", "Done."),
            ("info", "Citations:\nhttps://example.com"),
        ];
        assert_eq!(
            ends(&lines),
            [Event::TurnEnded {
                message: Some("Done.".into()),
                background: None
            }]
        );
    }

    #[test]
    fn a_loop_in_the_text_ends_the_turn_at_a_dialog() {
        let warning =
            format!("{LOOP_WARNING}Repeating content. Please take a step back and think.");
        let dialog = Event::Waiting {
            text: "A potential loop was detected: Repeating content".into(),
        };
        assert_eq!(ends(&[("user", "Go"), ("user", &warning)])[1], dialog);
    }

    #[test]
    fn a_prompt_that_a_hook_blocked_is_told_in_the_hooks_words() {
        let tail = transcript(&[
            ("gemini", "Done."),
            ("warning", "Agent execution blocked: Not today"),
        ]);
        assert_eq!(
            still(&tail, 0),
            failed("Agent execution blocked: Not today")
        );
    }

    #[test]
    fn a_spent_quota_is_a_limit_until_the_time_that_it_names() {
        let until = |words| match failure(words, SECOND) {
            Event::Limited {
                until,
                turn_ended: true,
                ..
            } => until,
            other => panic!("{other:?}"),
        };
        assert_eq!(
            until("Quota exceeded. Please retry in 33.5s.]"),
            Some(34 * SECOND)
        );
        assert_eq!(
            until("Your quota will reset after 1h0m3s."),
            Some(3604 * SECOND)
        );
        assert_eq!(
            until("You have exhausted your daily quota on this model."),
            None
        );
    }

    #[test]
    fn a_notification_never_seen_before_is_a_notice_in_its_own_words() {
        let notice = |text: &str| Event::Notice { text: text.into() };
        assert_eq!(
            notification(&json!({"notification_type": "Login", "message": "Sign in"})),
            notice("Sign in")
        );
        let bare = notification(&json!({"notification_type": "Login"}));
        assert_eq!(bare, notice("Gemini CLI sent a notification: Login"));
    }
}
