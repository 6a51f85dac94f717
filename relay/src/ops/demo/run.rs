//! A made-up run: a script of steps, which time and a visitor's orders move along. It does no I/O.

use crate::to_json;
use beckon_protocol::Millis;
use beckon_protocol::card::{
    Card, Exit, Live, Message, MessageFate, Moment, Piece, PieceKind, Steering, Tick, Tool,
};
use beckon_protocol::ids::{Digest, Nonce, ProjectTag, RequestId, RunId};
use beckon_protocol::order::{Act, Verdict, Verified, Warrant};
use beckon_protocol::page::Gist;
use beckon_protocol::reading::Said;
use beckon_protocol::request::{Ask, Choice, Input, Outcome, Request, Sequel, Settled};
use beckon_protocol::update::{Alert, Audit, Envelope, Reason, State};
use std::collections::VecDeque;

const MINUTE: Millis = 60_000;
const MAX_MOMENTS: usize = 12;
const TICKS: u64 = 30;
/// Stands for a secret in an input. It shows masked until it is revealed.
pub const SECRET: &str = "made-up-token";

pub struct Script {
    pub name: &'static str,
    pub project: &'static str,
    pub branch: &'static str,
    /// How long it has been at its first step when the demo starts.
    pub minutes: u64,
    /// Of the run before it.
    pub is_child: bool,
    pub background: Vec<(PieceKind, &'static str)>,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub enum Step {
    Work {
        tool: &'static str,
        detail: &'static str,
        seconds: u64,
    },
    /// Consent leads to the next step; a refusal ends the script.
    Ask {
        title: String,
        ask: Ask,
    },
    Idle(&'static str),
    Stalled(&'static str),
    Done(i32),
    /// The script starts over.
    Again,
}

pub struct DemoRun {
    pub envelope: Envelope,
    pub card: Card,
    pub live: Live,
    /// Of the requests that were settled since the host last took them.
    pub audits: Vec<(RequestId, Audit)>,
    pub is_unsent: bool,
    /// Its conversation so far.
    said: Vec<Said>,
    script: Vec<Step>,
    ahead: VecDeque<Step>,
    /// When the work under way ends.
    until: Option<Millis>,
    /// The open request's, unmasked.
    ask: Option<Ask>,
}

impl DemoRun {
    pub fn new(project: ProjectTag, parent: Option<RunId>, script: Script, now: Millis) -> Self {
        let since = now.saturating_sub(script.minutes * MINUTE);
        let started = since.saturating_sub(9 * MINUTE);
        let run = RunId::random();
        let state = State::Working;
        let alerts = Vec::new();
        let card = Card {
            stoppable: None,
            name: script.name.to_owned(),
            agent: "Made-up agent".to_owned(),
            project: script.project.to_owned(),
            site: Some(Digest::of(script.project.as_bytes())),
            branch: Some(script.branch.to_owned()),
            cwd: format!("/made-up/{}", script.project),
            mode: Some("default".to_owned()),
            started,
            guess: false,
            trouble: None,
            exit: None,
            requests: Vec::new(),
            settled: Vec::new(),
            last_message: None,
            timeline: vec![Moment {
                at: started,
                text: "Started".to_owned(),
            }],
            nonce: Nonce::random(),
            steerable: parent.is_none(),
            steering: None,
            steered: None,
            launch: None,
            job: None,
            last_paragraph: None,
            last_lines: Vec::new(),
            has_conversation: true,
            has_output: false,
            switches: Vec::new(),
        };
        let piece = |&(kind, text): &(PieceKind, &str)| Piece {
            kind,
            description: Some(text.to_owned()),
            since,
            already_running: false,
            unverified: false,
            output: None,
        };
        let background: Vec<_> = script.background.iter().map(piece).collect();
        let ticks = ticks(
            now,
            matches!(script.steps.first(), Some(Step::Work { .. })),
            since,
        );
        let mut run = Self {
            envelope: Envelope {
                run,
                parent,
                project,
                state,
                since,
                busy: true,
                attended: false,
                alerts,
                at_desk: None,
            },
            card,
            live: Live {
                background_count: background.len() as u32,
                background,
                ticks,
                ..Live::default()
            },
            audits: Vec::new(),
            said: super::work::opening(script.name),
            is_unsent: true,
            ahead: script.steps.clone().into(),
            script: script.steps,
            until: None,
            ask: None,
        };
        run.advance(since, now);
        run
    }

    pub fn tick(&mut self, now: Millis) {
        if self.until.is_some_and(|until| until <= now) {
            self.advance(now, now);
        }
    }

    /// What a page about it says.
    pub fn gist(&self) -> Gist {
        let Card {
            name,
            project,
            trouble,
            ..
        } = self.card.clone();
        let request = self.card.requests.first();
        let is_command = matches!(
            self.ask,
            Some(Ask::Permission {
                input: Input::Command { .. },
                ..
            })
        );
        let ask = request
            .filter(|request| is_command && !request.masked)
            .map(|request| request.ask.clone());
        Gist {
            name,
            project,
            text: request
                .map(|request| request.title.clone())
                .or(trouble)
                .unwrap_or_default(),
            ask,
        }
    }

    pub fn obey(&mut self, order: &Verified, now: Millis) -> Verdict {
        match order.act() {
            Act::Answer {
                request,
                digest,
                choice,
            } => self
                .answer(order, request, digest, choice, now)
                .map_or_else(|verdict| verdict, |()| Verdict::Done),
            Act::Reveal { request } => self.open(request).map_or_else(
                |verdict| verdict,
                |(_, ask)| Verdict::Text {
                    text: to_json(&ask),
                },
            ),
            Act::Read { query } => Verdict::Text {
                text: to_json(&super::work::read(query, &self.said)),
            },
            Act::Context => Verdict::Text {
                text: "A real agent's last words show here. This one is made up.".into(),
            },
            Act::Message { nonce, .. } | Act::Stop { nonce }
                if *nonce == self.card.nonce && self.card.steerable =>
            {
                let stop = matches!(order.act(), Act::Stop { .. });
                if let Act::Message { text, .. } = order.act() {
                    let message = Message {
                        id: nonce.clone(),
                        device: order.device().clone(),
                        excerpt: text.chars().take(80).collect(),
                        fate: MessageFate::Delivered {
                            at: now,
                            as_note: false,
                        },
                    };
                    self.card.steering = Some(Steering {
                        messages: vec![message],
                        ..Steering::default()
                    });
                    self.said.push(Said::Prompt { text: text.clone() });
                }
                self.card.nonce = Nonce::random();
                self.settle(Outcome::Withdrawn, None, now);
                let read = Step::Work {
                    tool: "Read",
                    detail: "your message",
                    seconds: 3,
                };
                let reply = Step::Idle(
                    "A real agent would have acted on your message. This one is made up.",
                );
                self.go_on_with(
                    if stop {
                        vec![Step::Idle("Stopped, as you asked.")]
                    } else {
                        vec![read, reply]
                    },
                    now,
                );
                Verdict::Done
            }
            _ => refused("This run has moved on. Look again."),
        }
    }

    fn open(&self, id: &RequestId) -> Result<(Request, Ask), Verdict> {
        if let Some(settled) = self
            .card
            .settled
            .iter()
            .find(|settled| settled.request == *id)
        {
            return Err(Verdict::Late {
                outcome: settled.outcome.clone(),
            });
        }
        let request = self
            .card
            .requests
            .iter()
            .find(|request| request.id == *id && request.terminal_only.is_none());
        request
            .cloned()
            .zip(self.ask.clone())
            .ok_or_else(|| refused("This request is no longer open."))
    }

    fn answer(
        &mut self,
        order: &Verified,
        id: &RequestId,
        digest: &Digest,
        choice: &Choice,
        now: Millis,
    ) -> Result<(), Verdict> {
        let (request, ask) = self.open(id)?;
        let saw = |text: &str| Digest::of(text.as_bytes()) == *digest;
        let saw_enough = saw(&to_json(&ask)) || (saw(&request.ask) && !choice.consents());
        if !saw_enough || !choice.suits(&ask) {
            return Err(refused(
                "That answer does not fit what was asked. Reveal what is masked, and try again.",
            ));
        }
        let device = order.device().clone();
        match (choice, order.warrant()) {
            (Choice::Terminal, _) => self.settle(
                Outcome::Terminal {
                    allowed: Some(true),
                },
                None,
                now,
            ),
            (_, Warrant::Order(_)) => self.settle(
                Outcome::Answered {
                    device,
                    choice: choice.clone(),
                },
                Some(order),
                now,
            ),
            (_, Warrant::Approval(approval)) => self.settle(
                Outcome::Standing {
                    device,
                    approval: approval.clone(),
                },
                None,
                now,
            ),
        }
        match choice {
            Choice::Deny { .. } => self.go_on_with(
                vec![Step::Idle("I have left that alone. What should I do?")],
                now,
            ),
            _ => self.advance(now, now),
        }
        Ok(())
    }

    fn settle(&mut self, outcome: Outcome, order: Option<&Verified>, now: Millis) {
        let Some(Request {
            id,
            since,
            title,
            ask,
            masked,
            ..
        }) = self.card.requests.pop()
        else {
            return;
        };
        self.note(now, format!("Settled: {title}"));
        let sequel = match &outcome {
            Outcome::Answered { choice, .. } => Some(Sequel {
                went_ahead: choice.consents(),
                mode: None,
            }),
            _ => None,
        };
        self.card.settled.push(Settled {
            kind: serde_json::from_str(&ask).ok().as_ref().map(Ask::kind),
            sequel: sequel.clone(),
            request: id.clone(),
            title: title.clone(),
            outcome: outcome.clone(),
            at: now,
        });
        let name = self.card.name.clone();
        let project = self.card.project.clone();
        let answer = order.and_then(|order| order.signed().cloned());
        self.audits.push((
            id,
            Audit {
                site: self.card.site.clone(),
                name,
                project,
                title,
                ask,
                masked,
                since,
                outcome,
                answer,
                sequel,
            },
        ));
    }

    fn go_on_with(&mut self, steps: Vec<Step>, now: Millis) {
        self.ahead = steps.into();
        self.advance(now, now);
    }

    /// Takes the next step, as if it began at `since`.
    fn advance(&mut self, since: Millis, now: Millis) {
        self.until = None;
        self.ask = None;
        self.live.tool = None;
        self.card.trouble = None;
        self.is_unsent = true;
        let alert = |id, reason| Some(Alert::new(id, reason, since, false));
        let (state, alert) = match self.ahead.pop_front().unwrap_or(Step::Done(0)) {
            Step::Again => return self.go_on_with(self.script.clone(), now),
            Step::Work {
                tool,
                detail,
                seconds,
            } => {
                self.live.tool = Some(Tool {
                    name: tool.to_owned(),
                    detail: Some(detail.to_owned()),
                    since: now,
                });
                self.until = Some(now + seconds * 1000);
                (State::Working, None)
            }
            Step::Ask { title, ask } => (
                State::Blocked,
                alert(self.ask(title, ask, since), Reason::Blocked),
            ),
            Step::Stalled(evidence) => {
                self.card.trouble = Some(evidence.to_owned());
                (State::Stalled, alert(RequestId::random(), Reason::Stalled))
            }
            Step::Idle(message) => {
                self.card.last_message = Some(message.to_owned());
                self.said.push(Said::Reply {
                    text: message.to_owned(),
                });
                self.note(since, "Turn ended".to_owned());
                (State::Idle, None)
            }
            Step::Done(code) => {
                self.card.exit = Some(Exit::Code { code });
                self.card.steerable = false;
                (State::Done, None)
            }
        };
        if state != self.envelope.state {
            self.envelope.state = state;
            self.envelope.since = since;
        }
        self.envelope.busy =
            !matches!(state, State::Idle | State::Done) || self.live.background_count > 0;
        self.envelope.alerts = alert.into_iter().collect();
        self.card.stoppable = Some(self.card.steerable && self.envelope.busy);
    }

    fn ask(&mut self, title: String, ask: Ask, since: Millis) -> RequestId {
        let id = RequestId::random();
        let exact = to_json(&ask);
        let mask = |text: &str| text.replace(SECRET, "[redacted]");
        self.note(since, format!("Asked: {}", mask(&title)));
        self.card.requests = vec![Request {
            ignores: Vec::new(),
            id: id.clone(),
            since,
            title: mask(&title),
            ask: mask(&exact),
            masked: exact.contains(SECRET),
            subagent: None,
            hides_dialog: false,
            terminal_only: matches!(ask, Ask::Notice { .. })
                .then(|| "Only its terminal can answer this.".to_owned()),
        }];
        self.ask = Some(ask);
        id
    }

    fn note(&mut self, at: Millis, text: String) {
        self.card.timeline.push(Moment { at, text });
        self.card
            .timeline
            .drain(..self.card.timeline.len().saturating_sub(MAX_MOMENTS));
    }
}

pub fn refused(reason: &str) -> Verdict {
    Verdict::Refused {
        reason: reason.to_owned(),
    }
}

/// A quarter of an hour of uneven output, which ends at `since` unless the run is at work.
fn ticks(now: Millis, is_working: bool, since: Millis) -> Vec<Tick> {
    let mut bytes = 0;
    let tick = |index: u64| {
        let at = now.saturating_sub((TICKS - index) * MINUTE / 2);
        let delta = if is_working || at < since {
            index * 37 % 23 * 190
        } else {
            0
        };
        bytes += delta;
        Tick { at, bytes, delta }
    };
    (1..=TICKS).map(tick).collect()
}
