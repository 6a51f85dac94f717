//! The one-time tokens that make a fleet, and until when each does.

use super::database::Transaction;
use super::{Result, Store};
use beckon_protocol::Millis;
use beckon_protocol::ids::Digest;
use beckon_protocol::roster::link;
use serde_json::{Value, json};

/// Time to pass a link on. One that is forgotten in a log or a chat must not make a fleet for a stranger.
pub const ADMISSION_LIFETIME: Millis = 24 * 60 * 60 * 1000;
const FIRST_TOKEN: &str = "first-fleet";
const EXPIRY: &str = "SELECT expires AS value FROM admissions WHERE digest = $1";

impl Store {
    /// The token for the first fleet, while there is none. It is the same at every start and on every relay, so only
    /// one first fleet can be made. Each start prolongs it; one that has expired or was spent gives way to a new one.
    pub async fn first_token(&self, now: Millis, expires: Millis) -> Result<Option<String>> {
        if !self.fleets().await?.is_empty() {
            return Ok(None);
        }
        let fresh = link::init_token();
        let mut change = self.writer.begin_writing().await?;
        // This locks the row, so relays that start together take turns.
        let read = "INSERT INTO secrets (name, value) VALUES ($1, $2) \
                    ON CONFLICT (name) DO UPDATE SET value = secrets.value RETURNING value";
        let mut token: String = change
            .fetch_value(read, &[json!(FIRST_TOKEN), json!(fresh)])
            .await?
            .unwrap_or_default();
        if change
            .fetch_value::<Millis>(EXPIRY, &[admission(&token)])
            .await?
            .is_none_or(|end| end < now)
        {
            token = fresh;
            change
                .execute(
                    "UPDATE secrets SET value = $2 WHERE name = $1",
                    &[json!(FIRST_TOKEN), json!(token)],
                )
                .await?;
        }
        admit(&mut change, &token, expires).await?;
        change.commit().await?;
        Ok(Some(token))
    }

    /// Lets this token make one fleet.
    pub async fn admit(&self, token: &str, expires: Millis) -> Result<()> {
        let mut change = self.writer.begin_writing().await?;
        admit(&mut change, token, expires).await?;
        change.commit().await
    }

    /// Whether it is yet to be spent, or made a fleet that is still here.
    pub async fn knows_token(&self, token: &str) -> Result<bool> {
        let select = "SELECT digest FROM admissions WHERE digest = $1 UNION ALL SELECT id FROM fleets WHERE admission = $1";
        Ok(!self
            .readers
            .fetch(select, &[admission(token)])
            .await?
            .is_empty())
    }

    /// None for a token that is unknown or spent.
    pub async fn token_expires(&self, token: &str) -> Result<Option<Millis>> {
        self.readers.fetch_value(EXPIRY, &[admission(token)]).await
    }
}

async fn admit(change: &mut Transaction, token: &str, expires: Millis) -> Result<()> {
    let set = "INSERT INTO admissions (digest, expires) VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET expires = $2";
    change
        .execute(set, &[admission(token), json!(expires)])
        .await
        .map(drop)
}

pub(super) fn admission(token: &str) -> Value {
    json!(Digest::of(token.as_bytes()))
}
