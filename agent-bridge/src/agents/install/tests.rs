use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::agents::claude::AGENT as CLAUDE;

fn machine(binary: &str, on_path: bool) -> Launcher {
    Launcher::new(
        Some(Path::new(binary)),
        Some(Path::new("/home/me")),
        on_path,
    )
}

fn laptop() -> Launcher {
    machine("/home/me/.cargo/bin/agent-bridge", true)
}

fn with_hooks(text: &str) -> String {
    hooks::add(Some(text), &CLAUDE, &laptop()).unwrap()
}

fn value(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default())
        .unwrap()
}

#[track_caller]
fn comes_back(original: &str) {
    let installed = with_hooks(original);
    assert_eq!(
        hooks::count(&installed, &CLAUDE),
        CLAUDE.installation.hooks.len(),
        "{installed}"
    );
    assert_eq!(with_hooks(&installed), installed);
    assert_eq!(
        hooks::remove(&installed, &CLAUDE).unwrap().as_deref(),
        Some(original),
        "{installed}"
    );
}

#[test]
fn a_new_file_gets_every_hook_and_only_the_waiting_ones_a_long_timeout() {
    let settings = value(&hooks::add(None, &CLAUDE, &laptop()).unwrap());
    assert_eq!(settings, hooks::alone(None, &CLAUDE, &laptop()));
    let events = &settings["hooks"];
    assert_eq!(events.as_object().unwrap().len(), 16);
    assert_eq!(events["PermissionRequest"][0]["hooks"][0]["timeout"], 86460);
    assert_eq!(events["Elicitation"][0]["hooks"][0]["timeout"], 86460);
    assert_eq!(events["Stop"][0]["hooks"][0].get("timeout"), None);
    let wake = &events["Stop"][1]["hooks"][0];
    assert_eq!(
        (&wake["asyncRewake"], &wake["timeout"]),
        (&json!(true), &json!(86460))
    );
    assert!(
        wake["command"]
            .as_str()
            .unwrap()
            .contains("exec agent-bridge hook claude --wake;")
    );
}

#[test]
fn new_lines_follow_the_files_indentation_and_line_ends_and_comments_stay_put() {
    let installed = with_hooks("\u{feff}{\r\n\t\"model\": \"opus\" // mine\r\n}");
    let start = "\u{feff}{\r\n\t\"model\": \"opus\", // mine\r\n\t\"hooks\": {\r\n\t\t\"SessionStart\": [\r\n\t\t\t{\r\n";
    assert!(installed.starts_with(start), "{installed}");
    assert!(!installed.replace("\r\n", "").contains('\n'));
}

#[test]
fn uninstall_gives_back_the_original_bytes_however_they_were_laid_out() {
    for original in [
        "",
        " \n",
        "\u{feff}",
        "// later",
        "{}",
        "{}\n",
        "{\n}\n",
        "{\"a\":1.0,\"b\":\"\\u00e9\"}",
    ] {
        comes_back(original);
    }
    let documents = [
        r#"{ "hooks" : { } }"#,
        r#"{ "hooks" : { "Stop" : [ ] , "Other" : [ ] } , "é" : 1 }"#,
        r#"{ "a" : [ 1 , ] , }"#,
        r#"{ "hooks" : { "Stop" : [ { "hooks" : [ { "command" : "say" } ] } , ] , "PreToolUse" : [ { "hooks" : [ ] } ] } }"#,
    ];
    let gaps = [
        "",
        "",
        "",
        " ",
        "\n",
        "\n  ",
        "\r\n\t",
        "\n\n",
        " // a, ] \n",
        "/* b, } */",
        "/* // */",
    ];
    let mut rng = Rng::with_seed(1);
    for document in documents.iter().cycle().take(120) {
        comes_back(
            &document
                .split(' ')
                .flat_map(|token| [token, gaps[rng.usize(..gaps.len())]])
                .collect::<String>(),
        );
    }
}

#[test]
fn what_the_user_added_after_installing_survives_uninstall() {
    let mut settings = value(&with_hooks("{}"));
    let theirs = json!({ "type": "command", "command": "say done; agent-bridge hook claude" });
    settings["hooks"]["Stop"][0]["hooks"]
        .as_array_mut()
        .unwrap()
        .push(theirs.clone());
    settings["model"] = "opus".into();
    let wanted = json!({ "hooks": { "Stop": [{ "hooks": [theirs] }] }, "model": "opus" });
    assert_eq!(
        hooks::remove(&format!("{settings:#}"), &CLAUDE)
            .unwrap()
            .unwrap(),
        format!("{wanted:#}")
    );
    assert_eq!(
        hooks::remove(&settings.to_string(), &CLAUDE)
            .unwrap()
            .unwrap(),
        wanted.to_string()
    );
}

#[test]
fn older_entries_are_upgraded_in_place_and_strays_are_dropped() {
    let group = |command: &str| json!({ "hooks": [{ "type": "command", "command": command }] });
    let old = json!({ "hooks": {
        "PermissionRequest": [group("/opt/agent-bridge hook claude"), group("mine"), group("agent-bridge hook claude")],
        "Retired": [group("exec '/my tools/agent-bridge' hook claude || true")],
        "PreToolUse": [{ "matcher": "Bash", "hooks": [{ "command": "agent-bridge hook claude" }] }],
    }});
    let mut wanted = hooks::alone(None, &CLAUDE, &laptop());
    wanted["hooks"]["PermissionRequest"]
        .as_array_mut()
        .unwrap()
        .push(group("mine"));
    assert_eq!(value(&with_hooks(&format!("{old:#}"))), wanted);
}

#[test]
fn machines_that_share_the_file_agree_after_one_install_each() {
    let machines = [
        machine("/home/me/it's/agent-bridge", false),
        machine("/opt/agent-bridge", false),
        laptop(),
    ];
    let mut text = "{}".to_owned();
    for machine in &machines {
        text = hooks::add(Some(&text), &CLAUDE, machine).unwrap();
    }
    assert!(!text.contains("/home/me") && !text.contains(".cargo"));
    for machine in &machines {
        assert_eq!(hooks::add(Some(&text), &CLAUDE, machine).unwrap(), text);
        assert_eq!(hooks::alone(Some(&text), &CLAUDE, machine), value(&text));
    }
}

#[test]
fn the_command_becomes_the_bridge_or_is_silent_without_one() {
    let home = tempfile::tempdir().unwrap();
    let (odd, bin) = (
        home.path().join("it's $(a) \"b\" *"),
        home.path().join("bin"),
    );
    let command = Launcher::new(Some(&odd.join(PROGRAM)), Some(home.path()), false)
        .command("hook claude", None);
    // The stand-in for the bridge is a shell, which runs the script named by its first argument.
    fs::write(home.path().join("hook"), "echo $PPID $1").unwrap();
    let run = || {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &command])
            .env_clear()
            .env("HOME", home.path())
            .env("PATH", &bin)
            .current_dir(&home);
        let output = shell.output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(run(), "");
    for (folder, program, output) in [
        (&odd, "/bin/sh", format!("{} claude\n", std::process::id())),
        (&bin, "/bin/echo", "hook claude\n".to_owned()),
    ] {
        fs::create_dir(folder).unwrap();
        symlink(program, folder.join(PROGRAM)).unwrap();
        assert_eq!(run(), output);
    }
}

#[test]
fn a_file_that_cannot_be_edited_is_left_alone_with_its_line_and_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("settings.json");
    let deep = "[".repeat(100_000);
    for (text, message) in [
        (&b"{\n\"a\": 1\n\"b\": 2}"[..], "line 2: not valid JSON"),
        (b"[]", "line 1: the settings must be one object"),
        (b"{\n\"hooks\": []}", "line 2: \"hooks\" must be an object"),
        (
            b"{\"hooks\": {\n\n\"Stop\": {}}}",
            "line 3: \"Stop\" must be a list",
        ),
        (
            b"{\"hooks\": {},\n\"hooks\": {}}",
            "line 2: \"hooks\" appears twice",
        ),
        (b"{\n\"a\": \"caf\xe9\"}", "line 2: the text is not UTF-8"),
        (deep.as_bytes(), "nesting depth"),
    ] {
        fs::write(&path, text).unwrap();
        for refusal in [add(&CLAUDE, &path, &laptop()), remove(&CLAUDE, &path)] {
            let refusal = refusal.unwrap_err().to_string();
            assert!(refusal.contains(message), "{refusal}");
        }
        assert_eq!(fs::read(&path).unwrap(), text);
    }
}

#[test]
fn a_symlink_stays_one_and_its_target_keeps_its_mode() {
    let folder = tempfile::tempdir().unwrap();
    let (link, target) = (
        folder.path().join("settings.json"),
        folder.path().join("dotfiles/claude.json"),
    );
    symlink("dotfiles/claude.json", &link).unwrap();
    assert!(
        add(&CLAUDE, &link, &laptop())
            .unwrap()
            .contains("added 17 hooks")
    );
    assert!(
        add(&CLAUDE, &link, &laptop())
            .unwrap()
            .contains("up to date")
    );
    assert!(remove(&CLAUDE, &link).unwrap().contains("removed 17 hooks"));
    assert!(link.is_symlink() && !target.exists());

    fs::write(&target, "{\"disableAllHooks\": true}").unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o444)).unwrap();
    assert!(
        add(&CLAUDE, &link, &laptop())
            .unwrap_err()
            .to_string()
            .contains("claude.json) is read-only")
    );
    fs::set_permissions(&target, Permissions::from_mode(0o664)).unwrap();
    assert!(add(&CLAUDE, &link, &laptop()).unwrap().contains("added"));
    assert!(link.is_symlink());
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o664
    );
}
