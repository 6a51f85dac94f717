//! Standard output, for a command's result.

use anyhow::Context;
use beckon_redact::text::is_unprintable;
use std::io::{self, ErrorKind, Write};

const LOST: &str = "cannot write the output";

/// Prints a line. A reader that has had enough, as `head` does, is no failure; a full disk is.
pub fn say(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context(LOST),
    }
}

/// Prints text as it is. A reader that has left is an error, to end a command that would go on; it still exits 0.
pub fn put(text: &[u8]) -> anyhow::Result<()> {
    io::stdout()
        .write_all(text)
        .and_then(|()| io::stdout().flush())
        .context(LOST)
}

/// The same JSON, safe to show. A serializer leaves DEL, the C1 controls and direction marks as they are, and
/// terminals obey some of them.
pub fn tame_json(json: &str) -> String {
    let tame = |c| {
        if c != '\n' && is_unprintable(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.into()
        }
    };
    json.chars().map(tame).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn tamed_json_means_the_same_and_holds_nothing_that_a_terminal_obeys() {
        let value = json!(["a\x1b\x7f\u{9b}\u{202e}\né"]);
        let tamed = tame_json(&serde_json::to_string_pretty(&value).unwrap());
        assert_eq!(tamed, "[\n  \"a\\u001b\\u007f\\u009b\\u202e\\né\"\n]");
        assert_eq!(serde_json::from_str::<Value>(&tamed).unwrap(), value);
    }
}
