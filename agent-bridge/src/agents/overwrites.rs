//! What a request to write a file would replace. The agent does not say, so its card is told from the disk.

use beckon_protocol::request::{Ask, Input, MAX_ASK_BYTES, Overwritten};
use beckon_redact::sensitive::is_secret_file;
use beckon_tracker::event::{Asked, Event};
use serde_json::json;
use std::fs;
use std::path::Path;

/// Of a larger file, a card gives only the size.
const MAX_SHOWN_BYTES: u64 = 64 * 1024;
/// A patch's headings that name a file which is taken to be new.
const MAKES_FILE: [&str; 2] = ["*** Add File:", "*** Move to:"];

/// `cwd` is what the request's relative paths start from.
pub fn look_up(event: &mut Event, cwd: &Path) {
    let Event::Asked(asked) = event else { return };
    let Ask::Permission { input, extra, .. } = &mut asked.ask else {
        return;
    };
    match input {
        Input::Write {
            path, overwrites, ..
        } => *overwrites = existing(&cwd.join(path)),
        Input::Patch { patch } => {
            let made = patch.lines().filter_map(|line| {
                MAKES_FILE
                    .iter()
                    .find_map(|heading| line.strip_prefix(heading))
            });
            let replaced: Vec<_> = made
                .map(str::trim)
                .filter(|path| cwd.join(path).is_file())
                .collect();
            if !replaced.is_empty() {
                let note = format!("{:#}", json!({"overwrites": replaced}));
                *extra = Some(
                    extra
                        .take()
                        .map_or(note.clone(), |extra| format!("{note}\n{extra}")),
                );
            }
        }
        _ => {}
    }
    keep_within_limit(asked);
}

fn existing(path: &Path) -> Option<Overwritten> {
    let bytes = path.metadata().ok().filter(|file| file.is_file())?.len();
    let is_secret = is_secret_file(path)
        || path
            .canonicalize()
            .is_ok_and(|target| is_secret_file(&target));
    let text = if bytes <= MAX_SHOWN_BYTES && !is_secret {
        fs::read_to_string(path).ok()
    } else {
        None
    };
    Some(Overwritten {
        bytes,
        text: text.filter(|text| !text.contains('\0')),
    })
}

fn keep_within_limit(asked: &mut Asked) {
    let is_too_large = asked.text().len() > MAX_ASK_BYTES;
    if is_too_large
        && let Ask::Permission {
            input:
                Input::Write {
                    overwrites: Some(old),
                    ..
                },
            ..
        } = &mut asked.ask
    {
        old.text = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use beckon_protocol::ids::RequestId;
    use beckon_tracker::event::{Call, Dialog};

    fn shown(input: Input, cwd: &Path) -> (Input, Option<String>) {
        let ask = Ask::Permission {
            tool: "Write".into(),
            input,
            extra: None,
            rules: Vec::new(),
        };
        let mut event = Event::Asked(Asked::new(
            RequestId::random(),
            Call::default(),
            ask,
            Dialog::Shown,
        ));
        look_up(&mut event, cwd);
        let Event::Asked(Asked {
            ask: Ask::Permission { input, extra, .. },
            ..
        }) = event
        else {
            panic!()
        };
        (input, extra)
    }

    #[test]
    fn a_write_shows_the_text_that_it_replaces_unless_that_is_secret_binary_or_large() {
        let folder = tempfile::tempdir().unwrap();
        let large = "x".repeat(70_000);
        for (name, text) in [
            ("notes.md", "old"),
            (".env", "A=1"),
            ("logo.png", "\0\0"),
            ("big.txt", &large),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        std::os::unix::fs::symlink(".env", folder.path().join("link.txt")).unwrap();
        let replaced = |path: &str| {
            let write = Input::Write {
                path: path.into(),
                content: "new".into(),
                overwrites: None,
            };
            let (Input::Write { overwrites, .. }, _) = shown(write, folder.path()) else {
                panic!()
            };
            overwrites.map(|old| (old.bytes, old.text))
        };
        assert_eq!(replaced("notes.md"), Some((3, Some("old".into()))));
        assert_eq!(replaced("new.md"), None);
        for (name, bytes) in [
            (".env", 3),
            ("link.txt", 3),
            ("logo.png", 2),
            ("big.txt", 70_000),
        ] {
            assert_eq!(replaced(name), Some((bytes, None)), "{name}");
        }
    }

    #[test]
    fn a_patch_that_adds_a_file_which_exists_says_so() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("old.md"), "old").unwrap();
        let extra = |name: &str| {
            shown(
                Input::Patch {
                    patch: format!("*** Add File: {name}\n+new\n"),
                },
                folder.path(),
            )
            .1
        };
        assert!(extra("old.md").unwrap().contains("overwrites"));
        assert_eq!(extra("new.md"), None);
    }
}
