//! A program's question to a person, as `ask` and `mcp` put it to the daemon.

use crate::device::receipt::{Receipt, Signer};
use crate::ipc::{Client, Request, Response, Role, Waiter};
use crate::sys::clock;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::log::{OrLog, complain};
use crate::sys::process::ProcessExt;
use crate::uplink::{joining, membership};
use anyhow::{Context, Result, bail, ensure};
use beckon_protocol::card::Exit;
use beckon_protocol::ids::{Nonce, RequestId};
use beckon_protocol::request::{Ask, Choice, Ignored, Offer, Question};
use beckon_tracker::event::{Asked, Call, Dialog, Event, Guest, Origin, Report};
use beckon_tracker::{Process, process_key};
use serde::Serialize;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Several screens of a phone.
pub const MAX_QUESTION_BYTES: usize = 16 * 1024;
pub const MAX_CHOICE_BYTES: usize = 256;
pub const MAX_CHOICES: usize = 100;
/// Some 4,000 lines. With the rest, it fits in a request.
pub const MAX_DIFF_BYTES: usize = 160 * 1024;
/// The longest that its exit waits for the daemon to take its last report.
const LAST_WORD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered,
    Declined,
    TimedOut,
    /// Nobody could be asked, or the question was closed.
    Failed,
}

/// As `--json` prints it.
#[derive(Serialize)]
pub struct Conclusion {
    pub outcome: Outcome,
    answer: Option<String>,
    /// The person's for declining, or why there is no answer.
    reason: Option<String>,
    /// Null unless a device answered.
    by: Option<Signer>,
    receipt: Option<Receipt>,
}

impl Conclusion {
    pub fn typed(answer: Option<String>) -> Self {
        let outcome = if answer.is_some() {
            Outcome::Answered
        } else {
            Outcome::Declined
        };
        Self {
            outcome,
            answer,
            reason: None,
            by: None,
            receipt: None,
        }
    }

    pub fn of_device(choice: Choice, by: Option<Signer>, receipt: Option<Receipt>) -> Self {
        let (answer, reason) = match choice {
            Choice::Reply { answers } => (Some(answers.concat().join(", ")), None),
            Choice::Deny { reason, .. } if !reason.is_empty() => (None, Some(reason)),
            _ => (None, None),
        };
        Self {
            reason,
            by,
            receipt,
            ..Self::typed(answer)
        }
    }

    pub fn timed_out(seconds: u64) -> Self {
        Self {
            outcome: Outcome::TimedOut,
            ..Self::failed(format!("nobody answered within {seconds} s"))
        }
    }

    pub fn failed(why: impl std::fmt::Display) -> Self {
        Self {
            outcome: Outcome::Failed,
            reason: Some(format!("{why:#}")),
            ..Self::typed(None)
        }
    }

    pub fn into_answer(self) -> Result<String> {
        match (self.answer, self.outcome, self.reason) {
            (Some(answer), ..) => Ok(answer),
            (_, Outcome::Declined, Some(reason)) => bail!("it was declined: {reason}"),
            (_, _, Some(why)) => bail!(why),
            _ if self.by.is_some() => bail!("it was declined"),
            _ => bail!("no answer was given"),
        }
    }
}

pub fn text_up_to<const MAX: usize>(text: &str) -> Result<String, String> {
    if !text.trim().is_empty() && text.len() <= MAX {
        Ok(text.to_owned())
    } else {
        Err(format!("give some text, of up to {MAX} bytes"))
    }
}

/// A choice's own text comes before its number, since choices can be numbers.
pub fn find_choice<'a>(
    typed: &str,
    choices: impl Iterator<Item = &'a String> + Clone,
) -> Option<&'a String> {
    let text = typed.trim();
    let exact = choices.clone().find(|choice| *choice == typed);
    let any_case = || {
        choices
            .clone()
            .find(|choice| choice.trim().to_lowercase() == text.to_lowercase())
    };
    let by_number = || {
        choices
            .clone()
            .nth(text.parse::<usize>().ok()?.checked_sub(1)?)
    };
    exact.or_else(any_case).or_else(by_number)
}

/// `-` is standard input.
pub fn read_diff(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read the diff in {}", path.display());
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(unreadable)?)
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_DIFF_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(unreadable)?;
    ensure!(bytes.len() <= MAX_DIFF_BYTES, too_large());
    // Two diffs that differ only in bytes that cannot be shown would get the same answer.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        "the diff in {} is not UTF-8, so it cannot be shown exactly; convert it first, as with iconv",
        path.display()
    );
    Ok(text.into_owned())
}

fn too_large() -> String {
    format!(
        "the diff is too large to show whole (the limit is {} KB); ask about it in parts",
        MAX_DIFF_BYTES / 1024
    )
}

pub fn has_fleet(home: &Home) -> bool {
    membership::exists(home) || joining::link_in_environment().is_some()
}

/// Of a program that is no agent. One process may have several such runs.
pub fn guest_origin(name: &str, stands_apart: bool) -> Origin {
    let process = Process::current();
    Origin {
        agent: name.into(),
        key: format!("{}-{}", process_key(process), RequestId::random()),
        process: Some(process),
        cwd: std::env::current_dir()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
            .into(),
        guest: Some(Guest {
            inside: variable("FLEET_RUN_ID"),
            stands_apart,
        }),
        ..Origin::default()
    }
}

#[derive(Clone)]
pub struct Asking {
    home: Home,
    origin: Origin,
    title: String,
    asked: Asked,
    is_over: Arc<AtomicBool>,
}

impl Asking {
    pub fn new(home: &Home, text: &str, choices: &[String], diff: Option<String>) -> Result<Self> {
        if let Some(diff) = &diff {
            ensure!(
                !diff.trim().is_empty(),
                "the diff is empty, so there is nothing to ask about"
            );
            ensure!(diff.len() <= MAX_DIFF_BYTES, too_large());
        }
        let offer = |label: &String| Offer {
            label: label.clone(),
            description: None,
        };
        let question = Question {
            text: text.to_owned(),
            header: None,
            options: choices.iter().map(offer).collect(),
            multiple: false,
            free_text: choices.is_empty(),
        };
        let id = RequestId::random();
        let call = Call {
            id: Some(id.to_string()),
            tool: "ask".into(),
            ..Call::default()
        };
        let ask = Ask::Questions {
            questions: vec![question],
            diff,
        };
        let mut asked = Asked::new(id, call, ask, Dialog::Absent).ignoring(&[Ignored::EndTurn]);
        asked.salt = Some(Nonce::random());
        ensure!(asked.wait > 0, too_large());
        Ok(Self {
            home: home.clone(),
            origin: guest_origin("ask", false),
            title: text.to_owned(),
            asked,
            is_over: Arc::default(),
        })
    }

    fn report(&self, events: Vec<Event>) -> Report {
        Report {
            origin: self.origin.clone(),
            at: clock::now(),
            title: Some(self.title.clone()),
            events,
            ..Report::default()
        }
    }

    /// Fails where no device will answer.
    pub fn wait_for_device(&self, warns: bool) -> Result<Conclusion> {
        let report = self.report(vec![Event::Asked(self.asked.clone())]);
        let waiter = Waiter::ask(&self.home, report, Role::Asker)?;
        if warns
            && let Ok(mut daemon) = Client::connect(&self.home)
            && let Ok(Response::Warning(warning)) = daemon.call(&Request::Reach)
            && !waiter.has_news()
        {
            complain(&format!("still asking. {warning}"));
        }
        let answer = waiter
            .signed_answer(|| self.is_over.load(Ordering::Relaxed))?
            .context("the question was closed without an answer")?;
        let by = answer.receipt.as_ref().and_then(Signer::of);
        let receipt = answer
            .receipt
            .and_then(|order| Receipt::new(&self.asked, order));
        Ok(Conclusion::of_device(answer.choice, by, receipt))
    }

    /// Closes the question, and ends the wait for a device.
    pub fn finish(&self, outcome: Outcome) {
        self.is_over.store(true, Ordering::Relaxed);
        let is_answered = outcome == Outcome::Answered;
        let allowed =
            matches!(outcome, Outcome::Answered | Outcome::Declined).then_some(is_answered);
        let mut events = Vec::new();
        if allowed.is_some() {
            events.push(Event::Resolved {
                call: self.asked.id.to_string(),
                allowed,
            });
        }
        events.push(Event::Exited {
            exit: Exit::Code {
                code: i32::from(!is_answered),
            },
        });
        let report = self.report(events);
        // The reply shows that the report was taken while this process could still be traced to its run.
        let home = self.home.clone();
        let (sent, done) = mpsc::channel();
        std::thread::spawn(move || {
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
