//! An order that is being written. Only Ctrl-Y sends one, and no text holds that key, so whatever is typed or pasted
//! into the wrong window answers nothing.

use crate::commands::fleet::answer::{consent, denial, reply};
use crate::commands::fleet::present::ask_of;
use crate::device::view::Run;
use anyhow::{Context, Result, ensure};
use beckon_protocol::ids::Digest;
use beckon_protocol::order::{Act, MAX_MESSAGE_CHARS};
use beckon_protocol::request::{Ask, Request};

pub struct Draft {
    purpose: Purpose,
    text: String,
}

pub enum Purpose {
    /// Of the request as it was shown when the draft began: `ask` is its own text, or the revealed one.
    Consent {
        request: Request,
        ask: String,
    },
    Denial {
        request: Request,
    },
    Message,
    Stop,
}

impl Draft {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            text: String::new(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn request(&self) -> Option<&Request> {
        match &self.purpose {
            Purpose::Consent { request, .. } | Purpose::Denial { request } => Some(request),
            Purpose::Message | Purpose::Stop => None,
        }
    }

    pub fn consents(&self) -> bool {
        matches!(self.purpose, Purpose::Consent { .. })
    }

    pub fn write(&mut self, text: &str) {
        self.text += &text.replace("\r\n", "\n").replace('\r', "\n");
    }

    pub fn erase_character(&mut self) {
        self.text.pop();
    }

    pub fn erase_all(&mut self) {
        self.text.clear();
    }

    /// What to type, and what Ctrl-Y then does.
    pub fn labels(&self) -> (&'static str, &'static str) {
        match &self.purpose {
            Purpose::Consent { ask, .. } => match ask_of(ask) {
                Ok(Ask::Questions { questions, .. }) if questions.len() > 1 => (
                    "Your answers, a line for each: a number, or words",
                    "answer",
                ),
                Ok(Ask::Questions { .. }) => ("Your answer: a number, or words", "answer"),
                Ok(Ask::Plan { modes, .. }) if !modes.is_empty() => (
                    "Approve this plan? To go on in a mode, type its name",
                    "approve",
                ),
                Ok(Ask::Plan { .. }) => ("Approve this plan?", "approve"),
                Ok(Ask::Permission { rules, .. }) if !rules.is_empty() => {
                    ("Allow this? To save a rule too, type its number", "allow")
                }
                _ => ("Allow this?", "allow"),
            },
            Purpose::Denial { .. } => {
                ("Deny this? A reason for the agent, if you have one", "deny")
            }
            Purpose::Message => ("Message to the agent", "send"),
            Purpose::Stop => ("Interrupt this run?", "stop"),
        }
    }

    /// Whether its request is still open, and asks what it did.
    pub fn still_fits(&self, run: &Run) -> bool {
        let is_same = |shown: &Request| {
            run.card
                .requests
                .iter()
                .any(|open| open.id == shown.id && open.ask == shown.ask)
        };
        self.request().is_none_or(is_same)
    }

    pub fn act(&self, run: &Run) -> Result<Act> {
        ensure!(
            self.still_fits(run),
            "that request has changed or is settled, so nothing was sent"
        );
        let text = self.text.trim();
        let typed = (!text.is_empty()).then(|| text.to_owned());
        let nonce = run.card.nonce.clone();
        let (request, shown, choice) = match &self.purpose {
            Purpose::Stop => {
                ensure!(
                    text.is_empty(),
                    "a stop takes no words; erase them with Ctrl-U, or cancel"
                );
                return Ok(Act::Stop { nonce });
            }
            Purpose::Message => {
                ensure!(
                    text.chars().count() <= MAX_MESSAGE_CHARS,
                    "a message has at most {MAX_MESSAGE_CHARS} characters"
                );
                return Ok(Act::Message {
                    nonce,
                    text: typed.context("write a message first")?,
                });
            }
            Purpose::Denial { request } => (request, &request.ask, denial(request, text, false)?),
            Purpose::Consent {
                request,
                ask: shown,
            } => {
                let ask = ask_of(shown)?;
                let choice = match &ask {
                    Ask::Questions { questions, .. } if questions.len() == 1 => {
                        reply(&ask, &[text.to_owned()])?
                    }
                    Ask::Questions { .. } => {
                        reply(&ask, &text.lines().map(str::to_owned).collect::<Vec<_>>())?
                    }
                    Ask::Plan { .. } => consent(&ask, None, typed)?,
                    _ => {
                        let rule = typed
                            .map(|number| number.parse::<std::num::NonZeroU32>())
                            .transpose();
                        consent(
                            &ask,
                            rule.ok()
                                .context(
                                    "the agent gets words only with a denial; erase them to allow",
                                )?
                                .map(u32::from),
                            None,
                        )?
                    }
                };
                (request, shown, choice)
            }
        };
        Ok(Act::Answer {
            request: request.id.clone(),
            digest: Digest::of(shown.as_bytes()),
            choice,
        })
    }
}
