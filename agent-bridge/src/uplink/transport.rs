//! The two ways to carry the protocol: a WebSocket, and long polling for where none gets through.

use super::outbox::encode;
use crate::uplink::net::{Error, Relay, Step, Stream};
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::api::Poll;
use beckon_protocol::wire::{FromRelay, ToRelay};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::Method;
use serde_json::value::RawValue;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::tungstenite::{self, Message, protocol::WebSocketConfig};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

pub const WEBSOCKET: &str = "websocket";
pub const LONG_POLLING: &str = "long-polling";

/// Some proxies neither pass an upgrade on nor refuse it, or pass it and then hold every frame.
const UPGRADE_TIMEOUT: Duration = Duration::from_secs(8);
/// A host receives little, and the library's default is 128 KiB.
const READ_BUFFER_BYTES: usize = 8 * 1024;
/// Between empty polls, should something answer them at once.
const POLL_SPACING: Duration = Duration::from_millis(500);

type Socket = WebSocketStream<Stream>;

pub enum Writer {
    Socket(SplitSink<Socket, Message>),
    Poll(Box<Relay>),
}

pub struct Reader {
    source: Source,
    unread: VecDeque<FromRelay>,
}

enum Source {
    Socket(SplitStream<Socket>),
    Poll(Box<Relay>),
}

async fn upgrade(relay: &Relay) -> Result<Socket, Error> {
    let stream = relay.dialer().dial(relay.target()).await?;
    // The stream is already secured, so the scheme only has to parse.
    let url = format!(
        "ws://{}{}",
        relay.target().authority(),
        relay.path("socket")
    );
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(Some(MAX_FRAME_BYTES))
        .max_frame_size(Some(MAX_FRAME_BYTES));
    match timeout(
        UPGRADE_TIMEOUT,
        client_async_with_config(url, stream, Some(config)),
    )
    .await
    {
        Ok(Ok((socket, _))) => Ok(socket),
        Ok(Err(tungstenite::Error::Http(response))) => Err(no_upgrade(response.status())),
        Ok(Err(error)) => Err(no_upgrade(error)),
        Err(_) => Err(no_upgrade("no answer in time")),
    }
}

/// A WebSocket that has carried the `hello` out and a message back.
pub async fn socket(relay: &Relay, hello: &ToRelay) -> Result<(Writer, Reader), Error> {
    let (sink, stream) = upgrade(relay).await?.split();
    let mut writer = Writer::Socket(sink);
    let mut reader = Reader::new(Source::Socket(stream));
    let greet = async {
        writer.write(vec![encode(hello)]).await?;
        reader.next().await
    };
    let first = timeout(UPGRADE_TIMEOUT, greet)
        .await
        .map_err(|_| no_upgrade("its frames are held back"))?;
    reader
        .unread
        .push_front(first.map_err(|_| no_upgrade("it is cut at once"))?);
    Ok((writer, reader))
}

/// Whether a WebSocket carries frames both ways. It opens no session: the relay's refusal is the proof.
pub async fn probe(relay: &Relay) -> Result<(), Error> {
    socket(relay, &ToRelay::Ping { n: 0 }).await.map(drop)
}

pub async fn poll(mut relay: Relay, hello: &ToRelay) -> Result<(Writer, Reader), Error> {
    let Poll { session } = relay.post("poll", hello).await?;
    relay.enter_poll(session);
    Ok((
        Writer::Poll(Box::new(relay.another())),
        Reader::new(Source::Poll(Box::new(relay))),
    ))
}

impl Writer {
    pub async fn write(&mut self, batch: Vec<String>) -> Result<(), Error> {
        match self {
            Self::Socket(sink) => {
                for json in batch {
                    sink.feed(Message::text(json)).await.map_err(lost)?;
                }
                sink.flush().await.map_err(lost)
            }
            Self::Poll(relay) => relay
                .call(
                    Method::POST,
                    "poll/send",
                    format!("[{}]", batch.join(",")).into_bytes(),
                )
                .await
                .map(drop),
        }
    }
}

impl Reader {
    fn new(source: Source) -> Self {
        Self {
            source,
            unread: VecDeque::new(),
        }
    }

    pub async fn next(&mut self) -> Result<FromRelay, Error> {
        // What does not parse is a later version's, and is passed over like an unknown kind.
        let parse = |json: &str| serde_json::from_str(json).unwrap_or(FromRelay::Unknown);
        loop {
            if let Some(message) = self.unread.pop_front() {
                return Ok(message);
            }
            match &mut self.source {
                Source::Socket(stream) => match stream.next().await.transpose().map_err(lost)? {
                    Some(Message::Text(json)) => return Ok(parse(&json)),
                    Some(Message::Close(_)) | None => return Err(lost("it was closed")),
                    Some(_) => {}
                },
                Source::Poll(relay) => {
                    let next = Instant::now() + POLL_SPACING;
                    let messages: Vec<Box<RawValue>> =
                        relay.post("poll/receive", &serde_json::json!({})).await?;
                    if messages.is_empty() {
                        sleep_until(next).await;
                    }
                    self.unread
                        .extend(messages.iter().map(|json| parse(json.get())));
                }
            }
        }
    }
}

fn no_upgrade(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Step::Upgrade,
        format!("no WebSocket gets through ({cause})"),
    )
}

fn lost(cause: impl std::fmt::Display) -> Error {
    let fix = "reconnecting (check the relay and the network if it lasts)";
    Error::new(
        Step::Http,
        format!("the connection to the relay was lost ({cause}); {fix}"),
    )
}
