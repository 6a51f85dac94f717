//! What an operator can set. Each setting is a flag and a `BECKON_*` variable.

use anyhow::Context;
use clap::Args;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use url::Url;

/// Where the relay keeps its state.
#[derive(Args, Clone, Default)]
pub struct Storage {
    /// The folder for the SQLite database [default: ~/.local/share/beckon-relay]
    #[arg(long, env = "BECKON_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Use PostgreSQL in place of SQLite: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "BECKON_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,
}

impl Storage {
    pub fn postgres_url(&self) -> Option<&str> {
        self.database_url.as_deref().map(str::trim).filter(|url| !url.is_empty())
    }

    pub fn folder(&self) -> anyhow::Result<PathBuf> {
        let shared = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let shared = shared.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
        let folder = self.data.clone().or_else(|| Some(shared?.join("beckon-relay")));
        folder.context("there is no home folder to keep the database in; name a folder with --data")
    }
}

#[derive(Args, Clone)]
pub struct Config {
    /// The address to listen on; port 0 takes any free port
    #[arg(long, env = "BECKON_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub storage: Storage,
    /// The URL by which hosts and phones reach the relay; it may have a path [default: the listening address]
    #[arg(long, env = "BECKON_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub public_url: Option<Url>,
    /// Admit a push service beyond the known ones; may be repeated
    #[arg(long = "push-origin", env = "BECKON_PUSH_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = web_url)]
    pub push_origins: Vec<Url>,
    /// A block that is answered within this time is never paged
    #[arg(long, env = "BECKON_PAGE_GRACE", value_name = "SECONDS", default_value_t = 5)]
    pub page_grace: u32,
    /// Page when a host with work in progress is out of contact for this long
    #[arg(long, env = "BECKON_SILENT_AFTER", value_name = "SECONDS", default_value_t = 120)]
    pub silent_after: u32,
    /// A host that joined by a reusable invite leaves the list when it is out of contact for this long
    #[arg(long, env = "BECKON_FORGET_AFTER", value_name = "SECONDS", default_value_t = 600)]
    pub forget_after: u32,
    /// Keep audit records for this long
    #[arg(long, env = "BECKON_KEEP_RECORDS", value_name = "DAYS", default_value_t = 90)]
    pub keep_records: u32,
    /// Keep finished runs for this long, unless they are locked
    #[arg(long, env = "BECKON_KEEP_RUNS", value_name = "DAYS", default_value_t = 7)]
    pub keep_runs: u32,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim().to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "give an address and a port, such as 127.0.0.1:8787 or 0.0.0.0:8787".to_owned())
}

pub(crate) fn web_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    url.ok_or_else(|| "give a URL such as https://beckon.example.com, with no user, query or fragment".to_owned())
}
