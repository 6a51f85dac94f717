//! Spending a device's link on this terminal. The link is spent only once the keys that it buys are on disk.

use super::identity::Identity;
use super::passphrase::Passphrase;
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::uplink::joining::{MAX_ATTEMPTS, Newcomer, UNKNOWN_LINK, bad_link};
use crate::uplink::membership;
use crate::uplink::net::{Dialer, Relay, relay_url};
use anyhow::{Result, bail, ensure};
use beckon_protocol::api::Code;
use beckon_protocol::ids::MemberId;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::link::{InviteLink, Link};

/// Gives the new device's id.
pub async fn pair(
    home: &Home,
    dialer: &Dialer,
    text: &str,
    who: &Newcomer,
) -> Result<(Identity, MemberId)> {
    let (url, link) = device_link(text)?;
    let _lock = membership::turn_to_enter(home).await?;
    ensure!(
        who.replace || !Identity::exists(home),
        "this terminal is paired already; to give its keys up and pair anew, add --replace"
    );
    let passphrase = Passphrase::choose()?;
    let mut relay = Relay::new(dialer, &url)?;
    relay.check().await?;
    dialer.remember(home)?;
    let invite = Keyring::new(&link.seed);

    // An earlier try may have spent the link, and lost the relay's answer.
    if let Some(staged) = Identity::staged(home)
        && let Some(keyring) = staged
            .unlock_with(&passphrase)
            .map(|seed| Keyring::new(&seed))
        && staged
            .roster
            .member(keyring.id())
            .is_ok_and(|member| member.invite == *invite.id())
        && relay.sign_in(&keyring, &link.fleet, None).await.is_ok()
    {
        Identity::commit(home)?;
        return Ok((staged, keyring.id().clone()));
    }

    let seed = Seed::random();
    let keyring = Keyring::new(&seed);
    let locked = passphrase.lock(&seed, &link.fleet)?;
    for _ in 0..MAX_ATTEMPTS {
        relay
            .sign_in(&invite, &link.fleet, None)
            .await
            .map_err(bad_link)?;
        let mut roster = relay.roster().await.map_err(bad_link)?;
        ensure!(link.matches(&roster), UNKNOWN_LINK);
        let head = roster.head();
        if let Some(key) = relay.get("link-key").await.map_err(bad_link)? {
            roster.take_link_key(invite.id().clone(), key);
        }
        if let Err(error) = roster.join_with(&invite, keyring.keys(), &who.name, relay_now()) {
            // Another entry may have brought a new key between the two answers.
            if relay.roster().await.map_err(bad_link)?.head() != head {
                continue;
            }
            ensure!(
                roster.reading_keys(&invite).is_ok(),
                "the relay has lost this link's key, as it does after a restore; ask an owner for a new link"
            );
            return Err(error.into());
        }
        let identity = Identity::new(&url, roster, locked.clone());
        identity.stage(home)?;
        // With no token: the relay then judges the link's expiry by its own clock.
        match Relay::new(dialer, &url)?
            .refill(&identity.roster, head)
            .await
        {
            Err(error) if error.code() == Some(Code::Conflict) => continue,
            offered => offered.map_err(bad_link)?,
        };
        Identity::commit(home)?;
        return Ok((identity, keyring.id().clone()));
    }
    bail!("the fleet kept changing while this terminal paired; try again")
}

fn device_link(text: &str) -> Result<(String, InviteLink)> {
    match Link::parse(text)? {
        (url, Link::Invite(link)) if link.device => Ok((relay_url(&url)?, link)),
        (_, Link::Invite(_)) => {
            bail!("that link is for a host; a terminal needs one from `agent-bridge invite device`")
        }
        (_, Link::Init(_)) => {
            bail!("that link makes a new fleet; run `agent-bridge setup` with it")
        }
    }
}
