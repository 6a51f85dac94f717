//! grep and ripgrep. A recursive search is proved by walking what it would walk: a file counts as
//! read unless the search is sure to skip it.

use std::path::{Path, PathBuf};

use super::args::{self, Arg, Parsed};
use super::project::{Folder, read_settings, tidy};
use super::{Proof, doubt, git_setup};
use crate::judge::shell::flags::listed;
use crate::judge::shell::glob::{braces, may_match, must_match};

const GREP: &str = "-# -E -F -G -P -e= -f= -i -v -w -x -c -l -L -m= -o -q -s -b -H -h -n -T -Z -z -A% -B% -C% -a -I -r -R \
    --extended-regexp --fixed-strings --perl-regexp --regexp= --file= --ignore-case --invert-match --word-regexp \
    --line-regexp --count --color? --colour? --files-with-matches --files-without-match --max-count= --only-matching \
    --quiet --silent --no-messages --byte-offset --with-filename --no-filename --line-number --null --after-context% \
    --before-context% --context% --text --binary-files= --recursive --dereference-recursive --include= --exclude= \
    --exclude-dir= --line-buffered --no-group-separator --group-separator=";

const RIPGREP: &str = "-e= -f= -i -s -S -v -w -x -F -P -U -c -l -m= -o -q -b -H -I -n -N -p -0 -a -A= -B= -C= -M= -r= \
    -g= -t= -T= -d= -j= -u -. -L --regexp= --file= --ignore-case --case-sensitive --smart-case --invert-match \
    --word-regexp --line-regexp --fixed-strings --pcre2 --multiline --multiline-dotall --count --count-matches \
    --files-with-matches --files-without-match --max-count= --only-matching --quiet --byte-offset --with-filename \
    --no-filename --line-number --no-line-number --column --heading --no-heading --pretty --null --text --vimgrep \
    --json --stats --trim --passthru --after-context= --before-context= --context= --max-columns= \
    --max-columns-preview --replace= --glob= --iglob= --type= --type-not= --max-depth= --max-filesize= --threads= \
    --color= --sort= --sortr= --files --type-list --hidden --no-ignore --no-ignore-vcs --unrestricted --follow \
    --no-messages --no-config --include-zero --context-separator= --engine=";

/// In ripgrep 14, any of these outweighs a `--files` before it.
const SEARCH_MODES: &str =
    "-c -l --count --count-matches --files-with-matches --files-without-match --json";

/// ripgrep's types that match by extension alone. Any other may match any file, hidden ones too.
#[rustfmt::skip]
const TYPES: &[(&str, &str)] = &[
    ("ts typescript", "ts tsx cts mts"), ("js", "js jsx vue cjs mjs"), ("py python", "py pyi"), ("rust", "rs"),
    ("go", "go"), ("java", "java jsp jspx properties"), ("md markdown", "md markdown mdown mdwn mkd mkdn mdx"),
    ("css", "css scss"), ("html", "htm html ejs"), ("json", "json sarif lock"), ("yaml", "yaml yml"), ("csv", "csv"),
];

/// What a search does with one entry of a folder.
type Skips<'a> = dyn FnMut(&Path, &str, bool) -> Proof<bool> + 'a;

/// What a search may print of a file.
#[derive(Clone, Copy, PartialEq)]
enum Shows {
    /// So only leaving the project matters.
    Name,
    /// Nothing of a binary file.
    Text,
    Bytes,
}

impl Shows {
    fn of(search: &Parsed) -> Shows {
        if search.has("-a --text -z")
            || search
                .values("--binary-files")
                .any(|how| how.starts_with('t'))
        {
            Shows::Bytes
        } else {
            Shows::Text
        }
    }
}

struct Walk<'a> {
    follows_links: bool,
    shows: Shows,
    skips: &'a mut Skips<'a>,
}

impl Walk<'_> {
    fn prove(&mut self, start: &str, folder: &Folder) -> Proof {
        let project = folder.project;
        if self.shows != Shows::Name {
            folder.contents(start)?;
        }
        if start == "/dev/null" {
            return Ok(());
        }
        let top = folder.name(start)?;
        let is_linked = top != tidy(&folder.cwd.join(start));
        let mut pending = vec![top.clone()];
        while let Some(parent) = pending.pop() {
            for (name, kind) in project.entries(&parent)? {
                let path = parent.join(&name);
                let is_folder =
                    kind.is_dir() || kind.is_symlink() && self.follows_links && path.is_dir();
                // git's objects are compressed, so a search finds no text in them.
                let is_store = self.shows != Shows::Bytes && name == "objects" && is_git_s(&parent);
                if kind.is_symlink() && !self.follows_links
                    || is_store
                    || (self.skips)(&parent, &name, is_folder)?
                {
                    continue;
                }
                if kind.is_symlink() && is_folder {
                    return doubt(format!("it follows the link {}", project.relative(&path)));
                } else if is_folder {
                    pending.push(path);
                } else if !kind.is_file() && self.follows_links {
                    folder.contents(&path.to_string_lossy())?;
                } else if kind.is_file() && self.shows != Shows::Name {
                    project.not_secret(&path)?;
                    project.is_ordinary(&path)?;
                    if is_linked && let Ok(below) = path.strip_prefix(&top) {
                        folder.not_secret_as_written(&Path::new(start).join(below))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The folder of a repository or of one of its submodules.
fn is_git_s(folder: &Path) -> bool {
    folder.iter().any(|name| name == ".git") && folder.join("HEAD").is_file()
}

/// A file, or all that is in a folder, through links.
pub fn everything_below(path: &str, folder: &Folder) -> Proof {
    Walk {
        follows_links: true,
        shows: Shows::Bytes,
        skips: &mut |_, _, _| Ok(false),
    }
    .prove(path, folder)
}

/// The operands that are paths: all but the pattern, if no flag gave that.
fn paths<'a>(parsed: &Parsed<'a>, folder: &Folder) -> Proof<Vec<&'a str>> {
    parsed
        .values("-f --file")
        .try_for_each(|file| folder.contents(file))?;
    let has_pattern = parsed.has("-e --regexp -f --file --files --type-list");
    if let Some(pattern) = parsed.operands.first().filter(|_| !has_pattern) {
        pattern.plain()?;
    }
    Ok(parsed.paths().skip(usize::from(!has_pattern)).collect())
}

fn may_match_any(pattern: &str, name: &str) -> bool {
    let matches = |choice: &String| choice.contains('{') || may_match(choice, name);
    may_match(pattern, name)
        || pattern.contains('{') && braces(pattern).is_none_or(|all| all.iter().any(matches))
}

pub fn grep(args: &[Arg], folder: &Folder) -> Proof {
    let parsed = args::parse("grep", &[GREP], args)?;
    let place = folder.project.place;
    if place.variable("GREP_OPTIONS").is_some()
        || parsed.late && place.variable("POSIXLY_CORRECT").is_some()
    {
        return doubt("the environment changes how grep reads its flags");
    }
    if parsed
        .values("--exclude --exclude-dir")
        .any(|pattern| pattern.starts_with(['!', '^']))
    {
        return doubt("ugrep reads an exclusion that starts with `!` as the opposite");
    }
    let mut paths = paths(&parsed, folder)?;
    let shows = Shows::of(&parsed);
    // Claude Code's `grep` is ugrep, to which `-3` is the depth of a recursive search.
    if !parsed.has("-# -r -R --recursive --dereference-recursive") {
        // ugrep also searches the files directly in a folder that it is given.
        let mut walk = Walk {
            follows_links: false,
            shows,
            skips: &mut |_, _, is_folder| Ok(is_folder),
        };
        return paths
            .into_iter()
            .try_for_each(|path| walk.prove(path, folder));
    }
    let filters: Vec<_> = parsed
        .flags
        .iter()
        .filter(|(flag, _)| listed("--include --exclude", flag))
        .collect();
    let mut skips = |_: &Path, name: &str, is_folder: bool| {
        if is_folder {
            return Ok(parsed
                .values("--exclude-dir")
                .any(|pattern| must_match(pattern, name)));
        }
        // The last filter that matches decides; if none does, the opposite of the first.
        let decides = filters
            .iter()
            .rev()
            .find_map(|&&(flag, pattern)| match flag {
                // In ugrep, `!` and `^` turn a pattern around.
                "--include" => (pattern.is_empty()
                    || pattern.contains(['/', '!', '^'])
                    || may_match_any(pattern, name))
                .then_some(false),
                _ => must_match(pattern, name).then_some(true),
            });
        Ok(decides.unwrap_or(
            filters
                .first()
                .is_some_and(|(flag, _)| *flag == "--include"),
        ))
    };
    paths.extend(paths.is_empty().then_some("."));
    let mut walk = Walk {
        follows_links: parsed.has("-R --dereference-recursive"),
        shows,
        skips: &mut skips,
    };
    paths
        .into_iter()
        .try_for_each(|path| walk.prove(path, folder))
}

pub fn ripgrep(args: &[Arg], folder: &Folder) -> Proof {
    let parsed = args::parse("rg", &[RIPGREP], args)?;
    if folder
        .project
        .place
        .variable("RIPGREP_CONFIG_PATH")
        .is_some()
        && !parsed.has("--no-config")
    {
        return doubt("ripgrep's settings file may add flags");
    }
    let of_long_flags = args
        .iter()
        .filter_map(|arg| Some(arg.text.strip_prefix("--")?.split_once('=')?.1));
    if parsed
        .joined
        .iter()
        .copied()
        .chain(of_long_flags)
        .any(|value| value.starts_with('='))
    {
        return doubt("ripgrep's versions read `-g=…` and `--glob==…` in different ways");
    }
    let mut paths = paths(&parsed, folder)?;
    let names_only = parsed.has("--files --type-list");
    if names_only && parsed.has(SEARCH_MODES) {
        return doubt("one of its flags turns ripgrep's listing back into a search");
    }
    let follows_links = parsed.has("-L --follow");
    if names_only && !follows_links {
        return paths
            .into_iter()
            .try_for_each(|path| folder.name(path).map(drop));
    }
    let unrestricted = parsed.values("-u --unrestricted").count();
    let shows_hidden = unrestricted > 1 || parsed.has("-. --hidden");
    let mut ignores = Ignores {
        folder,
        everywhere: (PathBuf::new(), kept_everywhere(folder)?),
        of: PathBuf::new(),
        rules: Vec::new(),
    };
    // ripgrep matches ignore lines against a path as it is spelled, so it may miss them below `./.`.
    let is_odd = |path: &&str| path.split('/').skip(1).any(|name| name == ".");
    let heeds_ignores = unrestricted == 0
        && !parsed.has("--no-ignore --no-ignore-vcs")
        && !paths.iter().any(is_odd);
    let starts_here = paths.iter().all(|path| *path == ".");
    // In ripgrep's order: globs, ignore files, types, and only then hidden files.
    let mut skips = |parent: &Path, name: &str, is_folder: bool| {
        // ripgrep finds no name in a path that ends in a dot, so no rule about names holds for it.
        if name.ends_with('.') {
            return Ok(false);
        }
        let is_hidden = name.starts_with('.') && !shows_hidden;
        let top = parent.strip_prefix(folder.cwd).ok().filter(|_| starts_here);
        let top = top.and_then(|below| below.iter().next().map_or(Some(name), |top| top.to_str()));
        if let Some(skipped) = by_globs(&parsed, top, name, is_folder) {
            return Ok(skipped);
        }
        let ignored = ignores.decide(parent, name, is_folder)?;
        let by_type = if is_folder {
            None
        } else {
            by_types(&parsed, name)
        };
        // With hidden files searched, one ignore line alone is too little between a search and `.env`.
        let is_ignored = ignored == Some(true) && heeds_ignores && (is_folder || !shows_hidden);
        Ok(is_ignored || by_type.unwrap_or(is_hidden && ignored != Some(false)))
    };
    // With no path, it searches a pipe if it has one, and else the folder.
    paths.extend(
        (paths.is_empty() && (!folder.piped || names_only || parsed.has("-f --file")))
            .then_some("."),
    );
    let shows = if names_only {
        Shows::Name
    } else {
        Shows::of(&parsed)
    };
    let mut walk = Walk {
        follows_links,
        shows,
        skips: &mut skips,
    };
    paths
        .into_iter()
        .try_for_each(|path| walk.prove(path, folder))
}

/// Whether a pattern in the style of `.gitignore` could match something of this name.
fn may_name(pattern: &str, name: &str) -> bool {
    let may = |pattern: &String| {
        let path = pattern.trim_end().trim_end_matches('/');
        // In ripgrep `[!a]` matches a slash too, so the name may start at any bracket.
        let last = match path.rfind(['/', ']']) {
            Some(at) if path[at..].starts_with(']') => &format!("*{}", &path[at + 1..]),
            Some(at) => &path[at + 1..],
            None => path,
        };
        pattern.contains(['{', '}']) || may_match(last, name)
    };
    // Unlike Bash, ripgrep drops a stray `}`, and takes no brace or comma in brackets for part of a list.
    pattern.contains('{') && pattern.contains('[')
        || braces(pattern).is_none_or(|choices| choices.iter().any(may))
}

/// Whether such a pattern matches this name wherever it is.
fn must_name(pattern: &str, name: &str, is_folder: bool) -> bool {
    let pattern = pattern.strip_prefix("**/").unwrap_or(pattern);
    must_match(
        pattern
            .strip_suffix('/')
            .filter(|_| is_folder)
            .unwrap_or(pattern),
        name,
    )
}

/// A glob that lets a file in beats every other rule, so `-g '*'` searches `.env`. `top` is the
/// first name of the entry's path, where that is known.
fn by_globs(parsed: &Parsed, top: Option<&str>, name: &str, is_folder: bool) -> Option<bool> {
    let is_elsewhere = |glob: &str| match (glob.split_once('/'), top) {
        (Some((first, rest)), Some(top)) => {
            !rest.trim().is_empty()
                && !first.is_empty()
                && first.chars().all(char::is_alphanumeric)
                && first != top
        }
        _ => false,
    };
    if parsed
        .values("--iglob")
        .any(|glob| !glob.starts_with('!') && may_name(&glob.to_lowercase(), &name.to_lowercase()))
    {
        return Some(false);
    }
    let globs: Vec<&str> = parsed.values("-g --glob").collect();
    let decided = globs
        .iter()
        .rev()
        .find_map(|glob| match glob.strip_prefix('!') {
            Some(excluded) => must_name(excluded, name, is_folder).then_some(true),
            None => (may_name(glob, name) && !is_elsewhere(glob)).then_some(false),
        });
    // An empty glob, or one that is a comment, lets nothing in and keeps nothing out.
    let lets_in = |glob: &str| !glob.trim().is_empty() && !glob.starts_with(['!', '#']);
    decided.or((!is_folder && parsed.values("-g --glob --iglob").any(lets_in)).then_some(true))
}

fn by_types(parsed: &Parsed, name: &str) -> Option<bool> {
    let extension = name.rsplit('.').next().unwrap_or(name);
    let may_be = |kind| {
        TYPES
            .iter()
            .find(|row| listed(row.0, kind))
            .is_none_or(|row| listed(row.1, extension))
    };
    parsed
        .has("-t --type")
        .then(|| !parsed.values("-t --type").any(may_be))
}

/// The line, if it starts with `!`. Only newer ripgreps look past a byte order mark.
fn letting_in(line: &str) -> Option<&str> {
    Some(line.trim_start_matches('\u{feff}')).filter(|line| line.starts_with('!'))
}

/// The `!` lines of the user's own ignore file, wherever ripgrep may find that.
fn kept_everywhere(folder: &Folder) -> Proof<Vec<String>> {
    let place = folder.project.place;
    let xdg = place.config_home().join("git");
    let settings = read_settings(&place.home.join(".gitconfig"))?
        + "\n"
        + &read_settings(&xdg.join("config"))?;
    let named = settings.lines().filter_map(|line| line.split_once('='));
    let named = named.filter(|(key, _)| key.trim().eq_ignore_ascii_case("excludesfile"));
    let named = named.map(|(_, path)| {
        path.trim()
            .trim_matches('"')
            .replace('~', &place.home.to_string_lossy())
    });
    let mut kept = Vec::new();
    for file in named
        .map(|path| folder.cwd.join(path))
        .chain([xdg.join("ignore")])
    {
        kept.extend(
            read_settings(&file)?
                .lines()
                .filter_map(letting_in)
                .map(String::from),
        );
    }
    Ok(kept)
}

/// The lines of the ignore files that apply in one folder.
struct Ignores<'a> {
    folder: &'a Folder<'a>,
    /// The user's own lines, which belong to no folder.
    everywhere: (PathBuf, Vec<String>),
    of: PathBuf,
    /// Each folder on the way down from `/`, with its lines.
    rules: Vec<(PathBuf, Vec<String>)>,
}

impl Ignores<'_> {
    /// `Some(true)` if surely ignored; `Some(false)` if a `!` line may let it in, though hidden.
    fn decide(&mut self, parent: &Path, name: &str, is_folder: bool) -> Proof<Option<bool>> {
        let project = self.folder.project;
        self.load(parent)?;
        let mut ignored = None;
        for (owner, lines) in [&self.everywhere].into_iter().chain(&self.rules) {
            project.spend(lines.len() / 16)?;
            for line in lines {
                if line
                    .strip_prefix('!')
                    .is_some_and(|kept| may_name(kept, name))
                {
                    return Ok(Some(false));
                }
                let line = line
                    .strip_prefix('/')
                    .filter(|line| owner == parent && !line.contains("**"))
                    .unwrap_or(line);
                if must_name(line, name, is_folder) {
                    ignored = Some(true);
                }
            }
        }
        Ok(ignored)
    }

    fn load(&mut self, parent: &Path) -> Proof {
        if self.of == parent {
            return Ok(());
        }
        self.of = parent.into();
        self.rules.retain(|(owner, _)| parent.starts_with(owner));
        let missing: Vec<&Path> = parent
            .ancestors()
            .take(parent.ancestors().count() - self.rules.len())
            .collect();
        for owner in missing.into_iter().rev() {
            let is_repository = owner.join(".git").exists();
            if is_repository {
                // An outer repository's rules stop here.
                for (_, lines) in &mut self.rules {
                    lines.retain(|line| line.starts_with('!'));
                }
            }
            let in_repository =
                is_repository || owner.ancestors().any(|above| above.join(".git").exists());
            let mut lines = Vec::new();
            let excludes = is_repository
                .then(|| git_setup::folders_of(owner))
                .transpose()?;
            let excludes = excludes.map(|(_, common)| common.join("info/exclude"));
            for file in [".gitignore", ".ignore", ".rgignore"]
                .map(PathBuf::from)
                .into_iter()
                .chain(excludes)
            {
                let mut ignores = file == Path::new(".gitignore") && in_repository;
                for line in read_settings(&owner.join(file))?.lines() {
                    // ripgrep gives up on the file at a line that is not UTF-8.
                    ignores &= !line.contains(char::REPLACEMENT_CHARACTER);
                    let keeps_out = ignores && !line.is_empty() && !line.starts_with('#');
                    lines.extend(
                        letting_in(line)
                            .or(keeps_out.then_some(line))
                            .map(String::from),
                    );
                }
            }
            self.rules.push((owner.into(), lines));
        }
        Ok(())
    }
}
