//! What only an administrator or a command line can set. The whole-system tests put the rest to the real agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::super::command::Launcher;
use super::super::{add, named};
use super::*;

const MANAGED: &str = "CLAUDE/managed-settings.json";
const DROP_IN: &str = "CLAUDE/managed-settings.d/10.json";
const REMOTE: &str = "home/.claude/remote-settings.json";
const LOCAL: &str = "project/.claude/settings.local.json";
const OFF: &str = r#"{"disableAllHooks": true}"#;
const ON: &str = r#"{"disableAllHooks": false}"#;
const ONLY: &str = r#"{"allowManagedHooksOnly": true}"#;
const OURS: &str =
    r#"{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"agent-bridge hook claude"}]}]}}"#;
const RUNS: &str = "";

/// Files, a command line that may start with variables, and words of the warning.
type Row<'a> = (&'a [(&'a str, &'a str)], &'a str, &'a str);

fn warning(files: &[(&str, &str)], line: &str, in_session: bool) -> String {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let [claude, gemini] = match cfg!(target_os = "macos") {
        true => [
            "Library/Application Support/ClaudeCode",
            "Library/Application Support/GeminiCli",
        ],
        false => ["etc/claude-code", "etc/gemini-cli"],
    };
    for (path, text) in files {
        let path = root.join(path.replace("CLAUDE", claude).replace("GEMINI", gemini));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        for part in path.ancestors().take_while(|part| *part != root) {
            fs::set_permissions(part, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
    let words = shlex::split(&format!("HOME={0}/home PATH={0} {line}", root.display())).unwrap();
    let (variables, command) =
        words.split_at(words.iter().position(|word| !word.contains('=')).unwrap());
    let variable = |name: &str| {
        variables
            .iter()
            .find_map(|word| word.strip_prefix(&format!("{name}=")).map(Into::into))
    };
    let (agent, project) = (named(&command[0]).unwrap(), root.join("project"));
    let start = Start {
        arguments: &command[1..],
        variable: &variable,
        folder: in_session.then_some(&project),
        root,
    };
    let launcher = Launcher::new(Some(Path::new("/bin/sh")), None, false);
    add(agent, &start.settings_path(agent).unwrap(), &launcher).unwrap();
    find(agent, &start)
        .map(|obstacle| obstacle.line(agent))
        .unwrap_or_default()
}

fn walk(rows: &[Row]) {
    for (files, line, words) in rows {
        let found = warning(files, line, true);
        assert!(
            found.contains(words) && found.is_empty() == words.is_empty(),
            "{files:?} {line}: {found:?}"
        );
    }
}

#[test]
fn claude_codes_managed_settings_count_in_its_own_order() {
    let [hooks, mcp] = [r#"["hooks"]"#, r#"["mcp"]"#]
        .map(|list| format!(r#"{{"strictPluginOnlyCustomization":{list}}}"#));
    walk(&[
        (
            &[(MANAGED, OFF)],
            "claude",
            "managed-settings.json; ask your administrator",
        ),
        (
            &[(MANAGED, ONLY)],
            "claude",
            "\"allowManagedHooksOnly\" is set in",
        ),
        (
            &[(MANAGED, r#"{"allowManagedHooksOnly": "true"}"#)],
            "claude",
            "allowManagedHooksOnly",
        ),
        (
            &[(MANAGED, r#"{"strictPluginOnlyCustomization": true}"#)],
            "claude",
            "covers hooks",
        ),
        (&[(MANAGED, &mcp)], "claude", RUNS),
        (
            &[(MANAGED, &hooks), (DROP_IN, &mcp)],
            "claude",
            "managed-settings.json covers hooks",
        ),
        (&[(DROP_IN, ONLY)], "claude", "10.json"),
        (
            &[
                (MANAGED, ONLY),
                (DROP_IN, r#"{"allowManagedHooksOnly": false}"#),
            ],
            "claude",
            RUNS,
        ),
        (
            &[("CLAUDE/managed-settings.d/.old.json", ONLY)],
            "claude",
            RUNS,
        ),
        (&[(MANAGED, ON), (LOCAL, OFF)], "claude", RUNS),
        (
            &[(MANAGED, ONLY), (DROP_IN, OURS), (LOCAL, OFF)],
            "claude --safe-mode",
            RUNS,
        ),
        (&[(MANAGED, OURS)], "claude --bare", "--bare"),
        (&[(REMOTE, ONLY)], "claude", "remote-settings.json"),
        (
            &[(REMOTE, ONLY)],
            "ANTHROPIC_BASE_URL=https://gateway.example claude",
            RUNS,
        ),
        (
            &[(REMOTE, "{}"), (MANAGED, ONLY)],
            "claude",
            "managed-settings.json",
        ),
        (
            &[(REMOTE, r#"{"model": "opus"}"#), (MANAGED, ONLY)],
            "claude",
            RUNS,
        ),
        (
            &[
                (REMOTE, r#"{"managedSourcesBehavior": "merge"}"#),
                (MANAGED, ONLY),
            ],
            "claude",
            "managed-settings.json",
        ),
    ]);
}

#[test]
fn claude_codes_options_count_but_not_in_a_prompt() {
    walk(&[
        (&[], "claude --bare -p Go", "started with --bare"),
        (&[], "claude -p -- --bare", RUNS),
        (&[], "claude -p 'what does --bare do'", RUNS),
        (&[], "claude --safe-mode", "--safe-mode"),
        (&[], "claude --restricted", "--restricted"),
        (
            &[],
            &format!("claude --restricted --settings '{OURS}'"),
            RUNS,
        ),
        (&[], &format!("claude --bare --settings '{OURS}'"), "--bare"),
        (
            &[],
            "claude --setting-sources project,local",
            "leaves out \"user\"",
        ),
        (&[], "claude --setting-sources=", "leaves out \"user\""),
        (&[(LOCAL, OFF)], "claude --setting-sources=user", RUNS),
        (
            &[],
            &format!("claude --settings '{OFF}'"),
            "its --settings option",
        ),
        (
            &[("project/mine.json", OFF)],
            "claude --settings mine.json",
            "mine.json",
        ),
        (&[(LOCAL, OFF)], &format!("claude --settings '{ON}'"), RUNS),
        (
            &[],
            &format!("claude --managed-settings '{ONLY}'"),
            "its --managed-settings option",
        ),
    ]);
}

#[test]
fn codexs_feature_follows_its_layers() {
    let (off, on) = (
        "[features]\r\nhooks = false\r\n",
        "\u{feff}features.hooks = true # mine",
    );
    let (user, required) = ("home/.codex/config.toml", "etc/codex/requirements.toml");
    let codex = |options: &str| format!("codex --dangerously-bypass-hook-trust {options}");
    walk(&[
        (&[], "codex", "you have not trusted them"),
        (&[], &codex(""), RUNS),
        (
            &[],
            "codex exec --ignore-user-config",
            "started with --ignore-user-config",
        ),
        (&[], &codex("--disable hooks"), "its --disable option"),
        (&[], &codex("-c features.hooks=false"), "its -c option"),
        (&[(user, off)], &codex("--enable hooks"), RUNS),
        (
            &[("home/.codex/work.config.toml", off)],
            &codex("-p work"),
            "work.config.toml",
        ),
        (
            &[("etc/codex/config.toml", off)],
            &codex(""),
            "etc/codex/config.toml",
        ),
        (
            &[("etc/codex/config.toml", off), (user, on)],
            &codex(""),
            RUNS,
        ),
        (
            &[("etc/codex/managed_config.toml", off), (user, on)],
            &codex(""),
            "managed_config.toml",
        ),
        (&[(required, on), (user, off)], &codex(""), RUNS),
        (
            &[(required, "allow_managed_hooks_only = true")],
            &codex(""),
            "allow_managed_hooks_only",
        ),
    ]);
}

#[test]
fn gemini_clis_system_settings_and_opencodes_option_count() {
    let (off, on) = (
        r#"{"hooksConfig": {"enabled": false}}"#,
        r#"{"hooksConfig": {"enabled": true}}"#,
    );
    let user = "home/.gemini/settings.json";
    walk(&[
        (&[], "gemini", "not yet trusted"),
        (&[], "gemini --skip-trust", RUNS),
        (
            &[("GEMINI/settings.json", off), (user, on)],
            "gemini --skip-trust",
            "hooksConfig.enabled",
        ),
        (
            &[("GEMINI/system-defaults.json", off)],
            "gemini --skip-trust",
            "system-defaults.json",
        ),
        (
            &[("GEMINI/system-defaults.json", off), (user, on)],
            "gemini --skip-trust",
            RUNS,
        ),
        (&[], "opencode", RUNS),
        (&[], "opencode run --pure Go", "--pure"),
    ]);
}

#[test]
fn what_holds_for_one_session_is_not_said_of_the_host() {
    for line in [
        "CLAUDE_CODE_SIMPLE=1 claude",
        "claude",
        "OPENCODE_PURE=1 opencode",
        "gemini",
    ] {
        assert_ne!(warning(&[(LOCAL, OFF)], line, true), "", "{line}");
        assert_eq!(warning(&[(LOCAL, OFF)], line, false), "", "{line}");
    }
    assert_ne!(warning(&[(MANAGED, ONLY)], "claude", false), "");
}
