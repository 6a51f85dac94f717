//! The state of a wrapped command that reports nothing, guessed from how its output looks. Pure.

mod patterns;

pub use patterns::{AgentsFile, Patterns};

use crate::event::{Motion, Sight};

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
    let asks = patterns.iter().filter_map(|patterns| patterns.blocked_until(&sight.recent)).max();
    let rests = patterns.iter().filter_map(|patterns| patterns.idle_until(&sight.recent)).max();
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

/// A pager waits for a key, but no work waits on it.
pub fn is_pager(tail: &str) -> bool {
    let line = last_line(tail);
    let marks = ["(END)", "--More--", "-- More --", "(press RETURN)", "(press h for help or q to quit)"];
    line == ":" || marks.iter().any(|mark| line.contains(mark))
}

pub fn last_line(text: &str) -> &str {
    text.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default()
}

/// The whole line in which a match in `recent` ends: half a line could hold half a secret.
fn line_at(sight: &Sight, end: usize) -> &str {
    let end = sight.tail.floor_char_boundary(sight.tail.len().saturating_sub(sight.recent.len() - end));
    let end = sight.tail[..end].trim_end().len();
    last_line(&sight.tail[..sight.tail[end..].find('\n').map_or(sight.tail.len(), |rest| end + rest)])
}

/// Says so in the note of a state that was guessed. The mark leads, since a narrow table cuts a note's end.
pub fn mark_guess(note: String, is_guess: bool) -> String {
    if is_guess { format!("(a guess) {note}").trim_end().to_owned() } else { note }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(motion: Motion, text: &str, call: Option<&str>) -> Guess {
        let file = AgentsFile::parse(r#"{"aider": {"blocked": ["\\(y/n\\)", "END"], "idle": ["^aider>$"]}}"#).unwrap();
        let sight = Sight { motion, call: call.map(str::to_owned), recent: text.into(), tail: format!("old\n{text}") };
        guess(&sight, &file.for_command(&["aider".into()]), true)
    }

    #[test]
    fn a_question_blocks_once_the_output_is_still_and_is_quoted_whole() {
        assert_eq!(of(Motion::Moving, "Apply? (Y/n)", None), Guess::Working);
        assert_eq!(of(Motion::Still, "Apply? (Y/n) [é]\nhint", None), Guess::Blocked("Apply? (Y/n) [é]".into()));
    }

    #[test]
    fn of_a_question_and_a_prompt_the_later_one_counts() {
        assert_eq!(of(Motion::Still, "Apply? (y/n) y\naider>", Some("")), Guess::Idle);
        assert_eq!(of(Motion::Still, "aider>\nApply? (y/n)", None), Guess::Blocked("Apply? (y/n)".into()));
    }

    #[test]
    fn a_bell_or_a_notification_blocks() {
        assert_eq!(of(Motion::Still, "Look", Some("")), Guess::Blocked("It rang the bell. Look".into()));
        assert_eq!(of(Motion::Still, "Look", Some("Approve?")), Guess::Blocked("Approve?".into()));
    }

    #[test]
    fn a_pager_never_blocks_whatever_it_shows_or_rings() {
        for prompt in ["(END)", ":", "notes.txt (END)", "--More--(40%)"] {
            assert_eq!(of(Motion::Quiet, &format!("Apply? (y/n)\n{prompt}"), Some("")), Guess::Idle, "{prompt}");
        }
    }

    #[test]
    fn silence_is_idle_only_on_a_terminal() {
        assert_eq!(of(Motion::Still, "Thinking", None), Guess::Working);
        assert_eq!(of(Motion::Quiet, "Thinking", None), Guess::Idle);
        assert_eq!(guess(&Sight { motion: Motion::Quiet, ..Sight::default() }, &[], false), Guess::Working);
    }
}
