//! A request's input, where one field can say that another is secret: a path beside a file's text, or the label
//! of a form's field beside what is typed into it.

use std::cmp::Reverse;

use beckon_protocol::request::{Ask, Input};
use serde_json::{Deserializer, Map, Value};

use super::arguments::redact_arguments;
use super::values::is_literal;
use super::{MASK, files, into_text, mask, redact, secrets};
use crate::sensitive::{listed, mentions_secret, words};

// Tools name their fields as they like, so each of these lists is of a field's last word.
const PATHS: &str = "path file filename filepath destination uri";
const FILE_TEXTS: &str =
    "content contents text string str data body source old new patch diff replacement";
const LABELS: &str =
    "element selector locator label name field placeholder target id key type description";
const TYPED: &str = "text value values input keys string plaintext";
const COMMANDS: &str = "args argv arguments command cmd";

/// A shorter secret would be found inside other words.
const MIN_REPEAT: usize = 4;
/// Secrets of one command that are looked for in the rest of its request.
const MAX_REPEATS: usize = 256;

/// What the fields around a value say of it.
#[derive(Clone, Copy, Default)]
struct Context {
    in_secret_file: bool,
    in_secret_field: bool,
}

/// Redacts an [`Ask`] in its JSON form, and gives whether that changed it.
pub fn mask_ask(ask: &mut Value) -> bool {
    let before = ask.clone();
    if let Ok(Ask::Permission {
        tool,
        mut input,
        mut extra,
        mut rules,
    }) = serde_json::from_value(before.clone())
    {
        if let Input::Command {
            command,
            description,
        } = &mut input
        {
            let rules = rules.iter_mut().map(|rule| &mut rule.text);
            mask_repeats(command, rules.chain(description).chain(&mut extra));
        }
        mask_input(&tool, &mut input, &mut extra);
        *ask = serde_json::json!(Ask::Permission {
            tool,
            input,
            extra,
            rules
        });
    }
    mask_strings(ask);
    *ask != before
}

/// A suggested rule quotes one part of a command, such as `echo VALUE`, without the part that made the value a secret.
fn mask_repeats<'a>(command: &str, texts: impl Iterator<Item = &'a mut String>) {
    let found = secrets(command.as_bytes())
        .into_iter()
        .filter_map(|span| command.get(span));
    let mut hidden: Vec<&str> = found
        .filter(|secret| secret.len() >= MIN_REPEAT)
        .take(MAX_REPEATS)
        .collect();
    hidden.sort_by_key(|secret| Reverse(secret.len()));
    for text in texts {
        for secret in hidden.iter().filter(|secret| !MASK.contains(**secret)) {
            *text = text.replace(secret, MASK);
        }
    }
}

fn mask_input(tool: &str, input: &mut Input, extra: &mut Option<String>) {
    // A tool that is named for secrets, such as `set_secret`, is given one as its value.
    let mut context = Context {
        in_secret_field: mentions_secret(tool),
        ..Context::default()
    };
    match input {
        Input::Write {
            path,
            content,
            overwrites,
        } if files::is_secret(path.as_bytes()) => {
            context.in_secret_file = true;
            mask_file_text(content);
            if let Some(overwritten) = overwrites {
                overwritten.text = None;
            }
        }
        Input::Edit { path, edits } if files::is_secret(path.as_bytes()) => {
            context.in_secret_file = true;
            for edit in edits {
                mask_file_text(&mut edit.old);
                mask_file_text(&mut edit.new);
            }
        }
        Input::Arguments { json } => mask_json(json, context),
        _ => {}
    }
    if let Some(extra) = extra {
        mask_json(extra, context);
    }
}

fn mask_file_text(text: &mut String) {
    let mut spans = Vec::new();
    files::find(text.as_bytes(), 0..text.len(), &mut spans);
    *text = into_text(mask(text.as_bytes(), spans));
}

/// `json` is one or more indented values. It keeps its form unless something in it is hidden.
fn mask_json(json: &mut String, context: Context) {
    let Ok(given) = Deserializer::from_str(json)
        .into_iter()
        .collect::<Result<Vec<Value>, _>>()
    else {
        return;
    };
    let mut values = given.clone();
    for value in &mut values {
        mask_value("", value, context);
    }
    if values != given {
        *json = values
            .iter()
            .map(|value| format!("{value:#}"))
            .collect::<Vec<_>>()
            .join("\n");
    }
}

fn mask_value(field: &str, value: &mut Value, context: Context) {
    let is_typed = context.in_secret_field && is_one_of(TYPED, field);
    match value {
        Value::Object(fields) => {
            let context = context_in(fields, context);
            for (name, value) in fields {
                mask_value(name, value, context);
            }
        }
        Value::Array(items) => {
            if is_one_of(COMMANDS, field) {
                mask_command(items);
            }
            for item in items {
                mask_value(field, item, context);
            }
        }
        Value::String(text)
            if is_typed && is_literal(text.trim_start_matches(['$', '{', '<', '%']).as_bytes()) =>
        {
            *text = MASK.to_owned();
        }
        Value::Number(_) if is_typed => *value = MASK.into(),
        Value::String(text) if context.in_secret_file && is_one_of(FILE_TEXTS, field) => {
            mask_file_text(text)
        }
        // Out of its JSON, a script has its own quotes and line ends again.
        Value::String(text) => *text = redact(text).into_owned(),
        _ => {}
    }
}

fn context_in(fields: &Map<String, Value>, outer: Context) -> Context {
    let texts = |list: &'static str| {
        let named = fields.iter().filter(move |(name, _)| is_one_of(list, name));
        named.filter_map(|(_, value)| value.as_str())
    };
    Context {
        in_secret_file: outer.in_secret_file
            || texts(PATHS).any(|path| files::is_secret(path.as_bytes())),
        in_secret_field: outer.in_secret_field || texts(LABELS).any(mentions_secret),
    }
}

fn mask_command(items: &mut [Value]) {
    let arguments: Option<Vec<String>> = items
        .iter()
        .map(|item| item.as_str().map(str::to_owned))
        .collect();
    for (item, redacted) in items
        .iter_mut()
        .zip(redact_arguments(&arguments.unwrap_or_default()))
    {
        *item = redacted.into();
    }
}

fn is_one_of(list: &str, field: &str) -> bool {
    words(field.as_bytes())
        .last()
        .is_some_and(|last| listed(list, last))
}

fn mask_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask_strings),
        Value::Object(fields) => fields.values_mut().for_each(mask_strings),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn shown(tool: &str, input: Value) -> (Value, bool) {
        let mut ask =
            json!({"type": "permission", "tool": tool, "input": input, "extra": null, "rules": []});
        let is_masked = mask_ask(&mut ask);
        (ask["input"].take(), is_masked)
    }

    fn arguments(tool: &str, given: Value) -> Value {
        let (input, _) = shown(
            tool,
            json!({"type": "arguments", "json": format!("{given:#}")}),
        );
        serde_json::from_str(input["json"].as_str().unwrap()).unwrap()
    }

    #[test]
    fn a_write_of_a_secret_file_shows_its_names_and_none_of_its_values() {
        let content = "PORT=3000\r\nMAILER='plain words'\n# was tulip\nswordfish\nDEBUG=true\n";
        let write = |path| json!({"type": "write", "path": path, "content": content, "overwrites": {"bytes": 5, "text": "tulip"}});
        let (input, is_masked) = shown("Write", write("/srv/shop/.env.local"));
        assert_eq!(
            input["content"],
            "PORT=3000\r\nMAILER='[redacted]'\n[redacted]\n[redacted]\nDEBUG=true\n"
        );
        assert_eq!(
            (&input["overwrites"], is_masked),
            (&json!({"bytes": 5, "text": null}), true)
        );
        for path in ["/srv/shop/.env.example", "/srv/shop/src/password.ts"] {
            assert_eq!(shown("Write", write(path)), (write(path), false));
        }
    }

    #[test]
    fn a_commands_secret_is_hidden_in_its_description_and_in_the_rules_on_offer() {
        let ask = |secret: &str| {
            let command = format!("echo {secret} | gcloud secrets create db");
            let input = json!({"type": "command", "command": command, "description": format!("Stores {secret}")});
            let rule = json!({"text": format!("Always allow Bash(echo {secret})"), "saved_in": "", "changes_mode": false});
            json!({"type": "permission", "tool": "Bash", "input": input, "extra": null, "rules": [rule]})
        };
        let mut shown = ask("tulip");
        assert!(mask_ask(&mut shown));
        assert_eq!(shown, ask(MASK));
    }

    #[test]
    fn an_edit_of_a_secret_file_hides_both_sides() {
        let edits = json!([{"old": "tulip", "new": "  \"mailer\": \"orchid\",", "all": false}]);
        let (input, _) = shown(
            "Edit",
            json!({"type": "edit", "path": "serviceAccountKey.json", "edits": edits}),
        );
        assert_eq!(
            input["edits"],
            json!([{"old": MASK, "new": "  \"mailer\": \"[redacted]\",", "all": false}])
        );
    }

    #[test]
    fn what_a_browser_types_into_a_secret_field_is_hidden_and_its_neighbours_are_not() {
        let typed = |element: &str| {
            arguments(
                "browser_type",
                json!({"element": element, "ref": "e7", "text": "tulip"}),
            )
        };
        for element in [
            "Password",
            "Confirm your password textbox",
            "input[type=password]",
            "#apiKey",
            "Card PIN",
        ] {
            assert_eq!(
                typed(element),
                json!({"element": element, "ref": "e7", "text": MASK})
            );
        }
        for element in ["Email", "Search by keyword", "Passenger name"] {
            assert_eq!(typed(element)["text"], "tulip");
        }
        let form = |password| json!({"fields": [{"name": "User", "value": "robin"}, {"name": "Password", "value": password}]});
        assert_eq!(arguments("browser_fill_form", form("$tulip")), form(MASK));
    }

    #[test]
    fn another_tools_files_commands_and_secrets_are_hidden_too() {
        let edit =
            |text| json!({"path": "gcp-key.json", "edits": [{"oldText": text, "newText": text}]});
        assert_eq!(
            arguments("mcp__files__edit_file", edit("tulip")),
            edit(MASK)
        );
        let stored = |value| json!({"name": "MAILER", "value": value});
        assert_eq!(
            arguments("mcp__cloud__set_secret", stored("tulip")),
            stored(MASK)
        );
        assert_eq!(
            arguments("mcp__cloud__set_label", stored("tulip")),
            stored("tulip")
        );
        let run = |option| json!({"args": ["mysql", option, "shop"]});
        assert_eq!(
            arguments("mcp__box__run", run("-pZq7|vLm2")),
            run("-p[redacted]")
        );
    }
}
