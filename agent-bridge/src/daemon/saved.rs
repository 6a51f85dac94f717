//! Each run, redacted and without its live part, kept in `state/` so that it outlives the daemon.

use super::kept::{self, Kept};
use super::publisher::hash_of;
use crate::sys::home::Home;
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use beckon_tracker::{Run, Runs};
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

/// A run's write waits this long, so that a burst costs one, unless its state or its requests have changed.
const WRITE_DELAY: Millis = 50;

pub struct Saved {
    folder: Kept,
    written: HashMap<RunId, u64>,
    /// The [`outline`] of each run when it was last written.
    outlines: HashMap<RunId, u64>,
    /// Runs that may differ from their files, and when each is to be written.
    queue: VecDeque<(Millis, RunId)>,
    queued: HashSet<RunId>,
    /// Runs whose writes failed, to be tried again once one succeeds.
    failed: HashSet<RunId>,
    trouble: Option<String>,
    /// The runs that the last daemon left, until `status` has had them checked.
    restored: Vec<RunId>,
}

impl Saved {
    pub fn open(home: &Home) -> (Self, Vec<Run>) {
        let folder = Kept(home.file("state"));
        let mut runs: Vec<Run> = folder
            .names()
            .filter_map(|name| folder.read(&name))
            .collect();
        runs.sort_by_key(|run| run.started());
        let saved = Self {
            folder,
            written: HashMap::new(),
            outlines: runs
                .iter()
                .map(|run| (run.id().clone(), outline(run)))
                .collect(),
            queue: VecDeque::new(),
            queued: HashSet::new(),
            failed: HashSet::new(),
            trouble: None,
            restored: runs.iter().map(|run| run.id().clone()).collect(),
        };
        (saved, runs)
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }

    pub fn take_restored(&mut self) -> Vec<RunId> {
        std::mem::take(&mut self.restored)
    }

    /// Writes a run at once if its state or its requests have changed. That comes before anyone is told, or the
    /// next daemon could contradict this one.
    pub fn write_ahead(&mut self, runs: &Runs, id: &RunId) {
        let Some(outline) = runs.get(id).map(outline) else {
            return;
        };
        if self.outlines.insert(id.clone(), outline) != Some(outline) {
            self.write_one(runs, id.clone());
        }
    }

    pub fn run_changed(&mut self, run: RunId, now: Millis) {
        if self.queued.insert(run.clone()) {
            self.queue.push_back((now + WRITE_DELAY, run));
        }
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.queue.front().map(|(due, _)| *due)
    }

    pub fn write_all(&mut self, runs: &Runs) {
        self.retry();
        self.write(runs, Millis::MAX, usize::MAX);
    }

    /// Writes at most so many of the runs that are due by `until`.
    pub fn write(&mut self, runs: &Runs, until: Millis, most: usize) {
        for _ in 0..most {
            let Some((_, id)) = self.queue.pop_front_if(|(due, _)| *due <= until) else {
                return;
            };
            self.queued.remove(&id);
            self.write_one(runs, id);
        }
    }

    fn write_one(&mut self, runs: &Runs, id: RunId) {
        match self.write_run(runs, &id) {
            Ok(false) => {}
            Ok(true) => {
                self.trouble = None;
                self.retry();
            }
            Err(error) => {
                let folder = self.folder.0.display();
                let trouble = format!(
                    "runs will not survive a restart of the daemon: cannot write in {folder}"
                );
                self.trouble = Some(format!("{trouble}: {error}"));
                self.failed.insert(id);
            }
        }
    }

    fn retry(&mut self) {
        for id in std::mem::take(&mut self.failed) {
            self.run_changed(id, 0);
        }
    }

    /// Gives whether the file had to be written.
    fn write_run(&mut self, runs: &Runs, id: &RunId) -> io::Result<bool> {
        let Some(run) = runs.get(id) else {
            self.written.remove(id);
            self.outlines.remove(id);
            self.failed.remove(id);
            self.folder.remove(id.as_str());
            return Ok(false);
        };
        let bytes = kept::encode(run)?;
        let hash = hash_of(&bytes);
        if self.written.get(id) == Some(&hash) {
            return Ok(false);
        }
        self.written.remove(id);
        self.folder.write(id.as_str(), &bytes)?;
        self.written.insert(id.clone(), hash);
        Ok(true)
    }
}

/// A hash of what pages and answers depend on.
fn outline(run: &Run) -> u64 {
    let mut hasher = DefaultHasher::new();
    run.state().as_str().hash(&mut hasher);
    let (messages, is_stopping) = run.steering_outline();
    is_stopping.hash(&mut hasher);
    for message in messages {
        (&message.id, std::mem::discriminant(&message.fate)).hash(&mut hasher);
    }
    for open in run.requests() {
        (&open.shown().id, open.shown().terminal_only.is_some()).hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_tracker::event::Report;
    use beckon_tracker::{Context, Input, PeerId, Reach, Tracker};

    #[test]
    fn a_run_that_the_disk_refused_is_written_when_the_daemon_stops() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(&folder);
        std::fs::write(home.file("state"), "in the way").unwrap();
        let mut tracker = Tracker::new([0; 32]);
        let report = Input::Report {
            peer: PeerId(0),
            report: Report::default(),
            sender: Default::default(),
        };
        tracker.handle(
            report,
            Context {
                now: 0,
                reach: Reach::Nobody,
            },
        );
        let id = tracker.runs().iter().next().unwrap().id();
        let mut saved = Saved::open(&home).0;
        saved.run_changed(id.clone(), 0);
        saved.write(tracker.runs(), WRITE_DELAY, 1);
        assert!(saved.trouble.is_some());
        std::fs::remove_file(home.file("state")).unwrap();
        saved.write_all(tracker.runs());
        assert_eq!((saved.trouble, Saved::open(&home).1[0].id()), (None, id));
    }
}
