//! `BECKON_HOME/config.json`: what the host's owner has turned on. JSON, with comments allowed.

use crate::auto_approve::AutoApprove;
use crate::home::Home;
use crate::settings::{MAX_MIB, Settings};
use crate::text;
use anyhow::{Context, anyhow};
use jsonc_parser::ast::ObjectProp;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::errors::ParseError;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

pub const FILE: &str = "config.json";
/// Those of [`Config`].
const KEYS: [&str; 7] = ["steer", "jev", "auto_approve", "guards", "unsupervised", "tick_seconds", "page_url"];
const MAX_KEY_CHARS: usize = 40;
const NO_OBJECT: &str = "it does not hold an object";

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
        parse(&text).map_err(|error| broken(home, wrong_value(&text).unwrap_or_else(|| error.to_string())))
    }

    /// A warning about the first key that is passed over, since that is most often a slip.
    pub fn stray_key(home: &Home) -> Option<String> {
        let file: Option<Value> = jsonc_parser::parse_to_serde_value(&read(home).ok()?, &Default::default()).ok()?;
        let is_known = |key: &str| KEYS.contains(&key) || ["FLEET_PAGE_URL", "fleet_page_url"].contains(&key);
        let key = file.as_ref()?.as_object()?.keys().find(|key| !is_known(key))?;
        let (key, path) = (text::line(key, MAX_KEY_CHARS), home.setting(FILE));
        Some(format!("\"{key}\" in {} is passed over; the keys are {}", path.display(), KEYS.join(", ")))
    }

    /// As [`Edit::set`], for a value that does not depend on the old one.
    pub fn set(home: &Home, key: &str, value: impl Into<CstInputValue>) -> anyhow::Result<()> {
        Edit::begin(home)?.set(key, value.into())
    }
}

/// A turn at changing the file. Commands and the daemon take turns, so that none undoes another's switch.
pub struct Edit<'a> {
    home: &'a Home,
    _turn: File,
}

impl<'a> Edit<'a> {
    pub fn begin(home: &'a Home) -> anyhow::Result<Self> {
        home.create()?;
        let turn = File::create(home.file("config.lock")).and_then(|turn| turn.lock().map(|()| turn));
        Ok(Self { home, _turn: turn.with_context(|| format!("cannot write in {}", home.path().display()))? })
    }

    /// Sets one key, and leaves the rest of the file as it was. It fails too if a fault elsewhere in the file
    /// keeps the change from taking effect.
    pub fn set(self, key: &str, value: CstInputValue) -> anyhow::Result<()> {
        let home = self.home;
        let root = CstRootNode::parse(&read(home)?, &Default::default()).map_err(|error| broken(home, error))?;
        let object = root.object_value_or_create().ok_or_else(|| broken(home, NO_OBJECT))?;
        match object.get(key) {
            Some(property) => property.set_value(value),
            None => _ = object.append(key, value),
        }
        Settings::read(&home.file(FILE))?.write(Some(&root.to_string()))?;
        Config::load(home).map(drop)
    }
}

fn parse(text: &str) -> Result<Config, ParseError> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).map(Option::unwrap_or_default)
}

/// Why a text that is valid JSON is no configuration. The parser puts some such faults at line 1, so this
/// finds the first key that the text cannot be read past.
fn wrong_value(text: &str) -> Option<String> {
    let file = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()).ok()?.value?;
    let Some(object) = file.as_object() else { return Some(NO_OBJECT.to_owned()) };
    let fault = |last: &ObjectProp| parse(&format!("{}}}", &text[..last.range.end])).err();
    let property = object.properties.get(object.properties.partition_point(|last| fault(last).is_none()))?;
    let (key, fault) = (text::line(property.name.as_str(), MAX_KEY_CHARS), fault(property)?);
    let line = text.get(..fault.range().start.max(property.range.start))?.matches('\n').count() + 1;
    Some(format!("\"{key}\" on line {line}: {}", fault.kind()))
}

fn read(home: &Home) -> anyhow::Result<String> {
    let mut text = String::new();
    match File::open(home.setting(FILE)).and_then(|file| file.take((MAX_MIB << 20) + 1).read_to_string(&mut text)) {
        Ok(len) if len as u64 > MAX_MIB << 20 => Err(broken(home, format!("it is over {MAX_MIB} MiB"))),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(broken(home, error)),
        _ => Ok(text.trim_start_matches('\u{feff}').to_owned()),
    }
}

fn broken(home: &Home, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{} is not used: {cause}; correct it, and save it as UTF-8", home.setting(FILE).display())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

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
        assert!(Config::stray_key(&home).unwrap().starts_with("\"later\" in "));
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

    #[test]
    fn a_wrong_value_is_named_with_its_key_and_its_line() {
        for (entry, fault) in [
            (r#""auto_approve": "true""#, r#""auto_approve" on line 4: auto_approve is not true"#),
            (r#""tick_seconds": 0"#, r#""tick_seconds" on line 4: a tick is a number"#),
            ("\"guards\": {\n\n\"wait-loop\": \"no\"\n}", r#""guards" on line 6: invalid type"#),
            (r#""jev": false"#, r#""jev" on line 4: duplicate field"#),
        ] {
            let (_folder, home) = home_with(&format!("// mine\n{{\n\"jev\": true,\n{entry},\n\"steer\": true\n}}"));
            let message = Config::load(&home).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
        let (_folder, home) = home_with("[]");
        assert!(Config::load(&home).unwrap_err().to_string().contains(NO_OBJECT));
    }

    #[test]
    fn switches_that_are_set_at_the_same_moment_all_hold() {
        let (_folder, home) = home_with("{}");
        std::thread::scope(|threads| {
            for n in 0..16 {
                let home = &home;
                threads.spawn(move || Config::set(home, &format!("key{n}"), true).unwrap());
            }
        });
        assert_eq!(read(&home).unwrap().matches("true").count(), 16);
    }

    #[test]
    fn a_file_that_is_kept_among_dotfiles_stays_a_link_and_a_read_only_one_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (home, kept) = (Home::at(&folder), folder.path().join("dotfile"));
        symlink(&kept, home.file(FILE)).unwrap();
        Config::set(&home, "steer", true).unwrap();
        assert!(home.file(FILE).is_symlink());

        fs::set_permissions(&kept, fs::Permissions::from_mode(0o444)).unwrap();
        assert!(Config::set(&home, "steer", false).unwrap_err().to_string().contains("is read-only"));
        assert!(Config::load(&home).unwrap().steer);
    }

    #[test]
    fn a_switch_is_not_said_to_be_on_while_another_key_keeps_the_file_from_being_used() {
        let (_folder, home) = home_with("{\n  \"tick_seconds\": \"60\"\n}");
        assert!(Config::set(&home, "steer", true).unwrap_err().to_string().contains("line 2"));
    }
}
