//! What a tool call and its result must not show, beyond what redaction finds in any text.

use crate::agents::patched_files;
use beckon_protocol::request::{Ask, Input};
use beckon_redact::sensitive::is_secret_file;
use beckon_redact::{MASK, mask_ask};
use serde_json::Value;
use std::path::Path;

/// The fields that name files or run a command.
const TARGETS: &str =
    "command cmd script file_path filePath notebook_path path paths glob include include_pattern";
/// Spelled like secret files, and searched for in code all the time.
const VARIABLES: [&str; 2] = ["process.env", "import.meta.env"];
/// A shorter secret would be found inside other words.
const MIN_REPEAT: usize = 4;

pub fn patch_in(input: &Value) -> Option<&str> {
    input.as_str().or(input["patchText"].as_str())
}

fn is_secret(path: &str) -> bool {
    !VARIABLES.contains(&path) && is_secret_file(Path::new(path))
}

pub fn names_a_secret_file(input: &Value) -> bool {
    let has_secret_word = |text: &str| {
        let mut words =
            text.split(|sign: char| sign.is_whitespace() || "\"'`;|&<>(){}=,:\\".contains(sign));
        is_secret(text) || words.any(|word| is_secret(word.trim_end_matches('*')))
    };
    match patch_in(input) {
        Some(patch) if patched_files(patch).next().is_some() => patched_files(patch).any(is_secret),
        Some(script) => has_secret_word(script),
        None => TARGETS
            .split(' ')
            .flat_map(|name| texts_in(&input[name]))
            .any(has_secret_word),
    }
}

/// Masks an input as its request's card would, such as what is typed into a password field. A result may repeat that.
pub fn mask_call(tool: &str, input: &mut Value, result: &mut Option<String>) {
    let mut ask = serde_json::json!(Ask::Permission {
        tool: tool.to_owned(),
        input: Input::Arguments {
            json: input.to_string()
        },
        extra: None,
        rules: Vec::new(),
    });
    mask_ask(&mut ask);
    let text = ask["input"]["json"].as_str().unwrap_or(MASK);
    let masked = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    if let Some(result) = result {
        for secret in texts_in(input)
            .into_iter()
            .filter(|secret| secret.len() >= MIN_REPEAT)
        {
            if !texts_in(&masked).contains(&secret) {
                *result = result.replace(secret, MASK);
            }
        }
    }
    *input = masked;
}

/// Hides what a search has found in secret files. It names the file on each line, or above numbered lines.
pub fn mask_matches(result: &str) -> String {
    // A bare word such as `Token` is a secret file's name too, but here it is far more often prose.
    let is_secret = |path: &str| path.contains(['.', '/']) && is_secret(path);
    let mut is_under_secret = false;
    let mut lines = Vec::new();
    for line in result.lines() {
        let number = line
            .trim_start()
            .trim_start_matches("Line ")
            .trim_start_matches('L');
        let after_number = number.trim_start_matches(|sign: char| sign.is_ascii_digit());
        let is_numbered = after_number.len() < number.len() && after_number.starts_with([':', '-']);
        if !is_numbered && line != "--" {
            is_under_secret = is_secret(line.trim_start_matches("File: ").trim_end_matches(':'));
        }
        let mut ends = line
            .match_indices([':', '-'])
            .map(|(at, _)| at)
            .take_while(|at| !line[..*at].contains(' '));
        lines.push(
            match ends.find(|at| at + 1 < line.len() && is_secret(&line[..*at])) {
                _ if is_numbered && is_under_secret => MASK.to_owned(),
                Some(at) => format!("{}{MASK}", &line[..=at]),
                None => line.to_owned(),
            },
        );
    }
    lines.join("\n")
}

fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secret_file_is_known_in_any_field_that_names_files() {
        for input in [
            json!({"pattern": "KEY", "include_pattern": ".env"}),
            json!({"pattern": "KEY", "glob": "**/.env*"}),
            json!({"include": ["README.md", ".env"]}),
            json!({"command": ["bash", "-lc", "cat .env"]}),
        ] {
            assert!(names_a_secret_file(&input), "{input}");
        }
        assert!(!names_a_secret_file(
            &json!({"command": "grep -rn process.env src"})
        ));
    }

    #[test]
    fn matches_in_secret_files_are_hidden_and_no_others() {
        for (found, shown) in [
            (
                "./.env:2:MODE=hush\nsrc/a-b.js:1:MODE",
                "./.env:[redacted]\nsrc/a-b.js:1:MODE",
            ),
            (
                "File: .env\nL1: MODE=hush\n---\nFile: a.js\nL1: MODE",
                "File: .env\n[redacted]\n---\nFile: a.js\nL1: MODE",
            ),
            (
                "/shop/.env:\n  Line 1: MODE=hush",
                "/shop/.env:\n[redacted]",
            ),
            (".env\nREADME.md", ".env\nREADME.md"),
        ] {
            assert_eq!(mask_matches(found), shown);
        }
    }

    #[test]
    fn what_is_typed_into_a_password_field_is_hidden_in_the_result_too() {
        let mut input = json!({"element": "Password field", "text": "hunter2abcX9"});
        let mut result = Some("await field.fill('hunter2abcX9')".to_owned());
        mask_call("mcp__playwright__browser_type", &mut input, &mut result);
        assert_eq!(input, json!({"element": "Password field", "text": MASK}));
        assert_eq!(result.unwrap(), "await field.fill('[redacted]')");
    }
}
