//! Splits any text as a shell would, keeping where each word stands.
//!
//! The guards' parser gives no positions and refuses what is not Bash. This one takes prose and code too, reads
//! each byte a bounded number of times, and lets a quote that is never closed end with its line.

use super::{Span, pieces};

/// Quoted text that spans more than this is an apostrophe in prose.
const MAX_QUOTED_LINES: usize = 40;
/// Words, spaces and operators in one statement. A longer one is read as several, which bounds the memory used.
const MAX_PARTS: usize = 20_000;

/// One pipeline. The commands of a group that prints, `{ echo a; echo b; }`, count as its first stages.
#[derive(Default)]
pub struct Statement {
    pub commands: Vec<Command>,
    /// It has brackets that a command would have quoted.
    pub is_code: bool,
}

#[derive(Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// The files after `>` and `>>`.
    pub outputs: Vec<Span>,
    /// Here-strings and here-documents.
    pub inputs: Vec<Span>,
}

#[derive(Clone)]
pub struct Word {
    /// Without the quotes, where they enclose all of it.
    pub span: Span,
    pub is_quoted: bool,
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    statement: Statement,
    command: Command,
    /// Where the text goes on after this line's here-documents.
    after_documents: Option<usize>,
    /// A here-document was never closed, so no later one is looked for.
    has_open_document: bool,
    /// What closes the group that the reader is in.
    group_end: Option<u8>,
}

/// Calls `visit` with each statement of `text[part]`.
pub fn each(text: &[u8], part: Span, mut visit: impl FnMut(&Statement)) {
    let mut reader = Reader {
        text: &text[..part.end],
        at: part.start,
        statement: Statement::default(),
        command: Command::default(),
        after_documents: None,
        has_open_document: false,
        group_end: None,
    };
    while reader.at < part.end {
        visit(&reader.statement());
    }
}

fn starts_printing(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    text.starts_with(b"echo ") || text.starts_with(b"printf ")
}

impl Reader<'_> {
    fn statement(&mut self) -> Statement {
        let mut follows_pipe = false;
        for _ in 0..MAX_PARTS {
            match self.text[self.at..] {
                [] => break,
                [b'\n', ..] => {
                    self.at = self.after_documents.take().unwrap_or(0).max(self.at + 1);
                    if self.group_end.is_some() {
                        self.end_command();
                    } else if !follows_pipe || !self.command.words.is_empty() {
                        break;
                    }
                }
                [opener @ (b'{' | b'('), ref rest @ ..]
                    if self.command.words.is_empty() && starts_printing(rest) =>
                {
                    self.at += 1;
                    self.group_end = Some(if opener == b'{' { b'}' } else { b')' });
                }
                [byte, ..] if self.group_end == Some(byte) => {
                    self.at += 1;
                    self.group_end = None;
                    self.end_command();
                }
                [b';' | b'&', ..] if self.group_end.is_some() => {
                    self.at += 1;
                    self.end_command();
                }
                [b'|', b'|', ..] | [b'&', b'&', ..] => {
                    self.at += 2;
                    break;
                }
                [b';' | b'&', ..] => {
                    self.at += 1;
                    break;
                }
                [b'|', ..] => {
                    follows_pipe = self.group_end.is_none();
                    self.at += 1;
                    self.end_command();
                }
                [b'\\', b'\n', ..] | [b'>', b'&', ..] => self.at += 2,
                [b' ' | b'\t' | b'\r', ..] => self.at += 1,
                [b'<', b'<', b'<', ..] => {
                    let word = self.word_after(3);
                    self.command.inputs.push(word.span);
                }
                [b'<', b'<', ..] => self.document(),
                [b'<', ..] => {
                    self.word_after(1);
                }
                [b'>', ..] => {
                    let word = self.word_after(if self.text[self.at..].starts_with(b">>") {
                        2
                    } else {
                        1
                    });
                    self.command.outputs.push(word.span);
                }
                _ => {
                    let word = self.word_after(0);
                    self.command.words.push(word);
                }
            }
        }
        self.end_command();
        self.group_end = None;
        std::mem::take(&mut self.statement)
    }

    fn end_command(&mut self) {
        self.statement
            .commands
            .push(std::mem::take(&mut self.command));
    }

    fn word_after(&mut self, operator: usize) -> Word {
        self.at += operator;
        self.at += self.text[self.at..]
            .iter()
            .take_while(|byte| b" \t".contains(byte))
            .count();
        let start = self.at;
        let mut first_quote_end = None;
        while let Some(&byte) = self.text.get(self.at) {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b';' | b'&' | b'|' | b'<' | b'>' => break,
                b')' if self.group_end == Some(byte) && self.at > start => break,
                b'\\' => self.at += 1,
                b'\'' | b'"' => {
                    self.at = self.closing(byte, start).unwrap_or(self.at);
                    first_quote_end = first_quote_end.or(Some(self.at));
                }
                b'(' | b'['
                    if self.at > start && self.text[self.at - 1].is_ascii_alphanumeric() =>
                {
                    self.statement.is_code = true;
                }
                _ => {}
            }
            self.at = self.text.len().min(self.at + 1);
        }
        let is_quoted = self.at - start >= 2
            && b"'\"".contains(&self.text[start])
            && first_quote_end == Some(self.at - 1);
        Word {
            span: if is_quoted {
                start + 1..self.at - 1
            } else {
                start..self.at
            },
            is_quoted,
        }
    }

    /// Where the quote at the reader closes. Only one that starts a word or a value may span lines.
    fn closing(&self, quote: u8, word_start: usize) -> Option<usize> {
        let may_span = self.at == word_start || self.text[self.at - 1] == b'=';
        let mut lines_left = if may_span { MAX_QUOTED_LINES } else { 0 };
        let mut at = self.at + 1;
        loop {
            match *self.text.get(at)? {
                byte if byte == quote => return Some(at),
                b'\\' if quote == b'"' => at += 1,
                b'\n' => lines_left = lines_left.checked_sub(1)?,
                _ => {}
            }
            at += 1;
        }
    }

    fn document(&mut self) {
        let name = self.word_after(if self.text[self.at..].starts_with(b"<<-") {
            3
        } else {
            2
        });
        let name = &self.text[name.span];
        let name = name.strip_prefix(b"\\").unwrap_or(name);
        let is_name = name.len() > 1
            && name
                .iter()
                .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_name || self.has_open_document || self.statement.is_code {
            return;
        }
        let next_line = || {
            Some(
                self.at
                    + self.text[self.at..]
                        .iter()
                        .position(|&byte| byte == b'\n')?
                    + 1,
            )
        };
        let Some(start) = self.after_documents.or_else(next_line) else {
            self.has_open_document = true;
            return;
        };
        let body = &self.text[start..];
        match pieces(body, |byte| byte == b'\n')
            .find(|line| body[line.clone()].trim_ascii() == name)
        {
            Some(last) => {
                self.command.inputs.push(start..start + last.start);
                self.after_documents = Some(self.text.len().min(start + last.end + 1));
            }
            // The text may have been cut off.
            None => {
                self.command.inputs.push(start..self.text.len());
                self.has_open_document = true;
            }
        }
    }
}
