//! What is wrong with this host, for `status` and the app; and when each agent's hook last ran.

use super::kept::Kept;
use crate::agents::install;
use crate::sys::home::Home;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::update::{MAX_WARNING_CHARS, MAX_WARNINGS};
use beckon_redact::text;
use std::collections::BTreeMap;

const HOOK_TIMES: &str = "hooks";
/// The agents' settings are some twenty small files, and seldom change.
const READ_SETTINGS_EVERY: Millis = 30 * SECOND;

pub struct Health {
    folder: Kept,
    /// By the agent's name.
    hook_times: BTreeMap<String, Millis>,
    has_unsaved_times: bool,
    /// Why installed hooks cannot run, and when that was last looked into.
    obstacles: Vec<String>,
    settings_read: Millis,
    /// The warnings as they were last logged.
    logged: Vec<String>,
}

impl Health {
    pub fn open(home: &Home) -> Self {
        let folder = Kept(home.path().to_owned());
        let hook_times = folder.read(HOOK_TIMES).unwrap_or_default();
        Self {
            folder,
            hook_times,
            has_unsaved_times: false,
            obstacles: Vec::new(),
            settings_read: 0,
            logged: Vec::new(),
        }
    }

    pub fn hook_ran(&mut self, agent: &str, at: Millis) {
        self.hook_times.insert(agent.to_owned(), at);
        self.has_unsaved_times = true;
    }

    pub fn hook_times(&self) -> &BTreeMap<String, Millis> {
        &self.hook_times
    }

    pub fn save(&mut self) {
        if std::mem::take(&mut self.has_unsaved_times) {
            self.folder.save(HOOK_TIMES, &self.hook_times);
        }
    }

    pub fn read_settings(&mut self, now: Millis) {
        self.obstacles = install::warnings();
        self.settings_read = now;
    }

    pub fn read_settings_if_due(&mut self, now: Millis) {
        // A warning goes as soon as its cause has.
        if !self.obstacles.is_empty() || now.abs_diff(self.settings_read) >= READ_SETTINGS_EVERY {
            self.read_settings(now);
        }
    }

    pub fn obstacles(&self) -> &[String] {
        &self.obstacles
    }

    pub fn log_changes(&mut self, warnings: &[String]) {
        for warning in warnings
            .iter()
            .filter(|warning| !self.logged.contains(warning))
        {
            tracing::warn!("{warning}");
        }
        for warning in self
            .logged
            .iter()
            .filter(|warning| !warnings.contains(warning))
        {
            tracing::info!("no longer so: {warning}");
        }
        self.logged = warnings.to_vec();
    }
}

pub fn for_devices(warnings: &[String]) -> Vec<String> {
    let mut lines: Vec<_> = warnings
        .iter()
        .map(|warning| text::line(warning, MAX_WARNING_CHARS))
        .collect();
    if lines.len() > MAX_WARNINGS {
        lines.truncate(MAX_WARNINGS - 1);
        let more = warnings.len() - lines.len();
        lines.push(format!(
            "there are {more} more warnings; run `agent-bridge status` on this host"
        ));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_get_a_bounded_list_that_hides_secrets_and_owns_to_what_it_leaves_out() {
        let warning = format!(
            "ghp_{} {}",
            "a1B2".repeat(9),
            "long ".repeat(MAX_WARNING_CHARS)
        );
        let lines = for_devices(&vec![warning; MAX_WARNINGS + 2]);
        assert_eq!(lines.len(), MAX_WARNINGS);
        assert!(
            lines[0].starts_with("[redacted] long")
                && lines[0].chars().count() == MAX_WARNING_CHARS
        );
        assert!(lines[MAX_WARNINGS - 1].starts_with("there are 3 more"));
    }
}
