//! The three files' contents. They are written strictly and read as scripts and editors leave them. Pure,
//! and all the text that comes out is redacted.

use crate::sys::files::decode;
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::update::State;
use beckon_redact::text;
use beckon_tracker::exit_note;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::fmt;
use std::path::PathBuf;

pub const STATUS: &str = "status.json";
pub const LOG: &str = "log.jsonl";
pub const DONE: &str = "done.json";
pub(super) const VERSION: u32 = 1;

const MAX_NOTE_CHARS: usize = 400;
const MAX_WORD_CHARS: usize = 40;
/// Shells report a death by signal as this plus the signal's number.
const SIGNAL_BASE: i32 = 128;

/// A file that cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Broken {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

impl Broken {
    pub(super) fn new(file: PathBuf, line: Option<usize>, cause: &str) -> Self {
        Self {
            file: file.to_string_lossy().into_owned(),
            line,
            cause: text::line(cause, MAX_NOTE_CHARS),
        }
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self
            .line
            .map(|line| format!(", line {line}"))
            .unwrap_or_default();
        write!(
            f,
            "{}{line}: {}; correct or delete it",
            self.file, self.cause
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusFile {
    pub state: State,
    pub updated: Millis,
    pub note: String,
    /// It has the bridge's mark.
    pub ours: bool,
}

impl StatusFile {
    pub(super) fn parse(bytes: &[u8], written: Millis) -> Result<Self, (usize, String)> {
        let object = Object::parse(bytes)?;
        let word = object.words("state", MAX_WORD_CHARS);
        let state = state_named(&word).ok_or_else(|| {
            let found = if word.is_empty() {
                "there is no \"state\"".into()
            } else {
                format!("{word:?} is no state")
            };
            (
                object.line_of("state"),
                format!("{found} (working, blocked, idle, stalled or done)"),
            )
        })?;
        let updated = object.time("updated_at").unwrap_or(written);
        Ok(Self {
            state,
            updated,
            note: object.words("note", MAX_NOTE_CHARS),
            ours: object.is_ours(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Done {
    pub exit: Exit,
    pub finished: Millis,
}

impl Done {
    pub(super) fn fields(id: &str, exit: Exit, now: Millis) -> Value {
        let mut fields =
            json!({"run_id": id, "exit_code": Self::code(exit), "finished_at": timestamp(now)});
        match exit {
            Exit::Signal { signal } => fields["signal"] = signal.into(),
            Exit::Gone => fields["gone"] = true.into(),
            Exit::Code { .. } | Exit::Closed => {}
        }
        fields
    }

    /// As a shell would report it.
    pub fn code(exit: Exit) -> Option<i32> {
        match exit {
            Exit::Code { code } => Some(code),
            Exit::Signal { signal } => Some(signal.saturating_add(SIGNAL_BASE)),
            Exit::Closed | Exit::Gone => None,
        }
    }

    pub(super) fn parse(bytes: &[u8], written: Millis) -> Result<Self, (usize, String)> {
        let object = Object::parse(bytes)?;
        let number = |key| {
            let word = object.words(key, MAX_WORD_CHARS);
            let number = (!word.is_empty())
                .then(|| word.trim_end_matches(".0").parse::<i32>())
                .transpose();
            number.map_err(|_| {
                (
                    object.line_of(key),
                    format!("\"{key}\" is {word:?}, not a whole number"),
                )
            })
        };
        let exit = match (number("signal")?, number("exit_code")?) {
            (Some(signal), _) => Exit::Signal { signal },
            (None, Some(code)) => Exit::Code { code },
            (None, None) if object.get("gone") == true => Exit::Gone,
            (None, None) => Exit::Closed,
        };
        Ok(Self {
            exit,
            finished: object.time("finished_at").unwrap_or(written),
        })
    }
}

/// What `status.json` and `done.json` say between them.
#[derive(Debug, PartialEq)]
pub struct Reading {
    pub status: Option<StatusFile>,
    /// Present where the status is done.
    pub exit: Option<Exit>,
    pub broken: Vec<Broken>,
}

impl Reading {
    pub(super) fn of(
        status: Result<Option<StatusFile>, Broken>,
        done: Result<Option<Done>, Broken>,
    ) -> Self {
        let broken = status
            .as_ref()
            .err()
            .into_iter()
            .chain(done.as_ref().err())
            .cloned()
            .collect();
        let status = status.ok().flatten();
        let done = done.ok().flatten();
        // A script that uses an id again leaves the last run's `done.json` there, so the newer file wins.
        match (status, done) {
            (Some(status), done) if status.state == State::Done => {
                let noted = status
                    .note
                    .strip_prefix("exit code ")
                    .and_then(|code| code.parse().ok());
                let exit = done
                    .filter(|done| done.finished >= status.updated)
                    .map(|done| done.exit);
                let exit = exit
                    .or(noted.map(|code| Exit::Code { code }))
                    .unwrap_or(Exit::Closed);
                Self {
                    status: Some(status),
                    exit: Some(exit),
                    broken,
                }
            }
            (status, Some(Done { exit, finished }))
                if status.as_ref().is_none_or(|old| old.updated < finished) =>
            {
                let status = StatusFile {
                    state: State::Done,
                    updated: finished,
                    note: exit_note(exit),
                    ours: false,
                };
                Self {
                    status: Some(status),
                    exit: Some(exit),
                    broken,
                }
            }
            (status, _) => Self {
                status,
                exit: None,
                broken,
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogLine {
    pub at: Option<Millis>,
    /// The state that its event names, if it names one.
    pub state: Option<State>,
    /// Its event and note.
    pub text: String,
}

impl LogLine {
    /// `None` for a blank line, and for one that the bridge wrote.
    pub(super) fn parse(bytes: &[u8]) -> Result<Option<Self>, String> {
        if bytes.trim_ascii().is_empty() {
            return Ok(None);
        }
        let object = Object::parse(bytes).map_err(|(_, cause)| cause)?;
        Ok((!object.is_ours()).then(|| {
            let parts = [
                object.words("event", MAX_WORD_CHARS),
                object.words("note", MAX_NOTE_CHARS),
            ];
            let state = state_named(&parts[0]);
            let text = parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(": ");
            Self {
                at: object.time("ts"),
                state,
                text,
            }
        }))
    }
}

pub fn timestamp(at: Millis) -> String {
    Timestamp::from_second((at / 1000) as i64)
        .unwrap_or(Timestamp::MAX)
        .strftime("%Y-%m-%dT%H:%M:%SZ")
        .to_string()
}

fn state_named(word: &str) -> Option<State> {
    State::ALL
        .into_iter()
        .find(|state| state.as_str().eq_ignore_ascii_case(word))
}

struct Object {
    text: String,
    fields: Map<String, Value>,
}

impl Object {
    fn parse(bytes: &[u8]) -> Result<Self, (usize, String)> {
        let text = decode(bytes).into_owned();
        let value = serde_json::from_str(&text).or_else(|error: serde_json::Error| {
            let lenient = jsonc_parser::parse_to_serde_value(&text, &Default::default());
            lenient.ok().filter(Value::is_object).ok_or(error)
        });
        match value {
            Ok(Value::Object(fields)) => Ok(Self { text, fields }),
            Ok(_) => Err((1, "it is not a JSON object".to_owned())),
            Err(_) if text.trim().is_empty() => Err((1, "it is empty".to_owned())),
            Err(error) => {
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                Err((
                    error.line().min(text.lines().count()),
                    format!("it is not JSON ({cause})"),
                ))
            }
        }
    }

    fn get(&self, key: &str) -> &Value {
        let found = self
            .fields
            .iter()
            .find(|(name, _)| name.trim().eq_ignore_ascii_case(key));
        found.map_or(&Value::Null, |(_, value)| value)
    }

    fn is_ours(&self) -> bool {
        self.fields.contains_key("beckon")
    }

    fn line_of(&self, key: &str) -> usize {
        let quoted = format!("\"{key}\"");
        self.text
            .lines()
            .position(|line| line.to_ascii_lowercase().contains(&quoted))
            .map_or(1, |index| index + 1)
    }

    fn words(&self, key: &str, max: usize) -> String {
        match self.get(key) {
            Value::Null => String::new(),
            Value::String(words) => text::line(&beckon_redact::without_escapes(words), max),
            other => text::line(&other.to_string(), max),
        }
    }

    /// A time with no zone is ambiguous, and the file's own time is then the better one.
    fn time(&self, key: &str) -> Option<Millis> {
        self.get(key)
            .as_str()?
            .trim()
            .parse::<Timestamp>()
            .ok()?
            .as_millisecond()
            .try_into()
            .ok()
    }
}
