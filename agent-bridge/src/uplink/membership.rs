//! This host's place in a fleet: its keys, its relay and its copy of the roster, in one private file.
//! The daemon and the commands both write that file, so each write takes a lock and keeps what the other added.

use crate::sys::files::read_text;
use crate::sys::files::{write_atomic, write_unsynced};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::runfiles::Stamp;
use crate::uplink::net::{Error, Relay};
use anyhow::{Context, Result, anyhow, ensure};
use beckon_protocol::ids::Digest;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::{Entry, Pass, Roster};
use beckon_protocol::signed::Signed;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::time::Duration;

const FORMAT: u32 = 1;
const FILE: &str = "membership.json";
const STAGED: &str = "membership.new.json";
const PREVIOUS: &str = "membership.previous.json";
/// Names the link that this membership is known to have come by.
const CAME_BY: &str = "membership.link";
const WRITE_LOCK: &str = "membership.lock";
const ENTRY_LOCK: &str = "join.lock";
const ENTRY_POLL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Membership {
    /// The relay's URL, with no slash at its end.
    pub relay: String,
    pub seed: Seed,
    /// Keys the project tags. All hosts of one reusable invite share it, so a mute outlives a sandbox.
    pub tag_seed: Seed,
    /// For a host that came by a reusable invite, and so is not in the chain.
    pub pass: Option<Signed<Pass>>,
    pub roster: Roster,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    relay: String,
    seed: Seed,
    tag_seed: Seed,
    pass: Option<Signed<Pass>>,
    roster: Vec<Signed<Entry>>,
}

/// A membership that is on disk but not yet in force: proof that it can be saved before a link is spent on it.
pub struct Staged<'a>(&'a Home);

impl Membership {
    /// None on a host that has joined no fleet.
    pub fn load(home: &Home) -> Result<Option<Self>> {
        Self::read(home, FILE, None)
    }

    /// As [`Self::load`], but entries that this membership holds already are not verified again.
    pub fn reload(&self, home: &Home) -> Result<Option<Self>> {
        Self::read(home, FILE, Some(self))
    }

    /// What a join left that was cut short, perhaps after the relay had taken it.
    pub fn staged(home: &Home) -> Option<Self> {
        Self::read(home, STAGED, None).ok()?
    }

    fn read(home: &Home, name: &str, known: Option<&Self>) -> Result<Option<Self>> {
        let Some(Stored {
            relay,
            seed,
            tag_seed,
            pass,
            roster,
            ..
        }) = Stored::read(home, name)?
        else {
            return Ok(None);
        };
        let extended = known.filter(|known| known.seed == seed).and_then(|known| {
            let mut extended = known.roster.clone();
            extended.extend(0, roster.iter().cloned()).ok()?;
            Some(extended)
        });
        let roster = match extended {
            Some(roster) => roster,
            None => Roster::from_entries(roster).map_err(|error| damaged(home, error))?,
        };
        Ok(Some(Self {
            relay,
            seed,
            tag_seed,
            pass,
            roster,
        }))
    }

    /// As [`Self::load`], for a command that is useless without a fleet.
    pub fn require(home: &Home) -> Result<Self> {
        Self::load(home)?.context(
            "this host is in no fleet; run `agent-bridge init LINK` or `agent-bridge join LINK`",
        )
    }

    pub fn keyring(&self) -> Keyring {
        Keyring::new(&self.seed)
    }

    /// Signs in, and brings this copy of the roster level with the relay's.
    pub async fn sign_in(&mut self, relay: &mut Relay) -> Result<(), Error> {
        let session = relay
            .sign_in_with(&self.roster, &self.keyring(), self.pass.as_ref())
            .await?;
        relay.level(&mut self.roster, session.head).await
    }

    /// Writes it all, but never shortens the stored roster: that would forget a removal.
    pub fn save(&self, home: &Home) -> Result<()> {
        let _lock = lock(home)?;
        let mut stored = self.stored();
        if let Ok(Some(old)) = Stored::read(home, FILE)
            && continues(&old.roster, &stored.roster)
        {
            stored.roster = old.roster;
        }
        stored.write(home, FILE)
    }

    /// Writes the roster alone, and only if it continues the stored one. A `relay URL` or a `join` that
    /// happened since the caller loaded its copy stands.
    pub fn save_roster(home: &Home, roster: &Roster) -> Result<()> {
        if !exists(home) {
            return Ok(());
        }
        let _lock = lock(home)?;
        match Stored::read(home, FILE)? {
            Some(old) if continues(roster.entries(), &old.roster) => Stored {
                roster: roster.entries().to_vec(),
                ..old
            }
            .write(home, FILE),
            _ => Ok(()),
        }
    }

    pub fn stage<'a>(&self, home: &'a Home) -> Result<Staged<'a>> {
        self.stored().write(home, STAGED)?;
        Ok(Staged(home))
    }

    fn stored(&self) -> Stored {
        let Self {
            relay,
            seed,
            tag_seed,
            pass,
            roster,
        } = self.clone();
        Stored {
            version: FORMAT,
            relay,
            seed,
            tag_seed,
            pass,
            roster: roster.entries().to_vec(),
        }
    }
}

impl Staged<'_> {
    /// Puts it in force. The membership that it replaces is kept beside it.
    pub fn commit(self) -> Result<()> {
        let _lock = lock(self.0)?;
        let file = self.0.file(FILE);
        // It is absent on most hosts.
        fs::remove_file(self.0.file(CAME_BY)).or_log("forget the link that it joined by");
        if let Ok(previous) = fs::read(&file) {
            write_atomic(&self.0.file(PREVIOUS), &previous, 0o600)
                .map_err(|error| unwritable(self.0, error))?;
        }
        fs::rename(self.0.file(STAGED), file).map_err(|error| unwritable(self.0, error))
    }
}

impl Stored {
    fn read(home: &Home, name: &str) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = home.file(name);
        let json = match read_text(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            read => read.map_err(|error| {
                anyhow!("cannot read {}: {error}; check its owner", path.display())
            })?,
        };
        // Only the place is told: serde would quote a misplaced key.
        let at = |error: serde_json::Error| {
            damaged(
                home,
                format!("line {}, column {}", error.line(), error.column()),
            )
        };
        let Versioned { version } = serde_json::from_str(&json).map_err(at)?;
        ensure!(
            version <= FORMAT,
            "{} was written by a newer agent-bridge; upgrade this one",
            path.display()
        );
        serde_json::from_str(&json).map(Some).map_err(at)
    }

    fn write(&self, home: &Home, name: &str) -> Result<()> {
        home.create()?;
        write_atomic(&home.file(name), &serde_json::to_vec(self)?, 0o600)
            .map_err(|error| unwritable(home, error))
    }
}

pub fn exists(home: &Home) -> bool {
    home.file(FILE).exists()
}

/// Changes whenever the membership does.
pub fn stamp(home: &Home) -> Option<Stamp> {
    home.file(FILE).metadata().ok().map(Stamp::from)
}

/// Whether [`note_link`] was told of this link. It spares each `run` of a sandbox the reading of the roster.
pub fn is_by_link(home: &Home, link: &str) -> bool {
    exists(home)
        && fs::read_to_string(home.file(CAME_BY)).is_ok_and(|noted| noted == link_digest(link))
}

pub fn note_link(home: &Home, link: &str) {
    // Without the note, the next `run` is only slower.
    write_unsynced(&home.file(CAME_BY), link_digest(link).as_bytes())
        .or_log("note the link that it joined by");
}

fn link_digest(link: &str) -> String {
    Digest::of(link.as_bytes()).to_string()
}

/// Held through a whole `init` or `join`, so that commands started together make one host. Its holder may be
/// waiting on the network, so the wait for it must not hold up a daemon's thread.
pub async fn turn_to_enter(home: &Home) -> Result<File> {
    let file = lock_file(home, ENTRY_LOCK)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(ENTRY_POLL).await,
            Err(TryLockError::Error(error)) => return Err(unwritable(home, error)),
        }
    }
}

/// Held for one write, until the file is dropped.
fn lock(home: &Home) -> Result<File> {
    let file = lock_file(home, WRITE_LOCK)?;
    file.lock().map_err(|error| unwritable(home, error))?;
    Ok(file)
}

fn lock_file(home: &Home, name: &str) -> Result<File> {
    home.create()?;
    File::create(home.file(name)).map_err(|error| unwritable(home, error))
}

/// Whether `longer` is `shorter` and more. Each entry hashes the one before, so one comparison does.
pub fn continues(longer: &[Signed<Entry>], shorter: &[Signed<Entry>]) -> bool {
    longer.len() > shorter.len()
        && shorter
            .last()
            .is_some_and(|last| last.digest() == longer[shorter.len() - 1].digest())
}

fn damaged(home: &Home, cause: impl std::fmt::Display) -> anyhow::Error {
    let path = home.file(FILE);
    anyhow!(
        "{} is damaged ({cause}); restore it, or run `agent-bridge join --replace LINK`",
        path.display()
    )
}

fn unwritable(home: &Home, error: std::io::Error) -> anyhow::Error {
    anyhow!(
        "cannot write in {}: {error}; make room there, or set BECKON_HOME",
        home.path().display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_protocol::roster::Grant;
    use std::os::unix::fs::PermissionsExt;

    struct Fleet {
        _folder: tempfile::TempDir,
        home: Home,
        recovery: Keyring,
        membership: Membership,
    }

    impl Fleet {
        fn saved() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let (home, recovery, seed) = (
                Home::at(folder.path()),
                Keyring::new(&Seed::random()),
                Seed::random(),
            );
            let (relay, roster) = ("https://old.example".into(), Roster::found(&recovery, 0));
            let membership = Membership {
                relay,
                tag_seed: seed.clone(),
                seed,
                pass: None,
                roster,
            };
            membership.save(&home).unwrap();
            Self {
                _folder: folder,
                home,
                recovery,
                membership,
            }
        }

        fn longer_roster(&self) -> Roster {
            let mut roster = self.membership.roster.clone();
            roster
                .invite(&self.recovery, Grant::Host, "", 0, 1)
                .unwrap();
            roster
        }

        fn load(&self) -> Membership {
            Membership::require(&self.home).unwrap()
        }
    }

    #[test]
    fn the_keys_come_back_from_a_file_that_only_the_user_reads() {
        let fleet = Fleet::saved();
        assert_eq!(fleet.load().seed, fleet.membership.seed);
        assert_eq!(
            fleet
                .home
                .file(FILE)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }

    #[test]
    fn a_move_and_a_longer_roster_both_stand_in_either_order() {
        for move_first in [true, false] {
            let fleet = Fleet::saved();
            let moved = Membership {
                relay: "https://new.example".into(),
                ..fleet.membership.clone()
            };
            if move_first {
                moved.save(&fleet.home).unwrap();
            }
            Membership::save_roster(&fleet.home, &fleet.longer_roster()).unwrap();
            if !move_first {
                moved.save(&fleet.home).unwrap();
            }
            assert_eq!(
                (fleet.load().relay.as_str(), fleet.load().roster.head().len),
                ("https://new.example", 2)
            );
        }
    }

    #[test]
    fn a_daemon_of_the_old_fleet_does_not_undo_a_join() {
        let (old, new) = (Fleet::saved(), Fleet::saved());
        new.membership.stage(&old.home).unwrap().commit().unwrap();
        Membership::save_roster(&old.home, &old.longer_roster()).unwrap();
        assert_eq!(old.load().roster.fleet(), new.membership.roster.fleet());
        assert!(
            fs::read_to_string(old.home.file(PREVIOUS))
                .unwrap()
                .contains(&String::from(old.membership.seed))
        );
    }

    #[test]
    fn a_damaged_or_newer_file_is_named_with_its_fix() {
        let fleet = Fleet::saved();
        for (text, fix) in [
            ("{\"version\":1,", "join --replace"),
            ("", "join --replace"),
            ("{\"version\":2}", "upgrade"),
        ] {
            fs::write(fleet.home.file(FILE), text).unwrap();
            assert!(
                Membership::load(&fleet.home)
                    .err()
                    .unwrap()
                    .to_string()
                    .contains(fix),
                "{text}"
            );
        }
    }
}
