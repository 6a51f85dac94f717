//! Runs as `status` and devices see them: what the tracker knows, with what the host has turned on.

use super::hub::Hub;
use crate::ipc::status::{RunStatus, Status};
use crate::sys::clock;
use crate::sys::config::Config;
use crate::tracker::Run;
use crate::{agents, ipc};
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
            pid: run.origin.process.filter(|process| !process.is_out_of_sight()).map(|process| process.pid),
            card: card(run, &self.config),
            live: run.live(),
        };
        let mut runs: Vec<_> = self.tracker.current().map(of).collect();
        runs.sort_by_key(|run| (run.state != State::Blocked, run.state == State::Done, run.card.started));
        let now = clock::now();
        let mut warnings = Vec::from_iter(self.link.warning());
        warnings.extend(self.link.expiry_warning(now));
        warnings.extend(self.host_warnings(now));
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            is_current: ipc::is_program_current(),
            hooks: self.health.hook_times().clone(),
            relay: self.link.status(),
            warnings,
            runs,
        }
    }
}

pub fn card(run: &Run, config: &Config) -> Card {
    let agent = agents::find(&run.origin.agent).map_or(run.origin.agent.as_str(), |agent| agent.title);
    let approves = &config.auto_approve;
    let approves = approves.covers_project(&run.origin.cwd) || approves.names_run(run.id.as_str(), run.started);
    let jev = (config.jev && run.is_bare()).then_some(Switch::Jev);
    let switches = approves.then_some(Switch::AutoApprove).into_iter().chain(jev).collect();
    let steerable = config.steer && run.takes_messages();
    Card { switches, steerable, stoppable: Some(config.steer && run.can_be_stopped()), ..run.card(agent) }
}
