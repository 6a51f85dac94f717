//! Gives a wrapped Claude Code its hooks through `--settings`, so that it needs no `install`.

use crate::agents::install;
use crate::agents::programs::{CommandLine, agent_in};
use crate::sys::files::read_text;
use crate::sys::home::Home;
use anyhow::{Context, ensure};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::io::Write;
use tempfile::NamedTempFile;

const FLAG: &str = "--settings";
/// These start no session of their own, and some are not known for what they are behind an option.
const SUBCOMMANDS: &str = "accept-program agents attach auth auto-mode config daemon doctor gateway import install \
    kill logs mcp plugin plugins purge rc remote-control respawn rm setup-token stop ultrareview update upgrade";
/// Far above any real file of settings.
const MAX_SETTINGS_BYTES: u64 = 2 * 1024 * 1024;

pub fn with_hooks(words: &[OsString], home: &Home) -> Option<CommandLine> {
    let (_, program) = agent_in(words).filter(|(agent, _)| agent.name == super::AGENT.name)?;
    let mut launch = CommandLine::unchanged(words);
    if words
        .get(program + 1)
        .is_some_and(|first| SUBCOMMANDS.split(' ').any(|name| first == name))
    {
        return None;
    }
    let Some((at, prefix)) = own_settings(words, program) else {
        launch.words.splice(
            program + 1..program + 1,
            [
                FLAG.into(),
                install::hooks_alone(&super::AGENT).to_string().into(),
            ],
        );
        return Some(launch);
    };
    // Only the last `--settings` counts, so the hooks go into a copy of the user's. That may hold keys,
    // which a command line would show to everyone.
    match merged(&words[at].to_string_lossy()[prefix.len()..], home) {
        Ok(file) => {
            launch.words[at] = prefix.into();
            launch.words[at].push(file.path());
            launch.file = Some(file);
        }
        Err(error) => {
            launch.warning = Some(format!(
                "Beckon's hooks are not added to your {FLAG}: {error:#}"
            ))
        }
    }
    Some(launch)
}

/// The word that holds the user's last `--settings` value, and what stands before the value in it.
fn own_settings(words: &[OsString], program: usize) -> Option<(usize, &'static str)> {
    let options = (program + 1..words.len()).take_while(|&index| words[index] != "--");
    let value = |index: usize| match &words[index] {
        _ if words[index - 1] == FLAG => Some((index, "")),
        word => word
            .to_string_lossy()
            .starts_with("--settings=")
            .then_some((index, "--settings=")),
    };
    options.filter_map(value).last()
}

fn merged(given: &str, home: &Home) -> anyhow::Result<NamedTempFile> {
    let text = if given.trim_start().starts_with('{') {
        given.to_owned()
    } else {
        let file = std::fs::metadata(given).with_context(|| format!("cannot read {given}"))?;
        ensure!(
            file.is_file() && file.len() <= MAX_SETTINGS_BYTES,
            "{given} is not a plain file of up to 2 MB"
        );
        read_text(given).with_context(|| format!("cannot read {given}"))?
    };
    let text = text.trim();
    let mut settings = serde_json::from_str(if text.is_empty() { "{}" } else { text })
        .context("it is not JSON")?;
    add_hooks(&mut settings, &install::hooks_alone(&super::AGENT))
        .context("its hooks are not laid out as Claude Code's are")?;
    home.create()?;
    let mut file = tempfile::Builder::new()
        .prefix("settings-")
        .suffix(".json")
        .tempfile_in(home.path())?;
    file.write_all(settings.to_string().as_bytes())?;
    Ok(file)
}

fn add_hooks(settings: &mut Value, ours: &Value) -> Option<()> {
    let events = settings
        .as_object_mut()?
        .entry("hooks")
        .or_insert(json!({}))
        .as_object_mut()?;
    for (event, groups) in ours["hooks"].as_object()? {
        events
            .entry(event)
            .or_insert(json!([]))
            .as_array_mut()?
            .extend(groups.as_array()?.iter().cloned());
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn claude_code_is_found_behind_launchers_and_never_in_another_programs_arguments() {
        for (line, at) in [
            ("/opt/bin/claude -p hi", Some(0)),
            ("npx -y @anthropic-ai/claude-code@latest", Some(2)),
            ("npx -p @anthropic-ai/claude-code claude", Some(3)),
            ("timeout 60 env HOME=/home/claude claude", Some(4)),
            ("grep claude notes", None),
            ("env echo claude", None),
        ] {
            assert_eq!(agent_in(&words(line)).map(|(_, at)| at), at, "{line}");
        }
    }

    #[test]
    fn the_users_last_settings_are_found_but_not_in_the_prompt() {
        assert_eq!(
            own_settings(&words("claude --settings a --settings=b"), 0),
            Some((3, "--settings="))
        );
        assert_eq!(
            own_settings(&words("claude --settings a -- --settings b"), 0),
            Some((2, ""))
        );
    }

    #[test]
    fn the_users_own_hooks_and_settings_are_kept() {
        let mut settings = json!({"model": "x", "hooks": {"Stop": ["theirs"]}});
        add_hooks(
            &mut settings,
            &json!({"hooks": {"Stop": ["ours"], "PreToolUse": ["ours"]}}),
        )
        .unwrap();
        assert_eq!(
            settings,
            json!({"model": "x", "hooks": {"Stop": ["theirs", "ours"], "PreToolUse": ["ours"]}})
        );
    }
}
