//! The real relay on an empty database of its own, with the database's durability left as it comes.

use crate::net::Address;
use crate::server::{self, Server};
use anyhow::Context;
use beckon_protocol::roster::link::Link;
use rustix::process::Signal;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Sqlite {
            "SQLite"
        } else {
            "PostgreSQL"
        })
    }
}

pub struct Relay {
    pub server: Server,
    pub address: Address,
    /// The flags that name its database.
    storage: Vec<String>,
    postgres: Option<Server>,
    folder: TempDir,
}

impl Relay {
    pub async fn start(database: Database, flags: &[&str]) -> anyhow::Result<Self> {
        let (folder, port) = (TempDir::new()?, server::free_port()?);
        let (mut storage, mut postgres) = (vec!["--data=data".to_owned()], None);
        if database == Database::Postgres {
            let port = server::free_port()?;
            postgres = Some(start_postgres(folder.path(), port).await?);
            storage.push(format!(
                "--database-url=postgres://beckon@127.0.0.1:{port}/postgres"
            ));
        }
        let mut command = server::command(server::built("beckon-relay")?, folder.path());
        command
            .args(["serve", "--listen", &format!("127.0.0.1:{port}")])
            .args(&storage)
            .args(flags);
        let server = Server::start(command, "is listening on").await?;
        Ok(Self {
            server,
            address: Address { port, tls: None },
            storage,
            postgres,
            folder,
        })
    }

    /// Ends TLS itself, with a certificate made for the occasion.
    #[allow(
        deprecated,
        reason = "ring is the one provider that the workspace builds"
    )]
    pub async fn start_with_tls(database: Database) -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
            -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
        server::output(server::command("openssl", folder.path()).args(request.split(' ')))?;
        let [cert, key] =
            ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&cert)?)?;
        let config = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ));
        let config = config
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut relay = Self::start(database, &["--tls-cert", &cert, "--tls-key", &key]).await?;
        relay.address.tls = Some(Arc::new(config).into());
        std::fs::copy(cert, relay.certificate())?;
        Ok(relay)
    }

    pub fn url(&self) -> String {
        let origin = if self.address.tls.is_some() {
            "https://localhost"
        } else {
            "http://127.0.0.1"
        };
        format!("{origin}:{}", self.address.port)
    }

    /// The file that a host must trust, if this relay ends TLS.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("certificate.pem")
    }

    /// The token that makes one more fleet.
    pub fn admit(&self) -> anyhow::Result<String> {
        let mut command = server::command(server::built("beckon-relay")?, self.folder.path());
        let said = server::output(
            command
                .args(["admit", "--json", "--public-url", &self.url()])
                .args(&self.storage),
        )?;
        match serde_json::from_str::<serde_json::Value>(&said)?["init_url"]
            .as_str()
            .map(Link::parse)
        {
            Some(Ok((_, Link::Init(token)))) => Ok(token),
            _ => anyhow::bail!("`admit` gave no link"),
        }
    }

    /// Its tables and indexes, without the write-ahead log, which both databases recycle.
    pub fn database_bytes(&self) -> anyhow::Result<f64> {
        if self.postgres.is_some() {
            return Ok(bytes_in(&self.folder.path().join("postgres/base"))? as f64);
        }
        // SQLite's file lags behind its log. The log's index has the size and the number of pages.
        let index = fs::read(self.folder.path().join("data/relay.db-shm"))?;
        let (size, pages) = index
            .get(14..16)
            .zip(index.get(20..24))
            .context("SQLite's index is cut short")?;
        Ok(f64::from(u16::from_ne_bytes(size.try_into()?))
            * f64::from(u32::from_ne_bytes(pages.try_into()?)))
    }
}

fn bytes_in(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?
            .map(|entry| bytes_in(&entry?.path()))
            .sum()
    } else {
        Ok(path.metadata()?.len())
    }
}

async fn start_postgres(folder: &Path, port: u16) -> anyhow::Result<Server> {
    // Debian keeps the server's programs off PATH.
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|one| one.path().join("bin"));
    let path: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let programs = path
        .into_iter()
        .chain(debian)
        .find(|folder| folder.join("initdb").exists());
    let programs = programs
        .context("PostgreSQL's server is not installed; install it, or give --database sqlite")?;
    if folder.metadata()?.uid() == 0 {
        chown(folder, Some(NOBODY), Some(NOBODY))?;
    }
    let owner = folder.metadata()?;
    let program = |name| {
        let mut command = server::command(programs.join(name), folder);
        command
            .args(["-D", "postgres"])
            .env("LC_ALL", "C")
            .uid(owner.uid())
            .gid(owner.gid());
        command
    };
    server::output(program("initdb").args([
        "-U",
        "beckon",
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--no-sync",
    ]))?;
    let mut command = program("postgres");
    command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
    let mut server = Server::start(command, "ready to accept connections").await?;
    // This ends its children too.
    server.stop = Signal::QUIT;
    Ok(server)
}
