//! What waits to be written on the current connection, and who waits for the relay to have read it.

use super::liveness::{Check, Liveness};
use super::recent::RecentRecords;
use crate::uplink::net::{Error, Step};
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::wire::{MAX_RUNS_PER_HOST, ToRelay};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};
use tokio::sync::{Notify, oneshot};

/// A host's every run at once, each several times the size of a usual report.
const MAX_BACKLOG_BYTES: usize = MAX_RUNS_PER_HOST * 16 * 1024;
/// Written at once. As a long poll's body it is within nginx's default limit of 1 MiB.
const BATCH_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct Outbox {
    /// None between connections.
    open: Mutex<Option<Open>>,
    filled: Notify,
    recent: Mutex<RecentRecords>,
}

struct Open {
    up_since: Option<Instant>,
    queue: VecDeque<String>,
    bytes: usize,
    flushes: Vec<(u32, oneshot::Sender<()>)>,
    liveness: Liveness,
}

impl Open {
    /// Past the limit it only counts, and [`Outbox::check`] ends the connection.
    fn push(&mut self, json: String) {
        self.bytes += json.len();
        if self.bytes <= MAX_BACKLOG_BYTES {
            self.queue.push_back(json);
        }
    }
}

pub fn encode(message: &ToRelay) -> String {
    serde_json::to_string(message).expect("wire types have only string keys")
}

impl Outbox {
    pub fn open(&self) {
        let liveness = Liveness::new(Instant::now(), SystemTime::now());
        self.replace(Some(Open {
            up_since: None,
            queue: VecDeque::new(),
            bytes: 0,
            flushes: Vec::new(),
            liveness,
        }));
    }

    /// From now on the daemon's messages are taken.
    pub fn up(&self) {
        self.with(|open| open.up_since = Some(Instant::now()));
        for record in self.recent().to_send_again() {
            self.reply(&ToRelay::Record {
                record: record.clone(),
            });
        }
    }

    /// Drops all that waits, and tells since when the link had been up.
    pub fn close(&self) -> Option<Instant> {
        let up_since = self.replace(None)?.up_since?;
        self.recent().trim(Instant::now());
        Some(up_since)
    }

    /// One of the daemon's messages.
    pub fn send(&self, message: &ToRelay) {
        if let ToRelay::Record { record } = message
            && encode(message).len() <= MAX_FRAME_BYTES
        {
            self.recent().add(record, Instant::now());
        }
        self.with(|open| match open.up_since.map(|_| encode(message)) {
            // The relay would hang up on it, and again after every resend.
            Some(json) if json.len() > MAX_FRAME_BYTES => {
                tracing::error!(
                    "a message of {} bytes was not sent: the limit is {MAX_FRAME_BYTES}",
                    json.len()
                );
            }
            Some(json) => {
                open.liveness.sent(json.len());
                open.push(json);
            }
            None => {}
        });
        self.filled.notify_one();
    }

    /// One of the uplink's own.
    pub fn reply(&self, message: &ToRelay) {
        self.with(|open| open.push(encode(message)));
        self.filled.notify_one();
    }

    /// The receiver's other half is dropped at the pong, or with the connection.
    pub fn flush(&self) -> oneshot::Receiver<()> {
        let (waiter, read) = oneshot::channel();
        self.with(|open| {
            if open.up_since.is_some() {
                let n = open.liveness.next_ping();
                open.flushes.push((n, waiter));
                open.liveness.sent(1);
                open.push(encode(&ToRelay::Ping { n }));
            }
        });
        self.filled.notify_one();
        read
    }

    pub fn heard(&self) {
        self.with(|open| open.liveness.heard(Instant::now()));
    }

    pub fn pong(&self, n: u32) {
        self.with(|open| {
            open.liveness.pong(n);
            open.flushes.retain(|(awaited, _)| *awaited != n);
        });
    }

    /// Pings if that is due, and fails if the connection should be given up.
    pub fn check(&self) -> Result<(), Error> {
        let lost = |cause| {
            Error::new(
                Step::Http,
                format!("the relay {cause}; reconnecting (check the network if it lasts)"),
            )
        };
        match self.with(|open| {
            (
                open.bytes,
                open.liveness.check(Instant::now(), SystemTime::now()),
            )
        }) {
            Some((bytes, _)) if bytes > MAX_BACKLOG_BYTES => return Err(lost("reads too slowly")),
            Some((_, Check::Dead)) => return Err(lost("has stopped answering")),
            Some((_, Check::Ping(n))) => self.reply(&ToRelay::Ping { n }),
            Some((_, Check::Fine)) | None => {}
        }
        Ok(())
    }

    /// Waits for messages, and takes a batch of them.
    pub async fn take(&self) -> Vec<String> {
        loop {
            match self.with(take_batch) {
                Some(batch) if !batch.is_empty() => return batch,
                _ => self.filled.notified().await,
            }
        }
    }

    fn recent(&self) -> MutexGuard<'_, RecentRecords> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, act: impl FnOnce(&mut Open) -> T) -> Option<T> {
        self.open
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_mut()
            .map(act)
    }

    fn replace(&self, open: Option<Open>) -> Option<Open> {
        std::mem::replace(
            &mut self.open.lock().unwrap_or_else(PoisonError::into_inner),
            open,
        )
    }
}

fn take_batch(open: &mut Open) -> Vec<String> {
    // A message was lost to the limit: what follows it must not arrive as if nothing had been.
    if open.bytes > MAX_BACKLOG_BYTES {
        return Vec::new();
    }
    let mut batch = Vec::new();
    let mut bytes = 0;
    while let Some(json) = open
        .queue
        .pop_front_if(|json| bytes == 0 || bytes + json.len() <= BATCH_BYTES)
    {
        bytes += json.len();
        batch.push(json);
    }
    open.bytes -= bytes;
    batch
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::sync::oneshot::error::TryRecvError;

    fn up() -> Outbox {
        let outbox = Outbox::default();
        outbox.open();
        outbox.up();
        outbox
    }

    #[tokio::test]
    async fn a_flush_waits_for_its_own_pong_or_the_links_end() {
        let outbox = up();
        outbox.send(&ToRelay::Synced { runs: vec![] });
        let (mut first, mut second) = (outbox.flush(), outbox.flush());
        let sent = [
            r#"{"type":"synced","runs":[]}"#,
            r#"{"type":"ping","n":1}"#,
            r#"{"type":"ping","n":2}"#,
        ];
        assert_eq!(outbox.take().await, sent);
        outbox.pong(1);
        assert_eq!(
            (first.try_recv(), second.try_recv()),
            (Err(TryRecvError::Closed), Err(TryRecvError::Empty))
        );
        outbox.close();
        assert_eq!(second.try_recv(), Err(TryRecvError::Closed));
        assert_eq!(outbox.flush().try_recv(), Err(TryRecvError::Closed));
    }

    #[test]
    fn a_full_resend_fits_and_an_endless_backlog_resets_the_connection() {
        let outbox = up();
        let fill = || {
            (0..MAX_RUNS_PER_HOST)
                .for_each(|_| _ = outbox.with(|open| open.push(" ".repeat(10_000))))
        };
        fill();
        assert!(outbox.check().is_ok());
        fill();
        assert!(outbox.check().is_err());
        assert_eq!(outbox.with(take_batch), Some(vec![]));
    }
}
