//! Commands and files that the user's own rules keep from auto-approve. The patterns are read more
//! widely than an agent reads them: a wrong match costs one prompt.

use std::path::Path;

use super::{Proof, doubt};
use crate::judge::shell::glob::may_match;

#[derive(Clone, Debug, Default)]
pub struct Reserved {
    /// Such as `git log *`, where `*` stands for any text.
    pub commands: Vec<String>,
    /// In the style of `.gitignore`.
    pub files: Vec<String>,
}

impl Reserved {
    pub(super) fn allows_command<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Proof {
        let words: Vec<&str> = words.into_iter().collect();
        let command = words.join(" ");
        let matches = |rule: &&String| {
            may_match(rule, &command)
                || may_match(rule, &format!("{command} "))
                || has_words_of(rule, &words)
        };
        self.commands.iter().find(matches).map_or(Ok(()), |rule| {
            doubt(format!("your own rule covers `{rule}`"))
        })
    }

    /// A rule covers every path that holds its last real name, wherever that is.
    pub(super) fn allows_file(&self, path: &Path) -> Proof {
        let matches = |rule: &&String| {
            let name = rule
                .rsplit('/')
                .find(|name| !matches!(*name, "" | "*" | "**" | "." | ".." | "~"))
                .unwrap_or("*");
            let name = name.to_lowercase();
            name.contains(['{', '}'])
                || path
                    .iter()
                    .any(|part| may_match(&name, &part.to_string_lossy().to_lowercase()))
        };
        self.files
            .iter()
            .find(matches)
            .map_or(Ok(()), |rule| doubt(format!("your own rule covers {rule}")))
    }
}

/// Whether the command is the rule's program with all of the rule's words, in any order and among any others:
/// a rule about `cat notes.txt` also covers `cat -n ./notes.txt todo.txt`.
fn has_words_of(rule: &str, command: &[&str]) -> bool {
    let rule = shlex::split(rule).unwrap_or_default();
    let (Some((wanted_program, wanted)), Some((program, given))) =
        (rule.split_first(), command.split_first())
    else {
        return false;
    };
    let is_given = |wanted: &String| {
        let wanted = wanted.trim_start_matches("./");
        let as_path_end = format!("*/{wanted}");
        wanted == "*"
            || given
                .iter()
                .any(|word| may_match(wanted, word) || may_match(&as_path_end, word))
    };
    may_match(wanted_program, program) && wanted.iter().all(is_given)
}
