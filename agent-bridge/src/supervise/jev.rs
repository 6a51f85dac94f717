//! The tie-break: asking TypeSafe's Jev model whether a quiet command has finished or waits on a question.
//! This is the only place where a terminal's text leaves for a third party, so it owns what is sent.

mod key;
mod limits;

pub use key::{KEY_FILE, Key, MAX_KEY_BYTES};
pub use limits::{Failure, Limits};

use crate::agents;
use crate::uplink::net;
use beckon_redact::{MASK, redact_terminal};
use serde_json::{Value, json};
use std::time::Duration;

const URL: &str = "https://api.typesafe.ai/v1/systemone";
const MAX_LINES: usize = 30;
const MAX_BYTES: usize = 2000;
/// Both answers must be this sure, since a wrong one pages a person.
const HIGH_CONFIDENCE: f64 = 0.85;
const TOO_SLOW: Duration = Duration::from_secs(10);

const SHELLS: [&str; 12] = [
    "sh", "bash", "zsh", "fish", "dash", "ash", "ksh", "csh", "tcsh", "nu", "pwsh", "xonsh",
];
/// Programs that put a shell on the screen.
const SHELL_HOSTS: [&str; 8] = [
    "ssh", "mosh", "tmux", "screen", "zellij", "su", "sudo", "login",
];

/// A shell's screen is never sent, nor that of an agent that can report for itself.
pub fn may_read(command: &[String]) -> bool {
    let names: Vec<_> = command
        .iter()
        .filter_map(|word| word.rsplit('/').next())
        .collect();
    let is_shell = |(index, name): (usize, &&str)| {
        let flags = &command[index + 1..];
        let rest = |word: &&String| !word.starts_with('-');
        let is_interactive = flags.iter().take_while(|word| !rest(word)).any(|flag| {
            matches!(flag.as_str(), "--rcfile" | "--init-file")
                || !flag.starts_with("--") && flag.contains(['i', 'o'])
        });
        SHELLS.contains(name) && (is_interactive || flags.iter().find(rest).is_none())
            || SHELL_HOSTS.contains(name)
    };
    let reports =
        |name: &&str| agents::find(name.split(['@', '-']).next().unwrap_or_default()).is_some();
    !names.iter().enumerate().any(is_shell) && !names.iter().any(reports)
}

/// What may be sent of a screen's last lines, if anything is left of them.
pub fn excerpt(tail: &str) -> Option<String> {
    // Cut after it is redacted, so that no secret loses the start that it is known by.
    let redacted = redact_terminal(tail);
    let lines: Vec<_> = redacted.trim_end().lines().collect();
    let text = lines[lines.len().saturating_sub(MAX_LINES)..].join("\n");
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES))..];
    text.replace(MASK, "")
        .contains(char::is_alphanumeric)
        .then(|| text.to_owned())
}

/// Gives whether Jev is sure that the text ends on a question to a person.
pub async fn ask(key: Key, excerpt: String) -> Result<bool, Failure> {
    let authorization = key.bearer();
    let agent = concat!("beckon/", env!("CARGO_PKG_VERSION"));
    let headers = [
        ("authorization", authorization.as_str()),
        ("content-type", "application/json"),
        ("user-agent", agent),
    ];
    let url = url(std::env::var("BECKON_JEV_URL").ok());
    let sent = tokio::time::timeout(
        TOO_SLOW,
        net::post(&url, &headers, request(&excerpt).to_string().into()),
    )
    .await;
    let Ok(Ok(response)) = sent else {
        return Err(Failure::Passing { retry_after: 0 });
    };
    match response.status.as_u16() {
        200 => is_waiting(&response.body).ok_or(Failure::Passing { retry_after: 0 }),
        400..=499 if ![408, 409, 425, 429].contains(&response.status.as_u16()) => {
            Err(Failure::Refused)
        }
        _ => {
            let seconds = response
                .headers
                .get("retry-after")
                .and_then(|value| value.to_str().ok()?.parse().ok());
            Err(Failure::Passing {
                retry_after: seconds.unwrap_or(0u64).saturating_mul(1000),
            })
        }
    }
}

/// The key goes to TypeSafe and nowhere else, but for a mock on this machine.
fn url(mock: Option<String>) -> String {
    let is_local =
        |text: &String| url::Url::parse(text).is_ok_and(|url| url.host_str() == Some("127.0.0.1"));
    mock.filter(is_local).unwrap_or_else(|| URL.to_owned())
}

fn request(excerpt: &str) -> Value {
    json!({
        "model": "jev-latest",
        "state": excerpt,
        "questions": {
            "status": {
                "type": "choice",
                "instructions": "These are the last lines of a coding agent's terminal, now quiet. Why is it quiet?",
                "criteria": {
                    "waiting": "It has stopped on a question or a request for permission, and needs an answer to go on.",
                    "finished": "It has finished, or shows its usual prompt or a pager.",
                    "working": "It is in the middle of something that prints nothing.",
                },
            },
            "asks": {
                "type": "noul",
                "instructions": "Does the text end on a question to the user that has not been answered?",
            },
        },
    })
}

fn is_waiting(body: &[u8]) -> Option<bool> {
    let answers = &serde_json::from_slice::<Value>(body).ok()?["answers"];
    let sureness = answers["status"]["confidence"]
        .as_f64()?
        .min(answers["asks"]["noul"].as_f64()?);
    Some(answers["status"]["choice"].as_str()? == "waiting" && sureness >= HIGH_CONFIDENCE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_most_thirty_lines_and_two_thousand_bytes_are_sent() {
        let numbered = (1..=50).map(|n| format!("line {n}\n")).collect::<String>();
        let sent = excerpt(&numbered).unwrap();
        assert!(sent.starts_with("line 21\n") && sent.ends_with("line 50"));
        assert!((1990..=MAX_BYTES).contains(&excerpt(&"été ".repeat(900)).unwrap().len()));
    }

    #[test]
    fn secrets_and_paths_to_them_are_hidden_and_a_screen_of_nothing_else_is_not_sent() {
        let token = format!("ghp_{}", "a1B2".repeat(9));
        assert_eq!(
            excerpt(&format!("cat ~/.aws/credentials\n{token}")).unwrap(),
            "cat [redacted]\n[redacted]"
        );
        assert_eq!(excerpt(&format!("$ {token}\n")), None);
    }

    #[test]
    fn shells_and_agents_that_report_are_never_read() {
        let reads = |line: &str| may_read(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        for line in [
            "/bin/bash",
            "zsh -l",
            "bash --rcfile x",
            "docker exec -it box sh",
            "ssh box",
            "npx @anthropic-ai/claude-code",
        ] {
            assert!(!reads(line), "{line}");
        }
        assert!(reads("aider --model x") && reads("sh agent.sh") && reads("bash -c aider"));
    }

    #[test]
    fn only_two_sure_answers_make_a_block() {
        let answer = |choice: &str, confidence: f64, noul: f64| {
            let answers = json!({"status": {"choice": choice, "confidence": confidence}, "asks": {"noul": noul}});
            is_waiting(json!({"answers": answers}).to_string().as_bytes())
        };
        assert_eq!(answer("waiting", 0.9, 0.9), Some(true));
        for unsure in [
            answer("waiting", 0.8, 0.9),
            answer("waiting", 0.9, 0.5),
            answer("finished", 1.0, 1.0),
        ] {
            assert_eq!(unsure, Some(false));
        }
        assert_eq!(is_waiting(b"<html>"), None);
    }

    #[test]
    fn the_key_cannot_be_pointed_at_another_machine() {
        assert_eq!(url(Some("http://127.0.0.1@example.com/".into())), URL);
        assert_eq!(
            url(Some("http://127.0.0.1:9/v1".into())),
            "http://127.0.0.1:9/v1"
        );
    }
}
