//! The report that Gemini CLI leaves in the temporary folder when its API fails. With no terminal, that is
//! the only place which has the error. No payload names it, so this is the one part that lists a folder.

use crate::agents::{short, time};
use crate::sys::clock;
use beckon_protocol::SECOND;
use serde_json::Value;
use std::fs::{self, DirEntry};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const PREFIX: &str = "gemini-client-error-";
/// A report holds the whole conversation, and a million tokens take about a quarter of this.
const MAX_REPORT_BYTES: u64 = 16 * 1024 * 1024;

/// The error with which the API refused this message of a transcript.
pub fn error_after(message: &Value, folder: &Path) -> Option<String> {
    let sent = time(&message["timestamp"])?;
    let last_part = message["content"].as_array()?.last()?;
    let is_candidate = |entry: &DirEntry| {
        // The folder may be everyone's. A file's time comes from a coarser clock than the transcript's.
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|file| {
                file.is_file()
                    && file.uid() == rustix::process::geteuid().as_raw()
                    && file.len() <= MAX_REPORT_BYTES
                    && file
                        .modified()
                        .is_ok_and(|written| clock::millis(written) + SECOND >= sent)
            })
    };
    fs::read_dir(folder)
        .ok()?
        .flatten()
        .filter(is_candidate)
        .find_map(|entry| {
            let report: Value = serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?;
            // Another run may have failed at the same time.
            let refused = report["context"].as_array()?.last()?["parts"]
                .as_array()?
                .last()?;
            if refused == last_part {
                short(&report["error"], "message")
            } else {
                None
            }
        })
}
