//! A made-up host. It seals, signs and checks orders as a bridge does; its runs follow scripts.

use super::api::Api;
use super::run::{DemoRun, Script, refused};
use crate::now;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::order::{Received, Verified};
use beckon_protocol::page::Summary;
use beckon_protocol::roster::Roster;
use beckon_protocol::seal::Sealer;
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::update::{LiveUpdate, Record, Seen, Update};
use beckon_protocol::wire::{FromRelay, ToRelay};
use serde::de::IgnoredAny;
use std::mem::take;
use std::pin::pin;
use std::time::Duration;
use tokio::time::sleep;

/// How often the runs look at the clock.
const BEAT: Duration = Duration::from_millis(500);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub struct Host {
    keys: Keyring,
    roster: Roster,
    sealer: Sealer,
    counter: u64,
    runs: Vec<DemoRun>,
}

impl Host {
    pub fn new(keys: Keyring, roster: Roster, tags: &Seed, scripts: Vec<Script>) -> Self {
        let mut runs: Vec<DemoRun> = Vec::new();
        for script in scripts {
            let parent = runs
                .last()
                .filter(|_| script.is_child)
                .map(|parent| parent.envelope.run.clone());
            runs.push(DemoRun::new(
                tags.project_tag(script.project),
                parent,
                script,
                now(),
            ));
        }
        Self {
            sealer: Sealer::new(&roster, keys.id()),
            keys,
            roster,
            counter: 0,
            runs,
        }
    }

    /// Until the visitor removes it from the fleet.
    pub async fn play(mut self, api: Api) {
        while let Err(error) = self.connect(&api).await {
            if error
                .downcast_ref::<Problem>()
                .is_some_and(|problem| problem.code == Code::Removed)
            {
                return;
            }
            tracing::debug!("a made-up host lost its connection: {error:#}");
            sleep(RECONNECT_AFTER).await;
        }
    }

    async fn connect(&mut self, api: &Api) -> anyhow::Result<()> {
        let session = api.connect(&self.keys, &self.roster).await?;
        for run in &mut self.runs {
            run.is_unsent = true;
        }
        let mut out = vec![self.seen()];
        out.extend(self.news());
        out.push(ToRelay::Synced {
            runs: self
                .runs
                .iter()
                .map(|run| run.envelope.run.clone())
                .collect(),
        });
        let receive = || session.post::<Vec<FromRelay>>("poll/receive", &());
        let mut heard = pin!(receive());
        loop {
            if !out.is_empty() {
                session.post::<IgnoredAny>("poll/send", &out).await?;
            }
            let messages = tokio::select! {
                messages = &mut heard => {
                    heard.set(receive());
                    messages?
                }
                () = sleep(BEAT) => Vec::new(),
            };
            let replies: Vec<_> = messages
                .into_iter()
                .filter_map(|message| self.hear(message))
                .collect();
            // A card goes before the word that it has changed.
            out = self.news();
            out.extend(replies);
        }
    }

    fn hear(&mut self, message: FromRelay) -> Option<ToRelay> {
        match message {
            FromRelay::Ping { n } => Some(ToRelay::Pong { n }),
            FromRelay::Roster { roster } => {
                self.roster.extend(roster.from, roster.entries).ok()?;
                if !self.sealer.is_current(&self.roster) {
                    self.sealer = Sealer::new(&self.roster, self.keys.id());
                }
                Some(self.seen())
            }
            FromRelay::Refresh => {
                for run in &mut self.runs {
                    run.is_unsent = true;
                }
                None
            }
            FromRelay::Order { parcel } => {
                let received = Received::open(&parcel, &self.keys, &self.roster).ok()?;
                let verdict = match received.verify(&self.roster, None, now()) {
                    Ok(order) => self
                        .runs
                        .iter_mut()
                        .find(|run| run.envelope.run == *order.run())?
                        .obey(&order, now()),
                    Err(error) => refused(&error.to_string()),
                };
                let reply = received.reply(&verdict, &self.keys, &self.roster)?;
                Some(ToRelay::Reply {
                    device: received.device,
                    reply,
                })
            }
            _ => None,
        }
    }

    /// Lets time pass, and gives the messages for whatever has changed.
    fn news(&mut self) -> Vec<ToRelay> {
        let mut runs = take(&mut self.runs);
        let mut out = Vec::new();
        let now = now();
        for run in &mut runs {
            run.tick(now);
            let id = run.envelope.run.clone();
            let approved = |request| {
                Verified::standing(
                    &self.roster,
                    (&self.keys, None),
                    &id,
                    (&run.card.project, run.card.site.as_ref()?),
                    request,
                    now,
                )
            };
            if let Some(order) = run.card.requests.iter().find_map(approved) {
                run.obey(&order, now);
            }
            if take(&mut run.is_unsent) {
                self.counter += 2;
                let summary = |alert: &beckon_protocol::update::Alert| {
                    self.sign(&Summary::new(&id, alert, &run.gist(), &self.sealer))
                };
                let head = self.roster.head();
                let envelope = run.envelope.clone();
                let card = self.sealer.seal(&run.card);
                let update = self.sign(&Update {
                    head,
                    counter: self.counter - 1,
                    envelope,
                    card,
                });
                out.push(ToRelay::Report {
                    update,
                    summaries: run.envelope.alerts.iter().map(summary).collect(),
                });
                let live = LiveUpdate {
                    run: id.clone(),
                    counter: self.counter,
                    live: self.sealer.seal(&run.live),
                };
                out.push(ToRelay::Live {
                    live: self.sign(&live),
                });
            }
            for (request, audit) in run.audits.drain(..) {
                let record = Record {
                    request,
                    run: id.clone(),
                    at: now,
                    audit: self.sealer.seal(&audit),
                    follows: None,
                };
                out.push(ToRelay::Record {
                    record: self.sign(&record),
                });
            }
        }
        self.runs = runs;
        out
    }

    fn seen(&self) -> ToRelay {
        ToRelay::Seen {
            seen: self.sign(&Seen {
                bridge: None,
                head: self.roster.head(),
                health: None,
            }),
        }
    }

    fn sign<T: Purpose>(&self, payload: &T) -> Signed<T> {
        Signed::new(payload, &self.keys, self.roster.fleet())
    }
}
