//! `fleet runs`, `requests` and `hosts`.

use super::present::{self, Rows, SHORT_ID, Tone};
use super::{Format, json};
use crate::device::Device;
use anyhow::Result;
use beckon_protocol::update::State;
use beckon_redact::text::shorten;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

#[derive(Default, clap::Args)]
pub struct Runs {
    /// Only those in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = state_parser())]
    state: Vec<State>,
    /// Also those that a device has cleared from the list
    #[arg(long)]
    all: bool,
}

pub fn state_parser() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::as_str)).map(|name| {
        let state = State::ALL
            .into_iter()
            .find(|state| state.as_str().eq_ignore_ascii_case(&name));
        state.expect("the parser takes only their names")
    })
}

impl Runs {
    pub fn run(self, device: &Device, format: Format) -> Result<()> {
        let view = device.view();
        let mut runs = view.runs();
        runs.retain(|run| self.all || !view.is_cleared(run));
        runs.retain(|run| self.state.is_empty() || self.state.contains(&run.envelope.state));
        let rows = runs.iter().map(|run| {
            [
                format!("{:.SHORT_ID$}", run.key.run),
                run.envelope.state.as_str().to_owned(),
                present::age(run.envelope.since),
                shorten(&view.host_of(run).identity.name, 20),
                shorten(&run.card.project, 20),
                shorten(view.name_of(run), 32),
                present::run_note(run, view),
            ]
        });
        format.print(
            || json!({ "runs": runs.iter().map(|run| json::run(run, view)).collect::<Vec<_>>() }),
            || {
                present::table(
                    ["RUN", "STATE", "FOR", "HOST", "PROJECT", "NAME", "NOTE"],
                    rows,
                )
            },
        )
    }
}

pub fn requests(device: &Device, format: Format) -> Result<()> {
    let view = device.view();
    let open: Vec<_> = view
        .runs()
        .into_iter()
        .flat_map(|run| run.card.requests.iter().map(move |request| (run, request)))
        .collect();
    let text = || {
        let mut rows = Rows::default();
        for (run, request) in &open {
            rows.gap();
            rows.say(
                Tone::Heading,
                &format!(
                    "{:.SHORT_ID$}  {} · {}",
                    request.id,
                    present::place(run, view),
                    present::age(request.since)
                ),
            );
            rows.append(present::request(request, &request.ask));
        }
        if open.is_empty() {
            rows.say(Tone::Plain, "No request is open.");
        }
        for host in view
            .hosts()
            .values()
            .filter(|host| !host.view.online && host.identity.invite.is_none())
        {
            rows.say(
                Tone::Warning,
                &format!(
                    "{} is out of contact, so this may not be all.",
                    host.identity.name
                ),
            );
        }
        rows.to_text()
    };
    let each = open
        .iter()
        .map(|(run, request)| json::request(run, request, &request.ask, view));
    format.print(|| json!({ "requests": each.collect::<Vec<_>>() }), text)
}

pub fn hosts(device: &Device, format: Format) -> Result<()> {
    let view = device.view();
    let hosts = || {
        view.hosts()
            .values()
            .filter(|host| host.view.left != Some(true))
    };
    let rows = hosts().map(|host| {
        [
            format!("{:.SHORT_ID$}", host.view.id),
            if host.view.online { "online" } else { "away" }.to_owned(),
            present::age(host.view.since),
            host.identity.name.clone(),
            host.warnings.join("; "),
        ]
    });
    format.print(
        || json!({ "hosts": hosts().map(|host| json::host(host, view)).collect::<Vec<_>>() }),
        || present::table(["HOST", "STATE", "FOR", "NAME", "WARNINGS"], rows),
    )
}
