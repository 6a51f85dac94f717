//! Which guards are on: the config, `.claude/rules-disable`, and whether anyone supervises the run.

use crate::sys::files::read_text;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::judge::guard::Guard;
use crate::judge::place::Place;
use crate::sys::config::{self, Config};

const RULES_FILE: &str = ".claude/rules-disable";
/// It holds a few names.
const MAX_RULES_BYTES: u64 = 64 * 1024;
/// What Docker, Podman, systemd-nspawn and LXC leave in a container.
const CONTAINER_FILES: [&str; 3] = [
    "/.dockerenv",
    "/run/.containerenv",
    "/run/systemd/container",
];
const CONTAINER_VARIABLES: [&str; 2] = ["container", "KUBERNETES_SERVICE_HOST"];

/// Either `BECKON_UNSUPERVISED` or the config can say yes. Their no only outweighs being in a container.
pub fn is_unsupervised<T: AsRef<str>>(
    variable: impl Fn(&str) -> Option<T>,
    config: &Config,
) -> bool {
    let is_no = |value: &str| {
        ["0", "false", "no", "off"]
            .iter()
            .any(|no| value.trim().eq_ignore_ascii_case(no))
    };
    let said = [
        variable("BECKON_UNSUPERVISED").map(|value| !is_no(value.as_ref())),
        config.unsupervised,
    ];
    said.into_iter().flatten().max().unwrap_or_else(|| {
        CONTAINER_VARIABLES
            .iter()
            .any(|name| variable(name).is_some())
            || CONTAINER_FILES.iter().any(|file| Path::new(file).exists())
    })
}

/// The file that switches this guard off. None can switch off `gate-config`.
pub fn switched_off(guard: Guard, place: &Place, config: &Config) -> Option<PathBuf> {
    if guard == Guard::GateConfig {
        return None;
    }
    if config
        .guards
        .iter()
        .any(|(name, on)| !on && is_named(guard, name))
    {
        return Some(place.beckon_home.join(config::FILE));
    }
    let mut files = [&place.project, &place.home]
        .into_iter()
        .map(|base| base.join(RULES_FILE));
    files.find(|file| lists(file, guard))
}

fn is_named(guard: Guard, name: &str) -> bool {
    name.replace('_', "-").eq_ignore_ascii_case(guard.name())
}

/// Other tools keep their rules' names in the same file, so a name that is not ours is no fault.
fn lists(file: &Path, guard: Guard) -> bool {
    let is_small =
        fs::metadata(file).is_ok_and(|file| file.is_file() && file.len() <= MAX_RULES_BYTES);
    let text = if is_small {
        read_text(file).unwrap_or_default()
    } else {
        String::new()
    };
    let lines = text
        .split(['\n', '\r'])
        .map(|line| line.split('#').next().unwrap_or_default());
    lines
        .flat_map(|line| line.split([' ', '\t', ',']))
        .any(|name| is_named(guard, name))
}

/// What `install` says of the guards.
pub fn describe(place: &Place, config: &Config) -> String {
    let mut lines = vec!["Guards:".to_owned()];
    for guard in Guard::ALL {
        let state = match (switched_off(guard, place, config), guard) {
            (Some(file), _) => format!("off, in {}", file.display()),
            (None, Guard::WaitLoop) => {
                "on: refuses loops that poll for a process or a marker file".into()
            }
            (None, Guard::DetachedTest) => {
                "on: refuses tests that are detached and never waited for".into()
            }
            (None, Guard::GateConfig) if is_unsupervised(|name| place.variable(name), config) => {
                "on, as runs here are unsupervised: refuses changes to the hooks and to Beckon"
                    .into()
            }
            (None, Guard::GateConfig) => {
                "on in unsupervised runs only: refuses changes to the hooks and to Beckon".into()
            }
        };
        lines.push(format!("  {:14} {state}", guard.name()));
    }
    lines.push(format!(
        "To switch off either of the first two, put its name in {RULES_FILE}."
    ));
    lines.extend(stray_switch(&config.guards));
    lines.join("\n")
}

/// A warning about a name under `guards` that switches nothing.
pub fn stray_switch(guards: &BTreeMap<String, bool>) -> Option<String> {
    let does_something = |(name, on): &(&String, &bool)| {
        Guard::ALL
            .iter()
            .any(|&guard| is_named(guard, name) && (**on || guard != Guard::GateConfig))
    };
    let (name, _) = guards.iter().find(|switch| !does_something(switch))?;
    Some(format!(
        "Warning: {name:?} in {} switches nothing; only wait-loop and detached-test can be off.",
        config::FILE
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::place::Variables;

    #[test]
    fn the_rules_file_is_read_as_people_save_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(".claude")).unwrap();
        let place = Place {
            project: folder.path().into(),
            home: folder.path().join("home"),
            ..Place::default()
        };
        let text = "\u{feff}# not detached-test\r\n\r\n  Wait-Loop  # slow CI\r\nother-tool\r\ngate-config";
        for bytes in [
            text.into(),
            text.encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<u8>>(),
        ] {
            fs::write(folder.path().join(RULES_FILE), bytes).unwrap();
            let off =
                Guard::ALL.map(|guard| switched_off(guard, &place, &Config::default()).is_some());
            assert_eq!(off, [true, false, false]);
        }
    }

    #[test]
    fn a_container_is_unsupervised_unless_told_otherwise_and_a_yes_always_wins() {
        for (variable, setting, expected) in [
            ("", None, true),
            ("0", None, false),
            ("", Some(false), false),
            ("1", Some(false), true),
            ("0", Some(true), true),
        ] {
            let variables = [("container", "podman"), ("BECKON_UNSUPERVISED", variable)];
            let variables = Variables(
                variables
                    .map(|(name, value)| (name.into(), value.into()))
                    .into(),
            );
            let config = Config {
                unsupervised: setting,
                ..Config::default()
            };
            let place = Place {
                variables,
                ..Place::default()
            };
            assert_eq!(
                is_unsupervised(|name| place.variable(name), &config),
                expected
            );
        }
    }
}
