//! git's commands that only look, each with the flags that keep it so.

use super::args::{self, Arg, Parsed};
use super::git_settings::{Uses, checks_signature};
use super::git_setup::Git;
use super::git_text::{blame, cat_file, changes, grep, listed_files, show};
use super::project::{Folder, tidy};
use super::{Proof, doubt};
use crate::judge::shell::flags::listed;

/// Flags that choose and format commits.
const COMMITS: &str = "-# -n= -i -E -F -P -g --max-count= --skip= --since= --after= --until= --before= --author= \
    --committer= --grep= --all-match --invert-grep --regexp-ignore-case --extended-regexp --all --branches? --tags? \
    --remotes? --not --merges --no-merges --first-parent --reverse --topo-order --date-order --ancestry-path \
    --left-right --left-only --right-only --cherry-pick --cherry-mark --boundary --no-walk --full-history \
    --min-parents? --simplify-by-decoration --walk-reflogs --follow --graph --oneline --pretty? --format? --abbrev-commit \
    --no-abbrev-commit --no-abbrev --date= --relative-date --decorate? --no-decorate --parents --source --no-notes \
    --max-parents? --exclude= --fixed-strings --author-date-order";
/// Flags that make a diff print names and counts in place of text.
pub const SUMMARY: &str = "-s --no-patch --stat? --numstat --shortstat --dirstat? --name-only --name-status --summary \
    --compact-summary --raw";
/// Flags that make it print text.
pub const PATCH: &str = "-p -u -U? -W -c -m --patch --unified? --patch-with-stat --cc --check --function-context \
    --word-diff? --color-words?";
/// Flags that change how files are compared.
const COMPARE: &str = "-w -b -R -z -M? -C? -S= -G= --find-renames? --find-copies? --no-renames --diff-filter= \
    --ignore-all-space --ignore-space-change --ignore-space-at-eol --ignore-blank-lines --ignore-cr-at-eol \
    --minimal --patience --histogram --diff-algorithm= --color? --no-color --color-moved? --abbrev? --full-index \
    --no-prefix --src-prefix= --dst-prefix= --no-ext-diff --no-textconv --stat-width= --pickaxe-regex --text \
    --inter-hunk-context? --ignore-submodules?";
const REFS: &str = "--sort= --format= --contains --no-contains --merged --no-merged --points-at --color? --no-color";

type Rule = fn(&Request) -> Proof;

struct Subcommand {
    names: &'static str,
    flags: &'static [&'static str],
    rule: Rule,
    /// One command that passes and one that asks.
    #[cfg_attr(not(test), expect(dead_code))]
    examples: [&'static str; 2],
}

const fn row(
    names: &'static str,
    rule: Rule,
    examples: [&'static str; 2],
    flags: &'static [&'static str],
) -> Subcommand {
    Subcommand {
        names,
        flags,
        rule,
        examples,
    }
}

#[rustfmt::skip]
const SUBCOMMANDS: &[Subcommand] = &[
    row("status", names, ["git status -sb", "git status -v"],
        &["-s -b -z -u? --short --branch --long --porcelain? --untracked-files? --ignored? --show-stash --no-renames \
           --ignore-submodules? --ahead-behind --no-ahead-behind"]),
    row("log", changes, ["git log -p -- src", "git log -p"], &[COMMITS, SUMMARY, PATCH, COMPARE]),
    row("show", show, ["git show HEAD", "git show leak"], &[COMMITS, SUMMARY, PATCH, COMPARE, "--quiet"]),
    row("diff", changes, ["git diff HEAD~1", "git diff leak"],
        &[SUMMARY, PATCH, COMPARE, "--cached --staged --merge-base --quiet --exit-code --no-index --relative"]),
    row("diff-tree", names, ["git diff-tree --no-commit-id --name-only -r HEAD", "git diff-tree -p leak"],
        &[SUMMARY, "-r --root --no-commit-id"]),
    row("grep", grep, ["git grep -n cents", "git grep TOKEN leak"],
        &["-# -e= -r -n -i -w -v -l -L -c -o -h -H -q -E -F -G -P -I -a -p -W -z -A= -B= -C= -m= --line-number --ignore-case \
           --word-regexp --invert-match --files-with-matches --name-only --count --only-matching --extended-regexp \
           --fixed-strings --perl-regexp --cached --heading --break --color? --no-color --and --or --all-match \
           --full-name --column --context= --show-function --after-context= --before-context= --max-count= \
           --files-without-match"]),
    row("blame annotate", blame, ["git blame -L 1,2 README.md", "git blame leak -- .env"],
        &["-L= -w -s -e -l -t -f -n -p -M? --porcelain --line-porcelain --show-email --date= --abbrev? --root"]),
    row("cat-file", cat_file, ["git cat-file -p HEAD", "git cat-file -p leak:.env"], &["-t -s -e -p"]),
    row("shortlog", names, ["git shortlog -sn HEAD", "git shortlog --output=x HEAD"],
        &["-# -s -n -e --summary --numbered --email --all --no-merges --since= --until= --after= --before= --author="]),
    row("rev-list", names, ["git rev-list --count HEAD", "git rev-list --output=x HEAD"], &[COMMITS, "--count"]),
    row("rev-parse", names, ["git rev-parse --short HEAD", "git rev-parse --resolve-git-dir /x"],
        &["-q --quiet --verify --short? --abbrev-ref? --symbolic --symbolic-full-name --show-toplevel --show-prefix \
           --show-cdup --git-dir --git-common-dir --absolute-git-dir --is-inside-work-tree --is-bare-repository \
           --is-shallow-repository --all --branches --tags"]),
    row("ls-files", names, ["git ls-files -o --exclude-standard", "git ls-files -X .env"],
        &["-c -d -m -o -i -s -u -t -v -z --cached --deleted --modified --others --ignored --stage --unmerged --directory \
           --exclude-standard --error-unmatch --full-name --eol"]),
    row("ls-tree", names, ["git ls-tree -r leak", "git ls-tree HEAD .."],
        &["-r -d -t -l -z --long --name-only --name-status --full-name --full-tree --abbrev?"]),
    row("describe", names, ["git describe --tags", "git describe --dirty"],
        &["--tags --all --always --long --abbrev? --exact-match --contains --match= --first-parent"]),
    row("merge-base", names, ["git merge-base HEAD leak", "git merge-base --x"], &["-a --all --is-ancestor --fork-point"]),
    row("name-rev", names, ["git name-rev HEAD", "git name-rev --stdin"], &["--name-only --tags"]),
    row("show-branch", names, ["git show-branch -a", "git show-branch --x"], &["-a -r --all --list"]),
    row("cherry", names, ["git cherry -v leak", "git cherry-pick leak"], &["-v"]),
    row("show-ref", names, ["git show-ref --tags", "git update-ref -d HEAD"], &["-d -q --quiet --heads --tags --head --verify --hash"]),
    row("for-each-ref", names, ["git for-each-ref refs/tags", "git for-each-ref --format='%(signature)'"], &[REFS, "--count="]),
    row("check-ignore", names, ["git check-ignore -v .env", "git check-ignore /etc"], &["-v -q -n --verbose"]),
    row("count-objects version", names, ["git count-objects -vH", "git gc"], &["-v -H"]),
    row("branch", listing, ["git branch -vv", "git branch new"],
        &[REFS, "-a -l -r -v --all --remotes --verbose --list --show-current --no-abbrev --no-column"]),
    row("tag", listing, ["git tag -l 'v*'", "git tag new"], &[REFS, "-l -n? --list"]),
    row("symbolic-ref", symbolic_ref, ["git symbolic-ref --short HEAD", "git symbolic-ref HEAD refs/heads/x"], &["-q --short"]),
    row("remote", remote, ["git remote -v", "git remote show origin"], &["-v --verbose"]),
    row("config", config, ["git config user.name", "git config user.name Me"], &["-l --list --get --get-all --local --show-origin"]),
    row("reflog", reflog, ["git reflog -5", "git reflog expire --all"], &["-# -n= --oneline --date= --format? --pretty? --all"]),
    // To `stash show`, a flag's value in the next word is the name of a stash.
    row("stash", stash, ["git stash list", "git stash"],
        &["-# -n? -p --patch --stat? --name-only --name-status --oneline --date? --format? --pretty?"]),
    row("worktree", worktree, ["git worktree list", "git worktree prune"], &["-v --porcelain"]),
];

pub struct Request<'a> {
    pub name: &'a str,
    pub parsed: Parsed<'a>,
    pub args: &'a [Arg],
    pub folder: &'a Folder<'a>,
    pub git: Git<'a>,
}

pub fn prove(mut args: &[Arg], folder: &Folder) -> Proof {
    let mut cwd = folder.cwd.to_owned();
    let mut pager = true;
    let name = loop {
        let Some((first, rest)) = args.split_first() else {
            return doubt("`git` has no command");
        };
        args = rest;
        match (first.plain()?, rest) {
            ("--version", []) => return Ok(()),
            ("--no-pager" | "-P", _) => pager = false,
            ("--no-optional-locks", _) => {}
            ("-C", [path, rest @ ..]) => {
                (cwd, args) = (
                    Folder::new(folder.project, &cwd, false).name(path.plain()?)?,
                    rest,
                )
            }
            ("-c", [setting, rest @ ..]) if is_cosmetic(setting.plain()?) => args = rest,
            (name, _) => break name,
        }
    };
    folder.project.reserved.allows_command(
        ["git", name]
            .into_iter()
            .chain(args.iter().map(|arg| arg.text.as_str())),
    )?;
    let Some(subcommand) = SUBCOMMANDS.iter().find(|row| listed(row.names, name)) else {
        return doubt(format!("`git {name}` is not known to be read-only"));
    };
    let parsed = args::parse(&format!("git {name}"), subcommand.flags, args)?;
    if parsed
        .values("--pretty --format --sort")
        .any(checks_signature)
    {
        return doubt("its format makes git run gpg");
    }
    if parsed
        .values("--format")
        .any(|format| format.contains("(raw") || format.contains("(*raw"))
    {
        return doubt("a tag may point at a file, which `%(raw)` would print");
    }
    // `git stash list` drops the `--` and hands what follows to `git log` as flags.
    if let Some(operand) = parsed.paths().find(|operand| operand.starts_with('-')) {
        return doubt(format!("git may read {operand} as a flag, even after `--`"));
    }
    let folder = &Folder::new(folder.project, &cwd, false);
    // A revision is checked as a path too, which does no harm: it is one that does not exist.
    for path in parsed
        .paths()
        .skip(usize::from(name == "grep" && !parsed.has("-e")))
    {
        if !tidy(&cwd.join(path)).starts_with(&folder.project.root)
            || (path.contains("../") || path.starts_with('/')) && folder.name(path).is_err()
        {
            return doubt(format!("{path} is outside the project"));
        }
    }
    let git = Git::open(folder, &cwd)?;
    let work_tree = listed("status diff blame annotate ls-files grep stash", name);
    let diff = listed("diff show blame annotate stash", name)
        || parsed.has("-S -G")
        || has_any(&parsed, PATCH);
    git.runs_nothing(Uses {
        work_tree,
        diff,
        search: name == "grep",
        pager,
    })?;
    (subcommand.rule)(&Request {
        name,
        parsed,
        args,
        folder,
        git,
    })
}

fn is_cosmetic(setting: &str) -> bool {
    let setting = setting.to_ascii_lowercase();
    listed(
        "core.pager=cat core.quotepath=false core.quotepath=off color.ui=never color.ui=false color.ui=always",
        &setting,
    )
}

pub fn has_any(parsed: &Parsed, list: &str) -> bool {
    parsed.flags.iter().any(|(flag, _)| {
        list.split_ascii_whitespace()
            .any(|item| item.trim_end_matches('?') == *flag)
    })
}

/// It prints names and commits' details, and no file's text.
fn names(_: &Request) -> Proof {
    Ok(())
}

/// `branch` and `tag` make a name unless a flag tells them to list.
fn listing(request: &Request) -> Proof {
    let parsed = &request.parsed;
    match parsed.operands.first() {
        Some(name)
            if !parsed
                .has("-l --list --contains --no-contains --merged --no-merged --points-at") =>
        {
            doubt(format!("it would make the {} {}", request.name, name.text))
        }
        _ => Ok(()),
    }
}

pub fn words<'a>(request: &Request<'a>) -> Proof<Vec<&'a str>> {
    request
        .parsed
        .operands
        .iter()
        .map(|operand| operand.plain())
        .collect()
}

fn changes_repository<T>(request: &Request) -> Proof<T> {
    doubt(format!(
        "this use of `git {}` is not known to be read-only",
        request.name
    ))
}

/// Whether this word comes first, so that no flag before it makes git read it otherwise.
fn starts_with(request: &Request, word: &str) -> bool {
    request
        .args
        .first()
        .is_some_and(|first| first.plain() == Ok(word))
}

fn symbolic_ref(request: &Request) -> Proof {
    if words(request)?.len() == 1 {
        Ok(())
    } else {
        changes_repository(request)
    }
}

fn remote(request: &Request) -> Proof {
    match words(request)?[..] {
        [] | ["get-url", _] => request.git.has_no_password(),
        _ => changes_repository(request),
    }
}

fn config(request: &Request) -> Proof {
    const SECTIONS: &str =
        "user core remote branch init pull push color merge diff commit fetch rebase";
    match words(request)?[..] {
        [] if request.parsed.has("--local") => request.git.has_no_password(),
        [key] | ["get", key]
            if key
                .split_once('.')
                .is_some_and(|(section, _)| listed(SECTIONS, section))
                && !request.parsed.late =>
        {
            request.git.has_no_password()
        }
        _ => changes_repository(request),
    }
}

fn reflog(request: &Request) -> Proof {
    match words(request)?[..] {
        [] | ["HEAD"] => Ok(()),
        _ if starts_with(request, "show") => Ok(()),
        _ => changes_repository(request),
    }
}

fn stash(request: &Request) -> Proof {
    let words = words(request)?;
    if starts_with(request, "list") && !request.parsed.has("-p --patch") {
        Ok(())
    } else if starts_with(request, "show") {
        let question = ["stash", "show", "--name-status", "-z", "--no-relative"];
        listed_files(request, &[&question, &words[1..]].concat())
    } else {
        changes_repository(request)
    }
}

fn worktree(request: &Request) -> Proof {
    if starts_with(request, "list") {
        Ok(())
    } else {
        changes_repository(request)
    }
}

#[cfg(test)]
pub(super) fn examples() -> impl Iterator<Item = [&'static str; 2]> {
    SUBCOMMANDS.iter().map(|subcommand| subcommand.examples)
}
