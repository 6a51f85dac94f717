//! Bringing the schema up to date, in one transaction: a relay that is killed halfway leaves the database as it was.

use super::database::Transaction;
use super::errors::{NO_SUCH_TABLE, has_code};
use super::{Result, Store, version_1};
use serde_json::json;
use sqlx::migrate::{MigrateError, Migrator};

/// The migration that sets the rows of version 1 aside.
const TYPED_TABLES: i64 = 2;
/// Any number that no other program is likely to take an advisory lock on.
const LOCK: i64 = 0x6265_636b_6f6e;

impl Store {
    pub(super) async fn migrate(&self) -> std::result::Result<(), MigrateError> {
        let mut change = self.writer.begin_writing().await?;
        if self.is_shared() {
            // sqlx's own lock belongs to a session, which a pooler may hand on to another client.
            change
                .execute("SELECT pg_advisory_xact_lock($1)", &[json!(LOCK)])
                .await?;
        }
        apply(&mut change, Some(TYPED_TABLES)).await?;
        let latest = change
            .fetch_value("SELECT max(version) AS value FROM _sqlx_migrations", &[])
            .await?;
        if latest == Some(TYPED_TABLES) {
            version_1::convert_database(&mut change).await?;
        }
        apply(&mut change, None).await?;
        Ok(change.commit().await?)
    }

    /// A copy that has taken over from PostgreSQL may lack the latest migrations too.
    pub(super) async fn migrate_again_after(&self, error: &sqlx::Error) -> Result<()> {
        if self.is_shared() && has_code(error, &NO_SUCH_TABLE) {
            self.migrate().await?;
        }
        Ok(())
    }

    /// Every program that is built on sqlx lists its migrations in a table of the same name.
    pub(super) async fn is_a_relays(&self) -> Result<bool> {
        let select = "SELECT description AS value FROM _sqlx_migrations WHERE version = 1";
        let first: Option<String> = self.writer.fetch_value(select, &[]).await?;
        Ok(first.as_deref()
            == migrator()
                .iter()
                .next()
                .map(|migration| &*migration.description))
    }
}

/// The files in `migrations/`, which are never changed once released.
fn migrator() -> Migrator {
    // By way of `sqlx`, this macro would compile both drivers, SQLite and TLS a second time.
    let mut migrator = sqlx_macros::migrate!();
    migrator.set_locking(false);
    migrator
}

async fn apply(
    change: &mut Transaction,
    up_to: Option<i64>,
) -> std::result::Result<(), MigrateError> {
    match change {
        Transaction::Sqlite(on) => migrator().run_direct(up_to, &mut **on, false).await,
        Transaction::Postgres(on) => migrator().run_direct(up_to, &mut **on, false).await,
    }
}
