//! What `ask --json` gives as proof of an answer: the text that was shown, and the device's signature over its digest.

use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::ids::{Digest, FleetId, MemberId, RequestId};
use beckon_protocol::order::{Act, Order};
use beckon_protocol::request::{Ask, Choice};
use beckon_protocol::roster::Roster;
use beckon_protocol::signed::Signed;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub fleet: FleetId,
    pub request: RequestId,
    /// Null where it held a secret.
    pub ask: Option<String>,
    pub order: Signed<Order>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Signer {
    pub device: MemberId,
    /// The device's own word.
    pub name: Option<String>,
}

impl Receipt {
    /// Of an order that the daemon has verified.
    pub fn new(request: RequestId, ask: &Ask, order: Signed<Order>) -> Option<Self> {
        let text = serde_json::to_string(ask).ok()?;
        let is_as_shown = matches!(order.unverified().ok()?.act, Act::Answer { digest, .. } if digest == Digest::of(text.as_bytes()));
        Some(Self {
            fleet: order.header().ok()?.fleet?,
            request,
            ask: is_as_shown.then_some(text),
            order,
        })
    }

    pub fn signer(&self) -> Option<Signer> {
        Some(Signer {
            device: self.order.header().ok()?.kid,
            name: self.order.unverified().ok()?.by,
        })
    }

    /// Gives what was chosen.
    pub fn verify(&self, roster: &Roster) -> Result<Choice> {
        ensure!(self.fleet == *roster.fleet(), "it is another fleet's");
        let device = self.order.header()?.kid;
        let keys = roster
            .keys(&device)
            .context("its signer is not in this machine's copy of the roster")?;
        let order = self.order.verify(keys, roster.fleet())?;
        ensure!(
            roster.may_answer(&device),
            "its signer may not answer, or no longer may"
        );
        match order.act {
            Act::Answer {
                request,
                digest,
                choice,
            } => {
                ensure!(request == self.request, "it was signed for another request");
                let is_same = self
                    .ask
                    .as_ref()
                    .is_none_or(|ask| Digest::of(ask.as_bytes()) == digest);
                ensure!(is_same, "its `ask` is not the text that was answered");
                Ok(choice)
            }
            Act::Stop { .. } if self.ask.is_none() => Ok(Choice::Deny {
                reason: String::new(),
                end_turn: true,
            }),
            _ => bail!("what was signed is no answer"),
        }
    }
}
