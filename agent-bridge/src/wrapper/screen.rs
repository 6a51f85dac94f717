//! What a command's output amounts to: how much of it is progress, the text that it ends on, and whether
//! it called for attention. Pure. It is no terminal emulator: it only tells new ground from old.
//!
//! Text that is added at the end is progress. Text drawn over other text is progress only if its words
//! are new or a count in it has moved on, so a spinner, a clock or a repainted screen is not.

mod canvas;
mod memory;
mod reading;

use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_tracker::event::{Motion, Sight};
use canvas::Canvas;
use memory::{Memory, Row};
use std::collections::VecDeque;

/// "The last few hundred bytes": all that patterns see, and as far back as a bell still counts.
const RECENT_BYTES: usize = 400;
/// Twice what the tie-break may send, so that a secret which starts above that is still known for one.
const MAX_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 2048;
/// How far up the cursor is taken to be after a jump: the tallest screen.
const JUMP_ROWS: usize = 200;
/// Without progress for this long, the output is worth reading.
const STILL: Millis = SECOND;
/// Without a change for this long, the command is quiet.
const QUIET: Millis = 4 * SECOND;
/// A bell this soon after a key answers that key, as a failed completion's does.
const BELL_AFTER_KEY: Millis = SECOND;

pub struct Screen {
    parser: vte::Parser,
    /// The start of a character whose rest is yet to come. The parser can lose what follows one that it joins.
    partial: Vec<u8>,
    text: Text,
    progress_at: Millis,
    changed_at: Millis,
    key_at: Millis,
}

#[derive(Default)]
struct Text {
    progress: u64,
    /// Every character shown, progress or not.
    drawn: u64,
    lines: VecDeque<String>,
    line: String,
    /// The cursor went back, so the next text takes the line's place.
    returned: bool,
    /// The line is being drawn over, and the part from here on has not been judged.
    overwriting: Option<usize>,
    /// Rows between the cursor and the lowest that it has been.
    above: usize,
    /// The row that the cursor last jumped to.
    jumped_to: usize,
    /// The cursor skipped over some of this line, and left what stood there.
    is_patch: bool,
    memory: Memory,
    canvas: Canvas,
    /// A bell or a notification's text, and the progress by then.
    call: Option<(String, u64)>,
    /// `drawn` at the last key press.
    answered: u64,
}

impl Screen {
    pub fn new(now: Millis) -> Self {
        Self {
            parser: vte::Parser::new(),
            partial: Vec::new(),
            text: Text::default(),
            progress_at: now,
            changed_at: now,
            key_at: 0,
        }
    }

    /// `skipped` bytes came before these, too fast to be anything but progress.
    pub fn read(&mut self, skipped: u64, bytes: &[u8], key_pressed: bool, now: Millis) {
        let before = (self.text.progress, self.text.drawn);
        if key_pressed {
            self.key_at = now;
            self.text.answered = self.text.drawn;
        }
        if skipped > 0 {
            (self.parser, self.partial) = Default::default();
            self.text.progress += skipped;
            self.text.clear();
            self.text.canvas.forget();
        }
        let mut bytes = [&self.partial[..], bytes].concat();
        let cut = bytes[bytes.len().saturating_sub(4)..]
            .utf8_chunks()
            .last()
            .map_or(0, |end| end.invalid().len());
        self.partial = bytes.split_off(bytes.len() - cut);
        self.parser.advance(&mut self.text, &bytes);
        self.text.judge();
        if now.abs_diff(self.key_at) < BELL_AFTER_KEY {
            self.text.call = None;
        }
        if self.text.progress != before.0 || key_pressed {
            self.progress_at = now;
            self.changed_at = now;
        } else if self.text.drawn != before.1 {
            self.changed_at = now;
        }
    }

    pub fn progress(&self) -> u64 {
        self.text.progress
    }

    /// The last lines.
    pub fn tail(&self) -> String {
        let lines: Vec<_> = self
            .text
            .lines
            .iter()
            .chain([&self.text.line])
            .map(String::as_str)
            .collect();
        lines.join("\n").trim_end().to_owned()
    }

    pub fn sight(&self, now: Millis) -> Sight {
        if now.abs_diff(self.progress_at) < STILL {
            return Sight::default();
        }
        let Text {
            call,
            progress,
            drawn,
            answered,
            ..
        } = &self.text;
        let tail = self.tail();
        let unanswered = usize::try_from(drawn - answered)
            .unwrap_or(usize::MAX)
            .min(RECENT_BYTES);
        let call = call
            .as_ref()
            .filter(|(_, at)| progress - at <= RECENT_BYTES as u64);
        Sight {
            motion: if now.abs_diff(self.changed_at) >= QUIET {
                Motion::Quiet
            } else {
                Motion::Still
            },
            call: call.map(|(text, _)| text.clone()),
            recent: last_bytes(&tail, unanswered).to_owned(),
            tail,
            painted: self.text.canvas.text(),
        }
    }
}

fn last_bytes(text: &str, max: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max))..]
}

impl Text {
    /// Counts what was drawn over old ground, if it is news.
    fn judge(&mut self) {
        let Some(from) = self.overwriting.filter(|&from| from < self.line.len()) else {
            return;
        };
        if self.remember() {
            self.progress += (self.line.len() - from) as u64;
        }
        self.overwriting = Some(self.line.len());
    }

    /// Gives whether the line is news.
    fn remember(&mut self) -> bool {
        self.memory
            .drawn(reading::read(&self.line, self.is_patch), self.row())
    }

    fn row(&self) -> Row {
        Row {
            jumped_to: self.jumped_to,
            above: self.above,
        }
    }

    fn go_back(&mut self) {
        if self.overwriting.is_none() {
            self.remember();
        }
        self.judge();
        self.overwriting = Some(self.line.len());
    }

    fn next_line(&mut self) {
        self.judge();
        if self.lines.len() == MAX_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(std::mem::take(&mut self.line));
        self.returned = false;
        self.is_patch = false;
        self.overwriting = (self.above > 0).then_some(0);
    }

    fn go_up(&mut self, rows: usize) {
        self.go_back();
        let above = (self.above + rows).min(JUMP_ROWS);
        for _ in 0..rows.min(self.lines.len()) {
            self.line = self.lines.pop_back().unwrap_or_default();
            self.above += 1;
            self.go_back_unjudged();
        }
        self.above = above;
        self.returned = true;
    }

    /// A line that the cursor goes back onto was judged when it was written.
    fn go_back_unjudged(&mut self) {
        self.memory
            .passed(reading::read(&self.line, false), self.row());
        self.overwriting = Some(self.line.len());
    }

    fn jump(&mut self, row: usize) {
        self.go_back();
        self.jumped_to = row;
        self.above = JUMP_ROWS;
        if !self.line.trim().is_empty() {
            self.next_line();
        }
    }

    /// The cursor moves on within its row.
    fn skip(&mut self) {
        self.push(' ');
        self.is_patch = true;
    }

    fn erase_line(&mut self) {
        if !self.line.is_empty() {
            self.go_back();
            self.line.clear();
            self.overwriting = Some(0);
        }
        self.returned = false;
        self.is_patch = false;
    }

    fn clear(&mut self) {
        self.erase_line();
        self.lines.clear();
    }

    fn push(&mut self, c: char) {
        if self.returned {
            self.erase_line();
        }
        if self.line.len() >= MAX_LINE_BYTES {
            self.next_line();
        }
        self.line.push(c);
    }
}

impl vte::Perform for Text {
    fn print(&mut self, c: char) {
        self.push(c);
        self.canvas.print(c);
        self.drawn += c.len_utf8() as u64;
        if self.overwriting.is_none() {
            self.progress += c.len_utf8() as u64;
        }
    }

    fn execute(&mut self, byte: u8) {
        if byte != b'\x07' {
            self.canvas.forget();
        }
        match byte {
            b'\n' => {
                self.judge();
                self.drawn += 1;
                self.progress += u64::from(self.above == 0);
                self.above = self.above.saturating_sub(1);
                self.next_line();
            }
            b'\r' => self.returned = true,
            b'\t' => self.print(' '),
            b'\x08' if !self.line.is_empty() => {
                self.go_back();
                self.line.pop();
                self.overwriting = Some(self.line.len());
            }
            b'\x07' => {
                self.call = self
                    .call
                    .take()
                    .or(Some(Default::default()))
                    .map(|(text, _)| (text, self.progress))
            }
            // Binary output is full of these.
            0..=6 => self.progress += 1,
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, private: &[u8], _: bool, action: char) {
        let mut numbers = params
            .iter()
            .map(|values| values.first().map_or(0, |&value| usize::from(value)));
        let first = numbers.next().unwrap_or(0);
        let second = numbers.next().unwrap_or(0);
        let is_ahead = self.canvas.is_ahead_in_row(first, second);
        if private.is_empty() {
            self.canvas.control(action, first, second);
        }
        match (private, action) {
            ([], 'A' | 'F') => self.go_up(first.max(1)),
            ([], 'B' | 'E') => {
                self.judge();
                self.above = self.above.saturating_sub(first.max(1) - 1);
                self.next_line();
                self.above = self.above.saturating_sub(1);
            }
            ([], 'H' | 'f') if is_ahead => self.skip(),
            ([], 'H' | 'f' | 'd' | 'u') => self.jump(first),
            ([], 'G') if first <= 1 => self.returned = true,
            ([], 'C' | 'G') => self.skip(),
            ([], 'D') if first >= self.line.chars().count() => self.returned = true,
            ([], 'D') => {
                for _ in 0..first.max(1) {
                    self.execute(b'\x08');
                }
            }
            ([], 'K') if first == 2 => self.erase_line(),
            ([], 'J') if first == 2 => self.clear(),
            // Onto or off the screen that pagers and editors use.
            ([b'?'], 'h' | 'l') if matches!(first, 47 | 1047 | 1049) => {
                self.clear();
                self.canvas.forget();
            }
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        // That one only ends a title or a notification.
        if byte != b'\\' {
            self.canvas.forget();
        }
        match (intermediates, byte) {
            ([], b'M') => self.go_up(1),
            ([], b'8') => self.jump(0),
            _ => {}
        }
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], _: bool) {
        let words = match params {
            // With a number next it is a progress bar or a folder, in the terminals that have those.
            [b"9", first, ..] if first.is_empty() || !first.iter().all(u8::is_ascii_digit) => {
                params[1..].join(&b';')
            }
            [b"777", b"notify", words @ ..] => words.join(&b": "[..]),
            _ => return,
        };
        self.call = Some((String::from_utf8_lossy(&words).into_owned(), self.progress));
    }
}

#[cfg(test)]
mod tests;
