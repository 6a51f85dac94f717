//! The files that tell a run's hooks and its wrapper that a message or a stop waits, so that no other has to ask.

use crate::ipc;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use beckon_protocol::ids::RunId;
use beckon_tracker::Run;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

#[derive(Default)]
pub struct SteerFlags(HashMap<RunId, Vec<PathBuf>>);

impl SteerFlags {
    /// `run` is none if it was forgotten.
    pub fn keep_up(&mut self, id: &RunId, run: Option<&Run>, home: &Home) {
        let mut wanted = Vec::new();
        if let Some(run) = run.filter(|run| run.has_steer_pending()) {
            wanted.push(ipc::steer_flag(home, run.origin()));
            if let Some(wrapped) = run.wrapped().filter(|_| run.wants_keystrokes()) {
                wanted.push(ipc::steer_flag(home, &wrapped.origin()));
            }
        }
        for flag in self
            .0
            .remove(id)
            .unwrap_or_default()
            .iter()
            .filter(|flag| !wanted.contains(flag))
        {
            fs::remove_file(flag).or_log("delete a run's flag");
        }
        for flag in wanted.iter().filter(|flag| !flag.exists()) {
            if let Err(error) = fs::write(flag, "") {
                tracing::warn!(
                    "a message will not reach its run: cannot write {}: {error}",
                    flag.display()
                );
            }
        }
        if !wanted.is_empty() {
            self.0.insert(id.clone(), wanted);
        }
    }
}
