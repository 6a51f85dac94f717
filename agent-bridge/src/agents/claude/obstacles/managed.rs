//! The settings that an organization gives Claude Code: from its server, from a device profile, or in files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::agents::install::obstacles::layer::Layer;
use crate::agents::install::obstacles::{Start, is_yes};

const FOLDER: &str = if cfg!(target_os = "macos") {
    "Library/Application Support/ClaudeCode"
} else {
    "etc/claude-code"
};
const PROFILES: &str = "Library/Managed Preferences";
const PROFILE: &str = "com.anthropic.claudecode.plist";
const OTHER_PROVIDERS: [&str; 3] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

/// Weakest first. The strongest source that says anything is the only one, unless it asks for the others too.
pub fn layers(start: &Start, user_file: &Path, user: Option<&Layer>) -> Vec<Layer> {
    let from_server = Layer::json(&user_file.with_file_name("remote-settings.json"));
    let sources = [
        Vec::from_iter(from_server.filter(|_| asks_the_server(start, user))),
        Vec::from_iter(profile(start)),
        files(&start.root.join(FOLDER)),
        Vec::from_iter(super::option_layer(start, "--managed-settings")),
    ];
    let mut layers: Vec<Layer> = Vec::new();
    for mut source in sources {
        source.retain(|layer| {
            layer
                .settings
                .as_object()
                .is_some_and(|settings| !settings.is_empty())
        });
        layers.splice(0..0, source);
        if !layers.is_empty()
            && layers
                .iter()
                .all(|layer| layer.settings["managedSourcesBehavior"] != "merge")
        {
            break;
        }
    }
    layers
}

/// Through a gateway or another provider, it leaves its copy of the server's settings unread.
fn asks_the_server(start: &Start, user: Option<&Layer>) -> bool {
    let variable = |name: &str| {
        let in_settings = user.and_then(|user| user.settings["env"][name].as_str());
        in_settings
            .map(str::to_owned)
            .or_else(|| (start.variable)(name))
    };
    let is_elsewhere =
        |url: String| !url.is_empty() && !url.starts_with("https://api.anthropic.com");
    !variable("ANTHROPIC_BASE_URL").is_some_and(is_elsewhere)
        && !OTHER_PROVIDERS
            .into_iter()
            .filter_map(variable)
            .any(|value| is_yes(&value))
}

/// A profile exists only on macOS, whose `plutil` reads it.
fn profile(start: &Start) -> Option<Layer> {
    let folder = start.root.join(PROFILES);
    let own = (start.variable)("USER").map(|user| folder.join(user).join(PROFILE));
    let path = own
        .into_iter()
        .chain([folder.join(PROFILE)])
        .find(|path| path.is_file())?;
    let json = Command::new("/usr/bin/plutil")
        .args(["-convert", "json", "-o", "-", "--"])
        .arg(&path)
        .output()
        .ok()?;
    Some(Layer::new(
        path.display().to_string(),
        serde_json::from_slice(&json.stdout).ok()?,
    ))
}

fn files(folder: &Path) -> Vec<Layer> {
    let is_drop_in = |name: &str| name.ends_with(".json") && !name.starts_with('.');
    let entries = fs::read_dir(folder.join("managed-settings.d"))
        .into_iter()
        .flatten()
        .flatten();
    let mut paths: Vec<PathBuf> = entries
        .filter(|entry| is_drop_in(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths.insert(0, folder.join("managed-settings.json"));
    paths.iter().filter_map(|path| Layer::json(path)).collect()
}
