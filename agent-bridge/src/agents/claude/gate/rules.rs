//! The user's own deny and ask rules, from every place that Claude Code may take them from.
//!
//! Claude Code checks its rules against a command as written, and asks about what it cannot read, such as
//! `cat {a,b}`. Our `allow` would skip that prompt, so the rules are also checked on what the command really runs
//! and reads. A source that Claude Code would pass over is read all the same: a rule too many costs one prompt.

use crate::sys::files::decode;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::judge::place::Place;
use crate::judge::readonly::{Reserved, read_settings};
use crate::sys::process;

const MANAGED: [&str; 2] = [
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
];
/// Where macOS keeps device profiles, for the machine and in a folder for each user.
const PROFILES: &str = "/Library/Managed Preferences";
const PROFILE: &str = "com.anthropic.claudecode.plist";

/// `None` if a source of rules cannot be read.
pub fn reserved(place: &Place) -> Option<Reserved> {
    let mut reserved = Reserved::default();
    for file in files(place) {
        add_settings(&read_settings(&file).ok()?, &mut reserved)?;
    }
    for profile in profiles(Path::new(PROFILES), place) {
        add_settings(&profile_as_json(&profile)?, &mut reserved)?;
    }
    let agent = place
        .variable("CLAUDE_PID")
        .and_then(|pid| pid.parse().ok());
    add_options(
        &agent.map(process::command_line).unwrap_or_default(),
        place,
        &mut reserved,
    )?;
    Some(reserved)
}

fn files(place: &Place) -> Vec<PathBuf> {
    let user = place
        .variable("CLAUDE_CONFIG_DIR")
        .map_or(place.home.join(".claude"), PathBuf::from);
    // The second is its copy of what the organization's server says.
    let mut files = vec![
        user.join("settings.json"),
        user.join("remote-settings.json"),
    ];
    for folder in project_folders(place) {
        files.extend(
            ["settings.json", "settings.local.json"].map(|file| folder.join(".claude").join(file)),
        );
    }
    for folder in MANAGED.map(PathBuf::from) {
        let more = fs::read_dir(folder.join("managed-settings.d"))
            .into_iter()
            .flatten()
            .flatten();
        files.extend(
            more.map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|e| e == "json")),
        );
        files.push(folder.join("managed-settings.json"));
    }
    files
}

/// The project and the shell's folder, those above them up to the repository's top, and a worktree's main folder.
fn project_folders(place: &Place) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for start in [&place.project, &place.cwd] {
        let start = start.canonicalize().unwrap_or(start.clone());
        let top = start
            .ancestors()
            .filter(|folder| folder.join(".git").exists())
            .last()
            .unwrap_or(&start);
        for folder in start
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
        {
            folders.insert(folder.to_owned());
            folders.extend(main_folder_of_worktree(folder));
        }
    }
    folders
}

fn main_folder_of_worktree(folder: &Path) -> Option<PathBuf> {
    let link = read_settings(&folder.join(".git")).ok()?;
    let git = folder.join(link.strip_prefix("gitdir:")?.trim());
    let common = git
        .join(read_settings(&git.join("commondir")).ok()?.trim())
        .canonicalize()
        .ok()?;
    // A bare repository is its own main folder.
    if common.ends_with(".git") {
        common.parent().map(PathBuf::from)
    } else {
        Some(common)
    }
}

fn profiles(folder: &Path, place: &Place) -> Vec<PathBuf> {
    let own = place
        .variable("USER")
        .map(|user| folder.join(user).join(PROFILE));
    own.into_iter()
        .chain([folder.join(PROFILE)])
        .filter(|path| path.exists())
        .collect()
}

fn profile_as_json(path: &Path) -> Option<String> {
    let output = Command::new("/usr/bin/plutil")
        .args(["-convert", "json", "-o", "-", "--"])
        .arg(path)
        .output()
        .ok()?;
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}

/// The rules on Claude Code's command line.
fn add_options(arguments: &[String], place: &Place, reserved: &mut Reserved) -> Option<()> {
    let mut option = "";
    for argument in arguments {
        let mut value = argument.as_str();
        if argument.starts_with('-') {
            (option, value) = argument.split_once('=').unwrap_or((argument, ""));
        }
        match option {
            _ if value.is_empty() => {}
            "--disallowedTools" | "--disallowed-tools" => {
                for rule in listed_rules(value) {
                    add_rule(rule, reserved);
                }
            }
            "--settings" | "--managed-settings" => {
                option = "";
                if value.trim_start().starts_with('{') {
                    add_settings(value, reserved)?;
                } else {
                    add_settings(&read_settings(&place.project.join(value)).ok()?, reserved)?;
                }
            }
            _ => {}
        }
    }
    Some(())
}

/// Rules are parted by commas or spaces, outside their brackets.
fn listed_rules(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_u32;
    list.split(move |c| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && matches!(c, ',' | ' ')
    })
}

fn add_settings(text: &str, reserved: &mut Reserved) -> Option<()> {
    let settings: Option<Value> =
        jsonc_parser::parse_to_serde_value(&decode(text.as_bytes()), &Default::default()).ok()?;
    let permissions = &settings.unwrap_or_default()["permissions"];
    let rules = ["deny", "ask"]
        .into_iter()
        .filter_map(|list| permissions[list].as_array())
        .flatten();
    for rule in rules.filter_map(Value::as_str) {
        add_rule(rule, reserved);
    }
    Some(())
}

fn add_rule(rule: &str, reserved: &mut Reserved) {
    let rule = rule.trim();
    let (tool, pattern) = rule
        .strip_suffix(')')
        .and_then(|rule| rule.split_once('('))
        .unwrap_or((rule, "*"));
    match tool {
        "Bash" | "*" => reserved.commands.push(pattern.replace(":*", " *")),
        "Read" => reserved.files.push(pattern.into()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::place::Variables;

    #[test]
    fn rules_on_the_command_line_are_read_in_each_of_their_forms() {
        let settings = r#"--settings={"permissions": {"ask": ["Bash(fold:*)"]}}"#;
        let line = [
            "claude",
            "--disallowedTools",
            "Bash(git log *),Edit Read(a b)",
            "Bash(nl)",
            settings,
            "Bash(ls)",
        ];
        let mut reserved = Reserved::default();
        add_options(&line.map(String::from), &Place::default(), &mut reserved).unwrap();
        assert_eq!(reserved.commands, ["git log *", "nl", "fold *"]);
        assert_eq!(reserved.files, ["a b"]);
    }

    #[test]
    fn a_device_profile_is_found_and_one_that_cannot_be_read_gives_no_rules_to_go_by() {
        let folder = tempfile::tempdir().unwrap();
        let place = Place {
            variables: Variables(vec![("USER".into(), "robin".into())]),
            ..Place::default()
        };
        let own = folder.path().join("robin").join(PROFILE);
        fs::create_dir(folder.path().join("robin")).unwrap();
        fs::write(&own, "<plist").unwrap();
        assert_eq!(profile_as_json(&own), None);
        assert_eq!(profiles(folder.path(), &place), [own]);
    }
}
