//! Accepting connections and speaking HTTP on them, with a cap on their number and on how long one may
//! say nothing. It knows no route.

use crate::tls::Tls;
use anyhow::anyhow;
use axum::Router;
use axum::serve::{Listener, ListenerExt};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, watch};

/// Connections that have not become WebSockets. More wait in the kernel's queue.
const MAX_HTTP_CONNECTIONS: usize = 16_384;
/// A whole fleet reconnects at once after a restart. The kernel may allow fewer.
const BACKLOG: u32 = 16_384;
/// For a request's head, and so also for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// `flag` is the one that names this address.
pub fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<impl Listener<Addr = SocketAddr> + use<>> {
    let listen = || -> std::io::Result<TcpListener> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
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
pub async fn serve(mut listener: impl Listener, tls: Option<Tls>, router: Router, mut stopping: watch::Receiver<bool>) {
    let room = Arc::new(Semaphore::new(MAX_HTTP_CONNECTIONS));
    loop {
        let (place, (stream, _)) = tokio::select! {
            accepted = async { (room.clone().acquire_owned().await, listener.accept().await) } => accepted,
            _ = stopping.wait_for(|stopping| *stopping) => return,
        };
        let (tls, router, mut stopping) = (tls.clone(), router.clone(), stopping.clone());
        tokio::spawn(async move {
            match tls {
                None => speak_http(stream, router, stopping).await,
                Some(tls) => {
                    // Boxed, so that a relay behind a proxy pays nothing for a handshake's state.
                    let stream = tokio::select! {
                        stream = Box::pin(tls.accept(stream)) => stream.map(Box::new),
                        _ = stopping.wait_for(|stopping| *stopping) => None,
                    };
                    if let Some(stream) = stream {
                        speak_http(stream, router, stopping).await;
                    }
                }
            }
            drop(place);
        });
    }
}

async fn speak_http<S>(stream: S, router: Router, mut stopping: watch::Receiver<bool>)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = pin!(connection.with_upgrades());
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.wait_for(|stopping| *stopping) => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}
