//! Claude Code's switches for hooks. Hooks in the managed settings outlast most of them.

mod faults;
mod managed;

use crate::sys::files::decode;
use std::path::Path;

use serde_json::Value;

use crate::agents::Agent;
use crate::agents::install::command::is_ours;
use crate::agents::install::obstacles::layer::{Layer, deciding, handlers, plain_json, setting};
use crate::agents::install::obstacles::{Obstacle, Start, is_yes, read};
use crate::judge::place::repository_of;

const ALL_OFF: &str = "/disableAllHooks";
const ASK_ADMINISTRATOR: &str =
    "ask your administrator to lift that, or to add Beckon's hooks there";

pub fn find(agent: &Agent, start: &Start, file: &Path) -> Option<Obstacle> {
    let user = load(file);
    let given = option_layer(start, "--settings");
    let is_given = given.as_ref().is_some_and(|layer| has_ours(agent, layer));
    let managed = managed::layers(start, file, user.as_ref());
    let is_managed = managed.iter().any(|layer| has_ours(agent, layer));

    let user = user.filter(|_| exclusion(start, "user").is_none());
    // A project's settings cannot set these variables.
    let with_variables: Vec<Layer> = user.iter().chain(&given).chain(&managed).cloned().collect();
    if let Some(obstacle) = mode(start, &with_variables, "--bare", "CLAUDE_CODE_SIMPLE") {
        return Some(obstacle);
    }
    if let Some(source) = setting(&managed, ALL_OFF, true) {
        let cause = format!("\"disableAllHooks\" is true in {source}");
        return Some(Obstacle::new(cause, "ask your administrator to lift that"));
    }
    if is_managed {
        return None;
    }
    if let Some(obstacle) = mode(
        start,
        &with_variables,
        "--safe-mode",
        "CLAUDE_CODE_SAFE_MODE",
    ) {
        return Some(obstacle);
    }
    if let Some(obstacle) = lock(&managed) {
        return Some(obstacle);
    }
    if !is_given && let Some(obstacle) = exclusion(start, "user").or_else(|| ignored(file)) {
        return Some(obstacle);
    }

    let mut layers = Vec::from_iter(user);
    layers.extend(project_layers(start));
    layers.extend(given);
    layers.extend(managed);
    let source = setting(&layers, ALL_OFF, true)?;
    Some(Obstacle::new(
        format!("\"disableAllHooks\" is true in {source}"),
        "remove that setting",
    ))
}

/// In `--settings`, or in the managed settings.
pub fn has_hooks_elsewhere(agent: &Agent, start: &Start, file: &Path) -> bool {
    let mut layers = managed::layers(start, file, load(file).as_ref());
    layers.extend(option_layer(start, "--settings"));
    layers.iter().any(|layer| has_ours(agent, layer))
}

fn has_ours(agent: &Agent, layer: &Layer) -> bool {
    let is_ours = |command: &Value| {
        command
            .as_str()
            .is_some_and(|command| is_ours(command, agent.name))
    };
    handlers(&layer.settings)
        .iter()
        .any(|found| is_ours(&found.handler["command"]))
}

/// A file that it ignores turns nothing off.
fn load(path: &Path) -> Option<Layer> {
    Layer::json(path).filter(|layer| faults::first(&layer.settings).is_none())
}

fn ignored(file: &Path) -> Option<Obstacle> {
    let (fault, fix) = match plain_json(&decode(read(file)?.as_bytes())) {
        Ok(settings) => (
            faults::first(&settings)?,
            "correct that (`claude doctor` lists every fault)",
        ),
        Err(fault) => fault,
    };
    Some(Obstacle::new(
        format!("it ignores the whole of {}, as {fault}", file.display()),
        fix,
    ))
}

/// The last such option counts, and holds JSON or a path.
fn option_layer(start: &Start, option: &str) -> Option<Layer> {
    let value = start.values(&[option]).pop()?;
    if value.trim_start().starts_with('{') {
        return Some(Layer::new(
            format!("its {option} option"),
            serde_json::from_str(value).ok()?,
        ));
    }
    Layer::json(&start.resolve(value))
}

fn project_layers(start: &Start) -> Vec<Layer> {
    let Some(folder) = start.folder else {
        return Vec::new();
    };
    let mut layers = Vec::new();
    if exclusion(start, "project").is_none() {
        // What a repository shares can turn hooks off, but not on again.
        let shared = load(&folder.join(".claude/settings.json"));
        layers.extend(shared.filter(|layer| layer.get(ALL_OFF) == Some(&Value::Bool(true))));
    }
    if exclusion(start, "local").is_none() {
        for folder in [folder].into_iter().chain(repository_of(folder)) {
            layers.extend(load(&folder.join(".claude/settings.local.json")));
        }
    }
    layers
}

/// What keeps it from reading the `user`, `project` or `local` settings.
fn exclusion(start: &Start, source: &str) -> Option<Obstacle> {
    if let Some(obstacle) = mode(start, &[], "--restricted", "CLAUDE_CODE_RESTRICTED") {
        return Some(obstacle);
    }
    let sources = start.values(&["--setting-sources"]).pop()?;
    if sources.split(',').any(|listed| listed.trim() == source) {
        return None;
    }
    let fix = "add it, or start Claude Code with `agent-bridge run`";
    Some(Obstacle::new(
        format!("its --setting-sources leaves out \"{source}\""),
        fix,
    ))
}

/// A mode that an option turns on, or a variable, which the `env` of these layers may set too.
fn mode(start: &Start, layers: &[Layer], option: &str, variable: &str) -> Option<Obstacle> {
    if start.has_option(option) {
        return Some(Obstacle::of_option(option));
    }
    match deciding(layers, &format!("/env/{variable}")) {
        Some((value, source)) => is_yes(value.to_string().trim_matches('"')).then(|| {
            Obstacle::new(
                format!("\"env\" in {source} sets {variable}"),
                "remove that variable",
            )
        }),
        None => start
            .session_variable(variable)
            .filter(|value| is_yes(value))
            .map(|_| Obstacle::of_variable(variable)),
    }
}

/// A lock with a value of the wrong type counts as set.
fn lock(managed: &[Layer]) -> Option<Obstacle> {
    let is_set = |value: &Value| *value != false && *value != "false";
    if let Some((value, source)) = deciding(managed, "/allowManagedHooksOnly")
        && is_set(value)
    {
        return Some(Obstacle::new(
            format!("\"allowManagedHooksOnly\" is set in {source}"),
            ASK_ADMINISTRATOR,
        ));
    }
    // Lists add up, as far back as the last value that is not one.
    for layer in managed.iter().rev() {
        let is_locked = match layer.get("/strictPluginOnlyCustomization") {
            None => continue,
            Some(Value::Array(parts)) if parts.iter().all(|part| part != "hooks") => continue,
            Some(value) => is_set(value),
        };
        let cause = format!(
            "\"strictPluginOnlyCustomization\" in {} covers hooks",
            layer.source
        );
        return is_locked.then(|| Obstacle::new(cause, ASK_ADMINISTRATOR));
    }
    None
}
