//! The host as `status`, `watch`, `preflight` and the app's warnings show it.

use super::Hub;
use crate::daemon::cards::card;
use crate::daemon::health;
use crate::ipc;
use crate::ipc::overview::{Ask, Overview, Row};
use crate::ipc::status::{self, RunStatus, Status};
use crate::sys::clock;
use crate::sys::runfiles::Done;
use beckon_protocol::Millis;
use beckon_protocol::update::State;
use beckon_tracker::{PeerId, Run};

impl Hub {
    pub(super) fn status(&self) -> Status {
        let of = |run: &Run| RunStatus {
            id: run.public_id().to_owned(),
            run: run.id().clone(),
            state: run.state(),
            since: run.since(),
            parent: self.tracker.runs().parent_id(run),
            pid: run
                .origin()
                .process
                .filter(|process| !process.is_out_of_sight())
                .map(|process| process.pid),
            card: card(run, self.settings.config()),
            live: run.live(),
        };
        let mut runs: Vec<_> = self.tracker.runs().current().map(of).collect();
        runs.sort_by_key(|run| {
            (
                run.state != State::Blocked,
                run.state == State::Done,
                run.card.started,
            )
        });
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            is_current: ipc::is_program_current(),
            hooks: self.health.hook_times().clone(),
            relay: self.link.status(),
            warnings: self.warnings(),
            runs,
        }
    }

    pub(super) fn overview(&mut self, peer: PeerId, ask: &Ask) -> Overview {
        let runs = self.tracker.runs();
        let row = |run: &Run| Row {
            run_id: run.public_id().to_owned(),
            state: run.state(),
            updated: run.since(),
            note: status::note(
                Some(run.file_note()).filter(|note| !note.is_empty()),
                &run.live(),
            ),
            name: run.name(),
            project: run.project_name(),
            parent: runs.parent_id(run),
            pid: run
                .owner()
                .filter(|_| !run.is_done())
                .map(|process| process.pid),
            exit_code: run.exit().and_then(Done::code),
            folder: run
                .folder()
                .map(|folder| folder.to_string_lossy().into_owned().into()),
        };
        let rows = runs
            .iter()
            .filter(|run| !self.supervisor.is_superseded(run))
            .map(row)
            .collect();
        let mut warnings = self.warnings();
        let strays = self.supervisor.take_strays(peer);
        if ask.survey && strays.is_none() {
            warnings.push(
                "the search for agents that never registered has not finished; a mount may hang"
                    .to_owned(),
            );
        }
        Overview {
            rows,
            strays: strays.unwrap_or_default(),
            warnings,
        }
    }

    /// Tells the log and the relay of whatever has changed.
    pub(super) fn report_health(&mut self, now: Millis) {
        self.health.read_settings_if_due(now);
        let warnings = self.host_warnings(now);
        self.health.log_changes(&warnings);
        if let Some(publisher) = self.link.publisher() {
            publisher.publish_seen(health::for_devices(&warnings));
        }
    }

    fn warnings(&self) -> Vec<String> {
        let now = clock::now();
        let mut warnings = Vec::from_iter(self.link.warning());
        warnings.extend(self.link.expiry_warning(now));
        warnings.extend(self.host_warnings(now));
        warnings
    }

    /// Those that concern this host, and not its link to the relay. What silences it most comes first.
    fn host_warnings(&self, now: Millis) -> Vec<String> {
        let mut warnings = self.sharing.warnings(now);
        if let Err(refusal) = self.home.require_private() {
            warnings.insert(0, format!("no run reports, since hooks {refusal}"));
        }
        warnings.extend(self.cards.warning());
        let obstacles = self.health.obstacles();
        warnings.extend(obstacles.iter().cloned());
        if let Some(device) = self.link.dissenter() {
            let fix = format!(
                "run `agent-bridge remove {device}` if it is at fault, or see docs/security.md"
            );
            warnings.push(format!(
                "a device holds a different roster from this host's, so answers are stopped; {fix}"
            ));
        }
        for run in self.tracker.unreadable().filter(|run| !run.is_done()) {
            warnings.push(format!(
                "the files of the run {} in {} do not answer, so only its hooks tell of it; check that folder's mount",
                run.public_id(),
                run.project_name()
            ));
        }
        warnings.extend(self.settings.trouble());
        warnings.extend(self.guesses.trouble());
        warnings.extend(self.saved.trouble());
        warnings.extend(self.audit.warning());
        // What holds for the whole host is not said again of each folder in which an agent runs.
        let is_news =
            |warning: &String| !obstacles.iter().any(|obstacle| warning.ends_with(obstacle));
        warnings.extend(self.supervisor.warnings(now).into_iter().filter(is_news));
        warnings
    }
}
