//! Fitting an agent's text into a line, and keeping it text in a terminal.

use crate::redact;

/// How much of a long text is redacted to make a short one: far more than is ever shown.
const HEAD_BYTES: usize = 8 * 1024;

/// The start of a text. It ends between words, so that no secret is cut into something unrecognisable.
pub fn head(text: &str) -> &str {
    if text.len() <= HEAD_BYTES {
        return text;
    }
    let cut = &text[..text.floor_char_boundary(HEAD_BYTES)];
    cut.rfind(char::is_whitespace)
        .map_or(cut, |end| &cut[..end])
}

/// Redacted, and then at most `max` characters.
pub fn excerpt(text: &str, max: usize) -> String {
    shorten(redact(head(text)).trim(), max)
}

/// As [`excerpt`], on one line.
pub fn line(text: &str, max: usize) -> String {
    shorten(
        &redact(head(text))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        max,
    )
}

pub fn shorten(text: &str, max: usize) -> String {
    if text.chars().nth(max).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(max.saturating_sub(1))
        .chain(['…'])
        .collect()
}

pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if is_unprintable(c) { '\u{fffd}' } else { c })
        .collect()
}

/// Whether a terminal would act on it, or it would reorder or hide what follows.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_before_the_line_is_cut_through_it() {
        let token = format!("ghp_{}", "a1B2".repeat(9));
        assert_eq!(
            line(&format!("echo\n  {token} | pbcopy"), 20),
            "echo [redacted] | p…"
        );
    }

    #[test]
    fn escapes_and_direction_marks_never_reach_a_terminal() {
        assert_eq!(printable("a\x1b]0;x\x07\u{9b}b\u{202e}é"), "a�]0;x��b�é");
    }
}
