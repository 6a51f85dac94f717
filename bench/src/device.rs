//! A phone that follows one host. It verifies and opens each of that host's cards, and signs and wraps
//! its answers. What other hosts send is read and counted.

use crate::fleet::Fleet;
use crate::net::{self, Socket};
use anyhow::Context;
use beckon_protocol::card::Card;
use beckon_protocol::ids::{Digest, MemberId, RunId};
use beckon_protocol::keys::Keys;
use beckon_protocol::order::{Act, Order};
use beckon_protocol::reading::Query;
use beckon_protocol::request::Choice;
use beckon_protocol::seal::{Opener, ReadingKeys};
use beckon_protocol::update::Envelope;
use beckon_protocol::wire::{FromRelay, ToRelay};
use std::time::Duration;

pub struct Device<'a> {
    fleet: &'a Fleet,
    socket: Socket,
    reading: ReadingKeys,
    /// The host's content key is unwrapped once, as in the app.
    opener: Option<Opener>,
    host: MemberId,
    host_keys: Keys,
    /// How many cards have come from other hosts.
    pub others: usize,
}

impl<'a> Device<'a> {
    /// Follows the fleet's only host, once that is online.
    pub async fn connect(fleet: &'a Fleet) -> anyhow::Result<Self> {
        let mut socket = fleet.connect(&fleet.phone, None).await?;
        let host = loop {
            match net::receive(&mut socket).await? {
                FromRelay::Host { host } if host.online => break host,
                _ => {}
            }
        };
        let host_keys = fleet
            .roster
            .check_pass(&host.pass.context("the host has no pass")?)?;
        let reading = fleet.roster.reading_keys(&fleet.phone)?;
        Ok(Self {
            fleet,
            socket,
            reading,
            opener: None,
            host: host.id,
            host_keys,
            others: 0,
        })
    }

    /// Reads up to the host's next card that matches.
    pub async fn sees(
        &mut self,
        matches: impl Fn(&Envelope) -> bool,
    ) -> anyhow::Result<(Envelope, Card)> {
        loop {
            let FromRelay::Run { update } = net::receive(&mut self.socket).await? else {
                continue;
            };
            if update.header()?.kid != self.host {
                self.others += 1;
                continue;
            }
            let update = update.verify(&self.host_keys, self.fleet.roster.fleet())?;
            if matches(&update.envelope) {
                let opener = self
                    .opener
                    .take()
                    .map_or_else(|| update.card.opener(&self.reading), Ok)?;
                return Ok((
                    update.envelope,
                    self.opener.insert(opener).open(&update.card, &self.host)?,
                ));
            }
        }
    }

    /// Goes on reading while something else happens, as an open app does.
    pub async fn during<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            Err(error) = self.sees(|_| false) => Err(error),
        }
    }

    pub async fn waits(&mut self, time: Duration) -> anyhow::Result<()> {
        self.during(async {
            tokio::time::sleep(time).await;
            Ok(())
        })
        .await
    }

    pub async fn allows(&mut self, envelope: Envelope, card: &Card) -> anyhow::Result<()> {
        let request = card.requests.first().context("the card has no request")?;
        let act = Act::Answer {
            request: request.id.clone(),
            digest: Digest::of(request.ask.as_bytes()),
            choice: Choice::Allow { rule: None },
        };
        self.orders(envelope.run, act).await
    }

    /// Sends a query, and waits until the host's reply is here, still sealed. Gives its size.
    pub async fn reads(&mut self, run: RunId, query: Query) -> anyhow::Result<usize> {
        self.orders(run, Act::Read { query }).await?;
        loop {
            if let FromRelay::Reply { reply } = net::receive(&mut self.socket).await? {
                return Ok(serde_json::to_vec(&reply)?.len());
            }
        }
    }

    async fn orders(&mut self, run: RunId, act: Act) -> anyhow::Result<()> {
        let roster = &self.fleet.roster;
        let order = Order {
            by: None,
            host: self.host.clone(),
            run,
            head: roster.head(),
            act,
        };
        let parcel = order.send(&self.fleet.phone, &self.host_keys, roster);
        net::send(
            &mut self.socket,
            &ToRelay::Order {
                host: order.host,
                parcel,
            },
        )
        .await
    }
}
