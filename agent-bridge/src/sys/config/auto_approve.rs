//! Where auto-approve is on. What it passes is up to `judge`.

use beckon_protocol::Millis;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// One value in the config, so that a device's `false` turns all of it off.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "auto_approve is not true, false or {\"projects\": [FOLDER…]}"
)]
pub enum AutoApprove {
    Host(bool),
    Chosen(Chosen),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Chosen {
    pub projects: BTreeSet<PathBuf>,
    /// Each id with when that run started, since a wrapper may give a later run the same id.
    pub runs: BTreeMap<String, Millis>,
}

impl Default for AutoApprove {
    fn default() -> Self {
        AutoApprove::Host(false)
    }
}

impl AutoApprove {
    pub fn covers_project(&self, folder: &Path) -> bool {
        match self {
            AutoApprove::Host(on) => *on,
            AutoApprove::Chosen(_) => folder
                .canonicalize()
                .is_ok_and(|real| self.covers_real_folder(&real)),
        }
    }

    /// For a path whose links are resolved.
    pub fn covers_real_folder(&self, real: &Path) -> bool {
        match self {
            AutoApprove::Host(on) => *on,
            AutoApprove::Chosen(chosen) => chosen
                .projects
                .iter()
                .any(|project| project.is_absolute() && real.starts_with(project)),
        }
    }

    pub fn names_run(&self, id: &str, started: Millis) -> bool {
        matches!(self, AutoApprove::Chosen(chosen) if chosen.runs.get(id) == Some(&started))
    }

    pub fn names_any_run(&self) -> bool {
        matches!(self, AutoApprove::Chosen(chosen) if !chosen.runs.is_empty())
    }
}
