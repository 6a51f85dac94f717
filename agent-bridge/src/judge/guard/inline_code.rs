//! Which paths a one-off script in Python, JavaScript, Ruby, Perl or PHP writes or deletes.
//! It reads the calls that do so and the strings that they are given, and is no interpreter.

use std::collections::HashMap;

use super::changes::Reach;
use crate::judge::shell::flags::listed;

/// Calls that change their first argument, or the path that they are called on.
const CHANGE: &str = "writeFile writeFileSync appendFile appendFileSync createWriteStream \
    writeTextFile writeTextFileSync write_text write_bytes file_put_contents unlink unlinkSync \
    remove removeSync rm rmSync rm_f rm_rf rmtree truncate truncateSync touch File.write File.delete \
    Bun.write";
/// Calls that change both of their arguments.
const MOVE: &str = "rename renameSync move mv os.replace";
/// Calls that change their second argument.
const COPY: &str = "copy copy2 copyfile copyFile copyFileSync cp cpSync symlink symlinkSync";
/// How far a call's arguments are read. A path is never longer.
const MAX_ARGUMENT_BYTES: usize = 512;

pub fn is_interpreter(name: &str) -> bool {
    name.starts_with("python") || listed("node nodejs bun deno ruby perl php", name)
}

pub fn changes(code: &str) -> Vec<(String, Reach)> {
    let mut paths: HashMap<&str, String> = HashMap::new();
    let mut changes = Vec::new();
    for statement in code.split(['\n', ';']) {
        let mut quote = None;
        for (at, c) in statement.char_indices() {
            match (c, quote) {
                ('\'' | '"' | '`', None) => quote = Some(c),
                (_, Some(open)) => quote = quote.filter(|_| c != open),
                ('#', None) => break,
                ('(', None) => changes.extend(call(statement, at, &paths)),
                _ => {}
            }
        }
        if let Some((left, right)) = statement.split_once('=') {
            let is_content = ["read", "load", "parse", "open("]
                .iter()
                .any(|w| right.contains(w));
            let name = left.split_whitespace().last().unwrap_or_default();
            let path = if is_content {
                String::new()
            } else {
                path_in(right, &paths)
            };
            paths.insert(name.trim_start_matches('$'), path);
        }
    }
    changes
}

/// What the call whose `(` is at this offset changes.
fn call(statement: &str, at: usize, paths: &HashMap<&str, String>) -> Vec<(String, Reach)> {
    let before = &statement[..at];
    let receiver = before.trim_end_matches(is_name_char);
    let name = &before[receiver.len()..];
    let owner = receiver.trim_end_matches('.');
    let dotted = &before[owner.trim_end_matches(is_name_char).len()..];
    let is = |list| listed(list, name) || listed(list, dotted);
    if !(is(CHANGE) || is(MOVE) || is(COPY) || listed("open openSync fopen", name)) {
        return Vec::new();
    }
    let arguments = arguments(&statement[at + 1..]);
    let argument = |at: usize| path_in(arguments.get(at).unwrap_or(&""), paths);
    let subject = || {
        let from = owner.ceil_char_boundary(owner.len().saturating_sub(MAX_ARGUMENT_BYTES));
        path_in(
            owner[from..].rsplit(['=', ':']).next().unwrap_or_default(),
            paths,
        )
    };
    let is_mode = |argument: &&str| {
        let mode = argument
            .trim()
            .trim_start_matches("mode=")
            .strip_prefix(['\'', '"']);
        let mode = mode.unwrap_or_default().trim_end_matches(['\'', '"']);
        listed("w a x wb ab wt w+ a+ r+ > >>", mode)
    };
    let targets = match name {
        "write_text" | "write_bytes" => vec![subject()],
        _ if is(CHANGE) && argument(0).is_empty() => vec![subject()],
        _ if is(CHANGE) => vec![argument(0)],
        _ if is(MOVE) => vec![argument(0), argument(1)],
        _ if is(COPY) => vec![argument(1)],
        _ => match arguments.iter().position(is_mode) {
            Some(0) => vec![subject()],
            Some(_) => vec![argument(0), argument(2)],
            None => Vec::new(),
        },
    };
    let reach = if is(COPY) { Reach::File } else { Reach::Inside };
    let named = targets.into_iter().filter(|path| !path.is_empty());
    named.map(|path| (path, reach)).collect()
}

fn arguments(text: &str) -> Vec<&str> {
    let mut arguments = Vec::new();
    let mut from = 0;
    let mut depth = 0;
    for (at, c) in text.char_indices().take(MAX_ARGUMENT_BYTES) {
        match c {
            ',' | ')' if depth == 0 => {
                arguments.push(&text[from..at]);
                from = at + 1;
                if c == ')' {
                    break;
                }
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    arguments
}

/// The strings and known variables of an expression, joined as a path.
fn path_in(expression: &str, paths: &HashMap<&str, String>) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for (at, piece) in expression.split(['\'', '"', '`']).enumerate() {
        if at % 2 == 1 {
            parts.push(piece);
        } else {
            let names = piece.split(|c| !is_name_char(c));
            parts.extend(names.filter_map(|name| paths.get(name).map(String::as_str)));
        }
    }
    parts.retain(|part| !part.is_empty() && !listed("fs os path HOME", part));
    match parts.iter().map(|part| part.len()).sum::<usize>() {
        0..=MAX_ARGUMENT_BYTES => parts.join("/"),
        _ => String::new(),
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
