//! Sending runs' cards. All of them go again after connecting, a slice at a time, so that a host with thousands of runs
//! still answers its hooks meanwhile.

use super::link::Link;
use super::refusals::Refusals;
use crate::agents;
use crate::sys::config::Config;
use beckon_protocol::Millis;
use beckon_protocol::card::{Card, Switch};
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use beckon_protocol::wire::ToRelay;
use beckon_tracker::{Run, Runs, STEERING_IS_OFF};

/// A few milliseconds of sealing and signing.
const SLICE: usize = 32;

#[derive(Default)]
pub struct Cards {
    /// The next to go is last.
    to_resend: Vec<RunId>,
    /// The relay has yet to be told, on this connection, that it has them all.
    owes_synced: bool,
    refusals: Refusals,
}

impl Cards {
    pub fn is_resending(&self) -> bool {
        !self.to_resend.is_empty() || self.owes_synced
    }

    pub fn warning(&self) -> Option<String> {
        self.refusals.warning()
    }

    pub fn connected(&mut self, runs: &Runs) {
        self.owes_synced = true;
        self.resend_all(runs);
    }

    /// Blocked runs go first.
    pub fn resend_all(&mut self, runs: &Runs) {
        let mut runs: Vec<_> = runs.iter().collect();
        runs.sort_by_key(|run| run.state() == State::Blocked);
        self.to_resend = runs.into_iter().map(|run| run.id().clone()).collect();
    }

    /// A run that `must_wait` is left out, since it is about to be published as changed.
    pub fn send_slice(
        &mut self,
        runs: &Runs,
        must_wait: impl Fn(&RunId) -> bool,
        config: &Config,
        link: &mut Link,
    ) {
        let slice = self
            .to_resend
            .split_off(self.to_resend.len().saturating_sub(SLICE));
        for id in slice.iter().rev().filter(|id| !must_wait(id)) {
            publish(id, runs, config, link);
        }
        if self.to_resend.is_empty()
            && std::mem::take(&mut self.owes_synced)
            && let Some(publisher) = link.publisher()
        {
            publisher.send(ToRelay::Synced {
                runs: runs.iter().map(|run| run.id().clone()).collect(),
            });
        }
    }

    pub fn refused(&mut self, run: RunId, reason: String, now: Millis) {
        self.refusals.refused(run, reason, now);
    }

    pub fn retry_refused(&mut self, link: &mut Link, now: Millis) {
        for run in self.refusals.take_due(now) {
            if let Some(publisher) = link.publisher() {
                publisher.forget(&run);
            }
            self.to_resend.push(run);
        }
    }
}

/// Nothing is sent where nothing has changed.
pub fn publish(id: &RunId, runs: &Runs, config: &Config, link: &mut Link) {
    let is_watched = link.is_watched();
    let Some(publisher) = link.publisher() else {
        return;
    };
    let Some(run) = runs.get(id) else {
        return publisher.forget(id);
    };
    publisher.publish(
        run,
        card(run, config),
        run.last_lines().filter(|_| config.reading),
    );
    if is_watched {
        publisher.publish_live(run);
    }
}

/// What the tracker knows, with what the host has turned on.
pub fn card(run: &Run, config: &Config) -> Card {
    let origin = run.origin();
    let known = agents::find(run.typed_agent().unwrap_or(&origin.agent));
    let agent = known.map_or(origin.agent.as_str(), |agent| agent.title);
    let folder = run.project().real_folder.as_ref().unwrap_or(&origin.cwd);
    let approves = &config.auto_approve;
    let mut switches = Vec::new();
    if approves.covers_real_folder(folder) || approves.names_run(run.id().as_str(), run.started()) {
        switches.push(Switch::AutoApprove);
    }
    if config.jev && run.is_bare() {
        switches.push(Switch::Jev);
    }
    let mut card = run.card(agent);
    if let Some(steering) = card.steering.as_mut().filter(|_| !config.steer) {
        steering.caveat = Some(STEERING_IS_OFF.to_owned());
        steering.can_retry = false;
    }
    Card {
        switches,
        has_conversation: card.has_conversation && config.reading,
        steerable: config.steer && run.takes_messages(),
        stoppable: Some(config.steer && run.can_be_stopped()),
        ..card
    }
}
