//! A report as it crosses the socket: with a word on who sends it, and cut down if it would not fit.

use super::{MAX_LINE_BYTES, encode};
use crate::sys::process;
use beckon_redact::text;
use beckon_tracker::event::Report;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io;

/// The lists of a report that is too large are cut to each of these lengths in turn, until it fits.
const LIST_LENGTHS: [usize; 3] = [1000, 100, 10];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Hook,
    Wrapper,
    /// It is sent a `Receipt` before its answer.
    Asker,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sender {
    pub role: Role,
    /// The PID namespace in which its process ids mean something.
    pub namespace: Option<u64>,
}

/// The form of [`super::Request::Report`].
#[derive(Serialize, Deserialize)]
struct Line<T> {
    report: T,
}

#[derive(Serialize)]
struct Outgoing<'a> {
    #[serde(flatten)]
    report: &'a Report,
    sender: Sender,
}

impl Sender {
    /// Who sent the report on this line.
    pub fn of(line: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Incoming {
            sender: Sender,
        }
        serde_json::from_slice::<Line<Incoming>>(line)
            .map(|line| line.report.sender)
            .unwrap_or_default()
    }
}

pub(super) fn line(report: &Report, role: Role) -> io::Result<Vec<u8>> {
    let message = Line {
        report: Outgoing {
            report,
            sender: Sender {
                role,
                namespace: process::namespace(),
            },
        },
    };
    let whole = encode(&message)?;
    if whole.len() <= MAX_LINE_BYTES {
        return Ok(whole);
    }
    let mut value = serde_json::to_value(&message)?;
    for most in LIST_LENGTHS {
        shrink(&mut value, most);
        let line = encode(&value)?;
        if line.len() <= MAX_LINE_BYTES {
            return Ok(line);
        }
    }
    Err(io::Error::other(
        "the report is too large, even when cut short",
    ))
}

/// A list keeps its last item, which among events is the one that decides the state. What a person is asked to
/// approve is never cut: it has a limit of its own.
fn shrink(value: &mut Value, most: usize) {
    match value {
        Value::String(string) => string.truncate(text::head(string).len()),
        Value::Array(items) => {
            if items.len() > most {
                items.drain(most - 1..items.len() - 1);
            }
            for item in items {
                shrink(item, most);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                if name != "ask" {
                    shrink(field, most);
                }
            }
        }
        _ => {}
    }
}
