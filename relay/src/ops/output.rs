//! Standard output, for a command's result.

use anyhow::bail;
use std::io::{self, ErrorKind, Write};

/// Prints a line. A reader that has left does not make a failure of work that is done; a full disk does.
pub(crate) fn say(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            bail!("cannot write the output: {error}")
        }
        _ => Ok(()),
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
