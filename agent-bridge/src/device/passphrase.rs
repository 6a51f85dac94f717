//! The passphrase, and a seed locked with it.

use crate::sys::environment::variable;
use crate::sys::log::log;
use anyhow::{Context, Result, anyhow, ensure};
use argon2::{Algorithm, Argon2, Params, Version};
use beckon_protocol::ids::{self, FleetId};
use beckon_protocol::keys::Seed;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use std::io::{IsTerminal, stderr, stdin};

const VARIABLE: &str = "BECKON_DEVICE_PASSPHRASE";
/// Argon2id with 64 MiB, three passes and four lanes, as RFC 9106 recommends where memory is short.
const COST: (u32, u32, u32) = (64 * 1024, 3, 4);
/// Whoever copies the file can try passphrases at leisure.
const ADVISED_CHARS: usize = 12;

pub struct Passphrase(String);

#[derive(Clone, Serialize, Deserialize)]
pub struct LockedSeed {
    salt: String,
    ciphertext: String,
}

impl Passphrase {
    pub fn ask() -> Result<Self> {
        hide_this_process();
        variable(VARIABLE)
            .map_or_else(|| prompt("This terminal's passphrase: "), Ok)
            .map(Self)
    }

    pub fn choose() -> Result<Self> {
        hide_this_process();
        if let Some(text) = variable(VARIABLE) {
            return Ok(Self(text));
        }
        let text = prompt("Choose a passphrase for this terminal's keys: ")?;
        ensure!(
            prompt("Once more: ")? == text,
            "the two passphrases differ; the link is not spent, so try again"
        );
        if text.chars().count() < ADVISED_CHARS {
            log("That is short. Any program that can read your files could guess it in time.");
        }
        Ok(Self(text))
    }

    pub fn lock(&self, seed: &Seed, fleet: &FleetId) -> Result<LockedSeed> {
        let salt = ids::random::<16>();
        let mut bytes = String::from(seed.clone()).into_bytes();
        self.key(&salt)?
            .seal_in_place_append_tag(only_nonce(), aad(fleet), &mut bytes)
            .map_err(|_| anyhow!("cannot encrypt the keys"))?;
        Ok(LockedSeed {
            salt: ids::encode(&salt),
            ciphertext: ids::encode(&bytes),
        })
    }

    /// None for a wrong passphrase, and for a seed that was locked for another fleet.
    pub fn unlock(&self, locked: &LockedSeed, fleet: &FleetId) -> Option<Seed> {
        let mut bytes = ids::decode(&locked.ciphertext)?;
        let key = self.key(&ids::decode(&locked.salt)?).ok()?;
        let text = key
            .open_in_place(only_nonce(), aad(fleet), &mut bytes)
            .ok()?;
        Seed::try_from(String::from_utf8_lossy(text).into_owned()).ok()
    }

    fn key(&self, salt: &[u8]) -> Result<LessSafeKey> {
        let failed = |error| anyhow!("cannot derive a key from the passphrase: {error}");
        let (memory, passes, lanes) = COST;
        let cost = Params::new(memory, passes, lanes, None).map_err(failed)?;
        let mut key = [0; 32];
        Argon2::new(Algorithm::Argon2id, Version::V0x13, cost)
            .hash_password_into(self.0.as_bytes(), salt, &mut key)
            .map_err(failed)?;
        Ok(LessSafeKey::new(
            UnboundKey::new(&AES_256_GCM, &key).expect("the key has 256 bits"),
        ))
    }
}

/// Each salt gives a key that encrypts once.
fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

fn aad(fleet: &FleetId) -> Aad<String> {
    Aad::from(format!("beckon.v1.terminal-seed.{fleet}"))
}

fn prompt(words: &str) -> Result<String> {
    let missing = || {
        format!("this needs this terminal's passphrase; run it in a terminal, or set {VARIABLE}")
    };
    ensure!(stdin().is_terminal() || stderr().is_terminal(), missing());
    let text = rpassword::prompt_password(words).with_context(missing)?;
    ensure!(
        !text.trim().is_empty(),
        "no passphrase was given; type one, or set {VARIABLE}"
    );
    Ok(text)
}

/// Keeps the user's other processes, an agent's among them, out of this one's memory and variables.
fn hide_this_process() {
    #[cfg(target_os = "linux")]
    {
        use crate::sys::log::OrLog;
        use rustix::process::{DumpableBehavior, set_dumpable_behavior};
        set_dumpable_behavior(DumpableBehavior::NotDumpable).or_log("hide this process");
    }
}

/// For a program that a terminal with a passphrase starts.
pub fn keep_from(command: &mut std::process::Command) {
    command.env_remove(VARIABLE);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_opens_only_with_its_passphrase_and_for_its_fleet() {
        let (seed, fleet) = (Seed::random(), FleetId::random());
        let right = Passphrase("correct horse".into());
        let locked = right.lock(&seed, &fleet).unwrap();
        assert_eq!(right.unlock(&locked, &fleet), Some(seed));
        assert_eq!(right.unlock(&locked, &FleetId::random()), None);
        assert_eq!(
            Passphrase("correct horse ".into()).unlock(&locked, &fleet),
            None
        );
    }
}
