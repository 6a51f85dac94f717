//! The one-time tokens that make a fleet, and until when each does.

use super::{Result, Store, integer};
use beckon_protocol::Millis;
use beckon_protocol::ids::Digest;
use beckon_protocol::link;
use sqlx::{query, query_scalar};

const FIRST_TOKEN: &str = "first-fleet";

impl Store {
    /// The token for the first fleet, while there is none. It is the same at every start and on every relay, so only
    /// one first fleet can be made. Each start prolongs it; one that has expired gives way to a new one.
    pub async fn first_token(&self, now: Millis, expires: Millis) -> Result<Option<String>> {
        if !self.fleets().await?.is_empty() {
            return Ok(None);
        }
        let mut token = self.secret(FIRST_TOKEN, link::init_token()).await?;
        if self.token_expires(&token).await?.is_some_and(|end| end < now) {
            let replace = query("UPDATE secrets SET value = $3 WHERE name = $1 AND value = $2");
            replace.bind(FIRST_TOKEN).bind(&token).bind(link::init_token()).execute(&self.writer).await?;
            token = self.secret(FIRST_TOKEN, link::init_token()).await?;
        }
        self.admit(&token, expires).await?;
        Ok(Some(token))
    }

    /// Lets this token make one fleet.
    pub async fn admit(&self, token: &str, expires: Millis) -> Result<()> {
        let mut change = self.writer.begin().await?;
        let insert = query("INSERT INTO admissions (digest) VALUES ($1) ON CONFLICT DO NOTHING");
        insert.bind(admission(token)).execute(&mut *change).await?;
        let set = query(
            "INSERT INTO admission_ends (digest, expires) VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET expires = $2",
        );
        set.bind(admission(token)).bind(integer(expires)).execute(&mut *change).await?;
        change.commit().await
    }

    /// Gives an end to the tokens that version 0.1.0 stored without one.
    pub async fn end_endless_tokens(&self, expires: Millis) -> Result<()> {
        let insert = query(
            "INSERT INTO admission_ends (digest, expires) SELECT digest, $1 FROM admissions WHERE true ON CONFLICT DO NOTHING",
        );
        insert.bind(integer(expires)).execute(&self.writer).await.map(drop)
    }

    pub async fn knows_token(&self, token: &str) -> Result<bool> {
        let select = query("SELECT digest FROM admissions WHERE digest = $1").bind(admission(token));
        Ok(select.fetch_optional(&self.pool).await?.is_some())
    }

    /// None for a token that is unknown or spent.
    pub async fn token_expires(&self, token: &str) -> Result<Option<Millis>> {
        let select = query_scalar(
            "SELECT expires FROM admission_ends WHERE digest = $1 AND digest NOT IN (SELECT admission FROM fleets)",
        );
        let expires: Option<i64> = select.bind(admission(token)).fetch_optional(&self.pool).await?;
        Ok(expires.map(i64::unsigned_abs))
    }
}

pub(super) fn admission(token: &str) -> String {
    Digest::of(token.as_bytes()).to_string()
}
