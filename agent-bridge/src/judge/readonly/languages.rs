//! The parts of sed, awk and jq that can only print their input.

use super::{Proof, doubt, require};
use crate::judge::shell::flags::listed;

/// Addresses with commands that print, drop, quit or substitute. No `w`, `r`, `e` or text to append.
pub fn sed(script: &str) -> Proof {
    require(
        sed_commands(script).is_some(),
        || "its sed script may write, read another file or run a program",
    )
}

fn sed_commands(mut rest: &str) -> Option<()> {
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || " \t\n;,$~+!{}".contains(c));
        let mut chars = rest.chars();
        let Some(command) = chars.next() else {
            return Some(());
        };
        rest = chars.as_str();
        match command {
            '/' => {
                rest = after_delimiter(rest, '/', true)?.trim_start_matches('I');
                continue;
            }
            's' | 'y' => {
                let delimiter = chars.next().filter(|c| "/|#,:;=@!%_~".contains(*c))?;
                rest = after_delimiter(chars.as_str(), delimiter, command == 's')?;
                rest = after_delimiter(rest, delimiter, false)?;
                rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiI".contains(c));
            }
            'p' | 'P' | 'd' | 'q' | 'Q' | 'n' | 'N' | 'l' | '=' | 'h' | 'H' | 'g' | 'G' | 'x' => {}
            _ => return None,
        }
        rest = rest.trim_start_matches(' ');
        if !(rest.is_empty() || rest.starts_with([';', '\n', '}'])) {
            return None;
        }
    }
}

/// What follows the next unescaped delimiter. Anything that hides where a `[…]` ends is refused.
fn after_delimiter(text: &str, delimiter: char, is_regex: bool) -> Option<&str> {
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            c if c == delimiter => return Some(chars.as_str()),
            '\n' => return None,
            '\\' => {
                chars.next().filter(|c| *c != '\n')?;
            }
            '[' if is_regex => chars = after_brackets(chars.as_str(), delimiter)?.chars(),
            _ => {}
        }
    }
}

fn after_brackets(text: &str, delimiter: char) -> Option<&str> {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    rest = rest.strip_prefix(']').unwrap_or(rest);
    loop {
        if let Some(class) = rest.strip_prefix("[:").filter(|_| delimiter != ':') {
            rest = class
                .trim_start_matches(|c: char| c.is_ascii_lowercase())
                .strip_prefix(":]")?;
            continue;
        }
        let mut chars = rest.chars();
        match chars.next()? {
            ']' => return Some(chars.as_str()),
            '\\' if chars.as_str().starts_with(']') => return None,
            '[' | '\n' => return None,
            // Some seds end the expression here, and read what follows as flags and commands.
            c if c == delimiter && chars.as_str().contains(['w', 'W', 'r', 'R', 'e']) => {
                return None;
            }
            _ => rest = chars.as_str(),
        }
    }
}

/// Judged on the text alone, patterns and comments included, so that no awk can read it otherwise.
pub fn awk(program: &str) -> Proof {
    const REACHES_OUT: [&str; 10] = [
        "system",
        "getline",
        "ENVIRON",
        "ARGV",
        "ARGC",
        "SYMTAB",
        "PROCINFO",
        "extension",
        "@",
        "\\\n",
    ];
    // Output is redirected only within a `print`, so `>` and `|` before the first one compare or match.
    let code = without_strings(program).unwrap_or_else(|| program.into());
    let printing = code.find("print").map_or("", |at| &code[at..]);
    if REACHES_OUT.iter().any(|word| program.contains(word))
        || printing
            .replace("||", "")
            .replace(">=", "")
            .contains(['>', '|'])
    {
        return doubt("its awk program may write, read another file or run a program");
    }
    let packed: String = program.split_whitespace().collect();
    let may_recurse = packed.contains("func") && packed.contains("){");
    let is_bounded =
        !packed.contains("while(") && packed.split("for(").skip(1).all(is_counted_loop);
    require(
        is_bounded && !may_recurse,
        || "its awk program may never end",
    )
}

/// Only where each quote is sure to open or close a string: none is escaped, or in a pattern or comment.
fn without_strings(program: &str) -> Option<String> {
    let code = program
        .split('"')
        .step_by(2)
        .collect::<Vec<_>>()
        .join("\"\"");
    (!program.contains("\\\"") && !code.contains(['/', '#', '\\'])).then_some(code)
}

/// What follows `for(`, without spaces: `k in counts)` or `i=1;i<=NF;i++)`.
fn is_counted_loop(rest: &str) -> bool {
    let is_name = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let header = rest.split(')').next().unwrap_or(rest);
    match header.split(';').collect::<Vec<_>>()[..] {
        [each] => is_name(each),
        [_, test, step] => step.strip_suffix("++").is_some_and(|counter| {
            let limit = test
                .strip_prefix(counter)
                .and_then(|test| test.strip_prefix('<'));
            limit.is_some_and(|limit| is_name(limit.trim_start_matches('=')))
        }),
        _ => false,
    }
}

/// jq cannot write, but it can read the environment and load files.
pub fn jq(filter: &str) -> Proof {
    let words = filter.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.'));
    // `.env` is a field; `env.HOME` is not.
    let uses = |names| {
        words
            .clone()
            .any(|word| listed(names, word.split('.').next().unwrap_or(word)))
    };
    require(
        !uses("env ENV import include modulemeta"),
        || "its jq filter reads the environment or another file",
    )?;
    require(
        !uses("def repeat while until recurse infinite"),
        || "its jq filter may never end",
    )
}
