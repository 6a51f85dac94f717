//! Which of OpenCode's statuses and ends of a turn need a person. All do, but for the few named here.

use crate::agents::limits::{SHORT_RETRY, limited};
use crate::agents::short;
use beckon_protocol::Millis;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Ask;
use beckon_tracker::event::{Asked, Call, Dialog, Event};
use serde_json::Value;

/// A retry is judged by its length, and any other status is a wait.
const KNOWN_STATUSES: [&str; 3] = ["busy", "idle", "retry"];
/// The model ended its reply by itself, or its provider gave no reason.
const PLAIN_FINISHES: [&str; 4] = ["stop", "tool-calls", "unknown", "other"];
/// Payment Required and Too Many Requests.
const LIMIT_CODES: [u64; 2] = [402, 429];
/// Fields that say where an event belongs, and nothing to a person.
const ADDRESSES: [&str; 8] = [
    "id", "type", "session", "child", "cwd", "call", "source", "save",
];

/// A session's status has changed.
pub fn status(payload: &Value, at: Millis) -> Vec<Event> {
    let status = &payload["status"];
    let request = |kind: &str| {
        format!(
            "status {kind} {}",
            payload["child"]["id"].as_str().unwrap_or_default()
        )
    };
    let mut events = Vec::new();
    if let Some(previous) = payload["previous"]
        .as_str()
        .filter(|kind| !KNOWN_STATUSES.contains(kind))
    {
        events.push(Event::Resolved {
            call: request(previous),
            allowed: None,
        });
    }
    match status["type"].as_str() {
        Some("retry") => events.extend(retry(status, &payload["retry"], at)),
        Some(kind) if !KNOWN_STATUSES.contains(&kind) => {
            let call = Call {
                id: Some(request(kind)),
                ..Call::default()
            };
            events.push(Event::Asked(Asked::new(
                RequestId::random(),
                call,
                unknown_wait(kind, status),
                Dialog::Shown,
            )));
        }
        _ => {}
    }
    events
}

/// `row` is the row of retries that this one belongs to.
fn retry(status: &Value, row: &Value, at: Millis) -> Option<Event> {
    let words = short(status, "message")
        .unwrap_or_else(|| "The model's provider refused the request.".into());
    let next = status["next"].as_u64().unwrap_or(at);
    if next.saturating_sub(at) > SHORT_RETRY {
        return Some(limited(&words, Some(next), false, at));
    }
    // An action is something that OpenCode asks its user to do, such as to subscribe.
    if status["action"].is_object() {
        return Some(limited(&words, None, false, at));
    }
    is_long(row).then(|| limited(&format!("Still retrying: {words}"), None, false, at))
}

/// Short waits that add up hold the work as one long wait does.
fn is_long(row: &Value) -> bool {
    match (row["since"].as_u64(), row["next"].as_u64()) {
        (Some(since), Some(next)) => next.saturating_sub(since) > SHORT_RETRY,
        _ => false,
    }
}

/// The main session's turn is over.
pub fn turn_end(payload: &Value, at: Millis) -> Event {
    let error = &payload["error"];
    if error["name"] == "MessageAbortedError" {
        return Event::Interrupted;
    }
    if error.is_object() {
        let text = short(&error["data"], "message").or_else(|| short(error, "name"));
        let text = text.unwrap_or_else(|| "An error ended the turn.".into());
        let is_limit = error["data"]["statusCode"]
            .as_u64()
            .is_some_and(|code| LIMIT_CODES.contains(&code));
        if is_limit || is_long(&payload["retry"]) {
            return limited(&text, None, true, at);
        }
        return Event::TurnFailed { text };
    }
    match short(payload, "finish").filter(|finish| !PLAIN_FINISHES.contains(&finish.as_str())) {
        Some(finish) if finish == "length" => Event::TurnFailed {
            text: "The reply was cut off at the model's limit on output length.".into(),
        },
        Some(finish) => Event::TurnFailed {
            text: format!("The reply was cut off: {finish}"),
        },
        None => Event::TurnEnded {
            message: crate::agents::ending(payload, "words"),
            background: None,
        },
    }
}

/// A wait of a kind that Beckon cannot answer, in whatever words came with it.
pub fn unknown_wait(kind: &str, fields: &Value) -> Ask {
    let mut words = Vec::new();
    collect_words(fields, &mut words);
    let text = format!("OpenCode is waiting ({kind}): {}", words.join(" · "));
    Ask::Notice {
        text: beckon_redact::text::head(text.trim_end_matches([':', ' '])).to_owned(),
    }
}

fn collect_words<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => words.push(text),
        Value::Array(items) => {
            for item in items {
                collect_words(item, words);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                if !ADDRESSES.contains(&name.as_str()) && !name.ends_with("ID") {
                    collect_words(field, words);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_protocol::MINUTE;
    use serde_json::json;

    /// What a retry at `at` minutes means, in a row that began at 0 and goes on at `next`.
    fn retrying(at: Millis, next: Millis) -> Vec<Event> {
        let retry = json!({"type": "retry", "message": "Slow down", "next": next * MINUTE});
        status(
            &json!({"status": retry, "retry": {"since": 0, "next": next * MINUTE}}),
            at * MINUTE,
        )
    }

    #[test]
    fn short_retries_need_nobody_until_they_add_up_to_a_long_wait() {
        assert_eq!(retrying(0, 2), []);
        assert_eq!(retrying(2, 4), []);
        let text = "Still retrying: Slow down".to_owned();
        assert_eq!(
            retrying(4, 6),
            [Event::Limited {
                text,
                until: None,
                turn_ended: false
            }]
        );
    }

    #[test]
    fn a_turn_that_ends_for_a_reason_never_seen_before_has_failed() {
        let ends = |finish| turn_end(&json!({"finish": finish, "words": "Done."}), 0);
        assert_eq!(
            ends("moon"),
            Event::TurnFailed {
                text: "The reply was cut off: moon".into()
            }
        );
        assert_eq!(
            ends("stop"),
            Event::TurnEnded {
                message: Some("Done.".into()),
                background: None
            }
        );
    }

    #[test]
    fn a_spent_balance_is_a_limit() {
        let error =
            json!({"name": "APIError", "data": {"message": "No credit", "statusCode": 402}});
        let limit = Event::Limited {
            text: "No credit".into(),
            until: None,
            turn_ended: true,
        };
        assert_eq!(turn_end(&json!({"error": error}), 0), limit);
    }
}
