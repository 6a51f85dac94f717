//! The files that tell a run's hooks that a message or a stop waits, so that no other hook has to ask.

use crate::ipc;
use crate::sys::home::Home;
use beckon_protocol::ids::RunId;
use beckon_tracker::Run;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

#[derive(Default)]
pub struct SteerFlags(HashMap<RunId, PathBuf>);

impl SteerFlags {
    /// `run` is none if it was forgotten.
    pub fn keep_up(&mut self, id: &RunId, run: Option<&Run>, home: &Home) {
        if let Some(run) = run.filter(|run| run.has_steer_pending()) {
            let flag = self
                .0
                .entry(id.clone())
                .or_insert_with(|| ipc::steer_flag(home, run.origin()));
            if let Err(error) = fs::write(&flag, "") {
                tracing::warn!(
                    "a message will not reach its run: cannot write {}: {error}",
                    flag.display()
                );
            }
        } else if let Some(flag) = self.0.remove(id)
            && let Err(error) = fs::remove_file(&flag)
        {
            tracing::debug!("cannot delete {}: {error}", flag.display());
        }
    }
}
