//! A file that the command's output goes to. The command writes to it directly, so that it can seek in it and read
//! back what it has just written. The wrapper reads behind it.

use super::seen::{MAX_UNREAD_BYTES, Seen, TAIL_BYTES};
use crate::sys::process;
use crate::sys::process::ProcessExt;
use beckon_tracker::Process;
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, tell};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

/// Past this many processes, all that is written to a shared file is taken for the command's.
const MAX_PROCESSES: usize = 256;

pub struct OutputFile {
    /// The wrapper's own descriptors for it, which share their positions with the command's. Each comes with its
    /// position at the last look.
    streams: Vec<(BorrowedFd<'static>, u64)>,
    /// Absent where the file may be written and not read. Its growth still counts.
    reader: Option<File>,
    read_to: u64,
    /// Present where whoever started the wrapper writes to the same file.
    share: Option<Share>,
}

/// Tells the command's part of a shared file's growth by how much its processes have written, to anywhere.
#[derive(Default)]
struct Share {
    written: u64,
    /// What was counted at the last look and was not in the file yet.
    spare: u64,
}

impl OutputFile {
    /// Gives `None` unless `streams`, which all go to one place, go to a regular file.
    pub fn behind(streams: &[BorrowedFd<'static>]) -> Option<Self> {
        let first = *streams.first()?;
        let file = fstat(first)
            .ok()
            .filter(|file| FileType::from_raw_mode(file.st_mode).is_file())?;
        let appends = fcntl_getfl(first).is_ok_and(|flags| flags.contains(OFlags::APPEND));
        Some(Self {
            streams: streams
                .iter()
                .map(|&stream| (stream, tell(stream).unwrap_or(0)))
                .collect(),
            reader: path_of(first).and_then(|path| File::open(path).ok()),
            read_to: if appends {
                file.st_size as u64
            } else {
                tell(first).unwrap_or(0)
            },
            share: is_parents_too(first).then(Share::default),
        })
    }

    /// Adds what the command has written since the last look. `keeper` is the command's parent.
    pub fn look(&mut self, keeper: u32, seen: &Seen) {
        let mut end = None;
        for (stream, position) in &mut self.streams {
            let now = tell(*stream).unwrap_or(*position);
            if now != *position {
                *position = now;
                end = end.max(Some(now));
            }
        }
        // It has started over where the file was emptied, or where the command has gone back in it.
        let start = if end.is_some_and(|end| end < self.read_to) {
            0
        } else {
            self.read_to
        };
        let end = end.unwrap_or(start);
        self.read_to = end;
        let grown = end - start;
        let own = self
            .share
            .as_mut()
            .and_then(|share| share.of(grown, keeper))
            .unwrap_or(grown);
        if own == 0 {
            return;
        }
        // Text that is partly another's counts, and is not read.
        let bytes = if own == grown {
            self.read(start, end)
        } else {
            Vec::new()
        };
        seen.add(own as usize - bytes.len(), &bytes);
    }

    /// Of a flood, only its end.
    fn read(&self, start: u64, end: u64) -> Vec<u8> {
        let len = if end - start > MAX_UNREAD_BYTES as u64 {
            TAIL_BYTES as u64
        } else {
            end - start
        };
        let mut bytes = vec![0; len as usize];
        let is_read = self
            .reader
            .as_ref()
            .is_some_and(|file| file.read_exact_at(&mut bytes, end - len).is_ok());
        if is_read { bytes } else { Vec::new() }
    }
}

impl Share {
    /// How many of the bytes by which the file has `grown` can be the command's, where the system says.
    fn of(&mut self, grown: u64, keeper: u32) -> Option<u64> {
        let written = written_below(keeper)?;
        let fresh = written.saturating_sub(self.written);
        let own = grown.min(fresh + self.spare);
        self.spare = fresh.min(fresh + self.spare - own);
        self.written = written;
        Some(own)
    }
}

/// A process's count takes in those of the children that it has collected.
fn written_below(keeper: u32) -> Option<u64> {
    let mut pending = process::children(keeper);
    let mut total = 0;
    for _ in 0..MAX_PROCESSES {
        let Some(pid) = pending.pop() else {
            return Some(total).filter(|_| Process::find(keeper).is_some());
        };
        total += process::bytes_written(pid)?;
        pending.extend(process::children(pid));
    }
    None
}

/// Known only on Linux.
fn is_parents_too(stream: BorrowedFd) -> bool {
    let identity = |path: String| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let Some(own) = identity(format!("/proc/self/fd/{}", stream.as_raw_fd())) else {
        return false;
    };
    let parent = std::os::unix::process::parent_id();
    [1, 2]
        .into_iter()
        .any(|fd| identity(format!("/proc/{parent}/fd/{fd}")) == Some(own))
}

#[cfg(not(target_os = "macos"))]
fn path_of(stream: BorrowedFd) -> Option<PathBuf> {
    Some(format!("/proc/self/fd/{}", stream.as_raw_fd()).into())
}

#[cfg(target_os = "macos")]
fn path_of(stream: BorrowedFd) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    let path = rustix::fs::getpath(stream).ok()?;
    Some(std::ffi::OsString::from_vec(path.into_bytes()).into())
}
