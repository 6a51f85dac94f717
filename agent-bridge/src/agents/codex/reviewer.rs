//! Whether a request goes to Codex's own reviewer, a model, and not to a person. Codex runs its hook either
//! way, and the payload does not say.

use crate::agents::Surroundings;
use serde_json::Value;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

const KEY: &str = "approvals_reviewer";
/// The second is the older name.
const REVIEWERS: [&str; 2] = ["auto_review", "guardian_subagent"];

pub fn is_asked(payload: &Value, arguments: &[String], around: &Surroundings) -> bool {
    let transcript = payload["transcript_path"].as_str().map(Path::new);
    if let Some(recorded) = transcript.and_then(|path| recorded(path, around)) {
        return recorded;
    }
    let cwd = Path::new(payload["cwd"].as_str().unwrap_or_default());
    configured(cwd, arguments, around)
        .is_some_and(|reviewer| REVIEWERS.contains(&reviewer.as_str()))
}

/// A transcript has each turn's settings, whichever file, flag or menu they came from. A change during a turn
/// waits for the next.
fn recorded(transcript: &Path, around: &Surroundings) -> Option<bool> {
    if let Some(found) = (around.tail)(transcript).lines().rev().find_map(on_line) {
        return Some(found);
    }
    // They are written as a turn starts, and a long turn pushes them out of the tail.
    let file = File::open(Some(transcript).filter(|path| path.is_file())?).ok()?;
    BufReader::new(file)
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| on_line(&line))
        .last()
}

fn on_line(line: &str) -> Option<bool> {
    let line: Value = serde_json::from_str(Some(line).filter(|line| line.contains(KEY))?).ok()?;
    let settings = line
        .get("payload")
        .filter(|_| line["type"] == "turn_context")?;
    // Under this policy Codex asks a person, whoever the reviewer is.
    let asks_a_person = settings["approval_policy"] == "untrusted";
    Some(REVIEWERS.contains(&settings[KEY].as_str()?) && !asks_a_person)
}

/// For a session that keeps no transcript: the flags, and then the files in the order in which they win.
fn configured(cwd: &Path, arguments: &[String], around: &Surroundings) -> Option<String> {
    if arguments
        .iter()
        .any(|argument| argument == "--approve-for-me")
    {
        return Some(REVIEWERS[0].to_owned());
    }
    for setting in values(arguments, "-c", "--config").into_iter().rev() {
        if let Some((key, value)) = setting.split_once('=')
            && key.trim() == KEY
        {
            return Some(value.trim().trim_matches(['"', '\'']).to_owned());
        }
    }
    let mut files: Vec<PathBuf> = Vec::new();
    for folder in cwd.ancestors() {
        // Above the repository, and in the home folder, such a file is not the project's.
        if (around.variable)("HOME").is_some_and(|home| folder == Path::new(&home)) {
            break;
        }
        files.push(folder.join(".codex/config.toml"));
        if folder.join(".git").exists() {
            break;
        }
    }
    if let Some(home) = around.folder("CODEX_HOME", ".codex") {
        if let Some(profile) = values(arguments, "-p", "--profile").pop() {
            files.push(home.join(format!("{profile}.config.toml")));
        }
        files.push(home.join("config.toml"));
    }
    files.push("/etc/codex/config.toml".into());
    files.iter().find_map(|file| {
        let settings: toml::Table = toml::from_str(&(around.tail)(file)).ok()?;
        Some(settings.get(KEY)?.as_str()?.to_owned())
    })
}

/// Each value of an option, whether it is joined to the option's name or follows it.
fn values<'a>(arguments: &'a [String], short: &str, long: &str) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut rest = arguments.iter();
    while let Some(argument) = rest.next() {
        match argument
            .strip_prefix(long)
            .or_else(|| argument.strip_prefix(short))
        {
            Some("") => values.extend(rest.next().map(String::as_str)),
            Some(joined) => values.push(joined.trim_start_matches('=')),
            None => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const AUTO: &str = "\u{feff}# Mine\r\napprovals_reviewer = \"auto_review\"\r\n";
    const USER: &str = "approvals_reviewer = 'user'";

    fn reviews(transcript: &Path, flags: &str, files: &[(&str, &str)]) -> bool {
        let content = |path: &Path| {
            files
                .iter()
                .find(|(name, _)| path == Path::new(name))
                .map(|(_, text)| *text)
        };
        let around = Surroundings {
            now: 0,
            variable: &|name| (name == "HOME").then(|| "/home/me".to_owned()),
            process: &|_| None,
            command_line: &|_| Vec::new(),
            tail: &|path| content(path).unwrap_or_default().to_owned(),
        };
        let arguments: Vec<_> = flags.split(' ').map(str::to_owned).collect();
        is_asked(
            &json!({"cwd": "/home/me/shop/web", "transcript_path": transcript}),
            &arguments,
            &around,
        )
    }

    fn turn(reviewer: &str, policy: &str) -> String {
        json!({"type": "turn_context", "payload": {KEY: reviewer, "approval_policy": policy}})
            .to_string()
    }

    #[test]
    fn the_latest_settings_in_the_transcript_win_over_any_flag() {
        let reviews = |lines: &[&str]| {
            reviews(
                Path::new("t"),
                "--approve-for-me",
                &[("t", &lines.join("\n"))],
            )
        };
        let (auto, user) = (
            turn("auto_review", "on-request"),
            turn("user", "on-request"),
        );
        let quoted =
            json!({"type": "response_item", "payload": {KEY: "auto_review", "output": auto}})
                .to_string();
        assert!(reviews(&[&user, &auto]));
        assert!(!reviews(&[&auto, &user, &quoted]));
        assert!(!reviews(&[&turn("auto_review", "untrusted")]));
    }

    #[test]
    fn settings_from_before_the_tail_still_count() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            format!(
                "{}\n{}\n{{}}\n",
                turn("user", "never"),
                turn("auto_review", "never")
            ),
        )
        .unwrap();
        assert!(reviews(file.path(), "", &[]));
    }

    #[test]
    fn with_no_transcript_a_flag_beats_the_project_which_beats_a_profile_and_the_users_file() {
        let reviews = |flags, files: &[_]| reviews(Path::new(""), flags, files);
        let (own, profile) = (
            "/home/me/.codex/config.toml",
            "/home/me/.codex/ci.config.toml",
        );
        let project = "/home/me/shop/.codex/config.toml";
        assert!(!reviews("exec", &[]));
        assert!(reviews("exec", &[(own, AUTO)]));
        assert!(!reviews("exec", &[(own, USER), (profile, AUTO)]));
        assert!(reviews("exec -p ci", &[(own, USER), (profile, AUTO)]));
        assert!(!reviews(
            "exec --profile=ci",
            &[(profile, AUTO), (project, USER)]
        ));
        assert!(reviews(
            "exec -c approvals_reviewer=\"auto_review\"",
            &[(project, USER)]
        ));
        assert!(!reviews(
            "exec --config=approvals_reviewer=user",
            &[(own, AUTO)]
        ));
    }
}
