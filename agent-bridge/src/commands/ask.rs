//! `agent-bridge ask`: blocks on a person, at the terminal and on their devices at once, and prints the
//! first answer.

use crate::ipc::{Client, Request, Response, Role, Unanswerable, Waiter};
use crate::sys::clock;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::log::complain;
use crate::sys::output::say;
use crate::sys::process::ProcessExt;
use crate::uplink::membership;
use anyhow::{Result, anyhow, bail};
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::{ANSWERABLE_FOR, Ask, Choice, Ignored, Offer, Question};
use beckon_redact::text::printable;
use beckon_tracker::event::{Asked, Call, Dialog, Event, Guest, Origin, Report};
use beckon_tracker::{Process, process_key};
use rustix::termios::{self, LocalModes, QueueSelector};
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Several screens of a phone. With the limits below, a question always fits in a request.
const MAX_QUESTION_BYTES: usize = 16 * 1024;
const MAX_CHOICE_BYTES: usize = 256;
const MAX_CHOICES: usize = 100;
/// The longest that its exit waits for the daemon to take its last report.
const LAST_WORD: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Command {
    #[arg(value_parser = text_up_to::<MAX_QUESTION_BYTES>)]
    question: String,
    /// An answer to offer; with none, any text is taken
    #[arg(long = "choice", value_name = "TEXT", allow_hyphen_values = true, value_parser = text_up_to::<MAX_CHOICE_BYTES>)]
    choices: Vec<String>,
    /// Give up, and exit 1, after this long
    #[arg(long, value_name = "SECONDS", default_value_t = ANSWERABLE_FOR / 1000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=ANSWERABLE_FOR / 1000))]
    timeout: u64,
}

fn text_up_to<const MAX: usize>(text: &str) -> Result<String, String> {
    let fits = !text.trim().is_empty() && text.len() <= MAX;
    if fits {
        Ok(text.to_owned())
    } else {
        Err(format!("give some text, of up to {MAX} bytes"))
    }
}

enum Word {
    /// `None` is the end of the terminal's input.
    Typed(Option<String>),
    Device(Choice),
    /// No device will answer, for this reason.
    NoDevice(anyhow::Error),
}

pub fn command(command: Command, home: &Home) -> Result<()> {
    if command.choices.len() > MAX_CHOICES {
        let message = format!("at most {MAX_CHOICES} choices can be offered\n");
        clap::Error::raw(clap::error::ErrorKind::TooManyValues, message).exit();
    }
    let terminal = terminal();
    let has_fleet =
        membership::exists(home) || crate::uplink::joining::link_in_environment().is_some();
    if terminal.is_none() && !has_fleet {
        bail!(
            "there is nobody to ask: no terminal, and no fleet; to join one, run `agent-bridge join LINK`"
        );
    }
    let asking = Asking::new(&command, home);
    let (words, heard) = mpsc::channel();
    if let Some(terminal) = &terminal {
        let terminal = terminal.try_clone()?;
        let words = words.clone();
        let question = command.question.clone();
        let choices = command.choices.clone();
        thread::spawn(move || words.send(Word::Typed(read_answer(&terminal, &question, &choices))));
    }
    let waiter = asking.clone();
    let warns = terminal.is_none();
    thread::spawn(move || words.send(waiter.wait_for_device(warns)));

    let deadline = Instant::now() + Duration::from_secs(command.timeout);
    let word = loop {
        match heard.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Word::NoDevice(why)) if terminal.is_some() => {
                if why.is::<Unanswerable>() && has_fleet {
                    complain(&why.to_string());
                }
            }
            Ok(word) => break word,
            Err(_) => {
                break Word::NoDevice(anyhow!("nobody answered within {} s", command.timeout));
            }
        }
    };
    let typed = matches!(word, Word::Typed(_));
    let was_decided = !matches!(word, Word::NoDevice(_));
    let answer = match word {
        Word::Typed(answer) => answer.ok_or_else(|| anyhow!("no answer was given")),
        Word::Device(Choice::Reply { answers }) => Ok(answers.concat().join(", ")),
        Word::Device(Choice::Deny { reason, .. }) if !reason.is_empty() => {
            Err(anyhow!("it was declined: {reason}"))
        }
        Word::Device(_) => Err(anyhow!("it was declined")),
        Word::NoDevice(why) => Err(why),
    };
    if let Some(mut terminal) = terminal.filter(|_| !typed) {
        // Half an answer must not reach the shell.
        _ = termios::tcflush(&terminal, QueueSelector::IFlush);
        _ = writeln!(
            terminal,
            "{}",
            if answer.is_ok() {
                "(answered on a device)"
            } else {
                ""
            }
        );
    }
    asking.finish(was_decided, answer.is_ok());
    let answer = if io::stdout().is_terminal() {
        lines(&answer?)
    } else {
        answer?
    };
    say(&answer)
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

/// A choice's own text comes before its number, since choices can be numbers.
fn pick(typed: &str, choices: &[String]) -> Option<String> {
    if choices.is_empty() {
        return (!typed.is_empty()).then(|| typed.to_owned());
    }
    let exact = choices.iter().find(|choice| *choice == typed);
    let any_case = || {
        choices
            .iter()
            .find(|choice| choice.trim().to_lowercase() == typed.to_lowercase())
    };
    exact
        .or_else(any_case)
        .or_else(|| choices.get(typed.parse::<usize>().ok()?.checked_sub(1)?))
        .cloned()
}

/// The question as the daemon has it.
#[derive(Clone)]
struct Asking {
    home: Home,
    origin: Origin,
    question: Question,
    call: String,
}

impl Asking {
    fn new(command: &Command, home: &Home) -> Self {
        let process = Process::current();
        let origin = Origin {
            agent: "ask".into(),
            key: process_key(process),
            process: Some(process),
            cwd: std::env::current_dir()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
                .into(),
            guest: Some(Guest {
                inside: variable("FLEET_RUN_ID"),
            }),
            ..Origin::default()
        };
        let offer = |label: &String| Offer {
            label: label.clone(),
            description: None,
        };
        let text = command.question.clone();
        let options = command.choices.iter().map(offer).collect();
        let question = Question {
            text,
            header: None,
            options,
            multiple: false,
            free_text: command.choices.is_empty(),
        };
        Self {
            home: home.clone(),
            origin,
            question,
            call: RequestId::random().to_string(),
        }
    }

    fn report(&self, events: Vec<Event>) -> Report {
        let origin = self.origin.clone();
        let title = Some(self.question.text.clone());
        Report {
            origin,
            at: clock::now(),
            title,
            events,
            ..Report::default()
        }
    }

    fn wait_for_device(&self, warns: bool) -> Word {
        let call = Call {
            id: Some(self.call.clone()),
            tool: "ask".into(),
            ..Call::default()
        };
        let ask = Ask::Questions {
            questions: vec![self.question.clone()],
        };
        let asked = Asked::new(RequestId::random(), call, ask, Dialog::Absent)
            .ignoring(&[Ignored::EndTurn]);
        let answer = Waiter::ask(
            &self.home,
            self.report(vec![Event::Asked(asked)]),
            Role::Other,
        )
        .and_then(|waiter| {
            if warns
                && let Ok(mut daemon) = Client::connect(&self.home)
                && let Ok(Response::Warning(warning)) = daemon.call(&Request::Reach)
                && !waiter.has_news()
            {
                complain(&format!("still asking. {warning}"));
            }
            waiter.answer()
        });
        match answer {
            Ok(Some(choice)) => Word::Device(choice),
            Ok(None) => Word::NoDevice(anyhow!("the question was closed without an answer")),
            Err(why) => Word::NoDevice(why.into()),
        }
    }

    fn finish(&self, was_decided: bool, answered: bool) {
        let resolved = Event::Resolved {
            call: self.call.clone(),
            allowed: Some(answered),
        };
        let exited = Event::Exited {
            exit: Exit::Code {
                code: i32::from(!answered),
            },
        };
        let report = self.report(
            was_decided
                .then_some(resolved)
                .into_iter()
                .chain([exited])
                .collect(),
        );
        // The reply shows that the report was taken while this process could still be traced to its run.
        let home = self.home.clone();
        let (sent, done) = mpsc::channel();
        thread::spawn(move || {
            let reply = Client::connect(&home).and_then(|mut daemon| {
                daemon.report(&report, Role::Other)?;
                daemon.call(&Request::Reach)
            });
            sent.send(reply)
        });
        done.recv_timeout(LAST_WORD)
            .or_log("wait for the last report");
    }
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
