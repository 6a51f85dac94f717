//! The daemon's state, what the socket asks of it, and the carrying out of the tracker's effects.

use super::Input;
use super::guesses::Guesses;
use super::link::Link;
use super::orders::Inbox;
use super::probe::Probe;
use super::resend::Resend;
use super::saved::Saved;
use super::socket::Peer;
use super::supervisor::{self, Supervisor};
use crate::config::{self, Config};
use crate::event::{Event, Origin, Report};
use crate::home::Home;
use crate::ipc::{self, Request, Response};
use crate::project::Project;
use crate::status::{RunStatus, Status};
use crate::tracker::{Context, Effect, Run, Tracker};
use crate::{agents, clock, doctor, process, terminal};
use beckon_protocol::Millis;
use beckon_protocol::card::{Card, Switch};
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::update::State;
use beckon_protocol::wire::ToRelay;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;
use tokio::sync::mpsc;

pub struct Hub {
    pub home: Home,
    pub tracker: Tracker,
    pub link: Link,
    pub resend: Resend,
    pub saved: Saved,
    pub inbox: Inbox,
    pub supervisor: Supervisor,
    pub config: Config,
    pub guesses: Guesses,
    config_trouble: Option<String>,
    config_written: Option<SystemTime>,
    pub inputs: mpsc::Sender<Input>,
    probes: HashMap<RunId, Probe>,
    /// Hooks that wait for an answer.
    waiters: HashMap<RequestId, (RunId, Peer)>,
    /// Hooks that wait for a steer.
    listeners: HashMap<RunId, Peer>,
    /// Connections that have been either, so that the closing of any other costs no search.
    holders: HashSet<u64>,
    /// Effects that wait until the cards have gone.
    records: Vec<(RunId, Effect)>,
    steer_flags: HashMap<RunId, PathBuf>,
    /// Flushes that wait for the first attempt to connect.
    flushes: Vec<Peer>,
    last_wake: Millis,
}

impl Hub {
    pub fn new(home: Home, inputs: mpsc::Sender<Input>) -> Self {
        let (now, (saved, runs)) = (clock::now(), Saved::open(&home));
        let mut hub = Self {
            supervisor: Supervisor::new(&home, inputs.clone()),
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
            config_written: None,
            probes: HashMap::new(),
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
        for mut run in runs {
            run.hooks_ended(now);
            hub.tracker.insert(run).into_iter().for_each(|id| hub.watch_process(id));
        }
        hub
    }

    pub fn context(&self) -> Context {
        Context { now: clock::now(), reach: self.link.reach() }
    }

    pub fn load_config(&mut self) {
        self.config_written = self.config_file_written();
        let loaded = Config::load(&self.home);
        self.config_trouble = loaded.as_ref().err().map(|error| format!("{error:#}"));
        self.config = loaded.unwrap_or_default();
        self.guesses.due = Some(0);
        if !self.config.steer {
            self.listeners.keys().cloned().collect::<Vec<_>>().iter().for_each(|run| self.release_listener(run));
        }
        self.publish_all();
    }

    fn config_file_written(&self) -> Option<SystemTime> {
        self.home.file(config::FILE).metadata().and_then(|file| file.modified()).ok()
    }

    pub fn request(&mut self, peer: &Peer, request: Request) {
        if self.config_written != self.config_file_written() {
            self.load_config();
        }
        let now = clock::now();
        match request {
            Request::Report(report) => self.report(peer, *report),
            Request::TakeSteer(origin) => {
                let steer = self.run_of(&origin).and_then(|id| self.tracker.update(&id, |run| run.take_steer(now)));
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
            Request::Reach => peer.respond(self.undeliverable().map_or(Response::Released, Response::Warning)),
            Request::Status => {
                self.guesses.refresh(&self.home);
                peer.respond(Response::Status(Box::new(self.status())));
            }
            Request::Watch(ask) => peer.respond(Response::Overview(Box::new(self.overview(peer.id, &ask)))),
            Request::Doctor(asked) => {
                let pageable = self.link.status().and_then(|relay| relay.audience).map(|audience| audience.pageable);
                let (peer, checks) = (peer.clone(), doctor::route::check(self.home.clone(), pageable, asked));
                tokio::spawn(async move { peer.respond(Response::Checks(checks.await)) });
            }
            Request::Reload => {
                self.link.load(&self.home, now);
                self.load_config();
                peer.respond(Response::Taken);
            }
            Request::Flush => self.flushes.push(peer.clone()),
            Request::Stop | Request::Join(_) => {}
        }
    }

    fn run_of(&self, origin: &Origin) -> Option<RunId> {
        self.tracker.find(origin).map(|run| run.id.clone())
    }

    fn report(&mut self, peer: &Peer, report: Report) {
        let context = self.context();
        let asked =
            report.events.iter().find_map(|event| if let Event::Asked(asked) = event { Some(asked) } else { None });
        let waiting = asked.filter(|asked| asked.wait > 0).map(|asked| asked.id.clone());
        let asks = asked.is_some();
        if waiting.is_some() {
            peer.respond(Response::Taken);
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
        self.tracker.update(&id, |run| {
            run.report(report, context);
            if moves || run.project == Project::default() {
                run.project = Project::of(&run.origin.cwd);
            }
        });
        sight.into_iter().for_each(|sight| self.guess(&id, sight));
        if asks {
            self.look(&id);
            self.undeliverable().into_iter().for_each(|warning| self.notify(&id, &warning));
        }
    }

    pub fn exited(&mut self, id: &RunId) {
        // The error that it exited on may be told only in its transcript.
        self.look(id);
        let (exit, context) = (self.exit_of(id), self.context());
        self.tracker.update(id, |run| run.handle(Event::Exited { exit }, None, context.now, context));
    }

    pub fn closed(&mut self, peer: u64) {
        self.supervisor.closed(peer);
        if !self.holders.remove(&peer) {
            return;
        }
        let ended: Vec<_> = self.waiters.extract_if(|_, (_, waiter)| waiter.id == peer).collect();
        for (request, (run, _)) in ended {
            self.look(&run);
            self.tracker.update(&run, |run| run.hook_ended(&request, clock::now()));
        }
        let listening = self.listeners.iter().find(|(_, listener)| listener.id == peer).map(|(run, _)| run.clone());
        listening.into_iter().for_each(|run| self.release_listener(&run));
    }

    fn release_listener(&mut self, id: &RunId) {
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

    pub fn next_wake(&self) -> Option<Millis> {
        self.tracker
            .next_wake()
            .into_iter()
            .chain(self.saved.next_wake())
            .chain([self.supervisor.next_wake()])
            .chain(self.guesses.due)
            .min()
    }

    /// Does what is due. After the clock was set back, that is everything.
    pub fn wake(&mut self) {
        let now = clock::now();
        let until = if now < std::mem::replace(&mut self.last_wake, now) { Millis::MAX } else { now };
        self.tracker.due(until).iter().for_each(|run| self.look(run));
        self.supervise(until);
        if self.guesses.due.is_some_and(|due| due <= now) {
            self.break_ties(now);
        }
        if self.saved.next_wake().is_some_and(|due| due <= until) {
            self.saved.write(&self.tracker);
        }
    }

    /// Carries out those of the tracker's effects that stay on this host.
    pub fn tell_agents(&mut self) {
        for (run, effect) in self.tracker.take_effects() {
            match effect {
                Effect::Record(..) => self.records.push((run, effect)),
                _ => self.apply(run, effect, clock::now()),
            }
        }
    }

    /// Carries out the tracker's effects, and passes on whatever has changed.
    pub fn carry_out(&mut self) {
        let now = clock::now();
        self.tell_agents();
        for id in self.tracker.take_changed() {
            self.publish(&id);
            self.tidy(&id);
            self.supervisor.changed(id.clone());
            self.saved.run_changed(id, now);
        }
        std::mem::take(&mut self.records).into_iter().for_each(|(run, effect)| self.apply(run, effect, now));
        if !self.link.is_connecting() && !self.resend.is_under_way() && !self.flushes.is_empty() {
            self.saved.write(&self.tracker);
            let (peers, flushed) = (std::mem::take(&mut self.flushes), self.link.flush());
            tokio::spawn(async move {
                flushed.await;
                peers.iter().for_each(|peer| peer.respond(Response::Taken));
            });
        }
    }

    fn apply(&mut self, run: RunId, effect: Effect, now: Millis) {
        match effect {
            Effect::Reply(request, choice) => {
                if self.waiters.get(&request).is_some_and(|(its_run, _)| *its_run == run)
                    && let Some((_, waiter)) = self.waiters.remove(&request)
                {
                    waiter.respond(choice.map_or(Response::Released, Response::Answer));
                }
            }
            Effect::Steer(steer) => {
                self.listeners.remove(&run).into_iter().for_each(|peer| peer.respond(Response::Steer(steer.clone())))
            }
            Effect::Announce(text) => {
                self.notify(&run, &text);
                terminal::notify_desktop(&text);
            }
            Effect::Record(request, audit) => {
                let Some(fleet) = &self.link.fleet else { return };
                let record = fleet.publisher.record(run, request.clone(), &audit, now);
                fleet.publisher.uplink.send(ToRelay::Record { record: record.clone() });
                self.saved.keep_record(request, record, now);
            }
        }
    }

    pub fn notify(&self, id: &RunId, text: &str) {
        let device = self.tracker.get(id).and_then(|run| process::terminal(run.origin.process?.pid));
        device.into_iter().for_each(|device| terminal::notify(&device, text));
    }

    fn undeliverable(&self) -> Option<String> {
        self.link.warning().filter(|_| !self.link.is_watched()).map(|why| format!("Beckon cannot page you: {why}"))
    }

    /// Keeps what the daemon holds for a run in step with it.
    fn tidy(&mut self, id: &RunId) {
        let run = self.tracker.get(id).filter(|run| !run.is_done());
        if let Some(run) = run.filter(|run| run.has_steer_pending()) {
            let flag = self.steer_flags.entry(id.clone()).or_insert_with(|| ipc::steer_flag(&self.home, &run.origin));
            _ = fs::write(flag, "");
        } else if let Some(flag) = self.steer_flags.remove(id) {
            _ = fs::remove_file(flag);
        }
        if run.is_none() {
            self.probes.remove(id);
            self.guesses.forget(id);
            self.listeners.remove(id).into_iter().for_each(|listener| listener.respond(Response::Released));
        }
    }

    pub fn publish(&mut self, id: &RunId) {
        let watched = self.link.is_watched();
        let Some(publisher) = self.link.publisher() else { return };
        let Some(run) = self.tracker.get(id) else { return publisher.forget(id) };
        publisher.publish(run, &card(run, &self.config));
        if watched {
            publisher.publish_live(run);
        }
    }

    /// Lets every hook go, and leaves the relay and the disk up to date.
    pub fn stop(&mut self) {
        for (run, _) in self.waiters.values() {
            self.tracker.update(run, |run| run.hooks_ended(clock::now()));
        }
        while self.resend.is_under_way() {
            self.publish_slice();
        }
        self.carry_out();
        self.supervise(0);
        self.carry_out();
        self.saved.write(&self.tracker);
    }

    pub fn status(&self) -> Status {
        let of = |run: &Run| RunStatus {
            id: run.public_id().to_owned(),
            run: run.id.clone(),
            state: run.state,
            since: run.since,
            parent: self.tracker.parent_id(run),
            pid: run.origin.process.map(|process| process.pid),
            card: card(run, &self.config),
            live: run.live(),
        };
        let mut runs: Vec<_> = self.tracker.current().map(of).collect();
        runs.sort_by_key(|run| (run.state != State::Blocked, run.state == State::Done, run.card.started));
        let forked = self.link.dissenter().map(|device| {
            let fix = format!("run `agent-bridge remove {device}` if it is at fault, or see docs/security.md");
            format!("a device holds a different roster from this host's, so answers are stopped; {fix}")
        });
        let full = "audit records are being lost, since the relay has been away for too long";
        let fixed = [forked.as_deref(), self.saved.is_outbox_full().then_some(full)];
        let warnings = [
            self.link.warning(),
            self.config_trouble.clone(),
            self.guesses.trouble.clone(),
            self.saved.trouble.clone(),
        ];
        let warnings = warnings.into_iter().flatten().chain(fixed.into_iter().flatten().map(str::to_owned));
        let warnings = warnings.chain(self.supervisor.warnings()).collect();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            relay: self.link.status(),
            warnings,
            runs,
        }
    }
}

fn card(run: &Run, config: &Config) -> Card {
    let agent = agents::find(&run.origin.agent).map_or(run.origin.agent.as_str(), |adapter| adapter.title);
    let approves = &config.auto_approve;
    let approves = approves.covers_project(&run.origin.cwd) || approves.names_run(run.id.as_str(), run.started);
    let jev = (config.jev && run.is_bare()).then_some(Switch::Jev);
    let switches = approves.then_some(Switch::AutoApprove).into_iter().chain(jev).collect();
    Card { switches, steerable: config.steer && run.can_be_steered(), ..run.card(agent) }
}
