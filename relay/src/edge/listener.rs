//! Accepting connections and speaking HTTP on them, each with a permit and a limit on how
//! long it may say nothing. It knows no route.

use crate::edge::tls::Tls;
use crate::flow::connections::{AnonymousConnections, PATIENCE, Permit};
use crate::flow::rate::Rate;
use crate::lock;
use anyhow::anyhow;
use axum::Router;
use axum::serve::{Listener, ListenerExt};
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::time::timeout;

/// A whole fleet reconnects at once after a restart. The kernel may allow fewer.
const BACKLOG: u32 = 16_384;
/// Beckon's own headers are under 2 KB. A proxy that signs people in may add 12 KB of cookies, and tokens beside them.
const MAX_HEAD_BYTES: usize = 32 * 1024;
/// The library's own limit. Setting another would cost each request an allocation.
const MAX_HEADERS: usize = 100;

/// `flag` is the one that names this address.
pub fn bind(
    address: SocketAddr,
    flag: &str,
) -> anyhow::Result<impl Listener<Addr = SocketAddr> + use<>> {
    let listen = || -> std::io::Result<TcpListener> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener = listen().map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use; stop what uses it, or choose another with {flag}")
        }
        ErrorKind::PermissionDenied => {
            anyhow!("this user may not listen on {address}; grant CAP_NET_BIND_SERVICE, or choose a port above 1023 with {flag}")
        }
        _ => anyhow!("cannot listen on {address}: {error}; choose another address with {flag}"),
    })?;
    Ok(listener.tap_io(|stream| _ = stream.set_nodelay(true)))
}

/// Serves until `stopping` turns true; requests under way then finish.
pub async fn serve(
    mut listener: impl Listener,
    tls: Option<Tls>,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let anonymous = AnonymousConnections::new(
        rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX),
        PATIENCE,
    );
    loop {
        let ((stream, _), permit) = tokio::select! {
            accepted = async { (listener.accept().await, anonymous.admit().await) } => accepted,
            _ = stopping.wait_for(|stopping| *stopping) => return,
        };
        let tls = tls.clone();
        let router = router.clone();
        let stopping = stopping.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = speak(stream, tls, &permit, router, stopping) => {}
                () = permit.evicted() => {}
            }
        });
    }
}

async fn speak<S>(
    stream: S,
    tls: Option<Tls>,
    permit: &Arc<Permit>,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let Some(tls) = tls else {
        return speak_http(stream, permit, router, stopping).await;
    };
    // Boxed, so that a relay behind a proxy pays nothing for a handshake's state.
    let stream = tokio::select! {
        stream = Box::pin(timeout(permit.patience().tls_handshake, tls.accept(stream))) => {
            stream.ok().flatten().map(Box::new)
        }
        _ = stopping.wait_for(|stopping| *stopping) => None,
    };
    if let Some(stream) = stream {
        speak_http(stream, permit, router, stopping).await;
    }
}

async fn speak_http<S>(
    stream: S,
    permit: &Arc<Permit>,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(permit.patience().head);
    http.max_buf_size(MAX_HEAD_BYTES)
        .max_header_size(MAX_HEAD_BYTES);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(permit.clone());
        let permit = permit.clone();
        router.call(request).inspect(move |_| permit.end_request())
    });
    let connection = http.serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection.with_upgrades());
    tokio::select! {
        ended = connection.as_mut() => return ended.unwrap_or_else(explain),
        _ = stopping.wait_for(|stopping| *stopping) => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}

/// The library answers a bare 431, so only the log can say why. Anyone can cause it, so that is done once a minute.
fn explain(error: hyper::Error) {
    static WARNINGS: LazyLock<Mutex<Rate>> =
        LazyLock::new(|| Rate::new(Duration::from_secs(60), 1).into());
    if error.is_parse_too_large() && lock(&WARNINGS).allows(Instant::now()) {
        tracing::warn!(
            "refused a request with over {} KB or {MAX_HEADERS} lines of headers; \
             the relay reads no cookies, so have the proxy leave them out",
            MAX_HEAD_BYTES >> 10
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edge::http::Body;
    use crate::flow::connections::Patience;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    const BRIEF: Duration = Duration::from_millis(1);
    const HOUR: Duration = Duration::from_secs(3600);
    const ENDLESS: Patience = Patience {
        tls_handshake: HOUR,
        head: HOUR,
        body: HOUR,
        hello: HOUR,
    };

    /// What a connection is told before it is closed, if it says this much and stays.
    async fn last_words(patience: Patience, tls: Option<Tls>, said: &str) -> String {
        let (permit, stopping) = (
            AnonymousConnections::new(4, patience).admit().await,
            watch::Sender::new(false),
        );
        let router = Router::new().fallback(async |_: Body<()>| ());
        let ((server, mut client), mut words) = (duplex(4096), String::new());
        client.write_all(said.as_bytes()).await.unwrap();
        let conversation = speak(server, tls, &permit, router, stopping.subscribe());
        timeout(Duration::from_secs(5), conversation)
            .await
            .expect("it is closed");
        client.read_to_string(&mut words).await.unwrap();
        words
    }

    #[tokio::test]
    async fn a_tls_handshake_that_stalls_is_closed() {
        let patience = Patience {
            tls_handshake: BRIEF,
            ..ENDLESS
        };
        assert_eq!(
            last_words(patience, Some(Tls::without_a_certificate()), "\x16\x03").await,
            ""
        );
    }

    #[tokio::test]
    async fn a_connection_is_closed_when_its_first_head_or_its_next_is_late() {
        let patience = Patience {
            head: BRIEF,
            ..ENDLESS
        };
        assert_eq!(last_words(patience, None, "").await, "");
        assert_eq!(
            last_words(patience, None, "GET / HTTP/1.1\r\nhost").await,
            ""
        );
        let whole = "POST / HTTP/1.1\r\ncontent-length: 4\r\n\r\nnull";
        assert!(
            last_words(patience, None, whole)
                .await
                .starts_with("HTTP/1.1 200")
        );
    }

    #[tokio::test]
    async fn a_body_that_stalls_is_refused_and_its_connection_closed() {
        let half = "POST / HTTP/1.1\r\ncontent-length: 4\r\n\r\nnu";
        let words = last_words(
            Patience {
                body: BRIEF,
                ..ENDLESS
            },
            None,
            half,
        )
        .await;
        assert!(
            words.starts_with("HTTP/1.1 400") && words.contains("took too long"),
            "{words}"
        );
    }
}
