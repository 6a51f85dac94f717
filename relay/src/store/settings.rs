//! What the relay keeps for itself: its keys, its address, its steady clock, and the retention that is in force.

use super::{Result, Row, Store};
use beckon_protocol::Millis;
use serde_json::json;

/// How long runs or records are kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub days: u32,
    /// When a relay was first seen to ask for fewer, with none asking for this many since.
    pub shortened_at: Option<Millis>,
}

impl Store {
    /// The secret of this name. The first to ask sets it.
    pub async fn secret(&self, name: &str, fresh: String) -> Result<String> {
        let insert = "INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.writer
            .execute(insert, &[json!(name), json!(fresh)])
            .await?;
        let secret = self
            .find_secret(name)
            .await?
            .ok_or(sqlx::Error::RowNotFound)?;
        self.remember_secret(name, &secret);
        Ok(secret)
    }

    pub async fn find_secret(&self, name: &str) -> Result<Option<String>> {
        self.readers
            .fetch_value("SELECT value FROM secrets WHERE name = $1", &[json!(name)])
            .await
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        let set = "INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.writer
            .execute(set, &[json!(name), json!(value)])
            .await?;
        self.remember_secret(name, value);
        Ok(())
    }

    /// The one that a relay last served, so that `admit` can make a link.
    pub async fn public_url(&self) -> Result<Option<String>> {
        self.readers
            .fetch_value("SELECT public_url AS value FROM relay", &[])
            .await
    }

    pub async fn set_public_url(&self, url: &str) -> Result<()> {
        let set = "INSERT INTO relay (id, public_url) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET public_url = $1";
        self.writer.execute(set, &[json!(url)]).await.map(drop)
    }

    /// None also where it is damaged.
    pub(super) async fn steady_time(&self) -> Result<Option<Millis>> {
        let rows = self
            .readers
            .fetch("SELECT steady_clock FROM relay", &[])
            .await?;
        Ok(rows.first().and_then(|row| row.get("steady_clock").ok()))
    }

    pub(super) async fn set_steady_time(&self, time: Millis) -> Result<()> {
        let set = "INSERT INTO relay (id, steady_clock) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET steady_clock = $1";
        self.writer.execute(set, &[json!(time)]).await.map(drop)
    }

    /// The latest time that a record or a host's connection bears.
    pub(super) async fn latest_time(&self) -> Result<Option<Millis>> {
        let select = "SELECT max(at) AS latest FROM \
                      (SELECT stored_at AS at FROM records UNION ALL SELECT connected_at FROM hosts) AS times";
        let rows = self.readers.fetch(select, &[]).await?;
        Ok(rows
            .first()
            .and_then(|row| row.get("latest").ok())
            .filter(|time| *time > 0))
    }

    /// None also where it is damaged.
    pub async fn retention(&self, setting: &str) -> Result<Option<Period>> {
        let rows = self
            .readers
            .fetch(
                "SELECT * FROM retention WHERE setting = $1",
                &[json!(setting)],
            )
            .await?;
        let read = |row: &Row| {
            Some(Period {
                days: row.get("days").ok()?,
                shortened_at: row.get("shortened_at").ok()?,
            })
        };
        Ok(rows.first().and_then(read))
    }

    pub async fn set_retention(&self, setting: &str, period: Period) -> Result<()> {
        let row = Row::default().with(
            json!({ "setting": setting, "days": period.days, "shortened_at": period.shortened_at }),
        );
        let replace = "ON CONFLICT (setting) DO UPDATE SET days = excluded.days, shortened_at = excluded.shortened_at";
        let mut change = self.writer.begin_writing().await?;
        change.insert("retention", &[row], replace).await?;
        change.commit().await
    }
}
