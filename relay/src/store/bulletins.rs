//! Texts of any length from one relay to all on the same PostgreSQL, by LISTEN and NOTIFY. They touch no
//! table, and arrive whole and in the order of their commits.

use super::{Result, Store};
use sqlx::postgres::PgListener;
use sqlx::{AnyConnection, AssertSqlSafe, query};

const CHANNEL: &str = "beckon_v1";
/// A payload is under 8000 bytes, its `INDEX/COUNT ` included.
const CHUNK_BYTES: usize = 7900;
const CHUNKS_PER_STATEMENT: usize = 32;

/// The index also keeps equal chunks apart, which PostgreSQL would merge.
pub(super) async fn post(on: &mut AnyConnection, mut text: &str) -> Result<()> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
        chunks.push(chunk);
        text = rest;
    }
    let numbered: Vec<_> =
        (1..).zip(&chunks).map(|(index, chunk)| format!("{index}/{} {chunk}", chunks.len())).collect();
    for chunks in numbered.chunks(CHUNKS_PER_STATEMENT) {
        let calls: Vec<_> = (1..=chunks.len()).map(|n| format!("pg_notify('{CHANNEL}', ${n})::text")).collect();
        let select = query(AssertSqlSafe(format!("SELECT {}", calls.join(", "))));
        chunks.iter().fold(select, |select, chunk| select.bind(chunk.as_str())).execute(&mut *on).await?;
    }
    Ok(())
}

pub struct Bulletins {
    listener: PgListener,
    partial: String,
}

impl Store {
    /// None on SQLite, which has one relay.
    pub async fn listen(&self) -> Result<Option<Bulletins>> {
        let Some(url) = &self.postgres_url else { return Ok(None) };
        let mut listener = PgListener::connect(url).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(Some(Bulletins { listener, partial: String::new() }))
    }

    /// Whether a relay is running on this PostgreSQL database: each keeps a connection that only listens.
    pub async fn has_listeners(&self) -> Result<bool> {
        let select = query("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE $1");
        Ok(self.is_shared() && select.bind(format!("LISTEN %{CHANNEL}%")).fetch_optional(&self.pool).await?.is_some())
    }
}

impl Bulletins {
    /// None when the connection is lost, and with it whatever is posted until the next [`Store::listen`].
    pub async fn next(&mut self) -> Option<String> {
        loop {
            let notification = self.listener.try_recv().await.ok()??;
            let Some((place, chunk)) = notification.payload().split_once(' ') else { continue };
            let Some((index, count)) = place.split_once('/') else { continue };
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
