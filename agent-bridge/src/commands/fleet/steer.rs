//! `fleet send`, `stop`, `launchers`, `start` and `resume`.

use super::read::MISFIT;
use super::{Format, json, present};
use crate::device::view::{Run, RunKey};
use crate::device::{self, Device};
use crate::sys::files::decode;
use crate::sys::home::Home;
use crate::sys::log::warn;
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::ids::{MemberId, Nonce};
use beckon_protocol::order::{Act, MAX_MESSAGE_CHARS, NO_RUN, Verdict};
use beckon_protocol::reading::{Launcher, Reading};
use serde_json::json;
use std::io::Read;
use std::time::Duration;

/// Each attempt that is lost means that another device's order took the nonce.
const MAX_ATTEMPTS: usize = 20;
/// Each is asked in turn, so with more than this one must be named.
const MAX_HOSTS_ASKED: usize = 50;
/// Its wrapper reports at once, so this is for a machine that is swapping.
const APPEARS_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Target {
    /// A run's id, its first characters, or its name
    run: String,
}

#[derive(clap::Args)]
pub struct Send {
    #[command(flatten)]
    target: Target,
    /// The message, or - to read it from standard input
    text: String,
}

#[derive(clap::Args)]
pub struct Where {
    /// Only on the host with this name or id
    #[arg(long)]
    host: Option<String>,
}

#[derive(clap::Args)]
pub struct Start {
    /// A name from `fleet launchers`
    launcher: String,
    /// The first prompt, or - to read it from standard input
    prompt: String,
    #[command(flatten)]
    place: Where,
    /// Run it in a new git worktree
    #[arg(long)]
    worktree: bool,
}

impl Target {
    pub async fn stop(self, device: &mut Device, format: Format) -> Result<()> {
        let key = device.view().find_run(&self.run)?.key.clone();
        order_with_nonce(device, &key, |nonce| Act::Stop { nonce }).await?;
        format.print(
            || json!({ "run": key.run }),
            || "Its host is stopping it.".to_owned(),
        )
    }

    pub async fn resume(self, device: &mut Device, format: Format) -> Result<()> {
        let key = device.view().find_run(&self.run)?.key.clone();
        let nonce = order_with_nonce(device, &key, |nonce| Act::Resume { nonce }).await?;
        print_launched(device, &key.host, &nonce, format).await
    }
}

impl Send {
    pub async fn run(self, home: &Home, format: Format) -> Result<()> {
        let text = words(self.text)?;
        let mut device = Device::connect(home).await?;
        let run = device.view().find_run(&self.target.run)?;
        let key = run.key.clone();
        let caveat = run
            .card
            .steering
            .as_ref()
            .and_then(|steering| steering.caveat.clone());
        if let (false, Some(why)) = (run.card.steerable, &caveat) {
            bail!("that run takes no message. {why}");
        }
        let id = order_with_nonce(&mut device, &key, |nonce| Act::Message {
            nonce,
            text: text.clone(),
        })
        .await?;
        if let Some(caveat) = &caveat {
            warn(caveat);
        }
        format.print(
            || json!({ "run": key.run, "message": id, "caveat": caveat }),
            || {
                "Its host has the message, and delivers it as soon as the agent can take it."
                    .to_owned()
            },
        )
    }
}

impl Where {
    pub async fn list(self, device: &mut Device, format: Format) -> Result<()> {
        let found = self.launchers(device).await?;
        let name = |host| {
            device
                .view()
                .hosts()
                .get(host)
                .map(|host| host.identity.name.clone())
                .unwrap_or_default()
        };
        let objects = found.iter().map(|(host, launcher)| {
            json!({ "name": launcher.name, "agent": launcher.agent, "folder": launcher.folder, "host": host, "host_name": name(host) })
        });
        let rows = found.iter().map(|(host, launcher)| {
            [
                launcher.name.clone(),
                name(host),
                launcher.agent.clone(),
                launcher.folder.clone(),
            ]
        });
        format.print(
            || json!({ "launchers": objects.collect::<Vec<_>>() }),
            || present::table(["LAUNCHER", "HOST", "AGENT", "FOLDER"], rows),
        )
    }

    /// A host that refuses is passed over, unless all do.
    async fn launchers(&self, device: &mut Device) -> Result<Vec<(MemberId, Launcher)>> {
        let mut hosts = Vec::new();
        for (id, host) in device.view().hosts() {
            let is_wanted = match &self.host {
                Some(name) => {
                    host.identity.name.eq_ignore_ascii_case(name)
                        || name.len() >= 4 && id.as_str().starts_with(name)
                }
                None => host.view.online && device.reaches(id),
            };
            if is_wanted {
                hosts.push(id.clone());
            }
        }
        ensure!(
            !hosts.is_empty(),
            "no such host is connected and within your scope; see `agent-bridge fleet hosts`"
        );
        ensure!(
            hosts.len() <= MAX_HOSTS_ASKED,
            "there are over {MAX_HOSTS_ASKED} hosts to ask; name one with --host"
        );
        let mut found = Vec::new();
        let mut refusals = Vec::new();
        for host in &hosts {
            match launchers_of(device, host).await {
                Ok((_, launchers)) => found.extend(
                    launchers
                        .into_iter()
                        .map(|launcher| (host.clone(), launcher)),
                ),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if refusals.len() == hosts.len() {
            return Err(refusals.swap_remove(0));
        }
        Ok(found)
    }
}

impl Start {
    pub async fn run(self, home: &Home, format: Format) -> Result<()> {
        let prompt = words(self.prompt)?;
        let mut device = Device::connect(home).await?;
        let mut found = self.place.launchers(&mut device).await?;
        found.retain(|(_, launcher)| launcher.name == self.launcher);
        ensure!(
            found.len() < 2,
            "several hosts have that launcher; choose one with --host"
        );
        let (host, _) = found
            .pop()
            .context("no host has that launcher; see `agent-bridge fleet launchers`")?;
        let (mut nonce, _) = launchers_of(&mut device, &host).await?;
        for _ in 0..MAX_ATTEMPTS {
            let start = Act::Start {
                nonce: nonce.clone(),
                launcher: self.launcher.clone(),
                prompt: prompt.clone(),
                worktree: self.worktree,
            };
            let verdict = device.order(&host_itself(&host), start).await?;
            if is_stale(&verdict) {
                nonce = launchers_of(&mut device, &host).await?.0;
                continue;
            }
            device::done(verdict, device.view())?;
            return print_launched(&mut device, &host, &nonce, format).await;
        }
        bail!("other devices keep starting runs on that host; try again")
    }
}

fn words(text: String) -> Result<String> {
    let text = if text == "-" {
        let mut bytes = Vec::new();
        std::io::stdin()
            .take(4 * MAX_MESSAGE_CHARS as u64 + 4)
            .read_to_end(&mut bytes)?;
        decode(&bytes).trim_end().to_owned()
    } else {
        text
    };
    ensure!(!text.trim().is_empty(), "the text is empty; say something");
    ensure!(
        text.chars().count() <= MAX_MESSAGE_CHARS,
        "the text is over {MAX_MESSAGE_CHARS} characters; shorten it"
    );
    Ok(text)
}

fn host_itself(host: &MemberId) -> RunKey {
    RunKey {
        host: host.clone(),
        run: NO_RUN.parse().expect("it is an id"),
    }
}

async fn launchers_of(device: &mut Device, host: &MemberId) -> Result<(Nonce, Vec<Launcher>)> {
    let verdict = device.order(&host_itself(host), Act::Launchers).await?;
    match serde_json::from_str(&device::text(verdict, device.view())?)? {
        Reading::Launchers { nonce, launchers } => Ok((nonce, launchers)),
        _ => bail!(MISFIT),
    }
}

fn is_stale(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Refused { reason } if reason == beckon_protocol::order::STALE_NONCE)
}

/// Gives the nonce that it spent. A host sends the card with the next nonce before it refuses a stale one.
async fn order_with_nonce(
    device: &mut Device,
    key: &RunKey,
    act: impl Fn(Nonce) -> Act,
) -> Result<Nonce> {
    for _ in 0..MAX_ATTEMPTS {
        let nonce = device
            .view()
            .run(key)
            .context("that run has left the list")?
            .card
            .nonce
            .clone();
        let verdict = device.order(key, act(nonce.clone())).await?;
        if !is_stale(&verdict) {
            return device::done(verdict, device.view()).map(|()| nonce);
        }
    }
    bail!("other devices keep steering that run; try again")
}

async fn print_launched(
    device: &mut Device,
    host: &MemberId,
    nonce: &Nonce,
    format: Format,
) -> Result<()> {
    let is_it = |run: &&Run| {
        run.key.host == *host
            && run
                .card
                .launch
                .as_ref()
                .is_some_and(|launch| launch.id == *nonce)
    };
    let appears = async {
        loop {
            if let Some(run) = device.view().runs().into_iter().find(is_it) {
                return format.print(|| json::run(run, device.view()), || run.key.run.to_string());
            }
            device.next().await?;
        }
    };
    tokio::time::timeout(APPEARS_WITHIN, appears)
        .await
        .context(
            "the host has started it, but it has yet to report; see `agent-bridge fleet runs`",
        )?
}
