//! Which changes of the fleet are news. Each event has an id that comes from what happened, so whatever the relay sends
//! again after a reconnect is known for old.

use super::view::{Change, Host, Run, View};
use beckon_protocol::ids::MemberId;
use beckon_protocol::request::{Request, Settled};
use std::collections::{HashMap, HashSet};

/// Past this many ids, only those of what is still listed are kept.
const MAX_TOLD: usize = 1_000_000;

pub enum Event<'a> {
    Host(&'a Host),
    State(&'a Run),
    Request(&'a Run, &'a Request),
    Settled(&'a Run, &'a Settled),
}

impl Event<'_> {
    pub fn id(&self) -> String {
        match self {
            Self::Host(host) => {
                format!("{}/{}/{}", host.view.id, host.view.online, host.view.since)
            }
            Self::State(Run { key, envelope, .. }) => {
                format!(
                    "{}/{}/{}/{}",
                    key.host,
                    key.run,
                    envelope.state.as_str(),
                    envelope.since
                )
            }
            Self::Request(run, request) => format!("{}/{}/request", run.key.host, request.id),
            Self::Settled(run, settled) => format!("{}/{}/settled", run.key.host, settled.request),
        }
    }
}

#[derive(Default)]
pub struct Teller {
    told: HashSet<String>,
    /// A restarted relay gives a host a new time, though it was away before too.
    online: HashMap<MemberId, bool>,
    has_begun: bool,
}

impl Teller {
    /// For when the view has become whole. The first time, what was settled before is no news.
    pub fn everything<'a>(&mut self, view: &'a View) -> Vec<Event<'a>> {
        let mut events = self.news(all_of(view));
        if !std::mem::replace(&mut self.has_begun, true) {
            events.retain(|event| !matches!(event, Event::Settled(..)));
        }
        events
    }

    pub fn of<'a>(&mut self, change: &Change, view: &'a View) -> Vec<Event<'a>> {
        let events = self.news(match change {
            Change::Host(id) => view.hosts().get(id).map(Event::Host).into_iter().collect(),
            Change::Run(key) => view.run(key).map(of_run).unwrap_or_default(),
            Change::Other => Vec::new(),
        });
        if self.told.len() > MAX_TOLD {
            self.told = all_of(view).iter().map(Event::id).collect();
            self.online.retain(|id, _| view.hosts().contains_key(id));
        }
        events
    }

    fn news<'a>(&mut self, mut events: Vec<Event<'a>>) -> Vec<Event<'a>> {
        events.retain(|event| {
            let is_same = match event {
                Event::Host(Host { view, .. }) => {
                    self.online.insert(view.id.clone(), view.online) == Some(view.online)
                }
                _ => false,
            };
            !is_same && self.told.insert(event.id())
        });
        events
    }
}

fn all_of(view: &View) -> Vec<Event<'_>> {
    let hosts = view.hosts().values().map(Event::Host);
    hosts
        .chain(view.runs().into_iter().flat_map(of_run))
        .collect()
}

fn of_run(run: &Run) -> Vec<Event<'_>> {
    let settled = run
        .card
        .settled
        .iter()
        .map(|settled| Event::Settled(run, settled));
    let open = run
        .card
        .requests
        .iter()
        .map(|request| Event::Request(run, request));
    settled.chain([Event::State(run)]).chain(open).collect()
}
