//! The screen of a program that paints by position, and so writes only the cells that have changed. Pure.
//!
//! It follows jumps to a row and a column, and the erasing that goes with them. Anything that may scroll
//! loses the position, and with it the picture.

use std::collections::BTreeMap;

/// Larger than any window. What is painted beyond is dropped.
const MAX_ROWS: usize = 200;
const MAX_COLUMNS: usize = 500;
/// A wider gap reads no differently.
const MAX_GAP: usize = 2;
/// As for the text that a screen ends on.
const MAX_ROWS_READ: usize = super::MAX_LINES;

#[derive(Default)]
pub struct Canvas {
    rows: BTreeMap<usize, Vec<char>>,
    /// Its row and column, from zero, while they are known.
    cursor: Option<(usize, usize)>,
}

impl Canvas {
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn print(&mut self, sign: char) {
        let Some((row, column)) = &mut self.cursor else {
            return;
        };
        if *row >= MAX_ROWS || *column >= MAX_COLUMNS {
            return;
        }
        let cells = self.rows.entry(*row).or_default();
        if cells.len() <= *column {
            cells.resize(*column + 1, ' ');
        }
        cells[*column] = sign;
        *column += 1;
    }

    /// Whether a jump to this row and column, from one, would only skip some cells.
    pub fn is_ahead_in_row(&self, row: usize, column: usize) -> bool {
        self.cursor
            .is_some_and(|(own_row, own_column)| row == own_row + 1 && column > own_column + 1)
    }

    /// A control sequence with no private mark. A parameter that is left out is zero.
    pub fn control(&mut self, action: char, first: usize, second: usize) {
        if matches!(action, 'H' | 'f') {
            self.cursor = Some((first.saturating_sub(1), second.saturating_sub(1)));
            return;
        }
        let Some((row, column)) = self.cursor else {
            return;
        };
        match (action, first) {
            ('K', 0) => self.erase_from(row, column),
            ('K', 2) => self.erase_from(row, 0),
            ('J', 0) => {
                self.erase_from(row, column);
                self.rows.retain(|&other, _| other <= row);
            }
            ('J', 2) => self.rows.clear(),
            // Colours, the cursor's shape, and questions to the terminal.
            ('m' | 'q' | 'n' | 'c', _) => {}
            _ => self.forget(),
        }
    }

    fn erase_from(&mut self, row: usize, column: usize) {
        if let Some(cells) = self.rows.get_mut(&row) {
            cells.truncate(column);
        }
    }

    /// The last rows that have anything on them, from the top.
    pub fn text(&self) -> String {
        let mut lines: Vec<_> = self
            .rows
            .values()
            .map(|cells| line(cells))
            .filter(|line| !line.is_empty())
            .collect();
        lines.drain(..lines.len().saturating_sub(MAX_ROWS_READ));
        lines.join("\n")
    }
}

fn line(cells: &[char]) -> String {
    let mut line = String::new();
    let mut gap = 0;
    for &sign in cells {
        gap = if sign == ' ' { gap + 1 } else { 0 };
        if gap <= MAX_GAP {
            line.push(sign);
        }
    }
    line.trim().to_owned()
}
