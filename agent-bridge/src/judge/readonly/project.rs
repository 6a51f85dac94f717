//! The project on disk: where a path really leads, and whether it may be named or read.

use std::cell::{Cell, OnceCell};
use std::fs::{self, FileType};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::args::Arg;
use super::{Proof, Reserved, doubt, secrets};
use crate::judge::place::Place;

/// Words, paths and folder entries to look at for one command: some tens of milliseconds.
const MAX_STEPS: usize = 50_000;
/// Looking up a path costs about as much as this many entries of a listing.
const LOOKUP: usize = 10;
/// The longest settings or ignore file that is read.
const MAX_SETTINGS_BYTES: u64 = 1024 * 1024;

pub struct Project<'a> {
    pub place: &'a Place,
    pub reserved: &'a Reserved,
    /// With no link in it.
    pub root: PathBuf,
    beckon_home: PathBuf,
    steps: Cell<usize>,
    linked_secrets: OnceCell<Vec<PathBuf>>,
}

impl<'a> Project<'a> {
    pub fn open(place: &'a Place, reserved: &'a Reserved) -> Proof<Self> {
        let Ok(root) = place.project.canonicalize() else {
            return doubt("the project's folder cannot be found");
        };
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        if root.parent().is_none() || real(&place.home).starts_with(&root) {
            return doubt("the project is a whole home folder or more");
        }
        let beckon_home = real(&place.beckon_home);
        Ok(Project {
            place,
            reserved,
            root,
            beckon_home,
            steps: Cell::new(0),
            linked_secrets: OnceCell::new(),
        })
    }

    pub fn start(&self) -> Proof<PathBuf> {
        match self.place.cwd.canonicalize() {
            Ok(cwd) if cwd.starts_with(&self.root) => Ok(cwd),
            _ => doubt("the shell is outside the project"),
        }
    }

    pub fn spend(&self, steps: usize) -> Proof {
        self.steps.set(self.steps.get() + steps);
        if self.steps.get() > MAX_STEPS {
            return doubt("it reaches too many files to check");
        }
        Ok(())
    }

    /// A folder's entries. What is no folder has none.
    pub fn entries(&self, folder: &Path) -> Proof<Vec<(String, FileType)>> {
        self.spend(LOOKUP)?;
        let unreadable = || doubt(format!("{} cannot be listed", self.relative(folder)));
        let listing = match fs::read_dir(folder) {
            Ok(listing) => listing,
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            Err(_) => return unreadable(),
        };
        let mut entries = Vec::new();
        for entry in listing {
            self.spend(1)?;
            match entry.map(|entry| (entry.file_name().into_string(), entry.file_type())) {
                Ok((Ok(name), Ok(kind))) => entries.push((name, kind)),
                _ => return unreadable(),
            }
        }
        Ok(entries)
    }

    /// Whether the way to this path, or to the target of a link on it, leads through `/proc`, whose
    /// links point elsewhere for the command than for us.
    fn passes_through_proc(&self, path: &Path) -> Proof<bool> {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            // With a slash at its end, a link would be followed and not seen.
            let path: PathBuf = path.components().collect();
            for step in path
                .ancestors()
                .take_while(|step| !self.root.starts_with(step))
            {
                self.spend(1)?;
                let (Ok(target), Some(parent)) = (step.read_link(), step.parent()) else {
                    continue;
                };
                self.spend(LOOKUP)?;
                match parent.canonicalize() {
                    Ok(parent) if !parent.starts_with("/proc") => pending.push(parent.join(target)),
                    _ => return Ok(true),
                }
            }
        }
        Ok(false)
    }

    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    }

    /// Neither a device or pipe, nor a second name for a file that may be secret.
    pub fn is_ordinary(&self, real: &Path) -> Proof {
        let path = self.relative(real);
        match fs::metadata(real) {
            Ok(file) if !file.is_file() && !file.is_dir() => {
                doubt(format!("{path} is not an ordinary file"))
            }
            // pnpm installs packages as hard links.
            Ok(file) if file.is_file() && file.nlink() > 1 && !path.contains("node_modules/") => {
                doubt(format!(
                    "{path} is a hard link, and its other name is not known"
                ))
            }
            _ => Ok(()),
        }
    }

    /// Whether a link with a secret's name leads here from the project's top or the shell's folder, as `.env` often does.
    fn is_behind_secret_link(&self, real: &Path) -> bool {
        let targets = self.linked_secrets.get_or_init(|| {
            let folders = [&self.root, &self.place.cwd]
                .into_iter()
                .filter_map(|folder| fs::read_dir(folder).ok());
            let entries = folders.flat_map(|listing| listing.flatten().take(MAX_STEPS));
            let links =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            let secret =
                links.filter(|link| secrets::is_secret(&link.file_name().to_string_lossy()));
            secret
                .filter_map(|link| link.path().canonicalize().ok())
                .collect()
        });
        targets.iter().any(|target| target == real)
    }

    /// Whether the text of the file at this link-free path may be shown.
    pub fn not_secret(&self, real: &Path) -> Proof {
        self.reserved.allows_file(real)?;
        let path = self.relative(real);
        let in_git = path
            .split('/')
            .any(|name| name.eq_ignore_ascii_case(".git"));
        let name = path
            .rsplit('/')
            .next()
            .filter(|_| in_git)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let is_settings = name.starts_with("config") || name == "fetch_head";
        let holds_password = is_settings && secrets::in_git_settings(&read_settings(real)?);
        // `git commit -v` leaves its patch below the message.
        let holds_patch = name.contains("_editmsg") && read_settings(real)?.contains("\ndiff --");
        let is_secret = secrets::is_secret(&path) || self.is_behind_secret_link(real);
        if holds_password || holds_patch || is_secret || real.starts_with(&self.beckon_home) {
            return doubt(format!("it reads {path}, which may hold secrets"));
        }
        Ok(())
    }
}

fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// A small text file. One that is not there is empty.
pub fn read_settings(path: &Path) -> Proof<String> {
    let mut bytes = Vec::new();
    match fs::metadata(path) {
        Err(error) if is_absent(&error) => {}
        _ if path == Path::new("/dev/null") => {}
        Ok(file) if file.is_dir() => {}
        Ok(file)
            if file.is_file()
                && file.len() <= MAX_SETTINGS_BYTES
                && fs::File::open(path)
                    .and_then(|mut file| file.read_to_end(&mut bytes))
                    .is_ok() => {}
        _ => return doubt(format!("{} cannot be read", path.display())),
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The path with `.` and `..` worked out as text.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => {
                tidy.pop();
            }
            part => tidy.push(part),
        }
    }
    tidy
}

/// The project, seen by one command.
pub struct Folder<'a> {
    pub project: &'a Project<'a>,
    /// Inside the project, with no link in it.
    pub cwd: &'a Path,
    /// The command's input is a pipe.
    pub piped: bool,
}

impl<'a> Folder<'a> {
    pub fn new(project: &'a Project<'a>, cwd: &'a Path, piped: bool) -> Self {
        Folder {
            project,
            cwd,
            piped,
        }
    }

    /// A path whose name, size or listing is shown. Gives where it really leads.
    pub fn name(&self, path: &str) -> Proof<PathBuf> {
        let outside = || doubt(format!("{path} is outside the project"));
        let whole = self.cwd.join(path);
        // `/proc/self/cwd` and its like lead elsewhere for the command than for us.
        let is_local = |root: &Path| tidy(&whole).starts_with(root);
        if !is_local(&self.project.root) && !is_local(&self.project.place.project) {
            return outside();
        }
        for known in whole.ancestors() {
            self.project.spend(LOOKUP)?;
            match known.canonicalize() {
                Ok(real) => {
                    if real != known && self.project.passes_through_proc(known)? {
                        return outside();
                    }
                    let real = tidy(&real.join(whole.strip_prefix(known).unwrap_or(&whole)));
                    return if real.starts_with(&self.project.root) {
                        Ok(real)
                    } else {
                        outside()
                    };
                }
                Err(error) if is_absent(&error) && !known.is_symlink() => {}
                Err(_) => break,
            }
        }
        doubt(format!("where {path} leads cannot be told"))
    }

    /// A file whose text is read.
    pub fn contents(&self, path: &str) -> Proof {
        if path == "/dev/null" {
            return Ok(());
        }
        let real = self.name(path)?;
        self.project.not_secret(&real)?;
        self.not_secret_as_written(Path::new(path))?;
        if self
            .project
            .relative(&real)
            .to_ascii_lowercase()
            .contains(".git/config")
        {
            return doubt("it reads git's settings, which may hold secrets");
        }
        self.project.is_ordinary(&real)
    }

    /// A link's own name can be the secret one.
    pub fn not_secret_as_written(&self, path: &Path) -> Proof {
        self.project.reserved.allows_file(&self.cwd.join(path))?;
        if secrets::is_secret(&self.project.relative(&tidy(&self.cwd.join(path)))) {
            return doubt(format!(
                "it reads {}, which may hold secrets",
                path.display()
            ));
        }
        Ok(())
    }

    /// Where `cd` with these arguments is sure to go.
    pub fn enter(&self, args: &[Arg]) -> Proof<PathBuf> {
        let path = match args {
            [path] => path.plain()?,
            _ => return doubt("`cd` does not name one folder"),
        };
        let place = self.project.place;
        if path.starts_with(['-', '+'])
            || place.variable("CDPATH").is_some() && !path.starts_with(['/', '.'])
        {
            return doubt(format!("where `cd {path}` goes depends on the shell"));
        }
        let real = self.name(path)?;
        // The shell works out `..` as text and programs ask the disk, so the two must agree.
        let written = tidy(&self.cwd.join(path));
        let is_direct = written == real
            || written.strip_prefix(&place.project) == real.strip_prefix(&self.project.root);
        let began_in_link = place.cwd.strip_prefix(&place.project).ok()
            != self.project.start()?.strip_prefix(&self.project.root).ok();
        // Above a project that is reached by a link, the shell finds other folders than we do.
        let climbs_out = place.project != self.project.root
            && Path::new(path)
                .ancestors()
                .any(|step| !tidy(&self.cwd.join(step)).starts_with(&self.project.root));
        if !is_direct || (began_in_link || climbs_out) && path.contains("..") {
            return doubt(format!("`cd {path}` goes through a link"));
        }
        if fs::metadata(self.cwd.join(path).join(".")).is_ok_and(|folder| folder.is_dir())
            && fs::read_dir(&real).is_ok()
        {
            return Ok(real);
        }
        doubt(format!("{path} is not a folder"))
    }

    /// A program of the project's own must not stand in for a known one, as `PATH=.:…` lets it.
    pub fn not_shadowed(&self, program: &str) -> Proof {
        let place = self.project.place;
        let folders = place
            .variable("PATH")
            .into_iter()
            .flat_map(|path| path.split(':'))
            .map(Path::new);
        let mut ours = folders.filter(|f| {
            f.is_relative() || f.starts_with(&self.project.root) || f.starts_with(&place.project)
        });
        if !program.contains('/')
            && ours.any(|folder| self.cwd.join(folder).join(program).is_file())
        {
            return doubt(format!("the project has its own `{program}` on PATH"));
        }
        Ok(())
    }
}
