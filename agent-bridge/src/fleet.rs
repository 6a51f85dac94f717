//! The commands that make, join and manage a fleet. They talk to the relay themselves and need no daemon.

mod authority;
mod enter;
mod invite;
mod members;
mod recovery;
mod show;

pub use enter::{join_unattended as join, may_yet_join};

use crate::cli::variable;
use crate::home::Home;
use crate::log::log;
use crate::membership::{self, Membership};
use crate::net::{CaFile, Dialer};
use anyhow::Result;
use beckon_protocol::roster::Role;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Fits a phone's list and a terminal's table.
const MAX_NAME_CHARS: usize = 80;
/// At adding to the roster. Each lost race means that someone else's entry got in.
const MAX_ATTEMPTS: usize = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a fleet with the link that the relay printed, and join this host to it
    Init(enter::Init),
    /// Join this host to a fleet
    Join(enter::Join),
    /// Make a link for a new host or device
    #[command(subcommand)]
    Invite(invite::Invite),
    /// List the fleet's hosts, devices and open invites
    Members(members::List),
    /// Remove a host or device, or revoke an invite
    Remove(members::Remove),
    /// Change what a device may do
    Role(members::SetRole),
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
            Self::Invite(_) | Self::Members(_) => false,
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
        Command::Invite(invite) => invite.run(home).await,
        Command::Members(list) => list.run(home).await,
        Command::Remove(remove) => remove.run(home).await,
        Command::Role(set_role) => set_role.run(home).await,
        Command::ReplaceRecoveryKey(replace) => replace.run(home).await,
        Command::Relay(moved) => moved.run(home).await,
    }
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

/// Wipes the link and the recovery key from a process that runs beside an agent. Unsetting is not enough:
/// `ps e` and `/proc` show the bytes that a process started with.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn hide_secrets() {
    link_in_environment();
    for name in [c"BECKON_JOIN", c"BECKON_RECOVERY_KEY"] {
        // SAFETY: an inherited value is a writable string that ends in NUL, and nothing else is reading it.
        unsafe {
            let value = libc::getenv(name.as_ptr());
            if !value.is_null() {
                value.write_bytes(0, libc::strlen(value));
            }
        }
    }
}

#[derive(clap::Args)]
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
        Ok(Dialer::trusting(home, self.ca_file.as_deref().map(CaFile::read).transpose()?))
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

fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    if fits { Ok(name.to_owned()) } else { Err(format!("a name has 1 to {MAX_NAME_CHARS} characters")) }
}
