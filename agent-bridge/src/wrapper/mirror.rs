//! A copy of the screen of an agent at whose prompt the wrapper may type, and what is known of who typed there last.

use crate::agents::prompts::Picture;
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

/// Larger than any real window. Nothing is typed in a larger one, whose copy is wrong.
const MAX_SIZE: u16 = 1000;
/// Whoever pressed a key this recently is still typing.
const TYPING: Duration = Duration::from_secs(2);

pub struct Mirror {
    terminal: vt100::Parser,
    last_key: Option<Instant>,
    /// The prompt was empty when the wrapper last pressed a key, and no person has pressed one since.
    owns_prompt: bool,
}

impl Mirror {
    pub fn new() -> Self {
        Self {
            terminal: vt100::Parser::default(),
            last_key: None,
            owns_prompt: false,
        }
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        if let (Some(rows), Some(columns)) = (
            NonZeroU16::new(rows.min(MAX_SIZE)),
            NonZeroU16::new(columns.min(MAX_SIZE)),
        ) {
            self.terminal.set_size(rows, columns);
        }
    }

    pub fn output(&mut self, bytes: &[u8]) {
        self.terminal.process(bytes);
    }

    pub fn input(&mut self, bytes: &[u8]) {
        if has_a_key(bytes) {
            self.last_key = Some(Instant::now());
            self.owns_prompt = false;
        }
    }

    pub fn is_someone_typing(&self) -> bool {
        self.last_key.is_some_and(|key| key.elapsed() < TYPING)
    }

    pub fn owns_prompt(&self) -> bool {
        self.owns_prompt
    }

    pub fn claim_prompt(&mut self) {
        self.owns_prompt = true;
    }

    /// There is none while the program would take a paste for keys.
    pub fn picture(&self) -> Option<Picture> {
        let screen = Some(self.terminal.screen()).filter(|screen| screen.bracketed_paste())?;
        let (rows, columns) = screen.size();
        let text = |row, column| match screen.cell(row, column) {
            Some(cell) if cell.has_contents() || cell.is_wide_continuation() => {
                cell.contents().to_owned()
            }
            _ => " ".to_owned(),
        };
        let (row, column) = screen.cursor_position();
        // The cell at the cursor may be drawn as the cursor.
        let ahead = screen.cell(row, column + 1);
        Some(Picture {
            rows: (0..rows.get())
                .map(|row| (0..columns.get()).map(|column| text(row, column)).collect())
                .collect(),
            row: row.into(),
            column: column.into(),
            shows_cursor: !screen.hide_cursor(),
            is_styled_ahead: ahead
                .is_some_and(|cell| cell.dim() || cell.fgcolor() != vt100::Color::Default),
        })
    }
}

/// A terminal also sends reports: of the focus and the mouse, and in answer to a program's questions.
fn has_a_key(input: &[u8]) -> bool {
    struct Keys(bool);

    impl vte::Perform for Keys {
        fn print(&mut self, _: char) {
            self.0 = true;
        }

        fn execute(&mut self, _: u8) {
            self.0 = true;
        }

        fn esc_dispatch(&mut self, _: &[u8], _: bool, byte: u8) {
            self.0 |= byte != b'\\';
        }

        fn csi_dispatch(&mut self, _: &vte::Params, private: &[u8], _: bool, action: char) {
            self.0 |= private.is_empty() && !matches!(action, 'I' | 'O' | 'R' | 'n' | 't');
        }
    }

    // Esc alone, or Alt with a key, leaves the parser waiting for more.
    let mut keys = Keys(input.len() <= 2);
    vte::Parser::new().advance(&mut keys, input);
    keys.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminals_reports_are_no_keys() {
        for report in [
            "\x1b[I",
            "\x1b[O",
            "\x1b[<35;10;4M",
            "\x1b[?62;22c",
            "\x1b[12;1R",
            "\x1b]11;rgb:0/0/0\x1b\\",
            "\x1bP>|tmux 3.3a\x1b\\",
        ] {
            assert!(!has_a_key(report.as_bytes()), "{report:?}");
        }
        for key in [
            "a",
            "\x1b",
            "\x7f",
            "\r",
            "\x1b[A",
            "\x1bOA",
            "\x1b[97u",
            "\x1b[Ihello",
            "\x1b[200~x\x1b[201~",
        ] {
            assert!(has_a_key(key.as_bytes()), "{key:?}");
        }
    }
}
