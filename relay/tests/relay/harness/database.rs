//! An empty database that goes when it is dropped: a folder, or a private PostgreSQL cluster.

use super::{free_port, signal, until};
use beckon_relay::config::Storage;
use beckon_relay::store::Store;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Database {
    folder: TempDir,
    port: Option<u16>,
    server: Option<Child>,
}

impl Database {
    pub fn sqlite() -> Self {
        // Its path becomes a URL on the way to SQLite.
        Self { folder: TempDir::with_prefix("beckon ?%é ").unwrap(), port: None, server: None }
    }

    pub async fn postgres() -> Self {
        let mut database = Self { folder: TempDir::new().unwrap(), port: Some(free_port()), server: None };
        if database.folder.path().metadata().unwrap().uid() == 0 {
            chown(&database.folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        database.fill_folder();
        database.resume().await;
        database
    }

    /// `initdb` is slow, so the first cluster's files are kept in memory for the others.
    fn fill_folder(&self) {
        static ARCHIVE: OnceLock<Vec<u8>> = OnceLock::new();
        let tar = |flags| {
            let mut tar = Command::new("tar");
            tar.args([flags, "-"]).current_dir(&self.folder);
            tar
        };
        let archive = ARCHIVE.get_or_init(|| {
            succeeds(self.program("initdb").args(["-U", "beckon", "-A", "trust", "-E", "UTF8", "--no-sync"]));
            succeeds(tar("-cf").arg("."))
        });
        let mut unpack = tar("-xpf").stdin(Stdio::piped()).spawn().unwrap();
        unpack.stdin.take().unwrap().write_all(archive).unwrap();
        assert!(unpack.wait().unwrap().success());
    }

    pub fn storage(&self) -> Storage {
        let database_url = self.port.map(|port| format!("postgres://beckon@127.0.0.1:{port}/postgres"));
        Storage { data: Some(self.folder.path().to_owned()), database_url, ..Storage::default() }
    }

    pub async fn open(&self) -> Store {
        Store::open(&self.storage()).await.unwrap()
    }

    /// A connection to PostgreSQL, as its operator has.
    pub async fn console(&self) -> PgConnection {
        PgConnection::connect(&self.storage().database_url.unwrap()).await.unwrap()
    }

    /// On either database.
    pub async fn run(&self, statements: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        if self.port.is_some() {
            statements.execute(&mut self.console().await).await.unwrap();
        } else {
            let file = SqliteConnectOptions::new().filename(self.folder.path().join("relay.db"));
            let mut console = SqliteConnection::connect_with(&file).await.unwrap();
            statements.execute(&mut console).await.unwrap();
            console.close().await.unwrap();
        }
    }

    /// As if a relay had run for that long, and stopped.
    pub async fn let_days_pass(&self, days: u64) {
        let later = format!("CAST(CAST(value AS BIGINT) + {} AS TEXT)", days * 86_400_000);
        self.run(&format!("UPDATE secrets SET value = {later} WHERE name = 'steady-clock'")).await;
    }

    /// The backup, and what `backup` warned of.
    pub fn backup(&self) -> (String, String) {
        let output = self.relay_command().args(["backup", "-"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    pub fn restore(&self, backup: &str) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(backup.as_bytes()).unwrap();
        succeeds(self.relay_command().args(["restore", "--force"]).arg(file.path()));
    }

    fn relay_command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_beckon-relay"));
        command.env_clear().env("BECKON_DATA", self.folder.path());
        command.envs(self.storage().database_url.map(|url| ("BECKON_DATABASE_URL", url)));
        command
    }

    /// Whoever uses this table waits until the connection is dropped.
    pub async fn lock(&self, table: &str) -> PgConnection {
        let mut console = self.console().await;
        sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; LOCK TABLE {table}"))).execute(&mut console).await.unwrap();
        console
    }

    pub async fn keeps_waiting(&self, statements: i64) {
        let mut console = self.console().await;
        until("statements wait for the lock", async || {
            let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM pg_locks WHERE NOT granted");
            (count.fetch_one(&mut console).await.unwrap() >= statements).then_some(())
        })
        .await;
    }

    pub async fn resume(&mut self) {
        let port = self.port.unwrap().to_string();
        let mut server = self.program("postgres");
        self.server =
            Some(server.args(["-h", "127.0.0.1", "-p", &port, "-k", "", "-F"]).stderr(Stdio::null()).spawn().unwrap());
        let lock = self.folder.path().join("postmaster.pid");
        until("PostgreSQL is ready", async || std::fs::read_to_string(&lock).ok()?.contains("\nready").then_some(()))
            .await;
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            signal(&server, "INT");
            server.wait().unwrap();
        }
    }

    fn program(&self, name: &str) -> Command {
        // Debian keeps the server's programs off PATH.
        let debian = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin"));
        let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).chain(debian).collect();
        let folder = folders.iter().find(|folder| folder.join("initdb").exists()).expect("install PostgreSQL's server");
        let owner = self.folder.path().metadata().unwrap();
        let mut command = Command::new(folder.join(name));
        command.arg("-D").arg(self.folder.path()).current_dir(&self.folder).env_clear().env("LC_ALL", "C");
        command.uid(owner.uid()).gid(owner.gid());
        command
    }
}

fn succeeds(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}
