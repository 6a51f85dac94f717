//! The history as JSON, with the fields of the app's export and two more, and checking such a file with no network.

use super::{Checked, Proof, words};
use crate::device::directory::Directory;
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::api::StoredRecord;
use beckon_protocol::request::{Ask, Choice, Outcome};
use serde_json::{Value, json};

pub const FORMAT: u32 = 1;

pub fn row(checked: &Checked, directory: &Directory) -> Value {
    let Checked { record, audit, .. } = checked;
    let ask = serde_json::from_str::<Ask>(&audit.ask).ok();
    let kind = ask.as_ref().map(Ask::kind);
    let sequel = audit.sequel.as_ref();
    let device = words::device_in(&audit.outcome);
    let time = i64::try_from(record.at)
        .ok()
        .and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    let mut row = json!({
        "time": time.map(|time| format!("{time:.3}")).unwrap_or_default(),
        "waited_seconds": record.at.saturating_sub(audit.since).saturating_add(500) / 1000,
        "outcome": words::outcome(&audit.outcome, kind, sequel, |id| directory.who(id, record.at)),
        "allowed": words::consents(&audit.outcome),
        "reason": "", "answer": "", "rule": "", "mode": "", "approval_id": "",
        "device": device.map(|id| directory.name(id)).unwrap_or_default(),
        "device_id": device.map_or("", |id| id.as_str()),
        "person": device.and_then(|id| directory.person(id, record.at)).unwrap_or_default(),
        "host": checked.host_name,
        "host_id": checked.signed.host,
        "host_person": checked.host_person.clone().unwrap_or_default(),
        "project": audit.project,
        "run": audit.name,
        "run_id": record.run,
        "request_id": record.request,
        "title": audit.title,
        "ask": audit.ask,
        "masked": audit.masked,
        "signatures": match checked.proof {
            Proof::Both => "Signed by the host and the device",
            Proof::Host => "Signed by the host",
            Proof::Disputed => "The device's signature does not bear this out",
        },
        "agent_then": words::sequel(&audit.outcome, kind, sequel),
        "went_ahead": sequel.map(|sequel| sequel.went_ahead),
        "agent_mode": sequel.and_then(|sequel| sequel.mode.clone()).unwrap_or_default(),
        "signed": checked.signed,
        "signed_sequels": checked.sequels,
    });
    if let Some((field, text)) = particular(&audit.outcome, ask.as_ref()) {
        row[field] = text.into();
    }
    row
}

/// What an answer said beyond yes or no, and the field for that.
fn particular(outcome: &Outcome, ask: Option<&Ask>) -> Option<(&'static str, String)> {
    let choice = match outcome {
        Outcome::Standing { approval, .. } => return Some(("approval_id", approval.to_string())),
        Outcome::Answered { choice, .. } => choice,
        _ => return None,
    };
    match (choice, ask) {
        (Choice::Deny { reason, .. }, _) => Some(("reason", reason.clone())),
        (Choice::Reply { answers }, _) => {
            let each: Vec<_> = answers.iter().map(|given| given.join(", ")).collect();
            Some(("answer", each.join("; ")))
        }
        (Choice::Allow { rule: Some(index) }, Some(Ask::Permission { rules, .. })) => {
            let rule = rules.get(*index as usize)?;
            Some(("rule", format!("{} ({})", rule.text, rule.saved_in)))
        }
        (Choice::Approve { mode: Some(id) }, Some(Ask::Plan { modes, .. })) => {
            let mode = modes.iter().find(|mode| mode.id == *id);
            Some(("mode", mode.map_or(id, |mode| &mode.label).clone()))
        }
        _ => None,
    }
}

/// Checks the signatures in one exported record, and that each of its fields says what was signed.
pub fn verify(claimed: &Value, directory: &mut Directory) -> Result<Checked> {
    let signed: StoredRecord =
        serde_json::from_value(claimed["signed"].clone()).context("it has no signed record")?;
    let mut checked = Checked::of(signed, directory)?;
    ensure!(
        checked.record.follows.is_none(),
        "it only follows another record"
    );
    let mut sequels = Vec::new();
    for signed in claimed["signed_sequels"].as_array().into_iter().flatten() {
        let sequel = Checked::of(serde_json::from_value(signed.clone())?, directory)?;
        ensure!(
            sequel.subject() == checked.subject(),
            "one of its sequels is another record's"
        );
        sequels.push(sequel);
    }
    checked.follow_with(sequels);
    ensure!(
        checked.proof != Proof::Disputed,
        "the device's signature does not bear out what the host recorded"
    );
    if let Some(field) = ["time", "outcome", "title", "ask"]
        .iter()
        .find(|field| claimed.get(field).is_none())
    {
        bail!("its `{field}` is missing");
    }
    let truth = row(&checked, directory);
    for (field, value) in claimed.as_object().into_iter().flatten() {
        match truth.get(field) {
            _ if field == "signed" || field == "signed_sequels" => {}
            Some(signed) if signed == value => {}
            Some(signed) => bail!("its `{field}` is not what was signed, which is {signed}"),
            None => bail!("nobody signed its `{field}`"),
        }
    }
    Ok(checked)
}
