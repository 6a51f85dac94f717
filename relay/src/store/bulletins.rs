//! Texts of any length from one relay to all on the same PostgreSQL, by LISTEN and NOTIFY. They touch no
//! table, and arrive whole and in the order of their commits.

use super::database::{Pool, Transaction};
use super::{Result, Store};
use anyhow::ensure;
use serde_json::{Value, json};
use sqlx::postgres::{PgListener, PgPoolOptions};
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const CHANNEL: &str = "beckon_v1";
/// A payload is under 8000 bytes, its `INDEX/COUNT ` included.
const CHUNK_BYTES: usize = 7900;
const CHUNKS_PER_STATEMENT: usize = 32;
/// A notification that is committed arrives at once, or never.
const ECHO_WITHIN: Duration = Duration::from_secs(3);
/// A relay commits every two seconds, so one that does not for this long is dead.
const SIGN_OF_LIFE_WITHIN: Duration = Duration::from_secs(6);

/// The index also keeps equal chunks apart, which PostgreSQL would merge.
pub(super) async fn post(change: &mut Transaction, mut text: &str) -> Result<()> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
        chunks.push(chunk);
        text = rest;
    }
    let count = chunks.len();
    let numbered: Vec<Value> = (1..)
        .zip(chunks)
        .map(|(index, chunk)| json!(format!("{index}/{count} {chunk}")))
        .collect();
    for chunks in numbered.chunks(CHUNKS_PER_STATEMENT) {
        let calls: Vec<_> = (1..=chunks.len())
            .map(|n| format!("pg_notify('{CHANNEL}', ${n})::text"))
            .collect();
        change
            .execute(&format!("SELECT {}", calls.join(", ")), chunks)
            .await?;
    }
    Ok(())
}

pub struct Bulletins {
    listener: PgListener,
    partial: String,
}

impl Store {
    /// For a relay that starts: its way to hear the others. None where it must be the only one, which is on SQLite
    /// and behind a pooler that hands on no notifications.
    pub async fn join_other_relays(&self) -> anyhow::Result<Option<Bulletins>> {
        let Some(mut bulletins) = self.listen().await? else {
            return Ok(None);
        };
        let hears = self.hears_itself(&mut bulletins).await?;
        if !hears {
            tracing::info!(
                "notifications do not reach this relay, as behind transaction pooling; it must be the only one"
            );
            self.own.must_be_alone.store(true, Ordering::SeqCst);
        }
        // First, so that of two that start together at least one sees the other.
        self.ping().await?;
        if self.has_living_writers(hears).await? {
            self.stop_counting().await?;
            anyhow::bail!(
                "another relay is using this database, and relays cannot hear each other through transaction pooling; \
                 stop it, or connect both directly or by session pooling"
            );
        }
        Ok(hears.then_some(bulletins))
    }

    /// None on SQLite, which has one relay.
    pub async fn listen(&self) -> Result<Option<Bulletins>> {
        let Pool::Postgres(pool) = &self.writer else {
            return Ok(None);
        };
        let alone = PgPoolOptions::new()
            .max_connections(1)
            .max_lifetime(None)
            .idle_timeout(None);
        let alone = alone
            .connect_with(pool.connect_options().as_ref().clone())
            .await?;
        let mut listener = PgListener::connect_with(&alone).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(Some(Bulletins {
            listener,
            partial: String::new(),
        }))
    }

    pub async fn require_no_running_relay(&self) -> anyhow::Result<()> {
        if self.is_shared() {
            // Each relay that can hear keeps a connection that only listens. A pooler's may outlast its relay.
            let select = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND query LIKE $1";
            let listeners = self
                .readers
                .fetch(select, &[json!(format!("LISTEN %{CHANNEL}%"))])
                .await?;
            let is_running = self.has_living_writers(listeners.is_empty()).await?;
            ensure!(
                !is_running,
                "a relay is using this database; stop every one, and restore again"
            );
        }
        Ok(())
    }

    pub(super) fn may_have_company(&self) -> bool {
        self.is_shared() && !self.own.must_be_alone.load(Ordering::SeqCst)
    }

    async fn hears_itself(&self, bulletins: &mut Bulletins) -> Result<bool> {
        let call = format!("echo {}", self.own.id);
        let mut change = self.writer.begin_writing().await?;
        post(&mut change, &call).await?;
        change.commit().await?;
        let echo = async {
            while bulletins.next().await.ok_or(sqlx::Error::PoolClosed)? != call {}
            Ok(true)
        };
        timeout(ECHO_WITHIN, echo).await.unwrap_or(Ok(false))
    }

    /// Watches the other relays' counts of commits, or only of those that must be alone. It forgets the dead.
    async fn has_living_writers(&self, only_lone_ones: bool) -> Result<bool> {
        let select = "SELECT id, commits FROM writers WHERE id <> $1 AND (must_be_alone OR NOT $2)";
        let arguments = [json!(self.own.id), json!(only_lone_ones)];
        let before = self.writer.fetch(select, &arguments).await?;
        let pause = Duration::from_millis(250);
        for _ in 0..SIGN_OF_LIFE_WITHIN.div_duration_f32(pause) as u32 {
            let writers = self.writer.fetch(select, &arguments).await?;
            if writers.is_empty() {
                return Ok(false);
            }
            if writers.iter().any(|writer| !before.contains(writer)) {
                return Ok(true);
            }
            sleep(pause).await;
        }
        for dead in before {
            self.writer
                .execute(
                    "DELETE FROM writers WHERE id = $1",
                    &[dead.value("id").clone()],
                )
                .await?;
        }
        Ok(false)
    }
}

impl Bulletins {
    /// None when the connection is lost, and with it whatever is posted until the next [`Store::listen`].
    pub async fn next(&mut self) -> Option<String> {
        loop {
            let notification = self.listener.try_recv().await.ok()??;
            let Some((place, chunk)) = notification.payload().split_once(' ') else {
                continue;
            };
            let Some((index, count)) = place.split_once('/') else {
                continue;
            };
            // One transaction's notifications are never mixed with another's.
            if index == "1" {
                self.partial.clear();
            }
            self.partial.push_str(chunk);
            if index == count {
                return Some(std::mem::take(&mut self.partial));
            }
        }
    }
}
