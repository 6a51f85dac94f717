//! `agent-bridge setup`, the guided first run. Each step looks at what is there, so it can be run again.

mod alias;
mod phone;
mod talk;
pub(super) mod traces;
pub(super) mod undo;

use super::membership::authority::{Access, Authority};
use super::membership::founding::{Founded, found};
use super::membership::publish::publish_own;
use super::membership::{parse_name, show};
use super::service;
use crate::agents::install;
use crate::ipc::{self, control};
use crate::sys::config::Config;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::log::{OrLog, warn};
use crate::sys::output::say;
use crate::uplink::joining::{self, Newcomer, host_name};
use crate::uplink::membership::{self, Membership};
use crate::uplink::net::{CaFile, Dialer, Target, one_line, relay_url};
use anyhow::{Context, Result, ensure};
use beckon_protocol::roster::link::Link;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;
use talk::{Defaults, Talk, chosen};
use traces::Traces;

/// As long as the phone's link works.
const USUAL_WAIT_SECONDS: u64 = 3600;

#[derive(clap::Args)]
pub struct Command {
    /// The link that the relay printed, or one from `invite host`; a host that is in a fleet needs none
    #[arg(env = "BECKON_JOIN", hide_env_values = true)]
    link: Option<String>,
    /// Ask nothing, as with no terminal: steering, the alias and the service are then set up only if a flag says so
    #[arg(long, short)]
    yes: bool,
    /// Let devices message, stop and start this host's runs
    #[arg(long, overrides_with = "no_steer")]
    steer: bool,
    /// Turn steering off
    #[arg(long)]
    no_steer: bool,
    /// Have your shell start agents under `agent-bridge run` where a reply needs that
    #[arg(long, overrides_with = "no_alias")]
    alias: bool,
    /// Leave your shell as it is
    #[arg(long)]
    no_alias: bool,
    /// Install the user service
    #[arg(long, overrides_with = "no_service")]
    service: bool,
    /// Install no service
    #[arg(long)]
    no_service: bool,
    /// Wait this long for a test page to be confirmed; 0 sends none [default: 3600 in a terminal, else 0]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=USUAL_WAIT_SECONDS))]
    wait: Option<u64>,
    /// Write a new fleet's recovery key to this new file, and not to the screen
    #[arg(long, value_name = "FILE")]
    recovery_key_file: Option<PathBuf>,
    /// Do not put this program on the relay for other hosts to install
    #[arg(long)]
    no_publish: bool,
    /// What devices call this host [default: its host name]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Leave the fleet that this host is in
    #[arg(long)]
    replace: bool,
    /// Trust this CA too, from now on (PEM)
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Command {
    pub async fn run(self, home: &Home) -> Result<()> {
        let talk = Talk::new(self.yes, !membership::exists(home));
        talk.step("The fleet")?;
        let founded = self.enter(home, &talk).await?;
        let mut authority = None;
        if let Some(founded) = &founded {
            self.publish(authority.insert(founded.sign_in(home).await?))
                .await?;
            if self.recovery_key_file.is_none() {
                talk.line("Press Enter once you have saved the recovery key.")?;
            }
        }
        // A file that cannot be edited must not keep a new fleet from its first phone.
        let mut steps = Vec::new();
        talk.step("Hooks")?;
        steps.push(add_hooks(home));
        talk.step("Steering")?;
        steps.push(self.offer_steering(home, &talk));
        talk.step("After a reboot")?;
        steps.push(self.offer_service(home, &talk));
        steps.push(control::reload(home));
        let faults: Vec<_> = steps
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("{error:#}"))
            .collect();
        for fault in &faults {
            warn(fault);
        }
        talk.step("Your phone")?;
        self.page_a_phone(home, authority, &talk).await?;
        ensure!(
            faults.is_empty(),
            "{}; mend that, and run `agent-bridge setup` again",
            faults.join("; ")
        );
        say("\nThis host is set up. Start your agent as you always do.")?;
        if let Some(folder) = ipc::program_path()
            .and_then(|path| path.parent())
            .filter(|_| !install::is_bridge_on_path())
        {
            say(&format!(
                "To run agent-bridge by its name, add {} to your PATH.",
                folder.display()
            ))?;
        }
        Ok(())
    }

    async fn publish(&self, authority: &mut Authority<'_>) -> Result<()> {
        if !self.no_publish && authority.roster.latest_builds().next().is_none() {
            say("Putting this program on the relay, for your other hosts to install.")?;
            publish_own(authority).await;
        }
        Ok(())
    }

    /// Gives a fleet that it has made.
    async fn enter(&self, home: &Home, talk: &Talk) -> Result<Option<Founded>> {
        let newcomer = Newcomer {
            name: self.name.clone().unwrap_or_else(host_name),
            replace: self.replace,
        };
        let dialer = Dialer::trusting(home, self.ca_file.as_deref().map(CaFile::read).transpose()?);
        let existing = newcomer.existing(home)?.map(|host| host.relay);
        let stay =
            |relay: &str| say(&format!("This host is in the fleet at {relay}.")).map(|()| None);
        let text = match (self.link.clone().filter(|link| !link.trim().is_empty()), &existing) {
            (Some(text), _) => text,
            (None, Some(relay)) => return stay(relay),
            (None, None) => talk.line("Paste the link that the relay printed, or a host's invite:")?.context(
                "this host is in no fleet; run `agent-bridge setup LINK` with the link that the relay printed, or one from `agent-bridge invite host`",
            )?,
        };
        let (url, Link::Init(token)) = Link::parse(&text)? else {
            let (url, link) = joining::host_link(&text)?;
            let (_, is_new) = joining::join(home, &dialer, &url, &link, &newcomer).await?;
            return if is_new {
                say(&format!("Joined the fleet at {url}.")).map(|()| None)
            } else {
                stay(&url)
            };
        };
        let url = relay_url(&url)?;
        if existing.as_ref() == Some(&url) {
            say(
                "That link is left unused. To leave this host's fleet and make a new one with it, add --replace.",
            )?;
            return stay(&url);
        }
        if existing.is_none() {
            check_address(
                &url,
                talk,
                &["agent-bridge setup LINK    # with the link that it then prints"],
            )?;
        }
        let key_file = self
            .recovery_key_file
            .as_deref()
            .map(KeyFile::reserve)
            .transpose()?;
        let hand_over =
            |founded: &Founded, ()| hand_over_key(founded, &newcomer.name, key_file.as_ref());
        let founded = found(
            home,
            &dialer,
            (url, token),
            &newcomer,
            |_, _| Ok(()),
            hand_over,
        )
        .await?;
        Ok(Some(founded))
    }

    fn offer_steering(&self, home: &Home, talk: &Talk) -> Result<()> {
        let was_on = Config::load(home)?.steer;
        let question = "Steering lets your devices reply to an agent, stop it and start one. Whoever holds such a device can\n\
                        have an agent do all that its settings allow. Turn steering on?";
        let is_on = talk.switch(chosen(self.steer, self.no_steer), question, was_on)?;
        if is_on != was_on {
            let mut traces = Traces::load(home)?;
            traces.steering = is_on;
            traces.save(home)?;
            Config::set(home, "steer", is_on)?;
        }
        say(if is_on {
            "Steering is on."
        } else {
            "Steering is off. `agent-bridge steer on` turns it on."
        })?;
        if is_on || self.alias {
            alias::offer(home, talk, chosen(self.alias, self.no_alias))?;
        }
        Ok(())
    }

    fn offer_service(&self, home: &Home, talk: &Talk) -> Result<()> {
        const WITHOUT: &str = "With no service, this host is back when an agent next starts on it.";
        if !self.service && service::is_installed() {
            return say("A service is installed, and stays as it is.");
        }
        if !self.service && !self.no_service && !service::is_possible() {
            return say(&format!("No service manager runs for this user. {WITHOUT}"));
        }
        let question = "Install a user service, so that this host comes back by itself?";
        if talk.switch(chosen(self.service, self.no_service), question, false)? {
            service::install(home)
        } else {
            say(WITHOUT)
        }
    }

    async fn page_a_phone(
        &self,
        home: &Home,
        authority: Option<Authority<'_>>,
        talk: &Talk,
    ) -> Result<()> {
        let seconds = self.wait.unwrap_or(if talk.is_interactive() {
            USUAL_WAIT_SECONDS
        } else {
            0
        });
        let mut phone = phone::Phone::of(home).await?;
        let mut authority = authority;
        if authority.is_none() && !phone.can_be_paged()? {
            let question =
                "No device can be paged yet. Pair a phone now? It takes the recovery key.";
            let is_needed = !phone.is_paired();
            let defaults = Defaults {
                usual: is_needed,
                unasked: is_needed && variable("BECKON_RECOVERY_KEY").is_some(),
            };
            if talk.decide(None, question, defaults)? {
                check_address(
                    &Membership::require(home)?.relay,
                    talk,
                    &[
                        "agent-bridge relay https://NAME.ts.net",
                        "agent-bridge setup",
                    ],
                )?;
                say(
                    "If that key is lost, `beckon-relay admit` gives a link for a new fleet, which `setup --replace` takes.",
                )?;
                self.publish(authority.insert(Access::default().sign_in(home).await?))
                    .await?;
            } else if is_needed {
                ensure!(
                    self.wait.unwrap_or(0) == 0,
                    "no device is paired, so no page can be confirmed"
                );
                return say(
                    "No device is paired yet. `agent-bridge invite device` makes a link for one.",
                );
            }
        }
        if let Some(authority) = authority {
            phone.invite(authority).await?;
        }
        if seconds == 0 {
            return say("`agent-bridge doctor --test-page` sends a test page.");
        }
        let late = format!(
            "no test page was confirmed within {seconds} s; all else is done, and `agent-bridge setup` tries again"
        );
        tokio::time::timeout(Duration::from_secs(seconds), phone.confirm_page())
            .await
            .context(late)?
    }
}

/// Before anything is paired: a device belongs to the address that it paired with.
fn check_address(url: &str, talk: &Talk, then: &[&str]) -> Result<()> {
    let relay = Target::parse(url)?;
    if show::reaches_phones(&relay) {
        return Ok(());
    }
    say(&format!(
        "No phone can reach the relay at {url}.\n   {}\n",
        show::how_to_reach_phones(&relay, then)
    ))?;
    let question = "Go on all the same, to try Beckon in a browser on the relay's own machine?";
    ensure!(
        talk.decide(
            None,
            question,
            Defaults {
                usual: true,
                unasked: true
            }
        )?,
        "nothing was paired; give the relay its address, and run `agent-bridge setup` again"
    );
    Ok(())
}

/// Made before the fleet is, and removed again if it stays empty.
struct KeyFile {
    path: PathBuf,
    file: File,
}

impl KeyFile {
    fn reserve(path: &std::path::Path) -> Result<Self> {
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path);
        let file = file.with_context(|| {
            format!(
                "cannot make {} for the recovery key; name a file that is not there yet",
                path.display()
            )
        })?;
        Ok(Self {
            path: path.to_owned(),
            file,
        })
    }
}

impl Drop for KeyFile {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            std::fs::remove_file(&self.path).or_log("remove an empty file");
        }
    }
}

fn hand_over_key(founded: &Founded, name: &str, to: Option<&KeyFile>) -> Result<()> {
    let key = founded.recovery.to_text();
    let made = format!(
        "Made a fleet, with this host in it as \"{}\".",
        one_line(name)
    );
    if let Some(KeyFile { path, file }) = to {
        match writeln!(&mut &*file, "{key}").and_then(|()| file.sync_all()) {
            Ok(()) => {
                return say(&format!(
                    "{made}\nIts recovery key is in {}. Move it where no agent can read it.",
                    path.display()
                ));
            }
            Err(error) => warn(&format!("cannot write {}: {error}", path.display())),
        }
    }
    let text = format!(
        "{made}\nSave this recovery key in a password manager. It is shown only now, and controls the whole fleet:\n\n   {key}\n"
    );
    show::print_without_fail(false, serde_json::Value::Null, text)
}

fn add_hooks(home: &Home) -> Result<()> {
    let mut traces = Traces::load(home)?;
    for path in install::settings_paths() {
        traces.note_missing_folders(&path);
    }
    traces.save(home)?;
    if install::is_any_present() {
        return install::install(None);
    }
    say(
        "No coding agent is here yet, so the commonest gets its hooks in advance. For another, run `agent-bridge install` later.",
    )?;
    install::install(install::agent_names().next())
}
