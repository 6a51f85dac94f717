//! Files before and after, as a list and as diffs. No link is followed, and a secret file's text never leaves here.

use super::git::{Git, Object};
use super::renames;
use anyhow::{Context, bail};
use beckon_protocol::ids::Digest;
use beckon_protocol::reading::{ChangedFile, FileChange, Hunk, Reading, Withheld};
use beckon_redact::sensitive::is_secret_file;
use beckon_redact::{redact_keeping_lines, text};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use similar::{ChangeTag, TextDiff};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_FILE_BYTES: u64 = 1024 * 1024;
const MAX_LISTED: usize = 500;
/// Git also names files that were only touched. Past this many names, the rest are counted unread.
const MAX_COMPARED: usize = 5000;
/// Of all the files of one list, before and after. Those past it count as large.
const MAX_READ_BYTES: u64 = 48 * 1024 * 1024;
/// More than anyone reads on a phone.
const MAX_DIFF_BYTES: usize = 200 * 1024;
const MAX_PATH_CHARS: usize = 300;
const CONTEXT_LINES: usize = 3;
/// After this, a diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// Where one version of a file is.
#[derive(Clone)]
pub enum Side {
    /// In this commit, or with `:0` in the index.
    Stored(String),
    OnDisk,
    Known(Version),
}

#[derive(Clone, PartialEq)]
pub enum Version {
    Absent,
    Bytes(Vec<u8>),
    /// A copy that was redacted before it was kept.
    Redacted(String),
    Withheld(Withheld),
}

pub struct Comparison {
    /// Paths are from here.
    pub top: PathBuf,
    /// Paths are shown from here.
    pub shown_from: PathBuf,
    pub git: Option<Git>,
    pub files: BTreeMap<PathBuf, [Side; 2]>,
    pub commits: Vec<String>,
    pub caveats: Vec<String>,
}

/// One file that differs.
struct Difference<'a> {
    path: &'a Path,
    /// Where it was, if it has moved.
    from: Option<&'a Path>,
    old: Version,
    new: Version,
}

impl Difference<'_> {
    fn texts(self, redacts: bool) -> Result<[String; 2], Withheld> {
        let old = text_of(self.from.unwrap_or(self.path), self.old, redacts);
        let new = text_of(self.path, self.new, redacts)?;
        Ok([old?, new])
    }
}

impl Comparison {
    pub fn list(&self) -> anyhow::Result<Reading> {
        let differences = self.differences()?;
        let unlisted = self.files.len().saturating_sub(MAX_COMPARED)
            + differences.len().saturating_sub(MAX_LISTED);
        Ok(Reading::Changes {
            files: differences
                .into_iter()
                .take(MAX_LISTED)
                .map(|one| self.describe(one))
                .collect(),
            unlisted: unlisted.try_into().unwrap_or(u32::MAX),
            commits: self.commits.clone(),
            caveat: (!self.caveats.is_empty()).then(|| self.caveats.join(" ")),
        })
    }

    pub fn diff(&self, id: &Digest) -> anyhow::Result<Reading> {
        let found = self
            .differences()?
            .into_iter()
            .find(|one| id_of(one.path) == *id);
        let found = found.context("that file is no longer changed")?;
        let is_recoded = [&found.old, &found.new]
            .into_iter()
            .any(|version| match version {
                Version::Bytes(bytes) => {
                    !str::from_utf8(bytes).is_ok_and(|text| !text.contains("\r\n"))
                }
                _ => false,
            });
        let Ok([old, new]) = found.texts(true) else {
            bail!("that file is not shown");
        };
        let hunks = hunks(&old, &new);
        if size_of(&hunks) > MAX_DIFF_BYTES {
            bail!("that change is too large to show");
        }
        Ok(Reading::Diff { hunks, is_recoded })
    }

    fn differences(&self) -> anyhow::Result<Vec<Difference<'_>>> {
        let compared: Vec<_> = self.files.iter().take(MAX_COMPARED).collect();
        let mut with_new_mode = None;
        let mut differences = Vec::new();
        for ((path, sides), [old, new]) in compared.iter().zip(self.versions(&compared)?) {
            if old == new && !matches!(old, Version::Withheld(_)) {
                let (Some(git), Side::Stored(commit)) = (&self.git, &sides[0]) else {
                    continue;
                };
                if with_new_mode.is_none() {
                    with_new_mode = Some(git.with_new_mode(commit)?);
                }
                if !with_new_mode
                    .as_ref()
                    .is_some_and(|paths| paths.contains(*path))
                {
                    continue;
                }
            }
            differences.push(Difference {
                path,
                from: None,
                old,
                new,
            });
        }
        Ok(join_renames(differences))
    }

    fn describe(&self, difference: Difference) -> ChangedFile {
        let Difference { path, from, .. } = difference;
        let change = match (&difference.old, &difference.new) {
            (Version::Absent, _) => FileChange::Added,
            (_, Version::Absent) => FileChange::Deleted,
            _ => FileChange::Modified,
        };
        // Counting needs no redaction, unless one side has had it.
        let is_copy = matches!(difference.old, Version::Redacted(_));
        let diff = difference
            .texts(is_copy)
            .map(|[old, new]| hunks(&old, &new));
        let lines = diff.iter().flatten().flat_map(|hunk| &hunk.lines);
        let count = |sign| lines.clone().filter(|line| line.starts_with(sign)).count() as u32;
        let shown = |path: &Path| {
            text::excerpt(
                &path
                    .strip_prefix(&self.shown_from)
                    .unwrap_or(path)
                    .to_string_lossy(),
                MAX_PATH_CHARS,
            )
        };
        ChangedFile {
            id: id_of(path),
            path: shown(path),
            moved_from: from.map(shown),
            change,
            added: count('+'),
            removed: count('-'),
            withheld: match &diff {
                Ok(hunks) => (size_of(hunks) > MAX_DIFF_BYTES).then_some(Withheld::Large),
                Err(why) => Some(*why),
            },
        }
    }

    fn versions(&self, files: &[(&PathBuf, &[Side; 2])]) -> anyhow::Result<Vec<[Version; 2]>> {
        let mut room = MAX_READ_BYTES;
        let mut versions = vec![[Version::Absent, Version::Absent]; files.len()];
        let mut places = Vec::new();
        let mut names = Vec::new();
        for (index, (path, sides)) in files.iter().enumerate() {
            for (which, side) in sides.iter().enumerate() {
                versions[index][which] = match side {
                    Side::Known(version) => version.clone(),
                    Side::OnDisk => read_plain(&self.top, path, &mut room),
                    Side::Stored(_) if path.as_os_str().as_bytes().contains(&b'\n') => {
                        Version::Withheld(Withheld::Unknown)
                    }
                    Side::Stored(commit) => {
                        let mut name = OsString::from(format!("{commit}:"));
                        name.push(path);
                        places.push((index, which));
                        names.push(name);
                        continue;
                    }
                };
            }
        }
        let Some(git) = self.git.as_ref().filter(|_| !names.is_empty()) else {
            return Ok(versions);
        };
        let mut wanted = Vec::new();
        let mut wanted_names = Vec::new();
        for (((index, which), object), name) in
            places.into_iter().zip(git.objects(&names)?).zip(names)
        {
            match object {
                Object::Missing => {}
                Object::Other => versions[index][which] = Version::Withheld(Withheld::Link),
                Object::Blob { bytes } if bytes > MAX_FILE_BYTES.min(room) => {
                    versions[index][which] = Version::Withheld(Withheld::Large)
                }
                Object::Blob { bytes } => {
                    room -= bytes;
                    wanted.push((index, which));
                    wanted_names.push(name);
                }
            }
        }
        for ((index, which), blob) in wanted.into_iter().zip(git.blobs(&wanted_names)?) {
            versions[index][which] = Version::Bytes(blob);
        }
        Ok(versions)
    }
}

/// Opens each part of the path in turn, and none that is a link. `room` is how much may still be read.
pub fn read_plain(top: &Path, path: &Path, room: &mut u64) -> Version {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut opened = rustix::fs::open(top, flags, Mode::empty());
    for part in path {
        opened = opened.and_then(|folder| rustix::fs::openat(folder, part, flags, Mode::empty()));
    }
    let file = match opened {
        Ok(file) => File::from(file),
        Err(Errno::NOENT | Errno::NOTDIR) => return Version::Absent,
        Err(Errno::LOOP | Errno::NXIO) => return Version::Withheld(Withheld::Link),
        Err(_) => return Version::Withheld(Withheld::Unknown),
    };
    let mut bytes = Vec::new();
    match file.metadata() {
        Ok(metadata) if !metadata.is_file() => Version::Withheld(Withheld::Link),
        Ok(metadata) if metadata.len() > MAX_FILE_BYTES.min(*room) => {
            Version::Withheld(Withheld::Large)
        }
        Ok(metadata) if file.take(metadata.len()).read_to_end(&mut bytes).is_ok() => {
            *room -= metadata.len();
            Version::Bytes(bytes)
        }
        _ => Version::Withheld(Withheld::Unknown),
    }
}

/// A version's text. It is redacted whole, since a few lines of a key look like nothing.
pub fn text_of(path: &Path, version: Version, redacts: bool) -> Result<String, Withheld> {
    match version {
        _ if is_secret_file(path) => Err(Withheld::Secret),
        Version::Absent => Ok(String::new()),
        Version::Redacted(text) => Ok(text),
        Version::Withheld(why) => Err(why),
        Version::Bytes(bytes) if bytes.contains(&0) => Err(Withheld::Binary),
        Version::Bytes(bytes) => {
            // Git may store a file with other line ends than it checks out.
            let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
            Ok(if redacts {
                redact_keeping_lines(&text)
            } else {
                text
            })
        }
    }
}

fn join_renames(mut differences: Vec<Difference>) -> Vec<Difference> {
    let (mut deleted, mut added) = ((Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
    for (index, Difference { old, new, .. }) in differences.iter().enumerate() {
        match (old, new) {
            (Version::Bytes(bytes), Version::Absent) => deleted.extend([(index, &bytes[..])]),
            (Version::Absent, Version::Bytes(bytes)) => added.extend([(index, &bytes[..])]),
            _ => {}
        }
    }
    let pairs = renames::pairs(&deleted.1, &added.1).into_iter();
    let pairs: Vec<(usize, usize)> = pairs
        .map(|(old, new)| (deleted.0[old], added.0[new]))
        .collect();
    for (old, new) in pairs {
        differences[new].from = Some(differences[old].path);
        differences[new].old = std::mem::replace(&mut differences[old].old, Version::Absent);
    }
    differences.retain(|one| one.old != Version::Absent || one.new != Version::Absent);
    differences
}

fn id_of(path: &Path) -> Digest {
    Digest::of(path.as_os_str().as_bytes())
}

fn size_of(hunks: &[Hunk]) -> usize {
    hunks
        .iter()
        .flat_map(|hunk| &hunk.lines)
        .map(|line| line.len() + 3)
        .sum()
}

fn hunks(old: &str, new: &str) -> Vec<Hunk> {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_slices(&old, &new);
    let mut hunks = Vec::new();
    for steps in diff.grouped_ops(CONTEXT_LINES) {
        let Some(first) = steps.first() else { continue };
        let mut lines = Vec::new();
        let mut unended = Vec::new();
        for change in steps.iter().flat_map(|step| diff.iter_changes(step)) {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            let text = change.value().strip_suffix('\n');
            if text.is_none() {
                unended.push(lines.len() as u32);
            }
            lines.push(format!("{sign}{}", text.unwrap_or(change.value())));
        }
        hunks.push(Hunk {
            old_line: first.old_range().start as u32 + 1,
            new_line: first.new_range().start as u32 + 1,
            lines,
            unended,
        });
    }
    hunks
}
