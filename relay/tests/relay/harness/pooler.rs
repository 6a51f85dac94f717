//! A stock PgBouncer in front of a private PostgreSQL.

use super::database::NOBODY;
use super::{free_port, until};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

pub struct Pooler {
    pub port: u16,
    child: Child,
    _folder: TempDir,
}

impl Pooler {
    /// `mode` is `session` or `transaction`.
    pub async fn start(postgres: u16, mode: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={postgres} user=beckon\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        let mut command = Command::new("pgbouncer");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        command
            .arg("pgbouncer.ini")
            .current_dir(&folder)
            .stderr(Stdio::null());
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        let pooler = Self {
            port,
            child: command.spawn().expect("install PgBouncer"),
            _folder: folder,
        };
        until("PgBouncer listens", async || {
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        })
        .await;
        pooler
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
