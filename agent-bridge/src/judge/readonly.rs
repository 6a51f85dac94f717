//! Proves that a shell command only reads ordinary files of the project, or says why it cannot.
//!
//! Everything here is a list of what is allowed: a program, a flag or a piece of syntax that is not
//! named is a doubt. This module does not know whether auto-approve is on, nor any agent. It looks
//! at the disk for the paths that a command names, and runs git only for a git command.

mod args;
mod expand;
mod find;
mod git;
mod git_settings;
mod git_setup;
mod git_text;
mod languages;
mod programs;
mod project;
mod reserved;
mod search;
mod secrets;

use std::path::PathBuf;

use crate::judge::place::Place;
use crate::judge::shell::flags::listed;
use crate::judge::shell::{Command, Job, Kind, Redirect, Script, When, Word};
use args::Arg;
pub use project::read_settings;
use project::{Folder, Project};
pub use reserved::Reserved;

/// Why a command must ask, as the end of a sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Doubt(String);

impl Doubt {
    pub fn unread_rules() -> Self {
        Doubt("a settings file that may hold your own rules cannot be read".into())
    }
}

type Proof<T = ()> = Result<T, Doubt>;

fn doubt<T>(reason: impl Into<String>) -> Proof<T> {
    Err(Doubt(reason.into()))
}

fn require<T: Into<String>>(holds: bool, reason: impl FnOnce() -> T) -> Proof {
    if holds { Ok(()) } else { doubt(reason()) }
}

/// Folders that the shell may be in at one point, after `cd`s that may or may not have run.
type Cwds = Vec<PathBuf>;
/// More than this and the command is no quick look around.
const MAX_CWDS: usize = 8;

/// Variables that change only how output looks. A pager may only be turned off.
const HARMLESS_VARIABLES: &str =
    "LANG LC_ALL LC_COLLATE LC_CTYPE LC_NUMERIC LC_TIME TZ NO_COLOR COLUMNS";

pub fn prove(script: &Script, place: &Place, reserved: &Reserved) -> Result<(), Doubt> {
    if script.is_empty() {
        return doubt("there is no command");
    }
    let project = Project::open(place, reserved)?;
    let cwd = project.start()?;
    list(script, &project, vec![cwd]).map(drop)
}

fn list(script: &Script, project: &Project, cwds: Cwds) -> Proof<Cwds> {
    script
        .iter()
        .try_fold(cwds, |cwds, next| job(next, project, cwds))
}

fn job(job: &Job, project: &Project, cwds: Cwds) -> Proof<Cwds> {
    if job.background {
        return doubt("it leaves a command running in the background");
    }
    let mut succeeded = cwds;
    let mut failed = Cwds::new();
    for pipeline in &job.pipelines {
        let from = std::mem::take(if pipeline.when == When::Failed {
            &mut failed
        } else {
            &mut succeeded
        });
        // No folder is left only after a `cd` that cannot fail. What follows its `||` is proved anyway.
        let from = if from.is_empty() {
            succeeded.clone()
        } else {
            from
        };
        for cwd in from {
            let mut after = Cwds::new();
            for (stage, next) in pipeline.commands.iter().enumerate() {
                after = command(
                    next,
                    &Folder::new(project, &cwd, stage > 0 && next.redirects.is_empty()),
                )?;
                if after != [cwd.clone()] && (pipeline.commands.len() > 1 || pipeline.negated) {
                    return doubt("it changes folder inside a pipeline");
                }
            }
            let is_cd = after != [cwd.clone()]
                && matches!(pipeline.commands[..], [Command { kind: Kind::Simple { .. }, ref redirects }] if redirects.is_empty());
            if !is_cd {
                // A redirect that fails stops its command, so the shell may also have stayed.
                failed = union(failed, union(after.clone(), vec![cwd])?)?;
            }
            succeeded = union(succeeded, after)?;
        }
        if pipeline.commands.is_empty() {
            return doubt("it has an empty pipeline");
        }
    }
    union(succeeded, failed)
}

fn union(mut cwds: Cwds, more: Cwds) -> Proof<Cwds> {
    cwds.extend(more);
    cwds.sort();
    cwds.dedup();
    if cwds.len() > MAX_CWDS {
        return doubt("it changes folder too often to follow");
    }
    Ok(cwds)
}

/// Proves one command, and gives the folders that it may leave the shell in.
fn command(command: &Command, folder: &Folder) -> Proof<Cwds> {
    folder.project.spend(1)?;
    for next in &command.redirects {
        redirect(next, folder)?;
    }
    let here = || vec![folder.cwd.to_owned()];
    match &command.kind {
        Kind::Simple { assignments, words } => {
            for (name, value) in assignments {
                assignment(name, value, words.is_empty())?;
            }
            let args = expand::words(words, folder)?;
            match args.split_first() {
                Some((name, args)) if name.plain()? == "cd" => Ok(vec![folder.enter(args)?]),
                _ => program(&args, folder).map(|()| here()),
            }
        }
        Kind::Group(body) => list(body, folder.project, here()),
        // The parser takes `((a; b))` for subshells. To Bash it is arithmetic, where quotes stop no `$( )`.
        Kind::Subshell(body) if starts_with_subshell(body) => doubt("`((` may start arithmetic"),
        Kind::Subshell(body) => list(body, folder.project, here()).map(|_| here()),
        Kind::If(parts) => parts.iter().try_fold(here(), |cwds, part| {
            union(list(part, folder.project, cwds.clone())?, cwds)
        }),
        _ => doubt("it has a loop, a function, a `case` or arithmetic"),
    }
}

fn starts_with_subshell(script: &Script) -> bool {
    let first = script
        .first()
        .and_then(|job| job.pipelines.first()?.commands.first());
    first.is_some_and(|command| matches!(command.kind, Kind::Subshell(_)))
}

fn redirect(redirect: &Redirect, folder: &Folder) -> Proof {
    match redirect {
        Redirect::Descriptor => Ok(()),
        Redirect::Write(word) => match expand::text(word)?.as_str() {
            "/dev/null" => Ok(()),
            path => doubt(format!("it writes to {path}")),
        },
        Redirect::Read(word) => {
            let files = expand::words(std::slice::from_ref(word), folder)?;
            files
                .iter()
                .try_for_each(|file| folder.contents(&file.text))
        }
        Redirect::HereString(word) => expand::text(word).map(drop),
        // Shells differ on where one ends, and so on what is a command.
        Redirect::HereDocument(_) => doubt("it has a here-document"),
    }
}

fn assignment(name: &str, value: &Word, stands_alone: bool) -> Proof {
    let value = expand::text(value)?;
    let is_word = value
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let pager_off = listed("PAGER GIT_PAGER", name) && (value.is_empty() || value == "cat");
    // In encodings such as GBK, a backslash can be the second half of a character, and a script reads otherwise.
    let is_utf8 = ["UTF-8", "utf-8", "UTF8", "utf8"]
        .iter()
        .any(|encoding| value.ends_with(encoding));
    let keeps_encoding =
        !listed("LANG LC_ALL LC_CTYPE", name) || is_utf8 || listed("C POSIX", &value);
    if stands_alone || !(pager_off || is_word && keeps_encoding && listed(HARMLESS_VARIABLES, name))
    {
        return doubt(format!("it sets {name}, which may change what runs"));
    }
    Ok(())
}

fn program(argv: &[Arg], folder: &Folder) -> Proof {
    let Some((name, args)) = argv.split_first() else {
        return doubt("it has a redirect with no command");
    };
    let name = program_name(name.plain()?);
    // These two are scripts that start `grep`.
    if listed("egrep fgrep", name) {
        folder.not_shadowed("grep")?;
    }
    folder.not_shadowed(name)?;
    folder.project.reserved.allows_command(
        [name]
            .into_iter()
            .chain(args.iter().map(|arg| arg.text.as_str())),
    )?;
    match (name, args) {
        ("grep" | "rg" | "jq", [flag]) if flag.text == "--version" => Ok(()),
        ("git", _) => git::prove(args, folder),
        ("grep" | "egrep" | "fgrep", _) => search::grep(args, folder),
        ("rg", _) => search::ripgrep(args, folder),
        ("find", _) => find::prove(args, folder),
        ("timeout", [seconds, inner @ ..]) if is_duration(seconds.plain()?) => {
            match inner.first() {
                Some(first) if program_name(&first.text) != "timeout" => program(inner, folder),
                _ => doubt("`timeout` has no command of its own"),
            }
        }
        _ => programs::prove(name, args, folder),
    }
}

fn program_name(path: &str) -> &str {
    path.strip_prefix("/usr/bin/")
        .or(path.strip_prefix("/bin/"))
        .unwrap_or(path)
}

fn is_duration(text: &str) -> bool {
    text.trim_end_matches(['s', 'm']).parse::<u32>().is_ok()
}

/// From each row of the tables, a command that passes and one that asks.
#[cfg(test)]
pub fn examples() -> impl Iterator<Item = [&'static str; 2]> {
    programs::examples().chain(git::examples())
}
