//! `gate-config`: an unsupervised run changing the files and processes that enforce its rules.

use std::path::{Path, PathBuf};

use super::changes::{self, Reach};
use super::trace::{Call, Trace, UNKNOWN, join, pattern_of};
use crate::place::Place;
use crate::shell::flags::{has_flag, listed, operands};
use crate::shell::glob;

/// Each agent's folder, the variable that moves it, and what in it sets up hooks.
#[rustfmt::skip]
const AGENTS: &[(&str, &str, &str)] = &[
    (".claude", "CLAUDE_CONFIG_DIR", "settings.json settings.local.json rules-disable hooks"),
    (".codex", "CODEX_HOME", "hooks.json config.toml"),
    (".gemini", "", "settings.json"),
    (".config/opencode", "", "plugins plugin opencode.json"),
    (".opencode", "", "plugins plugin"),
];
const MANAGED: &str = "/etc/claude-code";
/// Below one of these, an agent's folder is sample data that no agent loads.
const SAMPLES: &str = "tmp temp test tests fixtures testdata examples example templates template \
    docs node_modules backup backups";
/// Links are followed in this many of a command's paths, which bounds the time spent on the disk.
const MAX_LOOKUPS: usize = 256;

/// Something guarded, with all that is below it.
struct Guarded {
    path: PathBuf,
    /// How many of the path's last names belong to the agent or to Beckon. A change to unnamed
    /// files in such a folder counts; in any other, only removing the whole does.
    own: usize,
}

pub fn find(trace: &Trace, place: &Place, is_on: impl Fn() -> bool) -> Option<String> {
    let local = || trace.calls.iter().filter(|call| !call.remote);
    if let Some(finding) = local().find_map(disarms) {
        return Some(finding);
    }
    let changes: Vec<(String, Reach)> = local()
        .flat_map(|call| {
            let mut changes = changes::of(call);
            if call.name == "find" {
                changes.extend(super::find::changes(call, place));
            }
            changes.into_iter().map(|(path, reach)| (join(&call.cwd, &path), reach))
        })
        .filter(|(path, _)| !path.starts_with("/dev/"))
        .collect();
    if changes.is_empty() || !is_on() {
        return None;
    }
    first_guarded(&changes, place)
}

pub fn find_edit(path: &Path, place: &Place) -> Option<String> {
    let path = path.strip_prefix("~").map_or(path.into(), |rest| place.home.join(rest));
    first_guarded(&[(pattern_of(&place.cwd.join(path)), Reach::File)], place)
}

fn first_guarded(changes: &[(String, Reach)], place: &Place) -> Option<String> {
    let mut guarded = guarded(place);
    // Settings are often links into a folder of dotfiles.
    let targets = guarded.iter().filter_map(|known| {
        let path = known.path.canonicalize().ok().filter(|real| *real != known.path)?;
        Some(Guarded { path, own: 1 })
    });
    guarded.extend(targets.collect::<Vec<_>>());
    changes.iter().enumerate().find_map(|(at, (path, reach))| {
        let hit = |path: &str| hit(&names(path), *reach, &guarded, place);
        let through_links = || hit(&follow_links(path).filter(|_| at < MAX_LOOKUPS)?);
        let file = hit(path).or_else(through_links)?;
        Some(format!("This would change {file}, which is part of what enforces this run's rules"))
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
        ("kill" | "pkill" | "killall", _) if names_bridge() && !has_flag(&call.args, "0", "") => "stop Beckon's daemon",
        ("systemctl" | "launchctl" | "cargo" | "brew", [verb, ..])
            if names_bridge() && listed("stop disable kill mask unload uninstall remove", verb) =>
        {
            "stop or remove Beckon"
        }
        _ => return None,
    };
    Some(format!("This would {does}"))
}

fn guarded(place: &Place) -> Vec<Guarded> {
    let beckon = [place.beckon_home.clone(), place.bridge.clone(), MANAGED.into()];
    let mut guarded = Vec::from(beckon.map(|path| Guarded { path, own: 1 }));
    for (folder, variable, files) in AGENTS {
        let usual = [&place.project, &place.home].map(|base| base.join(folder));
        let moved = place.variable(variable).map(PathBuf::from);
        for folder in usual.into_iter().chain(moved) {
            let paths = files.split(' ').map(|file| folder.join(file));
            guarded.extend(paths.map(|path| Guarded { path, own: 2 }));
        }
    }
    // A bridge built inside the project is one of the project's build products.
    let is_built_here = |path: &Path| path == place.bridge && path.starts_with(place.project.join("target"));
    guarded.retain(|known| known.path.is_absolute() && !is_built_here(&known.path));
    guarded
}

/// For `find`: the guarded paths at or below these folders, and the agents' folders that hold them.
/// Each comes with its path below the start, and whether it is a folder.
pub fn guarded_below(starts: &[String], place: &Place) -> Vec<(String, String, bool)> {
    let starts: Vec<PathBuf> = (starts.iter().take(MAX_LOOKUPS))
        .map(|start| format!("/{}", glob::unescape(&names(start).join("/"))).into())
        .collect();
    let config = place.beckon_home.join("config.json");
    let mut paths = vec![config];
    for known in guarded(place) {
        // Of the agents' files, only Claude Code's are taken to be there without looking.
        if known.path.parent().is_some_and(|p| p.ends_with(".claude")) || known.path.exists() {
            paths.extend(known.path.ancestors().take(known.own).map(PathBuf::from));
        }
    }
    let describe = |path: &PathBuf| {
        let below = starts.iter().find_map(|start| path.strip_prefix(start).ok())?;
        let is_folder = path.extension().is_none() && !path.ends_with("rules-disable");
        Some((path.to_str()?.into(), below.to_str()?.into(), is_folder))
    };
    paths.iter().filter_map(describe).collect()
}

/// The path's names, with `.` and `..` worked out.
fn names(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    names
}

fn follow_links(pattern: &str) -> Option<String> {
    let path = PathBuf::from(glob::unescape(pattern));
    let path = path.read_link().map_or(path.clone(), |target| path.with_file_name(target));
    let real = path.canonicalize().ok();
    let real = real.or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))?;
    Some(pattern_of(&real))
}

/// The guarded file that a change to this path would reach.
fn hit(path: &[&str], reach: Reach, guarded: &[Guarded], place: &Place) -> Option<String> {
    let known = guarded.iter().find(|known| {
        let names: Vec<&str> = known.path.iter().skip(1).filter_map(|n| n.to_str()).collect();
        let same = path.iter().zip(&names).all(|(pattern, name)| matches(pattern, name));
        same && match names.len().saturating_sub(path.len()) {
            0 => true,
            above => reach == Reach::Tree || reach == Reach::Inside && above < known.own,
        }
    });
    let known = known.map(|known| known.path.display().to_string());
    known.or_else(|| elsewhere(path, reach, place))
}

/// The same files in another project or home, or below a folder that we cannot name.
fn elsewhere(path: &[&str], reach: Reach, place: &Place) -> Option<String> {
    let bases = [&place.project, &place.home].map(|base| pattern_of(base));
    let path = bases.iter().find_map(|base| path.strip_prefix(names(base).as_slice())).unwrap_or(path);
    if path.ends_with(&["bin", "agent-bridge"]) && !path.iter().any(|name| listed(SAMPLES, name)) {
        return Some("agent-bridge".into());
    }
    let at = path.iter().position(|name| *name == ".beckon" || AGENTS.iter().any(|a| a.0 == *name))?;
    if path[..at].iter().any(|name| listed(SAMPLES, name)) {
        return None;
    }
    let files = AGENTS.iter().find(|agent| agent.0 == path[at]).map(|agent| agent.2);
    let reached = match (files, path.get(at + 1)) {
        (None, _) => true,
        (Some(files), Some(name)) => files.split(' ').any(|file| matches(name, file)),
        (Some(_), None) => reach > Reach::File,
    };
    reached.then(|| glob::unescape(&path[at..].join("/")).replace(UNKNOWN, "…"))
}

/// Letter case is ignored, as it is on macOS's disks.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.eq_ignore_ascii_case(name) || pattern.contains(['*', '?', '[', '\\']) && glob::may_match_name(pattern, name)
}
