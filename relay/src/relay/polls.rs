//! A session over long polling, for where no WebSocket gets through. It lives on the relay that opened it;
//! a request that lands on another is passed there, so a load balancer needs no affinity.

use super::Relay;
use crate::fleet::RelayId;
use crate::journal::{Answer, Note, PollRequest};
use crate::lock;
use crate::relay::session::Session;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{FleetId, Nonce};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// Within the idle limit of every common proxy. A ping normally ends the wait sooner.
const WAIT: Duration = Duration::from_secs(22);
/// For another relay's answer, which may itself wait.
const WAIT_ELSEWHERE: Duration = Duration::from_secs(25);

impl PollRequest {
    fn fleet(&self, relay: &Relay) -> Option<FleetId> {
        Some(relay.tokens.check_poll_id(&self.session)?.fleet)
    }
}

type Waiting = HashMap<Nonce, oneshot::Sender<Answer>>;

#[derive(Default)]
pub struct Polls {
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    /// Each other relay that lives, and the requests that it has yet to answer.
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
        if let Some(asker) = lock(&self.peers)
            .get_mut(&peer)
            .and_then(|waiting| waiting.remove(ticket))
        {
            _ = asker.send(answer);
        }
    }

    pub fn add(&self, id: String, session: Arc<Session>) {
        lock(&self.sessions).insert(id, session);
    }

    pub fn remove(&self, id: &str) {
        lock(&self.sessions).remove(id);
    }

    pub fn session(&self, id: &str) -> Option<Arc<Session>> {
        lock(&self.sessions).get(id).cloned()
    }
}

pub fn ended() -> Problem {
    Problem::new(
        Code::NotFound,
        "this polling session has ended; start a new one",
    )
}

/// Runs another relay's request, and answers it.
pub async fn answer_for_peer(relay: Arc<Relay>, ticket: Nonce, request: PollRequest) {
    let fleet = request.fleet(&relay);
    let answer = run(&relay, request, None).await;
    relay
        .journal
        .tell(fleet.as_ref(), &Note::Answer { ticket, answer });
}

pub async fn run(relay: &Relay, request: PollRequest, elsewhere: Option<RelayId>) -> Answer {
    if let Some(peer) = elsewhere {
        return pass_on(relay, request, peer)
            .await
            .unwrap_or_else(|| Err(ended()));
    }
    let session = relay.polls.session(&request.session).ok_or_else(ended)?;
    if let Some(messages) = request.send {
        for message in messages {
            session.receive(&message).await;
        }
        return Ok(String::new());
    }
    session.hear(Instant::now());
    let frames = timeout(WAIT, session.outbox.next())
        .await
        .unwrap_or(Some(Vec::new()))
        .ok_or_else(ended)?;
    Ok(format!(
        "[{}]",
        frames
            .iter()
            .map(|frame| frame.as_str())
            .collect::<Vec<_>>()
            .join(",")
    ))
}

/// With no answer, messages may have been lost, so the session counts as ended.
async fn pass_on(relay: &Relay, request: PollRequest, to: RelayId) -> Option<Answer> {
    let ticket = Nonce::random();
    let (asker, answer) = oneshot::channel();
    {
        let mut peers = lock(&relay.polls.peers);
        let waiting = peers.get_mut(&to).filter(|_| relay.journal.is_healthy())?;
        // Before the map would grow, it sheds those who gave up.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|_, asker| !asker.is_closed());
        }
        waiting.insert(ticket.clone(), asker);
    }
    relay.journal.tell(
        request.fleet(relay).as_ref(),
        &Note::PollRequest {
            to,
            ticket,
            request,
        },
    );
    timeout(WAIT_ELSEWHERE, answer).await.ok()?.ok()
}
