//! `BECKON_HOME/launchers.json`: what devices may start on this host. Only `agent-bridge launcher` writes it.

use crate::agents::{self, Agent};
use crate::sys::files::{read_text, write_atomic};
use crate::sys::home::Home;
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

const FILE: &str = "launchers.json";
const VERSION: u32 = 1;
/// More than anyone would pick from on a phone.
const MAX_LAUNCHERS: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct Launcher {
    pub name: String,
    pub agent: String,
    /// It starts the agent, and the prompt or the session is added to its end.
    pub command: Vec<String>,
    /// With links resolved.
    pub folder: PathBuf,
    /// They are set on top of those of the user's login shell, and may hold a key.
    pub variables: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    launchers: Vec<Launcher>,
}

impl Launcher {
    pub fn agent(&self) -> anyhow::Result<&'static Agent> {
        agents::find(&self.agent).context("the launcher's agent is not known to this agent-bridge")
    }

    pub fn has_git(&self) -> bool {
        self.folder
            .ancestors()
            .any(|folder| folder.join(".git").exists())
    }
}

pub fn load(home: &Home) -> anyhow::Result<Vec<Launcher>> {
    let path = home.file(FILE);
    let text = match read_text(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    home.require_private()?;
    let fix = "correct it, or delete it and add the launchers again";
    let stored: Stored =
        jsonc_parser::parse_to_serde_value(&text, &Default::default()).map_err(|error| {
            anyhow::anyhow!(
                "{} is damaged on line {}; {fix}",
                path.display(),
                error.line_display()
            )
        })?;
    ensure!(
        stored.version == VERSION,
        "{} is from a later agent-bridge; upgrade this one",
        path.display()
    );
    Ok(stored.launchers)
}

pub fn change(
    home: &Home,
    change: impl FnOnce(&mut Vec<Launcher>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    home.create()?;
    let turn = File::create(home.file("launchers.lock"))?;
    turn.lock()?;
    let mut launchers = load(home)?;
    change(&mut launchers)?;
    ensure!(
        launchers.len() <= MAX_LAUNCHERS,
        "a host has at most {MAX_LAUNCHERS} launchers; remove one first"
    );
    launchers.sort_by(|one, other| one.name.cmp(&other.name));
    let text = serde_json::to_vec_pretty(&Stored {
        version: VERSION,
        launchers,
    })
    .context("the folder's name is not UTF-8")?;
    write_atomic(&home.file(FILE), &text, 0o600)
        .with_context(|| format!("cannot write {}", home.file(FILE).display()))
}
