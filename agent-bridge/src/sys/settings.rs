//! A user's settings file on disk: read through its symlinks, and replaced without changing what it is.

use crate::sys::log::OrLog;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use rustix::fs::{Access, access};

use crate::sys::files::write_atomic;

/// Real settings, with years of saved rules, stay under a tenth of this.
pub const MAX_MIB: u64 = 4;
/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// Settings may come to hold keys.
const NEW_FILE_MODE: u32 = 0o600;

pub struct Settings {
    path: PathBuf,
    /// Where the symlinks at `path` end. It need not exist.
    target: PathBuf,
    found: Option<(String, Metadata)>,
}

impl Settings {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut settings = Self {
            path: path.to_owned(),
            target: follow(path)?,
            found: None,
        };
        let name = settings.name();
        let unreadable =
            |error| anyhow!("cannot read {name}: {error}; check it and its folder, then try again");
        let metadata = match fs::metadata(&settings.target) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(settings),
            metadata => metadata.map_err(unreadable)?,
        };
        ensure!(
            metadata.is_file(),
            "{name} is not a regular file; move it away and try again"
        );
        ensure!(
            metadata.len() <= MAX_MIB << 20,
            "{name} is over {MAX_MIB} MiB; make it smaller and try again"
        );
        let text = String::from_utf8(fs::read(&settings.target).map_err(unreadable)?).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            anyhow!("{name}, line {line}: the text is not UTF-8; save it as UTF-8 and try again (nothing was changed)")
        })?;
        settings.found = Some((text, metadata));
        Ok(settings)
    }

    /// `None` if there is no such file.
    pub fn text(&self) -> Option<&str> {
        self.found.as_ref().map(|(text, _)| text.as_str())
    }

    pub fn refusal(&self, line: usize, cause: &str) -> anyhow::Error {
        anyhow!(
            "{}, line {line}: {cause}; correct it and try again (nothing was changed)",
            self.name()
        )
    }

    /// Replaces the file, or with `None` deletes it. Symlinks stay as they are.
    pub fn write(&self, text: Option<&str>) -> anyhow::Result<()> {
        let name = self.name();
        let metadata = self.found.as_ref().map(|(_, metadata)| metadata);
        // A rename would get past the file's mode, and so would root.
        if metadata.is_some_and(|file| {
            file.permissions().readonly() || access(&self.target, Access::WRITE_OK).is_err()
        }) {
            bail!(
                "{name} is read-only; make it writable, or change it where it is generated (nothing was changed)"
            );
        }
        let failed =
            |error| anyhow!("cannot write {name}: {error}; make its folder writable and try again");
        let Some(text) = text else {
            return fs::remove_file(&self.target).map_err(failed);
        };
        self.target
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(failed)?;
        let mode = metadata.map_or(NEW_FILE_MODE, |file| file.mode() & 0o7777);
        write_atomic(&self.target, text.as_bytes(), mode).map_err(failed)?;
        if let Some(file) = metadata {
            // Matters under sudo, where it works; anyone else may be unable to give a file away.
            chown(&self.target, Some(file.uid()), Some(file.gid()))
                .or_log("keep a settings file's owner");
        }
        Ok(())
    }

    fn name(&self) -> String {
        if self.target == self.path {
            return self.path.display().to_string();
        }
        format!(
            "{} (a link to {})",
            self.path.display(),
            self.target.display()
        )
    }
}

/// Unlike `canonicalize`, follows a link whose target is not there yet.
fn follow(path: &Path) -> anyhow::Result<PathBuf> {
    let links = std::iter::successors(Some(path.to_owned()), |link| {
        Some(link.parent()?.join(link.read_link().ok()?))
    });
    let end = links.take(MAX_LINKS).find(|path| !path.is_symlink());
    end.with_context(|| {
        format!(
            "{} is a loop of symlinks; point it at a file and try again",
            path.display()
        )
    })
}
