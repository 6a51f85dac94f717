//! The state of a wrapped command that reports nothing, guessed from how its output looks. Pure.

mod patterns;

pub use patterns::{AgentsFile, Patterns};

use crate::event::{Motion, Sight};

/// Taller than any agent's dialog.
const MAX_DIALOG_LINES: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Guess {
    Working,
    Idle,
    /// With the words that it seems to wait on, unredacted.
    Blocked(String),
}

/// Silence means idle only `on_terminal`. Elsewhere nobody could type, and silence is the watchdog's.
pub fn guess(sight: &Sight, patterns: &[&Patterns], on_terminal: bool) -> Guess {
    if sight.motion == Motion::Moving {
        return Guess::Working;
    }
    if is_pager(&sight.tail) {
        return Guess::Idle;
    }
    let asks = patterns
        .iter()
        .filter_map(|patterns| patterns.blocked_until(&sight.recent))
        .max();
    let asks =
        asks.or_else(|| is_common_question(last_line(&sight.recent)).then_some(sight.recent.len()));
    let rests = patterns
        .iter()
        .filter_map(|patterns| patterns.idle_until(&sight.recent))
        .max();
    match (asks, sight.call.as_deref()) {
        (Some(end), _) if asks >= rests => Guess::Blocked(line_at(sight, end).to_owned()),
        // Many agents ring when their turn is over.
        _ if rests.is_some() => Guess::Idle,
        (_, Some("")) => Guess::Blocked(format!("It rang the bell. {}", last_line(&sight.tail))),
        (_, Some(text)) => Guess::Blocked(text.to_owned()),
        _ if on_terminal && sight.motion == Motion::Quiet => Guess::Idle,
        _ => Guess::Working,
    }
}

/// What programs of every kind ask with, as the last thing on the screen.
fn is_common_question(line: &str) -> bool {
    let line = line.to_lowercase();
    let choice = line.trim_end_matches([':', '?', '>', ' ']);
    let offers_choice = ["[y/n", "(y/n", "[yes/no", "(yes/no"]
        .iter()
        .any(|mark| choice.contains(mark));
    let wants_secret = line.ends_with(':')
        && ["password", "passphrase"]
            .iter()
            .any(|word| line.contains(word));
    let wants_key = ["press enter to", "press any key", "enter to confirm"]
        .iter()
        .any(|words| line.contains(words));
    offers_choice && choice.ends_with([']', ')']) || wants_secret || wants_key
}

/// The dialog that a screen ends on, as plain lines: what follows its last rule or frame.
pub fn dialog_words(tail: &str) -> String {
    let is_frame = |c: char| ('\u{2500}'..='\u{259f}').contains(&c) || c.is_whitespace();
    let mut lines = Vec::new();
    for line in tail
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(MAX_DIALOG_LINES)
    {
        let words = line.trim_matches(is_frame);
        if words.is_empty() && line.contains('─') && !lines.is_empty() {
            break;
        } else if !words.is_empty() {
            lines.push(words);
        }
    }
    lines.reverse();
    lines.join("\n")
}

/// The words in the frame that a screen ends on, redacted. Only a dialog has one.
pub fn framed_dialog(tail: &str) -> Option<String> {
    if !last_line(tail).starts_with('╰') {
        return None;
    }
    Some(dialog_words(&beckon_redact::redact_terminal(tail))).filter(|words| !words.is_empty())
}

/// A pager waits for a key, but no work waits on it.
pub fn is_pager(tail: &str) -> bool {
    let line = last_line(tail);
    let marks = [
        "(END)",
        "--More--",
        "-- More --",
        "(press RETURN)",
        "(press h for help or q to quit)",
    ];
    line == ":" || marks.iter().any(|mark| line.contains(mark))
}

pub fn last_line(text: &str) -> &str {
    text.lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty())
        .unwrap_or_default()
}

/// The whole line in which a match in `recent` ends: half a line could hold half a secret.
fn line_at(sight: &Sight, end: usize) -> &str {
    let end = sight
        .tail
        .floor_char_boundary(sight.tail.len().saturating_sub(sight.recent.len() - end));
    let end = sight.tail[..end].trim_end().len();
    last_line(
        &sight.tail[..sight.tail[end..]
            .find('\n')
            .map_or(sight.tail.len(), |rest| end + rest)],
    )
}

/// Says so in the note of a state that was guessed. The mark leads, since a narrow table cuts a note's end.
pub fn mark_guess(note: String, is_guess: bool) -> String {
    if is_guess {
        format!("(a guess) {note}").trim_end().to_owned()
    } else {
        note
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(motion: Motion, text: &str, call: Option<&str>) -> Guess {
        let file = AgentsFile::parse(
            r#"{"aider": {"blocked": ["\\(y/n\\)", "END"], "idle": ["^aider>$"]}}"#,
        )
        .unwrap();
        let sight = Sight {
            motion,
            call: call.map(str::to_owned),
            recent: text.into(),
            tail: format!("old\n{text}"),
            ..Sight::default()
        };
        guess(&sight, &file.for_command(&["aider".into()]), true)
    }

    #[test]
    fn a_question_blocks_once_the_output_is_still_and_is_quoted_whole() {
        assert_eq!(of(Motion::Moving, "Apply? (Y/n)", None), Guess::Working);
        assert_eq!(
            of(Motion::Still, "Apply? (Y/n) [é]\nhint", None),
            Guess::Blocked("Apply? (Y/n) [é]".into())
        );
    }

    #[test]
    fn of_a_question_and_a_prompt_the_later_one_counts() {
        assert_eq!(
            of(Motion::Still, "Apply? (y/n) y\naider>", Some("")),
            Guess::Idle
        );
        assert_eq!(
            of(Motion::Still, "aider>\nApply? (y/n)", None),
            Guess::Blocked("Apply? (y/n)".into())
        );
    }

    #[test]
    fn the_questions_that_all_programs_ask_need_no_pattern() {
        let blocks = |text: &str| {
            let sight = Sight {
                motion: Motion::Still,
                recent: text.into(),
                tail: text.into(),
                ..Sight::default()
            };
            guess(&sight, &[], true) == Guess::Blocked(text.into())
        };
        for text in [
            "Continue? [Y/n]",
            "Connect (yes/no/[fingerprint])?",
            "[sudo] password for me:",
            "Press Enter to go on",
        ] {
            assert!(blocks(text), "{text}");
        }
        for text in ["Continue? [Y/n] y", "Hashing the password", "Compiling"] {
            assert!(!blocks(text), "{text}");
        }
    }

    #[test]
    fn a_bell_or_a_notification_blocks() {
        assert_eq!(
            of(Motion::Still, "Look", Some("")),
            Guess::Blocked("It rang the bell. Look".into())
        );
        assert_eq!(
            of(Motion::Still, "Look", Some("Approve?")),
            Guess::Blocked("Approve?".into())
        );
    }

    #[test]
    fn a_pager_never_blocks_whatever_it_shows_or_rings() {
        for prompt in ["(END)", ":", "notes.txt (END)", "--More--(40%)"] {
            assert_eq!(
                of(Motion::Quiet, &format!("Apply? (y/n)\n{prompt}"), Some("")),
                Guess::Idle,
                "{prompt}"
            );
        }
    }

    #[test]
    fn silence_is_idle_only_on_a_terminal() {
        assert_eq!(of(Motion::Still, "Thinking", None), Guess::Working);
        assert_eq!(of(Motion::Quiet, "Thinking", None), Guess::Idle);
        assert_eq!(
            guess(
                &Sight {
                    motion: Motion::Quiet,
                    ..Sight::default()
                },
                &[],
                false
            ),
            Guess::Working
        );
    }
}
