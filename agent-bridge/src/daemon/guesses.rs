//! Turns what wrappers see into guesses, and has Jev break the tie where that is turned on. A screen's
//! text is held in memory only.

use super::Input;
use super::hub::Hub;
use crate::redact::redact_terminal;
use crate::supervise::jev::{self, Failure, Key, Limits};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::tracker::event::{Motion, Sight};
use crate::tracker::guess::{self, AgentsFile, Guess};
use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RunId};
use beckon_protocol::update::State;
use std::collections::HashMap;
use std::fs;
use std::time::SystemTime;

const FILE: &str = "agents.json";
const MAX_FILE_BYTES: u64 = 256 * 1024;

#[derive(Default)]
pub struct Guesses {
    agents: AgentsFile,
    written: Option<SystemTime>,
    /// Why `agents.json` is not used.
    pub trouble: Option<String>,
    /// The last lines of each run that is idle by a guess and may be asked about.
    ties: HashMap<RunId, String>,
    /// The last still screen of each run that has reported nothing.
    screens: HashMap<RunId, String>,
    limits: Limits,
    /// When the limits next let a tie be asked about.
    pub due: Option<Millis>,
}

/// Jev's word on the tie that a run had when it was asked.
pub struct Verdict {
    run: RunId,
    tail: String,
    is_waiting: Result<bool, Failure>,
}

impl Guesses {
    /// Reads `agents.json` again if it has changed.
    pub fn refresh(&mut self, home: &Home) {
        let path = home.setting(FILE);
        let file = path.metadata().ok();
        let written = file.as_ref().and_then(|file| file.modified().ok());
        if std::mem::replace(&mut self.written, written) == written {
            return;
        }
        let loaded = match file {
            None => Ok(AgentsFile::default()),
            Some(file) if !file.is_file() || file.len() > MAX_FILE_BYTES => {
                Err("it is not a file of up to 256 KB".into())
            }
            Some(_) => {
                fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(|text| AgentsFile::parse(&text))
            }
        };
        let broken = |cause| format!("{} is not used: {cause}; correct it, and save it as UTF-8", path.display());
        self.trouble = loaded.as_ref().err().map(broken);
        // A slip keeps the patterns that were in use, so that questions still page.
        if let Ok(agents) = loaded {
            self.agents = agents;
        }
    }

    /// For a run that is known to wait at a dialog.
    pub fn dialog_on_screen(&self, run: &RunId) -> Option<String> {
        let words = guess::dialog_words(&redact_terminal(self.screens.get(run)?));
        (!words.is_empty()).then_some(words)
    }

    pub fn forget(&mut self, run: &RunId) {
        self.screens.remove(run);
        self.ties.remove(run);
        self.limits.forget(run);
    }
}

impl Hub {
    pub(super) fn guess(&mut self, id: &RunId, sight: Sight) {
        self.guesses.ties.remove(id);
        self.probes.entry(id.clone()).or_default().stillness.shown(&sight);
        let run = self.tracker.get(id).filter(|run| run.is_bare());
        let Some(wrapped) = run.and_then(|run| run.wrapped.as_ref()) else { return self.guesses.forget(id) };
        if sight.motion != Motion::Moving {
            let screen = if sight.painted.is_empty() { &sight.tail } else { &sight.painted };
            self.guesses.screens.insert(id.clone(), screen.clone());
        }
        self.guesses.refresh(&self.home);
        let guess = guess::guess(&sight, &self.guesses.agents.for_command(&wrapped.command), wrapped.on_terminal);
        let is_quiet = guess == Guess::Idle && sight.motion == Motion::Quiet;
        if is_quiet && !guess::is_pager(&sight.tail) && jev::may_read(&wrapped.command) {
            self.guesses.ties.insert(id.clone(), sight.tail);
            self.guesses.due = Some(0);
        }
        self.tracker.update(id, |run| run.guessed(guess, clock::now()));
    }

    /// Asks about each tie that the limits allow now.
    pub(super) fn break_ties(&mut self, now: Millis) {
        self.guesses.due = None;
        if !self.jev_is_on() {
            return;
        }
        let Guesses { ties, limits, due, .. } = &mut self.guesses;
        for (run, tail) in ties.iter() {
            let output = Digest::of(tail.as_bytes());
            let is_idle = self.tracker.get(run).is_some_and(|run| run.is_bare() && run.state == State::Idle);
            let Some(free_at) = limits.free_at(run, &output).filter(|_| is_idle) else { continue };
            if free_at > now {
                *due = Some(due.map_or(free_at, |due| due.min(free_at)));
            } else if let Some(key) = Key::find(&self.home)
                && let Some(excerpt) = jev::excerpt(tail)
            {
                limits.asked(run.clone(), output, now);
                let (run, tail, inputs) = (run.clone(), tail.clone(), self.inputs.clone());
                tokio::spawn(async move {
                    let is_waiting = jev::ask(key, excerpt).await;
                    inputs.send(Input::Jev(Verdict { run, tail, is_waiting })).await
                });
            }
        }
    }

    pub(super) fn tie_broken(&mut self, Verdict { run, tail, is_waiting }: Verdict) {
        let now = clock::now();
        match is_waiting {
            Err(failure) => self.guesses.limits.failed(failure, now),
            Ok(true) if self.jev_is_on() && self.guesses.ties.get(&run) == Some(&tail) => {
                let words = format!("Jev reads a question: {}", guess::last_line(&tail));
                self.tracker.update(&run, |run| run.guessed(Guess::Blocked(words), now));
            }
            Ok(_) => {}
        }
    }

    /// Read afresh, since an ask that waited for its turn must heed a file that was edited meanwhile.
    fn jev_is_on(&self) -> bool {
        self.config.jev && crate::sys::config::Config::load(&self.home).is_ok_and(|config| config.jev)
    }
}
