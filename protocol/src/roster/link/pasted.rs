//! Finding a secret in text that chats, mail and terminals have handled. `vectors/pasted.json` holds the cases, and
//! keeps this equal to the app's `pasted.ts`.

use crate::ids;

/// Many times a link inside a mail filter's redirect. Nothing past it is looked at.
const MAX_CHARS: usize = 8192;
/// A mail filter's redirect escapes a link that a chat may have escaped already.
const MAX_ESCAPINGS: usize = 3;

/// The text without percent escapes, colours, backslashes and invisible characters. A space stands for each gap or
/// margin that wrapping a line can leave.
pub fn clean(text: &str) -> String {
    let mut text: String = text.chars().take(MAX_CHARS).collect();
    // A relay's own path may hold escapes, which stay unless the whole link was escaped.
    let start = text.find("#beckon-").unwrap_or(0);
    for _ in 0..MAX_ESCAPINGS {
        text = format!("{}{}", &text[..start], unescape(&text[start..]));
    }
    let mut cleaned = String::new();
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        match char {
            '\x1b' => {
                chars.find(char::is_ascii_alphabetic);
            }
            '\\'
            | '\u{ad}'
            | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}'
            | '\u{feff}' => {}
            '\u{2010}'..='\u{2013}' => cleaned.push('-'),
            '—' => cleaned.push_str("--"),
            '>' | '│' | '┃' => cleaned.push(' '),
            char if char.is_whitespace() => cleaned.push(' '),
            char => cleaned.push(char),
        }
    }
    cleaned
}

fn unescape(text: &str) -> String {
    let mut parts = text.split('%');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let digits = part
            .get(..2)
            .filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits
            .and_then(|digits| u8::from_str_radix(digits, 16).ok())
            .filter(u8::is_ascii)
        {
            Some(byte) => plain += &format!("{}{}", char::from(byte), &part[2..]),
            None => plain += &format!("%{part}"),
        }
    }
    plain
}

/// For each place where `marker` stands in cleaned text, in any letter case and across gaps: what is before it,
/// without gaps, and what is after it.
pub fn split_at<'a>(cleaned: &'a str, marker: &str) -> Vec<(String, &'a str)> {
    let mut before = String::new();
    let mut places = Vec::new();
    for (at, char) in cleaned.char_indices().filter(|(_, char)| *char != ' ') {
        before.push(char);
        let start = before.len().saturating_sub(marker.len());
        if before
            .get(start..)
            .is_some_and(|end| end.eq_ignore_ascii_case(marker))
        {
            places.push((before[..start].to_owned(), &cleaned[at + char.len_utf8()..]));
        }
    }
    places
}

/// The `N` parts of 32 bytes with which cleaned text begins.
pub fn token<const N: usize>(cleaned: &str) -> Option<[[u8; 32]; N]> {
    let length = (N * 32 * 4).div_ceil(3);
    let mut chars = cleaned.chars();
    let token: String = chars
        .by_ref()
        .filter(|char| *char != ' ')
        .take(length)
        .collect();
    if chars
        .next()
        .is_some_and(|next| next.is_ascii_alphanumeric())
    {
        return None;
    }
    let bytes = ids::decode(&token)?;
    let (parts, []) = bytes.as_chunks::<32>() else {
        return None;
    };
    parts.try_into().ok()
}
