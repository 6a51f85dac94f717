//! `beckon-relay demo`: a real relay on a temporary database, with a made-up fleet that speaks the real
//! protocol to it. No agent runs, and no answer has any effect outside the [`story`].

mod api;
mod host;
mod run;
mod story;
mod work;

use crate::config::{Config, address, reachable, web_url};
use crate::now;
use crate::server::Server;
use anyhow::{Context, bail};
use api::Api;
use beckon_protocol::Millis;
use beckon_protocol::api::Founding;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::link::Link;
use beckon_protocol::roster::{Grant, Head, Role, Roster};
use clap::{Args, FromArgMatches};
use host::Host;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use story::Holder;
use tokio::task::JoinSet;
use url::Url;

/// The link leads to nothing of worth, so it may wait for a whole day.
const INVITE_LIFE: Millis = 24 * 60 * 60 * 1000;

/// It reads no `BECKON_*` setting, so it can never touch a real relay's database.
#[derive(Args)]
pub struct Demo {
    /// The address to listen on. A port of its own keeps the demo apart from a real relay in your browser
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = address)]
    listen: SocketAddr,
    /// The HTTPS URL of a tunnel to that address, to try it on a phone
    #[arg(long, value_name = "URL", value_parser = web_url)]
    public_url: Option<Url>,
}

impl Demo {
    pub async fn run(self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let folder = tempfile::Builder::new().prefix("beckon-demo-").tempdir();
        let folder = folder
            .context("cannot make a temporary folder; set TMPDIR to one that you can write in")?;
        let server = Server::start(self.config(folder.path())?).await?;
        let mut hosts = JoinSet::new();
        let link = populate(&server, &mut hosts).await?;
        let greeting = format!(
            "This is a demo. Its hosts, agents and requests are made up, and nothing that you allow is run.\n\n\
             Open this link in a browser, and press Pair. It works once:\n\n  {link}\n\n\
             Ctrl-C ends the demo and deletes its data.\n"
        );
        _ = std::io::stdout().write_all(greeting.as_bytes());
        stop.await;
        hosts.shutdown().await;
        server.stop().await
    }

    /// The defaults of `serve`, with its variables unread.
    fn config(self, folder: &Path) -> anyhow::Result<Config> {
        let serve =
            Config::augment_args(clap::Command::new("serve")).mut_args(|flag| flag.env(None));
        let mut config = Config::from_arg_matches(&serve.try_get_matches_from(["serve"])?)?;
        config.listen = self.listen;
        config.public_url = self.public_url;
        config.storage.data = Some(folder.into());
        Ok(config)
    }
}

/// Makes the fleet, starts its hosts, and gives an owner's link.
async fn populate(server: &Server, hosts: &mut JoinSet<()>) -> anyhow::Result<String> {
    let Some(Ok((_, Link::Init(token)))) = server.init_link().map(Link::parse) else {
        bail!("the demo's database is not new");
    };
    let recovery = Keyring::new(&Seed::random());
    let at = now();
    let mut roster = Roster::found(&recovery, at);
    let mut cast = Vec::new();
    let visitor = roster.add_person(&recovery, "Demo visitor", false, at)?;
    let colleague = roster.add_person(&recovery, "Demo colleague", false, at)?;
    let approver = Grant::Device {
        role: Role::Approver,
        steer: false,
    };
    let invite = roster.invite_for(
        Some(colleague.clone()),
        &recovery,
        approver,
        "Demo phone",
        at,
        at + INVITE_LIFE,
    )?;
    roster.join_with(
        &Keyring::new(&invite.seed),
        Keyring::new(&Seed::random()).keys(),
        "Demo phone",
        at,
    )?;
    for (name, holder, scripts) in story::hosts() {
        let person = match holder {
            Holder::Visitor => Some(visitor.clone()),
            Holder::Colleague => Some(colleague.clone()),
            Holder::Team => None,
        };
        let invite =
            roster.invite_for(person, &recovery, Grant::Host, name, at, at + INVITE_LIFE)?;
        let keys = Seed::random();
        let keys = Keyring::new(&keys);
        roster.join_with(&Keyring::new(&invite.seed), keys.keys(), name, at)?;
        cast.push((keys, scripts));
    }
    let owner = Grant::Device {
        role: Role::Owner,
        steer: true,
    };
    let invite = roster.invite_for(
        Some(visitor),
        &recovery,
        owner,
        "Demo visitor",
        at,
        at + INVITE_LIFE,
    )?;

    let api = Api::new(reachable(server.address()))?;
    api.post::<Head>("fleets", &Founding::of(&roster, token))
        .await?;
    let tags = Seed::random();
    for (keys, scripts) in cast {
        hosts.spawn(Host::new(keys, roster.clone(), &tags, scripts).play(api.clone()));
    }
    Ok(Link::Invite(invite).to_url(server.url()))
}
