//! What an operator can set. Each setting is a flag and a `BECKON_*` variable.

pub(crate) mod contact;
pub(crate) mod logging;
pub(crate) mod variables;

use anyhow::{Context, anyhow};
use clap::builder::ArgPredicate;
use clap::{Arg, Args};
use logging::LogFormat;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use std::ffi::OsStr;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use url::{Host, Url};

pub(crate) const DEFAULT_LISTEN: &str = "127.0.0.1:8787";
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

/// Where the relay keeps its state.
#[derive(Args, Clone, Default)]
pub struct Storage {
    /// The folder for the SQLite database [default: $BECKON_DATA, or ~/.local/share/beckon-relay]
    #[arg(long, global = true, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Use PostgreSQL in place of SQLite: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(
        long,
        global = true,
        env = "BECKON_DATABASE_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    pub database_url: Option<String>,
    /// A file that holds PostgreSQL's password, to keep it out of the URL
    #[arg(
        long,
        global = true,
        env = "BECKON_DATABASE_PASSWORD_FILE",
        value_name = "FILE",
        requires = "database_url"
    )]
    pub database_password_file: Option<PathBuf>,
}

impl Storage {
    pub fn postgres_url(&self) -> Option<&str> {
        self.database_url
            .as_deref()
            .map(str::trim)
            .filter(|url| !url.is_empty())
    }

    /// None for SQLite. An `@` past the host shows a password that was cut at a `/`, `?` or `#`: it would be taken
    /// for the server's name, and printed.
    pub(crate) fn checked_url(&self) -> anyhow::Result<Option<Url>> {
        let is_cut = |url: &Url| {
            [url.path(), url.fragment().unwrap_or_default()]
                .iter()
                .any(|part| part.contains('@'))
                || url.query_pairs().any(|(key, _)| key.contains('@'))
        };
        let check = |url| {
            Url::parse(url)
                .ok()
                .filter(|url| matches!(url.scheme(), "postgres" | "postgresql") && !is_cut(url))
                .context(
                    "the database URL is not valid; write postgres://USER:PASSWORD@HOST/DATABASE, with any / ? # or @ \
                 in a name or password percent-encoded, or leave it out for SQLite",
                )
        };
        self.postgres_url().map(check).transpose()
    }

    /// Whether `--data` was typed, though PostgreSQL is used. The variable does not count: the image always sets it.
    pub(crate) fn ignores_data(&self) -> bool {
        self.data.is_some() && self.postgres_url().is_some()
    }

    /// Which database this is, for a person. It holds no password.
    pub(crate) fn name(&self) -> String {
        if self.postgres_url().is_none() {
            return format!(
                "the database in {}",
                self.folder().unwrap_or_default().display()
            );
        }
        let options = self
            .checked_url()
            .ok()
            .flatten()
            .and_then(|url| PgConnectOptions::from_url(&url).ok());
        let Some(to) = options else {
            return "PostgreSQL".to_owned();
        };
        let host = to
            .get_socket()
            .map_or(to.get_host().into(), |socket| socket.to_string_lossy());
        format!(
            "PostgreSQL at {host}:{}/{}",
            to.get_port(),
            to.get_database().unwrap_or(to.get_username())
        )
    }

    pub fn password(&self) -> anyhow::Result<Option<String>> {
        let Some(file) = &self.database_password_file else {
            return Ok(None);
        };
        let bytes = std::fs::read(file).map_err(|error| {
            anyhow!(
                "cannot read {}: {error}; check --database-password-file",
                file.display()
            )
        })?;
        Ok(Some(
            encoding_rs::UTF_8
                .decode(&bytes)
                .0
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        ))
    }

    pub fn folder(&self) -> anyhow::Result<PathBuf> {
        let shared = std::env::var_os("XDG_DATA_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let shared = shared.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
        let named = std::env::var_os("BECKON_DATA")
            .filter(|path| !is_blank(path))
            .map(PathBuf::from);
        let folder = self
            .data
            .clone()
            .or(named)
            .or_else(|| Some(shared?.join("beckon-relay")));
        folder.context("there is no home folder to keep the database in; name a folder with --data")
    }
}

/// Where the relay's certificate comes from. With none of these it speaks plain HTTP, for a proxy in front.
#[derive(Args, Clone)]
pub struct Https {
    /// Serve HTTPS for this name, on 0.0.0.0:443 by default. Unless files are given, this gets and renews a certificate by ACME, and accepts the authority's terms
    #[arg(long, env = "BECKON_DOMAIN", value_name = "NAME", value_parser = domain)]
    pub domain: Option<String>,
    /// The certificate authority for --domain
    #[arg(long, env = "BECKON_ACME_DIRECTORY", value_name = "URL", default_value = LETS_ENCRYPT, value_parser = web_url)]
    pub acme_directory: Url,
    /// Serve HTTPS with this PEM certificate chain, which is read again when it changes
    #[arg(
        long,
        env = "BECKON_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(
        long,
        env = "BECKON_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    pub tls_key: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub struct Config {
    /// The address to listen on; port 0 takes any free port
    #[arg(long, env = "BECKON_LISTEN", value_name = "ADDR", default_value = DEFAULT_LISTEN, value_parser = address)]
    #[arg(default_value_if("domain", ArgPredicate::IsPresent, "0.0.0.0:443"))]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub https: Https,
    /// The URL by which hosts and phones reach the relay; it may have a path [default: the domain, or the listening address]
    #[arg(long, env = "BECKON_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub public_url: Option<Url>,
    /// Where the files of `export-app` are served; the relay then serves no app of its own
    #[arg(long, env = "BECKON_APP_URL", value_name = "URL", value_parser = web_url)]
    pub app_url: Option<Url>,
    /// Admit a push service beyond the known ones; may be repeated
    #[arg(long = "push-origin", env = "BECKON_PUSH_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = web_url)]
    pub push_origins: Vec<Url>,
    /// Whom push services may contact about this relay: an email address or an https URL [default: the public URL, if it has a public name]
    #[arg(long, env = "BECKON_PUSH_CONTACT", value_name = "CONTACT", value_parser = contact::parse)]
    pub push_contact: Option<String>,
    /// A block that is answered within this time is never paged
    #[arg(
        long,
        env = "BECKON_PAGE_GRACE",
        value_name = "SECONDS",
        default_value_t = 5
    )]
    pub page_grace: u32,
    /// Page when a host with work in progress is out of contact for this long
    #[arg(
        long,
        env = "BECKON_SILENT_AFTER",
        value_name = "SECONDS",
        default_value_t = 120
    )]
    pub silent_after: u32,
    /// A host that joined by a reusable invite leaves the list when it is out of contact for this long
    #[arg(
        long,
        env = "BECKON_FORGET_AFTER",
        value_name = "SECONDS",
        default_value_t = 600
    )]
    pub forget_after: u32,
    /// Keep audit records for this long
    #[arg(long, env = "BECKON_KEEP_RECORDS", value_name = "DAYS", default_value_t = 90, value_parser = days)]
    pub keep_records: u32,
    /// Keep finished runs for this long, unless they are locked
    #[arg(long, env = "BECKON_KEEP_RUNS", value_name = "DAYS", default_value_t = 7, value_parser = days)]
    pub keep_runs: u32,
    /// Serve Prometheus metrics and /healthz on this address too, in plain HTTP; keep it private
    #[arg(long, env = "BECKON_METRICS_LISTEN", value_name = "ADDR", value_parser = address)]
    pub metrics_listen: Option<SocketAddr>,
    /// The form of the log on standard error
    #[arg(
        long,
        env = "BECKON_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub log_format: LogFormat,
}

impl Config {
    /// How hosts and phones reach a relay that listens on `address`.
    pub fn url(&self, address: SocketAddr) -> Result<Url, url::ParseError> {
        let scheme = if self.https.tls_cert.is_some() {
            "https"
        } else {
            "http"
        };
        match (&self.public_url, &self.https.domain) {
            (Some(url), _) => Ok(url.clone()),
            (_, Some(domain)) => Url::parse(&format!("https://{domain}")),
            _ if address.ip().is_unspecified() => {
                Url::parse(&format!("{scheme}://localhost:{}", address.port()))
            }
            _ => Url::parse(&format!("{scheme}://{address}")),
        }
    }
}

/// A variable that is set but blank, as a container's often is, counts as unset. A blank database URL is left for
/// [`Storage::postgres_url`], so that a password file may stay set beside it.
pub(crate) fn without_blank_variable(flag: Arg) -> Arg {
    let value = flag.get_env().and_then(std::env::var_os);
    if flag.get_id() != "database_url" && value.is_some_and(|value| is_blank(&value)) {
        flag.env(None)
    } else {
        flag
    }
}

fn is_blank(value: &OsStr) -> bool {
    value.as_encoded_bytes().trim_ascii().is_empty()
}

/// Where to connect, on this machine, to what listens on `address`.
pub(crate) fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}

/// In lower case and ASCII. A name pasted as `https://NAME/` is taken too.
fn domain(text: &str) -> Result<String, String> {
    let text = text.trim().to_lowercase();
    let is_name = |name: &str| {
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        name.contains('.') && name.split('.').all(is_label)
    };
    match Host::parse(
        text.trim_start_matches("https://")
            .trim_end_matches(['/', '.']),
    ) {
        Ok(Host::Domain(name)) if is_name(&name) => Ok(name),
        _ => Err(
            "give a name such as beckon.example.com; a port or a path goes in --public-url"
                .to_owned(),
        ),
    }
}

/// To some programs 0 means for ever, and here it would mean not at all.
fn days(text: &str) -> Result<u32, String> {
    let days = text.trim().parse().ok().filter(|days| *days > 0);
    days.ok_or_else(|| {
        "give a whole number of days, from 1; 36500 keeps everything for a century".to_owned()
    })
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text
        .trim()
        .to_socket_addrs()
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        "give an address and a port, such as 127.0.0.1:8787 or 0.0.0.0:8787".to_owned()
    })
}

pub(crate) fn web_url(text: &str) -> Result<Url, String> {
    let is_plain =
        |url: &Url| url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    url.ok_or_else(|| {
        "give a URL such as https://beckon.example.com, with no user, query or fragment".to_owned()
    })
}
