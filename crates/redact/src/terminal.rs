//! What terminal text needs on top: escapes, wrapped keys, bare base64 and paths to secret files.

use super::values::is_wordy;
use super::{Span, pieces};
use crate::sensitive::{is_named_as_secret, is_well_known, listed};

/// The usual width: a line this long is always taken to run on.
const COLUMNS: usize = 80;
/// In a pane narrower than this, no line is taken for a wrapped one.
const MIN_COLUMNS: usize = 32;
/// Keys are written 64 to 76 characters a line; a narrow pane may show fewer.
const MIN_BASE64_LINE: usize = 32;
const MIN_BASE64_LINES: usize = 3;

/// With one of these, a word is a file's name and not a member in code, as `event.key` and `process.env` are.
const FILE_ENDINGS: &str = "json yaml yml toml ini conf cfg cnf xml txt csv properties pem p8 p12 pfx ppk jks kdbx \
    keytab ovpn tfstate tfvars";

/// Drops escape sequences and control characters, but for tabs and line ends.
pub fn strip_escapes(text: &[u8]) -> Vec<u8> {
    let mut plain = Plain(Vec::with_capacity(text.len()));
    for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
        if index > 0 {
            plain.0.push(b'\n');
        }
        // A sequence that never ends costs only its line.
        let mut parser = vte::Parser::new();
        for chunk in line.utf8_chunks() {
            parser.advance(&mut plain, chunk.valid().as_bytes());
            plain.0.extend(chunk.invalid());
        }
    }
    plain.0
}

struct Plain(Vec<u8>);

impl vte::Perform for Plain {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.0.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn execute(&mut self, control: u8) {
        if matches!(control, b'\t' | b'\r') {
            self.0.push(control);
        }
    }

    /// Full-screen programs move the cursor where others print a space.
    fn csi_dispatch(&mut self, _: &vte::Params, _: &[u8], _: bool, action: char) {
        if matches!(action, 'C' | 'G')
            && self
                .0
                .last()
                .is_some_and(|byte| !byte.is_ascii_whitespace())
        {
            self.0.push(b' ');
        }
    }
}

/// `secrets` finds what is hidden in any text; it is run again with the wrapped lines joined.
pub fn find(text: &[u8], secrets: fn(&[u8]) -> Vec<Span>, spans: &mut Vec<Span>) {
    let lines: Vec<_> = pieces(text, |byte| byte == b'\n')
        .map(|line| {
            line.start
                ..line.end
                    - text[line]
                        .iter()
                        .rev()
                        .take_while(|&&byte| byte == b'\r')
                        .count()
        })
        .collect();
    wrapped(text, &lines, secrets, spans);
    base64_blocks(text, &lines, spans);
    secret_paths(text, spans);
}

fn wrapped(text: &[u8], lines: &[Span], secrets: fn(&[u8]) -> Vec<Span>, spans: &mut Vec<Span>) {
    let mut joined = Vec::new();
    // At each join: the place in `joined`, and the same place in `text`.
    let mut joins = vec![(0, 0)];
    let mut copied = 0;
    // A line as wide as a wrapped one just above it is wrapped too.
    let mut wrapped_at = None;
    for pair in lines.windows(2) {
        let line = &text[pair[0].clone()];
        let next = &text[pair[1].clone()];
        wrapped_at =
            Some(width(line)).filter(|&width| wrapped_at == Some(width) || runs_on(line, next));
        if wrapped_at.is_some() {
            joined.extend_from_slice(&text[copied..pair[0].end]);
            copied = pair[1].start;
            joins.push((joined.len(), copied));
        }
    }
    if copied == 0 {
        return;
    }
    joined.extend_from_slice(&text[copied..]);
    let original = |at: usize| {
        let (from, to) = joins[joins.partition_point(|join| join.0 <= at) - 1];
        to + (at - from)
    };
    spans.extend(
        secrets(&joined)
            .into_iter()
            .map(|span| original(span.start)..original(span.end - 1) + 1),
    );
}

/// The terminal's width is unknown, so at any but the usual one the next line must look like a key's rest.
fn runs_on(line: &[u8], next: &[u8]) -> bool {
    let length = next
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.+/".contains(byte))
        .count();
    let (head, tail) = next.split_at(length);
    let label = matches!(tail, [b':', ..] | [b'=', b'!'..=b'<' | b'>'..=b'~', ..]);
    let noise = !is_wordy(head) && head.iter().any(u8::is_ascii_alphabetic) && !label;
    width(line) == COLUMNS || noise && width(line) >= MIN_COLUMNS.max(width(next))
}

/// Counts characters, by leaving out UTF-8's continuation bytes.
fn width(line: &[u8]) -> usize {
    line.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

fn base64_blocks(text: &[u8], lines: &[Span], spans: &mut Vec<Span>) {
    let content = |line: &Span| text[line.clone()].trim_ascii();
    let base64 = |line: &[u8]| {
        line.iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
    };
    // Lists of hashes and of paths use the same alphabet.
    let full = |line: &Span| {
        let line = content(line);
        let mixed =
            line.iter().any(u8::is_ascii_uppercase) && line.iter().any(u8::is_ascii_lowercase);
        line.len() >= MIN_BASE64_LINE && base64(line) && mixed && !is_wordy(line)
    };
    let last = |line: &Span| {
        let line = content(line);
        base64(line)
            && line.iter().any(u8::is_ascii_alphabetic)
            && (line.ends_with(b"=") || line.len() % 4 == 0 && !is_wordy(line))
    };
    let mut rest = lines;
    while !rest.is_empty() {
        let mut count = rest.iter().take_while(|line| full(line)).count();
        count += usize::from(count > 0 && rest.get(count).is_some_and(last));
        if count >= MIN_BASE64_LINES {
            spans.push(rest[0].start..rest[count - 1].end);
        }
        rest = &rest[count.max(1)..];
    }
}

fn secret_paths(text: &[u8], spans: &mut Vec<Span>) {
    for mut word in pieces(text, |byte| {
        byte <= b' ' || b"\"'`=:,;()[]<>|&".contains(&byte)
    }) {
        word.end -= text[word.clone()]
            .iter()
            .rev()
            .take_while(|byte| b".?!".contains(byte))
            .count();
        if str::from_utf8(&text[word.clone()]).is_ok_and(is_secret_path) {
            spans.push(word);
        }
    }
}

fn is_secret_path(word: &str) -> bool {
    let path = word.rsplit('@').next().unwrap_or(word).replace('\\', "/");
    let name = path.rsplit('/').next().unwrap_or(&path);
    let ending = name
        .rsplit_once('.')
        .map_or("", |(_, ending)| ending)
        .as_bytes();
    let in_folder = name.len() < path.len();
    let in_hidden_folder = path
        .rsplit('/')
        .nth(1)
        .is_some_and(|folder| folder.starts_with('.') && folder.len() > 2);
    let is_file = listed(FILE_ENDINGS, ending)
        || in_folder && listed("key env", ending)
        || in_hidden_folder
        || is_well_known(name)
            && (name.starts_with(['.', '_'])
                || name.starts_with("id_")
                || path.starts_with("/etc/"));
    is_file && is_named_as_secret(&path)
}
