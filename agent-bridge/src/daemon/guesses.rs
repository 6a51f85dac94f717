//! Turns what wrappers see into guesses, and has Jev break the tie where that is turned on. A screen's
//! text is held in memory only.

use super::input::{Input, Inputs};
use crate::supervise::jev::{self, Failure, Key, Limits};
use crate::sys::config::Config;
use crate::sys::files::read_text;
use crate::sys::home::Home;
use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, RunId};
use beckon_protocol::update::State;
use beckon_redact::redact_terminal;
use beckon_tracker::event::{Motion, Sight};
use beckon_tracker::guess::{self, AgentsFile, Guess};
use beckon_tracker::{Change, Run, Runs};
use std::collections::HashMap;
use std::time::SystemTime;

const FILE: &str = "agents.json";
const MAX_FILE_BYTES: u64 = 256 * 1024;

#[derive(Default)]
pub struct Guesses {
    agents: AgentsFile,
    written: Option<SystemTime>,
    /// Why `agents.json` is not used.
    trouble: Option<String>,
    /// The last lines of each run that is idle by a guess and may be asked about.
    ties: HashMap<RunId, String>,
    /// The last still screen of each run that has reported nothing.
    screens: HashMap<RunId, String>,
    /// The last lines of each wrapped run whose screen is still now.
    still: HashMap<RunId, String>,
    limits: Limits,
    /// When the limits next let a tie be asked about.
    due: Option<Millis>,
}

/// Jev's word on the tie that a run had when it was asked.
pub struct JevAnswer {
    run: RunId,
    tail: String,
    is_waiting: Result<bool, Failure>,
}

/// What a wrapped run's screen ends on.
pub struct Words {
    pub text: String,
    /// They are in a frame, as only a dialog's are.
    pub is_framed: bool,
}

impl Guesses {
    pub fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.due
    }

    /// Jev may have been turned on.
    pub fn settings_changed(&mut self) {
        self.due = Some(0);
    }

    pub fn still_screen(&self, run: &RunId) -> Option<&str> {
        self.still.get(run).map(String::as_str)
    }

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
            Some(_) => read_text(&path)
                .map_err(|error| error.to_string())
                .and_then(|text| AgentsFile::parse(&text)),
        };
        let broken = |cause| {
            format!(
                "{} is not used: {cause}; correct it, and save it as UTF-8",
                path.display()
            )
        };
        self.trouble = loaded.as_ref().err().map(broken);
        // A slip keeps the patterns that were in use, so that questions still page.
        if let Ok(agents) = loaded {
            self.agents = agents;
        }
    }

    /// For a run that may wait at a dialog.
    pub fn dialog_on_screen(&self, run: &RunId) -> Option<Words> {
        if let Some(text) = self.still_screen(run).and_then(guess::framed_dialog) {
            return Some(Words {
                text,
                is_framed: true,
            });
        }
        let text = guess::dialog_words(&redact_terminal(self.screens.get(run)?));
        (!text.is_empty()).then_some(Words {
            text,
            is_framed: false,
        })
    }

    pub fn forget(&mut self, run: &RunId) {
        self.still.remove(run);
        self.stop_guessing(run);
    }

    /// None for a run whose agent reports.
    pub fn guess(&mut self, run: &Run, sight: Sight, home: &Home) -> Option<Guess> {
        let id = run.id();
        self.ties.remove(id);
        self.still.remove(id);
        if sight.motion != Motion::Moving {
            self.still.insert(id.clone(), sight.tail.clone());
        }
        let Some(wrapped) = run.wrapped().filter(|_| run.is_bare()) else {
            self.stop_guessing(id);
            return None;
        };
        if sight.motion != Motion::Moving {
            let screen = if sight.painted.is_empty() {
                &sight.tail
            } else {
                &sight.painted
            };
            self.screens.insert(id.clone(), screen.clone());
        }
        self.refresh(home);
        let guess = guess::guess(
            &sight,
            &self.agents.for_command(&wrapped.command),
            wrapped.on_terminal,
        );
        let is_quiet = guess == Guess::Idle && sight.motion == Motion::Quiet;
        if is_quiet && !guess::is_pager(&sight.tail) && jev::may_read(&wrapped.command) {
            self.ties.insert(id.clone(), sight.tail);
            self.due = Some(0);
        }
        Some(guess)
    }

    /// Asks about each tie that the limits allow now.
    pub fn break_ties(
        &mut self,
        runs: &Runs,
        config: &Config,
        home: &Home,
        inputs: &Inputs,
        now: Millis,
    ) {
        if self.due.take_if(|due| *due <= now).is_none() || !jev_is_on(config, home) {
            return;
        }
        for (run, tail) in &self.ties {
            let output = Digest::of(tail.as_bytes());
            let is_idle = runs
                .get(run)
                .is_some_and(|run| run.is_bare() && run.state() == State::Idle);
            let Some(free_at) = self.limits.free_at(run, &output).filter(|_| is_idle) else {
                continue;
            };
            if free_at > now {
                self.due = Some(self.due.map_or(free_at, |due| due.min(free_at)));
            } else if let Some(key) = Key::find(home)
                && let Some(excerpt) = jev::excerpt(tail)
            {
                self.limits.asked(run.clone(), output, now);
                let run = run.clone();
                let tail = tail.clone();
                let inputs = inputs.clone();
                tokio::spawn(async move {
                    let is_waiting = jev::ask(key, excerpt).await;
                    inputs
                        .send(Input::Jev(JevAnswer {
                            run,
                            tail,
                            is_waiting,
                        }))
                        .await;
                });
            }
        }
    }

    pub fn tie_broken(
        &mut self,
        answer: JevAnswer,
        config: &Config,
        home: &Home,
        now: Millis,
    ) -> Option<(RunId, Change)> {
        let JevAnswer {
            run,
            tail,
            is_waiting,
        } = answer;
        match is_waiting {
            Err(failure) => self.limits.failed(failure, now),
            Ok(true) if jev_is_on(config, home) && self.ties.get(&run) == Some(&tail) => {
                let words = format!("Jev reads a question: {}", guess::last_line(&tail));
                return Some((run, Change::Guessed(Guess::Blocked(words))));
            }
            Ok(_) => {}
        }
        None
    }

    fn stop_guessing(&mut self, run: &RunId) {
        self.screens.remove(run);
        self.ties.remove(run);
        self.limits.forget(run);
    }
}

/// Read afresh, since an ask that waited for its turn must heed a file that was edited meanwhile.
fn jev_is_on(config: &Config, home: &Home) -> bool {
    config.jev && Config::load(home).is_ok_and(|config| config.jev)
}
