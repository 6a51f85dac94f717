//! Joining a fleet with a host's link. A link is spent only once the keys that it buys are on disk.

use crate::sys::clock::relay_now;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::uplink::membership::{self, Membership};
use crate::uplink::net::{Dialer, Error, Relay, relay_url};
use anyhow::{Context, Result, anyhow, bail, ensure};
use beckon_protocol::api::Code;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::link::{InviteLink, Link};
use beckon_protocol::roster::{Grant, RosterError};
use std::sync::OnceLock;

/// Fits a phone's list and a terminal's table.
pub const MAX_NAME_CHARS: usize = 80;
/// At adding to the roster. Each lost race means that someone else's entry got in.
pub const MAX_ATTEMPTS: usize = 20;

pub struct Newcomer {
    /// What devices call this host.
    pub name: String,
    /// It leaves the fleet that it is in.
    pub replace: bool,
}

impl Newcomer {
    /// The membership that must not be lost.
    pub fn existing(&self, home: &Home) -> Result<Option<Membership>> {
        if self.replace {
            Ok(None)
        } else {
            Membership::load(home)
        }
    }
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .chars()
        .take(MAX_NAME_CHARS)
        .collect()
}

/// `BECKON_JOIN`, as it was before [`hide_secrets`].
pub fn link_in_environment() -> Option<String> {
    static LINK: OnceLock<Option<String>> = OnceLock::new();
    LINK.get_or_init(|| variable("BECKON_JOIN")).clone()
}

/// That link, while this host is in no fleet.
pub fn unused_link(home: &Home) -> Option<String> {
    link_in_environment().filter(|_| !membership::exists(home))
}

/// Wipes the link, the recovery key and the passphrase from a process that runs beside an agent. Unsetting is not enough:
/// `ps e` and `/proc` show the bytes that a process started with.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn hide_secrets() {
    link_in_environment();
    for name in [
        c"BECKON_JOIN",
        c"BECKON_RECOVERY_KEY",
        c"BECKON_DEVICE_PASSPHRASE",
    ] {
        // SAFETY: an inherited value is a writable string that ends in NUL, and nothing else is reading it.
        unsafe {
            let value = libc::getenv(name.as_ptr());
            if !value.is_null() {
                value.write_bytes(0, libc::strlen(value));
            }
        }
    }
}

pub const FOR_A_DEVICE: &str = "that link is for a phone, a browser or `agent-bridge pair`; a host needs one from `agent-bridge invite host`";

pub fn host_link(text: &str) -> Result<(String, InviteLink)> {
    match Link::parse(text)? {
        (_, Link::Init(_)) => bail!("that link makes a new fleet; run `agent-bridge init` with it"),
        (_, Link::Invite(InviteLink { device: true, .. })) => bail!(FOR_A_DEVICE),
        (url, Link::Invite(link)) => Ok((relay_url(&url)?, link)),
    }
}

/// Joins for `BECKON_JOIN`, printing nothing. A host that came by this very link is done at once, with no
/// call to the relay.
pub async fn join_unattended(home: &Home, text: &str) -> Result<()> {
    if membership::is_by_link(home, text) {
        return Ok(());
    }
    let (url, link) = host_link(text)?;
    let newcomer = Newcomer {
        name: host_name(),
        replace: false,
    };
    let host = match Membership::load(home)? {
        Some(host) if host.relay == url && came_by(&host, &link) => host,
        _ => {
            join(home, &Dialer::new(home), &url, &link, &newcomer)
                .await?
                .0
        }
    };
    if came_by(&host, &link) {
        membership::note_link(home, text);
    }
    Ok(())
}

/// Whether a join that failed may work later. A full invite has room again once another sandbox has gone.
pub fn may_yet_join(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<Error>().map(Error::code);
    matches!(code, Some(None | Some(Code::Unavailable | Code::Limit)))
}

fn came_by(host: &Membership, link: &InviteLink) -> bool {
    let invite = match &host.pass {
        Some(pass) => pass.header().ok().map(|header| header.kid),
        None => host
            .roster
            .member(host.keyring().id())
            .ok()
            .map(|member| member.invite.clone()),
    };
    invite.as_ref() == Some(Keyring::new(&link.seed).id())
}

/// The membership, and whether it is new.
pub async fn join(
    home: &Home,
    dialer: &Dialer,
    url: &str,
    link: &InviteLink,
    who: &Newcomer,
) -> Result<(Membership, bool)> {
    let _lock = membership::turn_to_enter(home).await?;
    let existing = who.existing(home)?;
    if let Some(Membership { relay, roster, .. }) = &existing {
        let fix = "leave it with `agent-bridge join --replace LINK`, or set another BECKON_HOME";
        ensure!(
            *roster.fleet() == link.fleet,
            "this host is already in another fleet, at {relay}; {fix}"
        );
    }
    let mut relay = Relay::new(dialer, url)?;
    relay.check().await?;
    dialer.remember(home)?;
    if let Some(host) = &existing {
        use Code::{InviteExpired, InviteRevoked, Removed, UnknownMember};
        match follow(home, &mut relay, url, host.clone()).await? {
            Ok(host) => return Ok((host, false)),
            Err(error)
                if matches!(
                    error.code(),
                    Some(Removed | UnknownMember | InviteRevoked | InviteExpired)
                ) => {}
            Err(error) => return Err(error.into()),
        }
    }

    if let Some(host) =
        Membership::staged(home).filter(|host| host.relay == url && came_by(host, link))
    {
        match relay
            .sign_in(&host.keyring(), &link.fleet, host.pass.as_ref())
            .await
        {
            Ok(_) => return host.stage(home)?.commit().map(|()| (host, true)),
            Err(error) if error.problem.is_none() => return Err(error.into()),
            Err(_) => {}
        }
    }

    let invite = Keyring::new(&link.seed);
    let seed = Seed::random();
    let keyring = Keyring::new(&seed);
    for _ in 0..MAX_ATTEMPTS {
        relay
            .sign_in(&invite, &link.fleet, None)
            .await
            .map_err(bad_link)?;
        let roster = relay.roster().await.map_err(bad_link)?;
        ensure!(
            link.matches(&roster),
            "the relay's roster is not the one that this link was made for; ask for a new link"
        );
        let offer = roster.invites().get(invite.id()).context(UNKNOWN_LINK)?;
        let grant = offer.grant;
        let head = roster.head();
        let mut host = Membership {
            relay: url.into(),
            seed: seed.clone(),
            tag_seed: seed.clone(),
            pass: None,
            roster,
        };
        match grant {
            Grant::Device { .. } => bail!(FOR_A_DEVICE),
            Grant::Host => {
                host.roster
                    .join_with(&invite, keyring.keys(), &who.name, relay_now())?
            }
            Grant::Hosts { .. } => {
                host.pass = Some(host.roster.pass(&invite, keyring.keys()));
                host.tag_seed = link.seed.child("project-tags");
            }
        }
        let staged = host.stage(home)?;
        // With no token: the relay then judges the link's expiry by its own clock.
        let offered = Relay::new(dialer, url)?.refill(&host.roster, head).await;
        match offered {
            Err(error) if error.code() == Some(Code::Conflict) => continue,
            Err(error) if error.problem.is_some() => return Err(bad_link(error)),
            Ok(_) if host.pass.is_none() => {}
            // A pass is taken at its first sign-in; a join whose answer was lost is confirmed by one.
            _ => {
                relay
                    .sign_in_with(&host.roster, &keyring, host.pass.as_ref())
                    .await
                    .map_err(bad_link)?;
            }
        }
        staged.commit()?;
        return Ok((host, true));
    }
    bail!("the fleet kept changing while this host joined; try again")
}

pub const UNKNOWN_LINK: &str =
    "the relay does not know this link; copy it again, whole, or ask an owner for a new one";

pub fn bad_link(error: Error) -> anyhow::Error {
    match error.code() {
        Some(Code::InviteSpent) => RosterError::InviteSpent.into(),
        Some(Code::InviteExpired) => RosterError::InviteExpired.into(),
        Some(Code::InviteRevoked | Code::Removed) => RosterError::InviteRevoked.into(),
        Some(Code::UnknownFleet | Code::UnknownMember) => anyhow!(UNKNOWN_LINK),
        _ => error.into(),
    }
}

/// Saves `url` as the host's relay, unless the relay there refuses it.
pub async fn follow(
    home: &Home,
    relay: &mut Relay,
    url: &str,
    mut host: Membership,
) -> Result<Result<Membership, Error>> {
    if let Err(error) = host.sign_in(relay).await {
        return Ok(Err(error));
    }
    host.relay = url.to_owned();
    host.save(home)?;
    Ok(Ok(host))
}
