//! What the daemon hands to the process that it starts in tmux. It is a private file, which that process deletes, so
//! that neither the prompt nor a variable is read by a shell or by tmux.

use crate::sys::files::write_unsynced;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use anyhow::Context;
use beckon_protocol::card::Launch;
use beckon_protocol::ids::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub command: Vec<String>,
    pub folder: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub launch: Launch,
}

impl Ticket {
    pub fn write(&self, home: &Home, session: &str) -> anyhow::Result<()> {
        write_unsynced(&path(home, session), &serde_json::to_vec(self)?)
            .context("cannot write in the bridge's folder")
    }

    /// It works once.
    pub fn take(home: &Home, session: &str) -> anyhow::Result<Self> {
        home.require_private()?;
        let bytes =
            std::fs::read(path(home, session)).context("no device has asked for this run")?;
        Self::discard(home, session);
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn is_waiting(home: &Home, session: &str) -> bool {
        path(home, session).exists()
    }

    pub fn discard(home: &Home, session: &str) {
        std::fs::remove_file(path(home, session)).or_log("delete a launch's ticket");
    }
}

fn path(home: &Home, session: &str) -> PathBuf {
    home.file(&format!("launch-{}.json", Digest::of(session.as_bytes())))
}
