//! A session over a WebSocket. A relay holds one for each host, so what is kept while idle is small.

use crate::http::Refusal;
use crate::outbox::{Outbox, frame};
use crate::relay::Relay;
use crate::session::Session;
use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::wire::{FromRelay, MAX_FRAME_BYTES};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

/// The default is 128 KB a socket. A larger message grows it.
const READ_BUFFER_BYTES: usize = 2048;
/// Frames are gathered up to this before a write.
const WRITE_BUFFER_BYTES: usize = 16 * 1024;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// For the other side to read the `bye`: closing with its messages unread would reset the connection.
const LINGER: Duration = Duration::from_secs(1);

pub async fn upgrade(
    State(relay): State<Arc<Relay>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let stripped = "this request is no WebSocket upgrade; have the proxy pass Upgrade on, or use long polling";
    let upgrade = upgrade.map_err(|_| Problem::new(Code::BadRequest, stripped))?;
    let crowded = |_| Problem::new(Code::Limit, "too many connections have yet to sign in; try again in a moment");
    let place = relay.strangers.clone().try_acquire_owned().map_err(crowded)?;
    Ok(upgrade
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(WRITE_BUFFER_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_message_size(MAX_FRAME_BYTES)
        .on_upgrade(move |socket| {
            // A task of its own leaves behind what the upgrade needed.
            let (sink, stream) = socket.split();
            tokio::spawn(serve(relay, sink, stream, place));
            std::future::ready(())
        }))
}

type Sink = SplitSink<WebSocket, Message>;
type Stream = SplitStream<WebSocket>;

async fn serve(relay: Arc<Relay>, mut sink: Sink, mut stream: Stream, place: OwnedSemaphorePermit) {
    let _stopping = relay.stopping.subscribe();
    if let Some(session) = Box::pin(greet(&relay, &mut sink, &mut stream)).await {
        drop(place);
        tokio::select! {
            () = read(&mut stream, &session) => {}
            _ = write(&mut sink, &session.outbox) => {}
            () = session.keep_alive() => {}
        }
    }
    let close = async {
        _ = sink.close().await;
        while let Some(Ok(_)) = stream.next().await {}
    };
    _ = Box::pin(timeout(LINGER, close)).await;
}

async fn greet(relay: &Arc<Relay>, sink: &mut Sink, stream: &mut Stream) -> Option<Session> {
    let session = match timeout(HELLO_TIMEOUT, stream.next()).await {
        Ok(hello) => Session::open(relay, &hello?.ok()?.into_data()).await,
        Err(_) => Err(Problem::new(Code::Unauthorized, "no hello came in time; connect again")),
    };
    match session {
        Ok(session) => Some(session),
        Err(problem) => {
            _ = timeout(LINGER, sink.send(Message::Text(frame(&FromRelay::Bye { problem })))).await;
            None
        }
    }
}

async fn read(stream: &mut Stream, session: &Session) {
    while let Some(Ok(message)) = stream.next().await {
        match message {
            Message::Text(text) => session.receive(&text).await,
            Message::Close(_) => return,
            // It costs its sender what any other nonsense does.
            Message::Binary(_) => session.receive("").await,
            Message::Ping(_) | Message::Pong(_) => session.hear(),
        }
    }
}

async fn write(sink: &mut Sink, outbox: &Outbox) -> Result<(), axum::Error> {
    while let Some(frames) = outbox.next().await {
        for frame in frames {
            sink.feed(Message::Text(frame)).await?;
        }
        sink.flush().await?;
    }
    Ok(())
}
