//! Gemini CLI runs hooks where `hooksConfig` lets it, and only in a folder that is trusted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agents::Agent;
use crate::agents::install::obstacles::layer::{Layer, deciding, setting};
use crate::agents::install::obstacles::{Obstacle, Start};

const SYSTEM_FOLDER: &str = if cfg!(target_os = "macos") {
    "Library/Application Support/GeminiCli"
} else {
    "etc/gemini-cli"
};
const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Its settings, weakest first, and why it does not trust its folder.
fn settings(start: &Start, file: &Path) -> (Vec<Layer>, Option<Obstacle>) {
    let system = (start.variable)("GEMINI_CLI_SYSTEM_SETTINGS_PATH").map_or_else(
        || start.root.join(SYSTEM_FOLDER).join("settings.json"),
        PathBuf::from,
    );
    let defaults = (start.variable)("GEMINI_CLI_SYSTEM_DEFAULTS_PATH").map_or_else(
        || system.with_file_name("system-defaults.json"),
        PathBuf::from,
    );

    let mut layers = Vec::new();
    layers.extend(administrators(&defaults, start.root));
    layers.extend(Layer::json_with_comments(file));
    let above_the_users = layers.len();
    layers.extend(administrators(&system, start.root));
    let distrust = start
        .folder
        .and_then(|folder| distrust(start, folder, file, &layers));
    if let Some(folder) = start.folder.filter(|_| distrust.is_none())
        && let Some(project) = Layer::json_with_comments(&folder.join(".gemini/settings.json"))
    {
        layers.insert(above_the_users, project);
    }
    (layers, distrust)
}

/// It then opens on its dialog for choosing a way to sign in, whatever keys its environment has.
pub fn lacks_sign_in(start: &Start, file: &Path) -> bool {
    let (layers, _) = settings(start, file);
    deciding(&layers, "/security/auth/selectedType").is_none()
}

pub fn find(agent: &Agent, start: &Start, file: &Path) -> Option<Obstacle> {
    let (layers, distrust) = settings(start, file);

    if let Some(source) = setting(&layers, "/hooksConfig/enabled", false) {
        return Some(Obstacle::new(
            format!("\"hooksConfig.enabled\" is false in {source}"),
            "remove that setting",
        ));
    }
    // It knows a hook by its name, and every layer's list counts.
    let is_ours = |name: &str| Some(name) == agent.installation.label;
    for layer in &layers {
        let disabled = layer.get("/hooksConfig/disabled").and_then(Value::as_array);
        if disabled
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .any(is_ours)
        {
            let cause = format!("\"hooksConfig.disabled\" in {} lists them", layer.source);
            return Some(Obstacle::new(cause, "take them off that list"));
        }
    }
    distrust
}

/// It passes over a system file that anyone but the administrator could have written.
fn administrators(path: &Path, root: &Path) -> Option<Layer> {
    let administrator = root.metadata().ok()?.uid();
    for part in path.ancestors().take_while(|part| *part != root) {
        let metadata = part.metadata().ok()?;
        if metadata.uid() != administrator || metadata.mode() & WRITABLE_BY_OTHERS != 0 {
            return None;
        }
    }
    Layer::json_with_comments(path)
}

fn distrust(start: &Start, folder: &Path, file: &Path, layers: &[Layer]) -> Option<Obstacle> {
    if (start.variable)("GEMINI_RESTRICTED_MODE").as_deref() == Some("true") {
        return Some(Obstacle::of_variable("GEMINI_RESTRICTED_MODE"));
    }
    if start.has_option("--skip-trust") {
        return None;
    }
    match (start.variable)(TRUST_VARIABLE).as_deref() {
        Some("true") => return None,
        Some("false") => return Some(Obstacle::of_variable(TRUST_VARIABLE)),
        _ => {}
    }
    // An editor that it is connected to decides in place of the file.
    let is_in_editor = setting(layers, "/ide/enabled", true).is_some();
    if is_in_editor || setting(layers, "/security/folderTrust/enabled", false).is_some() {
        return None;
    }
    let rules = (start.variable)("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        .map_or_else(|| file.with_file_name("trustedFolders.json"), PathBuf::from);
    let is_trusted =
        Layer::json_with_comments(&rules).and_then(|rules| trust_in(&rules.settings, folder));
    let folder = folder.display();
    let rules = rules.display();
    match is_trusted {
        Some(true) => None,
        Some(false) => Some(Obstacle::new(
            format!("{rules} says not to trust {folder}"),
            "run `/permissions trust` in Gemini CLI there",
        )),
        None => Some(Obstacle {
            is_first_trust: true,
            ..Obstacle::new(
                format!("{folder} is not yet trusted in {rules}"),
                "start `gemini` there, and trust it",
            )
        }),
    }
}

/// The longest rule that covers the folder decides.
fn trust_in(rules: &Value, folder: &Path) -> Option<bool> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = real(folder);
    let covers = |(path, level): &(&String, &Value)| {
        let path = Path::new(path);
        let top = if **level == "TRUST_PARENT" {
            path.parent().unwrap_or(path)
        } else {
            path
        };
        folder.starts_with(real(top))
    };
    let (_, level) = rules
        .as_object()?
        .iter()
        .filter(covers)
        .max_by_key(|(path, _)| path.len())?;
    Some(*level != "DO_NOT_TRUST")
}
