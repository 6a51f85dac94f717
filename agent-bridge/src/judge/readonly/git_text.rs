//! git's commands that print files' text. git is asked which files those are, and none may be secret.

use std::collections::BTreeSet;

use super::args::{Arg, Parsed};
use super::git::{PATCH, Request, SUMMARY, has_any, words};
use super::project::tidy;
use super::{Proof, doubt, require, search};
use crate::judge::shell::flags::listed;

/// `log`, `diff` and `show`.
pub fn changes(request: &Request) -> Proof {
    let Request { name, parsed, .. } = request;
    if parsed.has("--no-index") {
        return parsed
            .paths()
            .try_for_each(|path| search::everything_below(path, request.folder));
    }
    if let Some(path) = parsed
        .paths()
        .find(|path| *name == "diff" && request.git.is_left_by(path))
    {
        return doubt(format!(
            "{path} leaves the repository, so git may compare any two files"
        ));
    }
    if *name == "diff"
        && parsed.dashes.is_none()
        && parsed.operands.len() == 2
        && parsed.paths().all(|side| side.find(':') > Some(0))
    {
        return two_files(request);
    }
    let is_quiet = parsed.has("--quiet") && (*name == "diff" || parsed.flags.len() == 1);
    let is_summary = *name == "log" || has_any(parsed, SUMMARY) || is_quiet;
    // Which commits or files a search by `-S` or `-G` lists tells what is in them.
    let reads_text = !is_summary || has_any(parsed, PATCH) || parsed.has("-S -G");
    // Given a file's id, `show` prints it whatever the flags say.
    if *name == "show" || *name == "diff" && reads_text {
        only_commits(request, revisions(parsed))?;
    }
    if !reads_text {
        return Ok(());
    }
    // Seen from a subfolder alone, a file that was moved there is new, so a filter picks other files.
    if parsed.has("--diff-filter -S -G") && request.git.may_be_relative(parsed.has("--relative")) {
        return doubt("which files it would print from this folder cannot be told");
    }
    // A file in conflict is printed whatever the filter says.
    if *name == "diff" && parsed.has("--diff-filter -S -G") {
        listed_files(
            request,
            &[
                "diff",
                "--name-status",
                "-z",
                "--no-relative",
                "--diff-filter=U",
            ],
        )?;
    }
    // The same command, printing names in place of text. Our flags go after its own, before its paths.
    let (flags, paths) = request.args.split_at(parsed.flags_end);
    let mut question = vec![*name];
    // What `--graph` implies, where any order that the command chooses outweighs it.
    question.extend(
        ["--topo-order", "--parents"]
            .iter()
            .filter(|_| parsed.has("--graph")),
    );
    for flag in flags.iter().map(|arg| arg.text.as_str()) {
        match flag {
            "--check" | "--exit-code" | "--quiet" | "-s" | "--no-patch" | "--name-only"
            | "--graph" => {}
            flag => question.push(flag),
        }
    }
    question.extend(["--name-status", "-z", "--no-relative"]);
    question.extend((*name != "diff").then_some("--format="));
    let paths: Vec<&str> = paths.iter().map(|arg| arg.text.as_str()).collect();
    // With a glob's extra matches, a count would pick other commits than the command does.
    if *name != "diff" && parsed.has("-# -n --max-count --skip") {
        parsed
            .operands
            .iter()
            .try_for_each(|operand| operand.plain().map(drop))?;
    }
    // `--grep` searches a commit's notes too, if the command's format shows them.
    if parsed.has("--grep") {
        listed_files(request, &[&question[..], &["--notes"], &paths].concat())?;
    }
    listed_files(request, &[question, paths].concat())
}

/// Naming a secret file is a doubt even where git has nothing to print for it today.
fn names_no_secret(request: &Request, operands: &[&Arg]) -> Proof {
    let mut paths = operands
        .iter()
        .filter(|operand| !operand.text.starts_with(':'));
    paths.try_for_each(|path| request.git.not_secret(&path.text))
}

pub fn listed_files(request: &Request, question: &[&str]) -> Proof {
    names_no_secret(request, &request.parsed.operands)?;
    let answer = request.git.ask(question, "")?;
    let mut files: Vec<&str> = answer
        .split(['\0', '\n'])
        .filter(|file| file.len() > 1)
        .collect();
    files.sort_unstable();
    files.dedup();
    // A merge has a letter for each parent, and lists a file that it renames by its new name alone.
    let is_renaming =
        |status: &&str| status.contains(['R', 'C']) && status.chars().all(|c| "ACDMRT".contains(c));
    require(
        !files.iter().any(is_renaming),
        || "a merge renames a file, and its old name cannot be told",
    )?;
    files
        .into_iter()
        .try_for_each(|file| request.git.not_secret(file))
}

fn revisions<'a>(parsed: &Parsed<'a>) -> Vec<&'a str> {
    parsed
        .paths()
        .take(parsed.dashes.unwrap_or(usize::MAX))
        .collect()
}

/// A file's or folder's id has no name to judge it by.
fn only_commits(request: &Request, revisions: Vec<&str>) -> Proof {
    let ends = revisions
        .iter()
        .flat_map(|range| range.split(".."))
        .map(|end| end.trim_start_matches(['.', '^']));
    // What looks like a range may be one name: git reads `ANY-gID` as that id.
    let ends = ends.chain(
        revisions
            .iter()
            .copied()
            .filter(|whole| whole.contains("-g")),
    );
    let is_head = |end: &&str| {
        let (name, steps) = end.split_at(end.find(['~', '^']).unwrap_or(end.len()));
        name == "HEAD"
            && steps
                .chars()
                .all(|c| c.is_ascii_digit() || "~^".contains(c))
    };
    let ends: Vec<&str> = ends
        .filter(|end| !end.is_empty() && !is_head(end))
        .collect();
    if let Some(odd) = ends.iter().find(|end| end.contains([':', '\n'])) {
        return doubt(format!("which files {odd} stands for cannot be told"));
    }
    if ends.is_empty() {
        return Ok(());
    }
    let input: String = ends.iter().map(|end| format!("{end}^{{}}\n")).collect();
    let kinds = request
        .git
        .ask(&["cat-file", "--batch-check=%(objecttype)"], &input)?;
    let are_commits = kinds
        .lines()
        .all(|kind| kind == "commit" || kind.ends_with(" missing"));
    require(
        are_commits,
        || "it names a file or folder by its id, so what it holds cannot be told",
    )
}

/// `REV:PATH`, where the path is from the top unless it starts with a dot and a slash.
fn file_at_revision(request: &Request, operand: &str) -> Proof {
    let (revision, path) = operand.split_once(':').unwrap_or_default();
    // git looks for a range and for `ANY-gID` first. No revision starts with a slash, so `../` begins no range.
    let is_id = |text: &str| text.bytes().take_while(u8::is_ascii_hexdigit).count() >= 4;
    if operand.starts_with(":/")
        || operand.contains(['{', '\n', '\r'])
        || revision.contains("..")
        || path.replace("../", "/").contains("..")
        || path.split("-g").skip(1).any(is_id)
    {
        return doubt(format!("which file {operand} stands for cannot be told"));
    }
    only_commits(request, vec![revision])?;
    // `:2:PATH` is a side of a merge.
    for path in [path, path.split_once(':').map_or(path, |(_, path)| path)] {
        request.git.not_secret(path)?;
        request
            .folder
            .project
            .not_secret(&tidy(&request.folder.cwd.join(path)))?;
    }
    Ok(())
}

/// `git diff REV:PATH REV:PATH`, where neither is a folder.
fn two_files(request: &Request) -> Proof {
    require(
        files_at_revisions(request)? == "blob\nblob\n",
        || "it does not compare two files",
    )
}

/// Each operand's kind, on a line. One that is "missing" would be read as a pattern of paths.
fn files_at_revisions(request: &Request) -> Proof<String> {
    let operands = words(request)?;
    operands
        .iter()
        .try_for_each(|operand| file_at_revision(request, operand))?;
    request.git.ask(
        &["cat-file", "--batch-check=%(objecttype)"],
        &operands.join("\n"),
    )
}

pub fn show(request: &Request) -> Proof {
    let parsed = &request.parsed;
    if parsed.has("--all --tags --remotes") {
        return doubt("a tag may point at a file, which `git show` would print");
    }
    // Other flags may add commits to what it prints.
    let is_plain = |(flag, _): &(&str, _)| {
        listed(
            "--color --no-color --no-textconv --no-ext-diff --text",
            flag,
        )
    };
    let names_files =
        !parsed.operands.is_empty() && parsed.paths().all(|operand| operand.contains(':'));
    if parsed.dashes.is_some() || !names_files || !parsed.flags.iter().all(is_plain) {
        return changes(request);
    }
    let are_files = files_at_revisions(request)?
        .lines()
        .all(|kind| listed("blob tree", kind));
    require(are_files, || "git has no such file at that revision")
}

pub fn cat_file(request: &Request) -> Proof {
    match request.parsed.paths().last() {
        _ if request.parsed.has("-t -s -e") => Ok(()),
        Some(operand) if operand.contains(':') => file_at_revision(request, operand),
        // A folder prints as a list of names.
        Some(operand) if operand.ends_with("^{tree}") => Ok(()),
        operand => only_commits(request, Vec::from_iter(operand)),
    }
}

pub fn grep(request: &Request) -> Proof {
    let parsed = &request.parsed;
    let skip = usize::from(!parsed.has("-e"));
    let dashes = parsed.dashes.unwrap_or(parsed.operands.len());
    if dashes < skip {
        return doubt("`git grep` has no pattern before `--`");
    }
    parsed.operands[..skip]
        .iter()
        .try_for_each(|pattern| pattern.plain().map(drop))?;
    let operands: Vec<&str> = parsed.paths().collect();
    let (revisions, paths) = operands[skip..].split_at(dashes - skip);
    only_commits(request, revisions.to_vec())?;
    names_no_secret(request, &parsed.operands[skip..])?;
    // Every file that it searches has a line that matches nothing in particular.
    let mut question = vec!["grep", "-z", "-l", "-a", "--full-name", "-e", ""];
    question.extend(parsed.has("--cached").then_some("--cached"));
    question.extend(
        revisions
            .iter()
            .chain(parsed.dashes.map(|_| &"--"))
            .chain(paths),
    );
    let answer = request.git.ask(&question, "")?;
    let folders: BTreeSet<&str> = answer
        .split('\0')
        .filter_map(|file| Some(file.rsplit_once('/')?.0))
        .collect();
    folders
        .into_iter()
        .try_for_each(|folder| request.git.is_no_link(folder))?;
    answer.split('\0').try_for_each(|file| {
        request.git.not_secret(file)?;
        file.split_once(':')
            .map_or(Ok(()), |(_, path)| request.git.not_secret(path))
    })
}

pub fn blame(request: &Request) -> Proof {
    // A line of this file that names no commit is printed in an error.
    request.git.may_show_files_in("blame.ignorerevsfile")?;
    request
        .parsed
        .paths()
        .try_for_each(|path| request.folder.contents(path))
}
