//! The end of what a background shell has written to its file.

use crate::sys::files;
use anyhow::Context;
use beckon_redact::redact_terminal;
use std::path::Path;

/// Four times what is shown, so that a secret which starts above that is still known for one.
const READ_BYTES: u64 = 64 * 1024;
const SHOWN_BYTES: usize = 16 * 1024;

pub fn tail(file: &Path) -> anyhow::Result<String> {
    let text = redact_terminal(&files::tail(file, READ_BYTES).context("its output file is gone")?);
    let start = text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES));
    let whole_lines = text[start..]
        .split_once('\n')
        .filter(|(_, rest)| start > 0 && !rest.is_empty());
    Ok(whole_lines
        .map_or(&text[start..], |(_, rest)| rest)
        .trim_end()
        .to_owned())
}
