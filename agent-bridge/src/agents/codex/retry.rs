//! Codex's wait before it asks the model again. A short one needs nobody, and a long one is a limit.

use crate::agents::limits::{self, SHORT_RETRY};
use crate::agents::string;
use crate::sys::files;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_tracker::event::Event;
use serde_json::Value;
use std::path::Path;
use std::time::Duration;

/// Codex says how long it will wait only in its log, which it writes in batches. So the log is read this often,
/// until this long after the wait began.
const READ_EVERY: Millis = SECOND / 2;
const READ_FOR: Millis = 30 * SECOND;
/// Twice the size at which SQLite starts its journal over.
const MAX_LOG_BYTES: u64 = 8 * 1024 * 1024;

#[derive(Default)]
pub struct Retries {
    current: Option<Retry>,
    /// The log keeps a turn's earlier waits, which differ in their nanoseconds.
    served: Vec<Duration>,
}

struct Retry {
    turn: String,
    words: String,
    /// When the first of these failures in a row came, and the latest.
    first: Millis,
    latest: Millis,
    next_look: Millis,
    is_told: bool,
}

impl Retries {
    /// `params` are those of an error after which Codex will try again.
    pub fn began(&mut self, params: &Value, now: Millis) {
        let parts = ["message", "additionalDetails"].map(|field| string(&params["error"], field));
        let earlier = self.current.take();
        self.current = Some(Retry {
            turn: string(params, "turnId").unwrap_or_default(),
            words: parts.into_iter().flatten().collect::<Vec<_>>().join(": "),
            first: earlier.as_ref().map_or(now, |earlier| earlier.first),
            latest: now,
            next_look: now + READ_EVERY,
            is_told: earlier.is_some_and(|earlier| earlier.is_told),
        });
    }

    /// The model has answered, or the turn is over.
    pub fn ended(&mut self) {
        self.current = None;
    }

    pub fn next_wake(&self) -> Option<Millis> {
        let retry = self.current.as_ref()?;
        let is_in_log = retry.next_look <= retry.latest + READ_FOR;
        let too_long = (!retry.is_told).then_some(retry.first + SHORT_RETRY);
        is_in_log
            .then_some(retry.next_look)
            .into_iter()
            .chain(too_long)
            .min()
    }

    pub fn tick(&mut self, now: Millis, log: impl FnOnce() -> String) -> Option<Event> {
        self.next_wake().filter(|&wake| wake <= now)?;
        let retry = self.current.as_mut()?;
        retry.next_look = now + READ_EVERY;
        let is_news = |delay: &Duration| {
            delay.as_millis() > SHORT_RETRY.into() && !self.served.contains(delay)
        };
        let delay = delays(&log(), &retry.turn).find(is_news);
        if delay.is_none() && (retry.is_told || now < retry.first + SHORT_RETRY) {
            return None;
        }
        self.served.extend(delay);
        retry.is_told = true;
        retry.next_look = Millis::MAX;
        let until =
            delay.and_then(|delay| retry.latest.checked_add(delay.as_millis().try_into().ok()?));
        Some(limits::limited(&retry.words, until, false, now))
    }
}

/// The newest pages of Codex's log database, in which a line's text stands as it is. Where it does not, a wait
/// is only found to be long once it has been.
pub fn log(codex_home: &Path) -> String {
    let mut text = String::new();
    for entry in codex_home.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("logs_") && name.ends_with(".sqlite-wal") {
            text.extend(files::tail(&entry.path(), MAX_LOG_BYTES));
        }
    }
    text
}

/// The waits of a turn that are given in seconds, from lines like `… turn_id=ID … delay=17999.9s …`.
fn delays(log: &str, turn: &str) -> impl Iterator<Item = Duration> {
    log.split("retrying response stream turn_id=")
        .skip(1)
        .filter_map(move |line| {
            let mut fields = line.strip_prefix(turn)?.split(' ').take(8);
            let seconds = fields
                .find_map(|field| field.strip_prefix("delay="))?
                .strip_suffix('s')?;
            Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_protocol::MINUTE;
    use serde_json::json;

    fn fails(retries: &mut Retries, now: Millis) {
        let error = json!({"message": "Reconnecting... 1/5", "additionalDetails": "429"});
        retries.began(&json!({"turnId": "ours", "error": error}), now);
    }

    /// When it tells of a limit before `end`, and until when.
    fn limits(
        retries: &mut Retries,
        end: Millis,
        turn: &str,
        delay: &str,
    ) -> Vec<(Millis, Option<Millis>)> {
        let line = format!(
            "\0retrying response stream turn_id={turn} request=Sampling retries=1 delay={delay} a=b"
        );
        let mut told = Vec::new();
        while let Some(now) = retries.next_wake().filter(|&wake| wake < end) {
            if let Some(Event::Limited { until, .. }) = retries.tick(now, || line.clone()) {
                told.push((now, until));
            }
        }
        told
    }

    #[test]
    fn a_long_wait_is_told_once_with_its_end_and_a_short_one_never() {
        let mut retries = Retries::default();
        for (turn, delay) in [("ours", "900.5ms"), ("ours", "60s"), ("theirs", "18000s")] {
            fails(&mut retries, 0);
            assert_eq!(limits(&mut retries, MINUTE, turn, delay), []);
        }
        fails(&mut retries, 0);
        assert_eq!(
            limits(&mut retries, 300 * MINUTE, "ours", "18000s"),
            [(READ_EVERY, Some(300 * MINUTE))]
        );
        retries.ended();
        fails(&mut retries, 301 * MINUTE);
        assert_eq!(limits(&mut retries, 302 * MINUTE, "ours", "18000s"), []);
    }

    #[test]
    fn short_waits_that_never_end_are_told_once() {
        let mut retries = Retries::default();
        let mut told = Vec::new();
        for minute in 0..20 {
            fails(&mut retries, minute * MINUTE);
            told.extend(limits(&mut retries, (minute + 1) * MINUTE, "ours", "60s"));
        }
        assert_eq!(told, [(SHORT_RETRY, None)]);
    }
}
