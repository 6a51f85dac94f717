//! HTTP/1.1 to one origin, over one connection that is kept between requests.

use super::proxy::Kind;
use super::{Dialer, Error, Step, Stream, Target};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::{HeaderMap, Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use tokio::task::AbortHandle;
use tokio::time::timeout;

pub const USER_AGENT: &str = concat!("agent-bridge/", env!("CARGO_PKG_VERSION"));
/// A long poll ends within 25 s.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(35);
/// What a poor mobile link still carries; a body is given this much more time.
const SLOWEST_BYTES_PER_SECOND: u64 = 16 * 1024;
/// Several of the protocol's largest messages, or the list of ten thousand hosts.
const MAX_RESPONSE_BYTES: usize = 16 * 1024 * 1024;

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(super) struct Connection {
    pub sender: http1::SendRequest<Full<Bytes>>,
    driver: AbortHandle,
}

impl Connection {
    pub async fn over(stream: Stream) -> hyper::Result<Self> {
        // Some small proxies match header names by their usual case.
        let (sender, driver) = http1::Builder::new()
            .title_case_headers(true)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Self {
            sender,
            driver: tokio::spawn(driver.with_upgrades()).abort_handle(),
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// How long a slow link may take over this many bytes.
pub fn time_to_send(bytes: usize) -> Duration {
    Duration::from_secs(bytes as u64 / SLOWEST_BYTES_PER_SECOND)
}

pub struct Client {
    pub dialer: Dialer,
    pub target: Target,
    idle: Option<Connection>,
}

impl Client {
    pub fn new(dialer: Dialer, target: Target) -> Self {
        Self {
            dialer,
            target,
            idle: None,
        }
    }

    pub async fn request(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<Response, Error> {
        let authority = self.target.authority();
        // Proxies commonly tunnel to port 443 only, so plain HTTP is handed to them to forward.
        let forwarder = self
            .target
            .proxy()?
            .filter(|proxy| !self.target.tls && proxy.kind != Kind::Socks5);
        let uri = if forwarder.is_some() {
            &format!("http://{authority}{path}")
        } else {
            path
        };
        let mut request = Request::builder()
            .method(&method)
            .uri(uri)
            .header(header::HOST, authority);
        if let Some(credentials) = forwarder.as_ref().and_then(|proxy| proxy.authorization()) {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        if method != Method::GET {
            request = request.header(header::CONTENT_LENGTH, body.len());
        }
        if !headers.iter().any(|(name, _)| header::USER_AGENT == *name) {
            request = request.header(header::USER_AGENT, USER_AGENT);
        }
        let patience = RESPONSE_TIMEOUT + time_to_send(body.len());
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let request = request.body(Full::from(body)).map_err(|error| {
            Error::new(
                Step::Address,
                format!("cannot make a request to {authority} ({error}); check the settings"),
            )
        })?;

        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(
                Step::Http,
                format!("no answer from {authority} ({cause}); check the address and the network"),
            )
        };
        // Taken out while in use, so that a cancelled request leaves no half-read connection behind.
        let mut kept = self.idle.take();
        if let Some(connection) = &mut kept
            && connection.sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut connection = match (kept, &forwarder) {
            (Some(connection), _) => Ok(connection),
            (None, Some(proxy)) => Connection::over(self.dialer.dial_proxy(proxy).await?).await,
            (None, None) => Connection::over(self.dialer.dial(&self.target).await?).await,
        }
        .map_err(|error| failed(&error))?;
        let exchange = async {
            let (head, body) = connection
                .sender
                .send_request(request)
                .await
                .map_err(|e| failed(&e))?
                .into_parts();
            let body = Limited::new(body, MAX_RESPONSE_BYTES)
                .collect()
                .await
                .map_err(|e| failed(&e))?
                .to_bytes();
            Ok::<_, Error>(Response {
                status: head.status,
                headers: head.headers,
                body,
            })
        };
        let response = timeout(patience, exchange)
            .await
            .map_err(|_| failed(&"timed out"))??;
        self.idle = Some(connection);
        Ok(response)
    }
}
