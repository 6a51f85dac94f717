//! git's settings, as text: what a file sets, and which settings start a program. No I/O.

use crate::judge::shell::flags::listed;

pub const PAGERS: &str = "cat less more most bat delta diff-so-fancy true false on off yes no";
/// What `git lfs install` writes. It only turns large files into pointers and back.
const LFS: [&str; 3] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs filter-process",
];

/// A key such as `core.pager`, in lower case, and its value.
pub type Setting = (String, String);

/// What a command does that lets settings start a program.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    /// Compares the work tree with the index.
    pub work_tree: bool,
    /// Compares or prints files' text.
    pub diff: bool,
    /// Is `git grep`.
    pub search: bool,
    pub pager: bool,
}

/// What these files set, with subsections left out of the keys. This spares starting git for a
/// plain file; for one with an include, a continued line or anything odd, it gives `None`.
pub fn read(text: &str) -> Option<Vec<Setting>> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let mut section = String::new();
    let mut settings = Vec::new();
    for line in text
        .lines()
        .map(str::trim_ascii)
        .filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
    {
        if let Some(header) = line.strip_prefix('[') {
            let header = header
                .strip_suffix(']')
                .filter(|header| !header.contains([']', '\\']))?;
            section = header.split(|c| !is_name(c)).next()?.to_ascii_lowercase();
            continue;
        }
        let (name, value) = line.split_once('=').unwrap_or((line, "true"));
        let name = name.trim_ascii_end().to_ascii_lowercase();
        if section.starts_with("include") || !name.chars().all(is_name) {
            return None;
        }
        settings.push((
            format!("{section}.{name}"),
            unquote(value.trim_ascii_start())?,
        ));
    }
    Some(settings)
}

fn unquote(written: &str) -> Option<String> {
    let mut value = String::new();
    let mut is_quoted = false;
    let mut chars = written.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            '\\' => value.push(
                chars
                    .next()
                    .filter(|escaped| matches!(escaped, '"' | '\\'))?,
            ),
            '#' | ';' if !is_quoted => return None,
            c => value.push(c),
        }
    }
    Some(value)
}

pub fn runs_a_program(key: &str, value: &str, uses: Uses) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    let is_off = value.is_empty() || listed("false no off 0", value);
    match (section, name) {
        ("core", "fsmonitor") => !is_off && value != "true",
        ("core", "worktree") | ("hook", _) => true,
        // A partial clone fetches what it lacks.
        ("extensions", "partialclone") | ("remote", "partialclonefilter") => true,
        ("core", "hookspath") => uses.work_tree && value.starts_with(['~', '%']),
        ("core", "pager") | ("pager", _) => uses.pager && !is_pager(value),
        ("diff", "external" | "command" | "textconv") => uses.diff,
        ("log", "diffmerges") => value.starts_with('r'),
        ("diff", "submodule") => value == "diff",
        ("filter", "clean" | "smudge" | "process") => uses.work_tree && !LFS.contains(&value),
        ("log", "showsignature") | ("remote", "promisor") => !is_off,
        ("submodule", "recurse") => uses.search && !is_off,
        ("format", "pretty") | ("pretty", _) | ("branch" | "tag", "sort") => {
            checks_signature(value)
        }
        _ => false,
    }
}

/// These placeholders run gpg.
pub fn checks_signature(format: &str) -> bool {
    let mut placeholders = format.split('%').skip(1);
    format.contains("signature")
        || placeholders.any(|p| p.trim_start_matches(['+', '-', ' ']).starts_with('G'))
}

pub fn is_pager(command: &str) -> bool {
    let is_flag = |word: &str| {
        word.starts_with('-')
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() && !"oO".contains(c) || c == '-')
    };
    let mut words = command.split(' ');
    words
        .next()
        .is_some_and(|name| name.is_empty() || listed(PAGERS, name))
        && words.all(is_flag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_file_is_read_as_git_reads_it() {
        let text = "# mine\r\n[Core]\r\n\tPager=less -FRX\r\n  bare\n[alias]\n lg = \"log --format=\\\"%h; %s\\\"\"\n\
            [format]\n pretty = %\"+\"G?\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let git = std::process::Command::new("git")
            .args(["config", "--list", "-f"])
            .arg(file.path())
            .output()
            .unwrap();
        let ours: String = read(text)
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}={value}\n"))
            .collect();
        assert_eq!(
            ours,
            String::from_utf8(git.stdout)
                .unwrap()
                .replace("bare", "bare=true")
        );
    }

    #[test]
    fn anything_else_is_left_to_git() {
        for text in [
            "[include]\npath = more",
            "[includeIf \"gitdir:~/work/\"]\npath = more",
            "[core] pager = x",
            "[core] pager = x[y]",
            "[core]\npager = less \\\n; x",
            "[core]\npager = less # mine",
            "\u{feff}[core]\npager = x",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
