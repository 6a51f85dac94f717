//! Acting as this terminal if it is paired, or with the recovery key, which is asked for each time and never written down.

use super::{Common, MAX_ATTEMPTS};
use crate::device::identity::Identity;
use crate::sys::clock::relay_now;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::log::{OrLog, log};
use crate::uplink::membership::Membership;
use crate::uplink::net::{Relay, relay_url};
use anyhow::{Context, Result, anyhow, bail, ensure};
use beckon_protocol::api::Code;
use beckon_protocol::ids::PersonId;
use beckon_protocol::keys::Keyring;
use beckon_protocol::roster::link::RecoveryKey;
use beckon_protocol::roster::{Roster, RosterError};
use std::collections::BTreeMap;
use std::io::IsTerminal;

const KEY_VARIABLE: &str = "BECKON_RECOVERY_KEY";
const WRONG_KEY: &str = "that is not this fleet's recovery key; copy it again, whole";
const REPLACED_KEY: &str = "that recovery key was replaced; use the newer one";

#[derive(Default, clap::Args)]
pub struct Access {
    /// The relay's address, on a machine that is not in the fleet
    #[arg(long, value_name = "URL")]
    relay: Option<String>,
    /// Ask for the recovery key, though this terminal is paired
    #[arg(long)]
    use_recovery_key: bool,
    #[command(flatten)]
    pub(super) common: Common,
}

/// Signed in, with a roster that is level with the relay's.
pub struct Authority<'a> {
    home: &'a Home,
    pub url: String,
    pub relay: Relay,
    pub key: Keyring,
    pub roster: Roster,
    /// This machine's own copy of the roster has confirmed that the relay's is whole.
    pub is_member: bool,
}

impl Access {
    pub async fn sign_in<'a>(&self, home: &'a Home) -> Result<Authority<'a>> {
        let wants_key =
            self.use_recovery_key || self.relay.is_some() || variable(KEY_VARIABLE).is_some();
        if wants_key || !Identity::exists(home) {
            return self.with_recovery_key(home).await;
        }
        let mut identity = Identity::require(home)?;
        let key = Keyring::new(&identity.unlock()?);
        let url = identity.relay.clone();
        if let Ok(Some(host)) = Membership::load(home) {
            if host.roster.fleet() == identity.roster.fleet() {
                identity
                    .roster
                    .extend(0, host.roster.entries().to_vec())
                    .or_log("take this host's roster");
            } else {
                log(&format!(
                    "This is for the fleet at {url}, where this terminal is paired. This host is in another."
                ));
            }
        }
        let mut relay = Relay::new(&self.common.dialer(home)?, &url)?;
        relay.check().await?;
        identity.sign_in(home, &mut relay, &key).await?;
        relay.dialer().remember(home)?;
        Ok(Authority {
            home,
            url,
            relay,
            key,
            roster: identity.roster,
            is_member: true,
        })
    }

    pub async fn with_recovery_key<'a>(&self, home: &'a Home) -> Result<Authority<'a>> {
        let host = Membership::load(home)
            .or_else(|error| self.relay.as_ref().map(|_| None).ok_or(error))?;
        let terminal = || Some(Identity::load(home).ok()??).map(|it| (it.relay, it.roster));
        let host = host.map(|host| (host.relay, host.roster)).or_else(terminal);
        let url = match (&self.relay, &host) {
            (Some(url), _) => relay_url(url)?,
            (None, Some((relay, _))) => relay.clone(),
            (None, None) => bail!(
                "this host is in no fleet; run `agent-bridge init LINK` first, or name the relay with --relay URL"
            ),
        };
        let mut relay = Relay::new(&self.common.dialer(home)?, &url)?;
        let RecoveryKey { fleet, seed } = ask()?;
        let key = Keyring::new(&seed);
        let known = host
            .map(|(_, roster)| roster)
            .filter(|roster| *roster.fleet() == fleet);
        let fix = "copy this fleet's again, whole, or name that one's relay with --relay URL";
        ensure!(
            known.is_some() || self.relay.is_some(),
            "that recovery key is mistyped, or is another fleet's; {fix}"
        );
        relay.check().await?;
        let signed_in = match &known {
            // A relay that was restored from a backup may have yet to hear of a new recovery key.
            Some(roster) if roster.recovery() == key.keys() => {
                relay.sign_in_with(roster, &key, None).await
            }
            _ => relay.sign_in(&key, &fleet, None).await,
        };
        let session = match signed_in {
            Err(error) if error.code() == Some(Code::Removed) => bail!(REPLACED_KEY),
            Err(error) if error.code() == Some(Code::UnknownMember) => bail!(WRONG_KEY),
            Err(error) if error.code() == Some(Code::UnknownFleet) => {
                bail!(
                    "the relay at {url} does not know that recovery key's fleet; check the key and the address"
                )
            }
            session => session?,
        };
        relay.dialer().remember(home)?;
        // Starting from this host's copy keeps a relay from hiding a removal, and refills a restored one.
        let is_member = known.is_some();
        let roster = match known {
            Some(mut roster) => relay
                .level(&mut roster, session.head)
                .await
                .map(|()| roster)?,
            None => relay.roster().await?,
        };
        ensure!(
            *roster.fleet() == fleet && roster.keys(key.id()).is_some(),
            WRONG_KEY
        );
        ensure!(
            roster.member(key.id()).err() != Some(RosterError::Removed),
            REPLACED_KEY
        );
        ensure!(roster.recovery() == key.keys(), WRONG_KEY);
        Ok(Authority {
            home,
            url,
            relay,
            key,
            roster,
            is_member,
        })
    }
}

impl<'a> Authority<'a> {
    /// For whoever has just made the fleet.
    pub async fn of_founder(
        home: &'a Home,
        url: &str,
        mut relay: Relay,
        key: Keyring,
        mut roster: Roster,
    ) -> Result<Self> {
        let session = relay.sign_in(&key, roster.fleet(), None).await?;
        relay.level(&mut roster, session.head).await?;
        Ok(Self {
            home,
            url: url.to_owned(),
            relay,
            key,
            roster,
            is_member: true,
        })
    }

    /// Each person's name.
    pub fn people(&self) -> Result<BTreeMap<PersonId, String>> {
        let reading = self.roster.reading_keys(&self.key)?;
        let mut names = BTreeMap::new();
        for (id, person) in self.roster.people() {
            let label = person.profile.label.open(&reading, &person.named_by);
            names.insert(
                id.clone(),
                label.map_or_else(|_| "(unreadable)".to_owned(), |label| label.name),
            );
        }
        Ok(names)
    }

    /// Writes entries and has the relay take them, writing them afresh if the roster moved on meanwhile. A
    /// reading key that is due to be replaced is replaced with them.
    pub async fn change<T>(
        &mut self,
        write: impl Fn(&mut Roster, &Keyring) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..MAX_ATTEMPTS {
            let mut changed = self.roster.clone();
            if changed.is_owner(self.key.id()) {
                changed.renew_key(&self.key, relay_now())?;
            }
            let made =
                write(&mut changed, &self.key).map_err(|error| match error.downcast_ref() {
                    Some(RosterError::NotAnOwner) => anyhow!(
                        "this terminal is no owner's; ask an owner, or add --use-recovery-key"
                    ),
                    _ => error,
                })?;
            if changed.is_owner(self.key.id()) {
                // A change of role may have revoked links.
                changed.renew_key(&self.key, relay_now())?;
            }
            match self.relay.refill(&changed, self.roster.head()).await {
                Ok(_) => {
                    self.roster = changed;
                    // The change is made; the daemon saves it too, when the relay tells it.
                    Membership::save_roster(self.home, &self.roster).or_log("save the roster");
                    Identity::save_roster(self.home, &self.roster).or_log("save the roster");
                    return Ok(made);
                }
                Err(error) if error.code() == Some(Code::Conflict) => {
                    let head = error
                        .problem
                        .and_then(|problem| problem.head)
                        .context(error.message)?;
                    self.relay.level(&mut self.roster, head).await?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        bail!("the fleet kept changing; try again")
    }
}

fn ask() -> Result<RecoveryKey> {
    let text = match variable(KEY_VARIABLE) {
        Some(text) => text,
        None if std::io::stdin().is_terminal() => {
            rpassword::prompt_password("Recovery key (not shown): ")
                .context("cannot ask for the recovery key; set BECKON_RECOVERY_KEY")?
        }
        None => {
            bail!("this needs the recovery key; run it in a terminal, or set BECKON_RECOVERY_KEY")
        }
    };
    Ok(RecoveryKey::parse(&text)?)
}
