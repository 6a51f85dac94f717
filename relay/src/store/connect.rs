//! Opening either database and bringing its schema up to date.

use super::Store;
use super::file::DatabaseFile;
use crate::config::Storage;
use anyhow::{Context, anyhow, bail, ensure};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, SqlStr};
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

/// Writes are batched, so a few go a long way; several relays fit in PostgreSQL's default of 100.
const POSTGRES_CONNECTIONS: u32 = 10;
const SQLITE_FILE: &str = "relay.db";
const SQLITE_READERS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// SQLite's code for it, and PostgreSQL's for a table and for a column.
const NO_SUCH_TABLE: [&str; 3] = ["1", "42P01", "42703"];
/// `SQLITE_CORRUPT`, in a table and in an index, and `SQLITE_NOTADB`.
const DAMAGE: [&str; 3] = ["11", "779", "26"];
/// In order, and never changed once released. `sqlx::migrate!` would list them, but would also compile both
/// drivers, SQLite and TLS a second time.
const MIGRATIONS: [(&str, &str); 3] = [
    ("fleets", include_str!("../../migrations/0001_fleets.sql")),
    ("safekeeping", include_str!("../../migrations/0002_safekeeping.sql")),
    ("links", include_str!("../../migrations/0003_links.sql")),
];

impl Store {
    /// Errors are one line for a person, and never hold the URL's password.
    pub async fn open(storage: &Storage) -> anyhow::Result<Self> {
        Self::connect(storage).await?.set_up(storage).await
    }

    /// For commands that read a relay's state: a mistyped folder or URL must not pass for an empty relay, or get
    /// its tables.
    pub async fn open_existing(storage: &Storage) -> anyhow::Result<Self> {
        let fix = "give the --data or --database-url that `serve` has";
        if storage.postgres_url().is_none() {
            let folder = storage.folder()?;
            let is_missing = matches!(folder.join(SQLITE_FILE).try_exists(), Ok(false));
            ensure!(!is_missing, "there is no relay's database in {}; {fix}", folder.display());
        }
        let store = Self::connect(storage).await?;
        match sqlx::query("SELECT name FROM secrets, _sqlx_migrations").fetch_optional(&store.pool).await {
            Ok(Some(_)) => store.set_up(storage).await,
            Err(error) if !has_code(&error, &NO_SUCH_TABLE) => Err(unusable(storage, error.into())),
            _ => bail!("no relay has run on {}; {fix}", storage.name()),
        }
    }

    /// Reads all of an SQLite file, since new rows do not mend a damaged one.
    pub(crate) async fn require_whole(&self, storage: &Storage) -> anyhow::Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(&self.writer).await?;
        ensure!(verdict == "ok", damaged(storage));
        Ok(())
    }

    async fn connect(storage: &Storage) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let url = storage.checked_url()?;
        if storage.ignores_data() {
            tracing::warn!("--data is not used, since a database URL is set: this is {}", storage.name());
        }
        match url {
            Some(url) => Self::postgres(url, storage.password()?).await,
            None => Self::sqlite(&storage.folder()?).await.map_err(|error| unusable(storage, error)),
        }
    }

    async fn set_up(self, storage: &Storage) -> anyhow::Result<Self> {
        if !self.is_shared() {
            let logged = sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&self.writer).await;
            logged.map_err(|error| unusable(storage, error.into()))?;
        }
        match migrator().run(&self.writer).await {
            Ok(()) => Ok(self),
            Err(MigrateError::VersionMissing(_) | MigrateError::VersionMismatch(_)) if !self.is_a_relays().await? => {
                bail!(
                    "another program keeps its migrations in {}; give the relay a database of its own",
                    storage.name()
                )
            }
            Err(MigrateError::VersionMissing(_)) => bail!("a newer relay wrote this database; upgrade beckon-relay"),
            Err(error) => {
                let line = format!("cannot set up {}: {error}; give the relay a database of its own", storage.name());
                Err(error).context(line)
            }
        }
    }

    /// A copy that has taken over from PostgreSQL may lack the latest migrations too.
    pub(super) async fn migrate_again_after(&self, error: &sqlx::Error) -> sqlx::Result<()> {
        if self.is_shared() && has_code(error, &NO_SUCH_TABLE) {
            // A migration that fails keeps its lock for as long as its connection lasts.
            let mut connection = self.writer.acquire().await?.detach();
            migrator().run_direct(None, &mut connection, false).await?;
        }
        Ok(())
    }

    /// Every program that is built on sqlx lists its migrations in a table of the same name.
    async fn is_a_relays(&self) -> sqlx::Result<bool> {
        let first = sqlx::query_scalar::<_, String>("SELECT description FROM _sqlx_migrations WHERE version = 1");
        Ok(first.fetch_optional(&self.writer).await?.is_some_and(|name| name == MIGRATIONS[0].0))
    }

    async fn postgres(mut url: Url, password: Option<String>) -> anyhow::Result<Self> {
        if let Some(password) = password {
            url.query_pairs_mut().append_pair("password", &password);
        }
        let url = url.as_str();
        // A pool would try again until its deadline, and then not say what was wrong.
        let trouble = match tokio::time::timeout(CONNECT_TIMEOUT, AnyConnection::connect(url)).await {
            Ok(Ok(connection)) => connection.close().await.err().map(|error| error.to_string()),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("it does not answer".to_owned()),
        };
        if let Some(trouble) = trouble {
            bail!("cannot connect to PostgreSQL: {trouble}; check --database-url and that the server runs");
        }
        let options = AnyPoolOptions::new().max_connections(POSTGRES_CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT);
        // Its own pool, so that a crowd of readers cannot hold up the journal.
        let (pool, writer) = (options.clone().connect_lazy(url)?, options.connect_lazy(url)?);
        // In any other, one character that it lacks would fail its transaction for ever, and with it every fleet's.
        let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&writer).await?;
        ensure!(
            matches!(encoding.as_str(), "UTF8" | "SQL_ASCII"),
            "this database's encoding is {encoding}; give the relay one made with ENCODING 'UTF8'"
        );
        Ok(Self { postgres_url: Some(url.to_owned()), ..Self::on(pool, writer) })
    }

    async fn sqlite(folder: &Path) -> anyhow::Result<Self> {
        // It holds the relay's keys. SQLite gives its side files the same mode.
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let file = folder.canonicalize()?.join(SQLITE_FILE);
        if !file.exists() {
            OpenOptions::new().append(true).create(true).mode(0o600).open(&file)?;
        }
        let url = Url::from_file_path(&file).map_err(|()| anyhow!("its path is not valid"))?;
        let url = format!("sqlite://{}", url.path());
        let writer = AnyPoolOptions::new().max_connections(1).connect(&url).await?;
        let pool = AnyPoolOptions::new().max_connections(SQLITE_READERS).connect_lazy(&url)?;
        Ok(Self { sqlite_file: Some(DatabaseFile::at(file)?), ..Self::on(pool, writer) })
    }

    fn on(pool: AnyPool, writer: AnyPool) -> Self {
        Self { pool, writer, postgres_url: None, sqlite_file: None, own: Arc::default(), unreadable: Arc::default() }
    }
}

/// Whether this is an SQLite database's file, or a name that SQLite uses and deletes beside it.
pub(crate) fn is_database_file(storage: &Storage, file: &Path) -> bool {
    let resolve = |file: &Path| {
        let file = std::path::absolute(file).ok()?;
        file.canonicalize().ok().or_else(|| Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?)))
    };
    let (Ok(folder), Some(file)) = (storage.folder(), resolve(file)) else { return false };
    let is_it = |end: &&str| resolve(&folder.join(format!("{SQLITE_FILE}{end}"))).is_some_and(|own| own == file);
    ["", "-wal", "-shm", "-journal"].iter().any(is_it)
}

/// A database's error, as a line with the fix.
pub(crate) fn unusable(storage: &Storage, error: anyhow::Error) -> anyhow::Error {
    let flag = if storage.postgres_url().is_some() { "--database-url" } else { "--data" };
    let line = format!("cannot use {}: {error}; check it, or use another {flag}", storage.name());
    error.context(line)
}

/// Any query may be the first to meet a damaged page, so this goes by the cause of whatever a command fails with.
pub(crate) fn name_damage(storage: &Storage, error: anyhow::Error) -> anyhow::Error {
    let is_damage = error.chain().filter_map(|cause| cause.downcast_ref()).any(|cause| has_code(cause, &DAMAGE));
    if is_damage { anyhow!(damaged(storage)) } else { error }
}

fn damaged(storage: &Storage) -> String {
    format!("{} is damaged; move that folder away, then run `beckon-relay restore` with a backup", storage.name())
}

fn has_code(error: &sqlx::Error, codes: &[&str]) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| codes.contains(&&*code))
}

fn migrator() -> Migrator {
    let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_migration_in_the_folder_is_built_in() {
        let folder = Migrator::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations")).await.unwrap();
        let list = |all: &Migrator| Vec::from_iter(all.iter().map(|one| (one.version, one.checksum.clone())));
        assert_eq!(list(&migrator()), list(&folder));
    }
}
