//! The commands that make, join and manage a fleet. They talk to the relay themselves and need no daemon.

pub(super) mod authority;
mod enter;
pub(super) mod founding;
pub(super) mod invite;
mod members;
mod pair;
pub(super) mod publish;
mod recovery;
pub(super) mod show;

use crate::sys::home::Home;
use crate::sys::log::log;
use crate::uplink::joining::{MAX_ATTEMPTS, MAX_NAME_CHARS};
use crate::uplink::membership::Membership;
use crate::uplink::net::{CaFile, Dialer};
use anyhow::Result;
use beckon_protocol::roster::Role;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a fleet with the link that the relay printed, and join this host to it
    Init(enter::Init),
    /// Join this host to a fleet
    Join(enter::Join),
    /// Make this terminal a device, with keys that a passphrase locks
    Pair(pair::Pair),
    /// Make a link for a new host or device
    #[command(subcommand)]
    Invite(invite::Invite),
    /// List the fleet's hosts, devices and open invites
    Members(members::List),
    /// Remove a host or device, or revoke an invite
    Remove(members::Remove),
    /// Change what a device may do
    Role(members::SetRole),
    /// Put bridge programs on the relay, for install lines and `upgrade`
    Publish(publish::Publish),
    /// Make a new recovery key, and end the old one
    ReplaceRecoveryKey(recovery::Replace),
    /// Follow a relay that has moved, or show the current one
    Relay(enter::Move),
}

impl Command {
    /// Whether the daemon must be told afterwards. This host obeys its own removals whatever the relay passes on.
    pub fn concerns_daemon(&self, home: &Home) -> bool {
        match self {
            Self::Init(_) | Self::Join(_) | Self::Relay(_) => true,
            Self::Remove(_) | Self::Role(_) | Self::ReplaceRecoveryKey(_) => {
                matches!(Membership::load(home), Ok(Some(_)))
            }
            Self::Pair(_) | Self::Publish(_) | Self::Invite(_) | Self::Members(_) => false,
        }
    }
}

pub async fn run(command: Command, home: &Home) -> Result<()> {
    if matches!(command, Command::Init(_) | Command::Join(_)) && home.is_stand_in() {
        let folder = home.path().display();
        log(&format!(
            "Your home is read-only, so this host's keys go in {folder}, until a restart; BECKON_HOME keeps them."
        ));
    }
    match command {
        Command::Init(init) => init.run(home).await,
        Command::Join(join) => join.run(home).await,
        Command::Pair(pair) => pair.run(home).await,
        Command::Publish(publish) => publish.run(home).await,
        Command::Invite(invite) => invite.run(home).await,
        Command::Members(list) => list.run(home).await,
        Command::Remove(remove) => remove.run(home).await,
        Command::Role(set_role) => set_role.run(home).await,
        Command::ReplaceRecoveryKey(replace) => replace.run(home).await,
        Command::Relay(moved) => moved.run(home).await,
    }
}

#[derive(Default, clap::Args)]
struct Common {
    /// Trust this CA too, from now on (PEM)
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Common {
    fn dialer(&self, home: &Home) -> Result<Dialer> {
        Ok(Dialer::trusting(
            home,
            self.ca_file.as_deref().map(CaFile::read).transpose()?,
        ))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum RoleName {
    /// Answers, and manages the fleet
    Owner,
    /// Answers
    Approver,
    /// Only looks
    Viewer,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Owner => Self::Owner,
            RoleName::Approver => Self::Approver,
            RoleName::Viewer => Self::Viewer,
        }
    }
}

pub(super) fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    if fits {
        Ok(name.to_owned())
    } else {
        Err(format!("a name has 1 to {MAX_NAME_CHARS} characters"))
    }
}
