//! The end of a request: the evidence that settles one, and its record.

use super::Run;
use super::RunEffect;
use super::open::Open;
use super::wording;
use crate::event::{Asked, Call, Dialog};
use beckon_protocol::Millis;
use beckon_protocol::ids::RequestId;
use beckon_protocol::order::Verified;
use beckon_protocol::request::{Choice, Outcome, Sequel, Settled};
use beckon_redact::text;

/// Remembered so that a late tap can be told what happened.
const MAX_SETTLED: usize = 32;
/// Of a reason or a typed answer on a card, which is sent again at every change. The record has it whole.
const MAX_CARD_TEXT_CHARS: usize = 2000;

/// Why requests have ended with no answer of a device's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closure {
    /// Their dialogs have closed. This is whether they seem to have been allowed.
    Answered(Option<bool>),
    Withdrawn,
}

impl Run {
    /// The main agent has moved on from whatever it asked up to `at`.
    pub(super) fn settle_main(&mut self, closure: Closure, at: Millis, now: Millis) {
        let over = |open: &Open| open.subagent.is_none() && open.shown.since <= at;
        self.withdraw(|open| over(open) && open.is_failure(), now);
        self.settle(
            |open| over(open) && open.dialog != Dialog::Absent,
            closure,
            None,
            now,
        );
    }

    /// A tool has run, so its request was allowed.
    pub(super) fn settle_call(
        &mut self,
        call: &Call,
        scope: Option<&str>,
        at: Millis,
        now: Millis,
    ) {
        let by_id = |open: &&Open| open.call.is_some() && open.call == call.id;
        let by_input = |open: &&Open| {
            let unpaired = open.call.is_none() || call.id.is_none();
            // A dialog that is still showing is not that of the call which has ended.
            let same = if open.is_vague() {
                !self.stamps.shows_dialog()
            } else {
                open.fingerprint == call.fingerprint
            };
            unpaired
                && same
                && open.subagent.as_deref() == scope
                && open.shown.since <= at
                && !open.is_failure()
        };
        let found = self
            .open
            .iter()
            .find(by_id)
            .or_else(|| self.open.iter().find(by_input));
        match found.map(|open| open.shown.id.clone()) {
            Some(id) => self.command_started(&id, now),
            None => self.call_ran(call, scope, at, now),
        }
    }

    /// The agent's word that the request of this call is over.
    pub(super) fn resolved(&mut self, call: &str, allowed: Option<bool>, at: Millis, now: Millis) {
        if allowed == Some(false) {
            self.calls.refused(call);
        }
        let its = |open: &Open| open.call.as_deref() == Some(call) && open.shown.since <= at;
        match allowed {
            Some(allowed) => {
                self.call_decided(call, allowed, at, now);
                self.settle_seen(its, allowed, now);
            }
            None => self.dialogs_gone(its, None, now),
        }
    }

    pub(super) fn withdraw(&mut self, which: impl Fn(&Open) -> bool, now: Millis) {
        self.settle(which, Closure::Withdrawn, None, now);
    }

    /// Their dialogs have closed, and what the agent then did has yet to be seen.
    pub(super) fn dialogs_gone(
        &mut self,
        which: impl Fn(&Open) -> bool,
        allowed: Option<bool>,
        now: Millis,
    ) {
        self.settle(which, Closure::Answered(allowed), None, now);
    }

    /// The agent has been seen to go ahead with them, or not to.
    pub(super) fn settle_seen(
        &mut self,
        which: impl Fn(&Open) -> bool,
        went_ahead: bool,
        now: Millis,
    ) {
        self.settle(
            which,
            Closure::Answered(Some(went_ahead)),
            Some(went_ahead),
            now,
        );
    }

    fn settle(
        &mut self,
        which: impl Fn(&Open) -> bool,
        closure: Closure,
        went_ahead: Option<bool>,
        now: Millis,
    ) {
        while let Some(index) = self.open.iter().position(&which) {
            let open = self.open.remove(index);
            if open.is_answerable() {
                self.effects
                    .push(RunEffect::Reply(open.shown.id.clone(), None));
            }
            let outcome = match closure {
                Closure::Answered(allowed) => self.ended_on_host(&open, allowed),
                Closure::Withdrawn => Outcome::Withdrawn,
            };
            let sequel = went_ahead.map(|went_ahead| self.sequel(open.kind(), went_ahead));
            self.record(&open, outcome, None, sequel, now);
        }
    }

    pub(super) fn auto_approved(&mut self, asked: Asked, scope: Option<&str>, at: Millis) {
        let mut open = Open::new(asked, self.ids.next(), at);
        open.subagent = scope.map(str::to_owned);
        let audit = open.audit(self, Outcome::AutoApproved, None);
        self.await_sequel(&open, Outcome::AutoApproved, at);
        self.effects
            .push(RunEffect::Record(open.shown.id, Box::new(audit)));
    }

    pub(super) fn record(
        &mut self,
        open: &Open,
        outcome: Outcome,
        order: Option<&Verified>,
        sequel: Option<Sequel>,
        now: Millis,
    ) {
        if open.in_doubt {
            for other in &mut self.open {
                other.in_doubt = false;
            }
        }
        let kind = open.kind();
        self.note(
            &format!("{}: {}", wording::outcome(kind, &outcome), open.shown.title),
            now,
        );
        self.settled.push_back(Settled {
            request: open.shown.id.clone(),
            title: open.shown.title.clone(),
            outcome: for_card(&outcome),
            at: now,
            kind: Some(kind),
            sequel: sequel.clone(),
        });
        if self.settled.len() > MAX_SETTLED {
            self.settled.pop_front();
        }
        if sequel.is_none() {
            self.await_sequel(open, for_card(&outcome), now);
        }
        let mut audit = open.audit(self, outcome, order);
        audit.sequel = sequel;
        self.effects
            .push(RunEffect::Record(open.shown.id.clone(), Box::new(audit)));
    }

    pub(super) fn outcome(&self, id: &RequestId) -> Option<&Outcome> {
        self.settled
            .iter()
            .find(|settled| settled.request == *id)
            .map(|settled| &settled.outcome)
    }
}

fn for_card(outcome: &Outcome) -> Outcome {
    let mut outcome = outcome.clone();
    if let Outcome::Answered { choice, .. } = &mut outcome {
        for text in typed_in(choice) {
            *text = text::shorten(text, MAX_CARD_TEXT_CHARS);
        }
    }
    outcome
}

/// The parts of a choice that a person may have typed.
pub(super) fn typed_in(choice: &mut Choice) -> Vec<&mut String> {
    match choice {
        Choice::Deny { reason, .. } => vec![reason],
        Choice::Reply { answers } => answers.iter_mut().flatten().collect(),
        Choice::Allow { .. } | Choice::Approve { .. } | Choice::Terminal => Vec::new(),
    }
}
