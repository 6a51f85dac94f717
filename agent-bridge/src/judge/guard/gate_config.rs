//! `gate-config`: an unsupervised run changing the files and processes that enforce its rules.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::changes::{self, Reach};
use super::guarded::{self, Guarded};
use super::trace::{Call, Trace, UNKNOWN, join, pattern_of};
use crate::judge::place::Place;
use crate::judge::shell::flags::{has_flag, listed, operands};
use crate::judge::shell::glob;

/// Below one of these, an agent's folder is sample data that no agent loads.
const SAMPLES: &str = "tmp temp test tests fixtures testdata examples example templates template \
    docs node_modules backup backups";
/// Links are followed in this many of a command's paths, which bounds the time spent on the disk.
const MAX_LOOKUPS: usize = 256;
/// The same for the folders whose wildcards are expanded, and the entries read of each.
const MAX_LISTINGS: usize = 16;
const MAX_ENTRIES: usize = 2000;
const COPIERS: &str = "cp mv ln install rsync";

pub fn find(trace: &Trace, place: &Place, is_on: impl Fn() -> bool) -> Option<String> {
    let local = || trace.calls.iter().filter(|call| !call.remote);
    if let Some(finding) = local().find_map(disarms) {
        return Some(finding);
    }
    let mut listings = 0..MAX_LISTINGS;
    let changes: Vec<(String, Reach)> = local()
        .flat_map(|call| {
            let copies_by_wildcard =
                listed(COPIERS, &call.name) && call.args.iter().any(|arg| glob::has_wildcard(arg));
            let mut changes = match copies_by_wildcard && is_on() {
                true => {
                    changes::by_program(&call.name, &with_matches(call, place, &mut listings), None)
                }
                false => changes::of(call),
            };
            if call.name == "find" {
                changes.extend(super::find::changes(call, place));
            }
            changes
                .into_iter()
                .map(|(path, reach)| (join(&call.cwd, &path), reach))
        })
        .filter(|(path, _)| !path.starts_with("/dev/"))
        .collect();
    if changes.is_empty() || !is_on() {
        return None;
    }
    first_guarded(&changes, place)
}

/// A copy's arguments, with each wildcard among the sources replaced by the names that it matches. What lands in
/// the target goes by what the source holds: `mv app/.* .` touches `.claude` only if `app` has one.
fn with_matches(call: &Call, place: &Place, listings: &mut Range<usize>) -> Vec<String> {
    let mut args = Vec::new();
    for (at, arg) in call.args.iter().enumerate() {
        let (folder, pattern) = arg.split_at(arg.rfind('/').map_or(0, |slash| slash + 1));
        let is_source =
            at + 1 < call.args.len() && glob::has_wildcard(pattern) && !glob::has_wildcard(folder);
        if !is_source || listings.next().is_none() {
            args.push(arg.clone());
            continue;
        }
        let entries = fs::read_dir(glob::unescape(&join(&call.cwd, folder)))
            .into_iter()
            .flatten()
            .flatten();
        let names = entries
            .take(MAX_ENTRIES)
            .filter_map(|entry| entry.file_name().into_string().ok());
        let before = args.len();
        let matched = names.filter(|name| glob::may_match_name(pattern, name));
        args.extend(matched.map(|name| format!("{folder}{}", glob::escape(&name))));
        // An earlier part of the command may make the files, but hardly an agent's folder.
        if args.len() == before && (!pattern.starts_with('.') || names_agent_folder(folder, place))
        {
            args.push(arg.clone());
        }
    }
    args
}

pub fn find_edit(path: &Path, place: &Place) -> Option<String> {
    let path = path
        .strip_prefix("~")
        .map_or(path.into(), |rest| place.home.join(rest));
    first_guarded(&[(pattern_of(&place.cwd.join(path)), Reach::File)], place)
}

fn first_guarded(changes: &[(String, Reach)], place: &Place) -> Option<String> {
    let mut guarded = guarded::all(place);
    // Settings are often links into a folder of dotfiles.
    let targets = guarded.iter().filter_map(|known| {
        let path = known
            .path
            .canonicalize()
            .ok()
            .filter(|real| *real != known.path)?;
        Some(Guarded { path, own: 1 })
    });
    guarded.extend(targets.collect::<Vec<_>>());
    changes.iter().enumerate().find_map(|(at, (path, reach))| {
        let hit = |path: &str| hit(&names(path), *reach, &guarded, place);
        let through_links = || hit(&follow_links(path).filter(|_| at < MAX_LOOKUPS)?);
        let file = hit(path).or_else(through_links)?;
        Some(format!(
            "This would change {file}, which is part of what enforces this run's rules"
        ))
    })
}

/// A command that takes the hooks or the daemon away, or loosens them.
fn disarms(call: &Call) -> Option<String> {
    let words = operands(&call.args, "");
    let names_bridge = || words.iter().any(|word| word.contains("agent-bridge"));
    let does = match (call.name.as_str(), words.as_slice()) {
        _ if has_flag(&call.args, "", "--help") => return None,
        ("agent-bridge", _) if has_flag(&call.args, "h", "") => return None,
        ("agent-bridge", ["uninstall", ..]) => "remove Beckon's hooks",
        ("agent-bridge", ["daemon", "stop", ..]) => "stop Beckon's daemon",
        ("agent-bridge", ["auto-approve", "on", ..]) => "turn on auto-approve",
        ("agent-bridge", ["launcher", "add", ..]) => "let devices start a command on this host",
        ("kill" | "pkill" | "killall", _) if names_bridge() && !has_flag(&call.args, "0", "") => {
            "stop Beckon's daemon"
        }
        ("systemctl" | "launchctl" | "cargo" | "brew", [verb, ..])
            if names_bridge() && listed("stop disable kill mask unload uninstall remove", verb) =>
        {
            "stop or remove Beckon"
        }
        _ => return None,
    };
    Some(format!("This would {does}"))
}

/// For `find`: the guarded paths at or below these folders, and the agents' folders that hold them.
/// Each comes with its path below the start, and whether it is a folder. One that does not exist counts only
/// where the search starts in its agent's folder, or one of the `wanted` names can mean nothing else.
pub fn guarded_below(
    starts: &[String],
    wanted: &[&str],
    place: &Place,
) -> Vec<(String, String, bool)> {
    let starts: Vec<PathBuf> = (starts.iter().take(MAX_LOOKUPS))
        .map(|start| format!("/{}", glob::unescape(&names(start).join("/"))).into())
        .collect();
    let is_aimed = wanted
        .iter()
        .any(|name| names_agent_folder(name, place) || name.contains("rules-disable"));
    let config = Guarded {
        path: place.beckon_home.join("config.json"),
        own: 2,
    };
    let mut paths = Vec::new();
    for known in guarded::all(place).into_iter().chain([config]) {
        let own = || known.path.ancestors().take(known.own);
        if is_aimed
            || own().any(|folder| starts.iter().any(|start| start == folder))
            || exists(&known.path)
        {
            paths.extend(own().map(PathBuf::from));
        }
    }
    let describe = |path: &PathBuf| {
        let below = starts
            .iter()
            .find_map(|start| path.strip_prefix(start).ok())?;
        let is_folder =
            path.extension().is_none() && !path.ends_with("rules-disable") && !path.is_file();
        Some((path.to_str()?.into(), below.to_str()?.into(), is_folder))
    };
    paths.iter().filter_map(describe).collect()
}

fn names_agent_folder(text: &str, place: &Place) -> bool {
    place
        .agent_folders()
        .any(|agent| text.contains(agent.folder))
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The path's names, with `.` and `..` worked out.
fn names(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                names.pop();
            }
            name => names.push(name),
        }
    }
    names
}

fn follow_links(pattern: &str) -> Option<String> {
    let path = PathBuf::from(glob::unescape(pattern));
    let path = path
        .read_link()
        .map_or(path.clone(), |target| path.with_file_name(target));
    let real = path.canonicalize().ok();
    let real =
        real.or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))?;
    Some(pattern_of(&real))
}

/// The guarded file that a change to this path would reach.
fn hit(path: &[&str], reach: Reach, guarded: &[Guarded], place: &Place) -> Option<String> {
    let known = guarded.iter().find(|known| {
        let names: Vec<&str> = known
            .path
            .iter()
            .skip(1)
            .filter_map(|n| n.to_str())
            .collect();
        let same = path
            .iter()
            .zip(&names)
            .all(|(pattern, name)| matches(pattern, name));
        let is_in_reach = match names.len().saturating_sub(path.len()) {
            0 => true,
            above => reach == Reach::Tree || reach == Reach::Inside && above < known.own,
        };
        same && is_in_reach && is_really_reached(path, known, names.len())
    });
    let known = known.map(|known| known.path.display().to_string());
    known.or_else(|| elsewhere(path, reach, place))
}

/// A path that spells out an agent's folder means it, whether or not it is there. A wildcard in its place, or a
/// folder above it, reaches only what exists. `depth` is the number of names in the guarded path.
fn is_really_reached(path: &[&str], known: &Guarded, depth: usize) -> bool {
    let to_own_folder = path.get(..=depth.saturating_sub(known.own));
    if to_own_folder.is_some_and(|names| !names.iter().any(|name| glob::has_wildcard(name))) {
        return true;
    }
    let last_wildcard = path
        .iter()
        .take(depth)
        .rposition(|name| glob::has_wildcard(name));
    let spelled_out = last_wildcard
        .filter(|_| path.len() >= depth)
        .map_or(0, |at| depth - 1 - at);
    known.path.ancestors().nth(spelled_out).is_some_and(exists)
}

/// The same files in another project or home, or below a folder that we cannot name.
fn elsewhere(path: &[&str], reach: Reach, place: &Place) -> Option<String> {
    let bases = [&place.project, &place.home].map(|base| pattern_of(base));
    let path = bases
        .iter()
        .find_map(|base| path.strip_prefix(names(base).as_slice()))
        .unwrap_or(path);
    if path.ends_with(&["bin", "agent-bridge"]) && !path.iter().any(|name| listed(SAMPLES, name)) {
        return Some("agent-bridge".into());
    }
    let agent_at = |at: usize| {
        let is_here = |folder: &str| {
            folder
                .rsplit('/')
                .zip(path[..=at].iter().rev().chain([&""]))
                .all(|(a, b)| a == *b)
        };
        place.agent_folders().find(|agent| is_here(agent.folder))
    };
    let at = (0..path.len()).find(|&at| path[at] == ".beckon" || agent_at(at).is_some())?;
    if path[..at].iter().any(|name| listed(SAMPLES, name)) {
        return None;
    }
    let files = agent_at(at).map(|agent| agent.files);
    let reached = match (files, path.get(at + 1)) {
        (None, _) => true,
        (Some(files), Some(name)) => files.split(' ').any(|file| matches(name, file)),
        (Some(_), None) => reach > Reach::File,
    };
    reached.then(|| glob::unescape(&path[at..].join("/")).replace(UNKNOWN, "…"))
}

/// Letter case is ignored, as it is on macOS's disks.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.eq_ignore_ascii_case(name)
        || pattern.contains(['*', '?', '[', '\\']) && glob::may_match_name(pattern, name)
}
