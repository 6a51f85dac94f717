//! Setup's last step: a link for the first phone, and a test page that the phone itself confirms.

use crate::commands::membership::authority::Authority;
use crate::commands::membership::invite::DEVICE_LIFETIME;
use crate::commands::membership::show;
use crate::ipc::status;
use crate::sys::clock::relay_now;
use crate::sys::config::Config;
use crate::sys::home::Home;
use crate::sys::output::say;
use crate::uplink::membership::Membership;
use crate::uplink::net::{Dialer, Relay, one_line};
use anyhow::{Result, bail};
use beckon_protocol::page::{Fate, PageView};
use beckon_protocol::roster::link::Link;
use beckon_protocol::roster::{Grant, Role};
use beckon_protocol::wire::Audience;
use std::io::{IsTerminal, stdout};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(300);
/// A phone that is on and in reach confirms a push well within this.
const CONFIRMED_WITHIN: Duration = Duration::from_secs(90);

pub struct Phone<'a> {
    home: &'a Home,
    host: Membership,
    relay: Relay,
}

impl<'a> Phone<'a> {
    pub async fn of(home: &'a Home) -> Result<Self> {
        let mut host = Membership::require(home)?;
        let mut relay = Relay::new(&Dialer::new(home), &host.relay)?;
        host.sign_in(&mut relay).await?;
        Ok(Self { home, host, relay })
    }

    pub fn is_paired(&self) -> bool {
        self.host
            .roster
            .members()
            .any(|(_, member)| member.grant.is_device())
    }

    pub fn can_be_paged(&self) -> Result<bool> {
        Ok(self
            .audience()?
            .is_some_and(|audience| audience.pageable > 0))
    }

    fn audience(&self) -> Result<Option<Audience>> {
        Ok(status::fetch_settled(self.home)?
            .relay
            .and_then(|relay| relay.audience))
    }

    pub async fn invite(&mut self, mut authority: Authority<'_>) -> Result<()> {
        // The questions may have taken longer than its session lasts.
        authority
            .relay
            .sign_in(&authority.key, authority.roster.fleet(), None)
            .await?;
        let grant = Grant::Device {
            role: Role::Owner,
            steer: Config::load(self.home).is_ok_and(|config| config.steer),
        };
        let invite = authority
            .change(|roster, key| {
                Ok(roster.invite(
                    key,
                    grant,
                    "First device",
                    relay_now(),
                    relay_now() + DEVICE_LIFETIME,
                )?)
            })
            .await?;
        let link = Link::Invite(invite).to_url(&self.host.relay);
        let how = if show::reaches_phones(self.relay.target()) {
            format!(
                "{}\n\nScan this with your phone, or open the link there",
                show::qr_code(&link, stdout().is_terminal())
            )
        } else {
            "Open this link in a browser on the relay's machine".to_owned()
        };
        say(&format!(
            "{how}, and tap Pair. It works once, for an hour:\n\n   {link}\n"
        ))
    }

    pub async fn confirm_page(&mut self) -> Result<()> {
        let mut told = "";
        loop {
            let news = match self.audience()? {
                Some(audience) if audience.pageable > 0 => break,
                Some(audience) if audience.connected > 0 || self.is_paired() => {
                    "Waiting for you to tap Turn on notifications in the app. Ctrl-C skips this."
                }
                _ => "Waiting for it to pair. Ctrl-C skips this.",
            };
            if std::mem::replace(&mut told, news) != news {
                say(news)?;
            }
            tokio::time::sleep(POLL).await;
        }
        self.host.sign_in(&mut self.relay).await?;
        let sent: Vec<PageView> = self
            .relay
            .post("pages/test", &serde_json::json!({}))
            .await?;
        say("Sent a test page.")?;
        let began = Instant::now();
        loop {
            let mut pages: Vec<PageView> = self.relay.get("pages").await?;
            pages.retain(|page| sent.iter().any(|own| own.id == page.id));
            if pages.iter().any(|page| page.fate == Fate::Received) {
                return say("The test page is confirmed: your device has shown it.");
            }
            if began.elapsed() > CONFIRMED_WITHIN {
                bail!(
                    "{}; then run `agent-bridge setup` again",
                    why_unconfirmed(&pages)
                );
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn why_unconfirmed(pages: &[PageView]) -> String {
    if pages.iter().any(|page| page.fate == Fate::Accepted) {
        return "the push service took the test page, but no device has confirmed it; check that the phone is online and lets Beckon notify".to_owned();
    }
    let refusal = pages.iter().find_map(|page| match &page.fate {
        Fate::Failed { reason } => Some(format!(
            "the push service refused the test page ({}); subscribe anew under Settings in the app",
            one_line(reason)
        )),
        _ => None,
    });
    refusal.unwrap_or_else(|| {
        "the push service has not taken the test page; check the relay's own way out".to_owned()
    })
}
