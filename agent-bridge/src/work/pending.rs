//! What a command that waits for approval would commit or push. The command is read, and never run.

use super::changes::commits;
use super::comparison::{Comparison, Side, Version};
use super::git::Git;
use crate::judge::shell::flags::{after_flags, has_flag, listed, operands};
use crate::judge::shell::{self, Kind, Part, Script, Word};
use anyhow::{Context, bail, ensure};
use beckon_protocol::reading::Withheld;
use beckon_redact::sensitive::is_secret_file;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const COMMIT_VALUES: &str = "-m --message -F --file -C -c --reuse-message --author --date --fixup --squash -t --template --trailer";
const PUSH_VALUES: &str = "-o --push-option --repo --receive-pack --exec";
/// Programs, and commands of git's, that leave the files and the index as they are.
const HARMLESS: &str =
    "echo printf true pwd ls cat head tail status diff log show rev-parse fetch remote branch";
/// Stands for a word whose text only the shell will know.
const UNKNOWN: &str = "\0";
const EVERYTHING: &str = ":/";

/// One command of git's, and where it runs.
struct Step {
    folder: PathBuf,
    name: String,
    arguments: Vec<String>,
}

struct Preview {
    git: Git,
    head: String,
    /// Where the text that a commit would take comes from, for each file that it may change.
    staged: BTreeMap<PathBuf, Side>,
    /// The same, once a commit has taken it.
    committed: BTreeMap<PathBuf, Side>,
    /// What the result is compared with.
    base: String,
    commits: Vec<String>,
    caveats: Vec<String>,
}

/// `folder` is where the command starts, and `own` the run's own.
pub fn of(command: &str, folder: &Path, own: &Path) -> anyhow::Result<Comparison> {
    let script = shell::parse(command)
        .ok()
        .context("its command is too complex to read")?;
    let mut steps = Vec::new();
    flatten(&script, &mut folder.to_owned(), &mut steps);
    let last = steps
        .iter()
        .rposition(|step| listed("commit push", &step.name));
    let steps =
        &steps[..=last.context("its command neither commits nor pushes, as far as can be told")?];
    let elsewhere = "its command works in another repository than the run's own";
    let git = Git::find(&steps[steps.len() - 1].folder)
        .ok()
        .flatten()
        .context(elsewhere)?;
    let own = own.canonicalize().context("its folder is gone")?;
    ensure!(
        own.starts_with(git.top()) || git.top().starts_with(&own),
        elsewhere
    );

    let head = git.commit("HEAD").map_or_else(|| git.empty_tree(), Ok)?;
    let staged = git.paths(
        git.top(),
        &[
            "diff-index",
            "--cached",
            "-z",
            "--name-only",
            "--no-renames",
            &head,
            "--",
        ],
    )?;
    let mut preview = Preview {
        git,
        staged: staged
            .into_iter()
            .map(|path| (path, Side::Stored(":0".into())))
            .collect(),
        committed: BTreeMap::new(),
        base: head.clone(),
        head,
        commits: Vec::new(),
        caveats: Vec::new(),
    };
    for step in steps {
        preview.take(step)?;
    }
    let Preview {
        git,
        committed,
        base,
        commits,
        mut caveats,
        ..
    } = preview;
    caveats.dedup();
    Ok(Comparison {
        top: git.top().to_owned(),
        shown_from: PathBuf::new(),
        git: Some(git),
        files: committed
            .into_iter()
            .map(|(path, new)| (path, [Side::Stored(base.clone()), new]))
            .collect(),
        commits,
        caveats,
    })
}

fn flatten(script: &Script, folder: &mut PathBuf, steps: &mut Vec<Step>) {
    let commands = script
        .iter()
        .flat_map(|job| &job.pipelines)
        .flat_map(|pipeline| &pipeline.commands);
    for command in commands {
        let writes = command.redirects.iter().any(|redirect| matches!(redirect, shell::Redirect::Write(file) if literal(file) != "/dev/null"));
        let other = |folder: &Path| Step {
            folder: folder.to_owned(),
            name: String::new(),
            arguments: Vec::new(),
        };
        if writes {
            steps.push(other(folder));
        }
        match &command.kind {
            Kind::Simple { words, assignments } => {
                let words: Vec<_> = words.iter().map(literal).collect();
                let moves_git = assignments
                    .iter()
                    .any(|(name, _)| listed("GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE", name));
                match words.split_first() {
                    Some((program, rest)) if listed("cd pushd", program) => {
                        folder.push(rest.last().map_or(UNKNOWN, String::as_str))
                    }
                    Some((program, rest)) if program == "git" && !moves_git => {
                        steps.extend(git_step(rest, folder))
                    }
                    Some((program, _)) if listed(HARMLESS, program) => {}
                    _ => steps.push(other(folder)),
                }
            }
            Kind::Group(inner) => flatten(inner, folder, steps),
            Kind::Subshell(inner) => flatten(inner, &mut folder.clone(), steps),
            _ => steps.push(other(folder)),
        }
    }
}

fn git_step(words: &[String], folder: &Path) -> Option<Step> {
    let rest = after_flags(words, "-C -c --git-dir --work-tree");
    let options = &words[..words.len() - rest.len()];
    let mut folder = folder.to_owned();
    for pair in options.windows(2).filter(|pair| pair[0] == "-C") {
        folder.push(&pair[1]);
    }
    if options
        .iter()
        .any(|option| option.starts_with("--git-dir") || option.starts_with("--work-tree"))
    {
        folder.push(UNKNOWN);
    }
    let (name, arguments) = rest.split_first()?;
    Some(Step {
        folder,
        name: name.clone(),
        arguments: arguments.to_vec(),
    })
}

fn literal(word: &Word) -> String {
    let text = |part: &Part| match part {
        Part::Bare(text) | Part::Quoted(text) => text.clone(),
        _ => UNKNOWN.to_owned(),
    };
    word.0.iter().map(text).collect()
}

impl Preview {
    fn take(&mut self, step: &Step) -> anyhow::Result<()> {
        let arguments = &step.arguments;
        let is_here = Git::top_of(&step.folder).as_deref() == Some(self.git.top());
        match step.name.as_str() {
            "add" | "commit" | "push" if !is_here => {
                bail!("its command works in more than one repository")
            }
            "add" | "commit"
                if arguments
                    .iter()
                    .any(|word| word.starts_with("--pathspec-from-file")) =>
            {
                bail!("its command takes its files from a list")
            }
            "add" if has_flag(arguments, "n", "--dry-run") => {}
            "add" => {
                let mut files = operands(arguments, "");
                if files.is_empty() {
                    files.push(EVERYTHING);
                }
                let mut which = vec!["--modified"];
                if !has_flag(arguments, "u", "--update") {
                    which.push("--others");
                }
                if !has_flag(arguments, "f", "--force") {
                    which.push("--exclude-standard");
                }
                let added = self.files(step, &which, &files)?;
                self.staged
                    .extend(added.into_iter().map(|path| (path, Side::OnDisk)));
            }
            "rm" if is_here => {
                let removed = self.files(step, &["--cached"], &operands(arguments, ""))?;
                self.staged.extend(
                    removed
                        .into_iter()
                        .map(|path| (path, Side::Known(Version::Absent))),
                );
            }
            "commit" => self.commit(step)?,
            "push" => self.push(arguments)?,
            name if listed(HARMLESS, name) => {}
            _ => self
                .caveats
                .push("Other commands run first, and may change this.".to_owned()),
        }
        Ok(())
    }

    fn files(
        &self,
        step: &Step,
        which: &[&str],
        patterns: &[&str],
    ) -> anyhow::Result<Vec<PathBuf>> {
        ensure!(
            !patterns.iter().any(|pattern| pattern.contains(UNKNOWN)
                || pattern.contains('{')
                || pattern.starts_with('~')),
            "only the shell will know which files its command names"
        );
        let arguments = [&["ls-files", "-z", "--full-name"], which, &["--"], patterns].concat();
        self.git.paths(&step.folder, &arguments)
    }

    fn commit(&mut self, step: &Step) -> anyhow::Result<()> {
        let mut flags = Vec::new();
        let mut named = Vec::new();
        let mut words = step.arguments.iter();
        while let Some(word) = words.next() {
            let is_cluster = word.starts_with('-') && !word.starts_with("--");
            // In `-am text` the message is the next word, and in `-mtext` the rest of this one.
            let value_at = word.find(['m', 'F', 'C', 'c', 't']).filter(|_| is_cluster);
            match value_at {
                _ if word == "--" => named.extend(words.by_ref().map(String::as_str)),
                Some(at) => {
                    flags.push(word[..at].to_owned());
                    if at + 1 == word.len() {
                        words.next();
                    }
                }
                None if listed(COMMIT_VALUES, word) => {
                    words.next();
                }
                None if word.starts_with('-') => flags.push(word.clone()),
                None => named.push(word.as_str()),
            }
        }
        if has_flag(&flags, "", "--amend") {
            self.caveats
                .push("This goes into the last commit, which it replaces.".to_owned());
        }
        let mut taken = std::mem::take(&mut self.staged);
        if has_flag(&flags, "a", "--all") {
            taken.extend(
                self.files(step, &["--modified"], &[EVERYTHING])?
                    .into_iter()
                    .map(|path| (path, Side::OnDisk)),
            );
        } else if !named.is_empty() {
            let mut files = self.files(step, &["--cached"], &named)?;
            let new = self.files(step, &["--others"], &named)?;
            files.extend(new.into_iter().filter(|path| taken.contains_key(path)));
            if !has_flag(&flags, "i", "--include") {
                self.staged = std::mem::take(&mut taken);
            }
            taken.extend(files.into_iter().map(|path| (path, Side::OnDisk)));
        }
        self.committed.extend(taken);
        Ok(())
    }

    fn push(&mut self, arguments: &[String]) -> anyhow::Result<()> {
        let git = &self.git;
        let named = operands(arguments, PUSH_VALUES);
        ensure!(
            !named.iter().any(|word| word.contains(UNKNOWN)),
            "only the shell will know what its command pushes"
        );
        let branch = git
            .line(&["symbolic-ref", "--quiet", "--short", "HEAD"])
            .unwrap_or_default();
        let usual = git.line(&["config", "--get", &format!("branch.{branch}.remote")]);
        let remote = named
            .first()
            .copied()
            .or(usual.as_deref())
            .unwrap_or("origin");
        let given = named.get(1).copied().unwrap_or("HEAD");
        let (source, target) = given.split_once(':').unwrap_or((given, given));
        let [source, target] = [source, target].map(|name| name.trim_start_matches('+'));
        ensure!(
            !source.is_empty() && !has_flag(arguments, "d", "--delete"),
            "its command deletes a branch at the remote"
        );
        if named.len() > 2 || has_flag(arguments, "", "--all --branches --mirror --tags") {
            self.caveats.push(format!(
                "It pushes more than {source}, and only that is shown."
            ));
        }
        let is_current = source == "HEAD" || source == branch;
        let Some(tip) = git.commit(source) else {
            self.caveats
                .push("What it pushes does not exist yet.".to_owned());
            return Ok(());
        };
        let target = if target == "HEAD" {
            &branch
        } else {
            target.trim_start_matches("refs/heads/")
        };
        let theirs = git.commit(&format!("refs/remotes/{remote}/{target}"));
        let known = [theirs
            .clone()
            .unwrap_or_else(|| format!("--remotes={remote}"))];
        self.commits = commits(git, &tip, &known)?;
        let boundary = git.lines(&["rev-list", "--boundary", &tip, "--not", &known[0], "--"])?;
        self.base = match boundary.iter().find_map(|line| line.strip_prefix('-')) {
            Some(shared) => shared.to_owned(),
            None if boundary.is_empty() => tip.clone(),
            None => git.empty_tree()?,
        };
        if !is_current && tip != self.head {
            self.committed.clear();
        }
        for path in git.paths(
            git.top(),
            &[
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                "--no-renames",
                &self.base,
                &tip,
                "--",
            ],
        )? {
            self.committed
                .entry(path)
                .or_insert_with(|| Side::Stored(tip.clone()));
        }
        // A file that one commit adds and the next deletes is pushed all the same.
        for object in git.lines(&["rev-list", "--objects", &tip, "--not", &known[0], "--"])? {
            let path = Path::new(object.split_once(' ').map_or("", |(_, path)| path));
            if is_secret_file(path) {
                self.committed
                    .entry(path.to_owned())
                    .or_insert(Side::Known(Version::Withheld(Withheld::Secret)));
            }
        }
        let is_forced =
            given.starts_with('+') || has_flag(arguments, "f", "--force --force-with-lease");
        let lost = theirs
            .and_then(|theirs| git.line(&["rev-list", "--count", &theirs, "--not", &tip, "--"]));
        if let Some(count) = lost.filter(|count| is_forced && count != "0") {
            self.caveats.push(format!(
                "It overwrites the remote's branch, which loses {count} of its commits."
            ));
        }
        self.caveats
            .push("This is compared with the remote as it was last fetched.".to_owned());
        Ok(())
    }
}
