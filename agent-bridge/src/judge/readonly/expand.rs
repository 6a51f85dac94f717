//! Turns words into the arguments that a program would get: quotes, braces and globs, and no more.

use std::path::Path;

use super::args::Arg;
use super::project::Folder;
use super::{Doubt, Proof, doubt};
use crate::judge::shell::{Part, Word, glob};

/// A word that is plain text, without its quotes.
pub fn text(word: &Word) -> Proof<String> {
    pattern(word).map(|pattern| glob::unescape(&pattern))
}

fn pattern(word: &Word) -> Proof<String> {
    let mut pattern = String::new();
    for part in &word.0 {
        match part {
            Part::Bare(text) => pattern.push_str(text),
            Part::Quoted(text) => pattern.push_str(&glob::escape(text)),
            Part::Variable(name, _) => return doubt(format!("it uses the variable ${name}")),
            Part::Substitution(_) => return doubt("it has a substitution"),
            Part::Unknown => return doubt("it has an expansion whose result is not known"),
        }
    }
    if pattern.contains(|c: char| c.is_control() && !"\n\t\r".contains(c)) {
        return doubt("it has a control character");
    }
    Ok(pattern)
}

pub fn words(words: &[Word], folder: &Folder) -> Proof<Vec<Arg>> {
    let mut args = Vec::new();
    for word in words {
        let pattern = pattern(word)?;
        let choices =
            glob::braces(&pattern).ok_or(Doubt("its braces make too many words".into()))?;
        let is_list = choices.len() > 1;
        for choice in choices {
            folder.project.spend(1)?;
            refuse_other_expansions(&choice, is_list)?;
            let text = glob::unescape(&choice);
            let matches = if glob::has_wildcard(&choice) {
                matches(&choice, folder)?
            } else {
                Vec::new()
            };
            if matches
                .iter()
                .any(|path| path.starts_with(['-', '+', ':', '^']))
            {
                return doubt(format!(
                    "{text} matches a file whose name would be read as a flag or an exclusion"
                ));
            }
            // The matches may be too many, in which case the shell passes the pattern as it is.
            // git then matches it by rules of its own, under which `[.]*` finds `.env`.
            let is_loose = glob::has_active(&choice, &['[', '?']) || choice.contains("**");
            if matches.is_empty() || is_loose || folder.cwd.join(&text).symlink_metadata().is_ok() {
                args.push(Arg::new(text, !matches.is_empty()));
            }
            args.extend(matches.into_iter().map(|path| Arg::new(path, true)));
        }
    }
    Ok(args)
}

fn refuse_other_expansions(pattern: &str, is_list: bool) -> Proof {
    // zsh makes `=ls` the path of `ls`; Bash expands a `~` after `=` or `:` in `a=b`.
    let names_program = pattern
        .strip_prefix('=')
        .is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let is_home = pattern.starts_with('~') || pattern.contains("=~") || pattern.contains(":~");
    if is_home || names_program {
        return doubt(format!(
            "{} is outside the project",
            glob::unescape(pattern)
        ));
    }
    // `{a..z}` is a sequence and `{NAME}>file` sets a variable. Git's `@{1}` is neither.
    let braces = pattern
        .replace("@{", "")
        .replace("^{", "")
        .replace("%{", "");
    let is_sequence = pattern
        .split('{')
        .skip(1)
        .any(|rest| rest.split('}').next().is_some_and(|s| s.contains("..")));
    // Bash reads `@{a},b}` as a list of `a}` and `b`.
    let may_split = is_sequence || glob::has_active(pattern, &[',']);
    let is_odd =
        glob::has_active(&braces, &['{']) || may_split && glob::has_active(pattern, &['{']);
    if is_odd || is_list && (pattern.is_empty() || glob::has_active(pattern, &['{', '}'])) {
        return doubt("it has braces that shells read in different ways");
    }
    Ok(())
}

/// Every path that the glob may match, in Bash or zsh.
fn matches(pattern: &str, folder: &Folder) -> Proof<Vec<String>> {
    if pattern.contains("***") {
        return doubt("`***` follows links in zsh");
    }
    let mut paths = vec![String::new()];
    let mut names = pattern.split('/').peekable();
    let mut is_globbed = false;
    while let Some(name) = names.next() {
        let slash = if names.peek().is_some() { "/" } else { "" };
        let mut found = Vec::new();
        for path in paths {
            if !glob::has_wildcard(name) {
                // Whether the glob matches tells whether that folder has this name.
                if is_globbed && !name.is_empty() {
                    folder.name(&path)?;
                }
                found.push(format!("{path}{}{slash}", glob::unescape(name)));
                continue;
            }
            let mut pending = vec![path];
            while let Some(path) = pending.pop() {
                // `**` stands for each folder too, in which a search also finds what is hidden.
                found.extend((name == "**").then(|| path.clone()));
                for (entry, is_folder) in entries(&path, name, folder)? {
                    match name == "**" && is_folder {
                        true => pending.push(format!("{path}{entry}/")),
                        false => found.push(format!("{path}{entry}{slash}")),
                    }
                }
            }
        }
        is_globbed |= glob::has_wildcard(name);
        found.retain(|path| {
            !is_globbed || path.is_empty() || folder.cwd.join(path).symlink_metadata().is_ok()
        });
        paths = found;
    }
    paths.retain(|path| !path.is_empty());
    Ok(paths)
}

fn entries(path: &str, pattern: &str, folder: &Folder) -> Proof<Vec<(String, bool)>> {
    let real = folder.name(if path.is_empty() { "." } else { path })?;
    let entries = folder.project.entries(Path::new(&real))?;
    // Before 5.2, Bash lets `.*` match `..`.
    let entries = entries
        .into_iter()
        .map(|(name, kind)| (name, kind.is_dir()))
        .chain([("..".into(), false)]);
    Ok(entries
        .filter(|(name, _)| glob::may_match_name(pattern, name))
        .collect())
}
