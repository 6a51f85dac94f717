//! How a request ended, in the app's words, so that an export reads the same from either.

use crate::device::directory::Directory;
use beckon_protocol::ids::MemberId;
use beckon_protocol::request::{AskKind, Choice, Outcome, Sequel, Settled};

struct Words {
    yes: &'static str,
    no: &'static str,
    went: &'static str,
    stayed: &'static str,
}

fn words_for(outcome: &Outcome, kind: Option<AskKind>) -> Words {
    let words = |yes, no, went, stayed| Words {
        yes,
        no,
        went,
        stayed,
    };
    // A record of the first release names no kind.
    let implied = match outcome {
        Outcome::Answered {
            choice: Choice::Approve { .. },
            ..
        } => AskKind::Plan,
        Outcome::Answered {
            choice: Choice::Reply { .. },
            ..
        } => AskKind::Questions,
        _ => AskKind::Permission,
    };
    match kind.unwrap_or(implied) {
        AskKind::Permission | AskKind::Notice => {
            words("Allowed", "Denied", "it ran", "it did not run")
        }
        AskKind::Questions => words(
            "Answered",
            "Declined",
            "the agent got an answer",
            "the agent got no answer",
        ),
        AskKind::Plan => words(
            "Approved",
            "Sent back",
            "the agent began on it",
            "the agent did not begin on it",
        ),
    }
}

/// Whether the answer was a yes. None where there was none, or it is not known.
pub fn consents(outcome: &Outcome) -> Option<bool> {
    match outcome {
        Outcome::Answered {
            choice: Choice::Terminal,
            ..
        }
        | Outcome::Withdrawn
        | Outcome::Started { .. } => None,
        Outcome::Answered { choice, .. } => Some(choice.consents()),
        Outcome::AutoApproved | Outcome::Standing { .. } => Some(true),
        Outcome::Terminal { allowed } | Outcome::Elsewhere { allowed } => *allowed,
    }
}

pub fn device_in(outcome: &Outcome) -> Option<&MemberId> {
    match outcome {
        Outcome::Answered { device, .. }
        | Outcome::Standing { device, .. }
        | Outcome::Started { device } => Some(device),
        _ => None,
    }
}

pub fn settled(settled: &Settled, directory: &Directory) -> String {
    outcome(
        &settled.outcome,
        settled.kind,
        settled.sequel.as_ref(),
        |id| directory.who(id, settled.at),
    )
}

/// One sentence. It leaves out what the agent did only where a known answer implies that, or nothing is known of it.
pub fn outcome(
    outcome: &Outcome,
    kind: Option<AskKind>,
    sequel: Option<&Sequel>,
    who: impl Fn(&MemberId) -> String,
) -> String {
    let words = words_for(outcome, kind);
    let went_ahead = sequel.map(|sequel| sequel.went_ahead);
    let answer = answer(outcome, kind, went_ahead == Some(true), who);
    if kind == Some(AskKind::Notice) {
        return answer;
    }
    let but = match (outcome, consents(outcome), went_ahead) {
        (_, Some(true), Some(false)) => words.stayed.to_owned(),
        (Outcome::Answered { .. }, Some(false), Some(true)) => {
            let ran = if words.yes == "Allowed" {
                " and ran"
            } else {
                ""
            };
            format!(
                "it had already been {} on the host{ran}",
                words.yes.to_lowercase()
            )
        }
        (_, Some(false), Some(true)) | (Outcome::Withdrawn, _, Some(true)) => words.went.to_owned(),
        (
            Outcome::Answered {
                choice: Choice::Approve { mode: Some(chosen) },
                ..
            },
            ..,
        ) => match sequel.and_then(|sequel| sequel.mode.as_ref()) {
            Some(mode) if mode != chosen => {
                format!("the agent went on in {mode} mode, not {chosen}")
            }
            _ => return answer,
        },
        (_, Some(_), _) | (Outcome::Withdrawn, ..) => return answer,
        (_, None, Some(true)) => return format!("{answer}, and {}", words.went),
        (_, None, Some(false)) => return format!("{answer}, and {}", words.stayed),
        (_, None, None) => return format!("{answer}, outcome unknown"),
    };
    format!("{answer}, but {but}")
}

fn answer(
    outcome: &Outcome,
    kind: Option<AskKind>,
    went_ahead: bool,
    who: impl Fn(&MemberId) -> String,
) -> String {
    let Words { yes, no, .. } = words_for(outcome, kind);
    let verb = |allowed: &Option<bool>| match allowed.filter(|_| kind != Some(AskKind::Notice)) {
        Some(true) => yes,
        Some(false) => no,
        None => "Settled",
    };
    match outcome {
        Outcome::Withdrawn => "Withdrawn: the run went on or ended without an answer".to_owned(),
        Outcome::AutoApproved => "Auto-approved as read-only".to_owned(),
        Outcome::Standing { device, .. } => {
            format!("Allowed by a standing approval from {}", who(device))
        }
        Outcome::Started { device } => format!("Started by {}", who(device)),
        Outcome::Terminal { allowed } => format!("{} at the keyboard", verb(allowed)),
        Outcome::Elsewhere { allowed } => format!("{} on the host", verb(allowed)),
        Outcome::Answered { device, choice } => match choice {
            Choice::Terminal => format!("Left to the terminal by {}", who(device)),
            // A denial that came second ended nothing.
            Choice::Deny { end_turn: true, .. } if !went_ahead => {
                format!("{no} and turn ended by {}", who(device))
            }
            Choice::Deny { .. } => format!("{no} by {}", who(device)),
            Choice::Allow { rule: Some(_) } => format!("{yes} with a rule by {}", who(device)),
            _ => format!("{yes} by {}", who(device)),
        },
    }
}

/// What the agent did, on its own. A notice asks it for nothing.
pub fn sequel(outcome: &Outcome, kind: Option<AskKind>, sequel: Option<&Sequel>) -> String {
    let words = words_for(outcome, kind);
    match sequel {
        _ if kind == Some(AskKind::Notice) => String::new(),
        None => "Unknown".to_owned(),
        Some(Sequel { went_ahead, mode }) => {
            let (first, rest) = if *went_ahead {
                words.went
            } else {
                words.stayed
            }
            .split_at(1);
            let mode = mode.as_ref().map(|mode| format!(", in {mode} mode"));
            format!("{}{rest}{}", first.to_uppercase(), mode.unwrap_or_default())
        }
    }
}
