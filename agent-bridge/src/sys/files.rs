//! Reading a file as text, and replacing one so that a reader, or a crash, sees the old bytes or the new and never a mix.

use crate::sys::log::OrLog;
use std::borrow::Cow;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use tempfile::NamedTempFile;

/// Puts `bytes` at `path` with exactly `mode`, whatever the umask.
///
/// The folder must exist. A symlink at `path` is replaced, not followed.
pub fn write_atomic(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let file = draft(path, bytes)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder_of(path);
    Ok(())
}

/// Makes the name of a new file outlast a power cut. Some file systems cannot sync a folder, which is no failure.
pub fn sync_folder_of(path: &Path) {
    File::open(folder_of(path))
        .and_then(|folder| folder.sync_all())
        .or_log("sync a folder");
}

/// As [`write_atomic`], for a private file that need not survive a power cut. It does not wait for the disk.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    draft(path, bytes)?.persist(path)?;
    Ok(())
}

/// A file beside `path`. It is private from its first moment, and removed if it is dropped.
fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix(".beckon-")
        .tempfile_in(folder_of(path))?;
    file.write_all(bytes)?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// UTF-8, or what a byte order mark says, such as the UTF-16 that PowerShell's `>` writes. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(decode(&std::fs::read(path)?).into_owned())
}

/// The last `max` bytes of a regular file, as text.
pub fn tail(path: &Path, max: u64) -> Option<String> {
    let len = path.metadata().ok().filter(|file| file.is_file())?.len();
    let mut bytes = vec![0; len.min(max) as usize];
    std::fs::File::open(path)
        .ok()?
        .read_exact_at(&mut bytes, len.saturating_sub(max))
        .ok()?;
    Some(decode(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_file_is_replaced_with_the_given_mode_and_nothing_is_left_beside_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        write_atomic(&path, b"the old bytes", 0o600).unwrap();
        write_atomic(&path, b"new", 0o664).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o664);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_failed_write_leaves_no_temporary_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("taken");
        fs::create_dir(&path).unwrap();
        assert!(write_atomic(&path, b"new", 0o600).is_err());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
