//! Which paths a program writes, moves or deletes, going by its arguments.

use super::inline_code;
use super::trace::{Call, base_name, join};
use crate::judge::shell::flags::{after_flags, has_flag, listed, operands, value_of};
use crate::judge::shell::glob;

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

pub fn all(paths: &[&str], reach: Reach) -> Vec<(String, Reach)> {
    paths.iter().map(|path| (path.to_string(), reach)).collect()
}

pub fn by_program(name: &str, args: &[String], input: Option<&str>) -> Vec<(String, Reach)> {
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
        "gzip" | "bzip2" | "xz" if !has_flag(args, "ckt", "--stdout --keep") => {
            all(&words(), Reach::File)
        }
        "patch" if value_of(args, "-o").is_none() => all(
            operands(args, "-i -p").get(..1).unwrap_or_default(),
            Reach::File,
        ),
        "sed" | "gsed" | "perl" | "ruby" if edits_in_place(name, args) => {
            let files = operands(args, "-e -E -f --expression -pe -ne -pie");
            let bare = words();
            // The script is the first operand, and may itself look like a path.
            let skip = usize::from(
                files.len() == bare.len() && !has_flag(args, "", "--expression --file"),
            );
            all(files.get(skip..).unwrap_or_default(), Reach::File)
        }
        "awk" | "gawk" if value_of(args, "-i") == Some("inplace") => all(&words(), Reach::File),
        "awk" | "gawk" | "mawk" => {
            // `print > "file"`
            let redirects = args.iter().flat_map(|program| {
                program
                    .split("print")
                    .skip(1)
                    .filter_map(|rest| rest.split_once('>'))
            });
            let files = redirects.filter_map(|(_, rest)| {
                rest.trim_start_matches(['>', ' '])
                    .strip_prefix('"')?
                    .split('"')
                    .next()
            });
            all(&files.collect::<Vec<_>>(), Reach::File)
        }
        "sed" | "gsed" => {
            // `w file` or `s/a/b/w file`
            let files = args.iter().filter_map(|script| {
                script
                    .rsplit_once("w ")
                    .filter(|(before, _)| !before.ends_with(char::is_alphabetic))
            });
            all(
                &files
                    .map(|(_, file)| file)
                    .filter(|file| !file.ends_with(['/', '|', '#']))
                    .collect::<Vec<_>>(),
                Reach::File,
            )
        }
        "uniq" => all(
            operands(args, "-f -s -w").get(1..).unwrap_or_default(),
            Reach::File,
        ),
        "zip" if has_flag(args, "m", "--move") => all(&words(), Reach::Tree),
        "tar" if has_flag(args, "", "--remove-files") => {
            all(&operands(args, "-C --directory --exclude"), Reach::Tree)
        }
        "sd" => all(words().get(2..).unwrap_or_default(), Reach::File),
        "tar"
            if args.first().is_some_and(|mode| {
                mode == "--extract" || !mode.starts_with("--") && mode.contains('x')
            }) =>
        {
            let members = operands(&args[1..], "-C --directory -f --exclude");
            let into = value_of(args, "-C --directory").unwrap_or(".");
            let paths = members
                .iter()
                .map(|member| join(into, member))
                .chain([into.into()]);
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
                all(
                    value_of(args, flags)
                        .or_else(|| in_cluster(args, flags))
                        .as_slice(),
                    reach,
                )
            } else if IN_PLACE
                .iter()
                .any(|r| listed(r.0, name) && has_flag(args, r.1, r.2))
            {
                all(&words(), Reach::File)
            } else {
                Vec::new()
            }
        }
    }
}

/// `-i`, alone or after flags that take no value: `-pi`, but not `-Ilib`.
fn edits_in_place(name: &str, args: &[String]) -> bool {
    let switches = if name.ends_with("sed") {
        "Enrsuz"
    } else {
        "0123456789alnpsw"
    };
    let mut clusters = args.iter().filter_map(|arg| arg.strip_prefix('-'));
    has_flag(args, "", "--in-place")
        || clusters.any(|cluster| {
            cluster
                .trim_start_matches(|c| switches.contains(c))
                .starts_with('i')
        })
}

/// The value of the first of these flags where it is short and joined to others: `-sSo FILE`, `-oFILE`.
fn in_cluster<'a>(args: &'a [String], flags: &str) -> Option<&'a str> {
    let letter = flags.strip_prefix('-')?.chars().next()?;
    args.iter().enumerate().find_map(|(at, arg)| {
        let (before, value) = arg.strip_prefix('-')?.split_once(letter)?;
        let value = if value.is_empty() {
            args.get(at + 1)?.as_str()
        } else {
            value
        };
        before
            .chars()
            .all(|c| c.is_ascii_alphabetic())
            .then_some(value)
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
        changes.push(
            match spills || has_flag(args, "T", "") || name == "ln" && has_flag(args, "n", "") {
                true => (target.to_owned(), Reach::Inside),
                false => (format!("{target}/{}", base_name(source)), Reach::Inside),
            },
        );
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
    changes
        .into_iter()
        .map(|(path, reach)| (join(from, &path), reach))
        .collect()
}

#[cfg(test)]
pub fn examples() -> Vec<[String; 2]> {
    let first = |list: &str| list.split(' ').next().unwrap().to_owned();
    let rows = (OPERANDS.iter().map(|row| (row.0, String::new())))
        .chain(IN_PLACE.iter().map(|row| (row.0, first(row.2) + " ")))
        .chain(OUTPUT.iter().map(|row| (row.0, first(row.1) + "=")));
    let pair = |name: &str, flag: &str| {
        [".claude", ".vscode"].map(|folder| format!("{name} {flag}{folder}/settings.json"))
    };
    rows.flat_map(|(names, flag)| names.split(' ').map(move |name| pair(name, &flag)))
        .collect()
}
