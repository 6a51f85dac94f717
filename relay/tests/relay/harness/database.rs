//! An empty database that goes when it is dropped: a folder, or a private PostgreSQL cluster.

use super::{free_port, signal, until};
use beckon_relay::config::Storage;
use beckon_relay::store::Store;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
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
        let made = database.program("initdb").args(["-U", "beckon", "-A", "trust", "-E", "UTF8", "--no-sync"]).output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        database.resume().await;
        database
    }

    pub fn storage(&self) -> Storage {
        let database_url = self.port.map(|port| format!("postgres://beckon@127.0.0.1:{port}/postgres"));
        Storage { data: Some(self.folder.path().to_owned()), database_url, ..Storage::default() }
    }

    pub async fn open(&self) -> Store {
        Store::open(&self.storage()).await.unwrap()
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

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}
