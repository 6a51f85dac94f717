//! A transcript with a record on each line. A position is a byte's offset.

use super::{Content, Entry, MAX_RECORD_BYTES, Record, Transcript};
use anyhow::{Context, ensure};
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Most lines fit. The window doubles for one that does not.
const FIRST_WINDOW: u64 = 4096;
const TOO_LARGE: &str = "A step here is too large to show.";

pub struct Lines {
    path: PathBuf,
    file: File,
    len: u64,
    read: fn(&str) -> Option<Content>,
}

impl Lines {
    pub fn open(
        path: &Path,
        read: fn(&str) -> Option<Content>,
    ) -> anyhow::Result<Box<dyn Transcript>> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
            .context("cannot open its transcript")?;
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "its transcript is no plain file");
        Ok(Box::new(Self {
            path: path.to_owned(),
            file,
            len: metadata.len(),
            read,
        }))
    }

    fn bytes(&self, from: u64, to: u64) -> anyhow::Result<Vec<u8>> {
        let mut bytes = vec![0; (to - from) as usize];
        self.file
            .read_exact_at(&mut bytes, from)
            .context("cannot read its transcript")?;
        Ok(bytes)
    }

    /// A part of a line is no JSON, and so has no content.
    fn record(&self, position: u64, line: &[u8]) -> Record {
        let content = str::from_utf8(line).ok().and_then(self.read);
        Record {
            position,
            end: position + line.len() as u64,
            bytes: line.len() as u64,
            content: content.unwrap_or_default(),
        }
    }
}

impl Transcript for Lines {
    fn file(&self) -> &Path {
        &self.path
    }

    fn before(&mut self, position: Option<u64>) -> anyhow::Result<Option<Record>> {
        let end = position.unwrap_or(self.len).min(self.len);
        if end == 0 {
            return Ok(None);
        }
        let mut window = FIRST_WINDOW;
        loop {
            let start = end.saturating_sub(window);
            let bytes = self.bytes(start, end)?;
            if let Some(newline) = memchr::memrchr(b'\n', &bytes[..bytes.len() - 1]) {
                return Ok(Some(
                    self.record(start + newline as u64 + 1, &bytes[newline + 1..]),
                ));
            }
            if start == 0 || window >= MAX_RECORD_BYTES {
                let mut record = self.record(start, &bytes);
                if start > 0 && bytes.ends_with(b"\n") {
                    record.content.entries = vec![Entry::Note(TOO_LARGE.to_owned())];
                }
                return Ok(Some(record));
            }
            window *= 2;
        }
    }

    fn from(&mut self, position: u64) -> anyhow::Result<Option<Record>> {
        if position >= self.len {
            return Ok(None);
        }
        let mut window = FIRST_WINDOW;
        loop {
            let end = (position + window).min(self.len);
            let bytes = self.bytes(position, end)?;
            if let Some(newline) = memchr::memchr(b'\n', &bytes) {
                return Ok(Some(self.record(position, &bytes[..=newline])));
            }
            if end == self.len || window >= MAX_RECORD_BYTES {
                return Ok(Some(self.record(position, &bytes)));
            }
            window *= 2;
        }
    }
}
