//! Which guarded files a `find` would list, and what it would then do to them.

use super::changes::{Reach, all, by_program};
use super::gate_config;
use super::trace::{Call, base_name, join};
use crate::judge::place::Place;
use crate::judge::shell::flags::{listed, value_of};
use crate::judge::shell::glob;

/// What `find` would do to the files that it finds: each as a program and its arguments.
pub fn changes(call: &Call, place: &Place) -> Vec<(String, Reach)> {
    let args = &call.args;
    let runs = args
        .iter()
        .position(|arg| listed("-exec -execdir -ok", arg));
    let deletes = args.iter().any(|arg| arg == "-delete");
    if runs.is_none() && !deletes {
        return Vec::new();
    }
    let found = found(args, &call.cwd, place);
    let Some([program, rest @ ..]) = runs.map(|at| &args[at + 1..]) else {
        return all(&found.lines().collect::<Vec<_>>(), Reach::File);
    };
    let with = |path: &str| {
        let rest = rest.iter().take_while(|arg| !listed("; +", arg));
        let rest: Vec<String> = rest
            .map(|arg| glob::unescape(arg).replacen("{}", path, 1))
            .collect();
        // Setting a whole tree's modes to the usual ones leaves every file in it readable.
        if program == "chmod"
            && rest
                .first()
                .is_some_and(|mode| listed("644 664 755 775", mode))
        {
            return Vec::new();
        }
        by_program(base_name(program), &rest, None)
    };
    found.lines().flat_map(with).collect()
}

/// The guarded paths that this `find` would list, one a line. Tests that depend on the disk, such
/// as `-mtime`, are taken to spare them unless a name or the starting folder points at them.
pub fn found(args: &[String], cwd: &str, place: &Place) -> String {
    let args = &args[args
        .iter()
        .take_while(|arg| listed("-H -L -P", arg))
        .count()..];
    let starts = args
        .iter()
        .take_while(|arg| !arg.starts_with(['-', '(', '!']));
    let tests = &args[starts.clone().count()..];
    let mut starts: Vec<String> = starts.map(|start| join(cwd, start)).collect();
    if starts.is_empty() {
        starts.push(cwd.into());
    }
    let mut wanted = Vec::new();
    let mut spared = Vec::new();
    for (at, pair) in tests.windows(2).enumerate() {
        if listed("-name -iname -path -ipath -wholename", &pair[0]) {
            let negated = at > 0 && listed("! -not", &tests[at - 1]);
            let pruned =
                matches!(&tests[at + 2..], [prune, or, ..] if prune == "-prune" && or == "-o");
            let list = if negated || pruned {
                &mut spared
            } else {
                &mut wanted
            };
            list.push((pair[0].ends_with("name"), glob::unescape(&pair[1])));
        }
    }
    let narrows =
        |test: &String| listed("-empty -mtime -mmin -newer -size -regex -user -perm", test);
    let depth = value_of(tests, "-maxdepth").and_then(|depth| depth.parse().ok());
    // Whatever is found in Beckon's own folder is Beckon's.
    let own = starts.iter().filter(|start| {
        std::path::Path::new(&glob::unescape(start)).starts_with(&place.beckon_home)
    });
    let mut lines: String = own.map(|start| format!("{start}\n")).collect();
    let wanted_names: Vec<&str> = wanted.iter().map(|(_, pattern)| pattern.as_str()).collect();
    for (path, below, is_folder) in gate_config::guarded_below(&starts, &wanted_names, place) {
        let relative = format!("./{below}");
        let matches = |(by_name, pattern): &(bool, String)| match by_name {
            true => glob::may_match(pattern, base_name(&path)),
            false => glob::may_match(pattern, &relative) || glob::may_match(pattern, &path),
        };
        let in_spared = |(_, name): &(bool, String)| below.split('/').any(|part| part == name);
        let kind_fits =
            value_of(tests, "-type").is_none_or(|t| t == if is_folder { "d" } else { "f" });
        let is_wanted = match wanted.is_empty() {
            true => !tests.iter().any(narrows),
            false => wanted.iter().any(matches),
        };
        let in_reach = depth.is_none_or(|depth: usize| below.split('/').count() <= depth);
        if kind_fits && is_wanted && in_reach && !spared.iter().any(|s| matches(s) || in_spared(s))
        {
            lines += &format!("{path}\n");
        }
    }
    lines
}
