//! `fleet verify`, which asks nobody: the roster on this machine says whose keys count.

use super::Format;
use super::present::{self, Rows, Tone};
use crate::commands::asking::{Conclusion, read_diff};
use crate::device::directory::Directory;
use crate::device::history::export;
use crate::device::identity::Identity;
use crate::device::receipt::{Receipt, Signer};
use crate::sys::files::read_text;
use crate::sys::home::Home;
use crate::uplink::membership::Membership;
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::keys::Keyring;
use beckon_protocol::request::Ask;
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Verify {
    /// From `fleet history --json`, the app's Export JSON, or `ask --json`
    file: PathBuf,
    /// Also check that a receipt's answer was given to exactly this diff
    #[arg(long, value_name = "FILE")]
    diff: Option<PathBuf>,
}

impl Verify {
    pub fn run(self, home: &Home, format: Format) -> Result<()> {
        let name = self.file.display();
        let text = read_text(&self.file).with_context(|| format!("cannot read {name}"))?;
        let file: Value =
            serde_json::from_str(&text).with_context(|| format!("{name} is not JSON"))?;
        match (file["records"].as_array(), file.get("receipt")) {
            (Some(_), _) if self.diff.is_some() => {
                bail!("--diff is for a receipt, and {name} is a history")
            }
            (Some(records), _) => history(&file, records, home, format),
            (None, Some(Value::Null)) => {
                bail!("{name} has no receipt, since no device signed an answer")
            }
            (None, Some(_)) => {
                let checked = self.receipt(&file, home, format);
                if let (Err(fault), Format::Json) = (&checked, format) {
                    format.print(
                        || json!({ "verified": false, "faults": [format!("{fault:#}")] }),
                        String::new,
                    )?;
                }
                checked.context("the receipt does not verify")
            }
            (None, None) => {
                bail!("{name} is neither an exported history nor what `ask --json` prints")
            }
        }
    }

    fn receipt(&self, file: &Value, home: &Home, format: Format) -> Result<()> {
        let receipt: Receipt = serde_json::from_value(file["receipt"].clone())?;
        let rosters = Membership::load(home)?
            .map(|host| host.roster)
            .into_iter()
            .chain(Identity::load(home)?.map(|terminal| terminal.roster));
        let roster =
            rosters.max_by_key(|roster| (*roster.fleet() == receipt.fleet, roster.head().len));
        let roster = roster.context(
            "this machine has no roster; check it on one of the fleet's hosts or terminals",
        )?;
        let diff = self.diff.as_deref().map(read_diff).transpose()?;
        let (Ask::Questions { mut questions, .. }, choice) =
            receipt.verify(&roster, diff.as_deref())?
        else {
            bail!("it is no answer to a question");
        };
        let question = questions.pop().context("it has no question")?.text;
        let signed = Conclusion::of_device(choice, Signer::of(&receipt.order), None);
        let truth = json!(signed);
        for field in ["outcome", "answer", "reason", "by"] {
            ensure!(
                file[field] == truth[field],
                "its `{field}` is not what was signed, which is {}",
                truth[field]
            );
        }
        let mut rows = Rows::default();
        rows.say(
            Tone::Plain,
            &format!(
                "Device {} signed this answer.",
                truth["by"]["device"].as_str().unwrap_or_default()
            ),
        );
        rows.quote(Tone::Plain, &question);
        rows.say(
            Tone::Plain,
            &signed
                .into_answer()
                .unwrap_or_else(|refusal| refusal.to_string()),
        );
        format.print(
            || json!({ "verified": true, "question": question, "outcome": truth["outcome"], "answer": truth["answer"], "by": truth["by"] }),
            || rows.to_text(),
        )
    }
}

fn history(file: &Value, records: &[Value], home: &Home, format: Format) -> Result<()> {
    ensure!(
        file["version"].as_u64() <= Some(export::FORMAT.into()),
        "that export is of a newer format; upgrade agent-bridge here"
    );
    let identity = Identity::require(home)?;
    let keyring = Keyring::new(&identity.unlock()?);
    let mut roster = identity.roster;
    if let Some(entries) = file.get("roster") {
        let entries: Vec<Signed<Entry>> = serde_json::from_value(entries.clone())?;
        let len = entries.len();
        roster
            .extend(0, entries)
            .context("that export's roster is not this fleet's")?;
        // People may have been renamed since. A terminal that paired later needs the later entries for its keys.
        let then =
            beckon_protocol::roster::Roster::from_entries(roster.entries()[..len.max(1)].to_vec())?;
        if then.member(keyring.id()).is_ok() {
            roster = then;
        }
    }
    let mut directory = Directory::new(roster, &keyring)?;
    let mut subjects = HashSet::new();
    let mut faults = Vec::new();
    for (record, number) in records.iter().zip(1..) {
        match export::verify(record, &mut directory)
            .map(|checked| subjects.insert(checked.subject()))
        {
            Ok(true) => {}
            Ok(false) => faults.push(format!("Record {number}: it stands twice")),
            Err(fault) => faults.push(format!("Record {number}: {fault:#}")),
        }
    }
    let summary = format!(
        "{} of {} records are as their hosts and devices signed them.",
        subjects.len(),
        records.len()
    );
    format.print(
        || json!({ "verified": faults.is_empty(), "records": records.len(), "faults": faults }),
        || {
            faults
                .iter()
                .chain([&summary])
                .map(|line| present::one_line(line))
                .collect::<Vec<_>>()
                .join("\n")
        },
    )?;
    ensure!(faults.is_empty(), "that export does not verify");
    Ok(())
}
