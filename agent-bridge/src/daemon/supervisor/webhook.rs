//! Pages by POST, for ntfy, a chat service or any webhook. Each page goes to one address: the run's own, else that
//! of the newest `watch`, else the host's. An address is a secret, and is never shown or saved.

mod limits;
mod message;

use super::Outcome;
use super::folders::Chore;
use super::roots::Roots;
use crate::daemon::input::Inputs;
use crate::daemon::processes;
use crate::sys::config::Config;
use crate::sys::process;
use crate::sys::runfiles::timestamp;
use crate::uplink::net;
use base64::Engine;
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_protocol::{MINUTE, SECOND};
use beckon_redact::text;
use beckon_tracker::event::Event;
use beckon_tracker::{Change, Input, Page, PeerId, Run, Runs};
use limits::{Limit, Limits};
use percent_encoding::percent_decode_str;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

const VARIABLE: &str = "FLEET_PAGE_URL";
/// The pause doubles after each failure.
const FIRST_RETRY: Millis = SECOND;
const LONGEST_RETRY: Millis = MINUTE;
/// How long a page that was never delivered is still told of, once its cause is over.
const LOST_SHOWN_FOR: Millis = 60 * MINUTE;
/// Requests under way at once. A gateway limits bursts, and the rest follow as these end.
const MAX_IN_FLIGHT: usize = 8;
const MAX_CAUSE_CHARS: usize = 300;

type Key = (RunId, String);

/// How one request ended.
pub struct Attempt {
    run: RunId,
    page: Page,
    failure: Option<String>,
}

struct Delivery {
    /// The run's id as people know it.
    name: String,
    url: String,
    /// `None` while a request is under way.
    due: Option<Millis>,
    failures: u32,
    cause: Option<String>,
    limit: Option<Limit>,
}

pub struct Webhook {
    inputs: Inputs,
    /// By connection, so the last is the newest.
    watchers: BTreeMap<PeerId, String>,
    deliveries: BTreeMap<Key, Delivery>,
    lost: Option<(Millis, String)>,
    limits: Limits,
    /// Runs whose limit another run's page is about to tell of. They page by themselves if that one is dropped.
    following: BTreeSet<RunId>,
    /// Each hooked run's process and its own address, which can no longer be read once the run has failed.
    inherited: BTreeMap<RunId, (u32, Option<String>)>,
}

impl Webhook {
    pub fn new(inputs: Inputs) -> Self {
        Self {
            inputs,
            watchers: BTreeMap::new(),
            deliveries: BTreeMap::new(),
            lost: None,
            limits: Limits::default(),
            following: BTreeSet::new(),
            inherited: BTreeMap::new(),
        }
    }

    /// Gives whether the connection is new.
    pub fn watching(&mut self, peer: PeerId, url: &str) -> bool {
        self.watchers.insert(peer, url.to_owned()).is_none()
    }

    pub fn closed(&mut self, peer: PeerId) {
        self.watchers.remove(&peer);
    }

    pub fn next_attempt(&self) -> Option<Millis> {
        self.deliveries
            .values()
            .filter_map(|delivery| delivery.due)
            .min()
            .filter(|_| self.room() > 0)
    }

    fn room(&self) -> usize {
        MAX_IN_FLIGHT.saturating_sub(
            self.deliveries
                .values()
                .filter(|delivery| delivery.due.is_none())
                .count(),
        )
    }

    pub fn warnings(&self, now: Millis) -> impl Iterator<Item = String> {
        let failing = self
            .deliveries
            .values()
            .filter_map(|Delivery { name, cause, .. }| {
                Some(format!(
                    "the page for {name} failed, and is being retried: {}",
                    cause.as_ref()?
                ))
            });
        failing.chain(
            self.lost
                .clone()
                .filter(|(at, _)| now < at + LOST_SHOWN_FOR)
                .map(|(_, warning)| warning),
        )
    }

    /// Starts what the `changed` runs call for, and the retries that are due by `until`. Gives what the tracker is to
    /// be told.
    pub fn send(
        &mut self,
        runs: &Runs,
        roots: &Roots,
        config: &Config,
        changed: Vec<RunId>,
        until: Millis,
        now: Millis,
    ) -> Vec<Input> {
        let mut news = Vec::new();
        let due = self
            .deliveries
            .iter()
            .filter(|(_, delivery)| delivery.due.is_some_and(|due| due <= until));
        let ids: BTreeSet<_> = due
            .map(|((run, _), _)| run.clone())
            .chain(changed)
            .collect();
        self.limits.forget_ended(
            |id| {
                runs.get(id)
                    .is_some_and(|run| run.state() == State::Blocked)
            },
            now,
        );
        // The followers come last, when it is known what became of the pages that they wait for.
        for id in ids.into_iter().chain(std::mem::take(&mut self.following)) {
            let pages = runs.get(&id).map(Run::pages_due).unwrap_or_default();
            self.drop_all_but(&id, &pages, now);
            self.keep_address(&id, runs.get(&id), !pages.is_empty());
            for page in pages {
                let Some(run) = runs.get(&id) else { break };
                let key = (id.clone(), page.key.clone());
                let url = self
                    .address(run, config)
                    .or_else(|| Some(self.deliveries.get(&key)?.url.clone()));
                let Some(url) = url else { continue };
                let limit = page.limit.clone().map(|(agent, until)| Limit {
                    url: url.clone(),
                    agent,
                    until,
                });
                if !self.deliveries.contains_key(&key) {
                    if page.is_block && roots.was_paged(run)
                        || limit
                            .as_ref()
                            .is_some_and(|limit| self.limits.cover(limit, &id, now))
                    {
                        news.push(Input::Change(id.clone(), Change::Paged(page)));
                        continue;
                    }
                    if limit
                        .as_ref()
                        .is_some_and(|limit| self.is_telling_of(limit))
                    {
                        self.following.insert(id.clone());
                        continue;
                    }
                }
                let name = run.public_id().to_owned();
                let room = self.room();
                let new = Delivery {
                    name,
                    url: url.clone(),
                    due: Some(now),
                    failures: 0,
                    cause: None,
                    limit,
                };
                let delivery = self.deliveries.entry(key).or_insert(new);
                if delivery.due.is_some_and(|due| due <= until) && room > 0 {
                    delivery.url = url.clone();
                    delivery.due = None;
                    let inputs = self.inputs.clone();
                    let run = id.clone();
                    tokio::spawn(async move {
                        let failure = post(&url, &page.text).await.err();
                        inputs
                            .send(Outcome::Paged(Attempt { run, page, failure }).into())
                            .await
                    });
                }
            }
        }
        news
    }

    fn is_telling_of(&self, limit: &Limit) -> bool {
        self.deliveries
            .values()
            .filter_map(|delivery| delivery.limit.as_ref())
            .any(|told| told.is_same(limit))
    }

    fn keep_address(&mut self, id: &RunId, run: Option<&Run>, has_pages: bool) {
        let Some(run) = run.filter(|run| has_pages || !run.is_done()) else {
            self.inherited.remove(id);
            return;
        };
        if let Some(owner) = run.owner().filter(|_| !run.is_done())
            && self
                .inherited
                .get(id)
                .is_none_or(|(pid, _)| *pid != owner.pid)
        {
            self.inherited.insert(
                id.clone(),
                (owner.pid, process::Environment::of(owner.pid).get(VARIABLE)),
            );
        }
    }

    /// A page whose cause is over would only mislead.
    fn drop_all_but(&mut self, id: &RunId, pages: &[Page], now: Millis) {
        let is_over = |(run, key): &Key, delivery: &mut Delivery| {
            run == id && delivery.due.is_some() && pages.iter().all(|page| page.key != *key)
        };
        for (_, Delivery { name, cause, .. }) in self.deliveries.extract_if(.., is_over) {
            let warning = cause.map(|cause| {
                (
                    now,
                    format!("a page for {name} was never delivered: {cause}"),
                )
            });
            self.lost = warning.or(self.lost.take());
        }
    }

    fn address(&self, run: &Run, config: &Config) -> Option<String> {
        let inherited = || self.inherited.get(run.id())?.1.clone();
        let own = run.page_url().map(str::to_owned).or_else(inherited);
        let all = own
            .into_iter()
            .chain(self.watchers.values().next_back().cloned())
            .chain(config.page_url.clone());
        all.map(|url| url.trim().to_owned())
            .find(|url| !url.is_empty())
    }

    /// Gives what the tracker is to be told.
    pub fn attempted(
        &mut self,
        attempt: Attempt,
        runs: &Runs,
        roots: &mut Roots,
        now: Millis,
    ) -> Vec<Input> {
        let Attempt {
            run: id,
            page,
            failure,
        } = attempt;
        let key = (id.clone(), page.key.clone());
        let run = runs.get(&id);
        let Some(cause) = failure else {
            tracing::info!(run = %id, "the webhook took a page");
            if let Some(limit) = self
                .deliveries
                .remove(&key)
                .and_then(|delivery| delivery.limit)
            {
                self.limits.delivered(limit, id.clone(), now);
            }
            self.lost = None;
            if let Some(run) = run.filter(|run| page.is_block && run.pages_due().contains(&page)) {
                roots.add_chore(run, Chore::MarkPaged(id.clone(), run.since()));
            }
            return vec![Input::Change(id, Change::Paged(page))];
        };
        let Some(delivery) = self.deliveries.get_mut(&key) else {
            return Vec::new();
        };
        let pause = FIRST_RETRY
            .saturating_mul(2_u64.saturating_pow(delivery.failures))
            .min(LONGEST_RETRY);
        delivery.due = Some(now + pause);
        delivery.failures += 1;
        if delivery.cause.replace(cause.clone()).is_some() {
            return Vec::new();
        }
        // The cause may name the webhook's host, which can be all of its secret.
        tracing::warn!(run = %id, "a page to the webhook failed, and is being retried");
        let text = format!("The page failed, and is being retried: {cause}");
        if let Some(run) = run {
            roots.add_chore(
                run,
                Chore::Log(json!({"ts": timestamp(now), "event": "page_failed", "note": cause})),
            );
            processes::notify(run, &text);
        }
        vec![Input::Change(
            id,
            Change::Found {
                event: Event::Noted { text },
                at: now,
            },
        )]
    }
}

async fn post(url: &str, text: &str) -> Result<(), String> {
    let login = url::Url::parse(url)
        .ok()
        .filter(|url| !url.username().is_empty() || url.password().is_some());
    let login = login.map(|url| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        format!(
            "Basic {}",
            base64::engine::general_purpose::STANDARD
                .encode(Vec::from_iter(percent_decode_str(&pair)))
        )
    });
    let message = message::compose(url, text);
    let mut headers = vec![("content-type", message.content_type)];
    headers.extend(login.as_deref().map(|login| ("authorization", login)));
    let cause = match net::post(&message.url, &headers, message.body.into()).await {
        Ok(response) if response.status.is_success() => return Ok(()),
        Ok(response) if matches!(response.status.as_u16(), 400 | 415) => {
            format!(
                "the webhook answered {}; if it wants a chat's JSON, end its address with #slack or the like",
                response.status
            )
        }
        Ok(response) => format!("the webhook answered {}", response.status),
        Err(error) => error.message,
    };
    Err(format!(
        "{}; check {VARIABLE} or page_url",
        text::line(&cause, MAX_CAUSE_CHARS)
    ))
}
