//! The daemon's state, and what the socket and the clock ask of it.

use super::Input;
use super::answers::Answers;
use super::arrivals::Early;
use super::awake::Awake;
use super::guesses::Guesses;
use super::health::Health;
use super::joiner;
use super::link::Link;
use super::orders::Inbox;
use super::probe::{self, Probe};
use super::refusals::Refusals;
use super::resend::Resend;
use super::saved::Saved;
use super::sharing::Sharing;
use super::socket::Peer;
use super::supervisor::{self, Supervisor};
use super::unconfirmed::Unconfirmed;
use crate::ipc::{Request, Response, Role};
use crate::sys::clock;
use crate::sys::config::{self, Config, InForce};
use crate::sys::home::Home;
use crate::sys::runfiles::Stamp;
use crate::tracker::event::{Event, Origin, Report};
use crate::tracker::{Context, Project, Run, Tracker};
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

/// Runs looked at, and runs written, between two reads of the sockets: a host with thousands of runs
/// then holds no report up for longer than one with a few.
const CHORES: usize = 2;

pub struct Hub {
    pub home: Home,
    pub tracker: Tracker,
    pub link: Link,
    pub resend: Resend,
    pub saved: Saved,
    pub unconfirmed: Unconfirmed,
    pub inbox: Inbox,
    pub answers: Answers,
    pub refusals: Refusals,
    pub health: Health,
    pub sharing: Sharing,
    pub awake: Awake,
    joining: Option<JoinHandle<()>>,
    pub supervisor: Supervisor,
    pub config: Config,
    pub guesses: Guesses,
    pub config_trouble: Option<String>,
    config_stamp: Option<Stamp>,
    pub inputs: mpsc::Sender<Input>,
    pub probes: HashMap<RunId, Probe>,
    pub early: Vec<Early>,
    /// Hooks that wait for an answer.
    pub waiters: HashMap<RequestId, (RunId, Peer)>,
    /// Hooks that wait for a steer.
    pub listeners: HashMap<RunId, Peer>,
    /// Wrappers that wait to hear of a dead link, by their connections.
    pub link_watchers: HashMap<u64, Peer>,
    /// Runs that an earlier daemon saved, until `status` has had them checked.
    pub unchecked: Vec<RunId>,
    /// Connections that have been a waiter or a listener, so that the closing of any other costs no search.
    holders: HashSet<u64>,
    /// Audit records that wait until the cards have gone.
    pub records: Vec<Signed<Record>>,
    pub steer_flags: HashMap<RunId, PathBuf>,
    /// Flushes that wait for the first attempt to connect.
    pub flushes: Vec<Peer>,
    last_wake: Millis,
}

impl Hub {
    pub fn new(home: Home, inputs: mpsc::Sender<Input>) -> Self {
        let (now, (saved, runs)) = (clock::now(), Saved::open(&home));
        let mut hub = Self {
            supervisor: Supervisor::new(&home, inputs.clone()),
            unconfirmed: Unconfirmed::open(&home),
            answers: Answers::new(&home, now),
            health: Health::open(&home),
            refusals: Refusals::default(),
            sharing: Sharing::new(),
            awake: Awake::new(),
            joining: None,
            link_watchers: HashMap::new(),
            unchecked: Vec::new(),
            home,
            saved,
            inputs,
            tracker: Tracker::default(),
            link: Link::default(),
            resend: Resend::default(),
            inbox: Inbox::default(),
            config: Config::default(),
            guesses: Guesses::default(),
            config_trouble: None,
            config_stamp: None,
            probes: HashMap::new(),
            early: Vec::new(),
            waiters: HashMap::new(),
            listeners: HashMap::new(),
            holders: HashSet::new(),
            records: Vec::new(),
            steer_flags: HashMap::new(),
            flushes: Vec::new(),
            last_wake: now,
        };
        hub.load_config();
        hub.link.load(&hub.home, now);
        hub.restore(runs);
        hub
    }

    pub fn take(&mut self, input: Input) {
        let now = clock::now();
        match input {
            Input::Report(peer, mut report, sender) => {
                tracing::debug!(agent = report.origin.agent, role = ?sender.role, events = ?kinds(&report), "a report");
                if sender.role == Role::Hook {
                    self.health.hook_ran(&report.origin.agent, now);
                }
                self.sharing.localize(&mut report, sender, now);
                self.request(&peer, Request::Report(report));
            }
            Input::Request(peer, request) => self.request(&peer, request),
            Input::Joined(outcome) => self.link.joined(outcome, &self.home, now),
            Input::Closed(peer) => self.closed(peer),
            Input::Paged(attempt) => self.paged(attempt),
            Input::Exited(run, process, exit) => self.process_exited(&run, process, exit),
            Input::Jev(verdict) => self.tie_broken(verdict),
            Input::Left(run) => _ = self.tracker.update(&run, |run| run.agent_left(now)),
        }
    }

    pub fn join(&mut self, link: String) {
        if self.joining.as_ref().is_none_or(JoinHandle::is_finished) {
            self.link.joining();
            self.joining = Some(tokio::spawn(joiner::join(self.home.clone(), link, self.inputs.clone())));
        }
    }

    /// What is done every few seconds, whatever the runs do.
    pub fn upkeep(&mut self) {
        let now = clock::now();
        self.refresh_config();
        self.link.mend(&self.home, now);
        self.answers.drop_unclaimed(now);
        for run in self.refusals.take_due(now) {
            if let Some(publisher) = self.link.publisher() {
                publisher.forget(&run);
            }
            self.publish(&run);
        }
        self.report_health(now);
        self.health.save();
    }

    pub fn context(&self) -> Context {
        Context { now: clock::now(), reach: self.link.reach() }
    }

    pub fn load_config(&mut self) {
        self.config_stamp = self.config_file_stamp();
        let InForce { config, warning } = self.config.followed_by(&self.home);
        self.config = config;
        self.config_trouble = warning;
        self.guesses.due = Some(0);
        if !self.config.steer {
            self.listeners.keys().cloned().collect::<Vec<_>>().iter().for_each(|run| self.release_listener(run));
            for run in self.steer_flags.keys() {
                self.tracker.update(run, |run| run.steering_turned_off(clock::now()));
            }
        }
        self.publish_all();
    }

    /// The time alone would not do: in a Nix store, every file has the same.
    fn config_file_stamp(&self) -> Option<Stamp> {
        let path = self.home.setting(config::FILE);
        path.metadata().or_else(|_| path.symlink_metadata()).ok().map(Stamp::from)
    }

    /// Takes up an edit of the configuration.
    pub fn refresh_config(&mut self) {
        if self.config_stamp != self.config_file_stamp() {
            self.load_config();
        }
    }

    fn request(&mut self, peer: &Peer, request: Request) {
        self.refresh_config();
        let now = clock::now();
        match request {
            Request::Report(report) => self.arrive(peer, *report, now),
            Request::Carry { origin, carrier } => {
                let steer = self.run_of(&origin).and_then(|id| self.tracker.update(&id, |run| run.carry(carrier, now)));
                peer.respond(steer.flatten().map_or(Response::Released, Response::Steer));
            }
            Request::Listen { origin, during_turns } => match self.run_of(&origin).filter(|_| self.config.steer) {
                Some(id) => {
                    self.release_listener(&id);
                    self.holders.insert(peer.id);
                    self.listeners.insert(id.clone(), peer.clone());
                    self.tracker.update(&id, |run| run.listen(Some(during_turns), now));
                }
                None => peer.respond(Response::Released),
            },
            Request::AutoApproves(origin) => {
                let is_named = |run: &Run| self.config.auto_approve.names_run(run.id.as_str(), run.started);
                peer.respond(if self.tracker.find(&origin).is_some_and(is_named) {
                    Response::Taken
                } else {
                    Response::Released
                });
            }
            Request::RecordPass(pass) => self.record_pass(peer, *pass),
            Request::Reach => peer.respond(self.undeliverable().map_or(Response::Released, Response::Warning)),
            Request::Status => {
                self.check_restored();
                self.guesses.refresh(&self.home);
                self.health.read_settings(now);
                peer.respond(Response::Status(Box::new(self.status())));
            }
            Request::Watch(ask) => peer.respond(Response::Overview(Box::new(self.overview(peer.id, &ask)))),
            Request::Doctor(asked) => {
                let pageable = self.link.status().and_then(|relay| relay.audience).map(|audience| audience.pageable);
                let (peer, checks) = (peer.clone(), super::route::check(self.home.clone(), pageable, asked));
                tokio::spawn(async move { peer.respond(Response::Checks(checks.await)) });
            }
            Request::Reload => {
                self.link.load(&self.home, now);
                self.load_config();
                peer.respond(Response::Taken);
            }
            Request::Flush => {
                self.supervise(0);
                self.flushes.push(peer.clone());
            }
            Request::AwaitDeadLink => _ = self.link_watchers.insert(peer.id, peer.clone()),
            Request::Join(link) => self.join(link.0),
            Request::Stop => {}
        }
    }

    fn run_of(&self, origin: &Origin) -> Option<RunId> {
        self.tracker.find(origin).map(|run| run.id.clone())
    }

    pub(super) fn report(&mut self, peer: &Peer, report: Report) {
        let context = self.context();
        let asked =
            report.events.iter().find_map(|event| if let Event::Asked(asked) = event { Some(asked) } else { None });
        let waiting = asked.filter(|asked| asked.wait > 0).map(|asked| asked.id.clone());
        let asks = asked.is_some();
        if let Some(request) = &waiting {
            peer.respond(Response::Taken);
            if self.pass_on_inherited(request, peer) {
                return;
            }
        }
        let Some(id) = self.tracker.run_for(&report).or_else(|| self.start_run(&report, context.now)) else {
            return peer.respond(Response::Released);
        };
        // The first to ask under an id keeps it, so no other process can take over its answer.
        if let Some(request) = waiting {
            self.holders.insert(peer.id);
            self.waiters.entry(request).or_insert((id.clone(), peer.clone()));
        }
        self.supervisor.reported(&report, context.now);
        let sight = report
            .events
            .iter()
            .find_map(|event| if let Event::Screen(sight) = event { Some(sight.clone()) } else { None });
        // A branch changes by a tool's doing, or between turns.
        let moves = !report
            .events
            .iter()
            .all(|event| matches!(event, Event::ToolStarted(_) | Event::Output { .. } | Event::Screen(_)));
        let waits = report.events.iter().any(|event| matches!(event, Event::Waiting { .. }));
        // Its terminal and its transcript are not read once it is done.
        if report.events.iter().any(|event| matches!(event, Event::Exited { .. })) {
            self.look(&id);
        }
        self.tracker.update(&id, |run| {
            if run.wants_each_input() {
                probe::input(run, context);
            }
            run.report(report, context);
            if moves || run.project == Project::default() {
                run.project = Project::of(&run.origin.cwd);
            }
        });
        sight.into_iter().for_each(|sight| self.guess(&id, sight));
        if asks || waits {
            self.look(&id);
        }
        if asks {
            self.undeliverable().into_iter().for_each(|warning| self.notify(&id, &warning));
        }
    }

    /// `seen` is how its process ended, where the system has said.
    pub fn exited(&mut self, id: &RunId, seen: Option<Exit>) {
        // The error that it exited on may be told only in its transcript.
        self.look(id);
        let seen = seen.or_else(|| self.probes.get(id)?.hang_up());
        let (exit, context) = (self.exit_of(id, seen), self.context());
        self.tracker.update(id, |run| run.handle(Event::Exited { exit }, None, context.now, context));
    }

    pub fn closed(&mut self, peer: u64) {
        self.supervisor.closed(peer);
        self.answers.closed(peer);
        self.link_watchers.remove(&peer);
        self.early.retain(|early| early.peer.id != peer);
        if !self.holders.remove(&peer) {
            return;
        }
        let ended: Vec<_> = self.waiters.extract_if(|_, (_, waiter)| waiter.id == peer).collect();
        for (request, (run, _)) in ended {
            tracing::info!(%run, %request, "a hook has stopped waiting");
            self.look(&run);
            self.tracker.update(&run, |run| run.hook_ended(&request, clock::now()));
        }
        let listening = self.listeners.iter().find(|(_, listener)| listener.id == peer).map(|(run, _)| run.clone());
        listening.into_iter().for_each(|run| self.release_listener(&run));
    }

    /// An answer must not be taken for a hook that has left, as one does when this daemon has hung.
    pub(super) fn forget_departed(&mut self, id: &RunId) {
        let departed = self.waiters.values().filter(|(run, waiter)| run == id && waiter.has_left());
        for peer in Vec::from_iter(departed.map(|(_, waiter)| waiter.id)) {
            self.closed(peer);
        }
    }

    pub(super) fn release_listener(&mut self, id: &RunId) {
        if let Some(listener) = self.listeners.remove(id) {
            listener.respond(Response::Released);
            self.tracker.update(id, |run| run.listen(None, clock::now()));
        }
    }

    pub fn look(&mut self, id: &RunId) {
        let context = self.context();
        if self.tracker.get(id).is_some_and(|run| !run.is_done()) {
            let probe = self.probes.entry(id.clone()).or_default();
            self.tracker.update(id, |run| {
                probe.look(run, context);
                supervisor::sample(run, &self.home, &self.config, context.now);
            });
        }
    }

    /// How long it is until something is due.
    pub fn time_to_wake(&self) -> Duration {
        let now = clock::now();
        let early = self.early.first().map(|early| early.until);
        let timers = [self.tracker.next_wake(), self.saved.next_wake(), self.guesses.due, self.unconfirmed.due, early];
        let next = timers.into_iter().flatten().fold(self.supervisor.next_wake(), Millis::min);
        Duration::from_millis(if now < self.last_wake { 0 } else { next.saturating_sub(now) })
    }

    /// Does some of what is due. After the clock was set back, that is everything.
    pub fn wake(&mut self) {
        let now = clock::now();
        let until = if now < std::mem::replace(&mut self.last_wake, now) { Millis::MAX } else { now };
        let most = if until == now { CHORES } else { usize::MAX };
        Vec::from_iter(self.tracker.due(until).take(most)).iter().for_each(|run| self.look(run));
        self.supervise(until);
        if self.guesses.due.is_some_and(|due| due <= now) {
            self.break_ties(now);
        }
        self.admit_early(until);
        self.saved.write(&self.tracker, until, most);
        if self.unconfirmed.due.take_if(|due| *due <= until).is_some() {
            self.unconfirmed.write(now);
            self.send_backlog();
        }
    }

    fn undeliverable(&self) -> Option<String> {
        self.link.warning().filter(|_| !self.link.is_watched()).map(|why| format!("Beckon cannot page you: {why}"))
    }

    /// Leaves the relay and the disk up to date. Requests stay open, for their hooks to bring to the next daemon.
    pub fn stop(&mut self) {
        while self.resend.is_under_way() {
            self.publish_slice();
        }
        self.carry_out();
        self.supervise(0);
        self.carry_out();
        self.saved.write_all(&self.tracker);
        self.unconfirmed.write(clock::now());
        self.health.save();
    }
}

/// The names of a report's events, with none of their text.
fn kinds(report: &Report) -> Vec<String> {
    let kind = |event| Some(serde_json::to_value(event).ok()?["type"].as_str()?.to_owned());
    report.events.iter().filter_map(kind).collect()
}
