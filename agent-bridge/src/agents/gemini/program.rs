//! Whether Gemini CLI is at a dialog before its first turn. In a trusted folder its first hook runs behind any dialog.

use crate::agents::install::obstacles::Start;
use crate::agents::install::{self, Prospect};
use crate::agents::programs::{Launch, Program, TAKES_ITS_PROMPT};

pub const PROGRAM: Program = Program {
    package: "@google/gemini-cli/",
    chores: &["mcp", "extensions"],
    has_yet_to_start,
    prompt: super::prompt::find,
    // It attaches a file after any `@`, even in a word.
    as_text: |message| message.replace("\\@", "@").replace('@', "\\@"),
    with_prompt: |prompt| vec!["--prompt-interactive".into(), prompt],
    with_session: |session| vec!["--resume".into(), session],
    ..Program::PLAIN
};

fn has_yet_to_start(launch: &Launch) -> bool {
    let is_held = match (launch.reported, launch.prospect) {
        (Some(since), _) => since >= TAKES_ITS_PROMPT && has_prompt(launch.arguments),
        // Its question about the folder was answered with a No, so no hook is to come.
        (None, Prospect::Blocked(_) | Prospect::NotInstalled) => false,
        (None, Prospect::Ready | Prospect::AwaitsTrust(_)) => true,
    };
    let may_ask = launch.at.is_some() || launch.reported.is_some();
    launch.at.is_some() && (is_held || launch.shows_dialog) || may_ask && lacks_sign_in(launch)
}

fn lacks_sign_in(launch: &Launch) -> bool {
    let start = Start {
        variable: launch.variable,
        ..install::own_start(Some(launch.cwd))
    };
    start
        .settings_path(&super::AGENT)
        .is_some_and(|file| super::obstacles::lacks_sign_in(&start, &file))
}

/// One for the model: a slash command or a shell's command begins no turn.
fn has_prompt(arguments: &[String]) -> bool {
    let follows_option = arguments
        .windows(2)
        .find(|pair| matches!(pair[0].as_str(), "-i" | "--prompt-interactive"));
    let joined = || {
        arguments
            .iter()
            .find_map(|word| word.strip_prefix("--prompt-interactive="))
    };
    let prompt = follows_option
        .map(|pair| pair[1].as_str())
        .or_else(joined)
        .or(arguments.first().map(String::as_str));
    prompt.is_some_and(|prompt| !prompt.trim().is_empty() && !prompt.starts_with(['-', '/', '!']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_prompt_for_the_model_counts() {
        let has =
            |line: &str| has_prompt(&Vec::from_iter(line.split_whitespace().map(str::to_owned)));
        assert!(
            ["Go", "-i Go", "--yolo --prompt-interactive=Go"]
                .into_iter()
                .all(has)
        );
        assert!(!["", "-m flash", "-i /about"].into_iter().any(has));
    }
}
