//! The error that ended a turn, as a failure or as a limit with its end.

use crate::agents::{limits, string};
use beckon_protocol::Millis;
use beckon_redact::text::head;
use beckon_tracker::event::Event;
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use serde_json::Value;

/// The kinds of error that hold every run of an account, as the transcript names them.
const LIMITS: [&str; 5] = [
    "usage_limit_exceeded",
    "rate_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_spend_limit_exceeded",
];

/// An error of any kind, known or not, is a notice.
pub fn ended_by(error: &Value, at: Millis) -> Event {
    let text = words(error);
    match error["codex_error_info"].as_str() {
        Some(kind) if LIMITS.contains(&kind) => {
            limits::limited(&text, reset_time(&text, at, TimeZone::system()), true, at)
        }
        // The heading of the dialog that Codex then shows.
        Some("misalignment_policy_violation") => Event::TurnFailed {
            text: format!("Chat stopped as a precaution: {text}"),
        },
        _ => Event::TurnFailed { text },
    }
}

/// Codex passes on the whole body of a refused request, of which a person wants the message.
pub fn words(error: &Value) -> String {
    let Some(message) = error["message"].as_str() else {
        return head(&error.to_string()).to_owned();
    };
    let body: Value = serde_json::from_str(message).unwrap_or_default();
    head(
        string(&body["error"], "message")
            .as_deref()
            .unwrap_or(message),
    )
    .to_owned()
}

/// The error has no field for it. Its text ends in a local time, with a date unless that is today's.
fn reset_time(text: &str, at: Millis, zone: TimeZone) -> Option<Millis> {
    let (_, time) = text.rsplit_once("ry again at ")?;
    let time = time.trim_end_matches('.');
    let local = match time.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => {
            let today = zone
                .to_datetime(Timestamp::from_millisecond(at.try_into().ok()?).ok()?)
                .date();
            today.to_datetime(Time::strptime("%I:%M %p", time).ok()?)
        }
    };
    zone.to_timestamp(local)
        .ok()?
        .as_millisecond()
        .try_into()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_protocol::MINUTE;
    use serde_json::json;

    #[test]
    fn a_limit_ends_at_the_local_time_that_codex_names() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let minutes = |text| reset_time(text, 0, zone.clone()).map(|time| time / MINUTE);
        assert_eq!(
            minutes("Buy credits or try again at 3:05 PM."),
            Some(13 * 60 + 5)
        );
        assert_eq!(
            minutes("Try again at Jan 2nd, 1970 12:30 AM."),
            Some(22 * 60 + 30)
        );
        assert_eq!(minutes("Try again later."), None);
    }

    #[test]
    fn a_spent_quota_is_a_limit_and_any_other_error_a_failure() {
        let ended =
            |message, kind| ended_by(&json!({"message": message, "codex_error_info": kind}), 0);
        let text = "Quota exceeded.".to_owned();
        assert_eq!(
            ended("Quota exceeded.", json!("usage_limit_exceeded")),
            Event::Limited {
                text,
                until: None,
                turn_ended: true
            }
        );
        let failed = Event::TurnFailed {
            text: "No such model".into(),
        };
        assert_eq!(
            ended(r#"{"error":{"message":"No such model"}}"#, json!("other")),
            failed
        );
        assert_eq!(ended("No such model", json!({"never_seen": {}})), failed);
    }
}
