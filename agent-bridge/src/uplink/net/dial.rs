//! From a URL to a stream of bytes: DNS, TCP, a proxy's tunnel and TLS. Behind a proxy, only the proxy's
//! own name is resolved here.

use super::http;
use super::proxy::{Kind, Proxy};
use super::tls::{CaFile, Trust};
use super::{Error, Step};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

/// For each step: enough for a satellite link with a lost packet or two.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// An address's head start over the next (RFC 8305), so that a firewall that drops IPv6 costs little.
const HEAD_START: Duration = Duration::from_millis(250);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

#[derive(Clone)]
pub struct Target {
    pub tls: bool,
    /// A name, or an address with no brackets.
    pub host: String,
    pub port: u16,
    url: Url,
}

impl Target {
    pub fn parse(url: &str) -> Result<Self, Error> {
        // The URL is never quoted: a webhook's is a secret.
        let bad = || {
            Error::new(
                Step::Address,
                "that is not a web address; write it as https://HOST[:PORT][/PATH]",
            )
        };
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(bad)?;
        let (host, port) = url
            .host_str()
            .zip(url.port_or_known_default())
            .ok_or_else(bad)?;
        Ok(Self {
            tls: url.scheme() == "https",
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            url,
        })
    }

    /// As in a `Host` header.
    pub fn authority(&self) -> &str {
        &self.url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    /// With the query.
    pub fn path(&self) -> &str {
        &self.url[url::Position::BeforePath..url::Position::AfterQuery]
    }

    pub fn is_loopback(&self) -> bool {
        let is_local =
            |address: std::net::IpAddr| address.is_loopback() || address.is_unspecified();
        self.host == "localhost"
            || self.host.ends_with(".localhost")
            || self.host.parse().is_ok_and(is_local)
    }

    pub fn proxy(&self) -> Result<Option<Proxy>, Error> {
        Proxy::choose(self, |name| std::env::var(name).ok())
    }
}

/// Clones share the roots, which are read at the first TLS connection.
#[derive(Clone)]
pub struct Dialer {
    remembered: PathBuf,
    given: Option<CaFile>,
    trust: Arc<OnceLock<Trust>>,
}

impl Dialer {
    pub fn new(home: &Home) -> Self {
        Self::trusting(home, None)
    }

    pub fn trusting(home: &Home, given: Option<CaFile>) -> Self {
        Self {
            remembered: CaFile::remembered(home),
            given,
            trust: Arc::default(),
        }
    }

    /// Keeps the CA that it was given, once that has proved useful.
    pub fn remember(&self, home: &Home) -> anyhow::Result<()> {
        self.given
            .as_ref()
            .map_or(Ok(()), |file| file.remember(home))
    }

    /// A stream whose far end is the target.
    pub async fn dial(&self, target: &Target) -> Result<Stream, Error> {
        let stream = match target.proxy()? {
            None => connect(&target.host, target.port, target.authority()).await?,
            Some(proxy) => {
                let stream = self.dial_proxy(&proxy).await?;
                let tunnel = async {
                    match proxy.kind {
                        Kind::Socks5 => socks(stream, &proxy, target).await,
                        Kind::Http | Kind::Https => tunnel(stream, &proxy, target).await,
                    }
                };
                timeout(STEP_TIMEOUT, tunnel)
                    .await
                    .map_err(|_| proxy.cannot_reach(target, "no answer in time"))??
            }
        };
        if target.tls {
            self.secure(stream, &target.host).await
        } else {
            Ok(stream)
        }
    }

    pub(super) async fn dial_proxy(&self, proxy: &Proxy) -> Result<Stream, Error> {
        let dial = async {
            let stream = connect(&proxy.host, proxy.port, &proxy.to_string()).await?;
            if proxy.kind == Kind::Https {
                self.secure(stream, &proxy.host).await
            } else {
                Ok(stream)
            }
        };
        dial.await.map_err(|error| Error {
            step: Step::Proxy,
            ..error
        })
    }

    async fn secure(&self, stream: Stream, host: &str) -> Result<Stream, Error> {
        let trust = self
            .trust
            .get_or_init(|| Trust::load(&self.remembered, self.given.as_ref()));
        let late = |_| {
            Error::new(
                Step::Tls,
                format!("TLS with {host} timed out; check that the firewall allows it"),
            )
        };
        timeout(STEP_TIMEOUT, trust.secure(stream, host))
            .await
            .map_err(late)?
    }
}

/// `what` names the far end to a person.
async fn connect(host: &str, port: u16, what: &str) -> Result<Stream, Error> {
    let found = timeout(STEP_TIMEOUT, lookup_host((host, port)))
        .await
        .ok()
        .and_then(Result::ok)
        .ok_or_else(|| {
            let fix =
                "check the name and the network, or set HTTPS_PROXY if a proxy is the only way out";
            Error::new(
                Step::Dns,
                format!("cannot reach {what}: DNS has no address for it; {fix}"),
            )
        })?;
    let addresses: Vec<_> = found.collect();
    let connected = timeout(STEP_TIMEOUT, race(addresses.clone())).await;
    let stream = connected
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .map_err(|error| {
            let fix = fix_for(error.kind(), &addresses, cfg!(target_os = "macos"));
            Error::new(
                Step::Connect,
                format!("cannot reach {what}: {}; {fix}", error.kind()),
            )
        })?;
    // Without it a message is only later.
    stream.set_nodelay(true).or_log("send without delay");
    Ok(Box::new(stream))
}

fn fix_for(failure: io::ErrorKind, addresses: &[SocketAddr], is_macos: bool) -> &'static str {
    let is_local_network = |address: &SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(address) => address.is_private() || address.is_link_local(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
    };
    match failure {
        io::ErrorKind::ConnectionRefused => "check the address, and that it is running",
        io::ErrorKind::HostUnreachable if is_macos && addresses.iter().any(is_local_network) => {
            "if it is up, macOS is keeping the daemon off the local network: allow your terminal under System Settings > \
             Privacy & Security > Local Network and run `agent-bridge daemon restart`, or stop the daemon and keep \
             `agent-bridge daemon` running in Terminal"
        }
        _ => {
            "check the network and the firewall's allowlist, or set HTTPS_PROXY if a proxy is the only way out"
        }
    }
}

async fn race(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut trying = FuturesUnordered::new();
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    loop {
        trying.extend(waiting.next().map(TcpStream::connect));
        match timeout(HEAD_START, trying.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            // A refusal says more than "no route" from a family of addresses that this host lacks.
            Ok(Some(Err(error)))
                if io::Error::kind(&failure) != io::ErrorKind::ConnectionRefused =>
            {
                failure = error
            }
            Ok(None) => return Err(failure),
            _ => {}
        }
    }
}

async fn tunnel(stream: Stream, proxy: &Proxy, target: &Target) -> Result<Stream, Error> {
    let broken = |error: &dyn std::error::Error| {
        Error::new(
            Step::Proxy,
            format!("{proxy} did not answer as an HTTP proxy ({error}); check its scheme and port"),
        )
    };
    let authority = format!(
        "{}:{}",
        target.url.host_str().unwrap_or_default(),
        target.port
    );
    let mut request = Request::connect(&authority).header(header::HOST, &authority);
    if let Some(credentials) = proxy.authorization() {
        request = request.header(header::PROXY_AUTHORIZATION, credentials);
    }
    let request = request
        .header(header::USER_AGENT, http::USER_AGENT)
        .body(Default::default());
    let mut connection = http::Connection::over(stream)
        .await
        .map_err(|error| broken(&error))?;
    let sent = connection
        .sender
        .send_request(request.map_err(|error| broken(&error))?);
    let response = sent.await.map_err(|error| broken(&error))?;
    match response.status() {
        status if status.is_success() => Ok(Box::new(TokioIo::new(
            hyper::upgrade::on(response)
                .await
                .map_err(|error| broken(&error))?,
        ))),
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(proxy.wants_credentials()),
        status if status.is_server_error() => Err(proxy.cannot_reach(target, &status.to_string())),
        status => Err(proxy.forbids(target, &status.to_string())),
    }
}

async fn socks(stream: Stream, proxy: &Proxy, target: &Target) -> Result<Stream, Error> {
    use tokio_socks::Error as Socks;
    let to = (target.host.as_str(), target.port);
    let connected = match &proxy.credentials {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(stream, to, user, password).await
        }
        None => Socks5Stream::connect_with_socket(stream, to).await,
    };
    match connected {
        Ok(stream) => Ok(stream.into_inner()),
        Err(
            Socks::NoAcceptableAuthMethods
            | Socks::PasswordAuthFailure(_)
            | Socks::AuthorizationRequired,
        ) => Err(proxy.wants_credentials()),
        Err(Socks::ConnectionNotAllowedByRuleset) => Err(proxy.forbids(target, "by its rules")),
        Err(error) => Err(proxy.cannot_reach(target, &error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mac_with_no_route_to_a_local_address_is_told_of_its_privacy_setting() {
        let failure = io::Error::from_raw_os_error(libc::EHOSTUNREACH).kind();
        let is_told = |address: &str, is_macos| {
            fix_for(failure, &[address.parse().unwrap()], is_macos)
                .contains("Privacy & Security > Local Network")
        };
        assert!(is_told("192.168.1.20:443", true) && is_told("[fd00::20]:443", true));
        assert!(!is_told("192.168.1.20:443", false) && !is_told("203.0.113.20:443", true));
    }
}
