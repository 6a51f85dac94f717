//! An empty database that goes when it is dropped: a folder, or a private PostgreSQL cluster.

use super::{Pooler, free_port, signal, until};
use beckon_relay::config::Storage;
use beckon_relay::store::Store;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
pub const NOBODY: u32 = 65534;

const DEADLOCK: &str = "40P01";

pub struct Database {
    folder: TempDir,
    port: Option<u16>,
    server: Option<Child>,
    pooler: Option<Pooler>,
}

impl Database {
    pub fn sqlite() -> Self {
        // Its path becomes a URL on the way to SQLite.
        Self {
            folder: TempDir::with_prefix("beckon ?%é ").unwrap(),
            port: None,
            server: None,
            pooler: None,
        }
    }

    pub async fn postgres() -> Self {
        let mut database = Self {
            folder: TempDir::new().unwrap(),
            port: Some(free_port()),
            server: None,
            pooler: None,
        };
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
            succeeds(self.program("initdb").args([
                "-U",
                "beckon",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-sync",
            ]));
            succeeds(tar("-cf").arg("."))
        });
        let mut unpack = tar("-xpf").stdin(Stdio::piped()).spawn().unwrap();
        unpack.stdin.take().unwrap().write_all(archive).unwrap();
        assert!(unpack.wait().unwrap().success());
    }

    pub fn storage(&self) -> Storage {
        let database_url = self
            .pooler
            .as_ref()
            .map(|pooler| pooler.port)
            .or(self.port)
            .map(url);
        Storage {
            data: Some(self.folder.path().to_owned()),
            database_url,
            ..Storage::default()
        }
    }

    pub async fn open(&self) -> Store {
        Store::open(&self.storage()).await.unwrap()
    }

    /// A connection to PostgreSQL, as its operator has.
    pub async fn console(&self) -> PgConnection {
        PgConnection::connect(&url(self.port.unwrap()))
            .await
            .unwrap()
    }

    /// On either database.
    pub async fn run(&self, statements: &str) {
        let statements = || sqlx::raw_sql(AssertSqlSafe(statements));
        if self.port.is_none() {
            let mut console = self.sqlite_console().await;
            statements().execute(&mut console).await.unwrap();
            return console.close().await.unwrap();
        }
        // They are one transaction. If a relay's own locks rows in another order, PostgreSQL ends one of the two.
        let mut console = self.console().await;
        while let Err(error) = statements().execute(&mut console).await {
            let code = error.as_database_error().and_then(|error| error.code());
            assert_eq!(code.as_deref(), Some(DEADLOCK), "{error}");
        }
    }

    /// `rows` is what follows `FROM`.
    pub async fn count(&self, rows: &str) -> i64 {
        let select = || AssertSqlSafe(format!("SELECT count(*) FROM {rows}"));
        if self.port.is_some() {
            return sqlx::query_scalar(select())
                .fetch_one(&mut self.console().await)
                .await
                .unwrap();
        }
        let mut console = self.sqlite_console().await;
        let count = sqlx::query_scalar(select())
            .fetch_one(&mut console)
            .await
            .unwrap();
        console.close().await.unwrap();
        count
    }

    /// With the tables of version 1, and no rows.
    pub async fn migrate_to_version_1(&self) {
        let migrator = sqlx::migrate::Migrator::new(std::path::Path::new("migrations"))
            .await
            .unwrap();
        if self.port.is_some() {
            return migrator.run_to(1, &mut self.console().await).await.unwrap();
        }
        let mut console = self.sqlite_console().await;
        migrator.run_to(1, &mut console).await.unwrap();
        console.close().await.unwrap();
    }

    async fn sqlite_console(&self) -> SqliteConnection {
        let file = SqliteConnectOptions::new()
            .filename(self.folder.path().join("relay.db"))
            .create_if_missing(true);
        SqliteConnection::connect_with(&file).await.unwrap()
    }

    /// What `beckon-relay ARGUMENTS` prints, on this database.
    pub fn operator(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.relay_command().args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }

    /// PostgreSQL then offers TLS, with these PEM texts.
    pub async fn serve_tls(&mut self, certificate: &str, key: &str) {
        self.run("ALTER SYSTEM SET ssl = on").await;
        self.stop();
        let owner = self.folder.path().metadata().unwrap();
        for (name, text) in [("server.crt", certificate), ("server.key", key)] {
            let path = self.folder.path().join(name);
            std::fs::write(&path, text).unwrap();
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
            chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
        }
        self.resume().await;
    }

    /// From now on, relays and their commands reach PostgreSQL through it.
    pub async fn put_behind_pgbouncer(&mut self, mode: &str) {
        self.pooler = Some(Pooler::start(self.port.unwrap(), mode).await);
    }

    /// As if a relay had run for that long, and stopped.
    pub async fn let_days_pass(&self, days: u64) {
        self.run(&format!(
            "UPDATE relay SET steady_clock = steady_clock + {}",
            days * 86_400_000
        ))
        .await;
    }

    /// The backup, and what `backup` warned of.
    pub fn backup(&self) -> (String, String) {
        let output = self.relay_command().args(["backup", "-"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    pub fn restore(&self, backup: &str) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(backup.as_bytes()).unwrap();
        succeeds(
            self.relay_command()
                .args(["restore", "--force"])
                .arg(file.path()),
        );
    }

    pub fn relay_command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_beckon-relay"));
        command.env_clear().env("BECKON_DATA", self.folder.path());
        command.envs(
            self.storage()
                .database_url
                .map(|url| ("BECKON_DATABASE_URL", url)),
        );
        command
    }

    /// Whoever uses this table waits until the connection is dropped.
    pub async fn lock(&self, table: &str) -> PgConnection {
        let mut console = self.console().await;
        sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; LOCK TABLE {table}")))
            .execute(&mut console)
            .await
            .unwrap();
        console
    }

    pub async fn keeps_waiting(&self, statements: i64) {
        let mut console = self.console().await;
        until("statements wait for the lock", async || {
            let count =
                sqlx::query_scalar::<_, i64>("SELECT count(*) FROM pg_locks WHERE NOT granted");
            (count.fetch_one(&mut console).await.unwrap() >= statements).then_some(())
        })
        .await;
    }

    pub async fn resume(&mut self) {
        let port = self.port.unwrap().to_string();
        let mut server = self.program("postgres");
        self.server = Some(
            server
                .args(["-h", "127.0.0.1", "-p", &port, "-k", "", "-F"])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let lock = self.folder.path().join("postmaster.pid");
        until("PostgreSQL is ready", async || {
            std::fs::read_to_string(&lock)
                .ok()?
                .contains("\nready")
                .then_some(())
        })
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
        let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .chain(debian)
            .collect();
        let folder = folders
            .iter()
            .find(|folder| folder.join("initdb").exists())
            .expect("install PostgreSQL's server");
        let owner = self.folder.path().metadata().unwrap();
        let mut command = Command::new(folder.join(name));
        command
            .arg("-D")
            .arg(self.folder.path())
            .current_dir(&self.folder)
            .env_clear()
            .env("LC_ALL", "C");
        command.uid(owner.uid()).gid(owner.gid());
        command
    }
}

fn url(port: u16) -> String {
    format!("postgres://beckon@127.0.0.1:{port}/postgres")
}

fn succeeds(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}
