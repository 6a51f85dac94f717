//! `agent-bridge status`: this host's runs, and whether a block would reach anyone.

use crate::agents::install;
use crate::ipc::status::{RelayStatus, Status, fetch_settled};
use crate::sys::home::Home;
use crate::sys::output::{say, tame_json};
use beckon_redact::text::{printable, shorten};

pub fn command(home: &Home, json: bool) -> anyhow::Result<()> {
    let mut status = fetch_settled(home)?;
    // The daemon knows neither this shell's variables nor its project.
    for warning in install::warnings_here() {
        if !status.warnings.contains(&warning) {
            status.warnings.push(warning);
        }
    }
    let text = if json {
        tame_json(&serde_json::to_string_pretty(&status)?)
    } else {
        table(&status)
    };
    say(&text)
}

fn table(status: &Status) -> String {
    let mut lines = vec![match &status.relay {
        None => "In no fleet, so nothing is paged. To join one: agent-bridge join LINK".to_owned(),
        Some(RelayStatus {
            url,
            transport: Some(transport),
            ..
        }) => format!("Connected to {url} by {transport}."),
        Some(RelayStatus { url, .. }) => format!("Not connected to {url}."),
    }];
    lines.extend(
        status
            .warnings
            .iter()
            .map(|warning| format!("Warning: {warning}")),
    );
    lines.push(String::new());
    let row = |id: &str, state: &str, project: &str, name: &str, note: &str| {
        let project = shorten(project, 20);
        let name = shorten(name, 32);
        format!("{id:16}  {state:7}  {project:20}  {name:32}  {note}")
            .trim_end()
            .to_owned()
    };
    lines.push(if status.runs.is_empty() {
        "No runs.".into()
    } else {
        row("RUN", "STATE", "PROJECT", "NAME", "NOTE")
    });
    for run in &status.runs {
        lines.push(row(
            run.id.as_str(),
            run.state.as_str(),
            &run.card.project,
            &run.card.name,
            &run.note(),
        ));
    }
    lines
        .iter()
        .map(|line| printable(line))
        .collect::<Vec<_>>()
        .join("\n")
}
