//! `init`, `join` and `relay`: the commands that write this host's membership. A link is spent only once
//! the keys that it buys are on disk.

use super::invite::DEVICE_LIFETIME;
use super::{Common, MAX_ATTEMPTS, MAX_NAME_CHARS, parse_name, show};
use crate::clock::relay_now;
use crate::home::Home;
use crate::membership::{self, Membership};
use crate::net::{Dialer, Error, Relay, Step, relay_url};
use anyhow::{Context, Result, anyhow, bail, ensure};
use beckon_protocol::api::{Code, Founding};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::link::{InviteLink, Link, RecoveryKey};
use beckon_protocol::roster::{Grant, Head, Role, Roster, RosterError};
use serde_json::json;

#[derive(clap::Args)]
pub struct Init {
    /// The link that the relay printed
    link: String,
    /// Let the first device also send prompts and stop runs
    #[arg(long)]
    steer: bool,
    #[command(flatten)]
    newcomer: Newcomer,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Join {
    /// A link from `agent-bridge invite host`, or from the app
    #[arg(env = "BECKON_JOIN", hide_env_values = true)]
    link: String,
    #[command(flatten)]
    newcomer: Newcomer,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Move {
    /// The relay's new address
    url: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Default, clap::Args)]
struct Newcomer {
    /// What devices call this host [default: its host name]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Leave the fleet that this host is in
    #[arg(long)]
    replace: bool,
}

impl Newcomer {
    fn name(&self) -> String {
        let host_name = || rustix::system::uname().nodename().to_string_lossy().chars().take(MAX_NAME_CHARS).collect();
        self.name.clone().unwrap_or_else(host_name)
    }

    /// The membership that must not be lost.
    fn existing(&self, home: &Home) -> Result<Option<Membership>> {
        if self.replace { Ok(None) } else { Membership::load(home) }
    }
}

impl Init {
    pub async fn run(self, home: &Home) -> Result<()> {
        let (url, token) = match Link::parse(&self.link)? {
            (url, Link::Init(token)) => (relay_url(&url)?, token),
            (_, Link::Invite(InviteLink { device: true, .. })) => bail!(FOR_A_DEVICE),
            (_, Link::Invite(_)) => bail!("that link is for joining a fleet; run `agent-bridge join` with it"),
        };
        let _lock = membership::turn_to_enter(home).await?;
        if let Some(Membership { relay, .. }) = self.newcomer.existing(home)? {
            bail!(
                "this host is already in a fleet, at {relay}; add a phone with `agent-bridge invite device`, or leave that fleet with --replace"
            );
        }
        let mut relay = Relay::new(&self.common.dialer(home)?, &url)?;
        relay.check().await?;
        relay.dialer().remember(home)?;

        let (recovery_seed, seed, at, name) = (Seed::random(), Seed::random(), relay_now(), self.newcomer.name());
        let (recovery, host) = (Keyring::new(&recovery_seed), Keyring::new(&seed));
        let expires = at + DEVICE_LIFETIME;
        let mut roster = Roster::found(&recovery, at);
        let own = roster.invite(&recovery, Grant::Host, &name, at, expires)?;
        roster.join_with(&Keyring::new(&own.seed), host.keys(), &name, at)?;
        let owner = Grant::Device { role: Role::Owner, steer: self.steer };
        let link = Link::Invite(roster.invite(&recovery, owner, "First device", at, expires)?).to_url(&url);
        let (fleet, founding) = (roster.fleet().clone(), Founding::of(&roster, token));
        let staged = Membership { relay: url.clone(), tag_seed: seed.clone(), seed, pass: None, roster }.stage(home)?;

        if let Err(error) = relay.post::<Head>("fleets", &founding).await {
            if error.code() == Some(Code::InviteExpired) {
                bail!("this link has expired; make a new one where the relay runs, with `beckon-relay admit`");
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
        // Whatever happens to the file, the fleet exists now and its key must be shown.
        let committed = staged.commit();
        let key = RecoveryKey { fleet: fleet.clone(), seed: recovery_seed }.to_text();
        let json = json!({
            "recovery_key": key, "invite_url": link, "expires": expires, "fleet": fleet, "host": host.id(), "relay": url,
        });
        let shown = show::print_without_fail(self.common.json, json, show::founded(&name, &key, &link, relay.target()));
        committed.and(shown)
    }
}

const FOR_A_DEVICE: &str = "that link is for a phone or browser; a host needs one from `agent-bridge invite host`";

fn host_link(text: &str) -> Result<(String, InviteLink)> {
    match Link::parse(text)? {
        (_, Link::Init(_)) => bail!("that link makes a new fleet; run `agent-bridge init` with it"),
        (_, Link::Invite(InviteLink { device: true, .. })) => bail!(FOR_A_DEVICE),
        (url, Link::Invite(link)) => Ok((relay_url(&url)?, link)),
    }
}

impl Join {
    pub async fn run(self, home: &Home) -> Result<()> {
        let (url, link) = host_link(&self.link)?;
        let (host, is_new) = join(home, &self.common.dialer(home)?, &url, &link, &self.newcomer).await?;
        let json = json!({ "fleet": link.fleet, "host": host.keyring().id(), "relay": url, "new": is_new });
        show::print(self.common.json, json, || match is_new {
            true => {
                format!("Joined the fleet at {url}.\nNext: run `agent-bridge install`, then start your agent as usual.")
            }
            false => format!("This host is already in the fleet at {url}."),
        })
    }
}

/// Joins for `BECKON_JOIN`, printing nothing. A host that came by this very link is done at once, with no
/// call to the relay.
pub async fn join_unattended(home: &Home, text: &str) -> Result<()> {
    if membership::is_by_link(home, text) {
        return Ok(());
    }
    let (url, link) = host_link(text)?;
    let host = match Membership::load(home)? {
        Some(host) if host.relay == url && came_by(&host, &link) => host,
        _ => join(home, &Dialer::new(home), &url, &link, &Newcomer::default()).await?.0,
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
        None => host.roster.member(host.keyring().id()).ok().map(|member| member.invite.clone()),
    };
    invite.as_ref() == Some(Keyring::new(&link.seed).id())
}

/// The membership, and whether it is new.
async fn join(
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
        ensure!(*roster.fleet() == link.fleet, "this host is already in another fleet, at {relay}; {fix}");
    }
    let mut relay = Relay::new(dialer, url)?;
    relay.check().await?;
    dialer.remember(home)?;
    if let Some(host) = &existing {
        use Code::{InviteExpired, InviteRevoked, Removed, UnknownMember};
        match follow(home, &mut relay, url, host.clone()).await? {
            Ok(host) => return Ok((host, false)),
            Err(error) if matches!(error.code(), Some(Removed | UnknownMember | InviteRevoked | InviteExpired)) => {}
            Err(error) => return Err(error.into()),
        }
    }

    if let Some(host) = Membership::staged(home).filter(|host| host.relay == url && came_by(host, link)) {
        match relay.sign_in(&host.keyring(), &link.fleet, host.pass.as_ref()).await {
            Ok(_) => return host.stage(home)?.commit().map(|()| (host, true)),
            Err(error) if error.problem.is_none() => return Err(error.into()),
            Err(_) => {}
        }
    }

    let (invite, seed) = (Keyring::new(&link.seed), Seed::random());
    let keyring = Keyring::new(&seed);
    for _ in 0..MAX_ATTEMPTS {
        relay.sign_in(&invite, &link.fleet, None).await.map_err(bad_link)?;
        let roster = relay.roster().await.map_err(bad_link)?;
        ensure!(
            link.matches(&roster),
            "the relay's roster is not the one that this link was made for; ask for a new link"
        );
        let offer = roster.invites().get(invite.id()).context(UNKNOWN_LINK)?;
        let (grant, head) = (offer.grant, roster.head());
        let mut host = Membership { relay: url.into(), seed: seed.clone(), tag_seed: seed.clone(), pass: None, roster };
        match grant {
            Grant::Device { .. } => bail!(FOR_A_DEVICE),
            Grant::Host => host.roster.join_with(&invite, keyring.keys(), &who.name(), relay_now())?,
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
            _ => _ = relay.sign_in_with(&host.roster, &keyring, host.pass.as_ref()).await.map_err(bad_link)?,
        }
        staged.commit()?;
        return Ok((host, true));
    }
    bail!("the fleet kept changing while this host joined; try again")
}

const UNKNOWN_LINK: &str = "the relay does not know this link; copy it again, whole, or ask an owner for a new one";

fn bad_link(error: Error) -> anyhow::Error {
    match error.code() {
        Some(Code::InviteSpent) => RosterError::InviteSpent.into(),
        Some(Code::InviteExpired) => RosterError::InviteExpired.into(),
        Some(Code::InviteRevoked | Code::Removed) => RosterError::InviteRevoked.into(),
        Some(Code::UnknownFleet | Code::UnknownMember) => anyhow!(UNKNOWN_LINK),
        _ => error.into(),
    }
}

/// Saves `url` as the host's relay, unless the relay there refuses it.
async fn follow(home: &Home, relay: &mut Relay, url: &str, mut host: Membership) -> Result<Result<Membership, Error>> {
    let levelled = async {
        let session = relay.sign_in_with(&host.roster, &host.keyring(), host.pass.as_ref()).await?;
        relay.level(&mut host.roster, session.head).await
    };
    if let Err(error) = levelled.await {
        return Ok(Err(error));
    }
    host.relay = url.to_owned();
    host.save(home)?;
    Ok(Ok(host))
}

impl Move {
    pub async fn run(self, home: &Home) -> Result<()> {
        let _lock = membership::turn_to_enter(home).await?;
        let host = Membership::require(home)?;
        let url = self.url.as_deref().map_or(Ok(host.relay.clone()), relay_url)?;
        if self.url.is_some() || self.common.ca_file.is_some() {
            let mut relay = Relay::new(&self.common.dialer(home)?, &url)?;
            relay.check().await?;
            follow(home, &mut relay, &url, host).await?.map_err(|error| match error.code() {
                Some(Code::UnknownFleet) => Error::new(
                    Step::SignIn,
                    format!("the relay at {url} does not know this fleet; restore the old relay's backup there first"),
                ),
                _ => error,
            })?;
            relay.dialer().remember(home)?;
        }
        show::print(self.common.json, json!({ "relay": url }), || url.clone())
    }
}
