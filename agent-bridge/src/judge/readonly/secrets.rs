//! Which files auto-approve does not read: the secret ones, and those in which git keeps their text.

use std::path::Path;

use crate::judge::shell::flags::listed;
use beckon_redact::sensitive::is_secret_file;

/// `path` is relative to the project, with `/` between its names.
pub fn is_secret(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    // A wrong guess costs only a prompt here, so source code in such a folder counts too.
    let is_among_secrets = lower.rsplit('/').skip(1).any(|folder| folder == "secrets");
    is_secret_file(Path::new(path)) || is_among_secrets || is_copy_of_git_s(&lower)
}

/// git keeps the text of files here, and not under their own names.
fn is_copy_of_git_s(path: &str) -> bool {
    let is_copy = |name: &str| {
        listed("objects lfs rr-cache lost-found rebase-apply patch", name)
            || name.contains(".patch")
            || name.contains(".diff")
    };
    path.split('/')
        .skip_while(|name| *name != ".git")
        .any(is_copy)
}

/// Whether git settings hold a password or token: in a URL, a header or a key of their own.
pub fn in_git_settings(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let has_user = |url: &str| {
        url.split(['/', '\n'])
            .next()
            .is_some_and(|host| host.contains('@') && !host.starts_with("git@"))
    };
    let is_secret_key = |line: &str| {
        let key = line.split_once('=').map_or("", |(key, _)| key);
        [
            "extraheader",
            "token",
            "pass",
            "secret",
            "apikey",
            "api-key",
        ]
        .iter()
        .any(|word| key.contains(word))
    };
    text.split("://").skip(1).any(has_user)
        || text.lines().any(is_secret_key)
        || text.contains("password=")
}
