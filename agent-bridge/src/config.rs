//! `BECKON_HOME/config.json`: what the host's owner has turned on. JSON, with comments allowed.

use crate::auto_approve::AutoApprove;
use crate::files::write_atomic;
use crate::home::Home;
use anyhow::{Context, anyhow};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::{fs, io};

pub const FILE: &str = "config.json";

/// Unknown keys are passed over, so that one file suits several versions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Config {
    /// Devices with the steer grant may send messages to this host's runs, and stop them.
    pub steer: bool,
    /// A quiet command's last lines may be sent to TypeSafe.
    pub jev: bool,
    pub auto_approve: AutoApprove,
    /// A guard's name with `false` switches it off.
    pub guards: BTreeMap<String, bool>,
    /// Whether nobody watches this host's runs. Unset, that is so in a container.
    pub unsupervised: Option<bool>,
    /// The watchdog's tick, for runs that set none.
    pub tick_seconds: crate::tracker::TickLength,
    /// The webhook for runs that have no `FLEET_PAGE_URL`.
    #[serde(alias = "FLEET_PAGE_URL", alias = "fleet_page_url")]
    pub page_url: Option<String>,
}

impl Config {
    /// The error names the file and the line. A caller that must go on takes the default.
    pub fn load(home: &Home) -> anyhow::Result<Self> {
        let text = read(home)?;
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let parsed: Result<Option<Self>, _> = jsonc_parser::parse_to_serde_value(&text, &Default::default());
        parsed.map(Option::unwrap_or_default).map_err(|error| broken(home, error))
    }

    /// Sets one key, and leaves the rest of the file as it was.
    pub fn set(home: &Home, key: &str, value: impl Into<CstInputValue>) -> anyhow::Result<()> {
        let root = CstRootNode::parse(&read(home)?, &Default::default()).map_err(|error| broken(home, error))?;
        let object = root.object_value_or_create().ok_or_else(|| broken(home, "it does not hold an object"))?;
        match object.get(key) {
            Some(property) => property.set_value(value.into()),
            None => _ = object.append(key, value.into()),
        }
        home.create()?;
        let path = home.file(FILE).canonicalize().unwrap_or_else(|_| home.file(FILE));
        write_atomic(&path, root.to_string().as_bytes(), 0o600)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn read(home: &Home) -> anyhow::Result<String> {
    match fs::read_to_string(home.setting(FILE)) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(broken(home, error)),
    }
}

fn broken(home: &Home, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{} is not used: {cause}; correct it, and save it as UTF-8", home.setting(FILE).display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home_with(text: &str) -> (tempfile::TempDir, Home) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE), text).unwrap();
        let home = Home::at(&folder);
        (folder, home)
    }

    #[test]
    fn a_file_as_people_save_it_is_read_and_keeps_its_comments() {
        let (_folder, home) = home_with("\u{feff}{\r\n  // mine\r\n  \"steer\": true,\r\n  \"later\": 1,\r\n}\r\n");
        assert!(Config::load(&home).unwrap().steer);
        Config::set(&home, "steer", false).unwrap();
        assert!(!Config::load(&home).unwrap().steer);
        assert!(fs::read_to_string(home.file(FILE)).unwrap().contains("// mine\r\n"));
    }

    #[test]
    fn a_broken_file_is_named_with_its_line_and_left_alone() {
        let (_folder, home) = home_with("{\n  \"steer\": tru\n");
        assert!(Config::load(&home).unwrap_err().to_string().contains("line 2"));
        assert!(Config::set(&home, "steer", true).is_err());
        assert_eq!(fs::read_to_string(home.file(FILE)).unwrap(), "{\n  \"steer\": tru\n");
    }
}
