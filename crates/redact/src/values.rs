//! Judges a value by itself: words, a stand-in for a secret, or something that could be one.

use super::MASK;
use crate::sensitive::{listed, without_number, words};

/// Settings and types, which stand after a secret's name and are not its value.
const KEYWORDS: &str = "true false yes no on off null nil none undefined required optional \
    string str text bytes int integer number bool boolean any object unknown never void float char \
    read write inherit include omit same-origin bearer basic enabled disabled auto default latest";

/// Terms whose digits do not make a name look random.
const TECHNICAL: &str = "base64 base32 b64 sha1 sha256 sha512 md5 utf8 oauth2 auth0 ed25519 x25519 \
    x509 aes256 p256 uint8 int32 int64 bytes32 u8 u16 u32 u64 i32 i64 s3 ec2 k8s v1 v2 v3 v4";

/// Shorter than this, chance and a name with a digit in it cannot be told apart.
const MIN_RANDOM: usize = 8;
/// Short hashes and the ids of containers and pods are shorter.
const MIN_OPAQUE_HEX: usize = 16;

/// Reads as a person's words, in any naming style.
pub fn is_wordy(text: &[u8]) -> bool {
    let mut count = 0;
    let mut letters = 0;
    for word in words(text) {
        let vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
        let odd = word.iter().any(u8::is_ascii_digit) || word.split(vowel).any(|run| run.len() > 5);
        if odd && !listed(TECHNICAL, word) {
            return false;
        }
        count += 1;
        letters += word.len();
    }
    // Random letters change case every two or three.
    count <= 3 || letters >= 3 * count
}

/// Looks made by a machine, or like a password: enough to hide it on a mere hint.
pub fn is_random(value: &[u8]) -> bool {
    let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
    let number = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
    value.len() >= MIN_RANDOM
        && !value.contains(&b' ')
        && parts.any(|part| part.len() >= 4 && !number(part) && !is_wordy(part))
}

/// A name in code whose words may each end in a small number: `firstSession2`, `user1_token`.
pub fn is_identifier(value: &[u8]) -> bool {
    let is_word = |word: &[u8]| {
        let letters = without_number(word);
        let is_spelled = letters.len() >= 3
            && is_wordy(letters)
            && letters[1..].iter().all(u8::is_ascii_lowercase);
        let has_vowel = letters
            .iter()
            .any(|byte| b"aeiouy".contains(&byte.to_ascii_lowercase()));
        word.len() - letters.len() <= 2 && (letters.is_empty() || is_spelled && has_vowel)
            || listed(TECHNICAL, word)
            || listed("id", letters)
    };
    value.first().is_some_and(u8::is_ascii_alphabetic)
        && value
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && words(value).all(is_word)
}

/// Random beyond doubt, with no name to vouch for it: not a resource's name, a path, a file or a short hash.
pub fn is_opaque(value: &[u8]) -> bool {
    let is_hex = value
        .iter()
        .all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_hex {
        return value.len() >= MIN_OPAQUE_HEX && value.iter().any(u8::is_ascii_alphabetic);
    }
    let parts = || value.split(|byte| !byte.is_ascii_alphanumeric());
    let is_name =
        |part: &[u8]| is_wordy(part) || is_identifier(part) || part.iter().all(u8::is_ascii_digit);
    let noise: usize = parts().filter(|part| !is_name(part)).map(<[u8]>::len).sum();
    let is_spelled = parts().nth(1).is_some() && !value.iter().any(u8::is_ascii_uppercase);
    is_literal(value)
        && is_random(value)
        && noise
            >= if is_spelled {
                MIN_OPAQUE_HEX
            } else {
                MIN_RANDOM
            }
}

/// After a provider's prefix, anything is a key but a name in one letter case or a row of x.
pub fn is_key(key: &[u8]) -> bool {
    let body = key.get(4..).unwrap_or_default();
    let mixed = body.iter().any(u8::is_ascii_lowercase) && body.iter().any(u8::is_ascii_uppercase);
    let digits = body.iter().filter(|byte| byte.is_ascii_digit()).count();
    !is_blanked(body) && (mixed || digits > 8 || is_random(body))
}

/// Could be the secret itself, rather than something that stands for it.
pub fn is_literal(value: &[u8]) -> bool {
    value
        .iter()
        .any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
        && !(listed(KEYWORDS, value)
            || is_reference(value)
            || is_placeholder(value)
            || is_path(value)
            || is_version(value)
            || is_regex(value))
}

/// A variable, a command's output or a template's slot.
pub fn is_reference(value: &[u8]) -> bool {
    let name = |name: &[u8]| {
        let end = name
            .iter()
            .position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
        let name = &name[..end.unwrap_or(name.len())];
        let one_case =
            !name.iter().any(u8::is_ascii_lowercase) || !name.iter().any(u8::is_ascii_uppercase);
        name.first().is_some_and(|byte| !byte.is_ascii_digit()) && (one_case || is_wordy(name))
    };
    match value.strip_prefix(b"\\").unwrap_or(value) {
        [b'$' | b'#' | b'%', b'{' | b'(', ..]
        | [b'{', b'{' | b'%', ..]
        | [b'`', ..]
        | [b'<', b'%', ..] => true,
        [b'$' | b'%', _] | [b'%', b's', b':' | b' ', ..] | [b'{', b'0'..=b'9', b'}'] => true,
        [b'$' | b'{' | b'<', rest @ ..] | [b'%', rest @ .., b'%'] => name(rest),
        value => ["op://", "env:", "env(", "file:", "arn:", "vault:"]
            .iter()
            .any(|scheme| value.starts_with(scheme.as_bytes())),
    }
}

fn is_placeholder(value: &[u8]) -> bool {
    let first = words(value).next().unwrap_or_default();
    let last = words(value).last().unwrap_or_default();
    // `API_TOKEN` is a variable's name, or the manual's word for its value.
    let shouted =
        !value.iter().any(u8::is_ascii_lowercase) && listed("token key secret password pass", last);
    value == MASK.as_bytes()
        || is_blanked(value)
        || is_wordy(value)
            && (shouted
                || listed("your redacted", first)
                || listed("here", last)
                || value.ends_with(b"..."))
}

/// Of a package such as `jsonwebtoken`.
fn is_version(value: &[u8]) -> bool {
    let mut numbers = value.split(|byte| b"^~>=.".contains(byte));
    value.contains(&b'.')
        && numbers.all(|part| part.len() <= 3 && part.iter().all(u8::is_ascii_digit))
}

/// What `grep` or `sed` looks for after a name.
fn is_regex(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"(").unwrap_or(value);
    [".*", ".+", "[^", "[a-z", "[A-Z", "[0-9", "\\S", "\\w"]
        .iter()
        .any(|start| value.starts_with(start.as_bytes()))
}

fn is_blanked(value: &[u8]) -> bool {
    let last = value
        .rsplit(|byte| b"-_".contains(byte))
        .next()
        .unwrap_or(value);
    let blank = |part: &[u8]| part.iter().all(|byte| b"xX*".contains(byte));
    last.len() >= 8 && blank(last) || blank(value)
}

/// Base64 can start with a slash too, but has no dots and does not read as words.
fn is_path(value: &[u8]) -> bool {
    let starts = |start: &str| value.starts_with(start.as_bytes());
    let named = |part: &[u8]| part.iter().all(|byte| !byte.is_ascii_uppercase()) || is_wordy(part);
    ["./", "../", "~/", "C:\\", "http://", "https://"]
        .into_iter()
        .any(starts)
        || starts("/")
            && value.split(|&byte| byte == b'/').all(named)
            && (value[1..].contains(&b'/') || is_wordy(value))
}
