//! The host's configuration, as it is in force while its file is edited.

use crate::sys::config::{self, Config, InForce};
use crate::sys::home::Home;
use crate::sys::runfiles::Stamp;

#[derive(Default)]
pub struct Settings {
    config: Config,
    /// What is wrong with the file.
    trouble: Option<String>,
    stamp: Option<Stamp>,
}

impl Settings {
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }

    pub fn is_stale(&self, home: &Home) -> bool {
        self.stamp != stamp(home)
    }

    pub fn load(&mut self, home: &Home) {
        self.stamp = stamp(home);
        let InForce { config, warning } = self.config.followed_by(home);
        self.config = config;
        self.trouble = warning;
    }
}

/// The time alone would not do: in a Nix store, every file has the same.
fn stamp(home: &Home) -> Option<Stamp> {
    let path = home.setting(config::FILE);
    path.metadata()
        .or_else(|_| path.symlink_metadata())
        .ok()
        .map(Stamp::from)
}
