//! Edits JSON text in place, by the ranges that the parser reports. It knows nothing of hooks.
//!
//! [`Container::remove`] is the exact inverse of [`Container::append`], and neither touches a byte
//! outside the item and its comma. That is why the parser's own editing tree is not used: it lays
//! a container out afresh when it grows.

use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

/// Why a file cannot be edited.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

impl Fault {
    pub fn at(text: &str, node: &impl Ranged, cause: String) -> Self {
        Self {
            line: text[..node.start()].matches('\n').count() + 1,
            cause,
        }
    }
}

/// JSON, with comments and trailing commas. `None` if there is no value at all.
pub fn parse(text: &str) -> Result<Option<ast::Value<'_>>, Fault> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    parse_to_ast(text, &CollectOptions::default(), &options)
        .map(|parsed| parsed.value)
        .map_err(|error| Fault {
            line: error.line_display(),
            cause: format!(
                "not valid JSON at column {} ({})",
                error.column_display(),
                error.kind()
            ),
        })
}

/// How the file is laid out, so that new text looks like the old.
pub struct Style {
    pub newline: &'static str,
    indent: String,
}

impl Style {
    pub fn of(text: &str) -> Self {
        let first_key = text
            .lines()
            .find(|line| line.starts_with([' ', '\t']) && line.trim_start().starts_with('"'));
        Self {
            newline: if text.contains("\r\n") { "\r\n" } else { "\n" },
            indent: first_key.map_or("  ", indentation).to_owned(),
        }
    }

    /// `value` over several lines, all but the first set in by `margin`.
    fn render(&self, value: &Value, margin: &str) -> String {
        let mut serializer = Serializer::with_formatter(
            Vec::new(),
            PrettyFormatter::with_indent(self.indent.as_bytes()),
        );
        value
            .serialize(&mut serializer)
            .expect("a JSON value can be written to memory");
        String::from_utf8_lossy(&serializer.into_inner())
            .replace('\n', &format!("{}{margin}", self.newline))
    }

    pub fn replace(&self, text: &str, old: &impl Ranged, new: &Value) -> String {
        let old = range(old);
        let spread = text[old.clone()].contains('\n');
        let new = if spread {
            self.render(new, margin(text, old.start))
        } else {
            new.to_string()
        };
        [&text[..old.start], &new, &text[old.end..]].concat()
    }
}

/// An object or an array, and where each of its items is.
pub struct Container {
    open: usize,
    close: usize,
    items: Vec<Range<usize>>,
}

impl Container {
    pub fn object(object: &ast::Object) -> Self {
        Self {
            open: object.start(),
            close: object.end() - 1,
            items: object.properties.iter().map(range).collect(),
        }
    }

    pub fn array(array: &ast::Array) -> Self {
        Self {
            open: array.start(),
            close: array.end() - 1,
            items: array.elements.iter().map(range).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.items.len()
    }

    /// Just inside the opening bracket.
    pub fn inside(&self) -> usize {
        self.open + 1
    }

    pub fn append(&self, text: &str, style: &Style, key: Option<&str>, value: &Value) -> String {
        let newline = style.newline;
        let line = |margin: &str| {
            let key = key
                .map(|key| format!("{}: ", Value::from(key)))
                .unwrap_or_default();
            format!("{newline}{margin}{key}{}", style.render(value, margin))
        };
        let Some(last) = self.items.last() else {
            let outer = margin(text, self.open);
            let item = line(&format!("{outer}{}", style.indent));
            return [
                &text[..self.inside()],
                &item,
                newline,
                outer,
                &text[self.inside()..],
            ]
            .concat();
        };
        // Comments after the last item stay with it.
        let gap = &text[last.end..self.close];
        let filled = gap.trim_end().len();
        let line_end = gap[filled..].find(['\r', '\n']);
        let tail = &gap[..filled + line_end.unwrap_or(0)];
        let item = if line_end.is_some() {
            line(margin(text, last.start))
        } else {
            format!(
                "{}{value}",
                key.map(|key| format!("{}:", Value::from(key)))
                    .unwrap_or_default()
            )
        };
        let (before, after) = if comma(text, last.end).is_some() {
            ("", ",")
        } else {
            (",", "")
        };
        [
            &text[..last.end],
            before,
            tail,
            &item,
            after,
            &text[last.end + tail.len()..],
        ]
        .concat()
    }

    pub fn remove(&self, text: &str, index: usize) -> String {
        let item = &self.items[index];
        let previous = index.checked_sub(1).map(|index| self.items[index].end);
        let mut before = text[..item.start].trim_end_matches([' ', '\t']).to_owned();
        let mut after = text[item.end..].to_owned();
        let commented = text[previous.unwrap_or(self.open)..item.start].contains("//");
        if let Some(at) = comma(text, item.end) {
            after.remove(at - item.end);
        } else if let Some(at) = previous.and_then(|end| comma(text, end)) {
            before.remove(at);
        }
        // A line comment must keep its line end, or it would swallow what follows.
        if commented && strip_newline(&after).is_none() {
            return before + &after;
        }
        let before = before
            .strip_suffix("\r\n")
            .or(before.strip_suffix('\n'))
            .unwrap_or(&before);
        let closing =
            strip_newline(&after).and_then(|line| line.strip_prefix(margin(text, self.open)));
        [
            before,
            closing
                .filter(|_| self.count() == 1 && !commented)
                .unwrap_or(&after),
        ]
        .concat()
    }
}

pub fn strip_newline(text: &str) -> Option<&str> {
    text.strip_prefix("\r\n").or(text.strip_prefix('\n'))
}

/// Where the comma is that follows the item ending at `end`.
fn comma(text: &str, end: usize) -> Option<usize> {
    let mut rest = text[end..].trim_start();
    while let Some(close) = [("//", "\n"), ("/*", "*/")]
        .iter()
        .find(|marks| rest.starts_with(marks.0))
        .map(|marks| marks.1)
    {
        rest = rest[2..].split_once(close)?.1.trim_start();
    }
    rest.starts_with(',').then_some(text.len() - rest.len())
}

/// The indentation of the line that `at` is on.
fn margin(text: &str, at: usize) -> &str {
    indentation(text[..at].rsplit('\n').next().unwrap_or_default())
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn range(node: &impl Ranged) -> Range<usize> {
    node.start()..node.end()
}
