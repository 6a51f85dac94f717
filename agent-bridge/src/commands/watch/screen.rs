//! The live table as bytes for a terminal. Pure. Like `top` it draws in place and changes no mode, so
//! a suspended or killed `watch` leaves a usable terminal.

use super::Table;
use crate::ipc::overview::Row;
use crate::sys::terminal::notification;
use beckon_protocol::Millis;
use beckon_protocol::update::State;
use beckon_redact::text::{printable, shorten};
use beckon_tracker::span;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Saves the window's title, and clears the screen.
pub const OPEN: &str = "\x1b[22;0t\x1b[H\x1b[2J";
/// Puts the title back, or blanks it in a terminal that saves none.
pub const CLOSE: &str = "\x1b]2;\x07\x1b[23;0t\r\n";

const MAX_ID_COLUMNS: usize = 32;
const NAME_COLUMNS: usize = 30;
/// Below this width the name gives way to the note.
const WIDE: usize = 100;
const MAX_WARNINGS: usize = 4;
/// More blocks than this at once make one notification.
const MAX_NOTIFICATIONS: usize = 3;
const BOLD: &str = "1";
const DIM: &str = "2";
const YELLOW: &str = "33";

pub struct Screen {
    colours: bool,
    /// The runs that were blocked in the last frame.
    blocked: BTreeSet<(String, Option<PathBuf>)>,
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            colours: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            blocked: BTreeSet::new(),
        }
    }
}

impl Screen {
    pub(super) fn frame(
        &mut self,
        table: &Table,
        columns: usize,
        rows: usize,
        now: Millis,
    ) -> String {
        let paint = |(style, line): &(&str, String)| {
            let line = shorten(printable(line).trim_end(), columns);
            if self.colours && !style.is_empty() {
                format!("\x1b[K\x1b[{style}m{line}\x1b[m")
            } else {
                format!("\x1b[K{line}")
            }
        };
        let lines: Vec<_> = lines(table, columns, rows, now)
            .iter()
            .take(rows)
            .map(paint)
            .collect();
        // Wrapping is off meanwhile, since a wide character takes two columns.
        let drawn = format!(
            "\x1b]2;Beckon: {}\x07\x1b[?7l\x1b[H{}\x1b[J\x1b[?7h",
            counts(table),
            lines.join("\r\n")
        );
        drawn + &self.notifications(table)
    }

    fn notifications(&mut self, table: &Table) -> String {
        let key = |row: &Row| (row.run_id.clone(), row.folder.clone());
        let blocked = || table.runs.iter().filter(|row| row.state == State::Blocked);
        let new: Vec<_> = blocked()
            .filter(|row| !self.blocked.contains(&key(row)))
            .collect();
        self.blocked = blocked().map(key).collect();
        if new.len() > MAX_NOTIFICATIONS {
            return notification(&format!("{} agents are blocked", self.blocked.len()));
        }
        new.iter()
            .map(|row| notification(&format!("Agent {} is blocked: {}", row.run_id, row.note)))
            .collect()
    }
}

fn counts(table: &Table) -> String {
    let count = |state| {
        let count = table.runs.iter().filter(|row| row.state == state).count();
        (count > 0).then(|| format!("{count} {}", State::as_str(state)))
    };
    let counts = [
        State::Blocked,
        State::Stalled,
        State::Working,
        State::Idle,
        State::Done,
    ]
    .map(count);
    let counts: Vec<_> = counts.into_iter().flatten().collect();
    if counts.is_empty() {
        "no runs".to_owned()
    } else {
        counts.join(", ")
    }
}

/// Each line with its style. The last one is left empty, for the cursor.
fn lines(table: &Table, columns: usize, rows: usize, now: Millis) -> Vec<(&'static str, String)> {
    let mut lines = vec![(BOLD, format!("Beckon: {}", counts(table)))];
    let warnings = MAX_WARNINGS.min(rows / 6 + 1);
    for warning in table.warnings.iter().take(warnings) {
        lines.extend(
            wrap(&format!("Warning: {warning}"), columns)
                .into_iter()
                .take(3)
                .map(|line| (YELLOW, line)),
        );
    }
    if let Some(more) = table
        .warnings
        .len()
        .checked_sub(warnings)
        .filter(|&more| more > 0)
    {
        lines.push((
            YELLOW,
            format!("… and {more} more warnings, which `agent-bridge watch --once` lists"),
        ));
    }
    let widest = table
        .runs
        .iter()
        .map(|row| row.run_id.chars().count())
        .max()
        .unwrap_or(0);
    let id_columns = widest.clamp("RUN_ID".len(), MAX_ID_COLUMNS);
    let line = |id: &str, state: &str, age: &str, name: &str, note: &str| {
        let name = if columns < WIDE {
            String::new()
        } else {
            format!("{:NAME_COLUMNS$}  ", shorten(name, NAME_COLUMNS))
        };
        format!(
            "{:id_columns$}  {state:7}  {age:11}  {name}{note}",
            shorten(id, id_columns)
        )
    };
    lines.extend([
        ("", String::new()),
        (DIM, line("RUN_ID", "STATE", "UPDATED", "NAME", "NOTE")),
    ]);
    let room = rows.saturating_sub(lines.len() + 1);
    let shown = if table.runs.len() > room {
        room.saturating_sub(1)
    } else {
        room
    };
    for row in table.runs.iter().take(shown) {
        let age = format!("{} ago", span(now.saturating_sub(row.updated)));
        let name = Some(&row.name)
            .filter(|name| !name.is_empty() && **name != row.run_id)
            .unwrap_or(&row.project);
        lines.push((
            style(row),
            line(&row.run_id, row.state.as_str(), &age, name, &row.note),
        ));
    }
    match table.runs.len() {
        0 => lines.push((DIM, "To start one: agent-bridge run -- COMMAND".into())),
        all if all > shown => lines.push((DIM, format!("… and {} more", all - shown))),
        _ => {}
    }
    lines.push(("", String::new()));
    lines
}

fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines
            .last_mut()
            .filter(|line| line.chars().count() + word.chars().count() < columns)
        {
            Some(line) => line.extend([" ", word]),
            // A path can be longer than a line.
            None => lines.extend(
                Vec::from_iter(word.chars())
                    .chunks(columns.max(1))
                    .map(String::from_iter),
            ),
        }
    }
    lines
}

fn style(row: &Row) -> &'static str {
    match row.state {
        State::Blocked => "1;31",
        State::Stalled => YELLOW,
        State::Working | State::Idle => "",
        State::Done if row.note.is_empty() => DIM,
        State::Done => "2;31",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(runs: &[(&str, State, &str)]) -> Table {
        let row = |&(id, state, note): &(&str, State, &str)| Row {
            run_id: id.into(),
            state,
            updated: 0,
            note: note.into(),
            name: String::new(),
            project: String::new(),
            parent: None,
            pid: None,
            exit_code: None,
            folder: None,
        };
        Table {
            runs: runs.iter().map(row).collect(),
            warnings: Vec::new(),
        }
    }

    #[test]
    fn a_block_is_notified_once_and_again_only_after_it_was_over() {
        let mut screen = Screen::default();
        let mut notified = |state| {
            let frame = screen.frame(&table(&[("a", state, "Go on?")]), 80, 24, 0);
            frame.contains("\x1b]9;Beckon: Agent a is blocked: Go on?\x07")
                && frame.contains("\x1b]777;notify;")
        };
        let states = [
            State::Working,
            State::Blocked,
            State::Blocked,
            State::Working,
            State::Blocked,
        ];
        assert_eq!(states.map(&mut notified), [false, true, false, false, true]);
    }

    #[test]
    fn a_note_cannot_drive_the_terminal() {
        let frame = Screen::default().frame(
            &table(&[("\x1b[5m", State::Blocked, "\x07\x1b]52;c;eA==")]),
            80,
            24,
            0,
        );
        assert!(
            !frame.contains("\x1b]52") && !frame.contains("\x1b[5m"),
            "{frame:?}"
        );
    }

    #[test]
    fn what_does_not_fit_is_counted_and_no_size_is_too_small() {
        let many = table(&[("a", State::Working, "testing"); 30]);
        let frame = Screen::default().frame(&many, 80, 10, 0);
        assert!(
            frame.contains("\x1b]2;Beckon: 30 working\x07") && frame.contains("… and 25 more"),
            "{frame:?}"
        );
        for rows in 1..12 {
            assert!(
                Screen::default()
                    .frame(&many, 1, rows, 0)
                    .matches('\n')
                    .count()
                    < rows
            );
        }
    }
}
