//! `agent-bridge preflight`: the spawns that want a look before more are started.

use crate::ipc::overview::{Ask, Connection};
use crate::supervise::ledger::{self, Entry, Spawn};
use crate::sys::home::Home;
use crate::sys::log;
use crate::sys::output::{say, tame_json};
use crate::sys::process::ProcessExt;
use anyhow::Context;
use beckon_protocol::update::State;
use beckon_redact::text::printable;
use serde::Serialize;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Stop reporting the runs that are gone now
    #[arg(long)]
    clear: bool,
}

#[derive(Serialize)]
struct Finding {
    /// `gone`, `stalled` or `unregistered`.
    kind: &'static str,
    id: Option<String>,
    parent: Option<String>,
    pid: Option<u32>,
    name: String,
    evidence: String,
}

#[derive(Serialize)]
struct Findings {
    findings: Vec<Finding>,
    warnings: Vec<String>,
}

pub fn command(home: &Home, Arguments { json, clear }: Arguments) -> anyhow::Result<ExitCode> {
    let overview = Connection::default().ask(
        home,
        &Ask {
            survey: true,
            ..Ask::here()
        },
    )?;
    let (entries, warnings) = ledger::read(home);
    let mut gone = ledger::gone(&entries, |spawn| {
        spawn.process.is_none_or(|process| process.is_alive())
    });
    for spawn in gone.extract_if(.., |_| clear) {
        ledger::record(
            home,
            Entry::Cleared {
                run: spawn.run.clone(),
            },
        )
        .with_context(|| format!("cannot write {}", home.file(ledger::FILE).display()))?;
    }
    let gone = gone.into_iter().cloned().map(
        |Spawn {
             id,
             parent,
             name,
             process,
             ..
         }| Finding {
            kind: "gone",
            id: Some(id),
            parent,
            pid: process.map(|process| process.pid),
            name,
            evidence: "nobody saw it exit".into(),
        },
    );
    let stalled = overview
        .rows
        .into_iter()
        .filter(|row| row.state == State::Stalled)
        .map(|row| Finding {
            kind: "stalled",
            id: Some(row.run_id),
            parent: row.parent,
            pid: row.pid,
            name: row.name,
            evidence: row.note,
        });
    let unregistered = overview.strays.into_iter().map(|stray| Finding {
        kind: "unregistered",
        id: None,
        parent: None,
        pid: Some(stray.pid),
        name: stray.command,
        evidence: format!("running in {}", stray.cwd),
    });
    let findings = gone.chain(stalled).chain(unregistered).collect();
    let report = Findings {
        findings,
        warnings: [overview.warnings, warnings].concat(),
    };
    if !json {
        for warning in report.warnings.iter() {
            log::warn(warning);
        }
    }
    let text = if json {
        tame_json(&serde_json::to_string_pretty(&report)?)
    } else {
        words(&report.findings)
    };
    say(&text)?;
    Ok(if report.findings.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn words(findings: &[Finding]) -> String {
    let kinds = [
        (
            "gone",
            "registered but gone",
            "Once you have dealt with what is gone: agent-bridge preflight --clear",
        ),
        (
            "stalled",
            "registered but stalled",
            "To follow what is stalled: agent-bridge watch",
        ),
        (
            "unregistered",
            "alive but never registered",
            "To register agents: agent-bridge install, or agent-bridge run",
        ),
    ];
    let mut lines = Vec::new();
    let mut fixes = Vec::new();
    for (kind, title, fix) in kinds {
        for Finding {
            id,
            parent,
            pid,
            name,
            evidence,
            ..
        } in findings.iter().filter(|found| found.kind == kind)
        {
            let who = [
                id.clone(),
                pid.map(|pid| format!("pid {pid}")),
                parent.as_ref().map(|id| format!("parent {id}")),
            ];
            let who = who.into_iter().flatten().collect::<Vec<_>>().join(", ");
            lines.push(printable(&format!("{title}: {who} ({name}): {evidence}")));
        }
        fixes.extend(
            findings
                .iter()
                .any(|found| found.kind == kind)
                .then_some(fix),
        );
    }
    if lines.is_empty() {
        "No findings.".into()
    } else {
        format!("{}\n\n{}", lines.join("\n"), fixes.join("\n"))
    }
}
