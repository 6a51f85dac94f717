//! Taking up the runs that the last daemon saved.

use super::hub::Hub;
use super::sharing;
use crate::sys::clock;
use crate::tracker::Run;

impl Hub {
    pub(super) fn restore(&mut self, runs: Vec<Run>) {
        let (now, has_moved) = (clock::now(), sharing::has_moved(&self.home));
        for mut run in runs {
            if has_moved && !run.is_done() {
                tracing::info!(run = %run.id, "forgetting a run that began where this folder was copied from");
                self.saved.run_changed(run.id, now);
                continue;
            }
            run.await_hooks(now);
            if let Some(id) = self.tracker.insert(run) {
                self.watch_process(id.clone());
                self.unchecked.push(id);
            }
        }
        self.inherit_answers(now);
    }

    /// Finds out what became of the restored runs. It would be found in a moment, but `status` may come sooner.
    pub(super) fn check_restored(&mut self) {
        for id in std::mem::take(&mut self.unchecked) {
            match self.tracker.get(&id).filter(|run| !run.is_done()).map(Run::owner) {
                Some(Some(owner)) if !owner.is_alive() => self.exited(&id, None),
                Some(_) => self.look(&id),
                None => {}
            }
        }
    }
}
