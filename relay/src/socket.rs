//! A session over a WebSocket. A relay holds one for each host, so what is kept while idle is small.

mod lean;

use crate::http::Refusal;
use crate::outbox::{Outbox, frame};
use crate::relay::Relay;
use crate::session::Session;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::wire::FromRelay;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt, TryFutureExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use lean::Lean;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::{Error, Message};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// For the other side to read the `bye`: closing with its messages unread would reset the connection.
const LINGER: Duration = Duration::from_secs(1);

pub async fn upgrade(State(relay): State<Arc<Relay>>, mut request: Request) -> Result<Response, Refusal> {
    let stripped = "this request is no WebSocket upgrade; have the proxy pass Upgrade on, or use long polling";
    let response =
        create_response_with_body(&request, Body::empty).map_err(|_| Problem::new(Code::BadRequest, stripped))?;
    let crowded = |_| Problem::new(Code::Limit, "too many connections have yet to sign in; try again in a moment");
    let place = relay.strangers.clone().try_acquire_owned().map_err(crowded)?;
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(upgrade.map_ok(|upgraded| {
        // A task of its own leaves behind what the upgrade needed.
        let (sink, stream) = Lean::new(TokioIo::new(upgraded)).split();
        tokio::spawn(serve(relay, sink, stream, place));
    }));
    Ok(response)
}

type WebSocket = Lean<TokioIo<Upgraded>>;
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
            Message::Binary(_) | Message::Frame(_) => session.receive("").await,
            Message::Ping(_) | Message::Pong(_) => session.hear(),
        }
    }
}

async fn write(sink: &mut Sink, outbox: &Outbox) -> Result<(), Error> {
    while let Some(frames) = outbox.next().await {
        for frame in frames {
            sink.feed(Message::Text(frame)).await?;
        }
        sink.flush().await?;
    }
    Ok(())
}
