//! Reading the end of a file of lines that only grows, in bounded memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// A longer line holds an image or a whole file, and no evidence.
const MAX_LINE_BYTES: u64 = 1024 * 1024;

/// How far a file has been read.
#[derive(Default)]
pub struct Cursor {
    path: PathBuf,
    offset: u64,
}

impl Cursor {
    /// Visits each whole line added since the last call, within the file's last `window` bytes.
    pub fn read(&mut self, path: &Path, window: u64, mut visit: impl FnMut(&str)) -> Option<()> {
        let len = path.metadata().ok().filter(|file| file.is_file())?.len();
        if self.path != path || len < self.offset {
            *self = Self {
                path: path.to_owned(),
                offset: 0,
            };
        }
        if len == self.offset {
            return Some(());
        }
        // The first line of a window is cut short. It is not JSON then, and shows nothing.
        self.offset = self.offset.max(len.saturating_sub(window));
        let mut file = File::open(path).ok()?;
        file.seek(SeekFrom::Start(self.offset)).ok()?;
        let mut reader = BufReader::new(file.take(len - self.offset));
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut read = (&mut reader)
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .ok()?;
            if line.ends_with(b"\n") {
                if let Ok(line) = str::from_utf8(&line) {
                    visit(line);
                }
            } else if read as u64 == MAX_LINE_BYTES {
                read += reader.skip_until(b'\n').ok()?;
            } else {
                return Some(());
            }
            self.offset += read as u64;
        }
    }
}

/// What the last line that shows anything shows, within the file's last `window` bytes.
pub fn last<T>(path: &Path, window: u64, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    let mut found = None;
    Cursor::default().read(path, window, |line| found = read(line).or(found.take()));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn the_first_read_takes_the_window_and_later_ones_only_whole_new_lines() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut cursor = Cursor::default();
        let mut after = |added: &str, window| {
            file.write_all(added.as_bytes()).unwrap();
            let mut lines = Vec::new();
            cursor.read(file.path(), window, |line| {
                lines.push(line.trim().to_owned())
            });
            lines
        };
        assert_eq!(after("old\none\ntwo\nthr", 11), ["one", "two"]);
        assert_eq!(after("", 11), [""; 0]);
        assert_eq!(after("ee\n", 11), ["three"]);
        assert_eq!(
            after(&format!("{}\nfour\n", "x".repeat(3_000_000)), 8_000_000),
            ["four"]
        );
    }
}
