//! What the agent did once a request was settled. An answer does not show that: the keyboard, another hook or the
//! user's own rule may have been first. With no evidence there is no sequel, and the record says that it is unknown.

use super::Run;
use super::RunEffect;
use super::open::Open;
use super::wording;
use crate::event::Call;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::{AskKind, Outcome, Sequel};
use beckon_protocol::update::Audit;
use serde::{Deserialize, Serialize};

/// As many as a run can have calls in flight. Past it the oldest stays unknown.
const MAX_AWAITED: usize = 64;
/// A refusal shows in the transcript within this. Later ones are still read once the turn is over.
const REFUSAL_SHOWS: Millis = 10 * SECOND;

/// A settled request whose call has yet to be seen to run or to be refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Awaited {
    request: RequestId,
    call: Option<String>,
    subagent: Option<String>,
    #[serde(skip)]
    fingerprint: Option<u64>,
    kind: AskKind,
    title: String,
    outcome: Outcome,
    /// The terminal could have answered it too.
    had_dialog: bool,
    pub since: Millis,
    pub settled: Millis,
}

impl Awaited {
    fn is_for(&self, call: &Call, scope: Option<&str>) -> bool {
        match (&self.call, &call.id) {
            (Some(its), Some(id)) => its == id,
            _ => self.fingerprint == Some(call.fingerprint) && self.subagent.as_deref() == scope,
        }
    }

    fn was_denied_unopposed(&self) -> bool {
        !self.had_dialog
            && matches!(&self.outcome, Outcome::Answered { choice, .. } if !choice.consents())
    }
}

impl Run {
    pub(super) fn await_sequel(&mut self, open: &Open, outcome: Outcome, now: Millis) {
        let kind = open.kind();
        if kind == AskKind::Notice && open.call.is_none() || open.is_vague() {
            return;
        }
        if self.awaited.len() == MAX_AWAITED {
            self.awaited.remove(0);
        }
        self.awaited.push(Awaited {
            request: open.shown.id.clone(),
            call: open.call.clone(),
            subagent: open.subagent.clone(),
            fingerprint: Some(open.fingerprint),
            kind,
            title: open.shown.title.clone(),
            outcome,
            had_dialog: open.has_dialog_showing(),
            since: open.shown.since,
            settled: now,
        });
    }

    pub(super) fn forget_pass(&mut self, request: &RequestId) {
        self.awaited.retain(|awaited| awaited.request != *request);
    }

    /// Whether its transcript may be about to show a refusal.
    pub fn awaits_sequel(&self, now: Millis) -> bool {
        self.awaited
            .iter()
            .any(|awaited| now < awaited.settled + REFUSAL_SHOWS)
    }

    /// Some agents' ids repeat, and an input can. Whatever follows is then the new call's.
    pub(super) fn call_repeated(&mut self, call: &Call, scope: Option<&str>, at: Millis) {
        self.awaited
            .retain(|awaited| !awaited.is_for(call, scope) || at <= awaited.settled);
    }

    pub(super) fn call_ran(&mut self, call: &Call, scope: Option<&str>, at: Millis, now: Millis) {
        let found = self
            .awaited
            .iter()
            .position(|awaited| awaited.is_for(call, scope) && awaited.since <= at);
        if let Some(index) = found {
            let awaited = self.awaited.remove(index);
            self.conclude(awaited, true, now);
        }
    }

    pub(super) fn call_decided(&mut self, call: &str, went_ahead: bool, at: Millis, now: Millis) {
        let its = |awaited: &Awaited| awaited.call.as_deref() == Some(call) && awaited.since <= at;
        if let Some(index) = self.awaited.iter().position(its) {
            let awaited = self.awaited.remove(index);
            self.conclude(awaited, went_ahead, now);
        }
    }

    /// The main agent or a subagent has finished. What was denied with no dialog to say otherwise, and has
    /// reported no end by now, did not run.
    pub(super) fn scope_finished(&mut self, scope: Option<&str>, at: Millis, now: Millis) {
        let is_over = |awaited: &mut Awaited| {
            awaited.subagent.as_deref() == scope
                && awaited.since <= at
                && awaited.was_denied_unopposed()
        };
        for awaited in Vec::from_iter(self.awaited.extract_if(.., is_over)) {
            self.conclude(awaited, false, now);
        }
    }

    pub(super) fn sequel(&self, kind: AskKind, went_ahead: bool) -> Sequel {
        Sequel {
            went_ahead,
            mode: self
                .mode
                .clone()
                .filter(|_| kind == AskKind::Plan && went_ahead),
        }
    }

    fn conclude(&mut self, awaited: Awaited, went_ahead: bool, now: Millis) {
        let Awaited {
            request,
            kind,
            title,
            since,
            outcome: answered,
            ..
        } = awaited;
        let sequel = self.sequel(kind, went_ahead);
        // A device's answer stands as it was signed. What was answered on the host is now known for certain.
        let outcome = match &answered {
            Outcome::Terminal { .. } => Outcome::Terminal {
                allowed: Some(went_ahead),
            },
            Outcome::Elsewhere { .. } => Outcome::Elsewhere {
                allowed: Some(went_ahead),
            },
            other => other.clone(),
        };
        if let Some(news) = wording::news(kind, &answered, &sequel) {
            self.note(&format!("{news}: {title}"), now);
        }
        if let Some(settled) = self
            .settled
            .iter_mut()
            .find(|settled| settled.request == request)
        {
            settled.outcome = outcome.clone();
            settled.sequel = Some(sequel.clone());
        }
        let audit = Audit {
            site: None,
            name: self.name(),
            project: self.project_name(),
            title,
            ask: String::new(),
            masked: false,
            since,
            outcome,
            answer: None,
            sequel: Some(sequel),
        };
        self.effects
            .push(RunEffect::Sequel(request, Box::new(audit)));
    }
}
