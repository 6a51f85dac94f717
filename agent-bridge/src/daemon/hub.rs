//! The daemon's parts, and the wiring between them. Each part keeps its own state, and every rule about runs is the
//! tracker's.

mod approvals;
mod effects;
mod relay;
mod requests;
mod views;
mod work;

use super::answers::Answers;
use super::audit::Audit;
use super::awake::Awake;
use super::cards::{self, Cards};
use super::guesses::Guesses;
use super::health::Health;
use super::input::{Input, Inputs};
use super::link::Link;
use super::orders::Orders;
use super::peers::Peers;
use super::probes::{self, Probes};
use super::readers::Readers;
use super::saved::Saved;
use super::settings::Settings;
use super::sharing::{self, Sharing};
use super::steer_flags::SteerFlags;
use super::supervisor::Supervisor;
use crate::ipc::{Request, Role};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::process::ProcessExt;
use beckon_protocol::Millis;
use beckon_protocol::ids::{self, Nonce, RunId};
use beckon_tracker::{self as tracker, Context, Run, Tracker};
use std::collections::BTreeSet;
use std::time::Duration;

/// Runs written between two reads of the sockets: a host with thousands of runs then holds no report up for longer
/// than one with a few.
const WRITES_AT_ONCE: usize = 2;

pub struct Hub {
    home: Home,
    inputs: Inputs,
    settings: Settings,
    tracker: Tracker,
    /// Runs that have yet to be saved and published.
    changed: BTreeSet<RunId>,
    last_wake: Millis,

    // Towards the agents.
    peers: Peers,
    probes: Probes,
    supervisor: Supervisor,
    guesses: Guesses,
    steer_flags: SteerFlags,
    awake: Awake,

    // Towards the relay.
    link: Link,
    cards: Cards,
    orders: Orders,
    audit: Audit,
    readers: Readers,
    /// What the next order to start a run must carry.
    launch_nonce: Nonce,

    // For the next daemon, and for `status`.
    saved: Saved,
    answers: Answers,
    health: Health,
    sharing: Sharing,
}

impl Hub {
    pub fn new(home: Home, inputs: Inputs) -> Self {
        let now = clock::now();
        let (saved, runs) = Saved::open(&home);
        let mut hub = Self {
            settings: Settings::default(),
            tracker: Tracker::new(ids::random()),
            changed: BTreeSet::new(),
            last_wake: now,
            peers: Peers::default(),
            probes: Probes::default(),
            supervisor: Supervisor::new(&home, &inputs),
            guesses: Guesses::default(),
            steer_flags: SteerFlags::default(),
            awake: Awake::new(),
            link: Link::default(),
            cards: Cards::default(),
            orders: Orders::default(),
            audit: Audit::open(&home),
            readers: Readers::new(&home),
            launch_nonce: Nonce::random(),
            saved,
            answers: Answers::new(&home, now),
            health: Health::open(&home),
            sharing: Sharing::new(),
            home,
            inputs,
        };
        hub.load_config();
        hub.link.load(&hub.home, now);
        hub.restore(runs, now);
        hub
    }

    pub fn take(&mut self, input: Input) {
        let now = clock::now();
        match input {
            Input::Report(peer, mut report, sender) => {
                if sender.role == Role::Asker {
                    self.peers.note_asker(peer.id());
                }
                if sender.role == Role::Hook {
                    self.health.hook_ran(&report.origin.agent, now);
                }
                self.sharing.localize(&mut report, sender, now);
                self.request(peer, Request::Report(report));
            }
            Input::Request(peer, request) => self.request(peer, request),
            Input::Closed(peer) => {
                self.peers.closed(peer);
                self.supervisor.closed(peer);
                self.answers.closed(peer);
                self.tell(tracker::Input::Closed(peer));
            }
            Input::Exited(run, process, status) => {
                let has_moved = |run: &Run| {
                    run.wrapped().is_none() && run.owner().is_some_and(|owner| owner.is_alive())
                };
                if self.tracker.runs().get(&run).is_some_and(has_moved) {
                    self.tell(tracker::Input::Disowned(process));
                } else {
                    self.tell(tracker::Input::Exited { run, status });
                }
            }
            Input::Left(run) => self.tell(tracker::Input::AgentLeft(run)),
            Input::Probed(outcome) => self.probed(*outcome),
            Input::Supervised(outcome) => {
                for input in self.supervisor.take(*outcome, self.tracker.runs(), now) {
                    self.tell(input);
                }
            }
            Input::Joined(outcome) => self.link.joined(outcome, &self.home, now),
            Input::Concluded(ticket, verdict) => {
                self.readers.concluded(ticket);
                self.orders.conclude(ticket, verdict);
            }
            Input::Jev(answer) => {
                if let Some((run, change)) =
                    self.guesses
                        .tie_broken(answer, self.settings.config(), &self.home, now)
                {
                    self.tell(tracker::Input::Change(run, change));
                }
            }
        }
    }

    pub fn join(&mut self, link: String) {
        self.link.join(link, &self.home, &self.inputs);
    }

    /// What is done every few seconds, whatever the runs do.
    pub fn upkeep(&mut self) {
        let now = clock::now();
        self.refresh_config();
        self.link.mend(&self.home, now);
        self.answers.drop_unclaimed(now);
        self.cards.retry_refused(&mut self.link, now);
        self.report_health(now);
        self.health.save();
    }

    pub fn owes_replies(&self) -> bool {
        self.orders.owes_replies()
    }

    /// Saves and publishes whatever has changed, and then answers whoever waited for that.
    pub fn pass_on_changes(&mut self) {
        let now = clock::now();
        // Nobody is kept waiting for a device that cannot be reached until a person acts.
        if let Some(reason) = self.link.dead() {
            self.peers.tell_of_dead_link(reason);
            self.tell(tracker::Input::LinkIsDead);
        }
        self.use_standing_approvals();
        self.awake
            .set(self.link.signer().is_some() && self.tracker.waiters().next().is_some());
        let runs = self.tracker.runs();
        for id in std::mem::take(&mut self.changed) {
            // Something later has begun, which brings it here again.
            if self.tracker.holds_card(&id) {
                continue;
            }
            // Nobody is shown a request that is about to be allowed.
            if self.orders.has_standing_for(&id) {
                self.changed.insert(id);
                continue;
            }
            let run = runs.get(&id);
            self.saved.write_ahead(runs, &id);
            cards::publish(&id, runs, self.settings.config(), &mut self.link);
            self.steer_flags.keep_up(&id, run, &self.home);
            match run {
                Some(run) if self.settings.config().reading && self.link.signer().is_some() => {
                    self.readers.follow(run, &self.inputs)
                }
                Some(_) => {}
                None => self.readers.forget(&id),
            }
            if run.is_none_or(Run::is_done) {
                self.probes.forget(&id);
                self.guesses.forget(&id);
            }
            self.supervisor.changed(id.clone());
            self.saved.run_changed(id, now);
        }
        if self.cards.is_resending() {
            self.cards.send_slice(
                runs,
                |id| self.tracker.holds_card(id),
                self.settings.config(),
                &mut self.link,
            );
        }
        self.audit.send_new(&mut self.link);
        self.orders.send_replies(&mut self.link);
        self.answer_questions(now);
        self.finish_flushes();
    }

    /// How long it is until something is due.
    pub fn time_to_wake(&self) -> Duration {
        let now = clock::now();
        if now < self.last_wake || self.cards.is_resending() {
            return Duration::ZERO;
        }
        let timers = [
            self.tracker.next_wake(),
            self.supervisor.next_wake(now),
            self.saved.next_wake(),
            self.guesses.next_wake(),
            self.audit.next_wake(),
            self.peers.next_deadline(),
        ];
        timers
            .into_iter()
            .flatten()
            .min()
            .map_or(Duration::MAX, |next| {
                Duration::from_millis(next.saturating_sub(now))
            })
    }

    /// Does some of what is due. After the clock was set back, that is everything.
    pub fn wake(&mut self) {
        let context = self.context();
        let now = context.now;
        let went_back = now < std::mem::replace(&mut self.last_wake, now);
        let until = if went_back { Millis::MAX } else { now };
        self.tell(tracker::Input::Tick);
        let context = self.context();
        for input in self.supervisor.wake(
            &mut self.tracker,
            &self.guesses,
            self.settings.config(),
            until,
            context,
        ) {
            self.tell(input);
        }
        let runs = self.tracker.runs();
        self.guesses
            .break_ties(runs, self.settings.config(), &self.home, &self.inputs, now);
        self.saved.write(
            runs,
            until,
            if went_back {
                usize::MAX
            } else {
                WRITES_AT_ONCE
            },
        );
        self.audit.retry(&mut self.link, until, now);
    }

    /// Whether all that has happened is in the runs, their files and their cards.
    pub fn is_settled(&self) -> bool {
        self.tracker.is_settled()
            && self.supervisor.is_settled(clock::now())
            && !self.cards.is_resending()
    }

    /// Leaves the disk up to date. Requests stay open, for their hooks to bring to the next daemon.
    pub fn save_all(&mut self) {
        self.saved.write_all(self.tracker.runs());
        self.audit.write(clock::now());
        self.health.save();
    }

    fn context(&self) -> Context {
        Context {
            now: clock::now(),
            reach: self.link.reach(),
        }
    }

    fn tell(&mut self, input: tracker::Input) {
        let effects = self.tracker.handle(input, self.context());
        self.carry_out(effects);
    }

    fn restore(&mut self, runs: Vec<Run>, now: Millis) {
        let has_moved = sharing::has_moved(&self.home);
        for run in runs {
            if has_moved && !run.is_done() {
                tracing::info!(run = %run.id(), "forgetting a run that began where this folder was copied from");
                self.saved.run_changed(run.id().clone(), now);
                continue;
            }
            // Its flags are this daemon's to take down.
            self.steer_flags.keep_up(run.id(), Some(&run), &self.home);
            self.tell(tracker::Input::Restored(run));
        }
        self.readers.sweep(self.tracker.runs());
        for record in self.answers.inherit(self.tracker.runs()) {
            self.audit.inherit(record, now);
        }
    }

    fn probed(&mut self, outcome: probes::Outcome) {
        let probes::Outcome {
            run,
            findings,
            words,
            root,
            probe,
        } = outcome;
        if self
            .tracker
            .runs()
            .get(&run)
            .is_some_and(|run| !run.is_done())
        {
            self.probes.put_back(run.clone(), probe);
        }
        if let Some(root) = root {
            self.supervisor.follow(root);
        }
        self.forget_departed(&run);
        self.tell(tracker::Input::Read {
            run,
            findings,
            words,
        });
    }

    /// An answer must not be taken for a hook that has left, as one does when this daemon has hung.
    fn forget_departed(&mut self, id: &RunId) {
        let departed = self
            .tracker
            .waiters()
            .filter(|(run, peer)| *run == id && self.peers.has_left(*peer));
        for peer in departed.map(|(_, peer)| peer).collect::<Vec<_>>() {
            self.tell(tracker::Input::Closed(peer));
        }
    }

    fn load_config(&mut self) {
        self.settings.load(&self.home);
        self.guesses.settings_changed();
        self.tell(tracker::Input::Steering(self.settings.config().steer));
        self.cards.resend_all(self.tracker.runs());
    }

    /// Takes up an edit of the configuration.
    fn refresh_config(&mut self) {
        if self.settings.is_stale(&self.home) {
            self.load_config();
        }
    }
}
