//! The audit record, with every signature checked here. `web/src/client/audit.ts` holds the same rules.

pub mod export;
pub mod words;

use super::directory::Directory;
use anyhow::{Context, Result};
use beckon_protocol::api::StoredRecord;
use beckon_protocol::ids::{Digest, MemberId, RequestId, RunId};
use beckon_protocol::order::Act;
use beckon_protocol::request::{Ask, Choice, Outcome};
use beckon_protocol::roster::Action;
use beckon_protocol::update::{Audit, Record};

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Host,
    /// The device's own signature bears out the host's.
    Both,
    /// The host names a device, and that device's signature does not bear it out.
    Disputed,
}

pub struct Checked {
    pub signed: StoredRecord,
    pub record: Record,
    pub audit: Audit,
    pub proof: Proof,
    pub host_name: String,
    pub host_person: Option<String>,
    /// The later records that `audit` takes account of, oldest first.
    pub sequels: Vec<StoredRecord>,
}

impl Checked {
    pub fn of(signed: StoredRecord, directory: &mut Directory) -> Result<Self> {
        let host = directory.host(&signed.host, signed.pass.as_ref())?;
        let record = signed
            .record
            .verify(&host.keys, directory.roster().fleet())?;
        let audit = directory
            .open(&record.audit, &signed.host)
            .context("this terminal cannot read it")?;
        let proof = match (&audit.outcome, &audit.answer) {
            // A host keeps no signed answer whose typed text held a secret. An Allow has no such text.
            (
                Outcome::Answered {
                    choice: Choice::Deny { .. } | Choice::Reply { .. },
                    ..
                },
                None,
            ) => Proof::Host,
            (Outcome::Answered { .. }, _) => {
                bears_out(is_signed_for(&signed.host, &record, &audit, directory))
            }
            (Outcome::Standing { device, approval }, _) => bears_out(is_approved(
                device,
                approval,
                &signed.host,
                &audit,
                directory,
            )),
            _ => Proof::Host,
        };
        let host_person = directory.person(host.invite.as_ref().unwrap_or(&signed.host), record.at);
        Ok(Self {
            signed,
            record,
            audit,
            proof,
            host_name: host.name,
            host_person,
            sequels: Vec::new(),
        })
    }

    /// The same for a record and its sequels. Only a record's own host can follow it, and only within its run.
    pub fn subject(&self) -> (MemberId, RunId, RequestId) {
        let request = self.record.follows.as_ref().unwrap_or(&self.record.request);
        (
            self.signed.host.clone(),
            self.record.run.clone(),
            request.clone(),
        )
    }

    /// A sequel says what the agent did, and may correct what the host took a keyboard's answer to be. It never
    /// replaces or invents a device's answer.
    pub fn follow_with(&mut self, mut sequels: Vec<Self>) {
        sequels.sort_by_key(|sequel| sequel.record.at);
        let is_answer = |outcome: &Outcome| matches!(outcome, Outcome::Answered { .. });
        for Self { audit, signed, .. } in sequels {
            self.audit.sequel = audit.sequel.or(self.audit.sequel.take());
            if !is_answer(&self.audit.outcome) && !is_answer(&audit.outcome) {
                self.audit.outcome = audit.outcome;
            }
            self.sequels.push(signed);
        }
    }
}

fn bears_out(finding: Option<bool>) -> Proof {
    if finding == Some(true) {
        Proof::Both
    } else {
        Proof::Disputed
    }
}

fn is_signed_for(
    host: &MemberId,
    record: &Record,
    audit: &Audit,
    directory: &Directory,
) -> Option<bool> {
    let Outcome::Answered {
        device,
        choice: told,
    } = &audit.outcome
    else {
        return None;
    };
    let order = audit
        .answer
        .as_ref()?
        .verify(directory.device_keys(device)?, directory.roster().fleet())
        .ok()?;
    let fits = match order.act {
        // A stop refuses whatever its run was asking.
        Act::Stop { .. } => order.run == record.run && matches!(told, Choice::Deny { .. }),
        Act::Answer {
            request,
            digest,
            choice,
        } => {
            // A masked input was answered by its exact text, which is not kept.
            let saw_it = audit.masked || digest == Digest::of(audit.ask.as_bytes());
            request == record.request && saw_it && is_same_choice(&choice, told)
        }
        _ => false,
    };
    Some(fits && order.host == *host)
}

/// The host records only the parts of a denial that the agent heard.
fn is_same_choice(signed: &Choice, told: &Choice) -> bool {
    match (signed, told) {
        (
            Choice::Deny { reason, end_turn },
            Choice::Deny {
                reason: heard,
                end_turn: ended,
            },
        ) => (heard.is_empty() || heard == reason) && (*end_turn || !ended),
        _ => signed == told,
    }
}

/// Whether that device signed a standing approval of this very command, on this host.
fn is_approved(
    device: &MemberId,
    approval: &Digest,
    host: &MemberId,
    audit: &Audit,
    directory: &mut Directory,
) -> Option<bool> {
    let entry = directory.roster().entry_by(approval)?;
    let is_its = entry.header().ok()?.kid == *device;
    let Action::Approve { terms, permits, .. } = entry.unverified().ok()?.action else {
        return None;
    };
    let terms = directory.open(&terms, device)?;
    let ask: Ask = serde_json::from_str(&audit.ask).ok()?;
    let is_same =
        audit.site.as_ref() == Some(&terms.site) && ask.plain_command() == Some(&terms.command);
    Some(is_its && is_same && permits.contains_key(host) && !audit.masked)
}
