//! Opening either database.

use super::Store;
use super::database::Pool;
use super::errors::{NO_SUCH_TABLE, damaged, has_code, unusable};
use super::file::DatabaseFile;
use crate::config::Storage;
use anyhow::{Context, bail, ensure};
use sqlx::migrate::MigrateError;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection};
use std::fs::{DirBuilder, OpenOptions};
use std::net::IpAddr;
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
const UNVERIFIED: &str = "the database holds the relay's keys, so add sslrootcert=FILE to the URL for a private \
                          authority, or sslmode=disable on a network that you trust";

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
            ensure!(
                !is_missing,
                "there is no relay's database in {}; {fix}",
                folder.display()
            );
        }
        let store = Self::connect(storage).await?;
        match store
            .readers
            .fetch("SELECT name FROM secrets, _sqlx_migrations LIMIT 1", &[])
            .await
        {
            Ok(rows) if !rows.is_empty() => store.set_up(storage).await,
            Err(error) if !has_code(&error, &NO_SUCH_TABLE) => Err(unusable(storage, error.into())),
            _ => bail!("no relay has run on {}; {fix}", storage.name()),
        }
    }

    /// Reads all of an SQLite file, since new rows do not mend a damaged one.
    pub(crate) async fn require_whole(&self, storage: &Storage) -> anyhow::Result<()> {
        if !self.is_shared() {
            let findings = self.writer.run_alone("PRAGMA quick_check(1)").await?;
            ensure!(
                findings.iter().all(|row| row.text("quick_check") == "ok"),
                damaged(storage)
            );
        }
        Ok(())
    }

    async fn connect(storage: &Storage) -> anyhow::Result<Self> {
        let url = storage.checked_url()?;
        if storage.ignores_data() {
            tracing::warn!(
                "--data is not used, since a database URL is set: this is {}",
                storage.name()
            );
        }
        match url {
            Some(url) => Self::postgres(&url, storage.password()?).await,
            None => Self::sqlite(&storage.folder()?)
                .await
                .map_err(|error| unusable(storage, error)),
        }
    }

    async fn set_up(self, storage: &Storage) -> anyhow::Result<Self> {
        if !self.is_shared() {
            let logged = self.writer.run_alone("PRAGMA journal_mode = WAL").await;
            logged.map_err(|error| unusable(storage, error.into()))?;
        }
        match self.migrate().await {
            Ok(()) => Ok(self),
            Err(MigrateError::VersionMissing(_) | MigrateError::VersionMismatch(_))
                if !self.is_a_relays().await? =>
            {
                bail!(
                    "another program keeps its migrations in {}; give the relay a database of its own",
                    storage.name()
                )
            }
            Err(MigrateError::VersionMissing(_)) => {
                bail!("a newer relay wrote this database; upgrade beckon-relay")
            }
            Err(error) => {
                let line = format!(
                    "cannot set up {}: {error}; nothing was changed. Give the relay a database of its own, with room \
                     for twice what it holds",
                    storage.name()
                );
                Err(error).context(line)
            }
        }
    }

    async fn postgres(url: &Url, password: Option<String>) -> anyhow::Result<Self> {
        let options = PgConnectOptions::from_url(url).map_err(|error| {
            anyhow::anyhow!("the database URL is not valid: {error}; correct --database-url")
        })?;
        // A stock PgBouncer refuses that parameter, and gives each transaction another connection to prepare on.
        let mut options = options.extra_float_digits(None).statement_cache_capacity(0);
        if let Some(password) = password {
            options = options.password(&password);
        }
        let is_set = |names: &[&str], variable: &str| {
            url.query_pairs().any(|(name, _)| names.contains(&&*name))
                || std::env::var_os(variable).is_some()
        };
        let has_mode = is_set(&["sslmode", "ssl-mode"], "PGSSLMODE");
        let has_authority = is_set(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
        let mode = ssl_mode(
            has_mode.then(|| options.get_ssl_mode()),
            has_authority,
            is_on_this_machine(&options),
        );
        let options = options.ssl_mode(mode);

        // A pool would try again until its deadline, and then not say what was wrong.
        let fix = "check --database-url and that the server runs";
        match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
            Ok(Ok(connection)) => connection.close().await?,
            Ok(Err(error)) if is_about_tls(&error) => {
                bail!("cannot verify PostgreSQL: {error}; {UNVERIFIED}")
            }
            Ok(Err(error)) => bail!("cannot connect to PostgreSQL: {error}; {fix}"),
            Err(_) => bail!("cannot connect to PostgreSQL: it does not answer; {fix}"),
        }
        let pools = PgPoolOptions::new()
            .max_connections(POSTGRES_CONNECTIONS)
            .acquire_timeout(CONNECT_TIMEOUT);
        let readers = Pool::Postgres(pools.clone().connect_lazy_with(options.clone()));
        let writer = Pool::Postgres(pools.connect_lazy_with(options));
        // In any other, one character that it lacks would fail its transaction for ever, and with it every fleet's.
        let encoding = writer
            .fetch_value("SELECT current_setting('server_encoding') AS value", &[])
            .await?;
        let encoding: String = encoding.unwrap_or_default();
        ensure!(
            matches!(encoding.as_str(), "UTF8" | "SQL_ASCII"),
            "this database's encoding is {encoding}; give the relay one made with ENCODING 'UTF8'"
        );
        Ok(Self::on(readers, writer, None))
    }

    async fn sqlite(folder: &Path) -> anyhow::Result<Self> {
        // It holds the relay's keys. SQLite gives its side files the same mode.
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        let file = folder.canonicalize()?.join(SQLITE_FILE);
        if !file.exists() {
            OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&file)?;
        }
        let options = SqliteConnectOptions::new()
            .filename(&file)
            .foreign_keys(true)
            .statement_cache_capacity(0);
        let writer = SqlitePoolOptions::new()
            .max_connections(1)
            .connect_with(options.clone())
            .await?;
        let readers = SqlitePoolOptions::new()
            .max_connections(SQLITE_READERS)
            .connect_lazy_with(options);
        Ok(Self::on(
            Pool::Sqlite(readers),
            Pool::Sqlite(writer),
            Some(DatabaseFile::at(file)?),
        ))
    }

    fn on(readers: Pool, writer: Pool, sqlite_file: Option<DatabaseFile>) -> Self {
        Self {
            readers,
            writer,
            sqlite_file,
            own: Arc::default(),
            unreadable: Arc::default(),
        }
    }
}

/// Left to itself, sqlx would take any server's word, and go without TLS if that is what it is told.
fn ssl_mode(asked: Option<PgSslMode>, has_authority: bool, is_local: bool) -> PgSslMode {
    match asked {
        // As in libpq.
        Some(PgSslMode::Require) if has_authority => PgSslMode::VerifyCa,
        Some(mode) => mode,
        None if is_local && !has_authority => PgSslMode::Prefer,
        None => PgSslMode::VerifyFull,
    }
}

fn is_on_this_machine(options: &PgConnectOptions) -> bool {
    let host = options.get_host();
    let is_loopback = host
        .trim_matches(['[', ']'])
        .parse::<IpAddr>()
        .is_ok_and(|address| address.is_loopback());
    options.get_socket().is_some()
        || host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || is_loopback
}

fn is_about_tls(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Tls(_) => true,
        sqlx::Error::Io(error) => error
            .get_ref()
            .is_some_and(|cause| cause.is::<rustls::Error>()),
        _ => false,
    }
}

/// Whether this is an SQLite database's file, or a name that SQLite uses and deletes beside it.
pub(crate) fn is_database_file(storage: &Storage, file: &Path) -> bool {
    let resolve = |file: &Path| {
        let file = std::path::absolute(file).ok()?;
        file.canonicalize()
            .ok()
            .or_else(|| Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?)))
    };
    let (Ok(folder), Some(file)) = (storage.folder(), resolve(file)) else {
        return false;
    };
    let is_it = |end: &&str| {
        resolve(&folder.join(format!("{SQLITE_FILE}{end}"))).is_some_and(|own| own == file)
    };
    ["", "-wal", "-shm", "-journal"].iter().any(is_it)
}
