//! `init`, `join` and `relay`: the commands that write this host's membership.

use super::founding::{Founded, found};
use super::invite::DEVICE_LIFETIME;
use super::publish::publish_own;
use super::{Common, parse_name, show};
use crate::device::identity::Identity;
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::sys::log::complain;
use crate::uplink::joining::{FOR_A_DEVICE, Newcomer, follow, host_link, host_name, join};
use crate::uplink::membership::{self, Membership};
use crate::uplink::net::{Error, Relay, Step, relay_url};
use anyhow::{Result, bail};
use beckon_protocol::api::Code;
use beckon_protocol::keys::Keyring;
use beckon_protocol::roster::link::{InviteLink, Link};
use beckon_protocol::roster::{Grant, Role, Roster};
use serde_json::json;

#[derive(clap::Args)]
pub struct Init {
    /// The link that the relay printed
    link: String,
    /// Let the first device also send prompts and stop runs
    #[arg(long)]
    steer: bool,
    /// Do not put this program on the relay for other hosts to install
    #[arg(long)]
    no_publish: bool,
    #[command(flatten)]
    newcomer: NewcomerArgs,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Join {
    /// A link from `agent-bridge invite host`, or from the app
    #[arg(env = "BECKON_JOIN", hide_env_values = true)]
    link: String,
    #[command(flatten)]
    newcomer: NewcomerArgs,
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

#[derive(clap::Args)]
struct NewcomerArgs {
    /// What devices call this host [default: its host name]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Leave the fleet that this host is in
    #[arg(long)]
    replace: bool,
}

impl NewcomerArgs {
    fn resolve(self) -> Newcomer {
        Newcomer {
            name: self.name.unwrap_or_else(host_name),
            replace: self.replace,
        }
    }
}

impl Init {
    pub async fn run(self, home: &Home) -> Result<()> {
        let (url, token) = match Link::parse(&self.link)? {
            (url, Link::Init(token)) => (relay_url(&url)?, token),
            (_, Link::Invite(InviteLink { device: true, .. })) => bail!(FOR_A_DEVICE),
            (_, Link::Invite(_)) => {
                bail!("that link is for joining a fleet; run `agent-bridge join` with it")
            }
        };
        let newcomer = self.newcomer.resolve();
        let owner = Grant::Device {
            role: Role::Owner,
            steer: self.steer,
        };
        let invite = |roster: &mut Roster, recovery: &Keyring| {
            let expires = relay_now() + DEVICE_LIFETIME;
            Ok((
                roster.invite(recovery, owner, "First device", relay_now(), expires)?,
                expires,
            ))
        };
        let show = |founded: &Founded, (invite, expires)| {
            let link = Link::Invite(invite).to_url(&founded.url);
            let key = founded.recovery.to_text();
            let json = json!({
                "recovery_key": key, "invite_url": link, "expires": expires,
                "fleet": founded.recovery.fleet, "host": founded.host, "relay": founded.url,
            });
            show::print_without_fail(
                self.common.json,
                json,
                show::founded(&newcomer.name, &key, &link, founded.relay.target()),
            )
        };
        let founded = found(
            home,
            &self.common.dialer(home)?,
            (url, token),
            &newcomer,
            invite,
            show,
        )
        .await?;
        if !self.no_publish {
            match founded.sign_in(home).await {
                Ok(mut authority) => publish_own(&mut authority).await,
                Err(error) => complain(&format!(
                    "this program was not published ({error:#}); run `agent-bridge publish` later"
                )),
            }
        }
        Ok(())
    }
}

impl Join {
    pub async fn run(self, home: &Home) -> Result<()> {
        let (url, link) = host_link(&self.link)?;
        let (host, is_new) = join(
            home,
            &self.common.dialer(home)?,
            &url,
            &link,
            &self.newcomer.resolve(),
        )
        .await?;
        let json = json!({ "fleet": link.fleet, "host": host.keyring().id(), "relay": url, "new": is_new });
        show::print(self.common.json, json, || match is_new {
            true => {
                format!(
                    "Joined the fleet at {url}.\nNext: run `agent-bridge install`, then start your agent as usual."
                )
            }
            false => format!("This host is already in the fleet at {url}."),
        })
    }
}

impl Move {
    pub async fn run(self, home: &Home) -> Result<()> {
        let _lock = membership::turn_to_enter(home).await?;
        let terminal = Identity::load(home).ok().flatten();
        if let Some(terminal) = terminal.as_ref().filter(|_| !membership::exists(home)) {
            return self.move_terminal(home, terminal).await;
        }
        let host = Membership::require(home)?;
        let has_same_terminal =
            terminal.is_some_and(|terminal| terminal.roster.fleet() == host.roster.fleet());
        let url = self
            .url
            .as_deref()
            .map_or(Ok(host.relay.clone()), relay_url)?;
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
            if has_same_terminal {
                Identity::save_relay(home, &url)?;
            }
        }
        show::print(self.common.json, json!({ "relay": url }), || url.clone())
    }

    async fn move_terminal(&self, home: &Home, terminal: &Identity) -> Result<()> {
        let url = self
            .url
            .as_deref()
            .map_or(Ok(terminal.relay.clone()), relay_url)?;
        if self.url.is_some() || self.common.ca_file.is_some() {
            let mut relay = Relay::new(&self.common.dialer(home)?, &url)?;
            relay.check().await?;
            relay.dialer().remember(home)?;
            Identity::save_relay(home, &url)?;
        }
        show::print(self.common.json, json!({ "relay": url }), || url.clone())
    }
}
