//! Fitting an agent's text into a line, and keeping it text in a terminal.

use crate::redact;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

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

/// The end of a text, as [`head`] is its start.
pub fn ending(text: &str) -> &str {
    if text.len() <= HEAD_BYTES {
        return text;
    }
    let cut = &text[text.ceil_char_boundary(text.len() - HEAD_BYTES)..];
    cut.split_once(char::is_whitespace)
        .map_or(cut, |(_, rest)| rest)
}

/// Redacted, and then at most its last `max` characters, from the start of a paragraph where one fits.
pub fn closing(text: &str, max: usize) -> String {
    let redacted = redact(ending(text));
    let text = redacted.trim();
    let fits = |start: &usize| text[*start..].chars().nth(max).is_none();
    match blocks(text).into_iter().map(|(start, _)| start).find(fits) {
        Some(0) => text.to_owned(),
        Some(start) => format!("…\n\n{}", &text[start..]),
        None => last_chars(text, max),
    }
}

/// The last paragraph of some Markdown and whatever follows it, redacted, as one line of plain text. Of a long
/// paragraph it is the end, where the question is.
pub fn last_paragraph(markdown: &str, max: usize) -> String {
    let text = redact(ending(markdown));
    let blocks = blocks(&text);
    let last = blocks.iter().rposition(|(_, is_paragraph)| *is_paragraph);
    let plain = plain_text(&text[last.map_or(0, |index| blocks[index].0)..]);
    if last.is_some_and(|index| index + 1 == blocks.len()) {
        last_chars(&plain, max)
    } else {
        shorten(&plain, max)
    }
}

/// Where each outermost block starts, and whether it is a paragraph.
fn blocks(markdown: &str) -> Vec<(usize, bool)> {
    let mut blocks = Vec::new();
    let mut depth = 0;
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                if depth == 0 {
                    blocks.push((range.start, tag == Tag::Paragraph));
                }
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    blocks
}

fn plain_text(markdown: &str) -> String {
    let mut plain = String::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                plain += &text
            }
            Event::Start(Tag::Item) => plain += " • ",
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link) | Event::Start(_) => {}
            _ => plain += " ",
        }
    }
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn last_chars(text: &str, max: usize) -> String {
    let count = text.chars().count();
    if count <= max {
        return text.to_owned();
    }
    let end: String = text.chars().skip(count - max + 1).collect();
    let from_a_word = end.split_once(' ').map_or(&*end, |(_, rest)| rest);
    format!("…{from_a_word}")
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

    #[test]
    fn a_long_message_keeps_its_closing_question() {
        let message = format!(
            "{}\n\nShall I **push** to `main`?",
            "I did a step. ".repeat(2000)
        );
        assert_eq!(closing(&message, 100), "…\n\nShall I **push** to `main`?");
        assert_eq!(last_paragraph(&message, 100), "Shall I push to main?");
        let one_paragraph = format!("{}Go on?", "I did a step. ".repeat(20));
        assert_eq!(last_paragraph(&one_paragraph, 22), "…I did a step. Go on?");
    }

    #[test]
    fn the_last_paragraph_comes_with_the_options_that_follow_it() {
        let message = "# Done\n\nAll pass.\n\nWhich [one](https://example.com)?\n\n1. Keep it\n2. Drop *it*\n";
        assert_eq!(
            last_paragraph(message, 100),
            "Which one? • Keep it • Drop it"
        );
        assert_eq!(closing(message, 100), message.trim());
    }
}
