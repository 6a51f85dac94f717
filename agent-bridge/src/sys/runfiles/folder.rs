//! One run's folder, held open. Every file in it is reached through that handle and never through a
//! link, so nothing that is put in the folder, or in its place, can lead a write elsewhere.

use super::format::{Broken, DONE, Done, LOG, LogLine, Reading, STATUS, StatusFile, timestamp};
use crate::sys::clock;
use crate::sys::log::OrLog;
use beckon_protocol::Millis;
use beckon_protocol::card::Exit;
use beckon_protocol::update::State;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat};
use serde_json::{Value, json};
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The wrapper holds a lock on this file for as long as it lives.
pub(super) const WRAPPER: &str = ".wrapper";
/// A page has gone out for the current block. Shell pollers keep the same marker.
pub(super) const PAGED: &str = ".paged";
/// Far above a status with a long note.
const MAX_FILE_BYTES: u64 = 256 * 1024;
/// How much of the log is read at a time.
const MAX_LOG_READ_BYTES: u64 = 1024 * 1024;
/// A shell's `>` empties a file before it fills it, so an empty file is not broken until it is this old.
const FILLING: Millis = 2 * beckon_protocol::SECOND;
/// Milliseconds to wait for a turn. Whoever holds one for longer has been suspended.
const TURN_WAIT_MS: u32 = 200;

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub inode: u64,
    pub len: u64,
    written: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(Self::from)
    }
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        Self {
            inode: file.ino(),
            len: file.len(),
            written: (file.mtime(), file.mtime_nsec()),
        }
    }
}

pub struct Folder {
    handle: File,
    path: PathBuf,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::reach(path, false)
    }

    pub(super) fn create(path: &Path) -> io::Result<Self> {
        Self::reach(path, true)
    }

    /// Neither the folder nor the one that holds it may be a link.
    fn reach(path: &Path, create: bool) -> io::Result<Self> {
        let (root, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(io::ErrorKind::InvalidInput)?;
        let root = enter(CWD, root, create).map_err(|error| explain(root, error))?;
        let handle = enter(root, Path::new(name), create).map_err(|error| explain(path, error))?;
        Ok(Self {
            handle,
            path: path.to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The run's id.
    pub fn name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Does `work` while no other wrapper or daemon changes the folder.
    pub fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        for _ in (0..TURN_WAIT_MS)
            .take_while(|_| matches!(self.handle.try_lock(), Err(TryLockError::WouldBlock)))
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        let result = work();
        self.handle.unlock().or_log("unlock a run's folder");
        result
    }

    /// Whether its wrapper is alive; `None` if it had none, or that one finished. Ask in turn.
    pub fn wrapper_is_alive(&self) -> Option<bool> {
        Some(
            self.file(WRAPPER, OFlags::RDONLY)
                .ok()?
                .try_lock_shared()
                .is_err(),
        )
    }

    pub fn has_lost_its_wrapper(&self) -> bool {
        self.has(WRAPPER) && self.in_turn(|| self.wrapper_is_alive()) == Some(false)
    }

    /// The status and the exit together.
    pub fn reading(&self) -> Reading {
        Reading::of(self.status(), self.done())
    }

    pub fn status(&self) -> Result<Option<StatusFile>, Broken> {
        self.read(STATUS, StatusFile::parse)
    }

    pub fn done(&self) -> Result<Option<Done>, Broken> {
        self.read(DONE, Done::parse)
    }

    /// The whole lines of the log from `offset` on, which it moves past them.
    pub fn log(&self, offset: &mut u64, lines_read: &mut usize) -> Vec<Result<LogLine, Broken>> {
        let mut bytes = Vec::new();
        let read = self.file(LOG, OFlags::RDONLY).and_then(|mut file| {
            file.seek(SeekFrom::Start(*offset))?;
            file.take(MAX_LOG_READ_BYTES).read_to_end(&mut bytes)
        });
        read.or_log("read a run's log");
        let too_long = if bytes.len() as u64 == MAX_LOG_READ_BYTES {
            bytes.len()
        } else {
            0
        };
        let whole = bytes
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(too_long, |end| end + 1);
        *offset += whole as u64;
        let parse = |line: &[u8]| {
            let number = *lines_read + 1;
            *lines_read += usize::from(line.ends_with(b"\n"));
            LogLine::parse(line)
                .map_err(|cause| Broken::new(self.path.join(LOG), Some(number), &cause))
                .transpose()
        };
        bytes[..whole]
            .split_inclusive(|&byte| byte == b'\n')
            .filter_map(parse)
            .collect()
    }

    /// Replaces the status. `note` is already redacted.
    pub fn write_note(&self, state: State, note: &str, now: Millis) -> io::Result<()> {
        let status = json!({"run_id": self.name(), "state": state, "updated_at": timestamp(now), "note": note});
        self.replace(STATUS, &line(status))
    }

    /// Replaces the status, and logs the new state.
    pub fn write_status(&self, state: State, note: &str, now: Millis) -> io::Result<()> {
        self.write_note(state, note, now)?;
        let mut entry = json!({"ts": timestamp(now), "event": state});
        if !note.is_empty() {
            entry["note"] = note.into();
        }
        self.append(entry)
    }

    /// The run's last word. `done.json` comes last, so whoever waits for it finds the rest final.
    pub fn write_end(&self, exit: Exit, now: Millis) -> io::Result<()> {
        let status = self.write_status(State::Done, &beckon_tracker::exit_note(exit), now);
        let done = self.replace(DONE, &line(Done::fields(&self.name(), exit, now)));
        for name in [WRAPPER, PAGED].iter() {
            self.remove(name);
        }
        status.and(done)
    }

    /// One write, which the system appends whole.
    pub fn append(&self, entry: Value) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE;
        let own = self
            .file(LOG, flags)
            .ok()
            .filter(|file| file.metadata().is_ok_and(|file| file.nlink() == 1));
        match own {
            Some(mut file) => file.write_all(&line(entry)),
            None => self.replace(LOG, &line(entry)),
        }
    }

    /// A marker that is older than the status may be from an earlier block.
    pub fn was_paged(&self) -> bool {
        let written = |name| {
            self.file(name, OFlags::RDONLY)
                .and_then(|file| file.metadata()?.modified())
                .ok()
        };
        written(PAGED).is_some_and(|marked| Some(marked) > written(STATUS))
    }

    pub fn mark_paged(&self, paged: bool) {
        if paged {
            self.replace(PAGED, b"").or_log("mark a run as paged")
        } else {
            self.remove(PAGED)
        }
    }

    fn has(&self, name: &str) -> bool {
        statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    pub(super) fn remove(&self, name: &str) {
        unlinkat(&self.handle, name, AtFlags::empty()).or_log("remove a run's file");
    }

    /// Atomic, but not synced: a sync would slow every start, and a power cut ends the run too.
    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let temporary = format!(".beckon-{:x}", fastrand::u64(..));
        let written = self.create_new(&temporary).and_then(|mut file| {
            file.write_all(bytes)?;
            Ok(renameat(&self.handle, &temporary, &self.handle, name)?)
        });
        written
            .inspect_err(|_| self.remove(&temporary))
            .map_err(|error| explain(&self.path.join(name), error))
    }

    pub(super) fn create_new(&self, name: &str) -> io::Result<File> {
        self.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
    }

    /// Only a regular file: a pipe under one of these names would hold its reader up for ever.
    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let irregular = || io::Error::other("it is not a regular file");
        let file = match openat(&self.handle, name, flags, Mode::from_raw_mode(0o666)) {
            Err(rustix::io::Errno::LOOP) => return Err(irregular()),
            opened => File::from(opened?),
        };
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(irregular())
        }
    }

    fn read<T>(&self, name: &str, parse: Parser<T>) -> Result<Option<T>, Broken> {
        let broken = |line, cause: &str| Broken::new(self.path.join(name), line, cause);
        let mut bytes = Vec::new();
        let written = self.file(name, OFlags::RDONLY).and_then(|file| {
            (&file).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            Ok(clock::millis(file.metadata()?.modified()?))
        });
        match written {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(broken(None, &error.to_string())),
            Ok(written) if bytes.is_empty() && clock::now() < written + FILLING => Ok(None),
            Ok(_) if bytes.len() as u64 > MAX_FILE_BYTES => Err(broken(
                None,
                &format!("it is larger than {} KB", MAX_FILE_BYTES / 1024),
            )),
            Ok(written) => parse(&bytes, written)
                .map(Some)
                .map_err(|(line, cause)| broken(Some(line), &cause)),
        }
    }
}

/// Takes a file's bytes and when it was written. Fails with a line and a cause.
type Parser<T> = fn(&[u8], Millis) -> Result<T, (usize, String)>;

fn enter(parent: impl AsFd, name: &Path, create: bool) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    if create {
        match mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
            Err(rustix::io::Errno::EXIST) => {}
            made => made?,
        }
    }
    Ok(openat(&parent, name, flags, Mode::empty())?.into())
}

fn explain(path: &Path, error: io::Error) -> io::Error {
    let cause = if path.is_symlink() {
        "it is a link".to_owned()
    } else {
        error.to_string()
    };
    io::Error::new(
        error.kind(),
        format!("cannot write {}: {cause}", path.display()),
    )
}

/// The version also tells the bridge's own lines from other programs'.
fn line(mut value: Value) -> Vec<u8> {
    value["beckon"] = super::format::VERSION.into();
    format!("{value}\n").into_bytes()
}
