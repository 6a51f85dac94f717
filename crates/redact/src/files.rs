//! The text of a secret file: all of it is hidden but the names of its settings, and values that give nothing away.

use std::path::Path;

use super::values::{is_identifier, is_literal, is_opaque, is_wordy};
use super::{MASK, Span, pieces};
use crate::sensitive::{is_secret_file, listed, words};

/// Values that say how a program runs.
const MODES: &str =
    "development production staging test dev prod local localhost debug info warn error 0 1";
/// Last words of the names whose numbers are no PINs.
const QUANTITIES: &str = "port size timeout ttl count limit workers retries ms seconds version";
/// How the patches of Codex and OpenCode begin a file.
const HEADINGS: [&str; 3] = ["*** Add File:", "*** Update File:", "*** Delete File:"];

pub fn is_secret(path: &[u8]) -> bool {
    is_secret_file(Path::new(&*String::from_utf8_lossy(path)))
}

/// Takes `text[part]` for some of a secret file.
pub fn find(text: &[u8], part: Span, spans: &mut Vec<Span>) {
    for line in pieces(&text[part.clone()], |byte| byte == b'\n') {
        spans.extend(in_line(
            text,
            part.start + line.start..part.start + line.end,
        ));
    }
}

/// What to hide of one line.
pub fn in_line(text: &[u8], line: Span) -> Option<Span> {
    let (name, start) = setting(&text[line.clone()]).unwrap_or_default();
    let value = &text[line.start + start..line.end];
    let is_padding = |byte: &u8| b" \t\r\"',".contains(byte);
    let first = value.iter().position(|byte| !is_padding(byte))?;
    let last = value.iter().rposition(|byte| !is_padding(byte))?;
    (!gives_nothing_away(name, &value[first..=last]))
        .then(|| line.start + start + first..line.start + start + last + 1)
}

/// The name that a line sets, and where its value starts.
fn setting(line: &[u8]) -> Option<(&[u8], usize)> {
    let rest = line.trim_ascii_start();
    let rest = rest
        .strip_prefix(b"export ")
        .or_else(|| rest.strip_prefix(b"- "))
        .unwrap_or(rest);
    let rest = rest.strip_prefix(b"\"").unwrap_or(rest);
    let length = rest
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte))
        .count();
    let (name, rest) = rest.split_at(length);
    let value = match rest {
        [b'"', b':', value @ ..] | [b':', b' ', value @ ..] | [b' ', b'=', value @ ..] => value,
        [b':'] | [b':', b'\r'] => &[],
        // Base64 ends in `=` too.
        [b'=', value @ ..] if !value.starts_with(b"=") => value,
        _ => return None,
    };
    let is_variable = name.contains(&b'_') && !name.iter().any(u8::is_ascii_lowercase);
    let is_name = !name.is_empty() && (is_variable || is_wordy(name) || is_identifier(name));
    is_name.then_some((name, line.len() - value.len()))
}

fn gives_nothing_away(name: &[u8], value: &[u8]) -> bool {
    let is_filled_in = [&b"$("[..], b"${", b"{{"]
        .iter()
        .any(|start| value.starts_with(start));
    // `$1`, or a format of `printf` such as `%s=%s`.
    let follows_sign = |at: usize| at > 0 && b"$%".contains(&value[at - 1]);
    let is_slot = (0..value.len()).all(|at| value[at].is_ascii_punctuation() || follows_sign(at));
    let is_stand_in = !is_literal(value) && is_wordy(value) && !value.starts_with(b"http");
    let is_quantity = words(name)
        .last()
        .is_some_and(|last| listed(QUANTITIES, last))
        && value.iter().all(|byte| b"0123456789.".contains(byte));
    let is_mode = !name.is_empty() && listed(MODES, value);
    value == MASK.as_bytes() || is_filled_in || is_slot || is_stand_in || is_quantity || is_mode
}

/// Random values on a line of code that writes to a secret file, such as `open(".env", "a").write(…)`.
pub fn find_in_writing_code(text: &[u8], spans: &mut Vec<Span>) {
    for line in pieces(text, |byte| byte == b'\n') {
        let code = &text[line.clone()];
        let is_call = |call: &[u8]| {
            let name = call
                .rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
                .next()
                .unwrap_or(call);
            words(name)
                .next()
                .is_some_and(|verb| listed("write append", verb))
        };
        if !code.split(|&byte| byte == b'(').rev().skip(1).any(is_call) {
            continue;
        }
        let is_path =
            |piece: &[u8]| piece.contains(&b'.') && !piece.contains(&b'(') && is_secret(piece);
        if code.split(|byte| b"\"'".contains(byte)).any(is_path) {
            let values = pieces(code, |byte| b"\"'`=:,;()\\ ".contains(&byte));
            let random = values.filter(|value| is_opaque(&code[value.clone()]));
            spans.extend(random.map(|value| line.start + value.start..line.start + value.end));
        }
    }
}

/// The lines of secret files in a unified diff, or in a patch of Codex's form.
pub fn find_in_patches(text: &[u8], spans: &mut Vec<Span>) {
    let mut in_secret_file = false;
    let mut lines = pieces(text, |byte| byte == b'\n').peekable();
    while let Some(span) = lines.next() {
        let line = &text[span.clone()];
        let new_name =
            |next: &Span| line.starts_with(b"--- ") && text[next.clone()].starts_with(b"+++ ");
        if let Some(path) = HEADINGS
            .iter()
            .find_map(|heading| line.strip_prefix(heading.as_bytes()))
        {
            in_secret_file = is_secret(path.trim_ascii());
        } else if let Some(path) = line.strip_prefix(b"*** Move to:") {
            in_secret_file |= is_secret(path.trim_ascii());
        } else if let Some(next) = lines.next_if(new_name) {
            in_secret_file = is_secret(diffed_path(line)) || is_secret(diffed_path(&text[next]));
        } else if in_secret_file {
            match line {
                [b'+' | b'-' | b' ', ..] => spans.extend(in_line(text, span.start + 1..span.end)),
                // After its numbers, a hunk's heading quotes a line of the file.
                [b'@', b'@', rest @ ..] => {
                    let numbers = rest
                        .windows(2)
                        .position(|pair| pair == b"@@")
                        .map_or(0, |at| at + 2);
                    spans.extend(in_line(text, span.start + 2 + numbers..span.end));
                }
                [] | [b'\r'] | [b'\\', ..] => {}
                _ => in_secret_file = false,
            }
        }
    }
}

/// Of a `---` or `+++` line, where a tab and a date may follow it.
fn diffed_path(line: &[u8]) -> &[u8] {
    let path = line[4..]
        .split(|&byte| byte == b'\t')
        .next()
        .unwrap_or_default()
        .trim_ascii();
    path.strip_suffix(b"\"").unwrap_or(path)
}
