//! Where `install` last found each agent's settings, if a variable had moved them. The daemon has no shell's
//! variables, and needs this to look in the right place.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::sys::environment::path_variable;
use crate::sys::files::write_unsynced;
use crate::sys::home::Home;

const FILE: &str = "agent-folders.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Moved {
    version: u32,
    /// By the variable that moved each.
    folders: BTreeMap<String, PathBuf>,
}

impl Moved {
    pub fn load(home: &Home) -> Self {
        let bytes = std::fs::read(home.file(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        Some(self.folders.get(name)?.to_str()?.to_owned())
    }

    pub fn note(home: &Home, agent: &Agent) -> io::Result<()> {
        let mut folders = Self::load(home).folders;
        let now = path_variable(agent.installation.folder_variable)
            .map(std::path::absolute)
            .transpose()?;
        if folders.remove(agent.installation.folder_variable) == now {
            return Ok(());
        }
        folders.extend(now.map(|folder| (agent.installation.folder_variable.to_owned(), folder)));
        home.create()?;
        write_unsynced(
            &home.file(FILE),
            &serde_json::to_vec(&Self {
                version: VERSION,
                folders,
            })?,
        )
    }
}
