//! What `watch` and `preflight` ask of the daemon, and what it answers.

use crate::ipc::{Client, Request, Response};
use crate::sys::home::Home;
use anyhow::bail;
use beckon_protocol::Millis;
use beckon_protocol::update::State;
use serde::{Deserialize, Serialize, Serializer};
use std::path::{Path, PathBuf};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ask {
    /// The daemon follows the run files of this folder's project from now on.
    #[serde(serialize_with = "as_text")]
    pub cwd: PathBuf,
    /// Blocks are paged here for as long as the connection lasts.
    pub page_url: Option<String>,
    /// Look through the host's processes first.
    pub survey: bool,
}

impl Ask {
    pub fn here() -> Self {
        Self {
            cwd: std::env::current_dir().unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// A folder whose name is not UTF-8 cannot be followed, but the rest of the overview can still be had there.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// A webhook's address is its secret.
impl std::fmt::Debug for Ask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ask")
            .field("cwd", &self.cwd)
            .field("survey", &self.survey)
            .finish_non_exhaustive()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub rows: Vec<Row>,
    pub strays: Vec<Stray>,
    pub warnings: Vec<String>,
}

/// A run, under the names that `status.json` uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub run_id: String,
    pub state: State,
    #[serde(rename = "updated_at", with = "as_timestamp")]
    pub updated: Millis,
    pub note: String,
    pub name: String,
    pub project: String,
    pub parent: Option<String>,
    pub pid: Option<u32>,
    pub exit_code: Option<i32>,
    pub folder: Option<PathBuf>,
}

impl Row {
    /// Whoever has waited longest comes first; of the finished, the latest.
    pub fn rank(&self) -> (u8, i128, String) {
        let (rank, order) = match self.state {
            State::Blocked => (0, self.updated.into()),
            State::Stalled => (1, 0),
            State::Working => (2, 0),
            State::Idle => (3, 0),
            State::Done => (4, -i128::from(self.updated)),
        };
        (rank, order, self.run_id.clone())
    }
}

/// A live agent process that is part of no run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stray {
    pub pid: u32,
    pub command: String,
    pub cwd: String,
}

/// Kept open between polls, and made anew once the daemon has restarted.
#[derive(Default)]
pub struct Connection(Option<Client>);

impl Connection {
    pub fn ask(&mut self, home: &Home, ask: &Ask) -> anyhow::Result<Overview> {
        let request = Request::Watch(ask.clone());
        let mut response = self
            .0
            .as_mut()
            .and_then(|daemon| daemon.call(&request).ok());
        if response.is_none() {
            self.0 = None;
            response = self
                .0
                .insert(Client::connect_or_start(home)?)
                .call(&request)
                .ok();
        }
        let Some(Response::Overview(overview)) = response else {
            self.0 = None;
            bail!(
                "the daemon does not answer, or is of another version; end it with `agent-bridge daemon stop`"
            );
        };
        Ok(*overview)
    }
}

mod as_timestamp {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(at: &u64, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&crate::sys::runfiles::timestamp(*at))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<u64, D::Error> {
        let at: jiff::Timestamp = String::deserialize(from)?.parse().map_err(Error::custom)?;
        at.as_millisecond().try_into().map_err(Error::custom)
    }
}
