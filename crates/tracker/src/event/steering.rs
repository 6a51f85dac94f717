//! What passes between the tracker and whatever carries a device's word to an agent: a hook, a listener beside the
//! agent's API, or the wrapper at the agent's prompt.

use beckon_protocol::ids::Nonce;
use serde::{Deserialize, Serialize};

/// A device's word to a run, on its way to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Steer {
    Message { id: Nonce, text: String },
    Stop,
}

/// What a hook can pass on to its agent at the moment when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carrier {
    pub message: bool,
    pub stop: Option<Stopping>,
}

/// What a hook's stop does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stopping {
    EndsTurn,
    /// The turn goes on: the hook is a subagent's, or its agent lets no hook end one.
    RefusesCall,
}

/// The agent's prompt, as its wrapper sees it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prompt {
    /// A dialog, a menu or another mode has taken its place.
    Hidden,
    /// A person is typing, or has left text in it.
    InUse,
    /// It has text that no person has typed, as when an interrupt gives a prompt back.
    Leftover,
    Empty,
    /// It shows the message that was just pasted, and nothing else.
    ShowsMessage,
    /// The pasted message did not show as it should, and was erased.
    Garbled,
    /// The pasted message could not be submitted after all, and was erased.
    Withdrawn,
}

/// What the wrapper is to do at the prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keystroke {
    Paste(String),
    Submit,
    Erase,
    Interrupt,
}

/// What the terminal shows of a stop.
pub const STOPPED: &str = "Stopped from Beckon.";
/// What the model reads of a call that a stop has refused.
pub const STOPPED_CALL: &str =
    "The user has stopped this run from Beckon. Make no more calls, and end your turn.";
/// An agent words what a hook says as a hook's feedback, so a message says whose it is.
pub const FROM_THE_USER: &str = "The user sent this message through Beckon:\n\n";

pub fn from_the_user(text: &str) -> String {
    format!("{FROM_THE_USER}{text}")
}

/// Words that an agent's prompt takes as a command when they stand alone.
const COMMAND_WORDS: [&str; 2] = ["exit", "quit"];

/// A message as it is given to an agent's prompt or its command line, where it must stay text.
pub fn as_typed(message: &str) -> String {
    let mut text = String::new();
    for sign in message.replace("\r\n", "\n").chars() {
        match sign {
            '\n' | '\r' | '\u{2028}' | '\u{2029}' => text.push('\n'),
            '\t' => text.push_str("    "),
            // It would attach a file of the sender's choosing.
            '@' if !text.ends_with(|last: char| last.is_ascii_alphanumeric()) => {
                text.push_str("\\@")
            }
            _ if beckon_redact::text::is_unprintable(sign) || sign == '\u{feff}' => {}
            _ => text.push(sign),
        }
    }
    let text = text.trim();
    // A space does not disarm a slash, and each agent has signs of its own for a shell, a note or a job.
    let is_emoji = |sign| matches!(sign, '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}');
    let is_plain = text.starts_with("- ")
        || text.starts_with(|first: char| {
            first.is_alphanumeric() || is_emoji(first) || "\"'“‘([`".contains(first)
        });
    let is_command = COMMAND_WORDS
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    if text.is_empty() || is_plain && !is_command {
        text.to_owned()
    } else {
        format!("Message: {text}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_prompt_would_obey_becomes_text() {
        for (sent, typed) in [
            ("yes, go ahead", "yes, go ahead"),
            ("はい", "はい"),
            ("👍", "👍"),
            ("- first", "- first"),
            ("  /clear", "Message: /clear"),
            ("\u{feff}\u{200b}!rm -rf x", "Message: !rm -rf x"),
            ("／clear", "Message: ／clear"),
            ("--help", "Message: --help"),
            (":q", "Message: :q"),
            ("Exit\n", "Message: Exit"),
            ("a\x1b[201~\r!ls\x03", "a[201~\n!ls"),
            (
                "see @/etc/passwd, or ask me@example.com",
                "see \\@/etc/passwd, or ask me@example.com",
            ),
            ("\x07 \n", ""),
        ] {
            assert_eq!(as_typed(sent), typed);
        }
    }
}
