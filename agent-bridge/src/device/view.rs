//! The fleet as this terminal has verified it. The relay's word is taken only for who is connected and what has left
//! the list. Messages go in and state comes out, with no I/O.

use super::directory::{Directory, HostIdentity};
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::Millis;
use beckon_protocol::card::{Card, Live, MessageFate};
use beckon_protocol::ids::{MemberId, RunId};
use beckon_protocol::request::Request;
use beckon_protocol::roster::{Head, Standing};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Envelope, LiveUpdate, Mark, Reason, State, Update};
use beckon_protocol::wire::{FromRelay, HostView};
use std::collections::{BTreeMap, HashMap, HashSet};

/// So that a slip of the finger answers nothing.
const MIN_PREFIX: usize = 4;
/// Counters of runs that have left the list, kept so that the relay cannot bring back an older state.
const MAX_DEPARTED: usize = 50_000;

/// A run's id is unique only on its host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunKey {
    pub host: MemberId,
    pub run: RunId,
}

pub struct Host {
    pub identity: HostIdentity,
    pub view: HostView,
    /// The furthest that it has said its roster goes.
    pub head: Option<Head>,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct Run {
    pub key: RunKey,
    pub envelope: Envelope,
    pub card: Card,
    counter: u64,
}

/// What devices have noted on a run.
struct Note {
    counter: u64,
    name: Option<String>,
    cleared: Option<Millis>,
}

pub enum Change {
    Host(MemberId),
    Run(RunKey),
    Other,
}

pub struct View {
    directory: Directory,
    hosts: BTreeMap<MemberId, Host>,
    runs: BTreeMap<RunKey, Run>,
    lives: HashMap<RunKey, (u64, Live)>,
    notes: HashMap<RunKey, Note>,
    departed: HashMap<RunKey, u64>,
    /// What the relay has yet to mention on this connection.
    unconfirmed_hosts: HashSet<MemberId>,
    unconfirmed_runs: HashSet<RunKey>,
}

impl Run {
    /// Its state, but `working` while it has yet to begin on what a device gave it.
    pub fn settled_state(&self) -> State {
        let mut messages = self
            .card
            .steering
            .iter()
            .flat_map(|steering| &steering.messages);
        let has_message =
            messages.any(|message| matches!(message.fate, MessageFate::Queued | MessageFate::Sent));
        let was_prompted = self
            .card
            .launch
            .as_ref()
            .is_some_and(|launch| launch.resumes.is_none());
        let has_had_a_turn = self
            .envelope
            .alerts
            .iter()
            .any(|alert| alert.reason != Reason::Blocked);
        match self.envelope.state {
            State::Idle if has_message || was_prompted && !has_had_a_turn => State::Working,
            state => state,
        }
    }

    /// Whoever has waited longest for an answer comes first; of the rest, the latest.
    fn rank(&self) -> (u8, i128) {
        let since = i128::from(self.envelope.since);
        let is_answerable = self
            .card
            .requests
            .iter()
            .any(|request| request.terminal_only.is_none());
        match self.envelope.state {
            _ if is_answerable => (0, since),
            State::Blocked => (1, since),
            State::Stalled => (2, since),
            State::Idle => (3, -since),
            State::Working => (4, -i128::from(self.card.started)),
            State::Done => (5, -since),
        }
    }
}

impl View {
    pub fn new(directory: Directory) -> Self {
        Self {
            directory,
            hosts: BTreeMap::new(),
            runs: BTreeMap::new(),
            lives: HashMap::new(),
            notes: HashMap::new(),
            departed: HashMap::new(),
            unconfirmed_hosts: HashSet::new(),
            unconfirmed_runs: HashSet::new(),
        }
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn hosts(&self) -> &BTreeMap<MemberId, Host> {
        &self.hosts
    }

    pub fn host_of(&self, run: &Run) -> &Host {
        &self.hosts[&run.key.host]
    }

    pub fn run(&self, key: &RunKey) -> Option<&Run> {
        self.runs.get(key)
    }

    /// Those that need a person come first.
    pub fn runs(&self) -> Vec<&Run> {
        let mut runs: Vec<_> = self.runs.values().collect();
        runs.sort_by_key(|run| run.rank());
        runs
    }

    pub fn live(&self, run: &Run) -> Option<&Live> {
        self.lives.get(&run.key).map(|(_, live)| live)
    }

    pub fn name_of<'a>(&'a self, run: &'a Run) -> &'a str {
        let given = self
            .notes
            .get(&run.key)
            .and_then(|note| note.name.as_deref());
        let names = [given.unwrap_or_default(), &run.card.name, &run.card.agent];
        names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or("A run")
    }

    /// A device has cleared it from the list, and it has not changed since.
    pub fn is_cleared(&self, run: &Run) -> bool {
        let cleared = self.notes.get(&run.key).and_then(|note| note.cleared);
        cleared == Some(run.envelope.since) && !run.envelope.busy
    }

    /// Whether a host is in the fleet and has yet to tell this relay of its runs.
    pub fn is_expected(&self, id: &MemberId) -> bool {
        match self.hosts.get(id) {
            Some(host) => !host.view.online,
            None => self.directory.is_in_fleet(id, None),
        }
    }

    pub fn is_forked_from(&self, host: &Host) -> bool {
        host.head
            .as_ref()
            .is_some_and(|head| self.directory.roster().standing(head) == Standing::Forked)
    }

    /// By its id, the start of that, or its name. `HOST/RUN` tells apart what two hosts have given one id.
    pub fn find_run(&self, typed: &str) -> Result<&Run> {
        let by_id = only(
            self.runs
                .values()
                .filter(|run| is_named(typed, &run.key.host, run.key.run.as_str())),
        );
        let by_name = || only(self.runs.values().filter(|run| self.name_of(run) == typed));
        let live_by_name = || {
            only(
                self.runs
                    .values()
                    .filter(|run| self.name_of(run) == typed && run.envelope.state != State::Done),
            )
        };
        match by_id.or_else(live_by_name).or_else(by_name) {
            Some(Ok(run)) => Ok(run),
            Some(Err(Several)) => bail!(
                "several runs go by {typed}; give a whole id from `agent-bridge fleet runs --json`, or HOST_ID/ID"
            ),
            None => bail!("no run has the id or the name {typed}; see `agent-bridge fleet runs`"),
        }
    }

    pub fn find_request(&self, typed: &str) -> Result<(&Run, &Request)> {
        let open = self
            .runs
            .values()
            .flat_map(|run| run.card.requests.iter().map(move |request| (run, request)));
        match only(
            open.filter(|(run, request)| is_named(typed, &run.key.host, request.id.as_str())),
        ) {
            Some(Ok(found)) => return Ok(found),
            Some(Err(Several)) => bail!(
                "several requests go by {typed}; give a whole id from `agent-bridge fleet requests --json`, or HOST_ID/ID"
            ),
            None => {}
        }
        for run in self.runs.values() {
            if let Some(settled) = run
                .card
                .settled
                .iter()
                .find(|one| is_named(typed, &run.key.host, one.request.as_str()))
            {
                bail!(
                    "that request is settled already: {}",
                    super::history::words::settled(settled, &self.directory)
                );
            }
        }
        bail!("no open request has the id {typed}; see `agent-bridge fleet requests`")
    }

    /// Moves on to a longer roster, and drops whoever it removes.
    pub fn adopt(&mut self, directory: Directory) {
        self.directory = directory;
        let removed = self
            .hosts
            .iter()
            .filter(|(id, host)| !self.directory.is_in_fleet(id, host.view.pass.as_ref()));
        for id in removed.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.drop_host(&id);
        }
    }

    /// The relay is about to send everything afresh.
    pub fn connected(&mut self) {
        self.unconfirmed_hosts = self.hosts.keys().cloned().collect();
        self.unconfirmed_runs = self.runs.keys().cloned().collect();
        self.lives.clear();
    }

    /// Fails for what does not verify, and then changes nothing.
    pub fn take(&mut self, message: FromRelay) -> Result<Change> {
        match message {
            FromRelay::Host { host } => return self.take_host(host),
            FromRelay::Run { update } => return self.take_update(&update),
            FromRelay::Live { live } => self.take_live(&live)?,
            FromRelay::Mark { mark } => self.take_mark(&mark)?,
            FromRelay::HostGone { host } => self.drop_host(&host),
            FromRelay::RunGone { host, run } => self.drop_run(RunKey { host, run }),
            FromRelay::Synced => {
                for key in std::mem::take(&mut self.unconfirmed_runs) {
                    self.drop_run(key);
                }
                for id in std::mem::take(&mut self.unconfirmed_hosts) {
                    self.drop_host(&id);
                }
            }
            _ => {}
        }
        Ok(Change::Other)
    }

    fn take_host(&mut self, view: HostView) -> Result<Change> {
        let id = view.id.clone();
        ensure!(
            self.directory.is_in_fleet(&id, view.pass.as_ref()),
            "a host is not in the fleet"
        );
        let identity = self.directory.host(&id, view.pass.as_ref())?;
        let fleet = self.directory.roster().fleet();
        let seen = view
            .seen
            .as_ref()
            .and_then(|seen| seen.verify(&identity.keys, fleet).ok());
        let health = seen
            .as_ref()
            .and_then(|seen| self.directory.open(seen.health.as_ref()?, &id));
        let head = self.hosts.remove(&id).and_then(|host| host.head);
        if !view.online {
            self.lives.retain(|key, _| key.host != id);
        }
        let warnings = health.map(|health| health.warnings).unwrap_or_default();
        self.hosts.insert(
            id.clone(),
            Host {
                identity,
                view,
                head,
                warnings,
            },
        );
        self.unconfirmed_hosts.remove(&id);
        if let Some(seen) = seen {
            self.note_head(&id, seen.head);
        }
        Ok(Change::Host(id))
    }

    fn take_update(&mut self, signed: &Signed<Update>) -> Result<Change> {
        let (
            host,
            Update {
                head,
                counter,
                envelope,
                card,
            },
        ) = self.verify(signed)?;
        let key = RunKey {
            host: host.clone(),
            run: envelope.run.clone(),
        };
        self.unconfirmed_runs.remove(&key);
        self.note_head(&host, head);
        let known = self
            .runs
            .get(&key)
            .map(|run| run.counter)
            .or(self.departed.get(&key).copied());
        if Some(counter) < known {
            return Ok(Change::Other);
        }
        let card = self
            .directory
            .open(&card, &host)
            .unwrap_or_else(|| unreadable(&envelope));
        self.runs.insert(
            key.clone(),
            Run {
                key: key.clone(),
                envelope,
                card,
                counter,
            },
        );
        Ok(Change::Run(key))
    }

    fn take_live(&mut self, signed: &Signed<LiveUpdate>) -> Result<()> {
        let (host, LiveUpdate { run, counter, live }) = self.verify(signed)?;
        let live = self
            .directory
            .open(&live, &host)
            .context("a live part cannot be read")?;
        let key = RunKey { host, run };
        if self
            .lives
            .get(&key)
            .is_none_or(|(known, _)| *known <= counter)
        {
            self.lives.insert(key, (counter, live));
        }
        Ok(())
    }

    fn take_mark(&mut self, signed: &Signed<Mark>) -> Result<()> {
        let signer = signed.header()?.kid;
        let roster = self.directory.roster();
        ensure!(roster.may_answer(&signer), "a mark's signer may not answer");
        let mark = signed.verify(&roster.member(&signer)?.keys, roster.fleet())?;
        let name = mark
            .name
            .and_then(|name| self.directory.open(&name, &signer));
        let key = RunKey {
            host: mark.host,
            run: mark.run,
        };
        if self
            .notes
            .get(&key)
            .is_none_or(|note| note.counter <= mark.counter)
        {
            let name = name.map(|label| label.name);
            self.notes.insert(
                key,
                Note {
                    counter: mark.counter,
                    name,
                    cleared: mark.cleared,
                },
            );
        }
        Ok(())
    }

    /// What a listed host has signed, and which host that is.
    pub fn verify<T: beckon_protocol::signed::Purpose>(
        &self,
        signed: &Signed<T>,
    ) -> Result<(MemberId, T)> {
        let id = signed.header()?.kid;
        let host = self
            .hosts
            .get(&id)
            .context("its signer is no listed host")?;
        Ok((
            id,
            signed.verify(&host.identity.keys, self.directory.roster().fleet())?,
        ))
    }

    fn note_head(&mut self, id: &MemberId, head: Head) {
        if let Some(host) = self.hosts.get_mut(id)
            && host.head.as_ref().is_none_or(|known| known.len <= head.len)
        {
            host.head = Some(head);
        }
    }

    fn drop_run(&mut self, key: RunKey) {
        self.lives.remove(&key);
        self.notes.remove(&key);
        if self.departed.len() >= MAX_DEPARTED {
            self.departed.clear();
        }
        if let Some(run) = self.runs.remove(&key) {
            self.departed.insert(key, run.counter);
        }
    }

    fn drop_host(&mut self, id: &MemberId) {
        self.hosts.remove(id);
        for key in self
            .runs
            .keys()
            .filter(|key| key.host == *id)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.drop_run(key);
        }
    }
}

struct Several;

fn only<T>(mut found: impl Iterator<Item = T>) -> Option<Result<T, Several>> {
    let first = found.next()?;
    Some(found.next().map_or(Ok(first), |_| Err(Several)))
}

fn is_named(typed: &str, host: &MemberId, id: &str) -> bool {
    let begins = |whole: &str, start: &str| {
        whole == start || start.len() >= MIN_PREFIX && whole.starts_with(start)
    };
    match typed.trim().split_once('/') {
        Some((typed_host, typed_id)) => begins(host.as_str(), typed_host) && begins(id, typed_id),
        None => begins(id, typed.trim()),
    }
}

/// The run's state is still known, and saying so beats dropping it.
fn unreadable(envelope: &Envelope) -> Card {
    let card = serde_json::json!({
        "name": "Unreadable run", "agent": "", "project": "", "cwd": "", "started": envelope.since, "guess": false,
        "trouble": "This terminal cannot read this run. Upgrade agent-bridge here, or look at its host.",
        "requests": [], "settled": [], "timeline": [], "nonce": "none", "steerable": false, "switches": [],
    });
    serde_json::from_value(card).expect("it has every field that a card needs")
}

#[cfg(test)]
mod tests;
