//! Just enough of a client for loopback: a connection, one HTTP request on it, and WebSockets.

use anyhow::{Context, ensure};
use beckon_protocol::wire::{FromRelay, ToRelay};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

/// The library's default of 128 KB would be gigabytes for a crowd.
const READ_BUFFER_BYTES: usize = 8 * 1024;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub type Socket = WebSocketStream<Box<dyn Stream>>;

/// A port on 127.0.0.1.
#[derive(Clone)]
pub struct Address {
    pub port: u16,
    pub tls: Option<TlsConnector>,
}

impl Address {
    pub async fn connect(&self) -> anyhow::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect("localhost".try_into()?, stream).await?),
            None => Box::new(stream),
        })
    }

    pub async fn socket(&self, path: &str) -> anyhow::Result<Socket> {
        let url = format!("ws://127.0.0.1:{}{path}", self.port);
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        Ok(
            tokio_tungstenite::client_async_with_config(url, self.connect().await?, Some(config))
                .await?
                .0,
        )
    }

    /// `route` is a method and a path. Each request has a connection of its own, as the bridge's do.
    pub async fn call<T: DeserializeOwned>(
        &self,
        route: &str,
        token: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let bearer = if token.is_empty() {
            String::new()
        } else {
            format!("authorization: Bearer {token}\r\n")
        };
        let request = request(
            route,
            &format!("connection: close\r\n{bearer}"),
            &serde_json::to_string(body)?,
        );
        let (mut stream, mut response) = (self.connect().await?, String::new());
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut response).await?;
        let (head, body) = response
            .split_once("\r\n\r\n")
            .context("the response was cut short")?;
        ensure!(
            head.starts_with("HTTP/1.1 2"),
            "{route} was refused: {body}"
        );
        Ok(serde_json::from_str(if body.is_empty() {
            "null"
        } else {
            body
        })?)
    }
}

pub fn request(route: &str, headers: &str, body: &str) -> String {
    format!(
        "{route} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}

pub async fn send(socket: &mut Socket, message: &ToRelay) -> anyhow::Result<()> {
    Ok(socket.send(serde_json::to_string(message)?.into()).await?)
}

/// The relay's next message. A ping is answered, and a refusal is an error.
pub async fn receive(socket: &mut Socket) -> anyhow::Result<FromRelay> {
    let frame = socket.next().await.context("the relay hung up")??;
    let message = serde_json::from_slice(&frame.into_data())?;
    match message {
        FromRelay::Ping { n } => send(socket, &ToRelay::Pong { n }).await?,
        FromRelay::Refused { problem, .. } | FromRelay::Bye { problem } => {
            return Err(problem.into());
        }
        _ => {}
    }
    Ok(message)
}
