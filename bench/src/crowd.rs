//! Thousands of hosts in one process, on a thread of their own. Each signs in, seals, signs, answers pings
//! and dials again as the bridge does.

use crate::fleet::Fleet;
use crate::net::{self, Socket};
use agent_bridge::sys::clock::now;
use anyhow::{Context, bail};
use beckon_protocol::card::{Card, Moment};
use beckon_protocol::ids::{Nonce, RequestId, RunId};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::page::{Gist, Summary};
use beckon_protocol::roster::Pass;
use beckon_protocol::seal::Sealer;
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::update::{Alert, Envelope, Reason, Seen, State, Update};
use beckon_protocol::wire::{FromRelay, ToRelay};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

/// The bridge's pauses before it dials again: doubling between these, less up to half at random.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// Hosts arrive this many at a time at first. Only after a restart do they all come at once.
const ARRIVING: usize = 50;
const ARRIVAL_DEADLINE: Duration = Duration::from_secs(90);
/// These make a card of about 1.5 KB, that of a run that has been going for a while.
const MOMENTS: usize = 12;

/// What a host is told to report of its one run.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    Working,
    Blocked,
}

#[derive(Default)]
struct Tally {
    /// Each time that the relay has taken a host's whole state.
    arrivals: usize,
    updates: usize,
    last_error: String,
}

pub struct Crowd {
    hosts: Vec<mpsc::UnboundedSender<News>>,
    tally: watch::Receiver<Tally>,
    _running: oneshot::Sender<()>,
}

impl Crowd {
    /// Returns once all are connected, with no runs.
    pub async fn gather(fleet: &Arc<Fleet>, size: usize) -> anyhow::Result<Self> {
        let (hosts, inboxes): (Vec<_>, Vec<_>) =
            (0..size).map(|_| mpsc::unbounded_channel()).unzip();
        let ((counter, tally), (running, ended)) =
            (watch::channel(Tally::default()), oneshot::channel());
        let fleet = fleet.clone();
        std::thread::spawn(move || {
            agent_bridge::sys::runtime::block_on(async {
                let (door, invite) = (
                    Arc::new(Semaphore::new(ARRIVING)),
                    Keyring::new(&fleet.invite.seed),
                );
                let arrive = async {
                    for inbox in inboxes {
                        let place = door.clone().acquire_owned().await?;
                        tokio::spawn(Sandbox::new(&fleet, &invite).live(
                            inbox,
                            counter.clone(),
                            place,
                        ));
                    }
                    std::future::pending().await
                };
                tokio::select! { error = arrive => error, _ = ended => Ok(()) }
            })
        });
        let mut crowd = Self {
            hosts,
            tally,
            _running: running,
        };
        crowd.has_arrived(1).await?;
        Ok(crowd)
    }

    /// Waits until there have been this many arrivals for each host.
    pub async fn has_arrived(&mut self, times: usize) -> anyhow::Result<()> {
        let all = self
            .tally
            .wait_for(|tally| tally.arrivals >= times * self.hosts.len());
        if tokio::time::timeout(ARRIVAL_DEADLINE, all)
            .await
            .is_ok_and(|all| all.is_ok())
        {
            return Ok(());
        }
        let tally = self.tally.borrow();
        bail!(
            "there were only {} arrivals; the last error was: {}",
            tally.arrivals,
            tally.last_error
        )
    }

    pub fn arrivals(&self) -> usize {
        self.tally.borrow().arrivals
    }

    /// How many have been sent in answer to [`Self::tell`].
    pub fn updates(&self) -> usize {
        self.tally.borrow().updates
    }

    pub fn tell(&self, host: usize, news: News) {
        _ = self.hosts[host % self.hosts.len()].send(news);
    }

    /// Has the hosts take turns to send this many updates, at a steady rate.
    pub async fn update(&self, count: usize, per_second: u32) {
        let start = Instant::now();
        for n in 0..count {
            tokio::time::sleep_until((start + Duration::from_secs(n as u64) / per_second).into())
                .await;
            self.tell(n, News::Working);
        }
    }
}

struct Sandbox {
    fleet: Arc<Fleet>,
    keys: Keyring,
    pass: Signed<Pass>,
    sealer: Sealer,
    run: RunId,
    request: RequestId,
    counter: u64,
    news: Option<News>,
}

impl Sandbox {
    fn new(fleet: &Arc<Fleet>, invite: &Keyring) -> Self {
        let keys = Keyring::new(&Seed::random());
        let (pass, sealer) = (
            fleet.roster.pass(invite, keys.keys()),
            Sealer::new(&fleet.roster, keys.id()),
        );
        let (run, request) = (RunId::random(), RequestId::random());
        Self {
            fleet: fleet.clone(),
            keys,
            pass,
            sealer,
            run,
            request,
            counter: 0,
            news: None,
        }
    }

    async fn live(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<News>,
        tally: watch::Sender<Tally>,
        place: impl Sized,
    ) {
        let (mut place, mut pause) = (Some(place), FIRST_PAUSE);
        loop {
            let session = async {
                let mut socket = self.arrive().await?;
                tally.send_modify(|tally| tally.arrivals += 1);
                (place, pause) = (None, FIRST_PAUSE);
                self.serve(&mut socket, &mut inbox, &tally).await
            };
            if let Err(error) = session.await {
                tally.send_modify(|tally| tally.last_error = error.to_string());
            }
            tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn arrive(&mut self) -> anyhow::Result<Socket> {
        let mut socket = self.fleet.connect(&self.keys, Some(&self.pass)).await?;
        let seen = ToRelay::Seen {
            seen: self.sign(&Seen {
                bridge: None,
                head: self.fleet.roster.head(),
                health: None,
            }),
        };
        let report = self.news.map(|news| self.report(news)).transpose()?;
        let synced = ToRelay::Synced {
            runs: self.news.iter().map(|_| self.run.clone()).collect(),
        };
        for message in [seen]
            .into_iter()
            .chain(report)
            .chain([synced, ToRelay::Ping { n: 1 }])
        {
            net::send(&mut socket, &message).await?;
        }
        while net::receive(&mut socket).await? != (FromRelay::Pong { n: 1 }) {}
        Ok(socket)
    }

    async fn serve(
        &mut self,
        socket: &mut Socket,
        inbox: &mut mpsc::UnboundedReceiver<News>,
        tally: &watch::Sender<Tally>,
    ) -> anyhow::Result<()> {
        loop {
            tokio::select! {
                message = net::receive(socket) => message.map(drop)?,
                news = inbox.recv() => {
                    let report = self.report(news.context("the crowd has gone")?)?;
                    net::send(socket, &report).await?;
                    tally.send_modify(|tally| tally.updates += 1);
                }
            }
        }
    }

    fn report(&mut self, news: News) -> anyhow::Result<ToRelay> {
        (self.news, self.counter) = (Some(news), self.counter + 1);
        let (run, reason, is_blocked) = (self.run.clone(), Reason::Blocked, news == News::Blocked);
        let alerts = Vec::from_iter(is_blocked.then(|| Alert {
            is_note: false,
            id: self.request.clone(),
            reason,
            since: 0,
            quiet: false,
            limit: None,
            begun_by: None,
            in_background: false,
        }));
        let summary = |alert: &Alert| {
            let gist = Gist {
                name: "Fix the cart".into(),
                project: "shop".into(),
                text: "Bash: make".into(),
                ask: None,
            };
            self.sign(&Summary::new(&run, alert, &gist, &self.sealer))
        };
        let (summaries, project) = (alerts.iter().map(summary).collect(), "project".parse()?);
        let state = if is_blocked {
            State::Blocked
        } else {
            State::Working
        };
        let envelope = Envelope {
            run,
            parent: None,
            project,
            state,
            since: 0,
            busy: true,
            attended: false,
            alerts,
            at_desk: None,
        };
        let (head, card) = (self.fleet.roster.head(), self.sealer.seal(&card()?));
        Ok(ToRelay::Report {
            update: self.sign(&Update {
                head,
                counter: self.counter,
                envelope,
                card,
            }),
            summaries,
        })
    }

    fn sign<T: Purpose>(&self, payload: &T) -> Signed<T> {
        Signed::new(payload, &self.keys, self.fleet.roster.fleet())
    }
}

/// Made from JSON, so that a card's optional parts need not be named here.
fn card() -> serde_json::Result<Card> {
    let moment = Moment {
        at: now(),
        text: "Asked: Bash: cargo test --package shop checkout 2>&1 | tail -n 20".into(),
    };
    serde_json::from_value(serde_json::json!({
        "name": "Find out why the checkout test fails, and fix it", "agent": "Claude Code", "project": "shop",
        "branch": "main", "cwd": "/work/shop", "started": now(), "guess": false, "requests": [], "settled": [],
        "timeline": vec![moment; MOMENTS], "nonce": Nonce::random(), "steerable": false, "switches": [],
    }))
}
