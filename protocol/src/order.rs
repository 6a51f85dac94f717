//! What a device tells a host, and what the host replies. An order is signed and then wrapped to the
//! host; a reply is wrapped to the device and then signed.

use crate::Millis;
use crate::card::Switch;
use crate::ids::{Digest, MemberId, Nonce, RequestId, RunId};
use crate::keys::Keyring;
use crate::reading::Query;
use crate::request::{Ask, Choice, Outcome, Request};
use crate::roster::{Head, Roster, Standing, Terms};
use crate::seal::Wrapped;
use crate::signed::{Signed, purposes};
use serde::{Deserialize, Serialize};

/// A long reason or follow-up prompt fits many times over.
pub const MAX_ORDER_BYTES: usize = 64 * 1024;
/// Several pages of text. An agent's prompt takes seconds over much more.
pub const MAX_MESSAGE_CHARS: usize = 10_000;
/// A host's reason for refusing an order whose nonce another order has spent. It can be given again with the new one.
pub const STALE_NONCE: &str = "Things have moved on since this was sent. Try again.";
/// Stands for the run in an order that is for the host itself.
pub const NO_RUN: &str = "host";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Order {
    pub host: MemberId,
    pub run: RunId,
    pub head: Head,
    pub act: Act,
    /// What the signer calls itself, for a host, which cannot read the roster's names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Act {
    /// An owner's or approver's answer. `digest` is of the `ask` text that was displayed.
    Answer {
        request: RequestId,
        digest: Digest,
        choice: Choice,
    },
    /// An owner or approver asks for a masked request's exact `ask`.
    Reveal { request: RequestId },
    /// An owner or approver asks what the agent wrote last.
    Context,
    /// An owner or approver reads the run's work.
    Read { query: Query },
    /// A follow-up prompt, with the steer grant. The nonce is its id from then on.
    Message { nonce: Nonce, text: String },
    /// Withdraws a message that has yet to be delivered, with the steer grant.
    TakeBack { message: Nonce },
    /// Asks what may be started on the host, with the steer grant. It names no run.
    Launchers,
    /// Starts a run, with the steer grant. It names no run, and its nonce came with the launchers.
    Start {
        nonce: Nonce,
        launcher: String,
        prompt: String,
        worktree: bool,
    },
    /// Takes an ended run's conversation up again in a new run, with the steer grant.
    Resume { nonce: Nonce },
    /// Ends the turn, with the steer grant.
    Stop { nonce: Nonce },
    /// Any device turns a switch off, for the whole host.
    TurnOff { nonce: Nonce, switch: Switch },
}

/// The signed order as it travels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Parcel {
    pub order: Signed<Order>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Reply {
    /// The digest of the signed order.
    pub order: Digest,
    pub result: Wrapped<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Verdict {
    /// The host carried it out.
    Done,
    /// The request was already settled, in this way.
    Late { outcome: Outcome },
    /// Why not, in a sentence.
    Refused { reason: String },
    /// The exact `ask` for a reveal, the agent's words for a context, or a reading as JSON. Never to be stored.
    Text { text: String },
}

purposes!(Order => "order", Parcel => "parcel", Reply => "reply", Verdict => "verdict");

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OrderError {
    #[error("the order is not from a device of this fleet to this host")]
    Foreign,
    #[error("this host has yet to receive the fleet's latest changes; try again")]
    Behind,
    #[error("this device and this host hold different rosters, so answers are stopped")]
    Forked,
    #[error("this device's role does not allow that")]
    NotAllowed,
    #[error("this host is another person's; ask them for cover, or an owner to widen your scope")]
    OutOfScope,
}

/// An order that a device of this fleet signed for this host. Only [`Received::verify`] can tell
/// whether to act on it; until then it is good for addressing a refusal.
pub struct Received {
    pub device: MemberId,
    pub signed: Signed<Order>,
    order: Order,
}

/// An order that its signer was entitled to give, or that follows from a standing approval. There is no other way to
/// make one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verified {
    device: MemberId,
    warrant: Warrant,
    run: RunId,
    act: Act,
}

#[derive(Debug)]
pub enum Warrant {
    Order(Signed<Order>),
    /// The digest of its entry in the roster.
    Approval(Digest),
}

impl Verified {
    /// The Allow that a standing approval gives to this request, if one does. `invite` is that of the host's pass.
    pub fn standing(
        roster: &Roster,
        (host, invite): (&Keyring, Option<&MemberId>),
        run: &RunId,
        (project, site): (&str, &Digest),
        request: &Request,
        now: Millis,
    ) -> Option<Self> {
        let ask: Ask = serde_json::from_str(&request.ask).ok()?;
        let command = ask.plain_command().filter(|_| !request.masked)?;
        let terms = Terms {
            project: project.to_owned(),
            site: site.clone(),
            command: command.to_owned(),
        };
        let (approval, device) = roster.approval_for(&terms, host, invite, now)?;
        Some(Self {
            device: device.clone(),
            warrant: Warrant::Approval(approval.clone()),
            run: run.clone(),
            act: Act::Answer {
                request: request.id.clone(),
                digest: Digest::of(request.ask.as_bytes()),
                choice: Choice::Allow { rule: None },
            },
        })
    }

    pub fn device(&self) -> &MemberId {
        &self.device
    }

    pub fn warrant(&self) -> &Warrant {
        &self.warrant
    }

    pub fn signed(&self) -> Option<&Signed<Order>> {
        match &self.warrant {
            Warrant::Order(signed) => Some(signed),
            Warrant::Approval(_) => None,
        }
    }

    pub fn run(&self) -> &RunId {
        &self.run
    }

    pub fn act(&self) -> &Act {
        &self.act
    }
}

impl Received {
    pub fn open(
        parcel: &Wrapped<Parcel>,
        host: &Keyring,
        roster: &Roster,
    ) -> Result<Self, OrderError> {
        let signed = parcel
            .open(host.seal_key(), roster.fleet())
            .map_err(|_| OrderError::Foreign)?
            .order;
        let device = signed.header().map_err(|_| OrderError::Foreign)?.kid;
        let member = roster
            .member(&device)
            .ok()
            .filter(|member| member.grant.is_device());
        let order = member.and_then(|member| signed.verify(&member.keys, roster.fleet()).ok());
        let order = order
            .filter(|order| order.host == *host.id())
            .ok_or(OrderError::Foreign)?;
        Ok(Self {
            device,
            signed,
            order,
        })
    }

    /// `invite` is that of the host's pass, if it has one.
    pub fn verify(
        &self,
        roster: &Roster,
        invite: Option<&MemberId>,
        now: Millis,
    ) -> Result<Verified, OrderError> {
        match roster.standing(&self.order.head) {
            Standing::Behind => return Err(OrderError::Behind),
            Standing::Forked => return Err(OrderError::Forked),
            Standing::Level | Standing::Ahead => {}
        }
        let grant = roster
            .member(&self.device)
            .map_err(|_| OrderError::Foreign)?
            .grant;
        let allowed = match self.order.act {
            Act::Answer { .. } | Act::Reveal { .. } | Act::Context | Act::Read { .. } => {
                grant.may_answer()
            }
            Act::Message { .. }
            | Act::TakeBack { .. }
            | Act::Stop { .. }
            | Act::Launchers
            | Act::Start { .. }
            | Act::Resume { .. } => grant.may_steer(),
            Act::TurnOff { .. } => true,
        };
        if !allowed {
            return Err(OrderError::NotAllowed);
        }
        let Order { host, run, act, .. } = self.order.clone();
        let is_harmless = matches!(act, Act::TurnOff { .. });
        if !is_harmless && !roster.reaches(&self.device, roster.holder(&host, invite), now) {
            return Err(OrderError::OutOfScope);
        }
        Ok(Verified {
            device: self.device.clone(),
            warrant: Warrant::Order(self.signed.clone()),
            run,
            act,
        })
    }

    pub fn reply(
        &self,
        verdict: &Verdict,
        host: &Keyring,
        roster: &Roster,
    ) -> Option<Signed<Reply>> {
        let device = &roster.member(&self.device).ok()?.keys;
        let result = Wrapped::new(verdict, &device.seal, roster.fleet());
        Some(Signed::new(
            &Reply {
                order: self.signed.digest(),
                result,
            },
            host,
            roster.fleet(),
        ))
    }
}

impl Order {
    /// Signs and wraps it, as a device does. `host` holds the keys of the host that it names.
    pub fn send(
        &self,
        device: &Keyring,
        host: &crate::keys::Keys,
        roster: &Roster,
    ) -> Wrapped<Parcel> {
        let parcel = Parcel {
            order: Signed::new(self, device, roster.fleet()),
        };
        Wrapped::new(&parcel, &host.seal, roster.fleet())
    }
}
