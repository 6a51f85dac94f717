//! Puts Beckon's hooks into a settings text and takes them out again. Pure: no files, no environment.
//!
//! The form is `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`. Each step makes one edit and parses the
//! result, so broken JSON can never come out.
//!
//! Taking out must know what putting in created. That is noted in white space, which travels with
//! a synced file and costs nothing if a formatter drops it: a list that the user had left empty
//! gets a blank first line, and a document that Beckon began has a space after its last brace.

use jsonc_parser::ast::{self, Array, Object};
use jsonc_parser::common::Ranged;
use serde_json::{Map, Value, json};

use super::command::{Launcher, WAKE, is_ours};
use super::installation::Hook;
use super::json::{Container, Fault, Style, parse, strip_newline};
use crate::agents::Agent;

const BOM: &str = "\u{feff}";
const NEW_DOCUMENT: &str = "{} \n";

/// Each costs a parse of the file. Installing never makes more than one for each hook.
const MAX_ENTRIES: usize = 200;

/// One of Beckon's handlers, as found in the file.
struct Entry<'a> {
    event: &'a str,
    handler: &'a Object<'a>,
    command: &'a str,
    /// Its group has a matcher, so it misses some of the events.
    narrowed: bool,
    /// Its index in the root, the events, the event's groups and the group's handlers.
    path: [usize; 4],
}

impl Entry<'_> {
    fn serves(&self, hook: &Hook) -> bool {
        self.event == hook.event && !self.narrowed && self.command.contains(WAKE) == hook.wakes
    }
}

/// `text`, or a new file, with exactly the agent's hooks of Beckon's in it.
pub fn add(text: Option<&str>, agent: &Agent, launcher: &Launcher) -> Result<String, Fault> {
    let (bom, body) = split_bom(text.unwrap_or_default());
    let mut body = match (text, parse(body)?) {
        (None, _) => NEW_DOCUMENT.to_owned(),
        (_, None) => format!("{body}\n{NEW_DOCUMENT}"),
        _ => body.to_owned(),
    };
    let style = Style::of(&body);
    let handlers = handlers(&body, agent, launcher);
    for (hook, handler) in agent.installation.hooks.iter().zip(&handlers) {
        body = put(&body, &style, agent, hook, handler)?;
    }
    while let Some(path) = stale(&body, agent)? {
        body = take(&body, &path)?;
    }
    Ok(format!("{bom}{body}"))
}

/// `text` without Beckon's hooks; `None` if Beckon made the file and nothing else is in it.
pub fn remove(text: &str, agent: &Agent) -> Result<Option<String>, Fault> {
    let (bom, body) = split_bom(text);
    if parse(body)?.is_none() {
        return Ok(Some(text.to_owned()));
    }
    let mut body = body.to_owned();
    while let Some(path) = entries(&body, &root(&body)?, agent)?
        .last()
        .map(|entry| entry.path)
    {
        body = take(&body, &path)?;
    }
    let body = match body.strip_suffix(NEW_DOCUMENT) {
        Some("") if bom.is_empty() => return Ok(None),
        Some(blank) => blank.strip_suffix('\n').unwrap_or(&body),
        None => &body,
    };
    Ok(Some(format!("{bom}{body}")))
}

/// Settings that hold nothing but Beckon's hooks, spelled as in `installed`.
pub fn alone(installed: Option<&str>, agent: &Agent, launcher: &Launcher) -> Value {
    let mut events = Map::new();
    for (hook, handler) in agent.installation.hooks.iter().zip(handlers(
        split_bom(installed.unwrap_or_default()).1,
        agent,
        launcher,
    )) {
        if let Value::Array(groups) = events.entry(hook.event).or_insert(json!([])) {
            groups.push(json!({ "hooks": [handler] }));
        }
    }
    json!({ "hooks": events })
}

pub fn count(text: &str, agent: &Agent) -> usize {
    commands(text, agent).len()
}

/// The command of each of Beckon's hooks in `text`.
pub fn commands(text: &str, agent: &Agent) -> Vec<String> {
    let (_, body) = split_bom(text);
    let Ok(root) = root(body) else {
        return Vec::new();
    };
    entries(body, &root, agent)
        .unwrap_or_default()
        .iter()
        .map(|entry| entry.command.to_owned())
        .collect()
}

fn split_bom(text: &str) -> (&str, &str) {
    text.strip_prefix(BOM)
        .map_or(("", text), |body| (BOM, body))
}

/// The handler that each of the agent's hooks should have.
fn handlers(text: &str, agent: &Agent, launcher: &Launcher) -> Vec<Value> {
    let root = root(text).ok();
    let entries = root
        .as_ref()
        .and_then(|root| entries(text, root, agent).ok())
        .unwrap_or_default();
    let handler = |hook: &Hook| {
        let installed = entries
            .iter()
            .find(|entry| entry.serves(hook))
            .or(entries.first());
        let arguments = format!("hook {}{}", agent.name, if hook.wakes { WAKE } else { "" });
        let command = launcher.command(&arguments, installed.map(|entry| entry.command));
        let mut handler = json!({ "type": "command", "command": command });
        if let Some(label) = agent.installation.label {
            handler["name"] = label.into();
        }
        if hook.wakes {
            handler["asyncRewake"] = true.into();
        }
        if let Some(timeout) = hook.timeout {
            handler["timeout"] = timeout.into();
        }
        handler
    };
    agent.installation.hooks.iter().map(handler).collect()
}

fn put(
    text: &str,
    style: &Style,
    agent: &Agent,
    hook: &Hook,
    handler: &Value,
) -> Result<String, Fault> {
    let root = root(text)?;
    if let Some(entry) = entries(text, &root, agent)?
        .iter()
        .find(|entry| entry.serves(hook))
    {
        let current = serde_json::from_str::<Value>(entry.handler.text(text))
            .is_ok_and(|found| found == *handler);
        return Ok(if current {
            text.to_owned()
        } else {
            style.replace(text, entry.handler, handler)
        });
    }
    let group = json!({ "hooks": [handler] });
    let Some(events) = root.get_object("hooks") else {
        return Ok(Container::object(&root).append(
            text,
            style,
            Some("hooks"),
            &json!({ hook.event: [group] }),
        ));
    };
    let (container, key, value) = match events.get_array(hook.event) {
        Some(groups) => (Container::array(groups), None, group),
        None => (Container::object(events), Some(hook.event), json!([group])),
    };
    let mut text = container.append(text, style, key, &value);
    if container.count() == 0 {
        text.insert_str(container.inside(), style.newline);
    }
    Ok(text)
}

/// An entry that is a duplicate, or for an event that Beckon no longer hooks.
fn stale(text: &str, agent: &Agent) -> Result<Option<[usize; 4]>, Fault> {
    let root = root(text)?;
    let mut entries = entries(text, &root, agent)?;
    for hook in agent.installation.hooks {
        if let Some(index) = entries.iter().position(|entry| entry.serves(hook)) {
            entries.remove(index);
        }
    }
    Ok(entries.first().map(|entry| entry.path))
}

/// Removes the item at `path`, and whatever held nothing else.
fn take(text: &str, path: &[usize]) -> Result<String, Fault> {
    let root = root(text)?;
    let Some((container, index)) = locate(&root, path) else {
        return Ok(text.to_owned());
    };
    let mut smaller = container.remove(text, index);
    if container.count() > 1 || path.len() == 1 {
        return Ok(smaller);
    }
    let (before, inside) = smaller.split_at(container.inside());
    if path.len() == 4 || inside.starts_with([']', '}']) {
        return take(text, &path[..path.len() - 1]);
    }
    if let Some(rest) = strip_newline(inside) {
        smaller = [before, rest].concat();
    }
    Ok(smaller)
}

fn locate(root: &Object, path: &[usize]) -> Option<(Container, usize)> {
    let events = || root.properties.get(path[0])?.value.as_object();
    let groups = || events()?.properties.get(path[1])?.value.as_array();
    let container = match path.len() {
        1 => Container::object(root),
        2 => Container::object(events()?),
        3 => Container::array(groups()?),
        _ => Container::array(
            groups()?
                .elements
                .get(path[2])?
                .as_object()?
                .get_array("hooks")?,
        ),
    };
    Some((container, *path.last()?))
}

fn root(text: &str) -> Result<Object<'_>, Fault> {
    let cause = "the settings must be one object, {…}".to_owned();
    match parse(text)? {
        Some(ast::Value::Object(root)) => Ok(root),
        Some(other) => Err(Fault::at(text, &other, cause)),
        None => Err(Fault { line: 1, cause }),
    }
}

/// Beckon's entries, after checking the shape of all that may have to be edited.
fn entries<'a>(text: &str, root: &'a Object<'a>, agent: &Agent) -> Result<Vec<Entry<'a>>, Fault> {
    let Some((at_root, events)) = only(text, root, "hooks")? else {
        return Ok(Vec::new());
    };
    let events = events
        .as_object()
        .ok_or_else(|| Fault::at(text, events, "\"hooks\" must be an object, {…}".to_owned()))?;
    for Hook { event, .. } in agent.installation.hooks {
        if let Some((_, groups)) =
            only(text, events, event)?.filter(|(_, groups)| groups.as_array().is_none())
        {
            return Err(Fault::at(
                text,
                groups,
                format!("\"{event}\" must be a list, […]"),
            ));
        }
    }
    let mut entries = Vec::new();
    for (at_event, event) in events.properties.iter().enumerate() {
        for (at_group, group) in objects(event.value.as_array()) {
            for (at_handler, handler) in objects(group.get_array("hooks")) {
                let command = handler
                    .get_string("command")
                    .filter(|command| is_ours(&command.value, agent.name));
                entries.extend(command.map(|command| {
                    Entry {
                        event: event.name.as_str(),
                        handler,
                        command: &command.value,
                        narrowed: group
                            .get_string("matcher")
                            .is_some_and(|matcher| !["", "*"].contains(&&*matcher.value)),
                        path: [at_root, at_event, at_group, at_handler],
                    }
                }));
            }
        }
    }
    match entries.get(MAX_ENTRIES) {
        Some(entry) => Err(Fault::at(
            text,
            entry.handler,
            format!("Beckon's hook is repeated over {MAX_ENTRIES} times"),
        )),
        None => Ok(entries),
    }
}

fn objects<'a>(array: Option<&'a Array<'a>>) -> impl Iterator<Item = (usize, &'a Object<'a>)> {
    let elements = array.into_iter().flat_map(|array| &array.elements);
    elements
        .enumerate()
        .filter_map(|(index, element)| Some((index, element.as_object()?)))
}

/// Of two equal keys an agent reads only one, and the user should choose which.
fn only<'a>(
    text: &str,
    object: &'a Object<'a>,
    key: &str,
) -> Result<Option<(usize, &'a ast::Value<'a>)>, Fault> {
    let mut found = object
        .properties
        .iter()
        .enumerate()
        .filter(|(_, property)| property.name.as_str() == key);
    match (found.next(), found.next()) {
        (_, Some((_, second))) => Err(Fault::at(
            text,
            second,
            format!("\"{key}\" appears twice and must be merged into one"),
        )),
        (first, None) => Ok(first.map(|(index, property)| (index, &property.value))),
    }
}
