//! `device.json`: this terminal's locked keys, its relay and its copy of the roster.

use super::passphrase::{LockedSeed, Passphrase};
use crate::sys::files::{read_text, write_atomic};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::uplink::membership::continues;
use crate::uplink::net::Relay;
use anyhow::{Context, Result, anyhow, bail, ensure};
use beckon_protocol::api::Code;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::{Entry, Roster};
use beckon_protocol::signed::Signed;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::ErrorKind;

const FORMAT: u32 = 1;
const FILE: &str = "device.json";
/// A pairing that is on disk, and that the relay may or may not have taken.
const STAGED: &str = "device.new.json";
pub const REMOVED: &str = "this terminal was removed from the fleet; to come back, run `agent-bridge pair --replace LINK`";

pub struct Identity {
    pub relay: String,
    pub roster: Roster,
    seed: LockedSeed,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    relay: String,
    seed: LockedSeed,
    roster: Vec<Signed<Entry>>,
}

impl Identity {
    pub fn new(relay: &str, roster: Roster, seed: LockedSeed) -> Self {
        Self {
            relay: relay.to_owned(),
            roster,
            seed,
        }
    }

    pub fn exists(home: &Home) -> bool {
        home.file(FILE).exists()
    }

    pub fn load(home: &Home) -> Result<Option<Self>> {
        Self::read(home, FILE)
    }

    pub fn require(home: &Home) -> Result<Self> {
        Self::load(home)?.context(
            "this terminal is not paired; run `agent-bridge pair LINK` with a link from `agent-bridge invite device`, or from the app",
        )
    }

    pub fn staged(home: &Home) -> Option<Self> {
        Self::read(home, STAGED).ok()?
    }

    /// Asks for the passphrase.
    pub fn unlock(&self) -> Result<Seed> {
        let seed = self.unlock_with(&Passphrase::ask()?).context(
            "that is not this terminal's passphrase, so nothing was sent; try again, or pair anew with `agent-bridge pair --replace LINK`",
        )?;
        ensure!(
            self.roster.member(Keyring::new(&seed).id()).is_ok(),
            REMOVED
        );
        Ok(seed)
    }

    /// Signs in, and brings the roster level with the relay's.
    pub async fn sign_in(
        &mut self,
        home: &Home,
        relay: &mut Relay,
        keyring: &Keyring,
    ) -> Result<()> {
        let session = match relay.sign_in_with(&self.roster, keyring, None).await {
            Err(error) if error.code() == Some(Code::Removed) => bail!(REMOVED),
            session => session?,
        };
        relay.level(&mut self.roster, session.head).await?;
        Self::save_roster(home, &self.roster).or_log("save the roster");
        Ok(())
    }

    pub fn unlock_with(&self, passphrase: &Passphrase) -> Option<Seed> {
        passphrase.unlock(&self.seed, self.roster.fleet())
    }

    pub fn stage(&self, home: &Home) -> Result<()> {
        let stored = Stored {
            version: FORMAT,
            relay: self.relay.clone(),
            seed: self.seed.clone(),
            roster: self.roster.entries().to_vec(),
        };
        stored.write(home, STAGED)
    }

    /// Puts what was staged in force.
    pub fn commit(home: &Home) -> Result<()> {
        let _lock = lock(home)?;
        std::fs::rename(home.file(STAGED), home.file(FILE)).with_context(|| unwritable(home))
    }

    /// It never shortens the stored one, which would forget a removal.
    pub fn save_roster(home: &Home, roster: &Roster) -> Result<()> {
        edit(home, |stored| {
            let is_longer = continues(roster.entries(), &stored.roster);
            is_longer.then(|| Stored {
                roster: roster.entries().to_vec(),
                ..stored
            })
        })
    }

    pub fn save_relay(home: &Home, relay: &str) -> Result<()> {
        edit(home, |stored| {
            Some(Stored {
                relay: relay.to_owned(),
                ..stored
            })
        })
    }

    fn read(home: &Home, name: &str) -> Result<Option<Self>> {
        let Some(Stored {
            relay,
            seed,
            roster,
            ..
        }) = Stored::read(home, name)?
        else {
            return Ok(None);
        };
        let roster = Roster::from_entries(roster).map_err(|error| damaged(home, error))?;
        Ok(Some(Self {
            relay,
            roster,
            seed,
        }))
    }
}

impl Stored {
    fn read(home: &Home, name: &str) -> Result<Option<Self>> {
        let path = home.file(name);
        let text = match read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => {
                text.with_context(|| format!("cannot read {}; check its owner", path.display()))?
            }
        };
        let json: serde_json::Value =
            serde_json::from_str(&text).map_err(|error| damaged(home, error))?;
        ensure!(
            json["version"].as_u64() <= Some(FORMAT.into()),
            "{} was written by a newer agent-bridge; upgrade this one",
            path.display()
        );
        serde_json::from_value(json).map_err(|error| damaged(home, error))
    }

    fn write(&self, home: &Home, name: &str) -> Result<()> {
        home.create()?;
        write_atomic(&home.file(name), &serde_json::to_vec(self)?, 0o600)
            .with_context(|| unwritable(home))
    }
}

fn edit(home: &Home, change: impl FnOnce(Stored) -> Option<Stored>) -> Result<()> {
    if !Identity::exists(home) {
        return Ok(());
    }
    let _lock = lock(home)?;
    match Stored::read(home, FILE)?.and_then(change) {
        Some(stored) => stored.write(home, FILE),
        None => Ok(()),
    }
}

fn lock(home: &Home) -> Result<File> {
    let file = File::create(home.file("device.lock")).with_context(|| unwritable(home))?;
    file.lock()?;
    Ok(file)
}

fn damaged(home: &Home, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "{} is damaged ({cause}); restore it, or run `agent-bridge pair --replace LINK`",
        home.file(FILE).display()
    )
}

fn unwritable(home: &Home) -> String {
    format!(
        "cannot write in {}; make room there, or set BECKON_HOME",
        home.path().display()
    )
}
