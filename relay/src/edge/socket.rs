//! A session over a WebSocket. A relay holds one for each host, so what is kept while idle is small.

mod lean;

use crate::edge::http::Refusal;
use crate::flow::lobby::Guest;
use crate::flow::outbox::{Outbox, frame};
use crate::relay::Relay;
use crate::relay::session::{Session, nonsense};
use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::wire::FromRelay;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{FutureExt, SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use lean::Lean;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::error::CapacityError;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::{Error, Message};

/// For the other side to read the `bye`: closing with its messages unread would reset the connection.
const LINGER: Duration = Duration::from_secs(1);

type WebSocket = Lean<TokioIo<Upgraded>>;

pub async fn upgrade(
    State(relay): State<Arc<Relay>>,
    Extension(guest): Extension<Arc<Guest>>,
    mut request: Request,
) -> Result<Response, Refusal> {
    let stripped = "this request is no WebSocket upgrade; have the proxy pass Upgrade on, or use long polling";
    let response =
        create_response_with_body(&request, Body::empty).map_err(|_| Problem::new(Code::BadRequest, stripped))?;
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(upgraded) = upgrade.await else { return };
        let (mut socket, stopping) = (Lean::new(TokioIo::new(upgraded)), relay.stopping.subscribe());
        let greeted = tokio::select! {
            greeted = greet(&relay, &guest, &mut socket) => greeted,
            () = guest.is_turned_out() => {
                let crowded = Problem::new(Code::Limit, "too many connections have yet to sign in; connect again");
                socket.send(bye(crowded)).now_or_never();
                return;
            }
        };
        match greeted {
            // A task of its own leaves behind what the greeting needed.
            Ok(session) => _ = tokio::spawn(serve(socket.widened().split(), session, stopping)),
            Err(problem) => hang_up(socket, problem).await,
        }
    });
    Ok(response)
}

/// An error may have something to tell the other side.
async fn greet(relay: &Arc<Relay>, guest: &Guest, socket: &mut WebSocket) -> Result<Session, Option<Problem>> {
    let hello = first_message(socket, guest).await?;
    Ok(Session::open(relay, guest, &hello.into_data()).await?)
}

async fn first_message<S>(socket: &mut Lean<S>, guest: &Guest) -> Result<Message, Option<Problem>>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let late = |_| Problem::new(Code::Unauthorized, "no hello came in time; connect again");
    timeout(guest.patience().hello, socket.next()).await.map_err(late)?.ok_or(None)?.map_err(complaint)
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
    let Ok(socket) = stream.reunite(sink) else { return };
    Box::pin(hang_up(socket, problem)).await;
}

async fn read(stream: &mut SplitStream<WebSocket>, session: &Session) -> Option<Problem> {
    loop {
        match stream.next().await? {
            Ok(Message::Text(text)) => session.receive(&text).await,
            Ok(Message::Close(_)) => return None,
            Ok(Message::Binary(bytes)) => session.take(bytes.len(), || Err(nonsense())).await,
            Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => session.take(0, || Ok(None)).await,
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

async fn hang_up(mut socket: WebSocket, problem: Option<Problem>) {
    let part = async {
        if let Some(problem) = problem {
            _ = socket.send(bye(problem)).await;
        }
        socket.wind_down().await
    };
    _ = timeout(LINGER, part).await;
}

fn bye(problem: Problem) -> Message {
    Message::Text(frame(&FromRelay::Bye { problem }))
}

fn complaint(error: Error) -> Option<Problem> {
    let Error::Capacity(CapacityError::MessageTooLong { max_size, .. }) = error else { return None };
    Some(Problem::new(Code::Limit, format!("that message is over {max_size} bytes; send a shorter one")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::lobby::{Lobby, PATIENCE, Patience};

    #[tokio::test]
    async fn a_socket_that_says_no_hello_in_time_is_told_so() {
        let guest = Lobby::new(4, Patience { hello: Duration::from_millis(1), ..PATIENCE }).enter().await;
        let (server, _silent) = tokio::io::duplex(64);
        let outcome = timeout(Duration::from_secs(5), first_message(&mut Lean::new(server), &guest)).await.unwrap();
        assert!(outcome.unwrap_err().unwrap().message.starts_with("no hello came in time"));
    }
}
