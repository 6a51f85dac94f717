//! How a run's timeline words the end of a request or of the run.

use beckon_protocol::card::Exit;
use beckon_protocol::request::{AskKind, Choice, Outcome, Sequel};

pub(super) fn outcome(kind: AskKind, outcome: &Outcome) -> String {
    match outcome {
        Outcome::Answered { choice, .. } => verb(kind, choice.consents()).to_owned(),
        Outcome::Started { .. } => "Started".to_owned(),
        Outcome::AutoApproved | Outcome::Standing { .. } => verb(kind, true).to_owned(),
        Outcome::Terminal { allowed } => on_host(kind, *allowed, "at the keyboard"),
        Outcome::Elsewhere { allowed } => on_host(kind, *allowed, "on the host"),
        Outcome::Withdrawn => "No longer asked".to_owned(),
    }
}

/// What a sequel adds to the line that the outcome has, if anything.
pub(super) fn news(kind: AskKind, answered: &Outcome, sequel: &Sequel) -> Option<String> {
    let allowed = Some(sequel.went_ahead);
    match answered {
        Outcome::Terminal { allowed: seemed } if *seemed != allowed => {
            Some(outcome(kind, &Outcome::Terminal { allowed }))
        }
        Outcome::Elsewhere { allowed: seemed } if *seemed != allowed => {
            Some(outcome(kind, &Outcome::Elsewhere { allowed }))
        }
        Outcome::Answered { choice, .. } if choice.consents() != sequel.went_ahead => Some(
            format!("{} on the host first", verb(kind, sequel.went_ahead)),
        ),
        Outcome::Answered {
            choice: Choice::Approve { mode: Some(chosen) },
            ..
        } => {
            let mode = sequel.mode.as_ref().filter(|mode| *mode != chosen)?;
            Some(format!("Went on in {mode} mode, not {chosen}"))
        }
        Outcome::Withdrawn if sequel.went_ahead => Some("Went ahead".to_owned()),
        _ => None,
    }
}

fn on_host(kind: AskKind, allowed: Option<bool>, place: &str) -> String {
    match allowed {
        Some(false) if kind == AskKind::Permission => format!("Refused {place}"),
        Some(allowed) => format!("{} {place}", verb(kind, allowed)),
        None => format!("Closed {place}"),
    }
}

fn verb(kind: AskKind, consents: bool) -> &'static str {
    match (kind, consents) {
        (AskKind::Permission, true) => "Allowed",
        (AskKind::Permission, false) => "Denied",
        (AskKind::Plan, true) => "Approved",
        (AskKind::Plan, false) => "Sent back",
        (AskKind::Questions | AskKind::Notice, true) => "Answered",
        (AskKind::Questions | AskKind::Notice, false) => "Declined",
    }
}

/// The note of a finished run.
pub fn exit_note(exit: Exit) -> String {
    match exit {
        Exit::Code { code: 0 } | Exit::Closed => String::new(),
        Exit::Code { code } => format!("exit code {code}"),
        Exit::Signal { signal } => format!("killed by signal {signal}"),
        Exit::Gone => "gone: nobody saw it exit".to_owned(),
    }
}
