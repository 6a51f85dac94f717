//! The latest of the command's output, kept by the pumps for the reporter. Of a flood, only its size and its end.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// More than any screen's redraws between two of the reporter's looks. Beyond it is a flood.
pub const MAX_UNREAD_BYTES: usize = 256 * 1024;
/// What is kept of a flood: enough for its last lines.
pub const TAIL_BYTES: usize = 4096;

/// What has passed since the reporter last looked.
#[derive(Default)]
pub struct Unread {
    /// Bytes before `bytes` that were not kept.
    pub skipped: u64,
    pub bytes: Vec<u8>,
    pub key_pressed: bool,
}

#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Unread>>);

impl Seen {
    pub fn lock(&self) -> MutexGuard<'_, Unread> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
