//! Reading a tool's input into a card, in the ways that agents have in common.

use super::{short, string};
use beckon_protocol::request::{Offer, Question};
use serde_json::{Map, Value};

/// The fields of an input that are yet to be shown.
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn of(input: &Value) -> Self {
        Self(input.as_object().cloned().unwrap_or_default())
    }

    pub fn take<T>(&mut self, name: &str, read: impl Fn(&Value) -> Option<T>) -> Option<T> {
        let value = read(self.0.get(name)?)?;
        self.0.shift_remove(name);
        Some(value)
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.take(name, |value| value.as_str().map(str::to_owned))
    }

    /// Drops the fields that go without saying.
    pub fn skip(&mut self, is_plain: impl Fn(&str, &Value) -> bool) {
        self.0.retain(|name, value| !is_plain(name, value));
    }

    pub fn rest(self) -> Option<String> {
        (!self.0.is_empty()).then(|| format!("{:#}", Value::Object(self.0)))
    }
}

/// The first of these fields that an input has, which is its command or path.
pub fn detail(input: &Value, fields: &[&str]) -> Option<String> {
    fields.iter().find_map(|field| short(input, field))
}

/// An input's `questions`, if all can be read. `finish` gets each as given, and as a single choice or free text.
pub fn questions_in(
    input: &Value,
    finish: fn(&Value, Question) -> Option<Question>,
) -> Option<Vec<Question>> {
    let offer = |option: &Value| {
        let described = [string(option, "description"), string(option, "preview")]
            .into_iter()
            .flatten();
        Some(Offer {
            label: string(option, "label")?,
            description: described.reduce(|text, more| text + "\n\n" + &more),
        })
    };
    let question = |given: &Value| {
        let options = given["options"]
            .as_array()
            .into_iter()
            .flatten()
            .map(offer)
            .collect::<Option<_>>()?;
        let text = string(given, "question")?;
        let header = string(given, "header");
        finish(
            given,
            Question {
                text,
                header,
                options,
                multiple: false,
                free_text: true,
            },
        )
    };
    input["questions"]
        .as_array()
        .filter(|questions| !questions.is_empty())?
        .iter()
        .map(question)
        .collect()
}

/// The paths that an `apply_patch` text adds, changes, deletes or moves to.
pub fn patched_files(patch: &str) -> impl Iterator<Item = &str> {
    let headings = [
        "*** Add File:",
        "*** Update File:",
        "*** Delete File:",
        "*** Move to:",
    ];
    patch
        .lines()
        .filter_map(move |line| {
            headings
                .iter()
                .find_map(|heading| line.trim().strip_prefix(heading))
        })
        .map(str::trim)
}
