//! `agent-bridge ask`: blocks on a person, at the terminal and on their devices at once, and prints the
//! first answer.

use super::asking::{
    self, Asking, Conclusion, MAX_CHOICE_BYTES, MAX_CHOICES, MAX_QUESTION_BYTES, Outcome,
    text_up_to,
};
use crate::ipc::Unanswerable;
use crate::sys::home::Home;
use crate::sys::log::complain;
use crate::sys::output::{say, tame_json};
use anyhow::{Result, ensure};
use beckon_protocol::request::ANSWERABLE_FOR;
use beckon_redact::text::printable;
use rustix::termios::{self, LocalModes, QueueSelector};
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Command {
    /// What to ask
    #[arg(value_parser = text_up_to::<MAX_QUESTION_BYTES>)]
    question: String,
    /// An answer to offer; with none, any text is taken
    #[arg(long = "choice", value_name = "TEXT", allow_hyphen_values = true, value_parser = text_up_to::<MAX_CHOICE_BYTES>)]
    choices: Vec<String>,
    /// Show this unified diff, and bind the answer to it; - is standard input
    #[arg(long, value_name = "FILE")]
    diff: Option<PathBuf>,
    /// Give up, and exit 1, after this long
    #[arg(long, value_name = "SECONDS", default_value_t = ANSWERABLE_FOR / 1000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=ANSWERABLE_FOR / 1000))]
    timeout: u64,
    /// Print the outcome, the answer, who gave it and their signed receipt
    #[arg(long)]
    json: bool,
}

enum Word {
    /// `None` is the end of the terminal's input.
    Typed(Option<String>),
    Device(Result<Conclusion>),
}

pub fn command(command: Command, home: &Home) -> Result<()> {
    if command.choices.len() > MAX_CHOICES {
        let message = format!("at most {MAX_CHOICES} choices can be offered\n");
        clap::Error::raw(clap::error::ErrorKind::TooManyValues, message).exit();
    }
    let conclusion = ask(&command, home).unwrap_or_else(Conclusion::failed);
    if command.json {
        say(&tame_json(&serde_json::to_string(&conclusion)?))?;
        return conclusion.into_answer().map(drop);
    }
    let answer = conclusion.into_answer()?;
    say(&if io::stdout().is_terminal() {
        lines(&answer)
    } else {
        answer
    })
}

fn ask(command: &Command, home: &Home) -> Result<Conclusion> {
    let diff = command.diff.as_deref().map(asking::read_diff).transpose()?;
    let asking = Asking::new(home, &command.question, &command.choices, diff.clone())?;
    let terminal = terminal();
    let has_fleet = asking::has_fleet(home);
    ensure!(
        terminal.is_some() || has_fleet,
        "there is nobody to ask: no terminal, and no fleet; to join one, run `agent-bridge join LINK`"
    );
    let (words, heard) = mpsc::channel();
    if let Some(terminal) = &terminal {
        let terminal = terminal.try_clone()?;
        let words = words.clone();
        let question = diff
            .as_ref()
            .map_or(String::new(), |diff| diff.replace('\t', "    ") + "\n")
            + &command.question;
        let choices = command.choices.clone();
        thread::spawn(move || {
            _ = words.send(Word::Typed(read_answer(&terminal, &question, &choices)))
        });
    }
    let waiter = asking.clone();
    let warns = terminal.is_none();
    thread::spawn(move || _ = words.send(Word::Device(waiter.wait_for_device(warns))));

    let deadline = Instant::now() + Duration::from_secs(command.timeout);
    let (conclusion, was_typed) = loop {
        match heard.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Word::Device(Err(why))) if terminal.is_some() => {
                if why.is::<Unanswerable>() && has_fleet {
                    complain(&why.to_string());
                }
            }
            Ok(Word::Device(conclusion)) => {
                break (conclusion.unwrap_or_else(Conclusion::failed), false);
            }
            Ok(Word::Typed(answer)) => break (Conclusion::typed(answer), true),
            Err(_) => break (Conclusion::timed_out(command.timeout), false),
        }
    };
    let is_answered = conclusion.outcome == Outcome::Answered;
    if let Some(mut terminal) = terminal.filter(|_| !was_typed) {
        // Half an answer must not reach the shell.
        _ = termios::tcflush(&terminal, QueueSelector::IFlush);
        _ = writeln!(
            terminal,
            "{}",
            if is_answered {
                "(answered on a device)"
            } else {
                ""
            }
        );
    }
    // Whoever asked will go on to use the file. A pipe cannot be read again, and cannot change.
    let is_file = |path: &&PathBuf| {
        path.as_os_str() != "-"
            && path.metadata().map_or(true, |file| file.is_file())
            && !path.starts_with("/dev")
    };
    if is_answered
        && let Some(path) = command.diff.as_ref().filter(is_file)
        && asking::read_diff(path).ok() != diff
    {
        asking.finish(Outcome::Declined);
        anyhow::bail!(
            "{} has changed since it was shown, so the answer does not hold; ask again",
            path.display()
        );
    }
    asking.finish(conclusion.outcome);
    Ok(conclusion)
}

/// The terminal, unless it is someone else's: a full-screen program's, or the foreground job's.
fn terminal() -> Option<File> {
    if std::env::var("BECKON_UNSUPERVISED").is_ok_and(|value| value == "1")
        && !io::stdin().is_terminal()
    {
        return None;
    }
    let own = File::options().read(true).write(true).open("/dev/tty").ok();
    let is_in_front =
        |terminal: &File| termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp());
    let terminal = match own {
        Some(own) => Some(own).filter(is_in_front)?,
        None => rustix::io::dup(io::stdin()).ok()?.into(),
    };
    termios::tcgetattr(&terminal)
        .ok()?
        .local_modes
        .contains(LocalModes::ICANON)
        .then_some(terminal)
}

fn lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

fn read_answer(mut terminal: &File, question: &str, choices: &[String]) -> Option<String> {
    let offers = choices
        .iter()
        .zip(1..)
        .map(|(choice, number)| format!("  {number}. {}\n", printable(choice)));
    _ = write!(
        terminal,
        "{}\n{}> ",
        lines(question),
        offers.collect::<String>()
    );
    for line in BufReader::new(terminal).split(b'\n') {
        if let Some(answer) = pick(String::from_utf8_lossy(&line.ok()?).trim(), choices) {
            return Some(answer);
        }
        _ = write!(
            terminal,
            "{}> ",
            if choices.is_empty() {
                ""
            } else {
                "Type one of them, or its number.\n"
            }
        );
    }
    _ = writeln!(terminal);
    None
}

fn pick(typed: &str, choices: &[String]) -> Option<String> {
    if choices.is_empty() {
        return (!typed.is_empty()).then(|| typed.to_owned());
    }
    asking::find_choice(typed, choices.iter()).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_picked_by_its_text_in_any_case_and_only_then_by_its_number() {
        let choices = ["Staging", "1", "Échec"].map(str::to_owned);
        for (typed, picked) in [
            ("staging", Some("Staging")),
            ("1", Some("1")),
            ("3", Some("Échec")),
            ("0", None),
            ("", None),
        ] {
            assert_eq!(pick(typed, &choices).as_deref(), picked, "{typed}");
        }
    }
}
