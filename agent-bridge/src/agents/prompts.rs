//! Finding an agent's prompt on its screen. Every agent keeps the terminal's cursor there, even where it draws one of
//! its own. Whatever is not exactly as expected is no prompt, and nothing is typed into it.

use std::ops::Range;

/// A terminal's screen, cell by cell.
pub struct Picture {
    /// The second cell of a wide character is empty.
    pub rows: Vec<Vec<String>>,
    pub row: usize,
    pub column: usize,
    pub shows_cursor: bool,
    /// What follows the cursor is dim or coloured.
    pub is_styled_ahead: bool,
}

/// What a prompt holds.
#[derive(Debug, PartialEq)]
pub struct Typed {
    /// Its rows up to the cursor, without the frame. Of a long text, they are only the last.
    pub rows: Vec<String>,
    /// What follows the cursor, unless that is the hint of an empty prompt.
    pub ahead: String,
}

impl Typed {
    pub fn is_empty(&self) -> bool {
        self.rows == [""] && self.ahead.is_empty()
    }
}

impl Picture {
    pub fn text(&self, row: usize, columns: Range<usize>) -> String {
        let cells = self.rows.get(row).into_iter().flatten();
        cells
            .take(columns.end)
            .skip(columns.start)
            .map(String::as_str)
            .collect()
    }

    pub fn line(&self, row: usize) -> String {
        self.text(row, 0..usize::MAX)
    }

    /// Of a prompt whose rows after the first are indented so far: the nearest row, from the cursor up, that is not.
    pub fn first_row(&self, indent: usize) -> Option<usize> {
        let is_marked = |row: &usize| !self.text(*row, 0..indent).trim().is_empty();
        (0..=self.row)
            .rfind(is_marked)
            .filter(|_| self.column >= indent)
    }

    /// The text in these columns, from the row `first` on. `is_hint` is asked of a prompt with none before its cursor.
    pub fn typed(
        &self,
        first: usize,
        columns: Range<usize>,
        is_hint: impl Fn(&str) -> bool,
    ) -> Typed {
        let mut rows: Vec<_> = (first..self.row)
            .map(|row| self.text(row, columns.clone()))
            .collect();
        rows.push(self.text(self.row, columns.start..self.column));
        let mut ahead = self
            .text(self.row, self.column..columns.end)
            .trim()
            .to_owned();
        if rows == [""] && is_hint(&ahead) {
            ahead.clear();
        }
        Typed { rows, ahead }
    }
}
