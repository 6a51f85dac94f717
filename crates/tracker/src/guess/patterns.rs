//! `agents.json`: for each program that reports nothing, what its questions and its prompt look like.

use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use std::collections::BTreeMap;

/// The entry that holds for every program.
const EVERY: &str = "*";
/// Of one compiled pattern. Far above any that describes a prompt.
const MAX_PATTERN_BYTES: usize = 1024 * 1024;
const MAX_PATTERNS: usize = 500;

#[derive(Default)]
pub struct AgentsFile(BTreeMap<String, Patterns>);

pub struct Patterns {
    blocked: Vec<Regex>,
    idle: Vec<Regex>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    #[serde(alias = "waiting")]
    blocked: Vec<String>,
    idle: Vec<String>,
}

impl AgentsFile {
    /// The error gives the cause and the line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let entries: Option<BTreeMap<String, Entry>> =
            jsonc_parser::parse_to_serde_value(text, &Default::default())
                .map_err(|error| error.to_string())?;
        let entries = entries.unwrap_or_default();
        if entries
            .values()
            .map(|entry| entry.blocked.len() + entry.idle.len())
            .sum::<usize>()
            > MAX_PATTERNS
        {
            return Err(format!("it has more than {MAX_PATTERNS} patterns"));
        }
        let all = |list: &[String]| {
            list.iter()
                .map(|pattern| compile(pattern, text))
                .collect::<Result<_, _>>()
        };
        let entry = |(name, entry): (String, Entry)| {
            Ok((
                name.to_lowercase(),
                Patterns {
                    blocked: all(&entry.blocked)?,
                    idle: all(&entry.idle)?,
                },
            ))
        };
        entries
            .into_iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The entry of the first word that has one, so that `npx aider` is aider, and the entry for all.
    pub fn for_command(&self, command: &[String]) -> Vec<&Patterns> {
        let own = command
            .iter()
            .find_map(|word| self.0.get(&word.rsplit('/').next()?.to_lowercase()));
        own.into_iter().chain(self.0.get(EVERY)).collect()
    }
}

impl Patterns {
    /// Where the last question in `text` ends.
    pub fn blocked_until(&self, text: &str) -> Option<usize> {
        last_end(&self.blocked, text)
    }

    /// Where the last prompt in `text` ends.
    pub fn idle_until(&self, text: &str) -> Option<usize> {
        last_end(&self.idle, text)
    }
}

/// A prompt's last space is not seen on a screen, so a pattern may have it or not.
fn last_end(patterns: &[Regex], text: &str) -> Option<usize> {
    let spaced = format!("{text} ");
    let found = patterns
        .iter()
        .flat_map(|pattern| pattern.find_iter(text).chain(pattern.find_iter(&spaced)));
    found
        .filter(|found| !found.is_empty())
        .map(|found| found.end().min(text.len()))
        .max()
}

fn compile(pattern: &str, file: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(pattern)
        .case_insensitive(true)
        .multi_line(true)
        .size_limit(MAX_PATTERN_BYTES)
        .build();
    built.map_err(|error| {
        let written = serde_json::Value::from(pattern).to_string();
        let line = file.lines().position(|line| line.contains(&written));
        let line = line
            .map(|index| format!(" on line {}", index + 1))
            .unwrap_or_default();
        let error = error.to_string();
        let cause = super::last_line(&error).trim_start_matches("error: ");
        format!("{written}{line} is not a regular expression ({cause})")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_is_read_and_an_empty_one_has_no_patterns() {
        let file =
            AgentsFile::parse("{\r\n// mine\r\n\"Aider\": {\"idle\": [\"^> $\",]},\r\n\"*\": {}}")
                .unwrap();
        let found = file.for_command(&["python3".into(), "/opt/aider".into()]);
        assert_eq!((found.len(), found[0].idle_until("hi\n>")), (2, Some(4)));
        assert_eq!(file.for_command(&["other".into()]).len(), 1);
        assert!(
            AgentsFile::parse("\n")
                .unwrap()
                .for_command(&["aider".into()])
                .is_empty()
        );
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for text in [
            "{\n\"a\": {\"blocked\": [\"(y/n\"]}}",
            "{\n\"a\": {\"blokced\": []}}",
            "{\n\"a\": {\"idle\": 3}}",
            "{\n\"a\" 1}",
        ] {
            let error = AgentsFile::parse(text).err().unwrap();
            assert!(error.contains("line 2"), "{error}");
        }
    }
}
