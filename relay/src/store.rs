//! All of the relay's SQL, for SQLite and PostgreSQL alike.

mod admissions;
mod builds;
mod bulletins;
mod claims;
mod columns;
mod connect;
mod database;
mod entries;
mod errors;
mod file;
mod fleets;
mod items;
mod link_keys;
mod losses;
mod migrate;
mod records;
mod settings;
mod snapshot;
pub(crate) mod steady_clock;
mod unreadable;
pub(crate) mod version_1;

pub use admissions::ADMISSION_LIFETIME;
pub use bulletins::Bulletins;
pub(crate) use columns::Table;
pub(crate) use connect::is_database_file;
pub use database::Row;
pub use entries::{Repair, StoredEntries};
pub(crate) use errors::{name_damage, unusable};
pub use fleets::{FleetSize, Founded};
pub use items::Changes;
pub use link_keys::{LinkKey, LinkKeyChange};
pub use records::{Cursor, RecordPage};
pub use settings::Period;
pub use snapshot::Replacement;
pub(crate) use unreadable::Unreadable;

use database::Pool;
use file::DatabaseFile;
use losses::Writer;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub type Result<T> = std::result::Result<T, sqlx::Error>;

#[derive(Clone)]
pub struct Store {
    readers: Pool,
    /// Apart, so that a crowd of readers cannot hold up the journal. SQLite takes one writer at a time, so writes
    /// queue here and not in its busy handler.
    writer: Pool,
    sqlite_file: Option<DatabaseFile>,
    own: Arc<Writer>,
    /// How many rows `unreadable` has.
    unreadable: Arc<AtomicU64>,
}

impl Store {
    /// Whether it is PostgreSQL, which other relays may be using too.
    pub fn is_shared(&self) -> bool {
        matches!(self.writer, Pool::Postgres(_))
    }

    /// Why nothing that is written now would be there at the next start, as a line for the operator.
    pub fn loss(&self) -> Option<&'static str> {
        self.sqlite_file.as_ref()?.loss()
    }

    /// Nobody may be told that a change is stored when it went to a file that is lost.
    fn require_in_place(&self) -> Result<()> {
        match self.loss() {
            Some(loss) => Err(std::io::Error::other(loss.trim_end()).into()),
            None => Ok(()),
        }
    }

    /// On a writer's connection, so that a crowd of readers does not pass for an outage. On PostgreSQL it commits,
    /// which shows up a copy that only reads, or one that has lost something.
    pub async fn ping(&self) -> Result<()> {
        if self.is_shared() {
            return self.write(&Changes::new(), None).await;
        }
        self.require_in_place()?;
        self.writer.run_alone("SELECT 1").await.map(drop)
    }

    pub async fn close(&self) {
        if let Err(error) = self.stop_counting().await {
            tracing::debug!(%error, "this relay's row stays in `writers`");
        }
        self.readers.close().await;
        self.writer.close().await;
    }
}
