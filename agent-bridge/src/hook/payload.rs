//! Reading an agent's payload, whatever its size, in a bounded amount of memory.

use crate::sys::files::decode;
use serde_json::Value;
use std::io::{self, Read};

/// Far more than a model writes in one call, so every tool's input is read whole. Only results are larger.
const MAX_WHOLE_BYTES: usize = 8 * 1024 * 1024;
/// Of each string in a larger payload: several times what is ever shown of one.
const MAX_STRING_BYTES: usize = 32 * 1024;
/// Of each list or object inside a larger payload.
const MAX_ITEMS: usize = 1000;
/// Once so much of a larger payload is kept, its own fields still are, but what lies inside them is not.
const ENOUGH_BYTES: usize = 1024 * 1024;
/// Deeper than the parser goes.
const MAX_DEPTH: usize = 256;
const CHUNK_BYTES: usize = 64 * 1024;

pub struct Payload {
    pub value: Value,
    /// If not, its long strings and lists were cut short, and nothing in it may be approved.
    pub is_whole: bool,
}

/// `before_clipping` is called where the payload is large, and so will take a while.
pub fn read(mut input: impl Read, before_clipping: impl FnOnce()) -> io::Result<Payload> {
    let mut start = Vec::with_capacity(16 * 1024);
    input
        .by_ref()
        .take(MAX_WHOLE_BYTES as u64)
        .read_to_end(&mut start)?;
    if start.len() < MAX_WHOLE_BYTES {
        return Ok(Payload {
            value: parse(&start)?,
            is_whole: true,
        });
    }
    before_clipping();
    Ok(Payload {
        value: parse(&clip(start.as_slice().chain(input))?)?,
        is_whole: false,
    })
}

fn parse(input: &[u8]) -> serde_json::Result<Value> {
    let text = decode(input);
    serde_json::from_str(&text).or_else(|_| serde_json::from_str(&mend(&text)))
}

/// JavaScript cuts strings in the middle of a surrogate pair, and writes the half as an escape that is
/// not valid here. It becomes U+FFFD, as it does when the agent passes the same string to a program.
fn mend(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(start) = rest.find('\\') {
        mended += &rest[..start];
        rest = &rest[start..];
        let (len, is_half) = match unit(rest) {
            Some(0xd800..=0xdbff) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => {
                (12, false)
            }
            Some(0xd800..=0xdfff) => (6, true),
            _ => (
                1 + rest[1..].chars().next().map_or(0, char::len_utf8),
                false,
            ),
        };
        mended += if is_half { "\u{fffd}" } else { &rest[..len] };
        rest = &rest[len..];
    }
    mended + rest
}

/// The same JSON, with its long strings and lists cut short.
fn clip(mut input: impl Read) -> io::Result<Vec<u8>> {
    let mut clipper = Clipper::default();
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        let len = input.read(&mut chunk)?;
        if len == 0 {
            return Ok(clipper.kept);
        }
        clipper.take(&chunk[..len]);
        if clipper.kept.len() > MAX_WHOLE_BYTES || clipper.items.len() > MAX_DEPTH {
            // The agent must not meet a closed pipe.
            io::copy(&mut input, &mut io::sink())?;
            return Err(io::Error::other("it is too large, even when cut short"));
        }
    }
}

#[derive(Default)]
struct Clipper {
    kept: Vec<u8>,
    /// How many items each open list or object has had, outermost first.
    items: Vec<usize>,
    /// The depth of the list or object whose other items are being dropped.
    dropping: Option<usize>,
    string: Option<OpenString>,
}

#[derive(Default)]
struct OpenString {
    len: usize,
    after_backslash: bool,
    /// Of a `\u` escape, which must not be cut in two.
    digits_left: u8,
    is_cut: bool,
}

impl Clipper {
    fn take(&mut self, chunk: &[u8]) {
        let is_past_cut = matches!(
            self.string,
            Some(OpenString {
                is_cut: true,
                after_backslash: false,
                digits_left: 0,
                ..
            })
        );
        if is_past_cut && !chunk.contains(&b'"') && !chunk.ends_with(b"\\") {
            return;
        }
        for &byte in chunk {
            let keeps = match &mut self.string {
                Some(string) if byte != b'"' || string.after_backslash => string.keeps(byte),
                Some(_) => {
                    self.string = None;
                    true
                }
                None => self.keeps_outside_string(byte),
            };
            if keeps && self.dropping.is_none() {
                self.kept.push(byte);
            }
        }
    }

    fn keeps_outside_string(&mut self, byte: u8) -> bool {
        let depth = self.items.len();
        match byte {
            b'"' => self.string = Some(OpenString::default()),
            b'[' | b'{' => self.items.push(1),
            b']' | b'}' => {
                if self.dropping == Some(depth) {
                    self.dropping = None;
                }
                self.items.pop();
            }
            b',' if depth > 1 && self.dropping.is_none() => {
                self.items[depth - 1] += 1;
                if self.items[depth - 1] > MAX_ITEMS || self.kept.len() > ENOUGH_BYTES {
                    self.dropping = Some(depth);
                }
            }
            _ => {}
        }
        !byte.is_ascii_whitespace()
    }
}

impl OpenString {
    fn keeps(&mut self, byte: u8) -> bool {
        if self.after_backslash {
            self.after_backslash = false;
            self.digits_left = if byte == b'u' { 4 } else { 0 };
        } else if self.digits_left > 0 {
            self.digits_left -= 1;
        } else {
            self.is_cut = self.len >= MAX_STRING_BYTES;
            self.after_backslash = byte == b'\\';
        }
        self.len += 1;
        !self.is_cut
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_event() {
        let payload = br#"["cut \ud83d", "\ude00", "\ud83d\ude00", "\\ud83d", "\n"]"#;
        assert_eq!(
            parse(payload).unwrap(),
            json!(["cut \u{fffd}", "\u{fffd}", "😀", "\\ud83d", "\n"])
        );
        assert!(parse("\"\\ud83d\\é\\".as_bytes()).is_err());
    }

    #[test]
    fn a_long_string_is_cut_wherever_its_escapes_fall_and_the_fields_after_it_stay() {
        for shift in 0..12 {
            let text = "x".repeat(shift) + &"\u{1}\"\\é".repeat(CHUNK_BYTES / 4);
            let json = json!({"result": text, "event": "Stop"}).to_string();
            let clipped = parse(&clip(json.as_bytes()).unwrap()).unwrap();
            let kept = clipped["result"]
                .as_str()
                .unwrap()
                .trim_end_matches('\u{fffd}');
            assert!(text.starts_with(kept) && kept.len() <= MAX_STRING_BYTES);
            assert_eq!(clipped["event"], "Stop");
        }
    }

    #[test]
    fn a_long_list_is_cut_between_its_items() {
        let item = json!({"text": "], }", "more": [1, 2]});
        let json = json!({"tasks": vec![item.clone(); 3 * MAX_ITEMS], "event": "Stop"}).to_string();
        let clipped = parse(&clip(json.as_bytes()).unwrap()).unwrap();
        assert_eq!(
            clipped,
            json!({"tasks": vec![item; MAX_ITEMS], "event": "Stop"})
        );
    }
}
