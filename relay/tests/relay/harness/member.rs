//! Hosts and devices that sign as the real ones do. What they would seal is any text: the relay cannot tell.

use super::{Api, DEADLINE, Relay, id};
use beckon_protocol::api::{
    Challenge, Code, Entries, Founding, Marked, Poll, Problem, Session, SignIn,
};
use beckon_protocol::ids::{FleetId, MemberId};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::page::Summary;
use beckon_protocol::roster::{Grant, Head, Pass, Role, Roster};
use beckon_protocol::seal::Sealed;
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::update::{Alert, Envelope, Mark, Reason, Record, State, Update};
use beckon_protocol::wire::{FromRelay, ToRelay};
use beckon_protocol::{Millis, VERSION};
use futures_util::{SinkExt, StreamExt};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond() as Millis
}

pub fn opaque<T>(text: &str) -> Sealed<T> {
    serde_json::from_value(serde_json::json!({ "epoch": 0, "key": "key", "text": text })).unwrap()
}

/// A message with its last signature made longer, which the relay does not check: a large one at little cost.
pub fn padded(message: &ToRelay, bytes: usize) -> String {
    let mut text = serde_json::to_string(message).unwrap();
    let filler: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(bytes.min(8192))
        .collect();
    text.insert_str(
        text.rfind('.').unwrap() + 1,
        &filler.repeat(bytes.div_ceil(filler.len()))[..bytes],
    );
    text
}

/// A blocked run has one alert.
pub fn envelope(run: &str, state: State) -> Envelope {
    let alert = Alert {
        is_note: false,
        id: id(&format!("{run}-request")),
        reason: Reason::Blocked,
        since: 0,
        quiet: false,
        limit: None,
        begun_by: None,
        in_background: false,
    };
    let (alerts, busy) = (
        (state == State::Blocked)
            .then_some(alert)
            .into_iter()
            .collect(),
        !matches!(state, State::Idle | State::Done),
    );
    Envelope {
        run: id(run),
        parent: None,
        project: id("project"),
        state,
        since: 0,
        busy,
        attended: false,
        alerts,
        at_desk: None,
    }
}

pub struct Fleet {
    pub roster: Roster,
    pub recovery: Keyring,
    pub api: Api,
}

impl Fleet {
    pub fn new(relay: &Relay) -> Self {
        let recovery = Keyring::new(&Seed::random());
        Self {
            roster: Roster::found(&recovery, now()),
            recovery,
            api: relay.api.clone(),
        }
    }

    pub async fn found(relay: &Relay, token: &str) -> Self {
        let fleet = Self::new(relay);
        fleet.spend(token).await.unwrap();
        fleet
    }

    pub async fn spend(&self, token: &str) -> Result<Head, Problem> {
        self.api
            .post("/v1/fleets", &Founding::of(&self.roster, token.to_owned()))
            .await
    }

    /// Offers the whole roster.
    pub async fn offer(&self, by: &Api) -> Result<Head, Problem> {
        by.post(
            &format!("/v1/fleets/{}/roster", self.roster.fleet()),
            &Entries::of(&self.roster, 0),
        )
        .await
    }

    pub async fn invite(&mut self, grant: Grant, expires: Millis) -> Member {
        let link = self
            .roster
            .invite(&self.recovery, grant, "invite", now(), expires)
            .unwrap();
        self.offer(&self.api).await.unwrap();
        self.member(&link.seed)
    }

    /// Keys that have yet to sign in.
    pub fn member(&self, seed: &Seed) -> Member {
        let (keys, fleet) = (Arc::new(Keyring::new(seed)), self.roster.fleet().clone());
        Member {
            keys,
            fleet,
            head: self.roster.head(),
            pass: None,
            api: self.api.clone(),
        }
    }

    pub fn sandbox(&self, invite: &Member) -> Member {
        let host = self.member(&Seed::random());
        Member {
            pass: Some(self.roster.pass(&invite.keys, host.keys.keys())),
            ..host
        }
    }

    pub async fn add_host(&mut self) -> Member {
        self.add(Grant::Host).await
    }

    pub async fn add_device(&mut self, role: Role) -> Member {
        self.add(Grant::Device { role, steer: false }).await
    }

    async fn add(&mut self, grant: Grant) -> Member {
        let (invite, newcomer) = (
            self.invite(grant, Millis::MAX).await,
            self.member(&Seed::random()),
        );
        self.roster
            .join_with(&invite.keys, newcomer.keys.keys(), "member", now())
            .unwrap();
        let head = self.offer(&self.api).await.unwrap();
        Member { head, ..newcomer }.sign_in().await.unwrap()
    }

    pub async fn remove(&mut self, member: &Member) {
        self.roster
            .expel(&self.recovery, member.keys.id(), now())
            .unwrap();
        self.offer(&self.api).await.unwrap();
    }
}

#[derive(Clone)]
pub struct Member {
    pub keys: Arc<Keyring>,
    pub fleet: FleetId,
    pub head: Head,
    pub pass: Option<Signed<Pass>>,
    pub api: Api,
}

impl Member {
    pub fn id(&self) -> MemberId {
        self.keys.id().clone()
    }

    pub fn sign<T: Purpose>(&self, payload: &T) -> Signed<T> {
        Signed::new(payload, &self.keys, &self.fleet)
    }

    /// The same member with the same token, at another relay.
    pub fn at(&self, relay: &Relay) -> Self {
        Self {
            api: Api {
                url: relay.api.url.clone(),
                ..self.api.clone()
            },
            ..self.clone()
        }
    }

    pub async fn sign_in(&self) -> Result<Self, Problem> {
        let challenge: Challenge = self.api.post("/v1/challenge", &()).await?;
        let session: Session = self
            .api
            .post(
                "/v1/sign-in",
                &SignIn::new(self.sign(&challenge), self.pass.clone()),
            )
            .await?;
        Ok(Self {
            api: Api {
                token: Some(session.token),
                ..self.api.clone()
            },
            ..self.clone()
        })
    }

    pub async fn is_turned_away(&self, code: Code) {
        assert_eq!(
            self.sign_in().await.err().map(|problem| problem.code),
            Some(code)
        );
    }

    pub async fn locks(&self, host: &Member, run: &str) -> Result<Vec<Marked>, Problem> {
        let mark = Mark {
            host: host.id(),
            run: id(run),
            counter: 1,
            name: None,
            locked: true,
            cleared: None,
        };
        self.api.post("/v1/marks", &[self.sign(&mark)]).await
    }

    pub fn hello(&self) -> ToRelay {
        ToRelay::Hello {
            version: VERSION,
            token: self.api.token.clone().unwrap_or_default(),
            head: self.head.clone(),
        }
    }

    /// A WebSocket on which nothing has been said.
    pub async fn dial(&self) -> Connection {
        let url = format!("{}/v1/socket", self.api.url.replacen("http", "ws", 1));
        let socket = tokio_tungstenite::connect_async_with_config(url, None, true)
            .await
            .unwrap()
            .0;
        Connection {
            member: self.clone(),
            line: Line::Socket(Box::new(socket)),
            heard: Vec::new(),
        }
    }

    pub async fn connect(&self) -> Connection {
        let mut connection = self.dial().await;
        connection.send(self.hello()).await;
        connection
            .gets(|message| matches!(message, FromRelay::Welcome { .. }))
            .await;
        connection
    }

    pub async fn poll(&self) -> Connection {
        let poll: Poll = self.api.post("/v1/poll", &self.hello()).await.unwrap();
        Connection {
            member: self.clone(),
            line: Line::Poll(poll.session, VecDeque::new()),
            heard: Vec::new(),
        }
    }

    pub fn report(&self, envelope: Envelope, card: &str) -> ToRelay {
        static COUNTER: AtomicU64 = AtomicU64::new(1);
        let gist = opaque(&card[..card.len().min(1400)]);
        let summary = |alert: &Alert| {
            self.sign(&Summary {
                is_note: false,
                run: envelope.run.clone(),
                alert: alert.id.clone(),
                reason: alert.reason,
                failed: false,
                until: None,
                gist: gist.clone(),
            })
        };
        let (summaries, counter) = (
            envelope.alerts.iter().map(summary).collect(),
            COUNTER.fetch_add(1, Ordering::Relaxed),
        );
        ToRelay::Report {
            update: self.sign(&Update {
                head: self.head.clone(),
                counter,
                envelope,
                card: opaque(card),
            }),
            summaries,
        }
    }
}

enum Line {
    Socket(Box<WebSocketStream<MaybeTlsStream<tokio::net::TcpStream>>>),
    Poll(String, VecDeque<FromRelay>),
}

pub struct Connection {
    pub member: Member,
    line: Line,
    /// All that was read so far.
    pub heard: Vec<FromRelay>,
}

impl Connection {
    pub async fn send(&mut self, message: ToRelay) {
        self.send_text(serde_json::to_string(&message).unwrap())
            .await;
    }

    pub async fn send_padded(&mut self, message: ToRelay, bytes: usize) {
        self.send_text(padded(&message, bytes)).await;
    }

    pub async fn send_text(&mut self, text: String) {
        match &mut self.line {
            // A closed connection shows on the next read.
            Line::Socket(socket) => _ = socket.send(text.into()).await,
            Line::Poll(session, _) => {
                _ = post(&self.member.api, "send", session, format!("[{text}]"))
                    .await
                    .unwrap()
            }
        }
    }

    pub async fn next(&mut self) -> Option<FromRelay> {
        let message = match &mut self.line {
            Line::Socket(socket) => {
                serde_json::from_slice(&socket.next().await?.ok()?.into_data()).ok()?
            }
            Line::Poll(session, queue) => loop {
                match queue.pop_front() {
                    Some(message) => break message,
                    None => {
                        *queue = serde_json::from_str(
                            &post(&self.member.api, "receive", session, String::new()).await?,
                        )
                        .unwrap()
                    }
                }
            },
        };
        if let FromRelay::Ping { n } = message {
            self.send(ToRelay::Pong { n }).await;
        }
        self.heard.push(message.clone());
        Some(message)
    }

    /// Reads up to the next message that matches.
    pub async fn gets(&mut self, matches: impl Fn(&FromRelay) -> bool) -> FromRelay {
        let find = async {
            loop {
                if let Some(found) = Some(self.next().await?).filter(&matches) {
                    break Some(found);
                }
            }
        };
        let found = tokio::time::timeout(DEADLINE, find).await.ok().flatten();
        found.unwrap_or_else(|| {
            panic!(
                "it never came; the last were {:.2000}",
                format!("{:?}", self.heard.iter().rev().take(5).collect::<Vec<_>>())
            )
        })
    }

    /// The relay has dealt with all that was sent, and what it had queued is in `heard`.
    pub async fn catches_up(&mut self) {
        self.send(ToRelay::Ping { n: 7 }).await;
        self.gets(|message| *message == FromRelay::Pong { n: 7 })
            .await;
    }

    pub async fn reports(&mut self, run: &str, state: State) {
        self.send(self.member.report(envelope(run, state), "sealed-card"))
            .await;
    }

    pub async fn syncs(&mut self, runs: &[&str]) {
        self.send(ToRelay::Synced {
            runs: runs.iter().map(|run| id(run)).collect(),
        })
        .await;
        self.catches_up().await;
    }

    /// Its acknowledgement also shows that all that came before is stored.
    pub async fn records(&mut self, request: &str) {
        self.send(self.record(request)).await;
        self.gets(|message| {
            *message
                == FromRelay::Recorded {
                    request: id(request),
                }
        })
        .await;
    }

    pub fn record(&self, request: &str) -> ToRelay {
        ToRelay::Record {
            record: self.member.sign(&Record {
                request: id(request),
                run: id("run"),
                at: 0,
                audit: opaque("audit"),
                follows: None,
            }),
        }
    }

    pub async fn sees(&mut self, run: &str, state: State) {
        let is_it =
            |update: &Signed<Update>| update.unverified().unwrap().envelope == envelope(run, state);
        self.gets(|message| matches!(message, FromRelay::Run { update } if is_it(update)))
            .await;
    }

    pub async fn sees_host(&mut self, member: &Member, online: bool) {
        self.gets(
            |message| matches!(message, FromRelay::Host { host } if host.id == member.id() && host.online == online),
        )
        .await;
    }

    /// The runs that a device starts with, in order of their ids.
    pub async fn starts_with(&mut self) -> Vec<String> {
        self.gets(|message| *message == FromRelay::Synced).await;
        let run = |message: &FromRelay| match message {
            FromRelay::Run { update } => {
                Some(update.unverified().unwrap().envelope.run.to_string())
            }
            _ => None,
        };
        self.heard
            .iter()
            .filter_map(run)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub async fn is_refused(&mut self, code: Code) {
        let refusal = self
            .gets(|message| matches!(message, FromRelay::Refused { .. }))
            .await;
        assert!(
            matches!(&refusal, FromRelay::Refused { problem, .. } if problem.code == code),
            "{refusal:?}"
        );
    }

    pub async fn is_told_bye(&mut self, code: Code) {
        let bye = self
            .gets(|message| matches!(message, FromRelay::Bye { .. }))
            .await;
        assert!(
            matches!(&bye, FromRelay::Bye { problem } if problem.code == code),
            "{bye:?}"
        );
        assert_eq!(self.next().await, None);
    }
}

async fn post(api: &Api, route: &str, session: &str, body: String) -> Option<String> {
    let request = api
        .http
        .post(format!("{}/v1/poll/{route}", api.url))
        .header("beckon-poll", session)
        .body(body);
    request
        .send()
        .await
        .ok()?
        .error_for_status()
        .ok()?
        .text()
        .await
        .ok()
}
