//! Values for which Claude Code ignores a whole settings file. These are the keys that people write by hand;
//! it has many more, and only it knows them all.

use serde_json::Value;

type Test = fn(&Value) -> bool;

/// What a value must be, how to tell, and the keys for which that holds.
const SHAPES: [(&str, Test, &[&str]); 8] = [
    (
        "text",
        Value::is_string,
        &["model", "apiKeyHelper", "outputStyle", "language"],
    ),
    (
        "true or false",
        Value::is_boolean,
        &[
            "disableAllHooks",
            "includeCoAuthoredBy",
            "alwaysThinkingEnabled",
            "enableAllProjectMcpServers",
            "spinnerTipsEnabled",
            "respectGitignore",
            "sandbox.enabled",
        ],
    ),
    (
        "an object",
        Value::is_object,
        &["env", "permissions", "enabledPlugins", "sandbox"],
    ),
    ("an object", |value| !value.is_string(), &["attribution"]),
    (
        "an object with a \"type\"",
        |value| value["type"].is_string(),
        &["statusLine"],
    ),
    (
        "a list",
        Value::is_array,
        &[
            "permissions.allow",
            "permissions.ask",
            "permissions.deny",
            "permissions.additionalDirectories",
        ],
    ),
    (
        "a number above 0",
        |value| value.as_f64().is_some_and(|days| days > 0.0),
        &["cleanupPeriodDays"],
    ),
    (
        "a permission mode",
        |value| MODES.iter().any(|mode| value == mode),
        &["permissions.defaultMode"],
    ),
];
const MODES: [&str; 7] = [
    "default",
    "manual",
    "auto",
    "plan",
    "acceptEdits",
    "dontAsk",
    "bypassPermissions",
];
/// A malformed hook is passed over, unless it is for one of these events, where it may have been a guard.
const GUARDING_EVENTS: [&str; 2] = ["PreToolUse", "PermissionRequest"];

pub fn first(settings: &Value) -> Option<String> {
    for (shape, fits, keys) in SHAPES {
        for key in keys {
            if settings
                .pointer(&format!("/{}", key.replace('.', "/")))
                .is_some_and(|value| !fits(value))
            {
                return Some(format!("\"{key}\" is not {shape}"));
            }
        }
    }
    for event in GUARDING_EVENTS {
        let mut groups = settings["hooks"][event].as_array().into_iter().flatten();
        if let Some(index) = groups.position(|group| !is_group(group)) {
            return Some(format!(
                "entry {} of \"hooks.{event}\" is malformed",
                index + 1
            ));
        }
    }
    None
}

fn is_group(group: &Value) -> bool {
    group.get("matcher").is_none_or(Value::is_string)
        && group["hooks"]
            .as_array()
            .is_some_and(|handlers| handlers.iter().all(is_handler))
}

fn is_handler(handler: &Value) -> bool {
    handler["type"].is_string()
        && (handler["type"] != "command" || handler["command"].is_string())
        && handler.get("timeout").is_none_or(Value::is_number)
}
