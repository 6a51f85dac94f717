//! Hides secrets in text before it is sealed or written. It must not know whose text it is.
//!
//! Each finder reports byte ranges of the same input, and they are masked together at the end, so
//! no rule sees another's mask and their order does not matter. Finders work on bytes, so that
//! input which is not UTF-8 passes through.

mod arguments;
mod commands;
mod files;
mod input;
mod named;
mod pattern;
pub mod sensitive;
mod statements;
mod terminal;
#[cfg(test)]
mod tests;
pub mod text;
mod values;

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::ops::Range;

use anyhow::{Context, ensure};

pub use arguments::command_line;
pub use input::mask_ask;

/// What stands in a secret's place.
pub const MASK: &str = "[redacted]";

/// A private key spans lines, so the command holds its whole input. This is far above any card.
const MAX_INPUT_MIB: usize = 64;

type Span = Range<usize>;

/// `text` with every secret masked; borrowed exactly when nothing was found.
pub fn redact(text: &str) -> Cow<'_, str> {
    let spans = secrets(text.as_bytes());
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(into_text(mask(text.as_bytes(), spans)))
}

/// Like [`redact`], for a file: a secret that spans lines is masked on each, so that the rest keep their numbers.
pub fn redact_keeping_lines(text: &str) -> String {
    let mut by_line = Vec::new();
    for span in secrets(text.as_bytes()) {
        let lines = pieces(&text.as_bytes()[span.clone()], |byte| byte == b'\n');
        for line in lines.filter(|line| !line.is_empty()) {
            by_line.push(span.start + line.start..span.start + line.end);
        }
    }
    into_text(mask(text.as_bytes(), by_line))
}

/// Like [`redact`], for what a terminal showed: escape sequences are dropped, and wrapped keys,
/// blocks of base64 and paths to secret files are masked too.
pub fn redact_terminal(text: &str) -> String {
    into_text(redact_bytes(text.as_bytes(), true))
}

/// For a text that a script may have taken from some program's output.
pub fn without_escapes(text: &str) -> String {
    into_text(terminal::strip_escapes(text.as_bytes()))
}

/// Copies all of `input` to `output`, redacted.
pub fn filter(input: impl Read, mut output: impl Write, terminal: bool) -> anyhow::Result<()> {
    let limit = MAX_INPUT_MIB << 20;
    let mut text = Vec::new();
    input
        .take(limit as u64 + 1)
        .read_to_end(&mut text)
        .context("cannot read standard input")?;
    ensure!(
        text.len() <= limit,
        "the input is over {MAX_INPUT_MIB} MiB; redact it in smaller parts"
    );
    // Its NUL bytes would hide every secret from the rules, and the output would look clean.
    ensure!(
        !text.starts_with(b"\xff\xfe") && !text.starts_with(b"\xfe\xff"),
        "the input is UTF-16; convert it first with `iconv -f UTF-16 -t UTF-8`"
    );
    match output
        .write_all(&redact_bytes(&text, terminal))
        .and_then(|()| output.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write standard output"),
    }
}

fn redact_bytes(text: &[u8], terminal: bool) -> Vec<u8> {
    if !terminal {
        return mask(text, secrets(text));
    }
    let text = terminal::strip_escapes(text);
    let mut spans = secrets(&text);
    terminal::find(&text, secrets, &mut spans);
    mask(&text, spans)
}

fn secrets(text: &[u8]) -> Vec<Span> {
    let mut spans = Vec::new();
    pattern::find(text, &mut spans);
    named::find(text, &mut spans);
    commands::find(text, &mut spans);
    files::find_in_patches(text, &mut spans);
    files::find_in_writing_code(text, &mut spans);
    spans
}

/// Spans that touch or overlap become one mask.
fn mask(text: &[u8], mut spans: Vec<Span>) -> Vec<u8> {
    spans.sort_unstable_by_key(|span| span.start);
    let mut masked = Vec::with_capacity(text.len());
    let mut done = 0;
    for span in spans {
        if span.start > done || masked.is_empty() {
            masked.extend_from_slice(&text[done..span.start]);
            masked.extend_from_slice(MASK.as_bytes());
        }
        done = done.max(span.end);
    }
    masked.extend_from_slice(&text[done..]);
    masked
}

/// The parts of `text` between the bytes that `parts` it.
fn pieces(text: &[u8], parts: fn(u8) -> bool) -> impl Iterator<Item = Span> {
    text.split(move |&byte| parts(byte))
        .scan(0, |start, piece| {
            let span = *start..*start + piece.len();
            *start = span.end + 1;
            Some(span)
        })
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
