//! Making a fleet with the relay's one-time token, with this host in it.

use super::authority::Authority;
use super::invite::DEVICE_LIFETIME;
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::uplink::joining::Newcomer;
use crate::uplink::membership::{self, Membership};
use crate::uplink::net::{Dialer, Relay};
use anyhow::{Result, bail};
use beckon_protocol::api::{Code, Founding};
use beckon_protocol::ids::MemberId;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::link::RecoveryKey;
use beckon_protocol::roster::{Grant, Head, Roster};

pub struct Founded {
    pub url: String,
    pub relay: Relay,
    pub recovery: RecoveryKey,
    pub host: MemberId,
    roster: Roster,
}

/// `also` writes more of the first entries. `show` is called once the fleet exists, whatever then happens to this host's
/// file, since the recovery key is nowhere else.
pub async fn found<T>(
    home: &Home,
    dialer: &Dialer,
    (url, token): (String, String),
    newcomer: &Newcomer,
    also: impl FnOnce(&mut Roster, &Keyring) -> Result<T>,
    show: impl FnOnce(&Founded, T) -> Result<()>,
) -> Result<Founded> {
    let _lock = membership::turn_to_enter(home).await?;
    if let Some(Membership { relay, .. }) = newcomer.existing(home)? {
        bail!(
            "this host is already in a fleet, at {relay}; add a phone with `agent-bridge invite device`, or leave that fleet with --replace"
        );
    }
    let mut relay = Relay::new(dialer, &url)?;
    relay.check().await?;
    dialer.remember(home)?;

    let recovery_seed = Seed::random();
    let seed = Seed::random();
    let at = relay_now();
    let recovery = Keyring::new(&recovery_seed);
    let host = Keyring::new(&seed);
    let mut roster = Roster::found(&recovery, at);
    let own = roster.invite(
        &recovery,
        Grant::Host,
        &newcomer.name,
        at,
        at + DEVICE_LIFETIME,
    )?;
    roster.join_with(&Keyring::new(&own.seed), host.keys(), &newcomer.name, at)?;
    let made = also(&mut roster, &recovery)?;
    let fleet = roster.fleet().clone();
    let founding = Founding::of(&roster, token);
    let staged = Membership {
        relay: url.clone(),
        tag_seed: seed.clone(),
        seed,
        pass: None,
        roster: roster.clone(),
    }
    .stage(home)?;

    if let Err(error) = relay.post::<Head>("fleets", &founding).await {
        if error.code() == Some(Code::InviteExpired) {
            bail!(
                "this link has expired; make a new one where the relay runs, with `beckon-relay admit`"
            );
        }
        if error.code() == Some(Code::InviteSpent) {
            bail!(
                "this link was already used, or is not this relay's; use the newest one that the relay printed, or join its fleet with a link from `agent-bridge invite host`"
            );
        }
        // The fleet may have been made, and only the answer lost.
        if error.problem.is_some() || relay.sign_in(&host, &fleet, None).await.is_err() {
            return Err(error.into());
        }
    }
    let committed = staged.commit();
    let founded = Founded {
        url,
        relay,
        recovery: RecoveryKey {
            fleet,
            seed: recovery_seed,
        },
        host: host.id().clone(),
        roster,
    };
    committed.and(show(&founded, made))?;
    Ok(founded)
}

impl Founded {
    pub async fn sign_in<'a>(&self, home: &'a Home) -> Result<Authority<'a>> {
        let key = Keyring::new(&self.recovery.seed);
        Authority::of_founder(
            home,
            &self.url,
            self.relay.another(),
            key,
            self.roster.clone(),
        )
        .await
    }
}
