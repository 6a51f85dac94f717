//! What waits to be sent on one connection. Adding never waits, so a slow member delays nobody: one that
//! falls too far behind is disconnected, and gets the whole state afresh when it returns.

use crate::fleet::{Frame, frame};
use crate::lock;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::wire::FromRelay;
use std::collections::VecDeque;
use std::sync::Mutex;
use tokio::sync::Notify;

/// Beyond the state that a connection starts with. Several thousand cards.
const MAX_BACKLOG_BYTES: usize = 16 * 1024 * 1024;
/// Taken at once: one write to a socket, or one answer to a poll.
const BATCH_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<Frame>,
    bytes: usize,
    /// What is left of the opening state, which does not count as backlog.
    opening: usize,
    closed: bool,
}

impl Queue {
    fn add(&mut self, frame: Frame) {
        self.bytes += frame.len();
        self.frames.push_back(frame);
    }

    fn only_bye(problem: Problem) -> Self {
        let mut queue = Self {
            closed: true,
            ..Self::default()
        };
        queue.add(frame(&FromRelay::Bye { problem }));
        queue
    }
}

impl Outbox {
    pub fn send(&self, message: &FromRelay) {
        self.push(frame(message));
    }

    pub fn push(&self, frame: Frame) {
        let mut queue = lock(&self.queue);
        if queue.closed {
            return;
        }
        queue.add(frame);
        if queue.bytes > queue.opening + MAX_BACKLOG_BYTES {
            *queue = Queue::only_bye(Problem::new(
                Code::Limit,
                "this connection fell too far behind; connect again",
            ));
        }
        self.changed.notify_waiters();
    }

    /// Adds the state that a connection starts with, however large.
    pub fn open_with(&self, frames: impl IntoIterator<Item = Frame>) {
        let mut queue = lock(&self.queue);
        for frame in frames {
            queue.add(frame);
        }
        queue.opening = queue.bytes;
        self.changed.notify_waiters();
    }

    /// Sends `bye`, and nothing after it.
    pub fn close(&self, problem: Problem) {
        self.send(&FromRelay::Bye { problem });
        lock(&self.queue).closed = true;
        self.changed.notify_waiters();
    }

    /// Sends `bye` in place of all that waits. A member that connects again and again would otherwise leave
    /// a copy of its opening state behind each time.
    pub fn cut_off(&self, problem: Problem) {
        *lock(&self.queue) = Queue::only_bye(problem);
        self.changed.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.queue).closed
    }

    /// The next few frames, or none once it is closed and empty.
    pub async fn next(&self) -> Option<Vec<Frame>> {
        loop {
            let changed = self.changed.notified();
            {
                let mut queue = lock(&self.queue);
                let mut batch = Vec::new();
                let mut bytes = 0;
                while let Some(frame) = queue
                    .frames
                    .pop_front_if(|next| bytes == 0 || bytes + next.len() <= BATCH_BYTES)
                {
                    bytes += frame.len();
                    batch.push(frame);
                }
                queue.bytes -= bytes;
                queue.opening = queue.opening.saturating_sub(bytes);
                if queue.frames.is_empty() {
                    queue.frames.shrink_to(4);
                }
                if !batch.is_empty() {
                    return Some(batch);
                } else if queue.closed {
                    return None;
                }
            }
            changed.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn megabyte() -> Frame {
        "x".repeat(1024 * 1024).into()
    }

    #[tokio::test]
    async fn a_member_that_never_reads_is_told_so_and_holds_no_memory() {
        let outbox = Outbox::default();
        std::iter::repeat_n(megabyte(), 20).for_each(|frame| outbox.push(frame));
        let last = outbox.next().await.unwrap();
        assert!(last.len() == 1 && last[0].contains("fell too far behind"));
        assert!(outbox.next().await.is_none());
    }

    #[tokio::test]
    async fn a_large_opening_state_is_no_backlog() {
        let outbox = Outbox::default();
        outbox.open_with(std::iter::repeat_n(megabyte(), 40));
        outbox.send(&FromRelay::Synced);
        for _ in 0..40 {
            assert_eq!(outbox.next().await.unwrap(), [megabyte()]);
        }
        assert_eq!(outbox.next().await.unwrap(), [frame(&FromRelay::Synced)]);
    }
}
