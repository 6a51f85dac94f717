//! One open request: what devices see of it, and what only the host knows.

use super::Run;
use super::keyboard::Keys;
use crate::event::{Asked, Call, Dialog, Form};
use crate::ids::Ids;
use beckon_protocol::Millis;
use beckon_protocol::ids::Nonce;
use beckon_protocol::order::{Act, Verified};
use beckon_protocol::request::{Ask, AskKind, Choice, Input, Outcome, Request};
use beckon_protocol::update::Audit;
use beckon_redact::text;
use beckon_redact::{mask_ask, redact};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub(super) const MAX_TITLE_CHARS: usize = 160;
/// A dialog's whole text fits, and so do the main points of a plan.
const MAX_NOTICE_CHARS: usize = 4000;
pub(super) const ONLY_TERMINAL: &str = "Only the terminal can answer this.";
const IN_DOUBT: &str = "This or a request like it was allowed at the terminal, and the agent does not say which. \
    Answer there, or wait until that call ends.";

/// What a request rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedBasis", into = "SavedBasis")]
pub(super) enum Basis {
    /// It is known what is asked.
    Asked,
    /// Only the agent's word that some dialog is showing, or a guess.
    Vague,
    /// A failed turn, a limit or the like, which has no dialog.
    Failure,
}

/// As it stands in a run's file.
#[derive(Serialize, Deserialize)]
struct SavedBasis {
    vague: bool,
    is_failure: bool,
}

impl From<SavedBasis> for Basis {
    fn from(saved: SavedBasis) -> Self {
        match (saved.is_failure, saved.vague) {
            (true, _) => Self::Failure,
            (false, true) => Self::Vague,
            (false, false) => Self::Asked,
        }
    }
}

impl From<Basis> for SavedBasis {
    fn from(basis: Basis) -> Self {
        Self {
            vague: basis == Basis::Vague,
            is_failure: basis == Basis::Failure,
        }
    }
}

/// A request that a run waits on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open {
    /// As devices see it.
    pub(super) shown: Request,
    /// The agent's id of the tool call, where it is known.
    pub(super) call: Option<String>,
    /// The id of the subagent that asks.
    pub(super) subagent: Option<String>,
    pub(super) dialog: Dialog,
    /// Since when its dialog can have been on the screen.
    pub(super) visible: Millis,
    /// The dialog was seen there, well after that.
    pub(super) seen: bool,
    #[serde(flatten)]
    pub(super) basis: Basis,
    #[serde(default)]
    pub(super) pause: Option<Pause>,
    pub(super) expires: Millis,
    /// The daemon is new, and has waited since then for the request's hook to come back.
    #[serde(skip)]
    pub(super) orphaned: Option<Millis>,
    #[serde(skip)]
    pub(super) fingerprint: u64,
    /// The ask before redaction, where that differs.
    #[serde(skip)]
    pub(super) exact: Option<String>,
    /// Saved, so that what was revealed before the daemon restarted can still be allowed.
    #[serde(default)]
    pub(super) salt: Option<Nonce>,
    #[serde(skip)]
    pub(super) form: Option<Form>,
    /// The tool that asks.
    #[serde(skip)]
    pub(super) tool: String,
    #[serde(default)]
    pub(super) plan_file: Option<PathBuf>,
    #[serde(skip)]
    pub(super) keys: Keys,
    /// Either it or a request like it has been allowed at the terminal.
    #[serde(skip)]
    pub(super) in_doubt: bool,
}

/// A limit holds the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pause {
    pub until: Option<Millis>,
}

impl Open {
    pub fn shown(&self) -> &Request {
        &self.shown
    }

    pub fn subagent(&self) -> Option<&str> {
        self.subagent.as_deref()
    }

    pub fn plan_file(&self) -> Option<&Path> {
        self.plan_file.as_deref()
    }

    pub(super) fn is_vague(&self) -> bool {
        self.basis == Basis::Vague
    }

    pub(super) fn is_failure(&self) -> bool {
        self.basis == Basis::Failure
    }

    pub(super) fn new(asked: Asked, salt: Nonce, at: Millis) -> Self {
        let salt = asked.salt.unwrap_or(salt);
        let mut ask = serde_json::to_value(&asked.ask).expect("an ask has only string keys");
        // Viewers see the digest in an answer, and could guess a short secret from it but for the salt.
        let mut exact = ask.clone();
        exact["salt"] = salt.as_str().into();
        let masked = mask_ask(&mut ask);
        let waits = asked.wait > 0;
        Self {
            shown: Request {
                id: asked.id,
                since: at,
                title: text::line(&title(&asked.ask, &asked.call), MAX_TITLE_CHARS),
                ask: ask.to_string(),
                masked,
                subagent: None,
                hides_dialog: waits && asked.dialog == Dialog::Hidden,
                terminal_only: (!waits).then(|| ONLY_TERMINAL.to_owned()),
                ignores: asked.ignores,
            },
            call: asked.call.id,
            subagent: None,
            dialog: asked.dialog,
            visible: at,
            seen: false,
            basis: Basis::Asked,
            pause: None,
            orphaned: None,
            expires: at.saturating_add(asked.wait),
            fingerprint: asked.call.fingerprint,
            exact: masked.then(|| exact.to_string()),
            salt: Some(salt),
            form: asked.form,
            tool: asked.call.tool,
            plan_file: asked.plan_file,
            keys: Keys::Unwatched,
            in_doubt: false,
        }
    }

    pub(super) fn notice(text: &str, dialog: Dialog, ids: &mut Ids, at: Millis) -> Self {
        let ask = Ask::Notice {
            text: text::excerpt(text, MAX_NOTICE_CHARS),
        };
        Self::new(
            Asked::new(ids.next(), Call::default(), ask, dialog),
            ids.next(),
            at,
        )
    }

    /// Takes a later notice's words, and stays the same request, so that it pages once.
    pub(super) fn reword(&mut self, notice: Self) {
        self.shown.title = notice.shown.title;
        self.shown.ask = notice.shown.ask;
        self.pause = match (self.pause, notice.pause) {
            (Some(known), None | Some(Pause { until: None })) => Some(known),
            (_, new) => new,
        };
    }

    /// Shows what `other` asks, and stays the same request. An answer to the old text no longer fits.
    pub(super) fn take_ask(&mut self, other: Self) {
        self.shown.title = other.shown.title;
        self.shown.ask = other.shown.ask;
        self.shown.masked = other.shown.masked;
        self.exact = other.exact;
    }

    /// As a card has it.
    pub(super) fn request(&self) -> Request {
        let mut request = self.shown.clone();
        request.terminal_only = self.why_not_answerable().map(str::to_owned);
        request
    }

    pub(super) fn why_not_answerable(&self) -> Option<&str> {
        self.shown
            .terminal_only
            .as_deref()
            .or(self.in_doubt.then_some(IN_DOUBT))
    }

    pub(super) fn kind(&self) -> AskKind {
        serde_json::from_str::<Ask>(&self.shown.ask).map_or(AskKind::Notice, |ask| ask.kind())
    }

    pub fn exact(&self) -> &str {
        self.exact.as_ref().unwrap_or(&self.shown.ask)
    }

    /// The shell command that it asks to run, if its dialog is showing.
    pub fn command(&self) -> Option<String> {
        match serde_json::from_str(self.has_dialog_showing().then(|| self.exact())?) {
            Ok(Ask::Permission {
                input: Input::Command { command, .. },
                ..
            }) => Some(command),
            _ => None,
        }
    }

    pub(super) fn is_answerable(&self) -> bool {
        self.shown.terminal_only.is_none()
    }

    pub(super) fn has_dialog_showing(&self) -> bool {
        self.dialog != Dialog::Absent && !self.shown.hides_dialog
    }

    pub(super) fn card_bytes(&self) -> usize {
        self.shown.ask.len() + self.shown.ask.matches(['"', '\\']).count()
    }

    pub(super) fn audit(&self, run: &Run, outcome: Outcome, order: Option<&Verified>) -> Audit {
        Audit {
            name: run.name(),
            project: run.project_name(),
            site: run.project.site.clone(),
            title: self.shown.title.clone(),
            ask: self.shown.ask.clone(),
            masked: self.shown.masked,
            since: self.shown.since,
            outcome,
            answer: order
                .filter(|order| !holds_secret(order))
                .and_then(|order| order.signed().cloned()),
            sequel: None,
        }
    }
}

/// A signed answer cannot be redacted, so one with a secret in what was typed is not kept.
fn holds_secret(order: &Verified) -> bool {
    let is_secret = |text: &String| redact(text) != **text;
    match order.act() {
        Act::Answer {
            choice: Choice::Deny { reason, .. },
            ..
        } => is_secret(reason),
        Act::Answer {
            choice: Choice::Reply { answers },
            ..
        } => answers.iter().flatten().any(is_secret),
        _ => false,
    }
}

fn title(ask: &Ask, call: &Call) -> String {
    match ask {
        Ask::Permission { tool, .. } => Call {
            tool: tool.clone(),
            ..call.clone()
        }
        .title(),
        Ask::Questions { questions, .. } => questions
            .first()
            .map(|question| question.text.clone())
            .unwrap_or_default(),
        Ask::Plan { markdown, .. } => {
            let heading = markdown
                .lines()
                .map(|line| line.trim_start_matches(['#', ' ']))
                .find(|line| !line.is_empty());
            format!("Plan: {}", heading.unwrap_or("ready for review"))
        }
        Ask::Notice { text } => text.clone(),
    }
}
