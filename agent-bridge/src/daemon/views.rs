//! Runs as `status` and devices see them: what the tracker knows, with what the host has turned on.

use super::hub::Hub;
use crate::agents;
use crate::config::Config;
use crate::status::{RunStatus, Status};
use crate::tracker::Run;
use beckon_protocol::card::{Card, Switch};
use beckon_protocol::update::State;

impl Hub {
    pub fn status(&self) -> Status {
        let of = |run: &Run| RunStatus {
            id: run.public_id().to_owned(),
            run: run.id.clone(),
            state: run.state,
            since: run.since,
            parent: self.tracker.parent_id(run),
            pid: run.origin.process.map(|process| process.pid),
            card: card(run, &self.config),
            live: run.live(),
        };
        let mut runs: Vec<_> = self.tracker.current().map(of).collect();
        runs.sort_by_key(|run| (run.state != State::Blocked, run.state == State::Done, run.card.started));
        let forked = self.link.dissenter().map(|device| {
            let fix = format!("run `agent-bridge remove {device}` if it is at fault, or see docs/security.md");
            format!("a device holds a different roster from this host's, so answers are stopped; {fix}")
        });
        let warnings = [
            self.link.warning(),
            self.config_trouble.clone(),
            self.guesses.trouble.clone(),
            self.saved.trouble.clone(),
            forked,
            self.unconfirmed.warning(),
        ];
        let warnings = warnings.into_iter().flatten().chain(self.supervisor.warnings()).collect();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            relay: self.link.status(),
            warnings,
            runs,
        }
    }
}

pub fn card(run: &Run, config: &Config) -> Card {
    let agent = agents::find(&run.origin.agent).map_or(run.origin.agent.as_str(), |adapter| adapter.title);
    let approves = &config.auto_approve;
    let approves = approves.covers_project(&run.origin.cwd) || approves.names_run(run.id.as_str(), run.started);
    let jev = (config.jev && run.is_bare()).then_some(Switch::Jev);
    let switches = approves.then_some(Switch::AutoApprove).into_iter().chain(jev).collect();
    Card { switches, steerable: config.steer && run.can_be_steered(), ..run.card(agent) }
}
