//! A session over a WebSocket.

mod opening;

use crate::edge::http::Refusal;
use crate::fleet::frame;
use crate::flow::connections::Permit;
use crate::flow::outbox::Outbox;
use crate::relay::Relay;
use crate::relay::session::{Session, nonsense};
use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::wire::FromRelay;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{FutureExt, SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::CapacityError;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

/// For the other side to read the `bye`: closing with its messages unread would reset the connection.
const LINGER: Duration = Duration::from_secs(1);

/// The library's own is 128 KB, for each host. A usual report arrives in one read.
const READ_BUFFER_BYTES: usize = 4 * 1024;
/// Frames are gathered up to this before a write.
const WRITE_BUFFER_BYTES: usize = 4 * 1024;
/// Unsent, at most. The library answers pings by itself, and would gather pongs without end for one who never reads.
const MAX_UNSENT_BYTES: usize = 2 * MAX_FRAME_BYTES;

type WebSocket = WebSocketStream<TokioIo<Upgraded>>;

pub async fn upgrade(
    State(relay): State<Arc<Relay>>,
    Extension(permit): Extension<Arc<Permit>>,
    mut request: Request,
) -> Result<Response, Refusal> {
    let stripped =
        "this request is no WebSocket upgrade; have the proxy pass Upgrade on, or use long polling";
    let response = create_response_with_body(&request, Body::empty)
        .map_err(|_| Problem::new(Code::BadRequest, stripped))?;
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        if let Ok(upgraded) = upgrade.await {
            greet(&relay, &permit, TokioIo::new(upgraded)).await;
        }
    });
    Ok(response)
}

/// Reads the hello, and begins a session or hangs up.
async fn greet(relay: &Arc<Relay>, permit: &Permit, mut stream: TokioIo<Upgraded>) {
    let stopping = relay.stopping.subscribe();
    let crowded = || {
        Problem::new(
            Code::Limit,
            "too many connections have yet to sign in; connect again",
        )
    };
    let opening = tokio::select! {
        opening = opening::read(&mut stream, permit.patience().hello) => opening,
        () = permit.evicted() => {
            websocket(stream, Vec::new()).await.send(bye(crowded())).now_or_never();
            return;
        }
    };
    let mut socket = match opening {
        Ok(bytes) => websocket(stream, bytes).await,
        Err(problem) => return hang_up(websocket(stream, Vec::new()).await, problem).await,
    };
    let Some(Ok(hello)) = socket.next().await else {
        return hang_up(socket, None).await;
    };
    let hello = hello.into_data();
    let session = tokio::select! {
        session = Session::open(relay, permit, &hello) => session,
        () = permit.evicted() => {
            socket.send(bye(crowded())).now_or_never();
            return;
        }
    };
    match session {
        // A task of its own leaves behind what the greeting needed.
        Ok(session) => drop(tokio::spawn(serve(socket.split(), session, stopping))),
        Err(problem) => hang_up(socket, Some(problem)).await,
    }
}

/// `read` is what has already come.
async fn websocket(stream: TokioIo<Upgraded>, read: Vec<u8>) -> WebSocket {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(WRITE_BUFFER_BYTES)
        .max_write_buffer_size(MAX_UNSENT_BYTES)
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES));
    WebSocket::from_partially_read(stream, read, Role::Server, Some(config)).await
}

type Halves = (SplitSink<WebSocket, Message>, SplitStream<WebSocket>);

/// The relay waits for whoever holds `_stopping` before it stops.
async fn serve((mut sink, mut stream): Halves, session: Session, _stopping: watch::Receiver<bool>) {
    let problem = tokio::select! {
        biased;
        // A message for this member is the likeliest reason to be woken, and the most urgent.
        _ = write(&mut sink, &session.outbox) => None,
        () = session.keep_alive() => None,
        problem = read(&mut stream, &session) => problem,
    };
    drop(session);
    let Ok(socket) = stream.reunite(sink) else {
        return;
    };
    Box::pin(hang_up(socket, problem)).await;
}

async fn read(stream: &mut SplitStream<WebSocket>, session: &Session) -> Option<Problem> {
    loop {
        match stream.next().await? {
            Ok(Message::Text(text)) => session.receive(&text).await,
            Ok(Message::Close(_)) => return None,
            Ok(Message::Binary(bytes)) => session.take(bytes.len(), || Err(nonsense())).await,
            Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => {
                session.take(0, || Ok(None)).await
            }
            Err(error) => return complaint(error),
        }
    }
}

async fn write(sink: &mut SplitSink<WebSocket, Message>, outbox: &Outbox) -> Result<(), Error> {
    while let Some(frames) = outbox.next().await {
        for frame in frames {
            sink.feed(Message::Text(frame)).await?;
        }
        sink.flush().await?;
    }
    Ok(())
}

/// Says that it is closing, and discards whatever comes until the other side has closed too.
async fn hang_up(mut socket: WebSocket, problem: Option<Problem>) {
    let part = async {
        if let Some(problem) = problem {
            socket.feed(bye(problem)).await?;
        }
        // It fails if the other side began the closing, and the reply to that has yet to be flushed.
        if socket.close(None).await.is_err() {
            socket.flush().await?;
        }
        let mut stream = socket.into_inner();
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
        Ok::<(), Error>(())
    };
    if let Ok(Err(error)) = timeout(LINGER, part).await {
        tracing::trace!(%error, "a connection ended before its goodbye");
    }
}

fn bye(problem: Problem) -> Message {
    Message::Text(frame(&FromRelay::Bye { problem }))
}

fn complaint(error: Error) -> Option<Problem> {
    let Error::Capacity(CapacityError::MessageTooLong { max_size, .. }) = error else {
        return None;
    };
    Some(Problem::new(
        Code::Limit,
        format!("that message is over {max_size} bytes; send a shorter one"),
    ))
}
