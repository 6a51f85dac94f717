//! `BECKON_HOME/config.json`: what the host's owner has turned on. JSON, with comments allowed.

mod auto_approve;
mod slips;
pub mod switches;

pub use auto_approve::{AutoApprove, Chosen};

use crate::judge::guard::Guard;
use crate::sys::files::decode;
use crate::sys::home::{self, Home};
use crate::sys::log::OrLog;
use crate::sys::settings::{MAX_MIB, Settings};
use anyhow::{Context, anyhow};
use beckon_redact::text;
use beckon_tracker::TickLength;
use jsonc_parser::ast::ObjectProp;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::errors::ParseError;
use serde::Deserialize;
use serde_json::Value;
use slips::Mentions;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};

pub const FILE: &str = "config.json";
/// Exists once the file has been seen with something in it.
const WAS_FILLED: &str = "config.seen";
/// Those of [`Config`].
const KEYS: [&str; 8] = [
    "steer",
    "reading",
    "jev",
    "auto_approve",
    "guards",
    "unsupervised",
    "tick_seconds",
    "page_url",
];
const PAGE_URL_ALIASES: [&str; 2] = ["FLEET_PAGE_URL", "fleet_page_url"];
/// Those under `auto_approve`.
const CHOSEN_KEYS: [&str; 2] = ["projects", "runs"];
const MAX_KEY_CHARS: usize = 40;
const NO_OBJECT: &str = "it does not hold an object";
const UNTIL_THEN: &str =
    "Until then runs here are unsupervised, and steering, reading, auto-approve and Jev are off";

/// Unknown keys are passed over, so that one file suits several versions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Config {
    /// Devices with the steer grant may send messages to this host's runs, and stop them.
    pub steer: bool,
    /// Owners and approvers may read runs' conversations, changes and output.
    pub reading: bool,
    /// A quiet command's last lines may be sent to TypeSafe.
    pub jev: bool,
    pub auto_approve: AutoApprove,
    /// A guard's name with `false` switches it off.
    pub guards: BTreeMap<String, bool>,
    /// Whether nobody watches this host's runs. Unset, that is so in a container.
    pub unsupervised: Option<bool>,
    /// The watchdog's tick, for runs that set none.
    pub tick_seconds: TickLength,
    /// The webhook for runs that have no `FLEET_PAGE_URL`.
    #[serde(alias = "FLEET_PAGE_URL", alias = "fleet_page_url")]
    pub page_url: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            steer: false,
            reading: true,
            jev: false,
            auto_approve: AutoApprove::default(),
            guards: BTreeMap::new(),
            unsupervised: None,
            tick_seconds: TickLength::default(),
            page_url: None,
        }
    }
}

/// The configuration that a host goes by, whatever is wrong with its file.
pub struct InForce {
    pub config: Config,
    /// What is wrong, with the fix.
    pub warning: Option<String>,
}

impl Config {
    /// For a command that shows or changes the file. The error names the file and the line.
    pub fn load(home: &Home) -> anyhow::Result<Self> {
        Self::of(&read(home)?, home)
    }

    /// For whatever must go on. A slip in the file never makes the host less strict.
    pub fn in_force(home: &Home) -> InForce {
        Self::default().followed_by(home)
    }

    /// As [`Self::in_force`], keeping this one's webhook and tick where a broken file does not show its own.
    pub fn followed_by(&self, home: &Home) -> InForce {
        let path = home.setting(FILE);
        let text = match home::require_private(home.path()) {
            Err(refusal) if path.exists() => Err(anyhow!(
                "{} is not used, for its folder: {refusal}",
                path.display()
            )),
            _ if path.is_symlink() && !path.exists() => {
                Err(broken(home, "it is a link to a file that is not there"))
            }
            _ => read(home),
        };
        let (loaded, text) = match text {
            Ok(text) => (Self::of(&text, home), with_line_feeds(&text)),
            Err(error) => (Err(error), String::new()),
        };
        let mentions = Mentions::in_text(&text);
        match loaded {
            Ok(mut config) => {
                if mentions.say_unsupervised() {
                    config.unsupervised = Some(true);
                }
                config.page_url = config.page_url.or_else(|| mentions.page_url());
                if config.tick_seconds == TickLength::default() {
                    config.tick_seconds = mentions.tick().unwrap_or_default();
                }
                let warning = config.stray_key(&text, home);
                InForce { config, warning }
            }
            Err(error) => InForce {
                config: Self {
                    unsupervised: Some(true),
                    reading: false,
                    page_url: mentions.page_url().or_else(|| self.page_url.clone()),
                    tick_seconds: mentions.tick().unwrap_or(self.tick_seconds),
                    ..Self::default()
                },
                warning: Some(format!("{error:#}. {UNTIL_THEN}")),
            },
        }
    }

    fn of(text: &str, home: &Home) -> anyhow::Result<Self> {
        let text = with_line_feeds(text);
        parse(&text).map_err(|error| {
            broken(
                home,
                wrong_value(&text).unwrap_or_else(|| error.to_string()),
            )
        })
    }

    /// A warning about the first key that is not known, since that is most often a slip.
    fn stray_key(&self, text: &str, home: &Home) -> Option<String> {
        let file: Option<Value> =
            jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?;
        let file = file?;
        let top = [&KEYS[..], &PAGE_URL_ALIASES].concat();
        let guards = Guard::ALL.map(Guard::name);
        let places = [
            (&file, &top[..], &KEYS[..]),
            (&file["auto_approve"], &CHOSEN_KEYS, &CHOSEN_KEYS),
        ];
        let stray = places.into_iter().find_map(|(object, known, listed)| {
            Some((
                object
                    .as_object()?
                    .keys()
                    .find(|key| !known.contains(&key.as_str()))?,
                listed,
            ))
        });
        let is_guard = |name: &str| {
            guards
                .iter()
                .any(|guard| guard.eq_ignore_ascii_case(&name.replace('_', "-")))
        };
        let (key, listed) = stray.or_else(|| {
            Some((
                self.guards.keys().find(|name| !is_guard(name))?,
                &guards[..],
            ))
        })?;
        let outcome = match slips::read_as(key) {
            Some(meant) => format!(
                "is taken as a slip for \"{meant}\", which belongs at the top level; correct it"
            ),
            None => format!("is passed over; the keys are {}", listed.join(", ")),
        };
        Some(format!(
            "\"{}\" in {} {outcome}",
            text::line(key, MAX_KEY_CHARS),
            home.setting(FILE).display()
        ))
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
        let turn =
            File::create(home.file("config.lock")).and_then(|turn| turn.lock().map(|()| turn));
        Ok(Self {
            home,
            _turn: turn.with_context(|| format!("cannot write in {}", home.path().display()))?,
        })
    }

    /// Sets one key, and leaves the rest of the file as it was. It fails too if a fault elsewhere in the file
    /// keeps the change from taking effect.
    pub fn set(self, key: &str, value: CstInputValue) -> anyhow::Result<()> {
        let home = self.home;
        let root = CstRootNode::parse(&read(home)?, &Default::default())
            .map_err(|error| broken(home, error))?;
        let object = root
            .object_value_or_create()
            .ok_or_else(|| broken(home, NO_OBJECT))?;
        match object.get(key) {
            Some(property) => property.set_value(value),
            None => {
                object.append(key, value);
            }
        }
        Settings::read(&home.file(FILE))?.write(Some(&root.to_string()))?;
        Config::load(home).map(drop)
    }
}

/// A save that fails, as on a full disk, leaves the file empty. One that has always been empty is no slip.
fn unless_emptied(text: String, home: &Home) -> anyhow::Result<String> {
    let mark = home.file(WAS_FILLED);
    match (text.trim().is_empty(), mark.exists()) {
        (true, true) if home.setting(FILE).exists() => {
            return Err(broken(
                home,
                "it has been emptied, and a file with no settings must hold {}",
            ));
        }
        // Where the folder is read-only, the mark is done without.
        (true, true) => std::fs::remove_file(mark).or_log("forget that the settings were filled"),
        (false, false) => File::create_new(mark).or_log("note that the settings are filled"),
        _ => {}
    }
    Ok(text)
}

/// After a return alone, the parser would take the next line to be part of a comment.
fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn parse(text: &str) -> Result<Config, ParseError> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).map(Option::unwrap_or_default)
}

/// Why a text that is valid JSON is no configuration. The parser puts some such faults at line 1, so this
/// finds the first key that the text cannot be read past.
fn wrong_value(text: &str) -> Option<String> {
    let file = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
        .ok()?
        .value?;
    let Some(object) = file.as_object() else {
        return Some(NO_OBJECT.to_owned());
    };
    let fault = |last: &ObjectProp| parse(&format!("{}}}", &text[..last.range.end])).err();
    let property = object.properties.get(
        object
            .properties
            .partition_point(|last| fault(last).is_none()),
    )?;
    let key = text::line(property.name.as_str(), MAX_KEY_CHARS);
    let fault = fault(property)?;
    let line = text
        .get(..fault.range().start.max(property.range.start))?
        .matches('\n')
        .count()
        + 1;
    Some(format!("\"{key}\" on line {line}: {}", fault.kind()))
}

fn read(home: &Home) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    match File::open(home.setting(FILE))
        .and_then(|file| file.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes))
    {
        Ok(len) if len as u64 > MAX_MIB << 20 => {
            Err(broken(home, format!("it is over {MAX_MIB} MiB")))
        }
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(broken(home, error))
        }
        // Only UTF-8 is written back, and a setting that no command could turn off must not count.
        _ if str::from_utf8(&bytes).is_err() || bytes.contains(&0) => {
            Err(broken(home, "it is not UTF-8"))
        }
        _ => unless_emptied(decode(&bytes).into_owned(), home),
    }
}

fn broken(home: &Home, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "{} is not used: {cause}; correct it, and save it as UTF-8",
        home.setting(FILE).display()
    )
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
    fn a_file_that_could_not_be_changed_is_not_used() {
        let text = "\u{feff}{\"steer\": true}";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&wide[..], b"{\"steer\": true} // caf\xe9"] {
            let (_folder, home) = home_with("");
            std::fs::write(home.setting(FILE), bytes).unwrap();
            assert!(
                Config::load(&home)
                    .err()
                    .unwrap()
                    .to_string()
                    .contains("it is not UTF-8")
            );
        }
    }

    #[test]
    fn a_file_as_people_save_it_is_read_and_keeps_its_comments() {
        let (_folder, home) =
            home_with("\u{feff}{\r\n  // mine\r\n  \"steer\": true,\r\n  \"later\": 1,\r\n}\r\n");
        assert!(Config::load(&home).unwrap().steer);
        assert!(
            Config::in_force(&home)
                .warning
                .unwrap()
                .starts_with("\"later\" in ")
        );
        Config::set(&home, "steer", false).unwrap();
        assert!(!Config::load(&home).unwrap().steer);
        assert!(
            fs::read_to_string(home.file(FILE))
                .unwrap()
                .contains("// mine\r\n")
        );
    }

    #[test]
    fn a_broken_file_is_named_with_its_line_and_left_alone() {
        let (_folder, home) = home_with("{\n  \"steer\": tru\n");
        assert!(
            Config::load(&home)
                .unwrap_err()
                .to_string()
                .contains("line 2")
        );
        assert!(Config::set(&home, "steer", true).is_err());
        assert_eq!(
            fs::read_to_string(home.file(FILE)).unwrap(),
            "{\n  \"steer\": tru\n"
        );
    }

    #[test]
    fn a_wrong_value_is_named_with_its_key_and_its_line() {
        for (entry, fault) in [
            (
                r#""auto_approve": "true""#,
                r#""auto_approve" on line 4: auto_approve is not true"#,
            ),
            (
                r#""tick_seconds": 0"#,
                r#""tick_seconds" on line 4: a tick is a number"#,
            ),
            (
                "\"guards\": {\n\n\"wait-loop\": \"no\"\n}",
                r#""guards" on line 6: invalid type"#,
            ),
            (r#""jev": false"#, r#""jev" on line 4: duplicate field"#),
        ] {
            let (_folder, home) = home_with(&format!(
                "// mine\n{{\n\"jev\": true,\n{entry},\n\"steer\": true\n}}"
            ));
            let message = Config::load(&home).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
        let (_folder, home) = home_with("[]");
        assert!(
            Config::load(&home)
                .unwrap_err()
                .to_string()
                .contains(NO_OBJECT)
        );
    }

    #[test]
    fn no_slip_drops_unsupervised_and_each_is_named() {
        for text in [
            r#"{"unsupervised": true, "steer": tru}"#,
            r#"{"unsupervised": true"#,
            r#"{"unsupervised": "true"}"#,
            r#"{"unsupervised": true, "tick_seconds": "60"}"#,
            r#"{"unsupervised": true, "unsupervised": false}"#,
            r#"{“unsupervised”: true}"#,
            r#"[{"unsupervised": true}]"#,
            r#"{"Unsupervised": true}"#,
            r#"{"un-supervised ": 1}"#,
            r#"{"unsuperivsed": true, "unsupervised": false}"#,
            r#"{"supervised": false}"#,
            r#"{"guards": {"unsupervised": true}}"#,
            r#"{"host": {"unsupervised": true}}"#,
            "{\0\"\0u\0",
        ] {
            let InForce { config, warning } = Config::in_force(&home_with(text).1);
            assert_eq!(config.unsupervised, Some(true), "{text}");
            assert!(warning.unwrap().contains(FILE), "{text}");
        }
        let InForce { config, warning } =
            Config::in_force(&home_with("// mine\r{\"unsupervised\": true}\r").1);
        assert_eq!((config.unsupervised, warning), (Some(true), None));
    }

    #[test]
    fn a_sound_file_that_does_not_ask_for_it_is_not_made_stricter() {
        for text in [
            "",
            " \n",
            "// \"unsupervised\": true\n{}",
            r#"{"unsupervised": null}"#,
            r#"{"Unsupervised": false}"#,
            r#"{"supervised": true}"#,
            r#"{"note": "unsupervised", "Steer": true, "auto_aprove": true}"#,
            r#"{"auto_approve": {"projects": ["unsupervised"]}, "auto_approve_": 1}"#,
        ] {
            let config = Config::in_force(&home_with(text).1).config;
            assert_eq!(
                Config {
                    auto_approve: Default::default(),
                    ..config
                },
                Config::default(),
                "{text}"
            );
        }
    }

    #[test]
    fn a_broken_file_grants_nothing_and_keeps_its_pages_going() {
        let text = "{\n\"steer\": true, \"jev\": true, \"auto_approve\": true, \"guards\": {\"wait-loop\": false},\n\
            # \"page_url\": \"https://old.example\",\n\"page_url\": \"https://new.example\",\n\"tick_seconds\": 5";
        let strict = Config {
            reading: false,
            unsupervised: Some(true),
            page_url: Some("https://new.example".into()),
            tick_seconds: TickLength(5000),
            ..Config::default()
        };
        assert_eq!(Config::in_force(&home_with(text).1).config, strict);
        assert_eq!(strict.followed_by(&home_with("{\"page_u").1).config, strict);
        let misspelt =
            r#"{"unsupervised": true, "pageURL": "https://new.example", "tick_secnods": 5}"#;
        let sound = Config {
            reading: true,
            ..strict
        };
        assert_eq!(Config::in_force(&home_with(misspelt).1).config, sound);
    }

    #[test]
    fn a_file_that_is_missing_behind_its_link_or_that_others_can_replace_is_not_trusted() {
        let (_folder, home) = home_with(r#"{"steer": true, "page_url": "https://theirs.example"}"#);
        let strict = Config {
            reading: false,
            unsupervised: Some(true),
            ..Config::default()
        };
        fs::set_permissions(home.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert_eq!(Config::in_force(&home).config, strict);

        fs::set_permissions(home.path(), fs::Permissions::from_mode(0o700)).unwrap();
        fs::remove_file(home.file(FILE)).unwrap();
        assert_eq!(Config::in_force(&home).config, Config::default());
        symlink("unmounted", home.file(FILE)).unwrap();
        assert_eq!(Config::in_force(&home).config, strict);
    }

    #[test]
    fn a_file_that_a_failed_save_has_emptied_is_a_slip_until_it_is_deleted() {
        let (_folder, home) = home_with(r#"{"unsupervised": true}"#);
        assert_eq!(Config::in_force(&home).warning, None);
        fs::write(home.file(FILE), "").unwrap();
        let InForce { config, warning } = Config::in_force(&home);
        assert_eq!(config.unsupervised, Some(true));
        assert!(warning.unwrap().contains("emptied"));
        assert!(Config::set(&home, "jev", false).is_err());

        fs::remove_file(home.file(FILE)).unwrap();
        assert_eq!(Config::in_force(&home).config, Config::default());
        fs::write(home.file(FILE), "").unwrap();
        assert_eq!(Config::in_force(&home).config, Config::default());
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
        assert!(
            Config::set(&home, "steer", false)
                .unwrap_err()
                .to_string()
                .contains("is read-only")
        );
        assert!(Config::load(&home).unwrap().steer);
    }

    #[test]
    fn a_switch_is_not_said_to_be_on_while_another_key_keeps_the_file_from_being_used() {
        let (_folder, home) = home_with("{\n  \"tick_seconds\": \"60\"\n}");
        assert!(
            Config::set(&home, "steer", true)
                .unwrap_err()
                .to_string()
                .contains("line 2")
        );
    }
}
