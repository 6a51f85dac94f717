//! A session over long polling, for where no WebSocket gets through. It lives on the relay that opened it;
//! a request that lands on another is passed there, so a load balancer needs no affinity.

use crate::cluster::{Note, RelayId};
use crate::http::{Body, Refusal, read_body};
use crate::lobby::Guest;
use crate::lock;
use crate::relay::Relay;
use crate::session::Session;
use crate::tokens::PollId;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use beckon_protocol::api::{Code, Poll, Problem};
use beckon_protocol::ids::{FleetId, Nonce};
use beckon_protocol::wire::MAX_FRAME_BYTES;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// Within the idle limit of every common proxy. A ping normally ends the wait sooner.
const WAIT: Duration = Duration::from_secs(22);
/// For another relay's answer, which may itself wait.
const WAIT_ELSEWHERE: Duration = Duration::from_secs(25);
/// A list may hold the largest message and more.
const MAX_SEND_BYTES: usize = 2 * MAX_FRAME_BYTES;
/// More than a host sends when it has all the runs that it may.
const MAX_SEND_MESSAGES: usize = 32_768;

/// One request of a session.
#[derive(Serialize, Deserialize)]
pub struct Errand {
    session: String,
    /// Messages to take in; with none, it asks for what waits.
    send: Option<Vec<String>>,
}

impl Errand {
    fn fleet(&self, relay: &Relay) -> Option<FleetId> {
        Some(relay.tokens.check_poll_id(&self.session)?.fleet)
    }
}

/// The response's body.
pub type Answer = Result<String, Problem>;
type Waiting = HashMap<Nonce, oneshot::Sender<Answer>>;

#[derive(Default)]
pub struct Polls {
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    /// Each other relay that lives, and the errands that it has yet to answer.
    peers: Mutex<HashMap<RelayId, Waiting>>,
}

impl Polls {
    pub fn meet(&self, peer: RelayId) {
        lock(&self.peers).entry(peer).or_default();
    }

    pub fn lose(&self, peer: RelayId) {
        lock(&self.peers).remove(&peer);
    }

    pub fn answer(&self, peer: RelayId, ticket: &Nonce, answer: Answer) {
        if let Some(asker) = lock(&self.peers).get_mut(&peer).and_then(|waiting| waiting.remove(ticket)) {
            _ = asker.send(answer);
        }
    }

    fn session(&self, id: &str) -> Option<Arc<Session>> {
        lock(&self.sessions).get(id).cloned()
    }
}

fn ended() -> Problem {
    Problem::new(Code::NotFound, "this polling session has ended; start a new one")
}

pub async fn open(
    State(relay): State<Arc<Relay>>,
    Extension(guest): Extension<Arc<Guest>>,
    Body(hello): Body<Box<RawValue>>,
) -> Result<Json<Poll>, Refusal> {
    let session = Arc::new(Session::open(&relay, &guest, hello.get().as_bytes()).await?);
    let crowded = || Problem::new(Code::Limit, "this fleet has too many polling sessions; try again in a minute");
    let place = session.fleet.quarters.polling_session().ok_or_else(crowded)?;
    let id = relay.tokens.poll_id(relay.journal.relay, session.fleet.id.clone());
    lock(&relay.polls.sessions).insert(id.clone(), session.clone());
    let poll = Poll { session: id.clone() };
    tokio::spawn(async move {
        session.keep_alive().await;
        lock(&relay.polls.sessions).remove(&id);
        drop(place);
    });
    Ok(Json(poll))
}

pub async fn send(
    State(relay): State<Arc<Relay>>,
    Extension(guest): Extension<Arc<Guest>>,
    request: Request,
) -> Result<StatusCode, Refusal> {
    let (session, elsewhere) = locate(&relay, &guest, request.headers())?;
    let messages: Vec<Box<RawValue>> = read_body(request, MAX_SEND_BYTES).await?;
    if messages.iter().any(|message| message.get().len() > MAX_FRAME_BYTES) {
        return Err(Refusal::too_large(MAX_FRAME_BYTES));
    }
    if messages.len() > MAX_SEND_MESSAGES {
        return Err(Problem::new(Code::Limit, format!("send at most {MAX_SEND_MESSAGES} messages at a time")).into());
    }
    let send = Some(messages.into_iter().map(|message| Box::<str>::from(message).into_string()).collect());
    run(&relay, Errand { session, send }, elsewhere).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn receive(
    State(relay): State<Arc<Relay>>,
    Extension(guest): Extension<Arc<Guest>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let (session, elsewhere) = locate(&relay, &guest, &headers)?;
    Ok(([(CONTENT_TYPE, "application/json")], run(&relay, Errand { session, send: None }, elsewhere).await?))
}

/// Runs another relay's errand, and answers it.
pub async fn oblige(relay: Arc<Relay>, ticket: Nonce, errand: Errand) {
    let (fleet, answer) = (errand.fleet(&relay), run(&relay, errand, None).await);
    relay.journal.tell(fleet.as_ref(), &Note::Answer { ticket, answer });
}

/// The session's id, and its relay if that is another.
fn locate(relay: &Relay, guest: &Guest, headers: &HeaderMap) -> Result<(String, Option<RelayId>), Problem> {
    let id = headers.get("beckon-poll").and_then(|id| id.to_str().ok()).unwrap_or_default();
    if let Some(session) = relay.polls.session(id) {
        guest.seat(&session.fleet.quarters);
        return Ok((id.to_owned(), None));
    }
    let PollId { relay: peer, fleet, .. } = relay.tokens.check_poll_id(id).ok_or_else(ended)?;
    if let Some(fleet) = relay.fleet(&fleet) {
        guest.seat(&fleet.quarters);
    }
    Ok((id.to_owned(), Some(peer)))
}

async fn run(relay: &Relay, errand: Errand, elsewhere: Option<RelayId>) -> Answer {
    if let Some(peer) = elsewhere {
        return pass_on(relay, errand, peer).await.unwrap_or_else(|| Err(ended()));
    }
    let session = relay.polls.session(&errand.session).ok_or_else(ended)?;
    if let Some(messages) = errand.send {
        for message in messages {
            session.receive(&message).await;
        }
        return Ok(String::new());
    }
    session.hear(Instant::now());
    let frames = timeout(WAIT, session.outbox.next()).await.unwrap_or(Some(Vec::new())).ok_or_else(ended)?;
    Ok(format!("[{}]", frames.iter().map(|frame| frame.as_str()).collect::<Vec<_>>().join(",")))
}

/// With no answer, messages may have been lost, so the session counts as ended.
async fn pass_on(relay: &Relay, errand: Errand, to: RelayId) -> Option<Answer> {
    let (ticket, (asker, answer)) = (Nonce::random(), oneshot::channel());
    {
        let mut peers = lock(&relay.polls.peers);
        let waiting = peers.get_mut(&to).filter(|_| relay.journal.is_healthy())?;
        // Before the map would grow, it sheds those who gave up.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|_, asker| !asker.is_closed());
        }
        waiting.insert(ticket.clone(), asker);
    }
    relay.journal.tell(errand.fleet(relay).as_ref(), &Note::Errand { to, ticket, errand });
    timeout(WAIT_ELSEWHERE, answer).await.ok()?.ok()
}
