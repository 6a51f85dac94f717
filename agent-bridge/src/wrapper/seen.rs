//! The latest of the command's output, kept by the pumps for the reporter. Of a flood, only its size and its end.

use beckon_redact::{redact_terminal, without_escapes};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// More than any screen's redraws between two of the reporter's looks. Beyond it is a flood.
pub const MAX_UNREAD_BYTES: usize = 256 * 1024;
/// What is kept of a flood: enough for its last lines.
pub const TAIL_BYTES: usize = 4096;
const LAST_ERROR_LINES: usize = 8;
/// What was written longer before the end is no last word.
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(3);

/// What has passed since the reporter last looked.
#[derive(Default)]
pub struct Unread {
    /// Bytes before `bytes` that were not kept.
    pub skipped: u64,
    pub bytes: Vec<u8>,
    pub key_pressed: bool,
}

#[derive(Clone, Default)]
pub struct Seen {
    unread: Arc<Mutex<Unread>>,
    /// The end of stderr, where that has a pipe of its own, and when it was written.
    errors: Arc<Mutex<(Vec<u8>, Option<Instant>)>>,
}

impl Seen {
    pub fn lock(&self) -> MutexGuard<'_, Unread> {
        crate::lock(&self.unread)
    }

    pub fn add_errors(&self, bytes: &[u8]) {
        let (kept, at) = &mut *crate::lock(&self.errors);
        kept.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        kept.drain(..kept.len().saturating_sub(TAIL_BYTES));
        *at = Some(Instant::now());
    }

    /// Two pipes keep no order between them, so stdout may have been read after a dying command's last words.
    pub fn with_last_errors(&self, tail: String) -> String {
        let (kept, at) = &*crate::lock(&self.errors);
        let errors = without_escapes(&String::from_utf8_lossy(kept));
        let lines: Vec<_> = errors.trim_end().lines().collect();
        let is_in_sight = |last: &&str| {
            tail.lines()
                .rev()
                .take(LAST_ERROR_LINES)
                .any(|line| line.contains(last.trim()))
        };
        if at.is_none_or(|at| at.elapsed() > LAST_WORDS_WITHIN)
            || lines.last().is_none_or(is_in_sight)
        {
            return tail;
        }
        // It is redacted whole, since a few lines of a key look like nothing.
        let errors = redact_terminal(errors.trim_end());
        let lines: Vec<_> = errors.lines().collect();
        format!(
            "{}\n{}",
            tail.trim_end(),
            lines[lines.len().saturating_sub(LAST_ERROR_LINES)..].join("\n")
        )
    }

    /// `skipped` bytes came before these, and were not read.
    pub fn add(&self, skipped: usize, bytes: &[u8]) {
        let mut unread = self.lock();
        let is_flood = skipped > 0
            || unread.skipped > 0
            || unread.bytes.len() + bytes.len() > MAX_UNREAD_BYTES;
        let kept = if is_flood {
            &bytes[bytes.len().saturating_sub(TAIL_BYTES)..]
        } else {
            bytes
        };
        if skipped > 0
            || kept.len() < bytes.len()
            || unread.bytes.len() + kept.len() > MAX_UNREAD_BYTES
        {
            unread.skipped += (unread.bytes.len() + skipped + bytes.len() - kept.len()) as u64;
            unread.bytes.clear();
        }
        unread.bytes.extend_from_slice(kept);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_stdout_has_buried_ends_the_tail_and_one_in_sight_is_not_repeated() {
        let seen = Seen::default();
        seen.add_errors(b"\x1b[31mdisk is full\x1b[0m\n");
        let buried = format!("disk is full\n{}", "line\n".repeat(20));
        assert!(
            seen.with_last_errors(buried)
                .ends_with("line\ndisk is full")
        );
        assert_eq!(
            seen.with_last_errors("disk is full\n".into()),
            "disk is full\n"
        );
    }
}
