//! Opening either database and bringing its schema up to date.

use super::Store;
use crate::config::Storage;
use anyhow::{Context, anyhow, bail, ensure};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;
use sqlx::{AnyConnection, Connection};
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;
use url::Url;

/// Writes are batched, so a few go a long way; several relays fit in PostgreSQL's default of 100.
const POSTGRES_CONNECTIONS: u32 = 10;
const SQLITE_FILE: &str = "relay.db";
const SQLITE_READERS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

impl Store {
    /// Errors are one line for a person, and never hold the URL's password.
    pub async fn open(storage: &Storage) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let store = match storage.postgres_url() {
            Some(url) => Self::postgres(url, storage.password()?).await?,
            None => {
                let folder = storage.folder()?;
                Self::sqlite(&folder).await.map_err(|error| {
                    anyhow!(
                        "cannot open the database in {}: {error}; check it, or use another --data",
                        folder.display()
                    )
                })?
            }
        };
        match sqlx::migrate!().run(&store.writer).await {
            Ok(()) => Ok(store),
            Err(MigrateError::VersionMissing(_)) => bail!("a newer relay wrote this database; upgrade beckon-relay"),
            Err(error) => bail!("cannot set up the database: {error}; give the relay a database of its own"),
        }
    }

    /// For commands that work on a relay's state: a mistyped folder must not pass for an empty relay.
    pub async fn open_existing(storage: &Storage) -> anyhow::Result<Self> {
        let fix = "give the --data or --database-url that `serve` has";
        if storage.postgres_url().is_none() {
            let folder = storage.folder()?;
            let is_missing = matches!(folder.join(SQLITE_FILE).try_exists(), Ok(false));
            ensure!(!is_missing, "there is no relay's database in {}; {fix}", folder.display());
        }
        let store = Self::open(storage).await?;
        let is_used = sqlx::query("SELECT name FROM secrets").fetch_optional(&store.pool).await?.is_some();
        ensure!(is_used, "no relay has run on this database; {fix}");
        Ok(store)
    }

    async fn postgres(url: &str, password: Option<String>) -> anyhow::Result<Self> {
        let mut url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql")).context(
            "the database URL is not valid; write postgres://USER:PASSWORD@HOST/DATABASE, or leave it out for SQLite",
        )?;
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
        Ok(Self { pool, writer, postgres_url: Some(url.to_owned()) })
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
        sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&writer).await?;
        let pool = AnyPoolOptions::new().max_connections(SQLITE_READERS).connect_lazy(&url)?;
        Ok(Self { pool, writer, postgres_url: None })
    }
}
