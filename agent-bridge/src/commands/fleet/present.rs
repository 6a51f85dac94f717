//! The fleet as lines of text, for the subcommands and the full screen alike. A [`Row`] holds no character that a
//! terminal would obey or hide, and each line of an agent's own text stands behind a bar, so it cannot pose as Beckon's.

mod request;
mod work;

pub use request::{ask_of, request};
pub use work::{changes, conversation, diff_heading, diff_lines};

use crate::device::view::{Run, View};
use crate::ipc::status::note;
use crate::sys::clock;
use beckon_protocol::Millis;
use beckon_protocol::update::State;
use beckon_tracker::exit_note;
use beckon_tracker::guess::mark_guess;
use regex::{Captures, Regex};
use std::sync::LazyLock;
use unicode_width::UnicodeWidthStr;

/// Of an id: unique in any fleet, in practice.
pub const SHORT_ID: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Added,
    Removed,
    Warning,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub tone: Tone,
    pub is_quoted: bool,
    text: String,
}

#[derive(Clone, Default)]
pub struct Rows(Vec<Row>);

impl Row {
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Rows {
    /// One line of Beckon's, which may name what others have named.
    pub fn say(&mut self, tone: Tone, text: &str) {
        self.0.push(Row {
            tone,
            is_quoted: false,
            text: one_line(text),
        });
    }

    pub fn gap(&mut self) {
        if self
            .0
            .last()
            .is_some_and(|row| row.is_quoted || !row.text.is_empty())
        {
            self.say(Tone::Plain, "");
        }
    }

    /// Exactly as it would run or be written.
    pub fn quote(&mut self, tone: Tone, text: &str) {
        for line in lines(text) {
            self.0.push(Row {
                tone,
                is_quoted: true,
                text: spelled(line),
            });
        }
    }

    /// Prose is full of the selector that makes a symbol an emoji, which hides nothing there.
    pub fn prose(&mut self, tone: Tone, text: &str) {
        self.quote(tone, &text.replace('\u{fe0f}', "").replace("\r\n", "\n"));
    }

    pub fn patch(&mut self, patch: &str) {
        for line in lines(patch) {
            self.quote(tone_of(line), line);
        }
    }

    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Row> {
        self.0.iter()
    }

    pub fn to_text(&self) -> String {
        let line = |row: &Row| {
            if row.is_quoted {
                format!("│ {}", row.text)
            } else {
                row.text.clone()
            }
        };
        self.0.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.strip_suffix('\n').unwrap_or(text).split('\n')
}

fn tone_of(line_of_a_patch: &str) -> Tone {
    match line_of_a_patch.chars().next() {
        Some('+') => Tone::Added,
        Some('-') => Tone::Removed,
        Some('@') => Tone::Faint,
        _ => Tone::Plain,
    }
}

/// Spells out what draws nothing, or changes how its neighbours are drawn, as the app does, and two Japanese marks
/// whose width terminals disagree on. A tab stays.
pub fn spelled(text: &str) -> String {
    static UNSEEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\x{2800}\x{ff9e}\x{ff9f}\x{fffc}--[ \t]]|\p{M}{5,}")
            .expect("it is valid")
    });
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let spell = |found: &Captures| {
        found[0]
            .chars()
            .map(|c| format!("‹U+{:04X}›", u32::from(c)))
            .collect::<String>()
    };
    UNSEEN.replace_all(text, spell).into_owned()
}

pub fn one_line(text: &str) -> String {
    spelled(&text.replace(['\n', '\t'], " "))
}

pub fn age(since: Millis) -> String {
    match clock::relay_now().saturating_sub(since) / 1000 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} d", seconds / 86_400),
    }
}

/// What a run waits on, is doing, or ended with.
pub fn run_note(run: &Run, view: &View) -> String {
    let card = &run.card;
    let asked = card.requests.first().map(|request| request.title.clone());
    let ended = card.exit.map(exit_note).filter(|note| !note.is_empty());
    let said = card
        .last_paragraph
        .clone()
        .filter(|_| matches!(run.envelope.state, State::Idle | State::Done));
    let live = view.live(run).cloned().unwrap_or_default();
    let note = mark_guess(
        note(asked.or(card.trouble.clone()).or(ended).or(said), &live),
        card.guess,
    );
    let host = &view.host_of(run).view;
    if host.online || run.envelope.state == State::Done {
        note
    } else {
        format!("(out of contact for {}) {note}", age(host.since))
    }
}

/// Such as `fix the build · shop · laptop`.
pub fn place(run: &Run, view: &View) -> String {
    let parts = [
        view.name_of(run),
        &run.card.project,
        &view.host_of(run).identity.name,
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" · ")
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = std::iter::once(heading.map(str::to_owned)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| one_line(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].width())
            .max()
            .unwrap_or(0)
    });
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths) {
            text += &format!("{cell}{}", " ".repeat(width + 2 - cell.width()));
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_obey_or_hide_is_spelled_out() {
        let mut rows = Rows::default();
        rows.quote(
            Tone::Plain,
            "ls\x1b[2K\rrm\u{202e}\u{9b}\u{e0041}\u{a0}\n\té 漢\n",
        );
        rows.say(Tone::Plain, "a\nname\x07");
        assert_eq!(
            rows.to_text(),
            "│ ls‹U+001B›[2K‹U+000D›rm‹U+202E›‹U+009B›‹U+E0041›‹U+00A0›\n│ \té 漢\na name‹U+0007›"
        );
    }
}
