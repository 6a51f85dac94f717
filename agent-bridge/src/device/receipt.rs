//! What `ask --json` gives as proof of an answer: the text that was shown, and the device's signature over its digest.

use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::ids::{Digest, FleetId, MemberId, RequestId};
use beckon_protocol::order::{Act, Order};
use beckon_protocol::request::{Ask, Choice};
use beckon_protocol::roster::Roster;
use beckon_protocol::signed::Signed;
use beckon_redact::mask_ask;
use beckon_tracker::event::Asked;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub fleet: FleetId,
    pub request: RequestId,
    pub ask: String,
    /// The diff held a secret, so `ask` has null in its place, and the check needs the diff itself.
    #[serde(default)]
    pub diff_left_out: bool,
    pub order: Signed<Order>,
}

#[derive(Serialize)]
pub struct Signer {
    pub device: MemberId,
    /// The device's own word.
    pub name: Option<String>,
}

impl Signer {
    pub fn of(order: &Signed<Order>) -> Option<Self> {
        Some(Self {
            device: order.header().ok()?.kid,
            name: order.unverified().ok()?.by,
        })
    }
}

impl Receipt {
    /// Of an order that the daemon has verified. A stop ends a question too, but is no answer to it.
    pub fn new(asked: &Asked, order: Signed<Order>) -> Option<Self> {
        let Act::Answer { digest, .. } = order.unverified().ok()?.act else {
            return None;
        };
        let mut ask = serde_json::to_value(&asked.ask).ok()?;
        let mut exact = ask.clone();
        mask_ask(&mut ask);
        let mut diff_left_out = false;
        if Digest::of(ask.to_string().as_bytes()) != digest {
            exact["salt"] = asked.salt.as_ref()?.as_str().into();
            diff_left_out = exact.get_mut("diff").map(Value::take).is_some();
            ask = exact;
        }
        Some(Self {
            fleet: order.header().ok()?.fleet?,
            request: asked.id.clone(),
            ask: ask.to_string(),
            diff_left_out,
            order,
        })
    }

    /// Gives what was asked, and what was chosen. With a `diff`, the answer must have been given to that.
    pub fn verify(&self, roster: &Roster, diff: Option<&str>) -> Result<(Ask, Choice)> {
        ensure!(self.fleet == *roster.fleet(), "it is another fleet's");
        let device = self.order.header()?.kid;
        let keys = roster.keys(&device).context("its signer is not in this machine's roster; if that device is new, connect to the relay once")?;
        let order = self.order.verify(keys, roster.fleet())?;
        ensure!(
            roster.may_answer(&device),
            "its signer may not answer, or no longer may"
        );
        let Act::Answer {
            request,
            digest,
            choice,
        } = order.act
        else {
            bail!("what was signed is no answer");
        };
        ensure!(request == self.request, "it was signed for another request");
        let mut text = self.ask.clone();
        if self.diff_left_out {
            let mut fields: Map<String, Value> = serde_json::from_str(&text)?;
            fields.insert(
                "diff".into(),
                diff.context("it leaves out its diff, which held a secret; add --diff FILE")?
                    .into(),
            );
            text = Value::Object(fields).to_string();
        }
        let ask: Ask = serde_json::from_str(&text)?;
        let is_signed = Digest::of(text.as_bytes()) == digest;
        let has_diff = matches!(&ask, Ask::Questions { diff: own, .. } if diff.is_none() || own.as_deref() == diff);
        ensure!(
            has_diff && (is_signed || !self.diff_left_out),
            "the answer was not given to the diff in that file"
        );
        ensure!(is_signed, "its `ask` is not the text that was answered");
        Ok((ask, choice))
    }
}
