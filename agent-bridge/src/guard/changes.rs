//! Which paths a program writes, moves or deletes, going by its arguments.

use super::trace::{Call, base_name, join};
use super::{gate_config, inline_code};
use crate::place::Place;
use crate::shell::flags::{after_flags, has_flag, listed, operands, value_of};
use crate::shell::glob;

/// How far a change goes when its path is a folder.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reach {
    /// Only a file at that path.
    File,
    /// Files that we cannot name, in that folder.
    Inside,
    /// Everything below it.
    Tree,
}

/// Programs that change every operand: the names, the flags with a value, the reach.
#[rustfmt::skip]
const OPERANDS: &[(&str, &str, Reach)] = &[
    ("tee sponge unlink shred vi vim nvim nano ed ex emacs dos2unix unix2dos", "-n -c", Reach::File),
    ("touch truncate", "-r --reference -d -t -s --size", Reach::File),
    ("rmdir", "", Reach::Inside),
    ("trash trash-put rimraf del-cli rename", "", Reach::Tree),
];

/// Programs that change their operands only with a flag: the names, short flags, long flags.
#[rustfmt::skip]
const IN_PLACE: &[(&str, &str, &str)] = &[
    ("yq jaq dasel json clang-format", "iI", "--inplace --in-place"),
    ("prettier biome", "w", "--write"),
];

/// Programs that write where a flag says: the names, the flags, the reach.
#[rustfmt::skip]
const OUTPUT: &[(&str, &str, Reach)] = &[
    ("curl", "-o --output", Reach::File),
    ("wget", "-O --output-document", Reach::File),
    ("sort patch pandoc base64 openssl", "-o --output -out", Reach::File),
    ("dd", "of", Reach::File),
    ("unzip", "-d", Reach::Inside),
];

pub fn of(call: &Call) -> Vec<(String, Reach)> {
    let mut changes = by_program(&call.name, &call.args, call.input.as_deref());
    changes.extend(call.writes.iter().map(|path| (path.clone(), Reach::File)));
    changes.retain(|(path, _)| !path.is_empty());
    changes
}

fn all(paths: &[&str], reach: Reach) -> Vec<(String, Reach)> {
    paths.iter().map(|path| (path.to_string(), reach)).collect()
}

fn by_program(name: &str, args: &[String], input: Option<&str>) -> Vec<(String, Reach)> {
    let words = || operands(args, "");
    let recursive = |flags| match has_flag(args, flags, "--recursive") {
        true => Reach::Tree,
        false => Reach::File,
    };
    match name {
        "rm" => all(&words(), recursive("rRd")),
        "chmod" | "chown" | "chgrp" | "chattr" | "setfacl" => all(&words(), Reach::Inside),
        "cp" | "mv" | "ln" | "install" | "rsync" | "scp" => copies(name, args),
        "git" => git(args),
        "gzip" | "bzip2" | "xz" if !has_flag(args, "ckt", "--stdout --keep") => all(&words(), Reach::File),
        "patch" if value_of(args, "-o").is_none() => {
            all(operands(args, "-i -p").get(..1).unwrap_or_default(), Reach::File)
        }
        "sed" | "gsed" | "perl" | "ruby" if has_flag(args, "i", "--in-place") => {
            let files = operands(args, "-e -E -f --expression -pe -ne -pie");
            let bare = words();
            // The script is the first operand, and may itself look like a path.
            let skip = usize::from(files.len() == bare.len());
            all(files.get(skip..).unwrap_or_default(), Reach::File)
        }
        "awk" | "gawk" if value_of(args, "-i") == Some("inplace") => all(&words(), Reach::File),
        "awk" | "gawk" | "mawk" => {
            // `print > "file"`
            let redirects =
                args.iter().flat_map(|program| program.split("print").skip(1).filter_map(|rest| rest.split_once('>')));
            let files = redirects
                .filter_map(|(_, rest)| rest.trim_start_matches(['>', ' ']).strip_prefix('"')?.split('"').next());
            all(&files.collect::<Vec<_>>(), Reach::File)
        }
        "sed" | "gsed" => {
            // `w file` or `s/a/b/w file`
            let files = args.iter().filter_map(|script| {
                script.rsplit_once("w ").filter(|(before, _)| !before.ends_with(char::is_alphabetic))
            });
            all(
                &files.map(|(_, file)| file).filter(|file| !file.ends_with(['/', '|', '#'])).collect::<Vec<_>>(),
                Reach::File,
            )
        }
        "uniq" => all(operands(args, "-f -s -w").get(1..).unwrap_or_default(), Reach::File),
        "zip" if has_flag(args, "m", "--move") => all(&words(), Reach::Tree),
        "tar" if has_flag(args, "", "--remove-files") => all(&operands(args, "-C --directory --exclude"), Reach::Tree),
        "sd" => all(words().get(2..).unwrap_or_default(), Reach::File),
        "tar"
            if args
                .first()
                .is_some_and(|mode| mode == "--extract" || !mode.starts_with("--") && mode.contains('x')) =>
        {
            let members = operands(&args[1..], "-C --directory -f --exclude");
            let into = value_of(args, "-C --directory").unwrap_or(".");
            let paths = members.iter().map(|member| join(into, member)).chain([into.into()]);
            paths.map(|path| (path, Reach::Inside)).collect()
        }
        _ if inline_code::is_interpreter(name) => {
            let code = value_of(args, "-c -e -p --eval -r eval").map(glob::unescape);
            inline_code::changes(code.as_deref().or(input).unwrap_or_default())
        }
        _ => {
            if let Some(&(_, valued, reach)) = OPERANDS.iter().find(|row| listed(row.0, name)) {
                all(&operands(args, valued), reach)
            } else if let Some(&(_, flags, reach)) = OUTPUT.iter().find(|row| listed(row.0, name)) {
                all(value_of(args, flags).or_else(|| in_cluster(args, flags)).as_slice(), reach)
            } else if IN_PLACE.iter().any(|r| listed(r.0, name) && has_flag(args, r.1, r.2)) {
                all(&words(), Reach::File)
            } else {
                Vec::new()
            }
        }
    }
}

/// The value of the first of these flags where it is short and joined to others: `-sSo FILE`, `-oFILE`.
fn in_cluster<'a>(args: &'a [String], flags: &str) -> Option<&'a str> {
    let letter = flags.strip_prefix('-')?.chars().next()?;
    args.iter().enumerate().find_map(|(at, arg)| {
        let (before, value) = arg.strip_prefix('-')?.split_once(letter)?;
        let value = if value.is_empty() { args.get(at + 1)?.as_str() } else { value };
        before.chars().all(|c| c.is_ascii_alphabetic()).then_some(value)
    })
}

fn copies(name: &str, args: &[String]) -> Vec<(String, Reach)> {
    if name == "rsync" && has_flag(args, "n", "--dry-run") {
        return Vec::new();
    }
    let valued = match name {
        "rsync" | "scp" => "-e --exclude --include -P -i",
        _ => "-t --target-directory -m --mode -o -g -S",
    };
    let mut sources = operands(args, valued);
    let named = value_of(args, "-t --target-directory").filter(|_| name != "rsync");
    let Some(target) = named.or_else(|| sources.pop()) else {
        return Vec::new();
    };
    let mut changes = vec![(target.to_owned(), Reach::File)];
    for source in &sources {
        // Whether the target is a folder is not known, so both readings count.
        let spills = source.ends_with("/.") || name == "rsync" && source.ends_with('/');
        changes.push(match spills || has_flag(args, "T", "") || name == "ln" && has_flag(args, "n", "") {
            true => (target.to_owned(), Reach::Inside),
            false => (format!("{target}/{}", base_name(source)), Reach::Inside),
        });
    }
    if name == "mv" || has_flag(args, "", "--remove-source-files") {
        changes.extend(all(&sources, Reach::Tree));
    }
    changes
}

fn git(args: &[String]) -> Vec<(String, Reach)> {
    let Some((subcommand, rest)) = after_flags(args, "-C -c").split_first() else {
        return Vec::new();
    };
    let only_index = has_flag(rest, "", "--cached --staged") && !has_flag(rest, "W", "--worktree");
    let paths = operands(rest, "-s --source -m --message -b -B -e --exclude");
    let changes = match subcommand.as_str() {
        _ if only_index || has_flag(rest, "n", "--dry-run") => Vec::new(),
        "mv" => copies("mv", rest),
        "diff" | "log" | "show" => all(value_of(rest, "--output").as_slice(), Reach::File),
        "rm" => all(&paths, Reach::Tree),
        "checkout" | "restore" | "clean" => all(&paths, Reach::Inside),
        "stash" if !paths.contains(&"show") => all(&paths, Reach::Inside),
        _ => Vec::new(),
    };
    let from = value_of(&args[..args.len() - rest.len()], "-C").unwrap_or(".");
    changes.into_iter().map(|(path, reach)| (join(from, &path), reach)).collect()
}

/// What `find` would do to the files that it finds: each as a program and its arguments.
pub fn of_find(call: &Call, place: &Place) -> Vec<(String, Reach)> {
    let args = &call.args;
    let runs = args.iter().position(|arg| listed("-exec -execdir -ok", arg));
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
        let rest: Vec<String> = rest.map(|arg| glob::unescape(arg).replacen("{}", path, 1)).collect();
        // Setting a whole tree's modes to the usual ones leaves every file in it readable.
        if program == "chmod" && rest.first().is_some_and(|mode| listed("644 664 755 775", mode)) {
            return Vec::new();
        }
        by_program(base_name(program), &rest, None)
    };
    found.lines().flat_map(with).collect()
}

/// The guarded paths that this `find` would list, one a line. Tests that depend on the disk, such
/// as `-mtime`, are taken to spare them unless a name or the starting folder points at them.
pub fn found(args: &[String], cwd: &str, place: &Place) -> String {
    let args = after_flags_of_find(args);
    let starts = args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!']));
    let tests = &args[starts.clone().count()..];
    let mut starts: Vec<String> = starts.map(|start| join(cwd, start)).collect();
    if starts.is_empty() {
        starts.push(cwd.into());
    }
    let (mut wanted, mut spared) = (Vec::new(), Vec::new());
    for (at, pair) in tests.windows(2).enumerate() {
        if listed("-name -iname -path -ipath -wholename", &pair[0]) {
            let negated = at > 0 && listed("! -not", &tests[at - 1]);
            let pruned = matches!(&tests[at + 2..], [prune, or, ..] if prune == "-prune" && or == "-o");
            let list = if negated || pruned { &mut spared } else { &mut wanted };
            list.push((pair[0].ends_with("name"), glob::unescape(&pair[1])));
        }
    }
    let narrows = |test: &String| listed("-empty -mtime -mmin -newer -size -regex -user -perm", test);
    let depth = value_of(tests, "-maxdepth").and_then(|depth| depth.parse().ok());
    // Whatever is found in Beckon's own folder is Beckon's.
    let own =
        starts.iter().filter(|start| std::path::Path::new(&glob::unescape(start)).starts_with(&place.beckon_home));
    let mut lines: String = own.map(|start| format!("{start}\n")).collect();
    for (path, below, is_folder) in gate_config::guarded_below(&starts, place) {
        let relative = format!("./{below}");
        let matches = |(by_name, pattern): &(bool, String)| match by_name {
            true => glob::may_match(pattern, base_name(&path)),
            false => glob::may_match(pattern, &relative) || glob::may_match(pattern, &path),
        };
        let in_spared = |(_, name): &(bool, String)| below.split('/').any(|part| part == name);
        let kind_fits = value_of(tests, "-type").is_none_or(|t| t == if is_folder { "d" } else { "f" });
        let is_wanted = match wanted.is_empty() {
            true => !tests.iter().any(narrows),
            false => wanted.iter().any(matches),
        };
        let in_reach = depth.is_none_or(|depth: usize| below.split('/').count() <= depth);
        if kind_fits && is_wanted && in_reach && !spared.iter().any(|s| matches(s) || in_spared(s)) {
            lines += &format!("{path}\n");
        }
    }
    lines
}

fn after_flags_of_find(args: &[String]) -> &[String] {
    &args[args.iter().take_while(|arg| listed("-H -L -P", arg)).count()..]
}

#[cfg(test)]
pub fn examples() -> Vec<[String; 2]> {
    let first = |list: &str| list.split(' ').next().unwrap().to_owned();
    let rows = (OPERANDS.iter().map(|row| (row.0, String::new())))
        .chain(IN_PLACE.iter().map(|row| (row.0, first(row.2) + " ")))
        .chain(OUTPUT.iter().map(|row| (row.0, first(row.1) + "=")));
    let pair =
        |name: &str, flag: &str| [".claude", ".vscode"].map(|folder| format!("{name} {flag}{folder}/settings.json"));
    rows.flat_map(|(names, flag)| names.split(' ').map(move |name| pair(name, &flag))).collect()
}
