//! A session over long polling, for where no WebSocket gets through. It lives on the relay that opened it.

use crate::http::{Body, Refusal, read_body};
use crate::lock;
use crate::relay::Relay;
use crate::session::Session;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use beckon_protocol::api::{Code, Poll, Problem};
use beckon_protocol::ids;
use beckon_protocol::wire::MAX_FRAME_BYTES;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::timeout;

/// Within the idle limit of every common proxy. A ping normally ends the wait sooner.
const WAIT: Duration = Duration::from_secs(22);
/// A list may hold the largest message and more.
const MAX_SEND_BYTES: usize = 2 * MAX_FRAME_BYTES;
/// Those that were replaced linger until they time out.
const MAX_SESSIONS: usize = 100_000;

#[derive(Default)]
pub struct Polls(Mutex<HashMap<String, Arc<Session>>>);

impl Polls {
    fn find(&self, headers: &HeaderMap) -> Result<Arc<Session>, Problem> {
        let id = headers.get("beckon-poll").and_then(|id| id.to_str().ok()).unwrap_or_default();
        lock(&self.0).get(id).cloned().ok_or_else(ended)
    }
}

fn ended() -> Problem {
    Problem::new(Code::NotFound, "this polling session has ended, or is on another relay; start a new one")
}

pub async fn open(State(relay): State<Arc<Relay>>, Body(hello): Body<Box<RawValue>>) -> Result<Json<Poll>, Refusal> {
    if lock(&relay.polls.0).len() >= MAX_SESSIONS {
        return Err(Problem::new(Code::Limit, "too many polling sessions; try again in a moment").into());
    }
    let (session, id) =
        (Arc::new(Session::open(&relay, hello.get().as_bytes()).await?), ids::encode(&ids::random::<32>()));
    lock(&relay.polls.0).insert(id.clone(), session.clone());
    let poll = Poll { session: id.clone() };
    tokio::spawn(async move {
        session.keep_alive().await;
        lock(&relay.polls.0).remove(&id);
    });
    Ok(Json(poll))
}

pub async fn send(State(relay): State<Arc<Relay>>, request: Request) -> Result<StatusCode, Refusal> {
    let session = relay.polls.find(request.headers())?;
    let messages: Vec<Box<RawValue>> = read_body(request, MAX_SEND_BYTES).await?;
    if messages.iter().any(|message| message.get().len() > MAX_FRAME_BYTES) {
        return Err(Refusal::too_large(MAX_FRAME_BYTES));
    }
    for message in messages {
        session.receive(message.get()).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn receive(State(relay): State<Arc<Relay>>, headers: HeaderMap) -> Result<impl IntoResponse, Refusal> {
    let session = relay.polls.find(&headers)?;
    session.hear();
    let frames = timeout(WAIT, session.outbox.next()).await.unwrap_or(Some(Vec::new())).ok_or_else(ended)?;
    let list = frames.iter().map(|frame| frame.as_str()).collect::<Vec<_>>().join(",");
    Ok(([(CONTENT_TYPE, "application/json")], format!("[{list}]")))
}
