//! Finds the agents that are running and have yet to begin, and has each looked at on a thread of its own.

use super::silent::Silent;
use crate::daemon::guesses::Guesses;
use crate::daemon::input::Inputs;
use crate::supervise::survey::{self, Running};
use crate::sys::home::Home;
use crate::sys::process::{self, ProcessExt};
use beckon_protocol::ids::RunId;
use beckon_protocol::{MINUTE, Millis, SECOND};
use beckon_tracker::event::Origin;
use beckon_tracker::{Context, Process, Runs, Tracker};
use std::collections::{BTreeSet, HashMap, HashSet};

/// Between two looks for new processes, and between two looks at an agent that is starting.
pub const LOOK: Millis = SECOND;
const LOOK_STARTING: Millis = SECOND / 4;
/// A new process may yet become an agent, by `exec`.
pub const YOUNG: Millis = 3 * SECOND;
/// And so may an old shell.
const LOOK_AT_ALL: Millis = MINUTE;

/// The user's processes, as one search leaves them for the next.
#[derive(Default)]
struct Census {
    /// When each was first seen; zero for those that are older than the daemon.
    first_seen: HashMap<u32, Millis>,
    looked_at_all: Option<Millis>,
}

pub struct Search {
    census: Census,
    agents: Vec<Running>,
}

pub struct Outcome {
    launcher: Process,
    finding: Standing,
}

enum Standing {
    Silent(Box<Silent>),
    /// It speaks for itself from now on, or has exited.
    Begun,
    /// It is another bridge's business, or nobody's. That may change while it is young.
    NotOurs,
}

struct Followed {
    agent: Running,
    first_seen: Millis,
    /// As of its last look.
    silent: Option<Silent>,
    /// None while a look is under way.
    next_look: Option<Millis>,
}

pub struct Unheard {
    home: Home,
    /// It is away while a search is under way.
    census: Option<Census>,
    next_search: Millis,
    /// By their launchers.
    agents: HashMap<Process, Followed>,
    begun: HashSet<Process>,
}

impl Unheard {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            census: Some(Census::default()),
            next_search: 0,
            agents: HashMap::new(),
            begun: HashSet::new(),
        }
    }

    pub fn warnings(&self) -> BTreeSet<String> {
        self.silent().filter_map(Silent::warning).collect()
    }

    /// The run that was made for the terminal whose session this is, where a server runs the hooks.
    pub fn run_of_served(&self, origin: &Origin, runs: &Runs, now: Millis) -> Option<RunId> {
        origin.api.as_ref()?;
        self.silent()
            .find_map(|silent| silent.free_run_for(origin, runs, now))
    }

    pub fn next_wake(&self) -> Option<Millis> {
        let search = self.census.as_ref().map(|_| self.next_search);
        self.agents
            .values()
            .filter_map(|followed| followed.next_look)
            .chain(search)
            .min()
    }

    pub fn start_due(
        &mut self,
        tracker: &mut Tracker,
        guesses: &Guesses,
        inputs: &Inputs,
        until: Millis,
        context: Context,
    ) {
        let now = context.now;
        if let Some(mut census) = self.census.take_if(|_| self.next_search <= until) {
            let followed = self
                .agents
                .values()
                .flat_map(|followed| &followed.agent.processes);
            let followed: Vec<u32> = followed.map(|process| process.pid).collect();
            inputs.in_background(move |send| {
                let agents = census.search(followed, now);
                send(super::Outcome::NewAgents(Search { census, agents }).into());
            });
        }
        for (&launcher, followed) in &mut self.agents {
            if followed.next_look.take_if(|due| *due <= until).is_none() {
                continue;
            }
            let own_run = followed
                .silent
                .as_ref()
                .and_then(|silent| silent.own_run(tracker.runs()));
            let words = own_run.and_then(|run| guesses.dialog_on_screen(run.id()));
            let mut draft = tracker.draft_of_all(context);
            let known = followed.silent.clone();
            let agent = followed.agent.clone();
            let first_seen = followed.first_seen;
            let home = self.home.clone();
            inputs.in_background(move |send| {
                let silent = match known {
                    Some(known) => Some(known.with_processes(agent)),
                    None if survey::is_anothers(launcher, &home) || survey::is_hosted(launcher) => {
                        None
                    }
                    None => Silent::new(agent, first_seen, now),
                };
                let finding = match silent {
                    None => Standing::NotOurs,
                    Some(mut silent) => {
                        if !launcher.is_alive() || silent.has_begun(&draft, now) {
                            silent.give_up(&mut draft);
                            Standing::Begun
                        } else {
                            silent.look(&mut draft, words);
                            Standing::Silent(Box::new(silent))
                        }
                    }
                };
                send(super::Outcome::Silent(Outcome { launcher, finding }, draft.finish()).into());
            });
        }
    }

    pub fn searched(&mut self, Search { census, agents }: Search, now: Millis) {
        self.begun
            .retain(|launcher| census.first_seen.contains_key(&launcher.pid));
        for agent in agents {
            let launcher = agent.processes[0];
            if let Some(followed) = self.agents.get_mut(&launcher) {
                followed.agent = agent;
            } else if !self.begun.contains(&launcher) {
                let first_seen = census.first_seen.get(&launcher.pid).copied().unwrap_or(now);
                self.agents.insert(
                    launcher,
                    Followed {
                        agent,
                        first_seen,
                        silent: None,
                        next_look: Some(0),
                    },
                );
            }
        }
        self.census = Some(census);
        // A launcher's worker must be found as soon as it is there.
        self.next_search = now
            + if self.silent().any(|silent| silent.is_starting(now)) {
                LOOK_STARTING
            } else {
                LOOK
            };
    }

    pub fn looked(&mut self, Outcome { launcher, finding }: Outcome, now: Millis) {
        match finding {
            Standing::Silent(silent) => {
                let Some(followed) = self.agents.get_mut(&launcher) else {
                    return;
                };
                let pause = if silent.is_starting(now) {
                    LOOK_STARTING
                } else {
                    LOOK
                };
                self.next_search = self.next_search.min(now + pause);
                followed.next_look = Some(now + pause);
                followed.silent = Some(*silent);
            }
            Standing::Begun => {
                self.agents.remove(&launcher);
                self.begun.insert(launcher);
            }
            Standing::NotOurs => {
                self.agents.remove(&launcher);
            }
        }
    }

    fn silent(&self) -> impl Iterator<Item = &Silent> {
        self.agents
            .values()
            .filter_map(|followed| followed.silent.as_ref())
    }
}

impl Census {
    /// Reads the command lines of new and `followed` processes alone, so that an idle daemon stays idle.
    fn search(&mut self, followed: Vec<u32>, now: Millis) -> Vec<Running> {
        let seen_at = if self.looked_at_all.is_some() { now } else { 0 };
        let looks_at_all = self
            .looked_at_all
            .is_none_or(|then| now.abs_diff(then) >= LOOK_AT_ALL);
        if looks_at_all {
            self.looked_at_all = Some(now);
        }
        let known = std::mem::take(&mut self.first_seen);
        self.first_seen = process::own()
            .into_iter()
            .map(|pid| (pid, *known.get(&pid).unwrap_or(&seen_at)))
            .collect();
        let young = self
            .first_seen
            .iter()
            .filter(|(_, seen)| looks_at_all || now.abs_diff(**seen) < YOUNG);
        let pids: BTreeSet<_> = young.map(|(pid, _)| *pid).chain(followed).collect();
        survey::agents_among(pids.into_iter().collect())
    }
}
