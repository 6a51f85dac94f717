//! The parts of sed, awk and jq that can only print their input.

use super::{Proof, doubt};
use crate::shell::flags::listed;

/// Addresses with commands that print, drop, quit or substitute. No `w`, `r`, `e` or text to append.
pub fn sed(script: &str) -> Proof {
    match sed_commands(script) {
        Some(()) => Ok(()),
        None => doubt("its sed script may write, read another file or run a program"),
    }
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
                let delimiter = chars.next().filter(|c| "/|#,:@!%_~".contains(*c))?;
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

/// What follows the next unescaped delimiter. seds disagree on whether one inside `[…]` ends a
/// regular expression, so there it is refused, as is anything that hides where the brackets end.
fn after_delimiter(text: &str, delimiter: char, is_regex: bool) -> Option<&str> {
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            c if c == delimiter => return Some(chars.as_str()),
            '\n' => return None,
            '\\' => _ = chars.next().filter(|c| *c != '\n')?,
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
            rest = class.trim_start_matches(|c: char| c.is_ascii_lowercase()).strip_prefix(":]")?;
            continue;
        }
        let mut chars = rest.chars();
        match chars.next()? {
            ']' => return Some(chars.as_str()),
            '\\' if chars.as_str().starts_with(']') => return None,
            c if c == delimiter || c == '[' || c == '\n' => return None,
            _ => rest = chars.as_str(),
        }
    }
}

/// Judged on the text alone, strings and patterns included, so that no awk can read it otherwise.
pub fn awk(program: &str) -> Proof {
    const REACHES_OUT: [&str; 10] =
        ["system", "getline", "ENVIRON", "ARGV", "ARGC", "SYMTAB", "PROCINFO", "extension", "@", "\\\n"];
    // Output is redirected only within a `print`, so `>` and `|` before the first one compare or match.
    let printing = program.find("print").map_or("", |at| &program[at..]);
    if REACHES_OUT.iter().any(|word| program.contains(word))
        || printing.replace("||", "").replace(">=", "").contains(['>', '|'])
    {
        return doubt("its awk program may write, read another file or run a program");
    }
    Ok(())
}

/// jq cannot write, but it can read the environment and load files.
pub fn jq(filter: &str) -> Proof {
    let mut words = filter.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.'));
    // `.env` is a field; `env.HOME` is not.
    let reaches_out = |word: &str| listed("env ENV import include modulemeta", word.split('.').next().unwrap_or(word));
    if words.any(reaches_out) {
        return doubt("its jq filter reads the environment or another file");
    }
    Ok(())
}
