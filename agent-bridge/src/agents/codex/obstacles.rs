//! Codex runs a hook while its `hooks` feature is on, its administrator lets it, and its user has trusted that
//! very entry.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use beckon_protocol::ids::Digest;
use serde_json::{Value, json};

use crate::agents::Agent;
use crate::agents::install::command::is_ours;
use crate::agents::install::obstacles::layer::{Handler, Layer, handlers, plain_json, setting};
use crate::agents::install::obstacles::{Obstacle, Start, read};
use crate::judge::place::repository_around;

const SYSTEM_FOLDER: &str = "etc/codex";
/// The feature's older name still works, and gives way to the newer.
const FEATURE_NAMES: [&str; 2] = ["hooks", "codex_hooks"];
const DEFAULT_TIMEOUT: u64 = 600;

pub fn find(agent: &Agent, start: &Start, file: &Path) -> Option<Obstacle> {
    let system = start.root.join(SYSTEM_FOLDER);
    let requirements = Vec::from_iter(Layer::toml(&system.join("requirements.toml")));
    if let Some(source) = setting(&requirements, "/allow_managed_hooks_only", true) {
        let fix = "ask your administrator to lift that, or to add Beckon's hooks there";
        return Some(Obstacle::new(
            format!("allow_managed_hooks_only is true in {source}"),
            fix,
        ));
    }

    let users = user_layers(start, file);
    let options = option_layers(start);
    let mut layers = Vec::from_iter(Layer::toml(&system.join("config.toml")));
    layers.extend(users.clone());
    layers.extend(project_layers(start, &users));
    layers.extend(options.clone());
    layers.extend(Layer::toml(&system.join("managed_config.toml")));
    layers.extend(requirements);
    if let Some(obstacle) = feature_off(&layers) {
        return Some(obstacle);
    }

    let document = match parse(&read(file)?) {
        Ok(document) => document,
        Err((fault, fix)) => {
            return Some(Obstacle::new(
                format!("it ignores {}, as {fault}", file.display()),
                fix,
            ));
        }
    };
    // Neither a project nor the system can trust a hook for the user.
    distrust(agent, start, file, &document, &[users, options].concat())
}

fn user_layers(start: &Start, file: &Path) -> Vec<Layer> {
    if start.has_option("--ignore-user-config") {
        return Vec::new();
    }
    let mut layers = Vec::from_iter(Layer::toml(&file.with_file_name("config.toml")));
    if let Some(profile) = start.values(&["-p", "--profile"]).last() {
        layers.extend(Layer::toml(
            &file.with_file_name(format!("{profile}.config.toml")),
        ));
    }
    layers
}

/// From the top of the repository down to the working folder, where the project is trusted.
fn project_layers(start: &Start, users: &[Layer]) -> Vec<Layer> {
    let Some(folder) = start.folder else {
        return Vec::new();
    };
    let folder = start
        .values(&["-C", "--cd"])
        .last()
        .map_or(folder.to_owned(), |moved| folder.join(moved));
    let top = repository_around(&folder);
    let is_trusted = |folder: &Path| {
        let name = folder.to_string_lossy();
        users
            .iter()
            .any(|layer| layer.settings["projects"][&*name]["trust_level"] == "trusted")
    };
    let mut layers = Vec::new();
    for folder in folder
        .ancestors()
        .take_while(|folder| folder.starts_with(top))
    {
        if is_trusted(folder) || is_trusted(top) {
            layers.extend(Layer::toml(&folder.join(".codex/config.toml")));
        }
    }
    layers.reverse();
    layers
}

fn option_layers(start: &Start) -> Vec<Layer> {
    let mut layers = Vec::new();
    for assignment in start.values(&["-c", "--config"]) {
        layers.extend(
            toml::from_str(assignment)
                .ok()
                .map(|settings| Layer::new("its -c option", settings)),
        );
    }
    for (option, is_on) in [("--enable", true), ("--disable", false)] {
        for feature in start.values(&[option]) {
            layers.push(Layer::new(
                format!("its {option} option"),
                json!({ "features": { feature: is_on } }),
            ));
        }
    }
    layers
}

fn feature_off(layers: &[Layer]) -> Option<Obstacle> {
    let key = |name: &str| format!("/features/{name}");
    let name = FEATURE_NAMES
        .into_iter()
        .find(|name| layers.iter().any(|layer| layer.get(&key(name)).is_some()))?;
    let source = setting(layers, &key(name), false)?;
    Some(Obstacle::new(
        format!("features.{name} is false in {source}"),
        "remove that",
    ))
}

/// The error is a fault and its fix.
fn parse(text: &str) -> Result<Value, (String, &'static str)> {
    if text.starts_with('\u{feff}') {
        return Err((
            "it starts with a byte order mark".into(),
            "save it as UTF-8 without one",
        ));
    }
    let document = plain_json(text)?;
    let mut keys = document
        .as_object()
        .into_iter()
        .flat_map(|object| object.keys());
    match keys.find(|key| !["hooks", "description"].contains(&key.as_str())) {
        Some(key) => Err((
            format!("it does not know the key {key:?}"),
            "remove that key",
        )),
        None => Ok(document),
    }
}

fn distrust(
    agent: &Agent,
    start: &Start,
    file: &Path,
    document: &Value,
    layers: &[Layer],
) -> Option<Obstacle> {
    let real_folder = file.parent()?.canonicalize().ok()?;
    let spellings = [file.to_owned(), real_folder.join(agent.installation.file)];

    let mut all = 0;
    let mut disabled = Vec::new();
    let mut changed = Vec::new();
    let mut untrusted = Vec::new();
    for found in handlers(document) {
        if !found.handler["command"]
            .as_str()
            .is_some_and(|command| is_ours(command, agent.name))
        {
            continue;
        }
        all += 1;
        let place = format!(
            "{}:{}:{}",
            snake_case(found.event),
            found.group_index,
            found.index
        );
        let keys = spellings
            .each_ref()
            .map(|file| format!("{}:{place}", file.display()));
        let state = |field: &str| {
            let states = layers
                .iter()
                .rev()
                .map(|layer| &layer.settings["hooks"]["state"]);
            states
                .flat_map(|states| keys.iter().filter_map(|key| states[key].get(field)))
                .next()
        };
        if state("enabled").is_some_and(|enabled| *enabled == false) {
            disabled.push(found.event);
        }
        match state("trusted_hash") {
            None => untrusted.push(found.event),
            Some(trusted) if hash(&found).is_some_and(|hash| *trusted != hash) => {
                changed.push(found.event)
            }
            Some(_) => {}
        }
    }

    let which = |events: &[&str]| match events.len() == all {
        true => "them".to_owned(),
        false => format!("those for {}", events.join(", ")),
    };
    let config = file.with_file_name("config.toml");
    let file = file.display();
    let config = config.display();
    let review = "start `codex`, and at \"Hooks need review\" trust Beckon's";
    if !disabled.is_empty() {
        let cause = format!("you have turned {} off in {config}", which(&disabled));
        Some(Obstacle::new(cause, "turn them on with `/hooks` in Codex"))
    } else if start.has_option("--dangerously-bypass-hook-trust") {
        None
    } else if start.has_option("--ignore-user-config") {
        Some(Obstacle::of_option("--ignore-user-config"))
    } else if !changed.is_empty() {
        Some(Obstacle::new(
            format!(
                "you have not trusted {} since they changed in {file}",
                which(&changed)
            ),
            review,
        ))
    } else if !untrusted.is_empty() {
        let cause = format!("you have not trusted {} in {file}", which(&untrusted));
        Some(Obstacle {
            is_first_trust: true,
            ..Obstacle::new(cause, review)
        })
    } else {
        None
    }
}

/// What Codex records when an entry is trusted: the SHA-256 of its JSON, with sorted keys and defaults filled in.
/// `None` for an entry with more in it than `install` writes.
fn hash(found: &Handler) -> Option<String> {
    let is_plain = |key: &String| ["type", "command", "timeout"].contains(&key.as_str());
    if found.group.get("matcher").is_some() || !found.handler.as_object()?.keys().all(is_plain) {
        return None;
    }
    let default = if ["SessionEnd", "Interrupt"].contains(&found.event) {
        1
    } else {
        DEFAULT_TIMEOUT
    };
    let timeout = found.handler["timeout"].as_u64().unwrap_or(default);
    let handler = json!({ "async": false, "command": found.handler["command"], "timeout": timeout, "type": "command" });
    let identity = json!({ "event_name": snake_case(found.event), "hooks": [handler] });
    let digest = URL_SAFE_NO_PAD
        .decode(Digest::of(identity.to_string().as_bytes()).to_string())
        .ok()?;
    Some(format!("sha256:{}", beckon_protocol::ids::hex(&digest)))
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
