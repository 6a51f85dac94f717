//! What a row of the pattern tables is, and how the rows are run.
//!
//! A row is compiled only once a text holds one of its needles, which keeps the daemon small and
//! a hook quick: most rows are never compiled.

mod contexts;
mod providers;

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

use super::Span;

/// Holds the states of any one row; the default of 2 MiB a row would break the daemon's budget.
const DFA_CACHE_BYTES: usize = 48 << 10;

/// What regexes may use by name.
const PARTS: [(&str, &str); 6] = [
    // The start of a word, which may follow an escaped newline or a percent escape.
    ("<START>", r"(?:\b|_|\\[nrt]|%[0-9A-Fa-f]{2})"),
    // The start of a command or a header, also on a later line of a JSON string.
    ("<EDGE>", r"(?:\b|\\[nrt])"),
    // More arguments of the same command, and the space before the next one.
    (
        "<ARGS>",
        r#"\b(?:[^\n|;&]|\\\r?\n|[ =]'[^'\n]*'|[ =]"[^"\n]*")*?[ \t]"#,
    ),
    // One shell word, captured without its quotes.
    (
        "<WORD>",
        r#"(?:'([^'\n]+)'|\\?"([^"\n]*[^"\n\\])\\?"|([^\s'"`;|&<>\\-][^\s'"`;|&\\]*))"#,
    ),
    // What makes a command read a secret from its input.
    (
        "<TAKER>",
        r"(?:--password-stdin|passwd --stdin|--with-token| secret (?:set|put|create)\b| env add\b)",
    ),
    // What parts two lines of a key: in a file, in a string or in a diff.
    ("<BREAK>", r#"(?:[\s"',>]|\n[+-]|\\+[rn])"#),
];

pub struct Pattern {
    pub name: &'static str,
    /// Every match holds one of these. They are lower case where the regex starts with `(?i)`.
    pub needles: &'static [&'static str],
    /// ASCII only. Whichever group takes part in a match is the secret.
    pub regex: &'static str,
    /// The last word on a match, for what a regex says badly.
    pub confirm: fn(&[u8]) -> bool,
    /// The secret stands between « and »; `{a20}` is 20 random characters, made by the tests.
    #[cfg_attr(not(test), expect(dead_code))]
    pub example: &'static str,
    #[cfg_attr(not(test), expect(dead_code))]
    pub near_miss: &'static str,
}

const ROWS: usize = providers::PATTERNS.len() + contexts::PATTERNS.len();
static COMPILED: [OnceLock<Regex>; ROWS] = [const { OnceLock::new() }; ROWS];

pub fn all() -> impl Iterator<Item = &'static Pattern> {
    providers::PATTERNS.iter().chain(contexts::PATTERNS)
}

pub fn find(text: &[u8], spans: &mut Vec<Span>) {
    let exact = String::from_utf8_lossy(text);
    let lower = exact.to_ascii_lowercase();
    for (pattern, compiled) in all().zip(&COMPILED) {
        let haystack = if pattern.regex.starts_with("(?i)") {
            &*lower
        } else {
            &*exact
        };
        if !pattern
            .needles
            .iter()
            .any(|needle| haystack.contains(needle))
        {
            continue;
        }
        for groups in compiled
            .get_or_init(|| pattern.compile())
            .captures_iter(text)
        {
            let secret = groups.iter().skip(1).flatten().next();
            spans.extend(
                secret
                    .filter(|secret| (pattern.confirm)(secret.as_bytes()))
                    .map(|secret| secret.range()),
            );
        }
    }
}

impl Pattern {
    fn compile(&self) -> Regex {
        let regex = PARTS
            .iter()
            .fold(self.regex.to_owned(), |regex, (name, part)| {
                regex.replace(name, part)
            });
        RegexBuilder::new(&regex)
            .unicode(false)
            .dfa_size_limit(DFA_CACHE_BYTES)
            .build()
            .unwrap_or_else(|error| panic!("the built-in pattern {} is wrong: {error}", self.name))
    }
}
